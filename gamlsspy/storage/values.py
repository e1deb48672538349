"""Arrays and frames as strict JSON, to the last bit."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd


def encode(value: Any) -> Any:
    """Plain data, in which an array is {"$array": values, "shape": shape, "dtype": "float" or "int"}."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        flat = value.ravel().tolist()
        values = flat if np.isfinite(value).all() else [x if np.isfinite(x) else str(x) for x in flat]
        return {"$array": values, "shape": list(value.shape), "dtype": "float" if value.dtype.kind == "f" else "int"}
    if isinstance(value, np.ndarray | np.generic):
        return encode(value.tolist())
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return {"$number": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"A {type(value).__name__} cannot be saved; a term may keep numbers, strings, lists and arrays.")


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return np.array(value["$array"], {"float": float, "int": np.int64}[value["dtype"]]).reshape(value["shape"])
    if "$number" in value:
        return float(value["$number"])
    return {key: decode(item) for key, item in value.items()}


def pack_column(column: pd.Series) -> dict[str, Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = pack_column(column.cat.categories.to_series())
        return {
            "kind": "category",
            "levels": levels,
            "ordered": bool(column.cat.ordered),
            "values": column.cat.codes.to_numpy(),
        }
    if column.dtype.kind in "Mm":
        zone = getattr(column.dtype, "tz", None)
        values = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
        return {
            "kind": "time",
            "dtype": str(values.dtype),
            "zone": zone and str(zone),
            "values": values.astype(np.int64),
        }
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "if":
        return {"kind": "number", "values": column.to_numpy()}
    plain = [None if pd.isna(x) is True else x if isinstance(x, str | int | float) else str(x) for x in column.tolist()]
    return {"kind": "other", "values": plain}


def unpack_column(saved: dict[str, Any]) -> pd.Series:
    if saved["kind"] == "category":
        return pd.Series(pd.Categorical.from_codes(saved["values"], unpack_column(saved["levels"]), saved["ordered"]))
    if saved["kind"] == "time":
        if not saved["dtype"].startswith(("datetime64", "timedelta64")):
            raise ValueError("a time column has another type")
        times = pd.Series(saved["values"].astype(saved["dtype"]))
        return times if saved["zone"] is None else times.dt.tz_localize("UTC").dt.tz_convert(saved["zone"])
    return pd.Series(saved["values"])


def pack_frame(frame: pd.DataFrame) -> dict[str, Any]:
    index = frame.index
    return {
        "columns": {name: pack_column(frame[name]) for name in frame.columns},
        "index": [pack_column(index.get_level_values(i).to_series()) for i in range(index.nlevels)],
        "index_names": [name if name is None else str(name) for name in index.names],
    }


def unpack_frame(saved: dict[str, Any]) -> pd.DataFrame:
    index = pd.MultiIndex.from_arrays([unpack_column(level) for level in saved["index"]], names=saved["index_names"])
    frame = pd.DataFrame({name: unpack_column(column) for name, column in saved["columns"].items()})
    return frame.set_axis(index if index.nlevels > 1 else index.get_level_values(0))
