"""One pass over the data: the deviance, gradient and Hessian, summed over blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..design import Coded, Layout, LinearPredictor, Part, cross
from ..design.columns import EVERY_ROW, ROW_BLOCK
from ..families import Family
from ..families.ranges import HUGE, TINY
from ..linalg import BlockMatrix, Entries
from .derivatives import Curvature, RowProgram, derive
from .observations import Observations
from .threads import in_order, thread_count

#: From this many rows a pass may use threads. Its batches are then large, so that they seldom wait for each other.
_MANY_ROWS, _THREAD_BATCH = 250_000, 4 * ROW_BLOCK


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
    #: For each penalised parameter, the same point with RS's weights as its curvature, which is never indefinite.
    guides: dict[int, Point] = field(default_factory=dict)

    def guide(self, k: int) -> Point:
        return self.guides.get(k, self)


def eta_bounds(family: Family) -> list[tuple[float, float]]:
    """For each parameter, the open interval of its predictor that keeps it valid."""
    bounds = []
    for name, link in family.links.items():
        with np.errstate(all="ignore"):
            ends = np.sort(link.link(np.array(family.reach(name), dtype=float)))
        bounds.append((float(ends[0]), float(ends[1])) if ends[0] < ends[1] else (-np.inf, np.inf))
    return bounds


class Likelihood:
    """A family, its observations and one linear predictor a parameter. Call its methods with NumPy's warnings off.

    Attributes
    ----------
    free : tuple
        The positions of the parameters that have coefficients.
    smoothed : tuple
        Those of them with a penalty.
    roles, unitless : list
        Each parameter's role, and whether its link makes its predictor free of the response's units.
    """

    def __init__(self, family: Family, observations: Observations, predictors: Sequence[LinearPredictor]) -> None:
        self.family, self.observations, self.predictors = family, observations, list(predictors)
        self.derivatives = derive(family, observations.censoring_inputs)
        self.free = tuple(k for k, predictor in enumerate(predictors) if predictor.is_free)
        self.smoothed = tuple(k for k in self.free if predictors[k].is_penalised)
        self.layout = Layout(predictors, self.free)
        self.roles = [parameter.role for parameter in family.parameters]
        self.unitless = [link.unitless for link in family.links.values()]
        self.scalar = tuple(predictor.is_scalar for predictor in predictors)
        self.bounds = {k: ends for k, ends in enumerate(eta_bounds(family)) if np.isfinite(ends).any()}
        # Programs work on the log scale, so along a ridge they could take a constant to where floats cannot hold it.
        for k in self.free:
            if self.scalar[k] and family.links[family.parameter_names[k]].name == "log":
                self.bounds.setdefault(k, (np.log(TINY), np.log(HUGE)))
        self._layouts = {self.free: self.layout}
        self._static: dict[Any, np.ndarray] = {}
        self._grams: dict[int, list[Any]] = {}
        self._distinct, self._codes = _tabulate(observations.y, family.kind)
        count, step = len(observations), max(ROW_BLOCK, 2 * self.layout.levels)
        self.row_blocks = _slices(0, count, step)
        self._step = max(step, _THREAD_BATCH * (count >= _MANY_ROWS))
        batch = max([self._step, *(part.columns.batch for parts in self.layout.parts.values() for part in parts)])
        self._batches = _slices(0, count, batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.family, self.observations, self.predictors)

    def layout_of(self, active: tuple[int, ...]) -> Layout:
        if active not in self._layouts:
            self._layouts[active] = Layout(self.predictors, active)
        return self._layouts[active]

    def is_shape(self, k: int) -> bool:
        """Whether a parameter is neither a location nor a scale."""
        return self.roles[k] not in ("location", "scale")

    @cached_property
    def mass(self) -> np.ndarray:
        """Each coefficient's weighted mean square column: how far a unit change in it moves the predictor."""
        mass = np.empty(self.layout.size)
        for k, parts in self.layout.parts.items():
            for (a, b), block in zip(_pairs(parts, parts, True), self._gram(k)):
                if a is b:
                    mass[a.where] = block if block.ndim == 1 else block.diagonal()
        return np.maximum(mass / self.observations.total_weight, 1e-30)

    def eta(self, k: int, coefs: np.ndarray, rows: slice = EVERY_ROW, offset: bool = True) -> Any:
        """Parameter k's predictor on `rows`; a scalar if it is the same on all."""
        predictor = self.predictors[k]
        shift = predictor.offset if offset else 0.0
        if not predictor.is_free:
            return shift[rows] if isinstance(shift, np.ndarray) else np.float64(shift)
        first, *others = self.layout.parts[k]
        if predictor.is_scalar:
            return coefs[first.where.start] + shift
        eta = first.columns.times(coefs[first.where], rows)
        for part in others:
            eta += part.columns.times(coefs[part.where], rows)
        if isinstance(shift, np.ndarray):
            eta += shift[rows]
        elif shift:
            eta += shift
        return eta

    def program(self, active: tuple[int, ...], curvature: Curvature, smoothed: tuple[int, ...] = ()) -> RowProgram:
        return self.derivatives.program(active, curvature, self.scalar, self._distinct is not None, smoothed)

    def run(self, program: RowProgram, coefs: np.ndarray) -> Iterator[tuple[slice, list[Any]]]:
        """A program's outputs on each block of rows."""
        etas = [self.eta(k, coefs) if flag else None for k, flag in enumerate(self.scalar)]
        prepared = self.prepare(program, etas)
        for rows in self.row_blocks:
            for k, flag in enumerate(self.scalar):
                if not flag:
                    etas[k] = self.eta(k, coefs, rows)
            yield rows, self.outputs(program, prepared, etas, rows)

    def prepare(self, program: RowProgram, etas: list[Any]) -> tuple[list[Any], list[Any]]:
        """What a program can compute before it visits the rows. Only the scalar predictors are needed."""
        keys = [(id(node.graph), node.id) for node in program.static]
        if any(key not in self._static for key in keys):
            for key, values in zip(keys, program.once.run(list(self.observations.columns.values()))):
                self._static.setdefault(key, values)
        return [self._static[key] for key in keys], program.ahead.run([self._distinct, *etas])

    def outputs(self, program: RowProgram, prepared: Any, etas: list[Any], rows: Any) -> list[Any]:
        """A program's outputs on some rows. Those outside the parameter space get a log-likelihood of -inf."""
        static, ahead = prepared
        given = [values[rows] for values in static]
        given += [v.take(self._codes[rows]) if gather else v for v, gather in zip(ahead, program.gathered)]
        outputs = program.rows.run(given + etas)
        for k, (low, high) in self.bounds.items():
            eta = etas[k]
            if not low < eta.min() <= eta.max() < high:
                outputs[0] = np.where((low < eta) & (eta < high), outputs[0], -np.inf)
        return outputs

    def by_row(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> np.ndarray:
        """Each row's unweighted log-likelihood, then its score for each active parameter, then its curvatures."""
        program = self.program(active, curvature)
        found = np.empty((1 + len(active) + len(program.pairs), len(self.observations)))
        for rows, outputs in self.run(program, coefs):
            for target, values in zip(found, outputs):
                target[rows] = values
        return found

    def deviance(self, coefs: np.ndarray) -> float:
        return self.evaluate(coefs, (), "none").deviance

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature) -> Point:
        """The deviance is infinite where the likelihood or any derivative is not finite."""
        layout, program = self.layout_of(active), self.program(active, curvature, self.smoothed)
        point = self._empty(coefs, layout)
        guides = {k: self._empty(coefs, self.layout_of((k,))) for k in program.guides}
        targets = [(point, *pair) for pair in program.pairs] + [(guides[k], k, k) for k in guides]
        constants = [self.eta(k, coefs) if flag else None for k, flag in enumerate(self.scalar)]
        prepared = self.prepare(program, constants)

        def sums(rows: slice) -> _Sums:
            etas = [self.eta(k, coefs, rows) if eta is None else eta for k, eta in enumerate(constants)]
            return self._sums(program, self._batch_outputs(program, prepared, etas, rows), layout, targets, rows)

        threads = thread_count() if len(self.observations) >= _MANY_ROWS else 1
        for found in in_order(sums, self._batches, threads):
            point.deviance += found.deviance
            if not math.isfinite(point.deviance):
                break
            point.gradient += found.gradient
            point.spread += found.spread
            point.pearson += found.pearson
            for matrix, a, b, block in found.curvatures:
                matrix.add(a, b, block)
        for k, guide in guides.items():
            point.guides[k] = replace(
                point, layout=guide.layout, gradient=point.gradient[layout.owner == k], hessian=guide.hessian, guides={}
            )
        if not (math.isfinite(point.deviance + point.gradient.sum()) and point.hessian.is_finite()):
            point.deviance = np.inf
        return point

    def _batch_outputs(self, program: RowProgram, prepared: Any, etas: list[Any], rows: slice) -> list[Any]:
        """`outputs` on any number of rows, computed in blocks that stay in the processor's cache."""
        if rows.stop - rows.start <= self._step:
            return self.outputs(program, prepared, etas, rows)
        found: list[Any] = []
        for block in _slices(rows.start, rows.stop, self._step):
            own = slice(block.start - rows.start, block.stop - rows.start)
            outputs = self.outputs(program, prepared, [eta[own] if eta.ndim else eta for eta in etas], block)
            if not found:  # one allocation, which the allocator keeps for the next pass
                room = iter(np.empty((len(outputs), rows.stop - rows.start)))
                found = [next(room) if values.ndim else values for values in outputs]
            for target, values in zip(found, outputs):
                if target.ndim:
                    target[own] = values
        return found

    def _sums(
        self,
        program: RowProgram,
        outputs: list[Any],
        layout: Layout,
        targets: list[tuple[Point, int, int]],
        rows: slice,
    ) -> _Sums:
        """What a program's outputs on some rows add to a point. This changes nothing shared, so threads can call it."""
        weights = None if self.observations.weights is None else self.observations.weights[rows]
        count, (loglik, *outputs), active = rows.stop - rows.start, outputs, layout.active
        deviance = -2 * float(loglik.sum() if weights is None else loglik @ weights)
        found = _Sums(deviance, np.zeros(layout.size), np.zeros(len(self.scalar)), np.zeros(len(self.scalar)), [])
        if not math.isfinite(deviance):
            return found
        for k, score in zip(active, outputs):
            weighted = _weigh(score, weights, count)
            found.spread[k] = weighted @ score if score.ndim else weighted.sum() * score
            self.add_score(found.gradient, layout, k, rows, weighted)
        for k, values in zip(program.pearson, outputs[len(active) + len(targets) :]):
            found.pearson[k] = _weigh(values, weights, count).sum() / self.observations.total_weight
        for (target, k, m), values in zip(targets, outputs[len(active) :]):
            if values.ndim or k != m:
                blocks = self._curvatures(target.layout, k, m, rows, _weigh(values, weights, count))
                found.curvatures.extend((target.hessian, a, b, block) for a, b, block in blocks)
            elif rows.start == 0:  # the same weight on every row
                parts = target.layout.parts[k]
                for (a, b), unit in zip(_pairs(parts, parts, True), self._gram(k)):
                    scaled = unit._replace(values=values * unit.values) if isinstance(unit, Entries) else values * unit
                    found.curvatures.append((target.hessian, a.where, b.where, scaled))
        return found

    def regression(self, k: int, target: np.ndarray) -> Point:
        """The normal equations for regressing `target` on parameter k's columns."""
        point, weights = self._empty(np.zeros(self.layout.size), self.layout_of((k,))), self.observations.row_weights
        for rows in self._batches:
            self.add_score(point.gradient, point.layout, k, rows, weights[rows] * target[rows])
        parts = point.layout.parts[k]
        for (a, b), block in zip(_pairs(parts, parts, True), self._gram(k)):
            point.hessian.add(a.where, b.where, block)
        return point

    def add_score(self, gradient: np.ndarray, layout: Layout, k: int, rows: slice, score: np.ndarray) -> None:
        """Add X'score for the columns of parameter k."""
        for part in layout.parts[k]:
            gradient[part.where] += score.sum() if self.scalar[k] else part.columns.transposed_times(score, rows)

    def add_curvature(
        self, matrix: BlockMatrix, layout: Layout, k: int, m: int, rows: slice, weight: np.ndarray
    ) -> None:
        """Add X'WX between the columns of parameters k and m."""
        for block in self._curvatures(layout, k, m, rows, weight):
            matrix.add(*block)

    def _curvatures(self, layout: Layout, k: int, m: int, rows: slice, weight: np.ndarray) -> Iterator[Any]:
        """The blocks of that product, each after its two ranges."""
        if self.scalar[k] and self.scalar[m]:
            yield layout.columns[k], layout.columns[m], weight.sum(keepdims=True)[:, None]
            return
        for a, b in _pairs(layout.parts[k], layout.parts[m], k == m):
            if self.scalar[k]:
                yield b.where, a.where, b.columns.transposed_times(weight, rows)[:, None]
            elif self.scalar[m]:
                yield a.where, b.where, a.columns.transposed_times(weight, rows)[:, None]
            else:
                yield a.where, b.where, cross(a.columns, b.columns, weight, rows, _share_codes(a, b))

    def _empty(self, coefs: np.ndarray, layout: Layout) -> Point:
        return Point(coefs, layout, 0.0, np.zeros(layout.size), layout.zeros(), *np.zeros((2, len(self.predictors))))

    def _gram(self, k: int) -> list[Any]:
        """X'WX under the observations' own weights, for each pair of parameter k's parts."""
        if k not in self._grams:
            parts = self.layout.parts[k]
            self._grams[k] = [self._summed(a, b, self.scalar[k]) for a, b in _pairs(parts, parts, True)]
        return self._grams[k]

    def _summed(self, a: Part, b: Part, scalar: bool) -> Any:
        if scalar:
            return np.array([[self.observations.total_weight]])
        if a is b and self.observations.weights is None and a.columns.unit_gram is not None:
            return a.columns.unit_gram
        weights = self.observations.row_weights
        if isinstance(a.columns, Coded) and isinstance(b.columns, Coded):
            return cross(a.columns, b.columns, weights, EVERY_ROW, _share_codes(a, b))
        return sum(cross(a.columns, b.columns, weights[rows], rows) for rows in self._batches)


