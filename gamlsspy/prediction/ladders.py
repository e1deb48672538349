"""Interpolation of a function that also depends on a response, which differs from row to row.

The function is interpolated between the rows at a ladder of responses, and each row reads its own from the nearest
rungs. The rungs of counts are counts. Other rungs are each row's quantiles, at even steps of a normal score.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from ..families import Distribution
from ..threads import ROW_BLOCK, slices
from .interpolants import Allowance, Function, as_on_grid, is_averaged, most_nodes, on_grid, telling_rows

#: Takes a distribution and responses `y` that broadcast against its rows.
OfResponses = Callable[..., np.ndarray]

#: The step in the normal score. Six rungs then give a quantile to 1e-6 sd or better, and an average's CRPS to 1e-4.
_STEP, _AVERAGED_STEP = 0.2, 0.3
#: The rungs reach to this score, beyond which lies one response in 6,000. Towards an atom they stop sooner, since the
#: cdf hardly moves there, and the quantiles are slow to find and rough.
_FURTHEST, _TO_ATOM = 3.6, 2.4
#: Rows of counts share a ladder if the log of 1 + mu is within this, and so many sds of its effects. Over a wider
#: range, one row's counts are far out in another's tail, and the grid needs ten times the nodes.
_CLASS, _WIDENING = 0.7, 4.0
#: The logs of a ladder's counts are this far apart. A cubic then gives the z-score of the cdf to about 1e-5.
RUNG = 0.15
#: Other functions bend within an sd of the response, so their rungs are also at most this many sds apart.
_RUNG_IN_SDS = 0.3
#: A check on exact values allows this many times the error that is aimed at. For averages, that is their own error.
CHECKED = 10


@dataclass(frozen=True)
class Ladder:
    """A function of each row and of a place, from its `values` at some rising places: (rungs, rows)."""

    rungs: np.ndarray
    values: Function
    #: The number of rungs that the polynomial at a place goes through.
    order: int = 6

    def between(self, table: np.ndarray, rows: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Some rows of a `table` of the values, at the places t, by Neville's scheme."""
        first = np.clip(self.rungs.searchsorted(t) - self.order // 2, 0, len(self.rungs) - self.order)
        gaps = [t - self.rungs[first + i] for i in range(self.order)]
        values = [table[first + i, rows] for i in range(self.order)]
        for n in range(1, self.order):
            values = [(a * v - b * u) / (a - b) for a, b, u, v in zip(gaps, gaps[n:], values, values[1:])]
        return values[0]

    def __call__(self, distribution: Distribution, t: np.ndarray) -> np.ndarray:
        """The values at places (..., rows); NaN beyond the rungs."""
        found, inside = np.full(t.shape, np.nan), (t >= self.rungs[0]) & (t <= self.rungs[-1])
        needed = np.flatnonzero(_on_any(inside))
        for rows in (needed[own] for own in slices(0, len(needed), ROW_BLOCK)):
            found[..., rows] = self.between(self.values(distribution.take(rows)), np.arange(len(rows)), t[..., rows])
        return np.where(inside, found, np.nan)


def _on_any(cells: np.ndarray) -> np.ndarray:
    """Whether each row has any of these cells, (..., rows)."""
    return np.asarray(cells.any(axis=tuple(range(cells.ndim - 1))))


def count_classes(distribution: Distribution) -> Function:
    """A function that labels rows like these, so that those with one label have counts of like size."""
    name = distribution.family.parameter_names[0]
    variance = np.nan_to_num(getattr(distribution, "variances", {}).get(name, 0.0)).min(initial=np.inf)
    return lambda own: (np.log1p(np.abs(own.params[name])) // (_CLASS + _WIDENING * np.sqrt(variance))).ravel()


def count_rungs(least: float, most: float, step: float) -> np.ndarray:
    """Whole numbers from `least` to at least `most`, with even steps in the log of 1 + each."""
    return np.unique(np.rint(np.expm1(np.arange(np.log1p(least), np.log1p(most) + step, step))))


def end_masses(distribution: Distribution) -> np.ndarray:
    """The probabilities of the two ends of a support that is not discrete: (2, rows)."""
    family, none = distribution.family, 0.0 * next(iter(distribution.params.values()))
    ends = family.support.low, family.support.high
    return np.array([distribution.pdf(end) if end in family.atoms else none for end in ends])


def inner_score(p: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The normal score of a value of the cdf, among the responses between the `end_masses`. It is infinite on those."""
    return special.ndtri(np.clip((p - masses[0]) / (1 - masses.sum(axis=0)), 0, 1))


def inner_cdf(scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The reverse of `inner_score`, at the same scores on every row."""
    return masses[0] + (1 - masses.sum(axis=0)) * special.ndtr(scores)[:, None]


def score_rungs(distribution: Distribution, t: np.ndarray) -> np.ndarray:
    """The rungs that some `inner_score` values need; none if an atom inside the support would break a ladder."""
    support, atoms = distribution.family.support, distribution.family.atoms
    low, high = (_TO_ATOM if end in atoms else _FURTHEST for end in (support.low, support.high))
    step, t = _AVERAGED_STEP if is_averaged(distribution) else _STEP, t[(t > -low) & (t < high)]
    if not t.size or {*atoms} - {support.low, support.high}:
        return np.empty(0)
    spare = step * (Ladder.order / 2 - 0.5)  # so that each place has half of its rungs on each side
    low, high = max(t.min() - spare, -low), min(t.max() + spare, high)
    return np.linspace(low, high, max(round((high - low) / step) + 1, Ladder.order))


def score_ladder(
    function: OfResponses,
    allowance: Allowance,
    rungs: np.ndarray,
    distribution: Distribution,
    others: Iterable[Distribution] = (),
    slopes: bool = False,
    saved: float = 1.0,
) -> Ladder | None:
    """The function at the quantiles of these `score_rungs`, if that saves time. The rest is as in `on_grid`."""

    def exact(own: Distribution) -> np.ndarray:
        return function(own, own.ppf(inner_cdf(rungs, end_masses(own))))

    quick = on_grid(exact, allowance, distribution, others, slopes, saved / len(rungs)) if len(rungs) else exact
    return None if quick is exact else Ladder(rungs, quick)


@dataclass(frozen=True)
class AtResponses:
    """A dear function that is smooth in the parameters and in the response, and the errors allowed in its values."""

    exact: OfResponses
    allowance: Allowance

    @np.errstate(all="ignore")
    def __call__(self, distribution: Distribution, y: np.ndarray) -> np.ndarray:
        """Its values at responses (..., rows), interpolated if that saves time."""
        family, found = distribution.family, np.full(y.shape, np.nan)
        if family.kind != "discrete":
            rows = _on_any(~np.isin(y, family.atoms))
            found[..., rows] = self._checked(self._along_scores, distribution.take(rows), y[..., rows])
        elif is_averaged(distribution):
            classes = count_classes(distribution)(distribution)
            for rows in (classes == size for size in np.unique(classes)):
                found[..., rows] = self._checked(self._along_counts, distribution.take(rows), y[..., rows])
        for atom in family.atoms:
            if (rows := _on_any(y == atom)).any():
                some = distribution.take(rows)
                quick = on_grid(partial(self.exact, y=np.float64(atom)), self.allowance, some)
                found[..., rows] = np.where(y[..., rows] == atom, quick(some), found[..., rows])
        if (left := np.isnan(found)).any():
            found[left] = self.exact(distribution.take(np.nonzero(left)[-1]), y[left])
        return found

    def _checked(self, read: Callable[..., np.ndarray | None], distribution: Distribution, y: np.ndarray) -> np.ndarray:
        """What is `read` from a ladder, if there is one and it is right on the telling rows; and otherwise NaN."""
        saved = math.prod(y.shape[:-1])
        if most_nodes(distribution, False, saved) and (found := read(distribution, y, saved)) is not None:
            rows = telling_rows(distribution)
            exact = self.exact(some := as_on_grid(distribution.take(rows)), y[..., rows])
            if not (np.abs(found[..., rows] - exact) > CHECKED * self.allowance(some, exact)).any():
                return found
        return np.full(y.shape, np.nan)

    def _along_scores(self, distribution: Distribution, y: np.ndarray, saved: int) -> np.ndarray | None:
        def places(own: Distribution) -> np.ndarray:
            return inner_score(own.cdf(np.where(np.isin(y, own.family.atoms), np.nan, y)), end_masses(own))

        rungs = score_rungs(distribution, t := places(distribution))
        ladder = score_ladder(self.exact, self.allowance, rungs, distribution, saved=saved)
        if not ladder:
            return None
        return ladder(distribution, t if (whole := as_on_grid(distribution)) is distribution else places(whole))

    def _along_counts(self, distribution: Distribution, y: np.ndarray, saved: int) -> np.ndarray | None:
        low, some = distribution.family.support.low, distribution.take(telling_rows(distribution))
        # The rungs leave out the few far responses, which would make the grid much dearer.
        least, most = np.nanquantile(y - low, special.ndtr([-_FURTHEST, _FURTHEST]), method="nearest")
        step = np.nanmin(_RUNG_IN_SDS * some.std() / (1 + some.mean() - low), initial=RUNG)
        if not (0 <= least <= most < np.inf and step > 0):
            return None
        exact = partial(self.exact, y=low + (counts := count_rungs(least, most, step))[:, None])
        if (quick := on_grid(exact, self.allowance, distribution, saved=saved / len(counts))) is exact:
            return None
        ladder = Ladder(np.log1p(counts), quick, min(Ladder.order, len(counts)))
        return ladder(distribution, np.log1p(np.where(y % 1, np.nan, y - low)))
