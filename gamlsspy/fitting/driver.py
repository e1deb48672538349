"""The fitter's entrances, and the search among starts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..design import Thetas
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood
from ..threads import one_blas_thread
from . import marginal, mixtures
from .control import Control, Optimum, Path
from .copula import estimator_for
from .diagnose import is_harmless
from .estimator import Estimator
from .outer import joint
from .outer.criterion import Criterion
from .outer.restraint import Restraint
from .starts.default import starting_point
from .starts.pilot import pilot_sample
from .starts.restarts import best_of, other_starts

Run = Callable[[Estimator, Thetas], Optimum]


def fit(
    likelihood: Likelihood, control: Control, start: Mapping[int, Any] | None = None, thetas: Thetas | None = None
) -> Optimum:
    """Fit a model. `start` maps parameters to predictors, scalar or one a row, and `thetas` starts the penalties."""
    return _with_unit_weights(lambda own, thetas: _search(own, start or {}, thetas), likelihood, control, thetas or {})


def refine(likelihood: Likelihood, control: Control, coefs: np.ndarray, thetas: Thetas) -> Optimum:
    """Fit by Newton steps alone, from coefficients known to be near the maximum."""
    return _with_unit_weights(lambda own, thetas: own.climb([coefs], thetas, Path()), likelihood, control, thetas)


@np.errstate(all="ignore")
def solve_for(likelihood: Likelihood, thetas: Thetas) -> Optimum:
    """The best coefficients, starting from zero, under penalties that stay as given."""
    criterion, zeros = Criterion(likelihood, likelihood, thetas, Restraint()), np.zeros(likelihood.layout.size)
    criterion.hold()
    return joint.climb(criterion, joint.first_point(likelihood, [zeros]), Control(), zeros, Path())


def _search(estimator: Estimator, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """The best fit from all the starts that the model needs."""
    likelihood, control = estimator.likelihood, estimator.control
    if mixture_of(likelihood.family):
        best = mixtures.search(estimator, start, thetas)
    elif start or (best := _from_pilot(estimator)) is None:  # type: ignore[assignment]
        coefs = starting_point(likelihood, start)[1] if start else estimator.origin
        best = estimator.fit_from(coefs, thetas, Path(control.report))
        for other in other_starts(likelihood, estimator.origin, best, bool(start)) if control.method == "auto" else ():
            best = best_of(best, estimator.fit_from(other, {}, Path()), control.c_crit)
    return best if estimator.is_marginal else marginal.laplace_at(likelihood, best)


def _from_pilot(estimator: Estimator) -> Optimum | None:
    """A maximum reached from a fit to a sample of the rows; None if that does not pay, or if anything is in doubt."""
    if estimator.likelihood.observations.series:  # a sample of the rows would lose their neighbours
        return None
    if estimator.control.method == "rs" or (sample := pilot_sample(estimator.likelihood)) is None:
        return None
    other = Estimator(sample, estimator.control)
    pilot = other.fit_from(other.origin, {}, Path())
    if pilot.troubles:
        return None
    found = estimator.climb([pilot.coefs, estimator.origin], {}, Path(estimator.control.report))
    return None if found.troubles else found


def _with_a_maximum(run: Run, likelihood: Likelihood, control: Control, thetas: Thetas) -> Optimum:
    """A mixed model has no weak priors, unless it has no maximum without them."""
    estimator = estimator_for(likelihood, control)
    found = run(estimator, thetas)
    faults = {trouble.parameter for trouble in found.troubles if not is_harmless(likelihood, found, trouble)}
    if not (faults and estimator.is_marginal and control.restrain and not estimator.is_restrained):
        return found
    other = _search(estimator_for(likelihood, replace(control, restrain="always", report=None)), {}, {})
    if not all(is_harmless(likelihood, other, trouble) for trouble in other.troubles):
        return found
    found.path.add("Newton", other.deviance)
    others = {k for k in likelihood.free if likelihood.roles[k] != "location"}
    return replace(other, path=found.path, restrained=tuple(sorted({*other.restrained, *(faults & others)} or others)))


@np.errstate(all="ignore")
def _with_unit_weights(run: Run, likelihood: Likelihood, control: Control, thetas: Thetas) -> Optimum:
    """Sampling weights have arbitrary units, so fit with them scaled to average 1, and scale back.

    Otherwise tolerances and smoothing would depend on whether they sum to 1 or to a population.
    """
    observations = likelihood.observations
    unit = observations.weight_unit
    if unit == 1 and not observations.survey:
        with one_blas_thread(likelihood.is_tall):
            return _with_a_maximum(run, likelihood, control, thetas)
    predictors = [predictor.for_scaled_weights(1 / unit) for predictor in likelihood.predictors]
    scaled = Likelihood(likelihood.family, observations.weighted(observations.row_weights / unit), predictors)
    split = marginal.within_levels(scaled) if marginal.applies(likelihood, control) else scaled

    def report(stage: str, count: int, deviance: float) -> None:
        if control.report:
            control.report(stage, count, unit * deviance)

    settings = replace(control, c_crit=control.c_crit / max(unit, 1), report=report)
    with one_blas_thread(likelihood.is_tall):
        found = _with_a_maximum(run, split, settings, {key: theta / unit for key, theta in thetas.items()})
    return replace(
        found,
        deviance=unit * found.deviance if split is scaled else likelihood.deviance(found.coefs),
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
