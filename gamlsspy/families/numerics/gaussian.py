"""Averages of positive functions over standard normal variables, on the log scale, with rules for each row.

A row tries a grid with a rule for each variable, and refines a variable's rule until its nodes resolve the functions.
One that has a step, a spike or a kink, or whose weight lies far out, is integrated in panels that are halved as needed.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from ..special.smooth import LOG_SQRT_2PI
from ..types import Array, Pair, RowFunction
from .quadrature import clenshaw_curtis

#: Takes each variable's nodes and some rows. It returns the logs of some functions: (functions, *nodes, rows).
GridFunction = Callable[[list[Array], Array], Array]

#: A limit further off than this cuts under a thousandth of the tail beyond a z-score of 5.
REMOTE = 6.5
#: A normal variable is beyond this with a probability under a millionth.
_WEIGHTY = 5.0


class Rule(NamedTuple):
    """Nodes and their weights. The nodes resolve a function if each of the `checks` gives less than its average.

    The last check is on the function's weight at the ends of the range, which no finer rule would mend. The rule is
    worth trying up to the sharpness `sharpest`.
    """

    nodes: Array
    weights: Array
    checks: Array
    sharpest: float


def gauss(size: int) -> Pair:
    """The nodes and weights of Gauss's rule."""
    nodes, weights = hermite_e.hermegauss(size)
    return nodes, weights / weights.sum()


def _hermite(size: int, limits: tuple[float, float], sharpest: float) -> Rule:
    """Gauss's rule, for a function that changes little. ``limits`` bound its last two Hermite coefficients."""
    (nodes, weights), degrees = gauss(size), np.array([size - 2, size - 1])
    polynomials = hermite_e.hermevander(nodes, size - 1)[:, degrees] / np.sqrt(special.factorial(degrees))
    return Rule(nodes, weights, np.array([*(weights[:, None] * polynomials / limits).T, np.zeros(size)]), sharpest)


def _even(steps: int) -> Rule:
    """The trapezoid rule, with so many steps on each side. It is as good in a tail as in the middle.

    The checks are the integrand's waves of nearly the shortest length that the nodes can show, and its two ends.
    """
    nodes, phases = np.linspace(-REMOTE, REMOTE, 2 * steps + 1), 0.9 * np.pi * np.arange(-steps, steps + 1)
    weights = special.softmax(-0.5 * nodes**2)
    ends = (np.abs(nodes) == REMOTE) * steps / REMOTE / _END
    checks = weights * np.array([np.cos(phases) / _WAVE, np.sin(phases) / _WAVE, ends])
    return Rule(nodes, weights, checks, 0.13 * steps - 0.3)


#: The limits of the checks, as shares of the average. They keep the error under about 3e-4 at a kink, and far less
#: elsewhere.
_WAVE, _END = 5e-3, 5e-4
#: The first rule is for a variable that has no effect, whose sharpness is given as negative.
RULES = (
    Rule(np.zeros(1), np.ones(1), np.zeros((2, 1)), -0.5),
    _hermite(3, (0.25, 0.03), 0.25),
    _hermite(8, (1e-2, 1e-2), 0.7),
    _hermite(15, (5e-3, 5e-3), 1.1),
    *map(_even, (14, 19, 26, 37, 52, 74, 104, 148, 208)),
)
_SHARPEST = np.array([rule.sharpest for rule in RULES])
_SIZES = np.array([rule.nodes.size for rule in RULES] + [np.inf])
#: Panels take fewer points than a rule with more nodes than this.
_MOST_NODES = 110
#: The most points in one row's grid, and about the number in one call, which then stays in the processor's cache.
_MOST_POINTS, _POINTS = 100_000, 16_384
#: The first panels, and how far they are extended for an outlier. A tail beyond 40 underflows.
_EDGES, _FURTHEST = np.array([-8.0, -3.0, 0.0, 3.0, 8.0]), 40.0
_NODES, _WEIGHTS, _TO_SERIES = clenshaw_curtis(12)
#: On a panel's last Chebyshev terms, as a share of the average. The error is as large only at a jump.
_TOLERANCE = 1e-3
#: Enough to narrow a panel to 1e-11.
_MAX_HALVINGS = 40


def first_sizes(sharpness: Array) -> Array:
    """The number of nodes in the first rule that is tried at each sharpness."""
    return np.minimum(_SIZES[np.searchsorted(_SHARPEST, sharpness)], _MOST_NODES)


def _scaled(log_values: Array, axis: int = -1) -> tuple[Array, Array]:
    """The values over the largest along an axis, and the log of that one. NaN counts as zero."""
    log_values = np.fmax(log_values, -np.inf)
    top = log_values.max(axis=axis, keepdims=True)
    return np.fmin(np.exp(log_values - np.maximum(top, -1e308)), 1.0), top.squeeze(axis)


def _weighted(values: Array, weights: Array) -> Array:
    # Not a matrix product, whose rounding would depend on the other rows.
    return np.einsum("...k,k->...", values, np.ascontiguousarray(weights))


