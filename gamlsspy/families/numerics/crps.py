"""The continuous ranked probability score (CRPS) from densities, which are far cheaper than tails or quantiles.

The score of y is the integral of (F(t) - [y <= t])^2. It equals 2 E ([y < T] - F(T)) (T - y) for a draw T, with F
taken at the middle of an atom. So one sweep from the bottom of the support gives both F and the score. A row whose
sweep does not find all the probability is integrated over its quantiles instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from ..types import Array, Pair, RowFunction
from .axis import Axis

#: A tail with less probability than this is left out. A Box-Cox tail can explode, with no bearing on any sample.
TRIM = 1e-6
#: A sweep that misses more probability than this has missed a feature of the density.
_MISSED = 3e-5
#: On a panel's last Legendre terms, as a share of the probability or of the score. The error is far smaller.
_TOLERANCE = 3e-5
_MAX_ROUNDS = 30
#: A row with more panels than this is resolving the rounding error of its density, and would double them for ever.
_MAX_PANELS = 400

_ORDER = 12
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1))
#: Turns values at the nodes into their integrals from the start of the panel.
_CUMULATIVE = legendre.legvander(_NODES, _ORDER) @ legendre.legint(_TO_SERIES, lbnd=-1)
#: The first panels, in arcsinh of the distance from the centre in spreads.
_EDGES = np.array([-2.6, -1.2, 0.0, 1.2, 2.6])
#: The shares of the probability whose quantiles are one spread from the centre.
_ANCHORS = np.array([0.16, 0.84])
_HARDLY = 0.01

#: Counts are summed in runs of this length. Two runs from an end of the support, the probabilities are smooth.
_RUN = 16
#: Counts whose spread is less than this are summed one by one, in at most so many runs.
_NARROW, _MAX_RUNS = 12.0, 16

# The tanh-sinh rule on (0, 1), which copes with a quantile function's unbounded ends.
_T = np.linspace(-2.8, 2.8, 29)
LEVELS = special.expit(np.pi * np.sinh(_T))
LEVEL_WEIGHTS = 0.2 * np.pi * np.cosh(_T) * LEVELS * (1 - LEVELS)


@dataclass
class _Sweep:
    """The probability passed so far in each row, and its part of the score."""

    density: RowFunction
    quantile: RowFunction
    y: Array
    below: Array
    score: Array

    def copy(self) -> "_Sweep":
        return replace(self, below=self.below.copy(), score=self.score.copy())

    def add(self, rows: Array, points: Array, masses: Array) -> None:
        """Pass atoms, a row of them in increasing order for each of ``rows``."""
        below, gap = self.below[rows, None] + np.cumsum(masses, axis=1), points - self.y[rows, None]
        self.score[rows] += 2.0 * (masses * ((gap > 0) - below + 0.5 * masses) * gap).sum(axis=1)
        self.below[rows] = below[:, -1]

    def run(self, rows: Array, first: Array, last: Array) -> Array:
        """Pass a run of counts from ``first``, but none after ``last``, and give their probability."""
        counts = first[:, None] + np.arange(_RUN)
        masses = np.where(counts <= last[:, None], self.density(np.minimum(counts, last[:, None]), rows), 0.0)
        self.add(rows, counts, masses)
        return masses.sum(axis=1)

    def finished(self) -> Array:
        """The score, or NaN where probability was missed."""
        return np.where(np.abs(self.below - 1.0) < _MISSED, self.score, np.nan)

    def anchors(self, rows: Array, above: Array) -> Array:
        """Two points that enclose the bulk of the probability still to come, short of the share ``above``."""
        # Rows that ask for the same probability can share work, so one that has hardly started counts as at its start.
        below = np.where(self.below[rows] < _HARDLY * (1.0 - above), 0.0, self.below[rows])[:, None]
        return self.quantile(np.clip(below + (1.0 - below - above[:, None]) * _ANCHORS, TRIM, 1.0 - TRIM), rows)

    def integrate(self, rows: Array, axis: Axis, anchors: Array, ends: Pair, above: Array, counts: bool) -> None:
        """Pass the density between ``ends``, after which comes the probability ``above``.

        For ``counts`` the integral stands for a sum, and has the Euler-Maclaurin correction.
        """
        anchors = axis.forward(anchors)
        centre, spread = anchors.mean(axis=1), 0.5 * (anchors[:, 1] - anchors[:, 0])
        y, start, last = self.y[rows], self.below[rows], 1e100 if axis.unbounded else 300.0
        low, high, cut = (
            np.arcsinh((np.clip(axis.forward(np.clip(point, *ends)), -last, last) - centre) / spread)
            for point in (*ends, y)
        )

        def panels(some: Array, left: Array, right: Array) -> list[Array]:
            """Of those that are not empty: the rows, the ends, the points, the density and the probability density."""
            left, right = (np.clip(end, low[some], high[some]) for end in (left, right))
            some, left, right = (x[left < right] for x in (some, left, right))
            half = 0.5 * (right - left)[:, None]
            v = left[:, None] + half * (_NODES + 1.0)
            t = axis.inverse(centre[some, None] + spread[some, None] * np.sinh(v))
            f = self.density(t, rows[some])
            f = np.where(f < np.inf, f, 0.0)
            return [some, left, right, t, f, f * np.exp(axis.log_slope(t)) * np.cosh(v) * (half * spread[some, None])]

        edges = np.sort(np.column_stack([np.tile(_EDGES, (rows.size, 1)), np.clip(cut, _EDGES[0], _EDGES[-1])]))
        state = panels(np.repeat(np.arange(rows.size), _EDGES.size), edges[:, :-1].ravel(), edges[:, 1:].ravel())
        total, score = np.zeros((2, rows.size))
        for _ in range(_MAX_ROUNDS):
            order = np.lexsort((state[1], state[0]))
            some, left, right, t, f, g = state = [part[order] for part in state]
            if not some.size:
                break
            first = np.diff(some, prepend=-1) > 0
            starts, group, mass = np.flatnonzero(first), np.cumsum(first) - 1, np.fmin(g @ _WEIGHTS, 2.0)
            total[some[first]] = np.add.reduceat(mass, starts)
            before = np.cumsum(mass) - mass
            passed, gap = (before - before[starts][group])[:, None] + g @ _CUMULATIVE.T, t - y[some, None]
            tail = np.where(gap > 0, (total + above)[some, None] - passed, start[some, None] + passed)
            loss = np.where(tail > TRIM, 2.0 * g * tail * np.abs(gap), 0.0) + counts * g * f / 12.0
            score[some[first]] = np.add.reduceat(loss @ _WEIGHTS, starts)

            error = np.abs(g @ _TO_SERIES[-2:].T) + np.abs(loss @ _TO_SERIES[-2:].T) / score[some, None]
            kinked = (left < cut[some]) & (cut[some] < right)
            split = kinked | ((np.maximum(*error.T) > _TOLERANCE) & (np.bincount(group)[group] < _MAX_PANELS))
            middle = np.where(kinked, cut[some], 0.5 * (left + right))
            down = first & (g[:, 0] > 0.02 * TRIM) & (left > low[some])
            up = np.roll(first, -1) & (g[:, -1] > 0.02 * TRIM) & (right < high[some])
            new = [
                (split, left, middle),
                (split, middle, right),
                (down, 1.5 * left - 0.5, left),
                (up, right, 1.5 * right + 0.5),
            ]
            added = [np.concatenate(part) for part in zip(*((some[at], a[at], b[at]) for at, a, b in new))]
            if not added[0].size:
                break
            kept = ~split & np.isin(some, added[0], kind="table")
            state = [np.concatenate([old[kept], part]) for old, part in zip(state, panels(*added))]
        if counts and (inside := np.flatnonzero((ends[0] < y) & (y < ends[1]))).size:
            score[inside] -= self.density(y[inside, None], rows[inside])[:, 0] / 6.0
        self.below[rows] += total
        self.score[rows] += score


def of_density(
    density: RowFunction, quantile: RowFunction, y: Array, ends: Pair, axis: Axis, atoms: tuple[float, ...]
) -> Array:
    """The score under a density between ``ends``, with ``atoms`` at those of ``axis``. NaN in rows where that fails."""
    sweep, rows = _Sweep(density, quantile, y, np.zeros(y.size), np.zeros(y.size)), np.arange(y.size)
    bottom, top = (np.full((y.size, 1), end) for end in (axis.low, axis.high))
    if axis.low in atoms:
        sweep.add(rows, bottom, density(bottom, rows))
    above = density(top, rows)[:, 0] if axis.high in atoms else np.zeros(y.size)
    sweep.integrate(rows, axis, sweep.anchors(rows, above), ends, above, False)
    if axis.high in atoms:
        sweep.add(rows, top, above[:, None])
    return sweep.finished()


def of_counts(mass: RowFunction, quantile: RowFunction, y: Array, ends: Pair, least: float) -> Array:
    """The score of counts from ``least`` up, whose ``mass`` is smooth between whole numbers. NaN where that fails."""
    sweep, rows = _Sweep(mass, quantile, y, np.zeros(y.size), np.zeros(y.size)), np.arange(y.size)
    position, high = ends[0].copy(), ends[1]
    # The first counts are summed, for as long as that makes good progress or the end is near.
    for run in range(_MAX_RUNS):
        found = sweep.run(rows, position[rows], high[rows])
        position[rows] += _RUN
        left = 1.0 - sweep.below[rows]
        worthwhile = ((run == 0) & (found > 0.1 * TRIM)) | (found > left) | (high[rows] - position[rows] < 4 * _RUN)
        if not (rows := rows[(left > 0.1 * TRIM) & (position[rows] <= high[rows]) & worthwhile]).size:
            break
    score = sweep.score.copy()
    if not (rows := np.flatnonzero((sweep.below < 1.0 - 0.1 * TRIM) & (position <= high))).size:
        return sweep.finished()

    anchors = position[rows, None] * np.array([1.0, 3.0])  # good enough for what is left of a tail
    if (bulk := sweep.below[rows] < 0.9).any():
        middle = sweep.anchors(rows[bulk], np.zeros(bulk.sum()))
        anchors[bulk] = np.maximum(middle, position[rows[bulk], None]) + np.array([-0.5, 0.5])
    spread = 0.5 * (anchors[:, 1] - anchors[:, 0])
    score[rows] = np.nan

    if (narrow := spread < _NARROW).any():
        summed, some = sweep.copy(), rows[narrow]
        first = np.maximum(position[some], np.floor(anchors[:, 0] - 5.0 * spread)[narrow])
        for _ in range(_MAX_RUNS):
            summed.run(some, first, high[some])
            going = (summed.below[some] < 1.0 - 0.1 * TRIM) & (first + _RUN <= high[some])
            if not going.any():
                break
            some, first = some[going], first[going] + _RUN
        score[rows[narrow]] = summed.finished()[rows[narrow]]

    if (wide := np.isnan(score[rows])).any():
        rows, anchors = rows[wide], anchors[wide]
        first = position[rows]
        stop = np.maximum(high[rows] - 2 * _RUN + 1.0, first)
        bounded = np.isfinite(stop)

        def join(some: Array, at: Array, sign: float) -> None:
            """Correct for the change between a sum and an integral, just below the count ``at``."""
            counts = np.minimum(at[:, None] + np.array([-1.0, 0.0]), high[some, None])
            sweep.add(some, counts, sign * mass(counts, some) * np.array([-1.0, 1.0]) / 24.0)

        def last_counts(target: _Sweep) -> None:
            for run in range(2 * bounded.any()):
                target.run(rows[bounded], stop[bounded] + run * _RUN, high[rows[bounded]])

        last_counts(ahead := sweep.copy())
        above = (ahead.below - sweep.below)[rows]
        join(rows, first, 1.0)
        sweep.integrate(rows, Axis(least - 1.0, np.inf), anchors, (first - 0.5, stop - 0.5), above, True)
        if bounded.any():
            join(rows[bounded], stop[bounded], -1.0)
        last_counts(sweep)
        score[rows] = sweep.finished()[rows]
    return score


def of_quantiles(quantile: Callable[[Array], Array], y: Array, kinks: list[Array]) -> Array:
    """The score as twice the pinball loss, integrated over probabilities in pieces that end at the ``kinks``."""
    total = np.zeros(y.size)
    for start, stop in pairwise(np.sort([np.zeros(y.size), *kinks, np.ones(y.size)], axis=0)):
        p = np.clip(start[:, None] + (stop - start)[:, None] * LEVELS, TRIM, 1 - TRIM)
        gap = y[:, None] - quantile(p)
        total += 2 * (stop - start) * (LEVEL_WEIGHTS * gap * (p - (gap < 0))).sum(axis=1)
    return total
