"""The mean of a fitted distribution, as predictions and scores use it."""

import numpy as np

from ..families import Distribution, IntegratedDistribution
from ..families.numerics.crps import LEVEL_WEIGHTS, LEVELS, TRIM
from .interpolants import Function, interpolant, on_rows

#: Rows at a time, each with a quantile at every level.
_BLOCK = 16384
#: A tail counts as remote if trimming ten times as much of it moves the mean by less than this share.
_STABLE = 0.01
_TRIMS = (TRIM, 10 * TRIM)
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


def moment_function(function: Function, distribution: Distribution) -> Function:
    """The `interpolant` of a mean or a spread, for slopes. One that is trimmed takes many quantiles, and so is dear."""
    first = distribution.take(slice(1))
    is_trimmed = np.isinf(first.mean() if function is expected_value else first.var()).any()
    return interpolant(function, distribution, slopes=True, is_dear=bool(is_trimmed))


def trimmed_quantiles(distribution: Distribution) -> np.ndarray:
    """For each of the `_TRIMS`, the quantiles at the `LEVELS` with that much of both tails moved in."""
    levels, position = np.unique([np.clip(LEVELS, trim, 1 - trim) for trim in _TRIMS], return_inverse=True)
    return distribution.ppf(levels[:, None])[position.reshape(len(_TRIMS), -1)]


def _trimmed_means(distribution: Distribution) -> np.ndarray:
    """The means with each of the `_TRIMS` of both tails moved in to its quantile."""
    if distribution.family.atoms:  # beside which the quantiles have kinks
        ends = (distribution.interval(1 - 2 * trim) for trim in _TRIMS)
        return np.array([low + distribution.layer_mean(low, high) for low, high in ends])
    found = np.full((len(_TRIMS), next(iter(distribution.params.values())).size), np.nan)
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
        found[:, rows] = LEVEL_WEIGHTS @ trimmed_quantiles(distribution.take(rows))
    return found
