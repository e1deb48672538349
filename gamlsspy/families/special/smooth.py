"""Traceable functions whose values and first two derivatives hold through removable singularities."""

import bisect
from collections.abc import Callable, Sequence
from math import factorial

import numpy as np
from numpy.polynomial import polynomial
from scipy import special

from ...autodiff import NUMERIC, polygamma, primitive
from ..types import Array
from .cases import by_cases
from .octaves import by_octaves

LOG_2 = float(np.log(2.0))
LOG_SQRT_2PI = float(0.5 * np.log(2.0 * np.pi))


#: A term of a power series that is under this share of the first changes nothing.
_NEGLIGIBLE = 2e-17
#: For a smaller step, the gamma functions of `log_rising` would cancel to leave an error over 3e-14.
_SMALL_STEP = 0.02


def horner(x: Array, coefficients: Sequence[float]) -> Array:
    """A polynomial, with its constant coefficient first."""
    value = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        value += coefficient
        value *= x
    value += coefficients[0]
    return value


def _power_series(series: Sequence[float]) -> Callable[[Array, float], Array]:
    """The sum at x of as many terms as matter, given a bound on the size of x. Every other term may be zero."""
    odd = not series[0]
    stride = 1 if series[odd + 1] else 2
    terms = [float(term) for term in series[odd::stride]]
    # Term k + 2 is negligible while x is under entry k.
    limits = [(_NEGLIGIBLE * abs(terms[0] / term)) ** (1.0 / (stride * k)) for k, term in enumerate(terms) if k > 1]

    def total(x: Array, bound: float) -> Array:
        value = horner(x if stride == 1 else x * x, terms[: 2 + bisect.bisect(limits, bound)])
        return value * x if odd else value

    return total


def _near_zero(
    series: Sequence[float], radius: float, *formulas: Callable[[Array], Array], tabulate: bool = False
) -> Callable[[Array], Array]:
    """A primitive that is a power series within ``radius`` of zero and a formula elsewhere.

    ``formulas`` are those of the function and of its successive derivatives. If they are dear, ``tabulate`` them.
    """
    formula, *rest = formulas
    total = _power_series(series)

    def near_and_far(x: Array) -> Array:
        value, near = formula(x), (np.abs(x) < radius).ravel().nonzero()[0]
        if len(near):
            value.put(near, total(x.take(near), radius))
        return value

    anywhere = by_octaves(near_and_far) if tabulate else near_and_far

    def evaluate(x: Array) -> Array:
        x = np.asarray(x, dtype=float)
        if not x.ndim:  # arithmetic on one number is many times quicker without an array around it
            return np.float64(total(float(x), radius)) if abs(float(x)) < radius else formula(x[()])
        # The first number often shows that not all are near.
        if x.size and abs(x.flat[0]) < radius and (bound := np.abs(x).max()) < radius:
            return total(x, bound)
        return anywhere(x)

    slope = _near_zero(list(polynomial.polyder(series)), radius, *rest, tabulate=tabulate) if rest else NUMERIC
    return primitive(slope)(evaluate)


#: (exp(x) - 1) / x
expm1_ratio = _near_zero(
    [1.0 / factorial(k + 1) for k in range(8)],
    0.01,
    lambda x: np.expm1(x) / x,
    lambda x: (np.expm1(x) * (x - 1.0) + x) / (x * x),
    lambda x: (np.expm1(x) * ((x - 2.0) * x + 2.0) + (x - 2.0) * x) / (x * x * x),
)

#: (exp(x) - 1 - x) / x^2
expm1_remainder = _near_zero(
    [1.0 / factorial(k + 2) for k in range(10)],
    0.05,
    lambda x: (np.expm1(x) - x) / (x * x),
    lambda x: (np.expm1(x) * (x - 2.0) + 2.0 * x) / (x * x * x),
    lambda x: (np.expm1(x) * ((x - 4.0) * x + 6.0) + (x - 6.0) * x) / np.square(x * x),
)

