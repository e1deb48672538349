"""Each term's effect, with its band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...model import FittedModel
from ...prediction import grid
from ...prediction import terms as effects
from ...prediction.data import PredictionData
from .canvas import GREY, INK, colours, label, legend, link_scale, panels, scatter, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TICKS = 25


def plot_terms(
    fitted: FittedModel,
    which: str = "mu",
    terms: str | Sequence[str] | None = None,
    *,
    rug: bool = True,
    partial_residuals: bool = False,
    alpha: float = 0.05,
    newdata: Any = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """A panel for each term of a parameter, or for those in `terms`: its effect on the link scale, with a band."""
    tables = effects.term_effects(fitted, which, newdata, alpha=alpha)
    if terms is not None:
        known = {name.replace(" ", ""): name for name in tables}
        wanted = [name.replace(" ", "") for name in ([terms] if isinstance(terms, str) else terms)]
        if unknown := [name for name in wanted if name not in known]:
            raise ValueError(f"{which} has no term {unknown[0]!r}; it has {', '.join(tables) or 'none'}.")
        tables = {known[name]: tables[known[name]] for name in wanted}
    if not tables:
        raise ValueError(f"{which} is constant, so it has no terms to draw.")
    cases = PredictionData(fitted, newdata)
    partial = effects.partial_residuals(fitted, which, newdata) if partial_residuals else None
    figure, axes = panels(len(tables), ax, fig)
    for (name, table), ax in zip(tables.items(), axes):
        x, *others = table.columns[:-4]
        observed = cases.data.get(x)
        groups = (
            {", ".join(map(short, key)): part for key, part in table.groupby(others, sort=False, observed=True)}
            if others
            else {"": table}
        )
        if grid.is_quantity(table[x]):
            entries = _curves(ax, x, groups)
            if rug and observed is not None:
                marks = observed.dropna().drop_duplicates()
                marks = marks.iloc[:: max(len(marks) // 2000, 1)]
                ax.plot(
                    marks, np.full(len(marks), 0.015), "|", color=GREY, alpha=0.5, transform=ax.get_xaxis_transform()
                )
        else:
            levels = pd.Index(
                table.sort_values("effect")[x].unique() if table[x].nunique() > _MAX_TICKS else table[x].unique()
            )
            entries = _levels(ax, x, groups, levels)
            if observed is not None:
                codes = levels.get_indexer(observed.astype(object))
                observed = np.where(codes < 0, np.nan, codes + np.random.default_rng(0).uniform(-0.2, 0.2, len(codes)))
        if partial is not None and observed is not None and name in partial:
            scatter(ax, observed, partial[name], zorder=0)
        if others:
            legend(ax, entries, title=", ".join(others))
        label(ax, x, f"effect on {link_scale(fitted, which)}", name)
    return figure


def _curves(ax: Any, x: str, groups: dict[str, pd.DataFrame]) -> dict[str, Any]:
    entries = {}
    for (name, part), colour in zip(groups.items(), colours(len(groups)) if len(groups) > 1 else [INK]):
        ax.fill_between(part[x], part["lower"], part["upper"], color=colour, alpha=0.2, linewidth=0)
        entries[name] = ax.plot(part[x], part["effect"], color=colour)[0]
    return entries


def _levels(ax: Any, x: str, groups: dict[str, pd.DataFrame], levels: pd.Index) -> dict[str, Any]:
    """Points with intervals. Many levels are sorted by effect and go unnamed."""
    entries, many = {}, len(levels) > _MAX_TICKS
    for i, ((name, part), colour) in enumerate(zip(groups.items(), colours(len(groups)) if len(groups) > 1 else [INK])):
        position = levels.get_indexer(part[x]) + 0.5 * ((i + 0.5) / len(groups) - 0.5)
        ax.vlines(position, part["lower"], part["upper"], color=colour, alpha=0.3 if many else 1.0)
        entries[name] = ax.plot(position, part["effect"], "o", color=colour, markersize=2 if many else 5)[0]
    names = [] if many else [short(level) for level in levels]
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90 if sum(map(len, names)) > 35 else 0)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return entries
