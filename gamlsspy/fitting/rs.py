"""The RS algorithm of Rigby and Stasinopoulos (2005): scoring steps on one parameter at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..likelihood import Curvature, Point
from . import rules
from . import tolerances as tol
from .quadratic import Quadratic
from .smoothing import PenaltyTuner

#: What a pass computes: derivatives in these parameters, with this curvature.
Request = tuple[tuple[int, ...], Curvature]


def cycles(
    tuner: PenaltyTuner,
    coefs: np.ndarray,
    visit: tuple[int, ...],
    rough: bool = False,
    final_fall: float = 0.0,
    is_glm: bool = False,
) -> Iterator[tuple[Point, float]]:
    """Cycle over the parameters in `visit` without end, giving each cycle's last point and its fall in deviance.

    A parameter is left when a step barely moves the deviance. In a `rough` warm-up the step must also have been
    expected to gain little, since a poor step far from the top says nothing about what remains.

    The pass that checks a step also prepares whatever is likely to come next: another step, the next parameter's
    first, or the joint information if the whole cycle will have gained under `final_fall`. If the model `is_glm`, any
    cycle may be the last, and a sole parameter's steps near the top use that information.
    """
    likelihood = tuner.likelihood
    tolerance = tol.ROUGH * likelihood.observations.total_weight if rough else tol.INNER_TOLERANCE
    exact = [k for k in visit if rules.is_least_squares(likelihood, k)]
    point = likelihood.evaluate(coefs, visit[:1], "scoring")
    while True:
        before = point.deviance
        for k, following in zip(visit, (*visit[1:], visit[0])):
            for _ in range(tol.WARM_UP_STEPS if rough else tol.INNER_STEPS):
                if point.layout.active != (k,):
                    point = likelihood.evaluate(point.coefs, (k,), "scoring")
                model = tuner.model(point)
                if math.isinf(point.deviance):
                    point = replace(point, deviance=likelihood.deviance(point.coefs))
                    break
                model, _ = tuner.retuned(model)
                if model.gain < (tol.UNCHECKED if is_glm else tol.NOTHING):
                    break
                wanted: Request = (k,), "scoring"
                if is_glm and len(visit) == 1 and model.gain < tol.FINE_CYCLE * model.total_weight:
                    wanted = (k,), "observed"
                elif model.gain < tolerance or k in exact:
                    # With one parameter in all, the next cycle only confirms this one.
                    fall = abs(before - point.deviance) * (len(likelihood.free) > 1) + model.gain
                    is_final = k == visit[-1] and (is_glm or fall < final_fall)
                    wanted = (likelihood.free, "observed") if is_final else ((following,), "scoring")
                previous, point = point, _step(model, wanted, rough and not likelihood.derivatives.stated[k])
                if k in exact:
                    break
                if abs(previous.deviance - point.deviance) < tolerance and (
                    not rough or model.gain < tolerance or point is previous
                ):
                    break
        yield point, before - point.deviance


def _step(model: Quadratic, wanted: Request, lengthen: bool) -> Point:
    """Take the scoring step, halved until it helps. Returns the same point if none does."""
    step, found = model.step, model.point
    step = model.solve(model.damped(tol.FLAT))[0] if step is None else step
    if rules.is_log_scale(model.likelihood, k := model.layout.active[0]):
        step = rules.rescaled(step, model.gradient[0] / model.total_weight)
    if model.likelihood.unitless[k]:
        length = math.sqrt(model.likelihood.mass[model.index].dot(step * step))
        step = step * (tol.LONGEST_SCORING_STEP / length) if length > tol.LONGEST_SCORING_STEP else step

    def attempt(share: float, _: Any) -> bool:
        nonlocal found
        trial = model.likelihood.evaluate(model.moved(share * step), *wanted)
        if not model.objective_at(trial) <= model.objective + model.noise:
            return True
        found = _lengthened(model, share * step, trial, wanted) if lengthen and not model.layout.constraints else trial
        return False

    rules.halve(attempt, model.gradient.dot(step))
    return found


def _lengthened(model: Quadratic, step: np.ndarray, point: Point, wanted: Request) -> Point:
    """Far from the maximum, squared scores overstate the curvature many times. Go on while the gain is near linear."""
    likelihood = model.likelihood
    room = 1 / np.sqrt(likelihood.mass[model.index] @ step**2) if likelihood.unitless[model.layout.active[0]] else 1e12
    while model.objective - model.objective_at(point) > 2 * tol.NEARLY_LINEAR * model.gradient @ step > tol.LOOSE:
        room, step = room / tol.LENGTHEN, step * tol.LENGTHEN
        if room <= 0.5:
            break
        trial = likelihood.evaluate(model.moved(step), *wanted)
        if not model.objective_at(trial) < model.objective_at(point):
            break
        point = trial
    return point
