"""`var_weights`, which belong to the family and not to the rows: they say what each response's distribution is."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..families.means import SIZE, MeanOf, one_observation
from ..formula.columns import aligned, fetch
from .specification import Specification


def with_var_weights(spec: Specification, data: pd.DataFrame, weights: Any) -> tuple[Specification, pd.DataFrame]:
    """The model with these `var_weights`, or with none. Weights that are not a column become one."""
    family, column = one_observation(spec.family), weights
    if weights is None:
        return spec if family is spec.family else replace(spec, family=family), data
    if not isinstance(weights, str):
        values = aligned(weights, data.index, SIZE) if isinstance(weights, pd.Series) else weights
        if np.shape(values) != (len(data),):
            raise ValueError(f"var_weights must be a column name or one number for each of the {len(data):,} rows.")
        column = SIZE
        while column in data.columns:
            column += "_"
        data = data.assign(**{column: np.array(values)})
    return replace(spec, family=MeanOf(family, column)), data


def means_of_nothing(spec: Specification, data: pd.DataFrame) -> np.ndarray | None:
    """The rows whose weight is zero, which are left out, if there are any."""
    if (column := spec.family.data_columns.get(SIZE)) is None or column not in data.columns:
        return None
    empty = (pd.Series(fetch(data, column)) == 0).to_numpy(bool, na_value=False)
    return empty if empty.any() else None
