"""A costly smooth function of two variables, replaced cell by cell with Chebyshev series that are made on demand."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from ...distinct import distinct_rows
from ..types import Array

_NODES = chebyshev.chebpts1(14)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _NODES.size - 1))
#: A cell is a square with this side. Its series is used if the last terms are below the tolerance, which is about
#: the error of a long sum.
_SIDE, _TOLERANCE = 0.5, 1e-12


def tabulated(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """The same function of two finite one-dimensional arrays, with values of order 1, but quick to call again."""

    @lru_cache(maxsize=4096)
    def series(i: float, j: float) -> Array | None:
        u, v = np.meshgrid(_SIDE * (i + 0.5 * _NODES), _SIDE * (j + 0.5 * _NODES), indexing="ij")
        terms = _TO_SERIES @ function(u.ravel(), v.ravel()).reshape(u.shape) @ _TO_SERIES.T
        return terms if np.abs([terms[-1], terms[:, -1]]).max() < _TOLERANCE else None

    def call(u: Array, v: Array) -> Array:
        i, j, value = np.round(u / _SIDE), np.round(v / _SIDE), np.full(u.shape, np.nan)
        across, down = (chebyshev.chebvander(2.0 * (x / _SIDE - at), _NODES.size - 1) for x, at in ((u, i), (v, j)))
        first, cells = distinct_rows([i, j])
        for row, rows in zip(first, np.split(np.argsort(cells), np.cumsum(np.bincount(cells))[:-1])):
            if (terms := series(i[row], j[row])) is not None:
                value[rows] = np.einsum("nk,nk->n", across[rows] @ terms, down[rows])
        if (rest := np.isnan(value)).any():
            value[rest] = function(u[rest], v[rest])
        return value

    return call
