"""Means and quantiles of many rows' averaged distributions, from those of a few.

Averaging over random effects makes each row dear. But the rows differ only in a few numbers, which are their predictors
and the variances and correlations of those, and the answer is a smooth function of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from ..families import Distribution, Family, IntegratedDistribution
from ..families.averaging.integrated import FullyIntegrated
from ..families.numerics.axis import Axis
from ..linalg.sparse_grid import interpolate
from ..model.asymmetry import is_pure
from ..threads import ROW_BLOCK, slices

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
#: In d variables it takes about `_NODES` d^2 nodes. It is not tried with fewer, unless it may have `_ENOUGH_NODES`.
_NODES, _ENOUGH_NODES = 8, 500
#: Slopes and bands take a function at about this many points beside each row.
_POINTS_FOR_SLOPES = 16
#: A grid is checked on this many rows besides the extreme ones. The errors of several terms may add up there.
_CHECKS, _ADDED_UP = 16, 4
#: A direction in which the rows vary by under this share of the widest says nothing of how the spread grows.
_FLAT = 0.05
#: For slopes, each number's range is widened by this much, or by this share if it has units. That is far beyond the
#: steps of a difference, and far above the noise of the averages.
_MARGIN = 0.02
#: The standard responses for the CRPS, in the arcsinh of their sds from the middle. A spline through them errs by
#: about 1e-4, and few responses lie beyond their 14 sds.
_RESPONSES = 0.15 * np.arange(-22, 23)


def is_averaged(distribution: Distribution) -> bool:
    """Whether each row is a numerical average."""
    return isinstance(distribution, IntegratedDistribution) and not distribution.has_closed_form


def interpolant(
    function: Function,
    distribution: Distribution,
    others: Iterable[Distribution] = (),
    slopes: bool = False,
    is_dear: bool = False,
) -> Function:
    """A quicker function for these distributions and any between them, or else `function` itself.

    It must be smooth, treat all rows alike, and give (..., rows) values in the response's units. Differences of the
    result are good only if it was made for `slopes`. Unless the function `is_dear`, only many averages get a grid.
    """
    if not (is_averaged(distribution) or (is_dear and type(distribution) is Distribution)):
        return function
    if not is_dear and next(iter(distribution.params.values())).size < _MANY_ROWS:
        return function
    return on_grid(function, _in_response_units, distribution, others, slopes)


def on_rows(function: Function, distribution: Distribution, is_dear: bool = False) -> np.ndarray:
    """``function(distribution)``, by way of its `interpolant`."""
    return interpolant(function, distribution, is_dear=is_dear)(distribution)


@np.errstate(all="ignore")
def crps(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """Each row's CRPS. For continuous averages, it is read from a spline through its log at some standard responses."""
    family = distribution.family
    if family.kind != "continuous" or not is_averaged(distribution):
        return distribution.crps(y)
    axis = Axis(family.support.low, family.support.high)

    def frame(own: Distribution) -> tuple[np.ndarray, np.ndarray]:
        low, high = map(axis.forward, _bulk(own))
        return (low + high) / 2, (high - low) / 2

    def exact(own: Distribution) -> np.ndarray:
        centre, half = frame(own)
        return np.log(own.crps(axis.inverse(centre + half * np.sinh(_RESPONSES)[:, None])))

    quick = on_grid(exact, lambda _, values: _TOLERANCE + 0 * values, distribution, (), False, 1 / len(_RESPONSES))
    if quick is exact:
        return distribution.crps(y)
    centre, half = frame(distribution)
    places, found = np.arcsinh((axis.forward(y) - centre) / half), np.empty(len(y))
    weights = CubicSpline(_RESPONSES, np.eye(len(_RESPONSES)), extrapolate=False)
    for rows in slices(0, len(y), ROW_BLOCK):
        found[rows] = np.exp(np.vecdot(weights(places[rows]), quick(distribution.take(rows)).T))
    if (beyond := np.isnan(found)).any():
        found[beyond] = distribution.take(beyond).crps(y[beyond])
    return found


def _bulk(distribution: Distribution) -> tuple[np.ndarray, np.ndarray]:
    """About one sd on each side of the middle, without any averaging."""
    return Distribution(distribution.family, distribution.params).interval(0.68)


def _in_response_units(distribution: Distribution, values: np.ndarray) -> np.ndarray:
    support, (low, high) = distribution.family.support, _bulk(distribution)
    distance = np.minimum(np.abs(values - (low + high) / 2), np.abs(values))
    room = np.minimum(np.abs(values - support.low), np.abs(support.high - values))
    tolerance = _TOLERANCE if isinstance(distribution, IntegratedDistribution) else _PLAIN_TOLERANCE
    return tolerance * np.minimum(np.maximum((high - low) / 2, distance), room)


def most_nodes(distribution: Distribution, slopes: bool, saved: float = 1.0) -> int:
    """The nodes that a grid may have, if each row saves the work of so many; 0 if none is worth starting."""
    rows = next(iter(distribution.params.values())).size
    work = _SHARE * rows * (_POINTS_FOR_SLOPES if slopes else 1)
    if work * max(saved, 1.0) < _LEAST_WORK or distribution.family.row_data:
        return 0
    return min(int(work * saved), _MOST_NODES)


def telling_rows(distribution: Distribution) -> np.ndarray:
    """The positions of the complete rows on which to check an interpolant: the extreme ones, and some others."""
    numbers = _numbers(distribution)[1]
    if not len(complete := np.flatnonzero(np.isfinite(numbers).all(axis=0))):
        return complete
    evenly, numbers = np.linspace(0, len(complete) - 1, _CHECKS).astype(int), numbers[:, complete]
    return complete[np.unique([*evenly, *numbers.argmin(axis=1), *numbers.argmax(axis=1)])]


def on_grid(
    function: Function,
    allowance: Allowance,
    distribution: Distribution,
    others: Iterable[Distribution],
    slopes: bool,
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
