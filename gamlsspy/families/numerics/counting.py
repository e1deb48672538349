"""Quantiles of counts: by Newton's method, and in a doubtful case by bisection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from ...distinct import as_one
from ..special.smooth import LOG_SQRT_2PI
from ..types import Array, Columns, Pair, RowFunction
from . import stepping
from .discrete import first_true
from .quadrature import clenshaw_curtis
from .rows import take

#: A tail this near the target, as a share of it, could be on either side: more than the error of a tail that is summed.
_ROUNDING = 1e-9
_NEWTON_STEPS = 10

_ORDER = 12
_NODES, _WEIGHTS, _TO_SERIES = clenshaw_curtis(_ORDER)
#: Turns values at the nodes into the change in their slope across [0, 1]. The nodes run from x = 1 to x = -1.
_CHANGE_IN_SLOPE = 2.0 * np.subtract(*chebyshev.chebval([1.0, -1.0], chebyshev.chebder(_TO_SERIES)).T)


def guess_from_moments(mean: Array, variance: Array, p: Array, upper: bool) -> Array:
    """A rough quantile of counts: that of a gamma distribution, by Wilson and Hilferty's cube."""
    z = np.clip(special.ndtri(as_one(p)), -40.0, 9.0) * (-1.0 if upper else 1.0)
    c = np.fmin(variance / (9.0 * mean * mean), 0.3)
    root = np.maximum(1.0 - c + z * np.sqrt(c), 0.1)
    return 0.5 + mean * root * root * root


def _between(log_mass: RowFunction, rows: Array, start: Array, end: Array) -> Pair:
    """F(end) - F(start) for two counts, and a bound on its error."""
    low, width = np.minimum(start, end)[:, None], np.abs(end - start)[:, None]
    short, steps = width <= _ORDER, np.arange(_ORDER + 1)
    f = np.exp(log_mass(low + np.where(short, np.minimum(steps, width), width * _NODES), rows))
    exact = (f * ((steps > 0) & (steps <= width))).sum(axis=1)
    short, width = short[:, 0], width[:, 0]
    # The Euler-Maclaurin formula, whose next term is well below the square of the last over the first.
    slope = f @ _CHANGE_IN_SLOPE / (12.0 * width)
    smooth = width * (f @ _WEIGHTS) + 0.5 * (f[:, -1] - f[:, 0]) + slope
    error = width * np.abs(f @ _TO_SERIES[-2:].T).sum(axis=1) + np.abs(slope) / width + 1e-4 * f.max(axis=1)
    return np.sign(end - start) * np.where(short, exact, smooth), np.where(short, 0.0, error)


@dataclass(frozen=True)
class Search:
    """Inverts the tails of counts from ``low`` up. ``densities(params)`` gives those rows' log-probabilities."""

    densities: Callable[..., Any]
    log_tails: Callable[..., Pair]
    steps: Callable[..., Any]
    low: float
    #: Whether a tail costs so much that it is better carried over a step, by summing the probabilities between.
    carry: bool = False

    def invert(self, p: Array, upper: bool, guess: Array, top: Array, params: Columns) -> Array:
        """The least count whose cdf reaches ``p`` or, if ``upper``, whose survival function falls to it."""
        top = np.broadcast_to(top, p.shape)
        guess = np.clip(np.where(np.isfinite(guess), np.floor(guess), 0.0), self.low, top)
        cost = stepping.SUMMED_TAIL if self.carry else stepping.CLOSED_TAIL
        k = stepping.quantile(self.steps, 1.0 - p if upper else p, guess, self.low, cost, params)
        if (rows := np.flatnonzero(np.isnan(k))).size:
            near, sure = self._newton(p[rows], upper, guess[rows], top[rows], take(params, rows))
            k[rows] = near
            rows = rows[~sure]
            k[rows] = self.bisect(p[rows], upper, k[rows], top[rows], take(params, rows))
        return k

    def bisect(self, p: Array, upper: bool, guess: Array, top: Array, params: Columns) -> Array:
        """The same from the tails alone, which decide any doubtful case."""
        slack = 1e-13 * np.minimum(p, 1.0 - p)

        def reached(k: Array, rows: Array) -> Array:
            tail = np.exp(self.log_tails(k, **take(params, rows))[int(upper)])
            return tail <= (p + slack)[rows] if upper else tail >= (p - slack)[rows]

        return first_true(reached, guess, 1.0, self.low, top)

    def _newton(self, p: Array, upper: bool, guess: Array, top: Array, params: Columns) -> Pair:
        """A count at or near the answer, and whether it is surely the answer. The steps are in the log of the count."""
        log_mass, k, sure = self.densities(params), guess.copy(), np.zeros(p.size, dtype=bool)
        # Each row follows its smaller tail: F(k) where the sign is 1, and otherwise 1 - F(k).
        sign, target = np.where((p < 0.5) != upper, 1.0, -1.0), np.minimum(p, 1.0 - p)
        rows = np.flatnonzero(k < 1e15)
        tail, error = np.full((2, rows.size), np.nan)
        for _ in range(_NEWTON_STEPS):
            if not rows.size:
                break
            here, side = k[rows], sign[rows]
            mass = np.exp(log_mass(here[:, None], rows)[:, 0])
            # A tail that was carried over a step serves if it is right to the count, or the next step is long.
            if (stale := ~(error < 0.02 * np.maximum(mass, 0.01 * np.abs(tail - target[rows])))).any():
                tails = self.log_tails(here[stale], **take(params, rows[stale]))
                tail[stale], error[stale] = np.exp(np.where(side[stale] > 0, *tails)), 0.0
            over = side * (tail - target[rows])
            doubt = error + (_ROUNDING + 1e-14 * here) * np.maximum(tail, target[rows])
            short, beyond = over < -doubt, (over - mass > doubt) & (here > self.low)
            sure[rows] = (over > doubt) & ((over - mass < -doubt) | (here == self.low))

            score, size = special.ndtri(tail), here - self.low + 1.0
            step = side * (special.ndtri(target[rows]) - score) * np.exp(-0.5 * score * score - LOG_SQRT_2PI) / mass
            step = np.where(np.isfinite(step), step / size, -np.sign(over))
            moved = np.ceil(here + size * np.expm1(np.clip(step, -2.0, 2.0)))
            moved = np.clip(
                np.where(short, np.maximum(moved, here + 1), np.minimum(moved, here - 1)), self.low, top[rows]
            )
            going = (short | beyond) & (moved != here) & (moved < 1e15)
            rows, here, moved, side, tail, error = (x[going] for x in (rows, here, moved, side, tail, error))
            k[rows] = moved
            if not self.carry:
                error[:] = np.nan
            elif rows.size:
                change, bound = _between(log_mass, rows, here, moved)
                tail, error = tail + side * change, error + bound + (_ROUNDING + 1e-14 * here) * np.abs(change)
        return k, sure
