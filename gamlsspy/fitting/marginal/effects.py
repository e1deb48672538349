"""The likelihood as a function of the random effects alone, and its mode."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...design import Block, Coded, Dense, Key, Layout, LinearPredictor, Thetas, cross
from ...likelihood import Curvature, Likelihood, RowProgram
from ...likelihood.third import is_quadratic
from ...linalg import BlockMatrix, Cholesky, Groups, NestedMatrix, Penalty, factorise
from ...priors import LevelPrecision, Unstructured, joined, split
from .. import tolerances as tol
from ..inner.line_search import halve, rounding

Pair = tuple[int, int]
#: From this many rows a level the integrand is nearly normal: log|H + S| bends too little to change an error by 1%.
LARGE_LEVEL = 40
_NO_COLUMNS = Block(Dense.of(np.empty((0, 0))))


@dataclass
class RowValues:
    """The weighted log-likelihood, and each row's weighted scores and curvatures by parameter and by pair."""

    loglik: float
    scores: dict[int, np.ndarray]
    curvatures: dict[Pair, np.ndarray]


@dataclass
class Curved:
    """Row curvatures, the information on the effects that they add up to, and its factor once the prior is added."""

    rows: dict[Pair, np.ndarray]
    matrix: BlockMatrix
    factor: Cholesky
    clipped: bool = False


@dataclass
class Mode:
    """The most likely `effects`, the predictors there, and what is left of the gradient."""

    effects: np.ndarray
    etas: list[Any]
    loglik: float
    residual: np.ndarray
    curved: Curved


def keeping(predictor: LinearPredictor, chosen: Container[int]) -> LinearPredictor:
    """The predictor with only the blocks at these positions. The others keep their places, but have no columns."""
    return replace(predictor, blocks=[b if j in chosen else _NO_COLUMNS for j, b in enumerate(predictor.blocks)])


