"""GAMLSS as a scikit-learn estimator. It needs scikit-learn, which the ``sklearn`` extra installs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from .api.gamlss import GAMLSS
from .families import Distribution, get_family
from .formula import as_frame, parse_formula, quote
from .prediction.integrals import crps, expected_value
from .prediction.interpolants import on_rows

__all__ = ["GAMLSSRegressor", "crps_score", "log_score"]


class GAMLSSRegressor(RegressorMixin, BaseEstimator):
    """A GAMLSS for pipelines, searches and cross-validation. `predict` gives the mean.

    Formulas name the columns of a data frame. Those of an array are ``x0``, ``x1`` and so on.

    Parameters
    ----------
    formula : str
        The terms of mu, such as ``"~ pb(x) + g"``. In any formula ``.`` stands for all the columns.
    sigma_formula, nu_formula, tau_formula, formulas, family, fixed
        As in `GAMLSS`.
    scope : dict, optional
        Constants and functions that the formulas name. Nothing is looked up in the caller's variables.
    weight_kind : {"weights", "freq_weights", "sampling_weights", "var_weights"}
        The keyword of `GAMLSS` that receives `sample_weight`.
    fit_options : dict, optional
        Keywords for `GAMLSS.fit`.

    Attributes
    ----------
    results_ : GAMLSSResults
        The fit, with its summary, plots and all the rest.
    n_features_in_, feature_names_in_
        As for any estimator.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from gamlsspy.sklearn import GAMLSSRegressor
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> X, y = engel[["income"]], engel["foodexp"]
    >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
    >>> estimator.results_.coef().round(2).to_dict()
    {'Intercept': 0.51, 'log(income)': 0.86}
    """

    def __init__(
        self,
        formula: str = "~ .",
        *,
        sigma_formula: str | None = None,
        nu_formula: str | None = None,
        tau_formula: str | None = None,
        formulas: Mapping[str, str] | None = None,
        family: Any = "NO",
        fixed: Mapping[str, float] | None = None,
        scope: Mapping[str, Any] | None = None,
        weight_kind: str = "weights",
        fit_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.formulas, self.family, self.fixed = formula, formulas, family, fixed
        self.sigma_formula, self.nu_formula, self.tau_formula = sigma_formula, nu_formula, tau_formula
        self.scope, self.weight_kind, self.fit_options = scope, weight_kind, fit_options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = get_family(self.family).support.low >= 0
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """A frame keeps its text and factors, which formulas read. Anything else must be numbers."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_frame(X).reset_index(drop=True)
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, ensure_min_samples=2 if reset else 1))
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(frame.shape[1])])
        return frame.set_axis(list(names), axis=1)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X and y, which are matched by position. A missing value in a column in use is an error.

        Parameters
        ----------
        X : DataFrame or array
            The covariates, with one row for each case.
        y : array
            The responses.
        sample_weight : array, optional
            The rows' weights, of the kind that `weight_kind` names.

        Returns
        -------
        GAMLSSRegressor
            This estimator, fitted.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from gamlsspy.sklearn import GAMLSSRegressor
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> X, y = engel[["income"]], engel["foodexp"]
        >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
        >>> estimator.n_features_in_
        1
        """
        if self.weight_kind not in ("weights", "freq_weights", "sampling_weights", "var_weights"):
            raise ValueError(
                "weight_kind must be 'weights', 'freq_weights', 'sampling_weights' or 'var_weights', "
                f"not {self.weight_kind!r}."
            )
        if not isinstance(self.formula, str) or "~" not in self.formula or parse_formula(self.formula).left is not None:
            raise ValueError(
                f"formula must be a right side such as '~ pb(x)', since y is given apart; got {self.formula!r}."
            )
        if y is None:
            raise ValueError("GAMLSSRegressor requires y to be passed, but the target y is None.")
        frame, y = self._frame(X, reset=True), _numbers(y)
        weights = None if sample_weight is None else _numbers(sample_weight, "sample_weight")
        check_consistent_length(frame, y, weights)
        response = "y"
        while response in frame.columns:
            response += "_"
        names = ("sigma_formula", "nu_formula", "tau_formula", "formulas", "family", "fixed")
        options: dict[str, Any] = {name: getattr(self, name) for name in names} | {self.weight_kind: weights}
        model = GAMLSS(
            f"{quote(response)} {self.formula}",
            frame.assign(**{response: y}),
            missing="raise",
            scope=self.scope or {},
            **options,
        )
        self.results_ = model.fit(**(self.fit_options or {}))
        return self

    def predict_distribution(self, X: Any) -> Distribution:
        """Each row's distribution, with ``pdf``, ``cdf``, ``ppf``, ``rvs`` and the rest.

        Parameters
        ----------
        X : DataFrame or array
            The covariates, with one row for each case.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from gamlsspy.sklearn import GAMLSSRegressor
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> X, y = engel[["income"]], engel["foodexp"]
        >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
        >>> estimator.predict_distribution(X[:2]).sf(400).round(2)
        array([0.02, 0.33])
        """
        check_is_fitted(self, "results_")
        return self.results_.get_distribution(self._frame(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean. If that is infinite only through a tail too remote to be seen, the tail is left out.

        Parameters
        ----------
        X : DataFrame or array
            The covariates, with one row for each case.

        Returns
        -------
        ndarray
            One value for each row.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from gamlsspy.sklearn import GAMLSSRegressor
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> X, y = engel[["income"]], engel["foodexp"]
        >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
        >>> estimator.predict(X[:2]).round()
        array([305., 379.])
        """
        return on_rows(expected_value, self.predict_distribution(X))

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> np.ndarray:
        """Each row's quantiles.

        Parameters
        ----------
        X : DataFrame or array
            The covariates, with one row for each case.
        quantiles : float or list of float
            Probabilities between 0 and 1.

        Returns
        -------
        ndarray
            One row for each of X's and one column for each probability, or a vector for a single probability.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from gamlsspy.sklearn import GAMLSSRegressor
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> X, y = engel[["income"]], engel["foodexp"]
        >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
        >>> estimator.predict_quantiles(X[:1], [0.1, 0.9]).round()
        array([[253., 358.]])
        """
        return self.predict_distribution(X).ppf(np.asarray(quantiles, dtype=float)[..., None]).T

    def predict_interval(self, X: Any, confidence: float = 0.9) -> np.ndarray:
        """Each row's central prediction interval.

        Parameters
        ----------
        X : DataFrame or array
            The covariates, with one row for each case.
        confidence : float
            The probability that the interval holds.

        Returns
        -------
        ndarray
            The lower and upper ends, as two columns.

        Examples
        --------
        >>> import statsmodels.api as sm
        >>> from gamlsspy.sklearn import GAMLSSRegressor
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> X, y = engel[["income"]], engel["foodexp"]
        >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
        >>> estimator.predict_interval(X[:2]).shape
        (2, 2)
        """
        return np.column_stack(self.predict_distribution(X).interval(confidence))


