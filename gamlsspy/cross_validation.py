"""Scores on rows that a fit did not see."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from .candidates import Arena
from .fitting import Control
from .formula import ExtrapolationWarning, warn
from .jobs import run
from .results import GAMLSSResults
from .specification import Specification


def cross_validate(
    results: GAMLSSResults,
    folds: int = 10,
    *,
    groups: Any = None,
    n_jobs: int | None = None,
    rng: Any = 0,
    progress: bool = True,
    **score_options: Any,
) -> pd.DataFrame:
    """Refit without each fold and score that fold: one row a fold, with the columns of `evaluate`.

    Everything is learned again from each training part, knots and smoothing included. Rows with the same value
    of `groups` (a column name or array) stay in one fold. Other keywords go to `evaluate`.
    """
    if unknown := set(score_options) - {"quantiles", "levels", "random"}:
        raise TypeError(f"cross_validate() got an unexpected keyword argument {unknown.pop()!r}")
    if isinstance(results, GAMLSSResults):
        model, arena = results.model, Arena.of(results)
    else:
        model, arena = results, Arena.of_model(results, Control())
    sample = model.sample
    units = np.arange(len(sample.index)) if groups is None else pd.factorize(sample.column(groups, "groups"))[0]
    if not (isinstance(folds, int | np.integer) and 2 <= folds <= units.max() + 1):
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"folds must be from 2 to the number of {kind} ({units.max() + 1:,}), not {folds!r}.")
    generator = np.random.default_rng(rng)
    arena = replace(arena, weights=sample.weights)
    weights = np.ones(len(units)) if sample.weights is None else sample.weights
    if groups is None and sample.weights is not None and sample.frequencies:  # deal out the observations, not the rows
        held = list(generator.multinomial(weights.astype(int), np.full(folds, 1 / folds)).T)
    else:
        fold_of = generator.permutation(units.max() + 1)[units] % folds
        held = [weights * (fold_of == fold) for fold in range(folds)]
    tasks = [(arena, model._spec, weights, part, fold, score_options) for fold, part in enumerate(held)]
    scores, troubles = zip(*run(_score_fold, tasks, n_jobs, progress, "folds"))
    if failed := [trouble for trouble in troubles if trouble]:
        warn(f"{len(failed)} of {folds} folds did not converge: {failed[0]}", ConvergenceWarning)
    return pd.DataFrame(list(scores), pd.RangeIndex(folds, name="fold"))


def _score_fold(
    arena: Arena, spec: Specification, weights: np.ndarray, held: np.ndarray, fold: int, options: dict[str, Any]
) -> tuple[pd.Series, str]:
    try:
        fit = replace(arena, weights=weights - held).model(spec)._fit(arena.control)
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # the end rows always are
            scores = fit.evaluate(arena.data[held > 0], weights=held[held > 0], **options)
    except ValueError as error:
        raise ValueError(f"Fold {fold} cannot be scored: {error}") from error
    return scores, "" if fit.converged else str(fit.warnings[-1])
