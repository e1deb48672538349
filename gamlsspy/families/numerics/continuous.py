"""Tails, quantiles and moments of a continuous distribution from its log-density."""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from ..ranges import Interval
from ..special.tails import from_tail
from ..types import Array, Columns, Pair, RowFunction
from .axis import Axis
from .quadrature import log_integral
from .rows import by_row, central_moments, once_per_distinct_row, take

_HORIZON = 230.0  # log(1e100): beyond this many scales a tail is taken to follow a power law
_SEARCH_GRID = np.outer(2.0 ** np.arange(-20, 60), [1.0, -1.0]).ravel()


class Continuous:
    """Numerical calculations for ``log_density(y, **params)`` on an interval.

    The density is taken to have no second mode beyond a valley of negligible depth.
    """

    def __init__(self, log_density: Callable[..., Array], support: Interval) -> None:
        self._log_density = log_density
        self._axis = Axis(support.low, support.high)

    def _on_axis(self, t: Array, **params: Array) -> Array:
        y = self._axis.inverse(t)
        value = self._log_density(y, **params) + self._axis.log_slope(y)
        return np.where(value < np.inf, value, -np.inf)

    def _summit(self, params: Columns) -> Pair:
        """A point t near the mode, and a distance over which the density changes appreciably."""
        log_f = by_row(self._on_axis, params)
        t = np.nan_to_num(self._axis.forward(next(iter(params.values()))), posinf=0.0, neginf=0.0)
        step = np.abs(params.get("sigma", 1.0)) * np.ones(t.shape) if self._axis.unbounded else np.full(t.shape, 0.5)
        step[step == 0] = 1.0
        rows = np.arange(t.size)
        height = log_f(t[:, None], rows)[:, 0].copy()
        if (lost := rows[height == -np.inf]).size:
            trials = t[lost, None] + step[lost, None] * _SEARCH_GRID
            heights = log_f(trials, lost)
            t[lost], height[lost] = trials[np.arange(lost.size), heights.argmax(axis=1)], heights.max(axis=1)
        for _ in range(300):
            sides = log_f(t[rows, None] + step[rows, None] * np.array([-1.0, 1.0]), rows) - height[rows, None]
            gain = sides.max(axis=1)
            climb, narrow, widen = gain > 0.02, gain < -2.0, sides.min(axis=1) > -0.05
            t[rows] += np.where(climb, step[rows] * (2.0 * sides.argmax(axis=1) - 1.0), 0.0)
            height[rows] += np.where(climb, gain, 0.0)
            step[rows] *= np.where(climb, 2.0, np.where(narrow, 0.3, np.where(widen, 3.0, 1.0)))
            rows = rows[climb | narrow | widen]
            if not rows.size:
                break
        return t, step

    def _outward(self, log_f: RowFunction, start: Array, scale: Array, direction: Array) -> Array:
        """log of the integral of ``exp(log_f(t))`` from ``start`` to one end of the line."""
        axis = self._axis

        def integrand(v: Array, rows: Array) -> Array:
            value = log_f(start[rows, None] + (direction * scale)[rows, None] * axis.stretch(v), rows)
            return value + np.log(np.cosh(v)) if axis.unbounded else value

        if axis.unbounded:
            length = np.clip(np.arcsinh(np.abs(start) / scale) + 20.0, _HORIZON, 700.0)
        else:
            length = np.clip(direction * (axis.limit(direction) - start), 2.0, _HORIZON) / scale
        noise = 1e-14 * (np.abs(start) + (not axis.unbounded)) / scale
        return log_integral(integrand, length, noise, np.ones(start.shape, dtype=bool)) + np.log(scale)

    def log_tails(self, y: Array, params: Columns) -> Pair:
        """log P(Y <= y) and log P(Y > y), integrating away from the mode."""
        centre, scale = once_per_distinct_row(self._summit, params)
        t = self._axis.forward(y)
        scale = np.maximum(scale, 1e-2 * np.abs(t - centre))
        direction = np.where(t < centre, -1.0, 1.0)
        tail = self._outward(by_row(self._on_axis, params), t, scale, direction)
        if (rows := np.flatnonzero(tail > -0.01)).size:
            direction[rows] *= -1.0
            tail[rows] = self._outward(by_row(self._on_axis, take(params, rows)), t[rows], scale[rows], direction[rows])
        return from_tail(tail, direction < 0)

    def quantile(self, log_tails: Callable[..., Pair], below: Array, above: Array, params: Columns) -> Array:
        """The point with probability ``below`` under it, found on the scale of normal scores."""
        centre, scale = once_per_distinct_row(self._summit, params)
        target = np.where(below < above, special.ndtri(below), -special.ndtri(above))

        def point(v: Array, rows: Array) -> Array:
            return self._axis.inverse(centre[rows] + scale[rows] * self._axis.stretch(v))

        def miss(v: Array, rows: Array) -> Array:
            v, rows = np.broadcast_arrays(v, rows.astype(np.intp))
            lower, upper = log_tails(point(v.ravel(), rows.ravel()), **take(params, rows.ravel()))
            score = np.clip(special.ndtri_exp(np.minimum(lower, upper)), -50.0, 0.0)
            return np.where(lower < upper, score, -score).reshape(v.shape) - target[rows]

        rows = np.arange(target.size)
        guess = np.arcsinh(target) if self._axis.unbounded else target
        bracket = elementwise.bracket_root(miss, guess - 0.7, guess + 0.7, args=(rows,), maxiter=80).bracket
        tolerances = {"xatol": 1e-300, "xrtol": 1e-15, "fatol": 1e-13}
        return point(elementwise.find_root(miss, bracket, args=(rows,), tolerances=tolerances, maxiter=200).x, rows)

    def moments(self, params: Columns, transform: Callable[[Array], Array] = np.asarray) -> Pair:
        """Mean and variance of ``transform(Y)``, for an increasing ``transform``."""
        return once_per_distinct_row(lambda distinct: self._moments(distinct, transform), params)

    def _moments(self, params: Columns, transform: Callable[[Array], Array]) -> Pair:
        start, scale = self._summit(params)
        centre = transform(self._axis.inverse(start))
        log_f = by_row(self._on_axis, params)

        def moment(direction: float, order: int) -> Array:
            def weighted(t: Array, rows: Array) -> Array:
                distance = np.abs(transform(self._axis.inverse(t)) - centre[rows, None])
                return log_f(t, rows) + order * np.log(distance)

            return np.exp(self._outward(weighted, start, scale, np.full(start.shape, direction)))

        return central_moments(centre, (moment(-1.0, 1), moment(-1.0, 2)), (moment(1.0, 1), moment(1.0, 2)))
