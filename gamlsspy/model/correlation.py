"""A correlation structure joined to rows, and what a fit keeps of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..families import Family
from ..families.derived.mixtures import mixture_of
from ..formula import Sheet, quote
from ..formula.columns import read
from ..formula.correlation import Correlation
from ..formula.values import Factor
from ..likelihood import Observations
from ..likelihood.copula.series import Series
from ..likelihood.copula.structures import Structure, structure_of
from ..terms.groups import levels_of, positions

#: The most distinct times for corSymm, which then has 105 parameters.
MAX_TIMES = 15


@dataclass(frozen=True, eq=False)
class CorrelationFit:
    """The `values` of a structure's parameters and their standard `errors`. `times` are those of corSymm."""

    correlation: Correlation
    times: np.ndarray
    values: np.ndarray
    errors: np.ndarray

    @cached_property
    def structure(self) -> Structure:
        return structure_of(self.correlation, self.times)

    @property
    def count(self) -> int:
        """How many parameters were estimated."""
        return 0 if self.correlation.held else len(self.values)

    def series(self, sheets: Sequence[Sheet]) -> tuple[Series, np.ndarray]:
        """The rows of some sheets in turn, and which of them have a group and a place. Only those are checked."""
        groups, places = locate(self.correlation, sheets)
        series, is_placed = Series(self.correlation, self.structure, groups, places), ~np.isnan(places).any(axis=1)
        if len(self.times) and (new := ~np.isin(places[is_placed], self.times)).any():
            raise ValueError(f"corSymm has no correlations for the time {places[is_placed][new][0]:g}, which is new.")
        return series, is_placed


