"""Quantiles of many averaged counts. They move in steps, so they are read from a table of each row's cdf."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import methodcaller
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution, IntegratedDistribution
from ..families.means import Rates
from ..families.numerics.discrete import first_true
from ..threads import ROW_BLOCK, slices
from .interpolants import (
    POINTS_FOR_SLOPES,
    Function,
    as_on_grid,
    is_averaged,
    is_slow,
    most_nodes,
    on_grid,
    telling_rows,
    tolerance_of,
)
from .ladders import CHECKED, RUNG, Ladder, count_classes, count_rungs

#: Gives the quantiles at some probabilities, which broadcast against the rows.
Solver = Callable[[Any, Distribution], np.ndarray]

#: The table reaches this many times as far as the quantiles of the extreme rows, to hold those of rows near them.
_REACH = 1.5
#: A search for one quantile takes the cdf about this many times, each as dear as so many closed forms.
_SEARCH, _CDF = 4, 5
#: Adding up a row's probabilities costs this many closed forms to start, and one more for so many nanoseconds.
_START, _NANOSECONDS = 2, 100
#: A cdf that is added up is good to this z-score, beyond which lies 1e-12.
_SURE = 7.0


def smooth_quantile(p: Any, distribution: Distribution) -> np.ndarray:
    """A count's quantile moves in steps, which have no slope, so each count is spread over the unit around it."""
    if isinstance(distribution, Rates):
        return smooth_quantile(p, distribution.counts) / distribution.exposure
    y = distribution.ppf(p)
    if distribution.family.kind != "discrete":
        return y
    return y + 0.5 - (distribution.cdf(y) - p) / distribution.pdf(y)


def whole_counts(distribution: Distribution, values: np.ndarray) -> np.ndarray:
    """The quantiles that `smooth_quantile` stood for."""
    if isinstance(distribution, Rates):
        return whole_counts(distribution.counts, values * distribution.exposure) / distribution.exposure
    family = distribution.family
    return np.maximum(np.ceil(values - 0.5), family.support.low) + 0.0 if family.kind == "discrete" else values


@np.errstate(all="ignore")
def tabulated(
    p: Any, distribution: Distribution, others: Iterable[Distribution] = (), slopes: bool = False
) -> Solver | None:
    """`smooth_quantile` of averaged counts, from a table for each class of rows whose counts are of like size."""
    if distribution.family.kind != "discrete" or not is_averaged(distribution):
        return None
    classes, others = count_classes(distribution), list(others)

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
    """The cdf interpolated between rows, or else added up on each, if that saves time and suits the telling rows."""
    searched = _SEARCH * np.size(p)
    # An interpolated table spans at least a factor of e, and so has 1 / RUNG rungs or more.
    has_grid = most_nodes(distribution, slopes, searched * RUNG)
    if not (has_grid or is_slow(distribution, _CDF * searched * (POINTS_FOR_SLOPES if slopes else 1))):
        return None
    family, some = distribution.family, as_on_grid(distribution.take(telling_rows(distribution)))
    assert isinstance(some, IntegratedDistribution)
    low, top = family.support.low, family.top(some.params)
    y, furthest = np.minimum(some.ppf(np.reshape(p, (-1, 1))), top - 1), np.abs(special.ndtri(p)).max() + 1
    if not y.size or not np.isfinite(y).all() or (rules := some.common_rules(y)) is None:
        return None
    most = (y.max() - low) * _REACH + 3  # a cubic needs four rungs
    counts, size = count_rungs((y.min() - low) // _REACH, most, RUNG), int(min(np.max(top) - low, most)) + 1
    summing = _START + size * family.steps(**some.params).cost / _NANOSECONDS if furthest < _SURE else np.inf
    exact = methodcaller("scores_by", rules, low + counts[:, None])

    def allowance(_: Distribution, z: np.ndarray) -> np.ndarray:
        """Counts that are far beyond a row's quantiles need only stay there."""
        return tolerance_of(some) * np.maximum(np.abs(z) / furthest, 1.0) ** 4

    def summed(own: Any) -> np.ndarray:
        return special.ndtri(own.cdf_by(rules, size).clip(0, 1)).clip(-_SURE, _SURE)

    scores = on_grid(exact, allowance, distribution, others, slopes, min(searched, summing) / len(counts))
    if scores is not exact and len(counts) > 3:
        table = _Table(low, low + counts, scores, 4)
    elif summing < _CDF * _SEARCH:
        table = _Table(low, low + np.arange(size), summed, 1)
    else:
        return None
    misses = table.between(table.ladder.values(some), np.arange(y.shape[1]), y) - some.zscore(y, 1.0)
    return table if (np.abs(misses) < CHECKED * tolerance_of(some)).all() else None


class _Table:
    """`smooth_quantile` from the z-scores of the cdf at some `counts`, which `scores` gives as (counts, rows)."""

    def __init__(self, low: float, counts: np.ndarray, scores: Function, order: int) -> None:
        self.low, self.counts, self.ladder = low, counts, Ladder(np.log1p(counts - low), scores, order)

    def between(self, z: np.ndarray, rows: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Some rows' z-scores at y."""
        return self.ladder.between(z, rows, np.log1p(y - self.low))

    def solve(self, p: np.ndarray, distribution: Distribution) -> np.ndarray:
        z, target, counts = self.ladder.values(distribution), special.ndtri(p), self.counts
        above = (z < target[..., None, :]).sum(axis=-2).ravel()  # the first rung that reaches p
        rows, shape, target, p = np.indices(p.shape)[-1].ravel(), p.shape, target.ravel(), p.ravel()
        upper = above.clip(1, len(counts) - 1)
        share = (target - z[upper - 1, rows]) / (z[upper, rows] - z[upper - 1, rows])
        guess = np.ceil(counts[upper - 1] + share * (counts[upper] - counts[upper - 1]))
        y = first_true(lambda k, own: self.between(z, rows[own], k) >= target[own], guess, 1.0, counts[0], counts[-1])
        up_to, under = (special.ndtr(np.where(k < self.low, -np.inf, self.between(z, rows, k))) for k in (y, y - 1))
        found = y + 0.5 - (up_to - p) / (up_to - under)
        if (beyond := np.isnan(found) | (above == len(counts)) | ((above == 0) & (counts[0] > self.low))).any():
            found[beyond] = smooth_quantile(p[beyond], distribution.take(rows[beyond]))
        return found.reshape(shape)
