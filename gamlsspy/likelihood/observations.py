"""All that is known of each row apart from its covariates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..families import Family
from .copula.series import Series

#: The names of the likelihood's inputs for censoring.
LOW, HIGH, ENTRY = "censored above", "censored at or below", "entered at"


@dataclass(frozen=True)
class Censoring:
    """What is known of a censored response.

    Each row's response lies in (low, high], or equals both where they are equal; an open end is infinite. With
    delayed `entry`, a row was seen only because its response exceeded that.
    """

    low: np.ndarray
    high: np.ndarray
    entry: np.ndarray | None = None

    @cached_property
    def is_censored(self) -> np.ndarray:
        """The rows whose response is not known exactly."""
        return self.low < self.high

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The arrays that the likelihood needs, under names that no parameter can have."""
        ends = {LOW: self.low, HIGH: self.high} if self.is_censored.any() else {}
        return ends | ({} if self.entry is None else {ENTRY: self.entry})

    @property
    def sides(self) -> dict[str, np.ndarray]:
        """The rows that are censored in each way: "left", "right" and "interval"."""
        left, right = self.low == -np.inf, self.high == np.inf
        return {"left": left, "right": right, "interval": self.is_censored & ~left & ~right}

    def take(self, rows: Any) -> Censoring:
        return Censoring(self.low[rows], self.high[rows], None if self.entry is None else self.entry[rows])

    def stand_in(self, family: Family) -> np.ndarray:
        """A response for each row that the family can give: the exact one, a limit, or an interval's middle."""
        support, step = family.support, float(family.kind == "discrete")
        low, high = (np.floor(self.low) + 1, np.floor(self.high)) if step else (self.low, self.high)
        low, high = np.maximum(low, support.low), np.minimum(high, support.high)
        with np.errstate(invalid="ignore"):
            y = np.where(self.high == np.inf, low, np.where(self.low == -np.inf, high, low + 0.5 * (high - low)))
        y = np.where(self.is_censored, np.floor(y) if step else y, self.low)
        # A limit at the end of the support, such as a time of 0, says nothing, and may have no density.
        inside = support.contains(y)
        return np.where(self.is_censored & ~inside, y[inside.argmax()], y) if inside.any() else y


@dataclass(frozen=True)
class Observations:
    """The response, its weights, and the row data that the family declares, such as the number of trials ``bd``.

    A weight multiplies its row's log-likelihood. Weights are frequencies, which stand for repeated rows, unless
    they are `sampling` weights, whose scale means nothing.

    Where `censoring` says that a row is censored, its `y` is only a stand-in, good for start values and plots.
    """

    y: np.ndarray
    row_data: dict[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None
    sampling: bool = False
    censoring: Censoring | None = None
    survey: bool = False  # whether the user declared them sampling weights, as opposed to giving fractions as in R
    level_weights: np.ndarray | None = None  # in the fitter: what multiplies the log integral of each row's level
    series: Series | None = None  # how the rows depend on one another. A `Likelihood` ignores it; the fitter does not.

    def __len__(self) -> int:
        return self.y.shape[-1]

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The inputs of the log-likelihood other than the parameters, by name."""
        return {"y": self.y, **self.row_data, **(self.censoring.columns if self.censoring else {})}

    @property
    def censoring_inputs(self) -> tuple[str, ...]:
        """The names of those `columns` that describe censoring."""
        return tuple(self.censoring.columns) if self.censoring else ()

    @property
    def is_censored(self) -> np.ndarray:
        """The rows whose response is not known exactly."""
        return self.censoring.is_censored if self.censoring else np.zeros(len(self), dtype=bool)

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
        """The weight that carries the information of one observation: 1, but for sampling weights.

        Survey weights divided by it sum to Kish's effective sample size, so that smoothing does not mistake the noise
        that unequal weights add for signal. Fractions given as in R are divided by their mean, as R smooths them.
        """
        if self.survey:
            return float(self.row_weights @ self.row_weights) / self.total_weight
        return self.total_weight / len(self) if self.sampling else 1.0

    def take(self, rows: Any) -> Observations:
        row_data = {name: values[rows] for name, values in self.row_data.items()}
        weights = None if self.weights is None else self.weights[rows]
        censoring, series = self.censoring and self.censoring.take(rows), self.series and self.series.take(rows)
        outer = None if self.level_weights is None else self.level_weights[rows]
        return replace(
            self,
            y=self.y[rows],
            row_data=row_data,
            weights=weights,
            censoring=censoring,
            series=series,
            level_weights=outer,
        )

    def weighted(self, weights: np.ndarray | None) -> Observations:
        """The same rows with other weights of the same kind."""
        return replace(self, weights=weights)

    def with_response(self, y: np.ndarray) -> Observations:
        """The same rows with another response, known exactly."""
        return replace(self, y=y, censoring=None)

    def start_values(self, family: Family) -> dict[str, float]:
        """The constant parameters from which the family starts a fit to these rows."""
        return family.start(self.y, self.row_weights, *self.row_data.values())
