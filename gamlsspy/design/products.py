"""The product A'WB of two sets of columns with a weight on each row, for every pair of storages."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from ..linalg import Entries
from ..linalg.linear_map import check_dense
from ..threads import ROW_BLOCK, THREAD_BLOCK, dots, over_rows
from .columns import EVERY_ROW, Banded, Coded, Columns, Dense, compressed
from .composite import Mapped, Repeated, Span

#: Up to this many dense columns, one sparse product a column is quicker than transposing them for a single product.
_FEW_COLUMNS = 4
#: From this many columns, halving the arithmetic of a symmetric product repays the square roots of its weights.
_MANY_COLUMNS = 16
#: Two bands are summed into a full table only if it has at most this many entries for each data row.
_TABLE_PER_ROW = 16


def cross(a: Columns, b: Columns, weight: np.ndarray, rows: slice, same_codes: bool = False) -> np.ndarray | Entries:
    """A'WB on some rows, in a form that `BlockMatrix.add` takes. `same_codes` says that both are of one factor."""
    if isinstance(a, Coded) and isinstance(b, Coded):
        weight = a.scaled(weight, rows)
        if same_codes:
            return b.transposed_times(weight, rows)
        return Entries(a.codes[rows], b.codes[rows], b.scaled(weight, rows))
    return product(a, b, weight, rows)


def gram(columns: Columns, weights: np.ndarray) -> np.ndarray:
    """X'WX over all the rows."""
    parts = over_rows(lambda rows: product(columns, columns, weights[rows], rows), len(weights), columns.batch)
    return sum(parts, np.zeros(()))


def product(a: Columns, b: Columns, weight: np.ndarray, rows: slice = EVERY_ROW) -> np.ndarray:
    """A'WB on some rows, as an array. `weight` has one value for each of those rows."""
    if type(a) is Dense and type(b) is Dense:
        return _dense_product(a, b, weight, rows)
    if _rank(b) < _rank(a):
        return product(b, a, weight, rows).T
    if isinstance(a, Span):
        return product(a.whole, b, weight, rows)[a.span]
    if isinstance(a, Repeated):
        return _repeated_product(a, b, weight, rows)
    if isinstance(a, Mapped):
        if isinstance(b, Mapped):
            found = _piecewise(a, b, weight, rows)
            return a.map.transposed_times(b.map.transposed_times(found if a is b else found.T).T)
        return a.map.transposed_times(np.concatenate([product(piece, b, weight, rows) for piece in a.pieces]))
    if isinstance(a, Banded):
        return _banded_product(a, b, weight, rows)
    if isinstance(a, Coded):
        return _coded_product(a, b, a.scaled(weight, rows), rows)
    return (a.dense(rows) * weight) @ b.dense(rows).T


def _rank(columns: Columns) -> int:
    """Of two storages, the one that comes first here decides how they are multiplied."""
    return next((i for i, kind in enumerate((Span, Repeated, Mapped, Banded, Coded)) if isinstance(columns, kind)), 5)


def _dense_product(a: Columns, b: Columns, weight: np.ndarray, rows: slice) -> np.ndarray:
    left, right = a.dense(rows), b.dense(rows)
    step = THREAD_BLOCK if _is_thin(left, a is b) else ROW_BLOCK  # those need no copy of the columns
    if len(weight) <= step:
        return _weighted_product(left, right, weight, a is b)
    blocks = (slice(start, start + step) for start in range(0, len(weight), step))
    return sum((_weighted_product(left[:, r], right[:, r], weight[r], a is b) for r in blocks), np.zeros(()))


