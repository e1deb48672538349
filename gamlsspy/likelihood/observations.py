"""All that is known of each row apart from its covariates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..families import Family


@dataclass(frozen=True)
class Observations:
    """The response, its weights, and the row data that the family declares, such as the number of trials ``bd``.

    A weight multiplies its row's log-likelihood. Weights are frequencies, which stand for repeated rows, unless
    they are `sampling` weights, whose scale means nothing.
    """

    y: np.ndarray
    row_data: dict[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None
    sampling: bool = False

    def __len__(self) -> int:
        return self.y.shape[-1]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The inputs of the log-likelihood other than the parameters, by name."""
        return {"y": self.y, **self.row_data}

    @property
    def row_weights(self) -> np.ndarray:
        """The weights, or ones if there are none."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def frequencies(self) -> np.ndarray | None:
        """How many observations each row stands for; None if each stands for one."""
        return None if self.weights is None or self.sampling else self.weights.astype(int)

    @cached_property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def nobs(self) -> int:
        """The number of observations."""
        return len(self) if self.sampling else round(self.total_weight)

    @property
    def weight_unit(self) -> float:
        """The weight of one typical observation: the mean of sampling weights, and otherwise 1."""
        return self.total_weight / len(self) if self.sampling else 1.0

    def take(self, rows: Any) -> Observations:
        row_data = {name: values[rows] for name, values in self.row_data.items()}
        return replace(
            self, y=self.y[rows], row_data=row_data, weights=None if self.weights is None else self.weights[rows]
        )

    def weighted(self, weights: np.ndarray | None) -> Observations:
        """The same rows with other weights of the same kind."""
        return replace(self, weights=weights)

    def with_response(self, y: np.ndarray) -> Observations:
        """The same rows with another response, as a simulation draws it."""
        return replace(self, y=y)

    def start_values(self, family: Family) -> dict[str, float]:
        """The constant parameters from which the family starts a fit to these rows."""
        return family.start(self.y, self.row_weights, *self.row_data.values())
