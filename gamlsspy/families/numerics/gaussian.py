"""Averages of positive functions over a standard normal variable, on the log scale, with a rule for each row.

A row tries Gauss-Hermite rules of growing size, and keeps the first whose nodes resolve its functions. One that
has a step, a spike or a kink, or whose weight lies far out, is integrated in panels that are halved as needed.
"""

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from ..special.smooth import LOG_SQRT_2PI
from ..types import Array, RowFunction
from .quadrature import clenshaw_curtis


def _hermite(size: int, limits: tuple[float, float]) -> tuple[Array, Array]:
    """Nodes, and weights for the average and for its last two Hermite coefficients in units of ``limits``."""
    nodes, weights = hermite_e.hermegauss(size)
    degrees = np.array([0, size - 2, size - 1])
    polynomials = hermite_e.hermevander(nodes, size - 1)[:, degrees] / np.sqrt(special.factorial(degrees))
    return nodes, (weights / weights.sum())[:, None] * polynomials / np.array([1.0, *limits])


#: Each rule, with the largest sharpness for which it is worth trying. Its limits bound the last two Hermite
#: coefficients, as shares of the average. They keep the error under about 3e-4 at a kink, and far less elsewhere.
_RULES = (
    (*_hermite(3, (0.25, 0.03)), 0.25),
    (*_hermite(8, (1e-2, 1e-2)), 0.7),
    (*_hermite(20, (5e-3, 5e-3)), 1.5),
    (*_hermite(40, (5e-3, 5e-3)), 2.1),
)
#: A limit further off than this cuts under a thousandth of the tail beyond a z-score of 5.
_REMOTE = 6.5
#: The first panels, and how far they are extended for an outlier. A tail beyond 40 underflows.
_EDGES, _FURTHEST = np.array([-8.0, -3.0, 0.0, 3.0, 8.0]), 40.0
_NODES, _WEIGHTS, _TO_SERIES = clenshaw_curtis(12)
#: On a panel's last Chebyshev terms, as a share of the average. The error is as large only at a jump.
_TOLERANCE = 1e-3
#: Enough to narrow a panel to 1e-11.
_MAX_HALVINGS = 40


def _scaled(log_values: Array) -> tuple[Array, Array]:
    """The values over the largest along the last axis, and the log of that one. NaN counts as zero."""
    log_values = np.fmax(log_values, -np.inf)
    top = log_values.max(axis=-1)
    return np.fmin(np.exp(log_values - np.maximum(top, -1e308)[..., None]), 1.0), top


def _weighted(values: Array, weights: Array) -> Array:
    # Not a matrix product, whose rounding would depend on the other rows.
    return np.einsum("...k,k->...", values, np.ascontiguousarray(weights))


def log_average(log_f: RowFunction, count: int, low: Array, high: Array, sharpness: Array) -> Array:
    """log E f(U) for ``count`` functions in each row, where U is standard normal, truncated to [low, high].

    ``log_f(u, rows)`` has shape ``(count, *u.shape)``, and the result ``(count, rows)``. ``sharpness`` is a guess
    at the reciprocal of the distance over which the functions change; it only saves trying rules that would fail.
    """
    result = np.empty((count, low.size))
    pending, whole = np.ones(low.size, dtype=bool), (low < -_REMOTE) & (high > _REMOTE)
    for nodes, weights, sharpest in _RULES:
        if (rows := np.flatnonzero(pending & whole & ~(sharpness > sharpest))).size:
            values, top = _scaled(log_f(np.clip(nodes, low[rows, None], high[rows, None]), rows))
            average, one, other = (_weighted(values, column) for column in weights.T)
            result[:, rows] = top + np.log(average)
            pending[rows] = ~((np.maximum(np.abs(one), np.abs(other)) < average) | (top == np.inf)).all(axis=0)
    if (rows := np.flatnonzero(pending)).size:
        kept = np.log(special.ndtr(high[rows]) - special.ndtr(low[rows]))
        result[:, rows] = _by_panels(lambda u, some: log_f(u, rows[some]), low[rows], high[rows]) - kept
    return result


def _by_panels(log_f: RowFunction, low: Array, high: Array) -> Array:
    """log of the integral of f(u) phi(u) from ``low`` to ``high``."""

    def panels(rows: Array, left: Array, right: Array) -> list[Array]:
        """Of those that are not empty: the rows, the ends, and the logs of the area, its error and the end values."""
        left, right = (np.clip(end, low[rows], high[rows]) for end in (left, right))
        rows, left, right = (x[left < right] for x in (rows, left, right))
        u = left[:, None] + (right - left)[:, None] * _NODES
        g = log_f(u, rows) - (0.5 * u * u + LOG_SQRT_2PI)
        values, top = _scaled(g)
        last = np.max([np.abs(_weighted(values, weights)) for weights in _TO_SERIES[-3:]], axis=0)
        area, error = np.log((right - left) * np.array([_weighted(values, _WEIGHTS), last])) + top
        return [rows, left, right, area, error, g[..., 0], g[..., -1]]

    everyone = np.arange(low.size)
    state = panels(np.repeat(everyone, _EDGES.size - 1), np.tile(_EDGES[:-1], low.size), np.tile(_EDGES[1:], low.size))
    result = np.empty((len(state[3]), low.size))
    for halving in range(_MAX_HALVINGS):
        rows, left, right, area, error, at_left, at_right = state
        result[:, rows] = -np.inf
        for total, areas in zip(result, area):
            np.logaddexp.at(total, rows, areas)
        allowed = result[:, rows] + np.log(_TOLERANCE)
        # An error is at least the rounding error of a log, which for a wild outlier is large.
        split = (error > allowed + 1e-13 * np.abs(allowed)).any(axis=0)
        middle = 0.5 * (left + right)
        new: list[Array] = [(rows[split], left[split], middle[split]), (rows[split], middle[split], right[split])]
        for end, height, sign in ((left, at_left, -1.0), (right, at_right, 1.0)) if halving == 0 else ():
            further = rows[(end == sign * _EDGES[-1]) & ~((height < allowed) | (allowed == np.inf)).all(axis=0)]
            new.append((further, *(np.full(further.size, u) for u in sorted((sign * _EDGES[-1], sign * _FURTHEST)))))
        added = [np.concatenate(part) for part in zip(*new)]
        if not added[0].size:
            break
        kept = ~split & np.isin(rows, added[0], kind="table")
        state = [np.concatenate([old[..., kept], part], axis=-1) for old, part in zip(state, panels(*added))]
    return result
