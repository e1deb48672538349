"""The mean of a fitted distribution, as predictions and scores use it."""

import numpy as np

from ..families import Distribution
from ..families.numerics.crps import LEVEL_WEIGHTS, LEVELS, TRIM

#: Rows at a time, each with a quantile at every level.
_BLOCK = 16384
#: A tail counts as remote if trimming ten times as much of it moves the mean by less than this share.
_STABLE = 0.01


def expected_value(distribution: Distribution) -> np.ndarray:
    """The mean. Where it is infinite only through a tail too remote to be seen, the mean without that tail.

    That is so for a Box-Cox family with a negative nu, the usual fit to growth data.
    """
    mean = np.array(distribution.mean())
    infinite = np.flatnonzero(np.isinf(mean) & (distribution.family.kind == "continuous"))
    levels, position = np.unique([np.clip(LEVELS, trim, 1 - trim) for trim in (TRIM, 10 * TRIM)], return_inverse=True)
    for begin in range(0, infinite.size, _BLOCK):
        rows = infinite[begin : begin + _BLOCK]
        wide, narrow = LEVEL_WEIGHTS @ distribution.take(rows).ppf(levels[:, None])[position.reshape(2, -1)]
        mean[rows] = np.where(np.abs(wide - narrow) < _STABLE * np.abs(narrow), wide, mean[rows])
    return mean
