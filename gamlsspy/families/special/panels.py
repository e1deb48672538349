"""A dear function of one variable on many rows, from its values at a few hundred points.

In a fit with constant shapes, a tail probability or a series is one smooth curve that every row samples. Short
polynomials on equal panels reproduce it to rounding error, at a fraction of the cost.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from ..types import Array

_PANELS, _NODES = 12, 13
#: A panel's polynomial is used if its last two Chebyshev terms are under this share of the function's size, or of 1.
_TOLERANCE = 2e-13
#: With fewer rows than this, the exact values cost no more.
_LEAST_ROWS = 4 * _PANELS * _NODES

_POINTS = chebyshev.chebpts1(_NODES)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, _NODES - 1))
_TO_POWERS = np.array([np.pad(chebyshev.cheb2poly([0] * k + [1]), (0, _NODES - 1 - k)) for k in range(_NODES)]).T


def by_panels(function: Callable[..., Array]) -> Callable[..., Array]:
    """Speed up ``function(x, *shapes)`` where the shapes are single numbers. Its absolute error stays near 1e-13."""

    @functools.wraps(function)
    def call(x: Array, *shapes: Array) -> Array:
        if np.ndim(x) != 1 or len(x) < _LEAST_ROWS or any(np.ndim(shape) for shape in shapes):
            return function(x, *shapes)
        low = x.min()
        width = (x.max() - low) / _PANELS
        if not 0 < width < np.inf:
            return function(x, *shapes)
        nodes = low + width * (np.arange(_PANELS) + 0.5 * (_POINTS[:, None] + 1.0))
        series = _TO_SERIES @ function(nodes.ravel(), *shapes).reshape(nodes.shape)
        converged = np.abs(series[-2:]).max(axis=0) < _TOLERANCE * np.maximum(np.abs(series[0]), 1.0)
        place = (x - low) / width
        panel = np.minimum(place.astype(np.intp), _PANELS - 1)
        t, powers = 2.0 * (place - panel) - 1.0, _TO_POWERS @ series
        value = powers[-1].take(panel)
        for coefficients in powers[-2::-1]:
            value *= t
            value += coefficients.take(panel)
        if not converged.all() and (rows := ~converged[panel]).any():
            value[rows] = function(x[rows], *shapes)
        return value

    return call
