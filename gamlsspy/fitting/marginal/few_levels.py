"""How the errors of the variances bear on tests of the fixed coefficients.

In the working normal model the rows have the covariance V = exp(t) (R + Z G Z'). The variances are t, if the family
has a scale, and the entries of G. With V[d] the slope of V in one of them, and P the matrix that gives the weighted
residuals, REML has the expected information tr(P V[d] P V[e]) / 2. It is taken on the scale of the variances, where it
does not vanish at a variance of zero, and it gives each stratum of a balanced design its exact degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.linalg import lapack

from ...design import Key, Thetas
from ...linalg import matrix_power, symmetric_root
from .curvature import expected_information, restricted_parts
from .errors import information_slopes
from .surface import MarginalPoint

#: At a variance of zero its parameter has no slope, so directions are taken this far from there.
_OFF_ZERO = 0.01
#: Where the fixed terms use up all the information on a variance, it is left this share.
_LEAST_LEFT = 1e-3
#: A step towards REML that adds under this share to every coefficient's variance is not taken.
_IMMATERIAL = 0.005
#: Along a direction in which it adds under this share, it adds only rounding.
_ROUNDING = 1e-12
#: Under this many degrees of freedom, they are taken at variances that are this many standard errors higher. On four
#: very unequal levels, 0 lets a 5% test reject 8 or 9% of the time; `validation.small_samples higher` has the others.
_AMPLE_DF, _HIGHER = 30, 3.0
#: If no level is shrunk by this share, the levels weigh nearly the same at any higher variance too.
_HARDLY_SHRUNK = 0.05


def few_levels(top: MarginalPoint, covariance: np.ndarray, observed: Thetas) -> tuple[np.ndarray | None, np.ndarray]:
    """What a step towards REML adds to the fixed coefficients' `covariance`, if anything, and the slopes of the sum.

    The slopes are along independent errors of the variances, of one standard error each. Where the levels are ample,
    or are linked in time or space, those are the `observed` errors, which `variance_errors` has already found.
    """
    surface, problem = top.surface, top.surface.problem
    likelihood, owner = problem.likelihood, problem.likelihood.layout.owner[: problem.fixed]
    own = np.flatnonzero([k in problem.random or likelihood.roles[k] == "location" for k in owner])
    if not (surface.variances.size and len(own) and np.isfinite(covariance).all()):
        return None, np.zeros((0, *covariance.shape))

    # The rest is in coordinates in which those coefficients have unit covariance. Any will do, unless REML has
    # integrated out only some of the coefficients. The symmetric root keeps each coordinate nearest to its own.
    is_fitted = owner[own] != (surface.restriction.parameter if surface.restriction else -1)
    lower, failed = lapack.dpotrf(among := covariance[np.ix_(own, own)], lower=True)
    root = np.zeros((len(covariance), len(own)))
    root[own] = symmetric_root(among) if failed or is_fitted.any() != is_fitted.all() else lower
    is_ample = min(map(problem.level_count, problem.places)) > len(own) / _IMMATERIAL
    if is_ample or top.integral.peak.correlations or surface.variances.held_scale:
        slopes = -root.T @ information_slopes(top, observed) @ root
        score, changes = np.zeros(len(slopes)), None
    else:
        slopes, score, changes = _expected(top, root)

    step = (score + slopes.diagonal(axis1=1, axis2=2) @ is_fitted / 2) * is_fitted.any()
    growth, stacked = np.nan_to_num(np.tensordot(step, slopes, 1)), slopes.reshape(-1, len(own))
    if changes is not None and _exceeds(stacked.T @ stacked, 2 / _AMPLE_DF):
        slopes = _at_greater_variances(top, root, changes, slopes)
    if not _exceeds(growth, _IMMATERIAL):
        return None, root @ slopes @ root.T
    values, vectors = np.linalg.eigh(growth)
    values, vectors = values[values > _ROUNDING], vectors[:, values > _ROUNDING]  # without its negative part
    turned = root @ vectors
    wider = root + turned * (np.sqrt(1 + values) - 1) @ vectors.T
    return turned * values @ turned.T, wider @ slopes @ wider.T


def _exceeds(matrix: np.ndarray, limit: float) -> bool:
    """Whether a symmetric matrix has an eigenvalue over the limit."""
    return lapack.dpotrf(limit * np.eye(len(matrix)) - matrix)[1] != 0


def _at_greater_variances(top: MarginalPoint, root: np.ndarray, changes: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The relative `slopes` where each variance is `_HIGHER` standard errors above its estimate.

    Among unequal levels the degrees of freedom depend on the variance, and a test errs when that is underestimated.
    At an estimate of zero, they would be those of the largest levels alone. In a balanced design nothing changes.
    """
    surface, fixed = top.surface, top.surface.problem.fixed
    variances, values = surface.variances, top.coefs[fixed:]
    thetas, inverse = variances.thetas(values), top.integral.mode.curved.factor.inverse()
    shrinkage = (np.tensordot(inverse.among(own), thetas[key]).max() for key, own in surface.problem.places.items())
    if max(shrinkage) < _HARDLY_SHRUNK:
        return slopes
    for key in variances.entries:
        diagonals = [move.diagonal() if own == key else np.zeros(len(thetas[key])) for own, move in variances.moves]
        rise = _HIGHER * np.linalg.norm(changes @ diagonals, axis=0)
        thetas[key] = np.linalg.inv(variances.covariance(key, values) + np.diag(rise))
    if np.isinf((other := surface.evaluate(np.append(top.coefs[:fixed], variances.start(thetas)))).deviance):
        return slopes
    before, after = (root.T @ point.integral.peak.solved.information @ root for point in (top, other))
    penalty = matrix_power(np.eye(len(before)) - before, 1.0)  # that of any smooth terms
    return _expected(other, root @ matrix_power(after + penalty, -0.5, _LEAST_LEFT**2))[0]


