"""A covariate as the x axis, whether it holds numbers, dates, durations or levels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...prediction import grid
from .canvas import short

#: Durations are shown in the largest of these units that they span three times over. Each is given in days.
_UNITS = {"years": 365.25, "days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86400}
#: The most levels that are named on an axis.
_MAX_TICKS = 40


class Axis:
    """The place on an x axis of each value of a column. Levels stand at 0, 1, 2 and so on."""

    def __init__(self, column: pd.Series, name: Any, as_levels: bool = False) -> None:
        column = grid.as_quantity(column)
        self.name, self.dtype, self._unit = str(name), column.dtype, 1.0
        self.levels = pd.Index(grid.distinct(column)) if as_levels or not grid.is_quantity(column) else None
        if self.levels is None and column.dtype.kind == "m":
            span = np.nanmax(np.abs(grid.as_numbers(column)))
            unit = next((unit for unit, days in _UNITS.items() if span >= 3 * days), "seconds")
            self.name, self._unit = f"{name} ({unit})", _UNITS[unit]

    def places(self, values: pd.Series) -> np.ndarray:
        """Where some values stand; NaN for one that is missing."""
        values = grid.as_quantity(values)
        if self.levels is not None:
            codes = self.levels.get_indexer(values)
            return np.where(codes < 0, np.nan, codes)
        if self.dtype.kind != "M":
            return grid.as_numbers(values) / self._unit
        from matplotlib import dates

        return grid.as_numbers(values) + dates.date2num(np.datetime64(0, "s"))

    def spread(self, values: pd.Series, width: float = 0.6) -> np.ndarray:
        """The same, with the points of a level scattered across some `width` so that they can be told apart."""
        places = self.places(values)
        if self.levels is None:
            return places
        return places + width * np.random.default_rng(grid.SEED).uniform(-0.5, 0.5, len(places))

    def mark(self, ax: Any) -> None:
        """Put the ticks on an axes."""
        from matplotlib import dates

        if self.levels is not None:
            step = -(-len(self.levels) // _MAX_TICKS)
            names = [short(level) for level in self.levels[::step]]
            crowded = len(names) * (1 + max(map(len, names), default=0)) > 11 * ax.bbox.width / ax.figure.dpi
            style = {"rotation": 45 if len(names) < 15 else 90, "ha": "right", "rotation_mode": "anchor"}
            ax.set_xticks(range(0, len(self.levels), step), names, parse_math=False, **(style if crowded else {}))
            ax.update_datalim([(-0.5, 0), (len(self.levels) - 0.5, 0)], updatey=False)
        elif self.dtype.kind == "M":
            zone, limits = getattr(self.dtype, "tz", None), ax.dataLim.frozen()
            ax.xaxis_date(zone)
            ax.dataLim.set(limits)  # a change of units makes Matplotlib forget its scatter plots
            ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(zone, minticks=3, maxticks=8))
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))


def variable_name(xvar: Any) -> str:
    """What to call a covariate that was given as a column's name, or as its values."""
    return xvar if isinstance(xvar, str) else str(getattr(xvar, "name", None) or "x")
