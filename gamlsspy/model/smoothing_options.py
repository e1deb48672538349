"""mgcv's ``select``, ``sp`` and ``id``, as far as they depend on how a model is fitted."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..fitting import Control
from .predictor import Predictor
from .smooth_terms import Inputs, SmoothTerm
from .training import TrainingData


def predictors_for(training: TrainingData, control: Control, dispersion: float = 1.0) -> dict[str, Predictor]:
    """The predictors with or without selection, and with each ``sp`` of mu's as a lambda under this `dispersion`."""
    found, weights = dict(training.predictors), training.frame.weights
    for name, predictor in training.predictors.items():
        links = [own.term.id for own, _ in predictor.penalised_curves if own.term.id and own.term.lam is None]
        if control.method == "rs" and len(set(links)) < len(links):
            raise ValueError("method='rs' chooses each curve's smoothing alone, so it cannot share any by id=.")
        if any(control.select or smooth.selected or smooth.term.sp for smooth in predictor.smooths):
            values, divisor = training.values(predictor), dispersion if name == "mu" else 1.0
            terms = [
                _with_lambdas(term.selecting(inputs, weights, control.select), inputs, divisor)
                if isinstance(term, SmoothTerm)
                else term
                for term, inputs in zip(predictor.terms, values.specials)
            ]
            found[name] = Predictor.assemble(predictor.design, terms, values, weights)[0]
    return found


def needs_dispersion(predictors: Mapping[str, Any]) -> bool:
    """mgcv's ``sp`` multiplies a penalty on the deviance, which is the log-likelihood times twice the dispersion."""
    return "mu" in predictors and any(smooth.term.sp for smooth in predictors["mu"].smooths)


def _with_lambdas(smooth: SmoothTerm, inputs: Inputs, dispersion: float) -> SmoothTerm:
    if not smooth.term.sp:
        return smooth
    term, reach = copy.copy(smooth.term), max(np.abs(basis).sum(axis=1).max() for _, basis, _ in smooth.blocks(inputs))
    term.lam = [sp * scale / dispersion for sp, scale in zip(smooth.term.sp, term.sp_scales(reach))]
    return replace(smooth, term=term)
