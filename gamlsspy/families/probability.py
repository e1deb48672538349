"""The log-probability of an interval, in a form that can be differentiated for any family.

A censored or truncated likelihood is made of these. If a family's ``log_tails`` is plain NumPy, it is traced and
differentiated exactly. Otherwise, and in any row where that formula gives no answer, the family's numerical
probability is differenced in the parameters.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ..autodiff import Differences, Graph, Memo, Node, Orders, corners, differentiate, guessed, opaque
from .definition import Definition
from .ranges import REAL, Interval
from .special.smooth import log1m_exp
from .types import Array, Columns, Pair

#: ``f(low, high, params)``: the log-probability on one-dimensional arrays.
Numerical = Callable[[Array, Array, Columns], Array]

#: An interval is narrow if it holds less than this share of the tail that it lies in. Subtracting the tails at its
#: ends would then lose four digits.
NARROW = 1e-4
#: A formula that uses ``abs(x)`` loses its higher derivatives to rounding when x is this near zero.
_CORNER = 1e-6
#: The shapes of interval, as whether each end is finite.
_SIDES = ((False, True), (True, False), (True, True))


def between(start: Pair, end: Pair) -> Pair:
    """From the log tails at an interval's ends: its log-probability, and the log of the share of its tail beyond it."""
    from_below = end[0] < start[1]
    larger: Array = np.where(from_below, end[0], start[1])
    smaller: Array = np.where(from_below, start[0], end[1])
    beyond = np.where(smaller == -np.inf, -np.inf, np.minimum(smaller - larger, 0.0))
    return larger + log1m_exp(beyond), beyond


def _to_line(value: Array, domain: Interval) -> Array:
    """A parameter on the whole real line, where no step leaves its domain."""
    if np.isfinite([domain.low, domain.high]).all():
        return special.logit((value - domain.low) / (domain.high - domain.low))
    if np.isfinite(domain.low):
        return np.log(value - domain.low)
    return np.log(domain.high - value) if np.isfinite(domain.high) else value


def _from_line(t: Array, domain: Interval) -> Array:
    if np.isfinite([domain.low, domain.high]).all():
        return domain.low + (domain.high - domain.low) * special.expit(t)
    if np.isfinite(domain.low):
        return domain.low + np.exp(t)
    return domain.high - np.exp(t) if np.isfinite(domain.high) else t


class TracedProbability:
    """The formulas of log P(low < Y <= high) and of its derivatives, in a graph of their own.

    The variables of differentiation are the parameters, each carried to the real line; with the usual links they
    are the linear predictors.
    """

    def __init__(self, family: Definition, numerical: Numerical) -> None:
        self.family, self.numerical = family, numerical
        graph = Graph()
        self._variables = [graph.input(name) for name in family.parameter_names]
        self.inputs = [*self._variables, *map(graph.input, (*family.row_data, "(low", "high]"))]
        #: For each shape of interval and each derivative, its formula. Empty if there are none.
        self.formulas: dict[tuple[tuple[bool, bool], Orders], Node] = {}
        try:
            with np.errstate(all="ignore"):
                values = self._trace()
        except (TypeError, AttributeError):  # the closed form is not plain NumPy, or there is none
            values = []
        for sides, value in zip(_SIDES, values):
            self.formulas[sides, (0,) * len(self._variables)] = value

    def arguments(self, values: list[Array]) -> Columns:
        """The family's arguments, from the variables and then the row data."""
        family = self.family
        params = {p.name: _from_line(t, p.domain) for p, t in zip(family.parameters, values)}
        return params | dict(zip(family.row_data, values[len(params) :]))

    def _trace(self) -> list[Node]:
        graph, params, names = self.inputs[0].graph, self.arguments(self.inputs), set(self.family.parameter_names)
        start, end = ([graph.lift(tail) for tail in self.family.log_tails(y, **params)] for y in self.inputs[-2:])
        if not all(tail.inputs and not any(node.inputs & names for node in guessed(tail)) for tail in end):
            return []
        inside, beyond = between((start[0], start[1]), (end[0], end[1]))
        values = []
        value: Any
        for value in (end[0], start[1], np.where(beyond > -NARROW, np.nan, inside)):
            for corner in corners(value):
                value = np.where(abs(corner) < _CORNER, np.nan, value) if corner.inputs & names else value
            values.append(value)
        return values

    def prepare(self, orders: Orders) -> None:
        """Derive the formulas of one derivative."""
        if not self.formulas or (_SIDES[0], orders) in self.formulas:
            return
        last = max(k for k, order in enumerate(orders) if order)
        lower = tuple(order - (k == last) for k, order in enumerate(orders))
        self.prepare(lower)
        for sides in _SIDES:
            self.formulas[sides, orders] = differentiate(self.formulas[sides, lower], self._variables[last])


