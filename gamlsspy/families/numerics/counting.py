"""Quantiles of small counts, by adding probabilities from the bottom of the support."""

from collections.abc import Callable

import numpy as np

from ..types import Array, Columns
from .rows import take

#: With fewer rows, a step's overhead makes a search quicker.
_MIN_ROWS = 256
#: A total this near the target could be on either side of it.
_MARGIN = 1e-7


def count_up(
    log_mass: Callable[..., Array],
    ratio: Callable[..., Array],
    below: Array,
    guess: Array,
    low: float,
    params: Columns,
) -> Array:
    """The least count whose cdf reaches ``below``; NaN on few rows, if large, or if rounding could decide it.

    ``ratio(y, **params)`` is P(y + 1) / P(y) from y = ``low`` + 1 on, or None.
    """
    found = np.full(below.shape, np.nan)
    if below.size < _MIN_ROWS:
        return found
    by_ratio = ratio(low + 1.0, **take(params, slice(1))) is not None
    reach = 200 if by_ratio else 40
    rows: Array = np.flatnonzero((guess < reach) & (below > _MARGIN) & (below < 1.0 - _MARGIN))
    params, left = take(params, rows), below[rows]
    mass, steps, passed = np.zeros((3, rows.size))
    for k in range(2 * reach):
        if rows.size < _MIN_ROWS // 8:
            break
        if by_ratio and k > 1:
            mass *= ratio(low + k - 1.0, **params)
        else:
            mass = np.exp(log_mass(np.full(rows.size, low + k), **params))
            if by_ratio and k == 1:  # ratios cannot recover from an underflow
                mass[mass < 1e-200] = np.nan
        left -= mass
        steps += left > _MARGIN
        going = left > -_MARGIN
        passed += going
        if np.count_nonzero(going) < (0.5 if by_ratio else 0.9) * rows.size:
            clear = (left <= -_MARGIN) & (steps == passed)
            found[rows[clear]] = low + steps[clear]
            kept = np.flatnonzero(going)
            rows, left, mass, steps, passed = (x[kept] for x in (rows, left, mass, steps, passed))
            params = take(params, kept)
    return found
