"""A matrix W with W'W = R^-1, applied to the last axis of an array whose rows may be in any order.

Each way of storing it has a plan, which depends on the places alone and is made once. A `Whitening` is a plan at some
values of the parameters. Making one raises `LinAlgError` unless R is positive definite.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack, solve_banded

from .structures import Structure

#: A series along one axis is taken whole up to this length. A longer one is cut into pieces of the second length, each
#: conditioned on the piece before it (Vecchia 1988). That is exact for an autoregression without long runs of gaps.
WHOLE, PIECE = 500, 125
#: From this size, one LAPACK call for each triangular matrix beats NumPy's general inverse of the stack.
_LARGE = 16

#: The change in a function between two nearby sets of the parameters' values, to first order.
Change = Callable[[np.ndarray, np.ndarray], float]


class Whitening(Protocol):
    """`logdet` is log|W|, which is -log|R| / 2."""

    logdet: float

    def times(self, x: np.ndarray) -> np.ndarray:
        """Wx. For normal scores these are independent and standard normal."""

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        """W'x."""

    def solve(self, x: np.ndarray) -> np.ndarray:
        """W^-1 x, which gives independent normal draws the correlation R."""

    def change(self, left: np.ndarray, right: np.ndarray) -> Change:
        """That of -log|R| / 2 - sum of l'R^-1 r / 2, over the rows l and r of two matrices."""


class Chain:
    """The plan for a Markov process: each row's neighbours in time. `order` sorts the rows by group, then time."""

    def __init__(self, groups: np.ndarray, places: np.ndarray, order: np.ndarray) -> None:
        self.order, self.before, self.after = order, np.empty_like(order), np.empty_like(order)
        self.before[order], self.after[order] = np.roll(order, 1), np.roll(order, -1)
        self.follows = groups == groups[self.before]
        self.follows[order[:1]] = False
        gaps, self.codes = np.unique((places - places[self.before])[:, 0] * self.follows, return_inverse=True)
        self.gaps = gaps[:, None]


class MarkovWhitening:
    """(z - rho z before) / sqrt(1 - rho^2), where rho is the correlation with the row before."""

    def __init__(self, chain: Chain, structure: Structure, values: np.ndarray) -> None:
        self.chain, self.structure = chain, structure
        self.rho = self._by_gap(values)[chain.codes] * chain.follows
        if not (np.abs(self.rho) < 1).all():
            raise np.linalg.LinAlgError
        self.own = 1 / np.sqrt(1 - self.rho**2)
        self.past, self.logdet = -self.rho * self.own, float(np.log(self.own).sum())

    def _by_gap(self, values: np.ndarray) -> np.ndarray:
        return self.structure.between(values, self.chain.gaps, np.zeros(1))

    def times(self, x: np.ndarray) -> np.ndarray:
        return self.own * x + self.past * x.take(self.chain.before, axis=-1)

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        return self.own * x + (self.past * x).take(self.chain.after, axis=-1)

    def solve(self, x: np.ndarray) -> np.ndarray:
        order, found = self.chain.order, np.empty(x.shape)
        bands = np.array([self.own[order], np.roll(self.past[order], -1)])
        found[..., order] = solve_banded((1, 0), bands, x[..., order].T).T
        return found

    def change(self, left: np.ndarray, right: np.ndarray) -> Change:
        chain, rho, precision = self.chain, self.rho, self.own**2
        same = np.einsum("cn,cn->n", left, right)
        crossed = sum(np.einsum("cn,cn->n", a, b.take(chain.before, axis=1)) for a, b in ((left, right), (right, left)))
        squares = same + same[chain.before]
        slopes = precision * (rho + precision * ((1 + rho**2) * crossed / 2 - rho * squares))
        by_gap = np.bincount(chain.codes, slopes * chain.follows, len(chain.gaps))
        return lambda new, old: float(by_gap @ (self._by_gap(new) - self._by_gap(old)))


class ExchangeableWhitening:
    """The symmetric root. R's eigenvalue is 1 + (m - 1) rho along a group's mean, and 1 - rho across it."""

    def __init__(self, groups: np.ndarray, structure: Structure, values: np.ndarray) -> None:
        self.groups, self.sizes = groups, np.maximum(np.bincount(groups), 1)
        self.along, self.across = 1 + (self.sizes - 1) * values[0], 1 - values[0]
        if not (self.across > 0 and self.along.min() > 0):
            raise np.linalg.LinAlgError
        self.logdet = -float(np.log(self.along).sum() + (self.sizes - 1).sum() * np.log(self.across)) / 2

    def _means(self, x: np.ndarray) -> np.ndarray:
        return np.apply_along_axis(lambda row: np.bincount(self.groups, row), -1, x) / self.sizes

    def _power(self, x: np.ndarray, power: float) -> np.ndarray:
        shifts = self._means(x) * (self.along**power - self.across**power)
        return x * self.across**power + shifts.take(self.groups, axis=-1)

    def times(self, x: np.ndarray) -> np.ndarray:
        return self._power(x, -0.5)

    transposed_times = times

    def solve(self, x: np.ndarray) -> np.ndarray:
        return self._power(x, 0.5)

    def change(self, left: np.ndarray, right: np.ndarray) -> Change:
        between = self.sizes * (self._means(left) * self._means(right)).sum(axis=0)
        within, others = np.vdot(left, right) - between.sum(), self.sizes - 1
        slope = others @ ((between / self.along - 1) / self.along) + (others.sum() - within / self.across) / self.across
        return lambda new, old: float(slope * (new[0] - old[0]) / 2)


