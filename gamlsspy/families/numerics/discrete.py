"""Sums and searches over the whole numbers, at a cost that does not grow with the size of the counts."""

import itertools
from collections.abc import Callable

import numpy as np

from ..special.tails import from_tail
from ..types import Array, Columns, Pair, RowFunction
from .quadrature import log_integral
from .rows import by_row, central_moments, take

_BLOCKS = (0, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_FAR_END = 64
_NEGLIGIBLE = 42.0
#: Terms that are steady for this many steps sum to their integral, with the correction below, to about 1e-12.
_SMOOTH = 30.0
#: A search stays near its guess for this many probes, before it takes the guess to be far too high.
_TRUSTED = 4
#: The Euler-Maclaurin correction to the midpoint rule, from the two terms on each side of an end.
_END_CORRECTION = np.array([17.0, -291.0, 291.0, -17.0]) / 5760.0


def _log_row_sums(g: Array) -> Array:
    top = np.nan_to_num(g.max(axis=1), neginf=0.0)
    return top + np.log(np.exp(g - top[:, None]).sum(axis=1))


def _log_long_sum(
    term: RowFunction, rows: Array, done: int, count: Array, size: Array, unit: Array, total: Array
) -> Array:
    """``total`` and the terms after the first ``done``: the last few exactly, and the others as an integral.

    The terms change little over ``unit`` steps, and are at counts of about ``size``.
    """
    finite = np.isfinite(count)
    stop = np.maximum(count - _FAR_END, done)
    length = np.arcsinh(np.where(finite, stop - done, 1e11 * (_BLOCKS[-1] + size)) / unit)

    def integrand(v: Array, some: Array) -> Array:
        return term(done - 0.5 + unit[some, None] * np.sinh(v), rows[some]) + np.log(unit[some, None] * np.cosh(v))

    total = np.logaddexp(total, log_integral(integrand, length, np.minimum(1e-14 * size, 1e-5), ~finite))
    if finite.any():
        ends = term(np.column_stack([stop, count - 2.0, count - 1.0])[finite], rows[finite])
        finite[finite] = ends.max(axis=1) > total[finite] - _NEGLIGIBLE
    if finite.any():
        j = count[finite, None] - np.arange(1, _FAR_END + 1)
        total[finite] = np.logaddexp(total[finite], _log_row_sums(np.where(j >= done, term(j, rows[finite]), -np.inf)))
    around = np.arange(-2.0, 2.0)
    for end, sign, applies in ((np.full(rows.shape, done), 1.0, stop > done), (stop, -1.0, finite & (stop > done))):
        if applies.any():
            shares = np.exp(term(end[applies, None] + around, rows[applies]) - total[applies, None])
            total[applies] += np.log1p(sign * (shares * _END_CORRECTION).sum(axis=1))
    return total


def _steady_for(g: Array) -> Array:
    """The number of steps over which terms change little, judged by the logs of the last four."""
    slope, bend, twist = (np.abs(np.diff(g[:, -4:], order)[:, -1]) for order in (1, 2, 3))
    return 1.0 / np.maximum(np.maximum(slope, np.sqrt(bend)), np.cbrt(twist) / 2.0)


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
    large = (np.abs(first) >= _BLOCKS[-1]) & (count > _BLOCKS[-1])
    for begin, end in itertools.pairwise(_BLOCKS):
        if not rows.size:
            break
        j, last = np.arange(begin, end), count[rows, None] - 1.0
        g = np.where(j <= last, term(np.minimum(j, last), rows), -np.inf)
        total[rows] = np.logaddexp(total[rows], _log_row_sums(g))
        more = (count[rows] > end) & ~np.isnan(total[rows])
        spent = (g[:, -1] <= total[rows] - _NEGLIGIBLE) & (g[:, -1] <= g[:, -2])
        cut_short[rows[more & spent]] = True
        rows, g = rows[more & ~spent], g[more & ~spent]
        if end == _BLOCKS[-1] or large[rows].any():
            steady = _steady_for(g)
            smooth = (large[rows] & (steady > _SMOOTH)) | (end == _BLOCKS[-1])
            if (some := rows[smooth]).size:
                size = np.abs(first[some])
                unit = np.fmax(np.minimum(steady[smooth], size), _FAR_END)
                total[some] = _log_long_sum(term, some, end, count[some], size, unit, total[some])
            rows = rows[~smooth]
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


def log_tails(log_mass: Callable[..., Array], y: Array, low: float, high: Array, params: Columns) -> Pair:
    """log P(Y <= y) and log P(Y > y) for low <= y < high."""
    high = np.broadcast_to(high, y.shape)

    def tail(rows: Array, is_lower: Array) -> Array:
        k = y[rows]
        first, count = np.where(is_lower, k, k + 1.0), np.where(is_lower, k - low + 1.0, high[rows] - k)
        return log_sum(by_row(log_mass, take(params, rows)), first, count, np.where(is_lower, -1.0, 1.0))

    is_lower = y - low < _BLOCKS[-1]
    if (rows := np.flatnonzero(~is_lower)).size:
        ahead = np.minimum(np.ceil(y[rows] * (1.0 + 1e-6)), high[rows])
        g = by_row(log_mass, params)(np.column_stack([y[rows], ahead]), rows)
        is_lower[rows] = g[:, 1] > g[:, 0]
    value = tail(np.arange(y.size), is_lower)
    if (rows := np.flatnonzero(value > -0.003)).size:
        is_lower[rows] = ~is_lower[rows]
        value[rows] = tail(rows, is_lower[rows])
    return from_tail(value, is_lower)


def moments(log_mass: Callable[..., Array], low: Array, high: Array, params: Columns) -> Pair:
    """Mean and variance."""
    log_f = by_row(log_mass, params)
    mode = find_mode(log_f, np.abs(next(iter(params.values()))) * params.get("bd", 1.0), low, high)

    def moment(direction: float, count: Array, order: int) -> Array:
        def weighted(k: Array, rows: Array) -> Array:
            return log_f(k, rows) + order * np.log(np.abs(k - mode[rows, None]))

        return np.exp(log_sum(weighted, mode + direction, count, direction))

    left, right = mode - low, high - mode
    return central_moments(
        mode, (moment(-1.0, left, 1), moment(-1.0, left, 2)), (moment(1.0, right, 1), moment(1.0, right, 2))
    )
