"""The typical value of one covariate at each value of another, for covariates that move together.

Height moves with age, so a curve along age must not hold it at one value. Each function here returns None if the
two columns show no clear relation.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import interpolate, stats

from ..grid import SEED, as_numbers, is_quantity, typical

#: A relation is judged on a sample of at most this many observations.
_SAMPLE = 3000
#: A quantity follows x if x explains this share of the variance of its ranks, and lowers Schwarz's criterion.
_EXPLAINED = 0.1
#: A factor follows x if knowing x removes this share of the errors in guessing its level. Short of that, the
#: commonest level would flicker along x.
_ERRORS_REMOVED = 0.5
#: The numbers of coefficients tried for a curve: a line, a parabola, and cubic splines up to one for many seasons.
_SIZES = (2, 3, 4, 5, 6, 8, 12, 18, 28, 44, 70)
#: Up to this many values of x, each gets its own median.
_FEW = 12
#: Rounds of reweighting that turn least squares into a median curve, to well within the width of a line.
_ROUNDS = 20
#: Errors under this share of a covariate's range count as none, as where it is computed from x.
_EXACT = 1e-9


def follow(x: pd.Series, other: pd.Series, places: pd.Series, weights: np.ndarray, as_levels: bool) -> pd.Series | None:
    """The median of `other` at these `places` of `x`, or its commonest value there if it is read `as_levels`.

    The `weights` are counts of observations, not necessarily whole.
    """
    rows = _sample(np.where(x.notna().to_numpy() & other.notna().to_numpy(), weights, 0.0))
    x, other = x.iloc[rows].reset_index(drop=True), other.iloc[rows].reset_index(drop=True)
    if x.nunique() < 2 or other.nunique() < 2:
        return None
    if as_levels or other.nunique() == 2:
        return _commonest(x, other, places)
    if is_quantity(x) and x.nunique() > _FEW:
        values = _median_curve(as_numbers(x), as_numbers(other), as_numbers(places))
    else:
        values = _medians(x, as_numbers(other), places)
    if values is None or other.dtype.kind in "iuf":
        return None if values is None else pd.Series(values)
    times = other.sort_values()
    return times.iloc[np.searchsorted(as_numbers(times), values).clip(max=len(times) - 1)].reset_index(drop=True)


def _sample(weights: np.ndarray) -> np.ndarray:
    """Positions of rows, in a fixed random order, each about as often as its weight says."""
    order = np.random.default_rng(SEED).permutation(len(weights))
    totals = np.cumsum(weights[order])
    count = min(round(weights.sum()), _SAMPLE)
    return order[np.searchsorted(totals, (np.arange(count) + 0.5) * weights.sum() / max(count, 1))]


def _criterion(unexplained: float, size: int, count: int) -> float:
    """Schwarz's criterion against a constant; infinite if too little is explained to matter."""
    if unexplained > 1 - _EXPLAINED:
        return np.inf
    return count * np.log(max(unexplained, np.finfo(float).tiny)) + (size - 1) * np.log(count)


def _medians(x: pd.Series, z: np.ndarray, places: pd.Series) -> np.ndarray | None:
    ranks = pd.Series(stats.rankdata(z))
    within = ranks - ranks.groupby(x, observed=True).transform("mean")
    if _criterion(within.var() / ranks.var(), x.nunique(), len(z)) >= 0:
        return None
    medians = pd.Series(z).groupby(x, observed=True).median()
    if is_quantity(x):
        return np.interp(as_numbers(places), as_numbers(medians.index.to_series()), medians)
    return medians.reindex(places).fillna(np.median(z)).to_numpy()


def _median_curve(x: np.ndarray, z: np.ndarray, places: np.ndarray) -> np.ndarray | None:
    """A median regression on the spline that Schwarz's criterion picks. Ranks decide if there is a relation."""
    values, ranks = np.unique(x), stats.rankdata(z)

    def basis(at: np.ndarray, size: int) -> np.ndarray:
        degree = min(size - 1, 3)
        knots = np.pad(np.quantile(values, np.linspace(0, 1, size - degree + 1)), degree, mode="edge")
        return interpolate.BSpline.design_matrix(at.clip(values[0], values[-1]), knots, degree).toarray()

    def solve(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq((columns.T * weights) @ columns, (columns.T * weights) @ target, rcond=None)[0]

    def median_fit(columns: np.ndarray, rounds: int) -> np.ndarray:
        weights = np.ones(len(x))
        for _ in range(rounds):
            coefs = solve(columns, z, weights)
            distance = np.abs(z - columns @ coefs)
            weights = 1 / np.hypot(distance, 0.1 * np.median(distance) + _EXACT * np.ptp(z))
        return coefs

    def is_related(columns: np.ndarray) -> bool:
        left = ranks - columns @ solve(columns, ranks, np.ones(len(x)))
        return _criterion(left.var() / ranks.var(), columns.shape[1], len(x)) < 0

    def criterion(columns: np.ndarray) -> float:
        error = np.abs(z - columns @ median_fit(columns, 3)).mean() + _EXACT * np.ptp(z)
        return 2 * len(x) * np.log(error) + columns.shape[1] * np.log(len(x))

    bases = [basis(x, size) for size in _SIZES if size <= min(len(values) / 2, len(x) / 5)]
    if not any(map(is_related, bases)):
        return None
    columns = min(bases, key=criterion)
    return (basis(places, columns.shape[1]) @ median_fit(columns, _ROUNDS)).clip(z.min(), z.max())


def _commonest(x: pd.Series, other: pd.Series, places: pd.Series) -> pd.Series | None:
    """The commonest level among each place's own rows, or among its neighbours along a quantity."""
    codes, levels = pd.factorize(other, sort=True)
    if is_quantity(x) and x.nunique() > _FEW:
        order = np.argsort(as_numbers(x), kind="stable")
        ordered, codes = as_numbers(x)[order], codes[order]
        width = min(max(len(x) // (4 * len(levels)), 5), 51, len(x))
        windows = np.lib.stride_tricks.sliding_window_view(codes, width)

        def guess(at: np.ndarray) -> np.ndarray:
            middle = (np.searchsorted(ordered, at) + np.searchsorted(ordered, at, "right")) // 2
            return stats.mode(windows[(middle - width // 2).clip(0, len(windows) - 1)], axis=1).mode

        guessed, found = guess(ordered), guess(as_numbers(places))
    else:
        modes = pd.Series(codes).groupby(x, observed=True).agg(lambda own: np.bincount(own).argmax())
        nearest = {"method": "nearest"} if is_quantity(x) else {"fill_value": levels.get_loc(typical(other))}
        guessed, found = modes.reindex(x).to_numpy(), modes.reindex(places, **nearest).to_numpy()
    errors_without = len(codes) - np.bincount(codes).max()
    if (guessed != codes).sum() > (1 - _ERRORS_REMOVED) * errors_without:
        return None
    return pd.Series(levels[found])
