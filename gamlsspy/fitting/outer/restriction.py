"""What integrating out the location's coefficients adds to the scores of scale and shape (Cox and Reid 1987).

The criterion's term -log|X'WX + S| / 2 depends on those parameters through each row's expected information w. Its
slope in one of a row's predictors is -h r / 2, where h is the row's leverage and r the slope of log w. For the log of a
normal sigma r is -2, and the estimate is then REML's. So a flexible mean does not make the spread look small.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from ...design import gram
from ...design.factored import row_variances
from ...likelihood import Likelihood
from ...priors.precision import HOLDING
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from .information import information_in, stated_information, typical_etas

#: Twice the r of a scale. A greater one comes from an information that is infinite, as at the end of a support.
_STEEPEST = 4.0


def location_and_others(likelihood: Likelihood) -> tuple[int, list[int]] | None:
    """The one location that has coefficients, and the scales and shapes that have; None without both kinds."""
    fitted = [k for k in likelihood.free if likelihood.predictors[k].fixed]
    locations = [k for k in fitted if likelihood.roles[k] == "location"]
    others = [k for k in fitted if likelihood.roles[k] in ("scale", "shape")]
    return (locations[0], others) if len(locations) == 1 and others and not likelihood.family.categories else None


class CoxReid:
    """That slope in the fixed coefficients, for location k's penalised ones or, if `is_whole`, for all of them."""

    def __init__(self, likelihood: Likelihood, k: int, others: list[int], is_whole: bool) -> None:
        self.likelihood, self.k, self.others = likelihood, k, others
        self.first = 0 if is_whole else likelihood.predictors[k].blocks[0].columns.width
        #: An eliminated factor is a block of levels, but its coefficients are ordinary ones.
        self._has_levels = is_whole and not likelihood.layout.randoms
        self.slope = np.zeros(likelihood.layout.fixed if likelihood.layout.randoms else likelihood.layout.size)
        self._last: tuple[np.ndarray, float] | None = None
        self._typical: tuple[np.ndarray, float, np.ndarray] | None = None

    def __call__(self, model: Quadratic, variances: np.ndarray) -> np.ndarray:
        """At the point of `model`, whose coefficients have these `variances`. A lasso's are not integrated out."""
        likelihood, own, precision = (
            self.likelihood,
            self.likelihood.layout.columns[self.k],
            model.penalty.diagonal.copy(),
        )
        for where, _ in model.penalty.lassos:
            precision[where] = HOLDING
        df = np.maximum(1 - precision[own] * variances[own], 0.0)[self.first :].sum()
        df += sum(levels.size for levels in likelihood.predictors[self.k].randoms.values()) * self._has_levels
        if self._last:  # it moves the estimates so little that a value from nearby is as good
            change = abs(df - self._last[1]) + df * model.length(model.coefs - self._last[0])
            if change**2 < tol.COARSE * model.total_weight:
                return self.slope
        coefs, weights = model.point.joint_coefs, likelihood.observations.row_weights
        etas = [likelihood.whole_eta(m, coefs) for m in range(len(likelihood.roles))]
        typical, information, slopes = self._typical_row(etas, tol.COARSE * model.total_weight / df**2)
        rates = (slopes / information).clip(-_STEEPEST, _STEEPEST)
        # Only the sum of the leverages matters to constants, or where they move a scale by under 0.1 standard errors.
        if all(likelihood.scalar[m] for m in self.others) or df**2 < 2 * tol.SAME_MAXIMUM * model.total_weight:
            leverages = weights * (df / model.total_weight)
        elif likelihood.derivatives.stated[self.k]:
            stated = stated_information(likelihood, etas, self.k, likelihood.observations.row_data)
            leverages = self._leverages(weights * stated, precision[own])
        else:
            logs = sum(rate * (eta - mean) for rate, eta, mean in zip(rates * likelihood.pure, etas, typical))
            leverages = self._leverages(weights * information * np.exp(logs), precision[own])
        slope = np.zeros(likelihood.layout.size)
        for m in self.others:
            likelihood.add_score(slope, likelihood.layout, m, slice(None), -rates[m] / 2 * leverages)
        if np.isfinite(slope).all():
            self.slope, self._last = slope[: len(self.slope)], (model.coefs, df)
        return self.slope

    def _typical_row(self, etas: list[np.ndarray], slack: float) -> tuple[np.ndarray, float, np.ndarray]:
        """Its predictors, w, and the slopes of w. They are kept until the row has moved a squared length of `slack`."""
        typical, last = typical_etas(self.likelihood, etas), self._typical
        if not (last and np.where(self.likelihood.pure, 1.0, last[1]) @ (typical - last[0]) ** 2 < slack):
            self._typical = last = typical, *information_in(self.likelihood, typical, self.k)
        return last

    def _leverages(self, weights: np.ndarray, precision: np.ndarray) -> np.ndarray:
        (columns,) = self.likelihood.predictors[self.k].fixed
        if self._has_levels and len(pieces := [part.columns for part in self.likelihood.layout.parts[self.k]]) > 1:
            precision = np.pad(precision, (0, sum(piece.width for piece in pieces[1:])))
            return weights * row_variances(pieces, weights, precision)
        lower, failed = lapack.dpotrf(gram(columns, weights) + np.diag(precision), lower=True)
        root = lapack.dtrtri(lower, lower=True)[0][self.first :] * (np.nan if failed else 1.0)
        halves = (columns.times(root, rows) for rows in self.likelihood.row_blocks)
        return weights * np.concatenate([np.einsum("pn,pn->n", half, half) for half in halves])
