"""Chosen entries of the inverse of a `BlockMatrix`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from .border import SparseBorder, by_level, subtract_product
from .linked import Linked, LinkedFactor
from .matrix import Penalty

#: A combination held by a constraint keeps this share of its variance, so that the covariance stays invertible.
_LEFT_BY_CONSTRAINT = 1e-11
#: Constraints count as repeating one another when their Gram matrix is singular to about this, near rounding.
_REPEATED_CONSTRAINT = 1e-13

#: An eigenvalue under this share of the greatest is rounding.
_ROUNDING = 1e-12


@dataclass
class SelectedInverse:
    """The inverse of a `BlockMatrix`, never formed in full. It is easiest read as a covariance.

    The dense coefficients a have covariance `head`. The tail is -coupling @ a plus noise that is independent
    between levels, with covariance `within` (q, r, r). `coupling` may be sparse. If the levels are `linked`, so is
    their noise.
    """

    head: np.ndarray
    coupling: Any
    within: np.ndarray
    linked: LinkedFactor | None = None

    @cached_property
    def _border(self) -> np.ndarray:
        return -(self.coupling @ self.head)

    @cached_property
    def root(self) -> np.ndarray:
        """R for which the whole covariance is RR' plus that of the noise."""
        dense = len(self.head)
        lower, failed = lapack.dpotrf(self.head, lower=True) if dense else (self.head, True)
        if failed or not (isinstance(self.coupling, np.ndarray) and self.coupling.size):
            root = symmetric_root(self.head) if failed and dense else lower
            return np.concatenate([root, self.coupling @ -root])
        root = np.concatenate([lower, self.coupling], out=np.empty((dense + len(self.coupling), dense)))
        blas.dtrmm(-1.0, lower, root[dense:].T, lower=True, trans_a=True, overwrite_b=True)
        return root

    def variances(self) -> np.ndarray:
        """The `diagonal` by way of the `root`, which is the quicker way if that is wanted anyway."""
        if not self.within.size:
            return self.diagonal
        noise = self.within.diagonal(axis1=1, axis2=2).T.ravel()
        return np.vecdot(self.root, self.root) + np.pad(noise, (len(self.head), 0))

    @cached_property
    def _met(self) -> np.ndarray:
        """The border only where a sparse `coupling` has entries, which is where a level met a coefficient."""
        return -self.coupling.times_at_entries(self.head)

    @cached_property
    def _levels(self) -> np.ndarray:
        """The covariance of each level's own effects."""
        levels, effects, _ = self.within.shape
        if not len(self.head):
            return self.within
        if isinstance(self.coupling, SparseBorder):
            level = self.coupling.pattern.level
            sums = [[np.bincount(level, a * b, levels) for b in self.coupling.values] for a in self._met]
            return self.within - np.transpose(sums, (2, 0, 1))
        shape = effects, levels, len(self.head)
        return self.within - np.einsum("aqp,bqp->qab", self._border.reshape(shape), self.coupling.reshape(shape))

    @cached_property
    def diagonal(self) -> np.ndarray:
        if not self.within.size:
            return self.head.diagonal()
        return np.concatenate([self._head_diagonal(), self._levels.diagonal(axis1=1, axis2=2).T.ravel()])

    def _of_head(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self.head[down, across]

    def _head_diagonal(self) -> np.ndarray:
        return self.head.diagonal()

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """That of two matrices that are stored as `head` is. The next two methods are of such matrices too."""
        return left @ right

    def transposed(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.T

    def identity(self) -> np.ndarray:
        return np.eye(len(self.head))

    def block(self, a: slice, b: slice) -> np.ndarray:
        """The entries between two ranges, of which the second is dense."""
        dense = len(self.head)
        return self.head[a, b] if a.start < dense else self._border[a.start - dense : a.stop - dense, b]

    def at(self, a: slice, b: slice, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """Some entries of `block`, without forming it if they are all where a level met a coefficient."""
        dense, coupling = len(self.head), self.coupling
        if a.start < dense:
            return self._of_head(down + a.start, across + b.start)
        if (
            isinstance(coupling, SparseBorder)
            and (numbers := coupling.pattern.find(down, across + b.start)) is not None
        ):
            return self._met[(a.start - dense) // len(self.within)].take(numbers)
        return self.block(a, b)[down, across]

    def between(self, a: slice, b: slice) -> np.ndarray:
        """The diagonal of the block between two effects of one factor: one entry a level."""
        dense, levels = len(self.head), len(self.within)
        if a.start < dense:
            return self._of_head(np.arange(a.start, a.stop), np.arange(b.start, b.stop))
        return self._levels[:, (a.start - dense) // levels, (b.start - dense) // levels]

    def among(self, places: np.ndarray) -> np.ndarray:
        """The covariance of each level's effects, (q, r, r), given their positions (q, r). They are of one factor."""
        ranges = [slice(first, first + len(places)) for first in places[0]]
        return np.array([[self.between(a, b) for b in ranges] for a in ranges]).transpose(2, 0, 1)

    def passed_on(self, block: np.ndarray) -> np.ndarray:
        """coupling' B coupling, where B has this (r, r) block for every level."""
        found, blocks = np.zeros(self.head.shape), np.broadcast_to(-block, self.within.shape)
        subtract_product(found, self.coupling, by_level(blocks, self.coupling))
        return found

    def trace_with(self, where: slice, link: Linked) -> float:
        """The trace of a matrix between one effect's linked levels times their covariance."""
        dense, coupling = len(self.head), self.coupling
        if where.start < dense:
            down, across, values = link.entries()
            return float(values @ self.head[where, where][down, across])
        assert self.linked is not None
        effect, rows = (where.start - dense) // len(self.within), slice(where.start - dense, where.stop - dense)
        own = link.trace_with(self.linked.among(effect))
        if isinstance(coupling, SparseBorder):
            left, right = coupling.pattern.side_by_side(np.array([coupling.values[effect], self._met[effect]]))
        else:
            left, right = coupling[rows], self._border[rows]
        return own - float(np.vdot(link.times(left.T), right.T)) if dense else own

    def shrinkage(self, penalty: Penalty) -> np.ndarray:
        """The diagonal of the penalty times this inverse: the share of each coefficient that the penalty takes."""
        shares = penalty.diagonal * self.diagonal
        for a, b, value in penalty.bands:
            shares[a] += value * self.between(a, b)
            shares[b] += value * self.between(a, b)
        for where, link in penalty.links:  # only their sum is ever wanted
            shares[where] += self.trace_with(where, link) / (where.stop - where.start)
        return shares

    def behind(self, corner: np.ndarray, following: np.ndarray, border: Any) -> SelectedInverse:
        """With further dense coefficients before these, of covariance `corner`; the arguments are as in `Bordered`."""
        return self._behind(self.head, corner, following, border)

    def _behind(self, square: np.ndarray, corner: np.ndarray, following: np.ndarray, border: Any) -> SelectedInverse:
        count, dense, (levels, effects, _) = len(corner), len(self.head), self.within.shape
        moves = np.concatenate([np.eye(count), -following[:dense]])
        head = moves @ corner @ moves.T
        head[count:, count:] += square
        coupling = self.linked.solve(border) if self.linked else by_level(self.within, border)
        found = SelectedInverse(head, coupling, self.within, self.linked)
        own = following[dense:].reshape(effects, levels, count)
        found._levels = self._levels + np.einsum("aqp,bqp->qab", own @ corner, own)
        return found

    def given(self, rows: np.ndarray) -> SelectedInverse:
        """The covariance when these combinations of the dense coefficients are all but known."""
        rows = rows[:, : len(self.head)]
        moves = self.head @ rows.T
        explained = moves @ np.linalg.lstsq(rows @ moves, moves.T, rcond=_REPEATED_CONSTRAINT)[0]
        head = self.head - (1 - _LEFT_BY_CONSTRAINT) * (explained + explained.T) / 2
        return SelectedInverse(head, self.coupling, self.within, self.linked)

    def rescaled(self, factors: np.ndarray) -> SelectedInverse:
        """The covariance of the coefficients, each multiplied by its factor."""
        levels, effects, _ = self.within.shape
        a, b = factors[: len(self.head)], factors[len(self.head) :]
        own = b.reshape(effects, levels).T
        within, coupling = self.within * own[:, :, None] * own[:, None, :], self.coupling
        if isinstance(coupling, SparseBorder):
            pattern = coupling.pattern
            coupling = SparseBorder(pattern, coupling.values * own[pattern.level].T / a[pattern.column])
        else:
            coupling = coupling * b[:, None] * (1 / a)
        return SelectedInverse(self.head * np.outer(a, a), coupling, within)


def matrix_power(matrices: np.ndarray, power: float, least: float = 0.0, singular: bool = False) -> np.ndarray:
    """A power of each of some symmetric matrices, whose eigenvalues are first raised to `least`, and above rounding.

    If they may be `singular`, directions that hold nothing but rounding are left out.
    """
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices))
    floor = np.maximum(_ROUNDING * values[..., -1:], max(least, np.finfo(float).tiny))
    powers = np.maximum(values, floor) ** power * ((values > floor) if singular else 1.0)
    return vectors * powers[..., None, :] @ vectors.mT


def symmetric_root(matrix: np.ndarray) -> np.ndarray:
    """R with R R' = matrix, for one covariance or a stack. It is unique, so random draws do not depend on LAPACK."""
    scale = np.sqrt(np.abs(matrix.diagonal(axis1=-2, axis2=-1)))[..., None]
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(matrix / divisor / divisor.swapaxes(-1, -2))
    return scale * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.swapaxes(-1, -2)
