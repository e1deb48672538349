"""Responses as points. A point's area grows with its weight and its ties, and a censored one has its own mark."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...formula import parse_formula
from ...likelihood import Observations
from ...model import FittedModel
from .canvas import scatter

#: Areas in square points: the most for one observation, and for any number of them; and the least that still prints.
_SINGLE, _LARGEST, _SMALLEST = 16.0, 250.0, 2.0
#: A triangle points to where the response lies.
_MARKS = {"right": ("^", "right-censored"), "left": ("v", "left-censored")}


def response_name(fitted: FittedModel) -> str:
    """The response as an axis label: ``time`` for ``Surv(time, status)``."""
    text = fitted.response.label
    if fitted.data_facts.has_denominators:
        return "successes"
    if fitted.family.binomial and fitted.response.levels:
        return f"{text} = {fitted.response.levels[-1]}"
    if not fitted.response.is_censored or "interval" in text:
        return text
    call: Any = parse_formula(f"{text} ~ 1").left
    times = [arg for arg, keyword in zip(call.args, call.keywords) if keyword not in ("type", "origin")]
    return times[-2].text if len(times) > 1 and not any(call.keywords[:2]) else text


def name_categories(axis: Any, fitted: FittedModel) -> None:
    """Tick a categorical response with its levels, which the family numbers from 1."""
    if fitted.family.categories:
        names = fitted.response.levels or range(1, fitted.family.categories + 1)
        axis.set_ticks(range(1, len(names) + 1), list(map(str, names)), parse_math=False)


def draw_responses(
    ax: Any, x: np.ndarray, observations: Observations, colour: Any, as_shares: bool = False, strength: float = 1.0
) -> dict[str, Any]:
    """Draw responses at the places `x`, and return legend entries for any censored ones.

    Successes can be drawn `as_shares` of their trials. A `strength` under 1 makes the points fainter.
    """
    y, counts, censoring = observations.y, observations.row_weights, observations.censoring
    if as_shares and "bd" in observations.row_data:
        with np.errstate(invalid="ignore"):
            y = y / observations.row_data["bd"]
    kinds = {"exact": ~observations.is_censored} | (censoring.sides if censoring else {})
    if censoring:
        y = np.where(kinds["right"], censoring.low, np.where(kinds["left"], censoring.high, y))
    table = pd.DataFrame({"x": x, "y": y, "n": counts})
    ties = {kind: table[rows].groupby(["x", "y"], as_index=False).sum() for kind, rows in kinds.items() if rows.any()}
    if not (count := sum(map(len, ties.values()))):
        return {}
    most = max(part["n"].max() for part in ties.values() if len(part))
    unit = min(np.clip(5000 / max(count, counts.sum() / 10), 3, _SINGLE), _LARGEST / most)
    style = {"alpha": strength * np.clip(25 / np.sqrt(count), 0.1, 0.7)}
    entries = {}
    for kind, part in ties.items():
        area = np.maximum(unit * part["n"], _SMALLEST)
        if kind == "exact":
            scatter(ax, part["x"], part["y"], colour, s=area, **style)
        elif kind in _MARKS:
            marker, name = _MARKS[kind]
            hollow: dict[str, Any] = {"marker": marker, "facecolor": "none", "linewidths": 0.7}
            entries[name] = scatter(ax, part["x"], part["y"], colour, s=2 * area, **hollow, **style)
        elif censoring:
            ends = censoring.low[kinds[kind]], censoring.high[kinds[kind]]
            entries["censored to an interval"] = ax.vlines(x[kinds[kind]], *ends, color=colour, linewidth=1, **style)
    return entries


def draw_residuals(ax: Any, x: Any, z: Any, censored: np.ndarray, colour: Any, **style: Any) -> dict[str, Any]:
    """Draw residuals, those of censored rows as open circles, and return a legend entry for any such."""
    x, z = np.asarray(x), np.asarray(z)
    exact = scatter(ax, x[~censored], z[~censored], colour, count=len(z), **style)
    if not censored.any():
        return {}
    hollow = {"facecolor": "none", "linewidths": 0.6, "s": 1.2 * exact.get_sizes()[0]}
    return {"censored": scatter(ax, x[censored], z[censored], colour, count=len(z), **style | hollow)}
