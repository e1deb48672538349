"""Fitting rival models on one fixed set of rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..exceptions import UnboundedWarning
from ..fitting import Control
from ..formula import caller_scope, formula_variables, update_formula
from ..inference.covariances import choose_covariance, chosen_kind, fit, on_clusters, repeat_covariance
from ..inference.evidence import Basis, require_comparable
from ..inference.jobs import reason
from ..model import CovarianceChoice, FittedModel, RowChoice, Specification, TrainingData, names_used
from ..model.rows import effective_size
from ..model.training import check_size, learn_predictors, on_own_rows, suited_frame
from ..prediction.data import PredictionData


@dataclass(frozen=True)
class CandidateFitter:
    """All that a worker needs to fit a candidate: the rows, their weights, the caller's names and the settings.

    Attributes
    ----------
    positions : ndarray
        Where the rows are in the source.
    covariance : CovarianceChoice or None
        None for the default. Another matters only with sampling weights, whose criteria follow from it.
    base : TrainingData or None
        A model on these rows. A candidate takes over its columns for each formula that they share.
    start : dict
        The linear predictors from which candidates start, by parameter.
    """

    data: pd.DataFrame
    choice: RowChoice
    scope: dict[str, Any]
    control: Control
    positions: np.ndarray
    covariance: CovarianceChoice | None = None
    base: TrainingData | None = None
    start: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: FittedModel | TrainingData, formulas: Iterable[str] = ()) -> CandidateFitter:
        """For the rows of a model that are also complete in the variables of `formulas`, with a fit's settings."""
        training, control, covariance = model, Control(), None
        if isinstance(model, FittedModel):
            training, control = model.training, model.facts.control
            if model.data_facts.sampling and (kind := chosen_kind(model)):
                covariance = choose_covariance(kind, repeat_covariance(model, training, same_source=True), training)
        assert isinstance(training, TrainingData)
        data, formulas = training.data, list(formulas)
        mentioned = (formula_variables(update_formula("~ 1", text), training.source.columns) for text in formulas)
        if extra := sorted(set().union(*mentioned) - set(data.columns)):
            data = data.assign(**{name: training.source[name].array[training.positions] for name in extra})
        choice = on_own_rows(training.choice, training.observations.weights, data)
        choice = replace(choice, subset=None, whole_are_counts=not training.observations.sampling)
        scope = training.frame.scope | names_used(formulas, caller_scope(), data.columns)
        fitter = cls(data, choice, scope, control, training.positions, covariance, training)
        complete = data[extra].notna().all(axis=1).to_numpy() if extra else np.ones(1, dtype=bool)
        return fitter if complete.all() else fitter.take(complete)

    def take(self, rows: np.ndarray, weights: np.ndarray | None = None) -> CandidateFitter:
        """For the rows of a mask, with any other `weights` on those rows."""
        choice, covariance = self.choice, self.covariance
        if weights is not None or isinstance(choice.weights, np.ndarray):
            choice = replace(choice, weights=choice.weights[rows] if weights is None else weights)
        if covariance is not None and covariance.clusters is not None:
            covariance = on_clusters(covariance, pd.factorize(covariance.clusters[rows])[0])
        start = {name: eta[rows] if np.ndim(eta) else eta for name, eta in self.start.items()}
        return CandidateFitter(
            self.data[rows], choice, self.scope, self.control, self.positions[rows], covariance, None, start
        )

    def near(self, fitted: FittedModel) -> CandidateFitter:
        """For candidates that resemble a fit to these rows, and so start from it.

        R's estimator stops where it slows down, so it starts afresh. So do the neighbours of a fit that went wrong.
        """
        warm = self.control.method != "rs" and fitted.facts.converged
        start = PredictionData(fitted, None, caution=False).etas(fitted.predictors) if warm else {}
        return replace(self, base=fitted.training, start=start)

    def training(self, spec: Specification) -> TrainingData:
        if self.base is None:
            return TrainingData.build(spec, self.data, self.scope, self.choice)
        base, (spec, frame) = self.base, suited_frame(spec, self.data, self.scope, self.choice)
        training = TrainingData(spec, frame, self.data, self.choice, {})
        if spec.family is base.spec.family and len(frame.index) == len(base.index):
            training.fingerprint = base.fingerprint
        known = {base.frame.designs[name].formula: name for name in base.predictors}
        like = {name: known.get(frame.designs[name].formula) for name in spec.estimated}
        fresh = [name for name, other in like.items() if other is None]
        if len(frame.index) < len(base.index) or not all(frame.designs[name].column_names for name in fresh):
            fresh = spec.estimated  # the formulas without columns are judged beside the others
        check_size(frame, spec.estimated, nobs := training.observations.nobs, len(frame.index))
        predictors, linear = learn_predictors(frame, fresh, nobs, self.choice) if fresh else ({}, {})
        training.predictors = {name: predictors.get(name) or base.predictors[str(like[name])] for name in like}
        training.linear = {name: linear.get(name) or base.linear[str(like[name])] for name in like}
        return training

    def fit(self, spec: Specification) -> FittedModel:
        training = self.training(spec)
        names = training.spec.family.parameter_names
        free = [name for name, linear in training.linear.items() if linear.is_free]
        start = {names.index(name): eta for name, eta in self.start.items() if name in free}
        return fit(training, self.control, self.covariance, start)

    def attempt(self, spec: Specification, reference: FittedModel | None) -> dict[str, Any]:
        """A row of a comparison table. A candidate that fails, or does not compare with `reference`, has a reason."""
        try:
            fitted = self.fit(spec)
            if reference is not None:
                require_comparable(reference, fitted)
        except Exception as error:
            return failure(error)
        return describe(fitted, search_basis(fitted))


