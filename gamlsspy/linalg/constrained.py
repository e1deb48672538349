"""The top of a quadratic under linear inequalities."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from .cholesky import Cholesky

#: The least eigenvalue allowed in the constraints' correlation matrix, which is singular if any repeat one another.
_LEAST_EIGENVALUE = 1e-14


def maximise(
    factor: Cholesky, gradient: np.ndarray, rows: np.ndarray, slack: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step s that maximises g's - s'Ms / 2 with rows @ s + slack >= 0, and which rows bind."""
    return constrain(factor, factor.solve(gradient), rows, slack)


def constrain(factor: Cholesky, step: np.ndarray, rows: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, given the best `step` without the constraints.

    It solves the dual problem, a non-negative least squares in one multiplier a row.
    """
    if (rows @ step + slack >= 0).all():
        return step, np.zeros(len(rows), dtype=bool)
    moves = factor.solve(rows.T)
    gram = rows @ moves
    scale = np.sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
    roots = np.sqrt(np.maximum(values, _LEAST_EIGENVALUE))
    target = -(vectors.T @ ((rows @ step + slack) / scale)) / roots
    multipliers = nnls(roots[:, None] * vectors.T, target, maxiter=100 * len(rows))[0] / scale
    return step + moves @ multipliers, multipliers > 0
