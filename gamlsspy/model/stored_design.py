"""A predictor's columns on the training rows, in whichever storage makes its fit quickest.

Equal rows are kept once. Then a small design is one dense array. A larger one is kept in pieces (factors as codes,
splines as bands), with a small matrix that turns the pieces into the predictor's columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..design import Columns, Dense, Mapped, Repeated, gram
from ..distinct import find_repeats
from ..linalg import LinearMap, Whitening, whiten, whiten_from_gram
from ..threads import MANY_ROWS, over_rows
from .design_values import DesignValues
from .pieces import Piece, ordinary_pieces, smooth_piece
from .smooth_terms import SmoothTerm

#: Equal rows are kept once if that leaves at most one row in this many.
_LEAST_REPEATS = 3
#: Under this many nanoseconds a product, no other storage repays the cost of setting it up.
_NEGLIGIBLE = 100_000
#: A design is not taken apart unless that could pay with a piece for each smooth term, up to this many.
_FEW_PIECES = 3
#: Up to this many columns, the matrices between two sets of columns are quickest when dense.
_FEW_COLUMNS = 150
#: The most entries in a dense matrix of one parameter's columns.
MAX_CELLS = 2_000_000_000


def _dense_cost(rows: int, width: int) -> float:
    """About how many nanoseconds a pass spends on dense columns. Only its ratio to `_sparse_cost` matters."""
    return rows * (0.025 * width**2 + 2 * width)


def _sparse_cost(rows: int, entries: Sequence[int]) -> float:
    """The same for pieces with these numbers of entries in a row."""
    pairs = len(entries) * (len(entries) + 1) / 2
    return rows * (0.5 * sum(entries) ** 2 + pairs) + 25_000 * pairs + 200_000


def dense_columns(terms: Sequence[Any], values: DesignValues, width: int) -> np.ndarray:
    """A predictor's natural columns as a new array, one row a column."""
    if width * len(values) > MAX_CELLS:
        raise ValueError(f"{width:,} columns on {len(values):,} rows are over the limit of {MAX_CELLS:,} entries.")
    x = np.empty((width, len(values)))
    if len(values) < MANY_ROWS:
        values.ordinary.write(x.T)
    else:
        list(over_rows(lambda rows: values.ordinary.take(rows).write(x.T[rows]), len(values)))
    for term, inputs in zip(terms, values.specials):
        if isinstance(term, SmoothTerm) and term.curves:
            term.fill(inputs, x)
    return x


