"""Mechanical derivatives of NumPy code.

A log-density is called once with `Node` objects in place of arrays. That records it as a graph, which is
differentiated symbolically and then run as a flat list of NumPy calls.
"""

from .calculus import derivatives, differentiate
from .graph import Graph, Node
from .primitives import NUMERIC, NUMERIC_POSITIVE, Differenced, primitive
from .program import Program, frontier
from .rules import polygamma

__all__ = [
    "NUMERIC",
    "NUMERIC_POSITIVE",
    "Differenced",
    "Graph",
    "Node",
    "Program",
    "derivatives",
    "differentiate",
    "frontier",
    "polygamma",
    "primitive",
]
