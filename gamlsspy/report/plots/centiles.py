"""Centile charts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...prediction.charts.along import Along
from ...prediction.charts.centile_curves import Curves, read_lines
from ...prediction.charts.centiles import CENTILES
from .canvas import DASHES, INK, colours, legend, panels, short
from .end_labels import label_ends
from .tracks import Pen

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Groups that share an axes get fewer lines by default.
_OVERLAID = (10, 50, 90)
#: The most groups on one axes that each get a column of labels. Beyond it only the first does.
_MAX_COLUMNS = 4
#: Curves may span this many times the range of the points, if there are enough points to have a range.
_FARTHEST, _ENOUGH = 3, 50


def plot_centiles(
    along: Along,
    cent: Any,
    sd: Any,
    *,
    overlay: bool,
    kind: str,
    bands: bool,
    points: bool,
    shares: bool | None,
    color: Any,
    ax: Any,
    fig: Any,
) -> Figure:
    """Centile curves, labelled at their ends, with a panel or a colour for each group."""
    if kind not in ("lines", "fan"):
        raise ValueError(f"kind must be 'lines' or 'fan', not {kind!r}.")
    if overlay and along.by is None:
        raise ValueError("overlay=True puts the levels of by= on one axes, so it needs by=.")
    overlay = along.by is not None and (overlay or (ax is not None and np.size(ax) == 1))
    lines, tracks = read_lines(cent, sd, _OVERLAID if overlay else CENTILES), list(along)
    groups, pen = [Curves.of(along, track, lines, bands) for track in tracks], Pen(along, tracks)
    shades = _colours(color, len(tracks), overlay)
    with_shares = points and not overlay if shares is None else shares
    figure, axes = panels(1 if overlay else len(tracks), ax, fig, (7.2, 4.8), share=True, panel=(5.2, 4.2))

    for i, (own, members) in enumerate(zip(axes, [groups] if overlay else [[group] for group in groups])):
        entries: dict[str, Any] = {}
        marks: dict[str, Any] = {}
        for j, curves in enumerate(members):
            colour, slot = shades[i + j], (j, len(members))
            if points:
                marks = pen.points(own, curves.track, colour if overlay else None, slot) | marks
            drawn = _draw(own, pen, curves, lines, kind, slot, {"color": colour, "linestyle": DASHES[j % len(DASHES)]})
            entries[short(curves.track.level)] = drawn[len(drawn) // 2]
            if j == 0 or len(members) <= _MAX_COLUMNS:
                quoted = with_shares and not np.isnan(curves.shares).any()
                names = [_line_name(lines.index.name, value) for value in lines.index]
                names = [f"{name} ({share:.1f}%)" for name, share in zip(names, curves.shares)] if quoted else names
                label_ends(own, dict(zip(names, drawn)), "(points at\nor under)" if quoted else None, pen.clear)
        if overlay or marks:
            legend(own, (entries if overlay else {}) | marks, title=along.by if overlay else None)
        pen.finish(own, [curves.track for curves in members])
    if points and along.bd is None and sum(len(track.x) for track in tracks) >= _ENOUGH:
        _keep_in_view(axes, groups)
    return figure


def _keep_in_view(axes: list[Any], groups: list[Curves]) -> None:
    """Let an outer curve that runs far from the points leave the axes, or it would flatten everything else."""
    y = [curves.track.seen.observations.y for curves in groups if curves.track.seen]
    values = np.concatenate([curves.values.ravel() for curves in groups])
    middles = [curves.values[len(curves.values) // 2] for curves in groups]
    core, values = np.concatenate([*y, *middles]), values[np.isfinite(values)]
    low, high = np.nanmin(core), np.nanmax(core)
    if len(values) and 0 < (span := high - low) < np.ptp(values) / _FARTHEST:
        ends = np.clip([min(low, values.min()), max(high, values.max())], low - span / 2, high + span / 2)
        for ax in axes:
            ax.set_ylim(ends[0] - span / 20, ends[1] + span / 20)


def _colours(color: Any, count: int, overlay: bool) -> list[Any]:
    from matplotlib.colors import is_color_like

    if color is None:
        return colours(count) if overlay else [INK] * count
    shades = [color] * count if is_color_like(color) else list(color)
    if len(shades) != count or not all(map(is_color_like, shades)):
        raise ValueError(f"color must be a Matplotlib colour, or a list with one for each group, not {color!r}.")
    return shades


def _draw(
    ax: Any, pen: Pen, curves: Curves, lines: pd.Series, kind: str, slot: tuple[int, int], style: dict[str, Any]
) -> list[Any]:
    """One group's curves, with their bands or the fan between them."""
    x, values = pen.path(curves.track, curves.values, slot)
    shading = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
    if curves.bands is not None:
        for lower, upper in zip(*pen.path(curves.track, curves.bands, slot)[1]):
            ax.fill_between(x, lower, upper, **shading)
    if kind == "fan":
        for lower, upper in zip(values[: len(values) // 2], values[::-1]):
            ax.fill_between(x, lower, upper, **shading)
    widths = np.where(lines == 50, 1.9, 0.3 if kind == "fan" else 0.9)
    return [ax.plot(x, y, linewidth=width, **style)[0] for y, width in zip(values, widths)]


def _line_name(kind: Any, value: float) -> str:
    """A centile as an ordinal, such as 3rd or 99.6th, or a z-score such as +2 SD."""
    if kind == "sd":
        return f"{value:+g} SD".replace("-", "\N{MINUS SIGN}") if value else "median"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(int(value) % 10) if value % 1 == 0 and not 10 < value < 20 else None
    return f"{value:g}{ending or 'th'}"
