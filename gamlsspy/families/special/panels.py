"""A dear function of one variable on many rows, from its values at a few hundred points.

In a fit with constant shapes, a tail probability or a series is one smooth curve that every row samples. Short
polynomials on equal panels reproduce it to rounding error, at a fraction of the cost. Shapes that take a few values, as
at the levels of a factor or at the nodes of an average, give one such curve each.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from ...distinct import as_one, find_repeats
from ..types import Array
from .chebyshev import coefficients, points

_PANELS, _NODES = 12, 13
#: A panel's polynomial is used if its estimated error is under this share of the function's size, or of 1.
_TOLERANCE = 2e-13
#: With fewer rows than this, the exact values cost no more.
_LEAST_ROWS = 4 * _PANELS * _NODES
#: A panel that is narrower than this share of its position has too few floats in it to be judged.
_NARROWEST = 1e-6

_POINTS = points(_NODES)
#: Each panel's polynomial is cut into so many pieces, each with this many terms, since rows pay for every term.
_PIECES, _TERMS = 128, 5


def _pieces() -> tuple[Array, Array]:
    """Entry [j, k, piece] is the coefficient of t^j in T_k, as t crosses a piece from 0 to 1; and the error for T_k."""

    def values(t: Array) -> Array:
        return chebyshev.chebvander(2.0 * (np.arange(_PIECES) + t[:, None]) / _PIECES - 1.0, _NODES - 1)

    t, ends = 0.5 * (points(_TERMS) + 1.0), values(np.array([0.0, 1.0]))
    powers = np.tensordot(np.linalg.inv(np.vander(t, increasing=True)), values(t) - ends[0], 1)
    powers[0] += ends[0]
    errors = np.abs(powers.sum(axis=0) - ends[1]).max(axis=0)
    errors[-2:] = 1.0
    return powers.transpose(0, 2, 1).copy(), errors


_TO_PIECES, _ERRORS = _pieces()


def by_panels(function: Callable[..., Array], core: float | None = None) -> Callable[..., Array]:
    """Speed up ``function(x, *shapes)`` where many rows have the same shapes. Its absolute error stays near 1e-13.

    A function that flattens beyond ``abs(x) = core`` gets panels that widen there: they are equal in arctan(x / core).
    """

    def for_each_shape(*arguments: Array) -> Array:
        x, *shapes = (own.ravel() for own in np.broadcast_arrays(*arguments))
        if (kinds := find_repeats(shapes, x.size, x.size // _LEAST_ROWS)) is None:
            return function(*arguments)
        value, ends = np.empty(x.size), np.bincount(kinds.codes).cumsum()
        for rows in np.split(np.argsort(kinds.codes.astype(np.min_scalar_type(len(ends))), kind="stable"), ends[:-1]):
            value[rows] = call(x[rows], *(shape[rows[0]] for shape in shapes))
        return value.reshape(np.broadcast(*arguments).shape)

    @functools.wraps(function)
    def call(x: Array, *shapes: Array) -> Array:
        if np.size(x) < _LEAST_ROWS or np.broadcast(x, *shapes).shape != x.shape:
            return function(x, *shapes)
        if any(np.ndim(as_one(shape)) for shape in shapes):
            return for_each_shape(x, *shapes)
        shapes = tuple(map(as_one, shapes))
        if np.ndim(x) > 1:
            return call(x.ravel(), *shapes).reshape(x.shape)
        place = np.arctan(x / core) if core else x
        low = place.min()
        width = (place.max() - low) / _PANELS
        if not width and not np.ndim(as_one(x)):
            return np.full(x.shape, function(x[:1], *shapes))
        if not _NARROWEST * abs(low) < width < np.inf:
            return function(x, *shapes)
        nodes = low + width * (np.arange(_PANELS) + 0.5 * (_POINTS[:, None] + 1.0))
        nodes = core * np.tan(nodes) if core else nodes
        series = coefficients(function(nodes.ravel(), *shapes).reshape(nodes.shape))
        converged = _ERRORS @ np.abs(series) < _TOLERANCE * np.maximum(np.abs(series[0]), 1.0)
        t = place - low
        t *= _PIECES / width
        start = np.minimum(np.floor(t), _PANELS * _PIECES - 1.0)
        t -= start
        piece, powers = start.astype(np.intp), series.T @ _TO_PIECES
        value = powers[-1].take(piece)
        for power in powers[-2::-1]:
            value *= t
            value += power.take(piece)
        if not converged.all() and (rows := ~converged[piece // _PIECES]).any():
            # If few panels failed, their rows are likely to span a shorter range, over which new panels can succeed.
            again = 2 * np.count_nonzero(converged) > _PANELS and len(x) > np.count_nonzero(rows)
            value[rows] = (call if again else function)(x[rows], *shapes)
        return value

    return call
