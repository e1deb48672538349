"""The period of a cyclic term."""

from __future__ import annotations

from typing import Any

import numpy as np

from .base import BuiltIn
from .options import flag, interval

#: The lengths of calendars: a year as a fraction, quarters, weekdays, months, hours, days of a month, half hours,
#: weeks, minutes, quarter hours, hours of a week, degrees, days of a year, and minutes of a day.
CALENDARS = (1, 4, 7, 12, 24, 31, 48, 52, 53, 60, 96, 168, 360, 365, 366, 1440)
#: Whole numbers that miss no more than this many of a year's days, at its two ends, are days of the year.
_MISSING_DAYS = 14
#: Times such as 23.9167 are often written to a few decimals. A calendar's length is matched to this share of a step.
_ROUNDING = 0.01


def calendar_period(values: np.ndarray) -> float | None:
    """The length of the calendar that these sorted, distinct values count off from 0 or 1, if there is one.

    Its last value is one step short of the first's return, so the period is one step longer than the range.
    """
    low, high, step = values[0], values[-1], np.diff(values).min()
    is_closed = low == 0 and high in CALENDARS  # as 0 to 360 degrees are, unless 0 to 52 count 53 weeks
    for length in CALENDARS if 0 <= low <= max(step, 1) and (step == 1 or not is_closed) else ():
        if abs(high - low + step - length) <= _ROUNDING * step:
            return float(length)
    is_days = not (values % 1).any() and low >= 0 and high <= 366 and 364 - _MISSING_DAYS <= high - low < 365
    return float(max(high, 365)) if is_days and not is_closed else None


class Cyclic(BuiltIn):
    """A term whose two ends are joined. `calendar` says that its period came from `calendar_period`."""

    calendar: bool = False

    def cycle(self, values: np.ndarray, limits: Any, calendar: Any) -> list[float]:
        """The ends of one cycle: `limits` if given, or else a calendar's, or else the range of the sorted `values`."""
        if limits is not None:
            return interval("limits", limits, "the two ends of one cycle, such as c(0, 24)")
        period = calendar_period(values) if flag("calendar", calendar) else None
        self.calendar = period is not None
        return [float(values[0]), float(values[-1] if period is None else values[0] + period)]

    def training_range(self) -> None:
        return None
