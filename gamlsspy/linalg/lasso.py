"""The top of a quadratic that loses lambda times the absolute value of some coefficients."""

from __future__ import annotations

import numpy as np

from .cholesky import Cholesky

#: A zero coefficient enters only if its slope is over lambda by this share, which rounding cannot explain.
_ENTRY = 1e-10


def solve_lasso(matrix: np.ndarray, vector: np.ndarray, lambdas: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The b that maximises b'vector - b'matrix b / 2 - sum(lambdas |b|). Its zeros are exact.

    This is the active-set method of Osborne, Presnell and Turlach (2000). Given the signs of the non-zero
    coefficients the problem is a quadratic. Move towards its top, and drop the first coefficient to reach zero on
    the way. Once there, let in the zero coefficient whose slope is furthest over its lambda.
    """
    coefs, signs, spread = start.copy(), np.sign(start), np.sqrt(matrix.diagonal())
    for _ in range(20 * len(coefs) + 20):  # each coefficient enters only a few times
        active = np.flatnonzero(signs)
        top = np.linalg.solve(matrix[np.ix_(active, active)], (vector - lambdas * signs)[active])
        if len(crossing := np.flatnonzero(top * signs[active] < 0)):
            shares = coefs[active[crossing]] / (coefs[active[crossing]] - top[crossing])
            coefs[active] += shares.min() * (top - coefs[active])
            leaving = active[crossing[shares.argmin()]]
            coefs[leaving] = signs[leaving] = 0.0
            continue
        coefs[active] = top
        slopes = vector - top @ matrix[active]
        excess = np.where(signs == 0, np.abs(slopes) - lambdas - _ENTRY * (lambdas + np.abs(vector)), 0.0) / spread
        if not excess.max() > 0:
            break
        signs[excess.argmax()] = np.sign(slopes[excess.argmax()])
    return coefs


class LassoModel:
    """A factorised quadratic, reduced to the coefficients at `places` with all others profiled out."""

    def __init__(self, factor: Cholesky, size: int, places: np.ndarray) -> None:
        self.places, self._moves = places, factor.solve(1.0 * (np.arange(size)[:, None] == places))
        self.information = np.linalg.inv(self._moves[places])

    def shrunk(self, coefs: np.ndarray, step: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
        """The best step from `coefs` under the lasso, given the best `step` without it."""
        here = coefs[self.places]
        top = here + step[self.places]
        best = solve_lasso(self.information, self.information @ top, lambdas, here)
        step = step + self._moves @ (self.information @ (best - top))
        step[self.places] = best - here
        return step
