"""What the training rows covered, so that new rows beyond it can be recognised without them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..design import Columns
from ..design.factored import gram_solver
from ..formula import ExtrapolationWarning, Sheet, warn
from ..threads import ROW_BLOCK
from .design_values import DesignValues
from .predictor import Predictor
from .training import TrainingData

#: A new row may miss a relation between columns by this share of the aliased column's spread, as single precision
#: would, and by this share of its size, which is rounding.
_OF_SPREAD, _OF_SIZE = 1e-6, 1e-10
#: A value is suspect if it lies this many widths beyond the training range, or is this many times below a positive
#: one. Ordinary forecasts stay inside that, and most mistakes of units do not.
_FAR = 3.0
#: A small value is not suspect within this share of the width from the range, since ages and doses run down to zero.
_NEAR = 0.1


class NotEstimableWarning(ExtrapolationWarning):
    """The training rows say nothing of a prediction or a contrast, which is therefore NaN."""


@dataclass(frozen=True)
class Span:
    """The ranges of the numeric columns, and the linear relations that held between each parameter's columns.

    Attributes
    ----------
    ranges : dict
        Each column's least and greatest values, rounded outwards so that they are no one's own.
    relations : dict
        For each parameter with aliased columns, a matrix with a row for each natural column and a column for each
        relation. Its product with a training row is under 1, and the fit says nothing of a row for which it is not.
    """

    ranges: dict[str, list[float]] = field(default_factory=dict)
    relations: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, training: TrainingData, predictors: Mapping[str, Predictor]) -> Span:
        names = {*training.response.variables, *(name for own in predictors.values() for name in own.design.quantities)}
        sheet = Sheet(training.data)
        ranges = {name: ends for name in sorted(names) if (ends := _range(sheet.column(name)))}
        relations = {name: _relations(own, training) for name, own in predictors.items() if _aliased(own)}
        return cls(ranges, relations)

    def estimable_rows(
        self, name: str, predictor: Predictor, values: DesignValues, caution: bool, columns: np.ndarray | None = None
    ) -> DesignValues:
        """A parameter's design on new rows, with those that the fit cannot predict counted as incomplete.

        With the `columns` of one term, only the relations that cost that term a column count.
        """
        if name not in self.relations or not len(values):
            return values
        relations = self.relations[name][:, slice(None) if columns is None else np.isin(_aliased(predictor), columns)]
        stored = predictor.stored_columns(values)
        misses = [np.abs(stored.times(relations.T, rows)).max(axis=0, initial=0.0) for rows in _blocks(values)]
        good = np.concatenate(misses) <= 1
        if good.all():
            return values
        if caution:
            cause = f" ({', '.join(predictor.aliased[:3])} could not be estimated)" if predictor.aliased else ""
            warn(
                f"{name} is not estimable in {(~good).sum():,} rows, which get NaN. They combine values that the "
                f"training rows never did, as in an empty cell or among collinear columns{cause}.",
                NotEstimableWarning,
            )
        return replace(values.take(good), complete=values.spread(good.astype(float)) == 1)

    def warn_of_units(self, sheet: Sheet, names: Iterable[str]) -> bool:
        """Warn of each of these columns that has values far outside its training range. Returns whether any has."""
        found = False
        for name in names:
            if name in self.ranges and name in sheet.keys and (values := _numbers(sheet.column(name))).size:
                low, high = self.ranges[name]
                if low <= values.min() and values.max() <= high:
                    continue
                width = high - low
                small = (values > 0) & (values < min(low / _FAR, low - _NEAR * width))
                if (far := small | (values < low - _FAR * width) | (values > high + _FAR * width)).any():
                    found = True
                    warn(
                        f"{name} is {values[far][0]:g}, far outside the range of the model, about {low:g} to {high:g} "
                        f"({far.sum():,} such in all). Check that it is in the same units.",
                        ExtrapolationWarning,
                    )
        return found


def _numbers(raw: Any) -> np.ndarray:
    """The finite values of a column of numbers; none for any other column."""
    if raw.dtype.kind not in "iuf":
        return np.zeros(0)
    values = np.asarray(raw, float) if isinstance(raw, np.ndarray) else raw.to_numpy(float, na_value=np.nan)
    return values if (finite := np.isfinite(values)).all() else values[finite]


def _range(raw: Any) -> list[float]:
    values = _numbers(raw)
    if not values.size or not 0 < (width := np.ptp(values)) < np.inf:
        return []
    step = 10 ** np.floor(np.log10(width) - 1)
    return [float(np.floor(values.min() / step) * step), float(np.ceil(values.max() / step) * step)]


def _aliased(predictor: Predictor) -> list[int]:
    """The natural columns left out of the fit, but for a curve's constant, which is the intercept on every row."""
    constants = {
        column
        for smooth, curve in predictor.curves
        for name, column in zip(curve.names, curve.columns)
        if name.endswith(".constant") and smooth.by is None and predictor.design.has_intercept
    }
    return [j for j in np.flatnonzero(~predictor.to_natural.any(axis=1)).tolist() if j not in constants]


def _blocks(values: DesignValues) -> Iterator[slice]:
    return (slice(start, start + ROW_BLOCK) for start in range(0, len(values), ROW_BLOCK))


def _relations(predictor: Predictor, training: TrainingData) -> np.ndarray:
    """Regress each aliased column on the kept unpenalised ones, and scale by how closely that holds."""
    values, aliased = training.values(predictor), _aliased(predictor)
    columns, chosen = predictor.stored_columns(values), 1.0 * np.equal.outer(aliased, range(len(predictor.means)))
    kept = predictor.to_natural[:, : predictor.whitening.matrix.shape[1]]
    relations = chosen.T
    working = predictor.linear(values).blocks[0].columns
    assert isinstance(working, Columns)
    solve = gram_solver(working, np.ones(len(values)))
    for _ in range(2):  # a second round clears what rounding left
        products = sum(columns.transposed_times(columns.times(relations.T, rows).T, rows) for rows in _blocks(values))
        relations = relations - kept @ solve(kept.T @ products)
    extremes = [
        (np.abs(columns.times(relations.T, rows)).max(axis=1), x.max(axis=1), -x.min(axis=1))
        for rows in _blocks(values)
        for x in [columns.times(chosen, rows)]
    ]
    miss, top, depth = np.max(extremes, axis=0)
    size = np.maximum(top, depth)
    return relations / (2 * miss + _OF_SPREAD * (top + depth) + _OF_SIZE * np.where(size > 0, size, 1.0))
