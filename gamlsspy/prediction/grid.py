"""Made-up rows along one covariate, for drawing curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..families.means import SIZE
from ..formula import quote
from ..model import FittedModel, RandomTerm

POINTS = 200
#: The seed of a figure's random choices. A common one, such as 0, would repeat the numbers of a user's own simulation.
SEED = 7_351_209_846
#: Dates get more points, and only ones that occur, since a model may have seasons or read the day of the week.
_TIMES = 1500


def is_quantity(column: pd.Series) -> bool:
    """Whether a column holds numbers, dates or durations."""
    return column.dtype.kind in "iufMm"


def as_quantity(column: pd.Series) -> pd.Series:
    """Periods, and Python's own numbers, dates and durations, as a column of that type. Others are unchanged."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    kind = pd.api.types.infer_dtype(column) if column.dtype == object else ""
    if kind in ("date", "datetime", "timedelta"):
        return pd.to_timedelta(column) if kind == "timedelta" else pd.to_datetime(column)
    return column.astype(float) if kind in ("floating", "integer", "mixed-integer-float", "decimal") else column


def as_numbers(column: pd.Series) -> np.ndarray:
    """A quantity as floats, with dates and durations in days. A missing value is NaN."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = pd.to_timedelta(column) / pd.Timedelta(days=1)
    return column.to_numpy(float, na_value=np.nan)


def covariates(fitted: FittedModel, random: bool = False) -> list[str]:
    """The columns that the formulas use, then any that the family reads. Those of random levels only if `random`."""
    names: list[str] = []
    for predictor in fitted.predictors.values():
        design = predictor.design
        pairs = [(special, isinstance(term, RandomTerm)) for special, term in zip(design.specials, predictor.terms)]
        grouping = {name for special, is_random in pairs if is_random for name in special.grouping}
        curved = [name for special, is_random in pairs if not is_random for name in special.variables]
        plain = [name for term in design.terms for name in term.variables]
        names += [*curved, *plain, *(name for name in design.variables if random or name not in grouping)]
    # A made-up row is one observation, so it has no `var_weights`.
    return list(dict.fromkeys([*names, *(column for key, column in fitted.family.data_columns.items() if key != SIZE)]))


def as_read(fitted: FittedModel, name: str, column: pd.Series) -> pd.Series:
    """`as_quantity`, and also dates in place of text such as 2024-12-31, unless the model reads that as levels."""
    if pd.api.types.is_string_dtype(column.dropna()) and not _has_levels(fitted, name):
        text = column.dropna().astype(str)
        if text.iloc[:1].str.match(r"\d{4}-\d\d-\d\d").all():
            dates = pd.to_datetime(column.astype(object), format="ISO8601", errors="coerce", utc=True)
            return dates if dates.count() == len(text) else column
    return as_quantity(column)


def is_factor(fitted: FittedModel, name: str, column: pd.Series) -> bool:
    """Whether a column holds levels, or numbers that the model reads as levels, as in ``factor(year)``."""
    return not is_quantity(column) or _has_levels(fitted, name)


def _has_levels(fitted: FittedModel, name: str) -> bool:
    """A number that a term measures stays a number where it also labels random levels, as in ``year + (1 | year)``."""
    spellings = (f"{call}({quote(name)}" for call in ("factor", "as.factor", "ordered", "as.ordered", "C"))
    named = tuple(start + end for start in spellings for end in ",)")
    also_groups = any(name in own.design.quantities for own in fitted.predictors.values()) and labels_levels(
        fitted, name
    )
    for predictor in fitted.predictors.values():
        design, labels = predictor.design, set(predictor.design.levels)
        specials = design.specials
        if also_groups:
            specials = [call for call, term in zip(specials, predictor.terms) if not isinstance(term, RandomTerm)]
            fixed = [*(term.factors for term in design.terms), *(call.inputs.values() for call in specials)]
            labels &= {label for own in fixed for label in own}
        if quote(name) in labels or any(part in label for label in labels for part in named):
            return True
        if any(name in special.grouping for special in specials):
            return True
    return False


def labels_levels(fitted: FittedModel, name: str) -> bool:
    """Whether a column says which level of a random effect a row is in."""
    pairs = (pair for own in fitted.predictors.values() for pair in zip(own.design.specials, own.terms))
    return any(name in special.grouping for special, term in pairs if isinstance(term, RandomTerm))


def main_covariate(fitted: FittedModel, data: pd.DataFrame, but: str | None = None) -> str:
    """The covariate to go along by default: the first with many values, or else the first quantity, or any."""
    names = [name for name in covariates(fitted) if name != but and name in data.columns]
    names = [name for name in names if name not in fitted.family.data_columns.values()] or names
    if not names:
        raise ValueError("The model has no covariate to go along. Name a column with x=, or try plot_histogram.")
    columns = {name: as_read(fitted, name, data[name]) for name in names}
    quantities = [name for name in names if not is_factor(fitted, name, columns[name])]
    return next((name for name in quantities if columns[name].nunique() > 5), (quantities or names)[0])


def typical(column: pd.Series, weights: np.ndarray | None = None) -> Any:
    """A value that occurs: the lower median of a quantity, else the commonest."""
    counts = pd.Series(1.0 if weights is None else weights, range(len(column)))
    totals = counts.groupby(column.reset_index(drop=True), observed=True).sum()
    if totals.empty:
        raise ValueError(f"The column {column.name!r} has no values.")
    return totals.index[totals.cumsum().searchsorted(totals.sum() / 2)] if is_quantity(column) else totals.idxmax()


def distinct(column: pd.Series) -> pd.Series:
    return column.dropna().drop_duplicates().sort_values()


def values_along(column: pd.Series, few: int = 12) -> pd.Series:
    """Points over a quantity's range, both evenly spaced and where the data are. Up to `few` stay as they are."""
    values = distinct(column)
    if len(values) <= few or not is_quantity(column):
        return values
    is_time = column.dtype.kind in "Mm"
    picked = values.iloc[np.unique(np.linspace(0, len(values) - 1, _TIMES if is_time else POINTS // 2).astype(int))]
    if is_time:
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
