"""The log-probability of an interval, in a form that can be differentiated for any family.

A censored or truncated likelihood is made of these. If a family's ``log_tails`` is plain NumPy, it is traced and
differentiated exactly. Otherwise, and in any row where that formula gives no answer, the family's numerical
probability is differenced in the parameters.
"""

import itertools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ...autodiff import Differences, Graph, Memo, Node, Orders, corners, differentiate, guessed, opaque
from ...distinct import distinct_rows
from ..ranges import REAL, Interval
from ..special.smooth import log1m_exp
from ..types import Array, Columns, Pair
from .definition import Definition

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


def _arguments(family: Definition, values: list[Array]) -> Columns:
    """The family's arguments, from its parameters on the real line and then its row data."""
    params = {p.name: _from_line(t, p.domain) for p, t in zip(family.parameters, values)}
    return params | dict(zip(family.row_data, values[len(params) :]))


class _Formulas:
    """The log-probability of one shape of interval, and its derivatives, in a graph of their own.

    The variables of differentiation are the parameters, each carried to the real line; with the usual links they
    are the linear predictors. A formula is derived when it is first needed, since most data have one shape only.
    """

    def __init__(self, family: Definition, sides: tuple[bool, bool], wanted: list[Orders]) -> None:
        self._family, self._sides, self._wanted = family, sides, wanted
        graph = Graph()
        self.inputs = [graph.input(name) for name in (*family.domains, "(low", "high]")]
        self._found: dict[Orders, Node | None] = {}
        self._lock = threading.Lock()

    def __getitem__(self, orders: Orders) -> Node | None:
        """The formula of one derivative; None if the family has no closed form that can be traced."""
        if orders not in self._found:
            with self._lock, np.errstate(all="ignore"):
                for each in self._wanted:  # always in one order, so that rounding does not depend on earlier fits
                    self._derive(each)
        return self._found[orders]

    def _derive(self, orders: Orders) -> Node | None:
        if orders not in self._found and any(orders):
            last = max(k for k, order in enumerate(orders) if order)
            lower = self._derive(tuple(order - (k == last) for k, order in enumerate(orders)))
            self._found[orders] = None if lower is None else differentiate(lower, self.inputs[last])
        elif orders not in self._found:
            self._found[orders] = self._trace()
        return self._found[orders]

    def _trace(self) -> Node | None:
        family, graph, names = self._family, self.inputs[0].graph, set(self._family.parameter_names)
        params = _arguments(family, self.inputs)
        tails: list[Any] = []
        try:
            for y in itertools.compress(self.inputs[-2:], self._sides):
                tails.append([graph.lift(tail) for tail in family.log_tails(y, **params)])
        except (TypeError, AttributeError, ValueError):  # the closed form is not plain NumPy
            return None
        if not all(tail.inputs and not any(node.inputs & names for node in guessed(tail)) for tail in tails[0]):
            return None
        value = tails[0][self._sides[0]]
        if all(self._sides):
            value, beyond = between(*tails)
            value = np.where(beyond > -NARROW, np.nan, value)
        for corner in corners(value):
            value = np.where(abs(corner) < _CORNER, np.nan, value) if corner.inputs & names else value
        return value


class _Probability:
    """A family's two ways to the log-probability: formulas for each shape of interval, and numbers."""

    def __init__(self, family: Definition, numerical: Numerical) -> None:
        self.family, self.numerical = family, numerical
        self.wanted: list[Orders] = []
        self.formulas = {sides: _Formulas(family, sides, self.wanted) for sides in _SIDES}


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
    traced = _Probability(family, numerical)
    value = opaque(graph, lambda *values: _Run(traced, values).derivative, traced.wanted.append, variables, data)
    return graph.recorded.setdefault(key, value + np.where(empty, -np.inf, 0.0))


def _pick(values: list[Array], rows: Array) -> list[Array]:
    return [value.take(rows) if value.ndim else value for value in values]


class _Run:
    """The probabilities of one block of rows. A value that is the same on all rows stays a single number."""

    def __init__(self, traced: _Probability, values: tuple[Array, ...]) -> None:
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
                self.groups.append((rows, _Group(traced, sides, _pick(flat, rows), rows.size)))

    def derivative(self, orders: Orders) -> Array:
        found = np.zeros(self.shape)
        flat = found.reshape(-1)
        for rows, group in self.groups:
            flat[rows] = group.derivative(orders)
        return found[()]


class _Group:
    """Rows whose intervals have one shape."""

    def __init__(self, traced: _Probability, sides: tuple[bool, bool], values: list[Array], size: int) -> None:
        self.traced, self.sides, self.values, self.size = traced, sides, values, size
        self.memo = Memo(dict(zip(traced.formulas[sides].inputs, values)))
        self.unknown = np.isnan(self._exact((0,) * len(traced.family.parameters)))
        self.known = not self.unknown.any()
        self._numerical: dict[bytes, tuple[Array, Differences, Array]] = {}

    def _exact(self, orders: Orders) -> Array:
        formula = self.traced.formulas[self.sides][orders]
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
        columns = [np.broadcast_to(x, self.size)[chosen].astype(float) for x in self.values]
        examples, copies = distinct_rows(columns)
        values = [column[examples] for column in columns]
        count = len(family.parameters)

        def function(rows: Array, point: list[Array]) -> Array:
            *data, low, high = _pick(values[count:], rows)
            return traced.numerical(low, high, _arguments(family, [*point, *data]))

        value = function(np.arange(len(values[0])), values[:count])
        scale = _arguments(family, values).get(family.with_role("scale") or "")
        locations = [p.role == "location" and p.domain == REAL for p in family.parameters]
        sizes = [
            np.abs(scale) if location and scale is not None else np.maximum(np.abs(t) * (p.domain == REAL), 1.0)
            for p, t, location in zip(family.parameters, values, locations)
        ]
        return value, Differences(function, values[:count], value, sizes, locations), copies
