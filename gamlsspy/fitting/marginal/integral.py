"""The marginal log-likelihood at given fixed coefficients and precisions, and its exact gradient."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ...design import Coded, Key, Part, Thetas
from ...likelihood import Curvature
from ...likelihood.third import slope_program
from ...linalg import SelectedInverse, symmetric_root
from .effects import Curved, EffectsProblem, Mode, Pair, RowValues
from .quadrature import Quadrature

#: An array of this many entries stays in the processor's cache.
_CACHED_ENTRIES = 400_000


@dataclass(frozen=True)
class Restriction:
    """Asks for REML: the fixed coefficients of this `parameter` are integrated out too, under this diagonal penalty."""

    parameter: int
    penalty: np.ndarray


class Integral:
    """With u the most likely effects, H their information and S their precision, Laplace's approximation is

        l(beta, u) - u'Su / 2 + log|S| / 2 - log|H + S| / 2.

    Quadrature replaces the first two terms by the log of their average over nodes. The gradient has three parts:

    1. Each row's score, at the mode or averaged over the nodes.
    2. The change in log|H + S| through each row's curvature: the row's leverage times a third derivative.
    3. The change in that, and in the nodes' centre, as the mode follows the coefficients.

    Attributes
    ----------
    loglik : float
    gradient, row_scores
        In the fixed coefficients; and each row's weighted part in it, by predictor.
    covariance_gradients : dict
        In each random term's covariance matrix.
    """

    def __init__(
        self,
        problem: EffectsProblem,
        rule: Quadrature | None,
        mode: Mode,
        thetas: Thetas,
        restriction: Restriction | None = None,
    ) -> None:
        self.problem, self.rule, self.mode, self.thetas = problem, rule, mode, thetas
        layout, likelihood = problem.layout, problem.likelihood
        self.penalty = layout.penalty(thetas)
        self.values = problem.row_values(mode.etas, likelihood.free, problem.curvature)
        widths = self._values(problem.width)
        curved: Curved | None = mode.curved
        if rule or widths is not self.values:
            curved = problem.curved(widths.curvatures, self.penalty, clip=rule is not None)
        if curved is None or np.isinf(self.values.loglik + widths.loglik):
            self.loglik = -np.inf
            return
        self.curved, self.places = curved, {key: layout.places([key]) for key in layout.precisions}
        priors = sum(len(places) * np.linalg.slogdet(thetas[key])[1] for key, places in self.places.items())
        self.loglik = (priors - curved.factor.logdet()) / 2
        scores, residual, squares, spread = self._by_quadrature(rule) if rule else self._by_laplace()

        leverages = {pair: _leverage(layout.parts[pair[0]], layout.parts[pair[1]], spread) for pair in curved.rows}
        spreads = {key: spread.among(places).sum(axis=0) for key, places in self.places.items()}
        if restriction:
            self._restrict(restriction, leverages, spreads)
        bends = self._through_curvatures(leverages)
        self._drift = drift = mode.curved.factor.solve(residual + problem.gather(bends))
        self.loglik += float(drift @ mode.residual)  # what the last, untaken step to the mode would add
        self.row_scores = {k: scores[k] + bends[k] for k in scores}
        self.gradient = self._fixed_gradient(self.row_scores, drift)
        self.covariance_gradients = {}
        for key, places in self.places.items():
            moved, theta = drift[places].T @ mode.effects[places], thetas[key]
            second = squares[key] + spreads[key] + moved + moved.T
            self.covariance_gradients[key] = (theta @ second @ theta - len(places) * theta) / 2

    def _values(self, curvature: Curvature) -> RowValues:
        """Each row's scores and curvatures at the mode."""
        same = curvature == self.problem.curvature
        return self.values if same else self.problem.row_values(self.mode.etas, self.problem.likelihood.free, curvature)

    def _by_laplace(self) -> tuple[dict[int, np.ndarray], np.ndarray, dict[Key, np.ndarray], SelectedInverse]:
        effects = self.mode.effects
        self.loglik += self.mode.loglik - self.penalty.times(effects) @ effects / 2
        squares = {key: effects[places].T @ effects[places] for key, places in self.places.items()}
        return self.values.scores, self.mode.residual, squares, self.inverse

    def _by_quadrature(
        self, rule: Quadrature
    ) -> tuple[dict[int, np.ndarray], np.ndarray, dict[Key, Any], SelectedInverse]:
        posterior = rule.integrate(self.mode, *self._nodes)
        self.loglik += posterior.log_integral
        own = {key: places[0] // len(places) for key, places in self.places.items()}
        squares = {key: posterior.squares[np.ix_(effects, effects)] for key, effects in own.items()}
        spread = SelectedInverse(np.zeros((0, 0)), np.zeros((rule.places.size, 0)), posterior.spread)
        return posterior.scores, posterior.residual, squares, spread

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """What places the quadrature's nodes: each level's scale, and the precision of one level's effects."""
        assert self.rule is not None
        information = self.curved.matrix.plus(self.penalty).among(self.rule.places)
        return self.rule.roots(information), block_diag(*(self.thetas[key] for key in self.problem.layout.factors[0]))

    @cached_property
    def inverse(self) -> SelectedInverse:
        """The covariance of the effects, by Laplace's approximation."""
        return self.curved.factor.inverse()

    def _restrict(self, restriction: Restriction, leverages: dict[Pair, Any], spreads: dict[Key, np.ndarray]) -> None:
        """Add -log|B| / 2, with B the information on one parameter's coefficients once the effects are solved for."""
        problem, k = self.problem, restriction.parameter
        where = problem.likelihood.layout.columns[k]
        own, between = problem.with_fixed(self.curved.rows, only=k)
        following = self.curved.factor.solve(between)
        information = (own - between.T @ following + np.diag(restriction.penalty))[where, where]
        sign, logdet = np.linalg.slogdet(information)
        self.loglik -= logdet / 2 if sign > 0 else np.inf
        covariance = np.linalg.inv(information) if sign > 0 else information
        root = symmetric_root(covariance).T  # a row's leverage is the squared length of its net columns times this
        falls = {m: [(following[p.where, where] @ root.T).T for p in problem.layout.parts[m]] for m in problem.random}
        step = max(_CACHED_ENTRIES // len(root), 1)
        for rows in (slice(start, start + step) for start in range(0, problem.count, step)):
            net = {
                m: sum(part.columns.times(fall, rows) for part, fall in zip(problem.layout.parts[m], own))
                for m, own in falls.items()
            }
            for columns, span, _ in problem.fixed_parts[k]:
                net[k] -= columns.times(root[:, span.start - where.start : span.stop - where.start], rows)
            for (a, b), leverage in leverages.items():
                leverage[rows] += np.einsum("pn,pn->n", net[a], net[b])
        for key, places in self.places.items():
            loadings = following[places][:, :, where]
            spreads[key] += np.einsum("lap,lbp->ab", loadings @ covariance, loadings)

    def _through_curvatures(self, leverages: dict[Pair, np.ndarray]) -> dict[int, np.ndarray]:
        """The slope of -log|H + S| / 2 in each row's predictors."""
        problem, likelihood = self.problem, self.problem.likelihood
        for (k, m), leverage in leverages.items():
            leverage *= likelihood.observations.row_weights * (-0.5 if k == m else -1.0)
            if self.curved.clipped:
                leverage *= self.curved.rows[k, m] > 0
        bends = np.zeros((len(likelihood.free), problem.count))
        program = slope_program(
            likelihood.derivatives, problem.width, tuple(leverages), likelihood.free, likelihood.scalar
        )
        for rows, outputs in problem.run(program, self.mode.etas):
            slopes = iter(outputs[1:])
            for leverage in leverages.values():
                for bend, slope in zip(bends, slopes):
                    bend[rows] += leverage[rows] * slope
        return dict(zip(likelihood.free, np.nan_to_num(bends, copy=False, posinf=0.0, neginf=0.0)))

    def _fixed_gradient(self, scores: dict[int, np.ndarray], drift: np.ndarray) -> np.ndarray:
        shifts, gradient = self.problem.spread(drift), np.zeros(self.problem.fixed)
        for pair, weight in self.values.curvatures.items():
            for k, m in {pair, pair[::-1]}:
                if m in shifts:
                    scores[k] -= weight * shifts[m]
        for k, parts in self.problem.fixed_parts.items():
            for part in parts:
                gradient[part.where] = part.columns.transposed_times(scores[k])
        return gradient

    @cached_property
    def profiled(self) -> tuple[np.ndarray, np.ndarray]:
        """The joint information on the fixed coefficients with the effects solved for, and how far those then fall."""
        observed = self._values("observed")
        own, between = self.problem.with_fixed(observed.curvatures)
        same = observed is self.values
        curved = self.mode.curved if same else self.problem.curved(observed.curvatures, self.penalty)
        following = (curved or self.curved).factor.solve(between)
        return own - between.T @ following, following

    def moments(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean of the effects given the data; and each level's covariance, if quadrature gives it."""
        return self.rule.moments(self.mode, *self._nodes) if self.rule else (self.mode.effects + self._drift, None)

    def fixed_information(self) -> np.ndarray:
        """The information on the fixed coefficients. For Laplace's approximation it omits the bend of log|H + S|."""
        information, following = self.profiled
        return self.rule.information(self.mode, *self._nodes, self.penalty, following) if self.rule else information


def _leverage(left: list[Part], right: list[Part], inverse: SelectedInverse) -> np.ndarray:
    """Each row's z'Cz between the effects of two parameters."""
    total: Any = 0.0
    for pair in ((a, b) for a in left for b in right):
        a, b = sorted(pair, key=lambda part: -part.where.start)
        assert isinstance(a.columns, Coded) and isinstance(b.columns, Coded)
        if a.factor == b.factor:
            entries = inverse.between(a.where, b.where)[a.columns.codes]
        else:
            entries = inverse.at(a.where, b.where, a.columns.codes, b.columns.codes)
        total = total + a.columns.scaled(b.columns.scaled(entries))
    return total
