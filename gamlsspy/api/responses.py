"""The results' methods for censored, truncated and mixed responses."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from ..prediction import responses
from ..prediction.data import PredictionData
from ..report.plots.survival import plot_survival
from .base import ResultsBase

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ResponseMethods(ResultsBase):
    def survival(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """P(Y > t) for each row, with a column for each of `times`: by default 100 over the training responses."""
        return responses.curves(PredictionData(self.fitted_model, newdata, random), "survival", times)

    def hazard(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """The density over P(Y > t), laid out as in `survival`. For a count it is P(Y = t) over P(Y >= t)."""
        return responses.curves(PredictionData(self.fitted_model, newdata, random), "hazard", times)

    def cumulative_hazard(self, newdata: Any = None, times: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """Minus the log of P(Y > t), laid out as in `survival`."""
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
        by : str, optional
            A column: the training rows get one curve for each of its values.
        alpha : float or None
            The curves of `newdata` have pointwise 1 - alpha confidence bands.
        """
        cases = PredictionData(self.fitted_model, newdata, random)
        return plot_survival(cases, times, kind, by, alpha, ax, fig)

    def expected_shortfall(
        self, newdata: Any = None, level: Any = 0.975, *, tail: str = "upper", random: bool | str = True
    ) -> pd.DataFrame:
        """The mean of each row's outcomes above its quantile at `level`, with a column for each level.

        With ``tail="lower"`` it is the mean of those below the quantile, as for returns at ``level=0.025``.
        """
        return responses.expected_shortfall(PredictionData(self.fitted_model, newdata, random), level, tail)

    def untruncated(self) -> Self:
        """For a truncated family, results that predict the response as it is before truncation.

        Use them for predictions, centiles, distributions and draws. Residuals and tests belong to the fit itself.
        """
        return type(self)(self.model, responses.untruncated(self.fitted_model))

    def shares(self, newdata: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """For a mixture, the probability of each component given a row's covariates: one column a component."""
        return responses.shares(PredictionData(self.fitted_model, newdata, random))

    def membership(self, newdata: Any = None, *, random: bool | str = True) -> pd.DataFrame:
        """For a mixture, the posterior probability of each component, given a row's response as well."""
        return responses.membership(PredictionData(self.fitted_model, newdata, random))
