"""A right side evaluated on some rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..formula import Matrices

#: Up to this many entries, forming the ordinary columns is quicker than working term by term.
_SMALL_MATRIX = 100_000


@dataclass
class DesignValues:
    """The ordinary terms, the offset and each special term's inputs, on the `complete` rows (None: all are)."""

    ordinary: Matrices
    offset: np.ndarray | None
    specials: list[Any]
    complete: np.ndarray | None = None

    @classmethod
    def of(cls, matrices: Matrices) -> DesignValues:
        values = cls(matrices, matrices.offset, list(matrices.specials))
        if matrices.missing is None or not matrices.missing.any():
            return values
        return replace(values.take(~matrices.missing), complete=~matrices.missing)

    def __len__(self) -> int:
        """The number of complete rows."""
        return self.ordinary.n

    @property
    def x(self) -> np.ndarray:
        """The columns of the ordinary terms, formed on first use and not to be changed."""
        return self.ordinary.x

    def times(self, coefs: np.ndarray) -> np.ndarray:
        """The sum of the ordinary terms, given their coefficients and perhaps others after them."""
        if len(self) * self.ordinary.width <= _SMALL_MATRIX:
            return self.x @ coefs[: self.ordinary.width]
        total = np.zeros(len(self))
        for term in self.ordinary.terms:
            total += term.times(coefs[term.columns])
        return total

    def take(self, which: Any) -> DesignValues:
        """Some of the complete rows."""
        specials = [inputs and {key: _take(value, which) for key, value in inputs.items()} for inputs in self.specials]
        return DesignValues(self.ordinary.take(which), None if self.offset is None else self.offset[which], specials)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values of the complete rows put back among all rows, with NaN for the rest."""
        return spread(values, self.complete)


def _take(values: Any, which: Any) -> Any:
    """Some rows of an input. Labels are matched one by one, so a few rows shed those of many others."""
    values = values[which]
    is_many = isinstance(values, pd.Categorical) and len(values.categories) > len(values)
    return values.remove_unused_categories() if is_many else values


def spread(values: np.ndarray, complete: np.ndarray | None) -> np.ndarray:
    """Values of the `complete` rows put back among all rows, with NaN for the rest."""
    if complete is None:
        return values
    full = np.full((len(complete), *values.shape[1:]), np.nan)
    full[complete] = values
    return full