def traced_probability(family: Definition, numerical: Numerical, ends: Pair, top: Array, params: Columns) -> Node:
    """The node for log P(low < Y <= high), where some arguments are nodes. ``top`` is the end of the support."""
    graph = next(value.graph for value in (*ends, *params.values()) if isinstance(value, Node))
    low, high = (graph.lift(np.floor(end) if family.kind == "discrete" else end) for end in ends)
    key = (family, low.id, high.id, *(graph.lift(params[name]).id for name in family.domains))
    if key in graph.recorded:
        return graph.recorded[key]
    # An end that cuts nothing off is open, and an empty interval is left out of the work.
    bottom = family.support.low
    start, end = (y <= bottom if family.kind == "continuous" else y < bottom for y in (low, high))
    empty = end | (low >= top) | (low >= high)
    data = [params[name] for name in family.row_data]
    data += [np.where(start | empty, -np.inf, low), np.where((high >= top) | empty, np.inf, high)]
    variables = [_to_line(params[p.name], p.domain) for p in family.parameters]
    traced = TracedProbability(family, numerical)
    value = opaque(graph, lambda *values: _Run(traced, values).derivative, traced.prepare, variables, data)
    return graph.recorded.setdefault(key, value + np.where(empty, -np.inf, 0.0))


def _pick(values: list[Array], rows: Array) -> list[Array]:
    return [value.take(rows) if value.ndim else value for value in values]


class _Run:
    """The probabilities of one block of rows. A value that is the same on all rows stays a single number."""

    def __init__(self, traced: TracedProbability, values: tuple[Array, ...]) -> None:
        self.shape = np.broadcast(*values).shape
        flat = [x if np.ndim(x) == 0 else (x if x.shape == self.shape else x + np.zeros(self.shape)) for x in values]
        flat = [x.ravel() if np.ndim(x) > 1 else x for x in flat]
        self.size = math.prod(self.shape)
        bounded = flat[-2] > -np.inf, flat[-1] < np.inf
        self.groups: list[tuple[Any, _Group]] = []
        for sides in _SIDES:
            chosen = (bounded[0] == sides[0]) & (bounded[1] == sides[1])
            count = np.count_nonzero(chosen)
            if count == np.size(chosen):
                self.groups.append((slice(None), _Group(traced, sides, flat, self.size)))
            elif count:
                rows = chosen.nonzero()[0]
                self.groups.append((rows, _Group(traced, sides, _pick(flat, rows), count)))

    def derivative(self, orders: Orders) -> Array:
        found = np.zeros(self.shape)
        flat = found.reshape(-1)
        for rows, group in self.groups:
            flat[rows] = group.derivative(orders)
        return found[()]


class _Group:
    """Rows whose intervals have one shape."""

    def __init__(self, traced: TracedProbability, sides: tuple[bool, bool], values: list[Array], size: int) -> None:
        self.traced, self.sides, self.values, self.size = traced, sides, values, size
        self.memo = Memo(dict(zip(traced.inputs, values)))
        self.unknown = np.isnan(self._exact((0,) * len(traced.family.parameters)))
        self.known = not self.unknown.any()
        self._numerical: dict[bytes, tuple[Array, Differences, Array]] = {}

    def _exact(self, orders: Orders) -> Array:
        formula = self.traced.formulas.get((self.sides, orders))
        return np.float64(np.nan) if formula is None else self.memo.value(formula)

    def derivative(self, orders: Orders) -> Array:
        exact = self._exact(orders)
        if self.known and math.isfinite(exact.sum()):
            return exact
        failed = self.unknown | ~np.isfinite(exact) if any(orders) else self.unknown
        if not failed.any():
            return exact
        failed = np.broadcast_to(failed, self.size)
        found = np.full(self.size, exact)
        if (key := failed.tobytes()) not in self._numerical:
            self._numerical[key] = self._differences(failed)
        value, differences, copies = self._numerical[key]
        # An impossible row has no derivatives, and must not spoil those of a mixture that it is part of.
        distinct = np.where(value > -np.inf, differences.derivative(orders), 0.0) if any(orders) else value
        found[failed] = distinct[copies]
        return found

    def _differences(self, chosen: Array) -> tuple[Array, Differences, Array]:
        """The values and differences of the distinct rows among those chosen, and which of them each row is."""
        traced, family = self.traced, self.traced.family
        table = np.array([np.broadcast_to(x, self.size)[chosen] for x in self.values])
        distinct, copies = np.unique(table, axis=1, return_inverse=True)
        values = list(distinct)
        count = len(family.parameters)

        def function(rows: Array, point: list[Array]) -> Array:
            *data, low, high = _pick(values[count:], rows)
            return traced.numerical(low, high, traced.arguments([*point, *data]))

        value = function(np.arange(len(values[0])), values[:count])
        scale = traced.arguments(values).get(family.with_role("scale") or "")
        locations = [p.role == "location" and p.domain == REAL for p in family.parameters]
        sizes = [
            np.abs(scale) if location and scale is not None else np.maximum(np.abs(t) * (p.domain == REAL), 1.0)
            for p, t, location in zip(family.parameters, values, locations)
        ]
        return value, Differences(function, values[:count], value, sizes, locations), copies.ravel()