class EffectsProblem:
    """The random part of a likelihood. Vectors of effects follow `layout`, which is the whole one without `fixed`.

    Here tied terms count as one, which has the key of the first and one theta for all their effects.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.fixed, self.count = likelihood, likelihood.layout.fixed, len(likelihood.observations)
        self.random = tuple(k for k in likelihood.free if likelihood.predictors[k].randoms)
        self._predictors = [keeping(predictor, predictor.randoms) for predictor in likelihood.predictors]
        self.layout = Layout(self._predictors, self.random)
        self._layouts = {self.random: self.layout}
        self._groups: dict[Layout, Groups | None] = {}
        #: Each random term's effects, with one row a level; the same as one range; and their prior.
        self.places = {keys[0]: self.layout.places(keys) for keys in self.layout.ties}
        self.ranges = {key: slice(int(own[0, 0]), int(own[-1, -1]) + 1) for key, own in self.places.items()}
        self.priors = {keys[0]: self._prior_of(keys) for keys in self.layout.ties}
        last = [key for key in self.layout.factors[-1] if key in self.places]
        ends = np.cumsum([0, *(self.places[key].shape[1] for key in last)]).tolist()
        #: Which of a level's effects belong to each term of the last factor.
        self.last_effects = {key: slice(a, b) for key, a, b in zip(last, ends, ends[1:])}
        self.fixed_parts = {k: [p for p in parts if p.factor is None] for k, parts in likelihood.layout.parts.items()}
        #: Whether the last factor's levels are correlated, and so cannot be integrated one by one.
        self.is_linked = bool(self.priors[last[0]].kernel)
        self.is_quadratic = is_quadratic(likelihood.derivatives, self.random)
        #: The curvature by which the mode is found, and by which it follows the other coefficients.
        self.curvature: Curvature = "secant" if likelihood.derivatives.has_cusp else "observed"
        #: The curvature that gives the integrand's width. That at the mode says little of it beside a cusp, or on the
        #: flat top that the same families have at large powers, so there it is the expected one if that is known.
        known = all(likelihood.derivatives.stated[k] for k in self.random if likelihood.roles[k] == "location")
        self.width: Curvature = "scoring" if likelihood.derivatives.has_cusp and known else "observed"

    def _prior_of(self, keys: list[Key]) -> LevelPrecision:
        first = self.layout.randoms[keys[0]]
        return replace(first, structure=Unstructured(self.places[keys[0]].shape[1])) if keys[1:] else first

    def joined(self, thetas: Thetas) -> Thetas:
        """The thetas of these terms, from those of the layout's blocks."""
        return thetas | {keys[0]: joined(thetas, keys) for keys in self.layout.ties}

    def by_block(self, thetas: Thetas) -> Thetas:
        """The reverse."""
        for keys in (keys for keys in self.layout.ties if keys[1:]):
            thetas = thetas | split(thetas[keys[0]], {key: self.layout.randoms[key].effects for key in keys})
        return thetas

    @cached_property
    def level_weights(self) -> np.ndarray | None:
        """What multiplies each level's log integral, in a survey; see `level_weights`."""
        if (outer := self.likelihood.observations.level_weights) is None:
            return None
        k, j = self.layout.factors[0][0]
        levels = self.likelihood.predictors[k].randoms[j]
        found = np.zeros(levels.size)
        found[levels.codes] = outer
        return found

    def by_level(self, values: np.ndarray, power: float = 1.0) -> np.ndarray:
        """Values whose first axis runs over the levels, or over effects, times that power of their levels' weights."""
        if self.level_weights is None:
            return values
        return (values.T * np.resize(self.level_weights, len(values)) ** power).T

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """The same for one value a row."""
        outer = self.likelihood.observations.level_weights
        return values if outer is None else values * outer

    def level_count(self, key: Key) -> float:
        """The number of a random term's levels, each counted by its weight."""
        return len(self.places[key]) if self.level_weights is None else float(self.level_weights.sum())

    def layout_of(self, k: int) -> Layout:
        """The layout of one parameter's effects."""
        if (k,) not in self._layouts:
            self._layouts[k,] = Layout(self._predictors, (k,))
        return self._layouts[k,]

    @cached_property
    def level_size(self) -> float:
        """The observations in a smallish level of the factor that has the smallest: the lower quartile."""
        weights, layout = self.likelihood.observations.weights, self.layout
        levels: list[Any] = [layout.blocks[keys[0]][0].columns for keys in layout.factors]
        sizes = (np.sort(np.bincount(own.codes, weights)) for own in levels)
        return min(float(np.interp((len(own) - 1) / 4, np.arange(len(own)), own)) for own in sizes)

    def fixed_etas(self, coefs: np.ndarray) -> list[Any]:
        """Each parameter's predictor without its effects."""
        etas = [predictor.offset + np.float64(0) for predictor in self.likelihood.predictors]
        for k, parts in self.fixed_parts.items():
            for columns, where, _ in parts:
                etas[k] = etas[k] + (coefs[where.start] if self.likelihood.scalar[k] else columns.times(coefs[where]))
        return etas

    def spread(self, effects: np.ndarray) -> dict[int, np.ndarray]:
        """Z u: what some effects add to each row's predictors."""
        found = {}
        for k, (first, *others) in self.layout.parts.items():
            found[k] = first.columns.times(effects[first.where])
            for part in others:
                found[k] += part.columns.times(effects[part.where])
        return found

    def gather(self, scores: dict[int, np.ndarray]) -> np.ndarray:
        """Z's: row scores summed by effect."""
        total = np.empty(self.layout.size)
        for k, parts in self.layout.parts.items():
            for part in parts:
                total[part.where] = part.columns.transposed_times(scores[k])
        return total

    def outputs(self, program: RowProgram, etas: list[Any]) -> list[Any]:
        """A program's outputs on all the rows. One that is the same on all is a scalar."""
        likelihood = self.likelihood
        found: list[Any] = []
        prepared = likelihood.prepare(program, etas)
        for rows in likelihood.row_blocks:
            outputs = likelihood.outputs(program, prepared, [e[rows] if e.ndim else e for e in etas], rows)
            if len(likelihood.row_blocks) == 1:
                return outputs
            found = found or [np.empty(self.count) if np.ndim(values) else values for values in outputs]
            for target, values in zip(found, outputs):
                if np.ndim(target):
                    target[rows] = values
        return found

    def on_rows(self, values: Any) -> np.ndarray:
        """One of those outputs, times each row's weight."""
        if (weights := self.likelihood.observations.weights) is not None:
            return values * weights
        return values if np.ndim(values) else np.full(self.count, values)

    def weighted(self, program: RowProgram, active: tuple[int, ...], outputs: list[Any]) -> RowValues:
        loglik, *found = (self.on_rows(values) for values in outputs[: 1 + len(active) + len(program.pairs)])
        total = float(np.add.reduce(loglik))
        total = total if math.isfinite(total + sum(map(np.add.reduce, found))) else -np.inf
        return RowValues(total, dict(zip(active, found)), dict(zip(program.pairs, found[len(active) :])))

    def row_values(self, etas: list[Any], active: tuple[int, ...], curvature: Curvature) -> RowValues:
        program = self.likelihood.program(active, curvature)
        return self.weighted(program, active, self.outputs(program, etas))

    def curved(
        self, curvatures: dict[Pair, np.ndarray], penalty: Penalty, clip: bool = False, layout: Layout | None = None
    ) -> Curved | None:
        """The information on the effects. If it shows no maximum, or with `clip`, only positive curvatures count."""
        layout = layout or self.layout
        rows = {(k, m): weight for (k, m), weight in curvatures.items() if k in self.random and m in self.random}
        if clip:
            rows = {(k, m): np.maximum(weight, 0.0) for (k, m), weight in rows.items() if k == m}
        if layout not in self._groups:
            has_dense_links = any(where.start < layout.dense for where, _ in penalty.links)
            self._groups[layout] = None if has_dense_links else Groups.within(layout.pattern)
        groups, effects = self._groups[layout], (layout.size - layout.dense) // max(layout.levels, 1)
        matrix = NestedMatrix.zeros(layout.dense, effects, layout.levels, groups) if groups else layout.zeros()
        for (k, m), weight in rows.items():
            self.likelihood.add_curvature(matrix, layout, k, m, slice(0, self.count), weight)
        if factor := matrix.factor(penalty) if isinstance(matrix, NestedMatrix) else factorise(matrix, penalty):
            return Curved(rows, matrix, factor, clip)
        return None if clip else self.curved(curvatures, penalty, True, layout)

    def mode(self, fixed_etas: list[Any], penalty: Penalty, effects: np.ndarray, pull: Any = 0.0) -> Mode | None:
        """Newton steps from `effects`; None if they do not find the mode, from there or from zero.

        A `pull` is added to the gradient, and so shifts the answer.
        """

        def at(effects: np.ndarray) -> tuple[float, np.ndarray, list[Any], RowValues]:
            shifts = self.spread(effects)
            etas = [eta + shifts[k] if k in shifts else eta for k, eta in enumerate(fixed_etas)]
            values = self.row_values(etas, self.random, self.curvature)
            return values.loglik + (pull - penalty.times(effects) / 2) @ effects, effects, etas, values

        best, curved = at(effects), None
        if np.isinf(best[0]) and np.isinf((best := at(0 * effects))[0]):
            return None

        def attempt(share: float, _: Any) -> bool:
            nonlocal best
            trial = at(effects + share * step)
            best = trial if trial[0] >= height - rounding(height, self.count) else best
            return best is not trial

        rough = self.likelihood.derivatives.has_cusp
        for left in reversed(range(tol.MAX_TRIES)):
            height, effects, etas, values = best
            curved = curved if curved and self.is_quadratic else self.curved(values.curvatures, penalty)
            if curved is None:
                return None
            residual = self.gather(values.scores) + pull - penalty.times(effects)
            step = curved.factor.solve(residual)
            if (gain := residual @ step) < (tol.COARSE if rough else tol.TIGHT) or not left:
                break
            unitless = [k for k in self.random if self.likelihood.unitless[k]]
            longest = max((np.abs(step[p.where]).max() for k in unitless for p in self.layout.parts[k]), default=0.0)
            step /= max(1.0, longest / tol.LONGEST_STEP)
            halve(attempt, gain)
            if best[1] is effects:
                break
        if curved is None or not gain < self.layout.size:  # lost in rounding, as when a scale has collapsed
            return None
        return Mode(effects, etas, values.loglik, residual, curved)

    def with_fixed(self, curvatures: dict[Pair, np.ndarray], only: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The information on the fixed coefficients, or `only` one parameter's, and between the effects and them."""
        own, between = np.zeros((self.fixed, self.fixed)), np.zeros((self.layout.size, self.fixed))
        for pair, weight in curvatures.items():
            for k, m in {pair, pair[::-1]}:
                for b in self.fixed_parts[m] if only in (None, m) else ():
                    parts = [(between, a) for a in self.layout.parts.get(k, ())]
                    parts += [
                        (own, a) for a in self.fixed_parts[k] if only in (None, k) and a.where.start <= b.where.start
                    ]
                    for target, a in parts:
                        block = target[a.where, b.where]
                        for rows in self.likelihood.batches:
                            if self.likelihood.scalar[m]:
                                block[:, 0] += a.columns.transposed_times(weight[rows], rows)
                            else:
                                block += cross(a.columns, b.columns, weight[rows], rows)
                        if target is own and a is not b:
                            own[b.where, a.where] = block.T
        return own, between

    def with_fixed_by_level(
        self, curvatures: dict[Pair, np.ndarray], only: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same, with the first under the levels' weights. The second stays each level's own."""
        own, between = self.with_fixed(curvatures, only)
        if self.level_weights is not None:
            own = self.with_fixed({pair: self.by_row(weight) for pair, weight in curvatures.items()}, only)[0]
        return own, between

    def net_columns(self, k: int, following: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, fixed): how predictor k moves with the fixed coefficients if the effects fall by `following` each."""
        net = np.zeros((len(rows), self.fixed))
        for part in self.fixed_parts[k]:
            net[:, part.where] = part.columns.take(rows).dense().T
        for columns, where, _ in self.layout.parts.get(k, ()):
            assert isinstance(columns, Coded)
            own = columns.take(rows)
            net -= own.scaled(following[where][own.codes].T).T
        return net
