"""Ordered categories."""

from collections.abc import Mapping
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

    def __init__(self, categories: int | None = None, **links: str | Link) -> None:
        self.stated = categories is not None
        if categories is not None:
            if categories not in range(2, MAX_CATEGORIES + 1):
                raise ValueError(
                    f"OL takes from 2 to {MAX_CATEGORIES} categories, numbered from 1, not {categories!r}. "
                    "For a score with more values, try a family for counts or a continuous one."
                )
            self.categories = int(categories)
            self.support = Interval(1.0, float(categories), closed_low=True, closed_high=True, integer=True)
            gaps = (positive(f"gap{k}", f"width of category {k}") for k in range(2, self.categories))
            self.parameters = (self.parameters[0], *gaps)
        super().__init__(**links)

    def __repr__(self) -> str:
        text = super().__repr__()
        return text.replace("(", f"(categories={self.categories}, ", 1).replace(", )", ")") if self.stated else text

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | ({"options": {"categories": self.categories}} if self.stated else {})

    def for_categories(self, count: int) -> Self:
        if self.stated:
            return self
        kept = {f"{name}_link": link for name, link in self.links.items() if name == "mu" or count > 2}
        return type(self)(count, **kept)

    def _log_odds(self, params: Mapping[str, Array]) -> list[Array]:
        """The log odds of Y <= k, for each category but the last."""
        return list(accumulate((params[name] for name in self.parameter_names[1:]), initial=-params["mu"]))

    def log_density(self, y: Array, **params: Array) -> Array:
        # A difference of two logistic cdfs is the product of an upper tail, a lower tail and a function of the gap.
        cuts = self._log_odds(params)
        upper = sum((y == k) * cut for k, cut in enumerate(cuts, 1))
        lower = sum((y == k) * cut for k, cut in enumerate(cuts, 2))
        gaps = sum(np.where(y == k, log1m_exp(-params[f"gap{k}"]), 0.0) for k in range(2, self.categories))
        below = np.where(y == self.categories, 0.0, special.log_expit(upper))
        return below + np.where(y == 1, 0.0, special.log_expit(-lower)) + gaps

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        totals = np.bincount(y.astype(np.intp) - 1, weights, self.categories) / np.sum(weights)
        totals += 1e-3  # so that a category with no rows still has a width
        cuts = special.logit(np.cumsum(totals)[:-1] / totals.sum())
        return dict(zip(self.parameter_names, [-cuts[0], *np.diff(cuts)]))

    def log_tails(self, y: Array, **params: Array) -> Pair:
        cut = sum((y == k) * cut for k, cut in enumerate(self._log_odds(params), 1))
        return special.log_expit(cut), special.log_expit(-cut)
