"""The small-sample rule for tests and intervals, which few rows and few levels share.

A Wald statistic takes the variances as known, and maximum likelihood understates them. So, in the working normal model:

1. The variances move to REML's (Cox and Reid 1987), and the coefficients and their covariance V follow them.
2. A combination c of the coefficients is referred to Student's t on Satterthwaite's degrees of freedom,
   2 (c'Vc)^2 / sum (c'S c)^2, where each S is how V moves along one independent error of the variances.

Those errors come from REML's expected information, as in Kenward and Roger (1997), which does not vanish where a
variance is estimated as zero. For least squares, for two groups with their own spreads and for balanced designs,
the rule gives the textbook's t and F tests.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from ..linalg import matrix_power, symmetric_root

#: An interval that is too short by this factor has a level of 94.3%. It takes about 40 degrees of freedom.
_MATERIAL = 1.03


@dataclass(frozen=True)
class Correction:
    """Tests are Wald's on the coefficients plus `shift`, with this `covariance` and its (d, p, p) `slopes`.

    For several outcomes, each array has a further first axis.
    """

    shift: np.ndarray
    covariance: np.ndarray
    slopes: np.ndarray

    def stretch(self, covariance: np.ndarray, alpha: float) -> Any:
        """The map that takes the 1 - `alpha` reach of normal errors with the plain `covariance` to this rule's.

        Each stratum, which is an eigenvector of the summed squares of the slopes, gets its own t quantile. None if no
        interval would move, or change its length materially.
        """
        if not len(self.slopes):  # a large model, whose covariance has grown evenly
            return sparse.diags_array(np.sqrt(self.covariance.diagonal() / covariance.diagonal()))
        wider, sd = symmetric_root(self.covariance), np.sqrt(self.covariance.diagonal() + np.finfo(float).tiny)
        to_units = np.linalg.pinv(wider / sd[:, None]) / sd
        slopes = to_units @ self.slopes @ to_units.T
        noise, strata = np.linalg.eigh((slopes @ slopes).sum(axis=0))
        factors = special.stdtrit(2 / np.clip(noise, 1e-9, 2.0), alpha / 2) / special.ndtri(alpha / 2)
        widening = to_units @ covariance @ to_units.T
        units = (strata * factors) @ strata.T @ matrix_power(widening, -0.5, singular=True)
        return wider @ units @ to_units if self.shift.any() or np.linalg.norm(units, 2) > _MATERIAL else None


@np.errstate(all="ignore")
def satterthwaite(combinations: np.ndarray, covariance: np.ndarray, slopes: np.ndarray, most: Any) -> np.ndarray:
    """The degrees of freedom of each combination (on the last axis), from 1 to `most`."""
    variance = np.vecdot(combinations @ covariance, combinations)
    noise = sum(np.vecdot(combinations @ slope, combinations) ** 2 for slope in np.moveaxis(slopes, -3, 0))
    return np.fmax(np.fmin(2 * variance**2 / noise, most), 1.0)
