"""Fitting rival models on one fixed set of rows."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .exceptions import UnboundedWarning
from .fitting import Control
from .formula import caller_scope, formula_variables, update_formula
from .inference import require_comparable
from .jobs import reason
from .sample import Sample, own_rows
from .specification import Specification, names_used

if TYPE_CHECKING:
    from .model import GAMLSS
    from .results import GAMLSSResults


@dataclass
class Arena:
    """All that a worker needs to fit a candidate. `weights` is a column name or an array."""

    kind: type[GAMLSS]
    data: pd.DataFrame
    weights: Any
    scope: dict[str, Any]
    control: Control
    positions: np.ndarray  # of the rows, in the source

    @classmethod
    def of(cls, results: GAMLSSResults, formulas: Iterable[str] = ()) -> Arena:
        """The arena of a fit's model, with that fit's settings."""
        record = results._record
        return cls.of_model(results.model, Control(record.method, record.n_cyc, record.c_crit), formulas)

    @classmethod
    def of_model(cls, model: GAMLSS, control: Control, formulas: Iterable[str] = ()) -> Arena:
        """The rows of a model that are also complete in the variables of `formulas`."""
        sample, formulas = model.sample, list(formulas)
        data, weights = sample.data, own_rows(sample.options, sample.weights, sample.data)["weights"]
        positions = sample.positions
        extra = {
            name for text in formulas for name in formula_variables(update_formula("~ 1", text), sample.source.columns)
        } - set(data.columns)
        if extra:
            data = data.assign(**{name: sample.source[name].array[sample.positions] for name in sorted(extra)})
            complete = data[sorted(extra)].notna().all(axis=1).to_numpy()
            positions = positions[complete]
            data, weights = data[complete], weights[complete] if isinstance(weights, np.ndarray) else weights
        scope = model._scope | names_used(formulas, caller_scope(), data.columns)
        return cls(type(model), data, weights, scope, control, positions)

    def model(self, spec: Specification, rows: Any = slice(None)) -> GAMLSS:
        weights = self.weights[rows] if isinstance(self.weights, np.ndarray) else self.weights
        sample = Sample.build(spec, self.data.iloc[rows], self.scope, weights=weights, subset=None, missing="drop")
        return self.kind._of(sample)

    def attempt(self, spec: Specification, reference: GAMLSSResults | None) -> dict[str, Any]:
        """A row of a comparison table. A candidate that fails, or does not compare with `reference`, has a reason."""
        try:
            results = self.model(spec)._fit(self.control)
            if reference is not None:
                require_comparable(reference, results)
        except Exception as error:
            return failure(error)
        return describe(results)


def failure(error: Exception) -> dict[str, Any]:
    return {"df": np.nan, "deviance": np.nan, "converged": False, "status": f"failed: {reason(error)}"}


def describe(results: GAMLSSResults) -> dict[str, Any]:
    """An unbounded likelihood has no deviance to rank by."""
    unbounded = any(isinstance(warning, UnboundedWarning) for warning in results.warnings)
    return {
        "df": results.df_fit,
        "deviance": np.nan if unbounded else results.global_deviance,
        "converged": results.converged,
        "status": status(results.warnings),
    }


def status(warnings: Iterable[Warning]) -> str:
    return " ".join(map(str, warnings)) or "ok"


def stripped(results: GAMLSSResults) -> GAMLSSResults:
    """A copy without rows, light enough to send to every worker."""
    light = copy.copy(results)
    light.remove_data()
    return light


def penalty(k: Any, nobs: float) -> float:
    """The GAIC penalty: a number, "aic", or "sbc" (also "bic")."""
    value = {"aic": 2.0, "sbc": np.log(nobs), "bic": np.log(nobs)}.get(k.lower()) if isinstance(k, str) else k
    if not (isinstance(value, int | float | np.number) and value >= 0):
        raise ValueError(f"k must be a number of 0 or more, 'aic' or 'sbc', not {k!r}.")
    return float(value)
