"""Made-up rows along one covariate, for drawing curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..model import FittedModel, RandomTerm

POINTS = 200


def is_quantity(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def covariates(fitted: FittedModel, random: bool = False) -> list[str]:
    """The columns that the formulas use, in order; those that only name random levels if `random`."""
    names: list[str] = []
    for predictor in fitted.predictors.values():
        design = predictor.design
        pairs = [(special, isinstance(term, RandomTerm)) for special, term in zip(design.specials, predictor.terms)]
        grouping = {name for special, is_random in pairs if is_random for name in special.grouping}
        curved = [name for special, is_random in pairs if not is_random for name in special.variables]
        plain = [name for term in design.terms for name in term.variables]
        names += [*curved, *plain, *(name for name in design.variables if random or name not in grouping)]
    return list(dict.fromkeys(names))


def main_covariate(fitted: FittedModel, data: pd.DataFrame, x: str | None) -> str:
    """`x`, or by default the first numeric covariate."""
    if x is None:
        numeric = [name for name in covariates(fitted) if is_quantity(data[name])]
        if not numeric:
            raise ValueError("The model has no numeric covariate to go along; name a column with x=.")
        return next((name for name in numeric if data[name].nunique() > 5), numeric[0])
    if x not in data.columns or not is_quantity(data[x]):
        raise ValueError(f"x must be a numeric column of the data, not {x!r}.")
    return x


def typical(column: pd.Series) -> Any:
    """A value that occurs: the lower median of a quantity, else the commonest."""
    column = column.dropna()
    return column.sort_values().iloc[(len(column) - 1) // 2] if is_quantity(column) else column.mode().iloc[0]


def distinct(column: pd.Series) -> pd.Series:
    return column.dropna().drop_duplicates().sort_values()


def values_along(column: pd.Series, few: int = 12) -> pd.Series:
    """Points over a quantity's range, both evenly spaced and where the data are. Up to `few` stay as they are."""
    values = distinct(column)
    if len(values) <= few or not is_quantity(column):
        return values
    picked = values.iloc[np.unique(np.linspace(0, len(values) - 1, POINTS // 2).astype(int))]
    if column.dtype.kind == "M":
        return picked
    return pd.Series(np.union1d(np.linspace(values.iloc[0], values.iloc[-1], POINTS // 2), picked.to_numpy(float)))


def along(
    data: pd.DataFrame, names: list[str], x: str, values: Any, at: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Rows in which `x` takes `values` and the other `names` are typical of `data`, or as in `at`."""
    if unknown := set(at or {}) - set(data.columns):
        raise ValueError(f"at names {unknown.pop()!r}, which is not a column of the model.")
    held = {name: typical(data[name]) for name in names if name != x} | dict(at or {})
    return pd.DataFrame({x: pd.Series(values).array}).assign(**{k: v for k, v in held.items() if k != x})
