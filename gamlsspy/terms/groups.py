"""Random effects, and the matching of group labels between data sets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .base import Term, number


def levels_of(values: Any) -> list[Any]:
    """The distinct labels, as plain Python values."""
    found = values.categories if isinstance(values, pd.Categorical) else pd.Index(np.unique(values))
    return [_plain(level) for level in found.tolist()]


def positions(values: Any, levels: Sequence[Any]) -> np.ndarray:
    """Each row's position in `levels`, or -1. Labels match by how they read: 1, 1.0 and "1" are one level."""
    return label_positions(values, level_index(levels))


def level_index(levels: Sequence[Any]) -> dict[str, int]:
    """Each level's position, by its label as text."""
    return {str(level): i for i, level in enumerate(levels)}


def label_positions(values: Any, known: Mapping[str, int]) -> np.ndarray:
    """`positions`, given the `level_index`."""
    codes, found = (values.codes, values.categories) if isinstance(values, pd.Categorical) else pd.factorize(values)
    return np.array([*(known.get(str(_plain(level)), -1) for level in found.tolist()), -1], dtype=np.intp)[codes]


def _plain(level: Any) -> Any:
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, str | int | float) else str(level)


class random(Term):
    """One normal effect a level: an identity penalty, so that their variance is 1 / lambda.

    Parameters
    ----------
    x : column
        The grouping factor.
    df : float, optional
        The effects' degrees of freedom. By default their variance is estimated.
    lam : float, optional
        The smoothing parameter, in place of `df`. A formula writes it ``lambda=``.
    start : float
        Where R's search for lambda begins. R's formulas may set it, and any value gives the same fit.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> firms = sm.datasets.grunfeld.load_pandas().data
    >>> fit = gl.gamlss("log(invest) ~ year + random(firm)", data=firms)
    >>> fit.ranef().shape
    (11, 1)
    """

    takes_by = False

    def __init__(self, x: Any, df: float | None = None, lam: float | None = None, start: float = 10) -> None:
        self.levels = levels_of(x)
        if len(self.levels) < 2:
            raise ValueError("it needs at least 2 levels, but there is 1")
        self.df, self.lam = number("df", df, 0, len(self.levels) - 1), number("lambda", lam, 0)
        number("start", start, 0)
