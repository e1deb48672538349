"""Adaptive quadrature on the log scale."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre

from ..types import Array, RowFunction

_ORDER = 32
_TOLERANCE = 1e-10  # on the embedded rule of half the order; the full rule is far more accurate
_NEGLIGIBLE = 38.0
_MAX_PANELS = 500
#: The sizes of Gauss's rule that are tried on a smooth integrand.
_GAUSS_SIZES = (36, 80)
#: A limit on the integrand's last Legendre terms, as a share of its mean. The rule's error is about their square.
_RESOLVED = 1e-7
#: A smooth integrand is followed until its log is this far under its first value.
_FALL = 36.0


@cache
def clenshaw_curtis(order: int) -> tuple[Array, Array, Array]:
    """Nodes on [0, 1], their weights, and the matrix that turns values there into Chebyshev coefficients."""
    degrees = np.arange(order + 1)
    integrals = np.zeros(order + 1)
    integrals[::2] = 1.0 / (1.0 - degrees[::2] ** 2.0)
    to_series = np.linalg.inv(np.cos(np.outer(degrees, degrees) * np.pi / order))
    return np.sin(degrees * np.pi / (2 * order)) ** 2, integrals @ to_series, to_series


_NODES, _WEIGHTS, _ = clenshaw_curtis(_ORDER)
_ERROR_WEIGHTS = _WEIGHTS.copy()
_ERROR_WEIGHTS[::2] -= clenshaw_curtis(_ORDER // 2)[1]


@cache
def _gauss(size: int) -> tuple[Array, Array]:
    """Nodes on [0, 1], and the weights that give the mean and the last two Legendre terms."""
    nodes, weights = legendre.leggauss(size)
    degrees = np.array([0, size - 2, size - 1])
    return 0.5 * (nodes + 1.0), legendre.legvander(nodes, size - 1)[:, degrees].T * weights * (degrees[:, None] + 0.5)


def log_gauss(log_f: RowFunction, rows: Array, start: Array, width: Array, size: int, limit: Array) -> Array:
    """log of an integral by Gauss's rule; NaN where the last Legendre terms exceed the share ``limit`` of the mean."""
    nodes, weights = _gauss(size)
    g = log_f(start[:, None] + width[:, None] * nodes, rows)
    top = g.max(axis=1)
    mean, *last = np.einsum("rk,jk->jr", np.exp(g - top[:, None]), weights)
    return np.where(np.abs(last).max(axis=0) < limit * mean, top + np.log(mean * width), np.nan)


def log_smooth_integral(
    log_f: RowFunction, first: Array, least: Array, length: Array, noise: Array, open_ended: Array
) -> Array:
    """The same as `log_integral` from one rule, for an integrand with no kink; NaN where that does not resolve it.

    ``first`` is about ``log_f`` at 0, and ``least`` a distance within which the integrand does not die away.
    """
    rows = np.arange(length.size)
    # Three rounds of a search, on the log scale, for the place from which the integrand is negligible.
    low, high = np.log(np.minimum(least, length)), np.log(length)
    spent = np.zeros(length.shape, dtype=bool)
    for _ in range(3):
        quarter = 0.25 * (high - low)
        fallen = log_f(np.exp(low[:, None] + quarter[:, None] * np.arange(1, 4)), rows) < (first - _FALL)[:, None]
        kept = np.where(fallen[:, 2], np.where(fallen[:, 1], np.where(fallen[:, 0], 0, 1), 2), 3)
        low, high, spent = low + kept * quarter, low + (kept + 1) * quarter, spent | fallen[:, 2]
    width: Array = np.where(spent, np.exp(high), length)
    total = np.full(length.shape, np.nan)
    rows = np.flatnonzero(spent | ~open_ended)
    for size in _GAUSS_SIZES:
        if not rows.size:
            break
        total[rows] = log_gauss(log_f, rows, np.zeros(rows.size), width[rows], size, _RESOLVED + noise[rows])
        rows = rows[np.isnan(total[rows])]
    return total


def log_integral(log_f: RowFunction, length: Array, noise: Array, open_ended: Array) -> Array:
    """log of the integral of ``exp(log_f)`` from 0 to ``length``, for an integrand that dies away.

    Each row marches out from 0 in panels of its own width, until the rest is negligible. ``noise`` is the
    relative rounding error of the integrand. A row that is ``open_ended`` continues past ``length`` as an
    exponential, so it is infinite if the integrand is not falling there.
    """
    total, at_least = np.full(length.shape, -np.inf), np.full(length.shape, -np.inf)
    position, step = np.zeros(length.shape), np.ones(length.shape)
    rows = np.flatnonzero(length > 0)
    for panel in range(_MAX_PANELS):
        if not rows.size:
            break
        start = position[rows]
        room = length[rows] - start
        width = np.where(room < 1.2 * step[rows], room, step[rows])
        g = log_f(start[:, None] + width[:, None] * _NODES, rows)
        g = np.where(g < np.inf, g, -np.inf)
        top = np.nan_to_num(g.max(axis=1), neginf=0.0)
        f = np.exp(g - top[:, None])
        area, error = width * (f * _WEIGHTS).sum(axis=1), width * np.abs((f * _ERROR_WEIGHTS).sum(axis=1))
        merged = np.logaddexp(total[rows], top + np.log(area))
        at_least[rows] = np.fmax(at_least[rows], top + np.log(area - 10.0 * error))
        # An integrand that is noisier than stated must still come to an end, so the tolerance gives way at last.
        tolerance = (_TOLERANCE + noise[rows] + 1e-14 * np.abs(top)) * 1.1 ** max(panel - _MAX_PANELS // 2, 0)
        excess = np.fmax(np.log(error / tolerance) + (top - np.maximum(merged, at_least[rows])), -50.0)
        accepted = (excess <= 0) | (width < 1e-15 + 1e-14 * start)
        step[rows] = width * np.clip(0.8 * np.exp(-excess / 14.0), np.where(accepted, 1.0, 0.1), 4.0)

        end = g[:, -1]
        slope = (end - g[:, _ORDER // 2]) / (0.5 * width)
        spent = (end + np.log1p(width) <= merged - _NEGLIGIBLE) & ~(slope > 0)
        arrived = width == room
        beyond = np.where(slope < -1e-8, end - np.log(-slope), np.inf)
        merged = np.where(arrived & ~spent & open_ended[rows], np.logaddexp(merged, beyond), merged)
        total[rows[accepted]] = merged[accepted]
        position[rows[accepted]] += width[accepted]
        rows = rows[~(accepted & (spent | arrived))]
    return total
