"""Both tails of a distribution on the log scale, for the gamma and beta functions and in general."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ...autodiff import is_traced
from ..types import Array, Pair
from .interpolation import interpolated
from .smooth import LOG_SQRT_2PI, expm1_remainder, log1m_exp, log_beta, stirling_error
from .traceable import traceable_beta, traceable_gamma

_UNDERFLOW = 1e-250
_LOG_TINY = -600.0
#: SciPy's incomplete gamma function stops its series too soon at shapes over about 1e5, from 4.5 standard
#: deviations out. A continued fraction takes over well before that.
_LARGE_SHAPE, _OUTER = 1e4, 4.0
#: An error of the first many ulps is left. Up to the second, a correction to first order leaves less than that.
_FEW_ULPS, _MANY_ULPS = 1e3, 5e9


def from_tail(log_tail: Array, is_lower: Array) -> Pair:
    """Both log tails, given one of them in each row."""
    log_tail = np.minimum(log_tail, 0.0)
    other = log1m_exp(log_tail)
    return np.where(is_lower, log_tail, other), np.where(is_lower, other, log_tail)


def from_smaller(lower: Array, upper: Array) -> Pair:
    """Both log tails, trusting in each row only the smaller; NaN marks one that is not known."""
    if is_traced(lower) and is_traced(upper):
        return lower, upper  # a likelihood does not need the relative accuracy of the log of a tail near one
    is_lower = np.where(np.isnan(upper), lower < -1e-3, (lower < upper) | (np.isnan(lower) & (upper > -1e-3)))
    return from_tail(np.where(is_lower, lower, upper), is_lower)


def score_of_tails(lower: Array, upper: Array) -> Array:
    """The standard normal value that has these log tails."""
    score = special.ndtri_exp(np.minimum(lower, upper))
    return np.where(lower < upper, score, -score)


def swap_where(condition: Array, pair: Pair) -> Pair:
    """The pair, with its members exchanged in the rows where ``condition`` holds."""
    return np.where(condition, pair[1], pair[0]), np.where(condition, pair[0], pair[1])


def log_difference(larger: Array, smaller: Array) -> Array:
    """log(exp(larger) - exp(smaller)); NaN where cancellation would cost more than about five digits."""
    gap = np.where(smaller == -np.inf, -np.inf, smaller - larger)
    return np.where(gap < -1e-5 * np.maximum(1.0, np.minimum(-larger, 1e4)), larger + log1m_exp(gap), np.nan)


def log_probabilities(below: Array, above: Array) -> Pair:
    """The logs of two probabilities that sum to one, of which only the smaller is exact."""
    lower = below < above
    return np.where(lower, np.log(below), np.log1p(-above)), np.where(lower, np.log1p(-below), np.log(above))


def log_mills(x: Array) -> Array:
    """log(Phi(-x) / phi(x)) for x >= 0."""
    return np.log(np.sqrt(np.pi / 2.0) * special.erfcx(x / np.sqrt(2.0)))


def _continued_fraction(first: Array, terms: Callable[[int], Pair]) -> Array:
    """first + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method; each row stops when it has converged."""
    value, c, d = first, first, np.zeros_like(first)
    active = np.isfinite(first)
    for k in range(1, 200):
        a, b = terms(k)
        d = 1.0 / (b + a * d)
        c = b + a / c
        value = np.where(active, value * c * d, value)
        active &= np.abs(c * d - 1.0) > 1e-15
        if not active.any():
            break
    return value


def _log_beta_fraction(a: Array, b: Array, x: Array) -> Array:
    """log of I_x(a, b) a B(a, b) / (x^a (1 - x)^b), for x well below the mean."""

    def odd(m: int) -> Array:
        return -(a + m) / (a + 2 * m) * (a + b + m) / (a + 2 * m + 1) * x

    def even(m: int) -> Array:
        return m / (a + 2 * m - 1) * (b - m) / (a + 2 * m) * x

    return -np.log(_continued_fraction(1.0 + odd(0), lambda m: (-odd(m - 1) * even(m), 1.0 + even(m) + odd(m))))


def log_gamma_front(a: Array, log_ratio: Array) -> Array:
    """log of x^a exp(-x) / Gamma(a), where ``log_ratio`` is log(x / a)."""
    fall = np.where(log_ratio < -1.0, np.expm1(log_ratio) - log_ratio, log_ratio**2 * expm1_remainder(log_ratio))
    return 0.5 * np.log(a) - LOG_SQRT_2PI - stirling_error(1.0 / a) - a * fall


def _log_gamma_far_tail(a: Array, x: Array, log_x: Array, is_lower: Array) -> Array:
    front = log_gamma_front(a, np.where(np.abs(x - a) < 0.5 * a, np.log1p((x - a) / a), log_x - np.log(a)))

    def terms(k: int) -> Pair:
        return np.where(is_lower, k * x, k * (a - k)), np.where(is_lower, a + k - x, x + 2 * k + 1 - a)

    fraction = _continued_fraction(np.where(is_lower, a - x, x + 1 - a), terms)
    return np.where(x == np.inf, -np.inf, front - np.log(fraction))


def _two_sided(lower: Callable[[Array], Array], upper: Callable[[Array], Array], is_lower: Array) -> Pair:
    """A tail that is not close to one, and its side. The functions take a mask; ``is_lower`` is a guess."""
    tail = np.empty(is_lower.shape)
    tail[is_lower], tail[~is_lower] = lower(is_lower), upper(~is_lower)
    wrong = tail > 0.99
    if wrong.any():
        is_lower = np.asarray(is_lower ^ wrong)
        tail[wrong & is_lower], tail[wrong & ~is_lower] = lower(wrong & is_lower), upper(wrong & ~is_lower)
    return tail, is_lower


@traceable_gamma
def gamma_tails(a: Array, x: Array, log_x: Array = None) -> Pair:
    """log P(a, x) and log Q(a, x), the regularised incomplete gamma functions. Give ``log_x`` if x may underflow."""
    a, x, log_x = np.broadcast_arrays(a, x, np.log(x) if log_x is None else log_x)
    far = (a > _LARGE_SHAPE) & (np.square(x - a) > _OUTER**2 * a)
    plain = np.where(far, 0.0, x) if far.any() else x
    tail, is_lower = _two_sided(
        lambda rows: special.gammainc(a[rows], plain[rows]),
        lambda rows: special.gammaincc(a[rows], x[rows]),
        np.asarray(x < np.maximum(a, 1.1)),
    )
    far |= (tail < _UNDERFLOW) | (log_x < _LOG_TINY)
    tail = np.log(tail, out=tail)
    if far.any():
        is_lower = np.asarray(is_lower | (log_x < _LOG_TINY))
        tail[far] = _log_gamma_far_tail(a[far], x[far], log_x[far], is_lower[far])
    return from_tail(tail, is_lower)


def gamma_log_quantile(a: Array, below: Array, above: Array) -> Array:
    """The log of the quantile of a gamma distribution with shape ``a``."""
    return interpolated(_gamma_log_quantile, a, below, above)


def _large_gamma_quantile(a: Array, below: Array) -> Array:
    """A low quantile at a large shape: Wilson and Hilferty's cube, and Newton's steps in the log of the tail."""
    x = a * (1.0 - 1.0 / (9.0 * a) + special.ndtri(below) / (3.0 * np.sqrt(a))) ** 3
    for _ in range(4):
        lower = gamma_tails(a, x)[0]
        x *= np.exp((np.log(below) - lower) * np.exp(lower - log_gamma_front(a, np.log1p((x - a) / a))))
    return x


def _gamma_log_quantile(a: Array, below: Array, above: Array) -> Array:
    lower = below < 0.99
    x = np.empty(a.shape)
    x[lower] = special.gammaincinv(a[lower], below[lower])
    x[~lower] = special.gammainccinv(a[~lower], above[~lower])
    if (rows := (a > _LARGE_SHAPE) & (below > 0) & (below < special.ndtr(-_OUTER))).any():
        x[rows] = _large_gamma_quantile(a[rows], below[rows])
    return np.where(x < 1e-100, (log_probabilities(below, above)[0] + special.gammaln(a + 1.0)) / a, np.log(x))


def beta_upper(a: Array, b: Array, x: Array) -> Array:
    """1 - I_x(a, b) for x up to a half. SciPy's own complement is ten times slower, so it is the last resort."""
    rest = 1.0 - x
    tail = special.betainc(b, a, rest)
    # Rounding 1 - x moves the tail by about this many ulps. The density there says by how much.
    ulps = b + 1.0 / x
    if (rows := np.flatnonzero(ulps > _FEW_ULPS)).size:
        a, b, x, rest = a[rows], b[rows], x[rows], rest[rows]
        density = np.exp((a - 1.0) * np.log(x) + (b - 1.0) * np.log1p(-x) - special.betaln(a, b))
        tail[rows] = np.maximum(tail[rows] + density * ((1.0 - rest) - x), 0.0)  # the tail underflows first
        if (exact := ulps[rows] > _MANY_ULPS).any():
            tail[rows[exact]] = special.betaincc(a[exact], b[exact], x[exact])
    return tail


