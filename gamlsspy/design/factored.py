"""Columns that include a large fixed factor, whose levels can be eliminated one by one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ..linalg import BlockMatrix, LinearMap
from ..linalg.linear_map import joined, multiply, parts_of
from .columns import EVERY_ROW, Banded, Coded, Columns
from .composite import Mapped, Repeated
from .products import gram, product


@dataclass
class Factored(Mapped):
    """X = [others, indicators] T for a square T, whose `inverse` is known. The indicators are the last piece.

    The levels of a factor never meet in a row, so in the coefficients of the pieces the information is a
    `BlockMatrix`.
    """

    inverse: LinearMap

    @property
    def others(self) -> Columns:
        return self.pieces[0]

    @property
    def indicators(self) -> Coded:
        assert isinstance(self.pieces[1], Coded)
        return self.pieces[1]

    def dense(self, rows: slice = EVERY_ROW) -> np.ndarray:
        return np.ascontiguousarray(np.asarray(as_matrix(self, rows)).T)

    def take(self, rows: np.ndarray) -> Factored:
        return Factored([piece.take(rows) for piece in self.pieces], self.map, self.inverse)


def as_matrix(columns: Columns, rows: slice = EVERY_ROW) -> Any:
    """X on some rows as an array, a sparse matrix or a `LinearMap`, so that no zeros are written out."""
    if isinstance(columns, Repeated):
        return as_matrix(columns.expanded(rows))
    if isinstance(columns, Banded):
        return columns.matrix(rows, transposed=False)
    if isinstance(columns, Coded):
        codes = columns.codes[rows]
        entries = columns.scaled(np.ones(len(codes)), rows), codes, np.arange(len(codes) + 1)
        return sparse.csr_array(entries, (len(codes), columns.size))
    if not isinstance(columns, Mapped):
        return columns.dense(rows).T
    mains, lefts, rights = zip(*(parts_of(as_matrix(piece, rows)) for piece in columns.pieces))
    pieces = LinearMap(sparse.hstack(mains, "csr"), np.hstack(lefts), block_diag(*rights))
    return joined(multiply(pieces, joined(columns.map))) if sparse.issparse(columns.map.main) else pieces @ columns.map.dense()


def cross_products(others: Columns, indicators: Coded, weights: np.ndarray | None = None) -> BlockMatrix:
    """X'WX for some columns and then a factor's indicators."""
    head = others.unit_gram if weights is None else None
    weights = np.ones(len(indicators.codes)) if weights is None else weights
    totals = indicators.transposed_times(weights)[:, None, None]
    return BlockMatrix(gram(others, weights) if head is None else head, product(indicators, others, weights), totals)
