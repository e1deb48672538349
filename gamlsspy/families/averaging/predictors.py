"""Linear predictors that are normal, and nested averages of any function over them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import special, stats

from ..core.base import Family
from ..core.completion import row_count
from ..numerics.gaussian import REMOTE, RULES, Rule, alike, bulk_rule, by_rules, gauss, grids, log_average
from ..numerics.rows import in_blocks, take
from ..ranges import HUGE, TINY
from ..types import Array, Columns, Pair

#: Rows at a time. Each becomes at most a few hundred, at one level of the nested integral.
_BLOCK = 2048
#: Points at a time for the family itself.
_POINTS = 16384
#: Three nodes can step over a sudden change, so they are not tried where a unitless predictor's sd is above this.
_WIDE = 0.5
#: For correlated predictors: the largest rule, and the largest grid, that are tried on all of them at once.
_CORRELATED = {"most": 8, "most_points": 256}
#: Otherwise a later predictor has three nodes if they resolve it. The rest have Gauss's rule of this size, as there are
#: one, two, three or more. These give z-scores to 0.001 from fits of a few hundred rows.
_GENTLE, _OUTER_NODES = 3, (11, 5, 4, 3)


@dataclass(frozen=True)
class NormalPredictor:
    """The linear predictor of one parameter, normal about the parameter's value and truncated to valid values."""

    family: Family
    name: str

    def _ends(self) -> tuple[float, float]:
        """The least and the greatest value that the parameter is given."""
        low, high = self.family.reach(self.name)
        return max(np.nextafter(low, np.inf), TINY if low == 0 else -HUGE), min(np.nextafter(high, -np.inf), HUGE)

    def limits(self, centre: Array, sd: Array) -> Pair:
        """How many standard deviations the predictor can move, down and up."""
        link = self.family.links[self.name].link
        low, high = np.sort(link(np.array(self.family.reach(self.name))))
        if not low < high:  # as for the inverse link on the whole line
            low, high = -np.inf, np.inf
        return np.fmin((low - link(centre)) / sd, 0.0), np.fmax((high - link(centre)) / sd, 0.0)

    def moved(self, centre: Array, shift: Array) -> Array:
        """The parameter after its predictor has moved by ``shift``."""
        link = self.family.links[self.name]
        return np.clip(link.inverse(link.link(centre) + shift), *self._ends())

    def draw(self, rng: np.random.Generator, centre: Array, sd: Array) -> Array:
        """One shift of the predictor for each row."""
        low, high = self.limits(centre, sd)
        u = rng.standard_normal(centre.size)
        if (again := (u < low) | (u > high)).any():
            u[again] = stats.truncnorm.rvs(low[again], high[again], random_state=rng)
        return sd * u

    def quantile(self, centre: Array, sd: Array, p: Array) -> Array:
        """The parameter where its predictor has the probability ``p`` below it."""
        low, high = special.ndtr(self.limits(centre, sd))
        return np.where(sd > 0, self.moved(centre, sd * special.ndtri(low + p * (high - low))), centre)

    def sharpness(self, centre: Array, sd: Array, information: Array) -> Array:
        """The predictor's sd over the response's own spread on that scale; NaN where ``information`` is."""
        link = self.family.links[self.name]
        ratio = 0.5 * np.abs(self.moved(centre, sd) - self.moved(centre, -sd)) * np.sqrt(information)
        return np.where(sd > _WIDE, np.fmax(ratio, _WIDE), ratio) if link.unitless else ratio


def slope_name(follower: str, leader: str) -> str:
    """The column that holds the regression of one predictor's error on that of a later one."""
    return f"slope of {follower} on {leader}"


def shifted(family: Family, columns: Columns, name: str, shift: Array) -> Columns:
    """The parameters that change as one predictor moves by ``shift``: its own, and those correlated with it."""
    slopes = {other: columns.get(slope_name(other, name)) for other in family.parameter_names} | {name: 1.0}
    return {
        other: NormalPredictor(family, other).moved(columns[other], shift * slope)
        for other, slope in slopes.items()
        if slope is not None
    }


@dataclass(frozen=True)
class Integrand:
    """The logs of ``count`` positive functions of some columns, which broadcast."""

    log_f: Callable[[Columns], Sequence[Array]]
    count: int = 1

    def __call__(self, columns: Columns) -> Array:
        result = np.empty((self.count, *np.broadcast(*columns.values()).shape))
        for row, values in zip(result, self.log_f(columns)):
            row[...] = values
        return result