@traceable_beta
def beta_tails(a: Array, b: Array, log_odds: Array) -> Pair:
    """Both log tails of a beta distribution at the point with these log odds."""
    a, b, log_odds = np.broadcast_arrays(a, b, log_odds)
    # By symmetry x is at most a half, and so is known to full relative accuracy.
    mirrored = log_odds > 0
    a, b = swap_where(mirrored, (a, b))
    log_odds = np.asarray(-np.abs(log_odds))
    x = np.asarray(special.expit(log_odds))

    tail, is_lower = _two_sided(
        lambda rows: special.betainc(a[rows], b[rows], x[rows]),
        lambda rows: beta_upper(a[rows], b[rows], x[rows]),
        np.asarray(x * (a + b) < a),
    )
    far = (tail < _UNDERFLOW) | (log_odds < _LOG_TINY)
    tail = np.log(tail, out=tail)
    if far.any():
        is_lower = np.asarray(is_lower | (log_odds < _LOG_TINY))
        p, q = swap_where(~is_lower[far], (a[far], b[far]))
        t = np.where(is_lower[far], log_odds[far], -log_odds[far])
        front = p * special.log_expit(t) + q * special.log_expit(-t) - np.log(p) - log_beta(p, q)
        tail[far] = front + _log_beta_fraction(p, q, special.expit(t))
    return from_tail(tail, is_lower ^ mirrored)


def beta_log_odds_quantile(a: Array, b: Array, below: Array, above: Array) -> Array:
    """The log odds of the quantile of a beta distribution; NaN in the far tails, which SciPy's inverse can miss."""
    a, b, below, above = np.broadcast_arrays(a, b, below, above)
    mirrored = above < below
    a, b = swap_where(mirrored, (a, b))
    tail = np.minimum(below, above)
    x = special.betaincinv(a, b, tail)
    log_odds = special.logit(x)
    high = x > 0.99
    log_odds[high] = -special.logit(special.betainccinv(b[high], a[high], tail[high]))
    log_odds = np.where((np.abs(log_odds) < 500) & (tail > 1e-15), log_odds, np.nan)
    return np.where(mirrored, -log_odds, log_odds)
