"""Which series each row is in, and where."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ...formula.correlation import Correlation
from .structures import Exchangeable, Scale, Structure
from .whitening import Chain, ExchangeableWhitening, MarkovWhitening, Whitening, WindowWhitening, windows

#: The most rows in one group with several coordinates. Its matrix is dense, and a fit at this size takes minutes.
MAX_PLACES = 3_000


@dataclass(frozen=True, eq=False)
class Series:
    """`groups` has each row's series as a code, and `places` its time or coordinates: (rows, coordinates)."""

    correlation: Correlation
    structure: Structure
    groups: np.ndarray
    places: np.ndarray

    def take(self, rows: Any) -> Series:
        return replace(self, groups=self.groups[rows], places=self.places[rows])

    @cached_property
    def order(self) -> np.ndarray:
        """The rows by series, and then by place."""
        return np.lexsort([*self.places.T[::-1], self.groups])

    @cached_property
    def steps(self) -> np.ndarray:
        """In that order, the distance of each row but the first from the one before; NaN where a series begins."""
        lengths = np.linalg.norm(np.diff(self.places[self.order], axis=0), axis=1)
        return np.where(np.diff(self.groups[self.order]) == 0, lengths, np.nan)

    @cached_property
    def scale(self) -> Scale:
        gaps, sizes = self.steps, np.bincount(self.groups)
        if self.places.shape[1] > 1:
            places = np.unique(self.places[self.groups == sizes.argmax()], axis=0)
            gaps = KDTree(places).query(places, 2)[0][:, 1]
        gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
        return Scale(float(np.median(gaps)) if len(gaps) else 1.0, int(sizes.max()))

    @cached_property
    def _plan(self) -> tuple[Any, Any]:
        if isinstance(self.structure, Exchangeable):
            return ExchangeableWhitening, self.groups
        if self.structure.is_markov:
            return MarkovWhitening, Chain(self.groups, self.places, self.order)
        if self.places.shape[1] > 1 and (most := np.bincount(self.groups).max()) > MAX_PLACES:
            raise ValueError(
                f"{self.correlation.kind} joins {most:,} places in one group, and the limit is {MAX_PLACES:,}. "
                "Divide them into regions, as in form = ~x + y | region, or use a smooth surface such as s(x, y)."
            )
        return WindowWhitening, windows(self.groups, self.places, self.order, self.structure.is_stationary)

    @cached_property
    @np.errstate(all="ignore")
    def held(self) -> np.ndarray:
        """The structure's values, if they were given."""
        values = np.array(self.correlation.held)
        return -1 / np.log(values) if self.correlation.kind == "corCAR1" else values

    def whitening(self, values: np.ndarray) -> Whitening:
        """At these values of the structure's parameters."""
        kind, plan = self._plan
        return kind(plan, self.structure, values)

    def lies_within(self, codes: np.ndarray) -> bool:
        """Whether all the rows of a series have one code."""
        return not np.diff(codes[self.order])[~np.isnan(self.steps)].any()
