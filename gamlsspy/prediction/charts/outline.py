"""Rows that stand in for those which a saved model or a published chart lacks, so that its curves can be drawn."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ...formula import quote
from ...model import FittedModel, SmoothTerm
from .. import grid
from ..levels import levels_of

#: A fit's ranges are rounded outwards. One that starts at zero moves in by this share, in case of a logarithm.
_OFF_ZERO = 0.002


def known_range(fitted: FittedModel, name: str) -> list[float]:
    """The ends of a numeric covariate as the model remembers them, or nothing."""
    if name not in fitted.span.ranges:
        return []
    low, high = fitted.span.ranges[name]
    for predictor in fitted.predictors.values():
        for special, term in zip(predictor.design.specials, predictor.terms):
            for key, ends in zip(term.keys, term.term.training_ranges()) if isinstance(term, SmoothTerm) else ():
                if ends and special.inputs[key] == quote(name):
                    low, high = max(low, ends[0]), min(high, ends[1])
    return [_OFF_ZERO * high if low == 0 and fitted.nobs else low, high]


def outline(fitted: FittedModel, x: str | None, by: str | None, at: Mapping[str, Any], xlim: Any) -> pd.DataFrame:
    """The ends or levels of `x` at each level of `by`. A factor that `at` does not name is at its first level."""
    names, levels = [name for name in grid.covariates(fitted) if name not in at], {}
    for name in names:
        with contextlib.suppress(ValueError):  # it is not a factor
            levels[name] = levels_of(fitted, name, pd.DataFrame())
    x = x or next((name for name in sorted(names, key=levels.__contains__) if name != by), None)
    known = dict(levels)
    if x is not None and x not in levels:
        known[x] = (
            known_range(fitted, x)
            if xlim is None
            else list(pd.to_datetime(list(xlim)) if isinstance(xlim[0], str) else xlim)
        )
    varied = [name for name in (x, by) if name is not None]
    if lacking := [name for name in (*varied, *names) if not known.get(name)]:
        name = lacking[0]
        remedy = "" if name == by else ", or xlim=" if name == x else f", or at={{{name!r}: ...}}"
        raise ValueError(f"This model holds no rows, so it has no values of {name!r}. Pass newdata={remedy}.")
    rows = pd.DataFrame(itertools.product(*(known[name] for name in varied)), columns=varied)
    return rows.assign(**{name: known[name][0] for name in names if name not in varied})
