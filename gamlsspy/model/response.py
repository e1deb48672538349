"""The response as a family reads it, checked against the family's support."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import families
from ..families import Family, Inflated, Truncated
from ..families.catalogue.ordinal import MAX_CATEGORIES, OL
from ..families.derived.wrapper import unwrapped
from ..families.means import SIZE, is_rate
from ..formula import ModelFrame, Response
from ..likelihood import Censoring, Observations
from .specification import Specification

#: A response counts as constant if it varies by no more than this share of its size: two units of rounding.
_CONSTANT = 4e-16


def read_response(values: np.ndarray, response: Response, family: Family, data: Any = None) -> Observations:
    """Unweighted observations from the left side's values, with the row data that the family takes from `data`."""
    observations = _censored(values, family) if response.is_censored else _exact(values, response, family)
    if data is None or not family.data_columns:
        return observations
    return replace(observations, row_data=observations.row_data | read_row_data(family, data))


def read_row_data(family: Family, data: pd.DataFrame) -> dict[str, np.ndarray]:
    """The values that the family takes from columns of the data, such as each row's bound of truncation.

    Without a column of `var_weights`, each row is one observation.
    """
    found = {}
    for name, column in family.data_columns.items():
        if name == SIZE and column not in data.columns:
            data = data.assign(**{column: 1.0})
        if column not in data.columns:
            other = " For the distribution before truncation, use untruncated()." * isinstance(family, Truncated)
            raise ValueError(f"{family.name} needs the column {column!r}, which the data lack.{other}")
        values = pd.to_numeric(data[column], errors="coerce")
        if data[column].dtype.kind in "Mm" or (values.isna() & data[column].notna()).any():
            row = int((values.isna() & data[column].notna()).argmax())
            raise ValueError(
                f"{family.name} needs numbers in {column!r}, but it is {str(data[column].iloc[row])!r} in "
                f"{_row(data.index, row)}."
            )
        found[name] = values.to_numpy(float, na_value=np.nan)
        if name == SIZE and (bad := (found[name] < 0) | np.isinf(found[name])).any():
            row = int(bad.argmax())
            raise ValueError(
                f"var_weights must be finite and not negative, but are {found[name][row]:g} in {_row(data.index, row)}."
            )
    if SIZE in found:  # a new row that is a mean of nothing has no distribution
        found[SIZE] = np.where(found[SIZE] > 0, found[SIZE], np.nan)
    return found


def _row(index: pd.Index, position: int) -> str:
    return f"row {index[position : position + 1].tolist()[0]!r}"


def _censored(values: np.ndarray, family: Family) -> Observations:
    if family.binomial:
        raise ValueError(f"{family.name} needs cbind(successes, failures), so it cannot take a Surv response.")
    if is_rate(family):
        raise ValueError("A rate cannot be censored. Give the counts to Surv(), with offset(log(exposure)).")
    low, high, entry = np.ascontiguousarray(values.T)
    censoring = Censoring(low, high, entry if (entry > -np.inf).any() else None)
    return Observations(censoring.stand_in(family), censoring=censoring)


def _exact(values: np.ndarray, response: Response, family: Family) -> Observations:
    """From numbers, two columns from cbind, or the codes of the response's levels."""
    levels, label = response.levels, response.label
    if values.ndim == 2:
        if not family.binomial or values.shape[1] != 2:
            raise ValueError(
                f"The response {label} has {values.shape[1]} columns. Only binomial families, such as BI and BB, "
                "take cbind(successes, failures)."
            )
        return Observations(np.ascontiguousarray(values[:, 0]), {"bd": values.sum(axis=1)})
    wanted = 2 if family.binomial else family.categories
    if levels is not None and len(levels) != wanted and len(levels) > 1:
        shown = ", ".join(map(repr, list(levels)[:6]))
        raise ValueError(f"{family.name} needs a response of {wanted} levels; {label} has {len(levels)}: {shown}.")
    if family.binomial:
        return Observations(values, {"bd": np.ones(len(values))})
    return Observations(values if levels is None else values + 1)


