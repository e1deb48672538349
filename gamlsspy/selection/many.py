"""One model over many response columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..formula import as_frame, build_frame, caller_scope, formula_variables, parse_formula, quote
from ..inference.covariances import checked_kind
from ..inference.jobs import reason, run
from ..model import FittedModel, RowChoice, Specification
from ..model.training import frame_for
from ..model.var_weights import with_var_weights
from .candidates import is_censored_call
from .outcomes import CELLS, FIGURES, PLACEHOLDER, Answer, Settings, SharedDesign

#: A worker is sent this many batches of outcomes at a time, or this many outcomes if they are fitted one by one.
_BATCHES, _ONE_BY_ONE = 2, 16


def fit_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    others: Mapping[str, str | None],
    formulas: Mapping[str, str] | None,
    family: Any,
    fixed: Mapping[str, float] | None,
    correlation: str | None,
    rows: dict[str, Any],
    bd: Any,
    cov_type: str | None,
    cov_kwds: Mapping[str, Any] | None,
    keep_models: bool,
    n_jobs: int | None,
    progress: bool,
) -> tuple[pd.DataFrame, dict[Any, FittedModel]]:
    """The table of `gamlsspy.fit_many`, and any models that are kept. `rows` has the keywords of `RowChoice`."""
    whole, scope, choice = as_frame(data), caller_scope(), RowChoice().changed(rows)
    left, right = parse_formula(formula)
    if left is not None:
        raise ValueError(f"fit_many takes a formula without a response, such as '~ {right.text}', and responses=.")
    spec = Specification.from_call(f"{PLACEHOLDER} ~ {right.text}", others, formulas, family, fixed, correlation)
    spec, whole = with_var_weights(spec, whole, None if choice.var_weights is False else choice.var_weights)
    choice = replace(choice, var_weights=False)
    data, outcomes, calls = _separate(whole, responses)
    names = list(outcomes.columns)
    frame = frame_for(spec, _with_placeholder(data, spec, bd, keep_models), scope, choice)
    if keep_models and (shared := {str(name) for name in names} & set(frame.data.columns)):
        raise ValueError(f"{shared.pop()!r} names both an outcome and a covariate; rename one to keep the models.")

    kind, options = checked_kind(cov_type, cov_kwds, choice.are_sampling_weights(frame.weights), len(frame.index))
    clusters = _clusters(whole, options.pop("groups"), frame.positions) if kind == "cluster" else None
    design = SharedDesign(spec, frame, choice, Settings(keep_models, bd, kind, options, clusters))

    size = _BATCHES * max(CELLS // len(frame.index), 1)
    if keep_models or kind != "nonrobust" or spec.correlation or any(own.terms for own in design.predictors.values()):
        size = min(size, _ONE_BY_ONE)
    values, unreadable = _numbers(outcomes)
    # The left side and the columns of each outcome that is more than a number a row under the shared family.
    apart = {names.index(call): (call, whole[used]) for call, used in calls.items()}
    if spec.family.categories:
        apart = {i: (quote(str(name)), outcomes[[name]].rename(columns=str)) for i, name in enumerate(names)} | apart
    values[list(apart)] = np.nan
    tasks = [(names[i : i + size], values[i : i + size, frame.positions]) for i in range(0, len(names), size)]
    answers = [answer for part in run(design.fit, tasks, n_jobs, progress, "batches of outcomes") for answer in part]
    for i, why in unreadable.items():
        answers[i].status = f"failed: {why}"
    if apart:
        covariates = frame.data.drop(columns=PLACEHOLDER)
        alone = [
            (left, covariates.assign(**{name: own[name].array[frame.positions] for name in own}), frame.scope)
            for left, own in apart.values()
        ]
        for i, answer in zip(apart, run(design.fit_apart, alone, n_jobs, progress, "outcomes")):
            answers[i] = answer
    return _table(names, answers), {name: answer.model for name, answer in zip(names, answers) if answer.model}


def _with_placeholder(data: pd.DataFrame, spec: Specification, bd: Any, keep_models: bool) -> pd.DataFrame:
    """Any denominators stand in for the response, so that a row that lacks one is dropped as incomplete."""
    if bd is not None and not spec.family.binomial:
        raise ValueError(f"{spec.family.name} is not a binomial family, so it takes no bd.")
    if isinstance(bd, str) and bd not in data.columns:
        raise ValueError(f"bd names the column {bd!r}, which the data lack.")
    if keep_models and np.ndim(bd):
        raise ValueError("To keep the models, give bd as a number or the name of a column, which new data can have.")
    return data.assign(**{PLACEHOLDER: data[bd] if isinstance(bd, str) else 1.0 if bd is None else bd})


def _clusters(data: pd.DataFrame, groups: Any, positions: np.ndarray) -> np.ndarray:
    """The cluster of each row in use."""
    if isinstance(groups, str) and groups not in data.columns:
        raise ValueError(f"groups names the column {groups!r}, which the data lack.")
    column = data[groups] if isinstance(groups, str) else data[[]].assign(groups=groups)["groups"]
    codes = pd.factorize(column.iloc[positions])[0]
    if codes.min() < 0 or not codes.any():
        raise ValueError("cov_type='cluster' needs a group for every row, and at least two groups.")
    return codes


def _separate(data: pd.DataFrame, responses: Any) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, list[str]]]:
    """The covariates, the outcomes in the same row order, and the columns of any that are calls of ``Surv``."""
    calls = {}
    if np.ndim(responses) < 2 and not isinstance(responses, Mapping):
        names = [responses] if isinstance(responses, str) else list(responses)
        calls = {name: formula_variables(f"{name} ~ 1", data.columns) for name in names if is_censored_call(name, data)}
        if absent := [name for name in names if name not in data.columns and name not in calls]:
            raise ValueError(f"responses names the column {absent[0]!r}, which the data lack.")
        outcomes = data.reindex(columns=names)
        data = data.drop(columns=[name for given in names for name in calls.get(given, [given])])
    else:
        outcomes = aligned(data, responses)
    if not outcomes.shape[1] or not outcomes.columns.is_unique:
        raise ValueError("responses must hold at least one outcome, and no name twice.")
    return data, outcomes, calls


def aligned(data: pd.DataFrame, responses: Any) -> pd.DataFrame:
    """A frame or array of outcomes, in the row order of `data`."""
    outcomes = pd.DataFrame(responses) if isinstance(responses, np.ndarray | list) else as_frame(responses)
    if len(outcomes) != len(data):
        raise ValueError(f"responses has {len(outcomes):,} rows, but data has {len(data):,}.")
    if isinstance(responses, pd.DataFrame) and not outcomes.index.equals(data.index):
        if not (outcomes.index.is_unique and data.index.isin(outcomes.index).all()):
            raise ValueError("responses and data have different indexes; align them, or pass an array.")
        outcomes = outcomes.loc[data.index]
    return outcomes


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


def _table(names: list[Any], answers: list[Answer]) -> pd.DataFrame:
    counts = [len(answer.labels) for answer in answers]
    codes, labels = pd.factorize(np.array([label for answer in answers for label in answer.labels], dtype=object))
    table = pd.DataFrame([label.split(".", 1) for label in labels], columns=["parameter", "term"])
    table = table.take(codes).reset_index(drop=True)
    table.insert(0, "outcome", pd.Index(names, tupleize_cols=False).repeat(counts))
    table[FIGURES] = np.concatenate([answer.rows for answer in answers])
    fits = pd.DataFrame(
        [(a.nobs, a.df_fit, a.deviance, a.converged, a.status) for a in answers],
        columns=["nobs", "df_fit", "global_deviance", "converged", "status"],
    )
    for place, name, k in ((3, "aic", 2), (4, "sbc", np.log(fits["nobs"].clip(lower=1)))):
        plain = fits["global_deviance"] + k * fits["df_fit"]
        fits.insert(place, name, [answer.criteria.get(name, value) for answer, value in zip(answers, plain)])
    for name in dict.fromkeys(name for answer in answers for name in answer.criteria if name not in fits):
        fits.insert(fits.shape[1] - 2, name, [answer.criteria.get(name, np.nan) for answer in answers])
    table = pd.concat([table, fits.iloc[np.repeat(np.arange(len(fits)), counts)].reset_index(drop=True)], axis=1)

    table["few_rows"] = table.pop("few_rows") == 1
    tested = table[table["converged"] & table["p_value"].notna()]
    adjusted = tested.groupby(["parameter", "term"])["p_value"].transform(stats.false_discovery_control)
    table.insert(7, "p_fdr", adjusted.astype(float))
    return table
