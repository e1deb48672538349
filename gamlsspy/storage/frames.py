"""The training rows as plain data. Columns keep their types, since a refit and the residuals depend on them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

#: The types of cell that JSON lacks, each with the function that reads its text. Subclasses come first.
_CELLS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}
_NUMPY_TYPE = re.compile(r"bool|u?int\d+|float\d+|(datetime|timedelta)64\[\w+\]").fullmatch


def _pack_cell(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if pd.isna(cell) is True:
        return None
    tagged = ([tag, str(cell)] for tag, (kind, _) in _CELLS.items() if isinstance(cell, kind))
    return cell if isinstance(cell, str | int | float) else next(tagged, str(cell))


def _zone(zone: datetime.tzinfo) -> str | float:
    """A time zone's name in the IANA database, or else its fixed offset in seconds."""
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    in_file = re.search(r"tzfile\('(?:.*zoneinfo/)?([^/].*)'\)", repr(zone))  # dateutil has no attribute for it
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or (in_file[1] if in_file else "UTC")


def pack_column(column: pd.Series) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        plain = column.array.__arrow_array__().to_pandas()
        return pack_column(plain if plain.cat.ordered else plain.astype(object))
    if isinstance(dtype, pd.CategoricalDtype):
        levels, codes = pack_column(dtype.categories.to_series()), column.cat.codes.to_numpy()
        return {"kind": "category", "levels": levels, "ordered": bool(dtype.ordered), "values": codes}
    if isinstance(dtype, pd.PeriodDtype):
        return {"kind": "period", "dtype": str(dtype), "values": column.array.asi8}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pack_column(column.dt.tz_convert(None)) | {"zone": _zone(dtype.tz)}
    if not isinstance(dtype, np.dtype) and dtype.kind in "iuf":  # nullable numbers
        return pack_column(pd.Series(column.to_numpy(float, na_value=np.nan) if column.hasnans else np.asarray(column)))
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        values = column.to_numpy().astype(float if dtype.kind == "f" else np.int64)
        return {"kind": "array", "dtype": dtype.name, "zone": None, "values": values}
    return {"kind": "cells", "values": [_pack_cell(cell) for cell in column.tolist()]}


def unpack_column(saved: dict[str, Any]) -> pd.Series:
    kind, values = saved["kind"], saved["values"]
    if kind == "category":
        return pd.Series(pd.Categorical.from_codes(values, unpack_column(saved["levels"]), saved["ordered"]))
    if kind == "period":
        return pd.Series(pd.PeriodIndex.from_ordinals(values, freq=pd.PeriodDtype(saved["dtype"]).freq))
    if kind == "cells":
        cells = [_CELLS[cell[0]][1](cell[1]) if isinstance(cell, list) else cell for cell in values]
        return pd.Series(cells, dtype=object if any(isinstance(cell, list) for cell in values) else None)
    if kind != "array" or not _NUMPY_TYPE(saved["dtype"]):
        raise ValueError("a column is of an unknown type")
    column, zone = pd.Series(values.astype(saved["dtype"])), saved["zone"]
    if zone is None:
        return column
    zone = zone if isinstance(zone, str) else datetime.timezone(datetime.timedelta(seconds=zone))
    return column.dt.tz_localize("UTC").dt.tz_convert(zone)


def pack_frame(frame: pd.DataFrame) -> dict[str, Any]:
    index = frame.index
    return {
        "columns": {name: pack_column(frame[name]) for name in frame.columns},
        "index": [pack_column(index.get_level_values(i).to_series()) for i in range(index.nlevels)],
        "index_names": [name if isinstance(name, str | int | None) else str(name) for name in index.names],
    }


def unpack_frame(saved: dict[str, Any]) -> pd.DataFrame:
    labels = zip(map(unpack_column, saved["index"]), saved["index_names"])
    levels = [pd.Index(column, dtype=column.dtype, name=name) for column, name in labels]
    frame = pd.DataFrame({name: unpack_column(column) for name, column in saved["columns"].items()})
    return frame.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])
