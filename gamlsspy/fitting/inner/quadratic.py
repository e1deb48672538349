"""The quadratic model of the penalised likelihood at one point, and steps on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...design import Key
from ...likelihood import Point
from ...linalg import Cholesky, Penalty, SelectedInverse, eliminate, factorise, inverses
from ...priors import CoefficientPrior
from .. import tolerances as tol
from ..objective import Objective
from .line_search import rounding

#: Far along the way to a limit, rounding in the derivatives can make a flat direction seem to curve up by this much.
_NOISY_FLAT = 3e-6


class Quadratic:
    """The deviance plus b'Sb, less twice the log of any further `priors`, to second order about `point`.

    `value` is that at the point, and gains are falls in it. `gradient` and `hessian` are on the scale of the
    log-likelihood, and the second lacks the `penalty` S.
    """

    def __init__(
        self, objective: Objective, point: Point, penalty: Penalty, priors: Sequence[CoefficientPrior] = ()
    ) -> None:
        self.objective, self.point, self.layout = objective, point, point.layout
        self.penalty, self.priors = penalty, priors
        self.index = slice(None) if self.layout is objective.layout else objective.layout.owned[self.layout.active[0]]
        self.coefs, self.gradient, self.hessian = point.coefs[self.index], point.gradient, point.hessian
        if self.layout.precisions or priors:
            self.gradient = self.gradient - penalty.times(self.coefs)
        for prior in priors:
            slope, curvature = prior.derivatives(self.coefs)
            self.gradient[: len(slope)] += slope
            self.hessian = self.hessian.plus_leading(curvature) if curvature.size else self.hessian
        self.value = self.value_at(point)
        self.total_weight = objective.observations.total_weight
        self.noise = rounding(point.deviance, self.total_weight)

    def value_at(self, point: Point) -> float:
        """The penalised deviance of any point, under this model's priors."""
        if not (self.layout.precisions or self.priors):
            return point.deviance
        coefs = point.coefs[self.index]
        value = point.deviance + float(self.penalty.times(coefs).dot(coefs))
        return value - 2 * sum(prior.log_density(coefs) for prior in self.priors)

    def moved(self, step: np.ndarray) -> np.ndarray:
        """All the coefficients after a step in those of this model."""
        coefs = self.point.coefs.copy()
        coefs[self.index] += step
        return coefs

    def gain_of(self, step: np.ndarray) -> float:
        return float((2 * self.gradient - self.penalty.times(step)) @ step) - self.hessian.quadratic(step)

    @cached_property
    def metric(self) -> np.ndarray:
        """Weights that make a step's length free of units: about 1 for a shift of one sd, or of 1 on a log scale."""
        pairs = zip((self.point.spread / self.total_weight).tolist(), self.objective.pure.tolist())
        units = [max(unit, 1.0) if is_pure else unit if unit > 0 else 1.0 for unit, is_pure in pairs]
        return np.array(units)[self.layout.owner] * self.objective.mass[self.index]

    def length(self, step: np.ndarray) -> float:
        return math.sqrt(self.metric.dot(step * step))

    def unitless_length(self, step: np.ndarray) -> float:
        """The root mean square change that a step makes in the predictors that have no units."""
        pure = self.objective.pure[self.layout.owner]
        return math.sqrt((self.objective.mass[self.index] * step * step).dot(pure))

    @cached_property
    def factor(self) -> Cholesky | None:
        """None unless the model has a maximum, or is flat where it has none."""
        return self.factorised(self.penalty)

    def factorised(self, penalty: Penalty) -> Cholesky | None:
        return (
            factorise(self.hessian, penalty)
            or factorise(self.hessian, penalty.plus(tol.FLAT * self.metric))
            or factorise(self.hessian, penalty.plus(_NOISY_FLAT * self.metric))
        )

    def damped(self, damping: float) -> Cholesky:
        """The factor with the least damping, from `damping` up, that has a maximum."""
        while np.isfinite(damping):
            if factor := factorise(self.hessian, self.penalty.plus(damping * self.metric)):
                return factor
            damping = max(4 * damping, tol.FLAT)
        raise ValueError("The likelihood's curvature overflows; rescale the response or the weights.")

    def solve(self, factor: Cholesky) -> np.ndarray:
        """The step to the top of the factorised model."""
        return factor.solve(self.gradient)

    @cached_property
    def step(self) -> np.ndarray | None:
        """The Newton step, if the model has a maximum."""
        return None if self.factor is None else self.solve(self.factor)

    @cached_property
    def gain(self) -> float:
        return np.inf if self.step is None else abs(self.gain_at_top(self.step))

    def gain_at_top(self, step: np.ndarray) -> float:
        return float(self.gradient.dot(step))

    @cached_property
    def free_covariance(self) -> SelectedInverse:
        """The inverse of the penalised curvature."""
        return (self.factor or self.damped(2 * self._spectrum[0])).inverse()

    @cached_property
    def covariance(self) -> SelectedInverse:
        """The same, with any binding constraints held as equalities."""
        return self.free_covariance

    def conditional(self) -> list[np.ndarray]:
        """For each grouping factor, the covariance of each level's effects were all other coefficients known."""
        total = self.hessian.plus(self.penalty) if self.layout.factors else self.hessian
        return [inverses(total.among(self.layout.places(keys))) for keys in self.layout.factors]

    @cached_property
    def edf(self) -> dict[Key, float]:
        """Each penalised block's share of the trace of (H + S)^-1 H."""
        kept = 1 - self.covariance.shrinkage(self.penalty)
        return {key: max(sum(kept[where].tolist()), 0.0) for key, (_, where) in self.layout.precisions.items()}

    @cached_property
    def _spectrum(self) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The least damping that gives a maximum; then the dense part's eigenvalues, lowest direction and slopes."""
        hessian, least = self.hessian, 0.0
        while (reduced := eliminate(hessian, self.penalty.plus(least * self.metric))) is None and np.isfinite(least):
            least = max(4 * least, 1e-4 * self.total_weight)
        assert reduced is not None
        scale = np.sqrt(self.metric[: self.layout.dense])
        values, vectors = np.linalg.eigh(reduced.schur / scale / scale[:, None])
        values, vectors = values - least, vectors / scale[:, None]
        slopes = reduced.reduce(self.gradient) @ vectors
        return max(least, -values.min(initial=0.0)), values, reduced.extend(vectors[:, :1]), slopes

    def shortened(self, radius: float) -> np.ndarray:
        """The Newton step, cut down to this length; no step if the model has no maximum."""
        return 0 * self.coefs if self.step is None else self.step / max(self.length(self.step) / radius, 1.0)

    def trusted_step(self, radius: float) -> np.ndarray:
        """Nearly the best step no longer than `radius`. At a saddle it follows the direction that curves upward."""
        if self.step is not None and self.length(self.step) <= radius:
            return self.step
        least, values, lowest, slopes = self._spectrum
        dampings = least + max(np.linalg.norm(slopes) / radius, tol.FLAT) * 0.8 ** np.arange(120)
        lengths = np.linalg.norm(slopes / (values + dampings[:, None]), axis=1)
        step = self.solve(self.damped(dampings[max(int((lengths <= radius).sum()) - 1, 0)]))
        length = self.length(step)
        if length > radius:
            return step * (radius / length)
        is_free = not (self.layout.constraints or self.penalty.lassos)
        if self.factor is None and length < radius / 2 and len(values) and is_free:
            upward = lowest[:, 0] * (radius / 2 / self.length(lowest[:, 0]))
            return max(step, step + upward, step - upward, key=self.gain_of)
        return step
