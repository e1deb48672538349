"""The best theta for one penalised block, on a quadratic model of the likelihood.

With every other coefficient profiled out, a block's model is diagonal in some basis, with information d and score c.
Its coefficients are then c / (d + lambda) and its degrees of freedom sum(d / (d + lambda)), so each criterion is a
root in one variable. The "ML" root is the fixed point of the Fellner-Schall update (Wood and Fasiolo 2017).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from ..design import Key, LambdaRule, LevelPrecision
from . import tolerances as tol
from .quadratic import Quadratic


@dataclass
class Proposal:
    """A better `theta` for a block, and a function that gives the block's degrees of freedom under any theta."""

    theta: np.ndarray
    df: Callable[[np.ndarray], float]


def propose(guide: Quadratic, best: np.ndarray, key: Key, theta: np.ndarray, dispersion: float) -> Proposal:
    """`best` holds the coefficients at the top of `guide`, whose penalty has this `theta` for the block."""
    precision, where = guide.layout.precisions[key]
    covariance, lam = guide.free_covariance, theta.item()
    if isinstance(precision, LevelPrecision):
        variances, estimates = covariance.diagonal[where], best[where]
    else:
        variances, vectors = np.linalg.eigh(covariance.block(where, where))
        variances, estimates = np.maximum(variances, 1e-15 * variances[-1]), best[where] @ vectors
    d, k = np.maximum(1 / variances - lam, tol.ROUNDING * lam), precision.rule.k
    if precision.rule.method == "GCV":
        # n RSS / (n - k df)^2 has the stationary points of a GAIC with this penalty.
        share = (guide.edf[key] + 2) / max(guide.total_weight, len(guide.likelihood.observations))
        k = 2 * k * dispersion * (1 - share) / max(1 - k * share, tol.LEAST_RESIDUAL_SHARE)
    chosen = _choose(precision.rule, d, (estimates * (d + lam)) ** 2, lam, dispersion, k)
    return Proposal(np.full(theta.shape, chosen), lambda theta: float((d / (d + theta.item())).sum()))


def _choose(rule: LambdaRule, d: np.ndarray, c2: np.ndarray, lam: float, dispersion: float, k: float) -> float:
    def excess_df(target: float) -> Callable[[float], float]:
        return lambda lam: float(d @ (1 / (d + lam))) - target

    def marginal(lam: float) -> float:
        v = 1 / (d + lam)
        return float(v @ (dispersion * d - lam * c2 * v))

    def gaic(lam: float) -> float:
        v = 1 / (d + lam)
        return float(lam * (v * v) @ (k * d - 2 * lam * c2 * v))

    low, high = np.log(d.max()) + np.log(tol.LAMBDA_RANGE)
    high = max(high, np.log(lam))  # information fades as a parameter nears a limit, and must not drag lambda down
    if rule.df is not None:
        return _root(excess_df(rule.df), lam, low, high)
    lam = _root(marginal if rule.method == "ML" else gaic, lam, low, high)
    if rule.max_df is not None and excess_df(rule.max_df)(lam) > 0:
        return _root(excess_df(rule.max_df), lam, low, high)
    return lam


def _root(pull: Callable[[float], float], lam: float, low: float, high: float) -> float:
    """Follow `pull`, positive where lambda should grow, to its nearest root or to an end of [e^low, e^high]."""

    def on_logs(rho: float) -> float:
        return pull(np.exp(rho))

    here = min(max(np.log(lam), low), high)
    stride = 0.25 if on_logs(here) > 0 else -0.25
    while (there := min(max(here + stride, low), high)) != here:
        if (on_logs(there) > 0) != (stride > 0):
            return float(np.exp(brentq(on_logs, here, there, xtol=1e-6)))
        here, stride = there, np.sign(stride) * min(2 * abs(stride), 1.5)
    return float(np.exp(here))
