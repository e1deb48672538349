"""The modified Bessel function K, on the log scale, for any order and argument."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from ...autodiff import is_traced
from ..ranges import Interval
from ..types import Array
from .bessel_integral import log_bessel_jet, order_scale
from .jets import traced_jet
from .panels import by_panels
from .smooth import LOG_2, horner

#: The shapes nu for which the derivatives of `log_bessel` in its order keep at least eight digits.
ORDERS = Interval(-1e6, 1e6)

_TERMS = 11
_ASYMPTOTIC_FROM = 30.0
#: On this many points the integral is quicker than SciPy.
_MANY = 256


def _debye_table() -> Array:
    """Entry [k - 1, j] multiplies p^(2j) / r^k in the uniform expansion (DLMF 10.41.4 and 10.41.9)."""
    p = Polynomial([0.0, 1.0])
    u, table = Polynomial([1.0]), np.zeros((_TERMS, _TERMS + 1))
    for k in range(1, _TERMS + 1):
        u = p**2 * (1 - p**2) * u.deriv() / 2 + ((1 - 5 * p**2) * u).integ() / 8
        table[k - 1, : k + 1] = (-1) ** k * u.coef[k::2]
    return table


_DEBYE = _debye_table()


def _asymptotic(order: Array, x: Array, radius: Array) -> Array:
    square, series = np.square(order / radius), np.zeros(radius.shape)
    # Term k is below (0.4 / radius)^k, and one that is 1e-18 of the first changes nothing.
    terms = int(min(2.0 + 41.5 / np.log(radius.min() / 0.4), _TERMS))
    for k in range(terms, 0, -1):
        series += horner(square, _DEBYE[k - 1, : k + 1])
        series /= radius
    excess = order * order / (radius + x)
    return order * np.arcsinh(order / x) - excess - 0.5 * np.log1p(excess / x) + np.log1p(series)


def _by_scipy(order: Array, x: Array) -> Array:
    value = np.log(special.kve(order, x))
    overflow = value == np.inf
    if overflow.any():
        value = np.where(overflow, special.gammaln(order) - LOG_2 + order * np.log(2.0 / x) + x, value)
    return value + 0.5 * np.log(x * (2.0 / np.pi))


@by_panels
def _direct(log_x: Array, order: Array) -> Array:
    if np.size(log_x) < _MANY:
        return _by_scipy(order, np.exp(log_x))
    value = log_bessel_jet(order, log_x)[0]
    if (rows := np.isnan(value)).any():
        value[rows] = _by_scipy(np.broadcast_to(order, rows.shape)[rows], np.exp(log_x[rows]))
    return value


def log_bessel(order: Array, log_x: Array) -> Array:
    """log(K_order(x) exp(x) sqrt(2 x / pi)).

    It tends to 0 as x grows, and is linear in log x as x shrinks. Traceable.
    """
    if is_traced(order, log_x):
        return traced_jet(log_bessel_jet, order_scale, order, log_x)
    order, x, log_x = np.broadcast_arrays(np.abs(order), np.exp(log_x), log_x)
    radius = np.sqrt(order * order + x * x)
    if not radius.max(initial=0.0) < np.inf:
        radius = np.hypot(order, x)  # which is several times slower, but does not overflow
    far = radius > _ASYMPTOTIC_FROM
    if not far.any():
        return _direct(log_x, order)
    if far.all():
        return _asymptotic(order, x, radius)
    value = np.empty(x.shape)
    value[far] = _asymptotic(order[far], x[far], radius[far])
    value[~far] = _direct(log_x[~far], order[~far])
    return value


def log_bessel_ratio(order: Array, shift: Array, log_x: Array) -> Array:
    """log(K_(order + shift)(x) / K_order(x))."""
    return log_bessel(order + shift, log_x) - log_bessel(order, log_x)
