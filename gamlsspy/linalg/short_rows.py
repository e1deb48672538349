"""Products with a sparse matrix B whose rows are short, taken over the pairs of entries in each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

#: The most pairs handled at once, so that they stay in the processor's cache.
_PAIRS = 50_000


def _pairs(matrix: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For rows of equal length: where their entries are stored, and each pair's place in a flat square matrix."""
    lengths = np.diff(matrix.indptr)
    for length in (np.flatnonzero(np.bincount(lengths)[1:]) + 1).tolist():
        starts, step = matrix.indptr[:-1][lengths == length], max(_PAIRS // length**2, 1)
        for first in range(0, len(starts), step):
            entries = starts[first : first + step, None] + np.arange(length)
            columns = matrix.indices[entries].astype(np.intp)
            yield entries, (columns * matrix.shape[1])[:, :, None] + columns[:, None, :]


def subtract_product(square: np.ndarray, matrix: Any, scaled: np.ndarray) -> None:
    """Take B'C from `square`, where C has the entries `scaled` in the places of B's."""
    for entries, places in _pairs(matrix):
        products = matrix.data[entries][:, :, None] * scaled[entries][:, None, :]
        np.subtract.at(square.reshape(-1), places.ravel(), products.ravel())


def product_at_entries(matrix: Any, symmetric: np.ndarray) -> np.ndarray:
    """B times a symmetric matrix, only in the places where B has entries."""
    found, flat = np.empty(matrix.nnz), symmetric.ravel()
    for entries, places in _pairs(matrix):
        found[entries] = np.einsum("rab,rb->ra", flat.take(places), matrix.data[entries])
    return found
