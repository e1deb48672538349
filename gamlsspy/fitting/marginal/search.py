"""Maximising the marginal likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...design import Thetas
from ...likelihood import Likelihood
from ...likelihood.third import is_quadratic
from .. import joint, newton, rules
from .. import tolerances as tol
from ..control import Control, MarginalOptimum, Optimum, Path
from ..quadratic import Quadratic
from ..smoothing import PenaltyTuner
from ..start import starting_point
from .conclusion import conclude
from .effects import EffectsProblem
from .integral import Integral, Restriction
from .peak import Peak
from .quadrature import quadrature_for
from .start import first_point, random_terms, warm_up
from .surface import MarginalPoint

#: On the way to REML only the least deviance is wanted. A last gain of this size is forecast, to about 1e-4, if its
#: step barely changes the variances.
_FORECAST = 0.02


def applies(likelihood: Likelihood, control: Control) -> bool:
    """Whether a fit is by the marginal likelihood.

    Terms whose formula gives their df or lambda are smoothers, as in R, unless another's variance is to be estimated.
    """
    estimated = any(precision.is_estimated for precision in random_terms(likelihood).values())
    return control.method != "rs" and estimated and _is_integrable(likelihood)


def _is_integrable(likelihood: Likelihood) -> bool:
    """Effects with ``lambda=0`` have no distribution."""
    terms = random_terms(likelihood).values()
    return bool(terms) and all(precision.rule.lam != 0 for precision in terms)


def search(likelihood: Likelihood, control: Control, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """Minimise the marginal deviance plus the smooth terms' penalties, over the fixed coefficients and the variances.

    1. Warm up location and scale by RS, which also gives rough variances.
    2. Take Newton steps on the marginal likelihood, choosing the smoothing on the way.
    3. For a normal response, go on from there to the maximum of the restricted likelihood (REML).
    4. If the family has several maxima, do the same from its other starts and keep the best.
    """
    origin, coefs = starting_point(likelihood, start)
    best = _attempt(PenaltyTuner(likelihood, thetas), control, origin, coefs, Path(control.report), warm=not start)
    for other in joint.other_starts(likelihood, origin, best, bool(start)):
        best = joint.better(best, _attempt(PenaltyTuner(likelihood), control, origin, other, Path()), control)
    return best


def climb_from(tuner: PenaltyTuner, control: Control, coefs: np.ndarray) -> Optimum:
    """Steps 2 and 3 of `search` alone."""
    return _attempt(tuner, control, coefs, coefs, Path(), warm=False)


def laplace_at(likelihood: Likelihood, optimum: Optimum) -> Optimum:
    """A joint fit, with the marginal deviance at its estimates by Laplace's approximation if it has random terms."""
    if not _is_integrable(likelihood):
        return optimum
    problem, fixed = EffectsProblem(likelihood), likelihood.layout.fixed
    thetas = {key: optimum.thetas[key] / optimum.prior_scales.get(key, 1.0) for key in problem.layout.precisions}
    peak = _peak(problem, optimum.coefs, thetas)
    deviance = np.nan if peak is None else -2 * Integral(peak, None).loglik
    return replace(optimum, marginal=MarginalOptimum(deviance, "", np.zeros((0, fixed, fixed))))


@np.errstate(all="ignore")
def row_scores(likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas) -> np.ndarray:
    """Each row's part in the marginal likelihood's slope in each free predictor, without the row's weight."""
    observations, unit = likelihood.observations, likelihood.observations.weight_unit
    likelihood = Likelihood(
        likelihood.family, observations.weighted(observations.row_weights / unit), likelihood.predictors
    )
    problem, thetas = EffectsProblem(likelihood), {key: theta / unit for key, theta in thetas.items()}
    peak = _peak(problem, coefs, thetas)
    assert peak is not None
    scores = Integral(peak, quadrature_for(problem)).row_scores
    return np.array(list(scores.values())) / likelihood.observations.row_weights


def _peak(problem: EffectsProblem, coefs: np.ndarray, thetas: Thetas) -> Peak | None:
    """At the fixed coefficients among these, which are those of the joint likelihood."""
    penalty = problem.layout.penalty(thetas)
    mode = problem.mode(problem.fixed_etas(coefs), penalty, coefs[problem.fixed :])
    return Peak(problem, mode, thetas, penalty) if mode else None


