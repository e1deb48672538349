"""The results' methods that draw."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..prediction.centiles import CENTILES
from ..report import plots
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FigureMethods(ResultsBase):
    def plot_fit(
        self,
        x: str | None = None,
        *,
        newdata: Any = None,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """The data along `x`, with the fitted mean and dashed lines one sigma either side. Tied points are larger.

        For a family other than the normal the dashes are the matching centiles, 16 and 84. Other covariates are held at
        typical values, or as in `at`. The table behind it is `get_distribution`.
        """
        return plots.plot_fit(self.fitted_model, x, newdata=newdata, at=at, ax=ax, fig=fig)

    def plot_predictions(self, newdata: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
        """Observed against the predicted mean, with the line on which they would agree. See `evaluate`."""
        return plots.plot_predictions(self.fitted_model, newdata, ax=ax, fig=fig)

    def plot_centiles(
        self,
        x: str | None = None,
        cent: Any = CENTILES,
        *,
        by: str | None = None,
        kind: str = "lines",
        bands: bool = False,
        newdata: Any = None,
        at: Mapping[str, Any] | None = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """Centile curves along `x`, as ``"lines"`` or a ``"fan"``, with a panel for each level of `by`.

        The legend gives the observed share at or under each centile. `bands` adds 95% confidence bands. Other
        covariates are held at typical values, or as in `at`; random effects are zero unless `by` or `at` names their
        column.
        The tables behind it are `centiles`, `centile_bands` and `centile_shares`.
        """
        return plots.plot_centiles(
            self.fitted_model, x, cent, by=by, kind=kind, bands=bands, newdata=newdata, at=at, ax=ax, fig=fig
        )

    def plot_contributions(
        self,
        newdata: Any = None,
        which: str = "mu",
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
        center : bool or "auto"
            Measure terms from the average row, and stack them on its prediction. "auto" does so where the bars
            would dwarf the differences between rows, as when an intercept and a slope on the year nearly cancel.
        max_terms : int
            Beyond this many, the terms that vary least are merged into one segment.
        max_rows : int
            Beyond this many, rows are picked evenly from the sorted order.
        """
        return plots.plot_contributions(
            self.fitted_model, newdata, which, center=center, max_terms=max_terms, max_rows=max_rows, ax=ax, fig=fig
        )

    def plot_diagnostics(
        self, xvar: Any = None, *, newdata: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
    ) -> Figure:
        """R's four panels: residuals against fitted mu and the row order or `xvar`, their density, and a Q-Q plot.

        The numbers in it are those of `residual_summary`.
        """
        return plots.plot_diagnostics(self.fitted_model, xvar, newdata=newdata, rng=rng, ax=ax, fig=fig)

    def plot_worm(
        self,
        xvar: Any = None,
        n_inter: int = 4,
        *,
        cuts: Any = None,
        newdata: Any = None,
        rng: Any = None,
        ax: Any = None,
        fig: Any = None,
    ) -> Figure:
        """A Q-Q plot with its diagonal taken off, whole or by ranges of `xvar`. The table behind it is `worm`.

        A good fit keeps about 95% of points between the dashes. A shifted, tilted, U-shaped or S-shaped worm points
        to mu, sigma, skewness or kurtosis.
        """
        return plots.plot_worm(self.fitted_model, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng, ax=ax, fig=fig)
