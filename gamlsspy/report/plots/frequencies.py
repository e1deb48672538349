"""Observed against expected: histograms, rootograms and binned calibration."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...diagnostics.calibration import calibration
from ...diagnostics.frequencies import average_density, frequencies
from ...model import FittedModel
from ...prediction.data import PredictionData
from ...prediction.seen import Seen
from .axis import Axis, variable_name
from .canvas import ACCENT, GREY, INK, label, legend, panels
from .points import name_categories, response_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BARS = {"color": "0.8", "edgecolor": "0.45", "linewidth": 0.5}
#: An atom, or a density that is infinite at the end of its range, is cut off this far above the other bars.
_HEADROOM = 1.6
#: A density goes beyond the last response by this share of the range.
_OVERHANG = 0.1


class _Bins:
    """The bars for a table of frequencies. An atom gets a bar of the usual width, beside the others where it can."""

    def __init__(self, fitted: FittedModel, newdata: Any, bins: Any) -> None:
        self.fitted, self.seen = fitted, Seen.of(PredictionData(fitted, newdata))
        table = frequencies(self.seen, bins)
        widths = table["upper"] - table["lower"]
        self.beyond, self.table, widths = (
            table[np.isinf(widths)],
            table[np.isfinite(widths)],
            widths[np.isfinite(widths)],
        )
        self.is_atom, ranges = (widths == 0).to_numpy(), self.table[widths > 0]
        self.ends, usual = (ranges["lower"].min(), ranges["upper"].max()), widths[widths > 0].median()
        middles = (self.table["lower"] + self.table["upper"]).to_numpy() / 2
        side = self.is_atom * ((middles >= self.ends[1]) * 1.0 - (middles <= self.ends[0]))
        self.x, self.widths = middles + 0.75 * usual * side, np.where(self.is_atom, usual, widths)

    def bars(self, ax: Any, heights: Any, bottom: Any = 0.0) -> dict[str, Any]:
        widths = self.widths * (0.85 if self.fitted.family.kind == "discrete" else 1.0)
        bars = ax.bar(self.x, heights, widths, bottom, **_BARS)
        entries = {"observed": bars[int(np.argmin(self.is_atom))]}
        for i in np.flatnonzero(self.is_atom):
            bars[i].set_facecolor("0.55")
            atom, observed, expected = self.table[["lower", "observed", "expected"]].iloc[i]
            total = self.seen.counts.sum()
            entries[f"exactly {atom:g}: {observed / total:.1%} (fitted {expected / total:.1%})"] = bars[i]
        return entries

    def finish(self, ax: Any, entries: dict[str, Any], y_label: str) -> None:
        """Label the axes, with a title that counts the responses beyond the bars."""
        from matplotlib.ticker import MaxNLocator

        half, notes = 0.5 * (self.fitted.family.kind == "discrete"), []
        for row in self.beyond[(self.beyond["observed"] >= 0.5) | (self.beyond["expected"] >= 3)].itertuples():
            where = f"above {row.lower - half:.5g}" if row.upper == np.inf else f"below {row.upper + half:.5g}"
            count = f"not shown: {row.observed:,.0f}" if row.observed >= 0.5 else "none"
            notes.append(f"{count} {where} ({row.expected:,.1f} expected)")
        if self.fitted.family.kind == "discrete":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        name_categories(ax.xaxis, self.fitted)
        legend(ax, entries)
        label(ax, response_name(self.fitted), y_label, "\n".join(notes))


def plot_histogram(fitted: FittedModel, newdata: Any, bins: Any, *, ax: Any = None, fig: Any = None) -> Figure:
    """The response's histogram, under the fitted density or probabilities averaged over the rows."""
    view, is_count = _Bins(fitted, newdata, bins), fitted.family.kind == "discrete"
    table, area = view.table, view.seen.counts.sum() * view.widths
    figure, (ax,) = panels(1, ax, fig)
    entries, name = view.bars(ax, table["observed"] / area), f"fitted {fitted.family.name}"
    if "censored" in table:
        style = _BARS | {"color": "white", "hatch": "////"}
        start = (table["observed"] - table["censored"]) / area
        entries["censored, spread by the fit"] = ax.bar(view.x, table["censored"] / area, view.widths, start, **style)
    if (dotted := view.is_atom | is_count).any():
        expected = (table["expected"] / area)[dotted]
        entries[name] = ax.plot(view.x[dotted], expected, "o", color=ACCENT, markersize=4 if len(table) < 35 else 3)[0]
    if not is_count:
        # The curve runs on past the bars, to show what the fit puts there.
        open_ends = view.beyond[view.beyond["observed"] < 0.5][["lower", "upper"]].to_numpy()
        reach = _OVERHANG * np.ptp(view.ends) * np.isin([-np.inf, np.inf], open_ends) * [-1, 1]
        start, end = np.clip(view.ends + reach, fitted.family.support.low, fitted.family.support.high)
        x = np.linspace(start, end, 402)[1:-1]
        x = x[~np.isin(x, fitted.family.atoms)]
        density = average_density(view.seen, x)
        entries[name] = ax.plot(x, density, color=ACCENT, linewidth=1.6)[0]
        heights = table[["observed", "expected"]].max(axis=1) / area
        if max(density.max(), heights.max()) > (top := _HEADROOM * heights[~view.is_atom].max()):
            ax.set_ylim(0, top)
            for place in view.x[heights > top]:
                ax.plot(place, 0.98 * top, "^", color="black", markersize=5)
    view.finish(ax, entries, "probability" if is_count and (view.widths == 1).all() else "density")
    return figure