def is_ordinal(family: Family) -> bool:
    """Whether the family is for ordered categories, which it takes from the response."""
    return isinstance(unwrapped(family)[1], OL)


def for_response(spec: Specification, frame: ModelFrame) -> Specification:
    """The specification, with a family of ordered categories made to suit those of the response."""
    response, family = frame.response, spec.family
    assert response is not None and frame.y is not None
    if not is_ordinal(family) or frame.y.ndim > 1:
        return spec
    levels = response.levels
    used = np.unique(frame.y) + (levels is not None)
    if len(used) < 2:
        return spec
    if levels is None and (used[0] < 1 or used[-1] > MAX_CATEGORIES or (used % 1).any()):
        shown = ", ".join(f"{value:g}" for value in used[:6]) + ", ..." * (len(used) > 6)
        raise ValueError(
            f"{family.name} needs categories numbered from 1 to at most {MAX_CATEGORIES}, but {response.label} "
            f"has {shown}. To number them in that order, write factor({response.label})."
        )
    if levels is not None and len(levels) > 2 and _is_alphabetical(response, frame.data):
        raise ValueError(
            f"{family.name} needs to know the order of the categories of {response.label}. Give it, lowest first, "
            f"as factor({response.label}, levels=c(...)) or as an ordered Categorical."
        )
    suited = family.for_categories(np.isin(np.arange(len(levels) if levels else used[-1]) + 1, used).tolist())
    return spec if suited is family else spec.changed(family=suited)


def _is_alphabetical(response: Response, data: pd.DataFrame) -> bool:
    """Whether the levels are words that stand in the order of the alphabet, with no sign that anyone chose it."""
    levels = response.levels or []
    stated = any(word in response.label for word in ("levels", "ordered", "cut(", "labels"))
    if stated or any(getattr(data[name].dtype, "ordered", False) for name in response.variables if name in data):
        return False
    words = all(isinstance(level, str) for level in levels) and not all(level[:1].isdigit() for level in levels)
    return words and levels in (sorted(levels), sorted(levels, key=str.casefold))


def _outside(observations: Observations, low: Any, high: Any, family: Family) -> np.ndarray:
    """Rows whose response, or all of whose interval, lies outside the values from `low` to `high`."""
    y, censoring = observations.y, observations.censoring
    exact = (y < low) | (y > high)
    if censoring is None:
        return exact
    start, end = np.maximum(censoring.low, family.just_below(low)), np.minimum(censoring.high, high)
    empty = np.floor(start) >= np.floor(end) if family.kind == "discrete" else start >= end
    return np.where(censoring.is_censored, empty, exact)


def impossible_rows(observations: Observations, family: Family) -> np.ndarray:
    """Rows that the family cannot give, whatever its parameters."""
    y, bd, support = observations.y, observations.row_data.get("bd"), family.support
    if isinstance(family, Truncated):
        beyond = _outside(observations, *family.bounds(observations.row_data), family.base)
        return beyond | impossible_rows(observations, family.base)
    bad = ~support.contains(y)
    if isinstance(family, Inflated):
        bad = impossible_rows(observations, family.base) & ~np.isin(y, family.points)
    if observations.censoring:
        bad = np.where(observations.is_censored, _outside(observations, support.low, support.high, family), bad)
    return bad if bd is None else bad | (y > bd) | (bd != np.floor(bd))


def count_atoms(observations: Observations, family: Family) -> int:
    """On how many rows the family gives a probability where another might give a density."""
    if is_rate(family):
        return len(observations)
    if family.kind == "mixed":
        return int((np.isin(observations.y, family.atoms) & ~observations.is_censored).sum())
    return len(observations) if family.kind == "discrete" else 0


