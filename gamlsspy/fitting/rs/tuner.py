"""R's rules for lambda, applied as a fit goes along."""

from __future__ import annotations

import math

import numpy as np

from ...design import Key, Thetas
from ...likelihood import Likelihood, Point
from ...priors import LambdaRule, LevelPrecision
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from .criteria import LEAST_RESIDUAL_SHARE, propose
from .levels import level_df, update_levels

#: By role, how stiff a term starts, and the most that its log lambda may fall in one update. A shape is hard to
#: estimate, and can run wild before the rest settles.
_CAUTION = {"location": (0.3, 6.0), "scale": (1.0, 4.0), "shape": (10.0, 1.5), "probability": (10.0, 1.5)}
#: A curve with fewer df than this does nothing yet. In a location or scale the fall of lambda to there is not counted.
_NO_CURVE = 0.2
#: The least dispersion that smoothing allows for, so that a few rows fitted exactly cannot ask for ever less of it.
_LEAST_DISPERSION = 0.25
#: When RS has stopped, one more update may move a term's df this far, over their root: R's own rule stops that early.
_SETTLED_AS_IN_R = 0.5


class Tuner:
    """Holds the theta of each penalised block, and moves those in `tuned` by their rules."""

    def __init__(self, likelihood: Likelihood, thetas: Thetas | None = None) -> None:
        self.likelihood = likelihood
        self.thetas = dict(thetas or {})
        self.tuned: set[Key] = set()
        self._plain: Quadratic | None = None
        for key, (precision, _) in likelihood.layout.precisions.items():
            if precision.rule.lam is None:
                self.tuned.add(key)
            else:
                self.thetas[key] = precision.constant(precision.rule.lam)
        self.forget()

    def forget(self) -> None:
        """Start the damping afresh."""
        self._last_move: dict[Key, list[float]] = {}
        self._pace: dict[Key, list[float]] = {}
        self._updates: dict[Key, int] = {}
        self._turns: dict[Key, int] = {}

    def model(self, point: Point) -> Quadratic:
        """The quadratic model at a point. A theta not yet set starts where its term has a few degrees of freedom."""
        if not point.layout.precisions:  # nothing can change, so a point's factor is kept
            if self._plain is None or self._plain.point is not point:
                self._plain = model_at(self.likelihood, point, self.thetas)
            return self._plain
        for key, (precision, where) in point.layout.precisions.items():
            if key not in self.thetas:
                information = np.abs(point.hessian.diagonal()[where])
                share = 1 / len(information) if isinstance(precision, LevelPrecision) else 0.1
                stiffness = _CAUTION[self.likelihood.roles[key[0]]][0]
                self.thetas[key] = precision.constant((information.sum() or 1.0) * share * stiffness)
        return model_at(self.likelihood, point, self.thetas)

    def completed(self, coefs: np.ndarray) -> Thetas:
        """The thetas, with a start for each that has none."""
        for k in {key[0] for key in self.tuned - self.thetas.keys()}:
            self.model(self.likelihood.evaluate(coefs, (k,), "scoring"))
        return self.thetas

    def is_settled(self, point: Point) -> bool:
        """Whether one more update at a point would change little."""
        other = Tuner(self.likelihood, self.thetas)
        guides = (self.model(self.likelihood.scoring(point, k)) for k in {k for k, _ in self.tuned})
        return all(other.update(guide) < _SETTLED_AS_IN_R for guide in guides)

    def lambda_for(self, guide: Quadratic, key: Key, df: float) -> float:
        """The lambda that gives a block these degrees of freedom."""
        return propose(guide, guide.coefs, key, self.thetas[key], LambdaRule(df=df), 1.0).theta.item()

    def update(self, guide: Quadratic) -> float:
        """One update of a parameter's thetas, on its model under RS's weights.

        Returns the greatest change in a term's df, relative to the root of the df.
        """
        if guide.factor is None:
            return 0.0
        best = guide.coefs + guide.factor.solve(guide.gradient)
        moved = 0.0
        for key, (precision, _) in guide.layout.precisions.items():
            if key not in self.tuned:
                continue
            if (theta := self.thetas[key]).ndim == 2:
                dispersion = self._level_dispersion(guide, key)
            else:
                dispersion = self._dispersion(guide.point, guide.edf, key[0])
            if theta.ndim == 2 and len(theta) > 1:
                self.thetas[key], change = update_levels(guide, best, key, theta, dispersion)
                moved = max(moved, change)
                continue
            proposal = propose(guide, best, key, theta, precision.rule, dispersion)
            before = proposal.df(theta)
            move = np.log(proposal.theta / theta)
            move = self._damp(key, move, before) if proposal.gain is None else self._jump(key, move, proposal.gain)
            self.thetas[key] = theta * np.exp(move)
            after = proposal.df(self.thetas[key])
            moved = max(moved, abs(after - before) / math.sqrt(1 + after))
        return moved

    def random_dispersions(self, guide: Quadratic, edf: dict[Key, float]) -> tuple[dict[int, float], dict[Key, float]]:
        """`Optimum.dispersions` and `prior_scales`, for the random terms whose lambda was chosen here."""
        keys = [key for keys in guide.layout.factors for key in keys if key in self.tuned]
        by_parameter = {k: self._dispersion(guide.point, edf, k) for k, _ in keys}
        return by_parameter, {key: self._level_dispersion(guide, key) for key in keys}

    def _dispersion(self, point: Point, edf: dict[Key, float], k: int, random: bool = False) -> float:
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
        ratio /= max(1 - spent / max(observations.total_weight, len(observations)), LEAST_RESIDUAL_SHARE)
        return float(max(ratio, 1.0 if self.likelihood.family.kind == "discrete" and not random else _LEAST_DISPERSION))

    def _level_dispersion(self, guide: Quadratic, key: Key) -> float:
        """The dispersion as R takes it for one random term, which is that term's variance times its lambda."""
        return self._dispersion(guide.point, {key: level_df(guide, key, self.thetas[key])}, key[0], random=True)

    def _jump(self, key: Key, move: np.ndarray, gain: float) -> np.ndarray:
        """A lasso's GAIC has many dips of about the same depth, and which is deepest changes with the fit.

        So that lambda does not go round them for ever, a move must gain one unit for each time it has turned back.
        """
        if gain < self._turns.get(key, 0):
            return 0 * move
        self._turns[key] = self._turns.get(key, 0) + (move.item() * self._last_move.get(key, [0.0])[0] < 0)
        self._last_move[key] = [move.item()]
        return np.maximum(move, -_CAUTION[self.likelihood.roles[key[0]]][1])

    def _damp(self, key: Key, move: np.ndarray, df: float) -> np.ndarray:
        """Slow a log lambda that swings to and fro, and limit its fall. After many updates it may only rise."""
        moves = move.ravel().tolist()
        history = zip(moves, self._last_move.get(key, moves), self._pace.get(key, [1.0] * len(moves)))
        paces = [
            pace / 2 if now * last < 0 and abs(now) > 0.5 * abs(last) else min(1.0, 1.3 * pace)
            for now, last, pace in history
        ]
        self._pace[key], self._last_move[key] = paces, moves
        self._updates[key] = self._updates.get(key, 0) + 1
        fall = 0.0 if self._updates[key] > tol.MAX_TRIES else _CAUTION[self.likelihood.roles[key[0]]][1]
        if fall and 0 < df < _NO_CURVE and not self.likelihood.is_shape(key[0]):
            fall += math.log(_NO_CURVE / df)  # so small a df is inversely proportional to lambda
        return np.array([pace * max(now, -fall) for now, pace in zip(moves, paces)]).reshape(move.shape)
