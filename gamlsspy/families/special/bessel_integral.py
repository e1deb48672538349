"""The Bessel function K and its derivatives in both arguments, from one integral.

K_v(x) is half the integral of exp(v u - x cosh u) over the real line. With that integrand as a density, the
derivatives of log K are the means and covariances of u and x cosh u. The integrand dies away so fast that the
trapezium rule gives them all to rounding error, from a few dozen points.

At a distance d from the integrand's peak, x cosh u has risen by gap c + v e, where c = cosh d - 1, e = exp(d) - 1
and gap = hypot(v, x) - v. Rows share their values of d, so the sums are products of matrices.
"""

import numpy as np

from ..types import Array

#: The integrand is followed until its log has fallen by this much.
_FALL = 40.0
#: Further from the peak than this, c^2 would overflow. It takes an x under 1e-75 and an order near 0.
_FURTHEST = 350.0
#: Rows times points at a time, so that the work stays in the processor's cache.
_CELLS = 65536
#: The factors, among (1, d, c, e), of each product whose mean is needed.
_ONE, _OTHER = np.triu_indices(4)


def _sums(columns: Array) -> Array:
    """The rule's integrals of 1, d, c, e, dd, dc, de, cc, ce and ee, for rows in order of their frequency.

    ``columns`` has each row's order and gap, its reach to the left and right, and the points that it needs per unit.
    """
    left, right, frequency = np.fmax.reduce(columns[2:], axis=1, initial=0.0).tolist()
    count, size = int((left + right) * frequency) + 2, columns.shape[1]
    if count * size > _CELLS:
        return np.concatenate([_sums(columns[:, : size // 2]), _sums(columns[:, size // 2 :])], axis=1)
    step = (left + right) / (count - 1)
    d = np.arange(count) * step - left
    half, e = np.sinh(0.5 * d), np.expm1(d)
    c = 2.0 * half * half
    weights = np.array([d - e, -c]).T @ columns[:2]
    factors = np.array([np.ones(count), d, c, e])
    return (step * factors[_ONE] * factors[_OTHER]) @ np.exp(weights, out=weights)


def log_bessel_jet(signed: Array, log_x: Array) -> list[Array]:
    """`log_bessel` with its first and second derivatives, in the order of a `Jet`."""
    order, x, sign = np.abs(signed), np.exp(log_x), np.sign(signed)
    radius = np.hypot(order, x)
    # The radius less each of its sides, without cancellation.
    gap, excess = x * (x / (radius + order)), order * (order / (radius + x))
    reach = 0.5 * _FALL / radius
    left = np.minimum(reach + np.sqrt(reach * (reach + 4.0)), 2.0 * np.arcsinh(np.sqrt(0.5 * _FALL / gap)))
    # The rule's error is the integrand's Fourier transform at the rule's frequency. At this one it is under 1e-16.
    frequency = np.sqrt(2.0 * radius + 17.0)
    columns = np.array([order + 0.0 * x, gap, left, 2.0 * np.arcsinh(np.sqrt(reach)), frequency]).reshape(5, -1)
    columns[:, ~((columns[2] < _FURTHEST) & (columns[4] < np.inf))] = np.nan
    ranks = columns[4].argsort()
    sums = np.empty((len(_ONE), ranks.size))
    sums[:, ranks] = _sums(columns.take(ranks, axis=1))
    sums[1:] /= sums[0]
    area, d, c, e, dd, dc, de, cc, ce, ee = sums.reshape(len(_ONE), *radius.shape)
    peak, rise = np.arcsinh(order / x), gap * c + order * e
    square = gap * (gap * cc + 2.0 * order * ce) + order * order * ee
    return [
        order * peak - excess + np.log(area * np.sqrt(x / (2.0 * np.pi))),
        sign * (peak + d),
        0.5 - excess - rise,
        dd - d * d,
        sign * (rise * d - gap * dc - order * de),
        square - rise * (rise + 1.0) - excess,
    ]


def order_scale(order: Array, log_x: Array) -> Array:
    """The change in the order over which the function bends. It is shorter where x is tiny."""
    return np.abs(order) + 1.0 / (1.0 + np.maximum(-log_x, 0.0))
