"""Centred, orthonormal columns, so that a fit does not depend on the origin or units of a covariate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..threads import ROW_BLOCK, over_rows, slices
from .linear_map import LinearMap, joined

#: A column is aliased if the columns before it leave less than this share of it, as in R.
TOLERANCE = 1e-7
#: A centred column whose spread is under this share of its size is a constant with rounding errors.
_ROUNDING = 1e-13
#: Cross-products lose twice the digits that a QR factorisation does, so they serve only down to this share.
_WELL_CONDITIONED = 1e-3
#: Columns that are never formed have only their cross-products. Down to this share those keep eight digits.
LEAST_SHARE = 1e-4
#: Factors are whitened by a correction of low rank if each has this many columns, and this many times the others.
_LARGE_FACTOR, _DOMINANT = 100, 5
#: Several such are not cleared of each other if every unit combination of the columns keeps this mean square. Their
#: lengths are then right within a factor of about 3, which no tolerance of the fitter notices.
_NEARLY_WHITE = 0.1


@dataclass
class Whitening:
    """Working columns are `matrix' (x - centre)`. Aliased columns have a zero row in `matrix`.

    Beside a factor that is to be eliminated level by level, `matrix` is a `LinearMap`. Otherwise it is an array, and
    `quick` is `matrix` again in a form that is quicker to multiply by, if one is known. Unless it `is_exact`,
    large crossed factors are only nearly orthogonal to each other, since a dense matrix would take most of the fit.
    """

    centre: np.ndarray
    matrix: Any
    quick: LinearMap | None = field(default=None, repr=False)
    is_exact: bool = True

    @cached_property
    def kept(self) -> np.ndarray:
        return self.matrix.any(axis=1)

    @property
    def to_natural(self) -> Any:
        """Maps working coefficients to those of the original columns."""
        if isinstance(self.matrix, LinearMap):
            return joined(self.matrix, -np.eye(len(self.centre), 1), (self.centre @ self.matrix)[:, None])
        natural = self.matrix.copy()
        natural[:1] -= self.centre @ self.matrix  # only a design with a leading intercept is centred
        return natural

    def apply(self, x: np.ndarray) -> int:
        """Overwrite the last rows of x (columns by data rows) with the working columns. Returns the first of them."""
        first = len(x) - self.matrix.shape[1]

        def overwrite(batch: slice) -> None:
            for rows in slices(batch.start, batch.stop, ROW_BLOCK):
                np.matmul(self.matrix.T, x[:, rows] - self.centre[:, None], out=x[first:, rows])

        list(over_rows(overwrite, x.shape[1]))
        return first


def whiten(x: np.ndarray, intercept: bool, order: np.ndarray, repeats: np.ndarray | None = None) -> Whitening:
    """Of collinear columns, the later in `order` are aliased. `repeats` counts the data rows behind each row of x."""
    count, rows = len(x), x.shape[1] if repeats is None else repeats.sum()
    centre = np.zeros(count)
    if intercept and count > 1:
        centre[1:] = (np.add.reduce(x[1:], axis=1) if repeats is None else x[1:] @ repeats) / rows
    if count == intercept:
        return Whitening(centre, np.eye(count))
    size = np.maximum(np.maximum.reduce(x, axis=1), -np.minimum.reduce(x, axis=1))
    size[size == 0] = 1.0

    def scaled(rows: slice) -> np.ndarray:
        block = x[:, rows] - centre[:, None]
        block *= 1 / size[:, None]
        return block if repeats is None else block * np.sqrt(repeats[rows])

    def products(batch: slice) -> Any:
        return sum(block.dot(block.T) for block in map(scaled, slices(batch.start, batch.stop, ROW_BLOCK)))

    gram = sum(over_rows(products, x.shape[1]), np.zeros(())) / rows
    norms = np.sqrt(gram.diagonal())
    kept = order[norms[order] > _ROUNDING]
    root, failed = lapack.dpotrf(gram.take(kept, axis=0).take(kept, axis=1))
    if failed or np.count_nonzero(root.diagonal() < np.maximum(_WELL_CONDITIONED * norms[kept], _ROUNDING)):
        # Cross-products square the conditioning; near collinearity needs a QR factorisation of the rows.
        root = np.zeros((0, len(kept)))
        for block in map(scaled, slices(0, x.shape[1], ROW_BLOCK)):
            root = np.linalg.qr(np.concatenate([root, block[kept].T]), mode="r")
        chosen = independent(root / np.sqrt(rows), np.maximum(TOLERANCE * norms[kept], _ROUNDING))
        kept, root = kept[chosen], np.linalg.qr(root[:, chosen], mode="r") / np.sqrt(rows)
        root *= np.sign(root.diagonal())[:, None]
    matrix = np.zeros((count, len(kept)))
    if len(kept):
        matrix[kept] = lapack.dtrtri(root)[0] / size[kept, None]
    if intercept:
        matrix[0, 0] = 1.0
    return Whitening(centre, matrix)


def independent(root: np.ndarray, floors: np.ndarray) -> list[int]:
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


def whiten_from_gram(
    gram: np.ndarray, centre: np.ndarray, order: np.ndarray, size_of: Callable[[np.ndarray], float], terms: list[slice]
) -> Whitening | None:
    """The same for columns that are known by their mean cross-products about `centre`; None if those cannot serve.

    `size_of` gives the root mean square of a combination of the columns, from the rows themselves. It confirms that
    the columns which seem aliased are so. The columns of each of `terms` may be orthogonal, as a factor's are.
    """
    norms = np.sqrt(gram.diagonal())
    if not np.isfinite(gram.sum()):
        return None
    order = order[norms[order] > _ROUNDING * np.abs(centre[order])]
    scale = 1 / np.where(norms > 0, norms, 1.0)
    unit = gram * scale * scale[:, None]
    chosen, root = _ordered_cholesky(unit.take(order, axis=0).take(order, axis=1))
    kept, lost = order[chosen], order[~chosen]
    if not len(kept):
        return None
    if len(lost):
        # One combination with unrelated weights vanishes only if each aliased column's residual does.
        mix = np.zeros(len(gram))
        mix[lost] = 1 + np.sqrt(np.arange(2, len(lost) + 2)) % 1
        mix[kept] = -lapack.dpotrs(root, (unit @ mix)[kept], lower=True)[0]
        if not size_of(mix * scale) < TOLERANCE:
            return None
    places = (kept[(t.start <= kept) & (kept < t.stop)] for t in terms if t.stop - t.start >= _LARGE_FACTOR)
    large = [own for own in places if _LARGE_FACTOR <= len(own) == np.count_nonzero(unit[own][:, own])]
    choices = [large] if large else []
    if len(large) > 1:
        choices.append([max(large, key=len)])
    for factors in choices:
        others = kept[~np.isin(kept, np.concatenate(factors))]
        if min(map(len, factors)) >= _DOMINANT * len(others):
            quick = _around_factors(unit, scale, others, factors)
            if len(factors) == 1 or _is_nearly_white(quick.transposed_times(quick.transposed_times(gram).T)):
                return Whitening(centre, quick.dense(), quick, is_exact=len(factors) == 1)
    matrix = np.zeros((len(gram), len(kept)))
    matrix[kept] = lapack.dtrtri(root, lower=True)[0].T * scale[kept, None]
    return Whitening(centre, matrix)


def _ordered_cholesky(unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which columns of unit length stand clear of those chosen before them, and the lower Cholesky factor of these."""
    root, failed = lapack.dpotrf(unit, lower=True) if len(unit) else (unit, False)
    if not failed and (root.diagonal() >= LEAST_SHARE).all():
        return np.ones(len(unit), dtype=bool), root
    if len(unit) == 1:
        return np.zeros(1, dtype=bool), np.zeros((0, 0))
    half = len(unit) // 2
    first, top = _ordered_cholesky(unit[:half, :half])
    shared = unit[:half, half:][first]
    shared = lapack.dtrtrs(top, shared, lower=True)[0] if len(top) else shared
    second, bottom = _ordered_cholesky(unit[half:, half:] - shared.T @ shared)
    root = np.zeros((len(top) + len(bottom),) * 2)
    root[: len(top), : len(top)], root[len(top) :] = top, np.hstack([shared.T[second], bottom])
    return np.concatenate([first, second]), root


