"""The levels of a covariate, in the order in which the model has them."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..formula import quote
from ..formula.values import plain_level
from ..model import FittedModel
from . import grid


def levels_of(fitted: FittedModel, name: str, data: pd.DataFrame) -> list[Any]:
    """The values of a column, with a factor's reference level first. `data` is asked only if the model cannot say."""
    designs = [predictor.design.levels for predictor in fitted.predictors.values()]
    if found := next((levels[quote(name)] for levels in designs if quote(name) in levels), None):
        return found
    if fitted.rows and grid.is_factor(fitted, name, fitted.rows.data[name]):
        data = fitted.rows.data
    wrapped = [own for levels in designs for label, own in levels.items() if name in label]
    plain = next((levels[label] for levels in designs for label in _spellings(name) if label in levels), None)
    if plain and not fitted.rows:
        return plain
    if name not in data.columns:
        raise ValueError(f"Give the values of {name}, as in at={{{name!r}: [...]}}.")
    values = {str(plain_level(value)): value for value in grid.distinct(data[name]).tolist()}
    orders = ([*map(str, own)] for own in wrapped)
    return [values[text] for text in next((order for order in orders if set(order) == set(values)), values)]


def _spellings(name: str) -> list[str]:
    return [f"{call}({quote(name)})" for call in ("factor", "as.factor", "C")]
