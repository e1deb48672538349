"""Ways to store the columns of a design, and the products that a fit needs of them.

Arrays have one row a coefficient and one column a data row. `rows` is always a slice of the data rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..linalg import Entries

#: Rows are handled in blocks of this many, which keeps the work in the processor's cache and memory flat.
ROW_BLOCK = 8192
#: Up to this many dense columns, summing each by level is quicker than building a sparse matrix.
_FEW_COLUMNS = 6
EVERY_ROW = slice(None)


class Columns(ABC):
    """A matrix X of some columns on all the rows."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        """Xb, as a new array."""

    @abstractmethod
    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        """X'v."""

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
        return self.array[self.span, rows] @ values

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
        return self.scaled(coefs.take(self.codes[rows], axis=-1), rows)

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return np.bincount(self.codes[rows], self.scaled(values, rows), self.size)

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.scaled(1.0 * (np.arange(self.size)[:, None] == self.codes[rows]), rows)

    def take(self, rows: np.ndarray) -> Coded:
        return Coded(self.codes[rows], self.size, None if self.multiplier is None else self.multiplier[rows])


@dataclass
class Levels:
    """The columns of a random term: for each level of a factor, one for each row of `effects`, or an intercept."""

    codes: np.ndarray
    size: int
    effects: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.size * (1 if self.effects is None else len(self.effects))

    def split(self) -> list[Coded]:
        """The columns of each effect."""
        if self.effects is None:
            return [Coded(self.codes, self.size)]
        return [Coded(self.codes, self.size, effect) for effect in self.effects]

    def take(self, rows: np.ndarray) -> Levels:
        return Levels(self.codes[rows], self.size, None if self.effects is None else self.effects[:, rows])

    def lies_within(self, clusters: np.ndarray) -> bool:
        """Whether all rows of a level are in one cluster."""
        home = np.zeros(self.size, dtype=int)
        home[self.codes] = clusters
        return bool((home[self.codes] == clusters).all())


def cross(a: Columns, b: Columns, weight: np.ndarray, rows: slice, same_codes: bool = False) -> np.ndarray | Entries:
    """A'WB on some rows, in a form that `BlockMatrix.add` takes. `same_codes` says that both are of one factor."""
    if isinstance(a, Coded):
        codes, weight = a.codes[rows], a.scaled(weight, rows)
        if isinstance(b, Coded):
            return (
                b.transposed_times(weight, rows)
                if same_codes
                else Entries(codes, b.codes[rows], b.scaled(weight, rows))
            )
        if b.width <= _FEW_COLUMNS:
            return np.array([np.bincount(codes, weight * column, a.size) for column in b.dense(rows)]).T
        return sparse.csc_array((weight, codes, np.arange(len(codes) + 1)), (a.size, len(codes))) @ b.dense(rows).T
    if isinstance(b, Coded) or b.width < a.width:
        return np.asarray(cross(b, a, weight, rows)).T
    return (a.dense(rows) * weight) @ b.dense(rows).T
