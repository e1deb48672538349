"""Centile bands by any method: pointwise or simultaneous, from the covariance or from the profile likelihood."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..design import Coded
from ..distinct import distinct_rows
from ..model import FittedModel
from ..prediction.charts import centiles
from ..prediction.count_quantiles import smooth_quantile, whole_counts
from ..prediction.data import PredictionData
from ..prediction.linear import fixed_loadings, in_blocks
from ..prediction.uncertainty import slope_step
from . import profile
from .curves import check_points
from .estimates import summed
from .quantities import Quantity

METHODS = ("region", "delta", "profile")


def centile_bands(
    fitted: FittedModel,
    newdata: Any,
    cent: Any,
    alpha: float,
    *,
    method: str,
    simultaneous: bool,
    random: bool | str,
    bd: Any,
    **draws: Any,
) -> pd.DataFrame:
    """See `GAMLSSResults.centile_bands`."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    labels, probabilities = centiles.read_centiles(cent)
    if simultaneous:
        rows = PredictionData(fitted, newdata, random, bd, caution=False)
        check_points(len(rows.index))
        alone = Coded(np.arange(len(rows.index)), len(rows.index))
        each = (summed(rows, Quantity.centile(fitted.family, c), alone) for c in labels)
        alpha = min(estimates.simultaneous_alpha(alpha) for estimates in each)
    if method != "profile":
        return centiles.centile_bands(fitted, newdata, cent, alpha, random=random, bd=bd, method=method, **draws)
    if fitted.groups and random:
        raise ValueError(
            "With random effects, profile bands are for the centiles at effects of zero: pass random=False. "
            "The default method also serves known and new levels."
        )
    rows = PredictionData(fitted, newdata, random, bd)
    value = rows.distribution.ppf(probabilities)
    ends = np.full((2, *value.shape), np.nan)
    if len(known := np.flatnonzero(~np.isnan(value[0]))):
        ends[:, :, known] = _profiled(rows.take(known), probabilities[:, 0], alpha)
    ends = np.clip(whole_counts(rows.distribution, ends), fitted.family.support.low, fitted.family.support.high)
    if (on_atom := np.isin(value, fitted.family.atoms)).any():  # there is no slope for a search to follow
        region = centiles.centile_bands(fitted, newdata, cent, alpha, random=random, bd=bd)
        ends = np.where(on_atom, [region["lower"].T, region["upper"].T], ends)
    return centiles.band_table(value, np.minimum(ends[0], value), np.maximum(ends[1], value), rows.index, labels)


def _profiled(rows: PredictionData, probabilities: np.ndarray, alpha: float) -> np.ndarray:
    """The two ends for each probability and complete row. Rows with the same design share one search."""
    fitted, names = rows.fitted, rows.family.parameter_names
    loadings = np.concatenate([fixed_loadings(fitted, block) for block in in_blocks(rows.values(names))[1]])
    columns = [rows.column(values) for values in (*rows.etas(names).values(), *rows.row_data.values())]
    first, position = distinct_rows([loadings.reshape(len(loadings), -1), *columns])
    if len(first) * len(probabilities) > profile.MAX_INTERVALS:
        raise ValueError(
            f"Profile bands are limited to {profile.MAX_INTERVALS:,} rows times centiles; pass a coarser grid."
        )
    cases = [(rows.take(np.array([i])), loadings[i]) for i in first]
    ends = profile.intervals(fitted, [_quantile(*case, p) for p in probabilities for case in cases], alpha)
    return ends.T.reshape(2, len(probabilities), -1)[:, :, position]


def _quantile(row: PredictionData, loadings: np.ndarray, p: float) -> profile.Target:
    """One row's quantile as a function of the coefficients."""
    fitted, etas = row.fitted, row.etas(row.family.parameter_names)
    steps = np.array([slope_step(fitted, name) for name in fitted.predictors])
    stencil = np.concatenate([np.zeros((1, len(steps))), np.diag(steps), -np.diag(steps)])

    def target(coefs: np.ndarray) -> tuple[float, np.ndarray]:
        shifts = stencil + loadings @ (coefs - fitted.coefs)
        moved = {name: etas[name] + shift[:, None] for name, shift in zip(fitted.predictors, shifts.T)}
        values = smooth_quantile(p, row.distribution_at(etas | moved))
        up, down = values[1:].reshape(2, -1)
        return float(values[0]), (up - down) / (2 * steps) @ loadings

    return target
