"""Many rows' quantiles. Those of a count move in steps, so it is its cdf that is interpolated between rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution, Family, IntegratedDistribution
from ..families.numerics.discrete import first_true
from ..threads import ROW_BLOCK, slices
from .interpolants import Function, interpolant, is_averaged, most_nodes, on_grid, telling_rows

Solver = Callable[[Any, Distribution], np.ndarray]

#: Rows share a table if the log of 1 + mu is within this, and so many sds of its effects. Over a wider range, one row's
#: quantile is far out in another's tail, and the grid needs ten times the nodes.
_CLASS, _WIDENING = 0.7, 4.0
#: The cdf is tabulated at counts whose logs are this far apart. A cubic then gives its z-score to about 1e-5.
_RUNG = 0.15
#: The table reaches this many times as far as the quantiles of the extreme rows, to hold those of rows near them.
_REACH = 1.5
#: The error in a z-score that the grid aims at; and that which a check allows, which is the averages' own.
_TOLERANCE, _CHECKED = 1e-4, 1e-3
#: A search for one quantile takes the cdf about this many times.
_SEARCH = 4


def smooth_quantile(p: Any, distribution: Distribution) -> np.ndarray:
    """A count's quantile moves in steps, which have no slope, so each count is spread over the unit around it."""
    y = distribution.ppf(p)
    if distribution.family.kind != "discrete":
        return y
    return y + 0.5 - (distribution.cdf(y) - p) / distribution.pdf(y)


def whole_counts(family: Family, values: np.ndarray) -> np.ndarray:
    """The quantiles that `smooth_quantile` stood for."""
    return np.maximum(np.ceil(values - 0.5), family.support.low) + 0.0 if family.kind == "discrete" else values


def quantiles(distribution: Distribution, p: Any) -> np.ndarray:
    """Every row's quantile at a probability, or at a column of them."""
    if solve := _tabulated(p, distribution):
        return whole_counts(distribution.family, solve(p, distribution))
    return _interpolated(methodcaller("ppf", p), distribution)(distribution)


def quantile_function(p: Any, distribution: Distribution, others: Iterable[Distribution] = ()) -> Callable[..., Any]:
    """`smooth_quantile` at `p`, for slopes near these distributions, and interpolated if that saves time.

    It takes a distribution and, if each of its rows needs just one of a column `p`, the positions of those.
    """
    exact = partial(smooth_quantile, p)
    solve = _tabulated(p, distribution, others, slopes=True) or smooth_quantile
    quick = _interpolated(exact, distribution, others, slopes=True)

    def function(distribution: Distribution, which: np.ndarray | None = None) -> np.ndarray:
        if quick is exact:
            return solve(p if which is None else p[which, 0], distribution)
        return quick(distribution) if which is None else quick(distribution)[which, np.arange(len(which))]

    return function


def _interpolated(
    function: Function, distribution: Distribution, others: Iterable[Distribution] = (), slopes: bool = False
) -> Function:
    """The `interpolant` of quantiles that are both dear and smooth."""
    is_worth_it = distribution.family.kind == "continuous" and is_averaged(distribution)
    return interpolant(function, distribution, others, slopes, is_dear=True) if is_worth_it else function


