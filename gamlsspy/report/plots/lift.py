"""The lift chart."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .canvas import ACCENT, INK, label, legend, panels

#: Up to this many bins each have a tick.
_TICKS = 20


def plot_lift(table: pd.DataFrame, quantity: str, ax: Any, fig: Any) -> Any:
    """Draw a table from `GAMLSSResults.lift`."""
    fig, (ax,) = panels(1, ax, fig)
    entries = {
        "Observed": ax.bar(table.index, table["observed"], color=INK, alpha=0.35, linewidth=0),
        "Predicted": ax.plot(table.index, table["predicted"], "o-", color=ACCENT, linewidth=1.5, markersize=4)[0],
    }
    if len(table) <= _TICKS:
        ax.set_xticks(table.index)
    label(ax, "Bin of equal exposure, from the lowest prediction up", quantity, f"Gini index {table.attrs['gini']:.3f}")
    legend(ax, entries)
    return fig
