"""Symmetric matrices with a dense head and a block-diagonal tail."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .border import Pattern, SparseBorder, by_level, with_columns
from .linear_map import LinearMap, along_diagonal
from .linked import Linked


class Entries(NamedTuple):
    """A sparse block: values at (row, column) pairs. Repeated pairs add up."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray


@dataclass
class Penalty:
    """A diagonal matrix, plus `bands`: each puts a multiple of the identity between two ranges, and its mirror.

    `lassos` are ranges of coefficients that instead pay a lambda times their absolute values. `links` are matrices
    between the levels of one effect. In the tail of a `BlockMatrix`, either every effect has one or none has.
    """

    diagonal: np.ndarray
    bands: list[tuple[slice, slice, float]] = field(default_factory=list)
    lassos: list[tuple[slice, float]] = field(default_factory=list)
    links: list[tuple[slice, Linked]] = field(default_factory=list)

    def plus(self, diagonal: np.ndarray) -> Penalty:
        return Penalty(self.diagonal + diagonal, self.bands, self.lassos, self.links)

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The product with a vector, or with each row of a matrix."""
        product = self.diagonal * vector
        for a, b, value in self.bands:
            product[..., a] += value * vector[..., b]
            product[..., b] += value * vector[..., a]
        for where, link in self.links:
            product[..., where] += link.times(vector[..., where])
        return product


def block_diagonal(blocks: Iterable[Any]) -> Any:
    """Matrices along the diagonal of a new one. SciPy's function takes a tenth of the time of a whole small fit."""
    blocks = list(blocks)
    if any(isinstance(block, LinearMap) for block in blocks):
        return along_diagonal(blocks)
    whole = np.zeros((sum(block.shape[0] for block in blocks), sum(block.shape[1] for block in blocks)))
    down = across = 0
    for block in blocks:
        whole[down : down + block.shape[0], across : across + block.shape[1]] = block
        down, across = down + block.shape[0], across + block.shape[1]
    return whole


def inverses(blocks: np.ndarray) -> np.ndarray:
    """The inverse of a matrix, or of each of a stack. LAPACK is slow on single numbers.

    One that rounding has made singular, as when a scale collapses, gets its pseudo-inverse.
    """
    try:
        return 1 / blocks if blocks.shape[1] == 1 else np.linalg.inv(blocks)
    except np.linalg.LinAlgError:
        return np.linalg.pinv(blocks)


def _add(matrix: np.ndarray, a: slice, b: slice, block: np.ndarray | Entries) -> np.ndarray:
    """Add a block to a part of a matrix, and return that part."""
    target = matrix[a, b]
    if isinstance(block, Entries):  # NumPy adds many times faster at flat positions
        places = (block.rows + a.start) * np.int64(matrix.shape[1]) + (block.columns + b.start)
        np.add.at(matrix.reshape(-1), places, block.values)
    elif block.ndim == 1:
        np.einsum("ii->i", target)[:] += block
    else:
        target += block
    return target


