"""Joint Newton steps inside a trust region, alternating with updates of the smoothing parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .kernel import Curvature
from .likelihood import Likelihood, Point
from .quadratic import Quadratic, retuned
from .smoothing import Smoother

MAX_STEPS = 400
#: Smoothing has settled when no term's df moves by more than this, relative to the root of its df.
SETTLED = 2e-3
TIGHT = 1e-8


def climb(
    likelihood: Likelihood,
    smoother: Smoother,
    point: Point,
    report: Callable[[float], None],
    curvature: Curvature = "observed",
    tolerance: float = TIGHT,
) -> tuple[Quadratic, bool]:
    """Climb from `point` until nothing is left to gain. Returns the last model and whether smoothing settled."""
    smoother.forget()
    if smoother.tuned:
        tolerance = max(tolerance, 1e-6)
    radius, last_gain = 1.0, np.inf
    falls: list[float] = []
    calmest = None
    for _ in range(MAX_STEPS):
        model, moved = retuned(Quadratic(likelihood, point, smoother), smoother)
        # A gain that shrinks only linearly is a parameter on its way to a limit, which is never reached.
        reached = model.gain < tolerance or (model.gain < 1e-6 and last_gain < 1e-5)
        crawling = len(falls) >= 12 and sum(falls[-12:]) < max(1e-5, 10 * tolerance)
        if (reached and moved < SETTLED) or crawling:
            break
        if moved < SETTLED and model.gain < 1e-4:
            calmest = model
        last_gain = model.gain
        trial, radius = _step(model, radius, curvature)
        if trial is None:
            if moved < SETTLED:
                break
            falls.append(0.0)
            radius = 1.0
            continue
        falls.append(model.objective - model.objective_at(trial))
        point = trial
        report(point.deviance)
    # The last tiny steps can land on a cusp, or in rounding noise, where the model is worse than it just was.
    if calmest is not None and calmest.gain < model.gain and abs(calmest.point.deviance - point.deviance) < 1e-3:
        point = calmest.point
    return Quadratic(likelihood, point, smoother), moved < 10 * SETTLED


def _step(model: Quadratic, radius: float, curvature: Curvature) -> tuple[Point | None, float]:
    """Shrink the region until a step helps. Returns the new point, if any, and the next radius."""
    for _ in range(40):
        step = model.trusted_step(radius)
        step = step / max(1.0, model.stride(step) / 10)
        expected, length = model.gain_of(step), model.length(step)
        if not expected > 1e-11:
            break
        trial = model.likelihood.evaluate(model.moved(step), model.layout.active, curvature)
        actual = model.objective - model.objective_at(trial)
        if expected < model.noise and actual > -model.noise:
            return trial, radius
        if actual > 0:
            if actual < 0.25 * expected:
                return trial, length / 2
            return trial, max(radius, 2 * length) if actual > 0.7 * expected else radius
        radius = length / 4
    return None, radius
