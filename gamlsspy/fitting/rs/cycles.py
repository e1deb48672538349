"""The RS algorithm of Rigby and Stasinopoulos (2005): scoring steps on one parameter at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ...likelihood import Curvature, Likelihood, Point
from .. import tolerances as tol
from ..control import Control, Path
from ..inner.line_search import halve
from ..inner.quadratic import Quadratic
from . import rules
from .tuner import Tuner

#: What a pass computes: derivatives in these parameters, with this curvature.
Request = tuple[tuple[int, ...], Curvature]
#: With this gain an observation left to RS, a Newton step has next to nothing to add.
_FINE = 1e-3
#: A step is lengthened while it gains over this share of what a straight line would.
_NEARLY_LINEAR = 0.8


def run(tuner: Tuner, control: Control, coefs: np.ndarray, path: Path, has_mean: bool = False) -> np.ndarray:
    """RS to R's stopping rule. The default method leaves it sooner if it crawls, or if a GLM is at its top.

    If the start `has_mean` at its best already, a GLM needs only its scale.
    """
    last, likelihood = np.inf, tuner.likelihood
    is_glm, final_fall = rules.is_tall_glm(likelihood, control), 0.0 if likelihood.smoothed else control.c_crit
    if not (visit := likelihood.free[has_mean and (is_glm or len(likelihood.free) == 1) :]):
        return coefs
    for point, fall in islice(_cycles(tuner, coefs, visit, False, final_fall, is_glm), control.n_cyc):
        path.add("RS", point.deviance)
        if not rules.rs_goes_on(fall, last, control):
            break
        if is_glm and tuner.model(likelihood.evaluate(point.coefs, likelihood.free, "observed")).gain < tol.LOOSE:
            break
        last = abs(fall)
    return point.coefs


def warm_up(tuner: Tuner, control: Control, coefs: np.ndarray, path: Path, joint: bool = False) -> np.ndarray:
    """Rough cycles on location and scale, until they are near enough for Newton steps, `joint` ones or others.

    On many rows a cycle costs a fraction of a Newton step, so where RS converges fast it goes nearly to the top.
    """
    likelihood = tuner.likelihood
    to_the_top = likelihood.is_tall and rules.suits_rs(likelihood) and not likelihood.layout.factors
    enough = (_FINE if to_the_top else 10 * tol.NEAR) * likelihood.observations.total_weight
    cycles = _cycles(tuner, coefs, rules.warmed_parameters(likelihood), True, enough * joint)
    for point, fall in islice(cycles, min(control.n_cyc, rules.WARM_UP_CYCLES)):
        path.add("RS", point.deviance)
        if not fall > enough:
            break
        if to_the_top:
            tuner.forget()
    return point.coefs


def _cycles(
    tuner: Tuner,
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
    tolerance = tol.NEAR * likelihood.observations.total_weight if rough else rules.INNER_TOLERANCE
    exact = [k for k in visit if rules.is_least_squares(likelihood, k)]
    point = likelihood.evaluate(coefs, visit[:1], "scoring")
    while True:
        before = point.deviance
        for k, following in zip(visit, (*visit[1:], visit[0])):
            for _ in range(2 * rules.WARM_UP_CYCLES if rough else rules.INNER_STEPS):
                if point.layout.active != (k,):
                    point = likelihood.evaluate(point.coefs, (k,), "scoring")
                model = tuner.model(point)
                if math.isinf(point.deviance):
                    point = replace(point, deviance=likelihood.deviance(point.coefs))
                    break
                if any(key[0] == k for key in tuner.tuned):
                    tuner.update(model)
                    model = tuner.model(point)
                if model.gain < (tol.LOOSE if is_glm else rules.NOTHING):
                    break
                wanted: Request = (k,), "scoring"
                if is_glm and len(likelihood.free) == 1 and model.gain < _FINE * model.total_weight:
                    wanted = (k,), "observed"
                elif model.gain < tolerance or k in exact:
                    # With one parameter in all, the next cycle only confirms this one.
                    fall = abs(before - point.deviance) * (len(likelihood.free) > 1) + model.gain
                    is_final = k == visit[-1] and (is_glm or fall < final_fall)
                    wanted = (likelihood.free, "observed") if is_final else ((following,), "scoring")
                previous, point = point, _step(likelihood, model, wanted, rough)
                if k in exact:
                    break
                if abs(previous.deviance - point.deviance) < tolerance and (
                    not rough or model.gain < tolerance or point is previous
                ):
                    break
        yield point, before - point.deviance


def _step(likelihood: Likelihood, model: Quadratic, wanted: Request, rough: bool) -> Point:
    """Take the scoring step, halved until it helps. Returns the same point if none does."""
    step, found = model.step, model.point
    step = model.solve(model.damped(tol.FLAT)) if step is None else step
    if rules.is_log_scale(likelihood, k := model.layout.active[0]):
        step = rules.rescaled(step, model.gradient[0] / model.total_weight)
    if likelihood.unitless[k]:
        length = math.sqrt(likelihood.mass[model.index].dot(step * step))
        step = step * (tol.LONGEST_STEP / length) if length > tol.LONGEST_STEP else step

    lengthen = rough and not (likelihood.derivatives.stated[k] or model.layout.constraints)

    def attempt(share: float, _: Any) -> bool:
        nonlocal found
        trial = likelihood.evaluate(model.moved(share * step), *wanted)
        if not model.value_at(trial) <= model.value + model.noise:
            return True
        found = _lengthened(likelihood, model, share * step, trial, wanted) if lengthen else trial
        return False

    halve(attempt, model.gradient.dot(step))
    return found


def _lengthened(likelihood: Likelihood, model: Quadratic, step: np.ndarray, point: Point, wanted: Request) -> Point:
    """Far from the maximum, squared scores overstate the curvature many times. Go on while the gain is near linear."""
    room = 1 / np.sqrt(likelihood.mass[model.index] @ step**2) if likelihood.unitless[model.layout.active[0]] else 1e12
    while model.value - model.value_at(point) > 2 * _NEARLY_LINEAR * model.gradient @ step > tol.LOOSE:
        room, step = room / 4, step * 4
        if room <= 0.5:
            break
        trial = likelihood.evaluate(model.moved(step), *wanted)
        if not model.value_at(trial) < model.value_at(point):
            break
        point = trial
    return point
