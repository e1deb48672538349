"""Where each block's coefficients sit in the one vector that the fitter works on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from ..linalg import BlockMatrix, Pattern, Penalty
from ..linalg.linear_map import MAX_DENSE
from ..priors import SHAPE, LevelPrecision, Precision, Ridge
from .blocks import Block, LinearPredictor
from .columns import Columns, Levels

#: The most entries in the block that joins the largest random factor to all other coefficients.
MAX_BORDER = 300_000_000

#: A block, by its parameter's position and its own.
Key = tuple[int, int]
#: The parameters of each block's precision, by its key. Two more kinds of entry can follow from a marginal fit. Under
#: a key and `SHAPE` is the shape of that term's kernel. Under two keys in a row is the precision between tied terms.
Thetas = dict[Any, np.ndarray]


class Part(NamedTuple):
    """Columns and their coefficients. `factor` numbers the grouping factor of a random effect."""

    columns: Columns
    where: slice
    factor: int | None = None


def _factors(predictors: Sequence[LinearPredictor]) -> list[list[Key]]:
    """The random blocks that share each grouping factor, tied ones together. The factor with most effects is last."""
    found: list[list[Key]] = []
    columns = {(k, j): levels for k, p in enumerate(predictors) for j, levels in p.randoms.items()}
    priors: dict[Key, Any] = {(k, j): predictors[k].blocks[j].precision for k, j in columns}

    def are_twins(a: Key, b: Key) -> bool:
        one, other = (priors[key] and priors[key].kernel for key in (a, b))
        is_alike = columns[a].size == columns[b].size and (one.has_links_of(other) if one else not other)
        return is_alike and np.array_equal(columns[a].codes, columns[b].codes)

    for key in columns:
        if (home := next((keys for keys in found if are_twins(keys[0], key)), None)) is None:
            found.append([key])
        else:
            tied = [
                i
                for i, other in enumerate(home)
                if priors[key] and priors[key].tie and priors[other].tie == priors[key].tie
            ]
            home.insert(tied[-1] + 1 if tied else len(home), key)
    return sorted(found, key=lambda keys: (sum(columns[k].width for k in keys), columns[keys[0]].series is not None))


class Layout:
    """Positions of the coefficients of the `active` parameters.

    First come the `fixed` coefficients, parameter by parameter, and then the random effects, factor by factor.
    The last factor is the tail of a `BlockMatrix`, and all before it is `dense`.

    Attributes
    ----------
    columns : dict
        Each parameter's fixed coefficients.
    blocks : dict
        Each block and its coefficients, by key.
    parts : dict
        For each parameter, the pieces over which its products are summed.
    factors : list
        For each grouping factor, the keys of its blocks.
    owner : ndarray
        The parameter of each coefficient.
    owned : list
        The reverse: an index of each parameter's coefficients, which is empty unless it is active.
    """

    def __init__(self, predictors: Sequence[LinearPredictor], active: Sequence[int]) -> None:
        self.active = tuple(active)
        self.columns: dict[int, slice] = {}
        self.blocks: dict[Key, tuple[Block, slice]] = {}
        self.parts: dict[int, list[Part]] = {k: [] for k in active}
        self.size = 0
        for k in active:
            self._place_fixed(k, predictors[k])
        self.fixed = self.dense = self.size
        self.levels = 0
        every = _factors(predictors)
        self.factors = [own for keys in every if (own := [key for key in keys if key[0] in self.parts])]
        for factor, keys in enumerate(self.factors):
            for k, j in keys:
                self._place_random((k, j), predictors[k], factor)
            if keys[0] in every[-1]:
                self.levels = predictors[k].randoms[j].size
            else:
                self.dense = self.size
        if self.factors:  # a large fixed factor may yet be eliminated
            self._check_size()
        self.owner = np.empty(self.size, dtype=int)
        for (k, _), (_, where) in self.blocks.items():
            self.owner[where] = k
        self.owned: list[Any] = [
            np.flatnonzero(self.owner == k) if own.randoms else self.columns.get(k, slice(0, 0))
            for k, own in enumerate(predictors)
        ]
        self._pairs: dict[tuple[int, int], list[tuple[Part, Part, bool]]] = {}
        self.precisions: dict[Key, tuple[Precision, slice]] = {
            key: (block.precision, where) for key, (block, where) in sorted(self.blocks.items()) if block.precision
        }

    def _check_size(self) -> None:
        if self.dense > MAX_DENSE or self.dense * (self.size - self.dense) > MAX_BORDER:
            besides = (
                f"besides the {self.levels:,} levels of its largest factor" if self.levels else "to solve together"
            )
            raise ValueError(
                f"The model has {self.dense:,} coefficients {besides}. The limit is {MAX_DENSE:,}, and {MAX_BORDER:,} "
                "for their product with the levels of a factor that is eliminated."
            )

    def _claim(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)

    def _place_fixed(self, k: int, predictor: LinearPredictor) -> None:
        start = self.size
        self.parts[k] = [Part(columns, self._claim(columns.width)) for columns in predictor.fixed]
        self.columns[k], self.size = slice(start, self.size), start
        for j, block in enumerate(predictor.blocks):
            if j not in predictor.randoms:
                self.blocks[k, j] = block, self._claim(block.columns.width)

    def _place_random(self, key: Key, predictor: LinearPredictor, factor: int) -> None:
        start, effects = self.size, predictor.randoms[key[1]].split()
        self.parts[key[0]] += [Part(columns, self._claim(columns.width), factor) for columns in effects]
        self.blocks[key] = predictor.blocks[key[1]], slice(start, self.size)

    def pairs(self, k: int, m: int) -> list[tuple[Part, Part, bool]]:
        """The parts of two parameters whose products fill a symmetric matrix, and whether each pair shares a factor."""
        if (k, m) not in self._pairs:
            self._pairs[k, m] = [
                (a, b, a is b or (a.factor is not None and a.factor == b.factor))
                for i, a in enumerate(self.parts[k])
                for b in self.parts[m][: i + 1 if k == m else None]
            ]
        return self._pairs[k, m]

    def places(self, keys: Sequence[Key]) -> np.ndarray:
        """The positions of the effects of one factor's blocks: one row a level."""
        levels = self.blocks[keys[0]][0].columns
        assert isinstance(levels, Levels)
        return np.arange(self.blocks[keys[0]][1].start, self.blocks[keys[-1]][1].stop).reshape(-1, levels.size).T

    @cached_property
    def pattern(self) -> Pattern | None:
        """The coefficients that each level of the last factor meets, if so few that a sparse border is quicker."""
        if not self.levels or self.dense == self.fixed:
            return None
        effects = [(p.columns.codes, p.where.start) for own in self.parts.values() for p in own if p.factor is not None]  # type: ignore[attr-defined]
        tail = next(codes for codes, start in effects if start >= self.dense)
        series = self.blocks[self.factors[-1][0]][0].columns.series  # type: ignore[union-attr]
        units, count = (tail, self.levels) if series is None else (series[tail], series[-1] + 1)
        meetings = ((units, codes + start) for codes, start in effects if start < self.dense)
        pattern = Pattern.of(count, self.dense, self.fixed, meetings)
        return pattern if pattern is None or series is None else pattern.repeated(series)

    @cached_property
    def randoms(self) -> dict[Key, LevelPrecision]:
        return {key: own for key, (own, _) in self.precisions.items() if isinstance(own, LevelPrecision)}

    @cached_property
    def ties(self) -> list[list[Key]]:
        """The random terms, in sets that are correlated with one another. Most are alone."""
        found: dict[Any, list[Key]] = {}
        for factor, keys in enumerate(self.factors):
            for key in keys:
                if key in self.randoms:
                    found.setdefault((factor, self.randoms[key].tie or key), []).append(key)
        return sorted(found.values())

    def zeros(self) -> BlockMatrix:
        """A matrix with a row and a column for each coefficient."""
        self._check_size()
        return BlockMatrix.zeros(self.dense, (self.size - self.dense) // max(self.levels, 1), self.levels, self.pattern)

    def penalty(self, thetas: Mapping[Any, np.ndarray]) -> Penalty:
        """The whole precision matrix."""
        penalty = Penalty(np.zeros(self.size))
        for key, (precision, where) in self.precisions.items():
            precision.add_to(penalty, where, thetas[key])
            if (*key, SHAPE) in thetas:
                self.randoms[key].link(penalty, where, thetas[*key, SHAPE])
        for a, b in (pair for keys in self.ties for pair in combinations(keys, 2)) if self.factors else ():
            if (*a, *b) in thetas:
                pairs = product(*(self.randoms[key].ranges(self.precisions[key][1]) for key in (a, b)))
                penalty.bands += [
                    (rows, columns, value) for (rows, columns), value in zip(pairs, thetas[*a, *b].ravel())
                ]
        return penalty

    @property
    def has_lasso(self) -> bool:
        return any(isinstance(own, Ridge) and own.is_lasso for own, _ in self.precisions.values())

    @cached_property
    def constraints(self) -> dict[Key, np.ndarray]:
        """Each constrained block's inequalities, over the whole vector."""
        found = {}
        for key, (block, _) in self.blocks.items():
            if block.constraints is not None:
                found[key] = np.zeros((len(block.constraints), self.size))
                found[key][:, self.columns[key[0]]] = block.constraints
        return found
