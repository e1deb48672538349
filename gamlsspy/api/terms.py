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
        """Every smooth and random term: edf, lambda, an approximate F test that a curve is flat, and sd or powers."""
        return term_tests.smooth_table(self.fitted_model)

    def get_smooth(self, term: str | int = 0, which: str | None = None) -> SmoothFit:
        """A smooth or random term of a parameter, by position or label. With ``by=``, each level's curve is one."""
        return smooths.get_smooth(self.fitted_model, term, self._named(which))

    def contributions(self, newdata: Any = None, which: str | None = None, *, center: bool = False) -> pd.DataFrame:
        """Each term's share of a parameter's linear predictor: one column a term, rows summing to the predictor.

        With `center`, terms are measured from the average training row, whose predictor goes in ``Intercept``.
        """
        return terms.contributions(self.fitted_model, newdata, self._named(which), center=center)

    def term_effects(
        self, which: str | None = None, newdata: Any = None, *, alpha: float = 0.05, exponentiate: bool = False
    ) -> dict[str, pd.DataFrame]:
        """Each term's effect on the link scale, measured from its training average, with a pointwise band.

        A table has the term's variables, the first being the one to plot along, then ``effect``, ``se``, ``lower`` and
        ``upper``. The ranges come from `newdata`, by default the training rows. For a numeric ``by=`` the effect is
        the varying coefficient. A surface's table is a grid over its first two variables. `exponentiate` gives
        ratios under a log link, and odds ratios under a logit link.
        """
        return terms.term_effects(
            self.fitted_model, self._named(which), newdata, alpha=alpha, exponentiate=exponentiate
        )

    def partial_residuals(self, which: str | None = None, newdata: Any = None) -> pd.DataFrame:
        """Each term's centred effect plus the working residual, score over information, on the link scale."""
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
        """A panel for each term of a parameter (by default mu), or for those in `terms`: its effect, with a band.

        A surface is drawn as contours, with dashed lines for its standard error, and is blank far from the data.
        Levels are points with intervals. A map needs `polygons`, here or in its term: a dict from each region to
        the rows of x and y that outline it.

        Partial residuals are the effect plus RS's working residual. `exponentiate` shows ratios, on a log axis, for a
        parameter with a log or logit link. The tables behind it are `term_effects`.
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
