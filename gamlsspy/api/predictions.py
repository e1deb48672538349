"""The results' methods for predictions and scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ..diagnostics import scores
from ..families import Distribution
from ..inference.influence import mean_residuals
from ..prediction import predict, simulation
from ..prediction.predict import Prediction
from .base import ResultsBase


class PredictionMethods(ResultsBase):
    def fitted(self, which: str | None = None) -> pd.Series:
        """A parameter's fitted values, on the index of the rows used."""
        return self.predict(which=which)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted values of mu."""
        return self.fitted()

    @property
    def resid_response(self) -> pd.Series:
        """Each response less its fitted mean; NaN where it is censored. Those of a binomial count successes."""
        return mean_residuals(self.fitted_model, pearson=False)

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid_response` over the fitted standard deviation."""
        return mean_residuals(self.fitted_model, pearson=True)

    def predict(
        self,
        newdata: Any = None,
        which: str | None = None,
        type: str = "response",
        *,
        random: bool | str = True,
        bd: Any = None,
        exog: Any = None,
        transform: bool = True,
    ) -> pd.Series:
        """One value for each row, on its index, with NaN where an input is missing.

        Parameters
        ----------
        newdata : DataFrame, optional
            By default, the training rows.
        which : str
            A parameter, ``"mean"`` or ``"variance"``. The default is mu, or the first parameter if there is no mu.
        type : {"response", "link"}
            The parameter itself, or its linear predictor.
        random : True, "marginal" or False
            Whether known levels use their effects, every level counts as new, or every random effect is zero. The last
            two do not need the grouping columns.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when `newdata` lacks the response.
        exog, transform
            As in statsmodels: `exog` is another name for `newdata`, and `transform` must be true.
        """
        rows, which, type = self._question(newdata, which, type, exog, transform)
        return predict.predict(self.fitted_model, rows, self._named(which), type, random=random, bd=bd)

    def predict_all(self, newdata: Any = None, type: str = "response", *, random: bool | str = True) -> pd.DataFrame:
        """Every parameter of the family, one a column. Arguments are those of `predict`."""
        return predict.predict_all(self.fitted_model, newdata, type, random=random)

    def get_prediction(
        self,
        newdata: Any = None,
        which: str | None = None,
        type: str = "response",
        *,
        random: bool | str = True,
        bd: Any = None,
        exog: Any = None,
        transform: bool = True,
        row_labels: Any = None,
    ) -> Prediction:
        """The response's mean, or anything else that `predict` gives, with standard errors and intervals.

        Parameters
        ----------
        which : str, optional
            A parameter, ``"mean"`` or ``"variance"``. The default is the mean, and mu's predictor with
            ``type="link"``. For a binomial whose trials are not given, it is the mean of one trial.
        newdata, type, random, bd, exog, transform
            As in `predict`.
        row_labels : list, optional
            The index of the table.

        Returns
        -------
        Prediction
            Its ``summary_frame()`` has statsmodels' columns. For the mean they include ``obs_ci_lower`` and
            ``obs_ci_upper``, an interval for a new response that allows for estimation.

        Examples
        --------
        >>> from gamlsspy import gamlss
        >>> fit = gamlss("y ~ x", data={"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.9, 3.4, 3.8, 5.3, 5.9]})
        >>> fit.get_prediction({"x": [7]}).summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]].round(1)
           mean  obs_ci_lower  obs_ci_upper
        0   7.0           6.0           8.0
        """
        question = self._question(newdata, which, type, exog, transform)
        found = predict.get_prediction(self.fitted_model, *question, random=random, bd=bd)
        return found if row_labels is None else replace(found, row_labels=pd.Index(row_labels))

    def _question(self, newdata: Any, which: str | None, type: str, exog: Any, transform: bool) -> tuple[Any, Any, str]:
        """The rows, quantity and scale, with statsmodels' spellings turned into ours."""
        if not transform:
            raise ValueError("transform=False is not offered, since each parameter has its own design; pass a frame.")
        if exog is not None and newdata is not None:
            raise ValueError("exog is another name for newdata; give one of them.")
        rows = exog if newdata is None else newdata
        return (rows, None, "link") if which == "linear" else (rows, "variance" if which == "var" else which, type)

    def get_distribution(
        self, newdata: Any = None, *, random: bool | str = True, bd: Any = None, uncertainty: bool = False
    ) -> Distribution:
        """Each row's fitted distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs``, ``mean`` and the rest.

        Parameters
        ----------
        newdata, random, bd
            As in `predict`.
        uncertainty : bool
            Average over the uncertainty of the coefficients, so that a new response exceeds a centile about as often
            as it claims. It matters on few rows, in far tails and in extrapolation. For least squares the result is
            the exact t distribution.

        Returns
        -------
        Distribution

        References
        ----------
        Lindley, D. V. (1980). Approximate Bayesian methods. Trabajos de Estadística 31, 223-245.

        Examples
        --------
        >>> from gamlsspy import gamlss
        >>> fit = gamlss("y ~ 1", data={"y": [4.1, 5.0, 5.3, 6.2, 4.4]})
        >>> [fit.get_distribution(uncertainty=allow).ppf(0.975)[0].round(1).item() for allow in (False, True)]
        [6.4, 7.5]
        """
        return predict.get_distribution(self.fitted_model, newdata, random=random, bd=bd, uncertainty=uncertainty)

    def simulate(
        self,
        newdata: Any = None,
        n_sim: int = 1,
        *,
        rng: Any = None,
        random: bool | str = "marginal",
        bd: Any = None,
        uncertainty: bool = False,
    ) -> pd.DataFrame:
        """Responses drawn from the fitted model. Within one simulation, the rows of a level share their effects.

        Parameters
        ----------
        newdata, bd
            As in `predict`.
        n_sim : int
            The number of simulations.
        rng : int or Generator, optional
        random : "marginal", True or False
            By default every level gets new effects in each simulation, as in lme4, and a row without its grouping
            column is a level by itself. With True, a known level's effects are drawn about their estimates. With
            False, all effects are zero.
        uncertainty : bool
            Draw the coefficients too, once for each simulation.

        Returns
        -------
        DataFrame
            One column a simulation, on the rows' index.

        Examples
        --------
        >>> from gamlsspy import gamlss
        >>> gamlss("y ~ 1", family="PO", data={"y": [0, 1, 2, 5]}).simulate(n_sim=3, rng=0).shape
        (4, 3)
        """
        return simulation.simulate(
            self.fitted_model, newdata, n_sim, rng=rng, random=random, bd=bd, uncertainty=uncertainty
        )

    def variance_explained(self, newdata: Any = None) -> float:
        """`gamlsspy.variance_explained` of the response by the fitted distribution's mean."""
        return scores.fit_variance_explained(self.fitted_model, newdata)

    def evaluate(
        self,
        newdata: Any = None,
        *,
        quantiles: Sequence[float] = (0.1, 0.5, 0.9),
        levels: Sequence[float] = (0.5, 0.9, 0.95),
        weights: Any = None,
        random: bool | str = True,
        uncertainty: bool = False,
    ) -> pd.Series:
        """Scores on the training rows or on new ones, averaged over the complete rows.

        - ``variance_explained``, ``r2``, ``bias`` (predicted minus observed), ``rmse``: of the fitted mean.
        - ``log_score`` (minus the log-density), ``crps``, ``pinball`` (averaged over `quantiles`): lower is better.
        - ``coverage_90`` and so on: the share inside each central interval of `levels`.
        - ``n``: the number of rows scored.

        With censoring or delayed entry, ``log_score`` uses each row's interval, coverage counts a censored row by its
        probability of being inside, and the other scores are NaN. With `uncertainty`, the distributions that are
        scored allow for the estimation of the model; see `get_distribution`.
        """
        return scores.evaluate(
            self.fitted_model,
            newdata,
            quantiles=quantiles,
            levels=levels,
            weights=weights,
            random=random,
            uncertainty=uncertainty,
        )
