"""Chebyshev interpolation in one variable or two (Trefethen 2013, Approximation Theory and Approximation Practice).

A smooth function's Chebyshev coefficients fall quickly, and the last ones are about the error of its interpolant. So a
dear function can be replaced by its values at a few points, with a check that nothing was lost.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft

from ..types import Array

#: Terms under this share of the largest are only rounding error.
_NOISE = 1e-15


def points(count: int) -> Array:
    """Chebyshev's points of the first kind, from near 1 down to near -1."""
    return chebyshev.chebpts1(count)[::-1]


def coefficients(values: Array, axis: int = 0) -> Array:
    """Those of the series that takes these values at the `points`, which run along an axis."""
    terms = fft.dct(values, axis=axis) / values.shape[axis]
    np.moveaxis(terms, axis, 0)[0] /= 2
    return terms


class Series(NamedTuple):
    """A function on a box, which has a centre and a half-width for each variable. Call it with those variables."""

    box: Sequence[tuple[float, float]]
    terms: Array

    def __call__(self, *variables: Array) -> Array:
        places, terms = [(x - centre) / reach for x, (centre, reach) in zip(variables, self.box)], self.terms
        if len(places) == 1:
            return chebyshev.chebval(places[0], chebyshev.chebtrim(terms, _NOISE * np.abs(terms).max()))
        across, down = (chebyshev.chebvander(place, len(terms) - 1).T for place in places)
        return np.einsum("in,in->n", terms.T @ across, down)


def interpolant(
    function: Callable[..., Array], box: Sequence[tuple[float, float]], count: int, tolerance: float
) -> Series | None:
    """The series through ``count`` points a side; None unless its last two terms are under ``tolerance``.

    That is a share of the function's mean, or of 1 if the mean is smaller.
    """
    grid = np.meshgrid(*(centre + reach * points(count) for centre, reach in box), indexing="ij")
    terms = function(*(x.ravel() for x in grid)).reshape(grid[0].shape)
    for axis in range(len(box)):
        terms = coefficients(terms, axis)
    last = np.abs([terms[-2:], terms.T[-2:]]).max()
    return Series(box, terms) if last < tolerance * max(1.0, abs(terms.flat[0])) else None
