"""log E (1 + t G)^y, where G is gamma with mean 1 and variance sigma: the core of the Delaporte probabilities."""

import numpy as np

from ...autodiff import NUMERIC, primitive
from ..special.smooth import LOG_SQRT_2PI, expm1_remainder, stirling_error
from ..types import Array, Pair
from .quadrature import log_integral

#: The recurrence takes y steps. It is the quickest way up to the first of these, and beats panels up to the second.
_ALWAYS_RECUR, _RECUR = 60, 300
#: Over log G the integrand has one peak. If its width is below this, the nodes that follow give 14 digits.
_SHARP, _NODES = 0.11, np.arange(-16, 14) * 0.68
#: The nodes for a wider peak. If the odd and the even ones agree to this share, the error is about its square.
_STRETCHED, _SETTLED = np.arange(-62, 32) * 0.4, 1e-8


def _by_recurrence(y: Array, t: Array, sigma: Array) -> Array:
    order = np.argsort(-y)
    y, t, step = y[order], t[order], (sigma * t)[order]
    total, growth = np.zeros(y.shape), np.zeros(y.shape)
    # The ratio of successive moments, less one, obeys a recurrence whose terms are all positive.
    for k, rows in enumerate(np.searchsorted(-y, -np.arange(y.max(initial=0.0)))):
        growth = t[:rows] + k * step[:rows] * growth[:rows] / (1.0 + growth[:rows])
        total[:rows] += np.log1p(growth)
    total[order] = total.copy()
    return total


def _peak(y: Array, t: Array, sigma: Array) -> Pair:
    """G - 1 at the peak of the integrand over log G, and the width of that peak."""
    c = y * t * sigma
    linear = 1.0 + t - c
    root = np.hypot(linear, 2.0 * np.sqrt(t) * np.sqrt(c))
    excess = np.where(linear > 0, 2.0 * c / (linear + root), (root - linear) / (2.0 * t))
    return excess, np.sqrt(sigma / (1.0 + excess - excess / (1.0 + t * (1.0 + excess))))


def _log_height(y: Array, t: Array, sigma: Array, excess: Array) -> Array:
    """The log of the integrand at its peak."""
    s = np.log1p(excess)
    constant = -0.5 * np.log(sigma) - LOG_SQRT_2PI - stirling_error(sigma)
    return constant + y * np.log1p(t * (1.0 + excess)) - s * s * expm1_remainder(s) / sigma


def _log_fall(d: Array, y: Array, t: Array, sigma: Array, excess: Array) -> Array:
    """The log of the integrand a distance ``d`` from its peak, less that at the peak."""
    rise, odds = np.expm1(d), t * (1.0 + excess)
    return y * np.log1p(odds / (1.0 + odds) * rise) - (excess * rise + d * d * expm1_remainder(d)) / sigma


def _by_trapezia(y: Array, t: Array, sigma: Array) -> Array:
    excess, width = _peak(y, t, sigma)
    area = sum(np.exp(_log_fall(node * width, y, t, sigma, excess)) for node in _NODES)
    return _log_height(y, t, sigma, excess) + np.log(area * width * (_NODES[1] - _NODES[0]))


def _by_stretched_trapezia(y: Array, t: Array, sigma: Array) -> Array:
    """For a wider peak, whose left side falls slowly. Panels take over where the rule has not settled."""
    excess, width = _peak(y, t, sigma)
    halves, width = np.zeros((2, y.size)), np.minimum(width, 0.36)
    for k, v in enumerate(_STRETCHED):
        height = np.exp(_log_fall((v - np.exp(-2.0 - v / 3.0)) * width, y, t, sigma, excess))
        halves[k % 2] += (term := height * (1.0 + np.exp(-2.0 - v / 3.0) / 3.0))
        if k == 0:
            first = term
    area = halves.sum(axis=0)
    value = _log_height(y, t, sigma, excess) + np.log(area * width * (_STRETCHED[1] - _STRETCHED[0]))
    settled = (np.abs(halves[0] - halves[1]) < _SETTLED * area) & (first + term < _SETTLED**2 * area)
    if (rows := ~settled).any():
        value[rows] = _by_panels(y[rows], t[rows], sigma[rows])
    return value


def _by_panels(y: Array, t: Array, sigma: Array) -> Array:
    excess, width = _peak(y, t, sigma)
    width, columns = np.minimum(width, 1.0), np.array([y, t, sigma, excess])[..., None]

    def side(unit: Array, reach: Array) -> Array:
        def integrand(v: Array, rows: Array) -> Array:
            return _log_fall(unit[rows, None] * np.sinh(v), *columns[:, rows]) + np.log(np.cosh(v))

        length = np.arcsinh(reach / np.abs(unit))
        return np.log(np.abs(unit)) + log_integral(integrand, length, 1e-15 * np.sqrt(y), np.zeros(y.shape, dtype=bool))

    # Further to the left than this, the integrand is a power of G to the last digit.
    reach = 40.0 + np.log1p((1.0 + excess) * (y * t + 1.0 / sigma))
    beyond = y * -np.log1p(t * (1.0 + excess)) + (1.0 + excess - reach) / sigma + np.log(sigma)
    total = np.logaddexp.reduce([side(-3.0 * width, reach), side(3.0 * width, np.full(y.shape, 200.0)), beyond])
    return _log_height(y, t, sigma, excess) + total


def _slope(y: Array, log_t: Array, log_sigma: Array) -> Array:
    previous = log_gamma_moment(np.maximum(y - 1.0, 0.0), log_t, log_sigma)
    return -y * np.expm1(previous - log_gamma_moment(y, log_t, log_sigma))


@primitive(None, _slope, NUMERIC)
def log_gamma_moment(y: Array, log_t: Array, log_sigma: Array) -> Array:
    """log E (1 + t G)^y for any y >= 0. It is linear in the two logs at their limits."""
    y, t, sigma = np.broadcast_arrays(y, np.exp(log_t), np.exp(log_sigma))
    usable = (t > 0) & (t < 1e100) & (sigma > 0) & (sigma < 1e50)
    whole = usable & (y == np.floor(y))
    sharp = usable & ~(whole & (y <= _ALWAYS_RECUR))
    if sharp.any():
        sharp = sharp & (_peak(y, t, sigma)[1] < _SHARP)
    recur = whole & ~sharp & (y <= _RECUR)
    value = np.full(y.shape, np.nan)
    for rows, method in (
        (recur, _by_recurrence),
        (sharp, _by_trapezia),
        (usable & ~(recur | sharp), _by_stretched_trapezia),
    ):
        if rows.any():
            value[rows] = method(y[rows], t[rows], sigma[rows])
    return value
