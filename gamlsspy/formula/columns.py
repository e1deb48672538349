"""Users' frames, and their columns as numbers and factors."""

import datetime
import numbers
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .arrow import from_arrow, from_polars, plain_array, with_plain_types
from .errors import brief
from .syntax import quote
from .values import Factor, as_factor, factorize, logical, numeric, parse_numbers, plain_level

KINDS = ("number", "date", "logical", "text", "factor", "ordered")
#: On new rows, categories that do not occur are dropped first if there are more than this, since reading them is slow.
_MANY_CATEGORIES = 2_000


def as_frame(data: Any, by_column: bool = False) -> pd.DataFrame:
    """A DataFrame, dict of arrays, Polars frame, Arrow table or record array as a DataFrame, copying little.

    If it is only to be read `by_column`, through `fetch`, the other columns of a DataFrame are not looked at.
    """
    if isinstance(data, pd.DataFrame):
        return data if by_column else with_plain_types(data)
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "lazy"):
        return from_polars(data)
    if library == "pyarrow" and hasattr(data, "column_names"):
        return from_arrow(data)
    if library.startswith("dask"):
        raise ValueError("data is a Dask collection, which is not in memory; pass data.compute()")
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if not isinstance(data, Mapping):
        kind = type(data).__name__ if library == "builtins" else f"{library}'s {type(data).__name__}"
        raise ValueError(f"data must be a DataFrame of pandas or Polars, or a dict of arrays, not {kind}")
    try:
        single = data and all(pd.api.types.is_scalar(value) for value in data.values())
        return pd.DataFrame(dict(data), index=[0] if single else None, copy=False)
    except (ValueError, TypeError) as error:
        raise ValueError(f"data must hold one-dimensional columns of one length: {error}") from None


class ColumnKeys(Mapping[str, Any]):
    """A frame's column labels, by their text. Finding a label that is text does not read the others."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._labels = frame.columns

    @cached_property
    def _all(self) -> dict[str, Any]:
        return {str(key): key for key in self._labels.tolist()}

    def __getitem__(self, name: str) -> Any:
        # The subclasses of Index, such as those of dates, also find text that is not a label.
        return name if type(self._labels) is pd.Index and name in self._labels else self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Those of the names that are columns, in the frame's order. A repeated label comes first."""
        places = {name: self._labels.get_loc(self[name]) for name in names if name in self}
        return sorted(places, key=lambda name: (places[name] if isinstance(places[name], int) else -1, name))


def raw_array(series: pd.Series) -> Any:
    """The NumPy or pandas array behind a Series."""
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def fetch(frame: pd.DataFrame, key: Any) -> Any:
    series = frame[key]
    if isinstance(series, pd.DataFrame):
        raise ValueError(f"the data have {series.shape[1]} columns named {key!r}")
    return plain_array(raw_array(series))


def aligned(series: pd.Series, index: pd.Index, what: str) -> pd.Series:
    """A Series in the order of the data's index, with missing values for labels that it lacks."""
    if series.index.equals(index):
        return series
    if not series.index.is_unique or not index.isin(series.index).any():
        raise ValueError(f"the index of {what} does not match that of the data; pass an array to match by position")
    return series.reindex(index)


def is_finite(raw: Any) -> bool:
    """Whether a column is a NumPy array of numbers, none of them missing or infinite."""
    if not isinstance(raw, np.ndarray) or raw.dtype.kind not in "fiu":
        return False
    return raw.dtype.kind != "f" or np.count_nonzero(np.isfinite(raw)) == len(raw)


def missing_in(raw: Any) -> np.ndarray | None:
    """Which entries are missing, or None if none is."""
    kind, is_numpy = raw.dtype.kind, isinstance(raw, np.ndarray)
    if is_numpy and kind in "iub":
        return None
    if kind == "f":
        absent = np.isnan(raw if is_numpy else raw.to_numpy(dtype=float, na_value=np.nan))
    else:
        absent = np.asarray(pd.isna(raw) if is_numpy else raw.isna())
    return absent if np.count_nonzero(absent) else None


def days(dates: Any) -> np.ndarray:
    """Days since 1970. Times that have a zone count in UTC."""
    stamps = pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None).to_numpy()
    return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def parse_dates(factor: Factor, layout: str = "ISO8601") -> np.ndarray:
    factor = factor.used()
    directives = re.findall("%.", layout)
    if layout != "ISO8601" and not 0 < len(set(directives)) == len(directives):
        raise ValueError(f"{brief(repr(layout))} is not a date format such as '%d/%m/%Y'")
    stamps = pd.to_datetime([str(level).strip() for level in factor.levels], format=layout, errors="coerce", utc=True)
    if stamps.hasnans:
        wrong = factor.levels[int(np.argmax(stamps.isna()))]
        raise ValueError(
            f"{brief(repr(wrong))} is not a date of the form {'2024-12-31' if layout == 'ISO8601' else layout}"
        )
    return factor.lookup(days(stamps))


def date_factor(values: np.ndarray) -> Factor:
    """Days since 1970 as a factor whose levels are dates."""
    factor = as_factor(values)
    stamps = pd.to_datetime(np.rint(np.array(factor.levels, dtype=float) * 86_400), unit="s")
    return factor.relabel([plain_level(stamp) for stamp in stamps])


