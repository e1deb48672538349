"""From the top of the marginal likelihood to the errors of the estimates."""

from __future__ import annotations

import numpy as np

from ...design import Key, Thetas
from ...linalg import BlockMatrix
from ...linalg.cholesky import factorise_gram
from ...linalg.whitening import TOLERANCE
from ...priors import SHAPE
from .surface import MarginalPoint

#: Under this information, a direction of the variance parameters is flat: its standard error is a factor of e^30.
FLAT_VARIANCE = 1e-3
#: The correction for few levels may take away this share of the information at most, so five times the variance.
_GREATEST_CORRECTION = 0.8
#: A part of a kernel's shape that moves less than this with its parameter, outside the flat directions, is at an end of
#: its range or undetermined. It gets no error.
_AT_END = 0.5


def variance_errors(point: MarginalPoint, information: np.ndarray) -> Thetas:
    """How each covariance matrix and shape moves along independent errors of the variance parameters, of one sd each.

    Directions in which the likelihood is flat are left out. They turn a Cholesky factor without changing its square.
    """
    fixed = point.surface.problem.fixed
    values, vectors = np.linalg.eigh(information[fixed:, fixed:])
    errors = vectors[:, values > FLAT_VARIANCE] / np.sqrt(values[values > FLAT_VARIANCE])
    variances, shares = point.surface.variances, (vectors[:, values > FLAT_VARIANCE] ** 2).sum(axis=1, keepdims=True)
    slopes: Thetas = variances.slopes(point.coefs[fixed:])
    for key, own in variances.shape_slopes(point.coefs[fixed:]).items():
        slopes[*key, SHAPE] = own * (np.abs(own) * shares > _AT_END)
    return {key: np.tensordot(errors.T, slope, 1) for key, slope in slopes.items()}


def without_coefficients(information: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """The information, with that on the variances lowered for the fixed coefficients' being estimated.

    An effect for every row competes with the response's own spread, so it is far less well known than were that given.
    """
    fixed, found = len(penalty), information.copy()
    own = information[:fixed, :fixed] + np.diag(penalty)
    sd = np.sqrt(np.abs(own.diagonal()) + FLAT_VARIANCE)
    between = information[:fixed, fixed:] / sd[:, None]
    found[fixed:, fixed:] -= between.T @ np.linalg.pinv(own / np.outer(sd, sd), TOLERANCE, hermitian=True) @ between
    return found


def information_slopes(point: MarginalPoint, moves: Thetas) -> np.ndarray:
    """How the information on the fixed coefficients changes as the covariances move: (moves, fixed, fixed)."""
    integral, fixed = point.integral, point.surface.problem.fixed
    total = np.zeros((max(map(len, moves.values()), default=0), fixed, fixed))
    for key, linked in integral.peak.correlations.items():  # F' dS F, with F how the effects follow the coefficients
        theta = integral.peak.thetas[key].item()
        following = integral.peak.solved.following[integral.problem.ranges[key]]
        products = [own.times(following.T) @ following for own in (linked.precision, *(s for s, _ in linked.slopes))]
        total += theta * np.tensordot(np.column_stack([-theta * moves[key][:, 0], moves[*key, SHAPE]]), products, 1)
    for key in (key for key in integral.problem.places if key in moves and key not in integral.peak.correlations):
        pulls = integral.peak.thetas[key] @ integral.peak.solved.following[integral.problem.places[key]]
        for slope, own in zip(total, moves[key]):
            slope -= np.tensordot(integral.problem.by_level(pulls), own @ pulls, ([0, 1], [0, 1]))
    return total


def without_variances(information: np.ndarray, fixed: int) -> np.ndarray:
    """The information on the fixed coefficients, allowing for the variance parameters' being estimated."""
    values, vectors = np.linalg.eigh(information[fixed:, fixed:])
    between = information[:fixed, fixed:] @ vectors[:, values > FLAT_VARIANCE]
    return information[:fixed, :fixed] - (between / values[values > FLAT_VARIANCE]) @ between.T


def few_levels_correction(covariance: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """What to add to the information because maximum likelihood understates the variances of a few levels.

    It is the effect of one Newton step of the variances towards REML's. In a balanced normal model it is exact.
    """
    step = -np.einsum("ab,dab->d", covariance, slopes) / 2
    change = np.tensordot(step, slopes, 1)
    if not change.any():
        return change
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(sd, sd)
    lost = -np.linalg.eigvals(correlation @ (change * np.outer(sd, sd))).real.min()
    return change * min(1.0, _GREATEST_CORRECTION / lost) if lost > 0 else change


def undetermined_terms(point: MarginalPoint, penalty: np.ndarray) -> list[Key]:
    """The random terms that the fixed terms can stand in for, so that the data say nothing of their variance."""
    problem, found = point.surface.problem, []
    for key in (key for key, own in problem.layout.randoms.items() if own.is_estimated):
        levels, where = problem.likelihood.predictors[key[0]].randoms[key[1]], problem.likelihood.layout.columns[key[0]]
        present = min(
            np.count_nonzero(np.bincount(own.codes, own.scaled(np.ones(problem.count)) ** 2)) for own in levels.split()
        )
        if present > np.count_nonzero(penalty[where] == 0):  # they are too few to give each level its own
            continue
        # Each term is taken alone, with unit weights, as the question is one of columns.
        own, between = problem.with_fixed({(key[0], key[0]): np.ones(problem.count)}, only=key[0])
        free = (own.diagonal() > 0) & (penalty == 0)
        between = between[problem.layout.places([key])][:, :, free]
        solved = factorise_gram(BlockMatrix.of(own[np.ix_(free, free)])).solve(np.concatenate(between).T)
        explained = np.einsum("lap,lap->a", solved.T.reshape(between.shape), between)
        total = problem.count if levels.effects is None else (levels.effects**2).sum(axis=1)
        if (explained > (1 - TOLERANCE) * total).any():
            found.append(key)
    return found