def _numbers(values: Any, name: str = "y") -> np.ndarray:
    return column_or_1d(check_array(values, ensure_2d=False, dtype=float, input_name=name), warn=True)


def _distribution(estimator: Any, X: Any) -> Distribution:
    """That of a `GAMLSSRegressor`, also at the end of a pipeline or as the winner of a search."""
    if isinstance(estimator, Pipeline):
        return _distribution(estimator[-1], estimator[:-1].transform(X) if len(estimator) > 1 else X)
    if hasattr(estimator, "best_estimator_"):
        return _distribution(estimator.best_estimator_, X)
    if not hasattr(estimator, "predict_distribution"):
        raise ValueError(
            f"This score needs a GAMLSSRegressor, or a pipeline that ends in one, not {type(estimator).__name__}."
        )
    return estimator.predict_distribution(X)


class _Scorer:
    """A scoring function that asks for ``sample_weight``. scikit-learn's own scorers can call only ``predict``."""

    def __init__(self, score: Callable[..., float], request: bool | str | None = True) -> None:
        self._score, self._request = score, request
        functools.update_wrapper(self, score)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self._score(estimator, X, y, sample_weight)

    def __repr__(self) -> str:
        return self._score.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return _scorer, (repr(self), self._request)

    def set_score_request(self, *, sample_weight: bool | str | None) -> _Scorer:
        """A scorer that does, or does not, receive the routed weights; or that receives them under another name."""
        return _Scorer(self._score, sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._request)
        return request

    def _accept_sample_weight(self) -> bool:
        """What a search with several scorers asks each of them when routing is off."""
        return True


def _scorer(name: str, request: bool | str | None) -> _Scorer:
    """Rebuild a pickled scorer."""
    return {"log_score": log_score, "crps_score": crps_score}[name].set_score_request(sample_weight=request)


@_Scorer
def log_score(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A scorer for ``scoring=``: the mean log-density of y. Higher is better, unlike in `evaluate`.

    Parameters
    ----------
    estimator : GAMLSSRegressor
        A fitted estimator, or a pipeline or search that ends in one.
    X : DataFrame or array
        The covariates, with one row for each case.
    y : array
        The responses.
    sample_weight : array, optional
        The rows' weights.

    Returns
    -------
    float

    References
    ----------
    Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction, and estimation. Journal of the
    American Statistical Association 102, 359-378.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from gamlsspy.sklearn import GAMLSSRegressor
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> X, y = engel[["income"]], engel["foodexp"]
    >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
    >>> from gamlsspy.sklearn import log_score
    >>> round(log_score(estimator, X, y), 2)
    -5.77
    """
    return float(np.average(_distribution(estimator, X).logpdf(_numbers(y)), weights=sample_weight))


@_Scorer
def crps_score(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A scorer for ``scoring=``: minus the mean continuous ranked probability score, so that higher is better.

    Parameters
    ----------
    estimator : GAMLSSRegressor
        A fitted estimator, or a pipeline or search that ends in one.
    X : DataFrame or array
        The covariates, with one row for each case.
    y : array
        The responses.
    sample_weight : array, optional
        The rows' weights.

    Returns
    -------
    float

    References
    ----------
    Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction, and estimation. Journal of the
    American Statistical Association 102, 359-378.

    Examples
    --------
    >>> import statsmodels.api as sm
    >>> from gamlsspy.sklearn import GAMLSSRegressor
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> X, y = engel[["income"]], engel["foodexp"]
    >>> estimator = GAMLSSRegressor("~ log(income)", family="GA").fit(X, y)
    >>> from gamlsspy.sklearn import crps_score
    >>> round(crps_score(estimator, X, y), 1)
    -51.1
    """
    return -float(np.average(crps(_distribution(estimator, X), _numbers(y)), weights=sample_weight))
