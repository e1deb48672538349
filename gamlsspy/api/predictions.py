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
        """A parameter's fitted values, on the index of the rows used.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.

        Returns
        -------
        Series

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.fitted("sigma").head(3).round(3).tolist()
        [0.106, 0.114, 0.132]
        """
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
        given: Any = None,
        exog: Any = None,
        transform: bool = True,
    ) -> pd.Series:
        """Predict a parameter, the mean or the variance of each row.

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
        given : DataFrame or dict, optional
            Rows with their responses, such as earlier visits. Each new row is then conditional on those of its group.
            With ``correlation=``, the default prediction is then the response's mean: a forecast.
        exog, transform
            As in statsmodels: `exog` is another name for `newdata`, and `transform` must be true.

        Returns
        -------
        Series
            One value for each row, on its index, with NaN where an input is missing.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.predict({"income": [500, 1000]}).round().tolist()
        [351.0, 646.0]
        >>> fit.predict({"income": [500, 1000]}, which="sigma").round(3).tolist()
        [0.111, 0.137]
        """
        rows, which, type = self._question(newdata, which, type, exog, transform)
        return predict.predict(self.fitted_model, rows, which, type, random=random, bd=bd, given=given)

    def predict_all(self, newdata: Any = None, type: str = "response", *, random: bool | str = True) -> pd.DataFrame:
        """Predict every parameter of the family.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        type : {"response", "link"}
            The parameters themselves, or their linear predictors.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.

        Returns
        -------
        DataFrame
            One column for each parameter.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.predict_all({"income": [500, 1000]}).round(2)
               mu  sigma
        0  351.25   0.11
        1  645.51   0.14
        """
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
        self,
        newdata: Any = None,
        *,
        random: bool | str = True,
        bd: Any = None,
        given: Any = None,
        uncertainty: bool = False,
    ) -> Distribution:
        """Each row's fitted distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs``, ``mean`` and the rest.

        Parameters
        ----------
        newdata, random, bd, given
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
        return predict.get_distribution(
            self.fitted_model, newdata, random=random, bd=bd, given=given, uncertainty=uncertainty
        )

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

        The rows of a series have the fitted ``correlation=``.

        Parameters
        ----------
        newdata, bd
            As in `predict`.
        n_sim : int
            The number of simulations.
        rng : int or Generator, optional
            The seed of the draws.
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
        """The share of the response's variance that the fitted mean explains; see `gamlsspy.variance_explained`.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.

        Returns
        -------
        float
            1 at best, with no lower bound.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> round(fit.variance_explained(), 2)
        0.83
        """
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

        With censoring or delayed entry, ``log_score`` uses each row's interval, coverage counts a censored row by its
        probability of being inside, and the other scores are NaN.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        quantiles : list of float
            The probabilities over which the pinball loss is averaged.
        levels : list of float
            The probabilities of the central intervals whose coverage is reported.
        weights : column name or array, optional
            The rows' weights in the averages. By default, the model's own, if the rows have them.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.
        uncertainty : bool
            Whether to allow for the estimation of the model; see `get_distribution`.

        Returns
        -------
        Series
            ``variance_explained``, ``r2``, ``bias`` (predicted minus observed) and ``rmse`` judge the fitted mean.
            ``log_score`` (minus the log-density), ``crps`` and ``pinball`` judge the whole distribution, and lower is
            better. ``coverage_90`` and so on are the shares inside the intervals, and ``n`` is the number of rows
            scored.

        References
        ----------
        Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction, and estimation. Journal of
        the American Statistical Association 102, 359-378.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", family="GA", data=engel[::2])
        >>> fit.evaluate(engel[1::2])[["r2", "log_score", "n"]].round(1).to_dict()
        {'r2': 0.8, 'log_score': 5.8, 'n': 117.0}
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
