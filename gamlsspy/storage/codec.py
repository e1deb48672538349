"""The package's one JSON codec: plain data and arrays as strict JSON, to the last bit.

Other programs hold every JSON number as a double, and may reorder keys. What is written here survives both.
"""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..linalg import LinearMap

#: A double holds every whole number up to this one.
_EXACT = 2**53


def encode(value: Any, packs: bool = True) -> Any:
    """Plain data, in which an array is {"$array": values, "shape": shape, "dtype": "float" or "int"}.

    A `LinearMap` is {"$map": [main, left, right]}, with a null right if it is the left. A sparse main is {"$sparse":
    [entries, their columns, where each row starts, width]}. The other two are the bulk of a large model, and digits are
    slow to write, so each is {"$doubles": [base64 of its little-endian floats, shape]}. Unless it `packs`, as
    for the checksum of a version 3 file, they are arrays.
    """
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        flat, is_float = value.ravel() + 0, value.dtype.kind == "f"  # adding 0 drops the sign of -0.0
        safe = np.isfinite(flat) if is_float else np.abs(flat.astype(float)) < _EXACT
        values = flat.tolist() if safe.all() else [x if keep else str(x) for x, keep in zip(flat.tolist(), safe)]
        return {"$array": values, "shape": list(value.shape), "dtype": "float" if is_float else "int"}
    if isinstance(value, LinearMap):
        sides = value.left, None if value.right is value.left else value.right
        return {
            "$map": [encode(value.main, packs), *(_doubles(x) if packs and x is not None else encode(x) for x in sides)]
        }
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        return {"$sparse": encode([rows.data, rows.indices, rows.indptr, rows.shape[1]])}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        items = {key: encode(item, packs) for key, item in value.items()}
        return {"$dict": list(map(list, items.items()))} if any(key.startswith("$") for key in items) else items
    if isinstance(value, list | tuple):
        return [encode(item, packs) for item in value]
    if isinstance(value, float) and (not np.isfinite(value) or value.is_integer()):
        return {"$number": str(value)}
    if isinstance(value, int) and abs(value) >= _EXACT:
        return {"$integer": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"A {type(value).__name__} cannot be saved; a term may keep numbers, strings, lists and arrays.")


def _doubles(values: np.ndarray) -> dict[str, Any]:
    return {"$doubles": [base64.b64encode(values.astype("<f8").tobytes()).decode(), list(values.shape)]}


def decode(value: Any) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return np.array(value["$array"], {"float": float, "int": np.int64}[value["dtype"]]).reshape(value["shape"])
    if "$doubles" in value:
        text, shape = value["$doubles"]
        return np.frombuffer(base64.b64decode(text), "<f8").astype(float).reshape(shape)
    if "$map" in value:
        main, left, right = decode(value["$map"])
        right = left if right is None else right
        if left is not None and (left.shape, right.shape) != tuple((size, left.shape[-1]) for size in main.shape):
            raise ValueError("the parts of a matrix do not fit together")
        return LinearMap(main, left, right)
    if "$sparse" in value:
        *arrays, width = decode(value["$sparse"])
        if width >= len(arrays[-1]):
            raise ValueError("a sparse matrix is wider than it is tall")
        (rows := sparse.csr_array(tuple(arrays), (len(arrays[-1]) - 1, width))).check_format()
        return rows
    if "$dict" in value:  # a user's own keys, which could be mistaken for these marks
        return {key: decode(item) for key, item in value["$dict"]}
    if "$number" in value:
        return float(value["$number"])
    if "$integer" in value:
        return int(value["$integer"])
    return {key: decode(item) for key, item in value.items()}


def key_orders(value: Any) -> Iterator[list[int]]:
    """For each object in encoded data, depth first, where each of its keys comes among them when they are sorted."""
    if isinstance(value, dict) and not _is_marked_number(value):
        ranks = {key: rank for rank, key in enumerate(sorted(value))}
        yield [ranks[key] for key in value]
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from key_orders(item)


def in_order(value: Any, orders: Iterator[list[int]]) -> Any:
    """Encoded data with its keys put back as `key_orders` found them."""
    if isinstance(value, dict) and not _is_marked_number(value):
        keys, ranks = sorted(value), next(orders, [])
        if sorted(ranks) != list(range(len(keys))):
            raise ValueError("entries have been added or removed")
        return {keys[rank]: in_order(value[keys[rank]], orders) for rank in ranks}
    return [in_order(item, orders) for item in value] if isinstance(value, list) else value


def _is_marked_number(value: dict[str, Any]) -> bool:
    return not value.keys().isdisjoint(("$array", "$number", "$integer"))
