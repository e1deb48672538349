"""Survival and hazard curves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...prediction import responses
from ...prediction.data import PredictionData
from .canvas import DASHES, INK, colours, label, legend, panels, short
from .points import response_name

_NAMES = {"survival": "Probability of survival", "hazard": "Hazard", "cumulative_hazard": "Cumulative hazard"}
#: More curves than this cannot be told apart.
MAX_CURVES = 12


def plot_survival(
    cases: PredictionData, times: Any, kind: str, by: str | None, alpha: float | None, ax: Any, fig: Any
) -> Any:
    """`GAMLSSResults.plot_survival`."""
    if kind not in _NAMES:
        raise ValueError(f"kind must be one of {', '.join(_NAMES)}, not {kind!r}.")
    groups = _groups(cases, by)
    times = np.sort(responses.read_times(cases.fitted, times)).astype(float)
    if cases.is_training:
        curves = [responses.population_curve(cases, kind, times, rows) for _, rows in groups]
    else:
        curves = list(responses.curves(cases, kind, times).to_numpy())
    bands = None if cases.is_training or alpha is None else responses.curve_bands(cases, kind, times, alpha)

    fig, (ax,) = panels(1, ax, fig)
    stepped = cases.family.kind == "discrete"
    entries: dict[str, Any] = {}
    keys: dict[str, Any] = {}
    for k, ((name, rows), curve, colour) in enumerate(zip(groups, curves, colours(len(groups)))):
        colour = INK if len(groups) == 1 else colour
        style = {"color": colour, "linestyle": DASHES[k % len(DASHES)], "drawstyle": "steps-post" * stepped or None}
        entries[name] = ax.plot(times, curve, linewidth=1.8, **style)[0]
        if bands is not None and alpha is not None:
            shade = {"color": colour, "alpha": 0.15, "linewidth": 0, "step": "post" if stepped else None}
            keys.setdefault(f"{100 * (1 - alpha):g}% confidence band", ax.fill_between(times, *bands[:, :, k], **shade))
        elif (
            cases.is_training and kind != "hazard" and (steps := responses.kaplan_meier(cases.observations.take(rows)))
        ):
            with np.errstate(divide="ignore"):
                heights = steps[1] if kind == "survival" else -np.log(steps[1])
            keys.setdefault("Kaplan-Meier", ax.step(steps[0], heights, where="post", color=colour, linewidth=0.7)[0])
    ax.set_xlim(*times[[0, -1]] if len(times) > 1 else (None,))
    ax.set_ylim(0, 1.02 if kind == "survival" else None)
    label(ax, response_name(cases.fitted), _NAMES[kind])
    if len(entries | keys) > 1:
        legend(ax, entries | keys)
    return fig


def _groups(cases: PredictionData, by: str | None) -> list[tuple[str, np.ndarray]]:
    """The name and the rows of each curve."""
    if not cases.is_training:
        if by is not None:
            raise ValueError("by divides the training rows; with newdata, each row has a curve of its own.")
        groups = [(short(name), np.array([k])) for k, name in enumerate(cases.index[: MAX_CURVES + 1])]
    elif by is None:
        groups = [("Fitted", np.arange(len(cases.index)))]
    else:
        values = cases.variable(by).reset_index(drop=True)
        groups = [
            (f"{by} = {short(level)}", rows) for level, rows in values.groupby(values, observed=True).indices.items()
        ]
    if len(groups) > MAX_CURVES:
        raise ValueError(f"This plot takes at most {MAX_CURVES} curves. For more, use the table from survival().")
    return groups