class _Sums(NamedTuple):
    """One batch's share of a `Point`. Each of `curvatures` is a matrix, two of its ranges, and a block to add there."""

    deviance: float
    gradient: np.ndarray
    spread: np.ndarray
    pearson: np.ndarray
    curvatures: list[tuple[BlockMatrix, slice, slice, Any]]


def _slices(start: int, stop: int, step: int) -> list[slice]:
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def _pairs(left: list[Part], right: list[Part], same: bool) -> list[tuple[Part, Part]]:
    """The pairs of parts whose products fill a block of a symmetric matrix."""
    return [(a, b) for i, a in enumerate(left) for b in (right[: i + 1] if same else right)]


def _share_codes(a: Part, b: Part) -> bool:
    return a is b or (a.factor is not None and a.factor == b.factor)


def _weigh(values: Any, weights: np.ndarray | None, count: int) -> np.ndarray:
    if weights is not None:
        return values * weights
    return values if values.ndim else np.full(count, values)


def _tabulate(y: np.ndarray, kind: str) -> tuple[Any, Any]:
    """The distinct counts and each row's position among them, if they are few enough to save work."""
    if kind != "discrete" or len(y) < 200 or not 0 <= y.min() <= y.max() <= 10 * len(y):
        return None, None
    counts = y.astype(np.intp)
    present = np.bincount(counts) > 0
    if 2 * present.sum() > len(y):
        return None, None
    return np.flatnonzero(present).astype(float), (np.cumsum(present) - 1)[counts]
