"""Single terms in a sparse storage: factors as codes, splines as bands."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..design import Banded, Coded, Columns, Dense, find_repeats
from ..formula import TermColumns
from .smooth_terms import Inputs, SmoothTerm, naming

#: A term is kept sparse if it has this many columns for each of its entries in a row.
_LEAST_SPARSITY = 4
#: A smooth term is kept as a table of its distinct rows if it has at most this many, or twice as many as columns.
_FEW_VALUES = 100
#: B-splines sum to 1 within this, which is a few units of rounding.
_ROUNDING = 1e-14


class Piece(NamedTuple):
    """Stored `columns`, and the `table` that turns them into the predictor's columns at the positions `natural`."""

    columns: Columns
    table: sparse.coo_array
    natural: np.ndarray

    @classmethod
    def of_dense(cls, x: np.ndarray, natural: np.ndarray) -> Piece:
        return cls(Dense.of(x), sparse.eye_array(len(x), format="coo"), natural)

    def with_intercept(self) -> Piece | None:
        """The piece that also gives the predictor's first column, of ones; None unless each stored row sums to 1."""
        columns, (size, count) = self.columns, self.table.shape
        if isinstance(columns, Banded):
            sums = columns.values @ np.ones(self.entries)
            if not 1 - _ROUNDING < sums.min() <= sums.max() < 1 + _ROUNDING:
                return None
        elif not isinstance(columns, Coded) or columns.multiplier is not None:
            return None
        places = np.append(self.table.row, np.arange(size)), np.append(self.table.col, np.full(size, count))
        table = sparse.coo_array((np.append(self.table.data, np.ones(size)), places), (size, count + 1))
        return Piece(columns, table, np.append(self.natural, 0))

    @property
    def entries(self) -> int:
        """How many of a row's stored values are not zero."""
        return self.columns.values.shape[1] if isinstance(self.columns, Banded) else 1


def is_sparse(term: TermColumns) -> bool:
    entries = 1 if term.values is None else term.values.shape[1]
    return term.codes is not None and len(term.source) >= _LEAST_SPARSITY * entries


def term_piece(term: TermColumns) -> Piece:
    """An ordinary term with factors. Each combination of their levels has a column, or one for each number."""
    assert term.codes is not None and term.table is not None
    table, natural = term.table.tocoo(), np.arange(term.columns.start, term.columns.stop)
    if term.values is None:
        return Piece(Coded(term.codes, table.shape[0]), table, natural)
    band = term.values.shape[1]
    size = table.shape[0] * band
    table = sparse.coo_array((table.data, (table.row * band + term.source[table.col], table.col)), (size, len(natural)))
    return Piece(_bands(term.codes * band, term.values, size), table, natural)


def smooth_piece(smooth: SmoothTerm, inputs: Inputs) -> Piece | None:
    """A smooth term with the basis of each of its curves side by side; None if it is best kept dense."""
    values, size = [inputs[key] for key in smooth.keys], len(smooth.curves[0].matrix)
    (curves, multiplier), count = smooth.by_rows(inputs), len(smooth.curves)
    tables = [curve.matrix for curve in smooth.curves]
    entries = None
    with naming(smooth.label), np.errstate(all="ignore"):
        if found := find_repeats(values, len(values[0]), max(_FEW_VALUES // count, 2 * size)):
            first, size = found.codes, len(found.examples)
            basis = np.asarray(smooth.term.basis(*(value[found.examples] for value in values)), dtype=float)
            tables = [basis @ table for table in tables]
        elif banded := smooth.term.banded(*values):
            first, entries = banded
        elif count >= _LEAST_SPARSITY:
            first = np.zeros(len(values[0]), dtype=np.intp)
            entries = np.concatenate([basis for _, basis, _ in smooth.blocks(inputs)])
        else:
            return None
        if not np.isfinite(sum(table.sum() for table in tables) + (0 if entries is None else entries.sum())):
            raise ValueError("its basis is not finite")
    if curves is not None:
        first = first + np.maximum(curves, 0) * size
        if curves.min() < 0:
            multiplier = (curves >= 0) * (1.0 if multiplier is None else multiplier)
    if multiplier is not None:
        entries = multiplier[:, None] if entries is None else entries * multiplier[:, None]
    columns = Coded(first, size * count) if entries is None else _bands(first, entries, size * count)
    table = sparse.coo_array(tables[0]) if count == 1 else sparse.coo_array(sparse.block_diag(tables))
    return Piece(columns, table, np.concatenate([curve.columns for curve in smooth.curves]))


def _bands(first: np.ndarray, entries: np.ndarray, size: int) -> Columns:
    return Coded(first, size, entries[:, 0]) if entries.shape[1] == 1 else Banded.of(first, entries, size)
