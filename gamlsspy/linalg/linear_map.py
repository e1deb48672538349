"""A matrix that is cheap to hold and to multiply by because it is sparse, apart from a part of low rank."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse
from scipy.linalg import block_diag

#: A matrix is held dense if it has at most the square of this many entries, or if more than this share are not zero.
_SMALL, _FULL = 150, 0.1
#: The most rows of a square matrix that is ever written out in full. It then takes 1.2 GB.
MAX_DENSE = 12_000


def check_dense(rows: int, columns: int) -> None:
    """Refuse to write out a matrix that is over the limit."""
    if rows * columns > MAX_DENSE**2:
        raise ValueError(
            f"This needs a full matrix of {rows:,} by {columns:,} numbers, and the limit is {MAX_DENSE:,} squared. "
            "Give the factor with most levels a random effect instead."
        )


@dataclass(frozen=True, eq=False, repr=False)
class LinearMap(NDArrayOperatorsMixin):
    """The matrix ``main + left @ right.T``. `main` is sparse, dense or another such, and the others have few columns.

    It can stand wherever an array is only read. Products, sums of two maps, `numpy.vecdot`, transposes, blocks,
    `diagonal` and `any` work on the compact form, and anything else on the matrix written out.
    """

    main: Any
    left: np.ndarray | None = None
    right: np.ndarray | None = None

    ndim = 2

    @classmethod
    def of(cls, main: Any, left: np.ndarray | None = None, right: np.ndarray | None = None) -> LinearMap:
        """The same matrix in the form that is quickest."""
        entries = main.shape[0] * main.shape[1]
        if sparse.issparse(main) and entries > _SMALL**2 and main.nnz < _FULL * entries:
            return cls(sparse.csc_array(main), left, right)
        return cls(cls(main, left, right).dense())

    @property
    def shape(self) -> tuple[int, int]:
        return self.main.shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @cached_property
    def T(self) -> LinearMap:
        return LinearMap(self.main.T, self.right, self.left)

    def dense(self) -> np.ndarray:
        check_dense(*self.shape)
        main = self.main.toarray() if sparse.issparse(self.main) else np.asarray(self.main)
        return main if self.left is None or self.right is None else main + self.left @ self.right.T

    def times(self, values: np.ndarray) -> np.ndarray:
        """The product with a vector, or with the columns of a matrix."""
        found = self.main @ values
        if self.left is not None and self.right is not None:
            found += self.left @ (self.right.T @ values)
        return found

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return self.T.times(values)

    def diagonal(self, axis1: int = 0, axis2: int = 1) -> np.ndarray:
        if self.left is None or self.right is None:
            return self.main.diagonal()
        return self.main.diagonal() + np.vecdot(self.left, self.right)

    def any(self, axis: int) -> np.ndarray:
        """Which rows, or with axis 0 columns, have an entry in either part."""
        main, left, _ = parts_of(self if axis else self.T)
        return (abs(main).sum(axis=1) != 0) | left.any(axis=1)

    def copy(self) -> LinearMap:
        """Itself, since it cannot be changed. `numpy.array` gives a matrix that can."""
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """A block stays compact unless it is thin."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(rows, int | np.integer):
            return self[[rows]][0, columns]
        if rows is None or columns is None or not (isinstance(rows, slice) or isinstance(columns, slice)):
            return self.dense()[key]
        if isinstance(columns, int | np.integer):
            return self.T[columns, rows]
        block = self._block(rows, columns)
        return block.dense() if min(block.shape) <= _SMALL else block

    def _block(self, rows: Any, columns: Any) -> LinearMap:
        down, across = (np.arange(size)[index] for size, index in zip(self.shape, (rows, columns)))
        if np.array_equal(down, np.arange(len(self))) and np.array_equal(across, np.arange(self.shape[1])):
            return self
        is_nested = isinstance(self.main, LinearMap)
        main = LinearMap._block(self.main, rows, columns) if is_nested else self.main[down][:, across]
        if self.left is None or self.right is None:
            return LinearMap(main)
        left = self.left[rows]
        return LinearMap(
            main, left, left if self.left is self.right and np.array_equal(down, across) else self.right[columns]
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.dense(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            a, b = (x if isinstance(x, LinearMap) else np.asarray(x) for x in (inputs[0], inputs[-1]))
            if ufunc is np.matmul and a.ndim <= 2 and b.ndim <= 2:
                return multiply(a, b)
            if ufunc is np.vecdot and a.shape == b.shape:
                return _row_dots(a, b)
            if ufunc in (np.add, np.subtract) and isinstance(a, LinearMap) and isinstance(b, LinearMap):
                mains, lefts, rights = zip(parts_of(a), parts_of(b))
                sign = 1.0 if ufunc is np.add else -1.0
                one, other = np.hstack([lefts[0], sign * lefts[1]]), np.hstack(rights)
                return LinearMap(mains[0] + sign * mains[1], one, one if np.array_equal(one, other) else other)
            if ufunc is np.multiply and a is self and b.ndim == 0 and b > 0:
                left = None if self.left is None else self.left * np.sqrt(b)
                right = left if self.right is self.left or self.right is None else self.right * np.sqrt(b)
                return LinearMap(self.main * float(b), left, right)
        if any(isinstance(x, LinearMap) for x in options.get("out", ())):  # as in +=, which then makes a new array
            del options["out"]
        return getattr(ufunc, method)(*(x.dense() if isinstance(x, LinearMap) else x for x in inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.dense(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return LinearMap, (self.main, self.left, self.right)


def multiply(a: Any, b: Any) -> Any:
    """The product of arrays, sparse matrices or maps. It is an array if either is one."""
    if isinstance(b, LinearMap):
        if isinstance(a, np.ndarray):
            return b.transposed_times(a.T).T
        return LinearMap(multiply(a, b.main), None if b.left is None else multiply(a, b.left), b.right)
    if not isinstance(a, LinearMap):
        return a @ b
    if isinstance(b, np.ndarray):
        return a.times(b)
    return LinearMap(multiply(a.main, b), a.left, None if a.right is None else b.T @ a.right)


def _row_dots(a: Any, b: Any) -> np.ndarray:
    """The diagonal of a b'."""
    if isinstance(a, LinearMap):
        return _row_dots(a.main, b) + (0.0 if a.left is None else np.vecdot(a.left, multiply(b, a.right)))
    if isinstance(b, LinearMap) or (sparse.issparse(b) and not sparse.issparse(a)):
        return _row_dots(b, a)
    return a.multiply(b).sum(axis=1) if sparse.issparse(a) else np.vecdot(a, b)


def row_forms(a: Any, middle: Any, b: Any) -> np.ndarray:
    """The diagonal of ``a @ middle @ b.T``. With a covariance in the middle, it is that of each row's two sums."""
    if not isinstance(middle, LinearMap):
        return _row_dots(multiply(a, middle), b)
    found = row_forms(a, middle.main, b)
    if middle.left is None:
        return found
    left = multiply(a, middle.left)
    return found + np.vecdot(left, left if a is b and middle.left is middle.right else multiply(b, middle.right))


def in_basis(a: Any, middle: Any, b: Any) -> Any:
    """``a @ middle @ b.T``, in which a symmetric part of low rank keeps its one factor."""
    if not (isinstance(middle, LinearMap) and a is b and middle.left is not None and middle.left is middle.right):
        return a @ middle @ b.T
    return LinearMap(joined(multiply(multiply(a, middle.main), a.T)), root := a @ middle.left, root)


def joined(matrix: Any, left: np.ndarray | None = None, right: np.ndarray | None = None) -> LinearMap:
    """A matrix, plus any ``left @ right.T``, with all its parts of low rank made one."""
    main, lefts, rights = parts_of(matrix if left is None else LinearMap(matrix, left, right))
    used = lefts.any(axis=0) & rights.any(axis=0)
    return LinearMap(main, lefts[:, used], rights[:, used])


def along_diagonal(blocks: Iterable[Any]) -> LinearMap:
    """The block-diagonal matrix of arrays, sparse matrices or maps."""
    mains, lefts, rights = zip(*map(parts_of, blocks))
    main = mains[0] if len(mains) == 1 else sparse.csr_array(sparse.block_diag(mains))
    return LinearMap(main, block_diag(*lefts), block_diag(*rights))


def as_rows(matrix: Any) -> Any:
    """Sparse combinations as an array if they are few, and otherwise as a map."""
    return matrix.toarray() if matrix.shape[0] <= _SMALL else LinearMap.of(matrix)


def stacked(blocks: Sequence[Any]) -> Any:
    """The rows of some arrays or maps, one block under another."""
    if not any(isinstance(block, LinearMap) for block in blocks):
        return np.concatenate(blocks)
    mains, lefts, rights = zip(*map(parts_of, blocks))
    return LinearMap(sparse.vstack(mains, "csr"), block_diag(*lefts), np.hstack(rights))


def parts_of(matrix: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """Any matrix as one sparse part, and the two factors of one part of low rank."""
    if not isinstance(matrix, LinearMap):
        return sparse.csr_array(matrix), np.zeros((matrix.shape[0], 0)), np.zeros((matrix.shape[1], 0))
    main, left, right = parts_of(matrix.main)
    if matrix.left is None or matrix.right is None:
        return main, left, right
    return main, np.hstack([left, matrix.left]), np.hstack([right, matrix.right])
