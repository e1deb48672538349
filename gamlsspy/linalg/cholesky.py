"""Factorising a `BlockMatrix`: eliminate the tail level by level, then take the Cholesky factor of the rest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .border import by_level, subtract_product
from .inverse import SelectedInverse
from .linked import LinkedFactor, factor_linked
from .matrix import BlockMatrix, Penalty

#: The first of these shares of the diagonal that is over the rounding of cross-products keeps them invertible. The
#: later ones are for products that were whitened after they were summed, and so lost digits.
_RIDGES = (1e-11, 1e-8, 1e-5, 1e-2)


@dataclass
class Elimination:
    """A system reduced to its dense coefficients. `schur` is their matrix once the tail is solved for."""

    schur: np.ndarray
    coupling: Any  # tail^-1 border, sparse if the border is
    tail_inverse: np.ndarray  # its block for each level, which is all of it unless the levels are `linked`
    linked: LinkedFactor | None = None

    def solve_tail(self, values: Any) -> Any:
        return self.linked.solve(values) if self.linked else by_level(self.tail_inverse, values)

    def tail_logdet(self) -> float:
        if self.linked:
            return self.linked.logdet
        inverse = self.tail_inverse
        return -float(np.log(inverse).sum() if inverse.shape[1] <= 1 else np.linalg.slogdet(inverse)[1].sum())

    def reduce(self, vector: np.ndarray) -> np.ndarray:
        """The right side that goes with `schur`."""
        dense = len(self.schur)
        return vector[:dense] - self.coupling.T @ vector[dense:] if len(self.tail_inverse) else vector

    def extend(self, head: np.ndarray, vector: np.ndarray | None = None) -> np.ndarray:
        """The whole solution, given its dense part, for the right side `vector` (by default zero in the tail)."""
        if not len(self.tail_inverse):
            return head
        own = 0.0 if vector is None else self.solve_tail(vector[len(head) :])
        return np.concatenate([head, own - self.coupling @ head])


@dataclass
class Cholesky:
    """The factor of a positive definite `BlockMatrix`."""

    reduced: Elimination
    root: np.ndarray
    _inverse: SelectedInverse | None = None

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """The inverse times a vector, or times the columns of a matrix."""
        reduced = self.reduced
        if not len(self.root):  # a single factor, and nothing else
            return reduced.solve_tail(vector) if len(vector) else vector
        return reduced.extend(lapack.dpotrs(self.root, reduced.reduce(vector), 1)[0], vector)

    def logdet(self) -> float:
        """The log of the determinant."""
        return float(2 * np.log(self.root.diagonal()).sum()) + self.reduced.tail_logdet()

    def inverse(self) -> SelectedInverse:
        """It is worked out once, and must not be changed."""
        if self._inverse is not None:
            return self._inverse
        lower = lapack.dpotri(self.root, 1)[0] if len(self.root) else self.root
        head = np.add(lower, lower.T, order="C")
        head.ravel()[:: len(head) + 1] = lower.diagonal()
        self._inverse = SelectedInverse(head, self.reduced.coupling, self.reduced.tail_inverse, self.reduced.linked)
        return self._inverse


@dataclass
class Bordered:
    """The factor of a matrix from `BlockMatrix.behind`, given that of the `inner` one.

    `following` is the inner inverse times the new columns, `corner` the factor of what is left on the new coefficients,
    and `border` that of the whole matrix.
    """

    corner: Cholesky
    inner: Cholesky
    following: np.ndarray
    border: Any

    def solve(self, vector: np.ndarray) -> np.ndarray:
        first, rest = vector[: self.following.shape[1]], vector[self.following.shape[1] :]
        first = self.corner.solve(first - self.following.T @ rest)
        return np.concatenate([first, self.inner.solve(rest) - self.following @ first])

    def inverse(self) -> SelectedInverse:
        return self.inner.inverse().behind(self.corner.inverse().head, self.following, self.border)


def eliminate(matrix: BlockMatrix, penalty: Penalty) -> Elimination | None:
    """Remove the tail from the sum of the two; None unless that tail is positive definite."""
    total = matrix.plus(penalty)
    if not total.tail.size:
        return Elimination(total.head, total.border, total.tail)
    linked = None
    if links := [
        link for where, link in sorted(penalty.links, key=lambda own: own[0].start) if where.start >= len(total.head)
    ]:
        if (linked := factor_linked(total.tail, links)) is None:
            return None
        inverse = linked.blocks
    elif total.tail.shape[1] == 1:
        if not (total.tail > 0).all():
            return None
        inverse = 1 / total.tail
    else:
        try:
            np.linalg.cholesky(total.tail)
            inverse = np.linalg.inv(total.tail)
        except np.linalg.LinAlgError:
            return None
    reduced = Elimination(total.head, total.border, inverse, linked)
    if len(total.head):
        reduced.coupling = reduced.solve_tail(total.border)
        pair = total.border, reduced.coupling
        if inverse.shape[1] == 1 and not linked and isinstance(total.border, np.ndarray):
            pair = (by_level(np.sqrt(inverse), total.border),) * 2  # BLAS halves the work of a matrix times itself
        subtract_product(total.head, *pair)
    return reduced


def factorise(matrix: BlockMatrix, penalty: Penalty) -> Cholesky | None:
    """Factorise the sum of the two; None unless it is positive definite."""
    reduced = eliminate(matrix, penalty)
    if reduced is None:
        return None
    # The transpose is the same matrix in LAPACK's order. The factor takes its place, so `schur` is then gone.
    root, failed = lapack.dpotrf(reduced.schur.T, 1, 1, 1)  # lower, clean, overwrite
    return None if failed or not math.isfinite(np.add.reduce(root.diagonal())) else Cholesky(reduced, root)


def factorise_gram(matrix: BlockMatrix) -> Cholesky:
    """Factorise finite cross-products for least squares, even if their columns are collinear or zero."""
    ridges = (Penalty(np.where(matrix.diagonal() > 0, share * matrix.diagonal(), 1.0)) for share in _RIDGES)
    return next(filter(None, (factorise(matrix, ridge) for ridge in ridges)))
