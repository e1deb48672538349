"""Judging and simulating responses that may be censored, or seen only after a delayed entry.

Each function takes the rows' distribution and their observations, and serves exact responses too.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..families import Distribution
from ..families.special.smooth import log1m_exp
from ..families.special.tails import score_of_tails
from ..likelihood import Censoring, Observations


def log_likelihoods(distribution: Distribution, observations: Observations) -> np.ndarray:
    """Each row's log-density, or the log-probability of its interval, given that it entered."""
    value, censoring = np.array(distribution.logpdf(observations.y)), observations.censoring
    if censoring is None:
        return value
    if (rows := censoring.is_censored).any():
        value[rows] = distribution.take(rows).log_between(censoring.low[rows], censoring.high[rows])
    return value if censoring.entry is None else value - distribution.logsf(censoring.entry)


@np.errstate(all="ignore")
def quantile_residuals(distribution: Distribution, observations: Observations, u: Any) -> np.ndarray:
    """Normalised quantile residuals. `u` places each row within its atom, or within the interval that censors it."""
    z, censoring = np.array(distribution.zscore(observations.y, u)), observations.censoring
    if censoring is None:
        return z
    if (rows := censoring.is_censored).any():
        own, share = distribution.take(rows), np.broadcast_to(u, z.shape)[rows]
        low, high = censoring.low[rows], censoring.high[rows]
        lower = np.logaddexp(own.logcdf(low) + np.log1p(-share), own.logcdf(high) + np.log(share))
        upper = np.logaddexp(own.logsf(low) + np.log1p(-share), own.logsf(high) + np.log(share))
        z[rows] = score_of_tails(lower, upper)
    if censoring.entry is None:
        return z
    upper = np.minimum(special.log_ndtr(-z) - distribution.logsf(censoring.entry), 0.0)
    return score_of_tails(log1m_exp(upper), upper)


def at_bounds(z: np.ndarray, distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """The rows whose residual `z` is infinite although their response is possible: it is exactly on a bound."""
    rows = np.flatnonzero(np.isinf(z))
    return rows[distribution.take(rows).logpdf(y[rows]) > -np.inf] if len(rows) else rows


def ranked_at_bounds(z: np.ndarray, distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """A sample's residuals, where the k responses on a bound get the k most extreme normal scores of that sample.

    Such responses were rounded onto the bound, and k / n estimates the probability of that.
    """
    if len(rows := at_bounds(z, distribution, y)):
        z, count = z.copy(), np.count_nonzero(~np.isnan(z))
        for side, own in [(side, rows[z[rows] * side > 0]) for side in (-1, 1)]:
            z[own] = -side * special.ndtri((np.arange(len(own)) + 0.5) / count)
    return z


@np.errstate(all="ignore")
def shares_under(distribution: Distribution, observations: Observations, probabilities: np.ndarray) -> np.ndarray:
    """For each probability and row, whether the response is at or under that quantile; NaN where it is missing.

    Where a censored row's interval straddles the quantile, it is the probability of that. After a delayed entry
    the quantiles are those of the rows that entered.
    """
    y, censoring, p = observations.y, observations.censoring, np.reshape(probabilities, (-1, 1))
    entry = censoring.entry if censoring else None
    beyond = (1 - p) * (np.ones(len(y)) if entry is None else distribution.sf(entry))
    # One tail at the response serves every probability, and costs less than their quantiles.
    onward = distribution.sf(below := distribution.family.just_below(y))
    shares = np.where(np.isnan(onward), np.nan, np.where(below < y, onward > beyond, onward >= beyond))
    if censoring and (rows := censoring.is_censored).any():
        own, low, high = distribution.take(rows), censoring.low[rows], censoring.high[rows]
        limits = own.ppf(p) if entry is None else own.isf(beyond[:, rows])
        shares[:, rows] = np.exp(own.log_between(low, np.minimum(limits, high)) - own.log_between(low, high))
    return shares


def simulated(distribution: Distribution, observations: Observations, rng: np.random.Generator) -> Observations:
    """The same rows with a response drawn from `distribution`, and censored as the real one was.

    A censored row keeps its limit. Another row's limit is known only to lie beyond its response, and is drawn from
    the product-limit estimate of the limits (Davison and Hinkley's conditional bootstrap). An interval becomes the
    cell of a grid of that width through its ends, which is exact for rounded values.
    """
    censoring = observations.censoring
    if censoring is None:
        return observations.with_response(distribution.rvs(rng=rng))
    if censoring.entry is None:
        y = distribution.rvs(rng=rng)
    else:
        y = distribution.isf((1 - rng.random(len(observations))) * distribution.sf(censoring.entry))
    left, right = censoring.sides["left"], censoring.sides["right"]
    floor = -_limits(-censoring.high, left, -censoring.low, rng)
    ceiling = _limits(censoring.low, right, censoring.high, rng)
    low, high = _cells(y, censoring, ~(left | right), rng)
    low, high = np.maximum(low, floor), np.minimum(high, ceiling)
    low = np.where(y <= floor, -np.inf, np.where(y > ceiling, ceiling, low))
    high = np.where(y <= floor, floor, np.where(y > ceiling, np.inf, high))
    drawn = Censoring(low, high, censoring.entry)
    return replace(observations, y=drawn.stand_in(distribution.family), censoring=drawn)


def _limits(start: np.ndarray, censored: np.ndarray, end: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An upper limit for each row: `start` where it is `censored`, and elsewhere a draw that is at least `end`."""
    times, counts = np.unique(start[censored], return_counts=True)
    # A response that ends at a limit says nothing about whether that limit was its own.
    at_risk = (
        np.cumsum(counts[::-1])[::-1] + (~censored).sum() - np.searchsorted(np.sort(end[~censored]), times, "right")
    )
    survival = np.cumprod(np.append(1.0, 1 - counts / at_risk))
    level = survival[np.searchsorted(times, end)] * rng.random(len(end))
    chosen = np.maximum(np.searchsorted(-survival[1:], -level), np.searchsorted(times, end))
    return np.where(censored, start, np.append(times, np.inf)[chosen])


def _cells(y: np.ndarray, censoring: Censoring, closed: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    """The ends of the cell that holds each `y`. A row with an open end borrows the width of one that is `closed`."""
    if not closed.any():
        return np.full(len(y), -np.inf), np.full(len(y), np.inf)
    widths = censoring.high - censoring.low
    width = np.where(closed, widths, rng.choice(widths[closed], len(y)))
    origin = np.where(censoring.high < np.inf, censoring.high, censoring.low)
    with np.errstate(all="ignore"):
        high = np.where(width > 0, origin + width * np.ceil((y - origin) / width), y)
    return high - width, high
