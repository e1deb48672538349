"""One pass over the data: the deviance, gradient and Hessian, summed over blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..design import Layout, LinearPredictor
from ..families import Family
from ..progress import tick
from ..threads import dots, in_order, slices
from .derivatives import Curvature, RowProgram
from .observations import Observations
from .predictors import Cells, Point
from .rowwise import Prepared, RowLikelihood


@dataclass
class _Plan:
    """What one kind of pass computes.

    Attributes
    ----------
    early : list
        The parameters that the program takes before it visits the rows: constants, and those with few `cells`.
    prepared : tuple
        The early parameters' coefficients at the last pass, and what was worked out from them.
    """

    program: RowProgram
    layout: Layout
    cells: Cells | None
    early: list[int]
    prepared: tuple[list[bytes], Prepared] | None = None


class _Share(NamedTuple):
    """One batch's part in a `Point`.

    `totals` holds the gradient, the spreads and the Pearson statistics in turn. `curvatures` has blocks for
    `BlockMatrix.add`, and `etas` are the predictors on the batch.
    """

    deviance: float
    totals: np.ndarray
    curvatures: list[Any]
    etas: list[Any]


class _Pass(NamedTuple):
    """What a pass found: each parameter's coefficients as bytes, each batch's predictors, and the point."""

    keys: list[Any]
    etas: list[list[Any]]
    plan: _Plan | None = None
    point: Point | None = None


class Likelihood(RowLikelihood):
    """A family, its observations and one linear predictor a parameter. Call its methods with NumPy's warnings off.

    A fit often moves one parameter at a time. So a pass keeps the predictors that it worked out, and the next one
    uses those whose coefficients are still the same.
    """

    def __init__(self, family: Family, observations: Observations, predictors: Sequence[LinearPredictor]) -> None:
        super().__init__(family, observations, predictors)
        self._plans: dict[tuple[tuple[int, ...], Curvature], _Plan] = {}
        self._last = _Pass([None] * len(predictors), [[]] * len(self.batches))

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.family, self.observations, self.predictors)

    def deviance(self, coefs: np.ndarray) -> float:
        return self.evaluate(coefs, (), "none").deviance

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature) -> Point:
        """The deviance is infinite where the likelihood or any derivative is not finite."""
        plan = self._plans.get((active, curvature)) or self._plan(active, curvature)
        layout, keys = plan.layout, [coefs[where].tobytes() for where in self.layout.owned]
        last = self._last
        if last.plan is plan and last.point and last.point.coefs is coefs and last.keys == keys:
            return last.point
        tick()
        kept = [key == old for key, old in zip(keys, last.keys)]
        work = partial(self._share, plan, self._prepared(plan, coefs, keys), coefs, kept)

        deviance, totals, hessian, etas = 0.0, None, layout.zeros(), []
        for share in in_order(work, list(zip(self.batches, last.etas)), len(self.observations)):
            deviance += share.deviance
            totals = share.totals if totals is None else totals + share.totals
            etas.append(share.etas)
            for block in share.curvatures:
                hessian.add(*block)

        assert totals is not None
        size, count = layout.size, len(keys)
        gradient, spread, pearson = totals[:size], totals[size : size + count], totals[size + count :]
        point = Point(coefs, layout, deviance, gradient, hessian, spread, pearson)
        if not (math.isfinite(deviance + np.add.reduce(gradient)) and point.hessian.is_finite()):
            point.deviance = np.inf
        self._last = _Pass(keys, etas, plan, point)
        return point

    def laplace(self, point: Point) -> Point:
        """The point itself: its information is the one that Laplace's approximation needs."""
        return point

    def scoring(self, point: Point, k: int) -> Point:
        """A point in parameter k alone, with RS's weights as its curvature."""
        return self.evaluate(point.coefs, (k,), "scoring")

    def whole_eta(self, k: int, coefs: np.ndarray) -> Any:
        """`eta` on all the rows, from the last pass if that had it, and otherwise with the help of threads."""
        if self.scalar[k] or len(self.batches) == 1:
            return self.eta(k, coefs)
        last, found = self._last, np.empty(len(self.observations))
        is_kept = coefs[self.layout.owned[k]].tobytes() == last.keys[k]

        def fill(batch: tuple[slice, list[Any]]) -> None:
            found[batch[0]] = batch[1][k] if is_kept else self.eta(k, coefs, batch[0])

        list(in_order(fill, list(zip(self.batches, last.etas)), len(found)))
        return found

    def _plan(self, active: tuple[int, ...], curvature: Curvature) -> _Plan:
        layout, cells = self.layout_of(active), self.cells if self.counts is None else None
        flags = self.scalar if cells is None else tuple(flag or k in cells.parts for k, flag in enumerate(self.scalar))
        program = self.derivatives.program(active, curvature, flags, self.counts is not None, self.smoothed)
        plan = _Plan(program, layout, cells, [k for k, flag in enumerate(flags) if flag])
        self._plans[active, curvature] = plan
        return plan

    def _prepared(self, plan: _Plan, coefs: np.ndarray, keys: list[bytes]) -> Prepared:
        """What depends only on constant parameters, or once for each cell on those with few distinct values."""
        key, cells = [keys[k] for k in plan.early], plan.cells
        if plan.prepared is None or plan.prepared[0] != key:
            etas: list[Any] = [None] * len(keys)
            for k in plan.early:
                etas[k] = cells.eta(k, coefs) if cells and k in cells.parts else self.eta(k, coefs)
            prepared = self.prepare(plan.program, etas)
            plan.prepared = key, prepared if cells is None else prepared._replace(codes=cells.codes)
        return plan.prepared[1]

    def _share(
        self, plan: _Plan, prepared: Prepared, coefs: np.ndarray, kept: list[bool], batch: tuple[slice, list[Any]]
    ) -> _Share:
        """The sums over a batch: its rows, and their predictors at the last pass. Threads can call this."""
        (rows, last), layout, program = batch, plan.layout, plan.program
        etas = [last[k] if same else self._eta(k, coefs, rows) for k, same in enumerate(kept)]
        outputs = iter(self._batch_outputs(program, prepared, etas, rows))
        weights = None if self.observations.weights is None else self.observations.weights[rows]
        count, totals = rows.stop - rows.start, np.zeros(layout.size + 2 * len(kept))
        deviance = -2 * float(np.add.reduce(_weigh(next(outputs), weights, count)))
        curvatures: list[Any] = []
        if not math.isfinite(deviance):
            return _Share(deviance, totals, curvatures, etas)
        for k, score in zip(layout.active, outputs):
            weighted = _weigh(score, weights, count)
            totals[layout.size + k] = dots(weighted, score) if score.ndim else weighted.sum() * score
            self.add_score(totals, layout, k, rows, weighted)
        for (k, m), values in zip(program.pairs, outputs):
            if values.ndim or k != m:
                curvatures += self.curvatures(layout, k, m, rows, _weigh(values, weights, count))
            elif not rows.start:
                curvatures += self.uniform_curvatures(layout, k, values)
        for k, values in zip(program.pearson, outputs):
            total = np.add.reduce(_weigh(values, weights, count))
            totals[layout.size + len(kept) + k] = total / self.observations.total_weight
        return _Share(deviance, totals, curvatures, etas)

    def _eta(self, k: int, coefs: np.ndarray, rows: slice) -> Any:
        """A predictor that has only its intercept yet is a scalar, and so then are most of RS's weights."""
        predictor, own = self.predictors[k], coefs[self.layout.owned[k]]
        if predictor.intercept and not (np.count_nonzero(own[1:]) or isinstance(predictor.offset, np.ndarray)):
            return own[0] + predictor.offset
        return self.eta(k, coefs, rows)

    def _batch_outputs(self, program: RowProgram, prepared: Prepared, etas: list[Any], rows: slice) -> list[Any]:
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


def _weigh(values: Any, weights: np.ndarray | None, count: int) -> np.ndarray:
    if weights is not None:
        return values * weights
    return values if values.ndim else np.full(count, values)
