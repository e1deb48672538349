"""Checking what a saved file says a term's attributes are, against the annotations of its class."""

from __future__ import annotations

import typing
from types import UnionType
from typing import Any

import numpy as np


def conforms(value: Any, kind: Any) -> bool:
    """Whether plain data is of an annotated type. Numbers must be finite."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is UnionType:
        return any(conforms(value, part) for part in parts)
    if origin in (list, tuple):
        return isinstance(value, list | tuple) and all(conforms(item, parts[0]) for item in value)
    if kind is float:
        return isinstance(value, int | float) and bool(np.isfinite(value))
    if kind is np.ndarray:
        return isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
    return kind is Any or isinstance(value, origin or kind)


def check_declared(kind: type, state: dict[str, Any]) -> None:
    """A built-in term's state holds the attributes that its class annotates, each of its type, and nothing else."""
    declared = typing.get_type_hints(kind)
    for name, value in state.items():
        if name not in declared or not conforms(value, declared[name]):
            raise ValueError(f"the state of {kind.__name__} has a bad entry {name!r}")
    if absent := [name for name in declared if name not in state and not hasattr(kind, name)]:
        raise ValueError(f"the state of {kind.__name__} lacks {absent[0]!r}")


def check_names(kind: type, state: dict[str, Any]) -> None:
    """No entry of a state may replace a method or one of Python's own attributes."""
    if any(name.startswith("__") or callable(getattr(kind, name, None)) for name in state):
        raise ValueError(f"the state of {kind.__name__} has a forbidden name")
