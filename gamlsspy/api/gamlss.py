"""The model class and the results class, each of which can make the other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from .. import storage
from ..families import Family
from ..formula import caller_scope, warn
from ..model import FittedModel, RowChoice, Specification, TrainingData
from ..selection import refit
from .charts import ChartMethods
from .coefficients import CoefficientMethods
from .effects import EffectMethods
from .figures import FigureMethods
from .keywords import passing_on
from .model import ModelBase
from .predictions import PredictionMethods
from .random_effects import RandomEffectMethods
from .refits import RefitMethods
from .reporting import ReportMethods
from .responses import ResponseMethods
from .terms import TermMethods


class GAMLSS(ModelBase):
    """A regression in which each parameter of the response's distribution has its own formula.

    Parameters
    ----------
    formula : str
        The response and the terms of mu, in R's formula language or patsy's.
    data : DataFrame, dict of arrays or Polars frame
        It is never changed.
    sigma_formula, nu_formula, tau_formula : str, optional
        The other parameters' terms, such as ``"~ year"``. The default is a constant.
    family : str or Family
        A name, or an instance such as ``families.BCT(mu_link="log")``.
    formulas : dict, optional
        The same by parameter name, for families whose parameters have other names.
    correlation : str, optional
        How the rows of a series depend on one another, in nlme's spelling, such as ``"corAR1(form = ~time | id)"``.
        For any continuous family; each row keeps its own distribution.
    weights : str or array, optional
        R's weights: each multiplies its row's log-likelihood, and a zero removes its row. Whole numbers are
        frequencies; if they average over 10 on more than 100 rows, the kind must be stated. Fractions give R's
        estimates, with the standard errors and tests of sampling weights.
    freq_weights, sampling_weights : str or array, optional
        The same with the kind stated: numbers of repeated rows, or survey weights, whose scale means nothing.
    var_weights : str or array, optional
        Each response is a mean of this many observations, as with statsmodels' ``var_weights`` and the ``weights`` of
        glm and lme4. For NO, NO2, NOF, GA, GAF, IG and TWEEDIE, and for rates in PO.
    subset : mask, index labels or str, optional
        The rows to use.
    fixed : dict, optional
        Parameters to hold at a value, such as ``{"tau": 2}``.
    missing : {"drop", "raise"}
        What to do with a row that lacks a value the model uses.
    scope : dict, optional
        Constants and functions that the formulas name. By default they are looked up where the model is built.

    References
    ----------
    Rigby, R. A. and Stasinopoulos, D. M. (2005). Generalized additive models for location, scale and shape. Applied
    Statistics 54, 507-554.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> model = gl.GAMLSS("foodexp ~ income", engel, sigma_formula="~ income")
    >>> round(model.fit().global_deviance, 1)
    2707.3
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        sigma_formula: str | None = None,
        nu_formula: str | None = None,
        tau_formula: str | None = None,
        family: str | Family | type[Family] = "NO",
        formulas: Mapping[str, str] | None = None,
        correlation: str | None = None,
        weights: Any = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        var_weights: Any = None,
        subset: Any = None,
        fixed: Mapping[str, float] | None = None,
        missing: str = "drop",
        scope: Mapping[str, Any] | None = None,
    ) -> None:
        others = {"sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula}
        spec = Specification.from_call(formula, others, formulas, family, fixed, correlation)
        given = {"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights}
        choice = RowChoice(subset=subset, missing=missing, var_weights=var_weights).changed(given)
        super().__init__(TrainingData.build(spec, data, caller_scope() if scope is None else scope, choice))

    @classmethod
    def from_formula(cls, formula: str, data: Any, subset: Any = None, **options: Any) -> GAMLSS:
        """The same as the constructor, under statsmodels' usual name.

        Parameters
        ----------
        formula, data, subset
            The formula of mu, the data and the rows to use, as in `GAMLSS`.
        **options
            The other keywords of `GAMLSS`.

        Returns
        -------
        GAMLSS

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> gl.GAMLSS.from_formula("foodexp ~ income", engel, family="GA").fit().converged
        True
        """
        return cls(formula, data, subset=subset, **options)

    def fit(
        self,
        method: str = "auto",
        n_cyc: int = 200,
        c_crit: float = 0.001,
        start_from: Any = None,
        trace: bool = False,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        restrain: bool | str = True,
        reml: bool | None = None,
        nodes: int | None = None,
        select: bool = False,
    ) -> GAMLSSResults:
        """Maximise the (penalised) likelihood.

        Parameters
        ----------
        method : {"auto", "rs"}
            The default estimator, or R's algorithm throughout, with its rules for smoothing and for stopping.
        n_cyc : int
            The most RS cycles. Under "auto", Newton steps carry on from where they stop.
        c_crit : float
            The change in deviance that ends RS, and the most that a converged fit may have left to gain.
        start_from : GAMLSSResults or dict, optional
            An earlier fit, or values by parameter: one number, or one a row.
        trace : bool
            Print the deviance after each cycle and step.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster", "qr", "optimhess"}, optional
            The inverse of the exact observed information, a sandwich, or one of R's two kinds. The default is
            "nonrobust", and "HC3" with sampling weights.
        cov_kwds : dict, optional
            ``{"groups": ...}`` for "cluster": a column name or one value a row. ``{"maxlags": ...}`` for "HAC".
        restrain : bool or "always"
            Whether a model with smooth terms, or a mixed model with no maximum, has weak priors on its scale and
            shapes. "always" gives them to any model. A ``WeakDataWarning`` names what they have materially moved.
        reml : bool, optional
            Whether the variances and the scale allow for all of mu's coefficients. By default they do for a normal
            response with random effects, and beside mgcv's smooth terms.
        nodes : int, optional
            The quadrature's nodes for each random effect; 1 is Laplace's approximation. By default there are as many
            as the integral needs.
        select : bool
            As in mgcv: give the straight part of each smooth term a penalty too, so that the term can shrink to
            nothing. Terms whose smoothing is given, and monotone ones, stay as they are.

        Returns
        -------
        GAMLSSResults

        References
        ----------
        Rigby, R. A. and Stasinopoulos, D. M. (2005). Generalized additive models for location, scale and shape. Applied
        Statistics 54, 507-554.

        Wood, S. N., Pya, N. and Säfken, B. (2016). Smoothing parameter and model selection for general smooth models.
        Journal of the American Statistical Association 111, 1548-1563.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> model = gl.GAMLSS("foodexp ~ log(income)", engel, family="GA")
        >>> model.fit(cov_type="HC1").params.round(2).to_dict()
        {'mu.Intercept': 0.51, 'mu.log(income)': 0.86, 'sigma.Intercept': -2.01}
        """
        start = unwrapped(start_from)
        fitted = refit.fit_with(
            self.sample, method, n_cyc, c_crit, start, trace, cov_type, cov_kwds, restrain, reml, nodes, select
        )
        return announced(fitted, self)


class GAMLSSResults(
    CoefficientMethods,
    TermMethods,
    RandomEffectMethods,
    PredictionMethods,
    ChartMethods,
    ResponseMethods,
    EffectMethods,
    FigureMethods,
    RefitMethods,
    ReportMethods,
):
    """A fitted GAMLSS.

    Parameters
    ----------
    model : GAMLSS
        The model that was fitted. Call its `fit` to make this object.
    fitted_model : FittedModel
        What the fit found.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series
        The unpenalised coefficients, labelled like ``sigma.year``. P-values use Student's t on `df_resid`.
    global_deviance, llf, aic, sbc, bic : float
        Minus twice the log-likelihood, the log-likelihood, and the information criteria (`bic` is `sbc`).
    df_fit, df_resid, nobs : float
        Effective degrees of freedom used and left, and the number of observations.
    converged : bool
        Whether the joint gradient and Hessian certify a maximum.
    deviance_path : list of float
        The deviance after each of the `n_cycles` RS cycles and `n_newton` Newton steps.
    warnings : list of ConvergenceWarning
        What the fit warned of.
    model, family, cov_type, n_dropped
        The `GAMLSS` that was fitted, its family, the kind of covariance, and the rows dropped for missing values.
    fitted_model : FittedModel
        The immutable object of which every method here is a function.
    steps : DataFrame or None
        The candidates that `step_gaic` or `lms` tried on the way to this fit.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> fit.params.round(2).to_dict()
    {'mu.Intercept': 0.41, 'mu.log(income)': 0.88, 'sigma.Intercept': -4.05, 'sigma.log(income)': 0.3}
    >>> fit.converged, int(fit.nobs)
    (True, 235)
    """

    @passing_on(GAMLSS, GAMLSS.fit)
    def update(
        self,
        formula: str | None = None,
        *,
        sigma_formula: str | None = None,
        nu_formula: str | None = None,
        tau_formula: str | None = None,
        formulas: Mapping[str, str] | None = None,
        family: Any = None,
        data: Any = None,
        fixed: Mapping[str, float] | None = None,
        **options: Any,
    ) -> GAMLSSResults:
        """Refit with changes. What is not given stays as it was.

        Parameters
        ----------
        formula, sigma_formula, nu_formula, tau_formula : str, optional
            New formulas, in which ``.`` stands for that side of the old one, as in ``". ~ . + z"``.
        formulas : dict, optional
            The same by parameter name.
        family : str or Family, optional
            Another family.
        data : DataFrame, optional
            Other rows. A model that was saved without its rows needs them.
        fixed : dict, optional
            Parameters to hold at a value.
        **options
            Other keywords of `GAMLSS` and `GAMLSS.fit`.

        Returns
        -------
        GAMLSSResults
            A new fit. This one is not changed.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.update(". ~ . + income", family="WEI").model.formula
        'foodexp ~ log(income) + income'
        """
        changes = {"mu": formula, "sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula, **(formulas or {})}
        options = {key: unwrapped(value) for key, value in options.items()}
        return announced(refit.update(self.fitted_model, changes, family, data, fixed, options))

    def save(self, path: Any, remove_data: bool = True, levels: bool | Sequence[str] = False) -> None:
        """Write the fit as one JSON file, which `gamlsspy.load` reads. The fit in memory is not changed.

        Parameters
        ----------
        path : path or open file
            An existing file is replaced whole or not at all.
        remove_data : bool
            False keeps everything: the training rows of the columns that the model uses, and all levels.
        levels : bool or list of str
            By default the file holds nothing about any one level of a random effect, since levels are often people.
            True, or a list of grouping columns, adds their labels, effects and variances.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.save("engel.json")
        """
        storage.save(self.fitted_model, path, remove_data, levels)

    @classmethod
    def load(
        cls, path: Any, *, functions: Mapping[str, Any] | None = None, family: Family | None = None
    ) -> GAMLSSResults:
        """The same as `gamlsspy.load`.

        Parameters
        ----------
        path : path or open file
            The saved model.
        functions, family : optional
            The caller's own functions or family, as in `gamlsspy.load`.

        Returns
        -------
        GAMLSSResults

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.save("engel.json")
        >>> gl.GAMLSSResults.load("engel.json").params.equals(fit.params)
        True
        """
        fitted = storage.load(path, functions, family)
        return cls(GAMLSS.behind(fitted), fitted)

    def remove_data(self) -> None:
        """Forget the training rows, in place. Prediction on new data and the summary still work.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.remove_data()
        >>> fit.predict({"income": [1000]}).round().tolist()
        [646.0]
        """
        self.fitted_model = self.fitted_model.without_rows()
        self.model = GAMLSS.behind(self.fitted_model)


def announced(fitted: FittedModel, model: GAMLSS | None = None, steps: pd.DataFrame | None = None) -> GAMLSSResults:
    """The results of a new fit, once its warnings have been raised."""
    for warning in fitted.warnings:
        warn(str(warning), type(warning))
    results = GAMLSSResults(model or GAMLSS.behind(fitted), fitted)
    results.steps = steps
    return results


def unwrapped(value: Any) -> Any:
    """The fitted model behind results, or the training data behind a model. Anything else stays as it is."""
    return (
        value.fitted_model if isinstance(value, GAMLSSResults) else value.sample if isinstance(value, GAMLSS) else value
    )


def fitted_model_of(results: Any, function: str) -> FittedModel:
    if not isinstance(results, GAMLSSResults):
        raise ValueError(f"{function} needs fitted models, as returned by fit().")
    return results.fitted_model


@passing_on(GAMLSS.fit)
def gamlss(
    formula: str,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    family: str | Family | type[Family] = "NO",
    data: Any = None,
    *,
    formulas: Mapping[str, str] | None = None,
    correlation: str | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    var_weights: Any = None,
    subset: Any = None,
    fixed: Mapping[str, float] | None = None,
    missing: str = "drop",
    scope: Mapping[str, Any] | None = None,
    **fit_options: Any,
) -> GAMLSSResults:
    """Build a `GAMLSS` model and fit it in one call, with the arguments in R's order.

    Parameters
    ----------
    formula : str
        The response and the terms of mu.
    sigma_formula, nu_formula, tau_formula : str, optional
        The other parameters' terms, such as ``"~ year"``. The default is a constant.
    family : str or Family
        The response's distribution. The default is the normal.
    data : DataFrame, dict of arrays or Polars frame
        The columns that the formulas name.
    formulas, correlation, subset, fixed, missing, scope : optional
        As in `GAMLSS`.
    weights, freq_weights, sampling_weights, var_weights : str or array, optional
        The rows' weights; `GAMLSS` explains the four kinds.
    **fit_options
        Keywords for `GAMLSS.fit`.

    Returns
    -------
    GAMLSSResults

    References
    ----------
    Rigby, R. A. and Stasinopoulos, D. M. (2005). Generalized additive models for location, scale and shape. Applied
    Statistics 54, 507-554.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> fit.coef("sigma").round(2).to_dict()
    {'Intercept': -4.05, 'log(income)': 0.3}
    """
    if unknown := set(fit_options) - set(refit.FIT_KEYWORDS):
        raise TypeError(f"gamlss() got an unexpected keyword argument {unknown.pop()!r}")
    if data is None:
        raise ValueError("gamlss() needs data=, a frame with the columns that the formulas name.")
    model = GAMLSS(
        formula,
        data,
        sigma_formula=sigma_formula,
        nu_formula=nu_formula,
        tau_formula=tau_formula,
        family=family,
        formulas=formulas,
        correlation=correlation,
        weights=weights,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        var_weights=var_weights,
        subset=subset,
        fixed=fixed,
        missing=missing,
        scope=scope,
    )
    return model.fit(**fit_options)