class Windows(NamedTuple):
    """Runs of rows of one length. `rows` is (patterns, copies, length), and the copies have the same `places`.

    The first `lead` rows of each are there only to be conditioned on.
    """

    rows: np.ndarray
    places: np.ndarray
    lead: int


def windows(groups: np.ndarray, places: np.ndarray, order: np.ndarray, is_stationary: bool) -> list[Windows]:
    """The plan for any structure. Groups that were seen at the same times share one matrix."""
    sizes = np.bincount(groups)
    firsts, is_cut = np.cumsum(sizes) - sizes, (sizes > WHOLE) & (places.shape[1] == 1)
    runs = [np.column_stack([firsts, np.where(is_cut, PIECE, sizes), 0 * sizes])[sizes > 0]]
    for first, size in zip(firsts[is_cut], sizes[is_cut]):
        starts = np.arange(0, size - PIECE, PIECE)
        runs.append(np.column_stack([first + starts, np.minimum(size - starts, 2 * PIECE), PIECE + 0 * starts]))
    table, found = np.concatenate(runs), []
    for length, lead in np.unique(table[:, 1:], axis=0).tolist():
        rows = order[table[(table[:, 1:] == (length, lead)).all(axis=1), :1] + np.arange(length)]
        own = places[rows] - places[rows[:, :1]] * is_stationary
        patterns, codes, counts = np.unique(own, axis=0, return_inverse=True, return_counts=True)
        rows, copies = rows[np.argsort(codes.ravel(), kind="stable")], np.repeat(counts, counts)
        for count in np.unique(counts):
            found.append(Windows(rows[copies == count].reshape(-1, count, length), patterns[counts == count], lead))
    return found


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor of each of a stack of matrices."""
    lower = np.linalg.cholesky(matrices)
    if not np.isfinite(lower.sum()):
        raise np.linalg.LinAlgError
    return np.linalg.inv(lower) if lower.shape[-1] < _LARGE else np.array([lapack.dtrtri(own, 1)[0] for own in lower])


class WindowWhitening:
    """Each row's standardised error of prediction from the rows before it in its window."""

    def __init__(self, plan: list[Windows], structure: Structure, values: np.ndarray) -> None:
        self.plan, self.structure = plan, structure
        self.roots = [inverse_root(structure.matrix(values, own.places)) for own in plan]
        self.logdet = sum(
            own.rows.shape[1] * float(np.log(root.diagonal(axis1=1, axis2=2)[:, own.lead :]).sum())
            for own, root in zip(plan, self.roots)
        )

    def _each(self) -> Iterator[tuple[np.ndarray, np.ndarray, int]]:
        """The windows' rows, their part of W, and their lead."""
        return ((own.rows, root[:, own.lead :], own.lead) for own, root in zip(self.plan, self.roots))

    def times(self, x: np.ndarray) -> np.ndarray:
        flat, found = np.atleast_2d(x).T.copy(), np.empty(np.atleast_2d(x).shape[::-1])
        for rows, root, lead in self._each():
            found[rows[..., lead:]] = root[:, None] @ flat[rows]
        return found.T.reshape(x.shape)

    def transposed_times(self, x: np.ndarray) -> np.ndarray:
        flat, found = np.atleast_2d(x).T.copy(), np.zeros(np.atleast_2d(x).shape[::-1])
        for rows, root, lead in self._each():
            parts = root.swapaxes(1, 2)[:, None] @ flat[rows[..., lead:]]
            found[rows[..., lead:]] += parts[:, :, lead:]
            found[rows[..., :lead]] += parts[:, :, :lead]
        return found.T.reshape(x.shape)

    def solve(self, x: np.ndarray) -> np.ndarray:
        found = np.atleast_2d(x).T.copy()
        waiting: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for rows, root, lead in self._each():
            if lead:
                waiting |= {own[lead - 1]: (own, part) for copies, part in zip(rows, root) for own in copies}
            else:
                found[rows] = np.linalg.inv(root)[:, None] @ found[rows]
        for last in waiting.keys() - {rows[-1] for rows, _ in waiting.values()}:  # follow each long series
            while last in waiting:
                rows, root = waiting[last]
                rest = found[rows[PIECE:]] - root[:, :PIECE] @ found[rows[:PIECE]]
                found[rows[PIECE:]], last = np.linalg.solve(root[:, PIECE:], rest), rows[-1]
        return found.T.reshape(x.shape)

    def change(self, left: np.ndarray, right: np.ndarray) -> Change:
        """The slope in a window's R is R^-1 (M - copies R) R^-1 / 2, less that of its lead; M is the sum of l r'."""
        slopes = []
        for (rows, _, lead), root in zip(self.plan, self.roots):
            count, copies, length = rows.shape
            a, b = (x[:, rows].swapaxes(0, 1).reshape(count, -1, length) @ root.swapaxes(1, 2) for x in (left, right))
            inner = a.swapaxes(1, 2) @ b - copies * np.eye(length)
            inner[:, :lead, :lead] = 0.0
            slopes.append(root.swapaxes(1, 2) @ inner @ root / 2)
        matrix = self.structure.matrix
        return lambda new, old: sum(
            float(np.vdot(slope, matrix(new, own.places) - matrix(old, own.places)))
            for slope, own in zip(slopes, self.plan)
        )
