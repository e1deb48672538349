"""The top of a quadratic that loses lambda times the absolute value of some coefficients."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from .cholesky import Cholesky

#: A zero coefficient enters only if its slope is over lambda by this share, which rounding cannot explain.
_ENTRY = 1e-10


def solve_positive(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve a system that is positive definite, unless rounding has made it singular."""
    if not len(matrix):
        return right
    _, solution, failed = lapack.dposv(matrix, right)
    return np.linalg.lstsq(matrix, right)[0] if failed else solution


def solve_lasso(matrix: np.ndarray, vector: np.ndarray, lambdas: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The b that maximises b'vector - b'matrix b / 2 - sum(lambdas |b|). Its zeros are exact.

    This is the active-set method of Osborne, Presnell and Turlach (2000). Given the signs of the non-zero
    coefficients the problem is a quadratic. Move towards its top, and drop the first coefficients to reach zero on
    the way. Once there, let in the zero coefficients whose slopes are furthest over their lambdas. At least one of
    them moves off zero, so every round gains.
    """
    coefs, signs, spread = start.copy(), np.sign(start), np.sqrt(matrix.diagonal())
    bounds = lambdas + _ENTRY * (lambdas + np.abs(vector))
    for _ in range(20 * len(coefs) + 20):  # each coefficient enters only a few times
        (active,) = signs.nonzero()
        rows, own = matrix[active], signs[active]
        top = solve_positive(rows[:, active], vector[active] - lambdas[active] * own)
        if len(crossing := (top * own < 0).nonzero()[0]):
            here = coefs[active]
            shares = here[crossing] / (here[crossing] - top[crossing])
            coefs[active] = here + (least := shares.min()) * (top - here)
            leaving = active[crossing[shares == least]]
            coefs[leaving] = signs[leaving] = 0.0
            continue
        coefs[active] = top
        slopes = vector - top @ rows
        excess = (np.abs(slopes) - bounds) / spread
        excess[active] = 0.0
        if not (most := excess.max()) > 0:
            break
        entering = excess > most / 4
        signs[entering] = np.sign(slopes[entering])
    return coefs


class LassoPath:
    """The maxima of b'score - b'information b / 2 - lambda (alpha sum|b| + (1 - alpha) b'b / 2), lambda by lambda.

    Each starts from the one before, which is in `coefs`.
    """

    def __init__(self, information: np.ndarray, score: np.ndarray, alpha: float, start: np.ndarray) -> None:
        self.information, self.score, self.alpha, self.coefs = information, score, alpha, start

    def move_to(self, lam: float) -> float:
        """Solve for this lambda. Returns the degrees of freedom (Zou and others 2007)."""
        size, ridge = len(self.score), (1 - self.alpha) * lam
        matrix = self.information + ridge * np.eye(size) if ridge else self.information
        self.coefs = solve_lasso(matrix, self.score, np.full(size, self.alpha * lam), self.coefs)
        return self.ridge_df(ridge) if ridge else float(np.count_nonzero(self.coefs))

    def ridge_df(self, ridge: float | np.ndarray) -> float:
        """The degrees of freedom that the coefficients which are not zero have under a ridge."""
        (active,) = self.coefs.nonzero()
        own = self.information[active][:, active]
        return float(solve_positive(own + ridge * np.eye(len(own)), own).trace())

    @property
    def deviance(self) -> float:
        """The change in deviance from where all the coefficients are zero."""
        return float(self.coefs @ (self.information @ self.coefs - 2 * self.score))


class LassoModel:
    """A factorised quadratic, reduced to the dense coefficients at `places` with all others profiled out."""

    def __init__(self, factor: Cholesky, places: np.ndarray) -> None:
        self.factor, self.places = factor, places
        own, others = factor.root[places], np.delete(factor.root, places, axis=0)
        between = others @ own.T
        self.information = own @ own.T - between.T @ solve_positive(others @ others.T, between)

    def shrunk(self, coefs: np.ndarray, step: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
        """The best step from `coefs` under the lasso, given the best `step` without it."""
        here, pull = coefs[self.places], np.zeros(len(step))
        top = here + step[self.places]
        best = solve_lasso(self.information, self.information @ top, lambdas, here)
        pull[self.places] = self.information @ (best - top)
        step = step + self.factor.solve(pull)
        step[self.places] = best - here
        return step
