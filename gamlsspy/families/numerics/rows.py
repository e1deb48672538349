"""Row bookkeeping for calculations in which each row has its own parameters."""

from collections.abc import Callable

import numpy as np

from ...distinct import distinct_rows
from ..types import Array, Columns, Pair, RowFunction

#: Points at a time. A dozen arrays of this size fit in the processor's cache.
_CELLS = 16000


def take(params: Columns, rows: Array) -> Columns:
    """The parameters of some rows."""
    return {name: values[rows] for name, values in params.items()}


def in_blocks(function: Callable[..., Array], width: int, *columns: Array) -> Array:
    """``function(*columns)``, which takes ``width`` points for each row, in blocks of rows that stay in the cache."""
    size, step = len(columns[0]), max(_CELLS // max(width, 1), 1)
    if size < 2 * step:
        return function(*columns)
    return np.concatenate([function(*(x[begin : begin + step] for x in columns)) for begin in range(0, size, step)])


def by_row(function: Callable[..., Array], params: Columns) -> RowFunction:
    """``function(points, **params)`` as a function of a matrix of points and of the rows that they belong to."""

    def block(points: Array, rows: Array) -> Array:
        return np.broadcast_to(function(points, **take(params, rows[:, None])), points.shape)

    return lambda points, rows: in_blocks(block, points.shape[1], points, rows)


def once_per_distinct_row(function: Callable[[Columns], Pair], params: Columns) -> Pair:
    """``function(params)``, without repeating the work for rows that are alike."""
    first, kinds = distinct_rows(list(params.values()))
    one, other = function(take(params, first))
    return one[kinds], other[kinds]


def central_moments(centre: Array, left: Pair, right: Pair) -> Pair:
    """Mean and variance from the first two absolute moments about ``centre`` on each side of it."""
    shift = right[0] - left[0]
    second = right[1] + left[1]
    return centre + shift, np.where(np.isinf(second), np.inf, second - shift * shift)
