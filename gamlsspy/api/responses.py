"""The results' methods for censored, truncated, extreme, insured and mixed responses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..diagnostics.lift import lift
from ..inference.return_levels import return_levels
from ..prediction import responses
from ..prediction.data import PredictionData
from ..report.plots.lift import plot_lift
from ..report.plots.points import response_name
from ..report.plots.return_levels import plot_return_levels
from ..report.plots.survival import plot_survival
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ResponseMethods(ResultsBase):
    def survival(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """The chance that each row's response exceeds each time: P(Y > t).

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        times : array, optional
            The values of t. By default, 100 over the range of the training responses.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One row for each row of the data, and one column for each time.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> heart = sm.datasets.heart.load_pandas().data
        >>> fit = gl.gamlss("Surv(survival, censors) ~ age", family="WEI", data=heart)
        >>> fit.survival({"age": [35, 55]}, times=[30, 365]).round(2)
        time   30    365
        0     0.91  0.68
        1     0.74  0.28
        """
        return responses.curves(PredictionData(self.fitted_model, newdata, random), "survival", times)

    def hazard(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """The density over P(Y > t). For a count it is P(Y = t) over P(Y >= t).

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        times : array, optional
            The values of t. By default, 100 over the range of the training responses.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One row for each row of the data, and one column for each time.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> heart = sm.datasets.heart.load_pandas().data
        >>> fit = gl.gamlss("Surv(survival, censors) ~ age", family="WEI", data=heart)
        >>> fit.hazard({"age": [35, 55]}, times=[30, 365]).round(4)
        time     30      365
        0     0.0017  0.0006
        1     0.0057  0.0020
        """
        return responses.curves(PredictionData(self.fitted_model, newdata, random), "hazard", times)

    def cumulative_hazard(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """Minus the log of P(Y > t).

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        times : array, optional
            The values of t. By default, 100 over the range of the training responses.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One row for each row of the data, and one column for each time.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> heart = sm.datasets.heart.load_pandas().data
        >>> fit = gl.gamlss("Surv(survival, censors) ~ age", family="WEI", data=heart)
        >>> fit.cumulative_hazard({"age": [35, 55]}, times=[30, 365]).round(2)
        time   30    365
        0     0.09  0.38
        1     0.30  1.26
        """
        return responses.curves(PredictionData(self.fitted_model, newdata, random), "cumulative_hazard", times)

    def plot_survival(
        self,
        newdata: Any = None,
        times: Any = None,
        *,
        kind: str = "survival",
        by: str | None = None,
        alpha: float | None = 0.05,
        random: bool | str = True,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """Survival or hazard curves.

        Parameters
        ----------
        newdata : DataFrame, optional
            Each of its rows gets a curve, named by its index. Without it, the curve is that of the training rows
            as a population, beside their Kaplan-Meier estimate if they are censored on the right only.
        times : array, optional
            By default, 100 over the range of the training responses.
        kind : {"survival", "hazard", "cumulative_hazard"}
            The curve to draw.
        by : str, optional
            A column: the training rows get one curve for each of its values.
        alpha : float or None
            The curves of `newdata` have pointwise 1 - alpha confidence bands.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        References
        ----------
        Kaplan, E. L. and Meier, P. (1958). Nonparametric estimation from incomplete observations. Journal of the
        American Statistical Association 53, 457-481.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> heart = sm.datasets.heart.load_pandas().data
        >>> fit = gl.gamlss("Surv(survival, censors) ~ age", family="WEI", data=heart)
        >>> figure = fit.plot_survival({"age": [35, 55]})
        """
        cases = PredictionData(self.fitted_model, newdata, random)
        return plot_survival(cases, times, kind, by, alpha, ax, fig)

    def expected_shortfall(
        self, newdata: Any = None, level: Any = 0.975, *, tail: str = "upper", random: bool | str = True
    ) -> pd.DataFrame:
        """The mean of each row's outcomes beyond one of its quantiles.

        A tail that is too remote to be seen, as in a Box-Cox family with a negative nu, does not make it infinite.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        level : float or list of float
            The quantile's probability.
        tail : {"upper", "lower"}
            Average the outcomes above the quantile, or those below it, as for returns at ``level=0.025``.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One column for each level.

        References
        ----------
        Acerbi, C. and Tasche, D. (2002). On the coherence of expected shortfall. Journal of Banking and Finance 26,
        1487-1503.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.expected_shortfall({"income": [1000]}, level=[0.9, 0.99]).round()
        level   0.90   0.99
        0      809.0  906.0
        """
        return responses.expected_shortfall(PredictionData(self.fitted_model, newdata, random), level, tail)

    def return_levels(
        self,
        periods: Any,
        newdata: Any = None,
        rate: float = 1,
        *,
        alpha: float = 0.05,
        method: str = "region",
        random: bool | str = True,
    ) -> pd.DataFrame:
        """The levels that are passed once in so many years on average, such as the 100-year flood.

        The level for T years is passed by one event with probability 1 / (`rate` T). It is on the scale of the
        formula's left side.

        Parameters
        ----------
        periods : float or list
            The return periods, in years.
        newdata : DataFrame, optional
            The conditions that the levels are for. By default, those of the training rows.
        rate : float
            The events a year: 1 for yearly maxima, and for excesses the number of times that the threshold is passed.
            It is taken as known.
        alpha, method, random
            As in `centile_bands`.

        Returns
        -------
        DataFrame
            ``estimate``, ``conf_low`` and ``conf_high``, indexed by row and period. For a model without covariates
            and no `newdata`, the index is the period alone.

        References
        ----------
        Coles, S. (2001). An Introduction to Statistical Modeling of Extreme Values. Springer.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> peaks = gl.families.GEV().rvs(80, rng=1, mu=400, sigma=120, nu=0.1)
        >>> gl.gamlss("peak ~ 1", family="GEV", data={"peak": peaks}).return_levels([10, 100]).shape
        (2, 3)
        """
        return return_levels(self.fitted_model, periods, newdata, rate, alpha, method, random)

    def plot_return_levels(
        self,
        periods: Any = None,
        newdata: Any = None,
        rate: float = 1,
        *,
        alpha: float = 0.05,
        method: str = "region",
        random: bool | str = True,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """Return levels against their periods, with confidence bands.

        Parameters
        ----------
        periods : list, optional
            By default, up to 1,000 years.
        newdata : DataFrame, optional
            Each of its rows gets a curve, named by its index. A model without covariates needs none, and is then drawn
            with its responses: the i-th largest of n at a period of (n + 1) / (i `rate`).
        rate, alpha, method, random
            As in `return_levels`.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl
        >>> peaks = gl.families.GEV().rvs(80, rng=1, mu=400, sigma=120, nu=0.1)
        >>> figure = gl.gamlss("peak ~ 1", family="GEV", data={"peak": peaks}).plot_return_levels()
        """
        return plot_return_levels(
            self.fitted_model, periods, newdata, rate, alpha, ax, fig, method=method, random=random
        )

    def lift(
        self,
        newdata: Any = None,
        exposure: Any = None,
        *,
        bins: int = 10,
        weights: Any = None,
        random: bool | str = True,
    ) -> pd.DataFrame:
        """The predicted and observed response for each unit of exposure, in bins from the lowest prediction up.

        Parameters
        ----------
        newdata : DataFrame, optional
            By default, the training rows, which flatter a model.
        exposure : column name or array, optional
            What each response is a total over, such as the years that a policy ran. By default every row has 1.
        bins : int
            The number of bins. Each has the same exposure, so rows with equal predictions may be shared between two.
        weights : column name or array, optional
            As in `evaluate`. Where the response is a rate already, give its exposure here. The model's `var_weights`
            serve so by default.
        random : True, "marginal" or False
            As in `predict`.

        Returns
        -------
        DataFrame
            ``exposure``, ``predicted`` and ``observed`` for each bin. ``attrs["gini"]`` is the Gini index: 1 less twice
            the area under the share of the response against the share of the exposure, taking rows in that order.

        References
        ----------
        Frees, E. W., Meyers, G. and Cummings, A. D. (2011). Summarizing insurance scores using a Gini index. Journal of
        the American Statistical Association 106, 1085-1098.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> cars = {"young": [0, 0, 1, 1], "years": [1, 3, 2, 2], "claims": [0, 1, 2, 1]}
        >>> fit = gl.gamlss("claims ~ young + offset(log(years))", family="PO", data=cars)
        >>> table = fit.lift(exposure="years", bins=2)
        >>> table["observed"].tolist(), table.attrs["gini"]
        ([0.25, 0.75], 0.25)
        """
        return lift(PredictionData(self.fitted_model, newdata, random), exposure, bins, weights)

    def plot_lift(
        self,
        newdata: Any = None,
        exposure: Any = None,
        *,
        bins: int = 10,
        weights: Any = None,
        random: bool | str = True,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """The lift chart, with its Gini index.

        Parameters
        ----------
        newdata, exposure, bins, weights, random
            As in `lift`.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl
        >>> cars = {"young": [0, 0, 1, 1], "claims": [0, 1, 2, 1]}
        >>> figure = gl.gamlss("claims ~ young", family="PO", data=cars).plot_lift(bins=2)
        """
        table, name = (
            self.lift(newdata, exposure, bins=bins, weights=weights, random=random),
            response_name(self.fitted_model),
        )
        unit = exposure if isinstance(exposure, str) else "exposure"
        return plot_lift(table, f"Mean {name}" if exposure is None else f"{name} / {unit}", ax, fig)

    def untruncated(self) -> Self:
        """For a truncated family, results that predict the response as it is before truncation.

        Use them for predictions, centiles, distributions and draws. Residuals and tests belong to the fit itself.

        Returns
        -------
        GAMLSSResults

        Examples
        --------
        >>> import gamlsspy as gl
        >>> seen = {"y": [1, 1, 1, 2, 2, 3]}  # Those with a count of zero never reached the data.
        >>> fit = gl.gamlss("y ~ 1", family=gl.families.truncated("PO", low=1), data=seen)
        >>> fit.untruncated().get_distribution().pdf(0)[:1].round(2)
        array([0.32])
        """
        return type(self)(self.model, responses.untruncated(self.fitted_model))

    def shares(self, newdata: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """For a mixture, the probability of each component given a row's covariates.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One column for each component.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> waits = {"y": np.random.default_rng(0).normal([55] * 30 + [80] * 70, 3)}
        >>> fit = gl.gamlss("y ~ 1", family=gl.families.mixture("NO", "NO"), data=waits)
        >>> fit.shares().head(1).round(1)
        component    1    2
        0          0.3  0.7
        """
        return responses.shares(PredictionData(self.fitted_model, newdata, random))

    def membership(self, newdata: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """For a mixture, the posterior probability of each component, given a row's response as well.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One column for each component.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> waits = {"y": np.random.default_rng(0).normal([55] * 30 + [80] * 70, 3)}
        >>> fit = gl.gamlss("y ~ 1", family=gl.families.mixture("NO", "NO"), data=waits)
        >>> fit.membership({"y": [50, 85]}).round(2)
        component    1    2
        0          1.0  0.0
        1          0.0  1.0
        """
        return responses.membership(PredictionData(self.fitted_model, newdata, random))
