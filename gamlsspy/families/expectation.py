"""The mean of any function of the response.

E g(Y) is the integral of g(Q(Phi(z))) phi(z) over the normal score z, where Q is the quantile function. That holds
with atoms, and whatever the density does at its ends. Each row bisects its own worst panel, as QUADPACK does, so g may
have kinks and steps at places that differ by row. Counts are summed, as far as that is quick.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from .numerics.quadrature import clenshaw_curtis
from .special.smooth import LOG_SQRT_2PI
from .special.tails import score_of_tails
from .types import Array, Pair

#: A rule that has nodes at a panel's ends, so that no step can hide between two panels.
_NODES, _WEIGHTS, _TO_SERIES = clenshaw_curtis(16)
#: The first panels cover this many sds, beyond which lies 1e-15. A heavy tail is followed to the last score whose
#: probability a float can hold.
_BULK, _PANELS, _LAST = 8.0, 4, 37.0
#: The limit on the panels' last Chebyshev terms, as a share of E |g(Y)|. It is about the error beside a step of g.
_TOLERANCE = 1e-6
#: Enough to place two steps of g that closely.
_BISECTIONS = 50
#: Counts are summed in runs of this length, up to this many, and leave out tails with this share of the probability.
_RUN, _MOST_COUNTS, _NEGLIGIBLE = 16, 4096, 1e-15


def expectation(distribution: Any, function: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """E g(Y) [low < Y <= high], for ends that have the shape of the distribution's rows."""
    if distribution.family.kind != "discrete":
        return _integral(distribution, function, low, high)
    tail = np.fmax(_NEGLIGIBLE * np.exp(distribution.log_between(low, high)), 1e-300)
    first = np.maximum(np.floor(low) + 1.0, distribution.ppf(tail))
    end = np.minimum(np.floor(high), distribution.isf(tail))
    last, total = np.minimum(end, first + _MOST_COUNTS - 1), 0.0 * first
    for start in range(0, int(np.nanmax(last - first, initial=-1)) + 1, _RUN):
        y = np.add.outer(start + np.arange(_RUN), first)
        mass = distribution.pdf(np.where(y <= last, y, np.nan))
        total = total + np.where(mass > 0, mass * function(np.minimum(y, last)), 0.0).sum(axis=0)
    return total + _integral(distribution, function, last, np.where(last < end, high, last))


def _integral(distribution: Any, function: Callable[[Array], Array], low: Array, high: Array) -> Array:
    least, most = (
        np.clip(score_of_tails(distribution.logcdf(y), distribution.logsf(y)), -_LAST, _LAST) for y in (low, high)
    )
    most = np.maximum(least, most)
    if not np.any(least < most):
        return 0.0 * most
    usual = distribution.median()

    def integrand(z: Array) -> Array:
        """Where z is NaN no quantile is worked out, and the value is 0."""
        tail = special.ndtr(-np.abs(z))
        y = np.fmin(distribution.ppf(np.where(z <= 0, tail, np.nan)), distribution.isf(np.where(z > 0, tail, np.nan)))
        values = function(np.where(np.isnan(y), usual, np.clip(y, low, high))) * np.exp(-0.5 * z * z - LOG_SQRT_2PI)
        return np.where(np.isnan(z), 0.0, values)

    def panel(left: Array, right: Array) -> Pair:
        z = np.where(left < right, left + np.multiply.outer(_NODES, right - left), np.nan)
        areas = integrand(z) * (right - left)
        # What has not died away at the last score is taken to diverge.
        areas = np.where((np.abs(z) >= _LAST) & (np.abs(areas) > _TOLERANCE * size), areas * np.inf, areas)
        return np.tensordot(_WEIGHTS, areas, 1), np.abs(np.tensordot(_TO_SERIES[-2:], areas, 1)).sum(axis=0)

    start, stop = np.maximum(least, np.minimum(most, 0.0) - _BULK), np.minimum(most, np.maximum(least, 0.0) + _BULK)
    edges, size = np.linspace(start, stop, _PANELS + 1), np.inf
    rows = [np.array([left, right, *panel(left, right)]) for left, right in pairwise(edges)]
    size = sum(np.abs(row[2]) for row in rows)
    # The outer panels count for nothing, unless the integrand at their inner ends says that they should be split.
    for left, right, inner in ((least, start, start), (stop, most, stop)):
        rows.append(np.array([left, right, 0.0 * inner, np.abs(integrand(np.where(left < right, inner, np.nan)))]))
    panels = np.array(rows)  # each has its two ends, its area and its error
    for _ in range(_BISECTIONS):
        if not np.any(going := panels[:, 3].sum(axis=0) > _TOLERANCE * np.abs(panels[:, 2]).sum(axis=0)):
            break
        worst = panels[:, 3].argmax(axis=0)[None, None]
        old = np.take_along_axis(panels, worst, axis=0)[0]
        left, middle, right = (np.where(going, end, 0.0) for end in (old[0], 0.5 * (old[0] + old[1]), old[1]))
        np.put_along_axis(panels, worst, np.where(going, [left, middle, *panel(left, middle)], old)[None], axis=0)
        panels = np.concatenate([panels, [[middle, right, *panel(middle, right)]]])
    return panels[:, 2].sum(axis=0)
