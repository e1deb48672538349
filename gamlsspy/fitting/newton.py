"""Joint Newton steps inside a trust region, alternating with updates of the smoothing parameters."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..design import Thetas
from ..likelihood import Curvature, Point
from . import tolerances as tol
from .quadratic import Quadratic
from .smoothing import PenaltyTuner


class Lookout:
    """Keeps the best point of a climb, and calls the climb back to it if changes of smoothing lead far downhill.

    Each Newton step lowers the penalised deviance, but under lambdas that keep changing. They are chosen on a
    quadratic model, which can be very wrong. So every point is also judged by one fixed measure, the AIC.
    """

    def __init__(self, tuner: PenaltyTuner) -> None:
        self.tuner, self.retreats = tuner, 0
        self.best: tuple[Quadratic, Thetas, float, float] | None = None
        rules = [precision.rule for precision, _ in tuner.likelihood.layout.precisions.values()]
        self.price = max([tol.DEAREST_DF, *(2 * rule.k for rule in rules)])

    def way_back(self, model: Quadratic, thetas: Thetas) -> Point | None:
        """The point to return to, if any. `model` has the `thetas` that led to it, which the tuner has just updated."""
        tuner, df_now = self.tuner, sum(self.tuner.edf.values())
        if self.best:
            best, best_thetas, df, dispersion = self.best
            allowed = dispersion * (
                tol.STRAYED + self.price * max(df - df_now, 0.0) + self._earned(best_thetas, thetas)
            )
            # A point that suits its lambdas pays about its df in penalty. Any more is deviance that it has yet to lose.
            due = max(best.objective - dispersion * df, best.point.deviance)
            if model.point.deviance > due + allowed and self.retreats < len(tol.REACHES):
                self.retreats += 1
                tuner.retreat(best_thetas, self.retreats)
                return best.point
            if model.objective + 2 * df_now >= best.objective + 2 * df:
                return None
        self.best = model, thetas, df_now, tuner.noisiest
        return None

    def _earned(self, then: Thetas, now: Thetas) -> float:
        """The deviance that marginal likelihood gives for stiffer curves: each df earns 1 as log lambda rises by 1."""
        curves = [(key, df) for key, df in self.tuner.edf.items() if now[key].ndim < 2]
        return sum(df * max(float(np.log(now[key] / then[key]).min()), 0.0) for key, df in curves)


def climb(
    tuner: PenaltyTuner,
    point: Point,
    report: Callable[[float], None],
    curvature: Curvature = "observed",
    tolerance: float = tol.TIGHT,
    is_smooth: bool = False,
) -> tuple[Quadratic, bool]:
    """Climb from `point` until nothing is left to gain. Returns the last model and whether smoothing settled.

    If the likelihood `is_smooth`, the tiny steps that follow the last changes of smoothing need no pass over the rows.
    """
    tuner.forget()
    if tuner.tuned:
        tolerance = max(tolerance, tol.LOOSE)
    radius, last_gain = 1.0, np.inf
    falls: list[float] = []
    calmest, lookout, moved = None, Lookout(tuner), np.inf
    for _ in tuner.steps:
        before, thetas = tuner.model(point), dict(tuner.thetas)
        model, moved = tuner.retuned(before)
        if tuner.tuned and (safe := lookout.way_back(before, thetas)):
            point, radius, moved = safe, 1.0, np.inf
            continue
        # A gain that shrinks only linearly is a parameter on its way to a limit, which is never reached.
        reached = model.gain < tolerance or (model.gain < tol.LOOSE and last_gain < tol.STALL_GAIN)
        recent = falls[-tol.STALL_STEPS :]
        stalled = len(recent) == tol.STALL_STEPS and sum(recent) < max(tol.STALL_GAIN, 10 * tolerance)
        if (reached and moved < tol.SETTLED) or stalled:
            break
        if moved < tol.SETTLED and model.gain < tol.CALM:
            calmest = model
        last_gain = model.gain
        trial = _extrapolated(model) if is_smooth and tuner.tuned else None
        if trial is None:
            trial, radius = trusted_move(model, radius, curvature, tol.WORTH_TRYING * tolerance)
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


def _extrapolated(model: Quadratic) -> Point | None:
    """The top of the model, if it is so near that the model is as good as exact there."""
    if model.layout.factors or model.step is None or not model.gain < tol.EXTRAPOLATED_GAIN * model.total_weight:
        return None
    drift = model.point.drift + model.reach(model.step)
    return model.point.extrapolated(model.step, drift) if drift < tol.GREATEST_DRIFT else None


def trusted_move(model: Quadratic, radius: float, curvature: Curvature, least: float) -> tuple[Point | None, float]:
    """Shrink the region until a step helps, or promises under `least`. Returns any new point, and the next radius."""
    for _ in range(tol.HALVINGS):
        step = model.trusted_step(radius)
        step = step / max(1.0, model.stride(step) / tol.LONGEST_NEWTON_STEP)
        expected, length = model.gain_of(step), model.length(step)
        if not expected > max(least, tol.NO_FORECAST):
            break
        trial = model.likelihood.evaluate(model.moved(step), model.layout.active, curvature)
        actual = model.objective - model.objective_at(trial)
        if expected < model.noise and actual > -model.noise:
            return trial, radius
        if actual > 0 and trial.hessian.is_finite():
            if actual < tol.POOR_FORECAST * expected:
                return trial, length / 2
            return trial, max(radius, 2 * length) if actual > tol.GOOD_FORECAST * expected else radius
        radius = length / 4
    return None, radius
