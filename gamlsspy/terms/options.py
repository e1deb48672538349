"""Checks on the inputs and options that a formula gives to a term."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import pandas as pd


class TextInput(ValueError):
    """A term that needs numbers was given labels. `values` is the input, so that a caller can name its column."""

    def __init__(self, values: Any = None) -> None:
        super().__init__("it needs numbers, but got text or a factor")
        self.values = values


def numeric(x: Any, matrix: bool = False) -> np.ndarray:
    """An input that must hold numbers: one column, or with `matrix` any number of them."""
    if isinstance(x, pd.Categorical):
        raise TextInput(x)
    if np.ndim(x) > 1 and not matrix:
        raise ValueError("each input must be one column")
    return np.asarray(x, dtype=float)


def distinct_values(x: Any, distinct: int, enough: int | None = None) -> np.ndarray:
    """The sorted distinct values of a term's input, of which there must be at least `distinct`.

    If there are over `enough`, some between the least and the greatest may be left out, which saves sorting them.
    """
    x = numeric(x)
    if enough and len(x) > 4 * enough and len(some := np.unique(np.r_[x[: 2 * enough], x.min(), x.max()])) > enough:
        return some
    values = np.unique(x)
    if len(values) < distinct:
        raise ValueError(f"it needs at least {distinct} distinct values, but there are {len(values)}")
    return values


def number(name: str, value: Any, low: float, high: float = np.inf, whole: bool = False) -> Any:
    """A checked numeric option. None passes."""
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high and np.isfinite(float(value))):
        reach = f"from {low:g} to {high:g}" if high < np.inf else f"of {low:g} or more"
        raise ValueError(f"{name} must be a number {reach}, not {value!r}")
    if whole and float(value) % 1:
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(float(value)) if whole else float(value)


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, numbers.Real | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} must be TRUE or FALSE, not {value!r}")
    return bool(value)


def listed(value: Any) -> list[Any]:
    """An option that may be one value or several, as a list."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    return list(value) if isinstance(value, list | tuple) else [value]


def interval(name: str, value: Any, meaning: str) -> list[float]:
    """An option that is two numbers, the smaller first."""
    ends = [number(name, end, -np.inf) for end in listed(value)]
    if len(ends) != 2 or None in ends or ends[0] >= ends[1]:
        raise ValueError(f"{name} must be {meaning}")
    return ends


def at_most_one(**options: Any) -> None:
    """Refuse options that contradict each other."""
    if len(given := [name for name, value in options.items() if value is not None]) > 1:
        raise ValueError(f"give {given[0]} or {given[1]}, not both")
