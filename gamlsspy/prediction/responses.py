"""Survival and hazard curves, expected shortfall, the distribution before truncation, and a mixture's membership."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..families import Distribution, Mixture, Truncated
from ..families.derived.mixtures import log_memberships, mixture_of
from ..likelihood import Observations
from ..model import FittedModel
from ..model.specification import main_parameter
from .data import PredictionData
from .integrals import shortfalls
from .interpolants import absolute, count_rows, is_slow, on_grid
from .uncertainty import corrected, delta_method

#: Each kind of curve, as a function of a distribution and a column of times.
CURVES: dict[str, Callable[[Distribution, np.ndarray], np.ndarray]] = {
    "survival": lambda distribution, times: distribution.sf(times),
    "hazard": lambda distribution, times: distribution.hazard(times),
    "cumulative_hazard": lambda distribution, times: 0.0 - distribution.logsf(times),
}
#: Without given times, a curve has this many.
_TIMES = 100
#: The curve of a population is averaged over at most this many rows.
_AVERAGED_ROWS = 1000
#: What a row saves, in nodes of a grid. The grid's corners put the times far out in a tail, where averages are dear.
_SAVED = 0.25
#: A table of curves may hold this many numbers, which take 800 MB.
MAX_CELLS = 100_000_000


def _points(values: Any, name: str) -> np.ndarray:
    points = np.atleast_1d(values)
    if points.ndim != 1 or not len(points) or points.dtype.kind not in "iuf" or np.isnan(points).any():
        raise ValueError(f"{name} must be a number or a list of numbers, not {values!r:.60}.")
    return points


def read_times(fitted: FittedModel, times: Any) -> np.ndarray:
    """The times given, or else points over the range of the training responses."""
    if times is not None:
        return _points(times, "times")
    if fitted.rows is None:
        raise ValueError("This model was saved without its training rows, so give the times.")
    y = fitted.rows.observations.y
    times = np.linspace(y.min(), y.max(), _TIMES)
    return np.unique(np.floor(times)) if fitted.family.kind == "discrete" else times


def _table(cases: PredictionData, function: Any, points: np.ndarray, name: str) -> pd.DataFrame:
    if (cells := len(points) * len(cases.index)) > MAX_CELLS:
        raise ValueError(f"That table would hold {cells:,} numbers, over the limit of {MAX_CELLS:,}; pass fewer rows.")
    return pd.DataFrame(function(cases.distribution, points[:, None]).T, cases.index, pd.Index(points, name=name))


def _hazard_behind(kind: str) -> Callable[[Distribution, np.ndarray], np.ndarray]:
    """The curve itself or, for survival, the cumulative hazard."""
    return CURVES["hazard" if kind == "hazard" else "cumulative_hazard"]


def curves(cases: PredictionData, kind: str, times: Any = None) -> pd.DataFrame:
    """One of `CURVES` for each row, with a column for each time."""
    return _table(cases, partial(_interpolated_curve, kind), read_times(cases.fitted, times), "time")


@np.errstate(all="ignore")
def _interpolated_curve(kind: str, distribution: Distribution, times: np.ndarray) -> np.ndarray:
    """The curves of slow rows come from the log of the hazard or cumulative hazard, which is nearly linear in them."""
    function, support = _hazard_behind(kind), distribution.family.support
    inside = support.contains(times[:, 0]) & (times[:, 0] < support.high)

    def exact(own: Distribution) -> np.ndarray:
        return np.log(function(own, times[inside]))

    if (
        not is_slow(distribution, inside.sum())
        or (quick := on_grid(exact, absolute, distribution, saved=_SAVED)) is exact
    ):
        return CURVES[kind](distribution, times)
    found = np.empty((len(times), count_rows(distribution)))
    found[inside], found[~inside] = np.exp(quick(distribution)), function(distribution, times[~inside])
    return np.exp(-found) if kind == "survival" else found


@np.errstate(all="ignore")
def curve_bands(cases: PredictionData, kind: str, times: np.ndarray, alpha: float) -> np.ndarray:
    """The two ends of pointwise confidence bands, by time and row. They are symmetric in the log of a hazard."""
    function = _hazard_behind(kind)
    count = len(cases.index)
    pairs, at = cases.take(np.tile(np.arange(count), len(times))), np.repeat(times, count)
    centre, se, df = delta_method(corrected(pairs), lambda distribution: np.log(function(distribution, at)))
    reach = cases.fitted.critical(alpha, df) * se
    ends = np.exp([centre - reach, centre + reach]).reshape(2, len(times), count)
    return np.exp(-ends[::-1]) if kind == "survival" else ends


@np.errstate(all="ignore")
def population_curve(cases: PredictionData, kind: str, times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The curve of a member drawn at random from these rows. Of many rows, an evenly spread sample stands in."""
    weights = cases.observations.row_weights[rows]
    if len(rows) > _AVERAGED_ROWS:
        order = np.argsort(cases.distribution.params[main_parameter(cases.family)][rows], kind="stable")
        places = (np.arange(_AVERAGED_ROWS) + 0.5) * weights.sum() / _AVERAGED_ROWS
        rows, weights = rows[order[np.searchsorted(np.cumsum(weights[order]), places)]], np.ones(_AVERAGED_ROWS)
    distribution, t = cases.distribution.take(rows), times[:, None]
    if kind == "hazard":
        return (distribution.pdf(t) @ weights) / (distribution.sf(cases.family.just_below(t)) @ weights)
    survival = distribution.sf(t) @ weights / weights.sum()
    return survival if kind == "survival" else -np.log(survival)


