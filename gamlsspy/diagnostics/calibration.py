"""Binned calibration: whether groups of rows have the mean, or the share of some event, that the model predicts."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..prediction import grid
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value
from ..prediction.interpolants import on_rows
from ..prediction.seen import Seen

MAX_BINS = 200
#: Levels of probability, with their weights, that give a mean within an interval or above an entry to about 0.1%.
_NODES, _WEIGHTS = special.roots_sh_legendre(32)


def calibration(cases: PredictionData, xvar: Any = None, bins: int = 10, threshold: Any = None) -> pd.DataFrame:
    """One row for each bin of the prediction or of `xvar`, or for each level of a factor."""
    if not (isinstance(bins, Integral) and 1 <= bins <= MAX_BINS):
        raise ValueError(f"bins must be a whole number from 1 to {MAX_BINS}, not {bins!r}.")
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(float(threshold))):
        raise ValueError(f"threshold must be a number, not {threshold!r}.")
    seen, size = Seen.of(cases), 1.0
    if threshold is None:
        observed, predicted, variance = _means(seen)
        size = seen.observations.row_data.get("bd", size)
    else:
        observed, predicted = seen.observed_under(threshold), seen.expected_under(threshold)
        variance = predicted * (1 - predicted)
    counts = seen.counts
    with np.errstate(invalid="ignore"):
        x = pd.Series(predicted / size) if xvar is None else grid.as_quantity(cases.variable(xvar).iloc[seen.rows])
    # A frequency weight repeats its row, and a sampling weight magnifies it.
    repeats = counts ** (2 if seen.observations.sampling else 1)
    rows = {"n": counts, "size": counts * size, "predicted": counts * predicted, "observed": counts * observed}
    rows |= {"spread": repeats * variance, "squares": repeats * (observed - predicted) ** 2}
    known = x.notna().to_numpy()
    frame, x = pd.DataFrame(rows)[known], x[known].set_axis(np.flatnonzero(known))
    codes = _bins(x, frame["n"], bins) if grid.is_quantity(x) else x
    sums = frame.groupby(codes, observed=True).sum()
    if len(sums) > MAX_BINS:
        raise ValueError(f"xvar has {len(sums):,} levels, and the limit is {MAX_BINS}.")

    table = sums[["predicted", "observed"]].div(sums["size"], axis=0)
    # Where the fitted variance is infinite, the squared errors stand in for it.
    half = special.ndtri(0.975) * np.sqrt(sums["spread"].where(np.isfinite(sums["spread"]), sums["squares"]))
    support = cases.family.support
    ends = (0, 1) if threshold is not None or cases.family.binomial else (support.low, support.high)
    for name, side in (("lower", -1), ("upper", 1)):
        table[name] = (table["predicted"] + side * half / sums["size"]).clip(*ends)
    table.insert(0, "n", sums["n"])
    if xvar is not None:
        middles = [grid.typical(own, counts[own.index]) for _, own in x.groupby(codes, observed=True)]
        table.insert(0, "x", pd.Series(middles, table.index, dtype=x.dtype))
    return table.reset_index(drop=True)


def _bins(x: pd.Series, counts: pd.Series, bins: int) -> np.ndarray:
    """Bins that hold about equal counts and never divide ties. Up to `bins` distinct values get one each."""
    _, codes = np.unique(grid.as_numbers(x), return_inverse=True)
    totals = np.bincount(codes, counts)
    if len(totals) <= bins:
        return codes
    return ((np.cumsum(totals) - totals / 2) * bins / totals.sum()).astype(int)[codes]


def _means(seen: Seen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's response, with its fitted mean and variance. A censored one is the fitted mean of its interval."""
    distribution, censoring, y = seen.distribution, seen.observations.censoring, seen.observations.y.copy()
    mean, variance = on_rows(expected_value, distribution), distribution.var()
    if not np.isfinite(mean).all():
        raise ValueError("The fitted mean is not finite on some rows. Pass threshold= to check a probability instead.")
    if censoring and (rows := censoring.is_censored).any():
        own = distribution.take(rows)
        above, beyond = own.sf(censoring.low[rows]), own.sf(censoring.high[rows])
        values = _WEIGHTS @ own.isf(beyond + _NODES[:, None] * (above - beyond))
        y[rows] = np.where(np.isfinite(values), values, y[rows])
    if seen.entry is not None:
        values = distribution.isf(_NODES[:, None] * distribution.sf(seen.entry))
        mean = _WEIGHTS @ values
        variance = _WEIGHTS @ (values - mean) ** 2
    return y, mean, variance
