"""Symmetric systems with a dense head and a block-diagonal tail, the shape that a random factor gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls


@dataclass
class Arrow:
    """[[head, border'], [border, tail]] for p dense coefficients and r effects on each of q levels.

    `head` is (p, p), `border` (r q, p) and `tail` (q, r, r). Vectors list all levels of one effect, then the next.
    """

    head: np.ndarray
    border: np.ndarray
    tail: np.ndarray

    @classmethod
    def zeros(cls, dense: int, effects: int, levels: int) -> Arrow:
        return cls(np.zeros((dense, dense)), np.zeros((effects * levels, dense)), np.zeros((levels, effects, effects)))

    def diagonal(self) -> np.ndarray:
        return np.concatenate([self.head.diagonal(), self.tail.diagonal(axis1=1, axis2=2).T.ravel()])

    def quadratic(self, vector: np.ndarray) -> float:
        a, b = vector[: len(self.head)], vector[len(self.head) :]
        total = a @ self.head @ a
        if len(b):
            total += 2 * b @ (self.border @ a) + b @ _by_level(self.tail, b)
        return float(total)

    def shifted_tail(self, shift: np.ndarray) -> np.ndarray:
        levels, effects, _ = self.tail.shape
        return self.tail + shift[len(self.head) :].reshape(effects, levels).T[:, :, None] * np.eye(effects)

    def eliminate(self, shift: np.ndarray) -> Elimination | None:
        """Remove the tail from this matrix plus diag(shift); None unless the tail is positive definite."""
        dense = len(self.head)
        schur = self.head.copy()
        schur.flat[:: dense + 1] += shift[:dense]
        if not self.tail.size:
            return Elimination(schur, self.border, self.tail)
        tail = self.shifted_tail(shift)
        if tail.shape[1] == 1:
            if not (tail > 0).all():
                return None
            inverse = 1 / tail
        else:
            try:
                np.linalg.cholesky(tail)
                inverse = np.linalg.inv(tail)
            except np.linalg.LinAlgError:
                return None
        coupling = _by_level(inverse, self.border)
        return Elimination(schur - self.border.T @ coupling, coupling, inverse)

    def factor(self, shift: np.ndarray) -> Factor | None:
        """Factorise this matrix plus diag(shift); None unless that is positive definite."""
        reduced = self.eliminate(shift)
        if reduced is None:
            return None
        root, failed = lapack.dpotrf(reduced.schur, lower=True)
        return None if failed or not np.isfinite(root.trace()) else Factor(reduced, root)


def _by_level(blocks: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A block-diagonal matrix (q, r, r) times a vector or matrix with r q rows."""
    levels, effects, _ = blocks.shape
    stacked = values.reshape(effects, levels, values[0].size)
    return np.einsum("qab,bqp->aqp", blocks, stacked).reshape(values.shape)


@dataclass
class Elimination:
    schur: np.ndarray
    coupling: np.ndarray  # tail^-1 border
    tail_inverse: np.ndarray

    def reduce(self, vector: np.ndarray) -> np.ndarray:
        dense = len(self.schur)
        return vector[:dense] - self.coupling.T @ vector[dense:] if len(self.coupling) else vector

    def extend(self, head: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """The whole solution for right side `vector`, given its dense part."""
        if not len(self.coupling):
            return head
        return np.concatenate([head, _by_level(self.tail_inverse, vector[len(head) :]) - self.coupling @ head])


@dataclass
class Factor:
    reduced: Elimination
    root: np.ndarray

    def solve(self, vector: np.ndarray) -> np.ndarray:
        head = self.reduced.reduce(vector)
        if len(head):
            head = lapack.dpotrs(self.root, head, lower=True)[0]
        return self.reduced.extend(head, vector)

    def maximise(self, gradient: np.ndarray, rows: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best step of the quadratic model with rows @ step + slack >= 0, and which rows bind."""
        step = self.solve(gradient)
        if (rows @ step + slack >= 0).all():
            return step, np.zeros(len(rows), dtype=bool)
        moves = self.solve(rows.T)
        gram = rows @ moves
        scale = np.sqrt(gram.diagonal())
        values, vectors = np.linalg.eigh(gram / np.outer(scale, scale))
        roots = np.sqrt(np.maximum(values, 1e-14))
        target = -(vectors.T @ ((rows @ step + slack) / scale)) / roots
        multipliers = nnls(roots[:, None] * vectors.T, target, maxiter=100 * len(rows))[0] / scale
        return step + moves @ multipliers, multipliers > 0

    def inverse(self) -> Covariance:
        half = lapack.dtrtri(self.root, lower=True)[0] if len(self.root) else self.root
        return Covariance(half.T @ half, self.reduced.coupling, self.reduced.tail_inverse)


@dataclass
class Covariance:
    """The inverse of an `Arrow`, never formed in full.

    The dense coefficients a have covariance `head`. The tail is -coupling @ a plus noise that is independent
    between levels, with covariance `within` (q, r, r).
    """

    head: np.ndarray
    coupling: np.ndarray
    within: np.ndarray

    @cached_property
    def diagonal(self) -> np.ndarray:
        shared = ((self.coupling @ self.head) * self.coupling).sum(axis=1)
        return np.concatenate([self.head.diagonal(), self.within.diagonal(axis1=1, axis2=2).T.ravel() + shared])

    def given(self, rows: np.ndarray) -> Covariance:
        """The covariance when these combinations of the dense coefficients are all but known."""
        moves = self.head @ rows.T
        explained = moves @ np.linalg.lstsq(rows @ moves, moves.T, rcond=1e-13)[0]
        return Covariance(self.head - (1 - 1e-11) * (explained + explained.T) / 2, self.coupling, self.within)

    def rescaled(self, factors: np.ndarray) -> Covariance:
        """The covariance of the coefficients, each multiplied by its factor."""
        levels, effects, _ = self.within.shape
        a, b = factors[: len(self.head)], factors[len(self.head) :]
        by_level = b.reshape(effects, levels).T
        within = self.within * by_level[:, :, None] * by_level[:, None, :]
        return Covariance(self.head * np.outer(a, a), self.coupling * np.outer(b, 1 / a), within)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` centred normal draws, one a column."""
        head = _square_root(self.head) @ rng.standard_normal((len(self.head), count))
        if not len(self.coupling):
            return head
        noise = _by_level(_square_root(self.within), rng.standard_normal((len(self.coupling), count)))
        return np.concatenate([head, noise - self.coupling @ head])


def _square_root(matrix: np.ndarray) -> np.ndarray:
    """R with R R' = matrix. The symmetric root of the correlations is unique, so draws do not depend on LAPACK."""
    scale = np.sqrt(matrix.diagonal(axis1=-2, axis2=-1))[..., None]
    values, vectors = np.linalg.eigh(matrix / scale / scale.swapaxes(-1, -2))
    return scale * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.swapaxes(-1, -2)