def plot_rootogram(fitted: FittedModel, newdata: Any, bins: Any, *, ax: Any = None, fig: Any = None) -> Figure:
    """Tukey's hanging rootogram: bars of the observed frequencies hang from the expected ones, on a root scale."""
    view = _Bins(fitted, newdata, bins)
    observed, expected = np.sqrt(view.table[["observed", "expected"]].to_numpy().T)
    figure, (ax,) = panels(1, ax, fig)
    ax.use_sticky_edges = False
    entries, style = view.bars(ax, observed, expected - observed), {"color": ACCENT, "markersize": 3.5}
    line = ax.plot(view.x[~view.is_atom], expected[~view.is_atom], "o-", linewidth=1.2, **style)[0]
    ax.plot(view.x[view.is_atom], expected[view.is_atom], "o", **style)
    ax.axhline(0, color="black", linewidth=0.8)
    entries[f"expected under {fitted.family.name}"] = line
    if not view.seen.observations.sampling:
        # The square root of a Poisson count has a standard deviation of about a half.
        for end in (-1, 1):
            entries["rough 95% limits"] = ax.axhline(end, color=GREY, linewidth=0.8, linestyle="--")
    view.finish(ax, entries, "square root of frequency")
    return figure


def plot_calibration(
    fitted: FittedModel, xvar: Any, bins: int, threshold: Any, newdata: Any, *, ax: Any = None, fig: Any = None
) -> Figure:
    """Each bin's observed mean or share, beside the prediction and the range within which it should fall."""
    table, name = calibration(PredictionData(fitted, newdata), xvar, bins, threshold), response_name(fitted)
    what = f"share with {name} \N{LESS-THAN OR EQUAL TO} {threshold:g}" if threshold is not None else f"mean of {name}"
    what = "share of successes" if threshold is None and fitted.family.binomial else what
    axis = Axis(table["predicted"], f"predicted {what}") if xvar is None else Axis(table["x"], variable_name(xvar))
    x = axis.places(table["predicted" if xvar is None else "x"])
    figure, (ax,) = panels(1, ax, fig, (5.4, 5.2) if xvar is None else (6.8, 4.6))
    ranges = ax.plot([x, x], table[["lower", "upper"]].T, color=ACCENT, alpha=0.3, linewidth=5, solid_capstyle="butt")[
        0
    ]
    style = {"linestyle": "-"} if axis.levels is None and len(x) > 1 else {"linestyle": "", "marker": "_"}
    line = ax.plot(x, table["predicted"], color=ACCENT, linewidth=1, markersize=12, **style)[0]
    dots = ax.plot(x, table["observed"], "o", color=INK, markersize=5)[0]
    axis.mark(ax)
    legend(ax, {"observed": dots, "predicted": line, "95% range if the model is right": ranges})
    label(ax, axis.name, f"observed {what}" if xvar is None else what)
    return figure
