"""Sums and searches over the whole numbers, at a cost that does not grow with the size of the counts."""

import itertools

import numpy as np

from ..special.tails import from_tail
from ..types import Array, Columns, Pair, RowFunction
from .quadrature import log_integral, log_smooth_integral
from .rows import central_moments

_BLOCKS = (0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_FAR_END = 32
_NEGLIGIBLE = 42.0
#: Terms that are steady for this many steps sum to their integral, with the correction below, to about 1e-13.
_SMOOTH = 16.0
#: So must their seventh difference be under this, apart from rounding. It is large near an end of their range.
_RIPPLE = 3e-8
#: From this size of count, a sum is tried as an integral as soon as its terms are steady.
_LARGE = 96
#: A search stays near its guess for this many probes, before it takes the guess to be far too high.
_TRUSTED = 4
#: The Euler-Maclaurin correction to the midpoint rule, from this many terms on each side of an end. Its weights are
#: those that make it exact for the powers up to 7.
_SIDE = 4
_END_CORRECTION = np.linalg.solve(
    np.vander(np.arange(-_SIDE, _SIDE) + 0.5, increasing=True).T,
    [0.0, 1 / 24, 0.0, -7 / 960, 0.0, 31 / 8064, 0.0, -127 / 30720],
)


def _log_row_sums(g: Array) -> Array:
    top = np.clip(g.max(axis=1, initial=-np.inf), -1e308, 1e308)
    return top + np.log(np.exp(g - top[:, None]).sum(axis=1))


def _log_long_sum(
    term: RowFunction, rows: Array, total: Array, last: Array, start: int, count: Array, size: Array, up: Array
) -> Array:
    """``total`` and the terms from number ``start`` on: the last few exactly, and the others as an integral.

    ``last`` has the logs of the terms on both sides of that start. They are at counts of about ``size``, and ``up``
    says whether the counts rise.
    """
    finite = np.isfinite(count)
    stop = np.maximum(count - _FAR_END, start)
    # Probabilities are smooth in the log of the distance from an end of their range. So the variable w is the log
    # odds of a place between the end behind and the end ahead; these are the reciprocals of their distances.
    behind, ahead = np.where(up, 1.0 / (size + start), 0.0), 1.0 / (count - start + 0.5)
    behind = np.where(behind + ahead > 0, behind, 1.0 / (size + start))
    span = np.where(finite, stop - start, 1e11 * (_BLOCKS[-1] + size))
    length = np.log1p(span * behind) + np.where(finite, np.log1p(span / (count - stop + 0.5)), 0.0)

    def integrand(w: Array, some: Array) -> Array:
        rise = np.expm1(w)
        scale = (behind + ahead)[some, None] + ahead[some, None] * rise
        j = np.minimum(rise / scale, span[some, None])
        return term(j + (start - 0.5), rows[some]) + (w - 2.0 * np.log(scale))

    first = last[:, _SIDE] - 2.0 * np.log(behind + ahead)
    noise = np.minimum(1e-14 * size, 1e-5)
    area = log_smooth_integral(integrand, first, _SMOOTH * (behind + ahead), length, noise, ~finite)
    if (some := np.flatnonzero(np.isnan(area))).size:
        area[some] = log_integral(lambda w, few: integrand(w, some[few]), length[some], noise[some], ~finite[some])
    total = np.logaddexp(total, area + np.log(behind + ahead))
    beyond = np.full(last.shape, -np.inf)
    if finite.any():
        ends = term(np.column_stack([stop, count - 2.0, count - 1.0])[finite], rows[finite])
        finite[finite] = ~(ends.max(axis=1) <= total[finite] - _NEGLIGIBLE)
    if finite.any():
        j = stop[finite, None] + np.arange(-_SIDE, _FAR_END)
        g = term(np.minimum(j, count[finite, None] - 1.0), rows[finite])
        rest = _log_row_sums(np.where(j < count[finite, None], g, -np.inf)[:, _SIDE:])
        total[finite], beyond[finite] = np.logaddexp(total[finite], rest), g[:, : 2 * _SIDE]
    shares = (np.exp(last - total[:, None]) - np.exp(beyond - total[:, None])) * _END_CORRECTION
    return total + np.log1p(np.where(stop > start, shares.sum(axis=1), 0.0))


def _is_steady(g: Array, size: Array) -> Array:
    """Whether terms at counts of this size change slowly and smoothly, judged by the logs of the last eight."""
    slope, bend, ripple = (np.abs(np.diff(g[:, -order - 1 :], order)[:, 0]) for order in (1, 2, 2 * _SIDE - 1))
    return (slope < 1.0 / _SMOOTH) & (bend < 1.0 / _SMOOTH**2) & (ripple < _RIPPLE + 1e-12 * size)


def log_sum(log_f: RowFunction, first: Array, count: Array, direction: Array) -> Array:
    """log of the sum of ``count`` terms (perhaps infinitely many) from ``first`` in steps of ``direction``.

    The terms must soon die away, or else ``log_f`` must be smooth between the whole numbers.
    """
    direction = np.broadcast_to(direction, first.shape)

    def term(j: Array, rows: Array) -> Array:
        return log_f(first[rows, None] + direction[rows, None] * j, rows)

    total = np.full(first.shape, -np.inf)
    cut_short = np.zeros(first.shape, dtype=bool)
    rows = np.flatnonzero(count > 0)
    large = (np.abs(first) >= _LARGE) & (count > _LARGE)
    g = np.empty((rows.size, 0))
    for begin, end in itertools.pairwise(_BLOCKS):
        if not rows.size:
            break
        j, last = np.arange(begin, end), count[rows, None] - 1.0
        new = np.where(j <= last, term(np.minimum(j, last), rows), -np.inf)
        g = np.hstack([g, new])[:, -2 * _SIDE :]
        before = total[rows]
        total[rows] = np.logaddexp(before, _log_row_sums(new))
        more = (count[rows] > end) & ~np.isnan(total[rows])
        spent = (g[:, -1] <= total[rows] - _NEGLIGIBLE) & (g[:, -1] <= g[:, -2])
        cut_short[rows[more & spent]] = True
        going = more & ~spent
        if end == _BLOCKS[-1] or (end > _SIDE and large[rows].any()):
            smooth = going & ((large[rows] & _is_steady(g, np.abs(first[rows]))) | (end == _BLOCKS[-1]))
            if (some := rows[smooth]).size:
                head = np.logaddexp(before[smooth], _log_row_sums(new[smooth, :-_SIDE]))
                size, up = np.abs(first[some]), direction[some] > 0
                total[some] = _log_long_sum(term, some, head, g[smooth], end - _SIDE, count[some], size, up)
            going &= ~smooth
        rows, g = rows[going], g[going]
    # The end of a range can hold a spike of its own, such as an excess of zeros.
    if (rows := np.flatnonzero(cut_short & np.isfinite(count))).size:
        total[rows] = np.logaddexp(total[rows], term(count[rows, None] - 1.0, rows)[:, 0])
    return total


def first_true(holds: RowFunction, guess: Array, step: Array, low: Array, high: Array) -> Array:
    """The least whole number in [low, high] at which ``holds``, which stays true thereafter; else ``high``."""
    fails, passes = np.full(guess.shape, low - 1.0), np.full(guess.shape, high, dtype=float)
    probe, step = np.clip(np.floor(guess), low, np.minimum(high, 1e300)), np.full(guess.shape, np.ceil(step))
    rows = np.flatnonzero(~np.isnan(probe))
    for probes in itertools.count(1):
        if not rows.size:
            break
        true = holds(probe[rows], rows)
        passes[rows[true]], fails[rows[~true]] = probe[rows[true]], probe[rows[~true]]
        below, above, stride = fails[rows], passes[rows], step[rows]
        wide = above > 1e3 * (below + 2.0)
        middle = np.floor(np.where(wide, np.sqrt(below + 2.0) * np.sqrt(above), 0.5 * below + 0.5 * above))
        stride = np.maximum(stride, np.ceil(1e-15 * probe[rows]))
        probe[rows] = np.where(true, np.maximum(above - stride, middle), np.minimum(below + stride, middle))
        probe[rows] = np.where(true & wide & (probes > _TRUSTED), middle, np.minimum(probe[rows], 1e300))
        step[rows] = stride * np.clip(np.floor(stride / (1e3 + 1e-3 * np.abs(guess[rows]))), 2.0, 1e10)
        rows = rows[(probe[rows] > below) & (probe[rows] < above)]
    return np.where(np.isnan(guess), np.nan, passes)


def find_mode(log_f: RowFunction, guess: Array, low: Array, high: Array) -> Array:
    """A whole number in [low, high] at which the terms stop rising."""
    ceiling = np.broadcast_to(high, guess.shape)

    def falls(k: Array, rows: Array) -> Array:
        g = log_f(np.column_stack([k, np.minimum(k + 1.0, ceiling[rows])]), rows)
        return ~(g[:, 1] > g[:, 0])

    return first_true(falls, guess, 1.0, low, high)


def log_total(log_f: RowFunction, mode: Array, low: Array, high: Array) -> Array:
    """log of the sum of all terms from ``low`` to ``high``, working outward from near their ``mode``."""
    return np.logaddexp(log_sum(log_f, mode, mode - low + 1.0, -1.0), log_sum(log_f, mode + 1.0, high - mode, 1.0))


def log_tails(log_mass: RowFunction, y: Array, low: float, high: Array) -> Pair:
    """log P(Y <= y) and log P(Y > y) for low <= y < high."""
    high = np.broadcast_to(high, y.shape)

    def tail(rows: Array, is_lower: Array) -> Array:
        k = y[rows]
        first, count = np.where(is_lower, k, k + 1.0), np.where(is_lower, k - low + 1.0, high[rows] - k)
        return log_sum(lambda k, some: log_mass(k, rows[some]), first, count, np.where(is_lower, -1.0, 1.0))

    is_lower = y - low < _BLOCKS[-1]
    if (rows := np.flatnonzero(~is_lower)).size:
        ahead = np.minimum(np.ceil(y[rows] * (1.0 + 1e-6)), high[rows])
        g = log_mass(np.column_stack([y[rows], ahead]), rows)
        is_lower[rows] = g[:, 1] > g[:, 0]
    value = tail(np.arange(y.size), is_lower)
    if (rows := np.flatnonzero(value > -0.003)).size:
        is_lower[rows] = ~is_lower[rows]
        value[rows] = tail(rows, is_lower[rows])
    return from_tail(value, is_lower)


def moments(log_f: RowFunction, low: Array, high: Array, params: Columns) -> Pair:
    """Mean and variance."""
    mode = find_mode(log_f, np.abs(next(iter(params.values()))) * params.get("bd", 1.0), low, high)

    def moment(direction: float, count: Array, order: int) -> Array:
        def weighted(k: Array, rows: Array) -> Array:
            return log_f(k, rows) + order * np.log(np.abs(k - mode[rows, None]))

        return np.exp(log_sum(weighted, mode + direction, count, direction))

    left, right = mode - low, high - mode
    return central_moments(
        mode, (moment(-1.0, left, 1), moment(-1.0, left, 2)), (moment(1.0, right, 1), moment(1.0, right, 2))
    )
