"""Each term's effect, with its band."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial as bind
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...model import FittedModel
from ...model.specification import main_parameter
from ...prediction import grid
from ...prediction.data import PredictionData
from ...prediction.terms import contributions as effects
from ...prediction.terms.smooth_effects import RESULTS, picture_of
from ...terms.groups import positions
from ...terms.labels import as_text
from ...terms.maps import read_polygons
from .axis import Axis
from .canvas import GREY, INK, colours, label, legend, link_scale, mark_ratios, panels, scatter, short, unquoted
from .surfaces import Scale, draw_field, draw_map, draw_surface, near_the_data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_TICKS = 25
#: More curves than this cannot be told apart, so they go without bands or a legend.
_MAX_NAMED = 20
#: The most groups of a spatial random term that are drawn, each in its own panel.
_MAX_FIELDS = 6
#: Ratios are drawn up to the exponential of this. The limits of a separated level would overflow.
_WIDEST = 30.0


def plot_terms(
    fitted: FittedModel,
    which: str | None = None,
    terms: str | Sequence[str] | None = None,
    *,
    rug: bool = True,
    partial_residuals: bool = False,
    alpha: float = 0.05,
    exponentiate: bool = False,
    newdata: Any = None,
    polygons: Mapping[Any, Any] | None = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """A panel for each term of a parameter, or for those in `terms`: its effect on the link scale, with a band."""
    which = which or main_parameter(fitted.family)
    tables = effects.term_effects(fitted, which, newdata, alpha=alpha)
    scale = Scale(f"effect on {link_scale(fitted, which)}")
    if exponentiate:
        scale = Scale(f"effect on {which} ({effects.required_ratio(fitted, which)})", True)
    if terms is not None:
        known = {name.replace(" ", ""): name for name in tables}
        wanted = [name.replace(" ", "") for name in ([terms] if isinstance(terms, str) else terms)]
        if unknown := [name for name in wanted if name not in known]:
            raise ValueError(f"{which} has no term {unknown[0]!r}; it has {', '.join(tables) or 'none'}.")
        tables = {known[name]: tables[known[name]] for name in wanted}
    if not tables:
        raise ValueError(f"{which} is constant, so it has no terms to draw.")
    if polygons is not None and not isinstance(polygons, Mapping):
        raise ValueError("polygons must be a dict from each region to its outline.")
    data = PredictionData(fitted, newdata).data
    partial = effects.partial_residuals(fitted, which, newdata) if partial_residuals else {}
    smooths = {smooth.label: smooth for smooth in fitted.predictors[which].smooths}
    linked = {term.label for term in fitted.predictors[which].randoms if term.kernel}
    drawings: list[tuple[str, Callable[[Any], None]]] = []
    for name, table in tables.items():
        picture = picture_of(smooths[name]) if name in smooths else "curve"
        outlines = (
            (read_polygons(polygons) if polygons else smooths[name].term.polygons()) if picture == "map" else None
        )
        if outlines:
            drawings += _maps(name, table, outlines, scale)
        elif name in linked and table.shape[1] > 2 + len(RESULTS):
            for title, part in list(_titled(name, table, 2).items())[:_MAX_FIELDS]:
                drawings.append((title, bind(draw_field, table=part, reach=_reach(table), scale=scale)))
        elif picture == "surface" and _is_grid(table):
            drawings += _surfaces(name, table, data, rug, scale)
        else:
            sized = scale._replace(name=f"{scale.name}, for one sd") if picture == "coefficients" else scale
            own = data if picture != "coefficients" else pd.DataFrame()
            drawings.append((name, bind(_along, table, own, partial.get(name), rug, sized)))
    figure, axes = panels(len(drawings), ax, fig)
    for (title, draw), ax in zip(drawings, axes):
        draw(ax)
        label(ax, title=title)
    return figure


def _slices(table: pd.DataFrame, shown: int) -> dict[str, pd.DataFrame]:
    """The parts of a table for each setting of the variables after the first `shown`."""
    if not (others := list(table.columns[shown : -len(RESULTS)])):
        return {"": table}
    return {", ".join(map(short, key)): part for key, part in table.groupby(others, sort=False, observed=True)}


def _titled(name: str, table: pd.DataFrame, shown: int) -> dict[str, pd.DataFrame]:
    others = ", ".join(table.columns[shown : -len(RESULTS)])
    return {f"{name}, {others}={key}" if others else name: part for key, part in _slices(table, shown).items()}


def _is_grid(table: pd.DataFrame) -> bool:
    first = table.iloc[:, : -len(RESULTS)].iloc[:, :2]
    return first.shape[1] == 2 and all(grid.is_quantity(first[n]) and first[n].nunique() > 3 for n in first)


def _reach(table: pd.DataFrame) -> float:
    """The end of a colour scale that all the panels of a term share."""
    return float(table["effect"].abs().max()) or 1.0


def _maps(name: str, table: pd.DataFrame, outlines: Any, scale: Scale) -> list[tuple[str, Any]]:
    def draw(part: pd.DataFrame, ax: Any) -> None:
        draw_map(ax, part, _reach(table), outlines, scale)
        label(ax, "outlined: the interval leaves out zero")

    return [(title, bind(draw, part)) for title, part in _titled(name, table, 1).items()]


def _surfaces(name: str, table: pd.DataFrame, data: pd.DataFrame, rug: bool, scale: Scale) -> list[tuple[str, Any]]:
    x, y = (column if column in data else column[:-1] for column in table.columns[:2])
    axes, observed, table = (Axis(data[x], x), Axis(data[y], y)), data[[x, y]].dropna(), table.copy()
    for axis, own, column in zip(axes, (x, y), table.columns):
        observed[own], table[column] = axis.places(observed[own]), axis.places(table[column])
    table.loc[~near_the_data(table, observed), list(RESULTS)] = np.nan

    def draw(part: pd.DataFrame, ax: Any) -> None:
        draw_surface(ax, part, _reach(table), observed if rug else None, scale)
        axes[0].mark(ax)
        if axes[1].dtype.kind == "M":
            ax.yaxis_date()
        label(ax, axes[0].name, axes[1].name)

    return [(title, bind(draw, part)) for title, part in _titled(name, table, 2).items()]


def _along(table: pd.DataFrame, data: pd.DataFrame, residuals: Any, rug: bool, scale: Scale, ax: Any) -> None:
    """Curves along a quantity, or points along levels, with a colour for each setting of any other variables."""
    x, *others = table.columns[: -len(RESULTS)]
    if scale.is_ratio:
        table = effects.as_ratios(table.assign(**table[list(RESULTS)].clip(-_WIDEST, _WIDEST)))
        residuals = None if residuals is None else np.exp(residuals.clip(-_WIDEST, _WIDEST))
        ax.set_yscale("log")
    observed, groups = data.get(x), _slices(table, 1)
    if grid.is_quantity(table[x]):
        axis = Axis(table[x], x)
        entries, x = _curves(ax, axis, groups), axis.name
        observed = None if observed is None else pd.Series(axis.places(observed))
        if rug and observed is not None:
            marks = observed.dropna().drop_duplicates()
            marks = marks.iloc[:: max(len(marks) // 2000, 1)]
            ax.plot(marks, np.full(len(marks), 0.015), "|", color=GREY, alpha=0.5, transform=ax.get_xaxis_transform())
    else:
        many = table[x].nunique() > _MAX_TICKS
        levels = pd.Index((table.sort_values("effect") if many else table)[x].unique())
        entries = _levels(ax, x, groups, levels)
        if observed is not None:
            codes = positions(observed.astype(object), [as_text(level) for level in levels])
            observed = np.where(
                codes < 0, np.nan, codes + np.random.default_rng(grid.SEED).uniform(-0.2, 0.2, len(codes))
            )
        x = f"{x}, in order of effect" if many else x
    if scale.is_ratio or not grid.is_quantity(table.iloc[:, 0]):
        ax.axhline(float(scale.is_ratio), color=GREY, linewidth=0.6, zorder=0)
    if residuals is not None and observed is not None:
        scatter(ax, observed, residuals, zorder=0)
    if others and len(entries) <= _MAX_NAMED:
        legend(ax, entries, title=", ".join(others))
    if scale.is_ratio:
        mark_ratios(ax.yaxis, ax.get_ylim(), np.asarray)
    label(ax, x, scale.name)


def _curves(ax: Any, axis: Axis, groups: dict[str, pd.DataFrame]) -> dict[str, Any]:
    entries = {}
    for (name, part), colour in zip(groups.items(), colours(len(groups)) if len(groups) > 1 else [INK]):
        places = axis.places(part.iloc[:, 0])
        if len(groups) <= _MAX_NAMED:
            ax.fill_between(places, part["lower"], part["upper"], color=colour, alpha=0.2, linewidth=0)
        entries[name] = ax.plot(places, part["effect"], color=colour, lw=0.6 if len(groups) > _MAX_NAMED else None)[0]
    axis.mark(ax)
    return entries


def _levels(ax: Any, x: str, groups: dict[str, pd.DataFrame], levels: pd.Index) -> dict[str, Any]:
    """Points with intervals. Many levels are sorted by effect and go unnamed."""
    entries, many = {}, len(levels) > _MAX_TICKS
    for i, ((name, part), colour) in enumerate(zip(groups.items(), colours(len(groups)) if len(groups) > 1 else [INK])):
        position = levels.get_indexer(part[x]) + 0.5 * ((i + 0.5) / len(groups) - 0.5)
        ax.vlines(position, part["lower"], part["upper"], color=colour, alpha=0.3 if many else 1.0)
        entries[name] = ax.plot(position, part["effect"], "o", color=colour, markersize=2 if many else 5)[0]
    names = [] if many else [unquoted(short(level)) for level in levels]
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=90 if sum(map(len, names)) > 35 else 0)
    ax.set_xlim(-0.6, len(levels) - 0.4)
    return entries
