"""The fitter's entrances."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..design import Thetas
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood
from ..threads import one_blas_thread
from . import dispatch, joint, marginal
from .control import Control, Optimum
from .restraint import sober
from .smoothing import PenaltyTuner

Run = Callable[[Likelihood, Control, Thetas], Optimum]


def fit(
    likelihood: Likelihood, control: Control, start: Mapping[int, Any] | None = None, thetas: Thetas | None = None
) -> Optimum:
    """Fit a model. `start` maps parameters to predictors, scalar or one a row, and `thetas` starts the penalties."""

    def run(likelihood: Likelihood, control: Control, thetas: Thetas) -> Optimum:
        return _sober(likelihood, control, _search(likelihood, control, start or {}, thetas))

    return _with_unit_weights(run, likelihood, control, thetas or {})


def _search(likelihood: Likelihood, control: Control, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """By the marginal likelihood where that applies, and otherwise jointly."""
    if not marginal.applies(likelihood, control):
        return marginal.laplace_at(likelihood, dispatch.search(likelihood, control, start, thetas))
    if mixture_of(likelihood.family) is None:
        return marginal.search(likelihood, control, start, thetas)
    found = dispatch.search(likelihood, replace(control, report=None), start, thetas)
    return marginal.climb_from(PenaltyTuner(likelihood, found.thetas), control, found.coefs)


def _sober(likelihood: Likelihood, control: Control, found: Optimum) -> Optimum:
    """The fit, or a restrained one if its data cannot support it."""
    quiet = replace(control, report=None)
    return sober(likelihood, control, found, lambda restrained: _search(restrained, quiet, {}, {}))


def refine(likelihood: Likelihood, control: Control, coefs: np.ndarray, thetas: Thetas | None = None) -> Optimum:
    """Fit by Newton steps alone, from coefficients known to be near the maximum."""

    def run(likelihood: Likelihood, control: Control, thetas: Thetas) -> Optimum:
        fitter = marginal if marginal.applies(likelihood, control) else joint
        return _sober(likelihood, control, fitter.climb_from(PenaltyTuner(likelihood, thetas), control, coefs))

    return _with_unit_weights(run, likelihood, control, thetas or {})


@np.errstate(all="ignore")
def solve_for(likelihood: Likelihood, thetas: Thetas) -> Optimum:
    """The best coefficients, starting from zero, under penalties that stay as given."""
    return joint.climb_from(PenaltyTuner(likelihood, thetas).held(), Control(), np.zeros(likelihood.layout.size))


@np.errstate(all="ignore")
def _with_unit_weights(run: Run, likelihood: Likelihood, control: Control, thetas: Thetas) -> Optimum:
    """Sampling weights have arbitrary units, so fit with them scaled to average 1, and scale back.

    Otherwise tolerances and smoothing would depend on whether they sum to 1 or to a population.
    """
    observations = likelihood.observations
    unit = observations.weight_unit
    if unit == 1:
        with one_blas_thread(likelihood.is_tall):
            return run(likelihood, control, thetas)
    predictors = [predictor.for_scaled_weights(1 / unit) for predictor in likelihood.predictors]
    scaled = Likelihood(likelihood.family, observations.weighted(observations.row_weights / unit), predictors)

    def report(stage: str, count: int, deviance: float) -> None:
        if control.report:
            control.report(stage, count, unit * deviance)

    settings = replace(control, c_crit=control.c_crit / max(unit, 1), report=report)
    with one_blas_thread(likelihood.is_tall):
        found = run(scaled, settings, {key: theta / unit for key, theta in thetas.items()})
    return replace(
        found,
        deviance=unit * found.deviance,
        covariance=found.covariance.rescaled(np.full(len(found.coefs), unit**-0.5)),
        conditional=[blocks / unit for blocks in found.conditional],
        thetas={key: unit * theta for key, theta in found.thetas.items()},
        dispersions={k: unit * found.dispersions.get(k, 1.0) for k in likelihood.free},
        prior_scales={
            key: unit * found.prior_scales.get(key, 1.0) for keys in likelihood.layout.factors for key in keys
        },
        marginal=found.marginal and replace(found.marginal, deviance=unit * found.marginal.deviance),
        path=replace(found.path, deviances=[unit * deviance for deviance in found.path.deviances]),
    )
