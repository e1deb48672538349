"""Functions that the graph treats as one step, with stated or differenced derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .graph import Node, Op

# Near the fourth root of the rounding error, which suits second differences. A step has no derivative.
_STEP = Op(lambda size: 2.0**-13 * size, (None,))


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
    slope = _central(lambda at: graph.apply(op, *at), rule, position, args)
    return graph.apply(_slope_op(op, position), slope, *args)


def _shifted(rule: Differenced, position: int, args: tuple[Node, ...]) -> tuple[Node, Any, Any]:
    step = args[0].graph.apply(_STEP, rule.size(args[position], args))
    up, down = ((*args[:position], x, *args[position + 1 :]) for x in (args[position] + step, args[position] - step))
    return step, up, down


def _central(function: Callable[[Any], Node], rule: Differenced, position: int, args: tuple[Node, ...]) -> Node:
    step, up, down = _shifted(rule, position, args)
    return (function(up) - function(down)) / (2 * step)


@functools.lru_cache(maxsize=256)
def _slope_op(op: Op, position: int) -> Op:
    """Passes a first difference through, and gives its derivatives from the same evaluations where it can."""
    rule = op.rules[position]

    def second(other: int, _slope: Node, *args: Node) -> Node:
        graph = args[0].graph
        if other != position:
            return _central(lambda at: partial(op, other, at), rule, position, args)
        step, up, down = _shifted(rule, position, args)
        centre = graph.apply(op, *args)
        return ((graph.apply(op, *up) - centre) + (graph.apply(op, *down) - centre)) / (step * step)

    return Op(lambda slope, *_: slope, (None, *(functools.partial(second, i) for i in range(len(op.rules)))))
