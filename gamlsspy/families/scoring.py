"""The continuous ranked probability score of any family."""

from collections.abc import Callable

import numpy as np

from .core.base import Family
from .kernels.warped import Warped
from .numerics import crps
from .numerics.axis import Axis
from .numerics.rows import take
from .types import Array, Columns, RowFunction

#: Rows at a time. Each takes about a hundred values of the density, and these many stay in the processor's cache.
_BLOCK = 1024


def _flattened(function: Callable[[Array, Columns], Array], params: Columns) -> RowFunction:
    """A function of one-dimensional arrays, as one of a matrix of points and of the rows that they belong to."""
    return lambda x, rows: function(x.ravel(), take(params, np.repeat(rows, x.shape[1]))).reshape(x.shape)


def _swept(family: Family, invert: Callable[[Array, bool, Columns], Array], y: Array, params: Columns) -> Array:
    """The score from densities, laid out about the quantiles that ``invert`` gives. NaN where that fails."""
    support, log_density = family.support, family.densities(params)
    ends = family.practical_bottom(params), family.invert(np.ones(y.size), False, params)
    quantile = _flattened(lambda p, row: invert(p, False, row), params)

    def density(points: Array, rows: Array) -> Array:
        return np.exp(log_density(points, rows))

    if family.kind == "discrete":
        return crps.of_counts(density, quantile, y, ends, support.low)
    return crps.of_density(density, quantile, y, ends, Axis(support.low, support.high), family.atoms)


def _of_block(family: Family, y: Array, params: Columns) -> Array:
    support = family.support
    if (score := family.closed_crps(y, **params)) is not None:
        return np.where(np.isinf(y), np.inf, score)
    quantile = _flattened(lambda p, row: family.invert(p, False, row), params)
    score = np.full(y.size, np.nan)
    if not (isinstance(family, Warped) and family.parts(**params)[2].quick_quantile):
        # A sweep needs only to know roughly where the probability is. If that misleads it, exact quantiles may not.
        score = _swept(family, family.rough_quantile, y, params)
        if family.kind != "continuous" and (rows := np.flatnonzero(np.isnan(score))).size:
            score[rows] = _swept(family, family.invert, y[rows], take(params, rows))
    if (rows := np.flatnonzero(np.isnan(score))).size:
        some, kinks = take(params, rows), []
        for point in (y[rows], *((support.low,) if family.kind == "discrete" else family.atoms)):
            at = np.broadcast_to(point, rows.shape)
            kinks.append(np.exp(family.log_tails_anywhere(at, **some)[0]))
            if family.kind != "continuous":
                kinks.append(np.maximum(kinks[-1] - np.exp(family.log_density_anywhere(at, **some)), 0.0))
        score[rows] = crps.of_quantiles(lambda p: quantile(p, rows), y[rows], kinks)
    return np.where(np.isinf(y), np.inf, score)


def crps_of_rows(family: Family, y: Array, **params: Array) -> Array:
    """The score of each row, for one-dimensional arrays of valid values."""
    blocks = (slice(begin, begin + _BLOCK) for begin in range(0, y.size, _BLOCK))
    return np.concatenate([_of_block(family, y[rows], take(params, rows)) for rows in blocks])
