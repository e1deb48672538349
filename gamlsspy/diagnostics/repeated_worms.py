"""Worms of several draws of the randomised quantile residuals."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..model import FittedModel
from ..prediction.data import PredictionData
from ..prediction.grid import SEED
from .residuals import worm_of

MAX_REPEATS = 200


def repeated_worms(
    fitted: FittedModel, repeats: int, xvar: Any, n_inter: int, cuts: Any, newdata: Any, rng: Any
) -> pd.DataFrame:
    """The tables of `worm` for several draws, one under another, numbered in the column ``repeat``."""
    if not (isinstance(repeats, Integral) and 1 <= repeats <= MAX_REPEATS):
        raise ValueError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
    rng = np.random.default_rng(SEED if rng is None else rng)
    cases = PredictionData(fitted, newdata)
    tables = [worm_of(cases, xvar, n_inter, cuts, rng) for _ in range(repeats)]
    table = pd.concat(tables, keys=range(repeats), names=["repeat", None]).reset_index("repeat")
    table.attrs = {}
    return table.reset_index(drop=True)
