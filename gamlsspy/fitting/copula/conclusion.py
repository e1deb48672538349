"""From the top of the copula's likelihood to the fitter's answer."""

from __future__ import annotations

import numpy as np

from ...likelihood import Point
from ..control import MarginalOptimum, Optimum, Path
from ..diagnose import diagnose
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from ..marginal.errors import FLAT_VARIANCE, few_levels_correction, without_variances
from ..outer.criterion import Criterion
from .surface import STEP, CopulaPoint, top_of


def conclude(
    criterion: Criterion,
    model: Quadratic,
    slopes: dict[int, np.ndarray],
    origin: np.ndarray,
    certified: bool,
    path: Path,
) -> Optimum:
    """`model` is at the top, and `slopes` are those of `CopulaLikelihood.measure` there."""
    top = top_of(model)
    surface, peak, joint = top.surface, top.peak, top.peak.joint
    likelihood, layout, fixed = surface.problem.likelihood, surface.problem.layout, surface.fixed
    whole, penalty = model.hessian.head.copy(), np.diag(model.penalty.diagonal)
    is_location = np.pad(surface.locations, (0, len(whole) - fixed))
    if surface.is_normal and all(len(keys) == 1 for keys in layout.ties):
        whole[is_location[:, None] != is_location] = 0.0  # as it is on average, which gives least squares' own errors

    # The scale and the correlation trade off, so Satterthwaite's df need their errors together.
    probed = [j for j in slopes if not is_location[j]]
    errors = _errors(whole + penalty, probed)
    changes = np.tensordot(errors.T, np.array([slopes[j] for j in probed]).reshape(-1, fixed, fixed), 1)
    changes *= np.outer(surface.locations, surface.locations)

    thetas, pull = criterion.thetas | surface.problem.by_block(peak.thetas), peak.penalty.times(joint.coefs)
    pull[:fixed] = (model.gradient + model.penalty.times(top.coefs))[:fixed]
    hessian = joint.information.plus_leading(without_variances(whole, fixed) - peak.information)
    point = Point(joint.coefs, layout, -2 * joint.loglik, pull, hessian, top.spread[:-1], top.pearson[:-1])
    final = model_at(likelihood, point, thetas)
    covariance = final.covariance.head[:fixed, :fixed]
    wider = covariance
    if surface.restriction is None and not layout.has_lasso and model.factor:
        wider = np.linalg.solve(np.eye(fixed) + covariance @ few_levels_correction(covariance, changes), covariance)
    # REML's variance is c times as large, on 1 / c of the df. So its slopes are c^(3/2) times these: c^(3/4) a side.
    side = (3 * wider + covariance) / 4

    rest = _errors(whole[fixed:, fixed:], list(range(surface.variances.size)))
    moves = surface.variances.slopes(top.coefs[surface.of_variances])
    method = "REML" if surface.restriction is not None else "marginal likelihood" if layout.factors else "likelihood"
    if layout.factors:
        is_exact = surface.problem.scores.is_quadratic(surface.problem.random)
        method += ", exact integral" if is_exact else ", Laplace's approximation"
    if not path.deviances or path.deviances[-1] != point.deviance:
        path.add("Newton", point.deviance)
    return Optimum(
        coefs=joint.coefs,
        deviance=point.deviance,
        covariance=final.covariance,
        conditional=final.conditional(),
        thetas=thetas,
        edf=final.edf,
        certified=certified,
        troubles=diagnose(likelihood, final, origin, certified),
        path=path,
        marginal=MarginalOptimum(
            top.deviance,
            method,
            -side @ changes @ side,
            {key: np.einsum("ad,aij->dij", rest, slope) for key, slope in moves.items()},
            towards_reml=None if wider is covariance else wider - covariance,
        ),
        restrained=criterion.restrained(model, surface.owner),
        prior_cost=-2 * sum(prior.log_density(top.coefs) for prior in criterion.priors),
        correlation=_correlation(top, whole + penalty),
    )


def _errors(information: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Independent errors of one sd in some coefficients, one a column, allowing for the others' being estimated."""
    others = np.setdiff1d(np.arange(len(information)), chosen)
    between, rest = information[others][:, chosen], information[others][:, others]
    scale = np.sqrt(np.abs(rest.diagonal()))[:, None] + FLAT_VARIANCE
    explained = (between / scale).T @ np.linalg.pinv(rest / scale / scale.T, hermitian=True) @ (between / scale)
    values, vectors = np.linalg.eigh(information[chosen][:, chosen] - explained)
    return vectors[:, values > FLAT_VARIANCE] / np.sqrt(values[values > FLAT_VARIANCE])


def _correlation(top: CopulaPoint, information: np.ndarray) -> np.ndarray:
    """The structure's values, and under them their standard errors: NaN if they were held or are not determined."""
    surface, where = top.surface, top.surface.of_correlation
    free, errors = top.coefs[where], _errors(information, list(range(where.start, where.stop)))
    values = surface.values(free)
    if not len(free) or errors.shape[1] < len(free):
        return np.array([values, np.nan * values])
    slopes = [
        (surface.values(free + step) - surface.values(free - step)) / 2 / STEP for step in STEP * np.eye(len(free))
    ]
    return np.array([values, np.linalg.norm(errors.T @ np.array(slopes), axis=0)])
