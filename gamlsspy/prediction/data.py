"""The rows that a question is about: the training rows, or new data."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..exceptions import LevelsLeftOutWarning
from ..families import Distribution
from ..families.averaging.integrated import IntegratedDistribution
from ..families.means import MeanOf
from ..families.ranges import HUGE, TINY
from ..formula import ExtrapolationWarning, Sheet, warn
from ..likelihood import Observations
from ..model import DesignValues, FittedModel
from ..model.response import read_response, read_row_data
from .censored import quantile_residuals, ranked_at_bounds
from .effect_spread import effect_covariances, effect_variance, without_own_row
from .grid import covariates
from .linear import group_rows, linear_predictor
from .predictive import PredictorErrors, is_student, student

#: The relative distance by which a parameter that has rounded onto an end of its range is moved back inside.
_JUST_INSIDE = 2e-16
#: The share of its own probability that lies below a count or an atom, where that is not drawn.
_TIES = {"mid": 0.5, "upper": 1.0}


class PredictionData:
    """A fitted model's view of some rows.

    `random` is as in `GAMLSSResults.predict`, and `bd` overrides binomial denominators. Unless `caution` is false,
    rows outside the training range raise an `ExtrapolationWarning`. With `uncertainty`, the rows' distributions are
    averaged over the errors of the coefficients.
    """

    def __init__(
        self,
        fitted: FittedModel,
        newdata: Any = None,
        random: Any = True,
        bd: Any = None,
        caution: bool = True,
        uncertainty: bool = False,
    ) -> None:
        if not (isinstance(random, bool | np.bool_) or (isinstance(random, str) and random == "marginal")):
            raise ValueError(f"random must be True, False or 'marginal', not {random!r}.")
        self.fitted, self.family, self.caution = fitted, fitted.family, caution
        self.is_training, self._bd = newdata is None, bd
        self.uncertainty = uncertainty
        self.random = random if isinstance(random, str) else bool(random)
        if bd is not None and not self.family.binomial:
            raise ValueError(f"{self.family.name} is not a binomial family, so it takes no bd.")
        if newdata is not None:
            self.sheet = Sheet(newdata)
        self.index = fitted.training.index if newdata is None else self.sheet.index
        self._values: dict[str, DesignValues] = {}

    @cached_property
    def sheet(self) -> Sheet:
        return Sheet(self.fitted.training.data)

    @property
    def data(self) -> pd.DataFrame:
        return self.sheet.frame

    def take(self, rows: np.ndarray) -> PredictionData:
        """The rows at these positions, as new data that raise no further warning."""
        bd = self.column(self.bd)[rows] if self.family.binomial else None
        return PredictionData(self.fitted, self.data.iloc[rows], self.random, bd, False, self.uncertainty)

    # The predictors.

    def values(self, names: Iterable[str]) -> dict[str, DesignValues]:
        """The design of each of these parameters that is estimated."""
        names = [name for name in names if name in self.fitted.predictors]
        wanted = [name for name in names if name not in self._values]
        if wanted:
            caution = self.caution and not self.is_training
            self._values |= self.fitted.design_values(self.sheet, wanted, self.random, caution)
        if self.caution and self.random is True and any(group.left_out for group in self.fitted.groups):
            self._warn_of_left_out_levels(wanted)
        for name in wanted if self.caution and not self.is_training and self.random is True else ():
            for j, term, group, _ in self.fitted.random_terms(name):
                group.refuse_near_matches(term.group, self._values[name].specials[j][term.key])
        return {name: self._values[name] for name in names}

    def _warn_of_left_out_levels(self, names: list[str]) -> None:
        parts = (part for name in names for part in group_rows(self.fitted, name, self._values[name]))
        if any(part.group.left_out and (part.codes < 0).any() for part in parts):
            warn(
                "The levels of the random effects were left out when this model was saved, so they count as new. "
                "Pass random='marginal' to mean that, estimate them with adapt(), or save with levels=True.",
                LevelsLeftOutWarning,
            )

    @cached_property
    def uncertain(self) -> list[str]:
        """The parameters whose predictors the distribution is integrated over."""
        return [name for name, predictor in self.fitted.predictors.items() if predictor.randoms and self.random]

    @cached_property
    def variances(self) -> dict[Any, np.ndarray]:
        """The variance that the random effects give each of those predictors, and the covariance of any tied pair."""
        values = self.values(self.uncertain)
        variances = {name: effect_variance(self.fitted, name, own) for name, own in values.items()}
        return variances | effect_covariances(self.fitted, values)

    def etas(self, names: Iterable[str]) -> dict[str, Any]:
        """Linear predictors: arrays, or scalars where they are known to be constant."""
        names, fixed = list(names), self.fitted.spec.fixed
        found = self.fitted.row_etas if self.is_training and (self.random is True or not self.fitted.groups) else None
        if found is None:
            found = {name: linear_predictor(self.fitted, name, own) for name, own in self.values(names).items()}
        return {n: self.family.links[n].link(np.float64(fixed[n])) if n in fixed else found[n] for n in names}

    def parameters(self, etas: dict[str, Any]) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return {
                name: self.fitted.spec.fixed.get(name) or self.family.links[name].inverse(e) for name, e in etas.items()
            }

    def valid_parameters(self, etas: dict[str, Any]) -> dict[str, Any]:
        """Every parameter and the row data, fit to pass to the family: rounding onto an end of a range is undone."""
        values = self.parameters(etas)
        for parameter in self.family.parameters:
            name, low, high = parameter.name, parameter.domain.low, parameter.domain.high
            if low > -np.inf or high < np.inf:
                least, most = low + max(TINY, _JUST_INSIDE * abs(low)), min(high * (1 - _JUST_INSIDE), HUGE)
                if np.count_nonzero(((value := values[name]) < least) | (value > most)):
                    values[name] = np.where((value < low) | (value > high), np.nan, np.clip(value, least, most))
        return values | self.row_data

    # The distribution.

    def distribution_at(
        self, etas: dict[str, Any], variances: dict[Any, np.ndarray] | None = None, at: np.ndarray | None = None
    ) -> Distribution:
        """Each row's distribution, were these its linear predictors. Several sets of them give the rows repeated.

        The predictors and variances may be those of only the rows `at` some positions.
        """
        params, variances = self.valid_parameters(etas), self.variances if variances is None else variances
        if at is not None:
            params |= {name: self.column(values)[at] for name, values in self.row_data.items()}
        shape = np.broadcast(np.empty(len(self.index if at is None else at)), *params.values()).shape
        params = {name: _flat(value, shape) for name, value in params.items()}
        variances = {name: _flat(np.nan_to_num(v), shape) for name, v in variances.items() if (np.abs(v) > 0).any()}
        if isinstance(self.family, MeanOf):
            return self.family.distribution(params, variances)
        return (
            IntegratedDistribution(self.family, params, variances) if variances else Distribution(self.family, params)
        )

    def predictive_at(self, etas: dict[str, Any], variances: dict[str, np.ndarray]) -> Distribution:
        """`distribution_at`, also averaged over the errors of the coefficients."""
        errors = PredictorErrors(self.fitted, self.values(self.family.parameter_names))
        etas, spreads = (
            etas | {name: etas[name] + mean for name, mean in errors.means.items()},
            errors.variances(variances),
        )
        if is_student(self.fitted):
            return student(self.distribution_at(etas, {}), spreads)
        return self.distribution_at(etas, spreads)

    def _averaged(self, etas: dict[str, Any], variances: dict[str, np.ndarray]) -> Distribution:
        return (self.predictive_at if self.uncertainty else self.distribution_at)(etas, variances)

    @cached_property
    def distribution(self) -> Distribution:
        """Each row's fitted distribution. A row whose parameters fall outside their range gets NaN, with a warning."""
        etas = self.etas(self.family.parameter_names)
        distribution = self._averaged(etas, self.variances)
        for name, eta in etas.items() if self.caution else ():
            if np.count_nonzero(lost := np.isnan(distribution.params[name]) > np.isnan(eta)):
                warn(
                    f"{name} is predicted outside its range in {lost.sum():,} rows, which get NaN.",
                    ExtrapolationWarning,
                )
        return distribution

    @cached_property
    def residual_distribution(self) -> Distribution:
        """The distribution against which each row's response is judged: one whose effects have not seen that row."""
        if not (self.is_training and self.random is True and self.uncertain) or self.fitted.plugs_in_effects:
            return self.distribution
        etas = self.etas(self.family.parameter_names)
        return self._averaged(*without_own_row(self.fitted, etas, self.values(self.uncertain)))

    # Other columns.

    def column(self, values: Any) -> np.ndarray:
        return np.broadcast_to(values, len(self.index))

    def series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(np.full(len(self.index), values, dtype=float), self.index, name=name, copy=False)

    def variable(self, values: Any) -> pd.Series:
        """A column by name, which the model need not use, or one value a row."""
        if self.is_training:
            return self.fitted.training.column(values, "The variable")
        if not isinstance(values, str):
            return pd.Series(np.asarray(by_label(values, self.index)), self.index)
        if values not in self.data.columns:
            raise ValueError(f"The data have no column {values!r}.")
        return self.data[values]

    @property
    def weights(self) -> np.ndarray | None:
        """The training weights. New data have none."""
        return self.fitted.training.observations.weights if self.is_training else None

    def scoring_weights(self, weights: Any = None) -> np.ndarray | None:
        """Those given; else the training weights, or the column that they came from if new data have it."""
        if weights is None and not self.is_training:
            name = self.fitted.data_facts.weights_column
            weights = name if name in self.data.columns else None
        if weights is None:
            return self.weights
        values = self.variable(weights).to_numpy(float)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("weights must be finite and not negative.")
        return values

    # The response.

    @property
    def has_response(self) -> bool:
        return self.is_training or all(name in self.sheet.keys for name in self.fitted.response.variables)

    @cached_property
    def observations(self) -> Observations:
        """The observed response, NaN where it is missing."""
        if self.is_training:
            return self.fitted.training.observations
        response, data = self.fitted.response, self.data if self.family.data_columns else None
        observations = read_response(response.evaluate(self.sheet), response, self.family, data)
        if self.family.kind == "discrete" and (fraction := np.nan_to_num(observations.y) % 1 > 0).any():
            raise ValueError(
                f"{self.family.name} needs whole numbers, but {response.label} is {observations.y[fraction][0]:g}."
            )
        return observations

    @cached_property
    def row_data(self) -> dict[str, Any]:
        """The known values that the family needs on each row."""
        columns = read_row_data(self.family, self.data) if self.family.data_columns else {}
        return ({"bd": self.bd} if self.family.binomial else {}) | columns

    @cached_property
    def bd(self) -> Any:
        if self._bd is not None:
            return float(self._bd) if isinstance(self._bd, Real) else self.variable(self._bd).to_numpy(float)
        if not self.fitted.data_facts.has_denominators:
            return 1.0
        if not self.has_response:
            label = self.fitted.response.label
            raise ValueError(f"This needs the number of trials: give the columns of {label}, or pass bd=.")
        return self.observations.row_data["bd"]

    def zscores(self, rng: Any = None, ties: str = "random") -> np.ndarray:
        """Each row's normalised quantile residual. `ties` places it within an atom, or the interval that censors it."""
        if ties not in ("random", *_TIES):
            raise ValueError(f"ties must be 'random', 'mid' or 'upper', not {ties!r}.")
        places = self.uniforms(rng) if ties == "random" else _TIES[ties]
        z = quantile_residuals(self.residual_distribution, self.observations, places)
        return ranked_at_bounds(z, self.residual_distribution, self.observations.y) if self.is_training else z

    def uniforms(self, rng: Any) -> Any:
        """Numbers that place each row within a probability atom, or within the interval to which it is censored.

        By default they are a hash of the row's label and values, so they are reproducible and follow the row.
        """
        if self.family.kind == "continuous" and not self.observations.is_censored.any():
            return 0.5
        if rng is not None:
            return np.random.default_rng(rng).random(len(self.index))
        columns = [self.observations.y, *map(self.sheet.column, sorted(covariates(self.fitted)))]
        frame = pd.DataFrame(dict(enumerate(map(_to_hash, columns))), _as_saved(self.index), copy=False)
        keys = pd.util.hash_pandas_object(frame).to_numpy()
        repeats = 0 if self.index.is_unique else pd.Series(keys).groupby(keys).cumcount().to_numpy(dtype=np.uint64)
        bits = pd.util.hash_array(keys + repeats + np.uint64(1))
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52


def _flat(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    return (values if getattr(values, "shape", None) == shape else np.full(shape, values)).ravel()


def _to_hash(raw: Any) -> Any:
    """A column as floats or as text, so that its hash does not depend on its type."""
    if raw.dtype.kind not in "biuf":
        return _as_saved(pd.Series(raw, dtype=raw.dtype, copy=False)).astype(str).array
    return (raw.astype(float) if isinstance(raw, np.ndarray) else raw.to_numpy(float, na_value=np.nan)) + 0.0


def _as_saved(values: Any) -> Any:
    """Arrow's dates and times as the objects that a saved model gives back, so that both hash alike."""
    return values.astype(object) if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.kind in "Mm" else values


def by_label(values: Any, index: pd.Index) -> Any:
    """A Series that has every label of `index`, in that order. Anything else is matched by position, so unchanged."""
    labelled = isinstance(values, pd.Series) and values.index.is_unique and index.is_unique
    return values.loc[index] if labelled and index.isin(values.index).all() else values
