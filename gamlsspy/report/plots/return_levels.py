"""Return levels against their periods."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from ...inference.return_levels import observed_periods, return_levels
from ...model import FittedModel
from ...prediction import grid
from ...prediction.data import PredictionData
from .canvas import DASHES, INK, colours, label, legend, panels, scatter, short
from .points import response_name
from .survival import MAX_CURVES

#: By default a curve runs from this share over one event, where it falls steeply, to this many years, in so many steps.
_LEAST_EXCESS, _LONGEST, _STEPS = 0.01, 1000.0, 40


def plot_return_levels(
    fitted: FittedModel, periods: Any, newdata: Any, rate: float, alpha: float, ax: Any, fig: Any, **options: Any
) -> Any:
    """`GAMLSSResults.plot_return_levels`."""
    from matplotlib.ticker import StrMethodFormatter

    if newdata is None and (names := grid.covariates(fitted, options["random"] is True)):
        raise ValueError(f"The return levels depend on {', '.join(names)}. Give newdata, with a row for each curve.")
    if newdata is not None and len(PredictionData(fitted, newdata).index) > MAX_CURVES:
        raise ValueError(f"This plot takes at most {MAX_CURVES} curves. For more, use the table from return_levels().")
    if periods is None and isinstance(rate, Real) and rate > 0:
        periods = (1 + np.geomspace(_LEAST_EXCESS, max(_LONGEST * rate, 10) - 1, _STEPS)) / rate
    table = return_levels(fitted, np.unique(periods), newdata, rate, alpha, **options)
    years = np.unique(periods)
    names = ["Fitted"] if newdata is None else [short(row) for row, _ in table.index[:: len(years)]]

    fig, (ax,) = panels(1, ax, fig)
    entries: dict[str, Any] = {}
    keys: dict[str, Any] = {}
    curves = table.to_numpy().reshape(len(names), len(years), 3).swapaxes(1, 2)
    for k, (name, (level, low, high), colour) in enumerate(zip(names, curves, colours(len(names)))):
        colour = INK if len(names) == 1 else colour
        entries[name] = ax.plot(years, level, color=colour, linestyle=DASHES[k % len(DASHES)], linewidth=1.8)[0]
        if np.isfinite(low).any():
            band = ax.fill_between(years, low, high, color=colour, alpha=0.15, linewidth=0)
            keys.setdefault(f"{100 * (1 - alpha):g}% confidence band", band)
    if newdata is None and fitted.rows and (seen := observed_periods(fitted.rows.observations, rate)):
        keys["Observed"] = scatter(ax, seen[1], seen[0], color="0.2", zorder=3)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    label(ax, "Return period (years)", response_name(fitted))
    legend(ax, entries | keys)
    return fig
