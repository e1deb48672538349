"""Maximising the penalised likelihood over all coefficients together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...likelihood import Likelihood, Point
from .. import tolerances as tol
from ..control import Control, Optimum, Path
from ..diagnose import diagnose, is_certified
from ..inner import newton
from ..inner.quadratic import Quadratic
from ..inner.steps import model_at
from ..rs import rules
from ..rs.tuner import Tuner
from .criterion import Criterion


def first_point(likelihood: Likelihood, starts: Sequence[np.ndarray]) -> Point:
    """The first of these at which second derivatives do not overflow."""
    for coefs in starts:
        if math.isfinite((point := likelihood.evaluate(coefs, likelihood.free, "observed")).deviance):
            return point
    raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")


def climb(criterion: Criterion, point: Point, control: Control, origin: np.ndarray, path: Path) -> Optimum:
    """Newton steps from `point`. `origin` is the default start, from which a parameter's travel is measured."""
    likelihood = criterion.tuner.likelihood

    def report(point: Point) -> None:
        path.add("Newton", point.deviance)

    tolerance = min(tol.TIGHT if criterion.is_fixed else tol.COARSE, control.c_crit)
    if not likelihood.derivatives.has_cusp:
        model, is_settled = newton.climb(criterion, point, report, tolerance)
        judge, restrained = model, criterion.restrained(model, model.layout.owner)
    else:
        # Steps with RS's weights stride over the cusps. Only the secant curvature can settle into one.
        if criterion.is_fixed:  # where smoothing is chosen on the way, the outer product saves little
            point = likelihood.evaluate(point.coefs, likelihood.free, "outer")
            model, is_settled = newton.climb(criterion, point, report, tol.COARSE, "outer", tol.SAME_MAXIMUM)
        else:
            model, is_settled = newton.climb(criterion, point, report, tol.COARSE)
        judge, restrained = model, criterion.restrained(model, model.layout.owner)
        if math.isfinite((point := likelihood.evaluate(model.coefs, likelihood.free, "secant")).deviance):
            criterion.hold()
            judge = newton.climb(criterion, point, report, min(tol.TIGHT, tolerance), "secant")[0]
            model = criterion.model(likelihood.evaluate(judge.coefs, likelihood.free, "observed"))
            if model.factor is None:  # squared scores and second derivatives disagree too much to give a covariance
                model = criterion.model(likelihood.evaluate(judge.coefs, likelihood.free, "outer"))
    is_polished = judge is model and model.gain < tolerance
    found = conclude(criterion.tuner, model, judge, is_settled, control, origin, path, is_polished)
    found.restrained = restrained
    found.prior_cost = -2 * sum(prior.log_density(found.coefs) for prior in criterion.priors)
    return found


def conclude(
    tuner: Tuner,
    model: Quadratic,
    judge: Quadratic,
    is_settled: bool,
    control: Control,
    origin: np.ndarray,
    path: Path,
    take_step: bool = False,
) -> Optimum:
    """The answer at the point of `model`. The certificate is that of `judge`, which differs only beside a cusp.

    With `take_step` the model's step is too small to need a check, and it improves the coefficients' last digits.
    """
    likelihood, coefs, deviance = tuner.likelihood, model.coefs, model.point.deviance
    certified = is_settled and bool(is_certified(judge.gain, judge.noise, control))
    troubles = diagnose(likelihood, judge, origin, certified)
    if take_step and not troubles and model.step is not None:
        coefs = coefs + model.step
    found = Optimum(coefs, deviance, model.covariance, model.conditional(), tuner.thetas, {}, certified, troubles, path)
    if likelihood.smoothed:  # degrees of freedom are counted as in R, under RS's weights
        guide = model_at(likelihood, likelihood.evaluate(coefs, likelihood.free, "scoring"), tuner.thetas)
        found.edf = (guide if math.isfinite(guide.value) else model).edf
        found.dispersions, found.prior_scales = tuner.random_dispersions(guide, found.edf)
    if coefs is not model.coefs and (likelihood.smoothed or model.priors):
        found.deviance = guide.point.deviance if likelihood.smoothed else likelihood.deviance(coefs)
        path.deviances[-1:] = [found.deviance]
    return found


def after_rs(tuner: Tuner, point: Point, control: Control, origin: np.ndarray, path: Path) -> Optimum | None:
    """The answer where RS stopped, so that R's printed digits survive; None if the default method must climb on."""
    likelihood, model = tuner.likelihood, tuner.model(point)
    take_step = rules.is_tall_glm(likelihood, control) and model.gain < tol.LOOSE
    if control.method == "auto" and not (take_step and 10 * model.gain < tol.LOOSE):  # else Newton would stop here too
        variances = (model.covariance.variances() * likelihood.mass)[np.array(likelihood.unitless)[model.layout.owner]]
        if rules.needs_newton(model.gain, variances.sum() * len(likelihood.observations), control):
            return None
    return conclude(tuner, model, model, tuner.is_settled(point), control, origin, path, take_step)
