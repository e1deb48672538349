"""Quantiles by Newton's method on the scale of normal scores, where most distributions are nearly straight."""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..special.smooth import LOG_SQRT_2PI
from ..types import Array, Pair

_MAX_STEPS = 200
#: Newton's last step is taken from this far off in z-score, and ends within about the square of it.
_NEAR = 1e-7


def normal_quantile(below: Array, above: Array) -> Array:
    """The normal score with these probabilities on each side, from the smaller of them."""
    return np.where(below < above, special.ndtri(below), -special.ndtri(above))


def score_slope(score: Array, log_density: Array) -> Array:
    """The derivative of a normal score, which is the density over the normal one."""
    return np.exp(log_density + 0.5 * score * score + LOG_SQRT_2PI)


def solve_scores(
    score_and_slope: Callable[[Array, Array], Pair], target: Array, start: Array, tolerance: Array = _NEAR
) -> Array:
    """The v at which an increasing score reaches ``target``, for a coordinate v whose natural unit is about 1.

    ``score_and_slope(v, rows)`` gives the score and its derivative. A row takes one last step once its score is
    within ``tolerance``, which about squares the error. Bisection takes over where a step would not help.
    """
    v = np.array(start, dtype=float)
    tolerance = np.broadcast_to(tolerance, v.shape)
    rows = np.arange(v.size)
    low, high, stride, last = (np.full(v.size, value) for value in (-np.inf, np.inf, 4.0, np.inf))
    for _ in range(_MAX_STEPS):
        if not rows.size:
            break
        here = v[rows]
        score, slope = score_and_slope(here, rows)
        miss = score - target[rows]
        low, high = np.where(miss < 0, here, low), np.where(miss < 0, high, here)
        step = -miss / slope
        close = np.abs(miss) <= tolerance[rows]
        bracketed = high - low < np.inf
        limit = np.where(bracketed & ~close, 0.7 * last, stride)
        newton = (here + step >= low) & (here + step <= high) & (np.abs(step) <= limit) & (step != 0)
        fallback = np.where(bracketed, 0.5 * (low + high) - here, np.where(miss < 0, stride, -stride))
        step = np.where(newton, step, np.where(close | (step == 0) & (slope < np.inf), 0.0, fallback))
        v[rows] = np.where(np.isnan(miss), np.nan, here + step)
        going = ~close & (np.abs(step) > 2e-16 * np.abs(here)) & ~np.isnan(miss)
        stride, last = np.where(newton | bracketed, stride, 2.0 * stride), np.where(bracketed, np.abs(step), np.inf)
        rows, low, high, stride, last = (x[going] for x in (rows, low, high, stride, last))
    return v
