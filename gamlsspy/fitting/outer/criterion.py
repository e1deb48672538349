"""The priors during a climb, moved towards the maximum of the criterion between its Newton steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...design import Key, Thetas
from ...likelihood import Likelihood, Point
from ...priors import CoefficientPrior, ExponentialSd, Precision, Ridge, Tilt
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from ..objective import Objective
from ..rs.tuner import Tuner
from .restraint import Restraint
from .smoothing import LONGEST_MOVE, SdPriors, SmoothingProblem, Trial

#: A prior has materially moved a parameter if it costs this much deviance an observation, which moves z-scores by
#: about 0.1; or, on many rows, `_TRUSTED_GAIN` in all.
_MATERIAL = 0.015
#: On any number of rows, a quadratic model is trusted for a step that gains this much: three standard errors.
_TRUSTED_GAIN = 9.0
#: The greatest variance of a log lambda, which allows a factor of 500 either way. The criterion is flat towards a
#: straight line, and would allow any.
_WIDEST_RHO = 10.0
#: A term with this many lambdas often has several maxima. Its search starts on the rough side, as mgcv's does, since
#: a lambda that the warm-up has sent to infinity does not come back.
_MANY_PENALTIES = 3


def chosen_blocks(likelihood: Likelihood) -> list[Key]:
    """The smooth terms whose lambdas maximise the criterion. The rest are given, or ask for one of R's rules."""

    def is_chosen(precision: Precision) -> bool:
        rule = precision.rule
        is_free = rule.lam is None and rule.df is None and rule.method in ("ML", "REML")
        return is_free and isinstance(precision, Ridge) and not precision.is_lasso

    layout = likelihood.layout
    return [key for key, (own, _) in layout.precisions.items() if is_chosen(own) and key not in layout.constraints]


