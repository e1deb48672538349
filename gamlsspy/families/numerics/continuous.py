"""Tails, quantiles and moments of a continuous distribution from its log-density."""

from collections.abc import Callable, Sequence

import numpy as np

from ...distinct import distinct_rows
from ..ranges import Interval
from ..special.tails import from_tail, score_of_tails
from ..types import Array, Columns, Pair, RowFunction
from .axis import Axis
from .quadrature import clenshaw_curtis, log_gauss, log_integral
from .roots import normal_quantile, score_slope, solve_scores
from .rows import by_row, central_moments, in_blocks, once_per_distinct_row, take
from .trapezia import moments_about

_HORIZON = 230.0  # log(1e100): beyond this many scales a tail is taken to follow a power law
_SEARCH_GRID = np.outer(2.0 ** np.arange(-20, 60), [1.0, -1.0]).ravel()
#: The order of the rule that integrates the density over a step, and the lengths in z-score that it is tried for.
_SHORT_STEPS = {4: (0.0, 2e-3), 8: (2e-3, 0.1), 16: (0.1, 1.0)}
#: On that rule's last terms, as a share of the tail. The error is as large only at a kink.
_STEP_TOLERANCE = 1e-11
#: The sweep for moments is even out to this many scales from the mode, and takes about so many points at a time.
_UNIT, _SWEEP_WIDTH = 1.5, 16
#: Gauss's rules for the gap between two points, each good to about 1e-14: its size, the widest gap as a share of the
#: distance from a kink, and the limit on the last Legendre terms.
_GAP_RULES = ((6, 0.3, 1e-5), (16, 1.0, 1e-7), (40, 6.0, 1e-7))


