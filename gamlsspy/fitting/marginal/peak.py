"""What one pass over the rows says at the mode of the effects, and the fixed coefficients' information there."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...autodiff import differentiate
from ...design import Key, Thetas
from ...likelihood import Curvature, RowProgram
from ...likelihood.derivatives import Derivatives
from ...linalg import Penalty
from ...priors import SHAPE
from .. import tolerances as tol
from .effects import Curved, EffectsProblem, Mode, Pair, RowValues


@dataclass
class Solved:
    """An information matrix with the effects solved for.

    `between` joins the effects to some fixed coefficients, and `following` is how far the effects fall as those rise.
    `information` is what is then left on those coefficients. `curved` is None if there are no effects.
    """

    curved: Curved | None
    between: np.ndarray
    following: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, problem: EffectsProblem, curved: Curved | None, own: np.ndarray, between: np.ndarray) -> Solved:
        following = curved.factor.solve(between) if curved else between
        return cls(curved, between, following, own - between.T @ problem.by_level(following))

    def part(self, where: slice) -> Solved:
        """The same for some of the fixed coefficients, were the others known."""
        return Solved(self.curved, self.between[:, where], self.following[:, where], self.information[where, where])


class Peak:
    """The joint likelihood at the most likely effects.

    Attributes
    ----------
    values : RowValues
        For all the parameters.
    slopes : dict
        For each pair of parameters with effects, the slope of each row's unweighted curvature in each free predictor.
    correlations : dict
        Those between the levels of each term in time or space.
    """

    def __init__(
        self, problem: EffectsProblem, mode: Mode, thetas: Thetas, penalty: Penalty, values: RowValues | None = None
    ) -> None:
        """Given `values` have curvatures that count as constant."""
        self.problem, self.mode, self.thetas, self.penalty = problem, mode, thetas, penalty
        self._guides: dict[int, Solved] = {}
        self.correlations = {
            key: own.kernel.at(thetas[*key, SHAPE]) for key, own in problem.priors.items() if own.kernel
        }
        if values:
            self.values = values
            self.slopes: dict[Pair, dict[int, Any]] = {pair: {} for pair in mode.curved.rows}
            return
        likelihood = problem.likelihood
        free, kinds = likelihood.free, (problem.curvature, problem.width)
        program, pairs = _program(likelihood.derivatives, kinds, free, problem.random, likelihood.scalar)
        outputs = problem.outputs(program, mode.etas)
        self.values = problem.weighted(program, free, outputs)
        rest = iter(outputs[1 + len(free) + len(program.pairs) :])
        self.slopes = {pair: {m: next(rest) for m in free} for pair in pairs}

    def products(self, key: Key, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The sum over a term's levels of l r', or l'Qr if they have the inverse correlation Q. Any rows add up."""
        places = self.problem.places[key]
        left, right = (own[..., places].reshape(-1, places.shape[1]) for own in (left, right))
        if key in self.correlations:
            right = self.correlations[key].precision.times(right.reshape(-1, len(places))).reshape(-1, 1)
        return left.T @ right

    def with_curvature(self, curvature: Curvature) -> RowValues:
        """The `values`, with another kind of curvature."""
        same = curvature == self.problem.curvature
        return self.values if same else self.problem.row_values(self.mode.etas, self.problem.likelihood.free, curvature)

    @cached_property
    def solved(self) -> Solved:
        """For the observed information on all the coefficients."""
        observed = self.with_curvature("observed")
        other = None if observed is self.values else self.problem.curved(observed.curvatures, self.penalty)
        return Solved.of(
            self.problem, other or self.mode.curved, *self.problem.with_fixed_by_level(observed.curvatures)
        )

    def guide(self, k: int) -> Solved:
        """For RS's weights on the coefficients and effects of one penalised parameter."""
        if k not in self._guides:
            self._guides[k] = self._guide(k, self.problem.row_values(self.mode.etas, (k,), "scoring").curvatures[k, k])
        return self._guides[k]

    def _guide(self, k: int, weight: np.ndarray) -> Solved:
        problem, where = self.problem, self.problem.likelihood.layout.columns[k]
        is_alone = problem.random == (k,) and problem.curvature == "observed" and not self.mode.curved.clipped
        if is_alone and (np.abs(weight - self.values.curvatures[k, k]) <= tol.TIGHT * weight).all():
            return self.solved.part(where)  # under a canonical link, RS's weights are the observed ones
        own, between = problem.with_fixed_by_level({(k, k): weight}, only=k)
        curved = None
        if k in problem.random:
            layout = problem.layout_of(k)
            curved = problem.curved({(k, k): weight}, layout.penalty(problem.by_block(self.thetas)), layout=layout)
        return Solved.of(problem, curved, own[where, where], between[(problem.layout.owner == k) & bool(curved), where])

    def shrinkage(self, k: int, covariance: np.ndarray | None = None) -> np.ndarray:
        """The share of each of parameter k's effects that the prior takes, under RS's weights.

        Its fixed coefficients count as known, unless their `covariance` is given.
        """
        guide = self.guide(k)
        if guide.curved is None:
            return np.ones(np.count_nonzero(self.problem.layout.owner == k))
        penalty = self.problem.layout_of(k).penalty(self.problem.by_block(self.thetas))
        shares = guide.curved.factor.inverse().shrinkage(penalty)
        if covariance is None:
            return shares
        return shares + np.einsum("pe,ep->e", penalty.times(guide.following.T), guide.following @ covariance)


@lru_cache(maxsize=256)
def _slopes(derivatives: Derivatives, kind: Curvature) -> dict[Pair, list[object]]:
    """The slope of each curvature in each predictor. Built all at once, so rounding never depends on order."""
    return {
        pair: [differentiate(curvature, eta) for eta in derivatives.etas]
        for pair, curvature in derivatives.curvatures[kind].items()
    }


@lru_cache(maxsize=256)
def _program(
    derivatives: Derivatives,
    kinds: tuple[Curvature, Curvature],
    free: tuple[int, ...],
    random: tuple[int, ...],
    scalar: tuple[bool, ...],
) -> tuple[RowProgram, list[Pair]]:
    """The usual outputs for the first kind of curvature, and then the second's slopes; and which pairs have those."""
    curvatures, slopes = derivatives.curvatures[kinds[0]], _slopes(derivatives, kinds[1])
    pairs, sloped = [p for p in curvatures if set(p) <= set(free)], [p for p in slopes if set(p) <= set(random)]
    outputs = [derivatives.loglik, *(derivatives.scores[k] for k in free), *(curvatures[pair] for pair in pairs)]
    outputs += [slopes[pair][m] for pair in sloped for m in free]
    return derivatives.staged(outputs, scalar, False, pairs, []), sloped
