"""Functions that the graph treats as one step, with stated or differenced derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .differences import STEP, Orders, raised, stencil, widening
from .graph import Node, Op

#: A step has no derivative.
_STEP = Op(lambda size: STEP * size, (None,))
_CONSTANT = Op(lambda value: value, (None,))


@dataclass(frozen=True, eq=False)
class Differenced:
    """Asks for central differences. `size(argument, all_arguments)` is the distance over which the function bends."""

    size: Callable[[Any, tuple[Any, ...]], Any]


NUMERIC = Differenced(lambda x, _: np.maximum(np.abs(x), 1.0))
NUMERIC_POSITIVE = Differenced(lambda x, _: x)


def primitive(*rules: Callable[..., Any] | Differenced | None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Make a function of arrays usable in a log-density.

    Give one rule an argument: a function of all the arguments that returns the partial derivative, `NUMERIC` or
    `NUMERIC_POSITIVE` for central differences (the second with a relative step), or None for data.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        op = Op(function, rules)

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            for arg in args:
                if isinstance(arg, Node):
                    return arg.graph.apply(op, *map(arg.graph.lift, args))
            return function(*args)

        return call

    return decorate


def partial(op: Op, position: int, args: tuple[Node, ...]) -> Node:
    """The partial derivative of `op` at `args`."""
    graph, rule = args[0].graph, op.rules[position]
    if rule is None:
        return graph.zero
    if not isinstance(rule, Differenced):
        return graph.lift(rule(*args))
    return _difference(op, raised((0,) * len(args), position), args)


def _combine(function: Callable[[tuple[Node, ...]], Node], op: Op, orders: Orders, args: tuple[Node, ...]) -> Node:
    """The central difference of `function`, with the steps that the rules of `op` ask for."""
    graph, wider = args[0].graph, widening(orders)
    steps = [
        wider * graph.apply(_STEP, graph.lift(rule.size(arg, args))) if order else graph.zero
        for rule, arg, order in zip(op.rules, args, orders)
    ]
    total = graph.zero
    for offsets, weight in stencil(orders):
        total = total + weight * function(tuple(x + j * h if j else x for x, j, h in zip(args, offsets, steps)))
    for step, order in zip(steps, orders):
        total = total / step**order
    return total


def _difference(op: Op, orders: Orders, args: tuple[Node, ...]) -> Node:
    graph = args[0].graph
    return graph.apply(_difference_op(op, orders), _combine(lambda at: graph.apply(op, *at), op, orders, args), *args)


@functools.lru_cache(maxsize=1024)
def _difference_op(op: Op, orders: Orders) -> Op:
    """Passes a difference through. Its own derivatives are higher differences of `op`, each with a suitable step."""

    def rule(position: int, _value: Node, *args: Node) -> Node:
        if isinstance(op.rules[position], Differenced):
            return _difference(op, raised(orders, position), args)
        return _combine(lambda at: partial(op, position, at), op, orders, args)

    return Op(lambda value, *_: value, (None, *(functools.partial(rule, k) for k in range(len(op.rules)))))


def constant(value: Any) -> Any:
    """The value, which differentiation then treats as fixed."""
    return value.graph.apply(_CONSTANT, value) if isinstance(value, Node) else value


def is_traced(*values: Any) -> bool:
    """Whether any of the values is being recorded in a graph."""
    return any(isinstance(value, Node) for value in values)