def search_basis(fitted: FittedModel) -> Basis:
    """The basis for a candidate whose rivals are not yet known: marginal, unless R's estimator was asked for."""
    basis = Basis.of([fitted])
    integrable = basis.random and fitted.facts.control.method != "rs" and np.isfinite(fitted.marginal_deviance)
    return replace(basis, random="marginal") if integrable else basis


def failure(error: Exception) -> dict[str, Any]:
    figures = {"df": np.nan, "deviance": np.nan, "likelihood": "", "converged": False}
    return figures | {"status": f"failed: {reason(error)}", "eligible": False}


def describe(fitted: FittedModel, basis: Basis | None = None) -> dict[str, Any]:
    """A fit's row of a comparison table. An unbounded likelihood has no deviance.

    Only an `eligible` fit may be chosen: one that converged, by R's own rule if R's estimator was asked for.
    """
    basis, facts = basis or Basis.of([fitted]), fitted.facts
    unbounded = any(isinstance(warning, UnboundedWarning) for warning in fitted.warnings)
    deviance, df = (np.nan, basis.unadjusted(fitted)[1]) if unbounded else basis.figures(fitted)
    stopped = facts.converged or (facts.control.method == "rs" and facts.n_cycles < facts.control.n_cyc)
    return {
        "df": df,
        "deviance": deviance,
        "likelihood": str(basis),
        "converged": facts.converged,
        "status": status(fitted.warnings),
        "eligible": bool(stopped and np.isfinite(deviance)),
    }


def criterion(row: dict[str, Any], k: float) -> float:
    """The GAIC of a row; infinite if it may not be chosen."""
    return row["deviance"] + k * row["df"] if row["eligible"] else np.inf


def tabulate(rows: Iterable[dict[str, Any]], index: Any, **penalties: float) -> pd.DataFrame:
    """Rows as a table, with a GAIC under each name in `penalties`.

    A fit that may not be chosen has none where it would look the best. Without random effects the marginal
    likelihood is the ordinary one, so the fullest name of a `likelihood` serves for all the rows.
    """
    table = pd.DataFrame(list(rows), index)
    for name, k in reversed(penalties.items()):
        gaic, eligible = table["deviance"] + k * table["df"], table["eligible"]
        shown = gaic.mask(~eligible & (gaic <= gaic[eligible].min()))
        table.insert(list(table.columns).index("deviance") + 1, name, shown)
    names = set(table["likelihood"]) - {"", "ordinary"}
    return table.assign(likelihood=max(names, key=len, default="ordinary"))


def is_censored_call(name: Any, data: pd.DataFrame) -> bool:
    """Whether a response that a user named is a call such as ``Surv(y, seen)``, and not a column."""
    return isinstance(name, str) and name not in data.columns and name.lstrip().startswith("Surv(")


def status(warnings: Iterable[Warning]) -> str:
    return " ".join(map(str, warnings)) or "ok"


def penalty(k: Any, nobs: float) -> float:
    """The GAIC penalty: a number, "aic", or "sbc" (also "bic")."""
    value = {"aic": 2.0, "sbc": np.log(nobs), "bic": np.log(nobs)}.get(k.lower()) if isinstance(k, str) else k
    if not (isinstance(value, int | float | np.number) and value >= 0):
        raise ValueError(f"k must be a number of 0 or more, 'aic' or 'sbc', not {k!r}.")
    return float(value)


def sample_size(model: FittedModel | TrainingData) -> float:
    """The number of observations for Schwarz's criterion: the effective one under sampling weights."""
    if isinstance(model, FittedModel):
        return Basis.of([model]).nobs(model)
    observations = model.observations
    return effective_size(observations.row_weights) if observations.sampling else observations.nobs
