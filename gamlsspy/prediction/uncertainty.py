"""Standard errors and intervals for any function of each row's distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution
from .data import PredictionData
from .effect_spread import variance_slopes
from .linear import eta_covariance

#: Slopes are central differences over this share of a standard error: far above rounding, far below any bend.
_STEP = 1e-3


def delta_method(rows: PredictionData, function: Callable[[Distribution], Any]) -> tuple[np.ndarray, np.ndarray]:
    """A function of the rows' distribution (rows on its last axis), and its standard error."""
    values = rows.values(rows.family.parameter_names)
    etas = {name: rows.column(eta) for name, eta in rows.etas(rows.family.parameter_names).items()}
    covariance = eta_covariance(rows.fitted, values)
    slopes = []
    with np.errstate(all="ignore"):
        for k, name in enumerate(values):
            step = _STEP * np.minimum(np.sqrt(np.abs(covariance[:, k, k])), 10 + np.abs(etas[name]))
            up, down = (function(rows.distribution_at(etas | {name: etas[name] + s})) for s in (step, -step))
            slopes.append(np.where(step == 0, 0.0, (up - down) / (2 * step)))
        variance = np.einsum("k...n,nkm,m...n->...n", slopes, covariance, slopes)
        variance += _from_variance_parameters(rows, etas, function)
    return function(rows.distribution), np.sqrt(np.abs(variance))


def _from_variance_parameters(
    rows: PredictionData, etas: dict[str, Any], function: Callable[[Distribution], Any]
) -> Any:
    """What the errors of the random effects' variances add to the function's variance, at levels that are new."""
    change: Any = 0.0
    for name, own in rows.values(rows.uncertain).items():
        slopes, variance = np.nan_to_num(variance_slopes(rows.fitted, name, own)), rows.variances[name]
        if slopes.any():
            step = _STEP * (variance + np.abs(slopes).max(axis=0))
            moved = function(rows.distribution_at(etas, rows.variances | {name: variance + step}))
            slope = np.where(step > 0, (moved - function(rows.distribution)) / step, 0.0)
            change = change + slope[..., None, :] * slopes
    return np.sum(change**2, axis=-2) if np.ndim(change) else 0.0


@np.errstate(all="ignore")
def interval_within(value: np.ndarray, reach: np.ndarray, low: float, high: Any) -> tuple[np.ndarray, np.ndarray]:
    """value -+ reach, taken on a log or logit scale where that keeps it inside (low, high)."""
    if not np.isfinite(low):
        return value - reach, value + reach
    above = value - low
    if not np.isfinite(high).any():
        factor = np.exp(reach / above)
        return low + above / factor, low + above * factor
    width = high - low
    centre, step = special.logit(above / width), reach * width / (above * (width - above))
    return low + width * special.expit(centre - step), low + width * special.expit(centre + step)
