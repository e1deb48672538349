"""Checks on the quantile residuals: their moments, worms and Q statistics.

A frequency weight counts as repeated rows. Under sampling weights it is the weighted residuals that should be normal,
so every figure is weighted, and its precision is that of the effective sample size.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ..design import Coded, product
from ..design.factored import gram_solver
from ..model import FittedModel
from ..model.rows import effective_size
from ..prediction.censored import quantile_residuals, ranked_at_bounds
from ..prediction.data import PredictionData
from ..prediction.grid import SEED, as_quantity, is_quantity
from ..prediction.series.history import decorrelated

#: The most observations that frequency weights are expanded to.
MAX_EXPANDED = 50_000_000
#: The most ranges that a covariate is cut into.
MAX_RANGES = 1_000
#: Families whose third parameter governs kurtosis, not skewness.
_SYMMETRIC = ("TF", "TF2", "PE", "PE2")
#: The fewest observations for which the skewness has a normalising transformation.
_LEAST_IN_RANGE = 8


def by_row(fitted: FittedModel) -> pd.Series:
    """The residual of each training row."""
    cases = PredictionData(fitted)
    return cases.series(decorrelated(cases), "resid")


def residuals(cases: PredictionData, rng: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """One residual for each observation, and the row of each."""
    rows = np.arange(len(cases.index))
    if cases.weights is not None and not (cases.observations.sampling or cases.fitted.correlation):
        if cases.weights.sum() > MAX_EXPANDED:
            raise ValueError(f"The weights sum to over {MAX_EXPANDED:,}, the limit for residual diagnostics.")
        rows = np.repeat(rows, cases.weights.astype(int))
        uniforms = np.random.default_rng(SEED if rng is None else rng).random(len(rows))
        z = quantile_residuals(cases.residual_distribution.take(rows), cases.observations.take(rows), uniforms)
    else:
        z = decorrelated(cases, rng)
    if np.isinf(z).any():
        z = ranked_at_bounds(z, cases.residual_distribution.take(rows), cases.observations.y[rows])
    known = ~np.isnan(z) & (residual_weights(cases, rows) > 0)
    if known.sum() < 4:
        raise ValueError("Residual diagnostics need at least four complete rows.")
    return z[known], rows[known]


def residual_weights(cases: PredictionData, rows: np.ndarray) -> np.ndarray:
    """The weights of the residuals of these `rows`. They are 1, except under sampling weights.

    New data have those if they have the column that the fit's came from.
    """
    weights = cases.scoring_weights() if cases.fitted.data_facts.sampling else None
    return np.ones(len(rows)) if weights is None else weights[rows]


def plotting_positions(count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The probabilities at which R's ``qqnorm`` puts sorted values, which may have `weights`."""
    weights = np.ones(count) if weights is None else weights / weights.mean()
    margin = 1 / 8 if count <= 10 else 0.0
    return (np.cumsum(weights) - weights / 2 + margin) / (count + 2 * margin)


def residual_summary(fitted: FittedModel, newdata: Any = None, *, rng: Any = None) -> pd.Series:
    """Mean, variance, skewness, kurtosis and Filliben correlation of the residuals: ideally 0, 1, 0, 3 and 1."""
    z, rows = residuals(cases := PredictionData(fitted, newdata), rng)
    return moments(z, residual_weights(cases, rows))


