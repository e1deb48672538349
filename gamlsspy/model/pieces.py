"""Single terms in a sparse storage: factors as codes, splines as bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..design import Banded, Coded, Columns, Dense
from ..distinct import find_repeats
from ..formula import TermColumns
from .smooth_terms import Inputs, SmoothTerm, naming

#: A term is kept sparse if it has this many columns for each of its entries in a row.
_LEAST_SPARSITY = 4
#: A smooth term is kept as a table of its distinct rows if it has at most this many, or twice as many as columns.
_FEW_VALUES = 100
#: Factors share a piece of up to the root of the rows over this many codes, so that its products stay small.
_ROOT_ROWS_A_CODE = 2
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

    @property
    def is_factor(self) -> bool:
        """Whether each stored row is a single 1."""
        return isinstance(self.columns, Coded) and self.columns.multiplier is None

    def with_intercept(self) -> Piece | None:
        """The piece that also gives the predictor's first column, of ones; None unless each stored row sums to 1."""
        columns, (size, count) = self.columns, self.table.shape
        if isinstance(columns, Banded):
            sums = columns.values @ np.ones(self.entries)
            if not 1 - _ROUNDING < sums.min() <= sums.max() < 1 + _ROUNDING:
                return None
        elif not self.is_factor:
            return None
        places = np.append(self.table.row, np.arange(size)), np.append(self.table.col, np.full(size, count))
        table = sparse.coo_array((np.append(self.table.data, np.ones(size)), places), (size, count + 1))
        return Piece(columns, table, np.append(self.natural, 0))

    @property
    def entries(self) -> int:
        """How many of a row's stored values are not zero."""
        return self.columns.values.shape[1] if isinstance(self.columns, Banded) else 1


def ordinary_pieces(terms: Sequence[TermColumns], rows: int) -> list[Piece]:
    """The ordinary terms that are worth keeping sparse.

    Products cost a pass over the rows for each pair of pieces. So factors with few levels share one piece, whose
    codes are the combinations of their levels.
    """
    pieces: list[Piece] = []
    most = rows**0.5 / _ROOT_ROWS_A_CODE
    for piece in sorted((term_piece(t) for t in terms if t.codes is not None), key=lambda p: p.columns.width):
        last = pieces[-1] if pieces else None
        if last and last.is_factor and piece.is_factor and last.columns.width * piece.columns.width <= most:
            pieces[-1] = _crossed(last, piece)
        else:
            pieces.append(piece)
    return [piece for piece in pieces if len(piece.natural) >= _LEAST_SPARSITY * piece.entries]


def _crossed(a: Piece, b: Piece) -> Piece:
    assert isinstance(a.columns, Coded) and isinstance(b.columns, Coded)
    slow, fast = np.divmod(np.arange(a.columns.size * b.columns.size), b.columns.size)
    table = sparse.coo_array(np.hstack([a.table.toarray()[slow], b.table.toarray()[fast]]))
    codes = a.columns.codes * b.columns.size + b.columns.codes
    return Piece(Coded(codes, len(slow)), table, np.append(a.natural, b.natural))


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
    blocks = [sparse.coo_array(table) for table in tables]
    table = blocks[0] if count == 1 else sparse.block_diag(blocks, "coo")
    return Piece(columns, table, np.concatenate([curve.columns for curve in smooth.curves]))


def _bands(first: np.ndarray, entries: np.ndarray, size: int) -> Columns:
    return Coded(first, size, entries[:, 0]) if entries.shape[1] == 1 else Banded.of(first, entries, size)
