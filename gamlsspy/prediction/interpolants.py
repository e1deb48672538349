"""Means and quantiles of many rows' averaged distributions, from those of a few.

Averaging over random effects makes each row dear. But the rows differ only in a few numbers, which are their predictors
and the variances and correlations of those, and the answer is a smooth function of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..families import Distribution, Family, IntegratedDistribution
from ..families.averaging.integrated import FullyIntegrated
from ..linalg.sparse_grid import interpolate
from ..model.asymmetry import is_pure

Function = Callable[[Distribution], Any]

#: The error allowed, as a share of the response's sd, or of the value's distance from the middle if that is more; but
#: never of more than its distance from an end of the support. The averages themselves are good to 0.001 in a z-score.
_TOLERANCE = 1e-4
#: A grid takes some hundred nodes, and may take this share of the rows. So it is tried from this many rows.
_SHARE, _LEAST_ROWS, _MOST_NODES = 0.25, 2000, 3000
#: It is then checked on this many rows besides the extreme ones. The errors of several terms may add up there.
_CHECKS, _ADDED_UP = 16, 4
#: A direction in which the rows vary by under this share of the widest says nothing of how the spread grows.
_FLAT = 0.05
#: For slopes, each number's range is widened by this much, or by this share if it has units. That is far beyond the
#: steps of a difference, and far above the noise of the averages.
_MARGIN = 0.02


def interpolant(
    function: Function, distribution: Distribution, others: Iterable[Distribution] = (), slopes: bool = False
) -> Function:
    """A quicker function for these distributions and any between them, or else `function` itself.

    It must treat all rows alike, and give (..., rows) values in the response's units. Differences of the result are
    good only if it was made for `slopes`.
    """
    family, rows = distribution.family, next(iter(distribution.params.values())).size
    if not isinstance(distribution, IntegratedDistribution) or distribution.has_closed_form or rows < _LEAST_ROWS:
        return function
    if family.kind != "continuous" or family.row_data:
        return function
    keys, numbers = _numbers(distribution)
    if not (complete := np.isfinite(numbers).all(axis=0)).any():
        return function
    numbers = numbers[:, complete]
    every = np.hstack([numbers, *(own for same, own in map(_numbers, others) if same == keys)])
    low, high = np.nanmin(every, axis=1), np.nanmax(every, axis=1)
    low, high = _widened(family, low, high) if slopes else (low, high)
    varies, centre, half, shape = high > low, (low + high) / 2, (high - low) / 2, ()
    if not varies.any():  # the rows are all alike, and a grid needs a variable
        return interpolant(function, distribution, slopes=True) if not slopes else function

    def exact(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal shape
        points = np.tile(centre[:, None], x.shape[1])
        points[varies] += half[varies, None] * x
        made = _distribution(family, keys, points)
        values, ends = np.asarray(function(made)), Distribution(family, made.params).interval(0.68)
        shape, values = values.shape[:-1], values.reshape(-1, x.shape[1])
        distance = np.minimum(np.abs(values - (ends[0] + ends[1]) / 2), np.abs(values))
        room = np.minimum(np.abs(values - family.support.low), np.abs(family.support.high - values))
        return values, _TOLERANCE * np.minimum(np.maximum((ends[1] - ends[0]) / 2, distance), room)

    def scaled(points: np.ndarray) -> np.ndarray:
        return (points - centre[:, None])[varies] / half[varies, None]

    evenly = np.linspace(0, numbers.shape[1] - 1, _CHECKS).astype(int)
    checks = scaled(numbers[:, np.concatenate([evenly, numbers.argmin(axis=1), numbers.argmax(axis=1)])])

    def levelled(x: np.ndarray) -> Any:
        return tuple(part / np.exp(growth @ x) for part in exact(x))

    try:
        with np.errstate(all="ignore"):
            values, allowed = exact(checks)
            # The spread may grow manyfold across the box. Dividing by most of that makes the errors even.
            predictors = (checks.T - checks.mean(axis=1)) * (np.flatnonzero(varies) < len(family.links))
            growth = np.linalg.lstsq(predictors, np.nan_to_num(np.log(allowed)).T, _FLAT)[0].T
            polynomial = interpolate(levelled, varies.sum(), min(int(_SHARE * rows), _MOST_NODES))
    except ValueError:  # a corner of the box, unlike any row, is no valid distribution
        return function
    misses = np.inf if polynomial is None else np.abs(polynomial(checks) * np.exp(growth @ checks) - values)
    if polynomial is None or not (misses <= _ADDED_UP * allowed).all():
        return function

    def quick(distribution: Distribution) -> np.ndarray:
        same, points = _numbers(distribution)
        if same != keys:
            return function(distribution)
        with np.errstate(all="ignore"):
            found = polynomial(x := scaled(points)) * np.exp(growth @ x)
        if (outside := ~((points >= low[:, None]) & (points <= high[:, None])).all(axis=0)).any():
            found[:, outside] = np.reshape(function(distribution.take(outside)), (len(found), -1))
        return found.reshape(*shape, -1)

    return quick


def on_rows(function: Function, distribution: Distribution) -> np.ndarray:
    """``function(distribution)``, by way of its `interpolant`."""
    return interpolant(function, distribution)(distribution)


def quantiles(distribution: Distribution, p: Any) -> np.ndarray:
    """Every row's quantile at a probability, or at a column of them."""
    return on_rows(lambda own: own.ppf(p), distribution)


@np.errstate(all="ignore")
def _numbers(distribution: Distribution) -> tuple[list[Any], np.ndarray]:
    """The names of the variances and correlations; and each row's predictors, followed by those."""
    etas = [link.link(distribution.params[name]) for name, link in distribution.family.links.items()]
    spreads = dict(getattr(distribution, "variances", {}))
    for (a, b), covariance in getattr(distribution, "covariances", {}).items():
        spreads[a, b] = np.nan_to_num(covariance / np.sqrt(spreads.get(a, 0.0) * spreads.get(b, 0.0)))
    return list(spreads), np.reshape(np.broadcast_arrays(*etas, *spreads.values()), (len(etas) + len(spreads), -1))


def _distribution(family: Family, keys: list[Any], numbers: np.ndarray) -> Distribution:
    """The reverse of `_numbers`."""
    params = {name: link.inverse(eta) for (name, link), eta in zip(family.links.items(), numbers)}
    spreads = dict(zip(keys, np.maximum(numbers[len(params) :], [[-1.0 * isinstance(key, tuple)] for key in keys])))
    for a, b in (key for key in keys if isinstance(key, tuple)):
        spreads[a, b] = spreads[a, b] * np.sqrt(spreads.get(a, 0.0) * spreads.get(b, 0.0))
    return FullyIntegrated(family, params, spreads)


@np.errstate(all="ignore")
def _widened(family: Family, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box with a margin, which goes at most half way to the end of any number's range."""
    margin, least, most = _MARGIN * np.fmax(np.abs(low), np.abs(high)), np.zeros(len(low)), np.full(len(low), np.inf)
    for k, (name, link) in enumerate(family.links.items()):
        margin[k] = _MARGIN if is_pure(family, name) else margin[k]
        ends = np.sort(link.link(np.array(family.reach(name))))
        least[k], most[k] = ends if ends[0] < ends[1] else (-np.inf, np.inf)
    return np.fmax(low - margin, (low + least) / 2), np.fmin(high + margin, (high + most) / 2)
