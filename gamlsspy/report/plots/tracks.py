"""What the figures along a covariate share: their axes, curves that suit the covariate, and a title."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...prediction.charts.along import Along, Track
from .axis import Axis
from .canvas import GREY, label, short
from .points import draw_responses, name_categories, response_name

#: The share of the room between two levels that each level's marks take.
_LEVEL_WIDTH = 0.76
#: A factor of more numbers than this, such as years, keeps its numeric axis.
_MAX_CODES = 12
#: This many points merge into a solid mass, which must be pale for curves to show on it.
_SOLID = 30_000
#: A title names at most this many covariates of each kind.
_MAX_NAMED = 5


class Pen:
    """Draws tracks. Where x is a factor, a curve is a short line at each level."""

    def __init__(self, along: Along, tracks: list[Track]) -> None:
        self.along, family = along, along.fitted.family
        places = pd.concat([track.cases.data[along.x] for track in tracks])
        few_codes = along.x in along.factors and places.nunique() <= _MAX_CODES
        self.axis = Axis(places, along.x, as_levels=few_codes or along.x in along.groups)
        #: The x beyond which the curves' labels are clear of every group's marks.
        self.clear = -np.inf if self.axis.levels is None else len(self.axis.levels) - 1 + _LEVEL_WIDTH / 2
        self.in_steps = family.kind == "discrete" and self.axis.levels is None

    def _slot(self, slot: tuple[int, int]) -> tuple[float, float]:
        """The shift and the width of the i-th of n groups that stand side by side at a level."""
        i, count = slot
        width = _LEVEL_WIDTH / count
        return (0.0 if self.axis.levels is None else width * (i - (count - 1) / 2)), 0.92 * width

    def points(self, ax: Any, track: Track, colour: Any = None, slot: tuple[int, int] = (0, 1)) -> dict[str, Any]:
        """Draw the observations, and return the legend entries that they need."""
        if track.seen is None:
            return {}
        shift, width = self._slot(slot)
        x = self.axis.spread(track.x, 0.8 * width) + shift
        # Points in the colour of their curves are fainter, or the curves would be lost among them.
        if colour is not None:
            return draw_responses(ax, x, track.seen.observations, colour, True, 0.45)
        return draw_responses(ax, x, track.seen.observations, GREY if len(x) < _SOLID else "0.75", True)

    def path(self, track: Track, values: np.ndarray, slot: tuple[int, int] = (0, 1), steps: bool = True) -> tuple:
        """The x and y of curves through `values`, which has the track's rows on its last axis."""
        x, values = self.axis.places(track.cases.data[self.along.x]), np.where(np.isfinite(values), values, np.nan)
        if self.axis.levels is not None:
            shift, width = self._slot(slot)
            return (x[:, None] + shift + [-width / 2, width / 2, np.nan]).ravel(), values.repeat(3, axis=-1)
        if self.in_steps and steps:
            return np.concatenate([x[:1], ((x[1:] + x[:-1]) / 2).repeat(2), x[-1:]]), values.repeat(2, axis=-1)
        return x, values

    def finish(self, ax: Any, tracks: list[Track], y_label: str | None = None) -> None:
        """Tick and label an axes, with a title that says what the other covariates do along its tracks."""
        along, fitted = self.along, self.along.fitted
        self.axis.mark(ax)
        if y_label is None:
            name_categories(ax.yaxis, fitted)
            shares = fitted.data_facts.has_denominators
            y_label = f"share of successes (curves for {along.bd:g} trials)" if shares else response_name(fitted)
        panel = f"{along.by} = {short(tracks[0].level)}" if along.by is not None and len(tracks) == 1 else ""
        label(ax, self.axis.name, y_label, "\n".join(filter(None, [panel, self._note(tracks)])))

    def _note(self, tracks: list[Track]) -> str:
        following = list(dict.fromkeys(name for track in tracks for name in track.following))
        names = dict.fromkeys(name for track in tracks for name in track.held if name not in following)
        values = {name: dict.fromkeys(short(t.held[name]) for t in tracks if name in t.held) for name in names}
        held = [
            f"{name} = {' or '.join(own)}" if len(own) < 3 else f"each one's {name}" for name, own in values.items()
        ]
        averaged = [name for name in self.along.groups if name not in (self.along.x, self.along.by, *names)]
        if self.along.random == "marginal":
            averaged = self.along.groups
        parts = [
            f"at {_listed(held)}" if held else "",
            f"with {_listed(following)} following {self.along.x}" if following else "",
            f"for any {_listed(averaged)}" if averaged and self.along.random else "",
            "without random effects" if self.along.groups and not self.along.random else "",
        ]
        return "curves " + ", ".join(filter(None, parts)) if any(parts) else ""


def _listed(names: list[str]) -> str:
    *first, last = names if len(names) <= _MAX_NAMED else [*names[:_MAX_NAMED], f"{len(names) - _MAX_NAMED} more"]
    return f"{', '.join(first)} and {last}" if first else last
