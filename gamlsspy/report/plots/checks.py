"""Pictures that go with `check`: the residuals' autocorrelation, and the probability integral transform."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ...diagnostics.residuals import residual_weights, residuals
from ...model import FittedModel
from ...model.rows import effective_size
from ...prediction.data import PredictionData
from .canvas import ACCENT, GREY, INK, label, legend, panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_BINS = 200


def plot_acf(table: pd.DataFrame, ax: Any = None, fig: Any = None) -> Figure:
    """A stem for each lag of a table of autocorrelations, between its 95% limits."""
    from matplotlib.ticker import MaxNLocator

    if table.empty:
        raise ValueError("No group has two rows, so there is no autocorrelation to draw.")
    figure, (ax,) = panels(1, ax, fig)
    edges = np.append(table["lag"] - 0.5, table["lag"].iloc[-1] + 0.5)
    band = ax.stairs(table["bound"], edges, baseline=-table["bound"], fill=True, color=INK, alpha=0.15)
    ax.vlines(table["lag"], 0, table["estimate"], color=INK)
    ax.plot(table["lag"], table["estimate"], "o", color=INK, markersize=4)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.set_xlim(edges[0], edges[-1])
    ax.margins(y=0.15)
    band.sticky_edges.y.clear()
    legend(ax, {"95% limits for independent rows": band})
    label(ax, "lag", "residual autocorrelation")
    return figure


def plot_pit(fitted: FittedModel, bins: Any, newdata: Any, rng: Any, ax: Any, fig: Any) -> Figure:
    """The histogram of each response's fitted cdf, which is flat if the model is right."""
    if not (isinstance(bins, Integral) and 2 <= int(bins) <= _MAX_BINS):
        raise ValueError(f"bins must be a whole number from 2 to {_MAX_BINS}, not {bins!r}.")
    z, rows = residuals(cases := PredictionData(fitted, newdata), rng)
    weights = residual_weights(cases, rows)
    count, bins = round(effective_size(weights)), int(bins)
    heights, edges = np.histogram(special.ndtr(z), bins, (0, 1), density=True, weights=weights)
    low, high = np.array(stats.binom.interval(0.95, count, 1 / bins)) * bins / count
    figure, (ax,) = panels(1, ax, fig)
    ax.bar(edges[:-1], heights, 1 / bins, align="edge", color=INK, alpha=0.45, edgecolor="white")
    flat = ax.axhline(1, color=ACCENT, linewidth=1.2)
    limits = [ax.axhline(end, color="0.25", linestyle="--", linewidth=0.9) for end in (low, high)]
    ax.set(xlim=(0, 1), ylim=(0, 1.3 * max(heights.max(), high)))
    legend(ax, {"a right model": flat, "95% limits for one bar": limits[0]})
    label(ax, "fitted cdf at the response (PIT)", "density")
    return figure
