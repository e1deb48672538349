"""Centred, orthonormal columns, so that a fit does not depend on the origin or units of a covariate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

#: A column is aliased if the columns before it leave less than this share of it, as in R.
TOLERANCE = 1e-7
#: A centred column whose spread is under this share of its size is a constant with rounding errors.
_ROUNDING = 1e-13
#: Cross-products lose twice the digits that a QR factorisation does, so they serve only down to this share.
_WELL_CONDITIONED = 1e-3
_BLOCK = 8192


@dataclass
class Whitening:
    """Working columns are `matrix' (x - centre)`. Aliased columns have a zero row in `matrix`."""

    centre: np.ndarray
    matrix: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        return np.count_nonzero(self.matrix, axis=1) > 0

    @property
    def to_natural(self) -> np.ndarray:
        """Maps working coefficients to those of the original columns."""
        natural = self.matrix.copy()
        natural[:1] -= self.centre @ self.matrix  # only a design with a leading intercept is centred
        return natural

    def apply(self, x: np.ndarray) -> int:
        """Overwrite the last rows of x (columns by data rows) with the working columns. Returns the first of them."""
        first = len(x) - self.matrix.shape[1]
        for start in range(0, x.shape[1], _BLOCK):
            rows = slice(start, start + _BLOCK)
            x[first:, rows] = self.matrix.T @ (x[:, rows] - self.centre[:, None])
        return first


def whiten(x: np.ndarray, intercept: bool, order: np.ndarray) -> Whitening:
    """Of collinear columns, the later in `order` are aliased."""
    count, rows = x.shape
    centre = np.zeros(count)
    if intercept:
        centre[1:] = x[1:].mean(axis=1)
    if count == intercept:
        return Whitening(centre, np.eye(count))
    size = np.maximum(x.max(axis=1), -x.min(axis=1))
    size[size == 0] = 1.0

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, rows, _BLOCK):
            block = x[:, start : start + _BLOCK] - centre[:, None]
            block *= 1 / size[:, None]
            yield block

    gram = np.zeros((count, count))
    for block in blocks():
        gram += block @ block.T
    norms = np.sqrt(gram.diagonal() / rows)
    kept = order[norms[order] > _ROUNDING]
    root, failed = lapack.dpotrf(gram[np.ix_(kept, kept)] / rows)
    if failed or (root.diagonal() < np.maximum(_WELL_CONDITIONED * norms[kept], _ROUNDING)).any():
        # Cross-products square the conditioning; near collinearity needs a QR factorisation of the rows.
        root = np.zeros((0, len(kept)))
        for block in blocks():
            root = np.linalg.qr(np.concatenate([root, block[kept].T]), mode="r")
        independent = _independent(root / np.sqrt(rows), np.maximum(TOLERANCE * norms[kept], _ROUNDING))
        kept, root = kept[independent], np.linalg.qr(root[:, independent], mode="r") / np.sqrt(rows)
        root *= np.sign(root.diagonal())[:, None]
    matrix = np.zeros((count, len(kept)))
    if len(kept):
        matrix[kept] = lapack.dtrtri(root)[0] / size[kept, None]
    if intercept:
        matrix[0, 0] = 1.0
    return Whitening(centre, matrix)


def _independent(root: np.ndarray, floors: np.ndarray) -> list[int]:
    """The columns that stand further than their floor from the span of those chosen before."""
    basis = np.empty((root.shape[1], len(root)))
    chosen: list[int] = []
    for j, column in enumerate(root.T):
        span = basis[: len(chosen)]
        for _ in range(2):
            column = column - (span @ column) @ span
        if (length := np.linalg.norm(column)) > floors[j]:
            basis[len(chosen)] = column / length
            chosen.append(j)
    return chosen
