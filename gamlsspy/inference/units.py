"""The units into which a user divides the rows: strata, clusters, or groups for cross-validation."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..model import TrainingData


def unit_codes(training: TrainingData, values: Any, what: str) -> np.ndarray:
    """Each row's unit, numbered from 0. `values` is a column, or several, whose combinations are the units."""
    if isinstance(values, pd.DataFrame):
        columns = [column for _, column in values.items()]
    else:
        one_a_row = not isinstance(values, list | tuple) or len(values) in (len(training.index), len(training.source))
        columns = [values] if one_a_row else list(values)
    if not columns:
        raise ValueError(f"{what} is empty.")
    if not all(isinstance(column, str) or np.ndim(column) for column in columns):
        columns = [values]  # one value a row, of the wrong length
    codes = np.zeros(len(training.index), dtype=np.intp)
    for column in columns:
        codes = crossed(codes, pd.factorize(training.column(column, what))[0])
    return codes


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Codes for the combinations of two sets of codes, in order of appearance."""
    return pd.factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[0]


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The positions that have each code."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
