"""Finding the smoothing parameter at which a criterion stops pulling."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

#: The first and the longest stride in log lambda. Short strides find the nearest root, and not a far one.
FIRST_STRIDE, LONGEST_STRIDE = 0.25, 1.5
#: The lambdas, relative to a block's greatest information, at which a second maximum is looked for. The first is
#: replaced by the present lambda.
SCANNED = 10.0 ** -np.arange(11)
#: The gain in deviance for which the search moves there: more than noise gives, so that it does not hop about.
CLEARLY_HIGHER = 10.0


@dataclass
class Proposal:
    """A better `theta` for a block, and a function that gives the block's degrees of freedom under any theta.

    A criterion that jumps also states the `gain` of the move, in units of deviance.
    """

    theta: np.ndarray
    df: Callable[[np.ndarray], float]
    gain: float | None = None


def best_start(heights: Callable[[np.ndarray], np.ndarray], lam: float, information: float) -> float:
    """`lam`, unless twice the marginal log-likelihood is clearly higher elsewhere. `heights` takes a column of lambdas.

    A curve that has only fine detail has a second, poorer maximum at a straight line, where a search can start.
    """
    trials = information * SCANNED
    trials[0] = lam
    found = heights(trials[:, None])
    return float(trials[best]) if found[best := found.argmax()] > found[0] + CLEARLY_HIGHER else lam


def follow(pull: Callable[[float], float], lam: float, low: float, high: float, precision: float = 1e-6) -> float:
    """Follow `pull`, positive where lambda should grow, to its nearest root or to an end of [e^low, e^high]."""

    known: dict[float, float] = {}  # the root finder starts by asking for the two ends again

    def on_logs(rho: float) -> float:
        if rho not in known:
            known[rho] = pull(math.exp(rho))
        return known[rho]

    here = min(max(math.log(lam), low), high)
    stride = FIRST_STRIDE if on_logs(here) > 0 else -FIRST_STRIDE
    while (there := min(max(here + stride, low), high)) != here:
        if (on_logs(there) > 0) != (stride > 0):
            return math.exp(brentq(on_logs, here, there, xtol=precision))
        here, stride = there, math.copysign(min(2 * abs(stride), LONGEST_STRIDE), stride)
    return math.exp(here)
