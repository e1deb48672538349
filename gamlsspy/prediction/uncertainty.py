"""Standard errors and intervals for any function of each row's distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution
from ..model import DesignValues, FittedModel
from ..model.design_values import spread
from .data import PredictionData
from .effect_spread import variance_slopes
from .linear import eta_covariance, fixed_loadings, in_blocks

#: Slopes are central differences over this share of a standard error: far above rounding, far below any bend.
_STEP = 1e-3


def delta_method(rows: PredictionData, function: Callable[[Distribution], Any]) -> tuple[np.ndarray, np.ndarray, Any]:
    """A function of each row's distribution, its standard error, and the degrees of freedom of that."""
    values = rows.values(rows.family.parameter_names)
    etas = {name: rows.column(eta) for name, eta in rows.etas(rows.family.parameter_names).items()}
    covariance = eta_covariance(rows.fitted, values)
    slopes = []
    with np.errstate(all="ignore"):
        for k, name in enumerate(values):
            step = _STEP * np.minimum(np.sqrt(np.abs(covariance[:, k, k])), 10 + np.abs(etas[name]))
            up, down = (function(rows.distribution_at(etas | {name: etas[name] + s})) for s in (step, -step))
            slopes.append(np.where(step == 0, 0.0, (up - down) / (2 * step)))
        parts = np.einsum("kn,nkm,mn->nk", slopes, covariance, slopes)
        variance = parts.sum(axis=1) + _from_variance_parameters(rows, etas, function)
        df = combined_df(rows.fitted, parts / variance[:, None], eta_df(rows.fitted, values, covariance))
    return function(rows.distribution), np.sqrt(np.abs(variance)), df


@np.errstate(all="ignore")
def eta_df(fitted: FittedModel, values: Mapping[str, DesignValues], covariance: np.ndarray) -> Any:
    """The degrees of freedom of each row's predictors, (rows, parameters), or one number if they are all alike.

    `covariance` is their `eta_covariance`. Only the part of it that comes from the coefficients costs any.
    """
    if not np.ndim(df := fitted.df_of(np.ones((1, len(fitted.coefs))))):
        return df
    complete, blocks = in_blocks(values)
    found = []
    for loadings in (fixed_loadings(fitted, block) for block in blocks):
        found.append(((loadings @ fitted.covariance) * loadings).sum(axis=2) ** 2 / fitted.df_of(loadings))
    return np.fmin(covariance.diagonal(axis1=1, axis2=2) ** 2 / spread(np.concatenate(found), complete), fitted.nobs)


@np.errstate(all="ignore")
def combined_df(fitted: FittedModel, shares: np.ndarray, df: Any) -> Any:
    """Welch's degrees of freedom for a variance to which each predictor, on the last axis, gives a share."""
    return (
        np.fmax(np.fmin(1 / (shares**2 / df).sum(axis=-1), fitted.df_inference), df.min(axis=-1)) if np.ndim(df) else df
    )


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
