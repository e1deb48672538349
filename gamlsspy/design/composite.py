"""Columns that are made of other columns, so that the tall matrix is never formed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..distinct import find_repeats
from ..linalg import LinearMap
from ..threads import ROW_BLOCK
from .columns import EVERY_ROW, Columns, Dense

#: Each product of sparse pieces has a fixed cost of a few thousand rows', and ends with work on a square matrix.
_LEAST_BATCH, _MOST_BATCH = 8 * ROW_BLOCK, 32 * ROW_BLOCK
#: A product on the distinct rows should be shared by about this many times as many data rows.
_BATCH_PER_DISTINCT_ROW = 32
#: Joint rows are remembered for this many other parameters, which is enough for one model and bounds a long search.
_MOST_PARTNERS = 4


@dataclass
class Mapped(Columns):
    """X = ZT, where Z is some `pieces` side by side, each in the storage that suits it, and T is a small `map`.

    T holds the contrasts, the reparametrisation of the splines and the whitening. Products are taken with the
    sparse Z, and T is applied to their small results.
    """

    pieces: list[Columns]
    map: LinearMap

    def __post_init__(self) -> None:
        ends = np.cumsum([0, *(piece.width for piece in self.pieces)]).tolist()
        self.spans = [slice(start, stop) for start, stop in pairwise(ends)]
        self.batch = min(max(_LEAST_BATCH, ends[-1] ** 2), _MOST_BATCH)

    @property
    def width(self) -> int:
        return self.map.shape[1]

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        stored = self.map.times(coefs.T).T
        total = self.pieces[0].times(stored[..., self.spans[0]], rows)
        for piece, span in zip(self.pieces[1:], self.spans[1:]):
            total += piece.times(stored[..., span], rows)
        return total

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.map.transposed_times(np.concatenate([p.transposed_times(values, rows) for p in self.pieces]))

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return np.ascontiguousarray(self.times(np.eye(self.width), rows))

    def take(self, rows: np.ndarray) -> Mapped:
        return Mapped([piece.take(rows) for piece in self.pieces], self.map)


@dataclass
class Repeated(Columns):
    """Columns whose rows repeat: data row i is row `codes[i]` of the `count` rows of `distinct`."""

    distinct: Columns
    count: int
    codes: np.ndarray

    def __post_init__(self) -> None:
        self.batch = min(max(self.distinct.batch, _BATCH_PER_DISTINCT_ROW * self.count), _MOST_BATCH)
        self._joints: list[tuple[Repeated, tuple[Repeated, Columns] | None]] = []

    @property
    def width(self) -> int:
        return self.distinct.width

    def is_worth_summing(self, rows: slice) -> bool:
        """Whether these rows outnumber the distinct ones."""
        return len(self.codes[rows]) > self.count

    def joint(self, other: Repeated) -> tuple[Repeated, Columns] | None:
        """These columns over the rows that are distinct in either, and the other's there; None if few then repeat."""
        if other is self:
            return self, self.distinct
        for known, found in self._joints:
            if known is other:
                return found
        found = None
        if both := find_repeats([self.codes, other.codes], len(self.codes), len(self.codes) // 2 + 1):
            left, right = (own.distinct.take(own.codes[both.examples]) for own in (self, other))
            found = Repeated(left, len(both.examples), both.codes), right
        self._joints = [*self._joints[1 - _MOST_PARTNERS :], (other, found)]
        return found

    def summed(self, values: np.ndarray, rows: slice) -> np.ndarray:
        """The total of `values` on each distinct row."""
        totals = np.zeros(self.count)
        np.add.at(totals, self.codes[rows], values)
        return totals

    def expanded(self, rows: slice) -> Columns:
        """The columns on these rows alone, with the repeats written out."""
        return self.distinct.take(self.codes[rows])

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        if 2 * len(self.codes[rows]) < self.count:
            return self.expanded(rows).times(coefs)
        return self.distinct.times(coefs).T.take(self.codes[rows], axis=0).T

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        if values.ndim > 1 or not self.is_worth_summing(rows):
            return self.expanded(rows).transposed_times(values)
        return self.distinct.transposed_times(self.summed(values, rows))

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.expanded(rows).dense()

    def take(self, rows: np.ndarray) -> Repeated:
        return Repeated(self.distinct, self.count, self.codes[rows])


@dataclass
class Span(Columns):
    """The columns `span` of a `whole`, which is what neighbouring blocks become once they are joined."""

    whole: Columns
    span: slice

    @property
    def width(self) -> int:
        return self.span.stop - self.span.start

    def times(self, coefs: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        padded = np.zeros((*coefs.shape[:-1], self.whole.width))
        padded[..., self.span] = coefs
        return self.whole.times(padded, rows)

    def transposed_times(self, values: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.whole.transposed_times(values, rows)[self.span]

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return self.whole.times(np.eye(self.whole.width)[self.span], rows)

    def take(self, rows: np.ndarray) -> Span:
        return Span(self.whole.take(rows), self.span)

    def joined(self, other: Columns) -> Columns | None:
        if isinstance(other, Span) and other.whole is self.whole and other.span.start == self.span.stop:
            return part_of(self.whole, slice(self.span.start, other.span.stop))
        return None


def part_of(whole: Columns, span: slice) -> Columns:
    """Some adjacent columns."""
    if span.stop - span.start == whole.width:
        return whole
    if isinstance(whole, Dense):
        return Dense(whole.array, slice(whole.span.start + span.start, whole.span.start + span.stop))
    return Span(whole, span)
