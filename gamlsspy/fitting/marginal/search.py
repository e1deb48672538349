"""Maximising the marginal likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...design import Key, LevelPrecision, Thetas
from ...likelihood import Likelihood
from ...likelihood.third import is_quadratic
from .. import joint, newton, rules
from .. import tolerances as tol
from ..control import Control, MarginalOptimum, Optimum, Path
from ..quadratic import Quadratic
from ..smoothing import PenaltyTuner
from ..start import starting_point
from ..trouble import diagnose
from . import errors
from .effects import EffectsProblem
from .integral import Integral, Restriction
from .quadrature import level_size, quadrature_for
from .surface import MarginalPoint, MarginalSurface
from .variances import VarianceParameters


def _random_terms(likelihood: Likelihood) -> dict[Key, LevelPrecision]:
    return {key: own for key, (own, _) in likelihood.layout.precisions.items() if isinstance(own, LevelPrecision)}


def applies(likelihood: Likelihood, control: Control) -> bool:
    """Whether a fit is by the marginal likelihood.

    Terms whose formula gives their df or lambda are smoothers, as in R, unless another's variance is to be estimated.
    """
    estimated = any(precision.is_estimated for precision in _random_terms(likelihood).values())
    return control.method != "rs" and estimated and _is_integrable(likelihood)


def _is_integrable(likelihood: Likelihood) -> bool:
    """Effects with ``lambda=0`` have no distribution."""
    terms = _random_terms(likelihood).values()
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
    mode = problem.mode(problem.fixed_etas(optimum.coefs), problem.layout.penalty(thetas), optimum.coefs[fixed:])
    deviance = np.nan if mode is None else -2 * Integral(problem, None, mode, thetas).loglik
    return replace(optimum, marginal=MarginalOptimum(deviance, "", np.zeros((0, fixed, fixed))))


@np.errstate(all="ignore")
def row_scores(likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas) -> np.ndarray:
    """Each row's part in the marginal likelihood's slope in each free predictor, without the row's weight."""
    observations, unit = likelihood.observations, likelihood.observations.weight_unit
    likelihood = Likelihood(
        likelihood.family, observations.weighted(observations.row_weights / unit), likelihood.predictors
    )
    problem, thetas = EffectsProblem(likelihood), {key: theta / unit for key, theta in thetas.items()}
    mode = problem.mode(problem.fixed_etas(coefs), problem.layout.penalty(thetas), coefs[problem.fixed :])
    assert mode is not None
    scores = Integral(problem, quadrature_for(problem), mode, thetas).row_scores
    return np.array(list(scores.values())) / likelihood.observations.row_weights


def first_point(tuner: PenaltyTuner, coefs: np.ndarray, is_rough: bool = False) -> MarginalPoint:
    """The marginal likelihood at about these coefficients, effects and thetas of the joint one."""
    likelihood, terms = tuner.likelihood, _random_terms(tuner.likelihood)
    point = likelihood.evaluate(coefs, likelihood.free, "scoring")
    tuner.model(point)  # gives every term a theta
    layout, information = likelihood.layout, point.hessian.diagonal()
    sampling_errors = {key: (information[layout.places([key])].mean(axis=0) + tol.FLAT**2) ** -0.5 for key in terms}
    held = {key: tuner.thetas[key] for key, precision in terms.items() if not precision.is_estimated}
    variances = VarianceParameters(terms, sampling_errors, held)
    surface = MarginalSurface(EffectsProblem(likelihood), variances, coefs[layout.fixed :])
    thetas = dict(tuner.thetas)
    for key in variances.entries if is_rough else ():
        places = layout.places([key])
        thetas[key] = _refreshed(thetas[key], coefs[places], information[places])
    return surface.evaluate(np.append(coefs[: layout.fixed], variances.start(thetas)))


