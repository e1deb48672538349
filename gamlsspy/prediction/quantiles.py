"""Many rows' quantiles, which are interpolated between the rows if they are dear."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution
from ..families.means import Rates
from ..families.numerics.axis import Axis
from .count_quantiles import Solver, smooth_quantile, tabulated, whole_counts
from .interpolants import (
    Function,
    absolute,
    as_on_grid,
    interpolant,
    is_averaged,
    is_slow,
    most_nodes,
    on_grid,
    telling_rows,
    tolerance_of,
)
from .ladders import CHECKED, end_masses, inner_cdf, inner_score, score_ladder, score_rungs

#: About the error in a z-score between the rungs of a ladder.
_LADDER = 1e-6
#: The z-score that stands for a probability of 0, to which it rounds.
_NEVER = 40.0


def quantiles(distribution: Distribution, p: Any) -> np.ndarray:
    """Every row's quantile at a probability, or at a column of them."""
    if isinstance(distribution, Rates):
        return quantiles(distribution.counts, p) / distribution.exposure
    if solve := tabulated(p, distribution) or _beside_atoms(p, distribution):
        return whole_counts(distribution, solve(p, distribution))
    return _interpolated(methodcaller("ppf", p), distribution)(distribution)


def quantile_function(p: Any, distribution: Distribution, others: Iterable[Distribution] = ()) -> Callable[..., Any]:
    """`smooth_quantile` at `p`, for slopes near these distributions, and interpolated if that saves time.

    It takes a distribution and, if each of its rows needs just one of a column `p`, the positions of those.
    """
    if isinstance(distribution, Rates):
        of_counts = quantile_function(p, distribution.counts, map(attrgetter("counts"), others))
        return lambda rates, which=None: of_counts(rates.counts, which) / rates.exposure
    exact = partial(smooth_quantile, p)
    solve = tabulated(p, distribution, others, True) or _beside_atoms(p, distribution, others, True) or smooth_quantile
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
def _beside_atoms(
    p: Any, distribution: Distribution, others: Iterable[Distribution] = (), slopes: bool = False
) -> Solver | None:
    """A quantile has a kink where it reaches an atom, so it is read from a ladder of those between the atoms."""
    if (family := distribution.family).kind != "mixed" or not most_nodes(distribution, slopes, np.size(p)):
        return None
    # One plain quantile costs less than reading it from a ladder, and a few quick averages less than building one.
    if not ((is_averaged(distribution) or np.size(p) > 1) if slopes else is_slow(distribution, np.size(p))):
        return None
    axis, others = Axis(family.support.low, family.support.high), list(others)
    tolerance, masses = max(tolerance_of(distribution), _LADDER), end_masses(distribution)
    rungs = score_rungs(distribution, inner_score(p, masses))

    def allowance(own: Distribution, t: np.ndarray) -> np.ndarray:
        """The error is measured in the z-score of the whole distribution, which hardly moves near an atom."""
        z = special.ndtri(inner_cdf(rungs, end_masses(own)))
        return tolerance * np.gradient(t, axis=0) / np.gradient(z, axis=0)

    def end_scores(own: Distribution) -> np.ndarray:
        return special.ndtri(end_masses(own)).clip(-_NEVER, _NEVER)

    ladder = score_ladder(lambda _, y: axis.forward(y), allowance, rungs, distribution, others, slopes, np.size(p))
    if not ladder:
        return None
    ends = on_grid(end_scores, absolute, distribution, others, slopes) if is_averaged(distribution) else end_scores

    @np.errstate(all="ignore")
    def solve(p: Any, distribution: Distribution) -> np.ndarray:
        t = inner_score(p, special.ndtr(ends(distribution)))
        y = axis.inverse(np.where(np.isinf(t), t, ladder(distribution, t)))
        if (left := np.isnan(y)).any():
            y[left] = distribution.take(np.nonzero(left)[-1]).ppf(np.broadcast_to(p, y.shape)[left])
        return y

    some = as_on_grid(distribution.take(rows := telling_rows(distribution)))
    trials = inner_cdf((rungs[1:] + rungs[:-1]) / 2, masses[:, rows])
    misses = some.zscore(solve(trials, some)) - special.ndtri(trials)
    return solve if (np.abs(misses) < CHECKED * tolerance).all() else None
