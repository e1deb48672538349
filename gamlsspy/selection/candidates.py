"""Fitting rival models on one fixed set of rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..exceptions import UnboundedWarning
from ..fitting import Control
from ..formula import caller_scope, formula_variables, update_formula
from ..inference.covariances import fit
from ..inference.jobs import reason
from ..inference.ratio import require_comparable
from ..model import FittedModel, RowChoice, Specification, TrainingData, names_used
from ..model.training import on_own_rows


@dataclass(frozen=True)
class CandidateFitter:
    """All that a worker needs to fit a candidate: the rows, their weights, the caller's names and the settings."""

    data: pd.DataFrame
    choice: RowChoice
    scope: dict[str, Any]
    control: Control
    positions: np.ndarray  # of the rows, in the source

    @classmethod
    def of(cls, model: FittedModel | TrainingData, formulas: Iterable[str] = ()) -> CandidateFitter:
        """For the rows of a model that are also complete in the variables of `formulas`, with a fit's settings."""
        training, control = (
            (model.training, model.facts.control) if isinstance(model, FittedModel) else (model, Control())
        )
        data, positions, formulas = training.data, training.positions, list(formulas)
        weights = on_own_rows(training.choice, training.observations.weights, data).weights
        mentioned = (formula_variables(update_formula("~ 1", text), training.source.columns) for text in formulas)
        if extra := sorted(set().union(*mentioned) - set(data.columns)):
            data = data.assign(**{name: training.source[name].array[positions] for name in extra})
            complete = data[extra].notna().all(axis=1).to_numpy()
            data, positions = data[complete], positions[complete]
            weights = weights[complete] if isinstance(weights, np.ndarray) else weights
        scope = training.frame.scope | names_used(formulas, caller_scope(), data.columns)
        return cls(data, RowChoice(weights, training.choice.weight_keyword), scope, control, positions)

    def with_weights(self, weights: np.ndarray) -> CandidateFitter:
        return replace(self, choice=replace(self.choice, weights=weights))

    def training(self, spec: Specification) -> TrainingData:
        return TrainingData.build(spec, self.data, self.scope, self.choice)

    def fit(self, spec: Specification) -> FittedModel:
        return fit(self.training(spec), self.control)

    def attempt(self, spec: Specification, reference: FittedModel | None) -> dict[str, Any]:
        """A row of a comparison table. A candidate that fails, or does not compare with `reference`, has a reason."""
        try:
            fitted = self.fit(spec)
            if reference is not None:
                require_comparable(reference, fitted)
        except Exception as error:
            return failure(error)
        return describe(fitted)


def failure(error: Exception) -> dict[str, Any]:
    return {"df": np.nan, "deviance": np.nan, "converged": False, "status": f"failed: {reason(error)}"}


def describe(fitted: FittedModel) -> dict[str, Any]:
    """An unbounded likelihood has no deviance to rank by."""
    unbounded = any(isinstance(warning, UnboundedWarning) for warning in fitted.warnings)
    return {
        "df": fitted.facts.df_fit,
        "deviance": np.nan if unbounded else fitted.facts.global_deviance,
        "converged": fitted.facts.converged,
        "status": status(fitted.warnings),
    }


def status(warnings: Iterable[Warning]) -> str:
    return " ".join(map(str, warnings)) or "ok"


def penalty(k: Any, nobs: float) -> float:
    """The GAIC penalty: a number, "aic", or "sbc" (also "bic")."""
    value = {"aic": 2.0, "sbc": np.log(nobs), "bic": np.log(nobs)}.get(k.lower()) if isinstance(k, str) else k
    if not (isinstance(value, int | float | np.number) and value >= 0):
        raise ValueError(f"k must be a number of 0 or more, 'aic' or 'sbc', not {k!r}.")
    return float(value)
