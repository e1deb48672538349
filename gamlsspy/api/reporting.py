"""The results' methods for checking a model, and for the tables and words of a paper."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from ..inference import explained
from ..inference.anova import anova
from ..inference.checks.sample import Sample
from ..inference.checks.serial import autocorrelations
from ..inference.checks.table import Checks, check
from ..report import plots
from ..report.methods import describe
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ReportMethods(ResultsBase):
    def check(self, *, time: Any = None, groups: Any = None, alpha: float = 0.05, rng: Any = None) -> Checks:
        """Test whether the model holds on its training rows, and say what to try where it does not.

        Parameters
        ----------
        time : str or array, optional
            The numbers or dates that order the rows for the test of autocorrelation. By default, their own order.
        groups : str or array, optional
            Each row's series, for the same test. By default, the levels of the random factor that has most.
        alpha : float
            The chance that a right model fails any of the tests.
        rng : int or Generator, optional
            For the residuals of counts, and the draw of any random effects. By default they are the same on every run.

        Returns
        -------
        DataFrame
            The rows ``linearity``, ``dispersion``, ``zeros``, ``shape``, ``outliers``, ``autocorrelation`` and
            ``concurvity``, and ``random effects`` if there are any. The columns are ``statistic``, ``p_value``,
            ``p_adjusted`` for the number of tests, ``flagged`` and ``advice``. A check that does not apply is NaN.
            Concurvity has no p-value, and is flagged over 0.5.

        Examples
        --------
        >>> import numpy as np, gamlsspy
        >>> counts = np.random.default_rng(0).negative_binomial(2, 0.3, 200)
        >>> table = gamlsspy.gamlss("y ~ 1", family="PO", data={"y": counts}).check()
        >>> print(table.advice["dispersion"])
        The response varies more than PO allows. Try update(family='NBI').
        """
        return check(self.fitted_model, time, groups, alpha, rng)

    def acf(self, lags: int = 20, *, time: Any = None, groups: Any = None, rng: Any = None) -> pd.DataFrame:
        """The autocorrelations of the quantile residuals. A lag counts rows, whatever the gaps in time.

        Parameters
        ----------
        lags : int
            The longest lag.
        time, groups, rng : optional
            As in `check`.

        Returns
        -------
        DataFrame
            For each ``lag``, the ``estimate``, its number of ``pairs``, and the ``bound`` within which 95% of the
            estimates from independent rows lie.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> nile = gamlsspy.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> nile.acf(2, time="year").estimate.round(2).tolist()
        [0.5, 0.39]
        """
        return autocorrelations(Sample.of(self.fitted_model, rng), time, groups, lags)

    def plot_acf(
        self, lags: int = 20, *, time: Any = None, groups: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
    ) -> Figure:
        """Draw the residuals' autocorrelations, with the limits for independent rows.

        Parameters
        ----------
        lags, time, groups, rng : optional
            As in `acf`, which gives the table behind it.
        ax, fig : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> figure = gamlsspy.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data).plot_acf(time="year")
        """
        return plots.plot_acf(self.acf(lags, time=time, groups=groups, rng=rng), ax, fig)

    def plot_pit(
        self, bins: int = 10, *, newdata: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
    ) -> Figure:
        """Draw the histogram of the probability integral transform: the fitted cdf at each response.

        It is flat if the model is right, a U if the fitted distributions are too narrow, and a hump if too wide.

        Parameters
        ----------
        bins : int
            The number of bars.
        newdata : DataFrame, optional
            Rows to judge in place of the training rows, such as those of a forecast.
        rng : int or Generator, optional
            As in `zscores`.
        ax, fig : Axes or Figure, optional
            Where to draw.

        Returns
        -------
        Figure

        References
        ----------
        Gneiting, T., Balabdaoui, F. and Raftery, A. E. (2007). Probabilistic forecasts, calibration and sharpness.
        Journal of the Royal Statistical Society B 69, 243-268.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> figure = gamlsspy.gamlss("foodexp ~ income", data=sm.datasets.engel.load_pandas().data).plot_pit()
        """
        return plots.plot_pit(self.fitted_model, bins, newdata, rng, ax, fig)

    def anova(self, type: int | str = 2) -> pd.DataFrame:
        """A Wald test of each term of each parameter. The results do not depend on the factors' contrasts.

        Parameters
        ----------
        type : {2, 3}
            Type 2 tests a term after all others but those that contain it. Type 3 tests it beside them all: averaged
            equally over the levels of the factors that it interacts with, and at zero of the numbers.

        Returns
        -------
        DataFrame
            ``parameter``, ``term``, the F ``statistic``, its ``df`` and ``df_denom``, and ``p_value``. If `use_t` is
            false the statistic is chi-square. A smooth term has the approximate test of `wald_test_terms`.

        References
        ----------
        Fox, J. and Weisberg, S. (2019). An R Companion to Applied Regression, third edition. Sage.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> fit = gamlsspy.gamlss("log(invest) ~ firm * I(year - 1945)", data=sm.datasets.grunfeld.load_pandas().data)
        >>> fit.anova(type=3).df.tolist()
        [10, 1, 10]
        """
        return anova(self.fitted_model, type)

    def icc(self, newdata: Any = None) -> pd.Series:
        """Each grouping factor's share of the variance that mu's fixed terms leave, on mu's link scale.

        Their sum is the adjusted intraclass correlation of R's performance package.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to average over. By default, the training rows.

        Returns
        -------
        Series
            By grouping factor.

        References
        ----------
        Johnson, P. C. D. (2014). Extension of Nakagawa and Schielzeth's R2 GLMM to random slopes models. Methods in
        Ecology and Evolution, 5, 944-946.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> fit = gamlsspy.gamlss("log(invest) ~ year + (1 | firm)", data=sm.datasets.grunfeld.load_pandas().data)
        >>> fit.icc().round(2).to_dict()
        {'firm': 0.96}
        """
        return explained.icc(self.fitted_model, newdata)

    def r2(self, newdata: Any = None) -> pd.Series:
        """The shares of the variance on mu's link scale that its fixed terms, and all its terms, explain.

        Parameters
        ----------
        newdata : DataFrame, optional
            The rows to average over. By default, the training rows.

        Returns
        -------
        Series
            ``marginal``, for the ordinary and smooth terms, and ``conditional``, with the random effects too.

        References
        ----------
        Nakagawa, S. and Schielzeth, H. (2013). A general and simple method for obtaining R2 from generalized linear
        mixed-effects models. Methods in Ecology and Evolution, 4, 133-142.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> fit = gamlsspy.gamlss("log(invest) ~ year + (1 | firm)", data=sm.datasets.grunfeld.load_pandas().data)
        >>> fit.r2().round(2).to_dict()
        {'marginal': 0.04, 'conditional': 0.96}
        """
        return explained.r2(self.fitted_model, newdata)

    def describe(self) -> str:
        """A paragraph on the model for a paper's methods, and then the works to cite.

        Returns
        -------
        str
            The family, each parameter's terms and link, the estimator, the data used, and the release that fitted it.

        Examples
        --------
        >>> import gamlsspy, statsmodels.api as sm
        >>> fit = gamlsspy.gamlss("foodexp ~ income", family="GA", data=sm.datasets.engel.load_pandas().data)
        >>> print(fit.describe()[:53])
        We modelled foodexp with a generalised additive model
        """
        return describe(self.fitted_model)
