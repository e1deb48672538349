"""The marginal likelihood, presented as a likelihood that the ordinary Newton steps can climb."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...design import Block, Dense, LinearPredictor
from ...likelihood import Curvature, Likelihood, Point
from ...linalg import BlockMatrix, factorise
from .. import tolerances as tol
from .effects import EffectsProblem
from .integral import Integral, Restriction
from .quadrature import level_size, quadrature_for
from .variances import VarianceParameters


class MarginalPoint(Point):
    """A point whose second derivatives are worked out only if a step is taken from it."""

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
        for k, score in integral.values.scores.items():
            self.spread[k] = score @ (score / weights)
        for (k, _), theta in integral.thetas.items():  # effects widen the response, and with it the unit of a step
            self.spread[k] = 1 / (1 / self.spread[k] + np.linalg.inv(theta).trace() / weights.sum())

    @cached_property
    def information(self) -> np.ndarray:
        return self.surface.information_at(self)

    def with_information(self, information: np.ndarray) -> MarginalPoint:
        """The same point with this as its curvature, from which the next step will be taken."""
        other = copy.copy(self)
        vars(other).pop("hessian", None)
        other.information, self.surface.anchor = information, other
        return other

    @cached_property
    def hessian(self) -> BlockMatrix:  # type: ignore[override]
        return self.layout.zeros().plus_leading(self.information)

    @cached_property
    def guides(self) -> dict[int, Point]:  # type: ignore[override]
        return {k: self.surface.guide(self, k) for k in self.surface.smoothed}


class MarginalSurface(Likelihood):
    """Its coefficients are the fixed ones and then the `variances`, which stand as one more parameter of the family.

    Gradients are exact. The information starts from that of the joint likelihood, which is cheap and nearly right
    for the fixed coefficients. What it lacks is measured by differencing the gradient, and then kept up to date
    from the steps themselves for as long as it predicts them well.
    """

    def __init__(self, problem: EffectsProblem, variances: VarianceParameters, effects: np.ndarray) -> None:
        joint = problem.likelihood
        fixed = [replace(p, blocks=[b for j, b in enumerate(p.blocks) if j not in p.randoms]) for p in joint.predictors]
        blank = Dense.of(np.broadcast_to(0.0, (variances.size, problem.count)))
        super().__init__(joint.family, joint.observations, [*fixed, LinearPredictor([Block(blank)])])
        self.roles, self.unitless = [*joint.roles, "shape"], [*joint.unitless, True]
        self.problem, self.variances, self.effects = problem, variances, effects
        self.mass = np.append(joint.mass[: problem.fixed], np.ones(variances.size))
        self.rule = quadrature_for(problem)
        self.restriction: Restriction | None = None
        self.anchor: MarginalPoint | None = None  # the last point from which a step was taken
        self.latest: MarginalPoint | None = None
        self._lacking = np.zeros((self.layout.size, self.layout.size))
        self._measurement: tuple[np.ndarray, np.ndarray] | None = None  # where it was last measured, and its value

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> MarginalPoint:
        """The marginal deviance and its gradient in all the coefficients."""
        self.latest = self._point(coefs, self.anchor)
        return self.latest

    def _point(self, coefs: np.ndarray, near: MarginalPoint | None) -> MarginalPoint:
        problem, effects = self.problem, self.effects
        if near is not None:
            effects = near.integral.mode.effects - near.integral.profiled[1] @ (coefs - near.coefs)[: problem.fixed]
        try:
            thetas = self.variances.thetas(coefs[problem.fixed :])
            mode = problem.mode(problem.fixed_etas(coefs), problem.layout.penalty(thetas), effects)
            integral = Integral(problem, self.rule, mode, thetas, self.restriction) if mode else None
            return MarginalPoint(self, coefs, integral)
        except np.linalg.LinAlgError:  # variances so extreme that their matrix is singular
            return MarginalPoint(self, coefs, None)

    def restricted(self, point: MarginalPoint, restriction: Restriction) -> MarginalPoint:
        """Turn to the restricted likelihood, whose curvature is about the same, and evaluate it at the same place."""
        self.restriction, old = restriction, point.integral
        integral = Integral(self.problem, self.rule, old.mode, old.thetas, restriction)
        return MarginalPoint(self, point.coefs, integral).with_information(point.information)

    def _known(self, point: MarginalPoint) -> np.ndarray:
        """The part of the information that the joint likelihood gives. It has none on the variances."""
        return np.pad(point.integral.profiled[0], (0, self.variances.size))

    def information_at(self, point: MarginalPoint) -> np.ndarray:
        anchor, self.anchor = self.anchor, point
        known = self._known(point)
        if anchor is not None:
            step, change, guess = point.coefs - anchor.coefs, anchor.gradient - point.gradient, known + self._lacking
            forecast = (guess + anchor.information) @ step / 2
            scale = 1 / np.sqrt(np.abs(guess.diagonal()) + tol.FLAT)
            miss = change - forecast
            if np.linalg.norm(scale * miss) <= tol.POOR_SECANT * np.linalg.norm(scale * change):
                if (along := step @ change) > 0:  # the least change that would have foreseen this step
                    half = np.outer(miss - (miss @ step) / (2 * along) * change, change) / along
                    self._lacking += half + half.T
                return known + self._lacking
        return self.measured(point)

    def confirmed(self, point: MarginalPoint) -> np.ndarray:
        """The information at a point, measured afresh unless it was measured at nearly the same variances."""
        if self._measurement and self.rule is None and not self.derivatives.has_cusp:
            coefs, lacking = self._measurement
            reach = np.append(self._is_pure[: self.problem.fixed], np.minimum(np.abs(coefs[self.problem.fixed :]), 1))
            if (np.abs(point.coefs - coefs) < tol.SAME_CURVATURE * reach)[self._probed].all():
                return lacking + self._known(point)
        return self.measured(point)

    def measured(self, point: MarginalPoint) -> np.ndarray:
        """The information at a point, with what the joint likelihood lacks measured afresh."""
        information = np.pad(point.integral.fixed_information(), (0, self.variances.size))
        probed = self._probed
        sizes = np.append(
            np.abs(information.diagonal())[: self.problem.fixed] + tol.FLAT, np.zeros(self.variances.size)
        )
        steps = np.minimum(tol.PROBE / np.sqrt(sizes), np.where(self._is_pure, tol.LONGEST_PROBE, np.inf))
        steps *= tol.CUSP_PROBE if self.derivatives.has_cusp else 1.0
        columns = information[:, probed]
        for i, j in enumerate(probed):
            for step in (steps[j], -steps[j]):
                moved = self._point(point.coefs + step * (np.arange(len(steps)) == j), point)
                if np.isfinite(moved.deviance):
                    columns[:, i] = (point.gradient - moved.gradient) / step
                    break
        information[:, probed], information[probed] = columns, columns.T
        information[np.ix_(probed, probed)] = (columns[probed] + columns[probed].T) / 2
        self._lacking = information - self._known(point)
        self._measurement = point.coefs, self._lacking.copy()
        return information

    @cached_property
    def _is_pure(self) -> np.ndarray:
        """Which coefficients have no units."""
        return self.pure[self.layout.owner]

    @cached_property
    def _probed(self) -> np.ndarray:
        """The coefficients whose information needs differences: the variances, and others where levels are small."""
        problem, layout = self.problem, self.layout
        chosen = np.arange(layout.size) >= problem.fixed
        if self.rule is None and level_size(problem) < tol.LARGE_LEVEL:
            bent = ~chosen & ~(np.isin(layout.owner, problem.random) & problem.is_quadratic)
            first = np.isin(np.arange(layout.size), [where.start for where in layout.columns.values()])
            chosen |= bent if bent.sum() <= tol.MOST_PROBES else bent & first
        return np.flatnonzero(chosen)

    def guide(self, point: MarginalPoint, k: int) -> Point:
        """Parameter k's model under RS's weights, with its random effects solved for, for choosing its smoothing."""
        joint, integral, layout = self.problem.likelihood, point.integral, self.layout_of((k,))
        own = joint.evaluate(np.append(point.coefs[: self.problem.fixed], integral.mode.effects), (k,), "scoring")
        information, pearson = own.hessian.leading(layout.size), np.append(own.pearson, 0.0)
        if k in self.problem.random:
            penalty = self.problem.layout_of(k).penalty(integral.thetas)
            factor = factorise(own.hessian.trailing(layout.size), penalty)
            if factor is not None:
                between = own.hessian.columns(layout.size)[layout.size :]
                information = information - between.T @ factor.solve(between)
                spent = (1 - factor.inverse().shrinkage(penalty)).sum()
                pearson[k] /= max(1 - spent / self.observations.total_weight, tol.LEAST_RESIDUAL_SHARE)
        hessian, gradient = layout.zeros().plus_leading(information), point.gradient[self.layout.columns[k]]
        return Point(point.coefs, layout, point.deviance, gradient, hessian, point.spread, pearson)
