"""Pictures of the quantile residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ...diagnostics import residuals
from ...diagnostics.repeated_worms import repeated_worms
from ...model import FittedModel
from ...prediction.data import PredictionData
from .axis import Axis, variable_name
from .canvas import ACCENT, GREY, INK, label, legend, panels
from .points import draw_residuals

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Of a longer sorted sample only this many values from the middle are drawn, where they merge into a line.
_SORTED_POINTS = 2000
#: A worm's scale takes in every point, unless that would shrink its limits to under this share of the panel.
_LEAST_ROOM = 1 / 3


def plot_diagnostics(
    fitted: FittedModel, xvar: Any = None, *, newdata: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
) -> Figure:
    """R's four panels: residuals against fitted mu and the row order or `xvar`, their density, and a Q-Q plot."""
    cases = PredictionData(fitted, newdata)
    z, rows = residuals.residuals(cases, rng)
    censored, distribution = cases.observations.is_censored[rows], cases.residual_distribution
    x = pd.Series(np.arange(len(z))) if xvar is None else cases.variable(xvar).iloc[rows]
    axis = Axis(x, "index" if xvar is None else variable_name(xvar))
    name, centre = (
        ("mu", distribution.params["mu"]) if "mu" in distribution.params else ("median", distribution.median())
    )

    figure, (against_fit, order, density, normal) = panels(4, ax, fig)
    draw_residuals(against_fit, centre[rows], z, censored, INK)
    label(against_fit, f"fitted {name}", "quantile residual", "Against fitted values")
    draw_residuals(order, axis.spread(x), z, censored, INK)
    axis.mark(order)
    label(order, axis.name, "quantile residual", f"Against {axis.name}")
    for each in (against_fit, order):
        each.axhline(0, color=ACCENT, linewidth=1)

    ranked, weights = np.argsort(z), residuals.residual_weights(cases, rows)
    sample, summary = ranked[np.isfinite(z[ranked])][:: max(len(z) // 20_000, 1)], residuals.moments(z, weights)
    points = np.linspace(min(z[sample[0]], -3) - 0.5, max(z[sample[-1]], 3) + 0.5, 200)
    density.plot(points, stats.gaussian_kde(z[sample], weights=weights[sample])(points), color=INK)
    density.plot(points, stats.norm.pdf(points), "--", color=ACCENT, linewidth=1)
    label(density, "quantile residual", "density", "Density, with the normal dashed")
    text = "\n".join(f"{name} {value:.3f}" for name, value in summary.drop("filliben").items())
    density.text(0.02, 0.98, text, transform=density.transAxes, va="top", fontsize="small")

    shown = _thinned(len(z))
    quantiles = special.ndtri(residuals.plotting_positions(len(z), weights[ranked]))[shown]
    if marks := draw_residuals(normal, quantiles, z[ranked[shown]], censored[ranked[shown]], INK, alpha=0.7):
        legend(normal, marks)
    normal.axline((0, 0), slope=1, color=ACCENT, linewidth=1)
    label(normal, "normal quantile", "sample quantile", f"Normal Q-Q, Filliben correlation {summary['filliben']:.4f}")
    return figure


def _thinned(count: int) -> np.ndarray:
    """The positions to draw in a sorted sample: both tails whole, and even steps between them."""
    tail = np.arange(min(count, _SORTED_POINTS))
    return np.unique(np.concatenate([tail, np.linspace(0, count - 1, _SORTED_POINTS).astype(int), count - 1 - tail]))


def plot_worm(
    fitted: FittedModel,
    xvar: Any = None,
    n_inter: int = 4,
    *,
    cuts: Any = None,
    repeats: int = 1,
    newdata: Any = None,
    rng: Any = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """A Q-Q plot with its diagonal taken off, whole or by ranges of `xvar`. All panels have one scale."""
    if repeats == 1:
        table = residuals.worm(fitted, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng)
    else:
        table = repeated_worms(fitted, repeats, xvar, n_inter, cuts, newdata, rng)
    censored = PredictionData(fitted, newdata, caution=False).observations.is_censored
    groups = table.groupby("group", sort=False)
    figure, axes = panels(len(groups), ax, fig, share=True)
    across, distance = table["quantile"].abs().max() + 0.25, table["deviation"].abs().replace(np.inf, 0)
    limits = table["bound"].max()
    reach = 1.08 * max(limits, min(distance.max(), max(limits / _LEAST_ROOM, distance.quantile(0.98))))
    for (name, part), own in zip(groups, axes):
        shown = _thinned(len(part) // repeats)
        worms, cubics = (part[column].to_numpy().reshape(repeats, -1)[:, shown] for column in ("deviation", "cubic"))
        first, average = part.iloc[shown], worms.mean(axis=0)
        x = first["quantile"].to_numpy()
        marked = censored[first["row"]] if repeats == 1 else np.zeros(len(x), dtype=bool)
        entries = draw_residuals(own, x, average, marked, INK, alpha=0.7, s=np.clip(4000 / len(x), 7, 16), zorder=2)
        if repeats > 1:
            entries["their average"] = own.collections[-1]
            draws = own.plot(x, worms.T, color="0.6", alpha=0.5, linewidth=0.5, zorder=1)
            entries = {f"{repeats} randomisations": draws[0]} | entries
        own.plot(x, cubics.mean(axis=0), color=ACCENT, linewidth=1.2)
        own.plot(x, np.outer(first["bound"], [-1, 1]), "--", color="0.25", linewidth=0.9)
        own.axhline(0, color=GREY, linewidth=0.6)
        for side, marker in ((-1, "v"), (1, "^")):
            if (off := side * average > reach).any():
                edge = np.full(off.sum(), 0.97 * side * reach)
                entries["off the scale"] = own.plot(x[off], edge, marker, color=INK, markersize=4)[0]
        own.set(xlim=(-across, across), ylim=(-reach, reach))
        if entries and (own is axes[0] or "off the scale" in entries):
            legend(own, entries)
        label(own, "normal quantile", "deviation", None if xvar is None else f"{variable_name(xvar)}: {name}")
    return figure
