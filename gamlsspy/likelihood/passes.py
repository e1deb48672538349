"""One pass over the data: the deviance, gradient and Hessian, summed over blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..design import Layout, LinearPredictor
from ..design.columns import ROW_BLOCK
from ..families import Family
from ..families.ranges import HUGE, TINY
from .derivatives import Curvature, RowProgram, derive
from .observations import Observations
from .predictors import MANY_ROWS, Point, Predictors, slices
from .threads import in_order, thread_count


@lru_cache(maxsize=256)
def eta_bounds(family: Family) -> list[tuple[float, float]]:
    """For each parameter, the open interval of its predictor that keeps it valid."""
    bounds = []
    for name, link in family.links.items():
        with np.errstate(all="ignore"):
            ends = np.sort(link.link(np.array(family.reach(name), dtype=float)))
        bounds.append((float(ends[0]), float(ends[1])) if ends[0] < ends[1] else (-np.inf, np.inf))
    return bounds


class Likelihood(Predictors):
    """A family, its observations and one linear predictor a parameter. Call its methods with NumPy's warnings off.

    Attributes
    ----------
    roles, unitless : list
        Each parameter's role, and whether its link makes its predictor free of the response's units.
    """

    def __init__(self, family: Family, observations: Observations, predictors: Sequence[LinearPredictor]) -> None:
        super().__init__(observations, predictors)
        self.family = family
        self.derivatives = derive(family, observations.censoring_inputs)
        self.roles = [parameter.role for parameter in family.parameters]
        self.unitless = [link.unitless for link in family.links.values()]
        self.bounds = {k: ends for k, ends in enumerate(eta_bounds(family)) if any(map(math.isfinite, ends))}
        # Programs work on the log scale, so along a ridge they could take a constant to where floats cannot hold it.
        for k in self.free:
            if self.scalar[k] and family.links[family.parameter_names[k]].name == "log":
                self.bounds.setdefault(k, (math.log(TINY), math.log(HUGE)))
        self._static: dict[Any, np.ndarray] = {}
        self._statics: dict[int, tuple[RowProgram, list[np.ndarray]]] = {}
        self._distinct, self._codes = _tabulate(observations.y, family.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.family, self.observations, self.predictors)

    def is_shape(self, k: int) -> bool:
        """Whether a parameter is neither a location nor a scale."""
        return self.roles[k] not in ("location", "scale")

    @cached_property
    def pure(self) -> np.ndarray:
        """Whether each parameter's predictor has no units: shapes, and any on a log or logit scale."""
        return np.array([flag or self.is_shape(k) for k, flag in enumerate(self.unitless)])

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

    def prepare(self, program: RowProgram, etas: list[Any]) -> _Prepared:
        """What a program can compute before it visits the rows. Only the scalar predictors are needed."""
        if id(program) not in self._statics:
            keys = [(id(node.graph), node.id) for node in program.static]
            if any(key not in self._static for key in keys):
                for key, values in zip(keys, program.once.run(list(self.observations.columns.values()))):
                    self._static.setdefault(key, values)
            self._statics[id(program)] = program, [self._static[key] for key in keys]
        ahead = program.ahead.run([self._distinct, *etas])
        return _Prepared(self._statics[id(program)][1], ahead, self._codes)

    def outputs(self, program: RowProgram, prepared: _Prepared, etas: list[Any], rows: Any) -> list[Any]:
        """A program's outputs on some rows. Those outside the parameter space get a log-likelihood of -inf."""
        static, ahead, codes = prepared
        given = [values[rows] for values in static]
        if codes is not None:
            own = codes[rows]
            ahead = [v.take(own) if isinstance(v, np.ndarray) and v.ndim else v for v in ahead]
        outputs = program.rows.run(given + ahead + etas)
        for k, (low, high) in self.bounds.items():
            eta = etas[k]
            if not (low < eta.min() <= eta.max() < high if eta.ndim else low < eta < high):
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
        layout, cells = self.layout_of(active), self.cells if self._distinct is None else None
        constants = [self.eta(k, coefs) if flag else None for k, flag in enumerate(self.scalar)]
        if cells is None:
            program = self.program(active, curvature, self.smoothed)
            prepared = self.prepare(program, constants)
        else:  # what depends only on parameters with few distinct values is worked out once for each
            early = [cells.eta(k, coefs) if k in cells.parts else eta for k, eta in enumerate(constants)]
            flags = tuple(eta is not None for eta in early)
            program = self.derivatives.program(active, curvature, flags, False, self.smoothed)
            prepared = self.prepare(program, early)._replace(codes=cells.codes)

        def sums(rows: slice) -> _Sums:
            etas = [self.eta(k, coefs, rows) if eta is None else eta for k, eta in enumerate(constants)]
            return self._sums(program, self._batch_outputs(program, prepared, etas, rows), layout, rows)

        hessians = {k: (layout if k is None else self.layout_of((k,))).zeros() for k in (None, *program.guides)}
        deviance, totals = 0.0, None
        threads = thread_count() if len(self.observations) >= MANY_ROWS else 1
        with closing(in_order(sums, self.batches, threads)) as shares:
            for found in shares:
                deviance += found.deviance
                totals = found.totals if totals is None else totals + found.totals
                if not math.isfinite(deviance):
                    break
                for guide, blocks in found.curvatures:
                    for block in blocks:
                        hessians[guide].add(*block)
        assert totals is not None
        gradient, spread, pearson = totals[: layout.size], *totals[layout.size :].reshape(2, -1)
        point = Point(coefs, layout, deviance, gradient, hessians[None], spread, pearson)
        for k in program.guides:
            own = gradient[layout.owner == k]
            point.guides[k] = Point(coefs, self.layout_of((k,)), deviance, own, hessians[k], spread, pearson)
        if not (math.isfinite(deviance + np.add.reduce(gradient)) and point.hessian.is_finite()):
            point.deviance = np.inf
        return point

    def _batch_outputs(self, program: RowProgram, prepared: _Prepared, etas: list[Any], rows: slice) -> list[Any]:
        """`outputs` on any number of rows, computed in blocks that stay in the processor's cache."""
        if rows.stop - rows.start <= self.block_size:
            return self.outputs(program, prepared, etas, rows)
        found: list[Any] = []
        for block in slices(rows.start, rows.stop, self.block_size):
            own = slice(block.start - rows.start, block.stop - rows.start)
            outputs = self.outputs(program, prepared, [eta[own] if eta.ndim else eta for eta in etas], block)
            if not found:  # one allocation, which the allocator keeps for the next pass
                room = iter(np.empty((len(outputs), rows.stop - rows.start)))
                found = [next(room) if values.ndim else values for values in outputs]
            for target, values in zip(found, outputs):
                if target.ndim:
                    target[own] = values
        return found

    def _sums(self, program: RowProgram, outputs: list[Any], layout: Layout, rows: slice) -> _Sums:
        """What a program's outputs on some rows add to a point. This changes nothing shared, so threads can call it."""
        weights = None if self.observations.weights is None else self.observations.weights[rows]
        count, remaining, parameters = rows.stop - rows.start, iter(outputs), len(self.scalar)
        deviance = -2 * float(np.add.reduce(next(remaining)) if weights is None else _dot(next(remaining), weights))
        found = _Sums(deviance, np.zeros(layout.size + 2 * parameters), [])
        if not math.isfinite(deviance):
            return found
        for k, score in zip(layout.active, remaining):
            weighted = _weigh(score, weights, count)
            found.totals[layout.size + k] = _dot(weighted, score) if score.ndim else weighted.sum() * score
            self.add_score(found.totals, layout, k, rows, weighted)
        targets = [*((None, k, m) for k, m in program.pairs), *((k, k, k) for k in program.guides)]
        for (guide, k, m), values in zip(targets, remaining):
            own = layout if guide is None else self.layout_of((k,))
            if values.ndim or k != m:
                found.curvatures.append((guide, list(self.curvatures(own, k, m, rows, _weigh(values, weights, count)))))
            elif rows.start == 0:
                found.curvatures.append((guide, list(self.uniform_curvatures(own, k, values))))
        for k, values in zip(program.pearson, remaining):
            total = np.add.reduce(_weigh(values, weights, count))
            found.totals[layout.size + parameters + k] = total / self.observations.total_weight
        return found


class _Prepared(NamedTuple):
    """A program's values that never change, and those of this pass. Arrays among the second are indexed by `codes`."""

    static: list[np.ndarray]
    ahead: list[Any]
    codes: np.ndarray | None


class _Sums(NamedTuple):
    """One batch's share of a `Point`.

    `totals` holds the gradient, the spreads and the Pearson statistics in turn. Each of `curvatures` is the parameter
    whose guide it belongs to (None for the point itself), and blocks for `BlockMatrix.add`.
    """

    deviance: float
    totals: np.ndarray
    curvatures: list[tuple[int | None, list[Any]]]


def _dot(a: np.ndarray, b: np.ndarray) -> Any:
    """BLAS would share a long product among threads, which costs more than it saves and changes the rounding."""
    return a @ b if len(b) <= ROW_BLOCK else np.einsum("i,i", a, b)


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
