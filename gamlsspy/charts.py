"""Reference charts: centiles, their bands, z-scores and LMS tables."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import grid
from .cases import Cases
from .formula import ExtrapolationWarning
from .prediction import delta_method, interval_within

if TYPE_CHECKING:
    from .results import GAMLSSResults

#: R's default, two thirds of a standard deviation apart.
CENTILES = (0.4, 2, 10, 25, 50, 75, 90, 98, 99.6)


def read_centiles(cent: Any) -> tuple[pd.Index, np.ndarray]:
    """The labels of some percentages, and their probabilities as a column."""
    labels = pd.Index(np.ravel(cent).tolist())
    if not len(labels) or labels.dtype.kind not in "iuf" or not ((labels > 0) & (labels < 100)).all():
        raise ValueError(f"cent must hold percentages between 0 and 100, such as [3, 50, 97], not {cent!r}.")
    if len(labels) > 1 and 0.5 <= labels.max() < 1:
        raise ValueError(f"cent takes percentages, but {cent!r} look like probabilities; multiply them by 100.")
    return labels, labels.to_numpy(float)[:, None] / 100


def centiles(
    results: GAMLSSResults, newdata: Any = None, cent: Any = CENTILES, *, random: bool = True, bd: Any = None
) -> pd.DataFrame:
    """The fitted centiles of each row, one column for each percentage in `cent`."""
    labels, probabilities = read_centiles(cent)
    cases = Cases(results, newdata, random, bd)
    values = np.array([cases.distribution.ppf(p) for p in probabilities[:, 0]])
    return pd.DataFrame(values.T, cases.index, labels, copy=False)


def centile_bands(
    results: GAMLSSResults,
    newdata: Any = None,
    cent: Any = CENTILES,
    alpha: float = 0.05,
    *,
    random: bool = True,
    bd: Any = None,
    n_sim: int = 1000,
    rng: Any = 0,
) -> pd.DataFrame:
    """Centiles with pointwise 1 - `alpha` confidence bands, from the joint covariance of all coefficients.

    Columns are (``"estimate"``, ``"lower"`` or ``"upper"``, centile), so ``bands["lower"]`` is shaped like
    `centiles`. A continuous family uses the delta method. Any other, whose centiles jump, uses `n_sim` draws of
    the coefficients.
    """
    labels, probabilities = read_centiles(cent)
    cases, family, critical = Cases(results, newdata, random, bd), results.family, results._critical(alpha)
    if family.kind == "continuous":
        value, se = delta_method(cases, lambda params: family.ppf(probabilities, **params))
        lower, upper = interval_within(value, critical * se, family.support.low, family.support.high)
        return band_table(value, lower, upper, cases.index, labels)
    estimates = results._estimates
    draws = estimates.coefs[:, None] + estimates.covariance.sample(n_sim, np.random.default_rng(rng))
    return centile_spread(cases, cent, draws, alpha)


def centile_spread(cases: Cases, cent: Any, draws: np.ndarray, alpha: float) -> pd.DataFrame:
    """Percentile bands of the centiles over sets of working coefficients, one a column of `draws`."""
    labels, probabilities = read_centiles(cent)
    family, estimates = cases.family, cases.estimates
    value = cases.distribution.ppf(probabilities)
    bounds = np.full((2, *value.shape), np.nan)
    known = np.flatnonzero(~np.isnan(value[0]))
    for block in np.array_split(known, max(len(known) * draws.shape[1] // 200_000, 1)) if len(known) else ():
        part = Cases(
            cases.results,
            cases.data.iloc[block],
            cases.random,
            cases.column(cases.bd)[block] if family.binomial else None,
        )
        with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):  # given once already
            rows = part.rows(family.parameter_names)
        etas = part.etas(estimates.fixed) | {name: estimates.eta_under(name, r, draws).T for name, r in rows.items()}
        params = part.valid_parameters(etas)
        for i, p in enumerate(probabilities):
            method: Any = "linear" if family.kind == "continuous" else "inverted_cdf"
            bounds[:, i, block] = np.nanquantile(
                family.ppf(p, **params), [alpha / 2, 1 - alpha / 2], axis=0, method=method
            )
    return band_table(value, bounds[0], bounds[1], cases.index, labels)


def band_table(
    value: np.ndarray, lower: np.ndarray, upper: np.ndarray, index: pd.Index, labels: pd.Index
) -> pd.DataFrame:
    columns = pd.MultiIndex.from_product([["estimate", "lower", "upper"], labels], names=[None, "centile"])
    return pd.DataFrame(np.concatenate([value, lower, upper]).T, index, columns)


def centile_shares(
    results: GAMLSSResults, newdata: Any = None, cent: Any = CENTILES, by: str | None = None
) -> pd.DataFrame:
    """The percentage of observations at or under each of their own centiles: one row, or one a level of `by`."""
    cases = Cases(results, newdata)
    limits, y = centiles(results, newdata, cent).reset_index(drop=True), cases.outcome.y
    known = ~np.isnan(y) & limits.notna().all(axis=1).to_numpy()
    weights = pd.Series(known * (1.0 if cases.weights is None else cases.weights))
    groups = pd.Series("all" if by is None else cases.variable(by).array, weights.index, name=by)
    under = limits.ge(y, axis=0).mul(weights, axis=0).groupby(groups, observed=True).sum()
    return 100 * under.div(weights.groupby(groups, observed=True).sum(), axis=0)


def zscores(results: GAMLSSResults, newdata: Any = None, *, random: bool = True, rng: Any = None) -> pd.Series:
    """The normal quantile of each response's fitted cdf: standard normal if the model is right.

    Within the probability of a count or an atom the position is random. By default it is fixed by the row's
    index label and values, so it is reproducible; `rng` draws it afresh.
    """
    cases = Cases(results, newdata, random)
    return cases.series(cases.distribution.zscore(cases.outcome.y, cases.uniforms(rng)), "zscore")


def lms_table(
    results: GAMLSSResults, newdata: Any = None, cent: Sequence[float] = (3, 50, 97), *, random: bool = True
) -> pd.DataFrame:
    """The covariates, L (nu), M (mu), S (sigma), any T (tau) and centiles such as P50, ready for ``to_csv``.

    It is for the Box-Cox families. By default the rows are 101 even steps of the model's one covariate.
    """
    if not results.family.name.startswith(("BCCG", "BCPE", "BCT")):
        raise ValueError(f"An LMS table needs a BCCG, BCPE or BCT family, not {results.family.name}; use predict_all.")
    names = grid.covariates(results, random)
    if newdata is None:
        if len(names) != 1 or results.model.sample.data[names[0]].dtype.kind not in "iuf":
            raise ValueError(
                "Pass newdata with the rows of the table; there is a default only for one numeric covariate."
            )
        column = results.model.sample.data[names[0]]
        newdata = {names[0]: np.linspace(column.min(), column.max(), 101)}
    cases = Cases(results, newdata, random)
    labels, probabilities = read_centiles(cent)
    params = cases.distribution.params
    letters = {letter: params[name] for letter, name in zip("LMST", ("nu", "mu", "sigma", "tau")) if name in params}
    values = letters | {f"P{label:g}": row for label, row in zip(labels, cases.distribution.ppf(probabilities))}
    return pd.concat([cases.data[names], pd.DataFrame(values, cases.index)], axis=1)
