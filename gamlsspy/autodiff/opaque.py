"""A function that computes its own derivatives, sharing work among them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .differences import Orders, raised
from .graph import Graph, Node, Op


def opaque(
    graph: Graph,
    begin: Callable[..., Callable[[Orders], Any]],
    prepare: Callable[[Orders], object],
    variables: Sequence[Any],
    data: Sequence[Any],
) -> Node:
    """Record a function of `variables` and `data` whose inner workings the graph does not see.

    Each run of a program calls ``begin(*variables, *data)`` once, and asks the result for every derivative that
    it needs, the value being that of order zero. `prepare` hears of each derivative beforehand, as it is recorded.
    """
    nodes = [graph.lift(value) for value in (*variables, *data)]
    # Made directly, since a graph would turn a node with constant arguments into a number.
    table = Node(graph, Op(begin, (None,) * len(nodes)), tuple(nodes))

    @functools.cache
    def derivative(orders: Orders) -> Node:
        prepare(orders)
        rules = [lambda *_, k=k: derivative(raised(orders, k)) for k in range(len(variables))]
        return graph.apply(Op(lambda ask, *_: ask(orders), (None, *rules)), table, *nodes[: len(variables)])

    return derivative((0,) * len(variables))
