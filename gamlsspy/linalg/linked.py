"""Symmetric matrices over levels that are linked to one another: in a chain, or in dense clusters.

They are the precisions of effects in time and in space. The levels fall into runs, the *series*, with no link between
one series and another.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from .border import SparseBorder


class LinkedFactor:
    """The factor L L' of a matrix with r effects on each of q linked levels. Vectors list one effect after another.

    Attributes
    ----------
    logdet : float
    blocks : ndarray
        (q, r, r): the inverse's block for each level.
    """

    logdet: float
    blocks: np.ndarray

    def among(self, effect: int) -> Any:
        """The inverse's entries for one effect, where the matrix has links."""
        raise NotImplementedError

    def _solved(self, values: np.ndarray, part: str) -> np.ndarray:
        """For (r, q, columns). `part` is "whole", or "N" or "T" for L or its transpose alone."""
        raise NotImplementedError

    def _by_columns(self, values: np.ndarray, part: str) -> np.ndarray:
        levels, effects, _ = self.blocks.shape
        return self._solved(values.reshape(effects, levels, -1), part).reshape(values.shape) if values.size else values

    def solve(self, values: Any) -> Any:
        """The inverse times a vector, a matrix, or a sparse border in which all levels of a series meet the same."""
        if not isinstance(values, SparseBorder):
            return self._by_columns(values, "whole")
        pattern = values.pattern
        solved = self._solved(pattern.side_by_side(values.values), "whole")
        return SparseBorder(pattern, solved[:, pattern.level, pattern.slot])

    def root(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        """A times the values, or A' times them, where AA' is the inverse. It turns standard normals into draws."""
        return self._by_columns(values, "N" if transposed else "T")


@dataclass
class Chain:
    """A tridiagonal matrix. `beside` is zero between one series and the next."""

    diagonal: np.ndarray
    beside: np.ndarray

    def scaled(self, factor: float) -> Chain:
        return Chain(factor * self.diagonal, factor * self.beside)

    def split(self) -> tuple[np.ndarray, Chain]:
        """The diagonal, and the rest."""
        return self.diagonal, Chain(0 * self.diagonal, self.beside)

    def times(self, values: np.ndarray) -> np.ndarray:
        """The product with a vector, or with each row of an array."""
        product = self.diagonal * values
        product[..., 1:] += self.beside * values[..., :-1]
        product[..., :-1] += self.beside * values[..., 1:]
        return product

    def trace_with(self, other: Chain) -> float:
        """The trace of the product."""
        return float(self.diagonal @ other.diagonal + 2 * self.beside @ other.beside)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and values."""
        at = np.arange(len(self.diagonal))
        return np.r_[at, at[1:], at[:-1]], np.r_[at, at[:-1], at[1:]], np.r_[self.diagonal, self.beside, self.beside]


@dataclass
class Clusters:
    """A dense block for each series. Series of one size share a stack, and an array of `members` with a row each."""

    members: list[np.ndarray]
    stacks: list[np.ndarray]

    def scaled(self, factor: float) -> Clusters:
        return Clusters(self.members, [factor * stack for stack in self.stacks])

    def split(self) -> tuple[np.ndarray, Clusters]:
        diagonal, rest = np.empty(sum(members.size for members in self.members)), self.scaled(1.0)
        for members, stack in zip(self.members, rest.stacks):
            diagonal[members] = np.einsum("gii->gi", stack)
            np.einsum("gii->gi", stack)[:] = 0.0
        return diagonal, rest

    def times(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1])
        product = np.empty(rows.shape)
        for members, stack in zip(self.members, self.stacks):
            product[:, members] = (rows[:, members].swapaxes(0, 1) @ stack).swapaxes(0, 1)
        return product.reshape(values.shape)

    def trace_with(self, other: Clusters) -> float:
        return float(sum(np.vdot(a, b) for a, b in zip(self.stacks, other.stacks)))

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = [np.broadcast_arrays(m[:, :, None], m[:, None, :], s) for m, s in zip(self.members, self.stacks)]
        rows, columns, values = (np.concatenate([part.ravel() for part in own]) for own in zip(*parts))
        return rows, columns, values


Linked = Chain | Clusters


def factor_linked(blocks: np.ndarray, links: Sequence[Any]) -> LinkedFactor | None:
    """Factorise a block (q, r, r) for each level plus a matrix for each effect; None unless it is positive definite."""
    try:
        factor = (_ChainFactor if isinstance(links[0], Chain) else _ClusterFactor)(blocks, links)
    except np.linalg.LinAlgError:
        return None
    return factor if np.isfinite(factor.logdet) else None


class _ChainFactor(LinkedFactor):
    """Level by level the matrix is banded, so all costs are linear in the levels.

    Let F be what is left of a level's block A once the levels before it are eliminated, and B the same for those after
    it. The inverse has (F + B - A)^-1 there, as in the two-filter form of Kalman's smoother.
    """

    def __init__(self, blocks: np.ndarray, links: Sequence[Chain]) -> None:
        own, self._beside = blocks.copy(), np.transpose([link.beside for link in links])
        np.einsum("qaa->aq", own)[:] += [link.diagonal for link in links]
        self._band, self._forward = _eliminated(own, self._beside)
        self.logdet = float(2 * np.log(self._band[0]).sum())
        total = self._forward + _eliminated(own[::-1], self._beside[::-1])[1][::-1] - own
        self.blocks = 1 / total if len(links) == 1 else np.linalg.inv(total)

    @cached_property
    def _with_next(self) -> np.ndarray:
        pulled, forward = -self._beside[:, :, None] * self.blocks[1:], self._forward[:-1]
        return pulled / forward if forward.shape[1] == 1 else np.linalg.solve(forward, pulled)

    def among(self, effect: int) -> Chain:
        return Chain(self.blocks[:, effect, effect], self._with_next[:, effect, effect])

    def _solved(self, values: np.ndarray, part: str) -> np.ndarray:
        by_level = values.swapaxes(0, 1)
        right = by_level.reshape(-1, values.shape[2])
        if part == "whole":
            solved = lapack.dpbtrs(self._band, right, lower=True)[0]
        else:
            solved = lapack.dtbtrs(self._band, right, uplo="L", trans=part)[0]
        return solved.reshape(by_level.shape).swapaxes(0, 1)


def _eliminated(blocks: np.ndarray, beside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factor in LAPACK's banded form, and what is left of each level's block once those before it are gone."""
    levels, effects, _ = blocks.shape
    down, across = np.tril_indices(effects)
    band = np.zeros((levels, effects, effects + 1))
    band[:, across, down - across], band[:-1, :, effects] = blocks[:, down, across], beside
    factor, failed = lapack.dpbtrf(band.reshape(-1, effects + 1).T, lower=True, overwrite_ab=True)
    if failed:
        raise np.linalg.LinAlgError
    roots = np.zeros(blocks.shape)
    roots[:, down, across] = factor.T.reshape(band.shape)[:, across, down - across]
    return factor, np.einsum("qac,qbc->qab", roots, roots)


class _ClusterFactor(LinkedFactor):
    """`inverses` has each series' inverse, with one effect after another."""

    def __init__(self, blocks: np.ndarray, links: Sequence[Clusters]) -> None:
        self._members, self._effects = links[0].members, len(links)
        self.blocks, self.logdet, self._roots, self.inverses = np.empty(blocks.shape), 0.0, [], []
        for i, members in enumerate(self._members):
            count, size = members.shape
            total = np.zeros((count, len(links), size, len(links), size))
            np.einsum("gaibi->giab", total)[:] = blocks[members]
            for effect, link in enumerate(links):
                total[:, effect, :, effect] += link.stacks[i]
            lower = np.linalg.cholesky(total.reshape(count, len(links) * size, -1))
            self.logdet += float(2 * np.log(lower.diagonal(axis1=1, axis2=2)).sum())
            root = np.array([lapack.dtrtri(own.T)[0] for own in lower])
            self._roots.append(root)
            self.inverses.append(root @ root.swapaxes(1, 2))
            self.blocks[members] = np.einsum("gaibi->giab", self.inverses[-1].reshape(total.shape))

    def among(self, effect: int) -> Clusters:
        owns = (slice(effect * members.shape[1], (effect + 1) * members.shape[1]) for members in self._members)
        return Clusters(self._members, [inverse[:, own, own] for inverse, own in zip(self.inverses, owns)])

    def _solved(self, values: np.ndarray, part: str) -> np.ndarray:
        solved = np.empty(values.shape)
        for members, root in zip(self._members, self._roots):
            own = values[:, members].swapaxes(0, 1)
            right = own.reshape(len(members), -1, values.shape[2])
            right = right if part == "T" else root.swapaxes(1, 2) @ right
            right = right if part == "N" else root @ right
            solved[:, members] = right.reshape(own.shape).swapaxes(0, 1)
        return solved
