"""Pictures of the quantile residuals."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ...model import FittedModel
from ...prediction import residuals
from ...prediction.data import PredictionData
from .canvas import ACCENT, GREY, INK, label, panels, scatter

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_diagnostics(
    fitted: FittedModel, xvar: Any = None, *, newdata: Any = None, rng: Any = None, ax: Any = None, fig: Any = None
) -> Figure:
    """R's four panels: residuals against fitted mu and the row order or `xvar`, their density, and a Q-Q plot."""
    cases = PredictionData(fitted, newdata)
    z, rows = residuals.residuals(cases, rng)
    figure, (against_fit, order, density, normal) = panels(4, ax, fig)
    scatter(against_fit, cases.distribution.params["mu"][rows], z, INK)
    label(against_fit, "fitted mu", "quantile residual", "Against fitted values")
    x = np.arange(len(z)) if xvar is None else cases.variable(xvar).iloc[rows]
    if xvar is not None and x.dtype.kind not in "iufM":  # type: ignore[union-attr]
        x, levels = pd.factorize(x, sort=True)
        order.set_xticks(range(len(levels)), list(map(str, levels)), parse_math=False)
    scatter(order, x, z, INK)
    name = "index" if xvar is None else xvar if isinstance(xvar, str) else "x"
    label(order, name, "quantile residual", f"Against {name}")
    for each in (against_fit, order):
        each.axhline(0, color=ACCENT, linewidth=1)

    ordered, summary = np.sort(z), residuals.moments(z)
    sample = ordered[np.isfinite(ordered)][:: max(len(z) // 20_000, 1)]
    points = np.linspace(min(sample[0], -3) - 0.5, max(sample[-1], 3) + 0.5, 200)
    density.plot(points, stats.gaussian_kde(sample)(points), color=INK)
    density.plot(points, stats.norm.pdf(points), "--", color=ACCENT, linewidth=1)
    label(density, "quantile residual", "density", "Density, with the normal dashed")
    text = "\n".join(f"{name} {value:.3f}" for name, value in summary.drop("filliben").items())
    density.text(0.02, 0.98, text, transform=density.transAxes, va="top", fontsize="small")

    scatter(normal, special.ndtri(residuals.plotting_positions(len(z))), ordered, INK, alpha=0.7)
    normal.axline((0, 0), slope=1, color=ACCENT, linewidth=1)
    label(normal, "normal quantile", "sample quantile", f"Normal Q-Q, Filliben correlation {summary['filliben']:.4f}")
    return figure


def plot_worm(
    fitted: FittedModel,
    xvar: Any = None,
    n_inter: int = 4,
    *,
    cuts: Any = None,
    newdata: Any = None,
    rng: Any = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """A Q-Q plot with its diagonal taken off, whole or by ranges of `xvar`. The table behind it is `worm`."""
    groups = residuals.worm(fitted, xvar, n_inter, cuts=cuts, newdata=newdata, rng=rng).groupby("group", sort=False)
    figure, axes = panels(len(groups), ax, fig)
    for (name, part), ax in zip(groups, axes):
        scatter(ax, part["quantile"], part["deviation"], INK, alpha=0.7)
        ax.plot(part["quantile"], part["cubic"], color=ACCENT)
        for side in (-1, 1):
            ax.plot(part["quantile"], side * part["bound"], "--", color=GREY, linewidth=1)
        ax.axhline(0, color=GREY, linewidth=0.6)
        reach = max(12 / np.sqrt(len(part)), 1.05 * part["deviation"].abs().replace(np.inf, 0).max())
        ax.set_ylim(-reach, reach)
        label(
            ax,
            "normal quantile",
            "deviation",
            None if xvar is None else f"{xvar}: {name}" if isinstance(xvar, str) else name,
        )
    return figure