def _moved(log_f: RowFunction, rows: Array, tails: Pair, start: Array, end: Array, order: int) -> Pair:
    """The log tails at ``end``, from those at ``start``. NaN where the density between them is not resolved."""
    nodes, weights, to_series = clenshaw_curtis(order)
    is_lower, tail = tails[0] < tails[1], np.minimum(*tails)
    width = np.where(is_lower, end - start, start - end)[:, None]
    shares = width * np.exp(log_f(start[:, None] + (end - start)[:, None] * nodes, rows) - tail[:, None])
    ratio, error = 1.0 + shares @ weights, np.abs(shares @ to_series[-2:].T).sum(axis=1)
    usable = (error < _STEP_TOLERANCE * ratio) & (ratio > 0.05) & (tail + np.log(ratio) < -0.05)
    return from_tail(np.where(usable, tail + np.log(ratio), np.nan), is_lower)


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

    def log_above(self, start: Array, scale: Array, params: Columns) -> Array:
        """log P(Y > start) for a start of 0 or more, and a density that falls and bends over about ``scale``.

        It may have a kink at 0. Among rows with the same parameters, a tail is the next one plus the gap between.
        """
        kinds = distinct_rows(list(params.values()))[1]
        order = np.lexsort((-start, kinds))
        start, scale, log_f = start[order], scale[order], by_row(self._on_axis, take(params, order))
        gap = np.where(np.diff(kinds[order], prepend=-1) == 0, -np.diff(start, prepend=0.0), np.inf)
        total = np.full(start.shape, np.nan)
        for size, share, limit in _GAP_RULES:
            if (rows := np.flatnonzero(np.isnan(total) & (gap < share * start))).size:
                total[rows] = log_gauss(log_f, rows, start[rows], gap[rows], size, limit)
        whole = np.isnan(total)
        heads = np.flatnonzero(whole)
        reach = np.maximum(scale, 1e-2 * start)[heads]
        total[heads] = self._outward(lambda t, rows: log_f(t, heads[rows]), start[heads], reach, np.ones(heads.size))
        # Each round doubles the number of gaps that a row has added up, until it reaches a whole tail.
        step = 1
        while (rows := np.flatnonzero(~whole)).size:
            total[rows], whole[rows] = np.logaddexp(total[rows], total[rows - step]), whole[rows - step]
            step *= 2
        total[order] = total.copy()
        return total

    def log_total(self, params: Columns) -> Array:
        """log of the density's integral outward from the mode, which is 0 if nothing is missed."""
        (centre, scale), log_f = self._summit(params), by_row(self._on_axis, params)
        return np.logaddexp(*(self._outward(log_f, centre, scale, np.full(centre.shape, side)) for side in (-1.0, 1.0)))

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

    def quantile(
        self, log_tails: Callable[..., Pair], below: Array, above: Array, params: Columns, atoms: Sequence[float] = ()
    ) -> Array:
        """The point with probability ``below`` under it, where ``log_tails`` jumps only at ``atoms``.

        It is found by Newton's method. After a short step, the tail is the last one plus the density in between.
        """
        axis, (centre, scale) = self._axis, once_per_distinct_row(self._summit, params)
        target = normal_quantile(below, above)
        log_f = by_row(self._on_axis, params)
        last, lower, upper, miss = np.full((4, target.size), np.nan)

        def score_and_slope(v: Array, rows: Array) -> Pair:
            t = centre[rows] + scale[rows] * axis.stretch(v)
            known = np.zeros(rows.size, dtype=bool)
            for atom in axis.forward(np.array(atoms)):
                miss[rows[(t - atom) * (last[rows] - atom) <= 0]] = np.inf
            for order, (shortest, longest) in _SHORT_STEPS.items():
                if (near := np.flatnonzero((miss[rows] > shortest) & (miss[rows] <= longest))).size:
                    some = rows[near]
                    tails = _moved(log_f, some, (lower[some], upper[some]), last[some], t[near], order)
                    lower[some], upper[some], known[near] = *tails, ~np.isnan(tails[0])
            if (some := rows[~known]).size:
                lower[some], upper[some] = log_tails(axis.inverse(t[~known]), **take(params, some))
            score = score_of_tails(lower[rows], upper[rows])
            last[rows], miss[rows] = t, np.abs(score - target[rows])
            slope = scale[rows] * score_slope(score, log_f(t[:, None], rows)[:, 0])
            return score, slope * np.cosh(v) if axis.unbounded else slope

        v = solve_scores(score_and_slope, target, np.arcsinh(target) if axis.unbounded else target)
        return axis.inverse(centre + scale * axis.stretch(v))

    def moments(self, params: Columns, transform: Callable[[Array], Array] = np.asarray) -> Pair:
        """Mean and variance of ``transform(Y)``, for an increasing ``transform``."""
        return once_per_distinct_row(lambda distinct: self._moments(distinct, transform), params)

    def _moments(self, params: Columns, transform: Callable[[Array], Array]) -> Pair:
        start, scale = self._summit(params)
        centre = transform(self._axis.inverse(start))
        log_f = by_row(self._on_axis, params)

        def distance(t: Array, rows: Array) -> Array:
            return transform(self._axis.inverse(t)) - centre[rows, None]

        def swept(rows: Array) -> Array:
            own = [lambda t, some, f=f: f(t, rows[some]) for f in (log_f, distance)]
            return moments_about(own[0], own[1], start[rows], _UNIT * scale[rows]).T

        def part(direction: float, order: int, rows: Array) -> Array:
            def weighted(t: Array, some: Array) -> Array:
                return log_f(t, rows[some]) + order * np.log(np.abs(distance(t, rows[some])))

            return np.exp(self._outward(weighted, start[rows], scale[rows], np.full(rows.size, direction)))

        right = in_blocks(swept, _SWEEP_WIDTH, np.arange(start.size)).T
        left = np.zeros(right.shape)
        for k, unknown in enumerate(np.isnan(right)):
            rows = np.flatnonzero(unknown)
            left[k, rows], right[k, rows] = part(-1.0, k + 1, rows), part(1.0, k + 1, rows)
        return central_moments(centre, (left[0], left[1]), (right[0], right[1]))
