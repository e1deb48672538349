"""Joint Newton steps inside a trust region, alternating with updates of the smoothing parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..likelihood import Curvature, Point
from . import tolerances as tol
from .quadratic import Quadratic
from .smoothing import PenaltyTuner


def climb(
    tuner: PenaltyTuner,
    point: Point,
    report: Callable[[float], None],
    curvature: Curvature = "observed",
    tolerance: float = tol.TIGHT,
) -> tuple[Quadratic, bool]:
    """Climb from `point` until nothing is left to gain. Returns the last model and whether smoothing settled."""
    tuner.forget()
    if tuner.tuned:
        tolerance = max(tolerance, tol.LOOSE)
    radius, last_gain = 1.0, np.inf
    falls: list[float] = []
    calmest = None
    for _ in range(tol.MAX_STEPS):
        model, moved = tuner.retuned(tuner.model(point))
        # A gain that shrinks only linearly is a parameter on its way to a limit, which is never reached.
        reached = model.gain < tolerance or (model.gain < tol.LOOSE and last_gain < tol.STALL_GAIN)
        recent = falls[-tol.STALL_STEPS :]
        stalled = len(recent) == tol.STALL_STEPS and sum(recent) < max(tol.STALL_GAIN, 10 * tolerance)
        if (reached and moved < tol.SETTLED) or stalled:
            break
        if moved < tol.SETTLED and model.gain < tol.CALM:
            calmest = model
        last_gain = model.gain
        trial, radius = trusted_move(model, radius, curvature)
        if trial is None:
            if moved < tol.SETTLED:
                break
            falls.append(0.0)
            radius = 1.0
            continue
        falls.append(model.objective - model.objective_at(trial))
        point = trial
        report(point.deviance)
    # The last tiny steps can land on a cusp, or in rounding noise, where the model is worse than it just was.
    if calmest and calmest.gain < model.gain and abs(calmest.point.deviance - point.deviance) < tol.SAME_DEVIANCE:
        point = calmest.point
    return tuner.model(point), moved < tol.NEARLY_SETTLED


def trusted_move(model: Quadratic, radius: float, curvature: Curvature) -> tuple[Point | None, float]:
    """Shrink the region until a step helps. Returns the new point, if any, and the next radius."""
    for _ in range(tol.HALVINGS):
        step = model.trusted_step(radius)
        step = step / max(1.0, model.stride(step) / tol.LONGEST_NEWTON_STEP)
        expected, length = model.gain_of(step), model.length(step)
        if not expected > tol.NO_FORECAST:
            break
        trial = model.likelihood.evaluate(model.moved(step), model.layout.active, curvature)
        actual = model.objective - model.objective_at(trial)
        if expected < model.noise and actual > -model.noise:
            return trial, radius
        if actual > 0:
            if actual < tol.POOR_FORECAST * expected:
                return trial, length / 2
            return trial, max(radius, 2 * length) if actual > tol.GOOD_FORECAST * expected else radius
        radius = length / 4
    return None, radius
