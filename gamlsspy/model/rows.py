"""Which rows a model uses, and how they are weighted."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..likelihood import Observations

WEIGHT_KEYWORDS = ("weights", "freq_weights", "sampling_weights")
#: A table of frequencies has few rows or small counts. Whole weights beyond both limits may be rounded survey weights.
_MANY_ROWS, _LARGE_MEAN = 100, 10
#: Weights whose mean is this near 1 stay as they are, so that scaling them again, as a refit does, changes no digit.
_ALREADY_SCALED = 1e-12


@dataclass(frozen=True)
class RowChoice:
    """The arguments of `GAMLSS` that concern rows. `weight_keyword` is the one under which `weights` was given.

    `whole_are_counts` is true once whole `weights` have been read as frequencies, so that a refit to some of the rows
    reads them so too. `var_weights` are those that a call gave, until the family takes them over; False is none given.
    """

    weights: Any = None
    weight_keyword: str = "weights"
    subset: Any = None
    missing: str = "drop"
    whole_are_counts: bool = False
    var_weights: Any = False

    @property
    def expands(self) -> bool:
        """Whether bases are learned from the expanded rows. R learns them from the rows as they stand."""
        return self.weight_keyword == "freq_weights"

    def changed(self, options: MutableMapping[str, Any]) -> RowChoice:
        """This choice with the keywords that concern it, which are taken out of `options`."""
        changes = {key: options.pop(key) for key in ("subset", "missing", "var_weights") if key in options}
        named = {key: options.pop(key) for key in WEIGHT_KEYWORDS if key in options}
        given = {key: value for key, value in named.items() if value is not None}
        if len(given) > 1:
            raise ValueError(f"Give one kind of weights, not {' and '.join(given)}.")
        if named:
            changes["weight_keyword"], changes["weights"] = next(iter(given.items()), ("weights", None))
        return RowChoice(**vars(self) | changes)

    def are_sampling_weights(self, weights: np.ndarray | None) -> bool:
        """Whether these values of the weights are sampling weights, as opposed to frequencies."""
        if weights is None or self.weight_keyword == "sampling_weights":
            return weights is not None
        whole = bool((weights == np.floor(weights)).all())
        if self.weight_keyword == "freq_weights" and not whole:
            raise ValueError("freq_weights must be whole numbers. For survey weights, use sampling_weights=.")
        unstated = self.weight_keyword == "weights" and not self.whole_are_counts
        if unstated and whole and len(weights) > _MANY_ROWS and weights.mean() > _LARGE_MEAN:
            raise ValueError(
                f"The weights are whole numbers that average {weights.mean():,.1f} on {len(weights):,} rows, so they "
                "could be of either kind, and the standard errors depend on which. Use freq_weights= if each row "
                "stands for that many equal observations, sampling_weights= if they are survey weights, or "
                "var_weights= if each response is a mean of that many, as in glm's and lme4's weights."
            )
        return not whole

    def weigh(self, observations: Observations, weights: np.ndarray | None) -> Observations:
        """The observations with these weights. Those given as `sampling_weights` are scaled to average 1."""
        if weights is None and observations.weights is None:
            return observations
        survey = weights is not None and self.weight_keyword == "sampling_weights"
        if weights is not None and survey and abs(weights.mean() - 1) > _ALREADY_SCALED:
            weights = weights / weights.mean()
        return replace(observations, weights=weights, sampling=self.are_sampling_weights(weights), survey=survey)


def effective_size(weights: np.ndarray) -> float:
    """Kish's: the number of equally weighted rows whose mean is as precise as the mean under these weights."""
    return float(weights.sum() ** 2 / (weights @ weights))
