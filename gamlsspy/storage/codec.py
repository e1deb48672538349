"""The package's one JSON codec: plain data and arrays as strict JSON, to the last bit."""

from __future__ import annotations

from typing import Any

import numpy as np


def encode(value: Any) -> Any:
    """Plain data, in which an array is {"$array": values, "shape": shape, "dtype": "float" or "int"}."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        flat = value.ravel().tolist()
        values = flat if np.isfinite(value).all() else [x if np.isfinite(x) else str(x) for x in flat]
        return {"$array": values, "shape": list(value.shape), "dtype": "float" if value.dtype.kind == "f" else "int"}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        items = {key: encode(item) for key, item in value.items()}
        return {"$dict": list(map(list, items.items()))} if any(key.startswith("$") for key in items) else items
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"$number": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"A {type(value).__name__} cannot be saved; a term may keep numbers, strings, lists and arrays.")


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return np.array(value["$array"], {"float": float, "int": np.int64}[value["dtype"]]).reshape(value["shape"])
    if "$dict" in value:  # a user's own keys, which could be mistaken for these marks
        return {key: decode(item) for key, item in value["$dict"]}
    if "$number" in value:
        return float(value["$number"])
    return {key: decode(item) for key, item in value.items()}
