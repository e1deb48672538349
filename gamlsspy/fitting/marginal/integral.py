"""The marginal log-likelihood at given fixed coefficients and precisions, and its exact gradient."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ...design import Coded, Key, Part, Thetas
from ...linalg import SelectedInverse, block_diagonal
from ...priors import SHAPE
from .effects import LARGE_LEVEL, Curved
from .peak import Peak, Solved
from .quadrature import Quadrature


@dataclass(frozen=True)
class Restriction:
    """Asks for REML: the fixed coefficients of this `parameter` are integrated out too, under this diagonal penalty."""

    parameter: int
    penalty: np.ndarray


class Integral:
    """With u the most likely effects, H their information and S their precision, Laplace's approximation is

        l(beta, u) - u'Su / 2 + log|S| / 2 - log|H + S| / 2.

    Quadrature replaces the first two terms by the log of their average over nodes in the largest factor's effects.
    The gradient has three parts:

    1. Each row's score, at the mode or averaged over the nodes.
    2. The change in log|H + S| through each row's curvature: the row's leverage times a third derivative.
    3. The change in that, and in the nodes' centre, as the mode follows the coefficients.

    Attributes
    ----------
    loglik : float
    gradient, row_scores
        In the fixed coefficients; and each row's weighted part in it, by predictor.
    covariance_gradients : dict
        In each random term's covariance matrix, and in each kernel's shape.
    residual : ndarray
        The slope in the effects about which the integral is taken.
    spreads : dict
        For each random term, the covariance of a level's effects as the gradient uses it, summed over levels.
    rates : ndarray
        The typical slope of log H in each fixed coefficient of the parameters that have no effects; otherwise 0.
    restricted : tuple or None
        Under REML, in coordinates in which the integrated coefficients have unit covariance: how hard each pulls on the
        effects' prior, and their penalty.
    """

    restricted: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(self, peak: Peak, rule: Quadrature | None, restriction: Restriction | None = None) -> None:
        self.peak, self.problem, self.mode, self.rule = peak, peak.problem, peak.mode, rule
        problem, parts = peak.problem, peak.problem.layout.parts
        widths = peak.with_curvature(problem.width)
        curved: Curved | None = peak.mode.curved
        # A small level can be flat at its mode, which would spread the nodes too far.
        is_clipped = rule is not None and problem.level_size < LARGE_LEVEL
        if is_clipped or widths is not peak.values:
            curved = problem.curved(widths.curvatures, peak.penalty, clip=is_clipped)
        if curved is None or np.isinf(peak.values.loglik + widths.loglik):
            self.loglik = -np.inf
            return
        priors = sum(problem.level_count(key) * np.linalg.slogdet(peak.thetas[key])[1] for key in problem.places)
        priors += sum(own.logdet for own in peak.correlations.values())
        self.curved, self._falls = curved, np.zeros((0, problem.layout.size))
        self._height = (priors - self._logdet()) / 2
        self._squares: dict[Key, np.ndarray]
        self._scores, self.residual, self._squares, spread = self._by_quadrature(rule) if rule else self._by_laplace()
        # A level's integral depends on its own rows alone, so its weight multiplies all that follows from them.
        self._scores = {k: problem.by_row(score) for k, score in self._scores.items()}
        self.residual = problem.by_level(self.residual)
        self._leverages = {(k, m): problem.by_row(leverage(parts[k], parts[m], spread)) for k, m in curved.rows}
        self._spread, self.spreads = spread, {key: self._summed(key, spread) for key in problem.places}
        self.finish(restriction)

    def _summed(self, key: Key, spread: SelectedInverse) -> np.ndarray:
        """The mean of `Peak.products` for errors with this covariance."""
        if own := self.peak.correlations.get(key):
            return np.array([[spread.trace_with(self.problem.ranges[key], own.precision)]])
        return self.problem.by_level(spread.among(self.problem.places[key])).sum(axis=0)

    def _logdet(self) -> float:
        """log|H + S|."""
        problem = self.problem
        if problem.level_weights is None:
            return self.curved.factor.logdet()
        blocks = self.curved.matrix.plus(self.peak.penalty).among(problem.layout.places(problem.layout.factors[0]))
        return float(problem.level_weights @ np.linalg.slogdet(blocks)[1])

    def under(self, restriction: Restriction) -> Integral:
        """The restricted likelihood at the same place."""
        other = copy.copy(self)
        vars(other).pop("rates", None)
        other.finish(restriction)
        return other

    def finish(self, restriction: Restriction | None) -> None:
        """Add any restriction, and differentiate."""
        if restriction:
            self._restrict(restriction)
        problem, mode = self.problem, self.mode
        self._bends = bends = self._through_curvatures()
        self._drift = drift = mode.curved.factor.solve(self.residual + problem.gather(bends))
        self.loglik = self._height + float(drift @ mode.residual)  # what the last, untaken step to the mode would add
        self.row_scores = {k: score + bends[k] for k, score in self._scores.items()}
        self.gradient = self._fixed_gradient(self.row_scores, drift)
        self.covariance_gradients: Thetas = {(*key, SHAPE): self._shape_gradient(key) for key in self.peak.correlations}
        for key in problem.places:
            moved, theta = self.peak.products(key, drift, mode.effects), self.peak.thetas[key]
            second = self._squares[key] + self.spreads[key] + moved + moved.T
            self.covariance_gradients[key] = (theta @ second @ theta - problem.level_count(key) * theta) / 2

    def _shape_gradient(self, key: Key) -> np.ndarray:
        """With the precision theta Q, a change dQ moves the log-likelihood by (d log|Q| - theta E[u' dQ u]) / 2."""
        where, found = self.problem.ranges[key], []
        effects, falls = self.mode.effects[where], self._falls[:, where]
        for slope, of_logdet in self.peak.correlations[key].slopes:
            mean = slope.times(effects) @ (effects + 2 * self._drift[where]) + self._spread.trace_with(where, slope)
            mean += np.vdot(slope.times(falls), falls) if len(falls) else 0.0
            found.append((of_logdet - self.peak.thetas[key].item() * mean) / 2)
        return np.array(found)

    def _by_laplace(self) -> tuple[dict[int, np.ndarray], np.ndarray, dict[Key, np.ndarray], SelectedInverse]:
        problem, effects, loglik = self.problem, self.mode.effects, self.peak.values.loglik
        if problem.level_weights is not None:
            rows = problem.outputs(problem.likelihood.program((), "none"), self.mode.etas)[0]
            loglik = float(problem.by_row(problem.on_rows(rows)).sum())
        weighted = problem.by_level(effects)
        self._height += loglik - self.peak.penalty.times(effects) @ weighted / 2
        squares = {key: self.peak.products(key, effects, weighted) for key in problem.places}
        return self.peak.values.scores, self.mode.residual, squares, self.curved.factor.inverse()

    def _by_quadrature(
        self, rule: Quadrature
    ) -> tuple[dict[int, np.ndarray], np.ndarray, dict[Key, Any], SelectedInverse]:
        self.posterior = posterior = rule.integrate(self.mode, *self._nodes)
        problem, is_other = self.problem, np.arange(self.problem.layout.size) < self.problem.layout.dense
        others, residual = self.mode.effects * is_other, posterior.residual
        if is_other.any():
            residual = np.where(is_other, problem.gather(posterior.scores) - self.peak.penalty.times(others), residual)
        self._height += posterior.log_integral - self.peak.penalty.times(others) @ others / 2
        moments = problem.by_level(posterior.covariances).sum(axis=0) + posterior.means.T @ problem.by_level(
            posterior.means
        )
        squares = {key: self.peak.products(key, others, others) for key in problem.places}
        squares |= {key: moments[own, own] for key, own in problem.last_effects.items()}
        return posterior.scores, residual, squares, replace(self.curved.factor.inverse(), within=posterior.spread)

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """What places the quadrature's nodes: each level's scale, and the precision of one level's effects."""
        assert self.rule is not None
        information = self.curved.matrix.plus(self.peak.penalty).among(self.rule.places)
        return self.rule.roots(information), block_diagonal(self.peak.thetas[key] for key in self.problem.last_effects)

    def _restrict(self, restriction: Restriction) -> None:
        """Add -log|B| / 2, with B the information on one parameter's coefficients once the effects are solved for."""
        problem, k = self.problem, restriction.parameter
        where = problem.likelihood.layout.columns[k]
        if self.curved is self.mode.curved and not self.curved.clipped:
            solved = self.peak.solved.part(where)
        else:
            solved = Solved.of(problem, self.curved, *problem.with_fixed_by_level(self.curved.rows, only=k)).part(where)
        information = solved.information + np.diag(restriction.penalty[where])
        lower, failed = lapack.dpotrf(information, lower=True)
        if failed:
            self._height = -np.inf
            return
        self._height -= np.log(lower.diagonal()).sum()
        # A row's leverage is the squared length of this times its net columns.
        root = lapack.dtrtri(lower, lower=True)[0]
        falls = root @ solved.following.T
        leverages = {pair: np.zeros(problem.count) for pair in self._leverages}
        for rows in problem.likelihood.row_blocks:
            net = {
                m: sum(part.columns.times(falls[:, part.where], rows) for part in parts)
                for m, parts in problem.layout.parts.items()
            }
            for columns, span, _ in problem.fixed_parts[k]:
                net[k] -= columns.times(root[:, span.start - where.start : span.stop - where.start], rows)
            for (a, b), own in leverages.items():
                own[rows] += np.einsum("pn,pn->n", net[a], net[b])
        self._leverages = {pair: own + problem.by_row(leverages[pair]) for pair, own in self._leverages.items()}
        self._falls = falls = problem.by_level(falls.T, 0.5).T
        self.spreads = {key: own + self.peak.products(key, falls, falls) for key, own in self.spreads.items()}
        self.restricted = self.peak.penalty.times(falls), (root * restriction.penalty[where]) @ root.T

    def _through_curvatures(self) -> dict[int, np.ndarray]:
        """The slope of -log|H + S| / 2 in each row's predictors."""
        problem = self.problem
        bends = np.zeros((len(problem.likelihood.free), problem.count))
        for (k, m), own in self._leverages.items():
            own = problem.on_rows(own * (-0.5 if k == m else -1.0))
            if self.curved.clipped:
                own *= self.curved.rows[k, m] > 0
            for bend, slope in zip(bends, self.peak.slopes[k, m].values()):
                bend += own * slope
        if not np.isfinite(bends.sum()):
            bends[~np.isfinite(bends)] = 0.0
        return dict(zip(problem.likelihood.free, bends))

    @cached_property
    def rates(self) -> np.ndarray:
        problem, rates = self.problem, np.zeros(self.problem.fixed)
        total = -sum(own @ self.curved.rows[k, m] / (1 + (k == m)) for (k, m), own in self._leverages.items())
        for k in problem.fixed_parts.keys() - problem.random if total < 0 else ():
            for part in problem.fixed_parts[k]:
                rates[part.where] = part.columns.transposed_times(self._bends[k]) / total
        return rates

    def _fixed_gradient(self, scores: dict[int, np.ndarray], drift: np.ndarray) -> np.ndarray:
        shifts, gradient = self.problem.spread(drift), np.zeros(self.problem.fixed)
        for pair, weight in self.peak.values.curvatures.items():
            for k, m in {pair, pair[::-1]}:
                if m in shifts:
                    scores[k] -= weight * shifts[m]
        for k, parts in self.problem.fixed_parts.items():
            for part in parts:
                gradient[part.where] = part.columns.transposed_times(scores[k])
        return gradient

    def moments(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The mean of the effects given the data; and that covariance of each level that quadrature gives."""
        if self.rule is None:
            return self.mode.effects + self.problem.by_level(self._drift, -1), None
        return np.append(
            self.mode.effects[: self.problem.layout.dense], self.posterior.means.T
        ), self.posterior.covariances

    def fixed_information(self) -> np.ndarray:
        """The information on the fixed coefficients under quadrature."""
        assert self.rule is not None
        return self.rule.information(self.mode, *self._nodes, self.peak.penalty, self.peak.solved.following)


def leverage(left: list[Part], right: list[Part], inverse: SelectedInverse) -> np.ndarray:
    """Each row's z'Cz between the effects of two parameters."""
    total: Any = 0.0
    for pair in combinations_with_replacement(left, 2) if left is right else product(left, right):
        a, b = sorted(pair, key=lambda part: -part.where.start)
        assert isinstance(a.columns, Coded) and isinstance(b.columns, Coded)
        if a.factor == b.factor:
            entries = inverse.between(a.where, b.where)[a.columns.codes]
        else:
            entries = inverse.at(a.where, b.where, a.columns.codes, b.columns.codes)
        entries = a.columns.scaled(b.columns.scaled(entries))
        total = total + (2 * entries if left is right and a is not b else entries)
    return total