def kaplan_meier(observations: Observations) -> tuple[np.ndarray, np.ndarray] | None:
    """The product-limit estimate of survival at each observed time; None unless any censoring is on the right."""
    y, weights, censoring = observations.y, observations.row_weights, observations.censoring
    if censoring and (censoring.sides["left"] | censoring.sides["interval"]).any():
        return None
    exits = censoring.low if censoring else y
    times, place = np.unique(exits, return_inverse=True)
    at_risk = np.cumsum(np.bincount(place, weights)[::-1])[::-1]
    if censoring and censoring.entry is not None:
        late = np.bincount(np.searchsorted(times, censoring.entry, "right"), weights, len(times) + 1)
        at_risk -= np.cumsum(late[::-1])[::-1][1:]
    return times, np.cumprod(1 - np.bincount(place, weights * ~observations.is_censored) / at_risk)


def expected_shortfall(cases: PredictionData, level: Any, tail: str) -> pd.DataFrame:
    """The mean of each row's outcomes beyond its quantile, with a column for each level."""
    return _table(cases, partial(shortfalls, tail=tail), _points(level, "level"), "level")


def untruncated(fitted: FittedModel) -> FittedModel:
    """The same estimates, with the family that the truncated one was made from."""
    if not isinstance(fitted.family, Truncated):
        raise ValueError(f"{fitted.family.name} is not truncated, so its predictions are untruncated already.")
    return replace(fitted, spec=replace(fitted.spec, family=fitted.family.base))


def _mixture(cases: PredictionData) -> tuple[Mixture, pd.Index]:
    mixture = mixture_of(cases.family)
    if mixture is None:
        raise ValueError(f"{cases.family.name} is not a mixture. Fit one with family=families.mixture(...).")
    return mixture, pd.RangeIndex(1, len(mixture.components) + 1, name="component")


@np.errstate(all="ignore")
def shares(cases: PredictionData) -> pd.DataFrame:
    """The probability of each component of a mixture, given each row's covariates."""
    mixture, labels = _mixture(cases)
    log_shares = mixture.log_shares(cases.parameters(cases.etas(mixture.share_names)))
    return pd.DataFrame(np.exp([cases.column(values) for values in log_shares]).T, cases.index, labels)


@np.errstate(all="ignore")
def membership(cases: PredictionData) -> pd.DataFrame:
    """The probability of each component of a mixture, given each row's covariates and its response."""
    labels = _mixture(cases)[1]
    if not cases.has_response:
        raise ValueError(f"Membership needs the response, {cases.fitted.response.label}. Without it, use shares().")
    y, censoring, params = cases.observations.y, cases.observations.censoring, cases.distribution.params
    found = np.exp(log_memberships(cases.family, y, (censoring.low, censoring.high) if censoring else None, params))
    return pd.DataFrame(np.where(cases.family.support.contains(y), found, np.nan).T, cases.index, labels)
