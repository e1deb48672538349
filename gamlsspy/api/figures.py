"""The results' methods that draw, and the tables that serve only them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..diagnostics.calibration import calibration
from ..diagnostics.frequencies import frequencies
from ..diagnostics.repeated_worms import repeated_worms
from ..prediction.charts.along import Along
from ..prediction.charts.centile_curves import centile_curves
from ..prediction.data import PredictionData
from ..prediction.seen import Seen
from ..report import plots
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FigureMethods(ResultsBase):
    def plot_fit(
        self,
        x: str | None = None,
        *,
        by: str | None = None,
        points: bool = True,
        newdata: Any = None,
        at: Mapping[str, Any] | None = None,
        random: bool | str = True,
        xlim: Any = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """The data along `x`, with the fitted mean and dashed lines one sigma either side. Tied points are larger.

        For a family other than the normal the dashes are the matching centiles, 16 and 84. A categorical response gets
        a curve for each category's probability. The numbers behind it are `get_distribution` on the rows of
        `centile_curves`.

        Parameters
        ----------
        x : str, optional
            The column to draw along. By default, the model's first covariate with many values.
        by : str, optional
            A column whose levels each get a panel.
        points : bool
            Whether to show the observations.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        at, random, xlim : optional
            The other covariates' values, the treatment of random effects and the range of `x`, as in `plot_centiles`.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_fit("income")
        """
        return plots.plot_fit(Along(self.fitted_model, newdata, x, by, at, random, xlim), points=points, ax=ax, fig=fig)

    def plot_predictions(self, newdata: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
        """Observed against the predicted mean, with the line on which they would agree. See `evaluate`.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_predictions()
        """
        return plots.plot_predictions(self.fitted_model, newdata, ax=ax, fig=fig)

    def plot_centiles(
        self,
        x: str | None = None,
        cent: Any = None,
        *,
        sd: Any = None,
        by: str | None = None,
        overlay: bool = False,
        kind: str = "lines",
        bands: bool = False,
        points: bool = True,
        shares: bool | None = None,
        newdata: Any = None,
        at: Mapping[str, Any] | None = None,
        random: bool | str = True,
        xlim: Any = None,
        color: Any = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """Centile curves along `x`, labelled at their ends. The table behind it is `centile_curves`.

        A covariate that moves with `x`, as height does with age, follows its median along `x`. Others are held at
        typical values. The title says which.

        Parameters
        ----------
        x : str, optional
            A column of numbers, dates, durations or levels. By default, the model's first covariate with many values.
        cent : list of float, optional
            Percentages. By default R's nine, from 0.4 to 99.6, or 10, 50 and 90 where groups are overlaid.
        sd : list of float or True, optional
            Lines at these z-scores in place of `cent`. True means -3 to 3.
        by : str, optional
            A column whose levels each get a panel.
        overlay : bool
            Put the levels of `by` on one axes, each in its own colour and dashes. A single `ax` does so too.
        kind : {"lines", "fan"}
            A fan shades the room between matching centiles.
        bands : bool
            Shade pointwise 95% confidence bands.
        points : bool
            Show the observations.
        shares : bool, optional
            Quote the share of the observations at or under each curve as drawn. By default this is done where the
            points of one group are shown.
        newdata : DataFrame, optional
            The observations to show, in place of the training rows. It need not have the response.
        at : dict, optional
            Values at which to hold covariates. Naming a factor's level also keeps only that level's points.
        random : bool or "marginal"
            By default the points of one level of a random effect get that level's curves, and those of several get
            curves integrated over the effects. "marginal" always integrates, and False sets the effects to zero.
        xlim : pair, optional
            The range of `x` for the curves, the points and the shares.
        color : colour or list, optional
            The curves' colour, or one for each level of `by`.
        ax, fig : Axes, array of Axes, or Figure, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_centiles("income", [5, 25, 50, 75, 95], kind="fan")
        """
        along = Along(self.fitted_model, newdata, x, by, at, random, xlim)
        style: dict[str, Any] = {"overlay": overlay, "kind": kind, "points": points, "shares": shares, "color": color}
        return plots.plot_centiles(along, cent, sd, bands=bands, ax=ax, fig=fig, **style)

    def centile_curves(
        self,
        x: str | None = None,
        cent: Any = None,
        *,
        sd: Any = None,
        by: str | None = None,
        bands: bool = False,
        newdata: Any = None,
        at: Mapping[str, Any] | None = None,
        random: bool | str = True,
        xlim: Any = None,
    ) -> pd.DataFrame:
        """The curves of `plot_centiles` as a table, with one row for each point of each curve.

        Parameters
        ----------
        x : str, optional
            The column that the curves run along. By default, the model's first covariate with many values.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        sd : list of float, optional
            Z-scores, such as ``[-2, 0, 2]``, to give a chart's SD lines in place of centiles.
        by : str, optional
            A column whose levels each get their own curves.
        bands : bool
            Whether to add pointwise 95% confidence bands.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        at, random, xlim : optional
            The other covariates' values, the treatment of random effects and the range of `x`, as in `plot_centiles`.

        Returns
        -------
        DataFrame
            `x` and the other covariates there; ``centile`` or ``sd``; the ``estimate``, with ``lower`` and ``upper`` if
            `bands`; and ``share_under``, the percentage of the group's observations at or under the curve. A binomial
            response is a share of its trials.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> list(fit.centile_curves("income", [10, 90]))
        ['income', 'centile', 'estimate', 'share_under']
        """
        return centile_curves(Along(self.fitted_model, newdata, x, by, at, random, xlim), cent, sd, bands)

    def frequencies(self, newdata: Any = None, bins: Any = None) -> pd.DataFrame:
        """The observed and the expected number of responses in each bin.

        The expected number sums each row's fitted probability. Open bins at the ends hold the tails, and an atom, such
        as an exact zero, has a row with equal ends. Censored rows are spread over their intervals as the fit says.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        bins : int or list of float, optional
            The number of bins, or their edges. By default a count gets a bin for each value, up to 60 of them.

        Returns
        -------
        DataFrame
            One row for each bin, which runs from above ``lower`` up to ``upper``, with ``observed`` and ``expected``.
            The column ``censored`` tells how much of ``observed`` comes from censored rows.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> counts = {"y": np.random.default_rng(0).poisson(2, 200)}
        >>> fit = gl.gamlss("y ~ 1", family="PO", data=counts)
        >>> fit.frequencies()[["observed", "expected"]].head(3).round()  # the counts 0, 1 and 2
           observed  expected
        0      23.0      23.0
        1      51.0      50.0
        2      57.0      54.0
        """
        return frequencies(Seen.of(PredictionData(self.fitted_model, newdata)), bins)

    def plot_histogram(self, newdata: Any = None, bins: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
        """The response's histogram under its fitted density, averaged over the rows, as in R's ``histDist``.

        Counts and atoms get a dot at their fitted probability. The table behind it is `frequencies`.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        bins : int or list of float, optional
            The number of bins, or their edges. By default a count gets a bin for each value, up to 60 of them.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_histogram(bins=20)
        """
        return plots.plot_histogram(self.fitted_model, newdata, bins, ax=ax, fig=fig)

    def plot_rootogram(self, newdata: Any = None, bins: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
        """Tukey's hanging rootogram: observed frequencies hang from the expected ones, both as square roots.

        A bar that passes below zero holds more responses than the model expects, and one that stops short fewer.
        The table behind it is `frequencies`.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        bins : int or list of float, optional
            The number of bins, or their edges. By default a count gets a bin for each value, up to 60 of them.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        References
        ----------
        Kleiber, C. and Zeileis, A. (2016). Visualizing count data regressions using rootograms. The American
        Statistician 70, 296-303.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> counts = {"y": np.random.default_rng(0).poisson(2, 200)}
        >>> fit = gl.gamlss("y ~ 1", family="PO", data=counts)
        >>> figure = fit.plot_rootogram()
        """
        return plots.plot_rootogram(self.fitted_model, newdata, bins, ax=ax, fig=fig)

    def calibration(
        self, xvar: Any = None, bins: int = 10, *, threshold: float | None = None, newdata: Any = None
    ) -> pd.DataFrame:
        """The predicted and the observed mean response, in groups of rows with similar predictions.

        Parameters
        ----------
        xvar : str or array, optional
            Group by ranges or levels of this covariate, whose median is the column ``x``, and not by the prediction.
        bins : int
            The number of groups, which are of about equal size.
        threshold : float, optional
            Check the share of responses at or under this value instead of their mean: 0 checks the zeros of a count.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.

        Returns
        -------
        DataFrame
            Each group's size ``n``, and its ``predicted`` and ``observed`` mean. ``lower`` and ``upper`` bound the
            range in which 95% of observed means fall if the model is right, by the normal approximation. For a binomial
            family the means are shares of the trials.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.calibration(bins=3)[["predicted", "observed"]].round()
           predicted  observed
        0      388.0     388.0
        1      573.0     580.0
        2      923.0     905.0
        """
        return calibration(PredictionData(self.fitted_model, newdata), xvar, bins, threshold)

    def plot_calibration(
        self,
        xvar: Any = None,
        bins: int = 10,
        *,
        threshold: float | None = None,
        newdata: Any = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """Binned observed means against their predictions, or both along `xvar`. The table behind it is `calibration`.

        It shows the fit of counts and binary responses, whose single points say little.

        Parameters
        ----------
        xvar : str or array, optional
            Group and draw the rows along this covariate, and not along the prediction.
        bins : int
            The number of groups, which are of about equal size.
        threshold : float, optional
            Check the share of responses at or under this value instead of their mean: 0 checks the zeros of a count.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_calibration(bins=5)
        """
        return plots.plot_calibration(self.fitted_model, xvar, bins, threshold, newdata, ax=ax, fig=fig)

    def plot_contributions(
        self,
        newdata: Any = None,
        which: str | None = None,
        *,
        center: bool | str = "auto",
        max_terms: int = 9,
        max_rows: int = 200,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """One stacked bar a row, sorted by prediction: positive terms above the axis and negative ones below.

        A line joins the predictions. Where the response is comparable with the parameter, dots mark it on the same link
        scale. The table behind it is `contributions`.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        which : str, optional
            The parameter: by default mu, or the first if the family has no mu.
        center : bool or "auto"
            Measure terms from the average row, and stack them on its prediction. "auto" does so where the bars
            would dwarf the differences between rows, as when an intercept and a slope on the year nearly cancel.
        max_terms : int
            Beyond this many, the terms that vary least are merged into one segment.
        max_rows : int
            Beyond this many, rows are picked evenly from the sorted order.
        ax : Axes, optional
            The axes to draw on. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_contributions(max_rows=20)
        """
        return plots.plot_contributions(
            self.fitted_model, newdata, which, center=center, max_terms=max_terms, max_rows=max_rows, ax=ax, fig=fig
        )

    def plot_diagnostics(
        self, xvar: Any = None, *, newdata: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
    ) -> Figure:
        """R's four panels: residuals against fitted mu and the row order or `xvar`, their density, and a Q-Q plot.

        The numbers in it are those of `residual_summary`.

        Parameters
        ----------
        xvar : str or array, optional
            A covariate for the second panel, in place of the row order.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.
        ax : Axes or array of Axes, optional
            Four axes to draw on, or one to divide. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_diagnostics("income")
        """
        return plots.plot_diagnostics(self.fitted_model, xvar, newdata=newdata, rng=rng, ax=ax, fig=fig)

    def plot_worm(
        self,
        xvar: Any = None,
        n_inter: int = 4,
        *,
        cuts: Any = None,
        repeats: int = 1,
        newdata: Any = None,
        rng: Any = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """A Q-Q plot with its diagonal taken off, whole or by ranges of `xvar`. The table behind it is `worm`.

        A good fit keeps about 95% of points between the dashes. A shifted, tilted, U-shaped or S-shaped worm points to
        mu, sigma, skewness or kurtosis. All panels have one scale.

        Parameters
        ----------
        xvar : str or array, optional
            A covariate, each range of which gets a panel. By default there is one panel.
        n_inter : int
            The number of groups of `xvar`.
        cuts : list of float, optional
            The upper ends of the groups, in place of `n_inter`.
        repeats : int
            The residuals of counts, atoms and censored rows are randomised. This draws so many worms in grey, under
            their average, as R's ``rqres.plot`` does. The table behind those is `repeated_worms`.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.
        ax : Axes or array of Axes, optional
            One axes for each panel, or one to divide. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        References
        ----------
        van Buuren, S. and Fredriks, M. (2001). Worm plot: a simple diagnostic device for modelling growth reference
        curves. Statistics in Medicine 20, 1259-1277.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> figure = fit.plot_worm("income", n_inter=2)
        """
        return plots.plot_worm(
            self.fitted_model, xvar, n_inter, cuts=cuts, repeats=repeats, newdata=newdata, rng=rng, ax=ax, fig=fig
        )

    def repeated_worms(
        self,
        xvar: Any = None,
        n_inter: int = 4,
        *,
        cuts: Any = None,
        repeats: int = 20,
        newdata: Any = None,
        rng: Any = None,
    ) -> pd.DataFrame:
        """The table of `worm` for several draws of the randomised residuals.

        Parameters
        ----------
        xvar : str or array, optional
            A covariate, whose range is cut into groups of about equal size.
        n_inter : int
            The number of groups of `xvar`.
        cuts : list of float, optional
            The upper ends of the groups, in place of `n_inter`.
        repeats : int
            The number of draws.
        newdata : DataFrame or dict, optional
            The observations to use, in place of the training rows.
        rng : int or Generator, optional
            Draws the randomised residuals of counts and censored rows afresh. By default they are the same on every
            run.

        Returns
        -------
        DataFrame
            The columns of `worm`, and the number of the draw in ``repeat``.

        Examples
        --------
        >>> import gamlsspy as gl, numpy as np
        >>> counts = {"y": np.random.default_rng(0).poisson(2, 200)}
        >>> fit = gl.gamlss("y ~ 1", family="PO", data=counts)
        >>> fit.repeated_worms(repeats=3)["repeat"].nunique()
        3
        """
        return repeated_worms(self.fitted_model, repeats, xvar, n_inter, cuts, newdata, rng)
