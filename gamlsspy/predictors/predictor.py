"""One parameter's right-hand side, as columns for the fitter and for any new rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ..fitting import Group, LinearPredictor, Penalty
from ..formula import Design, ExtrapolationWarning, Matrices, warn
from .smooth import Curve, Smooth, term_class
from .whitening import Whitening, whiten

#: The most columns in one parameter, and the most entries in its matrix, smooth terms included.
MAX_COLUMNS, MAX_CELLS = 5_000, 2_000_000_000


@dataclass
class Rows:
    """A design's values on the `complete` rows of some data (None: all are complete)."""

    x: np.ndarray
    offset: np.ndarray | None
    specials: list[Any]
    complete: np.ndarray | None = None

    @classmethod
    def of(cls, matrices: Matrices) -> Rows:
        rows = cls(matrices.x, matrices.offset, list(matrices.specials))
        if matrices.missing is None or not matrices.missing.any():
            return rows
        return replace(rows.take(~matrices.missing), complete=~matrices.missing)

    def take(self, which: Any) -> Rows:
        specials = [inputs and {key: value[which] for key, value in inputs.items()} for inputs in self.specials]
        return Rows(self.x[which], None if self.offset is None else self.offset[which], specials)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values of the complete rows put back among all rows, with NaN for the rest."""
        if self.complete is None:
            return values
        full = np.full((len(self.complete), *values.shape[1:]), np.nan)
        full[self.complete] = values
        return full


@dataclass
class Predictor:
    """Holds no rows.

    Its natural columns are the design's, then each curve's unpenalised ones, then each curve's penalised ones.
    The fitter's working columns are the first two kinds whitened, without the aliased ones, and then the third.
    """

    design: Design
    smooths: list[Smooth]
    whitening: Whitening
    means: np.ndarray  # of the natural columns, over the training rows

    @classmethod
    def learn(
        cls, design: Design, rows: Rows, weights: np.ndarray | None, scope: Mapping[str, Any]
    ) -> tuple[Predictor, LinearPredictor]:
        """The predictor and its training columns. Without smooth terms these take over the memory of `rows.x`."""
        smooths = []
        for special, inputs in zip(design.specials, rows.specials):
            kind = term_class(special.function, scope)
            assert kind is not None
            smooths.append(Smooth.learn(special, kind, inputs, weights))
        return cls.assemble(design, smooths, rows, weights)

    @classmethod
    def assemble(
        cls, design: Design, smooths: list[Smooth], rows: Rows, weights: np.ndarray | None
    ) -> tuple[Predictor, LinearPredictor]:
        smooths = [replace(smooth, curves=[replace(curve) for curve in smooth.curves]) for smooth in smooths]
        curves = [curve for smooth in smooths for curve in smooth.curves]
        unpenalised = len(design.column_names) + sum(len(curve.names) for curve in curves)
        free, bound = len(design.column_names), unpenalised
        for curve in curves:
            named, rest = len(curve.names), curve.matrix.shape[1] - len(curve.names)
            curve.columns = np.concatenate([free + np.arange(named), bound + np.arange(rest)])
            free, bound = free + named, bound + rest
            if bound > MAX_COLUMNS or bound * len(rows.x) > MAX_CELLS:
                raise ValueError(
                    f"The term {curve.label} takes the design to {bound:,} columns on {len(rows.x):,} rows. "
                    f"The limit is {MAX_COLUMNS:,} columns and {MAX_CELLS:,} entries."
                )
        x = _natural_columns(smooths, rows, bound)
        # A constraint is on the whole curve, so such a curve keeps its own line when an ordinary term repeats it.
        priority = np.ones(unpenalised)
        for smooth in smooths:
            if smooth.term.constraints() is not None:
                for curve in smooth.curves:
                    priority[curve.columns[: len(curve.names)]] = [n.endswith(".constant") for n in curve.names]
        priority[: int(design.has_intercept)] = -1
        whitening = whiten(x[:unpenalised], design.has_intercept, np.argsort(priority, kind="stable"))
        predictor = cls(design, smooths, whitening, x.mean(axis=1) if weights is None else x @ weights / weights.sum())
        return predictor, predictor._linear(x, rows)

    @cached_property
    def curves(self) -> list[tuple[Smooth, Curve]]:
        return [(smooth, curve) for smooth in self.smooths for curve in smooth.curves]

    @cached_property
    def randoms(self) -> list[Smooth]:
        return [smooth for smooth in self.smooths if smooth.is_random]

    @cached_property
    def to_natural(self) -> np.ndarray:
        penalised = sum(len(curve.columns) - len(curve.names) for _, curve in self.curves)
        return block_diag(self.whitening.to_natural, np.eye(penalised)) if penalised else self.whitening.to_natural

    @cached_property
    def reported(self) -> dict[str, int]:
        """The natural columns that appear in tables, by name. A curve's aliased columns are simply redundant."""
        names = {name: i for i, name in enumerate(self.design.column_names)}
        kept = self.whitening.kept
        return names | {n: int(i) for _, curve in self.curves for n, i in zip(curve.names, curve.columns) if kept[i]}

    @property
    def to_reported(self) -> np.ndarray:
        return self.to_natural[list(self.reported.values())]

    @property
    def unpenalised_df(self) -> int:
        return self.whitening.matrix.shape[1] + sum(smooth.term.extra_df for smooth in self.smooths)

    @property
    def aliased(self) -> list[str]:
        return [name for name, kept in zip(self.design.column_names, self.whitening.kept) if not kept]

    @cached_property
    def term_columns(self) -> dict[str, np.ndarray]:
        """The natural columns of each term but the random ones."""
        ordinary = {term.label: np.arange(term.columns.start, term.columns.stop) for term in self.design.terms}
        return ordinary | {s.label: np.concatenate([c.columns for c in s.curves]) for s in self.smooths if s.curves}

    @cached_property
    def penalised(self) -> list[tuple[Smooth, Curve | None]]:
        """The owner of each of the fitter's penalties, in order."""
        curves = [(smooth, curve) for smooth, curve in self.curves if len(curve.columns) > len(curve.names)]
        return [*curves, *((smooth, None) for smooth in self.randoms)]

    def rows(self, data: pd.DataFrame, random: bool = True, caution: bool = True) -> Rows:
        """Evaluate on any data. Without `random`, the random terms' columns are not read and their effects are 0."""
        skip = () if random else [i for i, smooth in enumerate(self.smooths) if smooth.is_random]
        rows = Rows.of(self.design.evaluate(data, skip=skip))
        for smooth, inputs in zip(self.smooths, rows.specials):
            limits = smooth.term.training_range()
            if caution and limits and len(x := inputs[smooth.keys[0]]):
                slack = 1e-9 * (limits[1] - limits[0])
                if x.min() < limits[0] - slack or x.max() > limits[1] + slack:
                    message = (
                        f"{smooth.label} is extrapolated outside its training range, {limits[0]:g} to {limits[1]:g}."
                    )
                    warn(message, ExtrapolationWarning)
        return rows

    def natural_columns(self, rows: Rows) -> np.ndarray:
        """One row a column; a view of `rows.x` if there are no curves."""
        return _natural_columns(self.smooths, rows, len(self.to_natural))

    def working_columns(self, rows: Rows) -> np.ndarray:
        x = np.array(self.natural_columns(rows))
        return x[self.whitening.apply(x[: len(self.whitening.centre)]) :]

    def linear(self, rows: Rows) -> LinearPredictor:
        """The fitter's view of training rows. It may take over the memory of `rows.x`."""
        return self._linear(self.natural_columns(rows), rows)

    def _linear(self, x: np.ndarray, rows: Rows) -> LinearPredictor:
        dropped = self.whitening.apply(x[: len(self.whitening.centre)])
        inputs = {smooth.label: values for smooth, values in zip(self.smooths, rows.specials)}
        groups: list[Group] = []
        penalties = []
        for smooth, curve in self.penalised:
            if curve is None:
                penalties.append(Penalty(smooth.smoothing(0), group=len(groups)))
                groups.append(Group(smooth.codes(inputs[smooth.label]), len(smooth.levels)))
                continue
            where = slice(curve.columns[len(curve.names)] - dropped, curve.columns[-1] + 1 - dropped)
            limits = smooth.term.constraints()
            if limits is not None:
                limits = limits @ curve.matrix @ self.to_natural[curve.columns]
            penalties.append(Penalty(smooth.smoothing(len(curve.names)), where, constraints=limits))
        offset = 0.0 if rows.offset is None else rows.offset
        return LinearPredictor(x[dropped:], self.design.has_intercept, offset, groups, penalties)


def coefficient_names(predictors: Mapping[str, Predictor]) -> list[str]:
    """The labels of ``params``, such as ``sigma.year``."""
    return [f"{name}.{column}" for name, predictor in predictors.items() for column in predictor.reported]


def _natural_columns(smooths: list[Smooth], rows: Rows, width: int) -> np.ndarray:
    if width == rows.x.shape[1]:
        return rows.x.T
    x = np.empty((width, len(rows.x)))
    x[: rows.x.shape[1]] = rows.x.T
    for smooth, inputs in zip(smooths, rows.specials):
        if smooth.curves:
            smooth.fill(inputs, x)
    return x
