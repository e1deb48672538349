"""How well a fit predicts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .candidates import Arena
from .cases import Cases, by_label
from .families.numerics.rows import take
from .formula import update_formula
from .integrals import crps, expected_value

if TYPE_CHECKING:
    from .results import GAMLSSResults


def variance_explained(y: Any, prediction: Any, weights: Any = None) -> float:
    """1 - var(y - prediction) / var(y): 1 at best, with no lower bound.

    It is blind to a constant shift of the predictions, so read it beside the bias. Pairs with a missing value
    are left out. Series with the same labels are paired by label.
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


def fit_variance_explained(results: GAMLSSResults, newdata: Any = None) -> float:
    """`gamlsspy.variance_explained` of the response by the fitted distribution's mean."""
    cases = Cases(results, newdata)
    mean = expected_value(results.family, cases.distribution.params)
    if np.isinf(mean).any() or np.isnan(mean).all():
        raise ValueError(f"The fitted {results.family.name} distribution has no finite mean to predict with.")
    return variance_explained(cases.outcome.y, mean, cases.scoring_weights())


def evaluate(
    results: GAMLSSResults,
    newdata: Any = None,
    *,
    quantiles: Sequence[float] = (0.1, 0.5, 0.9),
    levels: Sequence[float] = (0.5, 0.9, 0.95),
    weights: Any = None,
    random: bool = True,
) -> pd.Series:
    """Scores on the training rows or on new ones, averaged over the complete rows.

    - ``variance_explained``, ``r2``, ``bias`` (predicted minus observed), ``rmse``: of the fitted mean.
    - ``log_score`` (minus the log-density), ``crps``, ``pinball`` (averaged over `quantiles`): lower is better.
    - ``coverage_90`` and so on: the share inside each central interval of `levels`.
    - ``n``: the number of rows scored.
    """
    if not all(0 < p < 1 for p in (*quantiles, *levels)):
        raise ValueError("quantiles and levels must be between 0 and 1.")
    cases, family = Cases(results, newdata, random), results.family
    y, params, weights = cases.outcome.y, cases.distribution.params, cases.scoring_weights(weights)
    known = ~np.isnan(y + sum(params.values())) & (True if weights is None else weights > 0)
    if not known.any():
        raise ValueError("No row has both a response and a prediction to score.")
    y, params = y[known], take(params, known)
    weights = None if weights is None else weights[known]

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    with np.errstate(invalid="ignore", over="ignore"):
        error, total = expected_value(family, params) - y, _variance(y, weights) or np.nan
        gaps = [(p, y - family.ppf(p, **params)) for p in quantiles]
        found = {
            "variance_explained": 1 - _variance(error, weights) / total,
            "r2": 1 - mean(error**2) / total,
            "bias": mean(error),
            "rmse": np.sqrt(mean(error**2)),
            "log_score": -mean(family.logpdf(y, **params)),
            "crps": mean(crps(family, y, params)),
            "pinball": np.mean([mean(gap * (p - (gap < 0))) for p, gap in gaps]),
        }
    for level in levels:
        tail = (1 - level) / 2
        found[f"coverage_{100 * level:g}"] = mean((family.ppf(tail, **params) <= y) & (y <= family.isf(tail, **params)))
    return pd.Series(found | {"n": len(y)})


def generalised_r2(results: GAMLSSResults, type: str = "cox-snell") -> float:
    """R's ``Rsq``: 1 - (L0 / L)^(2 / n), against the same family with constant parameters and the offsets.

    ``type="cragg-uhler"`` divides by its greatest possible value, which suits discrete responses only.
    """
    if type not in ("cox-snell", "cragg-uhler"):
        raise ValueError(f"type must be 'cox-snell' or 'cragg-uhler', not {type!r}.")
    sample = results.model.sample
    constant = {name: " + ".join(["~ 1", *design.offsets]) for name, design in sample.frame.designs.items()}
    spec = sample.spec.changed(
        {name: update_formula(sample.spec.formulas[name], text) for name, text in constant.items()}
    )
    arena = Arena.of(results)
    null = arena.model(spec)._fit(arena.control)
    total = results.nobs if sample.weights is None else sample.weights.sum()
    r2 = -np.expm1((results.global_deviance - null.global_deviance) / total)
    return float(r2 if type == "cox-snell" else r2 / -np.expm1(-null.global_deviance / total))
