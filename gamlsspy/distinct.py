"""Finding the rows that are alike, so that each is stored and worked on once."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

#: A column of numbers is taken for continuous, without a full search, if this many spaced rows barely repeat.
_SAMPLE = 1024


class Distinct(NamedTuple):
    """The position of one row of each kind, and for every row the position of its kind among those."""

    examples: np.ndarray
    codes: np.ndarray


def as_one(column: np.ndarray) -> np.ndarray:
    """The one value of a column that is the same in all rows, and otherwise the column."""
    return column.flat[0] if np.ndim(column) and column.size and (column == column.flat[0]).all() else column


def distinct_rows(variables: Iterable[Any]) -> Distinct:
    """The combinations of the variables that occur. Those of codes are in the order of the codes.

    A variable is a Categorical, integer codes from 0, or a vector or matrix of floats, in which NaN equals NaN.
    """
    columns = _columns(variables)
    found = _combined(columns, len(columns[0]), len(columns[0]))
    assert found is not None
    return found


def find_repeats(variables: Iterable[Any], rows: int, most: int) -> Distinct | None:
    """`distinct_rows`, which gives up early with None if there are over `most`."""
    columns = _columns(variables)
    if any(column.dtype.kind == "f" and _is_continuous(column, most) for column in columns):
        return None
    return _combined(columns, rows, most)


def _columns(variables: Iterable[Any]) -> list[np.ndarray]:
    arrays = [v.codes if isinstance(v, pd.Categorical) else v for v in variables]
    return [column for array in arrays for column in (array.T if array.ndim == 2 else [array])]


def _combined(columns: list[np.ndarray], rows: int, most: int) -> Distinct | None:
    """Each column adds a digit to the rows' codes, which are renumbered whenever they would outnumber the rows."""
    codes, count = np.zeros(rows, dtype=np.intp), 1
    for column in columns:
        if column.dtype.kind == "f":
            if not np.ndim(as_one(column)):
                continue
            column = pd.factorize(column, use_na_sentinel=False)[0]
        size = int(column.max(initial=0)) + 1
        if count * size > rows:
            codes, count = _renumbered(codes, count)
            if count > most or count == rows:
                break
        codes *= size
        codes += column
        count *= size
    codes, count = _renumbered(codes, count)
    if count > most:
        return None
    examples = np.empty(count, dtype=np.intp)
    examples[codes] = np.arange(rows)
    return Distinct(examples, codes)


def _is_continuous(column: np.ndarray, most: int) -> bool:
    """Whether a sample has under half the ties that even `most` equally common values would give it."""
    sample = np.sort(column[:: max(len(column) // _SAMPLE, 1)])
    expected = len(sample) + most * np.expm1(-len(sample) / most)
    return bool(np.count_nonzero(sample[1:] == sample[:-1]) < expected / 2)


def _renumbered(codes: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The codes with the unused ones left out, and how many remain."""
    if count > 4 * len(codes):
        codes, found = pd.factorize(codes, sort=True)
        return codes, len(found)
    used = np.zeros(count, dtype=bool)
    used[codes] = True
    return (codes, count) if used.all() else ((np.cumsum(used) - 1).take(codes), int(used.sum()))
