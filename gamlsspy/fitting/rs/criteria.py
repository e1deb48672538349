"""The best theta for one penalised block, on a quadratic model of the likelihood.

With every other coefficient profiled out, a block's model is diagonal in some basis, with information d and score c.
Its coefficients are then c / (d + lambda) and its degrees of freedom sum(d / (d + lambda)), so each criterion is a
root in one variable. The root for marginal likelihood is the fixed point of the Fellner-Schall update (Wood and
Fasiolo 2017), with the dispersion estimated from the scores.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from ...design import Key
from ...linalg.lasso import LassoModel, LassoPath
from ...priors import LambdaRule, LevelPrecision, Ridge
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from .lasso import propose_lasso
from .levels import level_errors
from .roots import Proposal, best_start, follow
from .several_penalties import propose_several

#: The least share of the observations that counts as left over by a term, which keeps corrections for df finite.
LEAST_RESIDUAL_SHARE = 0.05
#: The most df a row that the data may choose for a lasso: in the location, alone or beside another's lasso; and
#: elsewhere. With more, a scale singles out the rows that the location fits best, which then fits them better still.
_MOST_ALONE, _MOST_BESIDE, _MOST_ELSEWHERE = 0.5, 0.2, 0.1


def propose(
    guide: Quadratic, best: np.ndarray, key: Key, theta: np.ndarray, rule: LambdaRule, dispersion: float
) -> Proposal:
    """`best` holds the coefficients at the top of `guide`, whose penalty has this `theta` for the block."""
    precision, where = guide.layout.precisions[key]
    rows = max(guide.total_weight, len(guide.objective.observations))
    if guide.layout.constraints or guide.penalty.lassos:
        best = guide.coefs + guide.step
    k = rule.k if rule.method in ("GAIC", "GCV") else None
    if rule.method == "GCV":
        # n RSS / (n - k df)^2 has the stationary points of a GAIC with this penalty.
        share = (guide.edf[key] + 2) / rows
        k = 2 * rule.k * dispersion * (1 - share) / max(1 - rule.k * share, LEAST_RESIDUAL_SHARE)
    if isinstance(precision, LevelPrecision) and precision.is_estimated:
        variances, estimates = level_errors(guide, key).ravel(), best[where]
    elif isinstance(precision, LevelPrecision):
        variances, estimates = guide.covariance.diagonal[where], best[where]
    elif precision.is_lasso:
        path = LassoPath(*_lasso_model(guide, where), precision.alpha, best[where])
        most = rows * _most_df(guide, key[0])
        return propose_lasso(path, replace(rule, k=k or 0.0), theta.item(), dispersion, most)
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
    if is_curve and k is None and (rule.method == "REML" or guide.objective.roles[key[0]] == "location"):
        lam = best_start(lambda lams: (c2 / (d + lams) / dispersion - np.log1p(d / lams)).sum(axis=1), lam, d.max())
    chosen = _choose(rule, d, c2, lam, dispersion, k, lost)
    return Proposal(np.full(theta.shape, chosen), lambda theta: _df(d, theta.item()))


def _most_df(guide: Quadratic, k: int) -> float:
    if guide.objective.roles[k] != "location":
        return _MOST_ELSEWHERE
    blocks = guide.objective.layout.precisions.items()
    is_beside = any(key[0] != k and isinstance(own, Ridge) and own.is_lasso for key, (own, _) in blocks)
    return _MOST_BESIDE if is_beside else _MOST_ALONE


def _df(d: np.ndarray, lam: float) -> float:
    return float(d.dot(np.reciprocal(d + lam)))


def _free_directions(guide: Quadratic, where: slice, best: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances and estimates along a block's principal axes, without those that constraints hold."""
    variances, vectors = lapack.dsyevd(guide.covariance.block(where, where))[:2]
    if guide.covariance is not guide.free_covariance:
        free = variances > tol.TIGHT * ((guide.free_covariance.block(where, where) @ vectors) * vectors).sum(axis=0)
        variances, vectors = variances[free], vectors[:, free]
    return np.maximum(variances, 1e-15 * variances[-1:]), best.dot(vectors)


def _lasso_model(guide: Quadratic, where: slice) -> tuple[np.ndarray, np.ndarray]:
    """The information and score of a lasso's coefficients, with all others profiled out."""
    assert guide.factor is not None
    gradient = guide.gradient.copy()
    for other, lam in guide.penalty.lassos:
        if other != where:
            gradient[other] -= lam * np.sign(guide.coefs[other])
    information = LassoModel(guide.factor, np.arange(where.start, where.stop)).information
    score = information @ (guide.coefs + guide.factor.solve(gradient))[where]
    return information - np.diag(guide.penalty.diagonal[where]), score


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
