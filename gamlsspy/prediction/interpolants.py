"""Means and quantiles of many rows' averaged distributions, from those of a few.

Averaging over random effects makes each row dear. But the rows differ only in a few numbers, which are their predictors
and the variances and correlations of those, and the answer is a smooth function of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from ..families import Distribution, Family, IntegratedDistribution
from ..families.averaging.integrated import FullyIntegrated
from ..linalg.sparse_grid import interpolate
from ..model.asymmetry import is_pure

Function = Callable[[Distribution], Any]
#: The errors allowed in a function's values, (values, rows), on these rows.
Allowance = Callable[[Distribution, np.ndarray], np.ndarray]

#: The error allowed, as a share of the response's sd, or of the value's distance from the middle if that is more; but
#: never of more than its distance from an end of the support. The averages themselves are good to 0.001 in a z-score.
_TOLERANCE = 1e-4
#: The same where nothing is averaged. The exact values then have ten digits, and few numbers vary.
_PLAIN_TOLERANCE = 1e-8
#: A grid may take this share of the work that it would save, and up to this many nodes.
_SHARE, _MOST_NODES = 0.25, 3000
#: The calls that build one cost as much as this many dear rows, or this many averages of a closed form.
_LEAST_WORK, _MANY_ROWS = 100, 2000
#: They also cost about as much as a closed form at this many nodes of the averages, or 50 ms.
_MANY_NODES = 200_000
#: In d variables it takes `_NODES` d^2 nodes or more. It is not tried with fewer, unless it may have `_ENOUGH_NODES`.
_NODES, _ENOUGH_NODES = 4, 500
#: Slopes and bands take a function at about this many points beside each row.
POINTS_FOR_SLOPES = 16
#: A grid is checked on this many rows besides the extreme ones. The errors of several terms may add up there.
_CHECKS, _ADDED_UP = 16, 4
#: A direction in which the rows vary by under this share of the widest says nothing of how the spread grows.
_FLAT = 0.05
#: For slopes, each number's range is widened by this much, or by this share if it has units. That is far beyond the
#: steps of a difference, and far above the noise of the averages.
_MARGIN = 0.02


def count_rows(distribution: Distribution) -> int:
    return next(iter(distribution.params.values())).size


def is_averaged(distribution: Distribution) -> bool:
    """Whether each row is a numerical average."""
    return isinstance(distribution, IntegratedDistribution) and not distribution.has_closed_form


def is_slow(distribution: Distribution, values: int) -> bool:
    """Whether so many averages of a closed form, such as a cdf, take longer on these rows than building a grid."""
    return isinstance(distribution, IntegratedDistribution) and values * distribution.nodes > _MANY_NODES


def interpolant(
    function: Function,
    distribution: Distribution,
    others: Iterable[Distribution] = (),
    slopes: bool = False,
    is_dear: bool = False,
    error: float = 0.0,
) -> Function:
    """A quicker function for these distributions and any between them, or else `function` itself.

    It must be smooth, treat all rows alike, and give (..., rows) values in the response's units. Differences of the
    result are good only if it was made for `slopes`. Unless the function `is_dear`, only many averages get a grid.
    A function with an `error` of its own, in sds, is not followed more closely than that.
    """
    if not is_dear and (not is_averaged(distribution) or count_rows(distribution) < _MANY_ROWS):
        return function
    return on_grid(function, partial(_in_response_units, error), distribution, others, slopes)


def on_rows(function: Function, distribution: Distribution, is_dear: bool = False, error: float = 0.0) -> np.ndarray:
    """``function(distribution)``, by way of its `interpolant`."""
    return interpolant(function, distribution, is_dear=is_dear, error=error)(distribution)


def tolerance_of(distribution: Distribution) -> float:
    """The error that an interpolant aims at."""
    return _TOLERANCE if isinstance(distribution, IntegratedDistribution) else _PLAIN_TOLERANCE


def absolute(distribution: Distribution, values: np.ndarray) -> np.ndarray:
    """The `Allowance` for logs and z-scores."""
    return np.full(values.shape, tolerance_of(distribution))


def _in_response_units(least: float, distribution: Distribution, values: np.ndarray) -> np.ndarray:
    # The bulk is about one sd on each side of the middle, without any averaging.
    support, (low, high) = (
        distribution.family.support,
        Distribution(distribution.family, distribution.params).interval(0.68),
    )
    distance = np.minimum(np.abs(values - (low + high) / 2), np.abs(values))
    room = np.minimum(np.abs(values - support.low), np.abs(support.high - values))
    return max(tolerance_of(distribution), least) * np.minimum(np.maximum((high - low) / 2, distance), room)


def most_nodes(distribution: Distribution, slopes: bool, saved: float = 1.0) -> int:
    """The nodes that a grid may have, if each row saves the work of so many; 0 if none is worth starting."""
    work = _SHARE * count_rows(distribution) * (POINTS_FOR_SLOPES if slopes else 1)
    # Its rows must be told by their `_numbers` alone.
    is_told = type(distribution) in (Distribution, IntegratedDistribution) and not distribution.family.row_data
    if work * max(saved, 1.0) < _LEAST_WORK or not is_told:
        return 0
    return min(int(work * saved), _MOST_NODES)


def telling_rows(distribution: Distribution) -> np.ndarray:
    """The positions of the complete rows on which to check an interpolant: the extreme ones, and some others."""
    numbers = np.vstack(
        [_numbers(distribution)[1], *(distribution.params[name] for name in distribution.family.row_data)]
    )
    if not len(complete := np.flatnonzero(np.isfinite(numbers).all(axis=0))):
        return complete
    evenly, numbers = np.linspace(0, len(complete) - 1, _CHECKS).astype(int), numbers[:, complete]
    return complete[np.unique([*evenly, *numbers.argmin(axis=1), *numbers.argmax(axis=1)])]


def as_on_grid(distribution: Distribution) -> Distribution:
    """Averaged rows as a grid sees them, with even their negligible variances. A check must allow for those."""
    if not isinstance(distribution, IntegratedDistribution):
        return distribution
    return FullyIntegrated(distribution.family, distribution.params, distribution.variances | distribution.covariances)


def on_grid(
    function: Function,
    allowance: Allowance,
    distribution: Distribution,
    others: Iterable[Distribution] = (),
    slopes: bool = False,
    saved: float = 1.0,
) -> Function:
    """An `interpolant` of any smooth function. `saved` is as in `most_nodes`."""
    if not (most := most_nodes(distribution, slopes, saved)) or not len(telling := telling_rows(distribution)):
        return function
    family, (keys, numbers) = distribution.family, _numbers(distribution)
    every = [numbers[:, telling], *(own for same, own in map(_numbers, others) if same == keys)]
    low, high = np.nanmin(np.hstack(every), axis=1), np.nanmax(np.hstack(every), axis=1)
    # A grid needs a variable, even if the rows are all alike.
    low, high = _widened(family, low, high) if slopes or (low == high).all() else (low, high)
    varies, centre, half, shape = high > low, (low + high) / 2, (high - low) / 2, ()
    if not varies.any() or most < min(_NODES * varies.sum() ** 2, _ENOUGH_NODES):
        return function

    def exact(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        nonlocal shape
        points = np.tile(centre[:, None], x.shape[1])
        points[varies] += half[varies, None] * x
        made = _distribution(family, keys, points)
        values = np.asarray(function(made))
        shape, values = values.shape[:-1], values.reshape(-1, x.shape[1])
        return values, allowance(made, values)

    def scaled(points: np.ndarray) -> np.ndarray:
        return (points - centre[:, None])[varies] / half[varies, None]

    checks = scaled(numbers[:, telling])

    def levelled(x: np.ndarray) -> Any:
        return tuple(part / np.exp(growth @ x) for part in exact(x))

    try:
        with np.errstate(all="ignore"):
            values, allowed = exact(checks)
            if not np.isfinite(values).all():
                return function
            # The spread may grow manyfold across the box. Dividing by most of that makes the errors even.
            predictors = (checks.T - checks.mean(axis=1)) * (np.flatnonzero(varies) < len(family.links))
            growth = np.linalg.lstsq(predictors, np.nan_to_num(np.log(allowed)).T, _FLAT)[0].T
            polynomial = interpolate(levelled, varies.sum(), most)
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
    spreads = {key: np.maximum(own, -1.0 * isinstance(key, tuple)) for key, own in zip(keys, numbers[len(params) :])}
    for a, b in (key for key in keys if isinstance(key, tuple)):
        spreads[a, b] = spreads[a, b] * np.sqrt(spreads.get(a, 0.0) * spreads.get(b, 0.0))
    return FullyIntegrated(family, params, spreads) if spreads else Distribution(family, params)


@np.errstate(all="ignore")
def _widened(family: Family, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box with a margin, which goes at most half way to the end of any number's range."""
    margin, least, most = _MARGIN * np.fmax(np.abs(low), np.abs(high)), np.zeros(len(low)), np.full(len(low), np.inf)
    for k, (name, link) in enumerate(family.links.items()):
        margin[k] = _MARGIN if is_pure(family, name) else margin[k]
        ends = np.sort(link.link(np.array(family.reach(name))))
        least[k], most[k] = ends if ends[0] < ends[1] else (-np.inf, np.inf)
    return np.fmax(low - margin, (low + least) / 2), np.fmin(high + margin, (high + most) / 2)