def _attempt(
    tuner: PenaltyTuner, control: Control, origin: np.ndarray, coefs: np.ndarray, path: Path, warm: bool = True
) -> Optimum:
    likelihood, terms = tuner.likelihood, random_terms(tuner.likelihood)
    if is_rough := warm or not terms.keys() <= tuner.thetas.keys():
        coefs = warm_up(tuner, control, coefs, path)
    top = first_point(tuner, coefs, is_rough)
    surface = top.surface
    if np.isinf(top.deviance):
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    smoother = PenaltyTuner(surface, {key: theta for key, theta in tuner.thetas.items() if key not in terms})

    has_df = any(precision.rule.df is not None for precision in terms.values())
    is_passing = not (has_df or smoother.tuned) and bool(_restriction(smoother, top))
    top, settled = _climb(smoother, top, path, _FORECAST if is_passing else tol.MARGINAL_GAIN)
    if is_passing and not _is_forecast(smoother.model(top)):
        top, settled = _climb(smoother, top, path)
    for _ in range(tol.DF_ROUNDS if has_df else 0):
        if _match_df(likelihood, smoother, top) < tol.SETTLED:
            break
        top, settled = _climb(smoother, surface.evaluate(top.coefs), path)
    if restriction := _restriction(smoother, top):
        deviance = _least_deviance(smoother.model(top))
        if np.isinf((other := surface.restricted(top, restriction)).deviance):
            surface.restriction, other = None, top.with_information(top.information)
        top, settled = _climb(smoother, other, path)
    for _ in range(tol.REMEASUREMENTS):  # the certificate needs the true curvature, and may then ask for more steps
        top = top.with_information(surface.confirmed(top))
        model = smoother.model(top)
        if model.gain < tol.CALM or (further := _climb(smoother, top, path))[0] is top:
            break
        top, settled = further
    else:
        model = smoother.model(top)
    enough = replace(control, c_crit=max(control.c_crit, tol.ROUGH_SURFACE))
    certified = settled and bool(rules.is_certified(model.gain, model.noise, enough))
    return conclude(smoother, model, origin, certified, deviance if surface.restriction else top.deviance, path)


def _climb(
    smoother: PenaltyTuner, point: MarginalPoint, path: Path, tolerance: float = tol.MARGINAL_GAIN
) -> tuple[MarginalPoint, bool]:
    def report(_: float) -> None:
        assert point.surface.latest is not None
        path.add("Newton", -2 * point.surface.latest.integral.mode.loglik)

    is_smooth = not point.surface.derivatives.has_cusp
    model, settled = newton.climb(smoother, point, report, tolerance=tolerance, is_smooth=is_smooth)
    assert isinstance(model.point, MarginalPoint)
    return model.point, settled


def _is_forecast(model: Quadratic) -> bool:
    """Whether the last step is so short that it need not be taken to learn the deviance after it."""
    assert isinstance(model.point, MarginalPoint)
    return model.gain < _FORECAST and model.point.surface.is_near(model.coefs, model.coefs + model.step)


def _least_deviance(model: Quadratic) -> float:
    if model.step is None or not _is_forecast(model):
        return model.point.deviance
    return float(model.point.deviance - 2 * model.point.gradient @ model.step + model.hessian.quadratic(model.step))


def _match_df(likelihood: Likelihood, smoother: PenaltyTuner, top: MarginalPoint) -> float:
    """Move the precision of each term whose df are given so that it has them. Returns how far off they were."""
    tuner = PenaltyTuner(likelihood, smoother.thetas | top.integral.peak.thetas)
    coefs = np.append(top.coefs[: likelihood.layout.fixed], top.integral.mode.effects)
    model = tuner.model(likelihood.evaluate(coefs, likelihood.free, "observed"))
    held = top.surface.variances.held
    tuner.tuned &= held.keys()
    moved = tuner.retuned(model)[1]
    if moved >= tol.SETTLED:
        held |= {key: tuner.thetas[key] for key in held}
    return moved


def _restriction(smoother: PenaltyTuner, top: MarginalPoint) -> Restriction | None:
    """REML is for the mean of a normal response, if it has random effects and coefficients that are free to move."""
    problem, likelihood = top.surface.problem, top.surface.problem.likelihood
    penalty = top.layout.penalty(smoother.thetas)
    for k in problem.random:
        held = any(key[0] == k for key in likelihood.layout.constraints) or penalty.lassos
        if likelihood.predictors[k].fixed_width and is_quadratic(likelihood.derivatives, (k,)) and not held:
            return Restriction(k, penalty.diagonal[: problem.fixed])
    return None
