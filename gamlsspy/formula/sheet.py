"""New data, read once for all of a model's formulas."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .columns import ColumnKeys, Table, as_frame, fetch, is_finite, missing_in, raw_array


class Sheet:
    """A user's rows. Each column is fetched, searched for missing values and converted at most once.

    `given` is anything that `as_frame` takes, or a single case: a Series, or a dict of scalars. A case becomes a
    DataFrame only if `frame` is asked for, since making one takes longer than a prediction.
    """

    def __init__(self, given: Any) -> None:
        self.given = given
        self._case: dict[Any, Any] | None = None
        if isinstance(given, pd.Series):
            self._case, self.index = dict(zip(given.index, given.array)), pd.Index([given.name or 0])
        elif isinstance(given, dict) and all(
            isinstance(v, str | float | int) or not np.ndim(v) for v in given.values()
        ):
            self._case, self.index = dict(given), pd.RangeIndex(1)
        else:
            self.frame = as_frame(given)
            self.index = self.frame.index
        self._finite: set[str] = set()
        self._table = Table({}, self.index, self._finite)
        self._missing: dict[str, np.ndarray | None] = {}

    @classmethod
    def of(cls, data: Any) -> "Sheet":
        return data if isinstance(data, Sheet) else cls(data)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame([self._case], self.index)

    @cached_property
    def keys(self) -> Mapping[str, Any]:
        """The columns' labels, by their text."""
        return ColumnKeys(self.frame) if self._case is None else {str(key): key for key in self._case}

    def column(self, name: str) -> Any:
        """The NumPy or pandas array of a column, not to be changed."""
        arrays = self._table.arrays
        if name not in arrays:
            key = self.keys[name]
            arrays[name] = fetch(self.frame, key) if self._case is None else _as_column(self._case[key])
        return arrays[name]

    def complete_rows(self, names: Collection[str], strict: Collection[str]) -> tuple[Table, np.ndarray | None]:
        """Some columns on the rows that have all the `strict` ones, and those rows' positions unless they are all."""
        arrays = {name: self.column(name) for name in names}
        for name in strict:
            if name not in self._missing:
                if is_finite(arrays[name]):
                    self._finite.add(name)
                self._missing[name] = None if name in self._finite else missing_in(arrays[name])
        masks = [mask for name in strict if (mask := self._missing[name]) is not None]
        if not masks:
            return self._table, None
        kept = np.flatnonzero(~np.logical_or.reduce(masks))
        return Table({name: raw[kept] for name, raw in arrays.items()}, self.index[kept], self._finite), kept


def _as_column(value: Any) -> Any:
    """One value as a column. pandas chooses the type of anything but a number or text."""
    if isinstance(value, str):
        return np.array([value], dtype=object)
    return np.array([value]) if isinstance(value, float | int | np.number) else raw_array(pd.Series([value]))
