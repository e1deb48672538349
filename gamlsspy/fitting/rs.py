"""The RS algorithm of Rigby and Stasinopoulos (2005): scoring steps on one parameter at a time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .likelihood import Likelihood, Point
from .quadratic import FLAT, Quadratic, retuned
from .smoothing import Smoother

INNER_TOLERANCE, INNER_STEPS, HALVINGS = 0.001, 50, 40


def cycles(
    likelihood: Likelihood,
    smoother: Smoother,
    coefs: np.ndarray,
    visit: tuple[int, ...],
    tolerance: float = INNER_TOLERANCE,
    trust_gain: bool = False,
) -> Iterator[tuple[Point, float]]:
    """Cycle over the parameters in `visit` without end, giving each cycle's last point and its fall in deviance.

    A parameter is left when a step moves the deviance by under `tolerance`. With `trust_gain`, a step that was
    expected to gain more is also followed by another, since a poor step says little about what remains.
    """
    point = likelihood.evaluate(coefs, visit[:1], "scoring")
    while True:
        before = point.deviance
        for position, k in enumerate(visit):
            following = visit[(position + 1) % len(visit)]
            for _ in range(INNER_STEPS // 3 if trust_gain else INNER_STEPS):
                if point.layout.active != (k,):
                    point = likelihood.evaluate(point.coefs, (k,), "scoring")
                model = Quadratic(likelihood, point, smoother)
                if np.isinf(point.deviance):
                    point.deviance = likelihood.deviance(point.coefs)
                    break
                model, _ = retuned(model, smoother)
                short = trust_gain and not likelihood.derivation.stated[k]
                # The pass that checks a parameter's last step also prepares the next parameter's first.
                previous, point = point, _step(model, following if model.gain < tolerance else k, short)
                if abs(previous.deviance - point.deviance) < tolerance and (
                    not trust_gain or model.gain < tolerance or point is previous
                ):
                    break
        yield point, before - point.deviance


def _step(model: Quadratic, prepare: int, lengthen: bool) -> Point:
    """Take the scoring step, halved until it helps. Returns the same point if none does."""
    step = model.solve(model.damped(FLAT))[0] if model.step is None else model.step
    if model.likelihood.unitless[model.layout.active[0]]:
        step = step / max(1.0, np.sqrt(model.likelihood.mass[model.index] @ step**2) / 5)
    for _ in range(HALVINGS):
        trial = model.likelihood.evaluate(model.moved(step), (prepare,), "scoring")
        if model.objective_at(trial) <= model.objective + model.noise:
            return _lengthened(model, step, trial) if lengthen and not model.layout.constraints else trial
        step = step / 2
        if model.gain_of(step) < 1e-7:
            break
    return model.point


def _lengthened(model: Quadratic, step: np.ndarray, point: Point) -> Point:
    """Far from the maximum, squared scores overstate the curvature many times. Go on while the gain is near linear."""
    likelihood = model.likelihood
    room = 1 / np.sqrt(likelihood.mass[model.index] @ step**2) if likelihood.unitless[model.layout.active[0]] else 1e12
    while model.objective - model.objective_at(point) > 1.6 * model.gradient @ step > 1e-6 and (room := room / 4) > 0.5:
        trial = likelihood.evaluate(model.moved(step := 4 * step), point.layout.active, "scoring")
        if not model.objective_at(trial) < model.objective_at(point):
            break
        point = trial
    return point
