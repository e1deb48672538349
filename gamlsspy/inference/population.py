"""The rows over which predictions are averaged, and those rows with some of their columns changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from numbers import Real
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from ..design import Coded
from ..distinct import distinct_rows
from ..formula import quote, warn
from ..model import FittedModel
from ..model.span import NotEstimableWarning
from ..prediction import grid
from ..prediction.data import PredictionData
from ..prediction.levels import levels_of
from .estimates import Estimates, summed
from .quantities import Quantity

#: Predictions are made for about this many rows at a time. It is even, to keep the two ends of a difference together.
_BLOCK = 50_000
#: The most rows in a table of averages, and the most predictions behind one.
MAX_SETTINGS, MAX_PREDICTIONS = 100_000, 200_000_000
TRIALS = " trials"  # the name under which binomial denominators travel with the rows


@dataclass(frozen=True)
class Population:
    """Rows with the columns that the model reads. Each has a weight, and belongs to one of the `groups`.

    `groups` has a row of labels for each group, and `codes` says which one each row is in. `bd` is the column that
    holds a binomial's trials; without one, they come from the response's columns, as for any new rows.
    """

    fitted: FittedModel
    data: pd.DataFrame
    weights: np.ndarray
    codes: np.ndarray
    groups: pd.DataFrame
    random: bool | str
    bd: str | None = None

    @classmethod
    def of(
        cls,
        fitted: FittedModel,
        quantity: Quantity,
        newdata: Any,
        *,
        random: bool | str,
        given: Sequence[str] = (),
        by: Sequence[str] = (),
        weights: Any = None,
        bd: Any = None,
    ) -> Population:
        """The complete rows of `newdata`, or the training rows. Columns in `given` will be set, so may be absent."""
        names = grid.covariates(fitted, random is True)
        check_covariates(fitted, given, random)
        if newdata is None and fitted.rows is None and set(names) <= set(given):
            newdata = pd.DataFrame(index=[0])
        rows = PredictionData(fitted, newdata, random, bd)
        wanted = [name for name in names if name not in given or name in rows.data.columns]
        data = pd.DataFrame({name: _column(rows, name).array for name in wanted}, range(len(rows.index)))
        column = None
        if fitted.family.binomial and quantity.function:
            sources = _trial_columns(fitted, bd)
            if set(sources) & set(names):  # the trials must follow a covariate that is set
                extra = [name for name in sources if name not in names]
                data, column = data.assign(**{name: _column(rows, name).array for name in extra}), bd
            else:
                data[TRIALS], column = rows.column(rows.bd), TRIALS
        labels = pd.DataFrame({name: rows.variable(name).array for name in by}, data.index)
        weights = rows.scoring_weights(weights)
        weights = np.ones(len(data)) if weights is None else weights
        keep = labels.notna().all(axis=1).to_numpy() & (weights > 0)
        if not rows.is_training:
            keep &= data.drop(columns=list(given), errors="ignore").notna().all(axis=1).to_numpy()
        if not keep.any():
            raise ValueError("No row has every covariate and a positive weight, so there is nothing to average.")
        codes, groups = _distinct(labels[keep])
        weights = weights[keep] / np.bincount(codes, weights[keep])[codes]
        return cls(fitted, data[keep].reset_index(drop=True), weights, codes, groups, random, column)

    # Its columns.

    def is_factor(self, name: str) -> bool:
        if any(quote(name) in predictor.design.levels for predictor in self.fitted.predictors.values()):
            return True
        return grid.is_factor(self.fitted, name, self.data.get(name, pd.Series([0.0])))

    def counts_trials(self, name: str) -> bool:
        """Whether a binomial's trials come from this column, which therefore holds whole numbers."""
        return name in _trial_columns(self.fitted, self.bd)

    def levels(self, name: str) -> list[Any]:
        return levels_of(self.fitted, name, self.data)

    def settings(self, at: Mapping[str, Any]) -> pd.DataFrame:
        """Every combination of the values in `at`, one a row. A number's may be "mean" or "median"."""
        columns = {}
        for name, values in at.items():
            if isinstance(values, str) and values in ("mean", "median") and not self.is_factor(name):
                values = self.centre(name, values)
            columns[name] = pd.Series([values] if np.ndim(values) == 0 else values).reset_index(drop=True)
            if columns[name].empty or columns[name].isna().any():
                raise ValueError(f"at must give {name} one or more values, none of them missing.")
        if (count := prod(map(len, columns.values()))) > MAX_SETTINGS:
            raise ValueError(f"The values make {count:,} combinations, and the limit is {MAX_SETTINGS:,}.")
        return reduce(
            lambda a, b: a.merge(b, how="cross"), map(pd.Series.to_frame, columns.values(), columns), _ONE_ROW
        )

    def centre(self, name: str, kind: str) -> Any:
        """A numeric column's weighted mean or median. A date's mean is in days."""
        if name not in self.data.columns:
            raise ValueError(f"The {kind} of {name} needs the rows; pass newdata, or give a value.")
        if kind == "median":
            return grid.typical(self.data[name], self.weights)
        numbers = grid.as_numbers(self.data[name])
        mean = float(np.average(numbers[~np.isnan(numbers)], weights=self.weights[~np.isnan(numbers)]))
        return round(mean) if self.counts_trials(name) else mean

    def without(self, names: Sequence[str]) -> Population:
        """The same without some columns. Rows that are then alike become one."""
        data = self.data.drop(columns=list(names), errors="ignore")
        codes, rows = _distinct(data.assign(**{" group": self.codes}))
        return replace(
            self, data=rows[data.columns], weights=np.bincount(codes, self.weights), codes=rows[" group"].to_numpy()
        )

    # Averages.

    def rows(self, data: pd.DataFrame, caution: bool = False) -> PredictionData:
        return PredictionData(self.fitted, data, self.random, self.bd, caution)

    def warn_of_rows(self, quantity: Quantity) -> None:
        """Raise the warnings that predictions on these rows would, as of extrapolation."""
        self.rows(self.data, caution=True).values(quantity.needs(self.fitted.family))

    def crossed(self, settings: pd.DataFrame) -> Population:
        """A copy of the rows for each of these settings, each making groups of its own."""
        base = self.without(settings.columns.tolist()) if settings.columns.isin(self.data.columns).any() else self
        count, size = len(settings), len(base.data)
        data = base.data.take(np.tile(np.arange(size), count)).reset_index(drop=True)
        data = data.assign(**{name: column.array.repeat(size) for name, column in settings.items()})
        codes = (base.codes + len(self.groups) * np.arange(count)[:, None]).ravel()
        labels = settings.merge(self.groups, how="cross")
        return replace(self, data=data, weights=np.tile(base.weights, count), codes=codes, groups=labels)

    def blocks(self, factors: Any = 1.0) -> Iterator[tuple[pd.DataFrame, Coded]]:
        """Blocks of the rows, each with its part of the sums that make an `average`."""
        sums = Coded(self.codes, len(self.groups), self.weights * factors)
        for own in np.split(np.arange(len(self.data)), range(_BLOCK, len(self.data), _BLOCK)):
            yield self.data.take(own), sums.take(own)

    def average(self, quantity: Quantity, factors: Any = 1.0, caution: bool = False) -> Estimates:
        """Each group's weighted mean of the quantity, times one of `factors` on each row."""
        views = ((self.rows(data, caution), sums) for data, sums in self.blocks(factors))
        return reduce(add, (summed(rows, quantity.quick_on(rows), sums) for rows, sums in views))

    def averages(self, quantity: Quantity, settings: pd.DataFrame, caution: bool = True) -> Estimates:
        """The `average` with the rows at each of these settings: all groups for the first, and so on."""
        base = self.without(settings.columns.tolist())
        if len(settings) * len(base.data) > MAX_PREDICTIONS:
            raise ValueError(
                f"{len(settings):,} settings on {len(base.data):,} rows are over the limit of {MAX_PREDICTIONS:,} "
                "predictions. Ask for fewer, or pass a sample of the rows as newdata."
            )
        step = max(_BLOCK // len(base.data), 1)
        parts = (base.crossed(settings[start : start + step]) for start in range(0, len(settings), step))
        return Estimates.joined([part.average(quantity, caution=caution) for part in parts])


_ONE_ROW = pd.DataFrame(index=[0])


def _trial_columns(fitted: FittedModel, bd: Any) -> tuple[str, ...]:
    """The columns from which a row's number of trials is worked out."""
    if bd is None:
        return fitted.response.variables if fitted.data_facts.has_denominators else ()
    return (bd,) if isinstance(bd, str) else ()


def _column(rows: PredictionData, name: str) -> pd.Series:
    """A covariate, as numbers if it was so in training."""
    column = grid.as_quantity(rows.data[name] if rows.is_training else rows.variable(name))
    if grid.is_quantity(column) or name not in rows.fitted.span.ranges:
        return column
    try:
        return pd.to_numeric(column.astype(object))
    except ValueError as error:
        raise ValueError(f"{name} must hold numbers, as it did in training. {error}.") from None


def _distinct(table: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Which of a table's distinct rows each row is, and those rows in order."""
    if not len(table.columns):
        return np.zeros(len(table), dtype=int), _ONE_ROW
    columns = (pd.factorize(column, sort=True, use_na_sentinel=False)[0] for _, column in table.items())
    examples, codes = distinct_rows(columns)
    return codes, table.take(examples).reset_index(drop=True)


def as_names(names: Any, argument: str) -> list[str]:
    """One column name, several or none, as a list."""
    found: list[Any] = [] if names is None else [names] if isinstance(names, str | Real) else list(names)
    if not all(isinstance(name, str) for name in found) or len(set(found)) < len(found):
        raise ValueError(f"{argument} must be a column name or a list of different ones.")
    return found


def check_covariates(fitted: FittedModel, names: Sequence[str], random: bool | str) -> None:
    known = grid.covariates(fitted, random is True)
    for name in (name for name in names if name not in known):
        if name in grid.covariates(fitted, True):
            raise ValueError(f"{name} labels the levels of a random effect; pass random=True to use their effects.")
        raise ValueError(f"The model has no covariate {name!r}; it has {', '.join(known) or 'none'}.")


def check_movable(population: Population, name: str) -> None:
    if population.random is True and grid.labels_levels(population.fitted, name):
        raise ValueError(f"{name} also labels random levels, which have no effects between its values; omit random=.")


def measured(fitted: FittedModel, quantity: Quantity) -> list[str]:
    """The covariates on which a quantity depends, but for offsets and random levels."""
    needed = [fitted.predictors[name] for name in quantity.needs(fitted.family) if name in fitted.predictors]
    used = {name for predictor in needed for name in predictor.design.quantities}
    factors = {name for own in needed for call in own.design.specials for name in call.grouping}
    return [name for name in grid.covariates(fitted) if name in used | factors]


def labelled(labels: pd.DataFrame, table: pd.DataFrame, quantity: Quantity) -> pd.DataFrame:
    """A table of estimates after its labels, with a warning if any estimate is lost."""
    if (lost := ~np.isfinite(table["estimate"])).any():
        warn(
            f"{lost.sum():,} of {len(lost):,} estimates are not finite. On some rows that they cover, {quantity.label} "
            "is infinite or undefined, or the design cannot estimate it, as in an empty cell. "
            "Try the median, or other rows.",
            NotEstimableWarning,
        )
    labels = labels.rename(columns=lambda name: f"{name}_" if name in table.columns else name)
    return pd.concat([labels.reset_index(drop=True), table], axis=1)
