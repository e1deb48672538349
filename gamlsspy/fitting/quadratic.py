"""The quadratic model of the penalised likelihood at one point, and steps on it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .arrow import Covariance, Factor
from .likelihood import Likelihood, Point
from .smoothing import Smoother

#: Curvature under which a direction counts as flat: a unit move along it changes the deviance by less than this.
FLAT = 1e-7


class Quadratic:
    """Gains are falls in the penalised deviance."""

    def __init__(self, likelihood: Likelihood, point: Point, smoother: Smoother) -> None:
        self.likelihood, self.point, self.layout = likelihood, point, point.layout
        whole = likelihood.layout
        self.index = slice(None) if self.layout is whole else np.flatnonzero(whole.owner == self.layout.active[0])
        self.coefs = point.coefs[self.index]
        self.ridge = smoother.ridge(point)
        self.gradient = point.gradient - self.ridge * self.coefs
        self.objective = self.objective_at(point)
        #: Rounding in the deviance; smaller changes say nothing.
        self.noise = 1e-14 * (abs(point.deviance) + 10 * likelihood.total_weight)

    def objective_at(self, point: Point) -> float:
        coefs = point.coefs[self.index]
        return point.deviance + float(self.ridge @ (coefs * coefs))

    def moved(self, step: np.ndarray) -> np.ndarray:
        coefs = self.point.coefs.copy()
        coefs[self.index] += step
        return coefs

    def gain_of(self, step: np.ndarray) -> float:
        return float((2 * self.gradient - self.ridge * step) @ step) - self.point.hessian.quadratic(step)

    @cached_property
    def metric(self) -> np.ndarray:
        """Weights that make a step's length free of units: about 1 for a shift of one sd, or of 1 on a log scale."""
        unit = self.point.spread / self.likelihood.total_weight
        unit = np.where(self.likelihood.unitless, np.maximum(unit, 1.0), np.where(unit > 0, unit, 1.0))
        return unit[self.layout.owner] * self.likelihood.mass[self.index]

    def length(self, step: np.ndarray) -> float:
        return float(np.sqrt(self.metric @ (step * step)))

    @cached_property
    def factor(self) -> Factor | None:
        """None unless the model has a maximum, or is flat where it has none."""
        hessian = self.point.hessian
        return hessian.factor(self.ridge) or hessian.factor(self.ridge + FLAT * self.metric)

    def solve(self, factor: Factor) -> tuple[np.ndarray, np.ndarray | None]:
        """The step to the top of the factorised model, and which constraints bind there."""
        if not self.layout.constraints:
            return factor.solve(self.gradient), None
        rows = np.concatenate(list(self.layout.constraints.values()))
        return factor.maximise(self.gradient, rows, rows @ self.coefs)

    @cached_property
    def step(self) -> np.ndarray | None:
        return None if self.factor is None else self.solve(self.factor)[0]

    @cached_property
    def gain(self) -> float:
        return np.inf if self.step is None else abs(self.gain_of(self.step))

    def damped(self, damping: float) -> Factor:
        """The factor with the least damping, from `damping` up, that has a maximum."""
        for _ in range(600):
            if factor := self.point.hessian.factor(self.ridge + damping * self.metric):
                return factor
            damping = max(4 * damping, FLAT)
        raise ValueError("The likelihood's curvature overflows; rescale the response or the weights.")

    @cached_property
    def covariance(self) -> Covariance:
        return (self.factor or self.damped(2 * self._spectrum[0])).inverse()

    @cached_property
    def _spectrum(self) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The least damping that gives a maximum; then the dense part's eigenvalues, directions and slopes."""
        hessian, least = self.point.hessian, 0.0
        while (reduced := hessian.eliminate(self.ridge + least * self.metric)) is None and np.isfinite(least):
            least = max(4 * least, 1e-4 * self.likelihood.total_weight)
        assert reduced is not None
        scale = np.sqrt(self.metric[: self.layout.dense])
        values, vectors = np.linalg.eigh(reduced.schur / scale / scale[:, None])
        values, vectors = values - least, vectors / scale[:, None]
        slopes = reduced.reduce(self.gradient) @ vectors
        directions = np.concatenate([vectors[:, :1], -reduced.coupling @ vectors[:, :1]])
        return max(least, -values.min(initial=0.0)), values, directions, slopes

    def trusted_step(self, radius: float) -> np.ndarray:
        """Nearly the best step no longer than `radius`. At a saddle it follows the direction that curves upward."""
        if self.step is not None and self.length(self.step) <= radius:
            return self.step
        least, values, directions, slopes = self._spectrum
        dampings = least + max(np.linalg.norm(slopes) / radius, FLAT) * 0.8 ** np.arange(120)
        lengths = np.linalg.norm(slopes / (values + dampings[:, None]), axis=1)
        damping = dampings[max(np.count_nonzero(lengths <= radius) - 1, 0)]
        step = self.solve(self.damped(damping))[0]
        length = self.length(step)
        if length > radius:
            return step * (radius / length)
        if self.factor is None and length < radius / 2 and len(values) and not self.layout.constraints:
            upward = directions[:, 0] * (radius / 2 / self.length(directions[:, 0]))
            return max(step, step + upward, step - upward, key=self.gain_of)
        return step


def retuned(model: Quadratic, smoother: Smoother) -> tuple[Quadratic, float]:
    """The model after one update of the smoothing parameters, and how far they moved."""
    if not smoother.tuned.intersection(model.layout.penalties):
        return model, 0.0
    if model.factor is None:
        return model, np.inf
    moved = smoother.update(model.point, model.coefs, model.factor, model.ridge)
    return Quadratic(model.likelihood, model.point, smoother), moved
