"""Block matrices whose head falls apart into small groups, as it does when factors are nested.

Dense coefficients are in one group if a chain of levels joins them. The head, its Schur complement and the inverse of
that then have no entry between groups. So they are *packed*: each row holds only the columns of its own group.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .border import Pattern
from .cholesky import Cholesky, Elimination, eliminate
from .inverse import SelectedInverse
from .matrix import BlockMatrix, Entries, Penalty, inverses

#: Groups are used if, each filled up to the size of the largest, they have under this share of the head's entries.
_GREATEST_SHARE = 0.25


class Groups(Pattern):
    """A pattern whose dense coefficients each have a `group`, and a `local` position in it."""

    def __init__(self, pattern: Pattern, group: np.ndarray) -> None:
        super().__init__(pattern.keys, pattern.levels, pattern.width)
        order, sizes = np.argsort(group, kind="stable"), np.bincount(group)
        self.group, self.span = group, int(sizes.max())
        self.local[order] = np.arange(self.width) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        #: Which places in a stack of groups are only filling.
        self.is_spare = np.arange(self.span) >= sizes[:, None]

    @classmethod
    def within(cls, pattern: Pattern | None) -> Groups | None:
        """None unless there are many small groups."""
        if pattern is None or not np.bincount(pattern.column, minlength=pattern.width).all():
            return None
        links = np.ones(len(pattern.column)), (pattern.column, pattern.column[pattern.starts[pattern.level]])
        count, group = connected_components(sparse.coo_array(links, (pattern.width,) * 2), directed=False)
        is_small = count * int(np.bincount(group).max()) ** 2 < _GREATEST_SHARE * pattern.width**2
        return cls(pattern, group) if is_small else None

    def stacked(self, rows: np.ndarray) -> np.ndarray:
        """An array with a row for each dense coefficient, as a stack with a matrix for each group."""
        stack = np.zeros((*self.is_spare.shape, rows.shape[1]))
        stack[self.group, self.local] = rows
        return stack

    def packed(self, stack: np.ndarray) -> np.ndarray:
        """The reverse."""
        return stack[self.group, self.local]

    def square(self, packed: np.ndarray) -> np.ndarray:
        """A packed matrix in full."""
        members = self.stacked(np.arange(self.width)[:, None]).astype(np.intp)[:, :, 0]
        rows, places = np.nonzero(~self.is_spare[self.group])
        full = np.zeros((self.width, self.width))
        full[rows, members[self.group[rows], places]] = packed[rows, places]
        return full


class NestedMatrix(BlockMatrix):
    """It can be assembled, factorised, and put `behind` other coefficients. Its border's pattern is of `Groups`."""

    def _add_to_head(self, a: slice, b: slice, block: np.ndarray | Entries) -> None:
        if not isinstance(block, Entries):  # a diagonal
            block = Entries(np.arange(len(block)), np.arange(len(block)), block)
        down, across, groups = block.rows + a.start, block.columns + b.start, self.border.pattern
        for rows, columns in [(down, across), (across, down)][: 1 + (a != b)]:
            np.add.at(self.head.reshape(-1), rows * groups.span + groups.local[columns], block.values)

    def add_to_diagonal(self, values: np.ndarray) -> None:
        self.head[np.arange(len(values)), self.border.pattern.local] += values

    def among(self, places: np.ndarray) -> np.ndarray:
        if places[0, 0] >= len(self.head):
            return super().among(places)
        return self.head[places[:, :, None], self.border.pattern.local[places][:, None, :]]

    def behind(self, corner: np.ndarray, between: np.ndarray) -> BlockMatrix:
        return BlockMatrix(self.border.pattern.square(self.head), self.border, self.tail).behind(corner, between)

    def factor(self, penalty: Penalty) -> NestedCholesky | None:
        """What `factorise` is to an ordinary block matrix."""
        if (reduced := eliminate(self, penalty)) is None:
            return None
        groups = self.border.pattern
        stack = groups.stacked(reduced.schur)
        np.einsum("gii->gi", stack)[groups.is_spare] = 1.0
        try:
            roots = np.linalg.cholesky(stack).diagonal(axis1=1, axis2=2)
        except np.linalg.LinAlgError:
            return None
        return NestedCholesky(reduced, roots, inverses(stack)) if np.isfinite(roots).all() else None


class NestedCholesky(Cholesky):
    """`root` holds only the diagonals of the groups' factors, and `stack` is their inverses."""

    def __init__(self, reduced: Elimination, root: np.ndarray, stack: np.ndarray) -> None:
        packed = reduced.coupling.pattern.packed(stack)
        super().__init__(reduced, root, NestedInverse(packed, reduced.coupling, reduced.tail_inverse, reduced.linked))
        self.stack = stack

    def solve(self, vector: np.ndarray) -> np.ndarray:
        head, groups = self.reduced.reduce(vector), self.reduced.coupling.pattern
        solved = groups.packed(self.stack @ groups.stacked(head.reshape(len(head), -1)))
        return self.reduced.extend(solved.reshape(head.shape), vector)

    def logdet(self) -> float:
        return float(2 * np.log(self.root).sum()) + self.reduced.tail_logdet()


@dataclass
class NestedInverse(SelectedInverse):
    """It gives only entries within a group, which are all that the rows of the data ask for."""

    def _of_head(self, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        return self.head[down, self.coupling.pattern.local[across]]

    def _head_diagonal(self) -> np.ndarray:
        return self._of_head(np.arange(len(self.head)), np.arange(len(self.head)))

    def product(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        groups = self.coupling.pattern
        return groups.packed(groups.stacked(left) @ groups.stacked(right))

    def transposed(self, matrix: np.ndarray) -> np.ndarray:
        return self.coupling.pattern.packed(self.coupling.pattern.stacked(matrix).swapaxes(1, 2))

    def identity(self) -> np.ndarray:
        return np.eye(self.head.shape[1])[self.coupling.pattern.local]

    def behind(self, corner: np.ndarray, following: np.ndarray, border: Any) -> SelectedInverse:
        return self._behind(self.coupling.pattern.square(self.head), corner, following, border)
