"""R's rule for the variance of a random term, which serves ``method="rs"`` and the warm-up of the marginal fit.

It works on a quadratic model of the joint likelihood, and looks at each term as if all other terms were known.
"""

from __future__ import annotations

import numpy as np

from ...design import Key
from ...linalg import inverses
from ...priors import LevelPrecision
from .. import tolerances as tol
from ..inner.quadratic import Quadratic

#: The least variance of an effect, as a share of its sampling variance. It keeps the precision finite, moves the
#: deviance by under 1e-6 a level, and leaves ten digits in a gradient.
LEAST_VARIANCE = 1e-6


def level_errors(guide: Quadratic, key: Key) -> np.ndarray:
    """The covariance of each level's effects in one term, were everything else known."""
    return inverses(guide.point.hessian.plus(guide.penalty).among(guide.layout.places([key])))


def level_df(guide: Quadratic, key: Key, theta: np.ndarray) -> float:
    """The degrees of freedom that R counts for a random term."""
    errors = level_errors(guide, key)
    return float(errors.shape[0] * errors.shape[1] - (errors * theta).sum())


def update_levels(
    guide: Quadratic, best: np.ndarray, key: Key, theta: np.ndarray, dispersion: float
) -> tuple[np.ndarray, float]:
    """A better precision for several effects a level, and how far it moves the term's df relative to their root.

    This is the Fellner-Schall update for a matrix. It stretches the covariance by the symmetric map that turns the
    spread expected of the estimated effects into the spread that they have.
    """
    precision, places = guide.layout.precisions[key][0], guide.layout.places([key])
    assert isinstance(precision, LevelPrecision)
    root = np.linalg.cholesky(theta)  # in its coordinates the prior is standard normal
    errors = root.T @ level_errors(guide, key) @ root
    effects, identity = best[places] @ root, np.eye(len(theta))
    expected, seen = (identity - errors).mean(axis=0), effects.T @ effects / (len(places) * dispersion)
    expected, seen = precision.structure.pooled(expected), precision.structure.pooled(seen)
    # A direction whose effects are all but shrunk away is left where it is.
    expected, seen = (matrix + LEAST_VARIANCE * identity for matrix in (expected, seen))
    half = _power(expected, 0.5)
    stretch = np.linalg.solve(half, np.linalg.solve(half, _power(half @ seen @ half, 0.5)).T)
    change = _power(stretch, -2.0)
    after = inverses(inverses(errors) - identity + change) @ change
    shrunk = np.einsum("qaa->", errors), np.einsum("qaa->", after)
    return root @ change @ root.T, abs(shrunk[1] - shrunk[0]) / np.sqrt(1 + max(places.size - shrunk[1], 0.0))


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, tol.ROUNDING) ** exponent) @ vectors.T
