"""A right side evaluated on some rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..formula import Matrices


@dataclass
class DesignValues:
    """The ordinary columns, the offset and each special term's inputs, on the `complete` rows (None: all are)."""

    x: np.ndarray
    offset: np.ndarray | None
    specials: list[Any]
    complete: np.ndarray | None = None

    @classmethod
    def of(cls, matrices: Matrices) -> DesignValues:
        values = cls(matrices.x, matrices.offset, list(matrices.specials))
        if matrices.missing is None or not matrices.missing.any():
            return values
        return replace(values.take(~matrices.missing), complete=~matrices.missing)

    def __len__(self) -> int:
        """The number of complete rows."""
        return len(self.x)

    def take(self, which: Any) -> DesignValues:
        """Some of the complete rows."""
        specials = [inputs and {key: value[which] for key, value in inputs.items()} for inputs in self.specials]
        return DesignValues(self.x[which], None if self.offset is None else self.offset[which], specials)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values of the complete rows put back among all rows, with NaN for the rest."""
        return spread(values, self.complete)


def spread(values: np.ndarray, complete: np.ndarray | None) -> np.ndarray:
    """Values of the `complete` rows put back among all rows, with NaN for the rest."""
    if complete is None:
        return values
    full = np.full((len(complete), *values.shape[1:]), np.nan)
    full[complete] = values
    return full
