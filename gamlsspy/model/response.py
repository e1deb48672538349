"""The response as a family reads it, checked against the family's support."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import families
from ..families import Family
from ..formula import Response
from ..likelihood import Observations

#: A response counts as constant if it varies by no more than this share of its size: two units of rounding.
_CONSTANT = 4e-16


def read_response(values: np.ndarray, response: Response, family: Family) -> Observations:
    """Unweighted observations from the left side's values: numbers, two columns from cbind, or codes of its levels."""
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


def impossible_rows(observations: Observations, family: Family) -> np.ndarray:
    """Rows that the family cannot give, whatever its parameters."""
    y, bd = observations.y, observations.row_data.get("bd")
    bad = ~family.support.contains(y)
    return bad if bd is None else bad | (y > bd) | (bd != np.floor(bd))


def count_atoms(observations: Observations, family: Family) -> int:
    """On how many rows the family gives a probability, not a density."""
    if family.kind == "mixed":
        return int(((observations.y == family.support.low) | (observations.y == family.support.high)).sum())
    return len(observations) if family.kind == "discrete" else 0


def check_support(observations: Observations, family: Family, label: str, index: pd.Index) -> None:
    bad, y, bd = impossible_rows(observations, family), observations.y, observations.row_data.get("bd")
    if bad.any():
        row = int(bad.argmax())
        where = f"{label} is {y[row]:g} in row {index[row : row + 1].tolist()[0]!r}"
        if bd is not None:
            raise ValueError(
                f"{family.name} needs 0 and 1, two levels, or cbind(successes, failures) of whole numbers that "
                f"are not negative, but {where}, out of {bd[row]:g}. For proportions try BE or BEINF."
            )
        others = families.accepting(y, like=family)
        raise ValueError(
            f"{family.name} needs a response in {family.support}, but {where} ({bad.sum():,} such in all)."
            + (f" Families that accept it: {', '.join(others)}." if others else "")
        )


def check_response(observations: Observations, family: Family, label: str, index: pd.Index) -> None:
    """Refuse a response that the family cannot fit."""
    check_support(observations, family, label, index)
    y, bd = observations.y, observations.row_data.get("bd")
    if bd is not None:
        if not y.any() or (y == bd).all():
            raise ValueError(f"The response {label} is constant: every trial has the same result.")
    elif np.ptp(y) <= _CONSTANT * abs(y[0]):
        raise ValueError(f"The response {label} is constant ({y[0]:g}), so there is nothing to model.")


def fingerprint(observations: Observations, index: pd.Index) -> tuple[int, int]:
    """Checksums of the observations: with their labels in any order, and without labels in this order."""
    trials: Any = observations.row_data.get("bd", np.ones(len(index)))
    table = np.column_stack([observations.y, trials, observations.row_weights]) + 0.0
    values = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
    labelled = pd.util.hash_pandas_object(pd.Series(values.to_numpy(), index))
    return int(labelled.to_numpy().sum()), int(pd.util.hash_pandas_object(values).to_numpy().sum())
