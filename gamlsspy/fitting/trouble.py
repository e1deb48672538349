"""Why a fit has no ordinary maximum."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .quadratic import Quadratic

#: Over this variance of the predictors, summed over rows, a maximum may really be a limit.
UNCERTAIN = 300


@dataclass
class Trouble:
    """`direction` is the change of coefficients in which `parameter` runs away, or would still gain.

    - limit: the likelihood levels off as the parameter goes to an end of its range.
    - flat: the data do not determine the parameter.
    - unbounded: the likelihood grows without end.
    - stalled: no maximum was certified, for none of those reasons.
    """

    kind: Literal["limit", "flat", "unbounded", "stalled"]
    parameter: int
    direction: np.ndarray


def may_be_flat(model: Quadratic) -> bool:
    """A cheap screen: whether the predictor could be very uncertain on some row."""
    likelihood = model.likelihood
    on_logs = np.array(likelihood.unitless)[model.layout.owner]
    return bool((model.covariance.diagonal * likelihood.mass)[on_logs].sum() * len(likelihood.y) > UNCERTAIN)


def diagnose(model: Quadratic, start: np.ndarray, certified: bool) -> list[Trouble]:
    """`start` holds the coefficients that the fit began from."""
    likelihood, travelled = model.likelihood, model.coefs - start

    def extreme(k: int, coefs: np.ndarray) -> float:
        return float(np.abs(likelihood.eta(k, coefs, offset=False)).max())

    def far(distance: float) -> list[int]:
        return [
            k
            for k in likelihood.free
            if extreme(k, travelled) > distance * (1 if likelihood.unitless[k] else 10 if k > 1 else np.inf)
        ]

    if certified and model.step is not None:
        # At an ordinary maximum the step vanishes with the gain. On the way to a limit it stays near 1.
        running = [
            k
            for k in likelihood.free
            if (
                extreme(k, model.step) > 0.05
                if likelihood.unitless[k]
                else k > 1 and extreme(k, model.step) > 0.01 * extreme(k, model.coefs) > 0.3
            )
        ]
        if found := [Trouble("limit", k, model.step) for k in running] or _flat(model, travelled, far(8)):
            return found
    if likelihood.family.kind != "discrete" and 1 in far(10) and _spikes(model, start, certified):
        return [Trouble("unbounded", 1, travelled)]
    if certified:
        return []
    if distant := far(8):
        return [Trouble("limit", k, travelled) for k in distant]
    step = model.trusted_step(1.0)
    shares = np.bincount(model.layout.owner, model.metric * step * step)
    return [Trouble("stalled", int(shares.argmax()), step)]


def _spikes(model: Quadratic, start: np.ndarray, certified: bool) -> bool:
    """Whether the density has grown enormously on the row where sigma has moved most.

    A certified maximum counts only if it rests on rounding, so that a change in mu's last digits destroys it.
    """
    likelihood = model.likelihood
    nudged = model.coefs * np.where(model.layout.owner == 0, 1 + 1e-14, 1.0)
    if certified and likelihood.deviance(nudged) < model.point.deviance + 1:
        return False
    row = np.abs(likelihood.eta(1, model.coefs - start, offset=False)).argmax()
    return bool(likelihood.by_row(model.coefs)[0, row] - np.median(likelihood.by_row(start)[0]) > 4)


def _flat(model: Quadratic, travelled: np.ndarray, distant: list[int]) -> list[Trouble]:
    """Directions with no curvature: limits already reached, or parameters that trade off exactly."""
    # The metric follows the squared scores, which gross overdispersion inflates; the curvature keeps it in bounds.
    scale = np.minimum(model.metric, np.maximum(np.abs(model.point.hessian.diagonal()), model.likelihood.mass))
    variances = model.covariance.head.diagonal() * scale[: model.layout.dense]
    if not variances.max(initial=0.0) > 1e5:
        return []
    direction = np.zeros(model.layout.size)
    direction[: model.layout.dense] = model.covariance.head[variances.argmax()]
    direction *= np.sign((direction * model.metric) @ travelled) or 1.0
    involved = np.unique(model.layout.owner[: model.layout.dense][variances > max(1e5, 1e-3 * variances.max())])
    return [Trouble("limit" if k in distant else "flat", int(k), direction) for k in involved]
