"""The values that a call learns from, each standing for some number of observations."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Its summaries are those of `values` with each repeated `counts` times, or once if there are no counts."""

    values: np.ndarray
    counts: np.ndarray | None = None

    @classmethod
    def pooled(cls, parts: "list[Sample]") -> "Sample":
        values = np.concatenate([part.values for part in parts])
        if all(part.counts is None for part in parts):
            return cls(values)
        return cls(values, np.concatenate([np.ones(len(p.values)) if p.counts is None else p.counts for p in parts]))

    def where(self, mask: np.ndarray) -> "Sample":
        return Sample(self.values[mask], None if self.counts is None else self.counts[mask])

    def size(self) -> float:
        return len(self.values) if self.counts is None else float(self.counts.sum())

    def total(self, values: np.ndarray | None = None) -> Any:
        """The sum of the values, or of others with one row for each of them."""
        values = self.values if values is None else values
        return values.sum(axis=0) if self.counts is None else self.counts @ values

    def mean(self) -> float:
        return float(self.total() / self.size())

    def min(self) -> float:
        return float(self.values.min())

    def max(self) -> float:
        return float(self.values.max())

    def deviation(self, ddof: int, centre: float | None = None) -> Any:
        """The root mean square distance from `centre`, by default the mean, with `ddof` fewer observations."""
        squares = self.total((self.values - (self.mean() if centre is None else centre)) ** 2)
        return np.sqrt(squares / np.float64(max(self.size() - ddof, 0)))

    def quantile(self, levels: Any) -> Any:
        """R's default kind, which interpolates between order statistics."""
        if self.counts is None:
            return np.quantile(self.values, levels)
        if np.any((np.asarray(levels) < 0) | (np.asarray(levels) > 1)):
            raise ValueError("probabilities must be from 0 to 1")
        order, rank = np.argsort(self.values), np.asarray(levels) * (self.size() - 1)
        ends = np.cumsum(self.counts[order])
        below, above = self.values[order[np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], "right")]]
        return below + (rank % 1) * (above - below)

    def median(self) -> float:
        return float(self.quantile(0.5))
