"""Axes, labels and points, shared by all figures. Matplotlib is imported on first use."""

from __future__ import annotations

import math
import re
import textwrap
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

MAX_PANELS = 36
INK, ACCENT, GREY = "#1f4e79", "#c0392b", "0.45"
#: Colours that stay apart for colour-blind readers, from Okabe and Ito's palette.
_DISTINCT = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
#: Line styles that tell groups apart in black and white.
DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (6, 1.5, 1.2, 1.5)))
#: Beyond this many points, they are drawn as a bitmap, and a legend does not search for room among them.
_MANY_POINTS = 5000
_QUOTED = re.compile(r"""`([^`]+)`|\bQ\((["'])(.+?)\2\)""")


def panels(
    count: int,
    ax: Any,
    fig: Any,
    size: tuple[float, float] = (6.8, 4.6),
    share: bool = False,
    panel: tuple[float, float] = (4.3, 3.5),
) -> tuple[Any, list[Any]]:
    """A figure and `count` axes: those in `ax`, or new ones in the place of a single `ax`, on `fig` or on a new one.

    A new figure has this `size` in inches, or if it has several panels, a `panel` for each. They can `share` a y axis.
    """
    given = [] if ax is None else list(np.ravel(ax))
    if not all(hasattr(each, "plot") for each in given) or not (fig is None or hasattr(fig, "add_gridspec")):
        raise ValueError("ax takes Matplotlib axes, or an array of them, and fig takes a figure.")
    if len(given) >= count:
        return _shown_once(given[0].figure), given[:count]
    if len(given) > 1:
        raise ValueError(f"This plot has {count} panels; pass one axes to divide, that many, or fig.")
    if count > MAX_PANELS:
        raise ValueError(f"This plot would have {count:,} panels, and the limit is {MAX_PANELS}.")
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if given and given[0].get_subplotspec() is None:  # an inset, or axes placed by hand
        return _shown_once(given[0].figure), _insets(given[0], count, rows, columns)
    if fig is None and not given:
        import matplotlib.pyplot as plt

        fig = plt.figure(figsize=size if count == 1 else (panel[0] * columns, panel[1] * rows), layout="constrained")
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
        each.tick_params(labelleft=True)
    return _shown_once(fig), axes[:count]


def _insets(ax: Any, count: int, rows: int, columns: int) -> list[Any]:
    """Panels inside an axes that has no place on a grid, with a margin on each for its labels."""
    ax.set_axis_off()
    corners = [(i % columns, rows - 1 - i // columns) for i in range(count)]
    return [ax.inset_axes([(x + 0.2) / columns, (y + 0.2) / rows, 0.78 / columns, 0.65 / rows]) for x, y in corners]


def _shown_once(figure: Any) -> Any:
    """The whole figure, set up so that a notebook shows it once.

    A notebook shows a cell's value, and then every figure that pyplot still holds. So the figure leaves pyplot when
    it is shown as a value, which IPython announces by calling this hook.
    """
    figure = figure.figure
    figure._repr_mimebundle_ = partial(_leave_pyplot, figure)
    return figure


def _leave_pyplot(figure: Any, **formats: Any) -> None:
    import matplotlib.pyplot as plt

    if plt.get_backend().endswith("inline"):
        plt.close(figure)


def unquoted(text: Any) -> str:
    """Text without the quotes that a formula needs around a name such as ``body mass``."""
    return _QUOTED.sub(lambda match: match[1] or match[3], str(text))


def mark_ratios(axis: Any, limits: Any, place: Any) -> None:
    """Tick an axis at round ratios between two limits. `place` gives a ratio's position on it."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = limits
    if high < 3 * low:
        ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
    else:
        steps = (1, 1.5, 2, 3, 5, 7) if high < 12 * low else (1, 2, 5) if high < 1000 * low else (1,)
        ticks = LogLocator(subs=steps, numticks=8).tick_values(low, high)
    ticks = [tick for tick in ticks if low <= tick <= high]
    axis.set_ticks(place(ticks), labels=[f"{tick:g}" for tick in ticks])
    axis.set_ticks([], minor=True)


def label(ax: Any, x: Any = None, y: Any = None, title: Any = None) -> None:
    """Set labels as plain text, so that a dollar sign in a name is not read as mathematics."""
    across, up = ax.bbox.size / ax.figure.dpi
    for setter, text, inches in ((ax.set_xlabel, x, across), (ax.set_ylabel, y, up), (ax.set_title, title, across)):
        if text is not None:
            letters = max(int(13 * inches), 28)
            lines = (textwrap.fill(line, letters) for line in unquoted(text).split("\n"))
            setter("\n".join(lines), parse_math=False, usetex=False, fontsize="medium")


def short(value: Any) -> str:
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return str(value).replace(" 00:00:00", "")
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def legend(ax: Any, entries: dict[str, Any], outside: bool = False, title: Any = None) -> None:
    crowded = sum(len(points.get_offsets()) for points in ax.collections) > 4 * _MANY_POINTS
    inside = {"loc": "upper left" if crowded else "best", "edgecolor": "0.85"}
    place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False} if outside else inside
    box = ax.legend(
        list(entries.values()), ["-"] * len(entries), title=title, fontsize="small", framealpha=0.8, **place
    )
    for text, name in zip(box.get_texts(), entries):
        text.set_text(textwrap.fill(name, 36))
    for text in (*box.get_texts(), box.get_title()):
        text.set(text=unquoted(text.get_text()), parse_math=False, usetex=False)


def scatter(ax: Any, x: Any, y: Any, color: Any = GREY, count: int = 0, **style: Any) -> Any:
    """Points that grow smaller and fainter as they grow many, or as the `count` of all in the panel does."""
    count = max(len(x), count, 1)
    usual = {"s": np.clip(4000 / count, 3, 16), "alpha": np.clip(20 / np.sqrt(count), 0.1, 0.7), "linewidths": 0}
    return ax.scatter(x, y, color=color, rasterized=count > _MANY_POINTS, **(usual | style))


def colours(count: int) -> list[Any]:
    from matplotlib import colormaps

    if count <= len(_DISTINCT):
        return list(_DISTINCT[:count])
    palette = colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(i % palette.N) for i in range(count)]


def link_scale(fitted: Any, which: str) -> str:
    """The name of a parameter's linear predictor."""
    link = fitted.family.links[which].name
    return which if link == "identity" else f"{link}({which})" if link.isalpha() else f"{which} ({link} link)"
