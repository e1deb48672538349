"""Polars frames, Arrow tables and Arrow columns in types that pandas can work with.

No formula can use a column of containers, so such a column is never read. One that says so takes its place.
"""

from typing import Any

import numpy as np
import pandas as pd


def _containers(count: int) -> np.ndarray:
    column = np.empty(count, dtype=object)
    column.fill([])
    return column


def _polars_column(series: Any) -> Any:
    kind = type(series.dtype).__name__
    if series.dtype.is_nested():
        return _containers(len(series))
    if kind == "Enum":
        return pd.Categorical(series.to_list(), categories=series.dtype.categories.to_list())
    if kind in ("Int64", "UInt64") and series.null_count():
        return pd.array(series.to_list(), dtype=kind)
    values = np.array(series.to_list(), dtype=object) if kind.endswith("Int128") else series.to_numpy()
    return pd.Series(values, dtype=object if values.dtype == object else None, copy=False)


def from_polars(data: Any) -> pd.DataFrame:
    frame = data.collect() if hasattr(data, "collect") else data
    return pd.DataFrame({series.name: _polars_column(series) for series in frame.get_columns()}, copy=False)


def _plain(column: Any) -> Any:
    """An Arrow column in a type whose rows can be picked out; None if it holds containers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if pa.types.is_nested(column.type):
        return None
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(column.type)
    return column if plain is None else column.cast(plain)


def from_arrow(table: Any) -> pd.DataFrame:
    import pyarrow as pa

    plain = [_plain(column) for column in table.columns]
    columns = [pa.nulls(len(table)) if column is None else column for column in plain]
    frame = type(table).from_arrays(columns, table.column_names, metadata=table.schema.metadata)
    frame = frame.to_pandas(date_as_object=False)
    for name in (name for name, column in zip(table.column_names, plain) if column is None):
        frame[name] = _containers(len(frame))
    return frame


def plain_array(array: Any) -> Any:
    """A pandas column's array itself, unless it is Arrow's and not `_plain`."""
    if not isinstance(array.dtype, pd.ArrowDtype) or (plain := _plain(column := array.__arrow_array__())) is column:
        return array
    return _containers(len(array)) if plain is None else pd.arrays.ArrowExtensionArray(plain)


def with_plain_types(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame itself, unless it has such columns."""
    dtypes = frame.dtypes.to_numpy()
    for j, dtype in enumerate(dtypes) if pd.ArrowDtype in set(map(type, dtypes)) else ():
        if isinstance(dtype, pd.ArrowDtype) and (plain := plain_array(array := frame.iloc[:, j].array)) is not array:
            frame = frame.copy(deep=False)
            frame.isetitem(j, plain)
    return frame
