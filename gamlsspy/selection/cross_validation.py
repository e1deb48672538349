"""Scores on rows that a fit did not see."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..diagnostics.scores import score
from ..fitting.rs.rules import runs_rs_to_the_end
from ..formula import warn
from ..inference.jobs import generator, run
from ..inference.units import unit_codes
from ..likelihood import Observations
from ..model import CovarianceChoice, FittedModel, Specification, TrainingData
from ..prediction.data import PredictionData
from .candidates import CandidateFitter


class Fold(NamedTuple):
    """The positions of the rows that are scored, and of those that are fitted: by default, all the others.

    `counts` says how many observations of each scored row are held out, where that is not all of them.
    """

    test: np.ndarray
    train: np.ndarray | None = None
    counts: np.ndarray | None = None

    def split(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weight among those that are scored, and among those that are fitted."""
        held = np.bincount(self.test, weights[self.test] if self.counts is None else self.counts, len(weights))
        return held, weights - held if self.train is None else weights * np.bincount(self.train, minlength=len(weights))


def cross_validate(
    model: FittedModel | TrainingData,
    folds: Any = 10,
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
    # Where RS alone fits a model it is quick, and starting afresh gives the very digits of any other call.
    if isinstance(model, FittedModel) and not runs_rs_to_the_end(training.likelihood()):
        fitter = fitter.near(model)
    weights = training.observations.row_weights
    if training.observations.weights is None:  # a splitter may repeat rows
        fitter = replace(fitter, choice=replace(fitter.choice, weight_keyword="freq_weights"))
    # Scores need no sandwich, and the folds learn their own columns.
    fitter = replace(fitter, covariance=CovarianceChoice(), base=None)

    labels, parts = _folds(training, folds, groups, rng)
    if training.spec.family.categories:
        parts = [_with_every_category(part, training.observations) for part in parts]
    tasks = [(fitter, training.spec, weights, part, label, score_options) for label, part in zip(labels, parts)]
    scores, troubles = zip(*run(_score_fold, tasks, n_jobs, progress, "folds"))
    if failed := [trouble for trouble in troubles if trouble]:
        warn(f"{len(failed)} of {len(tasks)} folds did not converge: {failed[0]}", ConvergenceWarning)
    return pd.DataFrame(list(scores), labels.rename("fold"))


def _folds(training: TrainingData, folds: Any, groups: Any, rng: Any) -> tuple[pd.Index, list[Fold]]:
    """The folds' labels, and the folds."""
    units = None if groups is None else unit_codes(training, groups, "groups")
    if isinstance(folds, int | np.integer):
        return pd.RangeIndex(max(folds, 0)), _random_folds(training, int(folds), units, generator(rng))
    if hasattr(folds, "get_n_splits"):
        pairs = list(folds.split(training.data, training.observations.y, units))
        # A splitter that was made for the whole frame, as PredefinedSplit is, counts the rows that the fit left out.
        whole = any(np.max(part, initial=0) >= len(training.index) for pair in pairs for part in pair)
        return pd.RangeIndex(len(pairs)), _given_folds(training, pairs, whole)
    if not isinstance(folds, Iterable):
        raise ValueError(f"folds must be a whole number, a label for each row, or a splitter; not {folds!r}.")
    if groups is not None:
        raise ValueError("groups= goes with a number of folds or a splitter. These folds already place every row.")
    folds = list(folds) if isinstance(folds, Iterator) else folds
    if isinstance(folds, list | tuple) and len(folds) and isinstance(folds[0], list | tuple):
        return pd.RangeIndex(len(folds)), _given_folds(training, folds, whole=True)
    codes, labels = pd.factorize(training.column(folds, "folds"), sort=True)
    if len(labels) < 2:
        raise ValueError("folds must hold at least two different labels.")
    return pd.Index(labels), [Fold(np.flatnonzero(codes == code)) for code in range(len(labels))]


def _random_folds(training: TrainingData, count: int, units: np.ndarray | None, rng: np.random.Generator) -> list[Fold]:
    frequencies, kind = training.observations.frequencies, "rows" if units is None else "groups"
    codes = np.arange(len(training.index)) if units is None else units
    if units is None and (series := training.observations.series) and 2 <= count <= len(codes):
        # A row's neighbours would give it away. So whole series are held out, or runs of them if they are too few.
        codes[series.order] = np.arange(len(codes)) * count // len(codes)
        codes = series.groups if series.groups.max() + 1 >= count else codes
    if not 2 <= count <= codes.max() + 1:
        raise ValueError(f"folds must be from 2 to the number of {kind} ({codes.max() + 1:,}), not {count!r}.")
    if units is None and frequencies is not None:  # deal out the observations, not the rows
        dealt = rng.multinomial(frequencies, np.full(count, 1 / count)).T
        return [Fold(np.flatnonzero(held), counts=held[held > 0]) for held in dealt]
    fold_of = rng.permutation(codes.max() + 1)[codes] % count
    return [Fold(np.flatnonzero(fold_of == fold)) for fold in range(count)]


def _given_folds(training: TrainingData, pairs: Any, whole: bool) -> list[Fold]:
    """From (train, test) positions among the rows in use or, if `whole`, in the data as given."""
    size = len(training.source if whole else training.index)
    in_use = np.full(size, -1)
    in_use[training.positions if whole else slice(None)] = np.arange(len(training.index))
    found: list[Fold] = []
    for pair in pairs:
        try:
            train, test = (rows[rows >= 0] for rows in (in_use[np.asarray(part)] for part in pair))
        except (IndexError, ValueError):
            raise ValueError(f"Each fold must be a pair (train, test) of positions among {size:,} rows.") from None
        found.append(Fold(test, train))
    if not found:
        raise ValueError("The splitter gave no folds.")
    return found


def _with_every_category(fold: Fold, observations: Observations) -> Fold:
    """The fold without its rows of categories that no fitted row has. They are fitted: no model could predict them."""
    y = observations.y
    if (shared := np.isin(y[fold.test], y[fold.split(observations.row_weights)[1] > 0])).all():
        return fold
    train = None if fold.train is None else np.concatenate([fold.train, fold.test[~shared]])
    return Fold(fold.test[shared], train, None if fold.counts is None else fold.counts[shared])


def _score_fold(
    fitter: CandidateFitter, spec: Specification, weights: np.ndarray, fold: Fold, label: Any, options: dict[str, Any]
) -> tuple[pd.Series, str]:
    held, kept = fold.split(weights)
    try:
        plain = fitter.choice.weights is None and kept.max() <= 1
        fitted = fitter.take(kept > 0, None if plain else kept[kept > 0]).fit(spec)
        # The rows at the ends of a range are always extrapolated, so that is no news.
        rows = PredictionData(fitted, fitter.data[held > 0], options.get("random", True), caution=False)
        scores = score(
            rows, weights=held[held > 0], **{key: value for key, value in options.items() if key != "random"}
        )
    except ValueError as error:
        raise ValueError(f"Fold {label} cannot be scored: {error}") from error
    return scores, "" if fitted.facts.converged else str(fitted.warnings[-1])
