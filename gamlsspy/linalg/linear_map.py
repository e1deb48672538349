"""A matrix that is cheap to multiply by because it is sparse, apart from a part of low rank."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

#: A matrix is held dense if it has at most this many entries, or if more than this share of them are not zero.
_SMALL, _FULL = 150**2, 0.1


@dataclass(frozen=True)
class LinearMap:
    """The matrix ``main + left @ right.T``. `main` is sparse or dense, and the other two have few columns."""

    main: Any
    left: np.ndarray | None = None
    right: np.ndarray | None = None

    @classmethod
    def of(cls, main: Any, left: np.ndarray | None = None, right: np.ndarray | None = None) -> LinearMap:
        """The same matrix in the form that is quickest."""
        entries = main.shape[0] * main.shape[1]
        if sparse.issparse(main) and entries > _SMALL and main.nnz < _FULL * entries:
            return cls(sparse.csc_array(main), left, right)
        return cls(cls(main, left, right).dense())

    @property
    def shape(self) -> tuple[int, int]:
        return self.main.shape

    def dense(self) -> np.ndarray:
        main = self.main.toarray() if sparse.issparse(self.main) else self.main
        return main if self.left is None or self.right is None else main + self.left @ self.right.T

    def times(self, values: np.ndarray) -> np.ndarray:
        """The product with a vector, or with the columns of a matrix."""
        return _times(self.main, self.left, self.right, values)

    def transposed_times(self, values: np.ndarray) -> np.ndarray:
        return _times(self.main.T, self.right, self.left, values)


def _times(main: Any, left: np.ndarray | None, right: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    product = main @ values
    if left is not None and right is not None:
        product += left @ (right.T @ values)
    return product
