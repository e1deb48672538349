"""The quadratic model of the penalised likelihood at one point, and steps on it."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from ..design import Key
from ..design.precision import HOLDING
from ..likelihood import Likelihood, Point
from ..linalg import BlockMatrix, Cholesky, Penalty, SelectedInverse, eliminate, factorise
from ..linalg.constrained import constrain
from ..linalg.lasso import LassoModel
from . import rules
from . import tolerances as tol

#: A lasso may have more columns than the data can determine. This share of their information is added to it as
#: damping, which slows no step that matters and does not move the maximum.
LASSO_DAMPING = 1e-6
#: The most rounds in which a lasso and a constraint, in one model, take turns to correct a step.
TURNS = 200


class Quadratic:
    """The penalised deviance near `point`, to second order. Gains are falls in it."""

    def __init__(self, likelihood: Likelihood, point: Point, penalty: Penalty) -> None:
        self.likelihood, self.point, self.layout, self.penalty = likelihood, point, point.layout, penalty
        whole = likelihood.layout
        self.index = slice(None) if self.layout is whole else whole.owned[self.layout.active[0]]
        self.coefs, self.gradient = point.coefs[self.index], point.gradient
        if self.layout.precisions:
            self.gradient = self.gradient - penalty.times(self.coefs)
        self.hessian = self._given_the_scale() if penalty.lassos else point.hessian
        self.objective = self.objective_at(point)
        self.total_weight = likelihood.observations.total_weight
        self.noise = rules.rounding(point.deviance, self.total_weight)
        self._is_damped = False

    def objective_at(self, point: Point) -> float:
        """The penalised deviance of any point, under this model's penalty."""
        if not self.layout.precisions:
            return point.deviance
        coefs = point.coefs[self.index]
        return point.deviance + float(self.penalty.times(coefs).dot(coefs)) + self._lasso_loss(coefs)

    def _given_the_scale(self) -> BlockMatrix:
        """The point's curvature, without that between a lasso's coefficients and the other parameters.

        A lasso is fitted given the scale, as in least squares. Taken jointly with it under one lambda, the answer
        can be a saddle, because a smaller scale weakens the penalty.
        """
        head, owner = self.point.hessian.head.copy(), self.layout.owner[: self.layout.dense]
        for where, _ in self.penalty.lassos:
            others = owner != owner[where.start]
            head[where, others] = head[others, where] = 0.0
        return BlockMatrix(head, self.point.hessian.border, self.point.hessian.tail)

    def _lasso_loss(self, coefs: np.ndarray) -> float:
        lassos = self.penalty.lassos
        return float(sum(2 * lam * np.abs(coefs[where]).sum() for where, lam in lassos)) if lassos else 0.0

    @cached_property
    def _lassoed(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each coefficient is under a lasso, and its lambda there."""
        under, lambdas = np.zeros(len(self.coefs), dtype=bool), np.zeros(len(self.coefs))
        for where, lam in self.penalty.lassos:
            under[where], lambdas[where] = True, lam
        return under, lambdas

    def moved(self, step: np.ndarray) -> np.ndarray:
        """All the coefficients after a step in those of this model."""
        coefs = self.point.coefs.copy()
        coefs[self.index] += step
        return coefs

    def gain_of(self, step: np.ndarray) -> float:
        gain = float((2 * self.gradient - self.penalty.times(step)) @ step) - self.hessian.quadratic(step)
        return (
            gain - self._lasso_loss(self.coefs + step) + self._lasso_loss(self.coefs) if self.penalty.lassos else gain
        )

    @cached_property
    def metric(self) -> np.ndarray:
        """Weights that make a step's length free of units: about 1 for a shift of one sd, or of 1 on a log scale."""
        return np.array(self._units)[self.layout.owner] * self.likelihood.mass[self.index]

    @property
    def _units(self) -> list[float]:
        """The squared length of a shift of 1 in each parameter's predictor."""
        units = zip((self.point.spread / self.total_weight).tolist(), self.likelihood.pure.tolist())
        return [max(unit, 1.0) if is_pure else unit if unit > 0 else 1.0 for unit, is_pure in units]

    def reach(self, step: np.ndarray) -> float:
        """The greatest change that a step in all the coefficients makes in a predictor on any row, as a length."""
        units, likelihood = self._units, self.likelihood
        return max(likelihood.extreme(k, step) * units[k] ** 0.5 for k in likelihood.free)

    def stride(self, step: np.ndarray) -> float:
        """The root mean square change that a step makes in the predictors that have no units."""
        pure = self.likelihood.pure[self.layout.owner]
        return math.sqrt((self.likelihood.mass[self.index] * step * step).dot(pure))

    def length(self, step: np.ndarray) -> float:
        return math.sqrt(self.metric.dot(step * step))

    @cached_property
    def factor(self) -> Cholesky | None:
        """None unless the model has a maximum, or is flat where it has none."""
        hessian, penalty = self.hessian, self.penalty
        if penalty.lassos:
            information = self._lassoed[0] * np.abs(hessian.diagonal())
            penalty = penalty.plus(LASSO_DAMPING * information)
        if factor := factorise(hessian, penalty):
            return factor
        penalty, self._is_damped = penalty.plus(tol.FLAT * self.metric), True
        factor = factorise(hessian, penalty) or factorise(hessian, penalty.plus(tol.NOISY_FLAT * self.metric))
        if factor is None and penalty.lassos:  # a maximum need not curve down in a coefficient that is held at zero
            factor = self._stiffened(penalty, information * (self.coefs == 0))
        if factor is None and self.layout.constraints:
            # Against a constraint, a maximum need not curve down across it. Stiffen those directions.
            rows = self._rows / np.sqrt(self._rows**2 @ (1 / self.metric))[:, None]
            walls = rows[rows @ self.coefs < tol.TOUCHING, : self.layout.fixed]
            for stiffness in self.total_weight * 10.0 ** np.arange(-2, 5):
                if factor := factorise(hessian.plus_leading(stiffness * walls.T @ walls), penalty):
                    break
        return factor

    def _stiffened(self, penalty: Penalty, stiffness: np.ndarray) -> Cholesky | None:
        """The factor with the first of 1, 10, 100, ... times this further penalty that has a maximum."""
        factors = (factorise(self.hessian, penalty.plus(10.0**power * stiffness)) for power in range(6))
        return next((factor for factor in factors if factor), None)

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.concatenate(list(self.layout.constraints.values()))

    def solve(self, factor: Cholesky) -> tuple[np.ndarray, np.ndarray | None]:
        """The step to the top of the factorised model, and which constraints bind there."""
        free = factor.solve(self.gradient)
        if not self.penalty.lassos:
            return self._constrained(factor, free)
        under, lambdas = self._lassoed
        lasso, pushed = LassoModel(factor, len(free), np.flatnonzero(under)), np.zeros(len(free))
        for _ in range(TURNS):  # Dykstra's method: each corrects the free step plus the other's last correction
            shrunk = lasso.shrunk(self.coefs, free + pushed, lambdas[under])
            step, binding = self._constrained(factor, shrunk - pushed)
            if self.length(step - shrunk) <= tol.TOUCHING**2 + tol.TOUCHING * self.length(step):
                break
            pushed = step - (shrunk - pushed)
        return shrunk, binding

    def _constrained(self, factor: Cholesky, step: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        return constrain(factor, step, self._rows, self._rows @ self.coefs) if self.layout.constraints else (step, None)

    @cached_property
    def _top(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        return (None, None) if self.factor is None else self.solve(self.factor)

    @property
    def _binding(self) -> np.ndarray | None:
        return self._top[1] if self.layout.constraints else None

    @property
    def step(self) -> np.ndarray | None:
        """The Newton step, if the model has a maximum."""
        return self._top[0]

    @cached_property
    def gain(self) -> float:
        if (step := self._top[0]) is None:
            return np.inf
        is_plain = not (self._is_damped or self.penalty.lassos or self.layout.constraints)
        return abs(float(self.gradient.dot(step)) if is_plain else self.gain_of(step))

    def damped(self, damping: float) -> Cholesky:
        """The factor with the least damping, from `damping` up, that has a maximum."""
        while np.isfinite(damping):
            if factor := factorise(self.hessian, self.penalty.plus(damping * self.metric)):
                return factor
            damping = max(4 * damping, tol.FLAT)
        raise ValueError("The likelihood's curvature overflows; rescale the response or the weights.")

    @cached_property
    def free_covariance(self) -> SelectedInverse:
        """The inverse of the penalised curvature.

        A coefficient that a lasso holds at zero is not known to be zero. It gets the precision of the Laplace
        distribution that the lasso stands for, or none if it is simply held.
        """
        factor = None
        if self.penalty.lassos:
            lambdas = np.where(self._lassoed[1] < HOLDING**0.5, self._lassoed[1], 0.0)
            factor = self._stiffened(self.penalty, (self.coefs == 0) * lambdas**2 / 2)
        return (factor or self.factor or self.damped(2 * self._spectrum[0])).inverse()

    @cached_property
    def covariance(self) -> SelectedInverse:
        """The same, with any binding constraints held as equalities."""
        covariance, binding = self.free_covariance, self._binding
        return covariance if binding is None or not binding.any() else covariance.given(self._rows[binding])

    def conditional(self) -> list[np.ndarray]:
        """For each grouping factor, the covariance of each level's effects were all other coefficients known."""
        total = self.hessian.plus(self.penalty) if self.layout.factors else self.hessian
        return [np.linalg.inv(total.among(self.layout.places(keys))) for keys in self.layout.factors]

    @cached_property
    def edf(self) -> dict[Key, float]:
        """Each penalised block's share of the trace of (H + S)^-1 H. A binding constraint or a zero costs none."""
        kept = 1 - self.covariance.shrinkage(self.penalty)
        for where, _ in self.penalty.lassos:
            kept[where] = self.coefs[where] != 0
        edf = {key: max(sum(kept[where].tolist()), 0.0) for key, (_, where) in self.layout.precisions.items()}
        if (binding := self._binding) is not None:
            for key, rows in self.layout.constraints.items():
                edf[key], binding = edf[key] - int(binding[: len(rows)].sum()), binding[len(rows) :]
        return edf

    @cached_property
    def uncertainty(self) -> float:
        """The variance of the predictors on a log or logit scale, summed over rows."""
        on_logs = np.array(self.likelihood.unitless)[self.layout.owner]
        variances = self.covariance.diagonal * self.likelihood.mass[self.index]
        return float(np.add.reduce(variances[on_logs])) * len(self.likelihood.observations)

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

    def trusted_step(self, radius: float) -> np.ndarray:
        """Nearly the best step no longer than `radius`. At a saddle it follows the direction that curves upward."""
        if self.step is not None and self.length(self.step) <= radius:
            return self.step
        least, values, lowest, slopes = self._spectrum
        dampings = least + max(np.linalg.norm(slopes) / radius, tol.FLAT) * 0.8 ** np.arange(120)
        lengths = np.linalg.norm(slopes / (values + dampings[:, None]), axis=1)
        damping = dampings[max(int((lengths <= radius).sum()) - 1, 0)]
        step = self.solve(self.damped(damping))[0]
        length = self.length(step)
        if length > radius:
            return step * (radius / length)
        if (
            self.factor is None
            and length < radius / 2
            and len(values)
            and not (self.layout.constraints or self.penalty.lassos)
        ):
            upward = lowest[:, 0] * (radius / 2 / self.length(lowest[:, 0]))
            return max(step, step + upward, step - upward, key=self.gain_of)
        return step
