"""The GAMLSS model: the statsmodels face of a specification and its data."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from statsmodels.base.model import LikelihoodModel

from .covariance import CovarianceChoice
from .estimation import solve
from .families import Family
from .fitting import Control, Likelihood, robust
from .formula import Response, caller_scope, warn
from .predictors import Predictor, coefficient_names
from .record import Record
from .results import GAMLSSResults
from .sample import Sample
from .specification import Specification, check_parameter
from .verdict import judge


class GAMLSS(LikelihoodModel):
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
    weights : str or array, optional
        Each multiplies its row's log-likelihood. Whole numbers are frequencies, and a zero removes its row.
    subset : mask, index labels or str, optional
        The rows to use.
    fixed : dict, optional
        Parameters to hold at a value, such as ``{"tau": 2}``.
    missing : {"drop", "raise"}
        What to do with a row that lacks a value the model uses.
    """

    _sample: Sample | None
    endog: np.ndarray | None

    def __init__(
        self,
        formula: str,
        data: Any,
        *,
        sigma_formula: str | None = None,
        nu_formula: str | None = None,
        tau_formula: str | None = None,
        family: str | Family | type[Family] = "NO",
        weights: Any = None,
        subset: Any = None,
        fixed: Mapping[str, float] | None = None,
        missing: str = "drop",
    ) -> None:
        formulas = {"mu": formula, "sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula}
        spec = Specification.checked(formulas, family, fixed)
        self._attach(Sample.build(spec, data, caller_scope(), weights=weights, subset=subset, missing=missing))

    @classmethod
    def from_formula(cls, formula: str, data: Any, subset: Any = None, **options: Any) -> GAMLSS:
        """The same as the constructor, under statsmodels' usual name."""
        return cls(formula, data, subset=subset, **options)

    @classmethod
    def _of(cls, sample: Sample) -> GAMLSS:
        model = cls.__new__(cls)
        model._attach(sample)
        return model

    @classmethod
    def _without_data(
        cls, spec: Specification, response: Response, predictors: Mapping[str, Predictor], scope: dict[str, Any]
    ) -> GAMLSS:
        model = cls.__new__(cls)
        model._describe(spec, response, predictors, scope)
        return model

    def _attach(self, sample: Sample) -> None:
        self._describe(sample.spec, sample.response, sample.predictors, sample.frame.scope)
        self._sample, self.endog, self.data.row_labels = sample, sample.outcome.y, sample.index

    def _describe(
        self, spec: Specification, response: Response, predictors: Mapping[str, Predictor], scope: dict[str, Any]
    ) -> None:
        """In place of statsmodels' data handling, which expects one design matrix and would copy it."""
        self._sample = None
        self._spec, self._response, self._scope = spec, response, scope
        self.family, self.fixed, self.formulas, self.formula = (
            spec.family,
            spec.fixed,
            spec.formulas,
            spec.formulas["mu"],
        )
        names = coefficient_names(predictors)
        self.data = SimpleNamespace(xnames=names, param_names=names, cov_names=names, ynames=response.label)
        self.k_constant = int("mu" in predictors and predictors["mu"].design.has_intercept)
        self.endog = None

    @property
    def sample(self) -> Sample:
        """The rows in use and their columns."""
        if self._sample is None:
            raise ValueError(
                "This model was saved without its training rows. Pass data, or save with remove_data=False."
            )
        return self._sample

    @property
    def exog(self) -> np.ndarray:
        """The matrix of mu's ordinary terms."""
        return self.design_matrix("mu").to_numpy()

    def design_matrix(self, which: str = "mu") -> pd.DataFrame:
        """The columns of a parameter's ordinary terms, as R's ``model.matrix``."""
        check_parameter(self.family, which)
        if which not in self.formulas:
            raise ValueError(f"{which} is fixed, so it has no design matrix.")
        design = self.sample.frame.designs[which]
        return pd.DataFrame(design.evaluate(self.sample.data).x, self.sample.index, design.column_names)

    def fit(
        self,
        method: str = "auto",
        n_cyc: int = 200,
        c_crit: float = 0.001,
        start_from: Any = None,
        trace: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
    ) -> GAMLSSResults:
        """Maximise the (penalised) likelihood.

        Parameters
        ----------
        method : {"auto", "rs"}
            RS followed by joint Newton steps where they are needed, or RS alone with R's stopping rule.
        n_cyc : int
            The most RS cycles. Under "auto", Newton steps carry on from where they stop.
        c_crit : float
            The change in deviance that ends RS, and the most that a converged fit may have left to gain.
        start_from : GAMLSSResults or dict, optional
            An earlier fit, or values by parameter: one number, or one a row.
        trace : bool
            Print the deviance after each cycle and step.
        cov_type : {"nonrobust", "HC0", "HC1", "cluster", "qr", "optimhess"}
            The inverse of the exact observed information, a sandwich, or one of R's two kinds.
        cov_kwds : dict, optional
            ``{"groups": ...}`` for "cluster": a column name or one value a row.
        """
        control = checked_control(method, n_cyc, c_crit, trace)
        choice = CovarianceChoice.checked(cov_type, cov_kwds, self.sample)
        results = self._fit(control, choice, self._start(start_from))
        for warning in results.warnings:
            warn(str(warning), type(warning))
        return results

    def _fit(
        self, control: Control, choice: CovarianceChoice | None = None, start: Mapping[int, Any] | None = None
    ) -> GAMLSSResults:
        """Fit, leaving the warnings in the results instead of raising them."""
        sample, choice = self.sample, choice or CovarianceChoice("nonrobust")
        solution = solve(sample.spec, sample.predictors, sample.likelihood(), lambda: sample.data, control, start)
        estimates = solution.estimates()
        estimates = replace(estimates, covariance=choice.compute(solution, estimates, sample))
        verdict = judge(solution, lambda: sample.data, control.method)
        record = Record.of(solution, verdict, sample, control, choice)
        etas = {name: solution.likelihood.eta(solution.position(name), estimates.coefs) for name in sample.predictors}
        return GAMLSSResults(self, estimates, record, etas, choice.clusters)

    def _start(self, start_from: Any) -> dict[int, Any]:
        """Start values on the predictor scale, by position."""
        sample, starts = self.sample, {}
        earlier = isinstance(start_from, GAMLSSResults)
        if earlier:
            start_from = start_from._start_values(sample)
        elif start_from is not None and not isinstance(start_from, Mapping):
            raise ValueError("start_from must be a fitted model or a dict such as {'mu': 1.0, 'sigma': 0.2}.")
        for name, values in (start_from or {}).items():
            if earlier and name not in sample.predictors:
                continue
            k = check_parameter(self.family, name)
            values = np.asarray(sample.column(values, f"start_from[{name!r}]") if np.ndim(values) else values, float)
            domain = self.family.parameters[k].domain
            with np.errstate(all="ignore"):
                eta = self.family.links[name].link(values)
            if np.all(np.isfinite(eta) & (values > domain.low) & (values < domain.high)):
                starts[k] = eta
            elif not earlier:
                raise ValueError(f"start_from gives {name} a value outside its range.")
        return {k: eta for k, eta in starts.items() if self.family.parameter_names[k] in sample.predictors}

    def _respecified(self, spec: Specification, data: Any, names: Mapping[str, Any], **options: Any) -> GAMLSS:
        """Another model. `names` adds to this one's scope. Without `data`, what `options` omits is as in this one."""
        scope = {**self._scope, **names}
        if data is not None:
            return self._of(Sample.build(spec, data, scope, **options))
        sample = Sample.build(spec, self.sample.source, scope, **self.sample.options | options)
        if "subset" not in options:
            sample.condition = self.sample.condition
        return self._of(sample)

    # The likelihood as a function of `params`, for statsmodels.

    @cached_property
    def _coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of `params` are estimable, and the matrix from those to the fitter's coefficients."""
        predictors = self.sample.predictors.values()
        if any(p.penalised or any(s.term.extra_df for s in p.smooths) for p in predictors):
            raise ValueError("With smooth or random terms the likelihood is not a function of params alone.")
        natural = block_diag(*(p.to_reported for p in predictors))
        estimable = natural.any(axis=1)
        return estimable, np.linalg.inv(natural[estimable])

    def _at(self, params: Any) -> tuple[Likelihood, np.ndarray]:
        estimable, matrix = self._coordinates
        return self.sample.likelihood(), matrix @ np.asarray(params, dtype=float)[estimable]

    def _to_params(self, derivative: np.ndarray) -> np.ndarray:
        """Carry the last axis of a derivative from the fitter's coefficients to `params`."""
        estimable, matrix = self._coordinates
        full = np.zeros((*derivative.shape[:-1], len(estimable)))
        full[..., estimable] = derivative @ matrix
        return full

    @np.errstate(all="ignore")
    def loglikeobs(self, params: Any) -> np.ndarray:
        """Each row's weighted log-likelihood."""
        likelihood, coefs = self._at(params)
        return likelihood.by_row(coefs)[0] * (1.0 if likelihood.weights is None else likelihood.weights)

    def loglike(self, params: Any) -> float:
        """The log-likelihood."""
        return float(self.loglikeobs(params).sum())

    @np.errstate(all="ignore")
    def score_obs(self, params: Any) -> np.ndarray:
        """Each row's weighted gradient."""
        likelihood, coefs = self._at(params)
        scores = np.concatenate([block for _, block in robust.dense_scores(likelihood, coefs)])
        return self._to_params(scores if likelihood.weights is None else scores * likelihood.weights[:, None])

    def score(self, params: Any) -> np.ndarray:
        """The gradient of the log-likelihood."""
        return self.score_obs(params).sum(axis=0)

    @np.errstate(all="ignore")
    def information(self, params: Any) -> np.ndarray:
        """The observed information."""
        likelihood, coefs = self._at(params)
        return self._to_params(self._to_params(likelihood.evaluate(coefs, likelihood.free, "exact").hessian.head).T)

    def hessian(self, params: Any) -> np.ndarray:
        """The exact second derivatives of the log-likelihood."""
        return -self.information(params)


def checked_control(method: str = "auto", n_cyc: int = 200, c_crit: float = 0.001, trace: bool = False) -> Control:
    if str(method).lower() not in ("auto", "rs"):
        raise ValueError(f"method must be 'auto' or 'rs', not {method!r}. For R's CG() or mixed(), use 'auto'.")
    if not (isinstance(n_cyc, numbers.Real) and n_cyc >= 1 and n_cyc % 1 == 0):
        raise ValueError(f"n_cyc must be a whole number of 1 or more, not {n_cyc!r}.")
    if not (isinstance(c_crit, numbers.Real) and c_crit > 0):
        raise ValueError(f"c_crit must be a positive number, not {c_crit!r}.")
    return Control(method.lower(), int(n_cyc), float(c_crit), _print_step if trace else None)


def _print_step(stage: str, count: int, deviance: float) -> None:
    shown = f"{round(deviance, 4):.7g}" if abs(deviance) < 1e7 else f"{deviance:.0f}"
    print(f"GAMLSS-{stage} iteration {count}: Global Deviance = {shown}")


def gamlss(
    formula: str,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    family: str | Family | type[Family] = "NO",
    data: Any = None,
    *,
    weights: Any = None,
    subset: Any = None,
    fixed: Mapping[str, float] | None = None,
    missing: str = "drop",
    **fit_options: Any,
) -> GAMLSSResults:
    """R's call: build a `GAMLSS` model and fit it. Other keywords go to `GAMLSS.fit`."""
    if unknown := set(fit_options) - {"method", "n_cyc", "c_crit", "start_from", "trace", "cov_type", "cov_kwds"}:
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
        weights=weights,
        subset=subset,
        fixed=fixed,
        missing=missing,
    )
    return model.fit(**fit_options)
