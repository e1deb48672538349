"""The quadratic model of the penalised likelihood at one point, and steps on it."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .arrow import Covariance, Factor
from .likelihood import Likelihood, Point
from .smoothing import Key, Smoother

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
        unit = np.where(self._pure, np.maximum(unit, 1.0), np.where(unit > 0, unit, 1.0))
        return unit[self.layout.owner] * self.likelihood.mass[self.index]

    @cached_property
    def _pure(self) -> np.ndarray:
        """The parameters whose predictors have no units: shapes, and any on a log or logit scale."""
        return np.array([flag or k > 1 for k, flag in enumerate(self.likelihood.unitless)])

    def stride(self, step: np.ndarray) -> float:
        """The root mean square change that a step makes in those predictors."""
        return float(np.sqrt((self.likelihood.mass[self.index] * step * step)[self._pure[self.layout.owner]].sum()))

    def length(self, step: np.ndarray) -> float:
        return float(np.sqrt(self.metric @ (step * step)))

    @cached_property
    def factor(self) -> Factor | None:
        """None unless the model has a maximum, or is flat where it has none."""
        hessian = self.point.hessian
        factor = hessian.factor(self.ridge) or hessian.factor(self.ridge + FLAT * self.metric)
        if factor is None and self.layout.constraints:
            # Against a constraint, a maximum need not curve down across it. Stiffen those directions.
            rows = self._rows / np.sqrt(self._rows**2 @ (1 / self.metric))[:, None]
            walls = rows[rows @ self.coefs < 1e-8, : self.layout.dense]
            for stiffness in self.likelihood.total_weight * 10.0 ** np.arange(-2, 5):
                stiffer = replace(hessian, head=hessian.head + stiffness * walls.T @ walls)
                if factor := stiffer.factor(self.ridge + FLAT * self.metric):
                    break
        return factor

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.concatenate(list(self.layout.constraints.values()))

    def solve(self, factor: Factor) -> tuple[np.ndarray, np.ndarray | None]:
        """The step to the top of the factorised model, and which constraints bind there."""
        if not self.layout.constraints:
            return factor.solve(self.gradient), None
        return factor.maximise(self.gradient, self._rows, self._rows @ self.coefs)

    @cached_property
    def _top(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        return (None, None) if self.factor is None else self.solve(self.factor)

    @property
    def step(self) -> np.ndarray | None:
        return self._top[0]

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
    def free_covariance(self) -> Covariance:
        return (self.factor or self.damped(2 * self._spectrum[0])).inverse()

    @cached_property
    def covariance(self) -> Covariance:
        """The inverse of the penalised curvature, with any binding constraints held as equalities."""
        covariance, binding = self.free_covariance, self._top[1]
        if binding is None or not binding.any():
            return covariance
        return covariance.given(self._rows[binding, : self.layout.dense])

    @cached_property
    def edf(self) -> dict[Key, float]:
        """Each penalty's share of the trace of (H + S)^-1 H. A binding constraint takes one away."""
        kept = 1 - self.ridge * self.covariance.diagonal
        edf = {key: max(float(kept[where].sum()), 0.0) for key, (_, where) in self.layout.penalties.items()}
        if (binding := self._top[1]) is not None:
            for key, rows in self.layout.constraints.items():
                edf[key], binding = edf[key] - int(binding[: len(rows)].sum()), binding[len(rows) :]
        return edf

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
        damping = dampings[max(int((lengths <= radius).sum()) - 1, 0)]
        step = self.solve(self.damped(damping))[0]
        length = self.length(step)
        if length > radius:
            return step * (radius / length)
        if self.factor is None and length < radius / 2 and len(values) and not self.layout.constraints:
            upward = directions[:, 0] * (radius / 2 / self.length(directions[:, 0]))
            return max(step, step + upward, step - upward, key=self.gain_of)
        return step


def guides(model: Quadratic, smoother: Smoother) -> list[Quadratic]:
    """For each penalised parameter, its model under RS's weights, on which smoothing is chosen and df are counted.

    The observed information of a shape parameter is too noisy for that: where it nearly vanishes, lambda collapses.
    """
    points = [model.point.guide(k) for k in model.likelihood.smoothed if k in model.layout.active]
    return [model if point is model.point else Quadratic(model.likelihood, point, smoother) for point in points]


def retuned(model: Quadratic, smoother: Smoother) -> tuple[Quadratic, float]:
    """The model after one update of the smoothing parameters, and how far they moved."""
    if not smoother.tuned.intersection(model.layout.penalties):
        return model, 0.0
    moved = 0.0
    for guide in guides(model, smoother):
        if guide.factor is not None:  # as in R, a constrained curve takes the lambda of the free one
            best = guide.coefs + guide.factor.solve(guide.gradient)
            moved = max(moved, smoother.update(guide.point, best, guide.free_covariance, guide.edf))
    return Quadratic(model.likelihood, model.point, smoother), moved
