"""The Bessel function K and its derivatives in both arguments, from one integral.

K_v(x) is half the integral of exp(v u - x cosh u) over the real line. With that integrand as a density, the
derivatives of log K are the means and covariances of u and x cosh u. The integrand dies away so fast that the
trapezium rule gives them all to rounding error, from a few dozen points.
"""

import functools
from collections.abc import Callable

import numpy as np

from ...autodiff import Orders
from ..types import Array

#: The integrand is followed until its log has fallen by this much.
_FALL = 40.0
#: The most points that a row can need, which is at order 0 and the least positive x.
_MOST_POINTS = 6400
#: Rows times points at a time, so that the work stays in the processor's cache.
_CELLS = 16384
#: Third derivatives are differences of second ones. This step balances their curvature against their rounding.
_STEP = 2.0**-14
_ORDERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))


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


def _low_derivatives(signed: Array, log_x: Array) -> list[Array]:
    """Those of `_ORDERS`."""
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


def log_bessel_derivatives(order: Array, log_x: Array) -> Callable[[Orders], Array]:
    """Any derivative of `log_bessel` at these arguments, given how often each is differentiated."""
    known = dict(zip(_ORDERS, _low_derivatives(order, log_x)))
    sides: dict[bool, list[Callable[[Orders], Array]]] = {}

    def derivative(orders: Orders) -> Array:
        if orders in known:
            return known[orders]
        in_x = orders[1] > 0
        # The function bends over a distance in the order that is shorter where x is tiny.
        step = _STEP if in_x else _STEP * (np.abs(order) + 1.0 / (1.0 + np.maximum(-log_x, 0.0)))
        if in_x not in sides:
            moves = [(order, log_x + h) if in_x else (order + h, log_x) for h in (step, -step)]
            sides[in_x] = [log_bessel_derivatives(*moved) for moved in moves]
        up, down = (side((orders[0] - (not in_x), orders[1] - in_x)) for side in sides[in_x])
        return (up - down) / (2.0 * step)

    return derivative
