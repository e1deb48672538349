"""Curves along one covariate, and the observations that go with them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...families.means import SIZE
from ...model import FittedModel
from .. import grid
from ..data import PredictionData
from ..seen import Seen, counts_of
from .following import follow
from .outline import known_range, outline

#: The most groups of curves, and the most levels of a factor to go along.
MAX_GROUPS, MAX_LEVELS = 36, 200
#: The label that stands for any level of a random effect that the model has not seen.
_ANY_LEVEL = "(any level)"


@dataclass(frozen=True)
class Track:
    """One group's made-up rows along x, and the observations to show beside its curves.

    Attributes
    ----------
    level
        The group's value of `by`.
    cases : PredictionData
        The made-up rows, in the order of x.
    held, following
        The other covariates: those held at a value, with that value, and those that move with x.
    seen, x
        The observations, if there are any, and their values of x.
    """

    level: Any
    cases: PredictionData
    held: dict[str, Any]
    following: list[str]
    seen: Seen | None
    x: pd.Series


class Along:
    """A model along the covariate `x`. Iterating gives a `Track` for each level of `by`, or else just one.

    The observations are those within `xlim` that have the levels named in `at`. A random effect is that of its
    level where they all share one, and is otherwise integrated over.
    """

    def __init__(
        self,
        fitted: FittedModel,
        newdata: Any = None,
        x: str | None = None,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        random: bool | str = True,
        xlim: Any = None,
    ) -> None:
        self.fitted, self.by, self.at = fitted, by, dict(at or {})
        self.names = grid.covariates(fitted)
        self.groups = [name for name in grid.covariates(fitted, random=True) if name not in self.names]
        if xlim is not None and (np.shape(xlim) != (2,) or pd.isna(list(xlim)).any()):
            raise ValueError(f"xlim must be the lowest and the highest value of x, not {xlim!r}.")
        if several := [name for name, value in self.at.items() if np.ndim(value)]:
            raise ValueError(f"at takes one value for {several[0]!r}; use by= to compare several.")
        if newdata is None and fitted.rows is None:
            newdata = outline(fitted, x, by, self.at, xlim)
        cases = PredictionData(fitted, newdata, random, caution=False)
        self.random, self.counts = cases.random, counts_of(cases)
        if (sizes := fitted.family.data_columns.get(SIZE)) and sizes in cases.data and sizes not in self.names:
            self.names.append(sizes)  # so that the centiles are for means like those shown
        self.x = grid.main_covariate(fitted, cases.data, by) if x is None else x
        for keyword, name in (("x", self.x), ("by", by), *(("at", name) for name in self.at)):
            if name is not None and not isinstance(name, str):
                raise ValueError(f"{keyword} takes the name of a column, not a {type(name).__name__}.")
        if self.x == by or {self.x, by} & set(self.at):
            raise ValueError("x, by and at must name different columns.")
        if lacking := [name for name in self.names if name not in cases.data.columns and name not in self.at]:
            raise ValueError(f"The data have no column {lacking[0]!r}. Add it, or give it a value with at=.")

        used = [name for name in (*self.names, *self.groups) if name in cases.data.columns]
        named = [self.x, by, *(name for name in self.at if name not in (*self.names, *self.groups))]
        columns = {name: cases.data[name] for name in used} | {n: cases.variable(n) for n in named if n is not None}
        self.data = pd.DataFrame({name: grid.as_read(fitted, name, c).array for name, c in columns.items()})
        self.factors = {name for name, column in self.data.items() if grid.is_factor(fitted, name, column)}
        if self.x in self.factors and (count := self.data[self.x].nunique()) > MAX_LEVELS:
            raise ValueError(f"{self.x} has {count:,} levels, and the limit for x is {MAX_LEVELS}.")
        self._ends = self._read_ends(xlim)
        self._observe(cases)

    def _read_ends(self, xlim: Any) -> pd.Series | None:
        if xlim is None:
            return None
        column = self.data[self.x]
        if not grid.is_quantity(column):
            raise ValueError(f"xlim is for numbers, dates and durations, but {self.x} is a factor.")
        ends = pd.Series(list(xlim), dtype=float if column.dtype.kind in "iuf" else column.dtype)
        if not ends[0] < ends[1]:
            raise ValueError(f"xlim must be the lowest and the highest value of x, in that order, not {xlim!r}.")
        return ends

    def _observe(self, cases: PredictionData) -> None:
        """Find the observations, the rows that are chosen, and a binomial's usual number of trials."""
        if not cases.is_training:
            data = cases.data.assign(**{name: value for name, value in self.at.items() if name not in cases.data})
            random = self.random if set(self.groups) <= set(data.columns) else "marginal"
            cases = PredictionData(self.fitted, data, random, caution=False)
        self.seen = Seen.of(cases) if cases.has_response else None
        self.bd = grid.typical(pd.Series(cases.column(cases.bd)), self.counts) if cases.family.binomial else None
        self._in_range = self.data[self.x].notna().to_numpy()
        if self._ends is not None:
            self._in_range = self.data[self.x].between(*self._ends).to_numpy(bool, na_value=False)
        self._chosen = self._in_range.copy()
        for name, value in self.at.items():
            if name in self.data and (name in self.factors or name not in self.names or self.data[name].nunique() <= 2):
                self._chosen &= self._equal(name, value)

    def _equal(self, name: str, value: Any) -> np.ndarray:
        column = self.data[name]
        same = column == value if grid.is_quantity(column) and not isinstance(value, str) else None
        return (column.astype(str) == str(value) if same is None else same).to_numpy(bool, na_value=False)

    def __iter__(self) -> Iterator[Track]:
        if self.by is None:
            yield self._track(None, self._chosen)
            return
        levels = grid.distinct(self.data[self.by][self._chosen if self._chosen.any() else slice(None)])
        if len(levels) > MAX_GROUPS:
            raise ValueError(
                f"{self.by} has {len(levels):,} values, and the limit for by is {MAX_GROUPS}. "
                "Pass some of its levels as newdata, or cut it into ranges."
            )
        for level in levels:
            yield self._track(level, self._chosen & (self.data[self.by] == level).to_numpy(bool, na_value=False))

    def _places(self, column: pd.Series) -> pd.Series:
        """The values of x at which the curves are computed."""
        if self.x in self.factors:
            return grid.distinct(column).reset_index(drop=True)
        if self._ends is not None:
            column = pd.concat([column[column.between(*self._ends)].astype(self._ends.dtype), self._ends])
            if column.dtype.kind in "Mm":  # so that a stretch without data, such as the future, has points too
                start, end = self._ends
                column = pd.concat([column, pd.Series(start + (end - start) * np.linspace(0, 1, grid.POINTS))])
        elif column.nunique() == 1 and (ends := known_range(self.fitted, self.x)):  # one visit, on the whole chart
            column = pd.Series([*ends, *column.dropna()])
        return grid.values_along(column, few=1).reset_index(drop=True)

    def _track(self, level: Any, chosen: np.ndarray) -> Track:
        # Covariates are typical of the rows shown. If `at` leaves none, the others stand in.
        everyone = next(rows for rows in (self._chosen, self._in_range, np.ones_like(chosen)) if rows.any())
        own = chosen if chosen.any() else everyone
        data, given = self.data[own], self.at | ({} if self.by is None else {self.by: level})
        places = self._places(data[self.x])
        held, following = dict(self.at), {}
        for name in (name for name in self.names if name != self.x and name not in given):
            moving = follow(data[self.x], data[name], places, self.counts[own], name in self.factors)
            if moving is None:
                held[name] = self._held(name, own, everyone)
            else:
                following[name] = moving
        random, unnamed = self.random, [name for name in self.groups if name != self.x and name not in given]
        if random is True:
            alone = [name for name in unnamed if chosen.any() and name in data and data[name].nunique() == 1]
            held |= {name: data[name].dropna().iloc[0] for name in alone}
            unnamed = [name for name in unnamed if name not in alone]
            random = "marginal" if unnamed and len(unnamed) == len(self.groups) else True
        new_levels = dict.fromkeys(unnamed if random is True else (), _ANY_LEVEL)
        rows = pd.DataFrame({self.x: places, **given, **held, **following, **new_levels})
        seen = self.seen and self.seen.take(chosen[self.seen.rows])
        x = self.data[self.x].iloc[seen.rows if seen else []]
        return Track(level, PredictionData(self.fitted, rows, random, self.bd), held, list(following), seen, x)

    def _held(self, name: str, own: np.ndarray, everyone: np.ndarray) -> Any:
        """A covariate's value: one for all groups, so that they can be compared, unless they clearly differ in it."""
        column, counts = self.data[name], self.counts
        labels = column.astype("category") if name in self.factors else column
        value = grid.typical(labels[everyone], counts[everyone])
        if self.by is None or column[own].isna().all():
            return value
        groups = pd.Series(np.where(own[everyone], "this", "others"))
        differs = follow(groups, column[everyone], groups[:1], counts[everyone], name in self.factors) is not None
        absent = name in self.factors and not (column[own] == value).any()
        return grid.typical(labels[own], counts[own]) if differs or absent or column[own].nunique() == 1 else value