@np.errstate(all="ignore")
def _tabulated(
    p: Any, distribution: Distribution, others: Iterable[Distribution] = (), slopes: bool = False
) -> Solver | None:
    """`smooth_quantile` of averaged counts, from a table for each class of rows whose counts are of like size."""
    if distribution.family.kind != "discrete" or not is_averaged(distribution):
        return None
    assert isinstance(distribution, IntegratedDistribution)
    name, others = distribution.family.parameter_names[0], list(others)
    width = _CLASS + _WIDENING * np.sqrt(np.nan_to_num(distribution.variances.get(name, 0.0)).min(initial=np.inf))

    def classes(own: Distribution) -> np.ndarray:
        return (np.log1p(np.abs(own.params[name])) // width).ravel()

    def members(own: Distribution, size: float) -> Distribution:
        return own.take(classes(own) == size)

    tables = {
        size: table
        for size in np.unique(classes(distribution))
        if (table := _table(p, members(distribution, size), (members(own, size) for own in others), slopes))
    }

    @np.errstate(all="ignore")
    def solve(p: Any, distribution: Distribution) -> np.ndarray:
        sizes = classes(distribution)
        p, _ = np.broadcast_arrays(p, sizes)
        found, left = np.empty(p.shape), ~np.isin(sizes, list(tables))
        found[..., left] = smooth_quantile(p[..., left], distribution.take(left))
        for size, table in tables.items():
            rows = np.flatnonzero(sizes == size)
            for block in (rows[own] for own in slices(0, len(rows), ROW_BLOCK)):
                found[..., block] = table.solve(p[..., block], distribution.take(block))
        return found

    return solve if tables else None


def _table(p: Any, distribution: Distribution, others: Iterable[Distribution], slopes: bool) -> _Table | None:
    """None unless a table saves time, and gives the telling rows their own cdf."""
    saved = _SEARCH * np.size(p)
    # A table spans at least a factor of e, and so has 1 / _RUNG rungs or more.
    if not most_nodes(distribution, slopes, saved * _RUNG) or not len(rows := telling_rows(distribution)):
        return None
    low, some = distribution.family.support.low, distribution.take(rows)
    assert isinstance(some, IntegratedDistribution)
    if not np.isfinite(y := some.ppf(np.reshape(p, (-1, 1)))).all() or (scorer := some.scorer(y)) is None:
        return None
    # Four rungs are needed for a cubic.
    logs = np.arange(np.log1p((y.min() - low) // _REACH), np.log1p((y.max() - low) * _REACH + 4), _RUNG)
    counts = low + np.unique(np.rint(np.expm1(logs)))
    exact = methodcaller("scores_by", scorer, counts[:, None])
    furthest = np.abs(special.ndtri(p)).max() + 1

    def allowance(_: Distribution, z: np.ndarray) -> np.ndarray:
        """Counts that are far beyond a row's quantiles need only stay there."""
        return _TOLERANCE * np.maximum(np.abs(z) / furthest, 1.0) ** 4

    scores = on_grid(exact, allowance, distribution, others, slopes, saved / len(counts))
    if scores is exact or len(counts) < 4:
        return None
    table = _Table(low, counts, scores)
    misses = table.between(scores(some), np.arange(len(rows)), y) - some.zscore(y, 1.0)
    return table if (np.abs(misses) < _CHECKED).all() else None


class _Table:
    """`smooth_quantile` from the z-scores of the cdf at some `counts`, which `scores` gives as (counts, rows)."""

    def __init__(self, low: float, counts: np.ndarray, scores: Function) -> None:
        self.low, self.counts, self.scores, self.logs = low, counts, scores, np.log1p(counts - low)

    def between(self, z: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Some rows' z-scores at y, by Neville's cubic through the four nearest counts."""
        first, t = np.clip(self.counts.searchsorted(y) - 2, 0, len(self.counts) - 4), np.log1p(y - self.low)
        gaps, values = [t - self.logs[first + i] for i in range(4)], [z[first + i, rows] for i in range(4)]
        for n in (1, 2, 3):
            values = [(a * v - b * u) / (a - b) for a, b, u, v in zip(gaps, gaps[n:], values, values[1:])]
        return values[0]

    def solve(self, p: np.ndarray, distribution: Distribution) -> np.ndarray:
        z, target, counts = self.scores(distribution), special.ndtri(p), self.counts
        above = (z < target[..., None, :]).sum(axis=-2).ravel()  # the first rung that reaches p
        rows, shape, target, p = np.indices(p.shape)[-1].ravel(), p.shape, target.ravel(), p.ravel()
        upper = above.clip(1, len(counts) - 1)
        share = (target - z[upper - 1, rows]) / (z[upper, rows] - z[upper - 1, rows])
        guess = np.ceil(counts[upper - 1] + share * (counts[upper] - counts[upper - 1]))
        y = first_true(lambda k, own: self.between(z, rows[own], k) >= target[own], guess, 1.0, counts[0], counts[-1])
        up_to, under = (special.ndtr(np.where(k < self.low, -np.inf, self.between(z, rows, k))) for k in (y, y - 1))
        found = y + 0.5 - (up_to - p) / (up_to - under)
        if (beyond := (above == len(counts)) | ((above == 0) & (counts[0] > self.low))).any():
            found[beyond] = smooth_quantile(p[beyond], distribution.take(rows[beyond]))
        return found.reshape(shape)
