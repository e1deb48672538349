"""Predicted parameters and distributions, with their standard errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..autodiff import derivatives
from ..families import Distribution, Family
from ..model import FittedModel
from .data import PredictionData
from .linear import eta_covariance
from .uncertainty import delta_method, eta_df, interval_within

_MOMENTS = {"mean": "mean", "variance": "var"}
#: The most draws in one call: 0.8 GB of results, and several times that on the way.
MAX_DRAWS = 100_000_000


def predict(
    fitted: FittedModel,
    newdata: Any = None,
    which: str = "mu",
    type: str = "response",
    *,
    random: bool | str = True,
    bd: Any = None,
) -> pd.Series:
    """One value for each row, on its index, with NaN where an input is missing."""
    _check(fitted.family, which, type)
    cases = PredictionData(fitted, newdata, random, bd)
    if which in _MOMENTS:
        return cases.series(getattr(cases.distribution, _MOMENTS[which])(), which)
    etas = cases.etas([which])
    return cases.series((etas if type == "link" else cases.parameters(etas))[which], which)


def _check(family: Family, which: str, type: str) -> None:
    if which not in (known := (*family.parameter_names, *_MOMENTS)):
        raise ValueError(f"which must be one of {', '.join(known)} for {family.name}, not {which!r}.")
    if type not in ("response", "link"):
        raise ValueError(f"type must be 'response' or 'link', not {type!r}.")
    if type == "link" and which in _MOMENTS:
        raise ValueError(f"The {which} has no link; use type='response'.")


def predict_all(
    fitted: FittedModel, newdata: Any = None, type: str = "response", *, random: bool | str = True
) -> pd.DataFrame:
    """Every parameter of the family, one a column. Arguments are those of `predict`."""
    _check(fitted.family, fitted.family.parameter_names[0], type)
    cases = PredictionData(fitted, newdata, random)
    etas = cases.etas(fitted.family.parameter_names)
    values = etas if type == "link" else cases.parameters(etas)
    table = np.empty((len(values), len(cases.index)))
    for column, value in zip(table, values.values()):
        column[:] = value
    return pd.DataFrame(table.T, cases.index, _labels(tuple(values)).view(), copy=False)


@lru_cache(maxsize=64)
def _labels(parameters: tuple[str, ...]) -> pd.Index:
    return pd.Index(parameters)


def get_distribution(
    fitted: FittedModel, newdata: Any = None, *, random: bool | str = True, bd: Any = None
) -> Distribution:
    """Each row's fitted distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs``, ``mean`` and the rest."""
    return PredictionData(fitted, newdata, random, bd).distribution


def simulate(
    fitted: FittedModel,
    newdata: Any = None,
    n_sim: int = 1,
    *,
    rng: Any = None,
    random: bool | str = True,
    bd: Any = None,
) -> pd.DataFrame:
    """Responses drawn from each row's fitted distribution, one column a simulation."""
    cases = PredictionData(fitted, newdata, random, bd)
    check_draws(n_sim, len(cases.index))
    return pd.DataFrame(cases.distribution.rvs((n_sim, len(cases.index)), rng).T, cases.index)


def check_draws(n_sim: Any, rows: int) -> None:
    """Refuse a number of simulations that is no count, or that would not fit in memory."""
    if not isinstance(n_sim, Integral) or isinstance(n_sim, bool) or n_sim < 1:
        raise ValueError(f"n_sim must be a whole number of at least 1, not {n_sim!r}.")
    if int(n_sim) * max(rows, 1) > MAX_DRAWS:
        raise ValueError(
            f"n_sim={n_sim:,} on {rows:,} rows is over the limit of {MAX_DRAWS:,} draws at once; draw them in batches."
        )


@dataclass
class Prediction:
    """Predictions with standard errors. Intervals are symmetric on the link scale, and then mapped back."""

    predicted_mean: np.ndarray
    se_mean: np.ndarray
    row_labels: pd.Index
    _interval: Callable[[float], tuple[np.ndarray, np.ndarray]]
    _cases: PredictionData | None = None

    @property
    def predicted(self) -> np.ndarray:
        """The predictions; also ``predicted_mean``."""
        return self.predicted_mean

    @property
    def se(self) -> np.ndarray:
        """Their standard errors; also ``se_mean``."""
        return self.se_mean

    @property
    def var_pred_mean(self) -> np.ndarray:
        """The squares of those."""
        return self.se_mean**2

    def conf_int(self, alpha: float = 0.05, obs: bool = False) -> np.ndarray:
        """The ends of each row's confidence interval, as two columns. With `obs`, those for a new response."""
        ends = self._interval(alpha)
        if obs and self._cases is None:
            raise ValueError("An interval for a new response needs get_prediction(which='mean').")
        return np.column_stack(self._cases.distribution.interval(1 - alpha) if obs and self._cases else ends)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, as statsmodels names them.

        For ``which="mean"``, ``obs_ci_lower`` and ``obs_ci_upper`` are quantiles of the fitted distribution.
        """
        low, high = self._interval(alpha)
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean, "mean_ci_lower": low, "mean_ci_upper": high}
        if self._cases is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = self.conf_int(alpha, obs=True).T
        return pd.DataFrame(columns, self.row_labels)


def get_prediction(
    fitted: FittedModel,
    newdata: Any = None,
    which: str = "mu",
    type: str = "response",
    *,
    random: bool | str = True,
    bd: Any = None,
) -> Prediction:
    """`predict` with standard errors and intervals from the joint covariance; see its ``summary_frame()``."""
    _check(fitted.family, which, type)
    cases, family = PredictionData(fitted, newdata, random, bd), fitted.family
    if which in _MOMENTS:
        value, se, df = delta_method(cases, lambda distribution: getattr(distribution, _MOMENTS[which])())
        low, high = (0.0, np.inf) if which == "variance" else (family.support.low, family.support.high)
        high = cases.bd if family.binomial and which == "mean" else high

        def bounded(alpha: float) -> tuple[np.ndarray, np.ndarray]:
            return interval_within(value, fitted.critical(alpha, df) * se, low, high)

        return Prediction(value, se, cases.index, bounded, cases if which == "mean" else None)

    eta, rows = np.array(cases.column(cases.etas([which])[which])), cases.values([which])
    covariance = eta_covariance(fitted, rows) if rows else np.zeros((len(eta), 1, 1))
    se, df = np.sqrt(np.abs(covariance[:, 0, 0])), np.ravel(eta_df(fitted, rows, covariance) if rows else np.inf)
    link = family.links[which]

    @np.errstate(all="ignore")
    def inverse(eta: Any) -> Any:
        return link.inverse(eta) if type == "response" else eta

    def mapped(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        reach = fitted.critical(alpha, df) * se
        ends = [eta - reach, eta + reach]
        if type == "response" and link.range.low == 0 and not link.unitless:  # such links are valid for eta > 0
            ends[0] = np.maximum(ends[0], 0.0)
        return np.minimum(*map(inverse, ends)), np.maximum(*map(inverse, ends))

    slope = derivatives(inverse, ["eta"], eta=eta)[1][0]
    return Prediction(inverse(eta), np.abs(slope) * se, cases.index, mapped)
