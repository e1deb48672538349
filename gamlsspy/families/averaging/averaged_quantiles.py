"""Quantiles of a family whose tails are dear, and come with its density."""

from abc import abstractmethod

import numpy as np
from scipy import special

from ..core.base import Family
from ..numerics.axis import Axis
from ..numerics.counting import Search
from ..numerics.roots import score_slope, solve_scores
from ..numerics.rows import take
from ..special.tails import score_of_tails
from ..types import Array, Columns, Pair

#: Newton's last step is taken from this far off in z-score, and ends within about the square of it.
_NEAR = 1e-3


class SolvedByScores(Family):
    """Quantiles by Newton's method on the z-score."""

    @abstractmethod
    def tails_and_density(self, y: Array, columns: Columns) -> tuple[Array, Array, Array]:
        """The logs of the two tails and of the density."""

    def solved(self, p: Array, upper: bool, start: Array, columns: Columns) -> Array:
        """`invert`, for probabilities strictly between 0 and 1, from a guess."""
        solve = self._count if self.kind == "discrete" else self._point
        return solve(p, upper, start, columns)

    def _score_and_slope(self, y: Array, columns: Columns) -> Pair:
        lower, upper, density = self.tails_and_density(y, columns)
        score = score_of_tails(lower, upper)
        return score, score_slope(score, density)

    def _solve(self, target: Array, start: Array, columns: Columns) -> Array:
        """The y, not at an atom, whose z-score is ``target``."""
        axis = Axis(self.support.low, self.support.high)
        origin, unit = np.nan_to_num(axis.forward(start), posinf=0.0, neginf=0.0), np.ones(start.size)

        def score_and_slope(v: Array, rows: Array) -> Pair:
            y = axis.inverse(origin[rows] + unit[rows] * axis.stretch(v))
            score, slope = self._score_and_slope(y, take(columns, rows))
            slope *= np.exp(axis.log_slope(y))
            first = axis.unbounded & (v == 0) & (slope > 0) & (slope < np.inf)
            unit[rows[first]] = 4.0 / slope[first]  # on the real line, the first slope sets the unit
            return score, slope * unit[rows] * (np.cosh(v) if axis.unbounded else 1.0)

        v = solve_scores(score_and_slope, target, np.zeros(start.size), _NEAR)
        return axis.inverse(origin + unit * axis.stretch(v))

    def _point(self, p: Array, upper: bool, start: Array, columns: Columns) -> Array:
        y, target = np.full(p.size, np.nan), special.ndtri(p) * (-1.0 if upper else 1.0)
        for atom in self.atoms:
            at = np.full(p.size, atom)
            bottom = self.zscore_of_rows(at, 0.0 * p, **columns) if atom > self.support.low else -np.inf
            y[(bottom < target) & (target <= score_of_tails(*self.log_tails_anywhere(at, **columns)) + 1e-12)] = atom
        rows = np.isnan(y)
        y[rows] = self._solve(target[rows], start[rows], take(columns, rows))
        return y

    def _count(self, p: Array, upper: bool, start: Array, columns: Columns) -> Array:
        low, top = self.support.low, np.broadcast_to(self.top(columns), p.shape)
        guess, target = np.clip(np.floor(start), low, top), special.ndtri(p) * (-1.0 if upper else 1.0)
        # A few of Newton's steps in the log of the count bring the search to within a count or two.
        rows = np.flatnonzero(top > low + 4.0)
        for _ in range(8):
            k = np.minimum(guess[rows], top[rows] - 1.0)
            (score, slope), size = self._score_and_slope(k, take(columns, rows)), k - low + 1.0
            step = (target[rows] - score) / (size * slope)
            moved = size * np.exp(np.clip(np.nan_to_num(step), -3.0, 3.0))
            guess[rows] = np.clip(np.ceil(moved + low - 1.0), low, top[rows])
            rows = rows[np.abs(guess[rows] - k) > 4.0]
        return Search(self.densities, self.log_tails_anywhere, self.steps, low).bisect(p, upper, guess, top, columns)
