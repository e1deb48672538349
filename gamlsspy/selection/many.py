"""One model over many response columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.linalg import block_diag

from ..fitting import Control
from ..fitting.batch import Batch, can_batch
from ..formula import ModelFrame, as_frame, build_frame, caller_scope, parse_formula
from ..inference.covariances import fit
from ..inference.jobs import reason, run
from ..inference.term_tests import smooth_table
from ..inference.wald import tidy
from ..likelihood import Observations
from ..model import FittedModel, Predictor, RowChoice, Specification, TrainingData, coefficient_names
from ..model.response import check_response
from ..model.training import check_size, frame_for, learn_predictors, likelihood_of, weighted
from .candidates import status

#: Outcomes are fitted together in arrays of about this many cells, and sent to workers in several such batches.
_CELLS, _BATCHES = 32_768, 4
_PLACEHOLDER = "outcome__"


@dataclass
class _Answer:
    """One outcome's fit. `rows` has estimate, standard error, statistic, p-value and edf for each of `labels`."""

    status: str
    nobs: float
    labels: tuple[str, ...] = ()
    rows: Any = None
    df_fit: float = np.nan
    deviance: float = np.nan
    converged: bool = False


class _Shared:
    """The design, built once."""

    def __init__(self, spec: Specification, frame: ModelFrame, choice: RowChoice) -> None:
        self.spec, self.frame, self.choice = spec, frame, replace(choice, weights=frame.weights, subset=None)
        self.bd = frame.y if spec.family.binomial else None
        blank = Observations(np.zeros(len(frame.index)), {} if self.bd is None else {"bd": self.bd})
        self.observations = weighted(blank, frame.weights, choice)
        self.predictors, self.linear = learn_predictors(frame, spec.estimated, self.observations.nobs)
        self.labels = tuple(coefficient_names(self.predictors))
        self.weights = self.observations.row_weights

    def fit(self, names: list[Any], values: np.ndarray) -> list[_Answer]:
        answers: dict[int, _Answer] = {}
        for i, (name, y) in enumerate(zip(names, values)):
            try:
                self._check(name, y)
            except ValueError as error:
                answers[i] = self._failure(y, error)
        waiting = [i for i in range(len(names)) if i not in answers]
        size = max(_CELLS // values.shape[1], 1)
        for start in range(0, len(waiting), size):
            chosen = waiting[start : start + size]
            answers |= {chosen[j]: answer for j, answer in self._together(values[chosen]).items()}
        return [answers.get(i) or self._alone(y) for i, y in enumerate(values)]

    def _nobs(self, y: np.ndarray) -> int:
        seen = ~np.isnan(y)
        return int(seen.sum() if self.observations.frequencies is None else self.weights[seen].sum())

    def _failure(self, y: np.ndarray, error: Exception) -> _Answer:
        return _Answer(f"failed: {reason(error)}", self._nobs(y), self.labels, np.full((len(self.labels), 5), np.nan))

    def _check(self, name: Any, y: np.ndarray) -> None:
        seen = ~np.isnan(y)
        if not seen.any() or np.isinf(y).any():
            raise ValueError(f"The response {name} {'is not finite' if seen.any() else 'has no values'}.")
        rows: Any = slice(None) if seen.all() else seen
        check_response(
            self.observations.with_response(y).take(rows), self.spec.family, str(name), self.frame.index[rows]
        )
        check_size(self.frame, self.spec.estimated, self._nobs(y), int(seen.sum()))

    def _together(self, values: np.ndarray) -> dict[int, _Answer]:
        """The outcomes that the batch fitter certifies."""
        template = likelihood_of(self.spec, self.observations, self.linear)
        plain = not any(p.aliased or p.unpenalised_df > len(p.reported) for p in self.predictors.values())
        if self.spec.defaulted or not (plain and can_batch(template)):
            return {}
        seen = ~np.isnan(values)
        filler = np.zeros(len(values)) if self.bd is not None else values[np.arange(len(values)), seen.argmax(axis=1)]
        with np.errstate(all="ignore"):
            found = Batch(template, np.where(seen, values, filler[:, None]), seen * self.weights).fit(Control())
            natural = block_diag(*(p.to_reported for p in self.predictors.values()))
            estimates, df_fit = found.coefs @ natural.T, len(natural)
            errors = np.sqrt(((natural @ found.covariance) * natural).sum(axis=2))
            nobs = np.array([self._nobs(y) for y in values])
            p = 2 * special.stdtr(nobs[:, None] - df_fit, -np.abs(estimates / errors))
            rows = np.stack([estimates, errors, estimates / errors, p, np.full(p.shape, np.nan)], axis=2)
        return {
            int(i): _Answer("ok", nobs[i], self.labels, rows[i], df_fit, found.deviance[i], True)
            for i in np.flatnonzero(found.certified)
        }

    def _alone(self, y: np.ndarray) -> _Answer:
        try:
            fitted = fit(self._training(y), Control())
        except Exception as error:
            return self._failure(y, error)
        labels = tuple(fitted.names)
        rows = np.array(tidy(fitted)[["estimate", "std_error", "statistic", "p_value"]].assign(edf=np.nan))
        if not np.isfinite(y).all():
            rows[self._confounded(fitted)] = np.nan
        if any(predictor.terms for predictor in self.predictors.values()):
            smooths = smooth_table(fitted)
            tests = smooths[["statistic", "p_value", "edf"]].to_numpy(float)
            labels += tuple(f"{label} (smooth)" for label in smooths.index)
            rows = np.concatenate([rows, np.column_stack([np.full((len(tests), 2), np.nan), tests])])
        return _Answer(
            status(fitted.warnings),
            fitted.nobs,
            labels,
            rows,
            fitted.facts.df_fit,
            fitted.facts.global_deviance,
            fitted.facts.converged,
        )

    def _confounded(self, fitted: FittedModel) -> np.ndarray:
        """The coefficients that mean something else on this outcome's rows, as when the reference level is absent."""
        names: list[str] = []
        for name, own in fitted.predictors.items():
            if lost := set(own.aliased) - set(self.predictors[name].aliased):
                x = pd.DataFrame(fitted.training.values(own).x, columns=own.design.column_names)
                x = x / np.linalg.norm(x, axis=0).clip(1e-300)
                kept = x.drop(columns=own.aliased)
                shares = np.linalg.lstsq(kept, x[sorted(lost)], rcond=None)[0]
                names += [f"{name}.{column}" for column in kept.columns[np.abs(shares).max(axis=1) > 1e-6]]
        return fitted.names.isin(names)

    def _training(self, y: np.ndarray) -> TrainingData:
        """One outcome on its own rows, with the shared bases."""
        seen = ~np.isnan(y)
        response = y if self.bd is None else np.column_stack([y, self.bd - y])
        frame = self.frame.take(None if seen.all() else seen, response[seen])
        predictors, linear = self.predictors, self.linear
        if not seen.all():
            predictors, linear = {}, {}
            for name, shared in self.predictors.items():
                values = shared.evaluate(frame.data, caution=False)
                predictors[name], linear[name] = Predictor.assemble(shared.design, shared.terms, values, frame.weights)
        training = TrainingData(self.spec, frame, frame.data, replace(self.choice, weights=frame.weights), predictors)
        training.linear = linear
        return training


def fit_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    family: Any = "NO",
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    subset: Any = None,
    fixed: Mapping[str, float] | None = None,
    bd: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> pd.DataFrame:
    """Fit one model to each of many outcomes. Each keeps its own missing rows, and one that fails stops no other."""
    data, outcomes = _separate(as_frame(data), responses)
    left, right = parse_formula(formula)
    if left is not None:
        raise ValueError(f"fit_many takes a formula without a response, such as '~ {right.text}', and responses=.")
    formulas = {"mu": f"{_PLACEHOLDER} ~ {right.text}", "sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula}
    spec = Specification.checked(formulas, family, fixed)
    if bd is not None and not spec.family.binomial:
        raise ValueError(f"{spec.family.name} is not a binomial family, so it takes no bd.")
    if isinstance(bd, str) and bd not in data.columns:
        raise ValueError(f"bd names the column {bd!r}, which the data lack.")
    # The denominators stand in for the response, so that a row that lacks one is dropped as incomplete.
    data = data.assign(**{_PLACEHOLDER: data[bd] if isinstance(bd, str) else 1.0 if bd is None else bd})
    given = {"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights, "subset": subset}
    choice = RowChoice().changed(given)
    frame = frame_for(spec, data, caller_scope(), choice)
    shared = _Shared(spec, frame, choice)

    names, size = list(outcomes.columns), _BATCHES * max(_CELLS // len(frame.index), 1)
    if any(predictor.terms for predictor in shared.predictors.values()):
        size = min(size, 16)
    values, unreadable = _numbers(outcomes)
    tasks = [(names[i : i + size], values[i : i + size, frame.positions]) for i in range(0, len(names), size)]
    answers = [answer for part in run(shared.fit, tasks, n_jobs, progress, "batches of outcomes") for answer in part]
    for i, why in unreadable.items():
        answers[i].status = f"failed: {why}"
    return _table(names, answers)


def _separate(data: pd.DataFrame, responses: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates, and the outcomes in the same row order."""
    if np.ndim(responses) < 2 and not isinstance(responses, Mapping):
        names = [responses] if isinstance(responses, str) else list(responses)
        if absent := [name for name in names if name not in data.columns]:
            raise ValueError(f"responses names the column {absent[0]!r}, which the data lack.")
        data, outcomes = data.drop(columns=names), data[names]
    else:
        outcomes = pd.DataFrame(responses) if isinstance(responses, np.ndarray | list) else as_frame(responses)
        if len(outcomes) != len(data):
            raise ValueError(f"responses has {len(outcomes):,} rows, but data has {len(data):,}.")
        if isinstance(responses, pd.DataFrame) and not outcomes.index.equals(data.index):
            if not (outcomes.index.is_unique and data.index.isin(outcomes.index).all()):
                raise ValueError("responses and data have different indexes; align them, or pass an array.")
            outcomes = outcomes.loc[data.index]
    if not outcomes.shape[1] or not outcomes.columns.is_unique:
        raise ValueError("responses must hold at least one outcome, and no name twice.")
    return data, outcomes


def _numbers(outcomes: pd.DataFrame) -> tuple[np.ndarray, dict[int, str]]:
    """One row an outcome, and why any is not numbers."""
    values, unreadable = np.full(outcomes.shape[::-1], np.nan), {}
    plain = np.array([dtype.kind in "biuf" for dtype in outcomes.dtypes])
    values[plain] = outcomes.loc[:, plain].to_numpy(float, na_value=np.nan).T
    for i in np.flatnonzero(~plain):
        try:
            column = pd.DataFrame({"outcome": outcomes.iloc[:, i]})
            frame = build_frame({"mu": "outcome ~ 1"}, column, scope={}, is_special=lambda _: False)
            values[i, frame.positions] = frame.y
        except ValueError as error:
            unreadable[int(i)] = reason(error)
    return values, unreadable


def _table(names: list[Any], answers: list[_Answer]) -> pd.DataFrame:
    counts = [len(answer.labels) for answer in answers]
    table = pd.DataFrame(
        [label.split(".", 1) for answer in answers for label in answer.labels], columns=["parameter", "term"]
    )
    table.insert(0, "outcome", pd.Index(names, tupleize_cols=False).repeat(counts))
    table[["estimate", "std_error", "statistic", "p_value", "edf"]] = np.concatenate(
        [answer.rows for answer in answers]
    )
    fits = pd.DataFrame(
        [(a.nobs, a.df_fit, a.deviance, a.converged, a.status) for a in answers],
        columns=["nobs", "df_fit", "global_deviance", "converged", "status"],
    )
    fits.insert(3, "aic", fits["global_deviance"] + 2 * fits["df_fit"])
    fits.insert(4, "sbc", fits["global_deviance"] + np.log(fits["nobs"].clip(lower=1)) * fits["df_fit"])
    table = pd.concat([table, fits.iloc[np.repeat(np.arange(len(fits)), counts)].reset_index(drop=True)], axis=1)
    tested = table[table["converged"] & table["p_value"].notna()]
    adjusted = tested.groupby(["parameter", "term"])["p_value"].transform(stats.false_discovery_control)
    table.insert(7, "p_fdr", adjusted.astype(float))
    return table
