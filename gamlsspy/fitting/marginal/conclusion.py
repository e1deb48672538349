"""From the top of the marginal likelihood to the fitter's answer."""

from __future__ import annotations

import numpy as np

from ...design import Key, Thetas
from ...likelihood import Point
from ...linalg import BlockMatrix, Bordered, Penalty, factorise, inverses
from .. import tolerances as tol
from ..control import MarginalOptimum, Optimum, Path
from ..diagnose import diagnose
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from ..outer.criterion import Criterion
from . import errors
from .few_levels import few_levels
from .surface import MarginalPoint, top_of


def conclude(
    criterion: Criterion, model: Quadratic, origin: np.ndarray, certified: bool, deviance: float, path: Path
) -> Optimum:
    """`model` is at the top, `origin` is where the fit began, and `deviance` is the least without REML."""
    top = top_of(model)
    surface, problem = top.surface, top.surface.problem
    likelihood, fixed = problem.likelihood, slice(0, problem.fixed)
    moves = errors.variance_errors(top, model.hessian.head)
    thetas = criterion.thetas | problem.by_block(top.integral.peak.thetas)
    final = _joint_model(model, thetas, errors.without_variances(model.hessian.head, fixed.stop))
    towards_reml, slopes = few_levels(top, final.covariance.block(fixed, fixed), moves)
    if any(prior.is_by_row for prior in problem.priors.values()) and not surface.variances.held_scale:
        moves = errors.variance_errors(
            top, errors.without_coefficients(model.hessian.head, model.penalty.diagonal[fixed])
        )
    marginal = MarginalOptimum(
        deviance,
        _method(top),
        slopes,
        moves,
        errors.undetermined_terms(top, final.penalty.diagonal[fixed]),
        surface.rule.count if surface.rule else (surface.nodes or 0) if surface.propagation else 1,
        bool(surface.variances.held_scale),
        towards_reml,
    )
    troubles = diagnose(likelihood, final, origin, certified)
    # The most likely effect on a spread or a shape is biased, as a variance without its correction for df is.
    means, variances = top.integral.moments()
    is_location = np.array(likelihood.roles)[likelihood.layout.owner] == "location"
    coefs = np.where(is_location, final.coefs, np.append(final.coefs[fixed], means))
    if (coefs == final.coefs).all() or np.isinf(conditional_deviance := likelihood.deviance(coefs)):
        coefs, conditional_deviance = final.coefs, final.point.deviance
    if not path.deviances or abs(path.deviances[-1] - conditional_deviance) > 10 * tol.COARSE:
        path.add("Newton", conditional_deviance)
    conditional = _conditional(top)
    return Optimum(
        coefs=coefs,
        deviance=conditional_deviance,
        covariance=final.covariance,
        conditional=conditional if variances is None else [*conditional[:-1], variances],
        thetas=thetas,
        edf=_edf(criterion, top),
        certified=certified,
        troubles=troubles,
        path=path,
        marginal=marginal,
        restrained=criterion.restrained(model, surface.owner),
        prior_cost=-2 * sum(prior.log_density(top.coefs) for prior in criterion.priors),
    )


def _method(top: MarginalPoint) -> str:
    """What was maximised and how the integral was taken, in words."""
    surface = top.surface
    rule = "exact integral" if surface.problem.is_quadratic else "Laplace's approximation"
    if surface.propagation:
        rule = "expectation propagation"
    if surface.rule:
        rule = f"{surface.rule.count}-point quadrature" + " for the largest factor" * bool(surface.problem.layout.dense)
    doubt = f", {surface.error:.2g} in deviance from the next coarser rule" if surface.error > tol.SAME_MAXIMUM else ""
    held = ", sigma held near 0 as the effects hold its variance" * bool(surface.variances.held_scale)
    return f"{'REML' if surface.restriction else 'marginal likelihood'}, {rule}{doubt}{held}"


def _joint_model(model: Quadratic, thetas: Thetas, information: np.ndarray) -> Quadratic:
    """A model in all the coefficients and effects, with the marginal gradient and this information on the first."""
    top, fixed = top_of(model), len(information)
    peak, solved, likelihood = top.integral.peak, top.integral.peak.solved, top.surface.problem.likelihood
    assert solved.curved is not None
    hessian = solved.curved.matrix.behind(information + solved.between.T @ solved.following, solved.between)
    gradient = np.append(
        (model.gradient + model.penalty.times(top.coefs))[:fixed], peak.penalty.times(peak.mode.effects)
    )
    point = Point(
        top.joint_coefs, likelihood.layout, -2 * peak.mode.loglik, gradient, hessian, top.spread[:-1], top.pearson
    )
    joint = model_at(likelihood, point, thetas)
    # The effects' part is already factorised.
    corner = factorise(BlockMatrix.of(information), Penalty(joint.penalty.diagonal[:fixed]))
    if corner and not joint.penalty.lassos:
        joint.factor = Bordered(corner, solved.curved.factor, solved.following, hessian.border)  # type: ignore[assignment]
    return joint


def _conditional(top: MarginalPoint) -> list[np.ndarray]:
    """For each factor, the covariance of each level's effects were all other coefficients and effects known."""
    peak, layout = top.integral.peak, top.surface.problem.layout
    assert peak.solved.curved is not None
    total = peak.solved.curved.matrix.plus(peak.penalty)
    return [inverses(total.among(layout.places(keys))) for keys in layout.factors]


def _edf(criterion: Criterion, top: MarginalPoint) -> dict[Key, float]:
    """The degrees of freedom of each smooth and random term, under RS's weights."""
    surface = top.surface
    found: dict[Key, float] = {}
    for k in surface.problem.likelihood.smoothed:
        covariance = None
        if k in surface.layout.active:
            guide = criterion.guide(top, k)
            covariance, found = guide.covariance.head, found | guide.edf
        if k in surface.problem.random:
            kept = 1 - top.integral.peak.shrinkage(k, covariance)
            for key, (_, where) in surface.problem.layout_of(k).precisions.items():
                found[key] = max(float(kept[where].sum()), 0.0)
    return found
