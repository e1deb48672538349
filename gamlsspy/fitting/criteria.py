"""The best theta for one penalised block, on a quadratic model of the likelihood.

With every other coefficient profiled out, a block's model is diagonal in some basis, with information d and score c.
Its coefficients are then c / (d + lambda) and its degrees of freedom sum(d / (d + lambda)), so each criterion is a
root in one variable. The root for marginal likelihood is the fixed point of the Fellner-Schall update (Wood and
Fasiolo 2017). "ML" and "REML" both use it. They differ in the dispersion: the first estimates it from the scores, as
R's gamlss does, and the second trusts the family, as mgcv does.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ..design import Key, LambdaRule, LevelPrecision, Ridge
from ..likelihood import Likelihood
from ..linalg.lasso import LassoModel
from . import tolerances as tol
from .lasso import propose_lasso
from .level_update import level_errors
from .quadratic import Quadratic
from .roots import Proposal, best_start, follow
from .several_penalties import propose_several

#: A direction that keeps under this share of the variance that it would have without constraints is held by them.
HELD = 1e-8


def propose(guide: Quadratic, best: np.ndarray, key: Key, theta: np.ndarray, dispersion: float) -> Proposal:
    """`best` holds the coefficients at the top of `guide`, whose penalty has this `theta` for the block."""
    precision, where = guide.layout.precisions[key]
    rule, rows = precision.rule, _row_count(guide.likelihood)
    if guide.layout.constraints or guide.penalty.lassos:
        best = guide.coefs + guide.step
    if rule.method == "REML":
        dispersion = restricted_scale(guide.likelihood, guide.edf, key[0])
    k = rule.k if rule.method in ("GAIC", "GCV") else None
    if rule.method == "GCV":
        # n RSS / (n - k df)^2 has the stationary points of a GAIC with this penalty.
        share = (guide.edf[key] + 2) / rows
        k = 2 * rule.k * dispersion * (1 - share) / max(1 - rule.k * share, tol.LEAST_RESIDUAL_SHARE)
    if isinstance(precision, LevelPrecision) and precision.is_estimated:
        variances, estimates = level_errors(guide, key).ravel(), best[where]
    elif isinstance(precision, LevelPrecision):
        variances, estimates = guide.covariance.diagonal[where], best[where]
    elif precision.is_lasso:
        information, score = _lasso_model(guide, where)
        return propose_lasso(information, score, replace(rule, k=k or 0.0), theta.item(), dispersion, rows / 2)
    elif precision.shapes is not None:
        covariance = guide.covariance.block(where, where)
        return propose_several(covariance, best[where], precision.shapes, theta, dispersion, k)
    else:
        variances, estimates = _free_directions(guide, where, best[where])
    lam = theta.item()
    d = np.maximum(1 / variances - lam, tol.ROUNDING * lam)
    if not len(d):
        return Proposal(theta, lambda _: 0.0)
    # Binding constraints may also take away the unpenalised line, which leaves the curve that many df fewer.
    lost = _df(d, lam) - guide.edf[key] if key in guide.layout.constraints else 0.0
    c2 = np.square(estimates * (d + lam))
    is_curve = isinstance(precision, Ridge) and key not in guide.layout.constraints
    if is_curve and k is None and (rule.method == "REML" or guide.likelihood.roles[key[0]] == "location"):
        lam = best_start(lambda lams: (c2 / (d + lams) / dispersion - np.log1p(d / lams)).sum(axis=1), lam, d.max())
    chosen = _choose(rule, d, c2, lam, dispersion, k, lost)
    return Proposal(np.full(theta.shape, chosen), lambda theta: _df(d, theta.item()))


def _df(d: np.ndarray, lam: float) -> float:
    return float(d.dot(np.reciprocal(d + lam)))


def _free_directions(guide: Quadratic, where: slice, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and estimates along a block's principal axes, without those that constraints hold."""
    variances, vectors = lapack.dsyevd(guide.covariance.block(where, where))[:2]
    if guide.covariance is not guide.free_covariance:
        free = variances > HELD * ((guide.free_covariance.block(where, where) @ vectors) * vectors).sum(axis=0)
        variances, vectors = variances[free], vectors[:, free]
    return np.maximum(variances, 1e-15 * variances[-1:]), best.dot(vectors)


def _lasso_model(guide: Quadratic, where: slice) -> tuple[np.ndarray, np.ndarray]:
    """The information and score of a lasso's coefficients, with all others profiled out."""
    assert guide.factor is not None
    gradient = guide.gradient.copy()
    for other, lam in guide.penalty.lassos:
        if other != where:
            gradient[other] -= lam * np.sign(guide.coefs[other])
    information = LassoModel(guide.factor, len(gradient), np.arange(where.start, where.stop)).information
    return information, information @ (guide.coefs + guide.factor.solve(gradient))[where]


def _row_count(likelihood: Likelihood) -> float:
    return max(likelihood.observations.total_weight, len(likelihood.observations))


def restricted_scale(likelihood: Likelihood, edf: dict[Key, float], k: int) -> float:
    """The factor by which REML's estimate of the response's variance exceeds that of maximum likelihood.

    It is n / (n - df) for the location of a continuous response whose scale is estimated, and otherwise 1.
    """
    has_scale = any(likelihood.roles[m] == "scale" for m in likelihood.free)
    if likelihood.roles[k] != "location" or likelihood.family.kind == "discrete" or not has_scale:
        return 1.0
    unpenalised = sum(block.columns.width for block in likelihood.predictors[k].blocks if not block.precision)
    spent = unpenalised + sum(df for key, df in edf.items() if key[0] == k)
    return 1 / max(1 - spent / _row_count(likelihood), tol.LEAST_RESIDUAL_SHARE)


def restricted_scales(likelihood: Likelihood, edf: dict[Key, float]) -> dict[int, float]:
    """That factor for each parameter with a term smoothed by REML, whose covariance it multiplies."""
    precisions = likelihood.layout.precisions.items()
    chosen = {k for (k, _), (own, _) in precisions if isinstance(own, Ridge) and own.rule.method == "REML"}
    return {k: restricted_scale(likelihood, edf, k) for k in chosen}


def _choose(
    rule: LambdaRule, d: np.ndarray, c2: np.ndarray, lam: float, dispersion: float, k: float | None, lost: float
) -> float:
    def excess_df(target: float) -> Callable[[float], float]:
        return lambda lam: _df(d, lam) - lost - target

    def marginal(lam: float) -> float:
        v = np.reciprocal(d + lam)
        df = float(v.dot(d))
        return dispersion * max(df - lost, df / 2) - lam * float(c2.dot(v * v))  # R's count, but never negative

    def gaic(lam: float) -> float:
        v = 1 / (d + lam)
        return float(lam * (v * v) @ (k * d - 2 * lam * c2 * v))

    low, high = np.log(d.max() * np.array(tol.LAMBDA_RANGE)).tolist()
    high = max(high, math.log(lam))  # information fades as a parameter nears a limit, and must not drag lambda down
    if rule.df is not None:
        return follow(excess_df(rule.df), lam, low, high)
    lam = follow(marginal if k is None else gaic, lam, low, high)
    if rule.max_df is not None and excess_df(rule.max_df)(lam) > 0:
        return follow(excess_df(rule.max_df), lam, low, high)
    return lam
