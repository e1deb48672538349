"""The moments, the expected shortfall and the CRPS of a fitted distribution, as predictions and scores use them."""

from functools import partial
from operator import methodcaller

import numpy as np

from ..families import Distribution, IntegratedDistribution
from ..families.numerics.crps import LEVEL_WEIGHTS, LEVELS, TRIM
from .interpolants import (
    Function,
    absolute,
    count_rows,
    interpolant,
    is_averaged,
    is_slow,
    most_nodes,
    on_rows,
    telling_rows,
)
from .ladders import AtResponses
from .quantiles import quantiles

#: Rows at a time, each with a quantile at every level.
_BLOCK = 16384
#: A tail counts as remote if trimming ten times as much of it moves the mean, or the variance, by less than this share.
_STABLE, _STABLE_VARIANCE = 0.01, 0.05
#: A finite answer may be trimmed too, if that moves it by less than this share.
_UNSEEN = 1e-4
_TRIMS = (TRIM, 10 * TRIM)
_TRIMMED_LEVELS = np.unique([np.clip(LEVELS, trim, 1 - trim) for trim in _TRIMS], return_inverse=True)
#: Points whose probabilities miss 1 by more than this have not resolved the density.
_MISSED = 5e-4


def expected_value(distribution: Distribution) -> np.ndarray:
    """The mean. Where it is infinite only through a tail too remote to be seen, the mean without that tail.

    That is so for a Box-Cox family with a negative nu, the usual fit to growth data.
    """
    mean = np.array(distribution.mean())
    infinite = np.flatnonzero(np.isinf(mean) & (distribution.family.kind != "discrete"))
    for begin in range(0, infinite.size, _BLOCK):
        rows = infinite[begin : begin + _BLOCK]
        wide, narrow = on_rows(_trimmed_means, distribution.take(rows), is_dear=True)
        mean[rows] = np.where(np.abs(wide - narrow) < _STABLE * np.abs(narrow), wide, mean[rows])
    return mean


def spread_of(distribution: Distribution) -> np.ndarray:
    """The standard deviation, without any infinite tail that is too remote to be seen."""
    variance = np.array(distribution.var())
    if (rows := np.isinf(variance) & (distribution.family.kind == "continuous")).any():
        wide, narrow = on_rows(_trimmed_sds, distribution.take(rows), is_dear=True) ** 2
        variance[rows] = np.where(np.abs(wide - narrow) < _STABLE_VARIANCE * narrow, wide, np.inf)
    return np.sqrt(variance)


def moment_function(function: Function, distribution: Distribution) -> Function:
    """The `interpolant` of `expected_value` or `spread_of`, for slopes."""
    some, is_mean = distribution.take(telling_rows(distribution)), function is expected_value
    if not np.isinf(some.mean() if is_mean else some.var()).any():
        return interpolant(function, distribution, slopes=True)

    def trimmed(own: Distribution) -> np.ndarray:
        return (_trimmed_means if is_mean else _trimmed_sds)(own)[0]

    # A moment has a pole where it turns infinite. If the tail that causes it is remote, a grid passes over that.
    followed = trimmed if np.allclose(trimmed(some), function(some), _UNSEEN, 0) else function
    quick = interpolant(followed, distribution, slopes=True, is_dear=True, error=TRIM)
    return function if quick is followed else quick


