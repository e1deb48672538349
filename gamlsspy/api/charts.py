"""The results' methods for centiles, z-scores and checks on the residuals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..diagnostics import residuals
from ..inference import bands
from ..prediction.charts import centiles, lms
from ..prediction.charts.centiles import CENTILES
from .base import ResultsBase

_TABLED = (3, 50, 97)


class ChartMethods(ResultsBase):
    @property
    def resid(self) -> pd.Series:
        """Normalised quantile residuals; see `zscores`. With ``correlation=``, each is given the rows before it."""
        return residuals.by_row(self.fitted_model)

    def centiles(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        *,
        sd: Any = None,
        random: bool | str = True,
        bd: Any = None,
        given: Any = None,
        uncertainty: bool = False,
    ) -> pd.DataFrame:
        """The fitted centiles of each row: the values that given percentages of responses lie under.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        sd : list of float, optional
            Z-scores, such as ``[-2, 0, 2]``, to give a chart's SD lines in place of centiles.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when `newdata` lacks the response.
        given : DataFrame or dict, optional
            Rows with their responses, such as earlier visits. Each new row is then conditional on those of its group.
            Without them it has its marginal distribution.
        uncertainty : bool
            Whether to allow for the estimation of the model; see `get_distribution`.

        Returns
        -------
        DataFrame
            One row for each row of the data, and one column for each centile.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.centiles({"income": [500, 1000]}, cent=[10, 50, 90]).round()
              10     50     90
        0  302.0  350.0  402.0
        1  535.0  641.0  761.0
        """
        cent = centiles.choose_lines(cent, CENTILES, sd)
        return centiles.centiles(
            self.fitted_model, newdata, cent, random=random, bd=bd, given=given, uncertainty=uncertainty
        )

    def centile_bands(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        alpha: float = 0.05,
        *,
        random: bool | str = True,
        bd: Any = None,
        method: str = "region",
        simultaneous: bool = False,
        n_sim: int = 1000,
        rng: Any = 0,
    ) -> pd.DataFrame:
        """Centiles with confidence bands.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when `newdata` lacks the response.
        method : {"region", "delta", "profile"}
            By default a band is the range of the centile over the parameters' confidence region, which leans as the
            likelihood does. "delta" goes by the standard error alone, but is the default method for counts, and takes
            `n_sim` draws from that region for a family with atoms. "profile" searches the likelihood itself for each
            end, which is slower and needs the training rows.
        simultaneous : bool
            Widen the bands so that each centile's band holds on all the rows at once.
        n_sim : int
            The number of draws, where a band needs them.
        rng : int or Generator
            The seed of those draws.

        Returns
        -------
        DataFrame
            Its columns have two levels: ``"estimate"``, ``"lower"`` or ``"upper"``, and then the centile. So
            ``bands["lower"]`` is shaped like the table of `centiles`.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> bands = fit.centile_bands({"income": [500, 1000]}, cent=[90])
        >>> (bands["upper"] > bands["lower"])[90].tolist()
        [True, True]
        """
        options = {"method": method, "simultaneous": simultaneous, "random": random, "bd": bd}
        return bands.centile_bands(self.fitted_model, newdata, cent, alpha, n_sim=n_sim, rng=rng, **options)

    def centile_shares(self, newdata: Any = None, cent: Any = CENTILES, by: str | None = None) -> pd.DataFrame:
        """The percentage of observations that lie at or under each of their own centiles.

        If the model is right, each share is close to its centile.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        by : str, optional
            A column whose levels each get a row.

        Returns
        -------
        DataFrame
            One column for each centile.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.centile_shares(cent=[10, 50, 90]).round()
               10    50    90
        all  12.0  46.0  90.0
        """
        return centiles.centile_shares(self.fitted_model, newdata, cent, by)

    def zscores(
        self,
        newdata: Any = None,
        *,
        random: bool | str = True,
        rng: Any = None,
        ties: str = "random",
        given: Any = None,
        uncertainty: bool = False,
    ) -> pd.Series:
        """The normal quantile of each response's fitted cdf: standard normal if the model is right.

        Parameters
        ----------
        newdata, random
            As in `predict`.
        rng : int or Generator, optional
            Draws the random positions afresh. By default they are fixed by each row's index label and values.
        ties : {"random", "mid", "upper"}
            Where a count or an atom sits within its own probability, and a censored response within its interval.
            Only "random" gives standard normal scores. "mid" and "upper", which is P(Y <= y), give equal responses
            equal scores, as a report on one person needs.
        given : DataFrame or dict, optional
            Rows with their responses, such as earlier visits. Each new row is then conditional on those of its group.
            Without them it has its marginal distribution.
        uncertainty : bool
            Allow for the estimation of the model; see `get_distribution`.

        Returns
        -------
        Series
            One score for each row.

        References
        ----------
        Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational and Graphical
        Statistics 5, 236-244.

        Examples
        --------
        >>> from gamlsspy import gamlss
        >>> fit = gamlss("y ~ 1", family="PO", data={"y": [0, 1, 2, 5]})
        >>> fit.zscores({"y": [2, 2]}, ties="mid").round(2).tolist()
        [0.1, 0.1]
        """
        return centiles.zscores(
            self.fitted_model, newdata, random=random, rng=rng, ties=ties, given=given, uncertainty=uncertainty
        )

    def lms_table(
        self, newdata: Any = None, cent: Sequence[float] = _TABLED, *, sd: Any = None, random: bool | str = True
    ) -> pd.DataFrame:
        """A reference chart as a table of L, M, S and centiles, ready for ``to_csv``. It is for the Box-Cox families.

        The letters give the centiles by Cole's formula, ``M (1 + L S z)^(1 / L)``. Where the family's truncation or a
        random effect matters, they are adjusted until they do, and the table is refused if none will.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows of the table. By default, 101 even steps of the model's one covariate.
        cent : list of float
            The centiles to print, as percentages.
        sd : list of float, optional
            Z-scores to print in place of centiles. ``[-2, 0, 2]`` gives the columns SD2neg, SD0 and SD2.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            The covariates, L (nu), M (mu), S (sigma), any T (tau), and centiles such as P50.

        References
        ----------
        Cole, T. J. and Green, P. J. (1992). Smoothing reference centile curves: the LMS method and penalized
        likelihood. Statistics in Medicine 11, 1305-1319.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", family="BCCGo", data=engel)
        >>> list(fit.lms_table({"income": [500, 1000]}))
        ['income', 'L', 'M', 'S', 'P3', 'P50', 'P97']
        """
        return lms.lms_table(self.fitted_model, newdata, centiles.choose_lines(cent, _TABLED, sd), random=random)

    def residual_summary(self, newdata: Any = None, *, rng: Any = None) -> pd.Series:
        """Five numbers that say whether the quantile residuals look standard normal.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.

        Returns
        -------
        Series
            Their mean, variance, skewness, kurtosis and Filliben correlation: ideally 0, 1, 0, 3 and 1.

        References
        ----------
        Filliben, J. J. (1975). The probability plot correlation coefficient test for normality. Technometrics 17,
        111-117.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.residual_summary().round(2).iloc[1:].to_dict()
        {'variance': 1.0, 'skewness': -0.25, 'kurtosis': 2.5, 'filliben': 0.99}
        """
        return residuals.residual_summary(self.fitted_model, newdata, rng=rng)

    def worm(
        self, xvar: Any = None, n_inter: int = 4, *, cuts: Any = None, newdata: Any = None, rng: Any = None
    ) -> pd.DataFrame:
        """The points of a worm plot: a Q-Q plot of the residuals with its diagonal taken off.

        Parameters
        ----------
        xvar : str or array, optional
            A covariate, each range of which gets a worm. By default there is one worm.
        n_inter : int
            The number of groups of `xvar`.
        cuts : list of float, optional
            The upper ends of the groups, in place of `n_inter`.
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.

        Returns
        -------
        DataFrame
            The ``group``, the normal ``quantile``, the residual's ``deviation`` from it, the pointwise 95% ``bound``,
            and a fitted ``cubic``. ``attrs["coefficients"]`` has each group's cubic, from the constant up.

        References
        ----------
        van Buuren, S. and Fredriks, M. (2001). Worm plot: a simple diagnostic device for modelling growth reference
        curves. Statistics in Medicine 20, 1259-1277.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.worm("income", n_inter=2)["group"].nunique()
        2
        """
        return residuals.worm(self.fitted_model, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng)

    def q_stats(
        self, xvar: Any = None, n_inter: int = 10, *, cuts: Any = None, newdata: Any = None, rng: Any = None
    ) -> pd.DataFrame:
        """Q statistics: tests of the residuals' first four moments within ranges of a covariate.

        Parameters
        ----------
        xvar : str or array, optional
            The covariate. By default, the order of the rows.
        n_inter : int
            The number of groups of `xvar`.
        cuts : list of float, optional
            The upper ends of the groups, in place of `n_inter`.
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.

        Returns
        -------
        DataFrame
            Z1 to Z4 test the residuals' mean, variance, skewness and kurtosis in each range. Values beyond 2 point to
            mu, sigma, nu and tau. The last three rows are the sums of squares, their degrees of freedom and their
            p-values.

        References
        ----------
        Royston, P. and Wright, E. M. (2000). Goodness-of-fit statistics for age-specific reference intervals.
        Statistics in Medicine 19, 2943-2962.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.q_stats("income", n_inter=5)["Z1"].iloc[:5].round(1).tolist()
        [-0.1, -0.9, 1.2, 0.7, -0.9]
        """
        return residuals.q_stats(self.fitted_model, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng)
