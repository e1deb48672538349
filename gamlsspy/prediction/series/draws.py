"""Responses drawn with the fitted dependence."""

from __future__ import annotations

import numpy as np

from ...families import Distribution
from ...families.conditioned import at_score
from ...model.correlation import check_repeats
from ..data import PredictionData


def draw(cases: PredictionData, distribution: Distribution, rng: np.random.Generator) -> np.ndarray:
    """One response for each row of a distribution that has the rows of `cases` once for each simulation."""
    if (correlation := cases.fitted.correlation) is None:
        return distribution.rvs(rng=rng)
    series, is_placed = correlation.series([cases.sheet])
    check_repeats(series := series.take(is_placed), cases.index[is_placed])
    z = np.full(next(iter(distribution.params.values())).shape, np.nan).reshape(-1, len(is_placed))
    if is_placed.any():
        try:
            z[:, is_placed] = series.whitening(correlation.values).solve(rng.standard_normal((len(z), is_placed.sum())))
        except np.linalg.LinAlgError:
            raise ValueError(f"The fitted {series.correlation} is not a valid correlation for these rows.") from None
    return at_score(distribution, z.ravel())
