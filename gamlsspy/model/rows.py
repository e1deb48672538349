"""Which rows a model uses, and how they are weighted."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

WEIGHT_KEYWORDS = ("weights", "freq_weights", "sampling_weights")


@dataclass(frozen=True)
class RowChoice:
    """The arguments of `GAMLSS` that concern rows. `weight_keyword` is the one under which `weights` was given."""

    weights: Any = None
    weight_keyword: str = "weights"
    subset: Any = None
    missing: str = "drop"

    def changed(self, options: MutableMapping[str, Any]) -> RowChoice:
        """This choice with the keywords that concern it, which are taken out of `options`."""
        changes = {key: options.pop(key) for key in ("subset", "missing") if key in options}
        named = {key: options.pop(key) for key in WEIGHT_KEYWORDS if key in options}
        given = {key: value for key, value in named.items() if value is not None}
        if len(given) > 1:
            raise ValueError(f"Give one kind of weights, not {' and '.join(given)}.")
        if named:
            changes["weight_keyword"], changes["weights"] = next(iter(given.items()), ("weights", None))
        return replace(self, **changes)

    def are_sampling_weights(self, weights: np.ndarray | None) -> bool:
        """Whether these values of the weights are sampling weights, as opposed to frequencies."""
        if weights is None:
            return False
        whole = bool((weights == np.floor(weights)).all())
        if self.weight_keyword == "freq_weights" and not whole:
            raise ValueError("freq_weights must be whole numbers. For survey weights, use sampling_weights=.")
        return self.weight_keyword == "sampling_weights" or not whole
