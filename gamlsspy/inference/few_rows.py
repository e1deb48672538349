"""P-values that hold far into the tail on few rows, as control of the false discovery rate needs.

A Wald statistic takes the fitted spread as known. On few rows its tails are much heavier than Student's t on the
residual degrees of freedom, above all where sigma has covariates: sigma can then shrink onto a few rows, and mu
follow them. So each coefficient gets a scale and degrees of freedom from the leverages of the rows that it rests on.
For a regression with constant sigma these give the exact t test, and for two groups nearly Welch's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

#: With up to 100 outcomes, a coefficient is corrected if its rows' leverages, over all parameters, exceed this.
#: Below it, Wald's p-values are within a factor of about 2 at the strictest level that the FDR then asks for.
_NEGLIGIBLE, _FEW_OUTCOMES = 0.08, 100
# The next three were set so that, in simulations of 10 to 150 rows, no level down to 1 in 4,000 is exceeded.
#: What the uncertainty of the rows' relative weights adds to 1 / df of a coefficient of the location.
_WEIGHTS = 0.5
#: What the risk that the scale collapses onto one row adds to it, times the square of that row's excess leverage.
_COLLAPSE = 4.0
#: 1 / df of a coefficient of any other parameter, as a multiple of its rows' leverage.
_SPREAD = 0.7
#: Beyond this mean leverage and this excess of the greatest one, the likelihood is so near to having no maximum
#: that no t distribution describes the statistic.
_HOPELESS = (0.2, 0.3)


@dataclass(frozen=True)
class Tails:
    """For each outcome and coefficient, the Wald statistic times `scale` follows Student's t on `df`.

    `df` is infinite where the ordinary p-value will do, and NaN where there is none to be had.
    """

    scale: np.ndarray
    df: np.ndarray

    def p_values(self, statistics: np.ndarray, ordinary: np.ndarray) -> np.ndarray:
        corrected = np.maximum(ordinary, 2 * special.stdtr(self.df, -np.abs(statistics) * self.scale))
        return np.where(np.isinf(self.df), ordinary, corrected)


@np.errstate(all="ignore")
def tails(
    designs: Sequence[tuple[np.ndarray, np.ndarray]], weights: np.ndarray, sampling: bool, n_outcomes: int
) -> Tails:
    """The reference distributions of the coefficients of several outcomes that share a design.

    Parameters
    ----------
    designs
        For each estimated parameter, location first, its unpenalised columns (columns, rows) and the matrix from
        their coefficients to the reported ones.
    weights
        (outcomes, rows), zero where an outcome is missing. They are frequencies, unless `sampling`.
    n_outcomes
        How many outcomes there are in all. The more, the further into the tail the p-values must hold.
    """
    weights = weights[:, None, :]
    inverses = [np.linalg.pinv((x * weights) @ x.T, hermitian=True) for x, _ in designs]
    solved = [inverse @ x for inverse, (x, _) in zip(inverses, designs)]
    own_weights = weights if sampling else weights > 0
    hats = [(own * x).sum(axis=1, keepdims=True) * own_weights for own, (x, _) in zip(solved, designs)]
    other_hats = sum(hats[1:], 0 * hats[0])
    greatest = other_hats.max(axis=2)

    strictest = special.ndtri(0.025 / max(n_outcomes, _FEW_OUTCOMES)) / special.ndtri(0.025 / _FEW_OUTCOMES)
    scales, dfs = [], []
    for k, (_, to_reported) in enumerate(designs):
        shares = (to_reported @ solved[k]) ** 2 * weights * own_weights  # of each coefficient's variance, by row
        shares /= shares.sum(axis=2, keepdims=True)
        location, others = (shares * hats[0]).sum(axis=2), (shares * other_hats).sum(axis=2)
        # Satterthwaite's 1 / df of the variance, as the other parameters estimate it.
        pooled = 0 * location
        for inverse, (x, _) in zip(inverses[1:], designs[1:]):
            totals = (shares * np.sqrt(own_weights, dtype=float)) @ x.T
            pooled += (totals @ inverse * totals).sum(axis=2)
        pooled = np.minimum(pooled, others)
        excess = greatest - pooled
        noise = _SPREAD * others if k else pooled + _WEIGHTS * (others - pooled) + _COLLAPSE * excess**2
        if sampling:  # the sandwich estimates each row's variance on its own, and has allowed for leverage
            noise = noise + (shares**2).sum(axis=2)
        df = np.where((others > _HOPELESS[0]) & (excess > _HOPELESS[1]), np.nan, (1 - location) / noise)
        matters = (location + others > _NEGLIGIBLE / strictest**4) & (noise > 0)
        dfs.append(np.where(matters, df, np.inf))
        scales.append(np.ones(df.shape) if sampling else np.sqrt(np.maximum(1 - location, 0)))
    return Tails(np.concatenate(scales, axis=1), np.concatenate(dfs, axis=1))
