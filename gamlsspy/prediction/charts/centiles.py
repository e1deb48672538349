"""Reference charts: centiles, their bands, z-scores and LMS tables."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ...families import Distribution
from ...formula import ExtrapolationWarning, warn
from ...model import FittedModel
from .. import grid
from ..censored import at_bounds, shares_under
from ..data import PredictionData
from ..quantiles import quantile_function, quantiles
from ..series.given import rows_given
from ..simulation import check_draws
from ..uncertainty import corrected, delta_method, interval_within
from .region import Region

#: R's default, two thirds of a standard deviation apart.
CENTILES = (0.4, 2, 10, 25, 50, 75, 90, 98, 99.6)
#: Centiles and bands are worked out for about this many quantiles at a time, which keeps memory flat.
_CELLS = 200_000
#: A z-score beyond this has a chance of 1e-23, so it is a mistake in the data far more often than a finding.
_ABSURD = 10
#: The probability under an SD line holds its z-score to seven digits up to here.
_FURTHEST_LINE = 6


@dataclass(frozen=True)
class SDLines:
    """Centiles that are named by their z-scores."""

    scores: np.ndarray


def choose_lines(cent: Any, default: Any, sd: Any) -> Any:
    """What `read_centiles` takes, for a call that has both `cent` and `sd`."""
    if sd is None:
        return cent
    if cent is not default:
        raise ValueError("Give cent or sd, not both.")
    scores = np.array(np.ravel(sd).tolist())
    if not len(scores) or scores.dtype.kind not in "iuf" or not np.abs(scores).max() <= _FURTHEST_LINE:
        raise ValueError(f"sd must hold z-scores within {_FURTHEST_LINE} of 0, such as [-2, 0, 2], not {sd!r}.")
    return SDLines(scores)


def read_centiles(cent: Any) -> tuple[pd.Index, np.ndarray]:
    """The labels of some percentages or `SDLines`, and their probabilities as a column."""
    if isinstance(cent, SDLines):
        return pd.Index(cent.scores, name="sd"), special.ndtr(cent.scores)[:, None]
    values = np.array(np.ravel(cent).tolist())
    if not len(values) or values.dtype.kind not in "iuf" or not 0 < values.min() <= values.max() < 100:
        raise ValueError(f"cent must hold percentages between 0 and 100, such as [3, 50, 97], not {cent!r}.")
    if len(values) > 1 and 0.5 <= values.max() < 1:
        raise ValueError(f"cent takes percentages, but {cent!r} look like probabilities; multiply them by 100.")
    return pd.Index(values, copy=False), values[:, None] / 100


def centiles(
    fitted: FittedModel,
    newdata: Any = None,
    cent: Any = CENTILES,
    *,
    random: bool | str = True,
    bd: Any = None,
    given: Any = None,
    uncertainty: bool = False,
) -> pd.DataFrame:
    """The fitted centiles of each row, one column for each percentage in `cent`."""
    labels, probabilities = read_centiles(cent)
    cases = rows_given(fitted, newdata, given, random, bd, uncertainty)
    step = max(_CELLS // max(len(cases.index), 1), 1)
    values = np.concatenate(
        [quantiles(cases.distribution, probabilities[i : i + step]) for i in range(0, len(labels), step)]
    )
    return pd.DataFrame(values.T, cases.index, labels, copy=False)


def centile_bands(
    fitted: FittedModel,
    newdata: Any = None,
    cent: Any = CENTILES,
    alpha: float = 0.05,
    *,
    random: bool | str = True,
    bd: Any = None,
    method: str = "region",
    n_sim: int = 1000,
    rng: Any = 0,
) -> pd.DataFrame:
    """Centiles with pointwise 1 - `alpha` confidence bands, from the joint covariance of all coefficients."""
    labels, probabilities = read_centiles(cent)
    cases, family = PredictionData(fitted, newdata, random, bd), fitted.family
    check_draws(n_sim, len(fitted.predictors))
    fitted.critical(alpha)
    if fitted.covariance.size and np.isnan(fitted.covariance.diagonal()).all():
        raise ValueError("This model was published without a covariance, so it has no bands.")

    def table(centre: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> pd.DataFrame:
        is_estimate = corrected(cases) is cases and not family.atoms
        value = centre if is_estimate else quantiles(cases.distribution, probabilities)
        return band_table(value, lower, upper, cases.index, labels)

    cases.values(family.parameter_names)  # with any warning of extrapolation
    if method == "delta" and family.kind == "continuous":
        rows = corrected(cases)
        centre, se, df = delta_method(rows, quantile_function(probabilities, rows.distribution))
        reach = fitted.critical(alpha, df) * se
        return table(centre, *interval_within(centre, reach, family.support.low, family.support.high))
    # A count's centile can leap over rare counts, as from an inflated zero, and no standard error tells of that.
    if method != "delta" or family.kind == "discrete":
        region, parts = Region(corrected(cases)), min(len(labels), 1 + len(labels) * len(cases.index) // _CELLS)
        centre, lower, upper = np.hstack([region.band(p, alpha) for p in np.array_split(probabilities, parts)])
        # Exact extremes are in the order of their centiles. This removes what the search leaves of the opposite.
        order = np.argsort(probabilities[:, 0])
        lower[order[::-1]] = np.minimum.accumulate(lower[order[::-1]])
        upper[order] = np.maximum.accumulate(upper[order])
        return table(centre, lower, upper)
    # A quantile that sits on an atom has no standard error.
    seed = np.random.default_rng(rng).integers(2**63)

    def draws(block: np.ndarray, part: PredictionData) -> Distribution:
        region = Region(corrected(part))
        noise = np.random.default_rng(seed).standard_normal((n_sim, region.size))
        return region.distribution(noise.T[:, :, None].repeat(len(block), axis=2))

    return centile_spread(cases, cent, draws, n_sim, alpha)


def centile_spread(
    cases: PredictionData,
    cent: Any,
    draws: Callable[[np.ndarray, PredictionData], dict[str, np.ndarray] | Distribution],
    count: int,
    alpha: float,
) -> pd.DataFrame:
    """Percentile bands of the centiles over `count` variants of the fit.

    `draws` is given the positions of some rows and a view of them, and returns each estimated parameter's linear
    predictor there, (count, rows), or else the distributions that those give.
    """
    labels, probabilities = read_centiles(cent)
    family, value = cases.family, quantiles(cases.distribution, probabilities)
    bounds = np.full((2, *value.shape), np.nan)
    known = np.flatnonzero(~np.isnan(value[0]))
    method: Any = "linear" if family.kind == "continuous" else "inverted_cdf"
    for block in np.array_split(known, max(len(known) * count // _CELLS, 1)) if len(known) else ():
        part = cases.take(block)
        drawn = draws(block, part)
        held = part.etas(cases.fitted.spec.fixed)
        distribution = drawn if isinstance(drawn, Distribution) else part.distribution_at(held | drawn)
        found = quantiles(distribution, probabilities).reshape(len(labels), count, -1)
        bounds[:, :, block] = np.nanquantile(found, [alpha / 2, 1 - alpha / 2], axis=1, method=method)
    return band_table(value, bounds[0], bounds[1], cases.index, labels)


def band_table(
    value: np.ndarray, lower: np.ndarray, upper: np.ndarray, index: pd.Index, labels: pd.Index
) -> pd.DataFrame:
    columns = pd.MultiIndex.from_product([["estimate", "lower", "upper"], labels], names=[None, "centile"])
    return pd.DataFrame(np.concatenate([value, lower, upper]).T, index, columns)


def centile_shares(
    fitted: FittedModel, newdata: Any = None, cent: Any = CENTILES, by: str | None = None
) -> pd.DataFrame:
    """The percentage of observations at or under each of their own centiles: one row, or one a level of `by`."""
    cases = PredictionData(fitted, newdata)
    labels, probabilities = read_centiles(cent)
    shares = pd.DataFrame(
        shares_under(cases.residual_distribution, cases.observations, probabilities).T, columns=labels
    )
    known = shares.notna().all(axis=1).to_numpy()
    weights = pd.Series(known * (1.0 if cases.weights is None else cases.weights))
    groups = pd.Series("all" if by is None else cases.variable(by).array, weights.index, name=by)
    under = shares.mul(weights, axis=0).groupby(groups, observed=True).sum()
    return 100 * under.div(weights.groupby(groups, observed=True).sum(), axis=0)


def zscores(
    fitted: FittedModel,
    newdata: Any = None,
    *,
    random: bool | str = True,
    rng: Any = None,
    ties: str = "random",
    given: Any = None,
    uncertainty: bool = False,
) -> pd.Series:
    """The normal quantile of each response's fitted cdf: standard normal if the model is right."""
    cases = rows_given(fitted, newdata, given, random, None, uncertainty)
    scores = cases.zscores(rng, ties)
    if newdata is not None:
        _warn_of_units(cases, scores)
    return cases.series(scores, "zscore")


def _warn_of_units(cases: PredictionData, scores: np.ndarray) -> None:
    fitted, far = cases.fitted, np.abs(scores) > _ABSURD
    if far.any() and len(rows := at_bounds(scores, cases.distribution, cases.observations.y)):
        far[rows] = False
        warn(
            f"{fitted.response.label} is exactly on a bound of {fitted.family.name} in {len(rows):,} rows, so their "
            "z-scores are infinite. If values are rounded, put a truncation's bound half a step further out."
        )
    if not fitted.span.warn_of_units(cases.sheet, fitted.response.variables) and far.any():
        absurd = cases.series(scores, "zscore")[far]
        names = ", ".join([*fitted.response.variables, *grid.covariates(fitted)])
        warn(
            f"{fitted.response.label} has a z-score of {absurd.iloc[0]:,.0f} in row {absurd.index.tolist()[0]!r} "
            f"({len(absurd):,} such in all). Check that the units of {names} are those of the model.",
            ExtrapolationWarning,
        )
