"""The rows that a question is about: the training rows, or new data."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .families import Distribution
from .families.ranges import HUGE, TINY
from .formula import ExtrapolationWarning, as_frame, warn
from .grid import covariates
from .outcome import Outcome
from .predictors import Rows

if TYPE_CHECKING:
    from .results import GAMLSSResults


class Cases:
    """A fit's view of some rows. Without `random`, random effects are zero. `bd` overrides binomial denominators."""

    def __init__(self, results: GAMLSSResults, newdata: Any = None, random: bool = True, bd: Any = None) -> None:
        self.results, self.estimates, self.family = results, results._estimates, results.family
        self.is_training, self.random, self._bd = newdata is None, random, bd
        if bd is not None and not self.family.binomial:
            raise ValueError(f"{self.family.name} is not a binomial family, so it takes no bd.")
        if newdata is not None:
            self.data = as_frame(_as_columns(newdata))
        self.index = results.model.sample.index if newdata is None else self.data.index
        self._rows: dict[str, Rows] = {}

    @cached_property
    def data(self) -> pd.DataFrame:
        return self.results.model.sample.data

    @property
    def weights(self) -> np.ndarray | None:
        """The training weights. New data have none."""
        return self.results.model.sample.weights if self.is_training else None

    def scoring_weights(self, weights: Any = None) -> np.ndarray | None:
        """Those given; else the training weights, or the column that they came from if new data have it."""
        if weights is None and not self.is_training:
            name = self.results._record.weights_column
            weights = name if name in self.data.columns else None
        if weights is None:
            return self.weights
        values = self.variable(weights).to_numpy(float)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("weights must be finite and not negative.")
        return values

    def rows(self, names: Iterable[str]) -> dict[str, Rows]:
        names = [name for name in names if name in self.estimates.predictors]
        self._rows |= self.estimates.rows(self.data, [name for name in names if name not in self._rows], self.random)
        return {name: self._rows[name] for name in names}

    def etas(self, names: Iterable[str]) -> dict[str, Any]:
        """Linear predictors: arrays, or scalars where they are known to be constant."""
        names, fixed = list(names), self.estimates.fixed
        if self.is_training and self.random:
            found = self.results._etas
        else:
            found = {name: self.estimates.eta(name, rows) for name, rows in self.rows(names).items()}
        return {n: self.family.links[n].link(np.float64(fixed[n])) if n in fixed else found[n] for n in names}

    def parameters(self, etas: dict[str, Any]) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return {
                name: self.estimates.fixed.get(name) or self.family.links[name].inverse(e) for name, e in etas.items()
            }

    def valid_parameters(self, etas: dict[str, Any]) -> dict[str, Any]:
        """Every parameter, fit to pass to the family: rounding onto an end of its range is undone."""
        values = self.parameters(etas)
        for parameter in self.family.parameters:
            name, low, high = parameter.name, parameter.domain.low, parameter.domain.high
            if np.isfinite([low, high]).any():
                inside = np.clip(values[name], low + max(TINY, 2e-16 * abs(low)), min(high * (1 - 2e-16), HUGE))
                values[name] = np.where((values[name] < low) | (values[name] > high), np.nan, inside)
        return values | ({"bd": self.bd} if self.family.binomial else {})

    @cached_property
    def distribution(self) -> Distribution:
        """Each row's fitted distribution. A row whose parameters fall outside their range gets NaN, with a warning."""
        etas = self.etas(self.family.parameter_names)
        values = self.valid_parameters(etas)
        for name, eta in etas.items():
            if (lost := np.isnan(values[name]) & ~np.isnan(eta)).any():
                message = f"{name} is predicted outside its range in {lost.sum():,} rows, which get NaN."
                warn(message, ExtrapolationWarning)
        return Distribution(self.family, {name: self.column(value) for name, value in values.items()})

    def column(self, values: Any) -> np.ndarray:
        return np.broadcast_to(values, len(self.index))

    def variable(self, values: Any) -> pd.Series:
        """A column by name, which the model need not use, or one value a row."""
        if self.is_training:
            return self.results.model.sample.column(values, "The variable")
        if isinstance(values, str) and values not in self.data.columns:
            raise ValueError(f"The data have no column {values!r}.")
        return (
            self.data[values]
            if isinstance(values, str)
            else pd.Series(np.asarray(by_label(values, self.index)), self.index)
        )

    def series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(np.array(self.column(values), dtype=float), self.index, name=name, copy=False)

    @property
    def has_response(self) -> bool:
        return self.is_training or set(self.results.model._response.variables) <= set(self.data.columns)

    @cached_property
    def outcome(self) -> Outcome:
        """The observed response, NaN where it is missing."""
        if self.is_training:
            return self.results.model.sample.outcome
        response = self.results.model._response
        outcome = Outcome.read(response.evaluate(self.data), response.levels, self.family, response.label)
        if self.family.kind == "discrete" and (fraction := np.nan_to_num(outcome.y) % 1 > 0).any():
            raise ValueError(
                f"{self.family.name} needs whole numbers, but {response.label} is {outcome.y[fraction][0]:g}."
            )
        return outcome

    @cached_property
    def bd(self) -> Any:
        if self._bd is not None:
            return float(self._bd) if isinstance(self._bd, Real) else self.variable(self._bd).to_numpy(float)
        if not self.results._record.has_denominators:
            return 1.0
        if not self.has_response:
            label = self.results.model.endog_names
            raise ValueError(f"This needs the number of trials: give the columns of {label}, or pass bd=.")
        return self.outcome.bd

    def uniforms(self, rng: Any) -> Any:
        """Numbers that place each row within a probability atom.

        By default they are a hash of the row's label and values, so they are reproducible and follow the row.
        """
        if self.family.kind == "continuous":
            return 0.5
        if rng is not None:
            return np.random.default_rng(rng).random(len(self.index))
        columns = [pd.Series(self.outcome.y), *(self.data[name] for name in sorted(covariates(self.results)))]
        plain = [
            c.to_numpy(float, na_value=np.nan) + 0.0 if c.dtype.kind in "biuf" else c.astype(str).array for c in columns
        ]
        keys = pd.Series(pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(plain)), self.index)).to_numpy())
        repeats = 0 if self.index.is_unique else keys.groupby(keys).cumcount().to_numpy(dtype=np.uint64)
        bits = pd.util.hash_array(keys.to_numpy() + repeats + np.uint64(1))
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52


def by_label(values: Any, index: pd.Index) -> Any:
    """A Series that has every label of `index`, in that order. Anything else is matched by position, so unchanged."""
    labelled = isinstance(values, pd.Series) and values.index.is_unique and index.is_unique
    return values.loc[index] if labelled and index.isin(values.index).all() else values


def _as_columns(newdata: Any) -> Any:
    """A single case, given as a Series or a dict of scalars, as one row."""
    if isinstance(newdata, pd.Series):
        return pd.DataFrame([newdata.to_dict()], [newdata.name or 0])
    if isinstance(newdata, dict) and not any(np.ndim(value) for value in newdata.values()):
        return pd.DataFrame([newdata])
    return newdata
