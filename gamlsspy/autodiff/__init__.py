"""Mechanical derivatives of NumPy code.

A log-density is called once with `Node` objects in place of arrays. That records it as a graph, which is
differentiated symbolically and then run as a flat list of NumPy calls.
"""

from .calculus import derivatives, differentiate
from .differences import Differences, Orders
from .graph import Graph, Node
from .opaque import opaque
from .primitives import NUMERIC, NUMERIC_POSITIVE, Differenced, constant, is_traced, primitive
from .program import Memo, Program, frontier
from .rules import corners, guessed, has_finite_log, polygamma

__all__ = [
    "NUMERIC",
    "NUMERIC_POSITIVE",
    "Differenced",
    "Differences",
    "Graph",
    "Memo",
    "Node",
    "Orders",
    "Program",
    "constant",
    "corners",
    "derivatives",
    "differentiate",
    "frontier",
    "guessed",
    "has_finite_log",
    "is_traced",
    "opaque",
    "polygamma",
    "primitive",
]
