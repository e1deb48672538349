"""Choosing the penalties as a fit goes along."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from ..design import Key, LevelPrecision, Thetas
from ..likelihood import Likelihood, Point
from . import tolerances as tol
from .criteria import propose
from .level_update import level_df, update_levels
from .quadratic import Quadratic


class PenaltyTuner:
    """Holds the theta of each penalised block, and moves those in `tuned` towards their best values."""

    def __init__(self, likelihood: Likelihood, thetas: Thetas | None = None) -> None:
        self.likelihood = likelihood
        self.thetas = dict(thetas or {})
        self.tuned: set[Key] = set()
        for key, (precision, _) in likelihood.layout.precisions.items():
            if precision.rule.lam is None:
                self.tuned.add(key)
            else:
                self.thetas[key] = precision.constant(precision.rule.lam)
        #: The df of each tuned term and the largest dispersion, as the last update found them.
        self.edf: dict[Key, float] = {}
        self.noisiest = 1.0
        #: The Newton steps that all the climbs with this tuner may still take.
        self.steps = iter(range(tol.MAX_TUNED_STEPS if self.tuned else tol.MAX_STEPS))
        self._latest: tuple[Quadratic, list[Any]] | None = None  # the last model made, and its thetas
        self.forget()

    def held(self) -> PenaltyTuner:
        """A copy that changes nothing."""
        copy = PenaltyTuner(self.likelihood, self.thetas)
        copy.tuned.clear()
        return copy

    def forget(self) -> None:
        """Start the damping afresh, for a new kind of quadratic model."""
        self._last_move: dict[Key, list[float]] = {}
        self._pace: dict[Key, list[float]] = {}
        self._updates: dict[Key, int] = {}
        self._reach = np.inf

    def retreat(self, thetas: Thetas, count: int) -> None:
        """Go back to earlier thetas, for the `count`-th time, and from now on raise them more slowly."""
        self.thetas.update(thetas)
        self._reach = tol.REACHES[min(count, len(tol.REACHES)) - 1]

    def model(self, point: Point) -> Quadratic:
        """The quadratic model at a point. A theta not yet set starts where its term has a few degrees of freedom."""
        thetas = [self.thetas.get(key) for key in point.layout.precisions]
        known = self._latest
        if known and known[0].point is point and all(map(operator.is_, thetas, known[1])):
            return known[0]
        for key in [key for key in point.layout.precisions if key not in self.thetas]:
            guide = point.guide(key[0])
            precision, where = guide.layout.precisions[key]
            information = guide.hessian.diagonal()[where]
            share = 1 / len(information) if isinstance(precision, LevelPrecision) else 0.1
            stiffness = tol.STIFFNESS[self.likelihood.roles[key[0]]]
            self.thetas[key] = precision.constant((information.sum() or 1.0) * share * stiffness)
        model = Quadratic(self.likelihood, point, point.layout.penalty(self.thetas))
        self._latest = model, thetas
        return model

    def guides(self, model: Quadratic) -> list[Quadratic]:
        """For each penalised parameter, its model under RS's weights, on which smoothing is chosen and df are counted.

        The observed information of a shape parameter is too noisy for that: where it nearly vanishes, lambda collapses.
        """
        points = [model.point.guide(k) for k in self.likelihood.smoothed if k in model.layout.active]
        return [model if point is model.point else self.model(point) for point in points]

    def retuned(self, model: Quadratic) -> tuple[Quadratic, float]:
        """The model after one update of the thetas, and the largest change in df, relative to the root of the df."""
        if not self.tuned.intersection(model.layout.precisions):
            return model, 0.0
        self.edf, self.noisiest = {}, 1.0
        moved = max((self._update(guide) for guide in self.guides(model) if guide.factor), default=0.0)
        return self.model(model.point), moved

    def _update(self, guide: Quadratic) -> float:
        assert guide.factor is not None
        best = guide.coefs + guide.factor.solve(guide.gradient)  # as in R, a constrained curve takes the free one's
        moved = 0.0
        for key in (key for key in guide.layout.precisions if key in self.tuned):
            theta = self.thetas[key]
            dispersion = (
                self.level_dispersion(guide, key)
                if theta.ndim == 2
                else self.dispersion(guide.point, guide.edf, key[0])
            )
            self.edf[key], self.noisiest = guide.edf[key], max(self.noisiest, dispersion)
            if theta.ndim == 2 and len(theta) > 1:
                self.thetas[key], change = update_levels(guide, best, key, theta, dispersion)
                moved = max(moved, change)
                continue
            proposal = propose(guide, best, key, theta, dispersion)
            before = proposal.df(theta)
            self.thetas[key] = theta * np.exp(self._damp(key, np.log(proposal.theta / theta), before))
            after = proposal.df(self.thetas[key])
            moved = max(moved, abs(after - before) / math.sqrt(1 + after))
        return moved

    def dispersion(self, point: Point, edf: dict[Key, float], k: int, random: bool = False) -> float:
        """How much noisier parameter k's scores are than its information says; 1 if the family is right.

        Smoothing that ignored this would chase overdispersion or heavy tails. It also restores the residual
        variance that many random effects absorb, as REML does. For a `random` term it may fall under 1 in counts
        too.
        """
        observations, ratio = self.likelihood.observations, point.pearson[k]
        trials = observations.row_data.get("bd")
        if not 0 < ratio < np.inf or (not random and trials is not None and trials.max() == 1):
            return 1.0
        spent = sum(value for key, value in edf.items() if key[0] == k)
        ratio /= max(1 - spent / max(observations.total_weight, len(observations)), tol.LEAST_RESIDUAL_SHARE)
        return float(
            max(ratio, 1.0 if self.likelihood.family.kind == "discrete" and not random else tol.LEAST_DISPERSION)
        )

    def level_dispersion(self, guide: Quadratic, key: Key) -> float:
        """The dispersion as R takes it for one random term, which is that term's variance times its lambda."""
        return self.dispersion(guide.point, {key: level_df(guide, key, self.thetas[key])}, key[0], random=True)

    def _damp(self, key: Key, move: np.ndarray, df: float) -> np.ndarray:
        """Slow a log lambda that swings to and fro, and limit how far one model is trusted."""
        moves = move.ravel().tolist()
        history = zip(moves, self._last_move.get(key, moves), self._pace.get(key, [1.0] * len(moves)))
        paces = [
            pace / 2 if now * last < 0 and abs(now) > 0.5 * abs(last) else min(1.0, 1.3 * pace)
            for now, last, pace in history
        ]
        self._pace[key], self._last_move[key] = paces, moves
        self._updates[key] = self._updates.get(key, 0) + 1
        fall = 0.0 if self._updates[key] > tol.PATIENCE else tol.GREATEST_FALL[self.likelihood.roles[key[0]]]
        if fall and 0 < df < tol.NO_CURVE and not self.likelihood.is_shape(key[0]):
            fall += math.log(tol.NO_CURVE / df)  # so small a df is inversely proportional to lambda
        rise = self._reach if self.likelihood.layout.precisions[key][0].rule.df is None else np.inf
        return np.array([pace * min(max(now, -fall), rise) for now, pace in zip(moves, paces)]).reshape(move.shape)