class Criterion:
    """The priors of an `objective`, which is the `likelihood` or its integral over the random effects.

    Parameters
    ----------
    thetas
        Where each block's precision starts.
    priors
        Any on the objective's coefficients besides those of the `restraint`.

    Attributes
    ----------
    adjustment
        If it is set, it gives the slope in the coefficients of the criterion's -log|H + S| / 2, from the model and the
        diagonal of the inverse of H + S.
    """

    def __init__(
        self,
        objective: Objective,
        likelihood: Likelihood,
        thetas: Thetas,
        restraint: Restraint,
        priors: Sequence[CoefficientPrior] = (),
    ) -> None:
        self.objective, blocks = objective, objective.layout.precisions
        self.adjustment: Callable[[Quadratic, np.ndarray], np.ndarray] | None = None
        self.priors = [*priors, restraint.coefficients] if restraint.coefficients else list(priors)
        self.tilts: list[Tilt] = []
        self._last_gap, self._relaxation = np.zeros(0), 1.0
        self.chosen, self.tuner = chosen_blocks(likelihood), Tuner(likelihood, thetas)
        self.tuner.tuned &= blocks.keys() - self.chosen
        self.thetas = self.tuner.thetas
        scales = [k for k in likelihood.free if likelihood.roles[k] == "scale" and likelihood.scalar[k]]
        self._constant_scales = [likelihood.layout.columns[k].start for k in scales]
        self._latest: tuple[SmoothingProblem, Trial] | None = None
        if self.chosen:
            self._lay_out(restraint)

    def _lay_out(self, restraint: Restraint) -> None:
        """List the chosen blocks' coefficients, and for each lambda its block, its penalty and its prior."""
        layout, powers = self.objective.layout, []
        rows: list[np.ndarray] = []
        self._keys: list[Key] = []
        self._lambdas: dict[Key, np.ndarray] = {}  # the places in rho of each block's, which linked blocks share
        linked: dict[Any, np.ndarray] = {}
        for key in self.chosen:
            precision, where = layout.precisions[key]
            assert isinstance(precision, Ridge)
            count = len(precision.constant(1.0))
            if (link := (key[0], precision.link or key, count)) not in linked:
                linked[link] = len(rows) + np.arange(count)
                rows += list(np.zeros((count, layout.size)))
                self._keys += [key] * count
                powers += [not precision.may_vanish] * count
            self._lambdas[key] = linked[link]
            for j, shape in zip(linked[link], [1.0] if precision.shapes is None else precision.shapes):
                rows[j][where] = shape
        self._places = np.flatnonzero(np.any(rows, axis=0))
        self._shapes = shapes = np.array(rows)[:, self._places]
        variances = np.divide(self.objective.mass[self._places], shapes, out=np.zeros(shapes.shape), where=shapes > 0)
        held = np.array([j for j, key in enumerate(self._keys) if key[0] in restraint.sds], dtype=int)
        own = [restraint.sds[self._keys[j][0]] for j in held]
        prior = ExponentialSd(
            np.array([sd.mean for sd in own]), np.array([sd.reach for sd in own]), np.take(powers, held)
        )
        self._sd_priors = SdPriors(held, np.sqrt(variances[held].sum(axis=1)), prior) if len(held) else None
        self._last_move, self._radius = np.zeros(len(rows)), np.full(len(rows), np.inf)
        rho = self._rho
        if self._sd_priors:  # no sd starts far under its prior, from where it would take several steps to come back
            rho[held] = np.minimum(rho[held], 2 * np.log(2 * self._sd_priors.sizes / prior.mean))
        self._rho = rho

    @property
    def _rho(self) -> np.ndarray:
        """The logs of the chosen lambdas. Linked blocks start from the mean of theirs."""
        places = np.concatenate([self._lambdas[key] for key in self.chosen])
        logs = np.log(np.concatenate([self.thetas[key] for key in self.chosen]))
        return np.bincount(places, logs) / np.bincount(places)

    @_rho.setter
    def _rho(self, rho: np.ndarray) -> None:
        self.thetas |= {key: np.exp(rho[self._lambdas[key]]) for key in self.chosen}

    @property
    def is_fixed(self) -> bool:
        """Whether the priors never change."""
        return not (self.chosen or self.tuner.tuned or self.adjustment)

    def hold(self) -> None:
        """Keep the priors as they now are."""
        self.chosen, self.tuner.tuned, self.adjustment = [], set(), None

    def model(self, point: Point) -> Quadratic:
        return model_at(self.objective, point, self.thetas, [*self.priors, *self.tilts])

    def update(self, model: Quadratic, radius: float) -> tuple[Quadratic, float]:
        """Until the model is near enough to its top to be trusted, the expected information stands in for its own."""
        if self.is_fixed:
            return model, 0.0
        trusted = max(_TRUSTED_GAIN, tol.NEAR * model.total_weight)
        point = self.objective.laplace(model.point)
        own = model if point is model.point else self.model(point)
        if not model.gain < trusted or own.factor is None or self.tuner.likelihood.derivatives.has_cusp:
            covariance, best = self._by_scoring(model.point, radius)
        else:
            covariance, best = own.free_covariance.head, model.coefs + model.shortened(radius)
        for j in self._constant_scales:  # as in REML, these are maximised over with the lambdas, and not integrated out
            covariance = covariance - np.outer(covariance[j], covariance[j] / covariance[j, j])
        changes = [self._choose(model.point, covariance, best, trusted)] if self.chosen else [0.0]
        for k in sorted({k for k, _ in self.tuner.tuned}):
            changes.append(self.tuner.update(self.guide(model.point, k)))
        if self.adjustment:
            self._tilt_towards(self.adjustment(model, covariance.diagonal()))
        return self.model(model.point), max(changes)

    def _tilt_towards(self, slope: np.ndarray) -> None:
        """A slope that changes fast with the coefficients would swing to and fro. Aitken's relaxation stops that."""
        present = self.tilts[0].slope if self.tilts else 0 * slope
        gap, last = slope - present, self._last_gap
        if len(last) and (change := gap - last).any():
            self._relaxation = np.clip(-self._relaxation * (last @ change) / (change @ change), 0.1, 1.0)
        self.tilts, self._last_gap = [Tilt(present + self._relaxation * gap)], gap

    def _by_scoring(self, point: Point, radius: float) -> tuple[np.ndarray, np.ndarray]:
        """The fixed coefficients' covariance and best values, one parameter at a time."""
        layout = self.objective.layout
        covariance, best = np.eye(layout.fixed), point.coefs.copy()
        for k in {key[0] for key in layout.precisions}:
            guide, where = self.guide(point, k), layout.columns[k]
            covariance[where, where] = guide.free_covariance.head[: guide.layout.fixed, : guide.layout.fixed]
            best[guide.index] += guide.shortened(radius)
        return covariance, best

    def guide(self, point: Point, k: int) -> Quadratic:
        """Parameter k's model under RS's weights, on which R's rules work."""
        return model_at(self.objective, self.objective.scoring(point, k), self.thetas)

    def _choose(self, point: Point, covariance: np.ndarray, best: np.ndarray, trusted: float) -> float:
        """Move the chosen lambdas to their best values on this model, as far as it can be trusted.

        The information changes with the coefficients, so a lambda may swing to and fro. Its moves are then bracketed.
        """
        places, rho = self._places, self._rho
        problem = SmoothingProblem(covariance[places][:, places], best[places], self._shapes, rho)
        if np.isinf((start := problem.at(rho, self._sd_priors)).value):
            return np.inf
        low = np.maximum(rho - np.minimum(self._radius, LONGEST_MOVE), self._least(point))
        first = np.maximum(rho, low)
        if self._latest is None and (many := [own for own in self._lambdas.values() if len(own) >= _MANY_PENALTIES]):
            first, low, trusted = problem.rough(first, np.concatenate(many)), self._least(point), np.inf
        allowed = problem.at(first, self._sd_priors) if (first != rho).any() else start
        top = problem.maximum(allowed, low, np.maximum(rho + self._radius, low))
        while top.gain > trusted:
            top = problem.at((rho + top.rho) / 2, self._sd_priors)
        move, last = top.rho - rho, self._last_move
        swings = (move * last < 0) & (np.abs(move) > np.abs(last) / 2)
        self._radius, self._last_move = np.where(swings, np.abs(move) / 2, 1.2 * self._radius), move
        self._rho, self._latest = top.rho, (problem, top)
        return float((np.abs(top.df - start.df) / np.sqrt(1 + top.df)).max())

    def lambda_errors(self) -> dict[Key, np.ndarray]:
        """See `Optimum`. They come from the criterion's curvature in the log lambdas."""
        if not (self._latest and np.isfinite((top := self._latest[1]).value)):
            return {}
        values, vectors = np.linalg.eigh(top.curvature + np.diag(top.gradient))
        errors = (vectors / np.sqrt(np.maximum(values, 0.0) + 1 / _WIDEST_RHO)).T
        return {key: errors[:, own] for key, own in self._lambdas.items()}

    def _least(self, point: Point) -> np.ndarray:
        """The least log lambdas that the terms' ``max.df`` allow."""
        least = np.full(len(self._keys), -np.inf)
        for j, key in enumerate(self._keys):
            if (df := self.objective.layout.precisions[key][0].rule.max_df) is not None:
                least[j] = np.log(self.tuner.lambda_for(self.guide(point, key[0]), key, df))
        return least

    def restrained(self, model: Quadratic, owner: np.ndarray) -> tuple[int, ...]:
        """The parameters that the weak priors have materially moved. `owner` has each coefficient's.

        The deviance that the priors cost is what a step without them would gain, in the coefficients and in rho.
        """
        costs = np.zeros(len(self.objective.roles))

        def share_out(gain: float, parameters: Any, parts: np.ndarray) -> None:
            shares = np.maximum(np.bincount(parameters, parts, len(costs)), 0.0)
            costs[:] += gain * shares / max(shares.sum(), tol.TIGHT)

        if self.priors:
            free = model_at(self.objective, model.point, self.thetas, self.tilts)
            step = free.trusted_step(1.0)
            share_out(free.gain_of(step), owner, free.gradient * step)
        if self.chosen and self._sd_priors and self._latest:
            problem, top = self._latest
            start = problem.at(top.rho, None)
            other = problem.maximum(start, problem.low, top.rho)
            share_out(
                2 * (other.value - start.value), [k for k, _ in self._keys], start.gradient * (other.rho - top.rho)
            )
        moved = np.flatnonzero(costs > min(_MATERIAL * model.total_weight, _TRUSTED_GAIN))
        return tuple(k for k in moved.tolist() if self.objective.roles[k] != "location")
