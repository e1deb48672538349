"""The Bessel function K and its derivatives in both arguments, from one integral.

K_v(x) is half the integral of exp(v u - x cosh u) over the real line. With that integrand as a density, the
derivatives of log K are the means and covariances of u and x cosh u. The integrand dies away so fast that the
trapezium rule gives them all to rounding error, from a few dozen points.
"""

import functools

import numpy as np

from ..types import Array

#: The integrand is followed until its log has fallen by this much.
_FALL = 40.0
#: The most points that a row can need, which is at order 0 and the least positive x.
_MOST_POINTS = 6400
#: Rows times points at a time, so that the work stays in the processor's cache.
_CELLS = 16384


@functools.lru_cache(maxsize=256)
def _powers(count: int) -> Array:
    """The powers 0, 1 and 2 of so many equally spaced points from 0 to 1."""
    return np.linspace(0.0, 1.0, count) ** np.arange(3)[:, None]


def _sums(need: Array, start: Array, length: Array, order: Array, gap: Array) -> Array:
    """The rule's area, and the means of s, s^2, b, b s and b^2, with at least ``need`` points in each row.

    u lies ``start + length * s`` beyond the integrand's peak, and b is the rise of x cosh u from the peak.
    """
    count = int(np.fmin(np.fmax.reduce(need, initial=0.0), _MOST_POINTS)) + 2
    if need.size * count > 2 * _CELLS:
        found, waiting = np.empty((6, need.size)), np.argsort(need)[::-1]
        while waiting.size:
            size = int(_CELLS / (np.fmin(need[waiting[0]], _MOST_POINTS) + 2))
            rows, waiting = waiting[:size], waiting[size:]
            found[:, rows] = _sums(*(column[rows] for column in (need, start, length, order, gap)))
        return found
    powers = _powers(count)
    d = powers[1, :, None] * length
    d += start
    b = np.sinh(0.5 * d)
    b *= b * (2.0 * gap)
    b += order * np.expm1(d)
    d *= order
    d -= b
    weights = np.exp(d, out=d)
    weighted = weights * b
    b *= weighted
    found = np.concatenate([powers @ weights, powers[:2] @ weighted, powers[:1] @ b])
    found[1:] /= found[0]
    found[0] *= length / (count - 1)
    return found


def log_bessel_jet(signed: Array, log_x: Array) -> list[Array]:
    """`log_bessel` with its first and second derivatives, in the order of a `Jet`."""
    order, x, sign = np.abs(signed), np.exp(log_x), np.sign(signed)
    radius = np.hypot(order, x)
    # The radius less each of its sides, without cancellation.
    gap, excess = x * (x / (radius + order)), order * (order / (radius + x))
    reach = 0.5 * _FALL / radius
    left = np.minimum(reach + np.sqrt(reach * (reach + 4.0)), 2.0 * np.arcsinh(np.sqrt(0.5 * _FALL / gap)))
    length = left + 2.0 * np.arcsinh(np.sqrt(reach))
    # The rule's error is the integrand's Fourier transform at its own frequency. At this one it is under 1e-16.
    need = length * np.sqrt(2.0 * radius + 17.0)
    flat = [column.ravel() for column in (need, -left, length, order + 0.0 * x, gap)]
    area, s, ss, b, bs, bb = _sums(*flat).reshape(6, *radius.shape)
    peak, rise = np.arcsinh(order / x), excess + b
    return [
        order * peak - excess + np.log(area * np.sqrt(x / (2.0 * np.pi))),
        sign * (peak - left + length * s),
        0.5 - rise,
        length * length * (ss - s * s),
        sign * length * (b * s - bs),
        bb - b * b - rise,
    ]


def order_scale(order: Array, log_x: Array) -> Array:
    """The change in the order over which the function bends. It is shorter where x is tiny."""
    return np.abs(order) + 1.0 / (1.0 + np.maximum(-log_x, 0.0))