def _expected(top: MarginalPoint, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The covariance's slopes, the fit's score, and the amount of each move, along each error of the variances.

    The errors are those of REML's expected information. The score is not zero at a variance of zero.
    """
    integral, problem, variances = top.integral, top.surface.problem, top.surface.variances
    likelihood, peak, count = problem.likelihood, integral.peak, root.shape[1]
    loadings = peak.penalty.times(root.T @ problem.by_level(peak.solved.following, 0.5).T)
    slopes, lost = restricted_parts(integral, variances.moves, loadings)
    values = top.coefs[problem.fixed :]
    jacobian = variances.jacobian(np.where(np.abs(values) < _OFF_ZERO, _OFF_ZERO, values))
    slopes = np.tensordot(jacobian, slopes, 1)
    whole = jacobian @ expected_information(integral, variances.moves) @ jacobian.T
    left = whole + jacobian @ lost @ jacobian.T

    def along(matrices: Mapping[Key, np.ndarray]) -> np.ndarray:
        return jacobian @ [np.vdot(matrices[key], change) for key, change in variances.moves]

    score = along(integral.covariance_gradients)
    if any(likelihood.roles[k] == "scale" for k in likelihood.free):
        inverse, nobs, halves = peak.mode.curved.factor.inverse(), likelihood.observations.nobs, {}
        for key, places in problem.places.items():
            theta, spread = peak.thetas[key], problem.by_level(inverse.among(places)).sum(axis=0)
            halves[key] = (problem.level_count(key) * theta - theta @ spread @ theta) / 2
        spent = np.trace(slopes, axis1=1, axis2=2) / 2
        whole, left = _bordered(whole, along(halves), nobs), _bordered(left, along(halves) - spent, nobs - count)
        slopes, score = np.append(slopes, [np.eye(count)], axis=0), np.append(score, 0.0)

    sd = np.sqrt(np.abs(whole.diagonal()) + np.finfo(float).tiny)
    errors = matrix_power(whole / np.outer(sd, sd), -0.5, singular=True) / sd
    errors = matrix_power(errors @ left @ errors.T, -0.5, _LEAST_LEFT) @ errors
    return np.tensordot(errors, slopes, 1), errors @ score, errors[:, : variances.size] @ jacobian


def _bordered(information: np.ndarray, border: np.ndarray, df: float) -> np.ndarray:
    """The information on G, with that on t: tr(P V[d]) / 2 beside G's, and half the df for itself."""
    return np.block([[information, border[:, None]], [border, df / 2]])
