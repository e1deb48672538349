"""Wald's quadratic form, and the combinations that enter it, for matrices that may be compact."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, orth, solve_triangular

from .linear_map import LinearMap, joined, parts_of

#: A direction with under this share of the greatest variance is rounding: it only repeats the others.
NO_VARIANCE = 1e-14
#: No direction is near that if each variable keeps this share of its variance, given the others that came first.
_CLEAR = 1e-8


@np.errstate(all="ignore")
def inverse_form(covariance: Any, values: np.ndarray) -> tuple[float, int]:
    """v'C^-1 v and the rank of C, whatever the variables' units. If C is singular, its pseudo-inverse serves."""
    sd, form, rank = np.sqrt(np.abs(covariance.diagonal())), 0.0, 0
    if not np.isfinite(values / sd + sd).all():
        return np.nan, len(values)
    if isinstance(covariance, LinearMap):
        form, rank, rest, covariance, values = _given_levels(covariance, values, sd)
        if not len(sd := sd[rest]):
            return form, rank
    root, order, count, _ = lapack.dpstrf(covariance / sd / sd[:, None])
    values = (values / sd)[order - 1]
    if count == len(values) and root[-1, -1] ** 2 > _CLEAR:
        white = solve_triangular(root, values, "T", check_finite=False)
    else:
        root = np.triu(root[:count])
        sizes, vectors = np.linalg.eigh(root @ root.T)
        real = sizes > NO_VARIANCE * sizes.max(initial=1.0)
        white = root @ values @ vectors[:, real] / sizes[real]
    return form + float(white @ white), rank + len(white)


def _given_levels(
    covariance: LinearMap, values: np.ndarray, sd: np.ndarray
) -> tuple[float, int, np.ndarray, np.ndarray, np.ndarray]:
    """The form and the count of the variables that have a noise of their own, as the levels of a large factor do.

    Their covariance is diagonal but for a part of low rank, so Woodbury's identity inverts it. Then come the positions
    of the other variables, and their covariance and values given these.
    """
    main, left, right = parts_of(joined(covariance))
    noise, ties = main.diagonal(), abs(main) @ (1 / sd) * sd
    is_level = (noise > _CLEAR * sd**2) & (ties - noise < NO_VARIANCE * sd**2)
    own, rest = np.flatnonzero(is_level), np.flatnonzero(~is_level)
    if len(own) <= left.shape[1]:
        return 0.0, 0, np.arange(len(values)), covariance.dense(), values
    scaled = values[own] / noise[own]
    inner = np.eye(left.shape[1]) + right[own].T @ (left[own] / noise[own, None])
    solved = np.linalg.solve(inner, np.column_stack([right[own].T @ scaled, right[rest].T]))
    form = float(scaled @ (values[own] - left[own] @ solved[:, 0]))
    moved = left[rest] @ solved
    return form, len(own), rest, main[rest][:, rest].toarray() + moved[:, 1:], values[rest] - moved[:, 0]


def complement(columns: np.ndarray, tolerance: float) -> LinearMap:
    """Orthonormal rows that are orthogonal to some columns. They are part of a reflection, and so nearly the identity.

    Directions of the columns that are under this share of the longest count as zero.
    """
    size, count = (basis := orth(columns, tolerance)).shape
    u, _, vt = np.linalg.svd(basis[:count])
    mirror = basis @ (u @ vt).T + np.eye(size, count)  # its top is symmetric, with eigenvalues from 1 to 2
    left = -np.linalg.solve(mirror[:count], mirror[count:].T).T
    return LinearMap(sparse.eye_array(size - count, size, k=count, format="csr"), left, mirror)
