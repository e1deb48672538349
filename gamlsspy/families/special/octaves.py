"""A dear function of a positive number, looked up in a table of short polynomials.

SciPy's gamma functions branch and loop for each number, and would make a large gamma fit with covariates in sigma
take half as long again. The leading bits of a float say
which piece of the table it lies in, so the pieces are equal within each doubling of the number.
"""

import functools
from collections.abc import Callable

import numpy as np

from ..types import Array

#: With 2^7 pieces to a doubling, six terms follow a power or a logarithm to rounding error.
_BITS, _TERMS = 7, 6
#: Where in a piece the function is matched: near Chebyshev's points, at fractions that floats hold exactly.
_NODES = np.array([0, 3, 11, 21, 29, 32]) / 32.0
_LOW, _HIGH = 2.0**-16, 2.0**20
#: With fewer numbers than this, the table's two dozen array operations take longer than the function.
_LEAST_SIZE = 800

#: The bits of a float that vary within a piece, and the number of the first piece.
_SHIFT = 52 - _BITS
_FIRST, _END = np.array([_LOW, _HIGH]).view(np.int64) >> _SHIFT


def by_octaves(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The same function, quicker on many numbers. It must be smooth on the scale of its argument."""

    @functools.cache
    def table() -> Array:
        """Entry [k, piece] multiplies the power k of the distance from the start of the piece."""
        edges = (np.arange(_FIRST, _END + 1) << _SHIFT).view(float)
        width = np.diff(edges)
        values = function(edges[:-1] + width * _NODES[:, None])
        terms = np.linalg.solve(np.vander(_NODES, increasing=True), values - values[0])
        terms[0] = values[0]
        return terms / width ** np.arange(_TERMS)[:, None]

    def call(x: Array) -> Array:
        if getattr(x, "size", 1) < _LEAST_SIZE or x.dtype != float:
            return function(x)
        bits = x.view(np.int64) >> _SHIFT
        distance = x - (bits << _SHIFT).view(float)
        bits -= _FIRST
        value = table()[-1].take(bits, mode="clip")
        for terms in table()[-2::-1]:
            value *= distance
            value += terms.take(bits, mode="clip")
        if (outside := bits.view(np.uint64) >= int(_END - _FIRST)).any():
            value[outside] = function(x[outside])
        return value

    return call
