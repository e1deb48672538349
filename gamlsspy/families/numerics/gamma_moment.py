"""log E (1 + t G)^y, where G is gamma with mean 1 and variance sigma: the core of the Delaporte probabilities."""

from functools import partial

import numpy as np
from numpy.polynomial import hermite_e

from ...autodiff import NUMERIC, is_traced, primitive
from ..special.jets import traced_jet
from ..special.smooth import LOG_SQRT_2PI, expm1_remainder, stirling_error
from ..types import Array, Pair
from .quadrature import log_integral
from .rows import in_blocks

#: The recurrence takes y steps. It is the quickest way up to the first of these, and beats panels up to the second.
_ALWAYS_RECUR, _RECUR = 60, 300
#: If the odd and the even nodes of a rule agree to this share, the error is about its square.
_SETTLED = 1e-8
#: The nodes are spaced as for a peak of at most this width.
_WIDEST = 0.36
#: With a sigma above this, exp(d) - 1 - d needs no care for a small d: the error over sigma stays under 1e-14.
_PLAIN_SIGMA = 1e-2


def _hermite(size: int) -> Pair:
    nodes, weights = hermite_e.hermegauss(size)
    return nodes, weights * np.exp(0.5 * nodes * nodes)


def _stretched(v: Array) -> Pair:
    """The trapezium rule, with its nodes spread out on the left, where a wide peak falls slowly."""
    return v - np.exp(-2.0 - v / 3.0), (v[1] - v[0]) * (1.0 + np.exp(-2.0 - v / 3.0) / 3.0)


#: Over log G the integrand has one peak. Each rule has its nodes, in widths of that peak, and its weights. It gives
#: 14 digits up to the width that comes first. A rule for any width must show that it has settled.
_RULES = (
    (0.01, *_hermite(12)),
    (0.045, *_hermite(20)),
    (0.11, np.arange(-16, 14) * 0.68, np.full(30, 0.68)),
    (np.inf, *_stretched(np.arange(-60, 34) * 0.33)),
    (np.inf, *_stretched(np.arange(-136, 64) * 0.2)),
)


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


def _constant(log_sigma: Array) -> Array:
    """The term of the log of the integrand that depends on sigma alone."""
    return -0.5 * log_sigma - LOG_SQRT_2PI - stirling_error(np.exp(log_sigma))


def _at_peak(y: Array, t: Array, sigma: Array, excess: Array) -> Pair:
    """The other two terms at the peak: that of the power, and minus that of the gamma density."""
    s = np.log1p(excess)
    return y * np.log1p(t * (1.0 + excess)), s * s * expm1_remainder(s) / sigma


def _from_peak(d: Array, y: Array, t: Array, sigma: Array, excess: Array) -> tuple[Array, Array, Array]:
    """A distance ``d`` from the peak: the change in the log of the integrand, in its second term, and in 1 + t G."""
    rise, odds = np.expm1(d), t * (1.0 + excess)
    loss = rise - d if sigma.min(initial=1.0) > _PLAIN_SIGMA else d * d * expm1_remainder(d)
    loss += excess * rise
    loss *= 1.0 / sigma
    rise *= odds / (1.0 + odds)
    return y * np.log1p(rise) - loss, loss, rise


def _sums(nodes: Array, weights: Array, checked: bool, derivatives: bool, *columns: Array) -> Array:
    """Each row's area, NaN if the rule is ``checked`` and has not settled; then the means that derivatives need."""
    fall, loss, rise = _from_peak(nodes[:, None] * columns[0], *columns[1:])
    f = np.exp(fall, out=fall)
    found = [area := weights @ f]
    if checked:
        odd, ends = weights[1::2] @ f[1::2], weights[0] * f[0] + weights[-1] * f[-1]
        area[~((np.abs(area - 2.0 * odd) < _SETTLED * area) & (ends < _SETTLED**2 * area))] = np.nan
    if derivatives:
        gain = rise / (1.0 + rise)
        with_gain, with_loss = f * gain, f * loss
        products = (with_gain, with_loss, with_gain * gain, with_gain * loss, with_loss * loss)
        found += [weights @ product / area for product in products]
    return np.array(found).T


