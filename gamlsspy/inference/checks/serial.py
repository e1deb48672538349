"""The autocorrelation of the residuals."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...prediction import grid
from .sample import Sample

MAX_LAGS = 1_000


def _series(sample: Sample, time: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of group and then of time, and the group of each.

    By default the groups are the levels of the random factor that has most, and time is the order of the rows.
    A model with a correlation has its own of both.
    """
    cases, fitted = sample.cases, sample.fitted
    codes, times = np.zeros(len(cases.index), dtype=int), np.arange(len(cases.index))
    if series := cases.observations.series:
        codes, times = series.groups, series.order.argsort()
    if groups is not None:
        codes = pd.factorize(cases.variable(groups))[0]
    elif not series:
        for name, values in cases.values(cases.uncertain).items():
            for j, term, group, _ in fitted.random_terms(name):
                own = group.codes(values.specials[j][term.key])
                codes = own if codes.max() < own.max() < len(own) - 1 else codes
    if time is not None:
        column = grid.as_quantity(cases.variable(time))
        if not (grid.is_quantity(column) or getattr(column.dtype, "ordered", False)):
            raise ValueError("time must hold numbers or dates. Convert text with pd.to_datetime, stating its format.")
        times = pd.factorize(column, sort=True)[0]
    order = np.lexsort((times, codes))
    return order, codes[order]


def autocorrelations(sample: Sample, time: Any, groups: Any, lags: Any) -> pd.DataFrame:
    """By ``lag``: the ``estimate``, the number of ``pairs`` behind it, and the ``bound`` of its 95% limits."""
    if not (isinstance(lags, Integral) and 1 <= int(lags) <= MAX_LAGS):
        raise ValueError(f"lags must be a whole number from 1 to {MAX_LAGS:,}, not {lags!r}.")
    order, codes = _series(sample, time, groups)
    z, rows = sample.row_z[order], []
    z = (z - z[np.isfinite(z)].mean()) / z[np.isfinite(z)].std()
    for lag in range(1, min(int(lags) + 1, len(z))):
        products = (z[lag:] * z[:-lag])[codes[lag:] == codes[:-lag]]
        if len(products := products[np.isfinite(products)]):
            rows.append((lag, products.mean(), len(products), special.ndtri(0.975) / np.sqrt(len(products))))
    return pd.DataFrame(rows, columns=["lag", "estimate", "pairs", "bound"])


def lag_one_test(sample: Sample, time: Any, groups: Any) -> tuple[float, float]:
    """The correlation of neighbouring residuals, and its p-value.

    Each of mu's degrees of freedom lowers it by up to 1 / n. As in Durbin and Watson's bounds, a positive one is
    judged against no such bias and a negative one against the most.
    """
    table, fitted = autocorrelations(sample, time, groups, 1), sample.fitted
    if table.empty:
        return np.nan, np.nan
    random = sum(fitted.facts.penalties[name][label].edf for group in fitted.groups for name, label in group.terms)
    correlation, bias = table["estimate"].item(), (fitted.facts.df_fit - random) / len(sample.row_z)
    distance = max(correlation, -correlation - bias, 0.0)
    return correlation, float(2 * special.ndtr(-distance * np.sqrt(table["pairs"].item())))
