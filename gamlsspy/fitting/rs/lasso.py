"""The lambda of a lasso, whose degrees of freedom are its number of non-zero coefficients (Zou and others 2007)."""

from __future__ import annotations

import numpy as np

from ...linalg.lasso import solve_lasso, solve_positive
from ...priors import LambdaRule
from .roots import Proposal, follow

#: The least lambda, as a share of the one at which every coefficient vanishes.
LEAST_SHARE = 1e-8
#: GAIC is compared at lambdas that fall by this factor each time.
PATH_STEP = 0.9
#: For a given df, lambda stays this far above the value at which one more coefficient would enter.
CLEARANCE = 1.01


def propose_lasso(
    information: np.ndarray,
    score: np.ndarray,
    start: np.ndarray,
    rule: LambdaRule,
    lam: float,
    dispersion: float,
    most: float,
) -> Proposal:
    """The block's model is b'score - b'information b / 2. No more than `most` coefficients are let in."""
    top = float(np.abs(score).max()) or lam
    low, high, coefs = np.log(top * LEAST_SHARE), np.log(top), start.copy()

    def solved(lam: float) -> np.ndarray:
        coefs[:] = solve_lasso(information, score, np.full(len(score), lam), coefs)
        return coefs

    def marginal(lam: float) -> float:
        """R's rule: local maximum likelihood for the ridge, with weights 1 / |b|, that has the same solution."""
        active = np.flatnonzero(solved(lam))
        if not 0 < len(active) <= most:
            return len(active) - 1.0
        sizes, own = np.abs(coefs[active]), information[np.ix_(active, active)]
        return float(dispersion * solve_positive(own + np.diag(lam / sizes), own).trace() - lam * sizes.sum())

    def gaic(lam: float) -> float:
        count = np.count_nonzero(solved(lam))
        return coefs @ (information @ coefs - 2 * score) + rule.k * count if count <= most else np.inf

    gain = None
    if rule.df is not None:
        wanted = np.floor(rule.df) + 0.5
        chosen = CLEARANCE * follow(lambda lam: np.count_nonzero(solved(lam)) - wanted, lam, low, high, 1e-4)
    elif rule.method == "ML":
        chosen = follow(marginal, min(lam, top / 2), low, high)
    else:
        present, floor = gaic(lam), -score @ solve_positive(information, score)
        chosen, least, coefs[:] = CLEARANCE * top, 0.0, 0.0
        for trial in np.exp(np.arange(high, low, np.log(PATH_STEP))):
            if (value := gaic(trial)) < least:
                chosen, least = trial, value
            if np.isinf(value) or floor + rule.k * np.count_nonzero(coefs) > least:  # no fit could repay its df
                break
        gain = max(present - least, 0.0)
    held = np.abs(solved(chosen)) * information.diagonal()

    def df(theta: np.ndarray) -> float:
        """A stand-in that changes smoothly, even while lambda is still too large to let any coefficient in."""
        return float((held / (held + theta.item())).sum() + max(np.log(theta.item() / top), 0.0))

    return Proposal(np.array([chosen]), df, gain)