class StoredDesign:
    """The `width` natural columns of a predictor with these `terms`, of which the first are `unpenalised`."""

    def __init__(
        self, terms: Sequence[Any], values: DesignValues, intercept: bool, unpenalised: int, width: int
    ) -> None:
        self.terms, self.intercept, self.unpenalised, self.width = terms, intercept, unpenalised, width
        self.rows, self.codes, self.repeats = len(values), None, None
        if width > intercept and _dense_cost(self.rows, width) > _NEGLIGIBLE:
            inputs = [v for t, own in zip(terms, values.specials) if isinstance(t, SmoothTerm) for v in own.values()]
            if found := find_repeats([*values.ordinary.variables, *inputs], self.rows, self.rows // _LEAST_REPEATS + 1):
                self.codes, self.repeats, values = (
                    found.codes,
                    1.0 * np.bincount(found.codes),
                    values.take(found.examples),
                )
        self.values = values
        self.pieces = self._choose_pieces()
        self._gram: np.ndarray | None = None
        self._is_whitened = False  # on these very rows

    def _choose_pieces(self) -> list[Piece]:
        """The sparse pieces; none if one dense array is quicker."""
        rows, cost = len(self.values), _dense_cost(len(self.values), self.width)
        smooths = sum(isinstance(term, SmoothTerm) for term in self.terms)
        if cost < max(_NEGLIGIBLE, _sparse_cost(rows, [1] * (1 + min(max(smooths, 1), _FEW_PIECES)))):
            return []
        pieces = ordinary_pieces(self.values.ordinary.terms, rows)
        for term, inputs in zip(self.terms, self.values.specials):
            if isinstance(term, SmoothTerm) and term.curves and (piece := smooth_piece(term, inputs)):
                pieces.append(piece)
        rest = self.width - sum(len(piece.natural) for piece in pieces)
        entries = [min(rest, 2), *(piece.entries for piece in pieces)]
        mixed = rows * rest * sum(entries[1:])
        return pieces if pieces and _sparse_cost(rows, entries) + _dense_cost(rows, rest) + mixed < cost else []

    @cached_property
    def _x(self) -> np.ndarray:
        if self.width == self.intercept:
            return np.broadcast_to(1.0, (self.width, self.rows))
        return dense_columns(self.terms, self.values, self.width)

    @cached_property
    def _rest(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns that are in no sparse piece: their positions, their centres, and their values about those."""
        taken = {j for piece in self.pieces for j in piece.natural.tolist()}
        ordinary = [(i, t.columns) for i, t in enumerate(self.values.ordinary.terms) if t.columns.start not in taken]
        natural = [j for _, columns in ordinary for j in range(columns.start, columns.stop)]
        smooths = [
            (term, inputs)
            for term, inputs in zip(self.terms, self.values.specials)
            if isinstance(term, SmoothTerm) and term.curves and int(term.curves[0].columns[0]) not in taken
        ]
        x = np.empty((self.width - sum(len(piece.natural) for piece in self.pieces), len(self.values)))
        self.values.ordinary.write(x.T, [i for i, _ in ordinary])
        for term, inputs in smooths:
            curves = []
            for curve in term.curves:
                curves.append(replace(curve, columns=len(natural) + np.arange(len(curve.columns))))
                natural += curve.columns.tolist()
            replace(term, curves=curves).fill(inputs, x)
        positions, centre = np.array(natural, dtype=np.intp), np.zeros(self.width)
        if self.intercept:
            centre[positions[1:]] = x[1:] @ self._counts / self.rows
            x -= centre[positions, None]
        return positions, centre, x

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.ones(self.rows) if self.repeats is None else self.repeats

    @cached_property
    def _centred(self) -> Mapped:
        """The natural columns, with the dense ones about their centres."""
        positions, _, x = self._rest
        pieces = list(self.pieces)
        for i, piece in enumerate(pieces if self.intercept else ()):
            if both := piece.with_intercept():  # the levels of a factor add up to the intercept, as B-splines do
                pieces[i], positions, x = both, positions[1:], x[1:]
                break
        pieces = [Piece.of_dense(x, positions)] * bool(len(x)) + pieces
        starts = np.cumsum([0, *(piece.columns.width for piece in pieces)])
        down = np.concatenate([start + piece.table.row for start, piece in zip(starts, pieces)])
        across = np.concatenate([piece.natural[piece.table.col] for piece in pieces])
        entries = np.concatenate([piece.table.data for piece in pieces])
        table = sparse.csc_array((entries, (down, across)), (starts[-1], self.width))
        return Mapped([piece.columns for piece in pieces], LinearMap(table))

    def learn(self, order: np.ndarray, weights: np.ndarray | None) -> tuple[Whitening, np.ndarray, Columns]:
        """What `whiten`, `means` and `working` give in turn."""
        whitening = self.whiten(order)
        return whitening, self.means(weights), self.working(whitening)

    def whiten(self, order: np.ndarray) -> Whitening:
        """Whiten the unpenalised columns. Of collinear ones, the later in `order` are aliased."""
        self._is_whitened = True
        if self.pieces:
            columns, free = self._centred, slice(0, self.unpenalised)
            with np.errstate(all="ignore"):
                self._gram = gram(columns, self._counts)

            def size_of(mix: np.ndarray) -> float:
                combined = columns.times(np.pad(mix, (0, self.width - len(mix))))
                return float(np.sqrt(combined**2 @ self._counts / self.rows))

            terms = [term.columns for term in self.values.ordinary.terms]
            found = whiten_from_gram(self._gram[free, free] / self.rows, self._rest[1][free], order, size_of, terms)
            if found:
                return found
            self.pieces, self._gram = [], None  # nearly collinear columns need the accuracy of the dense form
        return whiten(self._x[: self.unpenalised], self.intercept, order, self.repeats)

    def means(self, weights: np.ndarray | None) -> np.ndarray:
        """The mean of each natural column."""
        if self.width == self.intercept:
            return np.ones(self.width)
        if self.codes is not None:
            weights = self.repeats if weights is None else np.bincount(self.codes, weights)
        if not self.pieces:
            if weights is None:
                sums = over_rows(lambda rows: np.add.reduce(self._x[:, rows], axis=1), self.rows)
                return sum(sums, np.zeros(())) / self.rows
            return self._x @ weights / weights.sum()
        if self._gram is not None and self.intercept and (weights is None or weights is self.repeats):
            return self._gram[0] / self.rows + self._rest[1]
        weights = self._counts if weights is None else weights
        return self._centred.transposed_times(weights) / weights.sum() + self._rest[1]

    def working(self, whitening: Whitening) -> Columns:
        """The fitter's columns: the whitened ones and then the penalised. This uses the design up."""
        if self.width == self.intercept:
            return Dense.of(self._x)
        columns: Columns
        if self.pieces:
            change = self._change(whitening)
            table = self._centred.map.main
            left = None if change.left is None else table @ change.left
            columns = Mapped(self._centred.pieces, LinearMap.of(table @ change.main, left, change.right))
        else:
            columns = Dense(self._x, slice(whitening.apply(self._x[: self.unpenalised]), self.width))
        if self.codes is not None:
            columns = Repeated(columns, len(self.values), self.codes)
        if self._is_whitened and whitening.is_exact and columns.width == whitening.matrix.shape[1]:
            columns.unit_gram = self.rows * np.eye(columns.width)
        elif self._gram is not None:
            columns.unit_gram = change.transposed_times(change.transposed_times(self._gram).T)
        return columns

    def natural(self) -> Columns:
        """The natural columns themselves."""
        columns: Columns
        if self.pieces:
            table, centre = self._centred.map.main, self._rest[1]
            columns = Mapped(self._centred.pieces, LinearMap.of(table, table[:, :1].toarray(), centre[:, None]))
        else:
            columns = Dense.of(self._x)
        return columns if self.codes is None else Repeated(columns, len(self.values), self.codes)

    def _change(self, whitening: Whitening) -> LinearMap:
        """The matrix from the centred natural columns to the working ones."""
        penalised, kept = self.width - self.unpenalised, whitening.matrix.shape[1]
        shift = self._rest[1].copy()  # by how much each column was centred here, and should not have been
        shift[: self.unpenalised] -= whitening.centre
        if whitening.quick is None and self.width <= _FEW_COLUMNS:
            main = np.zeros((self.width, kept + penalised))
            main[: self.unpenalised, :kept], main[self.unpenalised :, kept:] = whitening.matrix, np.eye(penalised)
            main[0] += shift @ main
            return LinearMap(main)
        change = whitening.quick or LinearMap(sparse.csc_array(whitening.matrix))
        main = sparse.block_diag([change.main, sparse.eye_array(penalised)], "csc") if penalised else change.main
        sides = [np.zeros((size, 0)) for size in main.shape]
        if change.left is not None and change.right is not None:
            sides = [np.pad(side, ((0, penalised), (0, 0))) for side in (change.left, change.right)]
        if shift.any():
            moved = LinearMap(main, *sides).transposed_times(shift)
            sides = [np.column_stack(pair) for pair in zip(sides, (np.arange(self.width) == 0, moved))]
        return LinearMap(main, *sides)
