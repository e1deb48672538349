"""A costly smooth function of two variables, replaced cell by cell with Chebyshev series that are made on demand."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ...distinct import distinct_rows
from ..types import Array
from .chebyshev import Series, interpolant

#: A cell is a square with this side and so many points along it. Its series is used if the last terms are below the
#: tolerance, which is about the error of a long sum.
_SIDE, _NODES, _TOLERANCE = 0.5, 15, 1e-12


def tabulated(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """The same function of two finite one-dimensional arrays, with values of order 1, but quick to call again."""

    @lru_cache(maxsize=4096)
    def series(i: float, j: float) -> Series | None:
        return interpolant(function, [(_SIDE * i, _SIDE / 2), (_SIDE * j, _SIDE / 2)], _NODES, _TOLERANCE)

    def call(u: Array, v: Array) -> Array:
        i, j, value = np.round(u / _SIDE), np.round(v / _SIDE), np.full(u.shape, np.nan)
        first, cells = distinct_rows([i, j])
        for row, rows in zip(first, np.split(np.argsort(cells), np.cumsum(np.bincount(cells))[:-1])):
            if cell := series(i[row], j[row]):
                value[rows] = cell(u[rows], v[rows])
        if (rest := np.isnan(value)).any():
            value[rest] = function(u[rest], v[rest])
        return value

    return call
