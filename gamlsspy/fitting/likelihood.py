"""One pass over the data: the deviance, gradient and Hessian, summed over blocks of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..families.ranges import HUGE, TINY
from .arrow import Arrow
from .kernel import Curvature, Kernel, derive
from .problem import Layout, LinearPredictor

if TYPE_CHECKING:
    from ..families import Family

BLOCK = 8192


@dataclass
class Point:
    """The likelihood at `coefs`, with derivatives in the coefficients of `layout`."""

    coefs: np.ndarray
    layout: Layout
    deviance: float
    gradient: np.ndarray
    hessian: Arrow  # minus the second derivatives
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
    """A family, a response and one linear predictor a parameter. Call its methods with NumPy's warnings off."""

    def __init__(
        self,
        family: Family,
        y: np.ndarray,
        predictors: Sequence[LinearPredictor],
        weights: np.ndarray | None = None,
        bd: np.ndarray | None = None,
    ) -> None:
        self.family, self.y, self.predictors, self.weights, self.bd = family, y, list(predictors), weights, bd
        self.derivation = derive(family)
        self.free = tuple(k for k, predictor in enumerate(predictors) if predictor.is_free)
        self.layout = Layout(predictors, self.free)
        self.total_weight = float(len(y) if weights is None else weights.sum())
        self.unitless = [family.links[name].unitless for name in family.parameter_names]
        self._scalar = tuple(predictor.is_scalar for predictor in predictors)
        self.bounds = {k: ends for k, ends in enumerate(eta_bounds(family)) if np.isfinite(ends).any()}
        # A kernel works on the log scale, so along a ridge it could take a constant to where floats cannot hold it.
        for k in self.free:
            if self._scalar[k] and family.links[family.parameter_names[k]].name == "log":
                self.bounds.setdefault(k, (np.log(TINY), np.log(HUGE)))
        self.smoothed = tuple(k for k in self.free if predictors[k].penalties)
        self._layouts = {self.free: self.layout}
        self._static: dict[int, np.ndarray] = {}
        self._grams: dict[int, np.ndarray] = {}
        self._distinct, self._codes = _tabulate(y, family.kind)
        step = max(BLOCK, 2 * self.layout.levels)
        self.blocks = [slice(start, start + step) for start in range(0, len(y), step)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self.family, self.y, self.predictors, self.weights, self.bd)

    def layout_of(self, active: tuple[int, ...]) -> Layout:
        if active not in self._layouts:
            self._layouts[active] = Layout(self.predictors, active)
        return self._layouts[active]

    @cached_property
    def weight_unit(self) -> float:
        """The mean weight; 1 for frequencies."""
        return 1.0 if self.weights is None or not (self.weights % 1).any() else float(self.weights.mean())

    @cached_property
    def mass(self) -> np.ndarray:
        """Each coefficient's weighted mean square column: how far a unit change in it moves the predictor."""
        mass = np.empty(self.layout.size)
        for k, where in self.layout.columns.items():
            mass[where] = self._gram(k).diagonal()
        for (k, j), where in self.layout.groups.items():
            group = self.predictors[k].groups[j]
            mass[where] = np.bincount(group.codes, self.weights, group.size)
        return np.maximum(mass / self.total_weight, 1e-30)

    def eta(self, k: int, coefs: np.ndarray, rows: slice = slice(None), offset: bool = True) -> Any:
        """Parameter k's predictor on `rows`; a scalar if it is the same on all."""
        predictor = self.predictors[k]
        shift = predictor.offset if offset else 0.0
        if not predictor.is_free:
            return shift[rows] if isinstance(shift, np.ndarray) else np.float64(shift)
        own = coefs[self.layout.columns[k]]
        if predictor.is_scalar:
            return own[0] + shift
        eta = own @ predictor.x[:, rows]
        for j, group in enumerate(predictor.groups):
            eta += coefs[self.layout.groups[k, j]][group.codes[rows]]
        if isinstance(shift, np.ndarray):
            eta += shift[rows]
        elif shift:
            eta += shift
        return eta

    def _run(self, kernel: Kernel, coefs: np.ndarray) -> Iterator[tuple[slice, list[Any]]]:
        """The kernel's outputs on each block. Rows outside the parameter space get a log-likelihood of -inf."""
        if any(node.id not in self._static for node in kernel.static):
            for node, values in zip(kernel.static, kernel.once.run([self.y, self.bd])):
                self._static.setdefault(node.id, values)
        static = [self._static[node.id] for node in kernel.static]
        etas = [self.eta(k, coefs) if flag else None for k, flag in enumerate(self._scalar)]
        ahead = kernel.ahead.run([self._distinct, *etas])
        for rows in self.blocks:
            for k, flag in enumerate(self._scalar):
                if not flag:
                    etas[k] = self.eta(k, coefs, rows)
            given = [values[rows] for values in static]
            given += [v.take(self._codes[rows]) if gather else v for v, gather in zip(ahead, kernel.gathered)]
            outputs = kernel.rows.run(given + etas)
            for k, (low, high) in self.bounds.items():
                eta: Any = etas[k]
                if not low < eta.min() <= eta.max() < high:
                    outputs[0] = np.where((low < eta) & (eta < high), outputs[0], -np.inf)
            yield rows, outputs

    def _kernel(self, active: tuple[int, ...], curvature: Curvature, smoothed: tuple[int, ...] = ()) -> Kernel:
        return self.derivation.kernel(active, curvature, self._scalar, self._distinct is not None, smoothed)

    def by_row(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> np.ndarray:
        """Each row's unweighted log-likelihood, then its score for each active parameter, then its curvatures."""
        kernel = self._kernel(active, curvature)
        found = np.empty((1 + len(active) + len(kernel.pairs), len(self.y)))
        for rows, outputs in self._run(kernel, coefs):
            for target, values in zip(found, outputs):
                target[rows] = values
        return found

    def deviance(self, coefs: np.ndarray) -> float:
        return self.evaluate(coefs, (), "none").deviance

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature) -> Point:
        """The deviance is infinite where the likelihood or any derivative is not finite."""
        layout, kernel = self.layout_of(active), self._kernel(active, curvature, self.smoothed)
        point = self._empty(coefs, layout)
        guides = {k: self._empty(coefs, self.layout_of((k,))) for k in kernel.guides}
        blocks = [(point, pair) for pair in kernel.pairs] + [(guides[k], (k, k)) for k in guides]
        for rows, (loglik, *outputs) in self._run(kernel, coefs):
            weights = None if self.weights is None else self.weights[rows]
            count = min(rows.stop, len(self.y)) - rows.start
            point.deviance -= 2 * float(loglik.sum() if weights is None else loglik @ weights)
            if not np.isfinite(point.deviance):
                break
            for k, score in zip(active, outputs):
                weighted = _weigh(score, weights, count)
                point.spread[k] += weighted @ score if score.ndim else weighted.sum() * score
                self._add_score(point, k, rows, weighted)
            for k, values in zip(kernel.pearson, outputs[len(active) + len(blocks) :]):
                point.pearson[k] += _weigh(values, weights, count).sum() / self.total_weight
            for (target, (k, m)), values in zip(blocks, outputs[len(active) :]):
                if values.ndim or k != m or self.predictors[k].groups:
                    self._add_curvature(target, k, m, rows, _weigh(values, weights, count))
                elif rows.start == 0:
                    own = target.layout.columns[k]
                    target.hessian.head[own, own] = values * self._gram(k)
        for k, guide in guides.items():
            point.guides[k] = replace(
                point, layout=guide.layout, gradient=point.gradient[layout.owner == k], hessian=guide.hessian, guides={}
            )
        if not np.isfinite(point.deviance + point.gradient.sum() + point.hessian.head.sum()):
            point.deviance = np.inf
        return point

    def regression(self, k: int, target: np.ndarray) -> Point:
        """The normal equations for regressing `target` on parameter k's columns."""
        point = self._empty(np.zeros(self.layout.size), self.layout_of((k,)))
        for rows in self.blocks:
            weights = np.ones(len(target[rows])) if self.weights is None else self.weights[rows]
            self._add_score(point, k, rows, weights * target[rows])
            self._add_curvature(point, k, k, rows, weights)
        return point

    def _empty(self, coefs: np.ndarray, layout: Layout) -> Point:
        hessian = Arrow.zeros(layout.dense, len(layout.tail), layout.levels)
        return Point(coefs, layout, 0.0, np.zeros(layout.size), hessian, *np.zeros((2, len(self.predictors))))

    def _gram(self, k: int) -> np.ndarray:
        if k not in self._grams:
            x = self.predictors[k].x
            if self.weights is None:
                self._grams[k] = x @ x.T
            else:
                self._grams[k] = np.sum([(x[:, r] * self.weights[r]) @ x[:, r].T for r in self.blocks], axis=0)
        return self._grams[k]

    def _add_score(self, point: Point, k: int, rows: slice, score: np.ndarray) -> None:
        predictor, layout = self.predictors[k], point.layout
        point.gradient[layout.columns[k]] += score.sum() if predictor.is_scalar else predictor.x[:, rows] @ score
        for j, group in enumerate(predictor.groups):
            point.gradient[layout.groups[k, j]] += np.bincount(group.codes[rows], score, group.size)

    def _add_curvature(self, point: Point, k: int, m: int, rows: slice, weight: np.ndarray) -> None:
        """Add the block of parameters k and m, and its mirror image."""
        layout, head = point.layout, point.hessian.head
        if len(self.predictors[k].x) > len(self.predictors[m].x):
            k, m = m, k
        small, large = self.predictors[k], self.predictors[m]
        scaled = weight[None] if small.is_scalar else small.x[:, rows] * weight
        block = scaled @ large.x[:, rows].T
        head[layout.columns[k], layout.columns[m]] += block
        if k != m:
            head[layout.columns[m], layout.columns[k]] += block.T
        if small.groups or large.groups:
            self._add_groups(point, k, m, rows, weight)
            if k != m:
                self._add_groups(point, m, k, rows, weight)

    def _add_groups(self, point: Point, k: int, m: int, rows: slice, weight: np.ndarray) -> None:
        """Add the rows of parameter k's groups against all of parameter m's coefficients."""
        layout, hessian, other = point.layout, point.hessian, self.predictors[m]
        for j, group in enumerate(self.predictors[k].groups):
            codes, own = group.codes[rows], layout.groups[k, j]
            in_tail = (k, j) in layout.tail
            target = (
                hessian.border[own.start - layout.dense : own.stop - layout.dense] if in_tail else hessian.head[own]
            )
            totals = np.bincount(codes, weight, group.size)
            if len(other.x) <= 6:
                products = [np.bincount(codes, weight * column, group.size) for column in other.x[:, rows]]
                block = np.reshape(products, (len(other.x), group.size)).T
            else:
                pointers = np.arange(len(codes) + 1)
                block = sparse.csc_array((weight, codes, pointers), (group.size, len(codes))) @ other.x[:, rows].T
            target[:, layout.columns[m]] += block
            if not in_tail:
                hessian.head[layout.columns[m], own] += block.T
            for i, partner in enumerate(other.groups):
                if (m, i) not in layout.tail:
                    np.add.at(target[:, layout.groups[m, i]], (codes, partner.codes[rows]), weight)
                elif in_tail:
                    hessian.tail[:, layout.tail.index((k, j)), layout.tail.index((m, i))] += totals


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
