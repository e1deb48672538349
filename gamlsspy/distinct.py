"""Finding the rows that are alike, so that work on them is done once."""

from collections.abc import Sequence

import numpy as np


def as_one(column: np.ndarray) -> np.ndarray:
    """The one value of a column that is the same in all rows, and otherwise the column."""
    return column.flat[0] if np.ndim(column) and column.size and (column == column.flat[0]).all() else column


def distinct_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and for every row the position of its kind among those."""
    size = len(columns[0])
    varied = [column for column in columns if (column != column[:1]).any()]
    if not varied:
        return np.arange(min(size, 1)), np.zeros(size, dtype=np.intp)
    # Rows that are alike have the same sum, so sorting by it brings them together.
    order = np.argsort(sum(np.sqrt(k + 2.0) * column for k, column in enumerate(varied)))
    new = np.ones(size, dtype=bool)
    new[1:] = np.logical_or.reduce([(ordered := column[order])[1:] != ordered[:-1] for column in varied])
    kinds = np.empty(size, dtype=np.intp)
    kinds[order] = np.cumsum(new) - 1
    return order[new], kinds