def _central_moments(z: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
    """The mean, and the mean second, third and fourth powers about it."""
    mean = np.average(z, weights=weights)
    square = (gap := z - mean) ** 2
    return float(mean), *(float(np.average(power, weights=weights)) for power in (square, square * gap, square**2))


def moments(z: np.ndarray, weights: np.ndarray | None = None) -> pd.Series:
    weights, order = np.ones(len(z)) if weights is None else weights, np.argsort(z)
    mean, second, third, fourth = np.array(_central_moments(z, weights))
    variance = second / (1 - 1 / effective_size(weights))
    paired = np.cov(z[order], special.ndtri(plotting_positions(len(z), weights[order])), aweights=weights[order])
    return pd.Series(
        {
            "mean": mean,
            "variance": variance,
            "skewness": third / variance**1.5,
            "kurtosis": fourth / variance**2,
            "filliben": paired[0, 1] / np.sqrt(paired[0, 0] * paired[1, 1]),
        }
    )


def split(cases: PredictionData, rng: Any, xvar: Any, n_inter: int, cuts: Any) -> dict[str, pd.DataFrame]:
    """Each residual's `z`, `row` and `weight`, by level or range of a covariate.

    Ranges hold about equal counts, and never divide ties.
    """
    z, rows = residuals(cases, rng)
    table = pd.DataFrame({"z": z, "row": rows, "weight": residual_weights(cases, rows)})
    if xvar is None:
        return {"all": table}
    x = as_quantity(cases.variable(xvar).iloc[rows]).reset_index(drop=True)
    if not is_quantity(x):
        return {str(level): part for level, part in table.groupby(x, observed=True)}
    if cuts is None:
        if not 1 <= n_inter <= MAX_RANGES:
            raise ValueError(f"n_inter must be at least 1 and at most {MAX_RANGES:,}, not {n_inter!r}.")
        ordered = x.dropna().sort_values()
        cuts = ordered.iloc[np.round(np.arange(1, n_inter) * len(ordered) / n_inter).astype(int) - 1]
    codes = pd.Index(cuts).unique().sort_values().searchsorted(x.array)
    groups = table.assign(x=x.array).dropna().groupby(codes[x.notna().to_numpy()])
    ends = [(part.x.min(), part.x.max()) for _, part in groups]
    # The shortest labels that tell the ranges apart.
    for style in {"M": ["%Y-%m-%d", "%Y-%m-%d %H:%M", ""], "m": [""]}.get(x.dtype.kind, [".4g", ".6g", ".9g", ""]):
        labels = [f"{low:{style}} to {high:{style}}" for low, high in ends]
        if len({f"{low:{style}}" for low, _ in ends}) == len(ends) and not any("e+" in label for label in labels):
            break
    return {label: part for label, (_, part) in zip(labels, groups)}


def worm(
    fitted: FittedModel,
    xvar: Any = None,
    n_inter: int = 4,
    *,
    cuts: Any = None,
    newdata: Any = None,
    rng: Any = None,
) -> pd.DataFrame:
    """The points of a worm plot (van Buuren and Fredriks 2001), whole or by ranges of `xvar`."""
    return worm_of(PredictionData(fitted, newdata), xvar, n_inter, cuts, rng)


def worm_of(cases: PredictionData, xvar: Any, n_inter: int, cuts: Any, rng: Any) -> pd.DataFrame:
    parts, coefficients = [], {}
    for label, part in split(cases, rng, xvar, n_inter, cuts).items():
        order = np.argsort(part["z"].to_numpy())
        z, rows, weights = (part[name].to_numpy()[order] for name in ("z", "row", "weight"))
        p, roots = plotting_positions(len(z), weights), np.sqrt(weights)
        quantile = special.ndtri(p)
        deviation, powers = z - quantile, np.vander(quantile, 4, increasing=True)
        cubic = np.full(4, np.nan)
        if np.isfinite(z).all():
            cubic = np.linalg.lstsq(powers * roots[:, None], deviation * roots, rcond=None)[0]
        bound = special.ndtri(0.975) * np.sqrt(p * (1 - p) / effective_size(weights)) / stats.norm.pdf(quantile)
        columns = {"group": label, "quantile": quantile, "deviation": deviation, "bound": bound}
        parts.append(pd.DataFrame(columns | {"cubic": powers @ cubic, "row": rows}))
        coefficients[label] = cubic.tolist()
    table = pd.concat(parts, ignore_index=True)
    table.attrs["coefficients"] = coefficients
    return table


def q_stats(
    fitted: FittedModel,
    xvar: Any = None,
    n_inter: int = 10,
    *,
    cuts: Any = None,
    newdata: Any = None,
    rng: Any = None,
) -> pd.DataFrame:
    """Q statistics (Royston and Wright 2000) by levels or ranges of `xvar`, by default the row order."""
    cases = PredictionData(fitted, newdata)
    groups = split(cases, rng, np.arange(len(cases.index)) if xvar is None else xvar, n_inter, cuts)
    if (least := min(effective_size(part["weight"].to_numpy()) for part in groups.values())) < _LEAST_IN_RANGE:
        raise ValueError(f"Q statistics need 8 observations in each range, but one has {least:.3g}; lower n_inter.")
    rows = [[*z_statistics(part["z"].to_numpy(), part["weight"].to_numpy()), len(part)] for part in groups.values()]
    table = pd.DataFrame(rows, list(groups), ["Z1", "Z2", "Z3", "Z4", "AgostinoK2", "N"])

    parts = [part["row"].to_numpy() for part in groups.values()]
    spent = [_spent(fitted, name, parts, xvar) if cases.is_training else 0.0 for name in ("mu", "sigma", "nu", "tau")]
    if fitted.family.name in _SYMMETRIC:
        spent[2:] = 0.0, spent[2]
    if 0 < spent[1] < len(table):  # Royston and Wright's rule for a curve in sigma
        spent[1] = (spent[1] + 1) / 2
    df = np.maximum(len(table) - np.array(spent), 0.0)
    df, totals = np.append(df, df[2:].sum()), np.append((table.iloc[:, :4] ** 2).sum(), table["AgostinoK2"].sum())
    table.loc["Q"] = [*totals, table["N"].sum()]
    table.loc["df"] = [*df, np.nan]
    table.loc["p_value"] = [*special.chdtrc(np.where(df > 0, df, np.nan), totals), np.nan]
    return table


@np.errstate(all="ignore")
def z_statistics(z: np.ndarray, weights: np.ndarray) -> list[float]:
    """The mean, variance, skewness and kurtosis, each transformed to be standard normal; then D'Agostino's K2."""
    n, (mean, second, third, fourth) = effective_size(weights), np.array(_central_moments(z, weights))
    ninth = 2 / (9 * (n - 1))  # Wilson and Hilferty's cube root makes a variance normal
    spread = (np.cbrt(second) - 1 + ninth) / np.sqrt(ninth)

    # D'Agostino (1970): the skewness follows Johnson's SU distribution with the same variance and kurtosis.
    standard = third / second**1.5 * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    peak = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w2 = np.sqrt(2 * (peak - 1)) - 1
    skew = np.arcsinh(standard * np.sqrt((w2 - 1) / 2)) / np.sqrt(np.log(w2) / 2)

    # Anscombe and Glynn (1983): the kurtosis follows the reciprocal of a chi-square with the same three moments.
    sd = np.sqrt(24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5)))
    standard = (fourth / second**2 - 3 * (n - 1) / (n + 1)) / sd
    lean = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / lean * (2 / lean + np.sqrt(1 + 4 / lean**2))
    tails = (1 - 2 / (9 * a) - np.cbrt((1 - 2 / a) / (1 + standard * np.sqrt(2 / (a - 4))))) * np.sqrt(9 * a / 2)
    return [np.sqrt(n) * mean, spread, skew, tails, skew**2 + tails**2]