def _described(observations: Observations, label: str, index: pd.Index, row: int) -> str:
    """What the response is in one row."""
    value, censoring = f"{observations.y[row]:g}", observations.censoring
    if censoring and censoring.is_censored[row]:
        ends = (("above", censoring.low[row]), ("at most", censoring.high[row]))
        value = " and ".join(f"{words} {end:g}" for words, end in ends if np.isfinite(end))
    return f"{label} is {value} in {_row(index, row)}"


def _check_bounds(observations: Observations, family: Truncated, label: str, index: pd.Index) -> None:
    low, high = np.broadcast_arrays(*family.bounds(observations.row_data), observations.y)[:2]

    def bounds(row: int) -> str:
        sides = (("low", family.low, low[row]), ("high", family.high, high[row]))
        named = (
            f"{bound if isinstance(bound, str) else side} is {x:g}" for side, bound, x in sides if bound is not None
        )
        return " and ".join(named)

    if (crossed := low > high if family.kind == "discrete" else low >= high).any():
        row = int(crossed.argmax())
        raise ValueError(f"The lower bound must be below the upper, but {bounds(row)} in {_row(index, row)}.")
    if (bad := _outside(observations, low, high, family.base)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"{_described(observations, label, index, row)}, outside its truncation, where {bounds(row)} "
            f"({bad.sum():,} such in all). A truncated response is never seen beyond a bound: leave out such rows, "
            "or use Surv() if values beyond it are recorded as the bound."
        )


def check_support(observations: Observations, family: Family, label: str, index: pd.Index) -> None:
    if isinstance(family, Truncated):
        _check_bounds(observations, family, label, index)
        family = family.base
    bad, y, bd = impossible_rows(observations, family), observations.y, observations.row_data.get("bd")
    if bad.any():
        row = int(bad.argmax())
        where = _described(observations, label, index, row)
        if bd is not None:
            raise ValueError(
                f"{family.name} needs 0 and 1, two levels, or cbind(successes, failures) of whole numbers that "
                f"are not negative, but {where}, out of {bd[row]:g}. Give a proportion its trials as "
                "weights=; for one that counts nothing, try BE or BEINF."
            )
        others = [] if observations.is_censored[row] else families.accepting(y, like=family)
        allowed = f"{family.base.support}, or an inflated value" if isinstance(family, Inflated) else family.support
        raise ValueError(
            f"{family.name} needs a response in {allowed}, but {where} ({bad.sum():,} such in all)."
            + (f" Families that accept it: {', '.join(others)}." if others else "")
        )


def check_response(observations: Observations, family: Family, label: str, index: pd.Index) -> None:
    """Refuse a response that the family cannot fit."""
    check_support(observations, family, label, index)
    y, bd = observations.y, observations.row_data.get("bd")
    if bd is not None:
        if not y.any() or (y == bd).all():
            raise ValueError(f"The response {label} is constant: every trial has the same result.")
    elif (censoring := observations.censoring) and censoring.is_censored.any():
        value = censoring.high.min()
        if np.where(censoring.is_censored, censoring.low < value, y == value).all():
            raise ValueError(
                f"{label} holds too little uncensored information: every row, from {_row(index, 0)} on, allows the "
                f"one value {value:g}, so the likelihood has no maximum."
            )
    elif y.max() - y.min() <= _CONSTANT * abs(y[0]):
        raise ValueError(f"The response {label} is constant ({y[0]:g}), so there is nothing to model.")


def fingerprint(observations: Observations, index: pd.Index) -> tuple[int, int]:
    """Checksums of the observations: with their labels in any order, and without labels in this order."""
    trials: Any = observations.row_data.get("bd", np.ones(len(index)))
    response = observations.columns
    ends = [response[name] for name in observations.censoring_inputs]
    y = np.where(observations.is_censored, 0.0, observations.y)  # a stand-in depends on the family
    table = np.column_stack([y, trials, observations.row_weights, *ends]) + 0.0
    values = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
    labelled = pd.util.hash_pandas_object(pd.Series(values.to_numpy(), index))
    return int(labelled.to_numpy().sum()), int(pd.util.hash_pandas_object(values).to_numpy().sum())
