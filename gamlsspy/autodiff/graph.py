"""Expression graphs that share equal subexpressions and cancel factors as they are built."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

Powers = frozenset[tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Op:
    """A function of arrays, with a rule for the partial derivative in each argument (None: it is zero)."""

    function: Callable[..., Any]
    rules: tuple[Any, ...] = ()
    boolean: bool = False


ADD, SUBTRACT, MULTIPLY, SCALE = Op(operator.add), Op(operator.sub), Op(operator.mul), Op(operator.mul)
RECIPROCAL, WHERE = Op(lambda x: 1.0 / x), Op(np.where)
AS_NUMBER = Op(lambda x: x * 1.0, (None,))

#: How each NumPy function is recorded; `rules` fills this in. The key None serves every other ufunc.
RECORDERS: dict[Any, Callable[..., Node]] = {}


def _forward(ufunc: np.ufunc) -> Callable[..., Node]:
    return lambda *nodes: ufunc(*nodes)


def _reflected(ufunc: np.ufunc) -> Callable[..., Node]:
    return lambda node, other: ufunc(other, node)


class Node:
    """One value in a graph. It stands in for an array in arithmetic, ufuncs, `np.where` and `np.clip`."""

    __slots__ = ("args", "graph", "id", "inputs", "op", "powers", "value")

    def __init__(self, graph: Graph, op: Op | None, args: tuple[Node, ...]) -> None:
        self.graph, self.op, self.args = graph, op, args
        self.id = len(graph.nodes)
        self.inputs: frozenset[str] = frozenset().union(*(arg.inputs for arg in args))
        self.powers: Powers = frozenset([(self.id, 1)])  # as a product of powers of other nodes
        self.value: Any = None  # set for constants
        graph.nodes.append(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        nodes = [self.graph.lift(arg) for arg in args]
        return RECORDERS[ufunc](*nodes) if ufunc in RECORDERS else RECORDERS[None](ufunc, *nodes)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in RECORDERS or options:
            return NotImplemented
        return RECORDERS[function](*(arg if arg is None else self.graph.lift(arg) for arg in args))

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("a traced value cannot become an array")

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth value; use np.where")

    def __hash__(self) -> int:
        return self.id

    __add__, __radd__ = _forward(np.add), _reflected(np.add)
    __sub__, __rsub__ = _forward(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _forward(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _forward(np.divide), _reflected(np.divide)
    __pow__, __rpow__ = _forward(np.power), _reflected(np.power)
    __and__, __rand__ = _forward(np.logical_and), _reflected(np.logical_and)
    __or__, __ror__ = _forward(np.logical_or), _reflected(np.logical_or)
    __neg__, __pos__ = _forward(np.negative), _forward(np.positive)
    __abs__, __invert__ = _forward(np.absolute), _forward(np.logical_not)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
    __eq__, __ne__ = _forward(np.equal), _forward(np.not_equal)  # type: ignore[assignment]


class Graph:
    """Builds nodes. A node's arguments always precede it in `nodes`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.slopes: dict[tuple[int, int], Node] = {}
        #: Results that are costly to record, kept by their callers under keys of their own.
        self.recorded: dict[Any, Node] = {}
        self._known: dict[Any, Node] = {}
        self.zero, self.one = self.lift(0.0), self.lift(1.0)
        self._products: dict[Powers, Node] = {frozenset(): self.one}

    def input(self, name: str) -> Node:
        if name not in self._known:
            self._known[name] = Node(self, None, ())
            self._known[name].inputs = frozenset([name])
        return self._known[name]

    def lift(self, value: Any) -> Node:
        """The node for a number; a node is returned as it is."""
        if isinstance(value, Node):
            return value
        number = float(value)
        if number not in self._known:
            self._known[number] = Node(self, None, ())
            self._known[number].value = np.float64(number)
        return self._known[number]

    def apply(self, op: Op, *args: Node) -> Node:
        if all(arg.value is not None for arg in args):
            with np.errstate(all="ignore"):
                return self.lift(op.function(*(arg.value for arg in args)))
        key = (op, *(arg.id for arg in args))
        if key not in self._known:
            self._known[key] = Node(self, op, args)
        return self._known[key]

    def split(self, node: Node) -> tuple[float, Node]:
        """A node as a constant times the rest."""
        if node.value is not None:
            return float(node.value), self.one
        if node.op is SCALE:
            return float(node.args[0].value), node.args[1]
        return 1.0, self.apply(AS_NUMBER, node) if node.op and node.op.boolean else node

    def scale(self, factor: float, base: Node) -> Node:
        if factor == 0:
            return self.zero
        return base if factor == 1 else self.apply(SCALE, self.lift(factor), base)

    def add(self, a: Node, b: Node) -> Node:
        (p, x), (q, y) = self.split(a), self.split(b)
        if p == 0 or q == 0:
            return self.scale(q, y) if p == 0 else self.scale(p, x)
        if x is y:
            return self.scale(p + q, x)
        if x.id > y.id:
            (p, x), (q, y) = (q, y), (p, x)
        if abs(p) == abs(q) and np.isfinite(p):
            if p == q:
                return self.scale(p, self.apply(ADD, x, y))
            return self.scale(abs(p), self.apply(SUBTRACT, *((x, y) if p > 0 else (y, x))))
        if q == -1:
            return self.apply(SUBTRACT, self.scale(p, x), y)
        if p == -1:
            return self.apply(SUBTRACT, self.scale(q, y), x)
        return self.apply(ADD, self.scale(p, x), self.scale(q, y))

    def multiply(self, a: Node, b: Node) -> Node:
        (p, x), (q, y) = self.split(a), self.split(b)
        if p == 0 or q == 0:
            return self.zero
        if x is self.one or y is self.one:
            return self.scale(p * q, y if x is self.one else x)
        left = dict(x.powers)
        cancels = any(left.get(atom, 0) * power < 0 for atom, power in y.powers)
        for atom, power in y.powers:
            left[atom] = left.get(atom, 0) + power
        powers = frozenset((atom, power) for atom, power in left.items() if power)
        return self.scale(p * q, self._rebuild(powers) if cancels else self._product(powers, MULTIPLY, x, y))

    def reciprocal(self, node: Node) -> Node:
        factor, base = self.split(node)
        if base is self.one:
            return self.apply(RECIPROCAL, node)
        powers = frozenset((atom, -power) for atom, power in base.powers)
        return self.scale(1 / factor, self._product(powers, RECIPROCAL, base))

    def integer_power(self, node: Node, power: int) -> Node:
        base, result = (node if power > 0 else self.reciprocal(node)), self.one
        for _ in range(abs(power)):
            result = self.multiply(result, base)
        return result

    def _product(self, powers: Powers, op: Op, *args: Node) -> Node:
        if len(powers) == 1 and next(iter(powers))[1] == 1:
            return self.nodes[next(iter(powers))[0]]
        if powers not in self._products:
            self._products[powers] = Node(self, op, args)
            self._products[powers].powers = powers
        return self._products[powers]

    def _rebuild(self, powers: Powers) -> Node:
        """A product from its surviving factors, so that those that cancelled are never computed."""
        if powers in self._products:
            return self._products[powers]
        result = self.one
        for atom, power in sorted(powers):
            result = self.multiply(result, self.integer_power(self.nodes[atom], power))
        return result


def ancestors(outputs: Iterable[Node], stop: Callable[[Node], bool]) -> list[Node]:
    """The outputs and all they need, arguments first. Nodes where `stop` holds are listed but not entered."""
    seen: dict[int, Node] = {}
    waiting = list(outputs)
    while waiting:
        node = waiting.pop()
        if node.id not in seen:
            seen[node.id] = node
            if not stop(node):
                waiting.extend(node.args)
    return [seen[key] for key in sorted(seen)]
