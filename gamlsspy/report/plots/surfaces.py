"""Effects over a plane: the contours of a surface, and the regions of a map."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...terms.labels import as_text
from .canvas import mark_ratios, scatter

#: A surface is left blank further than this from any row, as a share of each axis.
TOO_FAR = 0.1
#: The most rows that are drawn as points, and that decide where a surface is blank.
MOST_POINTS, MOST_CHECKED = 3000, 100_000
COLOURS = "RdBu_r"


class Scale(NamedTuple):
    """The name of the effects' axis, and whether it shows their exponentials."""

    name: str
    is_ratio: bool = False


def near_the_data(table: pd.DataFrame, observed: pd.DataFrame) -> np.ndarray:
    """Which rows of a surface's table are near an `observed` pair of its first two variables."""
    observed = observed.iloc[:: len(observed) // MOST_CHECKED + 1]
    points, rows = (frame.iloc[:, :2].to_numpy(float) for frame in (table, observed))
    sides = np.ptp(points, axis=0)
    return KDTree(rows / sides).query(points / sides)[0] <= TOO_FAR


def draw_surface(ax: Any, table: pd.DataFrame, reach: float, observed: pd.DataFrame | None, scale: Scale) -> None:
    """Filled contours of the effect from -`reach` to `reach`, and dashed ones of its standard error."""
    from matplotlib.ticker import MaxNLocator

    x, y = (table.iloc[:, j].unique() for j in (0, 1))
    effect, se = (np.ma.masked_invalid(table[key].to_numpy().reshape(len(y), len(x))) for key in ("effect", "se"))
    levels = MaxNLocator(14, symmetric=True).tick_values(-reach, reach)
    _colour_bar(ax, ax.contourf(x, y, effect, levels, cmap=COLOURS), scale)
    if observed is not None:
        observed = observed.iloc[:: len(observed) // MOST_POINTS + 1]
        scatter(ax, observed.iloc[:, 0], observed.iloc[:, 1], color="0.15", s=2, alpha=0.35)
    if se.count() and se.max() > se.min():
        marks = np.unique([float(f"{value:.1g}") for value in np.quantile(se.compressed(), [0.75, 0.95])])
        lines = ax.contour(x, y, se, marks, colors="0.1", linestyles="dashed", linewidths=0.6)
        ax.clabel(lines, fmt="SE of log %g" if scale.is_ratio else "SE %g", fontsize="x-small")


def draw_field(ax: Any, table: pd.DataFrame, reach: float, scale: Scale) -> None:
    """Each place of a spatial random term, in the colour of its effect."""
    x, y = (table.iloc[:, j] for j in (0, 1))
    size = np.clip(20_000 / len(table), 6, 60)
    _colour_bar(
        ax, ax.scatter(x, y, size, table["effect"], cmap=COLOURS, vmin=-reach, vmax=reach, ec="0.6", lw=0.3), scale
    )
    ax.set(xlabel=x.name, ylabel=y.name)


def draw_map(ax: Any, table: pd.DataFrame, reach: float, polygons: Mapping[str, np.ndarray], scale: Scale) -> None:
    """Each region in the colour of its effect. Those whose interval leaves out zero have a dark outline."""
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection

    table = table.set_axis([as_text(region) for region in table.iloc[:, 0]]).reindex(list(polygons))
    if table["effect"].isna().all():
        raise ValueError("No polygon has the label of a region of the map.")
    parts = [
        (region, part[np.isfinite(part).all(axis=1)])
        for region, outline in polygons.items()
        for part in np.split(outline, np.flatnonzero(np.isnan(outline).any(axis=1)))
    ]
    # The largest are drawn first, so that a region inside another stays in view.
    parts = sorted((pair for pair in parts if len(pair[1]) > 2), key=lambda pair: -np.ptp(pair[1], axis=0).prod())
    rows, shapes = table.loc[[region for region, _ in parts]], [part for _, part in parts]
    colours = colormaps[COLOURS].with_extremes(bad="0.8")
    regions = PolyCollection(shapes, array=rows["effect"].to_numpy(), cmap=colours, edgecolors="0.6", linewidths=0.3)
    regions.set_clim(-reach, reach)
    clear = [shape for shape, flag in zip(shapes, (rows["lower"] > 0) | (rows["upper"] < 0)) if flag]
    ax.add_collection(regions)
    ax.add_collection(PolyCollection(clear, facecolors="none", edgecolors="0.1", linewidths=0.8))
    ax.autoscale_view()
    ax.set(aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    _colour_bar(ax, regions, scale)


def _colour_bar(ax: Any, drawn: Any, scale: Scale) -> None:
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(scale.name, parse_math=False, usetex=False)
    if scale.is_ratio:
        mark_ratios(bar, np.exp(drawn.get_clim()), np.log)
