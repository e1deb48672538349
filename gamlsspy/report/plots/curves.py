"""The response against a covariate or against its prediction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from ...model import FittedModel
from ...prediction import grid
from ...prediction.centiles import CENTILES, centile_bands, centile_shares, centiles
from ...prediction.data import PredictionData
from ...prediction.integrals import expected_value
from ...prediction.scores import variance_explained
from .canvas import ACCENT, GREY, INK, colours, label, legend, panels, scatter, short

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Along:
    """Observations and made-up rows along one covariate. Successes are shown as shares of their trials."""

    def __init__(
        self, fitted: FittedModel, newdata: Any, x: str | None, at: Mapping[str, Any] | None, by: str | None = None
    ) -> None:
        self.fitted, self.at = fitted, dict(at or {})
        self.cases = cases = PredictionData(fitted, newdata)
        self.data = cases.data.assign(**{name: cases.variable(name).array for name in (x, by) if name is not None})
        self.x = grid.main_covariate(fitted, self.data, x)
        grouping = set(grid.covariates(fitted, random=True)) - set(grid.covariates(fitted))
        self.random = bool(grouping & {by, *self.at})
        self.names = grid.covariates(fitted, self.random)
        self.y = cases.observations.y if cases.has_response else np.full(len(self.data), np.nan)
        self.y_label, self.bd = fitted.response.label, None
        if fitted.family.binomial:
            self.bd = grid.typical(pd.Series(cases.column(cases.bd)))
            with np.errstate(invalid="ignore"):
                self.y = self.y / cases.bd
            if fitted.data_facts.has_denominators:
                self.y_label = f"share of successes (curves for {self.bd:g} trials)"

    def rows(self, chosen: Any = slice(None), **at: Any) -> pd.DataFrame:
        column = self.data[self.x][chosen]
        as_level = any(
            self.x in term.variables and term.factors & set(p.design.levels) == term.factors
            for p in self.fitted.predictors.values()
            for term in p.design.terms
        )
        values = grid.distinct(column) if as_level else grid.values_along(column, few=1)
        return grid.along(self.data, self.names, self.x, values, self.at | at)

    def note(self, *shown: Any) -> str | None:
        """Says what the curves hold still."""
        held = self.rows().iloc[0].drop([self.x, *shown], errors="ignore")
        return (
            "curves at " + ", ".join(f"{name} = {short(value)}" for name, value in held.items()) if len(held) else None
        )


def plot_fit(
    fitted: FittedModel,
    x: str | None = None,
    *,
    newdata: Any = None,
    at: Mapping[str, Any] | None = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """The data along `x`, with the fitted mean and dashed lines one sigma either side. Tied points are larger."""
    view = _Along(fitted, newdata, x, at)
    figure, (ax,) = panels(1, ax, fig)
    weights = view.cases.weights if view.cases.is_training and not view.cases.observations.sampling else None
    points = pd.DataFrame({"x": view.data[view.x].array, "y": view.y, "n": 1.0 if weights is None else weights})
    ties = points.groupby(["x", "y"], as_index=False)["n"].sum()
    scatter(
        ax, ties["x"], ties["y"], s=ties["n"] * min(np.clip(6000 / len(points), 3, 18), 300 / max(ties["n"].max(), 1))
    )

    rows = view.rows()
    distribution, trials = PredictionData(fitted, rows, view.random, view.bd).distribution, view.bd or 1
    mean = expected_value(distribution)
    name, centre = ("mean", mean) if np.isfinite(mean).all() else ("median", distribution.median())
    entries = {name: ax.plot(rows[view.x], centre / trials, color=INK, linewidth=2)[0]}
    for side in (-1, 1):
        line = ax.plot(rows[view.x], distribution.ppf(special.ndtr(side)) / trials, "--", color=INK)[0]
    entries["one sigma either side" if fitted.family.name == "NO" else "centiles 16 and 84"] = line
    legend(ax, entries)
    label(ax, view.x, view.y_label, view.note())
    return figure


def plot_predictions(fitted: FittedModel, newdata: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
    """Observed against the predicted mean, with the line on which they would agree. See `evaluate`."""
    cases = PredictionData(fitted, newdata)
    y, mean, weights = (
        cases.observations.y,
        expected_value(cases.distribution),
        cases.scoring_weights(),
    )
    known = np.isfinite(y + mean)
    if not known.any():
        raise ValueError("No row has both a response and a finite predicted mean.")
    y, mean, weights = y[known], mean[known], None if weights is None else weights[known]
    figure, (ax,) = panels(1, ax, fig, (5.4, 5.2))
    scatter(ax, mean, y, INK)
    ends = [min(y.min(), mean.min()), max(y.max(), mean.max())]
    ax.plot(ends, ends, color=ACCENT, linewidth=1)
    bias, explained = (
        np.average(mean - y, weights=weights),
        variance_explained(y, mean, weights) if np.ptp(y) else np.nan,
    )
    name = fitted.response.label
    label(ax, f"predicted mean of {name}", f"observed {name}", f"variance explained {explained:.3f}, bias {bias:.3g}")
    return figure


def plot_centiles(
    fitted: FittedModel,
    x: str | None = None,
    cent: Any = CENTILES,
    *,
    by: str | None = None,
    kind: str = "lines",
    bands: bool = False,
    newdata: Any = None,
    at: Mapping[str, Any] | None = None,
    ax: Any = None,
    fig: Any = None,
) -> Figure:
    """Centile curves along `x`, as ``"lines"`` or a ``"fan"``, with a panel for each level of `by`."""
    if kind not in ("lines", "fan"):
        raise ValueError(f"kind must be 'lines' or 'fan', not {kind!r}.")
    view, cent = _Along(fitted, newdata, x, at, by), np.unique(cent).tolist()
    levels = [None] if by is None else list(grid.distinct(view.data[by]))
    overlaid = ax is not None and np.size(ax) == 1
    figure, axes = panels(1 if overlaid else len(levels), ax, fig, (7.6, 4.8), share=True)
    if ax is None and fig is None and by is not None:
        figure.set_figwidth(1.35 * figure.get_figwidth())
    shares = centile_shares(fitted, newdata, cent, by) if view.cases.has_response else None
    options: dict[str, Any] = {"random": view.random, "bd": view.bd}
    trials, groups = view.bd or 1, {}
    for level, ax, colour in zip(
        levels, axes * len(levels), colours(len(levels)) if overlaid and by else [INK] * len(levels)
    ):
        chosen = (
            np.ones(len(view.y), dtype=bool) if by is None else (view.data[by] == level).to_numpy(bool, na_value=False)
        )
        scatter(ax, view.data[view.x][chosen], view.y[chosen], colour if overlaid and by else GREY)
        rows = view.rows(chosen, **({} if by is None else {by: level}))
        curves, position = centiles(fitted, rows, cent, **options) / trials, rows[view.x]
        if bands:
            table = centile_bands(fitted, rows, cent, **options) / trials
            for c in cent:
                ax.fill_between(position, table["lower"][c], table["upper"][c], color=colour, alpha=0.2, linewidth=0)
        for low, high in zip(cent[: len(cent) // 2], cent[::-1]) if kind == "fan" else ():
            ax.fill_between(position, curves[low], curves[high], color=colour, alpha=0.18, linewidth=0)
        entries = {}
        for c in cent[::-1]:
            style = {"linewidth": 2.0 if c == 50 else 0.3 if kind == "fan" else 1.0, "alpha": 1 - abs(c - 50) / 120}
            share = "" if shares is None else f": {shares.loc['all' if by is None else level, c]:.1f}%"
            groups[str(level)] = entries[f"{c:g}{share}"] = ax.plot(position, curves[c], color=colour, **style)[0]
        if overlaid and by:
            legend(ax, groups, title=by)
        else:
            legend(ax, entries, outside=True, title="centile" if shares is None else "centile: under")
        title = [f"{by} = {level}" if by and not overlaid else None, view.note(by)]
        label(ax, view.x, view.y_label, "; ".join(filter(None, title)))
    return figure