def _by_rule(y: Array, t: Array, sigma: Array, derivatives: bool) -> Array:
    """The log of the integral without `_constant`, and then if asked the rest of its `Jet`. NaN if not settled.

    With the integrand as a density, the derivatives are means and covariances of those of its log.
    """
    excess, width = _peak(y, t, sigma)
    unit, sums = np.minimum(width, _WIDEST), np.full((y.size, 6 if derivatives else 1), np.nan)
    for widest, nodes, weights in _RULES:
        if (rows := np.flatnonzero(np.isnan(sums[:, 0]) & (width < widest))).size:
            rule = partial(_sums, nodes, weights, widest == np.inf, derivatives)
            sums[rows] = in_blocks(rule, nodes.size, *(column[rows] for column in (unit, y, t, sigma, excess)))
    power, loss = _at_peak(y, t, sigma, excess)
    value = power - loss + np.log(sums[:, 0] * unit)
    if not derivatives:
        return value
    # The slope of the log of the integrand in log t is y q, where q = t G / (1 + t G) = share + rest * gain.
    g, b, gg, gb, bb = sums[:, 1:].T
    rest = 1.0 / (1.0 + t * (1.0 + excess))
    share, size = t * (1.0 + excess) * rest, y * rest
    bend = size * (share + (rest - share) * g - rest * gg + size * (gg - g * g))
    return np.array([value, y * share + size * g, loss + b, bend, size * (gb - g * b), bb - b * b - loss - b])


def _by_panels(y: Array, t: Array, sigma: Array) -> Array:
    excess, width = _peak(y, t, sigma)
    width, columns = np.minimum(width, 1.0), np.array([y, t, sigma, excess])[..., None]

    def side(unit: Array, reach: Array) -> Array:
        def integrand(v: Array, rows: Array) -> Array:
            return _from_peak(unit[rows, None] * np.sinh(v), *columns[:, rows])[0] + np.log(np.cosh(v))

        length = np.arcsinh(reach / np.abs(unit))
        return np.log(np.abs(unit)) + log_integral(integrand, length, 1e-15 * np.sqrt(y), np.zeros(y.shape, dtype=bool))

    # Further to the left than this, the integrand is a power of G to the last digit.
    reach = 40.0 + np.log1p((1.0 + excess) * (y * t + 1.0 / sigma))
    beyond = y * -np.log1p(t * (1.0 + excess)) + (1.0 + excess - reach) / sigma + np.log(sigma)
    total = np.logaddexp.reduce([side(-3.0 * width, reach), side(3.0 * width, np.full(y.shape, 200.0)), beyond])
    return np.subtract(*_at_peak(y, t, sigma, excess)) + total


def _usable(y: Array, log_t: Array, log_sigma: Array) -> tuple[Array, Array, Array, Array]:
    """y, t and sigma in one shape, and the rows in which floats hold them well."""
    y, t, sigma = np.broadcast_arrays(y, np.exp(log_t), np.exp(log_sigma))
    return y, t, sigma, (t > 0) & (t < 1e100) & (sigma > 0) & (sigma < 1e50)


def _slope(y: Array, log_t: Array, log_sigma: Array) -> Array:
    previous = _log_moment(np.maximum(y - 1.0, 0.0), log_t, log_sigma)
    return -y * np.expm1(previous - _log_moment(y, log_t, log_sigma))


@primitive(None, _slope, NUMERIC)
def _log_moment(y: Array, log_t: Array, log_sigma: Array) -> Array:
    y, t, sigma, usable = _usable(y, log_t, log_sigma)
    value, whole = np.full(y.shape, np.nan), usable & (y == np.floor(y))
    if (rows := usable & ~(whole & (y <= _ALWAYS_RECUR))).any():
        value[rows] = _by_rule(y[rows], t[rows], sigma[rows], False) + _constant(np.log(sigma[rows]))
    if (rows := np.isnan(value) & whole & (y <= _RECUR)).any():
        value[rows] = _by_recurrence(y[rows], t[rows], sigma[rows])
    if (rows := np.isnan(value) & usable).any():
        value[rows] = _by_panels(y[rows], t[rows], sigma[rows]) + _constant(np.log(sigma[rows]))
    return value


def _jet(log_t: Array, log_sigma: Array, y: Array) -> Array:
    """The `Jet` of large counts, without `_constant`; NaN in other rows."""
    y, t, sigma, usable = _usable(y, log_t, log_sigma)
    found = np.full((6, *y.shape), np.nan)
    if (rows := usable & (y > _ALWAYS_RECUR)).any():
        found[:, rows] = _by_rule(y[rows], t[rows], sigma[rows], True)
    return found


def log_gamma_moment(y: Array, log_t: Array, log_sigma: Array) -> Array:
    """log E (1 + t G)^y for any y >= 0. It is linear in the two logs at their limits. Traceable."""
    if not is_traced(y, log_t, log_sigma):
        return _log_moment(y, log_t, log_sigma)
    # For a large count, differences would lose most of their digits.
    large = traced_jet(_jet, lambda *_: 1.0, log_t, log_sigma, y)
    other = np.isnan(large)
    return np.where(other, _log_moment(np.where(other, y, 0.0), log_t, log_sigma), large + _constant(log_sigma))
