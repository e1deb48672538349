"""Functions of two arguments that find their value and their first and second derivatives together."""

from collections.abc import Callable, Sequence

from ...autodiff import Node, Orders, opaque
from ..types import Array

#: ``jet(a, b, *data)``: the value, the two slopes, and the second derivatives in (a, a), (a, b) and (b, b).
Jet = Callable[..., Sequence[Array]]

_ORDERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
#: Third derivatives are differences of second ones. This step balances their curvature against their rounding.
_STEP = 2.0**-14


def _derivatives(jet: Jet, size: Callable[..., Array], a: Array, b: Array, *data: Array) -> Callable[[Orders], Array]:
    known = dict(zip(_ORDERS, jet(a, b, *data)))
    sides: dict[bool, list[Callable[[Orders], Array]]] = {}

    def derivative(orders: Orders) -> Array:
        if orders in known:
            return known[orders]
        in_b = orders[1] > 0
        step = _STEP if in_b else _STEP * size(a, b)
        if in_b not in sides:
            moves = [(a, b + h) if in_b else (a + h, b) for h in (step, -step)]
            sides[in_b] = [_derivatives(jet, size, *moved, *data) for moved in moves]
        up, down = (side((orders[0] - (not in_b), orders[1] - in_b)) for side in sides[in_b])
        return (up - down) / (2.0 * step)

    return derivative


def traced_jet(jet: Jet, size: Callable[..., Array], *arguments: Array) -> Node:
    """The function as a step of the graph that one of ``(a, b, *data)`` belongs to.

    It bends over a distance of about ``size(a, b)`` in a, and of about 1 in b.
    """
    graph = next(value.graph for value in arguments if isinstance(value, Node))
    if (key := (jet, *(graph.lift(value).id for value in arguments))) not in graph.recorded:
        graph.recorded[key] = opaque(
            graph, lambda *values: _derivatives(jet, size, *values), lambda _: None, arguments[:2], arguments[2:]
        )
    return graph.recorded[key]
