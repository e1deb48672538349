"""Predicted parameters and distributions, with their standard errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from ..autodiff import derivatives
from ..families import Distribution, Family
from ..model import FittedModel
from ..model.specification import main_parameter
from .data import PredictionData
from .integrals import expected_value
from .linear import eta_covariance
from .predictive import has_covariance
from .quantiles import quantiles
from .series.given import rows_given
from .uncertainty import corrected, delta_method, eta_df, interval_within

_MOMENTS = {"mean": "mean", "variance": "var"}


def predict(
    fitted: FittedModel,
    newdata: Any = None,
    which: str | None = None,
    type: str = "response",
    *,
    random: bool | str = True,
    bd: Any = None,
    given: Any = None,
) -> pd.Series:
    """One value for each row, on its index, with NaN where an input is missing."""
    if given is not None and fitted.correlation:
        if which is None or (which == "mu" and fitted.family.name == "NO"):
            which = "mean"
        if which not in _MOMENTS or type != "response":
            raise ValueError(
                f"Given other rows, the response is no longer {fitted.family.name}, so it has no parameters or links. "
                "Ask for which='mean' or 'variance', or use centiles()."
            )
    _check(fitted.family, which := main_parameter(fitted.family) if which is None else which, type)
    cases = rows_given(fitted, newdata, given, random, bd)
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
    fitted: FittedModel,
    newdata: Any = None,
    *,
    random: bool | str = True,
    bd: Any = None,
    given: Any = None,
    uncertainty: bool = False,
) -> Distribution:
    """Each row's fitted distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs``, ``mean`` and the rest."""
    return rows_given(fitted, newdata, given, random, bd, uncertainty).distribution


@dataclass
class Prediction:
    """Predictions with standard errors. Intervals are symmetric on the link scale, and then mapped back."""

    predicted_mean: np.ndarray
    se_mean: np.ndarray
    row_labels: pd.Index
    _interval: Callable[[float], tuple[np.ndarray, np.ndarray]]
    _response: Callable[[float], np.ndarray] | None = None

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
        """Each row's interval.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.
        obs : bool
            Give the interval for a new response, in place of the confidence interval.

        Returns
        -------
        ndarray
            The lower and upper ends, as two columns.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_prediction({"income": [1000]}).conf_int().round(-1)
        array([[630., 660.]])
        """
        if not obs:
            return np.column_stack(self._interval(alpha))
        if self._response is None:
            raise ValueError("An interval for a new response needs get_prediction() without which= or type=.")
        return self._response(alpha).T

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, with their standard errors and intervals, under statsmodels' headings.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``. For the response's mean there are also
            ``obs_ci_lower`` and ``obs_ci_upper``, the interval for a new response. They are the centiles that
            ``uncertainty=True`` gives, and so allow for estimation.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> list(fit.get_prediction({"income": [1000]}).summary_frame())
        ['mean', 'mean_se', 'mean_ci_lower', 'mean_ci_upper', 'obs_ci_lower', 'obs_ci_upper']
        """
        low, high = self._interval(alpha)
        columns = {"mean": self.predicted_mean, "mean_se": self.se_mean, "mean_ci_lower": low, "mean_ci_upper": high}
        if self._response is not None:
            columns["obs_ci_lower"], columns["obs_ci_upper"] = self.conf_int(alpha, obs=True).T
        return pd.DataFrame(columns, self.row_labels)


def get_prediction(
    fitted: FittedModel,
    newdata: Any = None,
    which: str | None = None,
    type: str = "response",
    *,
    random: bool | str = True,
    bd: Any = None,
) -> Prediction:
    """Predictions with standard errors and intervals; see `GAMLSSResults.get_prediction`."""
    cases, family = PredictionData(fitted, newdata, random, bd), fitted.family
    if which is None:
        which = "mean" if type == "response" else main_parameter(family)
        if family.binomial and bd is None and not cases.has_response:  # the mean of one trial
            cases = PredictionData(fitted, newdata, random, 1)
    _check(family, which, type)
    if which in _MOMENTS:
        function = expected_value if which == "mean" else Distribution.var
        moment = cache(partial(delta_method, function=function, is_smooth=which == "mean"))
        value, se, _ = moment(cases)
        low, high = (0.0, np.inf) if which == "variance" else (family.support.low, family.support.high)
        high = cases.bd if family.binomial and which == "mean" else high

        def bounded(alpha: float) -> tuple[np.ndarray, np.ndarray]:
            centre, spread, df = moment(corrected(cases))
            return interval_within(centre, fitted.critical(alpha, df) * spread, low, high)

        def response(alpha: float) -> np.ndarray:
            fitted.critical(alpha)  # refuses a bad one
            average = cases.predictive_at if has_covariance(fitted) else cases.distribution_at
            distribution = average(cases.etas(family.parameter_names), cases.variances)
            return quantiles(distribution, np.array([[alpha / 2], [1 - alpha / 2]]))

        return Prediction(value, se, cases.index, bounded, response if which == "mean" else None)

    @cache
    def linear(view: PredictionData) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        eta = np.array(view.column(view.etas([which])[which]))
        covariance = eta_covariance(view.fitted, rows) if rows else np.zeros((len(eta), 1, 1))
        return eta, np.sqrt(np.abs(covariance[:, 0, 0])), covariance

    rows, link = cases.values([which]), family.links[which]
    eta, se, _ = linear(cases)

    @np.errstate(all="ignore")
    def inverse(eta: Any) -> Any:
        return link.inverse(eta) if type == "response" else eta

    def mapped(alpha: float) -> tuple[np.ndarray, np.ndarray]:
        centre, spread, covariance = linear(corrected(cases))
        df = np.ravel(eta_df(fitted.corrected, rows, covariance) if rows else np.inf)
        reach = fitted.critical(alpha, df) * spread
        ends = [centre - reach, centre + reach]
        if type == "response" and link.range.low == 0 and not link.unitless:  # such links are valid for eta > 0
            ends[0] = np.maximum(ends[0], 0.0)
        return np.minimum(*map(inverse, ends)), np.maximum(*map(inverse, ends))

    slope = derivatives(inverse, ["eta"], eta=eta)[1][0]
    return Prediction(inverse(eta), np.abs(slope) * se, cases.index, mapped)