def _spent(fitted: FittedModel, name: str, parts: list[np.ndarray], xvar: Any) -> float:
    """The degrees of freedom that a parameter spends on differences between these sets of rows.

    Terms in other covariates spend none. So it is at most the number of those differences that lie in the span of
    the parameter's columns, plus the df of any random term for `xvar` itself.
    """
    if name not in fitted.predictors:
        return 0.0
    likelihood, predictor = fitted.training.likelihood(fitted.predictors), fitted.predictors[name]
    columns, reach = likelihood.predictors[fitted.family.parameter_names.index(name)], 0.0
    if columns.fixed:
        counts = np.bincount(np.concatenate(parts), minlength=len(likelihood.observations))
        codes = np.zeros(len(counts), dtype=int)
        for code, rows in enumerate(parts):
            codes[rows] = code
        (stored,), weights = columns.fixed, 1.0 * counts
        totals = product(stored, Coded(codes, len(parts)), weights)
        explained = (totals * gram_solver(stored, weights)(totals)).sum(axis=0)  # of each set's indicator
        reach = round((explained / list(map(len, parts))).sum())
    own = [term.label for term in predictor.randoms if isinstance(xvar, str) and term.group == xvar]
    return min(fitted.df_by_parameter[name], reach + sum(fitted.facts.penalties[name][label].edf for label in own))