def bulk_rule(rules: list[Pair]) -> tuple[list[Array], Array]:
    """Fewer nodes than the grid of these nodes and weights, for the bulk of a distribution. The nodes broadcast.

    Remote nodes are left out. The g variables that have three nodes share 2g in place of 3^g, at sqrt(g) each way along
    each axis. That is exact to the third degree.
    """
    gentle = [k for k, (u, _) in enumerate(rules) if u.size == 3]
    nodes = list(np.ix_(*(u[np.abs(u) < _WEIGHTY] for u, _ in rules)))
    weights = [w[np.abs(u) < _WEIGHTY] for u, w in rules]
    for k, along in zip(gentle, np.sqrt(len(gentle)) * np.kron(np.eye(len(gentle)), [-1.0, 1.0])):
        nodes[k] = along.reshape(-1, *(1,) * (len(rules) - 1 - gentle[0]))
        weights[k] = np.ones(along.size if k == gentle[0] else 1)
    joint = reduce(np.multiply.outer, weights).ravel()
    return nodes, joint / joint.sum()


def alike(levels: Array) -> Iterator[tuple[list[Rule], Array]]:
    """The rows that have the same rules, given as positions in `RULES`: (variables, rows)."""
    keys = np.ravel_multi_index(tuple(levels), (len(RULES),) * len(levels))
    for key in set(keys.tolist()):
        rows = np.flatnonzero(keys == key)
        yield [RULES[level] for level in levels[:, rows[0]]], rows


def grids(levels: Array) -> Iterator[tuple[list[Rule], Array]]:
    """The same in blocks."""
    for rules, rows in alike(levels):
        step = max(_POINTS // prod(rule.nodes.size for rule in rules), 1)
        for begin in range(0, rows.size, step):
            yield rules, rows[begin : begin + step]


def _on_grid(log_values: Array, rules: list[Rule]) -> Pair:
    """The logs of the averages, and for each variable the worst check of any function: infinite at the ends."""
    count, size = len(log_values), log_values.shape[-1]
    values, top = _scaled(log_values.reshape(count, -1, size), axis=1)
    values, axes, checks = values.reshape(log_values.shape), list(range(log_values.ndim)), []
    for k, rule in enumerate(rules, 1):
        others = (part for j, other in enumerate(rules, 1) if j != k for part in (other.weights, [j]))
        along = np.einsum(values, axes, *others, [0, k, axes[-1]])
        checks.append(np.abs(np.einsum("ck,fkr->cfr", rule.checks, along)))
    average = np.einsum("k,fkr->fr", rule.weights, along)
    errors = [np.where(own[-1] < average, own.max(axis=0) / average, np.inf) for own in checks]
    return top + np.log(average), np.where(top == np.inf, 0.0, errors).max(axis=1)


def by_rules(
    log_f: GridFunction, count: int, sharpness: Array, most: float = _MOST_NODES, most_points: int = _MOST_POINTS
) -> Pair:
    """log E f(U) for ``count`` functions in each row, and the rules that resolve them.

    ``sharpness`` (variables, rows) is a guess at the reciprocal of the distance over which the functions change; it
    only saves trying rules that would fail. The averages are NaN where that needs a rule of over ``most`` nodes, or a
    grid of over ``most_points``.
    """
    levels: Array = np.searchsorted(_SHARPEST, sharpness)
    result, pending = np.full((count, levels.shape[1]), np.nan), np.arange(levels.shape[1])
    while pending.size:
        sizes = _SIZES[levels[:, pending]]
        pending = pending[(sizes.max(axis=0) <= most) & (sizes.prod(axis=0) <= most_points)]
        for rules, some in grids(levels[:, pending]):
            rows = pending[some]
            found, errors = _on_grid(log_f([rule.nodes for rule in rules], rows), rules)
            worst = errors.max(axis=0)
            result[:, rows] = np.where(worst < 1.0, found, np.nan)
            # One variable's coarse rule can make the others' seem so too, so only the worst are refined.
            refined = levels[:, rows] + (errors >= np.maximum(1.0, 0.25 * worst))
            levels[:, rows] = np.where(errors < np.inf, refined, len(RULES))
        pending = pending[np.isnan(result[0, pending])]
    return result, levels


def log_average(log_f: RowFunction, count: int, low: Array, high: Array, sharpness: Array) -> Array:
    """log E f(U) as in `by_rules` but for every row, where U is one standard normal, truncated to [low, high].

    ``log_f(u, rows)`` has shape ``(count, *u.shape)``, and the result ``(count, rows)``.
    """

    def on_nodes(nodes: list[Array], rows: Array) -> Array:
        return log_f(np.broadcast_to(nodes[0], (rows.size, nodes[0].size)), rows).swapaxes(1, 2)

    result = by_rules(on_nodes, count, np.where((low < -REMOTE) & (high > REMOTE), sharpness, np.inf)[None])[0]
    if (rows := np.flatnonzero(np.isnan(result[0]))).size:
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