def _read_objects(raw: Any, name: str) -> tuple[Any, str]:
    try:
        codes, items = factorize(raw)
    except (TypeError, NotImplementedError):
        raise ValueError(f"column {name} holds lists or other containers, not single values") from None
    types = set(map(type, items))
    factor = Factor(codes, items, "text", name)

    def all_are(*classes: Any) -> bool:
        return all(issubclass(kind, classes) for kind in types)

    if types == {str}:
        return factor.relabel(items, sort=True), "text"
    if items and all_are(bool, np.bool_):
        return replace(factor.recode([int(item) for item in items], [False, True]), kind="logical"), "logical"
    if items and all_are(numbers.Integral) and codes.min() >= 0 and max(map(abs, items)) < 2**63:
        return np.array(items, dtype=np.int64)[codes], "number"
    is_long_id = all_are(numbers.Integral) and len(set(map(float, items))) < len(items)  # floats would merge these
    if all_are(numbers.Real, Decimal, np.bool_) and not is_long_id:
        return factor.lookup([float(item) for item in items]), "number"
    if all_are(datetime.date, np.datetime64):
        return factor.lookup(days(items)), "date"
    if all_are(datetime.timedelta):
        return factor.lookup(pd.to_timedelta(items) / pd.Timedelta(days=1)), "number"
    return factor.relabel([str(plain_level(item)) for item in items], sort=True), "text"


def read(raw: Any, name: str) -> tuple[Any, str]:
    """A column as a value of the interpreter, and its kind. Integers stay integers, so long IDs stay distinct."""
    dtype = raw.dtype
    if isinstance(raw, np.ndarray):
        if dtype.kind in "fiu":
            return (raw if dtype.isnative and dtype != np.float16 else raw.astype(float)), "number"
        if dtype.kind == "b":
            return logical(raw), "logical"
    elif isinstance(dtype, pd.CategoricalDtype):
        kind = "ordered" if dtype.ordered else "factor"
        labels = dtype.categories.tolist()
        if set(map(type, labels)) in ({str}, {int}):
            return Factor(raw.codes.astype(np.intp), labels, kind, name), kind
        labels = [plain_level(level) for level in labels]
        return Factor(raw.codes, labels, kind, name).relabel(labels), kind
    elif isinstance(dtype, pd.PeriodDtype):
        return days(raw.to_timestamp()), "date"
    elif isinstance(dtype, pd.SparseDtype):
        return read(np.asarray(raw), name)
    elif isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        series = raw.__arrow_array__().to_pandas()
        return read(raw_array(series if series.cat.ordered else series.astype(object)), name)
    elif dtype.kind in "iu" and not raw.isna().any():
        return raw.to_numpy(dtype=dtype.numpy_dtype), "number"
    elif dtype.kind in "fiu":
        return raw.to_numpy(dtype=float, na_value=np.nan), "number"
    if dtype.kind == "M":
        return days(raw), "date"
    if dtype.kind == "m":
        return np.asarray(pd.to_timedelta(raw) / pd.Timedelta(days=1), dtype=float), "number"
    if dtype.kind == "c":
        raise ValueError(f"column {name} holds complex numbers")
    return _read_objects(raw, name)


def _convert(value: Any, kind: str, name: str) -> Any:
    """A column of new data as the kind that it had in training."""
    if kind == "logical":
        return replace(as_factor(value).onto([False, True]), levels=[False, True], kind=kind)
    if kind not in ("number", "date"):
        return replace(as_factor(value), kind=kind, name=name)
    if not isinstance(value, Factor) or value.kind == "logical":
        return numeric(value) if isinstance(value, Factor) else value
    if kind == "date":
        return parse_dates(value)
    value = value.used()
    if (
        value.levels
        and all(type(level) is int and abs(level) < 2**63 for level in value.levels)
        and value.codes.min() >= 0
    ):
        return np.array(value.levels)[value.codes]
    try:
        return parse_numbers(value)
    except ValueError:
        return value  # Valid inside factor(); any numeric use names the offending text.


class Table:
    """Columns on one set of rows, each converted on first use. Those named in `finite` need no further check.

    Training rows may have `counts`: how many observations each stands for.
    """

    def __init__(
        self, arrays: dict[str, Any], index: pd.Index, finite: Container[str] = (), counts: np.ndarray | None = None
    ) -> None:
        self.arrays, self.finite, self.counts = arrays, finite, counts
        self.index = index
        self.n = len(index)
        self._read: dict[str, tuple[Any, str]] = {}

    def read(self, name: str) -> tuple[Any, str]:
        if name not in self._read:
            self._read[name] = read(self.arrays[name], quote(name))
        return self._read[name]

    def read_as(self, name: str, kind: str) -> Any:
        raw = self.arrays[name]
        if isinstance(raw, pd.Categorical) and len(raw.categories) > max(self.n, _MANY_CATEGORIES):
            self.arrays[name] = raw.remove_unused_categories()
        value, found = self.read(name)
        if found == "date" and kind in ("text", "factor", "ordered"):
            value = date_factor(value)
        return value if found == kind else _convert(value, kind, quote(name))

    def row(self, mask: np.ndarray) -> str:
        """The first marked row, for a message."""
        first, others = int(np.argmax(mask)), int(mask.sum()) - 1
        return f"row {brief(repr(self.index[first : first + 1].tolist()[0]))}" + (
            f" and {others:,} more" if others else ""
        )
