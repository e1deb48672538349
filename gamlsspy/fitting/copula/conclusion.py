"""From the top of the copula's likelihood to the fitter's answer."""

from __future__ import annotations

import numpy as np

from ...likelihood import Point
from ...linalg import inverses
from ..control import MarginalOptimum, Optimum, Path
from ..diagnose import diagnose
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from ..marginal.errors import few_levels_correction, without_variances
from ..outer.criterion import Criterion
from .surface import STEP, CopulaPoint, top_of

#: Under this information a direction is flat, and is given no error: it would be a factor of e^30.
_FLAT = 1e-3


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
    if surface.problem.scores.is_quadratic(tuple(np.unique(surface.owner[is_location]).tolist())):
        whole[is_location[:, None] != is_location] = 0.0  # as it is on average, which gives least squares' own errors

    # The scale and the correlation trade off, so Satterthwaite's df need their errors together.
    probed = list(slopes)
    errors = _errors(whole + penalty, probed)
    changes = np.tensordot(errors.T, np.array([slopes[j] for j in probed]).reshape(-1, fixed, fixed), 1)
    changes *= np.outer(surface.locations, surface.locations)
    information, covariance = without_variances(whole, fixed), model.covariance.head[:fixed, :fixed]
    if surface.restriction is None and not layout.has_lasso and model.factor:
        information += few_levels_correction(covariance, changes)

    thetas, pull = criterion.thetas | peak.thetas, peak.penalty.times(joint.coefs)
    pull[:fixed] = (model.gradient + model.penalty.times(top.coefs))[:fixed]
    hessian = joint.information.plus_leading(information - peak.information)
    point = Point(joint.coefs, layout, -2 * joint.loglik, pull, hessian, top.spread[:-1], top.pearson[:-1])
    final = model_at(likelihood, point, thetas)
    covariance = final.covariance.head[:fixed, :fixed]

    rest = _errors(whole[fixed:, fixed:], list(range(surface.variances.size)))
    moves = surface.variances.slopes(top.coefs[surface.of_variances])
    method = "REML" if surface.restriction is not None else "marginal likelihood" if layout.factors else "likelihood"
    if layout.factors:
        is_exact = surface.problem.scores.is_quadratic(surface.problem.random)
        method += ", exact integral" if is_exact else ", Laplace's approximation"
    if not path.deviances or path.deviances[-1] != point.deviance:
        path.add("Newton", point.deviance)
    total = joint.information.plus(peak.penalty)
    return Optimum(
        coefs=joint.coefs,
        deviance=point.deviance,
        covariance=final.covariance,
        conditional=[inverses(total.among(layout.places(keys))) for keys in layout.factors],
        thetas=thetas,
        edf=final.edf,
        certified=certified,
        troubles=diagnose(likelihood, final, origin, certified),
        path=path,
        marginal=MarginalOptimum(
            top.deviance,
            method,
            -covariance @ changes @ covariance,
            {key: np.einsum("ad,aij->dij", rest, slope) for key, slope in moves.items()},
        ),
        restrained=criterion.restrained(model, surface.owner),
        prior_cost=-2 * sum(prior.log_density(top.coefs) for prior in criterion.priors),
        correlation=_correlation(top, whole + penalty),
    )


def _errors(information: np.ndarray, chosen: list[int]) -> np.ndarray:
    """Independent errors of one sd in some coefficients, one a column, allowing for the others' being estimated."""
    others = np.setdiff1d(np.arange(len(information)), chosen)
    between, rest = information[others][:, chosen], information[others][:, others]
    scale = np.sqrt(np.abs(rest.diagonal()))[:, None] + _FLAT
    explained = (between / scale).T @ np.linalg.pinv(rest / scale / scale.T, hermitian=True) @ (between / scale)
    values, vectors = np.linalg.eigh(information[chosen][:, chosen] - explained)
    return vectors[:, values > _FLAT] / np.sqrt(values[values > _FLAT])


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