class BlockMatrix:
    """[[head, border'], [border, tail]] for p dense coefficients and r effects on each of q levels.

    The levels of one factor never meet in a row of data, so their part is one small block a level. `head` is (p, p),
    `border` (r q, p) and `tail` (q, r, r). Vectors list the dense coefficients, all levels of one effect, and then
    all levels of the next.

    The border is a `SparseBorder` where each level meets few of the dense coefficients, as with crossed factors.
    """

    def __init__(self, head: np.ndarray, border: Any, tail: np.ndarray) -> None:
        self.head, self.border, self.tail = head, border, tail

    @classmethod
    def zeros(cls, dense: int, effects: int = 0, levels: int = 0, pattern: Pattern | None = None) -> BlockMatrix:
        """With a `pattern`, the border has entries only there."""
        tail = np.zeros((levels, effects, effects))
        if pattern is None:
            return cls(np.zeros((dense, dense)), np.zeros((effects * levels, dense)), tail)
        return cls(np.zeros((dense, pattern.span)), SparseBorder(pattern, np.zeros((effects, len(pattern.keys)))), tail)

    @classmethod
    def of(cls, head: np.ndarray) -> BlockMatrix:
        """A matrix without a tail."""
        return cls(head, np.zeros((0, len(head))), np.zeros((0, 0, 0)))

    def add(self, a: slice, b: slice, block: np.ndarray | Entries) -> None:
        """Add a block at rows `a` and columns `b`, and its mirror image unless the two ranges are the same.

        A one-dimensional block is a diagonal. A range in the tail covers all levels of one effect.
        """
        dense, levels = len(self.head), len(self.tail)
        if a.start < b.start:
            a, b = b, a
            block = Entries(block.columns, block.rows, block.values) if isinstance(block, Entries) else block.T
        if a.start < dense:
            self._add_to_head(a, b, block)
        elif b.start >= dense:
            i, j = (a.start - dense) // levels, (b.start - dense) // levels
            self.tail[:, i, j] += block
            self.tail[:, j, i] = self.tail[:, i, j]
        elif isinstance(self.border, SparseBorder):
            if not isinstance(block, Entries):
                block = Entries(np.arange(levels)[:, None], np.arange(b.stop - b.start), block)
            numbers = self.border.pattern.find(block.rows, block.columns + b.start)
            assert numbers is not None
            np.add.at(self.border.values[(a.start - dense) // levels], numbers, block.values.ravel())
        else:
            _add(self.border, slice(a.start - dense, a.stop - dense), b, block)

    def _add_to_head(self, a: slice, b: slice, block: np.ndarray | Entries) -> None:
        target = _add(self.head, a, b, block)
        if a != b:
            self.head[b, a] = target.T

    def add_to_diagonal(self, values: np.ndarray) -> None:
        diagonal = self.head.ravel()[:: len(values) + 1]
        diagonal += values

    def plus(self, penalty: Penalty) -> BlockMatrix:
        """The sum, which shares this matrix's border. Links in the tail are left to `eliminate`."""
        dense, (levels, effects, _) = len(self.head), self.tail.shape
        total = type(self)(self.head.copy(), self.border, self.tail.copy() if levels else self.tail)
        total.add_to_diagonal(penalty.diagonal[:dense])
        if levels:
            total.tail.reshape(levels, -1)[:, :: effects + 1] += penalty.diagonal[dense:].reshape(effects, levels).T
        for a, b, value in penalty.bands:
            total.add(a, b, np.full(a.stop - a.start, value))
        for where, link in penalty.links:
            if where.start < dense:
                _add(total.head, where, where, Entries(*link.entries()))
        return total

    def plus_leading(self, block: np.ndarray) -> BlockMatrix:
        """The sum with a matrix over the first few coefficients."""
        head = self.head.copy()
        head[: len(block), : len(block)] += block
        return BlockMatrix(head, self.border, self.tail)

    def leading(self, count: int) -> np.ndarray:
        """The part for the first `count` coefficients."""
        return self.head[:count, :count]

    def behind(self, corner: np.ndarray, between: np.ndarray) -> BlockMatrix:
        """The matrix [[corner, between'], [between, this]], which has further dense coefficients before these."""
        count, dense = len(corner), len(self.head)
        head = np.empty((count + dense, count + dense))
        head[:count, :count], head[count:, count:] = corner, self.head
        head[count:, :count], head[:count, count:] = between[:dense], between[:dense].T
        return BlockMatrix(head, with_columns(between[dense:], self.border), self.tail)

    def diagonal(self) -> np.ndarray:
        if not self.tail.size:
            return self.head.diagonal().copy()
        return np.concatenate([self.head.diagonal(), self.tail.diagonal(axis1=1, axis2=2).T.ravel()])

    def among(self, places: np.ndarray) -> np.ndarray:
        """The block of each level's effects, (q, r, r), given their positions (q, r). They are all of one factor."""
        if places[0, 0] < len(self.head):
            return self.head[places[:, :, None], places[:, None, :]]
        effects = (places[0] - len(self.head)) // len(self.tail)
        return self.tail[:, effects[:, None], effects]

    def is_finite(self) -> bool:
        return math.isfinite(np.add.reduce(self.head, None) + (self.tail.sum() if self.tail.size else 0.0))

    def quadratic(self, vector: np.ndarray) -> float:
        """v'Mv."""
        a, b = vector[: len(self.head)], vector[len(self.head) :]
        total = a.dot(self.head.dot(a))
        if len(b):
            total += 2 * b @ (self.border @ a) + b @ by_level(self.tail, b)
        return float(total)
