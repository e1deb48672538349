"""A stacked bar for each row, showing how its terms add up to its prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...families.means import SIZE, one_observation
from ...likelihood import Censoring, Observations
from ...model import FittedModel
from ...model.specification import main_parameter
from ...prediction.data import PredictionData
from ...prediction.terms.contributions import contributions
from .canvas import colours, label, legend, link_scale, panels
from .points import draw_responses

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def comparable_response(cases: PredictionData, which: str) -> np.ndarray | None:
    """The response on a parameter's link scale, if that parameter is a typical value of the response; else None.

    That holds where mu is the median, or moves the mean or the median one for one, or in proportion.
    """
    family = one_observation(cases.family)
    if which != "mu" or not cases.has_response or family.categories:
        return None
    params = {name: np.nanmedian(values) for name, values in cases.distribution.params.items() if name != SIZE}
    mu = params["mu"] * np.array([1.0, 0.8]) if params["mu"] else np.array([1.0, 0.8])
    with np.errstate(all="ignore"):
        for centre in (family.mean(**params | {"mu": mu}), family.ppf(0.5, **params | {"mu": mu})):
            if np.isclose(centre[0] - centre[1], mu[0] - mu[1], 1e-6, 0) or np.isclose(
                centre[1] / centre[0], 0.8, 1e-6
            ):
                return family.links["mu"].link(cases.observations.y / (cases.bd if family.binomial else 1.0))
    return None


def plot_contributions(
    fitted: FittedModel,
    newdata: Any = None,
    which: str | None = None,
    *,
    center: bool | str = "auto",
    max_terms: int = 9,
    max_rows: int = 200,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """One stacked bar a row, sorted by prediction: positive terms above the axis and negative ones below."""
    which = which or main_parameter(fitted.family)
    if not (max_terms >= 2 and max_rows >= 1):
        raise ValueError("max_terms must be 2 or more, and max_rows 1 or more.")
    table = contributions(fitted, newdata, which).reset_index(drop=True).dropna()
    if table.empty:
        raise ValueError("There is no complete row, or no term, to draw.")
    cases = PredictionData(fitted, newdata)
    total, dots = table.sum(axis=1), comparable_response(cases, which)
    if center == "auto":
        seen = np.append(total, [] if dots is None else dots[np.isfinite(dots)])
        span = max(np.ptp(total), np.ptp(np.quantile(seen, [0.025, 0.975])))
        center = bool(table.abs().sum(axis=1).max() > 4 * span > 0)
    base = 0.0
    if center:
        table = contributions(fitted, newdata, which, center=True).reset_index(drop=True).dropna()
        base = table.pop("Intercept").iloc[0]
    order = total.sort_values(kind="stable").index
    order = order[np.unique(np.linspace(0, len(order) - 1, min(max_rows, len(order))).round().astype(int))]
    shown, position = _merged(table, max_terms).loc[order], np.arange(1, len(order) + 1)

    figure, (ax,) = panels(1, ax, fig, (9, 4.8))
    above, below, entries = np.full(len(order), base), np.full(len(order), base), {}
    for (name, column), colour in zip(shown.items(), colours(shown.shape[1])):
        values = column.to_numpy()
        style = {"width": 0.85 if len(order) <= 60 else 1.0, "color": colour, "alpha": 0.75, "linewidth": 0}
        entries[str(name)] = ax.bar(position, values, bottom=np.where(values >= 0, above, below), label=name, **style)
        above, below = above + np.maximum(values, 0), below + np.minimum(values, 0)
    axis = ax.axhline(base, color="0.3", linewidth=0.8, linestyle="--" if center else "-")
    entries |= {f"average row ({base:.4g})": axis} if center else {}
    entries["predicted"] = ax.plot(position, total[order], color="black", linewidth=1.2)[0]
    ax.use_sticky_edges = False
    if dots is not None:
        censored = cases.observations.is_censored[order]
        entries |= _draw_dots(ax, position[~censored], dots[order][~censored])
        if censoring := cases.observations.censoring:
            link, own = cases.family.links[which].link, censoring.take(order[censored])
            with np.errstate(all="ignore"):
                ends = (np.where(np.isinf(end), end, link(end)) for end in (own.low, own.high))
                marked = Observations(dots[order][censored], censoring=Censoring(*ends))
            entries |= draw_responses(ax, position[censored], marked, "black")
    legend(ax, entries, outside=True)
    picked = f" ({len(order):,} of {len(table):,})" if len(order) < len(table) else ""
    label(ax, f"rows, sorted by prediction{picked}", link_scale(fitted, which))
    return figure


def _merged(table: pd.DataFrame, max_terms: int) -> pd.DataFrame:
    if table.shape[1] <= max_terms:
        return table
    size = table.std().fillna(table.abs().mean())
    size[size.index == "Intercept"] = np.inf
    minor = size.nsmallest(table.shape[1] - max_terms + 1).index
    return table.drop(columns=minor).assign(**{f"{len(minor)} other terms": table[minor].sum(axis=1)})


def _draw_dots(ax: Any, position: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """A response with no place on the link scale, such as a count of 0, is marked at that edge of the axes."""
    entries, finite = {}, np.isfinite(values)
    if finite.any():
        entries["observed"] = ax.scatter(position[finite], values[finite], s=9, color="black", linewidths=0, zorder=3)
    for end, height, marker in ((-np.inf, 0.015, "v"), (np.inf, 0.985, "^")):
        if (off := values == end).any():
            style = {"color": "black", "markersize": 3, "transform": ax.get_xaxis_transform()}
            entries["observed, off the scale"] = ax.plot(position[off], np.full(off.sum(), height), marker, **style)[0]
    return entries
