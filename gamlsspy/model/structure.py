"""Choosing the form of the terms that have one to choose, such as the powers of a fractional polynomial."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import fitting
from ..design import Key, LinearPredictor
from ..fitting import Control, Optimum
from ..likelihood import Likelihood
from ..terms import fp
from .predictor import Predictor
from .random_terms import RandomTerm
from .screening import screen
from .smooth_terms import SmoothTerm
from .training import TrainingData

#: How many of the best-looking sets of powers are fitted in full at each round.
_FINALISTS = 3
#: A form must lower the score by more than the fitter's own error to replace another.
_BETTER = 1e-6


@dataclass
class Trial:
    """One form of the model's terms, and the fitter's answer for it."""

    predictors: dict[str, Predictor]
    likelihood: Likelihood
    optimum: Optimum

    def etas(self) -> dict[int, Any]:
        return {k: self.likelihood.eta(k, self.optimum.coefs) for k in self.likelihood.free}

    def random_term(self, key: Key) -> RandomTerm:
        """The term behind one of the fitter's random blocks."""
        predictor = self.predictors[self.likelihood.family.parameter_names[key[0]]]
        return next(term for term in predictor.randoms if predictor.block_of(term) == key[1])


def best_structure(training: TrainingData, control: Control, start: Mapping[int, Any] | None = None) -> Trial:
    """Fit, choosing the powers of any fp terms."""
    predictors, likelihood = training.predictors, training.likelihood()
    open_terms = [
        (name, j)
        for name, p in predictors.items()
        for j, smooth in enumerate(p.terms)
        if isinstance(smooth, SmoothTerm) and isinstance(smooth.term, fp)
    ]
    if open_terms:
        quiet = replace(control, report=None)
        best = Trial(predictors, likelihood, fitting.fit(likelihood, quiet, start))
        tried = {_powers(best.predictors, open_terms)}
        while True:
            before = best
            for name, j in open_terms:
                best = _improve_powers(best, name, j, training.data, quiet, open_terms, tried)
            if best is before:
                break
        predictors, likelihood, start = best.predictors, best.likelihood, best.etas()
    return Trial(predictors, likelihood, fitting.fit(likelihood, control, start))


def _powers(predictors: Mapping[str, Any], open_terms: list[tuple[str, int]]) -> tuple[Any, ...]:
    return tuple(tuple(predictors[name].terms[j].term.powers) for name, j in open_terms)


def _improve_powers(
    best: Trial, name: str, j: int, data: Any, control: Control, open_terms: list[tuple[str, int]], tried: set[Any]
) -> Trial:
    """Rank every set of powers for one term by a weighted regression, and fit the most promising."""
    predictor, likelihood = best.predictors[name], best.likelihood
    k, weights = likelihood.family.parameter_names.index(name), likelihood.observations.weights
    smooth, values = predictor.terms[j], predictor.evaluate(data, caution=False)
    assert isinstance(smooth, SmoothTerm) and isinstance(smooth.term, fp)

    def with_smooth(other: Any) -> tuple[Predictor, LinearPredictor]:
        terms = [*predictor.terms[:j], other, *predictor.terms[j + 1 :]]
        return Predictor.assemble(predictor.design, terms, replace(values, x=values.x.copy(order="F")), weights)

    every, choices = smooth.term.candidates()
    candidates = np.concatenate(
        [
            np.concatenate([basis.T * (1.0 if by is None else by) for by in multipliers])
            for _, basis, multipliers in replace(smooth, term=every).blocks(values.specials[j])
        ],
        axis=1,
    )
    shifts = len(every.powers) * np.arange(len(smooth.curves))
    sets = np.array([np.add.outer(shifts, columns).ravel() for columns in choices.values()])
    with np.errstate(all="ignore"):
        merits = screen(likelihood, best.optimum, k, with_smooth(replace(smooth, curves=[]))[1], candidates, sets)

    incumbent = best
    for choice in np.argsort(-merits, kind="stable")[:_FINALISTS]:
        term = smooth.term.with_powers(list(choices)[choice])
        other, columns = with_smooth(smooth.with_term(term, values.specials[j], weights))
        predictors = incumbent.predictors | {name: other}
        if (powers := _powers(predictors, open_terms)) in tried:
            continue
        tried.add(powers)
        linear = [*likelihood.predictors[:k], columns, *likelihood.predictors[k + 1 :]]
        rival = Likelihood(likelihood.family, likelihood.observations, linear)
        optimum = fitting.fit(rival, control, incumbent.etas(), incumbent.optimum.thetas)
        if optimum.score < best.optimum.score - _BETTER:
            best = Trial(predictors, rival, optimum)
    return best