def _refreshed(theta: np.ndarray, effects: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A precision after one EM step. The warm-up chose it before the scale had settled."""
    errors = (1 / (information + theta.diagonal())).mean(axis=0)
    return np.linalg.inv(effects.T @ effects / len(effects) + np.diag(errors))


def _attempt(
    tuner: PenaltyTuner, control: Control, origin: np.ndarray, coefs: np.ndarray, path: Path, warm: bool = True
) -> Optimum:
    likelihood, terms = tuner.likelihood, _random_terms(tuner.likelihood)
    if is_rough := warm or not terms.keys() <= tuner.thetas.keys():
        coefs = joint.warm_up(tuner, control, coefs, path)
    top = first_point(tuner, coefs, is_rough)
    surface = top.surface
    if np.isinf(top.deviance):
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    smoother = PenaltyTuner(surface, {key: theta for key, theta in tuner.thetas.items() if key not in terms})

    top, settled = _climb(smoother, top, path)
    for _ in range(tol.DF_ROUNDS if any(precision.rule.df is not None for precision in terms.values()) else 0):
        if _match_df(likelihood, smoother, top) < tol.SETTLED:
            break
        top, settled = _climb(smoother, surface.evaluate(top.coefs), path)
    deviance, restriction = top.deviance, _restriction(smoother, top)
    if restriction and np.isfinite((other := surface.restricted(top, restriction)).deviance):
        top, settled = _climb(smoother, other, path)
    else:
        surface.restriction = None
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
    return _conclude(smoother, model, top, origin, certified, deviance if surface.restriction else top.deviance, path)


def _climb(smoother: PenaltyTuner, point: MarginalPoint, path: Path) -> tuple[MarginalPoint, bool]:
    def report(_: float) -> None:
        assert point.surface.latest is not None
        path.add("Newton", -2 * point.surface.latest.integral.mode.loglik)

    model, settled = newton.climb(smoother, point, report, tolerance=tol.MARGINAL_GAIN)
    assert isinstance(model.point, MarginalPoint)
    return model.point, settled


def _joint_model(likelihood: Likelihood, thetas: Thetas, top: MarginalPoint) -> tuple[PenaltyTuner, Quadratic]:
    """The joint likelihood's quadratic model at the estimates and the most likely effects."""
    tuner = PenaltyTuner(likelihood, thetas | top.integral.thetas)
    coefs = np.append(top.coefs[: likelihood.layout.fixed], top.integral.mode.effects)
    return tuner, tuner.model(likelihood.evaluate(coefs, likelihood.free, "observed"))


def _match_df(likelihood: Likelihood, smoother: PenaltyTuner, top: MarginalPoint) -> float:
    """Move the precision of each term whose df are given so that it has them. Returns how far the df moved."""
    tuner, model = _joint_model(likelihood, smoother.thetas, top)
    held = top.surface.variances.held
    tuner.tuned &= held.keys()
    moved = tuner.retuned(model)[1]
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


def _conclude(
    smoother: PenaltyTuner,
    model: Quadratic,
    top: MarginalPoint,
    origin: np.ndarray,
    certified: bool,
    deviance: float,
    path: Path,
) -> Optimum:
    """Give the joint likelihood the marginal one's gradient and information, and read the answer from that."""
    surface, likelihood = top.surface, top.surface.problem.likelihood
    tuner, plain = _joint_model(likelihood, smoother.thetas, top)
    fixed, point = slice(0, likelihood.layout.fixed), plain.point
    edf = {key: value for guide in tuner.guides(plain) for key, value in guide.edf.items()}
    moves = errors.variance_errors(top, top.information)
    slopes, covariance = errors.information_slopes(top, moves), model.covariance.block(fixed, fixed)
    information = errors.without_variances(top.information, fixed.stop)
    # With a few counts a level, coefficients grow with the variance, and correcting their errors alone would mislead.
    coarse = likelihood.family.kind == "discrete" and level_size(surface.problem) <= tol.FEW_COUNTS
    if surface.restriction is None and not coarse:
        information += errors.few_levels_correction(covariance, slopes)
    hessian = point.hessian.plus_leading(information - top.integral.profiled[0])
    gradient = np.append(top.gradient[fixed], plain.penalty.times(plain.coefs)[fixed.stop :])
    final = tuner.model(replace(point, gradient=gradient, hessian=hessian, spread=top.spread[:-1]))

    rule = (
        f"{surface.rule.count}-point quadrature"
        if surface.rule
        else "exact integral"
        if surface.problem.is_quadratic
        else "Laplace's approximation"
    )
    # A correction that multiplies a variance by c leaves it 1 / c of its df, which takes c^(3/4) on each side.
    corrected = (3 * final.covariance.block(fixed, fixed) + covariance) / 4
    marginal = MarginalOptimum(
        deviance,
        f"{'REML' if surface.restriction else 'marginal likelihood'}, {rule}",
        -corrected @ slopes @ corrected,
        moves,
        errors.undetermined_terms(top, plain.penalty.diagonal[fixed]),
    )
    troubles = diagnose(final, origin, certified)
    # The most likely effect on a spread or a shape is biased, as a variance without its correction for df is.
    means, variances = top.integral.moments()
    is_location = np.array(likelihood.roles)[likelihood.layout.owner] == "location"
    coefs = np.where(is_location, plain.coefs, np.append(plain.coefs[fixed], means))
    if (coefs == plain.coefs).all() or np.isinf(conditional_deviance := likelihood.deviance(coefs)):
        coefs, conditional_deviance = plain.coefs, point.deviance
    if not path.deviances or abs(path.deviances[-1] - conditional_deviance) > tol.SAME_DEVIANCE:
        path.add("Newton", conditional_deviance)
    return Optimum(
        coefs=coefs,
        deviance=conditional_deviance,
        covariance=final.covariance,
        conditional=final.conditional() if variances is None else [variances],
        thetas=tuner.thetas,
        edf=edf,
        dispersions={},
        certified=certified,
        troubles=troubles,
        path=path,
        marginal=marginal,
    )
