"""The results of a fit. Most methods live in the module for their job, and are attached here."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from . import charts, diagnostics, effects, exceptions, inference, plots, prediction, scores, sites, stepwise, storage
from .formula import caller_scope, update_formula
from .predictors import Estimates, coefficient_names
from .record import Record
from .specification import check_parameter, names_used
from .summary import summary

if TYPE_CHECKING:
    from .model import GAMLSS
    from .sample import Sample


class GAMLSSResults(LikelihoodModelResults):
    """A fitted GAMLSS.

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
    steps : DataFrame or None
        The candidates that `step_gaic` or `lms` tried on the way to this fit.
    """

    steps: pd.DataFrame | None = None

    def __init__(
        self,
        model: GAMLSS,
        estimates: Estimates,
        record: Record,
        etas: dict[str, Any] | None = None,
        clusters: np.ndarray | None = None,
    ) -> None:
        self._estimates, self._record, self._clusters = estimates, record, clusters
        if etas is not None:
            self._etas = etas
        self._reported = estimates.to_reported()
        self._estimable = self._reported.any(axis=1)
        values = np.where(self._estimable, self._reported @ estimates.coefs[: self._reported.shape[1]], np.nan)
        names = coefficient_names(estimates.predictors)
        self.model, self.params = model, pd.Series(values, pd.Index(names))
        self.k_constant, self.scale, self._use_t = model.k_constant, 1.0, True
        self.family, self.cov_type = estimates.family, record.cov_type
        self.global_deviance, self.nobs, self.df_fit = record.global_deviance, record.nobs, record.df_fit
        self.df_resid, self.df_model = record.nobs - record.df_fit, record.df_fit - model.k_constant
        self.df_resid_inference = record.df_inference or self.df_resid
        self.converged, self.deviance_path = record.converged, list(record.deviance_path)
        self.n_cycles, self.n_newton, self.n_dropped = record.n_cycles, record.n_newton, record.n_dropped
        self.warnings = [_WARNINGS.get(kind, ConvergenceWarning)(message) for kind, message in record.warnings]

    def __repr__(self) -> str:
        return f"<GAMLSSResults {self.family.name}: {self.model.formula}, global deviance {self.global_deviance:.7g}>"

    # The fit.

    @property
    def llf(self) -> float:
        return -self.global_deviance / 2

    @property
    def df_by_parameter(self) -> dict[str, float]:
        """Each estimated parameter's share of `df_fit`."""
        return {
            name: predictor.unpenalised_df + sum(term["edf"] for term in self._record.penalties[name].values())
            for name, predictor in self._estimates.predictors.items()
        }

    def gaic(self, k: float = 2) -> float:
        """The global deviance plus `k` for each degree of freedom."""
        return self.global_deviance + k * self.df_fit

    @property
    def aic(self) -> float:
        return self.gaic(2)

    @property
    def sbc(self) -> float:
        return self.gaic(float(np.log(self.nobs)))

    bic = sbc

    # The coefficients.

    def coef(self, which: str = "mu") -> pd.Series:
        """One parameter's coefficients, without the prefix on their labels. A fixed parameter has none."""
        check_parameter(self.family, which)
        own = self.params[self.params.index.str.startswith(f"{which}.")]
        return own.set_axis([name.removeprefix(f"{which}.") for name in own.index])

    @cached_property
    def normalized_cov_params(self) -> pd.DataFrame:
        matrix = self._reported @ self._estimates.covariance.head @ self._reported.T
        matrix = np.where(np.outer(self._estimable, self._estimable), (matrix + matrix.T) / 2, np.nan)
        return pd.DataFrame(matrix, self.params.index, self.params.index)

    def cov_params(self, r_matrix: Any = None, column: Any = None, **options: Any) -> Any:
        """The covariance of `params`, of the combinations in `r_matrix`, or of `column` (labels or positions)."""
        if column is None:
            return super().cov_params(r_matrix, **options)
        matrix = super().cov_params(**options)
        return (matrix.iloc if np.asarray(column).dtype.kind == "i" else matrix.loc)[column, column]

    @cached_property
    def bse(self) -> pd.Series:
        variances = ((self._reported @ self._estimates.covariance.head) * self._reported).sum(axis=1)
        return pd.Series(np.sqrt(np.where(variances > 0, variances, np.nan)), self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        return pd.Series(2 * special.stdtr(self._df_tests, -self.tvalues.abs().to_numpy()), self.params.index)

    @property
    def _df_tests(self) -> float:
        return self.df_resid_inference if self.use_t else np.inf

    def _critical(self, alpha: float) -> float:
        """The multiple of a standard error that gives a 1 - alpha interval."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
        return float(-special.stdtrit(self._df_tests, alpha / 2))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald intervals for `params`, in columns 0 and 1."""
        reach = self._critical(alpha) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    tidy = inference.tidy
    t_test = inference.t_test
    t_test_pairwise = inference.t_test_pairwise
    wald_test = inference.wald_test
    wald_test_terms = inference.wald_test_terms
    drop1 = stepwise.drop1
    summary = summary
    smooth_table = effects.smooth_table
    get_smooth = effects.get_smooth

    # The training rows and new ones.

    @cached_property
    def _etas(self) -> dict[str, Any]:
        """Each estimated parameter's predictor on the training rows; a scalar if it is constant."""
        rows = self._estimates.rows(self.model.sample.data, self._estimates.predictors)
        return {name: self._estimates.eta(name, values) for name, values in rows.items()}

    def fitted(self, which: str = "mu") -> pd.Series:
        """A parameter's fitted values, on the index of the rows used."""
        return self.predict(which=which)

    @property
    def fittedvalues(self) -> pd.Series:
        return self.fitted("mu")

    @property
    def resid(self) -> pd.Series:
        """Normalised quantile residuals; see `zscores`."""
        return self.zscores().rename("resid")

    predict = prediction.predict
    predict_all = prediction.predict_all
    get_prediction = prediction.get_prediction
    get_distribution = prediction.get_distribution
    simulate = prediction.simulate
    contributions = effects.contributions
    term_effects = effects.term_effects
    partial_residuals = effects.partial_residuals
    centiles = charts.centiles
    centile_bands = charts.centile_bands
    centile_shares = charts.centile_shares
    zscores = charts.zscores
    lms_table = charts.lms_table
    adapt = sites.adapt

    variance_explained = scores.fit_variance_explained
    evaluate = scores.evaluate
    generalised_r2 = scores.generalised_r2
    residual_summary = diagnostics.residual_summary
    worm = diagnostics.worm
    q_stats = diagnostics.q_stats

    plot_fit = plots.plot_fit
    plot_predictions = plots.plot_predictions
    plot_contributions = plots.plot_contributions
    plot_terms = plots.plot_terms
    plot_centiles = plots.plot_centiles
    plot_diagnostics = plots.plot_diagnostics
    plot_worm = plots.plot_worm

    # Refitting and storage.

    def update(
        self,
        formula: str | None = None,
        *,
        sigma_formula: str | None = None,
        nu_formula: str | None = None,
        tau_formula: str | None = None,
        family: Any = None,
        data: Any = None,
        fixed: Mapping[str, float] | None = None,
        **options: Any,
    ) -> GAMLSSResults:
        """Refit with changes. In a formula, ``.`` stands for that side of the old one: ``". ~ . + z"``.

        Other keywords are those of `GAMLSS` and `GAMLSS.fit`. What is not given stays as it was.
        """
        changes = {"mu": formula, "sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula}
        old = self.model.formulas
        formulas = {name: update_formula(old.get(name, "~ 1"), new) for name, new in changes.items() if new is not None}
        rows: dict[str, Any] = {key: options.pop(key) for key in ("weights", "subset", "missing") if key in options}
        names = names_used(
            [text for text in (*changes.values(), rows.get("subset")) if isinstance(text, str)], caller_scope()
        )
        if data is not None:
            condition = self.model._sample and self.model._sample.condition
            if condition and "subset" not in rows:
                rows["subset"], names = condition[0], condition[1] | names
            rows = self._record.row_options | rows
            if lost := [key for key, value in rows.items() if value is True]:
                raise ValueError(f"The old {lost[0]} cannot be applied to new data; pass {lost[0]}= again, or None.")
        model = self.model._respecified(self.model._spec.changed(formulas, family, fixed), data, names, **rows)
        return self._refit(model, options, same_data=data is None)

    def _refit(self, model: GAMLSS, options: dict[str, Any], same_data: bool) -> GAMLSSResults:
        """Fit another model with this fit's settings."""
        settings = {key: getattr(self._record, key) for key in ("method", "n_cyc", "c_crit", "cov_type")} | options
        if settings["cov_type"] == "cluster" and "cov_kwds" not in settings:
            groups: Any = self._record.groups_column
            if groups not in model.sample.source.columns:
                known = pd.Index(self.model.sample.positions if same_data else []).get_indexer(model.sample.positions)
                if self._clusters is None or (known < 0).any():
                    raise ValueError("The clusters of these rows are not known; pass cov_kwds={'groups': ...} again.")
                groups = self._clusters[known]
            settings["cov_kwds"] = {"groups": groups}
        return model.fit(**settings)

    def _start_values(self, sample: Sample) -> dict[str, np.ndarray]:
        """This fit's parameters on another model's rows."""
        own = self.model._sample
        if own is not None and own.index.equals(sample.index):
            values = self.predict_all()
        else:
            with warnings.catch_warnings(action="ignore"):
                values = self.predict_all(sample.source.iloc[sample.positions])
        return {name: column.fillna(column.median()).to_numpy() for name, column in values.items()}

    @property
    def _fingerprint(self) -> list[Any]:
        return self._record.fingerprint or self.model.sample.fingerprint

    save = storage.save

    @classmethod
    def load(cls, path: Any, **supplied: Any) -> GAMLSSResults:
        """The same as `gamlsspy.load`."""
        return storage.load(path, **supplied)

    def remove_data(self) -> None:
        """Forget the training rows, in place. Prediction on new data and the summary still work."""
        self._record = replace(self._record, fingerprint=self._fingerprint)
        model = self.model
        self.model = model._without_data(model._spec, model._response, self._estimates.predictors, model._scope)
        self._clusters = None
        self.__dict__.pop("_etas", None)


_WARNINGS = {name: value for name, value in vars(exceptions).items() if isinstance(value, type)}
