"""Finding the rows of a design that are equal, so that each is stored and multiplied once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

#: A column of numbers is taken for continuous, without a full search, if this many spaced rows barely repeat.
_SAMPLE = 1024


class Repeats(NamedTuple):
    """Each row's position among the distinct rows, and one data row that stands for each of those."""

    codes: np.ndarray
    examples: np.ndarray


def find_repeats(variables: Iterable[Any], rows: int, most: int) -> Repeats | None:
    """The combinations of the variables that occur, or None if there are over `most`.

    A variable is a Categorical, integer codes, or a vector or matrix of numbers.
    """
    arrays = [v.codes if isinstance(v, pd.Categorical) else v for v in variables]
    columns = [column for array in arrays for column in (array.T if array.ndim == 2 else [array])]
    if any(column.dtype.kind == "f" and _is_continuous(column, most) for column in columns):
        return None
    codes, count = np.zeros(rows, dtype=np.intp), 1
    for column in columns:
        if column.dtype.kind == "f":
            column = pd.factorize(column, use_na_sentinel=False)[0]
        size = int(column.max()) + 1
        if count * size > rows:
            codes, count = _renumbered(codes, count)
        if max(count, size) > rows or size > most:
            return None
        codes *= size
        codes += column
        count *= size
    codes, count = _renumbered(codes, count)
    if count > most:
        return None
    examples = np.empty(count, dtype=np.intp)
    examples[codes] = np.arange(rows)
    return Repeats(codes, examples)


def _is_continuous(column: np.ndarray, most: int) -> bool:
    """Whether a sample has under half the ties that even `most` equally common values would give it."""
    sample = np.sort(column[:: max(len(column) // _SAMPLE, 1)])
    expected = len(sample) + most * np.expm1(-len(sample) / most)
    return bool(np.count_nonzero(sample[1:] == sample[:-1]) < expected / 2)


def _renumbered(codes: np.ndarray, count: int) -> tuple[np.ndarray, int]:
    """The codes with the unused ones left out, and how many remain."""
    if count > 4 * len(codes):
        codes, found = pd.factorize(codes)
        return codes, len(found)
    used = np.zeros(count, dtype=bool)
    used[codes] = True
    return (codes, count) if used.all() else ((np.cumsum(used) - 1).take(codes), int(used.sum()))
