"""The results' methods for marginal effects, curves and cohorts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..inference import curves, margins
from ..inference.margeff import margeff
from ..inference.margins import MarginalMeans
from ..prediction.harmonise import harmonise
from ..report.margins import PrintableMargins
from .base import ResultsBase


class EffectMethods(ResultsBase):
    def marginal_effects(
        self,
        variables: Any = None,
        which: Any = "mean",
        by: Any = None,
        at: Any = None,
        *,
        newdata: Any = None,
        method: str = "dydx",
        weights: Any = None,
        random: bool | str = "marginal",
        bd: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """How much a quantity changes with each covariate, averaged over the rows, in the quantity's own units.

        A number gets its average slope. A factor gets a contrast of each level with the first: every row is predicted
        at both. A number that the formula cuts into classes gets a contrast of each with the first.

        Parameters
        ----------
        variables : str, list or dict, optional
            By default, all that act on the quantity. ``{"age": [40, 60]}`` asks for the contrast of those values.
        which : str, number or function
            A parameter, ``"mean"``, ``"sd"``, ``"variance"``, ``"median"``, a centile such as ``90`` or ``"P0.4"``,
            or a function of the rows' distribution, such as ``lambda d: d.sf(30)``.
        by : str or list, optional
            Columns that split the rows into groups, each with its own effects.
        at : dict, "mean" or "median", optional
            Values to give every row first, such as ``{"age": [20, 40]}``; or the centre of every numeric covariate.
        newdata, weights : optional
            The rows to average over and their weights. By default they are those of the fit.
        method : {"dydx", "eyex", "eydx", "dyex"}
            Slopes, elasticities or semi-elasticities, as in statsmodels.
        random : "marginal", True or False
            By default the effects are on the population, with random effects integrated over. True uses each row's own
            level, and False sets the random effects to zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when the rows lack the response.
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            ``term``, ``contrast``, the columns of `at` and `by`, ``estimate``, ``std_error``, ``statistic``,
            ``p_value``, ``conf_low`` and ``conf_high``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.marginal_effects(which="sd")[["term", "estimate"]].round(2)
             term  estimate
        0  income       0.1
        """
        options = {"newdata": newdata, "weights": weights, "random": random, "bd": bd}
        return margins.marginal_effects(
            self.fitted_model, variables, which, by, at, method=method, alpha=alpha, **options
        )

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Mapping[str, Any] | None = None,
        dummy: bool = False,
        count: bool = False,
        *,
        which: Any = "mean",
    ) -> PrintableMargins:
        """`marginal_effects` with statsmodels' arguments and result.

        Effects are by covariate, so ``x + I(x^2)`` has one, and a factor always gets contrasts.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero"}
            Average the effects over the rows, or take them at these values of the covariates.
        method : {"dydx", "eyex", "eydx", "dyex"}
            Slopes, elasticities or semi-elasticities.
        atexog : dict, optional
            Values to give every row first, by column name.
        dummy : bool
            Give a contrast of 1 with 0, in place of a slope, to numbers that are always 0 or 1.
        count : bool
            It must be False. For the change between two counts, use ``marginal_effects({"x": [2, 3]})``.
        which : str, number or function
            The quantity, as in `marginal_effects`. By default, the response's mean.

        Returns
        -------
        PrintableMargins
            It has ``margeff``, ``margeff_se``, ``summary()`` and so on.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_margeff(method="eyex").margeff.round(2)
        array([0.88])
        """
        return PrintableMargins(*margeff(self.fitted_model, at, method, atexog, dummy, count, which), method)

    def marginal_means(
        self,
        by: Any,
        which: Any = "mean",
        at: Any = None,
        *,
        newdata: Any = None,
        weights: Any = None,
        contrast: str = "difference",
        adjust: str = "holm",
        random: bool | str = "marginal",
        bd: Any = None,
        alpha: float = 0.05,
    ) -> MarginalMeans:
        """The average prediction with every row put at each level of `by` in turn, so that all else is equal.

        Parameters
        ----------
        by : str or list
            The factor or factors whose levels are compared.
        which : str, number or function
            The quantity, as in `marginal_effects`. By default, the response's mean.
        at : dict, optional
            Values to give every row first, such as ``{"age": [20, 40]}``. Each combination gets its own means.
        newdata : DataFrame or dict, optional
            The rows to average over. By default, the training rows.
        weights : str, array or "equal", optional
            ``"equal"`` gives the default of R's emmeans: each level of the other factors counts equally, and numbers
            are at their means.
        contrast : {"difference", "ratio", "odds_ratio"}
            How ``contrasts`` compares two means. Ratios are tested, and get their intervals, on the log scale.
        adjust : str
            How their ``p_adjusted`` allows for their number. A method of statsmodels' ``multipletests`` allows for all
            of them. ``"tukey"`` allows for those within each setting of `at`, and also widens the intervals, as in
            emmeans. ``"none"`` makes no allowance.
        random : "marginal", True or False
            By default the answer is for the population, with random effects integrated over. True uses each row's own
            level, and False sets the effects to zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when the rows lack the response.
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            The columns of `at` and `by`, ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``. Its attribute
            ``contrasts`` is the table of pairwise comparisons.

        References
        ----------
        Searle, S. R., Speed, F. M. and Milliken, G. A. (1980). Population marginal means in the linear model: an
        alternative to least squares means. The American Statistician 34, 216-221.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> trial = {"dose": ["a", "a", "b", "b", "c", "c"], "y": [1, 3, 4, 8, 9, 11]}
        >>> fit = gl.gamlss("y ~ dose", family="PO", data=trial)
        >>> means = fit.marginal_means("dose", contrast="ratio")
        >>> means["estimate"].round(2).tolist(), means.contrasts["estimate"].round(2).tolist()
        ([2.0, 6.0, 10.0], [3.0, 5.0, 1.67])
        """
        options = {"newdata": newdata, "weights": weights, "random": random, "bd": bd}
        return margins.marginal_means(
            self.fitted_model, by, which, at, contrast=contrast, adjust=adjust, alpha=alpha, **options
        )

    def curve(
        self,
        x: str,
        which: Any = "mean",
        at: Mapping[str, Any] | None = None,
        *,
        derivative: int = 0,
        over: Any = None,
        simultaneous: bool = False,
        points: int = 101,
        newdata: Any = None,
        weights: Any = None,
        random: bool | str = "marginal",
        bd: Any = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """A quantity along one covariate, or its velocity or acceleration, with a confidence band.

        Parameters
        ----------
        x : str
            A numeric or date column. It takes `points` even steps over its range, unless `at` gives its values.
        which : str, number or function
            The quantity, as in `marginal_effects`. By default, the response's mean.
        at : dict, optional
            Values of other covariates; each combination gets a curve. The rest are at their median or commonest value.
        derivative : {0, 1, 2}
            Derivatives are for a unit of `x`, or a day if it is a date.
        over : str or list, optional
            Covariates to average the curve over, as they are distributed in the rows.
        simultaneous : bool
            Widen the band so that it holds at every row of the table at once.
        points : int
            The number of steps along `x`.
        newdata : DataFrame or dict, optional
            The rows to average over. By default, the training rows.
        weights : column name or array, optional
            The weights of those rows. By default, those of the fit.
        random : "marginal", True or False
            By default the answer is for the population, with random effects integrated over. True uses each row's own
            level, and False sets the effects to zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when the rows lack the response.
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            The covariates, ``estimate``, ``std_error``, ``conf_low`` and ``conf_high``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.curve("income", "median", at={"income": [500, 1000]}, derivative=1)["estimate"].round(2).tolist()
        [0.61, 0.56]
        """
        options = {"over": over, "points": points, "newdata": newdata, "weights": weights, "random": random, "bd": bd}
        return curves.curve(
            self.fitted_model, x, which, at, derivative=derivative, simultaneous=simultaneous, alpha=alpha, **options
        )

    def peak(
        self,
        x: str,
        which: Any = "mean",
        at: Mapping[str, Any] | None = None,
        *,
        derivative: int = 0,
        lowest: bool = False,
        over: Any = None,
        points: int = 301,
        newdata: Any = None,
        weights: Any = None,
        random: bool | str = "marginal",
        bd: Any = None,
        alpha: float = 0.05,
        rng: Any = 0,
    ) -> pd.DataFrame:
        """Where along a covariate each `curve` is greatest, such as the age at peak velocity.

        Parameters
        ----------
        x : str
            A numeric or date column.
        which : str, number or function
            The quantity, as in `marginal_effects`. By default, the response's mean.
        at : dict, optional
            Values of other covariates; each combination gets a peak. To search a part of the range of `x`, give its
            points here.
        derivative : {0, 1, 2}
            Search the curve itself, its velocity or its acceleration.
        lowest : bool
            Find where the curve is least instead.
        over : str or list, optional
            Covariates to average the curve over, as they are distributed in the rows.
        points : int
            The number of steps along `x`.
        newdata : DataFrame or dict, optional
            The rows to average over. By default, the training rows.
        weights : column name or array, optional
            The weights of those rows. By default, those of the fit.
        random : "marginal", True or False
            By default the answer is for the population, with random effects integrated over. True uses each row's own
            level, and False sets the effects to zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when the rows lack the response.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        rng : int or Generator
            The seed of the 4,000 plausible curves from which the interval comes.

        Returns
        -------
        DataFrame
            One row for each curve. ``estimate`` is the place, with its interval, and ``height`` is the curve there.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> x = np.linspace(0, 10, 100)
        >>> hill = {"x": x, "y": np.random.default_rng(0).normal(-((x - 4) ** 2), 1)}
        >>> gl.gamlss("y ~ poly(x, 2)", data=hill).peak("x")["estimate"].round().tolist()
        [4.0]
        """
        options = {"over": over, "points": points, "newdata": newdata, "weights": weights, "random": random, "bd": bd}
        return curves.peak(
            self.fitted_model, x, which, at, derivative=derivative, lowest=lowest, alpha=alpha, rng=rng, **options
        )

    def harmonise(self, data: Any, site: str, *, reference: Any = None, rng: Any = None) -> pd.Series:
        """Each response moved to the same centile of the average site, with its other covariates as they are.

        The average site has random effects of zero. For a fixed factor it has each predictor's plain mean over the
        levels.

        Parameters
        ----------
        data : DataFrame or None
            The rows, with their responses. None means the training rows.
        site : str
            The column of sites, scanners or batches. A site that is new must first be given to `adapt`.
        reference : optional
            A site to move to, in place of the average one.
        rng : int or Generator, optional
            For counts, as in `zscores`.

        Returns
        -------
        Series
            On the scale of the formula's left side, and NaN where the response is censored.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> scans = {"site": ["a", "a", "b", "b"], "y": [1, 3, 11, 13]}
        >>> gl.gamlss("y ~ site", data=scans).harmonise(scans, "site").round(2).tolist()
        [6.0, 8.0, 6.0, 8.0]
        """
        return harmonise(self.fitted_model, data, site, reference, rng)
