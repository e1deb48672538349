"""Shares of the variance on mu's link scale: intraclass correlations, and Nakagawa and Schielzeth's R-squared."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..families import Distribution, Truncated
from ..model import FittedModel
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value, moment_function, spread_of
from ..prediction.interpolants import on_rows
from ..prediction.linear import group_rows, linear_predictor
from ..prediction.uncertainty import slope_step

#: The variance of the latent error behind a binary or ordered response, by link.
_LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
#: A mean whose slope in the predictor matches it to this share is exponential in it. Differences err by about 1e-8.
_EXPONENTIAL = 1e-5


def icc(fitted: FittedModel, newdata: Any = None) -> pd.Series:
    """See `GAMLSSResults.icc`."""
    _, random, residual = _variances(fitted, newdata)
    if random.empty:
        raise ValueError("mu has no random effects, so there is no intraclass correlation.")
    return (random / (random.sum() + residual)).rename("icc")


def r2(fitted: FittedModel, newdata: Any = None) -> pd.Series:
    """See `GAMLSSResults.r2`."""
    fixed, random, residual = _variances(fitted, newdata)
    explained = pd.Series({"marginal": fixed, "conditional": fixed + random.sum()}, name="r2")
    return explained / (explained["conditional"] + residual)


def _variances(fitted: FittedModel, newdata: Any) -> tuple[float, pd.Series, float]:
    """Those of mu's fixed terms, of each factor's effects in it, and of the response about them."""
    if "mu" not in fitted.predictors or fitted.family.name.startswith("MN"):
        raise ValueError(f"This {fitted.family.name} model has no single mu whose variance could be divided.")
    rows = PredictionData(fitted, newdata, "marginal")
    if not (complete := ~np.isnan(rows.column(sum(rows.etas(fitted.predictors).values())))).all():
        rows = rows.take(np.flatnonzero(complete))
    weights = rows.column(1.0 if (given := rows.scoring_weights()) is None else given)
    if fitted.family.binomial:  # so that each trial counts once, however the trials were gathered into rows
        weights = weights * rows.bd
    if np.count_nonzero(weights) < 2:
        raise ValueError("Shares of the variance need at least two complete rows.")
    values = rows.values(["mu"])["mu"]
    fixed = linear_predictor(fitted, "mu", values) - (0 if values.offset is None else values.offset)
    count = len(weights) if fitted.data_facts.sampling else weights.sum()

    random: dict[str, float] = {}
    labels = {
        group.key: term.names[0] if term.kernel else term.group for _, term, group, _ in fitted.random_terms("mu")
    }
    for part in group_rows(fitted, "mu", values):
        if not np.isfinite(part.group.prior).all():
            raise ValueError(f"The effects of {labels[part.group.key]} are not penalised, so they have no variance.")
        # With random slopes the variance differs by row, and its mean is taken (Johnson 2014).
        variance = np.average(np.vecdot(part.effects @ part.group.prior, part.effects), weights=weights)
        random[labels[part.group.key]] = random.get(labels[part.group.key], 0.0) + variance
    spread = float(np.cov(fixed, aweights=weights, ddof=0)) * count / (count - 1)
    return spread, pd.Series(random, dtype=float).rename_axis("group"), _residual_variance(rows, weights)


@np.errstate(all="ignore")
def _residual_variance(rows: PredictionData, weights: np.ndarray) -> float:
    """The response's own variance, carried to mu's link scale (Nakagawa, Johnson and Schielzeth 2017).

    With mu at its average, it is the variance over the squared slope of the mean. Where the mean is exponential in
    the predictor, it is log(1 + that), which is exact for a lognormal response.
    """
    fitted, family = rows.fitted, rows.family.base if isinstance(rows.family, Truncated) else rows.family
    link = family.links["mu"]
    if family.categories:
        return _LATENT["logit"]
    if family.binomial:
        if family.name != "BI" or link.name not in _LATENT:
            raise ValueError(f"{family.name} with the {link.name} link has no latent variance; use generalised_r2().")
        return _LATENT[link.name]
    etas, step = rows.etas(family.parameter_names), slope_step(fitted, "mu")
    others = {name: variance for name, variance in rows.variances.items() if "mu" not in np.atleast_1d(name)}
    spread = rows.variances.get("mu", 0.0) / 2 if link.name == "log" else 0.0
    centre = link.link(np.average(rows.column(link.inverse(etas["mu"] + spread)), weights=weights))

    def at(eta: float) -> Distribution:
        found = rows.distribution_at(etas | {"mu": eta}, others)
        return (
            Distribution(family, rows.family.base_arguments(found.params))
            if isinstance(rows.family, Truncated)
            else found
        )

    mean_of = moment_function(expected_value, middle := at(centre))
    below, mean, above = (mean_of(at(centre + shift)) for shift in (-step, 0.0, step))
    slope = (above - below) / (2 * step)
    ratio = (on_rows(spread_of, middle) / slope) ** 2
    is_log = link.name == "log" or np.allclose(slope, mean, _EXPONENTIAL, 0)
    if not np.isfinite(variance := np.average(np.log1p(ratio) if is_log else ratio, weights=weights)):
        raise ValueError(f"This {family.name} fit has no finite variance to divide; use generalised_r2().")
    return float(variance)
