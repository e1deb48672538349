"""The times and places of structured random terms, such as ``ar1(factor(t) + 0 | g)``."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .algebra import expand
from .errors import brief, listing, warn
from .layout import Shape
from .syntax import Node
from .values import Factor, is_alphabetical, match, plain_level

#: A time counts as on a regular grid if it is within this share of a step of it, as decimals and their sums are.
_ON_GRID = 1e-6


def place_node(bar: Node) -> Node:
    """The variable that says where each row is. For ar1() it is a factor, also if written with numFactor()."""
    node = expand(bar.args[0]).terms[0][0]
    if bar.value.structure == "ar1" and node.calls("numFactor") and len(node.args) == 1:
        return replace(node, value="factor", text=f"factor({node.args[0].text})", keywords=(None,))
    return node


def _coordinates(levels: list[Any], in_months: bool = False) -> np.ndarray | None:
    """A row for each level, if they are numbers, dates (in days), or numFactor's labels such as "(1,2)".

    With `in_months`, they must be the first days of months, or the last.
    """
    if in_months:
        with suppress(ValueError):
            dates = np.array(list(map(str, levels)), dtype="datetime64[s]")
            for ends in (dates, dates + np.timedelta64(1, "D")):
                if (ends == ends.astype("datetime64[M]")).all():
                    return dates.astype("datetime64[M]").astype(float)[:, None]
        return None
    with suppress(ValueError):
        rows = [level.strip("()").split(",") if isinstance(level, str) else [level] for level in levels]
        return found if np.isfinite(found := np.array(rows, dtype=float)).all() else None
    with suppress(ValueError):
        return np.array(levels, dtype="datetime64[s]").astype(float)[:, None] / 86_400
    return None


def _ranks(levels: list[Any]) -> np.ndarray | None:
    """Each level's position in time, or None if it cannot be told.

    Numbers and dates go by value, unless they were listed to wrap round, as a winter's months do. Text in alphabetical
    order goes by the number that tells the labels apart, as in "Week 10". Any other order is one that was chosen.
    """
    own, is_sorted = np.arange(len(levels)), is_alphabetical(levels)
    if (found := _coordinates(levels)) is not None and found.shape[1:] == (1,):
        wraps = not is_sorted and (np.diff(found[:, 0]) < 0).sum() == 1 and found[-1, 0] < found[0, 0]
        return own if wraps else found[:, 0].argsort().argsort()
    if not is_sorted or len(levels) < 2 or all(len(level) == 1 for level in levels):
        return own
    parts = [re.split(r"(\d+(?:\.\d+)?)", level) for level in levels]
    if len({tuple(part[::2]) for part in parts}) > 1:
        return None
    found, has_year = np.array([part[1::2] for part in parts], dtype=float), all(len(part[1]) == 4 for part in parts)
    return np.lexsort(found.T[::-1]).argsort() if has_year or np.count_nonzero(np.ptp(found, axis=0)) == 1 else None


def check_order(bar: Node, values: dict[str, Any]) -> None:
    """Refuse a term whose lags would follow the alphabet. ar1() sorts numbered labels, and toep() takes them as is."""
    if bar.value.structure not in ("ar1", "toep", "homtoep"):
        return
    is_ar1 = bar.value.structure == "ar1"
    for node in [place_node(bar)] if is_ar1 else [part for term in expand(bar.args[0]).terms for part in term]:
        is_listed = node.calls("factor", "C") and ("levels" in node.keywords or node.keywords[1:2] == (None,))
        if isinstance(value := values[node.text], Factor) and value.kind != "ordered" and not is_listed:
            ranks = _ranks(value.levels)
            if (ranks is None and len(value.levels) > 2) or not (is_ar1 or ranks is None or (np.diff(ranks) > 0).all()):
                raise node.error(
                    f"{brief(bar.text)} needs the order of its times, but has them as {listing(value.levels)}. "
                    "Use numbers, dates or an ordered Categorical, or list them with factor(t, levels = c(...))"
                )


class Places:
    """Reads a term's variable as coordinates, one row of them for each row of data.

    For ar1() they count steps. Each level is one step, unless the levels are numbers on a regular grid with a few
    holes, which then count too. Only on such a grid does a new time have a place.
    """

    def __init__(self, bar: Node, shapes: dict[str, Shape]) -> None:
        self.bar, self.node = bar, place_node(bar)
        self.shape, self.in_steps = shapes[self.node.text], bar.value.structure == "ar1"
        if self.in_steps and self.shape.levels is None:
            raise self.node.error(
                f"ar1() needs a factor of the times, as in ar1(factor({brief(self.node.text)}) + 0 | g); "
                "for unevenly spaced ones use ou()"
            )

    @cached_property
    def _times(self) -> np.ndarray | None:
        """The training levels as numbers, if they are distinct ones in the order of time."""
        found = _coordinates(self.shape.levels or [], self._in_months)
        if found is None or found.shape[1:] != (1,):
            return None
        return found[:, 0] if (np.diff(found[self._order.argsort(), 0]) > 0).all() else None

    @cached_property
    def _in_months(self) -> bool:
        levels = self.shape.levels or []
        return all(isinstance(own, str) and "-" in own[1:] for own in levels) and _coordinates(levels, True) is not None

    @cached_property
    def _order(self) -> np.ndarray:
        ranks = _ranks(levels := self.shape.levels or [])
        return np.arange(len(levels)) if ranks is None else ranks

    @cached_property
    def _step(self) -> float | None:
        """That of the grid, on which most times must follow one another."""
        if self._times is None or len(self._times) < 2:
            return None
        gaps = np.diff(np.sort(self._times))
        steps = gaps / gaps.min()
        is_regular = (np.abs(steps - steps.round()) < _ON_GRID * steps).all() and (steps.round() == 1).mean() > 0.5
        return float(gaps.sum() / steps.round().sum()) if is_regular else None

    def warn_of_holes(self) -> None:
        if not (self.in_steps and self._step) or self._times is None:
            return
        if holes := round(np.ptp(self._times) / self._step) + 1 - len(self._times):
            warn(
                f"in {brief(self.bar.text)}, {holes:,} of the regular times have no row, and still count as steps. "
                "If the times follow one another without a break, number them 1, 2, 3, ..."
            )

    def trimmed(self) -> Shape:
        """The variable with no more levels than it takes to place new times: on a grid, two that are one step apart."""
        if not self.in_steps and self.shape.levels:
            return Shape(levels=[])
        if not (self.in_steps and self._step) or self._times is None or self.shape.levels is None:
            return self.shape
        order = self._times.argsort()
        first = np.diff(self._times[order]).argmin()
        return Shape(levels=[self.shape.levels[i] for i in order[first : first + 2]])

    def labels(self, places: np.ndarray) -> list[Any]:
        """The reverse of `read`: a column for each coordinate."""
        if not self.in_steps:
            return list(places.T)
        levels = self.shape.levels or []
        known, origin = dict(zip(self._steps(levels)[:, 0], levels)), 0 if self._times is None else self._times.min()
        return [[known.get(step, plain_level(origin + step * (self._step or 1))) for step in places[:, 0]]]

    def read(self, value: Any) -> np.ndarray:
        if not isinstance(value, Factor):
            return np.array(value, dtype=float).reshape(len(value), self.shape.width)
        value = value.used()
        if not value.levels:
            return np.full((len(value.codes), 1), np.nan)
        table = self._steps(value.levels) if self.in_steps else _coordinates(value.levels)
        if table is None:
            raise self.node.error(f"{brief(self.bar.text)} needs numbers, as in numFactor(t) or numFactor(x, y)")
        return np.column_stack([value.lookup(column) for column in table.T])

    def _steps(self, levels: list[Any]) -> np.ndarray:
        known = self.shape.levels or []
        if self._step and self._times is not None:
            times = self._times[:, None] if levels == known else _coordinates(levels, self._in_months)
            if times is not None and times.shape[1] == 1:
                steps = (times - self._times.min()) / self._step
                if (np.abs(steps - steps.round()) < _ON_GRID * (1 + np.abs(steps))).all():
                    return steps.round()
        positions = np.array(match(levels, known))
        if (positions < 0).any():
            new = listing([level for level, position in zip(levels, positions) if position < 0])
            raise self.node.error(
                f"{brief(self.bar.text)} cannot tell how many steps away the new time {new} is. Use evenly spaced "
                "numbers, or ou() with numFactor()"
            )
        return self._order[positions, None].astype(float)
