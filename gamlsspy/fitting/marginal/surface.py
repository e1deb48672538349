"""The marginal likelihood, presented as a likelihood that the ordinary Newton steps can climb."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...design import Block, Dense, LinearPredictor
from ...likelihood import Curvature, Likelihood, Point
from ...linalg import BlockMatrix, Penalty, inverses
from .. import tolerances as tol
from .curvature import closed_form, expected_information, level_information
from .effects import MANY_EFFECTS, EffectsProblem
from .integral import Integral, Restriction
from .peak import Peak
from .quadrature import GOOD_ENOUGH, Quadrature, quadrature_for
from .variances import VarianceParameters

#: Over this distance on a log scale, the share of information that factors take from each other changes by under 2%.
_SAME_SHARES = 0.03
#: A step of this length changes the information by a few percent, so a Newton step misses a thousandth of its gain.
_SHORT_STEP = 0.03


class MarginalPoint(Point):
    """A point whose second derivatives are worked out only if a step is taken from it."""

    #: An earlier point so near that its closed form served for the step from this one.
    lender: MarginalPoint | None = None
    #: If this point is extrapolated, the one at which its `integral` was taken.
    source: MarginalPoint | None = None

    def __init__(self, surface: MarginalSurface, coefs: np.ndarray, integral: Integral | None) -> None:
        self.surface, self.coefs, self.layout = surface, coefs, surface.layout
        self.deviance, self.gradient = np.inf, np.zeros(len(coefs))
        self.spread, self.pearson = np.ones(len(surface.predictors)), np.zeros(len(surface.predictors))
        if integral is None or not np.isfinite(integral.loglik):
            return
        self.integral, weights = integral, surface.observations.row_weights
        variances = surface.variances.gradient(coefs[surface.problem.fixed :], integral.covariance_gradients)
        self.gradient = np.append(integral.gradient, variances)
        self.deviance = -2 * integral.loglik if np.isfinite(self.gradient.sum()) else np.inf
        for k, score in integral.peak.values.scores.items():
            self.spread[k] = score @ (score if surface.observations.weights is None else score / weights)
        for (k, _), theta in integral.peak.thetas.items():  # effects widen the response, and with it the unit of a step
            self.spread[k] = 1 / (1 / self.spread[k] + inverses(theta).trace() / surface.observations.total_weight)

    @cached_property
    def known(self) -> np.ndarray:
        """The part of the information that has a closed form."""
        return self.surface.known_at(self)

    @cached_property
    def information(self) -> np.ndarray:
        return self.surface.information_at(self)

    def effects_at(self, coefs: np.ndarray, penalty: Penalty) -> np.ndarray:
        """A forecast of the most likely effects at other coefficients, which give them this penalty."""
        peak, mode = self.integral.peak, self.integral.mode
        following = (self.lender or self).integral.peak.solved.following
        effects = mode.effects - following @ (coefs - (self.source or self).coefs)[: following.shape[1]]
        # A precision that changes much would need the factor at the new one.
        shift = mode.curved.factor.solve(peak.penalty.times(effects) - penalty.times(effects))
        return effects + shift if np.abs(penalty.diagonal / peak.penalty.diagonal - 1).max() < 0.5 else effects

    def extrapolated(self, step: np.ndarray, drift: float) -> MarginalPoint | None:  # type: ignore[override]
        """None unless the variances barely move, and the step is short enough for an inexact information."""
        source = self.source or self
        is_near = self.surface.is_near(source.coefs, self.coefs + step, distance=tol.GREATEST_DRIFT)
        if not (is_near and step @ self.information @ step < tol.ROUGH_SURFACE):
            return None
        other = copy.copy(self)
        vars(other).update(vars(super().extrapolated(step, drift)), source=source)
        return other

    def with_information(self, information: np.ndarray) -> MarginalPoint:
        """The same point with this as its curvature, from which the next step will be taken."""
        other = copy.copy(self)
        vars(other).pop("hessian", None)
        other.information, self.surface.anchor = information, other
        return other

    @cached_property
    def hessian(self) -> BlockMatrix:  # type: ignore[override]
        return BlockMatrix.of(self.information)

    @cached_property
    def guides(self) -> dict[int, Point]:  # type: ignore[override]
        return {k: self.surface.guide(self, k) for k in self.surface.smoothed}


class MarginalSurface(Likelihood):
    """Its coefficients are the fixed ones and then the `variances`, which stand as one more parameter of the family.

    Gradients are exact. The information starts from the closed form of `curvature`, and what that lacks is learnt from
    the steps themselves. It is measured, by differencing the gradient, at the top and wherever a step surprises it.
    """

    def __init__(self, problem: EffectsProblem, variances: VarianceParameters, effects: np.ndarray) -> None:
        joint = problem.likelihood
        fixed = [replace(p, blocks=[b for j, b in enumerate(p.blocks) if j not in p.randoms]) for p in joint.predictors]
        blank = Dense.of(np.broadcast_to(0.0, (variances.size, problem.count)))
        super().__init__(joint.family, joint.observations, [*fixed, LinearPredictor([Block(blank)])])
        self.roles, self.unitless = [*joint.roles, "shape"], [*joint.unitless, True]
        self.problem, self.variances, self.effects = problem, variances, effects
        self.mass = np.append(joint.mass[: problem.fixed], np.ones(variances.size))
        self.rule = quadrature_for(problem, is_thrifty=True)
        self._is_thrifty = self.rule is not None
        self.restriction: Restriction | None = None
        self.anchor: MarginalPoint | None = None  # the last point from which a step was taken
        self.latest: MarginalPoint | None = None
        self._lacking = np.zeros((self.layout.size, self.layout.size))
        self._measurement: tuple[np.ndarray, np.ndarray] | None = None  # where it was last measured, and its value
        self._traces: tuple[np.ndarray, np.ndarray] | None = None  # the same for the dear part of the closed form

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> MarginalPoint:
        """The marginal deviance and its gradient in all the coefficients."""
        self.latest = point = self._point(coefs, self.anchor, self.rule)
        if self._is_thrifty and np.isfinite(point.deviance) and point.integral.posterior.error > GOOD_ENOUGH:
            self._is_thrifty, rule = False, quadrature_for(self.problem)
            if rule and self.rule and rule.count > self.rule.count:
                self.rule = rule
                self.latest = MarginalPoint(self, coefs, Integral(point.integral.peak, rule, self.restriction))
        return self.latest

    def _point(self, coefs: np.ndarray, near: MarginalPoint | None, rule: Quadrature | None) -> MarginalPoint:
        problem, effects = self.problem, self.effects
        try:
            thetas = self.variances.thetas(coefs[problem.fixed :])
            penalty = problem.layout.penalty(thetas)
            if near is not None:
                # At a correlation of one, a forecast for new covariances is good enough to end the search for the mode,
                # but not for the gradient. So correlated effects follow only the coefficients.
                effects = near.effects_at(coefs, near.integral.peak.penalty if penalty.bands else penalty)
            mode = problem.mode(problem.fixed_etas(coefs), penalty, effects)
            integral = Integral(Peak(problem, mode, thetas, penalty), rule, self.restriction) if mode else None
            return MarginalPoint(self, coefs, integral)
        except np.linalg.LinAlgError:  # variances so extreme that their matrix is singular
            return MarginalPoint(self, coefs, None)

    def restricted(self, point: MarginalPoint, restriction: Restriction) -> MarginalPoint:
        """Turn to the restricted likelihood, whose curvature is about the same, and evaluate it at the same place."""
        self.restriction, point = restriction, point.source or point
        return MarginalPoint(self, point.coefs, point.integral.under(restriction)).with_information(point.information)

    def known_at(self, point: MarginalPoint) -> np.ndarray:
        """The closed form of the information, which is that of Laplace's approximation even under quadrature."""
        integral = point.integral
        if self.rule and np.isfinite((laplace := Integral(integral.peak, None, self.restriction)).loglik):
            integral = laplace
        values = point.coefs[self.problem.fixed :]
        return closed_form(integral, self.variances, values, self._expected(integral, point.coefs))

    def _expected(self, integral: Integral, coefs: np.ndarray) -> np.ndarray:
        """With large factors this is dear, so near where it was last worked out it is only rescaled."""
        moves = self.variances.moves
        if self.problem.layout.dense < MANY_EFFECTS:
            return expected_information(integral, moves)
        sizes = np.sqrt(np.abs(level_information(integral, moves)) + np.finfo(float).tiny)
        if self._traces is None or not self.is_near(self._traces[0], coefs, self._is_pure, _SAME_SHARES):
            self._traces = coefs, expected_information(integral, moves) / sizes / sizes[:, None]
        return self._traces[1] * sizes * sizes[:, None]

    def is_near(
        self, old: np.ndarray, new: np.ndarray, which: Any = None, distance: float = tol.SAME_CURVATURE
    ) -> bool:
        """Whether a curvature still stands in some coefficients; by default the variances. With units it cannot."""
        fixed = self.problem.fixed
        reach = np.append(self._is_pure[:fixed], np.minimum(np.abs(old[fixed:]), 1))
        return bool((np.abs(new - old) < distance * reach)[slice(fixed, None) if which is None else which].all())

    def information_at(self, point: MarginalPoint) -> np.ndarray:
        anchor, self.anchor = self.anchor, point
        if anchor is not None and self.smoothed and self._lends(anchor.lender or anchor, point):
            point.lender = anchor.lender or anchor
        known = (point.lender or point).known
        if anchor is None or not len(self._probed):
            return known
        step, change, guess = point.coefs - anchor.coefs, anchor.gradient - point.gradient, known + self._lacking
        miss = change - (guess + anchor.information) @ step / 2
        scale = 1 / np.sqrt(np.abs(guess.diagonal()) + tol.FLAT)
        if not np.linalg.norm(scale * miss) <= tol.POOR_SECANT * np.linalg.norm(scale * change):
            return self.measured(point)
        if (along := step @ change) > 0:  # the least change that would have foreseen this step
            half = np.outer(miss - (miss @ step) / (2 * along) * change, change) / along
            self._lacking += half + half.T
        return known + self._lacking

    def _lends(self, earlier: MarginalPoint, point: MarginalPoint) -> bool:
        """Whether the information barely differs between them, as after the short steps that smoothing asks for."""
        step = point.coefs - earlier.coefs
        is_short = abs(step @ earlier.information @ step) < _SHORT_STEP**2 * self.observations.total_weight
        return bool(is_short) and self.is_near(earlier.coefs, point.coefs, distance=_SHORT_STEP)

    def confirmed(self, point: MarginalPoint) -> np.ndarray:
        """The information at a point, measured afresh unless it was measured at nearly the same place."""
        point = point.source or point
        if self._measurement and self.rule is None and not self.derivatives.has_cusp:
            coefs, lacking = self._measurement
            if self.is_near(coefs, point.coefs, np.union1d(self._probed, np.flatnonzero(self._is_pure))):
                return lacking + point.known
        return self.measured(point)

    def measured(self, point: MarginalPoint) -> np.ndarray:
        """The information at a point, with what the closed form lacks measured afresh."""
        information, fixed = point.known.copy(), self.problem.fixed
        if self.rule:
            information[:fixed, :fixed] = point.integral.fixed_information()
        probed = self._probed
        sizes = np.append(
            np.abs(information.diagonal())[: self.problem.fixed] + tol.FLAT, np.zeros(self.variances.size)
        )
        steps = np.minimum(tol.PROBE / np.sqrt(sizes), np.where(self._is_pure, tol.LONGEST_PROBE, np.inf))
        steps *= tol.CUSP_PROBE if self.derivatives.has_cusp else 1.0
        columns = information[:, probed]
        for i, j in enumerate(probed):
            for step in (steps[j], -steps[j]):
                moved = self._point(point.coefs + step * (np.arange(len(steps)) == j), point, point.integral.rule)
                if np.isfinite(moved.deviance):
                    columns[:, i] = (point.gradient - moved.gradient) / step
                    break
        information[:, probed], information[probed] = columns, columns.T
        information[np.ix_(probed, probed)] = (columns[probed] + columns[probed].T) / 2
        self._lacking = information - point.known
        self._measurement = point.coefs, self._lacking.copy()
        return information

    @cached_property
    def _is_pure(self) -> np.ndarray:
        """Which coefficients have no units."""
        return self.pure[self.layout.owner]

    @cached_property
    def _probed(self) -> np.ndarray:
        """The coefficients whose information needs differences. With a normal response and one sigma, none does."""
        problem, layout = self.problem, self.layout
        is_variance = np.arange(layout.size) >= problem.fixed
        bent = ~is_variance & (self.rule is None and problem.level_size < tol.LARGE_LEVEL)
        first = np.diff(layout.owner, prepend=-1) > 0
        if problem.is_quadratic:
            bent &= np.array([k not in problem.random for k in range(len(self.roles))])[layout.owner]
            others = [k for k in problem.likelihood.free if k not in problem.random]
            links = list(self.family.links.values())
            if all(
                self.roles[k] == "scale" and links[k].name == "log" and self.predictors[k].intercept for k in others
            ):
                bent &= ~first  # these multiply all the curvatures by a power of the scale, as the closed form has it
                return np.flatnonzero(bent if bent.sum() <= tol.MOST_PROBES else is_variance)
        return np.flatnonzero(is_variance | (bent if bent.sum() <= tol.MOST_PROBES else bent & first))

    def guide(self, point: MarginalPoint, k: int) -> Point:
        """Parameter k's model under RS's weights, with its random effects solved for, for choosing its smoothing."""
        peak = point.integral.peak
        pearson = np.append(peak.pearson, 0.0)
        if k in self.problem.random:
            spent = (1 - peak.shrinkage(k)).sum()
            pearson[k] /= max(1 - spent / self.observations.total_weight, tol.LEAST_RESIDUAL_SHARE)
        hessian, gradient = BlockMatrix.of(peak.guide(k).information), point.gradient[self.layout.columns[k]]
        return Point(point.coefs, self.layout_of((k,)), point.deviance, gradient, hessian, point.spread, pearson)
