"""Axes, labels and points, shared by all figures. Matplotlib is imported on first use."""

from __future__ import annotations

import math
import textwrap
from typing import Any

import numpy as np

MAX_PANELS = 36
INK, ACCENT, GREY = "#1f4e79", "#c0392b", "0.45"


def panels(
    count: int, ax: Any, fig: Any, size: tuple[float, float] = (6.8, 4.6), share: bool = False
) -> tuple[Any, list[Any]]:
    """A figure and `count` axes: those in `ax`, or new ones in the place of a single `ax`, on `fig` or on a new one."""
    given = [] if ax is None else list(np.ravel(ax))
    if len(given) >= count:
        return given[0].figure, given[:count]
    if len(given) > 1:
        raise ValueError(f"This plot has {count} panels; pass one axes to divide, that many, or fig.")
    if count > MAX_PANELS:
        raise ValueError(f"This plot would have {count:,} panels, and the limit is {MAX_PANELS}.")
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if fig is None and not given:
        import matplotlib.pyplot as plt

        fig = plt.figure(figsize=size if count == 1 else (4.3 * columns, 3.5 * rows), layout="constrained")
    if given:
        fig, room = given[0].figure, given[0].get_subplotspec().subgridspec(rows, columns)
        given[0].remove()
    else:
        room = fig.add_gridspec(rows, columns)
    axes = list(room.subplots(squeeze=False, sharey=share).ravel())
    for spare in axes[count:]:
        spare.remove()
    for each in axes[:count]:
        each.spines[["top", "right"]].set_visible(False)
    return fig, axes[:count]


def label(ax: Any, x: Any = None, y: Any = None, title: Any = None) -> None:
    """Set labels as plain text, so that a dollar sign in a name is not read as mathematics."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y), (ax.set_title, title)):
        if text is not None:
            setter(textwrap.fill(str(text), 60), parse_math=False, usetex=False, fontsize="medium")


def short(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def legend(ax: Any, entries: dict[str, Any], outside: bool = False, title: Any = None) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if outside else {"loc": "upper left"}
    box = ax.legend(
        list(entries.values()), ["-"] * len(entries), title=title, fontsize="small", framealpha=0.8, **place
    )
    for text, name in zip(box.get_texts(), entries):
        text.set_text(textwrap.fill(name, 36))
    for text in (*box.get_texts(), box.get_title()):
        text.set(parse_math=False, usetex=False)


def scatter(ax: Any, x: Any, y: Any, color: Any = GREY, **style: Any) -> Any:
    """Points that grow smaller and fainter as they grow many."""
    count = max(len(x), 1)
    usual = {"s": np.clip(4000 / count, 3, 16), "alpha": np.clip(20 / np.sqrt(count), 0.1, 0.7), "linewidths": 0}
    return ax.scatter(x, y, color=color, rasterized=count > 5000, **(usual | style))


def colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    palette = colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(i % palette.N) for i in range(count)]


def link_scale(fitted: Any, which: str) -> str:
    """The name of a parameter's linear predictor."""
    link = fitted.family.links[which].name
    return which if link == "identity" else f"{link}({which})" if link.isalpha() else f"{which} ({link} link)"