def flat(function: Callable[[Columns], Any]) -> Callable[[Columns], Array]:
    """A function of one-dimensional columns that gives several arrays, as one of columns that broadcast."""

    def call(columns: Columns) -> Array:
        shape = np.broadcast(*columns.values()).shape
        values = function({name: np.full(shape, column).ravel() for name, column in columns.items()})
        return np.reshape(values, (-1, *shape))

    return call


def _bounded(rules: list[Rule]) -> list[Pair]:
    """The nodes and weights for correlated predictors after the first. Those that need over three share a budget."""
    rough = sum(rule.nodes.size > _GENTLE for rule in rules)
    size = _OUTER_NODES[min(rough, len(_OUTER_NODES)) - 1]
    return [gauss(size) if rule.nodes.size > _GENTLE else rule[:2] for rule in rules]


@dataclass(frozen=True)
class Uncertain:
    """Some rows' ``columns``, in which some parameters have normal predictors.

    ``spreads`` gives, for each such parameter, two rows: its predictor's sd and its sharpness. Where predictors are
    correlated, the sd is that given the later ones, and the columns hold the slopes on those.
    """

    family: Family
    columns: Columns
    spreads: Mapping[str, Array]

    def log_averages(self, integrand: Integrand) -> Array:
        """log E f for each function and row."""
        result = self._by_rules(integrand, **_CORRELATED if self._is_correlated else {})[0]
        if (rows := np.flatnonzero(np.isnan(result[0]))).size:
            left = self._take(rows, self.spreads)
            if len(self.spreads) == 1:  # whose rules need not be tried again
                next(iter(left.spreads.values()))[1] = np.inf
            result[:, rows] = left.with_outer_grid(integrand) if self._is_correlated else left.nested(integrand)
        return result

    @property
    def _is_correlated(self) -> bool:
        pairs = combinations(self.family.parameter_names, 2)
        return len(self.spreads) > 1 and any(slope_name(a, b) in self.columns for a, b in pairs)

    def _later_levels(self, integrand: Integrand) -> Array:
        """For each predictor after the first, tried alone: 0 if it is known, 1 if three nodes resolve it, or else 2."""
        later = (self._take(slice(None), [name]) for name in list(self.spreads)[1:])
        return np.minimum([own.rules(integrand, _GENTLE)[0] for own in later], 2)

    def with_outer_grid(self, integrand: Integrand) -> Array:
        """`log_averages` with only the first predictor integrated adaptively, so that the cost is bounded.

        Correlated errors are those of estimates, whose normality is itself approximate, and there may be four or
        five of them. The later ones act gently on a function that the first has smoothed.
        """
        first, *others = self.spreads

        def average(points: Array, log_weights: Array, block: Array) -> Array:
            rows = np.repeat(block, len(log_weights))
            inner = self._take(rows, [first])
            for name, u in zip(others, np.tile(points, len(block))):
                inner.columns.update(shifted(self.family, inner.columns, name, self.spreads[name][0, rows] * u))
            values = inner.log_averages(integrand).reshape(integrand.count, len(block), -1)
            return special.logsumexp(values + log_weights, axis=2).T

        result = np.empty((row_count(self.columns), integrand.count))
        for rules, rows in alike(self._later_levels(integrand)):
            nodes, weights = zip(*_bounded(rules))
            points, log_weights = np.array(list(product(*nodes))).T, np.log(reduce(np.multiply.outer, weights).ravel())
            result[rows] = in_blocks(partial(average, points, log_weights), log_weights.size, rows)
        return result.T

    def rules(self, integrand: Integrand, most: int = RULES[-1].nodes.size) -> Array:
        """For each predictor and row, the position of a rule that resolves the functions; beyond all if none does."""
        found, levels = self._by_rules(integrand, most=most)
        return np.where(np.isnan(found[0]), len(RULES), levels)

    def averages_by(self, function: Callable[[Columns], Array], count: int, levels: Array, logs: bool) -> Array:
        """The averages of a function's `count` values, which may be `logs`, by the same `rules` in every row."""
        result = np.empty((count, size := row_count(self.columns)))
        for rules, rows in grids(levels[:, None].repeat(size, axis=1)):
            values = flat(function)(self._on_grid([rule.nodes for rule in rules], rows))
            weights = reduce(np.multiply.outer, [rule.weights for rule in rules]).ravel()
            values = values.reshape(count, -1, rows.size)
            result[:, rows] = special.logsumexp(values, 1, weights[:, None]) if logs else weights @ values
        return result

    def bulk_rules(self, integrand: Integrand) -> Array:
        """`rules` for `log_mixture`. Correlated predictors are tried one at a time, as in `with_outer_grid`."""
        if not self._is_correlated:
            return self.rules(integrand)
        first = self._take(slice(None), list(self.spreads)[:1])
        return np.vstack([first.rules(integrand), self._later_levels(integrand)])

    def log_mixture(self, log_f: Callable[[Columns], Array], y: Array, levels: Array) -> Array:
        """log E f at a matrix of points ``y``, one row for each of ours, by these `bulk_rules` and with no check.

        It is a finite mixture, so it is smooth in y, but it is not accurate relative to a far tail.
        """

        def mixture(nodes: list[Array], weights: Array, rows: Array) -> Array:
            columns = self._at(nodes, rows)
            points = np.ascontiguousarray(y[rows].T).reshape(-1, *(1,) * len(nodes), rows.size)
            values = np.fmax(np.exp(log_f(columns | {"y": points})), 0.0)
            values = np.broadcast_to(values, np.broadcast(points, *columns.values()).shape)
            return np.einsum("k,ykr->ry", weights, values.reshape(y.shape[1], -1, rows.size))

        result = np.empty(y.shape)
        for rules, rows in alike(levels):
            later = _bounded(rules[1:]) if self._is_correlated else [rule[:2] for rule in rules[1:]]
            nodes, weights = bulk_rule([rules[0][:2], *later])
            result[rows] = in_blocks(partial(mixture, nodes, weights), y.shape[1] * weights.size, rows)
        return np.log(result)

    def _take(self, rows: Array, names: Iterable[str]) -> "Uncertain":
        spreads = {name: self.spreads[name][:, rows] for name in names}
        return Uncertain(self.family, take(self.columns, rows), spreads)

    def _on_grid(self, nodes: list[Array], rows: Array) -> Columns:
        """The columns of some rows, which broadcast to (*nodes, rows)."""
        return self._at(np.ix_(*nodes), rows)

    def _at(self, nodes: Sequence[Array], rows: Array) -> Columns:
        """The same, from nodes that broadcast against each other."""
        columns = take(self.columns, rows)
        for u, (name, (sd, _)) in zip(nodes, self.spreads.items()):
            if u.size > 1:
                columns |= shifted(self.family, columns, name, u[..., None] * sd[rows])
        return columns

    def _by_rules(self, integrand: Integrand, **limit: int) -> Pair:
        def log_f(nodes: list[Array], rows: Array) -> Array:
            return integrand(self._on_grid(nodes, rows)).reshape(-1, *map(len, nodes), rows.size)

        sharpness = []
        for name, (sd, guess) in self.spreads.items():
            low, high = NormalPredictor(self.family, name).limits(self.columns[name], sd)
            sharpness.append(np.where(sd > 0, np.where((low < -REMOTE) & (high > REMOTE), guess, np.inf), -1.0))
        return by_rules(log_f, integrand.count, np.array(sharpness), **limit)

    def nested(self, integrand: Integrand) -> Array:
        """`log_averages`, one predictor at a time, for rows that no one grid suits.

        The first parameter is integrated innermost. It is usually the sharpest, and the others then see a smooth
        function.
        """
        size = row_count(self.columns)
        result = np.empty((integrand.count, size))
        if not self.spreads:
            for begin in range(0, size, _POINTS):
                result[:, begin : begin + _POINTS] = integrand(take(self.columns, slice(begin, begin + _POINTS)))
            return result
        *others, name = self.spreads
        predictor, centre, (sd, sharpness) = NormalPredictor(self.family, name), self.columns[name], self.spreads[name]

        def average(block: Array) -> Array:
            def at_nodes(u: Array, some: Array) -> Array:
                rows = block[some]
                inner = self._take(np.repeat(rows, u.shape[1]), others)
                inner.columns.update(shifted(self.family, inner.columns, name, (sd[rows, None] * u).ravel()))
                return inner.nested(integrand).reshape(-1, *u.shape)

            limits = predictor.limits(centre[block], sd[block])
            return log_average(at_nodes, integrand.count, *limits, sharpness[block])

        certain, uncertain = np.flatnonzero(sd == 0), np.flatnonzero(sd > 0)
        if certain.size:
            result[:, certain] = self._take(certain, others).nested(integrand)
        for begin in range(0, uncertain.size, _BLOCK):
            block = uncertain[begin : begin + _BLOCK]
            result[:, block] = average(block)
        return result
