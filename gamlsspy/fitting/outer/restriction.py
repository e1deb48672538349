"""What integrating out the location's coefficients adds to the scale's score (Cox and Reid 1987).

The criterion's term -log|X'WX + S| / 2 depends on the scale through each row's weight w. Its slope in a row's scale
predictor is -x'Cx w' / 2, where C is the inverse of that matrix. For a normal response this is the row's leverage, and
the scale is then REML's. So a flexible mean does not make the spread look small.
"""

from __future__ import annotations

from functools import lru_cache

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
        self._last: tuple[np.ndarray, float] | None = None

    def __call__(self, model: Quadratic, variances: np.ndarray) -> np.ndarray:
        """At the point of `model`, whose coefficients have these `variances`."""
        likelihood, own = self.likelihood, self.likelihood.layout.columns[self.k]
        is_integrated = np.ones(len(model.coefs), dtype=bool)
        for where, _ in model.penalty.lassos:
            is_integrated[where] = False
        precision, is_integrated = model.penalty.diagonal[own], is_integrated[own]
        df = ((1 - precision * variances[own]) * is_integrated)[self.first :].sum()
        if self._last:  # on many rows it moves the estimates so little that an old value is as good
            change = abs(df - self._last[1]) + df * model.length(model.coefs - self._last[0])
            if change**2 < tol.COARSE * model.total_weight:
                return self.slope
        program = _program(likelihood.derivatives, self.k, self.scale, likelihood.scalar)
        weights, slopes = likelihood.on_rows(program, model.point.joint_coefs, 2) * likelihood.observations.row_weights
        if likelihood.scalar[self.scale]:  # only the sum of the leverages matters
            leverages = np.full(len(weights), df / weights.sum())
        else:
            (columns,) = likelihood.predictors[self.k].fixed
            precision = np.where(is_integrated, precision, HOLDING)
            lower, failed = lapack.dpotrf(gram(columns, weights) + np.diag(precision), lower=True)
            if failed:
                return self.slope
            root = lapack.dtrtri(lower, lower=True)[0][self.first :]
            halves = (columns.times(root, rows) for rows in likelihood.row_blocks)
            leverages = np.concatenate([np.einsum("pn,pn->n", half, half) for half in halves])
        slope = np.zeros(likelihood.layout.size)
        likelihood.add_score(slope, likelihood.layout, self.scale, slice(None), -leverages * slopes / 2)
        if np.isfinite(slope).all():
            self.slope, self._last = slope[: likelihood.layout.fixed], (model.coefs, df)
        return self.slope


@lru_cache(maxsize=256)
def _program(derivatives: Derivatives, k: int, m: int, scalar: tuple[bool, ...]) -> RowProgram:
    """A row's information about predictor k, the expected one if it is known, and its slope in predictor m."""
    weight = derivatives.curvatures["scoring" if derivatives.stated[k] else "observed"][k, k]
    return derivatives.staged([weight, differentiate(weight, derivatives.etas[m])], scalar, False, [], [])