def _is_thin(left: np.ndarray, same: bool) -> bool:
    return 0 < len(left) < (_MANY_COLUMNS if same else _MANY_COLUMNS // 2)


def _weighted_product(left: np.ndarray, right: np.ndarray, weight: np.ndarray, same: bool) -> np.ndarray:
    if len(weight) > ROW_BLOCK // 2 and _is_thin(left, same):
        # BLAS is slow on a product this thin, so take one column at a time, and no more of it than symmetry needs.
        found = np.empty((len(left), len(right)))
        for i, column in enumerate(left):
            if same:
                found[i, : i + 1] = found[: i + 1, i] = dots(right[: i + 1], column * weight)
            else:
                found[i] = dots(right, column * weight)
        return found
    if same and len(left) >= _MANY_COLUMNS and weight.min(initial=0.0) >= 0:
        scaled = left * np.sqrt(weight)
        return scaled @ scaled.T
    return (left * weight) @ right.T if len(left) <= len(right) else left @ (right * weight).T


def _repeated_product(a: Repeated, b: Columns, weight: np.ndarray, rows: slice) -> np.ndarray:
    """Add up what goes with each distinct row first, and multiply by those rows alone."""
    if isinstance(b, Repeated) and a.is_worth_summing(rows) and (joint := a.joint(b)):
        return product(joint[0].distinct, joint[1], joint[0].summed(weight, rows))
    if isinstance(b, Coded) and isinstance(a.distinct, Dense) and a.is_worth_summing(rows):
        pairs = sparse.coo_array((b.scaled(weight, rows), (b.codes[rows], a.codes[rows])), (b.size, a.count))
        return (pairs @ a.distinct.dense().T).T
    if isinstance(a.distinct, Dense) and not isinstance(b, Repeated) and a.count * b.width <= 4 * len(weight):
        return a.distinct.dense() @ product(Coded(a.codes, a.count), b, weight, rows)
    left, start = a.expanded(rows), rows.start or 0
    return product(left, left if a is b else b.take(np.arange(start, start + len(weight))), weight)


def _piecewise(a: Mapped, b: Mapped, weight: np.ndarray, rows: slice) -> np.ndarray:
    """The product of the pieces, before the maps are applied."""
    check_dense(a.map.shape[0], b.map.shape[0])
    found = np.zeros((a.map.shape[0], b.map.shape[0]))
    for j, (right, across) in enumerate(zip(b.pieces, b.spans)):
        weighted = _weighted(right, weight, rows) if isinstance(right, Banded) else None
        for left, down in list(zip(a.pieces, a.spans))[: j + 1 if a is b else None]:
            if isinstance(left, Banded) and isinstance(right, Banded) and weighted is not None:
                found[down, across] = _two_bands(left, right, weighted, rows)
            elif left is right and isinstance(left, Coded):
                np.fill_diagonal(found[down, across], left.transposed_times(left.scaled(weight, rows), rows))
            else:
                found[down, across] = product(left, right, weight, rows)
            if a is b and left is not right:
                found[across, down] = found[down, across].T
    return found


def _coded_product(a: Coded, b: Columns, weight: np.ndarray, rows: slice) -> np.ndarray:
    codes = a.codes[rows]
    if isinstance(b, Coded):
        table = np.bincount(codes * b.size + b.codes[rows], b.scaled(weight, rows), a.size * b.size)
        return table.reshape(a.size, b.size)
    if b.width <= _FEW_COLUMNS:
        return np.array([np.bincount(codes, weight * column, a.size) for column in b.dense(rows)]).T
    return compressed(weight[:, None], codes, a.size) @ b.dense(rows).T


def _banded_product(a: Banded, b: Columns, weight: np.ndarray, rows: slice) -> np.ndarray:
    if isinstance(b, Banded):
        return _two_bands(a, b, _weighted(b, weight, rows), rows)
    if isinstance(b, Coded):
        return _by_first(a, b.codes[rows], b.size, b.scaled(weight, rows), rows).reshape(b.size, a.size).T
    matrix, weighted = a.matrix(rows), b.dense(rows) * weight
    return np.array([matrix @ v for v in weighted]).T if b.width <= _FEW_COLUMNS else matrix @ weighted.T


def _weighted(columns: Banded, weight: np.ndarray, rows: slice) -> np.ndarray:
    """The entries of each row, times its weight."""
    weighted = weight[:, None].dot(np.ones((1, columns.values.shape[1])))  # np.repeat would hold up other threads
    weighted *= columns.values[rows]
    return weighted


def _two_bands(a: Banded, b: Banded, weighted: np.ndarray, rows: slice) -> np.ndarray:
    """Keep a separate sum for each column at which b's band can start, and then shift those sums into place."""
    band = b.values.shape[1]
    if a.size * b.size * band > _TABLE_PER_ROW * max(len(weighted), ROW_BLOCK):
        return (sparse.csr_array(a.matrix(rows)) @ compressed(weighted, b.places[rows], b.size, False)).toarray()
    firsts = b.size - band + 1
    sums = _by_first(a, b.places[rows, 0], firsts, weighted, rows).reshape(firsts, a.size, band)
    found = np.zeros((b.size, a.size))
    for j in range(band):
        found[j : j + firsts] += sums[:, :, j]
    return found.T


def _by_first(a: Banded, groups: np.ndarray, count: int, values: np.ndarray, rows: slice) -> np.ndarray:
    """A'V over the rows of each of `count` groups in turn, stacked."""
    starts = np.repeat(np.arange(0, count * a.size, a.size, dtype=np.int32), a.values.shape[1]).reshape(count, -1)
    places = starts.take(groups, axis=0)
    places += a.places[rows]
    return compressed(a.values[rows], places, count * a.size) @ values
