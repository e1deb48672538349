"""The marginal likelihood, as an objective that the ordinary Newton steps can climb."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...design import Block, Dense, Layout, LinearPredictor, Thetas
from ...likelihood import Curvature, Point
from ...linalg import BlockMatrix, Penalty, block_diagonal, inverses
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from .curvature import closed_form
from .effects import LARGE_LEVEL, EffectsProblem
from .integral import Integral, Restriction
from .peak import Peak
from .propagation import SitePeak, propagation_for
from .quadrature import Quadrature, finer_rule, first_rule, rule_of
from .variances import VarianceParameters

#: A rule serves if a finer one would move the estimates by under a twentieth of a standard error, which is this gain.
_RULE_GAIN = 0.0025
#: The deviances must then agree to `SAME_MAXIMUM` too. Laplace's approximation, which is many times quicker, may be
#: off by this much: its error is mostly a constant, like that of Stirling's formula, which cancels between models.
_LAPLACE_ERROR = 0.2
#: A climb that has found no maximum may owe that to its rule. With this many nodes a level, the cause lies elsewhere.
_MOST_NODES_ASTRAY = 255
#: Laplace's error falls as 1 / rows. For a level that is known as well as from this many, it is under 0.002.
_AMPLE_LEVEL = 200
#: Gradients are differenced over this many standard errors, and over a third of it at most on a log scale.
_PROBE = 0.01
#: The most fixed coefficients that are each given a difference; beyond it only the intercepts are.
_MOST_PROBES = 20
#: The information is measured afresh when it misses a step's change of gradient by more than this share.
_POOR_SECANT = 0.3
#: Towards a correlation of one, or beside a variance of zero, a kernel's shape has no information, and rounding gives
#: that either sign. It is raised to this, which `errors` still counts as flat.
_FLAT_SHAPE = 5e-4


class MarginalPoint(Point):
    """A point whose second derivatives are worked out only if a step is taken from it."""

    def __init__(self, surface: MarginalLikelihood, coefs: np.ndarray, integral: Integral | None) -> None:
        self.surface, self.coefs, self.layout = surface, coefs, surface.layout
        self.deviance, self.gradient = np.inf, np.zeros(len(coefs))
        self.spread, self.pearson = np.ones(len(surface.roles)), np.zeros(len(surface.roles))
        if integral is None or not np.isfinite(integral.loglik):
            return
        self.integral, weights = integral, surface.observations.row_weights
        variances = surface.variances.gradient(coefs[surface.problem.fixed :], integral.covariance_gradients)
        self.gradient = np.append(integral.gradient, variances)
        self.deviance = -2 * integral.loglik if np.isfinite(self.gradient.sum()) else np.inf
        for k, score in integral.peak.values.scores.items():
            self.spread[k] = score @ (score if surface.observations.weights is None else score / weights)
        for key, places in surface.problem.places.items():  # effects widen the response, and with it the unit of a step
            for k, variance in zip(
                surface.problem.layout.owner[places[0]], inverses(integral.peak.thetas[key]).diagonal()
            ):
                self.spread[k] = 1 / (1 / self.spread[k] + variance / surface.observations.total_weight)

    @property
    def joint_coefs(self) -> np.ndarray:
        """The fixed coefficients and the most likely effects."""
        return np.append(self.coefs[: self.surface.problem.fixed], self.integral.mode.effects)

    @cached_property
    def closed_form(self) -> np.ndarray:
        """The part of the information that has one. It is that of Laplace's approximation even under quadrature."""
        integral, surface = self.integral, self.surface
        if integral.rule and np.isfinite((laplace := Integral(integral.peak, None, surface.restriction)).loglik):
            integral = laplace
        return closed_form(integral, surface.variances, self.coefs[surface.problem.fixed :])

    @cached_property
    def hessian(self) -> BlockMatrix:  # type: ignore[override]
        return BlockMatrix.of(self.surface.information_at(self))

    def effects_at(self, coefs: np.ndarray, penalty: Penalty) -> np.ndarray:
        """A forecast of the most likely effects at other coefficients, which give them this penalty."""
        peak, mode = self.integral.peak, self.integral.mode
        effects = mode.effects - peak.solved.following @ (coefs - self.coefs)[: self.surface.problem.fixed]
        # A precision that changes much would need the factor at the new one. And at a correlation of one, a forecast
        # is good enough to end the search for the mode, but not for the gradient.
        if penalty.bands or not np.abs(penalty.diagonal / peak.penalty.diagonal - 1).max() < 0.5:
            return effects
        return effects + mode.curved.factor.solve(peak.penalty.times(effects) - penalty.times(effects))


