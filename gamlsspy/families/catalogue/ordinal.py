"""Ordered categories."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np
from scipy import special

from ..core.base import Family, Parameter
from ..links import Link
from ..ranges import Interval
from ..special.smooth import log1m_exp
from ..types import Array, Pair
from .common import positive, real

#: Each category has a parameter, and the derivatives grow with the square of their number.
MAX_CATEGORIES = 30


class OL(Family):
    """Categories 1 to K, with logit P(Y <= k) = gap2 + ... + gapk - mu. K is ``categories``, or that of the data."""

    description = "Ordered logit"
    categories = 3
    support = Interval(1.0, 3.0, closed_low=True, closed_high=True, integer=True)
    parameters: tuple[Parameter, ...] = (
        real("mu", "log odds of a later category than 1"),
        positive("gap2", "width of category 2"),
    )

    def __init__(
        self, categories: int | None = None, *, occupied: Sequence[bool] | None = None, **links: str | Link
    ) -> None:
        """A fit says which categories are `occupied`. The others have no probability, and no gap to estimate."""
        self.stated = categories is not None
        if categories is None:
            categories = self.categories if occupied is None else len(occupied)
        if categories not in range(2, MAX_CATEGORIES + 1):
            raise ValueError(
                f"OL takes from 2 to {MAX_CATEGORIES} categories, numbered from 1, not {categories!r}. "
                "For a score with more values, try a family for counts or a continuous one."
            )
        self.categories = int(categories)
        self.support = Interval(1.0, float(categories), closed_low=True, closed_high=True, integer=True)
        self.occupied = [True] * self.categories if occupied is None else list(map(bool, occupied))
        if len(self.occupied) != self.categories or sum(self.occupied) < 2:
            raise ValueError(f"occupied must be true for at least two of the {self.categories} categories.")
        gaps = (positive(f"gap{k}", f"width of category {k}") for k in self._codes[1:-1])
        self.parameters = (self.parameters[0], *gaps)
        super().__init__(**links)

    @property
    def _codes(self) -> list[int]:
        return [k for k, occupied in enumerate(self.occupied, 1) if occupied]

    def __repr__(self) -> str:
        text = super().__repr__()
        return text.replace("(", f"(categories={self.categories}, ", 1).replace(", )", ")") if self.stated else text

    def to_dict(self) -> dict[str, Any]:
        options = {"categories": self.categories if self.stated else None, "occupied": self.occupied}
        return super().to_dict() | {"options": options}

    def for_categories(self, occupied: Sequence[bool]) -> Self:
        occupied = [*occupied, *[False] * (self.categories - len(occupied) if self.stated else 0)]
        if occupied == self.occupied or (self.stated and len(occupied) > self.categories):
            return self
        stated = self.categories if self.stated else None
        names = type(self)(stated, occupied=occupied).parameter_names
        kept = {f"{name}_link": link for name, link in self.links.items() if name in names}
        return type(self)(stated, occupied=occupied, **kept)

    def _log_odds(self, params: Mapping[str, Array]) -> list[Array]:
        """The log odds of Y <= k, for each occupied category but the last."""
        return list(accumulate((params[name] for name in self.parameter_names[1:]), initial=-params["mu"]))

    def log_density(self, y: Array, **params: Array) -> Array:
        # A difference of two logistic cdfs is the product of an upper tail, a lower tail and a function of the gap.
        cuts, codes = self._log_odds(params), self._codes
        upper = sum((y == k) * cut for k, cut in zip(codes, cuts))
        lower = sum((y == k) * cut for k, cut in zip(codes[1:], cuts))
        gaps = sum(np.where(y == k, log1m_exp(-params[f"gap{k}"]), 0.0) for k in codes[1:-1])
        empty = sum(np.where(y == k, -np.inf, 0.0) for k, occupied in enumerate(self.occupied, 1) if not occupied)
        below = np.where(y == codes[-1], 0.0, special.log_expit(upper))
        return below + np.where(y == codes[0], 0.0, special.log_expit(-lower)) + gaps + empty

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        totals = np.bincount(y.astype(np.intp), weights, self.categories + 1)[self._codes] / np.sum(weights)
        totals += 1e-3  # so that a category with no rows in a resample still has a width
        cuts = special.logit(np.cumsum(totals)[:-1] / totals.sum())
        return dict(zip(self.parameter_names, [-cuts[0], *np.diff(cuts)]))

    def log_tails(self, y: Array, **params: Array) -> Pair:
        codes = self._codes
        cut = sum(((y >= k) & (y < after)) * cut for k, after, cut in zip(codes, codes[1:], self._log_odds(params)))
        cut = np.where(y < codes[0], -np.inf, np.where(y >= codes[-1], np.inf, cut))
        return special.log_expit(cut), special.log_expit(-cut)