def locate(correlation: Correlation, sheets: Sequence[Sheet]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group and place. The place is NaN if either is missing. Dates count in days."""
    for name in correlation.columns:
        if not all(name in sheet.keys for sheet in sheets):
            raise ValueError(f"{correlation} needs the column {quote(name)}, which the data lack.")
    groups = np.zeros(sum(len(sheet.index) for sheet in sheets), dtype=np.intp)
    is_missing = groups > 0
    for name in correlation.groups:
        codes = _codes([sheet.column(name) for sheet in sheets])
        groups, is_missing = pd.factorize(groups * (codes.max(initial=0) + 2) + codes)[0], is_missing | (codes < 0)
    columns = [
        np.concatenate([_numbers(sheet, name, correlation.levels) for sheet in sheets]) for name in correlation.places
    ]
    places = np.column_stack(columns or [pd.Series(groups).groupby(groups).cumcount().to_numpy() + 1.0])
    places[is_missing] = np.nan
    if correlation.kind in ("corAR1", "corARMA") and (odd := places % 1 > 0).any():
        raise ValueError(
            f"{correlation.kind} needs whole numbers for its time, but {quote(correlation.places[0])} is "
            f"{places[odd][0]:g}. For uneven times, use corCAR1."
        )
    return groups, places


def _codes(columns: list[np.ndarray]) -> np.ndarray:
    """One set of codes for several columns of labels, which match by how they read, as random levels do."""
    known: dict[str, int] = {}
    found = []
    for codes, labels in map(pd.factorize, columns):
        texts = map(str, levels_of(pd.Categorical([], np.asarray(labels))))
        found.append(np.array([*(known.setdefault(text, len(known)) for text in texts), -1])[codes])
    return np.concatenate(found)


def _with_levels(correlation: Correlation, sheet: Sheet) -> Correlation:
    """A time may be an ordered factor; for corSymm, which needs no distances, any factor or text."""
    if len(correlation.places) == 1:
        values, kind = read(sheet.column(name := correlation.places[0]), name)
        if isinstance(values, Factor) and (kind == "ordered" or correlation.kind == "corSymm"):
            return replace(correlation, levels=tuple(map(str, levels_of(pd.Categorical([], values.levels)))))
    return replace(correlation, levels=())


def _numbers(sheet: Sheet, name: str, levels: tuple[str, ...]) -> np.ndarray:
    if levels:
        codes, labels = positions(sheet.column(name), levels), np.asarray(sheet.column(name))
        if (new := (codes < 0) & pd.notna(labels)).any():
            raise ValueError(f"The correlation's time {quote(name)} has the level {labels[new][0]!r}, which is new.")
        return np.where(codes < 0, np.nan, codes + 1.0)
    if isinstance(values := read(sheet.column(name), name)[0], Factor):
        raise ValueError(
            f"A correlation's time must hold numbers, dates or ordered levels, and {quote(name)} does not."
        )
    if np.isinf(values := np.asarray(values, dtype=float)).any():
        raise ValueError(f"A correlation's time or coordinate must be finite, and {quote(name)} is not.")
    return values


def check_repeats(series: Series, labels: pd.Index) -> None:
    """Two rows at one place would be perfectly correlated, unless there is a nugget."""
    correlation = series.correlation
    if not correlation.nugget and (repeats := np.flatnonzero(series.steps == 0)).size:
        first, second = labels[series.order[repeats[0] : repeats[0] + 2]].tolist()
        advice = "Add nugget = TRUE" if correlation.is_spatial else "Use corExp with nugget = TRUE"
        raise ValueError(
            f"{correlation} needs distinct {'places' if len(correlation.places) > 1 else 'times'} within a group, but "
            f"{' and '.join(map(quote, correlation.places))} is repeated in rows {first!r} and {second!r}. "
            f"{advice}, or name {'finer groups' if correlation.groups else 'the groups after a bar'}."
        )


def training_series(correlation: Correlation, family: Family, observations: Observations, data: pd.DataFrame) -> Series:
    """The training rows' series, once the model has proved to be one that a copula can fit."""
    if family.kind == "discrete" or family.atoms:
        kind = "counts or categories" if family.kind == "discrete" else "a response with point masses"
        raise ValueError(
            f"correlation= needs a continuous family, and {family.name} is for {kind}. "
            "Give a parameter correlated random effects, as in y ~ x + ar1(factor(time) + 0 | id)."
        )
    for name, is_used in {
        "a mixture": mixture_of(family),
        "a censored response": observations.censoring_inputs,
        "weights other than var_weights": observations.weights is not None and (observations.weights != 1).any(),
    }.items():
        if is_used:
            raise ValueError(f"correlation= is not available with {name}.")
    correlation = _with_levels(correlation, sheet := Sheet(data))
    groups, places = locate(correlation, [sheet])
    if np.bincount(groups).max() < 2:
        raise ValueError(f"Every group of {correlation} has a single row, so nothing is correlated.")
    if len(times := np.unique(places) if correlation.kind == "corSymm" else np.zeros(0)) > MAX_TIMES:
        raise ValueError(f"corSymm has {len(times):,} distinct times, and the limit is {MAX_TIMES}. Try corCAR1.")
    series = Series(correlation, structure_of(correlation, times), groups, places)
    check_repeats(series, data.index)
    if correlation.held:
        _check_held(series)
    elif correlation.kind == "corARMA" and not series.structure.is_markov and (least := np.nanmin(series.steps)) > 1:
        raise ValueError(
            f"corARMA counts its lags in units of {quote(correlation.places[0])}, which for dates are days, but no two "
            f"rows of a group are under {least:g} apart. Number the times 1, 2, 3, ..."
        )
    return series


def _check_held(series: Series) -> None:
    values, bounds = series.held, series.structure.bounds
    if len(values) != len(bounds):
        raise ValueError(f"{series.correlation} has {len(values)} values for {len(bounds)} parameters.")
    try:
        with np.errstate(all="ignore"):
            series.whitening(values)
        if all(low <= value <= high for value, (low, high) in zip(values, bounds.values())):
            return
    except np.linalg.LinAlgError:
        pass
    raise ValueError(f"The values in {series.correlation} do not give a valid correlation matrix.")


def correlation_fit(series: Series | None, estimates: np.ndarray | None) -> CorrelationFit | None:
    """From the fitter's answer."""
    if series is None or estimates is None:
        return None
    return CorrelationFit(series.correlation, series.structure.times, *estimates)


def require_independence(correlation: Correlation | None, what: str, advice: str = "") -> None:
    if correlation is not None:
        raise ValueError(f"{what} takes the rows as independent, so it is not available with correlation=. {advice}")
