"""The border of a `BlockMatrix`, which joins each level's effects to the dense coefficients.

It is an ordinary array with r q rows, or a `SparseBorder` if each level meets few of the coefficients.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

#: A sparse product takes about this many times as long as a dense one, for each multiplication that it makes.
_SPARSE_COST = 60
#: With fewer dense coefficients than this, a sparse border does not repay its fixed costs.
_LEAST_SPARSE = 100
#: A table of all the entries, which shows a full border sooner than sorting does, is tried up to this many a meeting.
_FULL_TABLE = 8
#: About this many pairs are handled at once, so that they stay in the processor's cache.
_PAIRS = 200_000
#: Pairs are kept between products up to this many, which take 100 MB.
_MOST_KEPT = 8_000_000
#: To list them afresh takes this many times as long. That is not counted against a border that would take 400 MB dense.
_UNKEPT_COST, _ROOMY = 5, 50_000_000


class _Pairs(NamedTuple):
    """For the `entries` in some `columns`, their pairs with every entry of the same level.

    `matrix` has a column for each of those entries, and a row for each place in those rows of a square matrix.
    """

    columns: slice
    entries: np.ndarray
    partners: np.ndarray
    matrix: Any


class Pattern:
    """Which dense coefficients each level meets. Entries are numbered level by level."""

    def __init__(self, keys: np.ndarray, levels: int, width: int) -> None:
        """`keys` has ``level * width + column`` for each entry, in rising order."""
        self.keys, self.levels, self.width = keys, levels, width
        self.level, self.column = np.divmod(keys, width)
        self.lengths = np.bincount(self.level, minlength=levels)
        self.starts = np.append(0, np.cumsum(self.lengths))
        #: The length of a row of the head, and each column's place there. They differ only for `nested.Groups`.
        self.span, self.local = width, np.arange(width)
        self._found: dict[bytes, np.ndarray | None] = {}
        self._blanks: dict[int, Any] = {}

    @classmethod
    def of(
        cls, levels: int, width: int, common: int, meetings: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> Pattern | None:
        """Every level meets the first `common` columns, and others at the (levels, columns) of `meetings`.

        None if a dense border is quicker.
        """
        if width < _LEAST_SPARSE or common**2 * _SPARSE_COST >= width**2:
            return None
        always = (width * np.arange(levels)[:, None] + np.arange(common)).ravel()
        keys = np.concatenate([always, *(level * np.int64(width) + column for level, column in meetings)])
        if levels * width < _FULL_TABLE * len(keys):
            met = np.zeros(levels * width, dtype=bool)
            met[keys] = True
            if (np.count_nonzero(met) / levels) ** 2 * _SPARSE_COST >= width**2:
                return None
        keys.sort()
        pattern = cls(keys[np.diff(keys, prepend=-1) > 0], levels, width)
        pairs = int(pattern.lengths @ pattern.lengths)
        cost = _SPARSE_COST * (_UNKEPT_COST if pairs > _MOST_KEPT and levels * width < _ROOMY else 1)
        return pattern if pairs * cost < levels * width**2 else None

    def repeated(self, series: np.ndarray) -> Pattern:
        """The pattern in which each level meets what its `series` meets in this one."""
        lengths = self.lengths[series]
        entries = np.repeat(self.starts[series] - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
        keys = np.repeat(np.arange(len(series)) * np.int64(self.width), lengths) + self.column[entries]
        return Pattern(keys, len(series), self.width)

    def find(self, level: np.ndarray, column: np.ndarray) -> np.ndarray | None:
        """The numbers of these entries; None if any is absent. Each pass asks for the same, so answers are kept."""
        keys = (level * np.int64(self.width) + column).ravel()
        if (text := keys.tobytes()) not in self._found:
            order, numbers = np.argsort(keys), np.empty(len(keys), dtype=np.intp)
            numbers[order] = np.searchsorted(self.keys, keys[order])
            self._found[text] = numbers if (self.keys.take(numbers, mode="clip") == keys).all() else None
        return self._found[text]

    @cached_property
    def slot(self) -> np.ndarray:
        """Each entry's position among those of its level."""
        return np.arange(len(self.keys)) - self.starts[self.level]

    def side_by_side(self, values: np.ndarray) -> np.ndarray:
        """Rows of values, one for each entry, as (rows, levels, slots)."""
        found = np.zeros((len(values), self.levels, self.lengths.max()))
        found[:, self.level, self.slot] = values
        return found

    def blank(self, effects: int) -> Any:
        """A matrix of SciPy's with this pattern for each effect."""
        if effects not in self._blanks:
            starts, columns = np.append(0, np.cumsum(np.tile(self.lengths, effects))), np.tile(self.column, effects)
            shape = effects * self.levels, self.width
            self._blanks[effects] = sparse.csr_array((np.zeros(len(columns)), columns, starts), shape)
        return self._blanks[effects]

    def pairs(self, values: np.ndarray) -> Iterator[tuple[slice, np.ndarray, Any]]:
        """The linear map from a border's entries C to the square matrix C'B, where B has these `values`, in pieces."""
        for columns, entries, partners, matrix in self._kept or self._pieces():
            own = copy.copy(matrix)  # the constructor would check the same indices each time
            own.data = values.take(partners)
            yield columns, entries, own

    @cached_property
    def _kept(self) -> list[_Pairs]:
        return list(self._pieces()) if self.lengths @ self.lengths <= _MOST_KEPT else []

    def _pieces(self) -> Iterator[_Pairs]:
        order = np.argsort(self.column.astype(np.min_scalar_type(self.width)), kind="stable")
        firsts = np.append(0, np.cumsum(np.bincount(self.column, minlength=self.width)))
        work = np.cumsum(np.bincount(self.column, self.lengths[self.level], self.width))
        cuts, local = np.flatnonzero(np.diff(work // _PAIRS)) + 1, self.local.astype(np.int32)[self.column]
        for start, stop in pairwise([0, *cuts.tolist(), self.width]):
            entries = order[firsts[start] : firsts[stop]]
            counts = self.lengths[self.level[entries]]
            ends = np.append(0, np.cumsum(counts))
            partners = np.repeat(self.starts[self.level[entries]] - ends[:-1], counts)
            partners += np.arange(len(partners))
            matrix = sparse.csc_array(((stop - start) * self.span, len(entries)))
            matrix.indices = np.repeat(((self.column[entries] - start) * self.span).astype(np.int32), counts)
            matrix.indices += local.take(partners)
            matrix.indptr = ends.astype(np.int32)
            yield _Pairs(slice(start, stop), entries, partners, matrix)


@dataclass
class SparseBorder:
    """A border whose effects all have one `pattern`. `values` has a row for each effect and a column for each entry."""

    pattern: Pattern
    values: np.ndarray

    @cached_property
    def matrix(self) -> Any:
        """The same as one of SciPy's matrices, once the values are complete."""
        matrix = copy.copy(self.pattern.blank(len(self.values)))
        matrix.data = self.values.ravel()
        return matrix

    @cached_property
    def T(self) -> Any:
        return self.matrix.T

    def __matmul__(self, other: np.ndarray) -> np.ndarray:
        return self.matrix @ other

    def times_at_entries(self, symmetric: np.ndarray) -> np.ndarray:
        """The product with a symmetric matrix, only in the places of `values`."""
        found = np.empty(self.values.shape)
        for target, values in zip(found, self.values):
            for columns, entries, matrix in self.pattern.pairs(values):
                target[entries] = symmetric[columns].ravel() @ matrix
        return found


def by_level(blocks: np.ndarray, values: Any) -> Any:
    """A block-diagonal matrix (q, r, r) times a border, or a vector or matrix with r q rows."""
    levels, effects, _ = blocks.shape
    if isinstance(values, SparseBorder):
        own = blocks.transpose(1, 2, 0).take(values.pattern.level, axis=2)
        return SparseBorder(values.pattern, np.einsum("abe,be->ae", own, values.values))
    if effects == 1:
        return values * (blocks[:, 0] if values.ndim > 1 else blocks[:, 0, 0])
    stacked = values.reshape(effects, levels, values.size // (effects * levels))
    return np.einsum("qab,bqp->aqp", blocks, stacked).reshape(values.shape)


def compact(border: Any) -> Any:
    """A border as an ordinary dense or sparse matrix, which holds nothing more than its entries."""
    return border if isinstance(border, np.ndarray) else border.matrix


def with_columns(columns: np.ndarray, border: Any) -> Any:
    """A border with some full `columns` put before its own."""
    if isinstance(border, np.ndarray):
        return np.concatenate([columns, border], axis=1)
    old, (rows, count) = border.pattern, columns.shape
    pattern = Pattern.of(old.levels, old.width + count, count, [(old.level, old.column + count)])
    if pattern is None:
        return with_columns(columns, border.matrix.toarray())
    values = np.empty((len(border.values), len(pattern.keys)))
    values[:, pattern.column < count] = columns.reshape(rows // old.levels, -1)
    values[:, pattern.column >= count] = border.values
    return SparseBorder(pattern, values)


def subtract_product(square: np.ndarray, left: Any, right: Any) -> None:
    """Take left' right from `square`, for two borders of the same kind."""
    if isinstance(left, np.ndarray):
        square -= left.T @ right
        return
    for own, other in zip(left.values, right.values):
        for columns, entries, matrix in left.pattern.pairs(other):
            square[columns] -= (matrix @ own[entries]).reshape(-1, square.shape[1])