def crps(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """Each row's CRPS."""
    # Beside atoms a ladder often fails, which only slow rows can afford.
    if not is_averaged(distribution) or (distribution.family.kind == "mixed" and not is_slow(distribution, 1)):
        return distribution.crps(y)
    return AtResponses(lambda own, y: own.crps(y), lambda own, score: absolute(own, score) * score)(distribution, y)


@np.errstate(all="ignore")
def shortfalls(distribution: Distribution, p: np.ndarray, tail: str) -> np.ndarray:
    """The expected shortfall at a column of levels. As in `expected_value`, a remote tail does not make it infinite."""
    distribution.take(slice(0)).expected_shortfall(p, tail)  # which checks the arguments
    found = np.full((len(p), count_rows(distribution)), np.nan)
    may_be_remote = tail == "upper" and distribution.family.kind != "discrete"
    if may_be_remote and (infinite := on_rows(methodcaller("mean"), distribution) == np.inf).any():
        y, wide, narrow = on_rows(partial(_trimmed_shortfalls, p), distribution, is_dear=True, error=TRIM)
        # The exact integral is slow beside such a tail, so it is left to the rows on which trimming shows.
        is_stable = np.abs(wide - narrow) < np.where(infinite, _STABLE, _UNSEEN) * (narrow - y)
        found = np.where(is_stable, wide, np.where(infinite, np.inf, np.nan))
    if (rows := np.isnan(found).any(axis=0)).any():
        found[:, rows] = _whole_shortfalls(distribution.take(rows), p, tail)
    return found


def _whole_shortfalls(distribution: Distribution, p: np.ndarray, tail: str) -> np.ndarray:
    if distribution.family.kind == "continuous":
        return on_rows(methodcaller("expected_shortfall", p, tail), distribution, is_dear=True)
    is_quick = distribution.family.kind == "discrete" and not is_slow(distribution, len(p))
    if is_quick or not most_nodes(distribution, False):
        return distribution.expected_shortfall(p, tail)
    # It has a kink wherever the quantile meets an atom, but the excess over a given response has none.
    y, upper = quantiles(distribution, p), tail == "upper"
    excess = np.exp(AtResponses(lambda own, y: own.log_excess(y, upper), absolute)(distribution, y))
    return y + excess / (1 - p if upper else -p)


def _trimmed_shortfalls(p: np.ndarray, distribution: Distribution) -> np.ndarray:
    """The quantiles; and the upper shortfalls with each of the `_TRIMS` of the tail's own probability moved in."""
    y = distribution.ppf(p)
    above, (levels, position) = distribution.sf(y) if distribution.family.atoms else 1 - p, _TRIMMED_LEVELS
    beyond = distribution.isf(levels[:, None, None] * above)[position.reshape(len(_TRIMS), -1)]
    return np.array([y, *(y + np.tensordot(LEVEL_WEIGHTS, beyond - y, (0, 1)) * above / (1 - p))])


def _trimmed_quantiles(distribution: Distribution) -> np.ndarray:
    """For each of the `_TRIMS`, the quantiles at the `LEVELS` with that much of both tails moved in."""
    levels, position = _TRIMMED_LEVELS
    return distribution.ppf(levels[:, None])[position.reshape(len(_TRIMS), -1)]


def _trimmed_sds(distribution: Distribution) -> np.ndarray:
    y = _trimmed_quantiles(distribution)
    return np.sqrt(LEVEL_WEIGHTS @ (y - (LEVEL_WEIGHTS @ y)[:, None]) ** 2)


def _trimmed_means(distribution: Distribution) -> np.ndarray:
    """The means with each of the `_TRIMS` of both tails moved in to its quantile."""
    if distribution.family.atoms:  # beside which the quantiles have kinks
        ends = (distribution.interval(1 - 2 * trim) for trim in _TRIMS)
        return np.array([low + distribution.layer_mean(low, high) for low, high in ends])
    found = np.full((len(_TRIMS), count_rows(distribution)), np.nan)
    if isinstance(distribution, IntegratedDistribution):  # whose quantiles cost far more than its densities
        y, mass = distribution.as_points()
        rows = np.flatnonzero(np.abs(mass.sum(axis=1) - 1) < _MISSED)
        y, mass = y[rows], mass[rows]
        below, above = mass.cumsum(axis=1), mass[:, ::-1].cumsum(axis=1)[:, ::-1]
        for means, trim in zip(found, _TRIMS):
            low = np.where(below > trim, y, np.inf).min(axis=1, keepdims=True)
            high = np.where(above > trim, y, -np.inf).max(axis=1, keepdims=True)
            means[rows] = (mass * np.clip(y, low, high)).sum(axis=1) / mass.sum(axis=1)
    if (rows := np.flatnonzero(np.isnan(found[0]))).size:
        found[:, rows] = LEVEL_WEIGHTS @ _trimmed_quantiles(distribution.take(rows))
    return found
