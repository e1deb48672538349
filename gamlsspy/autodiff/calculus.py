"""Forward-mode differentiation of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .graph import ADD, MULTIPLY, RECIPROCAL, SCALE, SUBTRACT, WHERE, Graph, Node, ancestors
from .primitives import partial
from .program import Program


def differentiate(output: Node, variable: Node) -> Node:
    """The derivative of `output` in the input `variable`.

    Forward mode never multiplies by the branch that `np.where` left out, so a NaN there does no harm.
    """
    graph = output.graph

    def settled(node: Node) -> bool:
        return not variable.inputs <= node.inputs or node is variable or (node.id, variable.id) in graph.slopes

    def slope(node: Node) -> Node:
        return graph.one if node is variable else graph.slopes.get((node.id, variable.id), graph.zero)

    for node in ancestors([output], settled):
        if not settled(node):
            graph.slopes[node.id, variable.id] = _chain(node, [slope(arg) for arg in node.args])
    return slope(output)


def _chain(node: Node, slopes: list[Node]) -> Any:
    op, args, graph = node.op, node.args, node.graph
    assert op is not None
    if op is ADD:
        return graph.add(slopes[0], slopes[1])
    if op is SUBTRACT:
        return graph.add(slopes[0], -slopes[1])
    if op is SCALE or op is MULTIPLY:
        return slopes[0] * args[1] + args[0] * slopes[1]
    if op is RECIPROCAL:
        return -(node * (node * slopes[0]))
    if op is WHERE:
        return np.where(args[0], slopes[1], slopes[2])  # type: ignore[call-overload]
    total = graph.zero
    for position, slope in enumerate(slopes):
        if slope is not graph.zero:
            total = total + partial(op, position, args) * slope
    return total


def derivatives(
    function: Callable[..., Any], wrt: Sequence[str], **arrays: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Value, gradient and Hessian of `function(**arrays)`, element by element, in the arguments named by `wrt`."""
    graph = Graph()
    inputs = {name: graph.input(name) for name in arrays}
    value = graph.lift(function(**inputs))
    first = [differentiate(value, inputs[name]) for name in wrt]
    second = [differentiate(node, inputs[name]) for node in first for name in wrt]
    given = [np.asarray(array, dtype=float) for array in arrays.values()]
    shape = np.broadcast_shapes(*(array.shape for array in given))
    with np.errstate(all="ignore"):
        found = Program([value, *first, *second], list(inputs.values())).run(given)
    stacked = np.array([np.broadcast_to(array, shape) for array in found])
    k = len(wrt)
    return stacked[0], stacked[1 : 1 + k], stacked[1 + k :].reshape(k, k, *shape)
