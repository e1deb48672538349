"""From the top of the marginal likelihood to the fitter's answer."""

from __future__ import annotations

import numpy as np

from ...design import Key
from ...likelihood import Point
from ...linalg import BlockMatrix, Bordered, Penalty, factorise, inverses
from .. import tolerances as tol
from ..control import MarginalOptimum, Optimum, Path
from ..quadratic import Quadratic
from ..smoothing import PenaltyTuner
from ..trouble import diagnose
from . import errors
from .surface import MarginalPoint


def conclude(
    smoother: PenaltyTuner, model: Quadratic, origin: np.ndarray, certified: bool, deviance: float, path: Path
) -> Optimum:
    """`model` is at the top, `origin` is where the fit began, and `deviance` is the least without REML."""
    top = model.point
    assert isinstance(top, MarginalPoint)
    surface, problem = top.surface, top.surface.problem
    likelihood, fixed = problem.likelihood, slice(0, problem.fixed)
    moves = errors.variance_errors(top, top.information)
    slopes, covariance = errors.information_slopes(top, moves), model.covariance.block(fixed, fixed)
    information = errors.without_variances(top.information, fixed.stop)
    # With a few counts a level, coefficients grow with the variance, and correcting their errors alone would mislead.
    coarse = likelihood.family.kind == "discrete" and problem.level_size <= tol.FEW_COUNTS
    if surface.restriction is None and not coarse:
        information += errors.few_levels_correction(covariance, slopes)
    thetas = surface.variances.thetas(top.coefs[fixed.stop :])
    tuner, effects = PenaltyTuner(likelihood, smoother.thetas | thetas), top.integral.mode.effects
    if top.source:
        effects = top.effects_at(top.coefs, problem.layout.penalty(thetas))
    final = _joint_model(tuner, top, effects, information)

    laplace = "exact integral" if problem.is_quadratic else "Laplace's approximation"
    rule = f"{top.integral.rule.count}-point quadrature" if top.integral.rule else laplace
    # A correction that multiplies a variance by c leaves it 1 / c of its df, which takes c^(3/4) on each side.
    corrected = (3 * final.covariance.block(fixed, fixed) + covariance) / 4
    marginal = MarginalOptimum(
        deviance,
        f"{'REML' if surface.restriction else 'marginal likelihood'}, {rule}",
        -corrected @ slopes @ corrected,
        moves,
        errors.undetermined_terms(top, final.penalty.diagonal[fixed]),
    )
    troubles = diagnose(final, origin, certified)
    # The most likely effect on a spread or a shape is biased, as a variance without its correction for df is.
    means, variances = top.integral.moments()
    is_location = np.array(likelihood.roles)[likelihood.layout.owner] == "location"
    coefs = np.where(
        is_location, final.coefs, np.append(final.coefs[fixed], means + (effects - top.integral.mode.effects))
    )
    is_known = top.source is None and (coefs == final.coefs).all()
    if is_known or np.isinf(conditional_deviance := likelihood.deviance(coefs)):
        coefs, conditional_deviance = final.coefs, final.point.deviance
    if not path.deviances or abs(path.deviances[-1] - conditional_deviance) > tol.SAME_DEVIANCE:
        path.add("Newton", conditional_deviance)
    return Optimum(
        coefs=coefs,
        deviance=conditional_deviance,
        covariance=final.covariance,
        conditional=_conditional(top) if variances is None else [variances],
        thetas=tuner.thetas,
        edf=_edf(smoother, top),
        dispersions={},
        certified=certified,
        troubles=troubles,
        path=path,
        marginal=marginal,
    )


def _joint_model(tuner: PenaltyTuner, top: MarginalPoint, effects: np.ndarray, information: np.ndarray) -> Quadratic:
    """A model in all the coefficients and effects, with the marginal gradient and this information on the first."""
    peak, fixed = top.integral.peak, len(information)
    solved = peak.solved
    assert solved.curved is not None
    hessian = solved.curved.matrix.behind(information + solved.between.T @ solved.following, solved.between)
    coefs, gradient = (
        np.append(top.coefs[:fixed], effects),
        np.append(top.gradient[:fixed], top.surface.problem.layout.penalty(tuner.thetas).times(effects)),
    )
    layout, deviance = tuner.likelihood.layout, -2 * peak.mode.loglik
    model = tuner.model(Point(coefs, layout, deviance, gradient, hessian, top.spread[:-1], peak.pearson))
    # The effects' part is already factorised.
    if not model.penalty.lassos and (
        corner := factorise(BlockMatrix.of(information), Penalty(model.penalty.diagonal[:fixed]))
    ):
        model.factor = Bordered(corner, solved.curved.factor, solved.following, hessian.border)  # type: ignore[assignment]
    return model


def _conditional(top: MarginalPoint) -> list[np.ndarray]:
    """For each factor, the covariance of each level's effects were all other coefficients and effects known."""
    peak, layout = top.integral.peak, top.surface.problem.layout
    assert peak.solved.curved is not None
    total = peak.solved.curved.matrix.plus(peak.penalty)
    return [inverses(total.among(layout.places(keys))) for keys in layout.factors]


def _edf(smoother: PenaltyTuner, top: MarginalPoint) -> dict[Key, float]:
    """The degrees of freedom of each smooth and random term, under RS's weights."""
    surface = top.surface
    found: dict[Key, float] = {}
    for k in surface.problem.likelihood.smoothed:
        covariance = None
        if k in surface.free:
            guide = smoother.model(top.guides.get(k) or surface.guide(top, k))
            covariance, found = guide.covariance.head, found | guide.edf
        if k in surface.problem.random:
            kept = 1 - top.integral.peak.shrinkage(k, covariance)
            for key, (_, where) in surface.problem.layout_of(k).precisions.items():
                found[key] = max(float(kept[where].sum()), 0.0)
    return found