#: log(1 + x) / x
log1p_ratio = _near_zero(
    [(-1.0) ** k / (k + 1) for k in range(10)],
    0.01,
    lambda x: np.log1p(x) / x,
    lambda x: (x / (1.0 + x) - np.log1p(x)) / (x * x),
    lambda x: (2.0 * np.log1p(x) - x * (2.0 + 3.0 * x) / np.square(1.0 + x)) / (x * x * x),
)


def _stirling_value(r: Array) -> Array:
    a = 1.0 / r
    return special.gammaln(a) + (a - 0.5) * np.log(r) + a - LOG_SQRT_2PI


def _stirling_slope(r: Array) -> Array:
    a = 1.0 / r
    return -a * a * (special.digamma(a) + np.log(r) + 0.5 * r)


def _stirling_curvature(r: Array) -> Array:
    a = 1.0 / r
    return a * a * a * (a * polygamma(1, a) - 1.0 + 2.0 * (special.digamma(a) + np.log(r)) + 0.5 * r)


#: What Stirling's formula leaves out of log Gamma(1 / r). It is r / 12 near r = 0.
stirling_error = _near_zero(
    [0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188, 0, -691 / 360360, 0, 1 / 156],
    0.08,
    _stirling_value,
    _stirling_slope,
    _stirling_curvature,
    tabulate=True,
)


def _rising_by_stirling(n: Array, step: Array) -> Array:
    x = n * step
    return (
        (n - 0.5) * np.log1p(x) + n * (log1p_ratio(x) - 1.0) + stirling_error(step / (1.0 + x)) - stirling_error(step)
    )


def _rising_by_gammas(n: Array, step: Array) -> Array:
    start = 1.0 / step
    return special.gammaln(start + n) - special.gammaln(start) + n * np.log(step)


#: ``log_rising(n, step)`` is the log of 1 (1 + step) (1 + 2 step) ... with n factors, for any real n. It tends to 0
#: with the step.
log_rising = by_cases(lambda _, step: step < _SMALL_STEP, _rising_by_stirling, _rising_by_gammas, 2)


def log_pochhammer(x: Array, n: Array) -> Array:
    """log Gamma(x + n) - log Gamma(x), without cancellation for large ``x``."""
    return log_rising(n, 1.0 / x) + n * np.log(x)


def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b), without cancellation when one argument is much the larger."""
    small, large = np.where(a < b, a, b), np.where(a < b, b, a)
    return special.gammaln(small) - log_pochhammer(large, small)


def log_beta_ratio(x: Array, a: Array, b: Array) -> Array:
    """log B(x + a, b) - log B(x, b), which is symmetric in ``a`` and ``b``; any argument may be huge."""
    small, large = np.where(a < b, a, b), np.where(a < b, b, a)
    return log_rising(small, 1.0 / x) - log_rising(small, 1.0 / (x + large)) - small * np.log1p(large / x)


def log_choose(n: Array, k: Array) -> Array:
    """log of the binomial coefficient."""
    return special.gammaln(n + 1.0) - special.gammaln(k + 1.0) - special.gammaln(n - k + 1.0)


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return -special.log_expit(-x)


@primitive(lambda x: -np.exp(x - log1m_exp(x)))
def log1m_exp(x: Array) -> Array:
    """log(1 - exp(x)) for x <= 0."""
    x = np.asarray(x)
    value = np.asarray(np.log1p(-np.exp(x)))
    if len(near := np.flatnonzero(x > -LOG_2)):
        value.put(near, np.log(-np.expm1(x.take(near))))
    return value[()]


def abs_power(x: Array, power: Array) -> Array:
    """abs(x) ** power. At x = 0, where derivatives need not exist, it has those of x^2."""
    return np.where(x == 0, x * x, np.exp(power * np.log(np.abs(x))))


def log_mills_series(x: Array) -> Array:
    """log(x Phi(-x) / phi(x)) for x over 30."""
    r = 1.0 / (x * x)
    return np.log1p(-r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r * (1 - 13 * r)))))))
