"""Checks on the quantile residuals: their moments, worms and Q statistics."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from ..model import FittedModel
from .data import PredictionData

#: The most observations that frequency weights are expanded to.
MAX_EXPANDED = 50_000_000
#: Families whose third parameter governs kurtosis, not skewness.
_SYMMETRIC = ("TF", "TF2", "PE", "PE2")


def residuals(cases: PredictionData, rng: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """One residual for each observation, and the row of each. A frequency weight counts as repeated rows."""
    rows = np.arange(len(cases.index))
    if cases.weights is not None and not cases.observations.sampling:
        if cases.weights.sum() > MAX_EXPANDED:
            raise ValueError(f"The weights sum to over {MAX_EXPANDED:,}, the limit for residual diagnostics.")
        rows = np.repeat(rows, cases.weights.astype(int))
        uniforms = np.random.default_rng(0 if rng is None else rng).random(len(rows))
        z = cases.residual_distribution.take(rows).zscore(cases.observations.y[rows], uniforms)
    else:
        z = cases.zscores(rng)
    known = ~np.isnan(z)
    if known.sum() < 4:
        raise ValueError("Residual diagnostics need at least four complete rows.")
    return z[known], rows[known]


def plotting_positions(count: int) -> np.ndarray:
    """The probabilities at which R's ``qqnorm`` puts sorted values."""
    shift = 3 / 8 if count <= 10 else 1 / 2
    return (np.arange(1, count + 1) - shift) / (count + 1 - 2 * shift)


def residual_summary(fitted: FittedModel, newdata: Any = None, *, rng: Any = None) -> pd.Series:
    """Mean, variance, skewness, kurtosis and Filliben correlation of the residuals: ideally 0, 1, 0, 3 and 1."""
    return moments(residuals(PredictionData(fitted, newdata), rng)[0])


def moments(z: np.ndarray) -> pd.Series:
    variance, centred = z.var(ddof=1), z - z.mean()
    return pd.Series(
        {
            "mean": z.mean(),
            "variance": variance,
            "skewness": np.mean(centred**3) / variance**1.5,
            "kurtosis": np.mean(centred**4) / variance**2,
            "filliben": np.corrcoef(np.sort(z), special.ndtri(plotting_positions(len(z))))[0, 1],
        }
    )


def split(cases: PredictionData, rng: Any, xvar: Any, n_inter: int, cuts: Any) -> dict[str, np.ndarray]:
    """The residuals by level or range of a covariate. Ranges hold about equal counts, and never divide ties."""
    z, rows = residuals(cases, rng)
    if xvar is None:
        return {"all": z}
    x = cases.variable(xvar).iloc[rows]
    if x.dtype.kind not in "iufM":
        return {str(level): part.to_numpy() for level, part in pd.Series(z).groupby(x.array, observed=True)}
    if cuts is None:
        if not n_inter >= 1:
            raise ValueError(f"n_inter must be at least 1, not {n_inter!r}.")
        ordered = x.dropna().sort_values()
        cuts = ordered.iloc[np.round(np.arange(1, n_inter) * len(ordered) / n_inter).astype(int) - 1]
    codes = pd.Index(cuts).unique().sort_values().searchsorted(x.array)
    groups = pd.DataFrame({"x": x.array, "z": z}).dropna().groupby(codes[x.notna().to_numpy()])
    style = "%Y-%m-%d" if x.dtype.kind == "M" else ".6g"
    return {f"{part.x.min():{style}} to {part.x.max():{style}}": part.z.to_numpy() for _, part in groups}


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
    parts, coefficients = [], {}
    for label, z in split(PredictionData(fitted, newdata), rng, xvar, n_inter, cuts).items():
        p = plotting_positions(len(z))
        quantile = special.ndtri(p)
        deviation, powers = np.sort(z) - quantile, np.vander(quantile, 4, increasing=True)
        cubic = np.linalg.lstsq(powers, deviation, rcond=None)[0] if np.isfinite(z).all() else np.full(4, np.nan)
        bound = special.ndtri(0.975) * np.sqrt(p * (1 - p) / len(z)) / stats.norm.pdf(quantile)
        columns = {"group": label, "quantile": quantile, "deviation": deviation, "bound": bound}
        parts.append(pd.DataFrame(columns | {"cubic": powers @ cubic}))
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
    """Q statistics (Royston and Wright 2000) by ranges of `xvar`, by default the row order."""
    cases = PredictionData(fitted, newdata)
    groups = split(cases, rng, np.arange(len(cases.index)) if xvar is None else xvar, n_inter, cuts)
    if (least := min(map(len, groups.values()))) < 8:
        raise ValueError(f"Q statistics need 8 observations in each range, but one has {least}; lower n_inter.")
    rows = {}
    for label, z in groups.items():
        ninth = 2 / (9 * (len(z) - 1))  # Wilson and Hilferty's cube root makes a variance normal
        with warnings.catch_warnings(action="ignore"):  # SciPy's caution on p-values from under 20 rows
            skew, tails = stats.skewtest(z).statistic, stats.kurtosistest(z).statistic
        spread = (np.cbrt(z.var()) - 1 + ninth) / np.sqrt(ninth)
        rows[label] = [np.sqrt(len(z)) * z.mean(), spread, skew, tails, skew**2 + tails**2, len(z)]
    table = pd.DataFrame(list(rows.values()), list(rows), ["Z1", "Z2", "Z3", "Z4", "AgostinoK2", "N"])

    spent = [fitted.df_by_parameter.get(name, 0.0) * cases.is_training for name in ("mu", "sigma", "nu", "tau")]
    if fitted.family.name in _SYMMETRIC:
        spent[2:] = 0.0, spent[2]
    df = len(table) - np.array([spent[0], (spent[1] + 1) / 2 if spent[1] else 0.0, spent[2], spent[3]])
    df, totals = np.append(df, df[2:].sum()), np.append((table.iloc[:, :4] ** 2).sum(), table["AgostinoK2"].sum())
    table.loc["Q"] = [*totals, table["N"].sum()]
    table.loc["df"] = [*df, np.nan]
    table.loc["p_value"] = [*special.chdtrc(np.where(df > 0, df, np.nan), totals), np.nan]
    return table