def top_of(model: Quadratic) -> MarginalPoint:
    assert isinstance(model.point, MarginalPoint)
    return model.point


class MarginalLikelihood:
    """An `Objective` in the fixed coefficients and then the `variances`, which its layout lists as a last parameter.

    Gradients are exact. The information starts from the closed form of `curvature`, and what that lacks is learnt from
    the steps themselves. It is measured, by differencing the gradient, at the top and wherever a step surprises it.

    Attributes
    ----------
    owner : ndarray
        The family's parameter to which each coefficient or variance belongs.
    error : float
        If no finer rule can be afforded, how far the deviance is from that by the last coarser one, if that matters.
    remainder : float
        What the next finer rule adds to the deviance of a quadrature that serves.
    """

    def __init__(
        self, problem: EffectsProblem, variances: VarianceParameters, effects: np.ndarray, nodes: int | None
    ) -> None:
        joint = problem.likelihood
        fixed = [replace(p, blocks=[b for j, b in enumerate(p.blocks) if j not in p.randoms]) for p in joint.predictors]
        blank = Dense.of(np.broadcast_to(0.0, (variances.size, problem.count)))
        self._predictors = [*fixed, LinearPredictor([Block(blank)])]
        self.layout = Layout(self._predictors, [k for k, own in enumerate(self._predictors) if own.is_free])
        self.observations, self.roles, self.pure = (
            joint.observations,
            [*joint.roles, "shape"],
            np.append(joint.pure, True),
        )
        self.mass = np.append(joint.mass[: problem.fixed], np.ones(variances.size))
        self.owner = np.append(joint.layout.owner[: problem.fixed], variances.owner)
        self.problem, self.variances = problem, variances
        self.nodes, self.propagation = nodes, propagation_for(problem, nodes)
        if self.propagation or problem.is_linked:
            nodes = 1
        self.rule, self._is_rule_given = rule_of(problem, nodes) if nodes else first_rule(problem), bool(nodes)
        self.restriction: Restriction | None = None
        self.error = self.remainder = 0.0
        self._coarser: Quadrature | None = None
        self._effects, self._pull = effects, np.zeros(len(effects))
        self._anchor: MarginalPoint | None = None  # the last point from which a step was taken
        self._lacking = np.zeros((self.layout.size, self.layout.size))

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> MarginalPoint:
        """The marginal deviance and its gradient in all the coefficients."""
        problem = self.problem
        try:
            thetas = self.variances.thetas(coefs[problem.fixed :])
            penalty = problem.layout.penalty(problem.by_block(thetas))
            peak = self._peak(coefs, thetas, penalty)
            return MarginalPoint(self, coefs, Integral(peak, self.rule, self.restriction) if peak else None)
        except np.linalg.LinAlgError:  # variances so extreme that their matrix is singular
            return MarginalPoint(self, coefs, None)

    def _peak(self, coefs: np.ndarray, thetas: Thetas, penalty: Penalty) -> Peak | None:
        etas, last = self.problem.fixed_etas(coefs), self._anchor and self._anchor.integral.peak
        if self.propagation:
            return self.propagation.peak(
                etas, thetas, penalty, last.sites if isinstance(last, SitePeak) else self._effects
            )
        effects = self._anchor.effects_at(coefs, penalty) if self._anchor else self._effects
        mode = self.problem.mode(etas, penalty, effects, self._pull)
        return Peak(self.problem, mode, thetas, penalty) if mode else None

    def laplace(self, point: Point) -> Point:
        """With the joint information, the effects solved for. The variances are held by a curvature without bound."""
        assert isinstance(point, MarginalPoint)
        parts = point.integral.peak.solved.information, np.eye(self.variances.size) / tol.ROUNDING
        hessian = BlockMatrix.of(block_diagonal(parts))
        return Point(point.coefs, self.layout, point.deviance, point.gradient, hessian, point.spread, point.pearson)

    def scoring(self, point: Point, k: int) -> Point:
        """Parameter k's model under RS's weights, with its random effects solved for."""
        assert isinstance(point, MarginalPoint)
        hessian, layout = BlockMatrix.of(point.integral.peak.guide(k).information), Layout(self._predictors, (k,))
        gradient = point.gradient[self.layout.columns[k]]
        return Point(point.coefs, layout, point.deviance, gradient, hessian, point.spread, point.pearson)

    def _curved(self, point: MarginalPoint, information: np.ndarray) -> MarginalPoint:
        """The point with this as its curvature, from which the next step will be taken."""
        self._anchor = other = copy.copy(point)
        other.hessian = BlockMatrix.of(information)
        return other

    def restricted(self, point: MarginalPoint, restriction: Restriction) -> MarginalPoint | None:
        """Turn to the restricted likelihood, whose curvature is about the same, and evaluate it at the same place."""
        if np.isinf((other := MarginalPoint(self, point.coefs, point.integral.under(restriction))).deviance):
            return None
        self.restriction = restriction
        return self._curved(other, point.hessian.head)

    def refined(self, model: Quadratic) -> MarginalPoint | None:
        """The model's point by a better integral, which is used from now on; None if the present one serves.

        A rule's error is its difference from the next finer one. Beside smaller factors, the nodes must also be laid
        about those factors' most likely effects once the largest is integrated out, and not about their joint mode.
        """
        point = first = top_of(model)
        while not (self._is_rule_given or self.problem.is_quadratic or self._is_narrow(point)):
            finer = finer_rule(self.problem, self.rule)
            if finer and model.gain == np.inf and len(finer.nodes) > _MOST_NODES_ASTRAY:
                break
            if not (finer or self.rule) or np.isinf((other := self._by_rule(point, finer or self._coarser)).deviance):
                break
            change, gap = other.gradient - point.gradient, abs(other.deviance - point.deviance)
            gain = change @ model.covariance.head @ change
            slack = 10.0 if self.problem.likelihood.derivatives.has_cusp else 1.0  # no rule converges fast over cusps
            serves = gain < slack * _RULE_GAIN and gap < (slack * tol.SAME_MAXIMUM if self.rule else _LAPLACE_ERROR)
            self.error = 0.0 if serves else gap
            self.remainder = other.deviance - point.deviance if serves and finer and self.rule else 0.0
            if serves or not finer:
                break
            point, self._coarser, self.rule = other, self.rule, finer
        residual = point.integral.residual * (np.arange(len(self._pull)) < self.problem.layout.dense)
        if self.rule and residual @ point.integral.mode.curved.factor.solve(residual) > _RULE_GAIN:
            self._pull = self._pull + residual
            point = moved if np.isfinite((moved := self.evaluate(point.coefs)).deviance) else point
        return None if point is first else self._curved(point, first.hessian.head)

    def _is_narrow(self, point: MarginalPoint) -> bool:
        """Whether every level's effects are so well determined that Laplace's approximation needs no check."""
        layout, inverse = self.problem.layout, point.integral.mode.curved.factor.inverse()
        units = np.maximum(point.spread / self.observations.total_weight, self.pure)[layout.owner[layout.dense :]]
        return self.rule is None and (np.einsum("qaa->aq", inverse.within).ravel() * units).max() < 1 / _AMPLE_LEVEL

    def _by_rule(self, point: MarginalPoint, rule: Quadrature | None) -> MarginalPoint:
        return MarginalPoint(self, point.coefs, Integral(point.integral.peak, rule, self.restriction))

    def information_at(self, point: MarginalPoint) -> np.ndarray:
        anchor, self._anchor = self._anchor, point
        if anchor is None or not len(self._probed):
            return point.closed_form
        step, change, guess = (
            point.coefs - anchor.coefs,
            anchor.gradient - point.gradient,
            point.closed_form + self._lacking,
        )
        miss = change - (guess + anchor.hessian.head) @ step / 2
        scale = 1 / np.sqrt(np.abs(guess.diagonal()) + tol.FLAT)
        if not np.linalg.norm(scale * miss) <= _POOR_SECANT * np.linalg.norm(scale * change):
            return self._differenced(point)
        if (along := step @ change) > 0:  # the least change that would have foreseen this step
            half = np.outer(miss - (miss @ step) / (2 * along) * change, change) / along
            self._lacking += half + half.T
        return point.closed_form + self._lacking

    def measured(self, point: MarginalPoint) -> MarginalPoint:
        """The point with its true information."""
        self._anchor = point
        return self._curved(point, self._differenced(point))

    def _differenced(self, point: MarginalPoint) -> np.ndarray:
        """The information at a point, with what the closed form lacks measured afresh."""
        information, fixed, probed = point.closed_form.copy(), self.problem.fixed, self._probed
        if point.integral.rule:
            information[:fixed, :fixed] = point.integral.fixed_information()
        sizes = np.append(np.abs(information.diagonal())[:fixed] + tol.FLAT, np.zeros(self.variances.size))
        steps = _PROBE / np.maximum(np.sqrt(sizes), 3.0 * self.pure[self.layout.owner])
        steps *= 10.0 if self.problem.likelihood.derivatives.has_cusp else 1.0  # to stride over the roughness
        columns = information[:, probed]
        for i, j in enumerate(probed):
            for step in (steps[j], -steps[j]):
                if np.isfinite((moved := self.evaluate(point.coefs + step * (np.arange(len(steps)) == j))).deviance):
                    columns[:, i] = (point.gradient - moved.gradient) / step
                    break
        information[:, probed], information[probed] = columns, columns.T
        information[np.ix_(probed, probed)] = (columns[probed] + columns[probed].T) / 2
        for j in (fixed + j for own in self.variances.shapes.values() for j in range(own.start, own.stop)):
            if -tol.SAME_MAXIMUM < information[j, j] < _FLAT_SHAPE:
                information[j, j] = _FLAT_SHAPE
        self._lacking = information - point.closed_form
        return information

    @property
    def _probed(self) -> np.ndarray:
        """The coefficients whose information needs differences. With a normal response and one sigma, none does."""
        problem, layout, joint = self.problem, self.layout, self.problem.likelihood
        is_variance = np.arange(layout.size) >= problem.fixed
        bent = ~is_variance & (self.rule is None and problem.level_size < LARGE_LEVEL)
        first = np.diff(layout.owner, prepend=-1) > 0
        if problem.is_quadratic or self.propagation:
            bent &= np.array([k not in problem.random for k in range(len(self.roles))])[layout.owner]
        if problem.is_quadratic:
            others, links = [k for k in joint.free if k not in problem.random], list(joint.family.links.values())
            if not self.variances.kernels and all(
                self.roles[k] == "scale" and links[k].name == "log" and joint.predictors[k].intercept for k in others
            ):
                bent &= ~first  # these multiply all the curvatures by a power of the scale, as the closed form has it
                return np.flatnonzero(bent if bent.sum() <= _MOST_PROBES else is_variance)
        return np.flatnonzero(is_variance | (bent if bent.sum() <= _MOST_PROBES else bent & first))
