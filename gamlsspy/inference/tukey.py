"""The studentised range, for many values at once. SciPy's takes a double integral for each."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root

#: A range beyond this has a probability under 1e-170. The trapezoid rule on these smooth integrands gives 6 digits.
_WIDEST, _STEP = 40.0, 0.05
#: Points for the log of the estimated sd, in its standard deviations from the integrand's peak. The left tail is long.
_NODES = np.arange(-30, 8, 0.1)
#: More degrees of freedom than this change nothing.
_MANY = 1e7


@lru_cache(maxsize=8)
def _log_range_sf(count: int) -> CubicSpline:
    """log P(range > w) for `count` standard normal values, as an integral over the greatest of them, z."""
    w, z = np.arange(0, _WIDEST + _STEP, _STEP)[:, None], np.arange(-9, _WIDEST / 2 + 9, _STEP)
    below = np.exp(special.log_ndtr(z - w) - special.log_ndtr(z))
    greatest = count * np.exp((count - 1) * special.log_ndtr(z) - z**2 / 2) / np.sqrt(2 * np.pi)
    return CubicSpline(w[:, 0], np.log(-np.expm1(special.xlog1py(count - 1, -below)) @ greatest * _STEP))


def tukey_p(statistic: Any, count: int, df: Any) -> np.ndarray:
    """The chance that the largest t statistic of the pairs among `count` equal means exceeds this one in size."""
    q, df = np.broadcast_arrays(np.sqrt(2) * np.abs(statistic), np.minimum(df, _MANY))
    peak, width, total = -np.log1p(q**2 / (2 * df)) / 2, 1 / np.sqrt(2 * df), np.zeros(q.shape)
    constant = np.log(2) + df / 2 * np.log(df / 2) - special.gammaln(df / 2)
    for log_sd in (peak + width * node for node in _NODES):
        log_density = constant + df * (log_sd - np.exp(2 * log_sd) / 2)
        total += np.exp(log_density + _log_range_sf(count)(np.minimum(q * np.exp(log_sd), _WIDEST)))
    return np.minimum(total * width * (_NODES[1] - _NODES[0]), 1.0)


def tukey_critical(alpha: float, count: int, df: Any) -> np.ndarray:
    """The statistic whose `tukey_p` is alpha. It lies between the plain critical value and Bonferroni's."""
    distinct, inverse = np.unique(np.minimum(df, _MANY), return_inverse=True)
    ends = [-special.stdtrit(distinct, p) for p in (alpha / 2, alpha / (count * (count - 1)))]
    root = find_root(
        lambda t, df: tukey_p(t, count, df) - alpha,
        (0.99 * ends[0], 1.01 * ends[1]),
        args=(distinct,),
        tolerances={"xrtol": 1e-8},
    )
    return root.x[inverse]
