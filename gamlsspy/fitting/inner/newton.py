"""Newton steps inside a trust region, between which the priors' parameters may change."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ...likelihood import Curvature, Point
from .. import tolerances as tol
from .quadratic import Quadratic

#: Far more steps than any fit that converges has needed.
_MAX_STEPS = 400
#: A climb has stalled if this many steps together gain next to nothing.
_STALL_STEPS = 12
#: The region shrinks if a step gains under the first share of its forecast, and grows if over the second. These are
#: the usual values (Nocedal and Wright 2006, algorithm 4.1).
_POOR, _GOOD = 0.25, 0.7


class Outer(Protocol):
    """What holds the priors during a climb."""

    def model(self, point: Point) -> Quadratic:
        """The quadratic model at a point, under the present priors."""

    def update(self, model: Quadratic, radius: float) -> tuple[Quadratic, float]:
        """The model under better priors, and the greatest change that they make in a term's df, over its root."""


def climb(
    outer: Outer,
    point: Point,
    report: Callable[[Point], None],
    tolerance: float,
    curvature: Curvature = "observed",
    accuracy: float = tol.LOOSE,
) -> tuple[Quadratic, bool]:
    """Climb from `point` until under `tolerance` is left to gain. Returns the last model, and whether it is settled.

    `accuracy` is that of the objective itself. Steps that gain less are creeping along its errors.
    """
    model, radius, last_gain, moved, reserve = outer.model(point), 1.0, np.inf, np.inf, None
    falls: list[float] = []
    for _ in range(_MAX_STEPS):
        model, moved = outer.update(model, radius)
        is_settled = moved < tol.SETTLED
        # A gain that shrinks only linearly is a parameter on its way to a limit, which is never reached.
        is_reached = model.gain < tolerance or max(10 * model.gain, last_gain) < tol.LOOSE
        is_stalled = len(falls) >= _STALL_STEPS and sum(falls[-_STALL_STEPS:]) < max(accuracy, 10 * tolerance)
        if (is_reached and is_settled) or is_stalled:
            break
        if is_settled and model.gain < tol.COARSE:
            reserve = model
        last_gain = model.gain
        trial, radius = trusted_move(model, radius, curvature, tolerance / 100)
        if trial is None and is_settled:
            break
        falls.append(model.value - model.value_at(trial or model.point))
        if trial is not None:
            model = outer.model(trial)
            report(trial)
    # The last tiny steps can land on a cusp, or in rounding noise, where the model is worse than it just was.
    if reserve and reserve.gain < model.gain and abs(reserve.point.deviance - model.point.deviance) < 10 * tol.COARSE:
        return outer.model(reserve.point), True
    return model, moved < 10 * tol.SETTLED


def trusted_move(model: Quadratic, radius: float, curvature: Curvature, least: float) -> tuple[Point | None, float]:
    """Shrink the region until a step helps, or promises under `least`. Returns any new point, and the next radius."""
    # Predictors that are already far out may double, or a shape with no log link would only creep towards its limit.
    longest = max(2 * tol.LONGEST_STEP, model.unitless_length(model.coefs))
    for _ in range(tol.MAX_TRIES):
        step = model.trusted_step(radius)
        step = step / max(1.0, model.unitless_length(step) / longest)
        expected, length = model.gain_of(step), model.length(step)
        if not expected > least:
            break
        trial = model.objective.evaluate(model.moved(step), model.layout.active, curvature)
        actual = model.value - model.value_at(trial)
        if expected < model.noise and actual > -model.noise:
            return trial, radius
        if actual > 0 and trial.hessian.is_finite():
            if actual < _POOR * expected:
                return trial, length / 2
            return trial, max(radius, 2 * length) if actual > _GOOD * expected else radius
        radius = length / 4
    return None, radius
