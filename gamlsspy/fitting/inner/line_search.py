"""Step halving. It takes a number for one fit, or an array for many."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import tolerances as tol


def rounding(deviance: Any, total_weight: Any) -> Any:
    """The rounding error of a deviance. Smaller changes say nothing."""
    return tol.ROUNDING * (abs(deviance) + 10 * total_weight)


def halve(attempt: Callable[[float, Any], Any], gain: Any) -> None:
    """Try a step, then half of it, and so on, until it helps or has nothing to offer.

    `attempt(share, waiting)` tries that share of the step in the fits that are `waiting`, keeps it where it helps,
    and returns which still wait. `gain` is what the whole step would gain on a quadratic.
    """
    waiting: Any = np.ones(gain.shape, dtype=bool) if isinstance(gain, np.ndarray) else True
    share = 1.0
    for _ in range(tol.MAX_TRIES):
        waiting, share = attempt(share, waiting), share / 2
        if waiting is False:
            return
        waiting = np.logical_and(waiting, gain * share * (2 - share) >= tol.FLAT)
        if not waiting.any():
            return
