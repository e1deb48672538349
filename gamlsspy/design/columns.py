"""Ways to store the columns of a design, with their products with vectors. `products.cross` multiplies two.

Arrays have one row a coefficient and one column a data row. `rows` is always a slice of the data rows.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from ..threads import ROW_BLOCK, dots

#: The layout of a sparse matrix is kept for reuse up to this many rows, at which it takes a quarter of a megabyte.
_MOST_REMEMBERED = 8 * ROW_BLOCK
EVERY_ROW = slice(None)


class Columns(ABC):
    """A matrix X of some columns on all the rows.

    Attributes
    ----------
    batch : int
        How many rows a product should take at once, for its fixed costs not to matter.
    unit_gram : ndarray or None
        X'X, if it is already known.
    """

    batch: int = ROW_BLOCK
    unit_gram: np.ndarray | None = None

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        """Xb, as a new array. Given one row of `coefs` for each of several b, it has one row for each."""

    @abstractmethod
    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        """X'v, for a vector or for each column of a matrix."""

    @abstractmethod
    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        """X' as an ordinary array, not to be changed."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Columns:
        """The columns on the rows at these positions."""

    def joined(self, other: Columns) -> Columns | None:
        """These columns and then the other's as one, if that needs no copy. One large product beats several small."""
        return None


@dataclass
class Dense(Columns):
    """The columns `span` of an array that neighbouring blocks may share."""

    array: np.ndarray
    span: slice

    @classmethod
    def of(cls, array: np.ndarray) -> Dense:
        return cls(array, slice(0, len(array)))

    @property
    def width(self) -> int:
        return self.span.stop - self.span.start

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return coefs @ self.array[self.span, rows]

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        array = self.array[self.span, rows]
        return array @ values if values.ndim > 1 else dots(array, values)

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.array[self.span, rows]

    def take(self, rows: np.ndarray) -> Dense:
        return Dense.of(self.array[self.span].take(rows, axis=1))

    def joined(self, other: Columns) -> Columns | None:
        if isinstance(other, Dense) and other.array is self.array and other.span.start == self.span.stop:
            return Dense(self.array, slice(self.span.start, other.span.stop))
        return None


@dataclass
class Coded(Columns):
    """One column a level, held as each row's level. The entry there is `multiplier`, or 1."""

    codes: np.ndarray
    size: int
    multiplier: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.size

    def scaled(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        """Each row's value times its entry."""
        return values if self.multiplier is None else values * self.multiplier[rows]

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.scaled(coefs.T.take(self.codes[rows], axis=0).T, rows)

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        if values.ndim > 1:
            return compressed(self.scaled(np.ones(len(values)), rows)[:, None], self.codes[rows], self.size) @ values
        return np.bincount(self.codes[rows], self.scaled(values, rows), self.size)

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.scaled(1.0 * (np.arange(self.size)[:, None] == self.codes[rows]), rows)

    def take(self, rows: np.ndarray) -> Coded:
        return Coded(self.codes[rows], self.size, None if self.multiplier is None else self.multiplier[rows])


@dataclass
class Banded(Columns):
    """Columns in which each row has a few adjacent entries, as B-splines do.

    `values` holds those entries and `places` their columns. Both have one row a data row.
    """

    places: np.ndarray
    values: np.ndarray
    size: int

    @classmethod
    def of(cls, first: np.ndarray, values: np.ndarray, size: int) -> Banded:
        """From each row's first column."""
        runs = np.add.outer(np.arange(size, dtype=np.int32), np.arange(values.shape[1], dtype=np.int32))
        return cls(runs.take(first, axis=0), np.ascontiguousarray(values, dtype=float), size)

    @property
    def width(self) -> int:
        return self.size

    def matrix(self, rows: slice, transposed: bool = True) -> Any:
        """X' or X as a sparse matrix that shares this memory."""
        return compressed(self.values[rows], self.places[rows], self.size, transposed)

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return (self.matrix(rows, transposed=False) @ coefs.T).T

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.matrix(rows) @ values

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.matrix(rows).toarray()

    def take(self, rows: np.ndarray) -> Banded:
        return Banded(self.places.take(rows, axis=0), self.values.take(rows, axis=0), self.size)


def compressed(values: np.ndarray, places: np.ndarray, size: int, transposed: bool = True) -> Any:
    """A sparse X' (or X) whose data rows have the entries `values` in the columns `places`, of `size`."""
    count, width = values.shape
    # The constructor would check its arrays, and copy those that are parts of larger ones.
    pattern = _pattern if count <= _MOST_REMEMBERED else _pattern.__wrapped__
    matrix = copy.copy(pattern(count, width, size, places.dtype, transposed))
    matrix.data, matrix.indices = values.ravel(), places.ravel()
    return matrix


@lru_cache(maxsize=32)
def _pattern(count: int, width: int, size: int, kind: np.dtype, transposed: bool) -> Any:
    """A sparse matrix that lacks only its entries and their places."""
    matrix = sparse.csc_array((size, count)) if transposed else sparse.csr_array((count, size))
    matrix.indptr = np.arange(0, width * count + 1, width, dtype=kind)
    return matrix


@dataclass
class Levels:
    """The columns of a random term: for each level of a factor, one for each row of `effects`, or an intercept.

    If the levels are correlated, `series` gives each one's group. Those of different groups are independent.
    """

    codes: np.ndarray
    size: int
    effects: np.ndarray | None = None
    series: np.ndarray | None = None

    @property
    def units(self) -> np.ndarray:
        """Each row's independent group."""
        return self.codes if self.series is None else self.series[self.codes]

    @property
    def width(self) -> int:
        return self.size * (1 if self.effects is None else len(self.effects))

    def split(self) -> list[Coded]:
        """The columns of each effect."""
        if self.effects is None:
            return [Coded(self.codes, self.size)]
        return [Coded(self.codes, self.size, effect) for effect in self.effects]

    def take(self, rows: np.ndarray) -> Levels:
        return Levels(self.codes[rows], self.size, None if self.effects is None else self.effects[:, rows], self.series)

    def lies_within(self, clusters: np.ndarray) -> bool:
        """Whether all rows of a level, or of a series of them, are in one cluster."""
        home, units = np.zeros(self.size, dtype=int), self.units
        home[units] = clusters
        return bool((home[units] == clusters).all())
