"""All the parameters' linear predictors together: their values, and sums over rows times their columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..design import Coded, Layout, LinearPredictor, Part, Repeated, cross
from ..design.columns import EVERY_ROW
from ..distinct import find_repeats
from ..linalg import BlockMatrix, Entries
from ..threads import MANY_ROWS, ROW_BLOCK, THREAD_BLOCK, in_order, slices
from .observations import Observations

#: Each batch fills a block with a row for every random level, so it should have this many rows for each.
_ROWS_A_LEVEL = 10
#: A pass costs about as much for each row as this many operations of a Cholesky factorisation.
_FLOPS_A_ROW = 20_000
#: Once an array of this many bytes has been freed, the C library on Linux reuses smaller ones. Otherwise it maps each
#: pass's arrays afresh, which took two fifths of the time of a fit with 400 columns.
_SCRATCH = 2**24
np.empty(_SCRATCH, dtype=np.uint8)
#: Rows with equal parameters share their work if a group averages this many, and the groups fit in the cache.
_ROWS_A_CELL, _MOST_CELLS = 3, 8 * ROW_BLOCK


@dataclass
class Point:
    """The likelihood at `coefs`, with derivatives in the coefficients of `layout`."""

    coefs: np.ndarray
    layout: Layout
    deviance: float
    gradient: np.ndarray
    hessian: BlockMatrix  # minus the second derivatives
    spread: np.ndarray  # each parameter's sum of squared scores
    pearson: np.ndarray  # and its mean squared score over information, where smoothing needs that; else 0

    @property
    def joint_coefs(self) -> np.ndarray:
        """The fixed coefficients and the random effects."""
        return self.coefs


class Cells(NamedTuple):
    """The groups of rows on which some parameters are constant. `parts` has their columns, with one row a group."""

    codes: np.ndarray
    parts: dict[int, Part]
    offsets: dict[int, Any]

    def eta(self, k: int, coefs: np.ndarray) -> np.ndarray:
        return self.parts[k].columns.times(coefs[self.parts[k].where]) + self.offsets[k]


class Predictors:
    """The half of a likelihood that does not depend on the family.

    Attributes
    ----------
    free : tuple
        The positions of the parameters that have coefficients.
    smoothed : tuple
        Those of them with a penalty.
    scalar : tuple
        For each parameter, whether it is the same on every row.
    row_blocks, batches : list of slice
        The rows in blocks that stay in the processor's cache, and in the larger ones that suit the columns' products.
    """

    def __init__(self, observations: Observations, predictors: Sequence[LinearPredictor]) -> None:
        self.observations, self.predictors = observations, list(predictors)
        self.free = tuple(k for k, predictor in enumerate(predictors) if predictor.is_free)
        self.smoothed = tuple(k for k in self.free if predictors[k].is_penalised)
        self.scalar = tuple(predictor.is_scalar for predictor in predictors)
        self.layout = Layout(predictors, self.free)
        self._layouts = {self.free: self.layout}
        self._grams: dict[tuple[int, int], Any] = {}
        count, step = len(observations), max(ROW_BLOCK, 2 * self.layout.levels)
        self.row_blocks = slices(0, count, step)
        self.block_size = max(step, THREAD_BLOCK * (count >= MANY_ROWS))
        wishes = (part.columns.batch for parts in self.layout.parts.values() for part in parts)
        self.batches = slices(0, count, max([self.block_size, _ROWS_A_LEVEL * self.layout.levels, *wishes]))

    @property
    def is_tall(self) -> bool:
        return is_tall(len(self.observations), self.layout.dense)

    def layout_of(self, active: tuple[int, ...]) -> Layout:
        if active not in self._layouts:
            self._layouts[active] = Layout(self.predictors, active)
        return self._layouts[active]

    @cached_property
    def mass(self) -> np.ndarray:
        """Each coefficient's weighted mean square column: how far a unit change in it moves the predictor."""
        mass = np.empty(self.layout.size)
        for k in self.free:
            for i, (a, b, _) in enumerate(self.layout.pairs(k, k)):
                if a is b:
                    block = self._gram(k, i)
                    mass[a.where] = block if block.ndim == 1 else block.diagonal()
        return np.maximum(mass / self.observations.total_weight, 1e-30)

    def mean_squares(self, k: int) -> np.ndarray:
        """The weighted mean products of parameter k's fixed columns."""
        layout = self.layout_of((k,))
        total = layout.zeros()
        for block in self.uniform_curvatures(layout, k, 1 / self.observations.total_weight):
            total.add(*block)
        return total.leading(layout.fixed)

    @cached_property
    def cells(self) -> Cells | None:
        """The groups for as many parameters as leave them few; None if no parameter's rows repeat."""
        repeated = {
            k: parts[0].columns
            for k, parts in self.layout.parts.items()
            if len(parts) == 1 and isinstance(parts[0].columns, Repeated) and not np.ndim(self.predictors[k].offset)
        }
        count, found = len(self.observations), None
        chosen: list[int] = []
        for k in sorted(repeated, key=lambda k: repeated[k].count):
            codes = [repeated[k].codes, *([] if found is None else [found.codes])]
            if joint := find_repeats(codes, count, min(count // _ROWS_A_CELL, _MOST_CELLS)):
                chosen, found = [*chosen, k], joint
        if found is None:
            return None
        parts = {k: Part(repeated[k].take(found.examples), self.layout.columns[k]) for k in chosen}
        return Cells(found.codes, parts, {k: self.predictors[k].offset for k in chosen})

    def eta(self, k: int, coefs: np.ndarray, rows: slice = EVERY_ROW, offset: bool = True) -> Any:
        """Parameter k's predictor on `rows`; a scalar if it is the same on all."""
        predictor = self.predictors[k]
        shift = predictor.offset if offset else 0.0
        if k not in self.free:
            return shift[rows] if isinstance(shift, np.ndarray) else np.float64(shift)
        parts = self.layout.parts[k]
        if self.scalar[k]:
            return coefs[parts[0].where.start] + shift
        eta = parts[0].columns.times(coefs[parts[0].where], rows)
        for part in parts[1:]:
            eta += part.columns.times(coefs[part.where], rows)
        if isinstance(shift, np.ndarray):
            eta += shift[rows]
        elif shift:
            eta += shift
        return eta

    def extreme(self, k: int, coefs: np.ndarray) -> float:
        """The greatest size that these coefficients give parameter k's predictor on any row, without its offset."""
        if self.scalar[k]:
            return abs(float(self.eta(k, coefs, offset=False)))
        return max(self._over_batches(lambda rows: float(np.abs(self.eta(k, coefs, rows, offset=False)).max())))

    def _over_batches(self, work: Callable[[slice], Any]) -> Iterator[Any]:
        return in_order(work, self.batches, len(self.observations))

    def regression(self, k: int, target: np.ndarray) -> Point:
        """The normal equations for regressing `target` on parameter k's columns."""
        layout, weights = self.layout_of((k,)), self.observations.row_weights
        gradient, hessian = np.zeros(layout.size), layout.zeros()
        for rows in self.batches:
            self.add_score(gradient, layout, k, rows, weights[rows] * target[rows])
        for block in self.uniform_curvatures(layout, k, 1.0):
            hessian.add(*block)
        return Point(np.zeros(self.layout.size), layout, 0.0, gradient, hessian, *np.zeros((2, len(self.predictors))))

    def add_score(self, gradient: np.ndarray, layout: Layout, k: int, rows: slice, score: np.ndarray) -> None:
        """Add X'score for the columns of parameter k."""
        for part in layout.parts[k]:
            gradient[part.where] += (
                np.add.reduce(score) if self.scalar[k] else part.columns.transposed_times(score, rows)
            )

    def add_curvature(
        self, matrix: BlockMatrix, layout: Layout, k: int, m: int, rows: slice, weight: np.ndarray
    ) -> None:
        """Add X'WX between the columns of parameters k and m."""
        for block in self.curvatures(layout, k, m, rows, weight):
            matrix.add(*block)

    def curvatures(self, layout: Layout, k: int, m: int, rows: slice, weight: np.ndarray) -> list[Any]:
        """The blocks of that product, each after its two ranges."""
        if self.scalar[k] and self.scalar[m]:
            return [(layout.columns[k], layout.columns[m], np.add.reduce(weight, keepdims=True)[:, None])]
        if self.scalar[k] or self.scalar[m]:
            constant, other = (k, m) if self.scalar[k] else (m, k)
            return [
                (part.where, layout.columns[constant], part.columns.transposed_times(weight, rows)[:, None])
                for part in layout.parts[other]
            ]
        return [
            (a.where, b.where, cross(a.columns, b.columns, weight, rows, same)) for a, b, same in layout.pairs(k, m)
        ]

    def uniform_curvatures(self, layout: Layout, k: int, weight: Any) -> list[Any]:
        """The same for parameter k with itself, over all the rows, when they all have one `weight`."""
        grams = [(a, b, self._gram(k, i)) for i, (a, b, _) in enumerate(layout.pairs(k, k))]
        return [
            (a.where, b.where, x._replace(values=weight * x.values) if isinstance(x, Entries) else weight * x)
            for a, b, x in grams
        ]

    def _gram(self, k: int, i: int) -> Any:
        """X'WX under the observations' own weights, for pair i of parameter k's parts."""
        if (k, i) not in self._grams:
            self._grams[k, i] = self._summed(*self.layout.pairs(k, k)[i], self.scalar[k])
        return self._grams[k, i]

    def _summed(self, a: Part, b: Part, same_codes: bool, scalar: bool) -> Any:
        if scalar:
            return np.array([[self.observations.total_weight]])
        if a is b and self.observations.weights is None and a.columns.unit_gram is not None:
            return a.columns.unit_gram
        weights = self.observations.row_weights
        if isinstance(a.columns, Coded) and isinstance(b.columns, Coded):
            return cross(a.columns, b.columns, weights, EVERY_ROW, same_codes)
        return sum(self._over_batches(lambda rows: cross(a.columns, b.columns, weights[rows], rows)))


def is_tall(rows: int, columns: int) -> bool:
    """Whether the work on the rows, and not that on the square matrices, is most of a fit."""
    return rows > max(ROW_BLOCK, columns**3 // _FLOPS_A_ROW)
