"""Scores on rows that a fit did not see."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..formula import warn
from ..inference.jobs import run
from ..model import FittedModel, Specification, TrainingData
from ..prediction.data import PredictionData
from ..prediction.scores import score
from .candidates import CandidateFitter


def cross_validate(
    model: FittedModel | TrainingData,
    folds: int = 10,
    *,
    groups: Any = None,
    n_jobs: int | None = None,
    rng: Any = 0,
    progress: bool = True,
    **score_options: Any,
) -> pd.DataFrame:
    """Refit without each fold and score that fold: one row a fold, with the columns of `evaluate`."""
    if unknown := set(score_options) - {"quantiles", "levels", "random"}:
        raise TypeError(f"cross_validate() got an unexpected keyword argument {unknown.pop()!r}")
    training, fitter = model.training if isinstance(model, FittedModel) else model, CandidateFitter.of(model)
    units = np.arange(len(training.index)) if groups is None else pd.factorize(training.column(groups, "groups"))[0]
    if not (isinstance(folds, int | np.integer) and 2 <= folds <= units.max() + 1):
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"folds must be from 2 to the number of {kind} ({units.max() + 1:,}), not {folds!r}.")
    generator = np.random.default_rng(rng)
    weights = training.observations.row_weights
    if groups is None and training.observations.frequencies is not None:  # deal out the observations, not the rows
        held = list(generator.multinomial(weights.astype(int), np.full(folds, 1 / folds)).T)
    else:
        fold_of = generator.permutation(units.max() + 1)[units] % folds
        held = [weights * (fold_of == fold) for fold in range(folds)]
    tasks = [(fitter, training.spec, weights, part, fold, score_options) for fold, part in enumerate(held)]
    scores, troubles = zip(*run(_score_fold, tasks, n_jobs, progress, "folds"))
    if failed := [trouble for trouble in troubles if trouble]:
        warn(f"{len(failed)} of {folds} folds did not converge: {failed[0]}", ConvergenceWarning)
    return pd.DataFrame(list(scores), pd.RangeIndex(folds, name="fold"))


def _score_fold(
    fitter: CandidateFitter,
    spec: Specification,
    weights: np.ndarray,
    held: np.ndarray,
    fold: int,
    options: dict[str, Any],
) -> tuple[pd.Series, str]:
    try:
        fitted = fitter.with_weights(weights - held).fit(spec)
        # The rows at the ends of a range are always extrapolated, so that is no news.
        rows = PredictionData(fitted, fitter.data[held > 0], options.get("random", True), caution=False)
        scores = score(
            rows, weights=held[held > 0], **{key: value for key, value in options.items() if key != "random"}
        )
    except ValueError as error:
        raise ValueError(f"Fold {fold} cannot be scored: {error}") from error
    return scores, "" if fitted.facts.converged else str(fitted.warnings[-1])
