"""One model's estimator: which priors and which likelihood it has, and the climb from any start."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..design import Thetas
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood, Point
from ..priors import Ridge
from . import marginal
from .control import Control, Optimum, Path
from .outer import joint
from .outer.criterion import Criterion, chosen_blocks
from .outer.restraint import Restraint, weak_priors
from .outer.restriction import CoxReid, location_and_others
from .rs import backfitting, cycles, rules
from .rs.tuner import Tuner
from .starts.default import starting_point


class Estimator:
    """
    - Ordinary terms alone: RS, then Newton steps if they are needed.
    - Random effects: the marginal likelihood, or REML.
    - Smooth terms: either of those, under the weak priors, with the lambdas that maximise the criterion.
    - ``method="rs"``: R's algorithm, whatever the terms.

    `origin` is the default start. If asked to fit `jointly`, it maximises over the random effects, with their
    variances held where they start.
    """

    def __init__(self, likelihood: Likelihood, control: Control, jointly: bool = False) -> None:
        self.likelihood, self.control = likelihood, control
        self._holds_variances = jointly and marginal.applies(likelihood, control)
        self.is_marginal = not jointly and marginal.applies(likelihood, control)
        has_smooths = any(isinstance(own, Ridge) for own, _ in likelihood.layout.precisions.values())
        self.is_restrained = control.method != "rs" and (
            control.restrain == "always" or (control.restrain and has_smooths)
        )
        is_plain = rules.runs_rs_to_the_end(likelihood) and not (self.is_restrained or control.reml)
        self.is_rs = control.method == "rs" or is_plain
        self._backfits = backfitting.pays(likelihood, control)

    @cached_property
    def origin(self) -> np.ndarray:
        return starting_point(self.likelihood, {}, () if self._backfits else self.likelihood.free[:1])[0]

    @cached_property
    def _rough(self) -> tuple[np.ndarray, Thetas, Path]:
        """Location and scale, warmed up from the default start."""
        return *self._warmed(self.origin, {}, path := Path()), path

    def _warmed(self, coefs: np.ndarray, thetas: Thetas, path: Path) -> tuple[np.ndarray, Thetas]:
        tuner = Tuner(self.likelihood, thetas)
        if self.is_marginal:
            return marginal.warm_up(tuner, self.control, coefs, path), tuner.thetas
        return cycles.warm_up(tuner, self.control, coefs, path, joint=True), tuner.thetas

    @cached_property
    def restraint(self) -> Restraint:
        """The weak priors. They do not depend on where a climb starts."""
        return weak_priors(self.likelihood, self.origin, lambda: self._rough[0]) if self.is_restrained else Restraint()

    def _adjustment(self) -> CoxReid | None:
        """Scale and shape allow for the location's smooth terms that the criterion chooses; under REML, for all."""
        likelihood, reml = self.likelihood, self.control.reml
        blocks, parameters = likelihood.layout.precisions, location_and_others(likelihood)
        if reml and (likelihood.layout.has_lasso or likelihood.layout.constraints or mixture_of(likelihood.family)):
            raise ValueError("reml=True is not available for a mixture, or beside a lasso or a monotone term.")
        if parameters is None or reml is False:
            return None
        methods = {blocks[key][0].rule.method for key in chosen_blocks(likelihood) if key[0] == parameters[0]}
        return CoxReid(likelihood, *parameters, bool(reml) or "REML" in methods) if reml or methods else None

    def fit_from(self, coefs: np.ndarray, thetas: Thetas, path: Path) -> Optimum:
        """The fit from a start that may be far from the top."""
        coefs, is_best = (
            backfitting.sweeps(self.likelihood, self.control, coefs, path) if self._backfits else (coefs, False)
        )
        if self.is_rs:
            tuner = Tuner(self.likelihood, thetas)
            reached = cycles.run(tuner, self.control, coefs, path, is_best)
            point = joint.first_point(self.likelihood, [reached, coefs, self.origin])
            found = joint.after_rs(tuner, point, self.control, self.origin, path)
            return found or self.climb([point.coefs], thetas, path)
        if coefs is self.origin and not thetas:
            reached, thetas, rough_path = self._rough
            for deviance in rough_path.deviances:
                path.add("RS", deviance)
        else:
            reached, thetas = self._warmed(coefs, thetas, path)
        return self.climb([reached, coefs], thetas, path, is_rough=True)

    def start(self, starts: list[np.ndarray], thetas: Thetas, is_rough: bool = False) -> tuple[Criterion, Point]:
        """The priors and the point at which a climb begins: the first of the `starts` that allows Newton steps."""
        likelihood, tuner = self.likelihood, Tuner(self.likelihood, thetas)
        if self.is_marginal:
            first = marginal.first_point(tuner, starts[0], self.control.nodes, is_rough)
            priors = marginal.variance_priors(first.surface, self.restraint.sds)
            return Criterion(first.surface, likelihood, tuner.thetas, self.restraint, priors), first
        tuner.model(point := joint.first_point(likelihood, starts))  # gives a theta to each term that has none
        criterion = Criterion(likelihood, likelihood, tuner.thetas, self.restraint)
        if self._holds_variances:  # small ones, or a component of a mixture would collapse onto its effects
            held = {key for keys in likelihood.layout.factors for key in keys} & criterion.tuner.tuned
            criterion.tuner.tuned -= held
            criterion.thetas |= {key: 10 * criterion.thetas[key] for key in held - thetas.keys()}
        return criterion, point

    def climb(self, starts: list[np.ndarray], thetas: Thetas, path: Path, is_rough: bool = False) -> Optimum:
        """Newton steps alone."""
        criterion, point = self.start(starts, thetas, is_rough)
        criterion.adjustment = self._adjustment()
        found = (marginal if self.is_marginal else joint).climb(criterion, point, self.control, self.origin, path)
        found.lambda_errors = criterion.lambda_errors()
        return found
