"""Predicted parameters and distributions, with their standard errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from .autodiff import derivatives
from .cases import Cases
from .families import Distribution, Family

if TYPE_CHECKING:
    from .results import GAMLSSResults

_MOMENTS = {"mean": "mean", "variance": "var"}


def predict(
    results: GAMLSSResults,
    newdata: Any = None,
    which: str = "mu",
    type: str = "response",
    *,
    random: bool = True,
    bd: Any = None,
) -> pd.Series:
    """One value for each row, on its index, with NaN where an input is missing.

    Parameters
    ----------
    newdata : DataFrame, optional
        By default, the training rows.
    which : str
        A parameter, ``"mean"`` or ``"variance"``.
    type : {"response", "link"}
        The parameter itself, or its linear predictor.
    random : bool
        False gives population-level predictions: every random effect is zero, and its column is not needed.
    bd : number, array or column name, optional
        The number of trials, for a binomial family when `newdata` lacks the response.
    """
    _check(results.family, which, type)
    cases = Cases(results, newdata, random, bd)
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
    results: GAMLSSResults, newdata: Any = None, type: str = "response", *, random: bool = True
) -> pd.DataFrame:
    """Every parameter of the family, one a column. Arguments are those of `predict`."""
    _check(results.family, "mu", type)
    cases = Cases(results, newdata, random)
    etas = cases.etas(results.family.parameter_names)
    values = etas if type == "link" else cases.parameters(etas)
    return pd.DataFrame({name: cases.column(value) for name, value in values.items()}, cases.index)


def get_distribution(
    results: GAMLSSResults, newdata: Any = None, *, random: bool = True, bd: Any = None
) -> Distribution:
    """Each row's fitted distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs``, ``mean`` and the rest."""
    return Cases(results, newdata, random, bd).distribution


def simulate(
    results: GAMLSSResults, newdata: Any = None, n_sim: int = 1, *, rng: Any = None, random: bool = True, bd: Any = None
) -> pd.DataFrame:
    """Responses drawn from each row's fitted distribution, one column a simulation."""
    cases = Cases(results, newdata, random, bd)
    return pd.DataFrame(cases.distribution.rvs((n_sim, len(cases.index)), rng).T, cases.index)


@dataclass
class Prediction:
    """Predictions with standard errors. Intervals are symmetric on the link scale, and then mapped back."""

    predicted_mean: np.ndarray
    se_mean: np.ndarray
    row_labels: pd.Index
    _interval: Callable[[float], tuple[np.ndarray, np.ndarray]]
    _cases: Cases | None = None

    @property
    def predicted(self) -> np.ndarray:
        return self.predicted_mean

    @property
    def se(self) -> np.ndarray:
        return self.se_mean

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        return np.column_stack(self._interval(alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``, as statsmodels names them.

        For ``which="mean"``, ``obs_ci_lower`` and ``obs_ci_upper`` are quantiles of the fitted distribution.
        """
        low, high = self._interval(alpha)
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean, "mean_ci_lower": low, "mean_ci_upper": high}
        if self._cases is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = self._cases.distribution.interval(1 - alpha)
        return pd.DataFrame(columns, self.row_labels)


def get_prediction(
    results: GAMLSSResults,
    newdata: Any = None,
    which: str = "mu",
    type: str = "response",
    *,
    random: bool = True,
    bd: Any = None,
) -> Prediction:
    """`predict` with standard errors and intervals from the joint covariance; see its ``summary_frame()``."""
    _check(results.family, which, type)
    cases, family = Cases(results, newdata, random, bd), results.family
    if which in _MOMENTS:
        value, se = delta_method(cases, lambda params: getattr(family, _MOMENTS[which])(**params))
        low, high = (0.0, np.inf) if which == "variance" else (family.support.low, family.support.high)
        high = cases.bd if family.binomial and which == "mean" else high

        def bounded(alpha: float) -> tuple[np.ndarray, np.ndarray]:
            return interval_within(value, results._critical(alpha) * se, low, high)

        return Prediction(value, se, cases.index, bounded, cases if which == "mean" else None)

    eta, rows = np.array(cases.column(cases.etas([which])[which])), cases.rows([which])
    se = np.sqrt(np.abs(cases.estimates.eta_covariance(rows)[:, 0, 0])) if rows else np.zeros(len(eta))
    link = family.links[which]

    @np.errstate(all="ignore")
    def inverse(eta: Any) -> Any:
        return link.inverse(eta) if type == "response" else eta

    def mapped(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        reach = results._critical(alpha) * se
        ends = [eta - reach, eta + reach]
        if type == "response" and link.range.low == 0 and not link.unitless:  # such links are valid for eta > 0
            ends[0] = np.maximum(ends[0], 0.0)
        return np.minimum(*map(inverse, ends)), np.maximum(*map(inverse, ends))

    slope = derivatives(inverse, ["eta"], eta=eta)[1][0]
    return Prediction(inverse(eta), np.abs(slope) * se, cases.index, mapped)


def delta_method(cases: Cases, function: Callable[[dict[str, Any]], Any]) -> tuple[np.ndarray, np.ndarray]:
    """A function of each row's parameters (rows on its last axis), and its standard error."""
    rows = cases.rows(cases.family.parameter_names)
    etas = {name: cases.column(eta) for name, eta in cases.etas(cases.family.parameter_names).items()}
    covariance = cases.estimates.eta_covariance(rows)
    slopes = []
    with np.errstate(all="ignore"):
        for k, name in enumerate(rows):
            step = np.minimum(1e-3 * np.sqrt(np.abs(covariance[:, k, k])), 0.01 + 1e-3 * np.abs(etas[name]))
            up, down = (function(cases.valid_parameters(etas | {name: etas[name] + s})) for s in (step, -step))
            slopes.append(np.where(step == 0, 0.0, (up - down) / (2 * step)))
        variance = np.einsum("k...n,nkm,m...n->...n", slopes, covariance, slopes)
    return function(cases.distribution.params), np.sqrt(np.abs(variance))


@np.errstate(all="ignore")
def interval_within(value: np.ndarray, reach: np.ndarray, low: float, high: Any) -> tuple[np.ndarray, np.ndarray]:
    """value -+ reach, taken on a log or logit scale where that keeps it inside (low, high)."""
    if not np.isfinite(low):
        return value - reach, value + reach
    above = value - low
    if not np.isfinite(high).any():
        factor = np.exp(reach / above)
        return low + above / factor, low + above * factor
    width = high - low
    centre, step = special.logit(above / width), reach * width / (above * (width - above))
    return low + width * special.expit(centre - step), low + width * special.expit(centre + step)
