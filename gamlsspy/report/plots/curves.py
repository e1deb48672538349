"""The response against a covariate or against its prediction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ...diagnostics.scores import variance_explained
from ...model import FittedModel
from ...prediction.charts.along import Along, Track
from ...prediction.data import PredictionData
from ...prediction.integrals import expected_value
from ...prediction.interpolants import on_rows
from ...prediction.seen import Seen
from .canvas import ACCENT, DASHES, INK, colours, label, legend, panels
from .points import draw_responses, name_categories, response_name
from .tracks import Pen

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_fit(along: Along, *, points: bool = True, ax: Any = None, fig: Any = None) -> Figure:
    """The data along x, with the fitted mean and dashed lines one sigma either side. Categories get their chances."""
    tracks, family = list(along), along.fitted.family
    pen = Pen(along, tracks)
    figure, axes = panels(len(tracks), ax, fig, share=True)
    for track, own in zip(tracks, axes):
        if family.categories:
            legend(own, _draw_chances(own, pen, track), title=along.fitted.response.label)
        else:
            marks = pen.points(own, track) if points else {}
            legend(own, _draw_centre(own, pen, track) | marks)
        pen.finish(own, [track], "fitted probability" if family.categories else None)
    return figure


def _draw_centre(ax: Any, pen: Pen, track: Track) -> dict[str, Any]:
    distribution, trials = track.cases.distribution, pen.along.bd or 1
    mean = expected_value(distribution)
    name, centre = ("median", distribution.median()) if np.isinf(mean).any() else ("mean", mean)
    line = ax.plot(*pen.path(track, centre / trials, steps=False), color=INK, linewidth=2)[0]
    if pen.along.bd == 1:
        return {"fitted probability": line}
    x, sides = pen.path(track, distribution.ppf(special.ndtr([[-1], [1]])) / trials)
    dashes = ax.plot(x, sides.T, "--", color=INK, linewidth=1.1)[0]
    is_normal = distribution.family.name == "NO" and not (pen.along.groups and pen.along.random)
    return {name: line, "one sigma either side" if is_normal else "16th and 84th centiles": dashes}


def _draw_chances(ax: Any, pen: Pen, track: Track) -> dict[str, Any]:
    codes = np.arange(1, track.cases.family.categories + 1)
    x, chances = pen.path(track, track.cases.distribution.pdf(codes[:, None]), steps=False)
    names, entries = pen.along.fitted.response.levels or codes, {}
    for i, colour in enumerate(colours(len(codes))):
        entries[str(names[i])] = ax.plot(x, chances[i], color=colour, linestyle=DASHES[i % len(DASHES)])[0]
    ax.set_ylim(0, 1)
    return entries


def plot_predictions(fitted: FittedModel, newdata: Any = None, *, ax: Any = None, fig: Any = None) -> Figure:
    """Observed against the predicted mean, with the line on which they would agree. See `evaluate`."""
    cases = PredictionData(fitted, newdata)
    seen = Seen.of(cases)
    mean = on_rows(expected_value, cases.distribution)[seen.rows]
    if not (finite := np.isfinite(mean)).any():
        raise ValueError("No row has both a response and a finite predicted mean.")
    seen, mean = seen.take(finite), mean[finite]
    y, title = seen.observations.y, None
    figure, (ax,) = panels(1, ax, fig, (5.4, 5.2))
    marks = draw_responses(ax, mean, seen.observations, INK)
    ends = [min(y.min(), mean.min()), max(y.max(), mean.max())]
    ax.plot(ends, ends, color=ACCENT, linewidth=1)
    if marks:
        legend(ax, marks)
    elif seen.entry is None:
        explained = variance_explained(y, mean, seen.counts) if np.ptp(y) else np.nan
        title = f"variance explained {explained:.3f}, bias {np.average(mean - y, weights=seen.counts):.3g}"
    name = response_name(fitted)
    name_categories(ax.yaxis, fitted)
    label(ax, f"predicted mean of {name}", f"observed {name}", title)
    return figure
