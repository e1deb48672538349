"""Standard errors and intervals for any function of each row's distribution."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution
from ..model import DesignValues, FittedModel
from ..model.asymmetry import is_pure
from ..model.design_values import spread
from .data import PredictionData
from .effect_spread import variance_slopes
from .integrals import moment_function
from .linear import eta_covariance, fixed_loadings, in_blocks

#: Slopes are central differences over this much of a predictor that is a pure number, and otherwise over this share of
#: ten standard errors. They may be differenced again, so the step is long enough to keep ten digits.
_STEP = 3e-4
#: Across kinks, a slope is a secant over this many of the least standard error of a coefficient, but over no more than
#: this of a pure number. With half as many, the standard error of a count's average effect is about twice as noisy.
_SECANT, _LONGEST = 4.0, 0.25
#: The same for a variance, as a share of it. That stays inside the margin of an interpolant.
_VARIANCE_SECANT = 0.015


def corrected(rows: PredictionData) -> PredictionData:
    """The same rows as `FittedModel.corrected` sees them. Confidence intervals are worked out on these."""
    if rows.fitted.corrected is rows.fitted:
        return rows
    other = copy.copy(rows)
    other.fitted, other.caution = rows.fitted.corrected, False
    vars(other).pop("distribution", None)
    return other


def _coef_variances(fitted: FittedModel, name: str) -> np.ndarray:
    return fitted.covariance.diagonal()[fitted.columns[name]][: fitted.predictors[name].whitening.matrix.shape[1]]


def slope_step(fitted: FittedModel, name: str) -> float:
    """The step over which a slope in a parameter's predictor is taken."""
    own = _coef_variances(fitted, name)
    if is_pure(fitted.family, name) or not (own > 0).any():
        return _STEP
    return _STEP * float(np.sqrt(np.abs(own).min() * min(fitted.nobs or 100, 100)))  # columns have a mean square of 1


def secant_step(rows: PredictionData, etas: dict[str, Any], name: str) -> float:
    """A step as long as the predictor's errors are, short of any that would leave the parameter's range."""
    least, own = slope_step(rows.fitted, name), _coef_variances(rows.fitted, name)
    step = _SECANT * np.sqrt(own[own > 0].min()) if (own > 0).any() else least
    step = min(step, _LONGEST) if is_pure(rows.fitted.family, name) else step

    def invalid(shift: float) -> int:
        return int(np.isnan(rows.valid_parameters(etas | {name: etas[name] + shift})[name]).sum())

    while step > least and max(invalid(step), invalid(-step)) > invalid(0.0):
        step /= 2
    return max(step, least)


@np.errstate(all="ignore")
def row_slopes(
    rows: PredictionData,
    function: Callable[..., Any],
    value: np.ndarray,
    names: Sequence[str],
    integrates: bool = True,
    by_secants: bool = False,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The slopes for every delta method: of a `function` of the rows' predictors and variances, which has this `value`.

    Those in each estimated predictor among the `names` are by name. Those along each independent error of the random
    effects' variances are (..., errors, rows), and count only if the function `integrates` over new levels' effects.
    They are taken `by_secants` if kinks make the tangents a poor guide to how it varies between samples.
    """
    etas = {name: rows.column(eta) for name, eta in rows.etas(names).items()}
    slopes = {}
    errors = max((len(group.prior_slopes) for group in rows.fitted.groups), default=0)
    along = np.zeros((*np.shape(value)[:-1], errors, len(rows.index)))
    for name, own in rows.values(names).items():
        step = secant_step(rows, etas, name) if by_secants else slope_step(rows.fitted, name)
        up, down = (function(etas | {name: etas[name] + shift}) for shift in (step, -step))
        slopes[name] = (up - down) / (2 * step)
        if integrates and name in rows.uncertain:
            moves, variances = np.nan_to_num(variance_slopes(rows.fitted, name, own)), rows.variances
            if moves.any():
                change = (_VARIANCE_SECANT if by_secants else _STEP) * (variances[name] + np.abs(moves).max(axis=0))
                moved = function(etas, variances | {name: variances[name] + change})
                along[..., : len(moves), :] += np.where(change > 0, (moved - value) / change, 0)[..., None, :] * moves
    return slopes, along


@np.errstate(all="ignore")
def delta_method(
    rows: PredictionData, function: Callable[[Distribution], Any], is_smooth: bool = False
) -> tuple[np.ndarray, np.ndarray, Any]:
    """A function of each row's distribution, its standard error, and the degrees of freedom of that.

    For intervals, pass the `corrected` rows. A function that `is_smooth` may be replaced by its `interpolant`.
    """
    names = rows.family.parameter_names
    values = rows.values(names)
    function = moment_function(function, rows.distribution) if is_smooth else function

    def at(etas: dict[str, Any] | None, variances: dict[str, np.ndarray] | None = None) -> Any:
        return function(rows.distribution if etas is None else rows.distribution_at(etas, variances))

    by_name, along = row_slopes(rows, at, value := at(None), names)
    covariance = eta_covariance(rows.fitted, values)
    slopes = np.where(covariance.diagonal(axis1=1, axis2=2) == 0, 0.0, np.stack(list(by_name.values()), axis=-1))
    parts = slopes * np.einsum("nkm,...nm->...nk", covariance, slopes)
    variance = parts.sum(axis=-1) + (along**2).sum(axis=-2)
    df = combined_df(rows.fitted, parts / variance[..., None], eta_df(rows.fitted, values, covariance))
    return value, np.sqrt(np.abs(variance)), df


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
    if not np.ndim(df):
        return df
    return np.fmax(np.fmin(1 / (shares**2 / df).sum(axis=-1), fitted.df_inference), df.min(axis=-1))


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
