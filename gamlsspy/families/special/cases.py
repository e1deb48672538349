"""A function with two formulas, of which each row computes only its own."""

import functools
from collections.abc import Callable

import numpy as np

from ...autodiff import Graph, Orders, Program, differentiate, primitive
from ..types import Array

Formula = Callable[..., Array]


def _derivative(formula: Formula, orders: Orders) -> Formula:
    """One derivative of a traceable formula, as a function of arrays."""
    graph = Graph()
    inputs = [graph.input(str(k)) for k in range(len(orders))]
    node = formula(*inputs)
    for variable, order in zip(inputs, orders):
        for _ in range(order):
            node = differentiate(node, variable)
    program = Program([node], inputs)
    return lambda *args: program.run(args)[0]


def by_cases(is_rare: Formula, rare: Formula, usual: Formula, arguments: int) -> Formula:
    """The traceable function ``np.where(is_rare(*args), rare(*args), usual(*args))``, with exact derivatives.

    In a graph, ``np.where`` computes both formulas on all rows. Here ``rare`` costs nothing unless a row needs it.
    """

    @functools.cache
    def step(orders: Orders) -> Formula:
        on_rare, on_usual = (_derivative(formula, orders) if any(orders) else formula for formula in (rare, usual))

        def evaluate(*args: Array) -> Array:
            flags = is_rare(*args)
            if not (count := np.count_nonzero(flags)):
                return on_usual(*args)
            if count == np.size(flags):
                return on_rare(*args)
            value = on_usual(*args)
            flags, *columns = np.broadcast_arrays(flags, *args)
            value[flags] = on_rare(*(column[flags] if np.ndim(arg) else arg for arg, column in zip(args, columns)))
            return value

        def slope(k: int, *args: Array) -> Array:
            return step(tuple(order + (j == k) for j, order in enumerate(orders)))(*args)

        return primitive(*(functools.partial(slope, k) for k in range(arguments)))(evaluate)

    return step((0,) * arguments)
