"""The certificate of a maximum, and why a fit has no ordinary one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..likelihood import Likelihood
from . import tolerances as tol
from .control import Control, Optimum, Trouble
from .inner.quadratic import Quadratic

#: At an ordinary maximum the last step vanishes with the gain. On the way to a limit it stays near 1, so over this.
_STILL_RUNNING = 0.05
#: A predictor on a log or logit scale has gone far if it has moved this much from its start: a factor of 3,000.
FAR = 8
#: A coefficient is undetermined if its variance, as a squared length, is over this.
_UNDETERMINED = 1e5


def is_certified(gain: Any, noise: Any, control: Control) -> Any:
    """The certificate: the Newton step has less than `c_crit` left to gain. The gain is infinite at a saddle."""
    return (gain < control.c_crit) | (gain < noise)


def is_marginal_certified(model: Quadratic, control: Control) -> bool:
    """The same for a marginal likelihood, which is rough on a fine scale where modes can jump or stick to cusps."""
    return bool(is_certified(model.gain, model.noise, replace(control, c_crit=max(control.c_crit, tol.SAME_MAXIMUM))))


def diagnose(likelihood: Likelihood, model: Quadratic, start: np.ndarray, certified: bool) -> list[Trouble]:
    """`start` holds the coefficients that the fit began from."""
    extreme, travelled = likelihood.extreme, model.coefs - start

    def is_far(k: int) -> bool:
        return bool(likelihood.pure[k]) and extreme(k, travelled) > FAR * (1 if likelihood.unitless[k] else 10)

    def matters(k: int, direction: np.ndarray) -> bool:
        """Whether the row that moves most depends on the parameter at all. A zero in a hurdle model ignores mu."""
        change = np.abs(likelihood.eta(k, direction, offset=False))
        return not change.ndim or likelihood.by_row(start, (k,))[1, change.argmax()] != 0

    if certified and model.step is not None:
        # At an ordinary maximum the step vanishes with the gain. On the way to a limit it stays near 1.
        running = [
            k
            for k in likelihood.free
            if (
                extreme(k, model.step) > _STILL_RUNNING
                if likelihood.unitless[k]
                else likelihood.is_shape(k) and extreme(k, model.step) > 0.01 * extreme(k, model.coefs) > 0.3
            )
        ]
        # So far out that the slope is rounding, the step may point back the way that the parameter came.
        back = np.bincount(model.layout.owner, model.metric * model.step * travelled) < 0
        steps = {k: -model.step if back[k] and is_far(k) else model.step for k in running}
        found = [Trouble("limit", k, step) for k, step in steps.items() if matters(k, step)]
        if found := found or _flat(model, travelled, is_far):
            return [t if matters(t.parameter, t.direction) else replace(t, kind="flat") for t in found]
    for k in likelihood.free if likelihood.family.kind != "discrete" else ():
        if likelihood.roles[k] == "scale" and is_far(k) and _spikes(likelihood, model, k, start, certified):
            return [Trouble("unbounded", k, travelled)]
    if certified:
        return []
    if distant := [k for k in likelihood.free if is_far(k)]:
        return [Trouble("limit", k, travelled) for k in distant]
    step = model.trusted_step(1.0)
    shares = np.bincount(model.layout.owner, model.metric * step * step)
    return [Trouble("stalled", int(shares.argmax()), step)]


def end_reached(likelihood: Likelihood, trouble: Trouble) -> tuple[int, str]:
    """The row on which a parameter runs away fastest, and whether it heads for the "low" or "high" end of its range."""
    change = np.atleast_1d(likelihood.eta(trouble.parameter, trouble.direction, offset=False))
    row = int(np.abs(change).argmax())
    return row, ends(likelihood, trouble.parameter)[int(change[row] > 0)]


def ends(likelihood: Likelihood, k: int) -> tuple[str, str]:
    """The ends of its range that parameter k heads for as its predictor falls, and as it rises."""
    link = list(likelihood.family.links.values())[k]
    return ("low", "high") if link.inverse(np.float64(2.0)) > link.inverse(np.float64(1.0)) else ("high", "low")


def is_harmless(likelihood: Likelihood, fit: Optimum, trouble: Trouble) -> bool:
    """Whether a trouble is a fact about the data, which no other start or prior should argue with.

    Such are a limit that has been reached and is itself a family, as the Poisson is of the negative binomial, and
    separation, in which a mean or a probability goes to the end of its range.
    """
    k = trouble.parameter
    if trouble.kind in ("unbounded", "stalled"):
        return False
    if likelihood.roles[k] in ("location", "probability"):
        return True
    end = likelihood.family.parameter_names[k], end_reached(likelihood, trouble)[1]
    return fit.certified and trouble.kind == "limit" and end in likelihood.family.limits


def _spikes(likelihood: Likelihood, model: Quadratic, k: int, start: np.ndarray, certified: bool) -> bool:
    """Whether the density has grown enormously on the row where the scale k has moved most.

    A certified maximum counts only if it rests on rounding, so that a change in mu's last digits destroys it.
    """
    nudged = model.coefs * np.where(np.array(likelihood.roles)[model.layout.owner] == "location", 1 + tol.ROUNDING, 1.0)
    if certified and likelihood.deviance(nudged) < model.point.deviance + 1:
        return False
    row = np.abs(likelihood.eta(k, model.coefs - start, offset=False)).argmax()
    return bool(likelihood.by_row(model.coefs)[0, row] - np.median(likelihood.by_row(start)[0]) > FAR / 2)


def _flat(model: Quadratic, travelled: np.ndarray, is_far: Callable[[int], bool]) -> list[Trouble]:
    """Directions with no curvature: limits already reached, or parameters that trade off exactly."""
    # The metric follows the squared scores, which gross overdispersion inflates; the curvature keeps it in bounds.
    scale = np.minimum(model.metric, np.maximum(np.abs(model.point.hessian.diagonal()), model.objective.mass))
    layout = model.layout
    is_eliminated = any(key not in layout.precisions for keys in layout.factors for key in keys)  # a fixed factor
    own = slice(0, layout.size if is_eliminated else layout.dense)
    variances = (model.covariance.variances() if is_eliminated else model.covariance.diagonal)[own] * scale[own]
    if not variances.max(initial=0.0) > _UNDETERMINED:
        return []
    direction = np.zeros(layout.size)
    if is_eliminated and model.factor:
        direction = model.factor.solve(np.eye(1, layout.size, variances.argmax())[0])
    else:
        direction[own] = model.covariance.block(own, own)[variances.argmax()]
    direction *= np.sign((direction * model.metric) @ travelled) or 1.0
    involved = np.unique(layout.owner[own][variances > max(_UNDETERMINED, 1e-3 * variances.max())])
    return [Trouble("limit" if is_far(k) else "flat", int(k), direction) for k in involved]
