"""Columns that include a large fixed factor, whose levels can be eliminated one by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from ..linalg import BlockMatrix, LinearMap, Penalty, SelectedInverse, factorise
from ..linalg.cholesky import factorise_gram
from ..linalg.linear_map import joined, multiply, parts_of, row_forms
from ..threads import ROW_BLOCK, slices
from .columns import EVERY_ROW, Banded, Coded, Columns
from .composite import Mapped, Repeated, Span, part_of
from .products import cross, gram

#: This share of the diagonal, which is rounding, keeps cross-products invertible where weights have all but vanished.
_TRACE = 1e-14


@dataclass
class Factored(Mapped):
    """X = [others, factors] T for a square T, whose `inverse` is known. The largest factor is the last piece.

    The levels of a factor never meet in a row, so in the coefficients of the pieces the information is a
    `BlockMatrix`.
    """

    inverse: LinearMap

    @property
    def others(self) -> Columns:
        return self.pieces[0]

    @property
    def factors(self) -> list[Coded]:
        return [piece for piece in self.pieces[1:] if isinstance(piece, Coded)]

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
    return (
        joined(multiply(pieces, joined(columns.map)))
        if sparse.issparse(columns.map.main)
        else pieces @ columns.map.dense()
    )


def cross_products(others: Sequence[Columns], indicators: Coded, weights: np.ndarray | None = None) -> BlockMatrix:
    """X'WX for some sets of columns side by side, and then a factor's indicators."""
    whole = side_by_side([*others, indicators])
    found = BlockMatrix.zeros(whole.width - indicators.size, 1, indicators.size)
    every = np.ones(len(indicators.codes)) if weights is None else weights
    for (a, down), (b, across) in combinations_with_replacement(zip(whole.pieces, whole.spans), 2):
        known = a.unit_gram if a is b and weights is None else None
        found.add(down, across, cross(a, b, every, EVERY_ROW, a is b) if known is None else known)
    return found


def gram_solver(columns: Columns, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The product with the inverse of X'WX, for least squares. X is a predictor's columns, or its unpenalised ones."""
    whole = columns.whole if isinstance(columns, Span) else columns
    if isinstance(whole, Factored):
        width = whole.others.width
        first, (*others, levels) = part_of(whole.others, slice(0, width + columns.width - whole.width)), whole.factors
        matrix = cross_products([first, *others], levels, weights)
        back = whole.inverse[: columns.width][:, np.r_[: first.width, width : whole.width]]
    else:
        matrix, back = BlockMatrix.of(gram(columns, weights)), sparse.eye_array(columns.width)
    factor = factorise_gram(matrix)
    return lambda values: back @ factor.solve(back.T @ values)


def noise_and_root(covariance: SelectedInverse) -> tuple[LinearMap, np.ndarray]:
    """N and R for which the whole covariance is N + RR'. N is that of each level given the dense coefficients."""
    (levels, effects, _), dense = covariance.within.shape, len(covariance.head)
    places = dense + np.arange(levels * effects).reshape(effects, levels).T
    down, across = np.repeat(places, effects, axis=1).ravel(), np.tile(places, effects).ravel()
    noise = sparse.csr_array((covariance.within.ravel(), (down, across)), (dense + places.size,) * 2)
    return LinearMap(noise), covariance.root


def side_by_side(pieces: Sequence[Columns]) -> Mapped:
    return Mapped(list(pieces), LinearMap(sparse.eye_array(sum(piece.width for piece in pieces), format="csr")))


def row_variances(pieces: Sequence[Columns], weights: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """x'(X'WX + S)^-1 x on each row, for pieces of which the last is a factor. S has the diagonal `precision`."""
    *others, levels = pieces
    assert isinstance(levels, Coded)
    information = cross_products(others, levels, weights)
    if (factor := factorise(information, Penalty(precision + _TRACE * information.diagonal()))) is None:
        return np.full(len(weights), np.nan)
    noise, root = noise_and_root(factor.inverse())
    whole = side_by_side(pieces)
    blocks = (as_matrix(whole, rows) for rows in slices(0, len(weights), ROW_BLOCK))
    return np.concatenate([row_forms(x, LinearMap(noise, root, root), x) for x in blocks])
