"""How well a fit predicts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..model import FittedModel
from ..prediction.censored import log_likelihoods, shares_under
from ..prediction.data import PredictionData, by_label
from ..prediction.integrals import crps, expected_value
from ..prediction.interpolants import on_rows
from ..prediction.quantiles import quantiles as row_quantiles


def variance_explained(y: Any, prediction: Any, weights: Any = None) -> float:
    """1 - var(y - prediction) / var(y): 1 at best, with no lower bound.

    It is blind to a constant shift of the predictions, so read it beside the bias. Pairs with a missing value
    are left out. Series with the same labels are paired by label.

    Parameters
    ----------
    y : array
        The observed values.
    prediction : array
        Their predictions.
    weights : array, optional
        The weight of each pair.

    Returns
    -------
    float

    Examples
    --------
    >>> import gamlsspy as gl
    >>> gl.variance_explained([1, 2, 3], [11, 12, 13])
    1.0
    """
    if isinstance(y, pd.Series):
        prediction, weights = by_label(prediction, y.index), by_label(weights, y.index)
    y, prediction = (pd.DataFrame(values).to_numpy(float, na_value=np.nan).squeeze() for values in (y, prediction))
    if y.ndim != 1 or y.shape != prediction.shape:
        raise ValueError(
            f"y and prediction must be vectors of one length, not of shapes {y.shape}, {prediction.shape}."
        )
    known = ~np.isnan(y) & ~np.isnan(prediction) & (True if weights is None else np.asarray(weights) > 0)
    if not known.any() or np.ptp(y[known]) == 0:
        raise ValueError("y is constant or empty, so it has no variance to explain.")
    weights = None if weights is None else np.asarray(weights, dtype=float)[known]
    return 1 - _variance((y - prediction)[known], weights) / _variance(y[known], weights)


@np.errstate(invalid="ignore")
def _variance(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))


def fit_variance_explained(fitted: FittedModel, newdata: Any = None) -> float:
    """`gamlsspy.variance_explained` of the response by the fitted distribution's mean."""
    cases = PredictionData(fitted, newdata)
    if cases.observations.is_censored.any():
        raise ValueError("Some responses are censored, so their variance is not known. Use evaluate()'s log_score.")
    mean = on_rows(expected_value, cases.distribution)
    if np.isinf(mean).any() or np.isnan(mean).all():
        raise ValueError(f"The fitted {fitted.family.name} distribution has no finite mean to predict with.")
    return variance_explained(cases.observations.y, mean, cases.scoring_weights())


def evaluate(
    fitted: FittedModel,
    newdata: Any = None,
    *,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    levels: Sequence[float] = (0.5, 0.9, 0.95),
    weights: Any = None,
    random: bool | str = True,
    uncertainty: bool = False,
) -> pd.Series:
    """Scores on the training rows or on new ones, averaged over the complete rows."""
    return score(PredictionData(fitted, newdata, random, uncertainty=uncertainty), quantiles, levels, weights)


def score(
    cases: PredictionData,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    levels: Sequence[float] = (0.5, 0.9, 0.95),
    weights: Any = None,
) -> pd.Series:
    """`evaluate` on a view of the rows."""
    if not all(0 < p < 1 for p in (*quantiles, *levels)):
        raise ValueError("quantiles and levels must be between 0 and 1.")
    y, params, weights = cases.observations.y, cases.distribution.params, cases.scoring_weights(weights)
    known = ~np.isnan([y, *params.values()]).any(axis=0) & (True if weights is None else weights > 0)
    if not known.any():
        raise ValueError("No row has both a response and a prediction to score.")
    observations, distribution = cases.observations.take(known), cases.distribution.take(known)
    weights = None if weights is None else weights[known]

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    found = dict.fromkeys(("variance_explained", "r2", "bias", "rmse", "log_score", "crps", "pinball"), np.nan)
    found["log_score"], y = -mean(log_likelihoods(distribution, observations)), observations.y
    # The other scores need the response itself. Taken on the uncensored rows alone, they would favour a biased fit.
    if not observations.censoring_inputs:
        with np.errstate(invalid="ignore", over="ignore"):
            error, total = on_rows(expected_value, distribution) - y, _variance(y, weights) or np.nan
            gaps = zip(quantiles, y - row_quantiles(distribution, np.array(quantiles, float)[:, None]))
            found |= {
                "variance_explained": 1 - _variance(error, weights) / total,
                "r2": 1 - mean(error**2) / total,
                "bias": mean(error),
                "rmse": float(np.sqrt(mean(error**2))),
                "crps": mean(crps(distribution, y)),
                "pinball": float(np.mean([mean(gap * (p - (gap < 0))) for p, gap in gaps])),
            }
        # The two tails at y serve every level, and cost less than quantiles.
        up_to, family = distribution.cdf(y), distribution.family
        onward = 1 - up_to if family.kind == "continuous" else distribution.sf(family.just_below(y))
    for level in levels:
        tail = (1 - level) / 2
        if observations.censoring_inputs:
            inside = np.diff(shares_under(distribution, observations, np.array([tail, 1 - tail])), axis=0)[0]
        else:
            inside = (up_to >= tail) & (onward > tail)
        found[f"coverage_{100 * level:g}"] = mean(inside)
    return pd.Series(found | {"n": len(y)})
