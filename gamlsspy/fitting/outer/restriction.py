"""What integrating out the location's coefficients adds to the scale's score (Cox and Reid 1987).

The criterion's term -log|X'WX + S| / 2 depends on the scale through each row's weight w. Its slope in a row's scale
predictor is -x'Cx w' / 2, where C is the inverse of that matrix. For a normal response this is the row's leverage, and
the scale is then REML's. So a flexible mean does not make the spread look small.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy.linalg import lapack

from ...autodiff import differentiate
from ...design import gram
from ...likelihood import Derivatives, Likelihood, RowProgram
from ...priors.precision import HOLDING
from .. import tolerances as tol
from ..inner.quadratic import Quadratic


def location_and_scale(likelihood: Likelihood) -> tuple[int, int] | None:
    """The two parameters, if the model has coefficients for one of each."""
    fitted = [k for k in likelihood.free if likelihood.predictors[k].fixed]
    locations, scales = ([k for k in fitted if likelihood.roles[k] == role] for role in ("location", "scale"))
    return (locations[0], scales[0]) if len(locations) == len(scales) == 1 else None


class ScaleAdjustment:
    """That slope in the fixed coefficients, for location k's penalised ones or, if `is_whole`, for all of them."""

    def __init__(self, likelihood: Likelihood, k: int, scale: int, is_whole: bool) -> None:
        self.likelihood, self.k, self.scale = likelihood, k, scale
        self.first = 0 if is_whole else likelihood.predictors[k].blocks[0].columns.width
        self.slope = np.zeros(likelihood.layout.fixed)
        self._for_one_df: np.ndarray | None = None
        self._last: tuple[np.ndarray, float] | None = None

    def __call__(self, model: Quadratic, variances: np.ndarray) -> np.ndarray:
        """At the point of `model`, whose coefficients have these `variances`."""
        likelihood, own = self.likelihood, self.likelihood.layout.columns[self.k]
        is_integrated = np.ones(len(model.coefs), dtype=bool)
        for where, _ in model.penalty.lassos:
            is_integrated[where] = False
        precision, is_integrated = model.penalty.diagonal[own], is_integrated[own]
        df = ((1 - precision * variances[own]) * is_integrated)[self.first :].sum()
        if self._last:  # it moves the estimates so little that a value from nearby is as good
            change = abs(df - self._last[1]) + df * model.length(model.coefs - self._last[0])
            if change**2 < tol.COARSE * model.total_weight:
                return self.slope
        # Only the sum of the leverages matters to a constant scale, or where they move it by under 0.1 standard errors.
        if likelihood.scalar[self.scale] or df**2 < 2 * tol.SAME_MAXIMUM * model.total_weight:
            if self._for_one_df is None or not likelihood.is_tall:
                self._for_one_df = self._slope(model, lambda weights: np.full(len(weights), 1 / weights.sum()))
            slope = df * self._for_one_df
        else:
            slope = self._slope(model, partial(self._variances, np.where(is_integrated, precision, HOLDING)))
        if np.isfinite(slope).all():
            self.slope, self._last = slope, (model.coefs, df)
        return self.slope

    def _slope(self, model: Quadratic, variances: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`variances` gives each row's x'Cx from the rows' weights."""
        likelihood, slope = self.likelihood, np.zeros(self.likelihood.layout.size)
        program = _program(likelihood.derivatives, self.k, self.scale, likelihood.scalar)
        weights, slopes = likelihood.on_rows(program, model.point.joint_coefs, 2) * likelihood.observations.row_weights
        likelihood.add_score(slope, likelihood.layout, self.scale, slice(None), -variances(weights) * slopes / 2)
        return slope[: likelihood.layout.fixed]

    def _variances(self, precision: np.ndarray, weights: np.ndarray) -> np.ndarray:
        (columns,) = self.likelihood.predictors[self.k].fixed
        lower, failed = lapack.dpotrf(gram(columns, weights) + np.diag(precision), lower=True)
        root = lapack.dtrtri(lower, lower=True)[0][self.first :] * (np.nan if failed else 1.0)
        halves = (columns.times(root, rows) for rows in self.likelihood.row_blocks)
        return np.concatenate([np.einsum("pn,pn->n", half, half) for half in halves])


@lru_cache(maxsize=256)
def _program(derivatives: Derivatives, k: int, m: int, scalar: tuple[bool, ...]) -> RowProgram:
    """A row's information about predictor k, the expected one if it is known, and its slope in predictor m."""
    weight = derivatives.curvatures["scoring" if derivatives.stated[k] else "observed"][k, k]
    return derivatives.staged([weight, differentiate(weight, derivatives.etas[m])], scalar, False, [], [])