def _is_nearly_white(gram: np.ndarray) -> bool:
    return not lapack.dpotrf(gram - _NEARLY_WHITE * np.eye(len(gram)))[1]


def _around_factors(unit: np.ndarray, scale: np.ndarray, others: np.ndarray, factors: list[np.ndarray]) -> LinearMap:
    """Whiten a few `others`, and beside them each factor's orthogonal columns, by a matrix that is nearly diagonal.

    Once a factor is cleared of the whitened others, its cross-products are I - C'C for a C with few rows. With
    C = U diag(s) V', the inverse square root of that is I + V diag(1 / sqrt(1 - s^2) - 1) V'.
    """
    few, levels, start = len(others), np.concatenate(factors), len(others)
    first = np.linalg.inv(np.linalg.cholesky(unit[np.ix_(others, others)])).T
    left, right = (np.zeros((count, few * len(factors))) for count in (len(unit), few + len(levels)))
    for i, own in enumerate(factors):
        u, s, vt = np.linalg.svd(first.T @ unit[others][:, own], full_matrices=False)
        stretch, ranks = 1 / np.sqrt(1 - s**2), slice(i * few, (i + 1) * few)
        left[others, ranks], left[own, ranks] = -first @ u * (s * stretch), vt.T * (stretch - 1)
        right[start : start + len(own), ranks], start = vt.T, start + len(own)
    down, across = np.triu_indices(few)
    places = np.concatenate([others[down], levels]), np.concatenate([across, few + np.arange(len(levels))])
    entries = np.concatenate([first[down, across], np.ones(len(levels))]) * scale[places[0]]
    return LinearMap(sparse.csc_array((entries, places), (len(unit), len(right))), left * scale[:, None], right)
