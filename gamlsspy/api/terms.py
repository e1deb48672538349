"""The results' methods for single terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..inference import term_tests
from ..prediction.terms import contributions as terms
from ..prediction.terms import smooths
from ..prediction.terms.smooths import SmoothFit
from ..report import plots
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TermMethods(ResultsBase):
    def smooth_table(self) -> pd.DataFrame:
        """A table of the smooth and random terms.

        Returns
        -------
        DataFrame
            One row for each term: its effective degrees of freedom, its lambda, an approximate F test that a curve is
            flat, and a random term's sd or a fractional polynomial's powers.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ pb(year)", data=sm.datasets.nile.load_pandas().data)
        >>> fit.smooth_table()[["parameter", "term"]]
                    parameter      term
        mu.pb(year)        mu  pb(year)
        """
        return term_tests.smooth_table(self.fitted_model)

    def get_smooth(self, term: str | int = 0, which: str | None = None) -> SmoothFit:
        """One smooth or random term of a parameter, as R's ``getSmo`` gives it.

        Parameters
        ----------
        term : int or str
            The term's position or label. With ``by=``, each level's curve is a term of its own.
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.

        Returns
        -------
        SmoothFit
            Its coefficients, degrees of freedom and smoothing parameters.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> nile = sm.datasets.nile.load_pandas().data
        >>> fit = gl.gamlss("volume ~ pb(year, df=3)", data=nile)
        >>> round(fit.get_smooth().edf)  # 3 beyond the straight line, and 1 for that
        4
        """
        return smooths.get_smooth(self.fitted_model, term, self._named(which))

    def contributions(self, newdata: Any = None, which: str | None = None, *, center: bool = False) -> pd.DataFrame:
        """Each term's share of a parameter's linear predictor.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        center : bool
            Measure the terms from the average training row, whose predictor then goes in ``Intercept``.

        Returns
        -------
        DataFrame
            One column for each term. Each row sums to its predictor.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.contributions({"income": [500, 1000]}).round(2)
           Intercept  log(income)
        0       0.41         5.46
        1       0.41         6.06
        """
        return terms.contributions(self.fitted_model, newdata, self._named(which), center=center)

    def term_effects(
        self, which: str | None = None, newdata: Any = None, *, alpha: float = 0.05, exponentiate: bool = False
    ) -> dict[str, pd.DataFrame]:
        """Each term's effect on the link scale, measured from its training average, with a pointwise band.

        For a numeric ``by=`` the effect is the varying coefficient. A surface's table is a grid over its first two
        variables.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        newdata : DataFrame or dict, optional
            The rows whose ranges the tables cover. By default, the training rows.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        exponentiate : bool
            Give ratios under a log link, and odds ratios under a logit link.

        Returns
        -------
        dict of DataFrame
            A table for each term. It has the term's variables, the first being the one to plot along, and then
            ``effect``, ``se``, ``lower`` and ``upper``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ pb(year)", data=sm.datasets.nile.load_pandas().data)
        >>> list(fit.term_effects()["pb(year)"])
        ['year', 'effect', 'se', 'lower', 'upper']
        """
        return terms.term_effects(
            self.fitted_model, self._named(which), newdata, alpha=alpha, exponentiate=exponentiate
        )

    def partial_residuals(self, which: str | None = None, newdata: Any = None) -> pd.DataFrame:
        """Each term's centred effect plus the working residual, on the link scale.

        The working residual is a row's score over its information. Points that stray from a term's curve suggest
        another shape.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.

        Returns
        -------
        DataFrame
            One column for each term.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ pb(year)", data=sm.datasets.nile.load_pandas().data)
        >>> fit.partial_residuals().shape
        (100, 1)
        """
        return terms.partial_residuals(self.fitted_model, self._named(which), newdata)

    def plot_terms(
        self,
        which: str | None = None,
        terms: str | Sequence[str] | None = None,
        *,
        rug: bool = True,
        partial_residuals: bool = False,
        alpha: float = 0.05,
        exponentiate: bool = False,
        newdata: Any = None,
        polygons: Mapping[Any, Any] | None = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """A panel for each term of a parameter: its effect, with a confidence band.

        A surface is drawn as contours, with dashed lines for its standard error, and is blank far from the data. Levels
        are points with intervals. The tables behind it are `term_effects`.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        terms : str or list of str, optional
            The terms to draw. By default, all.
        rug : bool
            Whether to mark the rows' values along the axis.
        partial_residuals : bool
            Whether to add the points of `partial_residuals`.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        exponentiate : bool
            Show ratios, on a log axis, for a parameter with a log or logit link.
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        polygons : dict, optional
            For a map whose term has none: the rows of x and y that outline each region.
        ax : Axes or array of Axes, optional
            One axes for each panel, or one to divide. By default, a new figure is made.
        fig : Figure, optional
            A figure or subfigure to draw in, in place of `ax`.

        Returns
        -------
        Figure

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ pb(year)", data=sm.datasets.nile.load_pandas().data)
        >>> figure = fit.plot_terms(partial_residuals=True)
        """
        return plots.plot_terms(
            self.fitted_model,
            which,
            terms,
            rug=rug,
            partial_residuals=partial_residuals,
            alpha=alpha,
            exponentiate=exponentiate,
            newdata=newdata,
            polygons=polygons,
            ax=ax,
            fig=fig,
        )
