"""The arguments of the distribution functions: checking, broadcasting and missing values."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...progress import tick
from ..numerics.rows import take
from ..ranges import Interval
from ..types import Array

#: Rows at a time: enough to share the overhead of a search, and few enough for the processor's cache.
_BLOCK = 32768


def as_numbers(name: str, values: Any, domain: Interval | None = None) -> Array:
    """``values`` as an array of floats; an error that uses ``name`` if they are not numbers in ``domain``."""
    try:
        if hasattr(values, "isna"):  # pandas, whose own missing value NumPy cannot convert
            values = values.to_numpy(dtype=float, na_value=np.nan)
        values = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric: {error}") from None
    if domain is None or np.count_nonzero(inside := domain.contains(values)) == values.size:
        return values
    if (bad := ~(inside | np.isnan(values))).any():
        raise ValueError(f"{name} takes {domain}, but got {values[bad][0]:g}.")
    return values


def _column(array: Array, shape: Any) -> Array:
    """The array broadcast and flattened. It may be the caller's memory, so it cannot be written to."""
    column = (array if array.shape == shape else np.broadcast_to(array, shape)).reshape(-1)
    column.flags.writeable = False
    return column


def evaluate(
    function: Callable[..., Array], arrays: Mapping[str, Array], shape: Any = None, block: int = _BLOCK
) -> Array:
    """``function(**arrays)`` on the rows without NaN, in blocks of one-dimensional arrays."""
    try:
        shape = np.broadcast(*arrays.values()).shape if shape is None else shape
        columns = {name: _column(array, shape) for name, array in arrays.items()}
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        wanted = "together" if shape is None else f"to size {shape}"
        raise ValueError(f"The shapes do not broadcast {wanted}: {shapes}.") from None
    result = np.full(shape, np.nan)
    flat = result.reshape(-1)
    gaps = [np.isnan(columns[name]) for name, array in arrays.items() if np.count_nonzero(np.isnan(array))]
    complete = np.flatnonzero(~np.logical_or.reduce(gaps)) if gaps else None
    with np.errstate(all="ignore"):
        for begin in range(0, flat.size if complete is None else complete.size, block):
            rows = slice(begin, begin + block) if complete is None else complete[begin : begin + block]
            flat[rows] = function(**take(columns, rows))
            tick()
    return result[()]
