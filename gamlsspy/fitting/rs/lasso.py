"""The lambda of a lasso or an elastic net, chosen along its path."""

from __future__ import annotations

import numpy as np

from ...linalg.lasso import LassoPath, solve_positive
from ...priors import LambdaRule
from .roots import Proposal, follow

#: The least lambda, as a share of the one at which every coefficient vanishes.
LEAST_SHARE = 1e-8
#: GAIC is compared at lambdas that fall by this factor each time.
PATH_STEP = 0.9
#: For a given df, lambda stays this far above the value at which one more coefficient would enter.
CLEARANCE = 1.01


def propose_lasso(path: LassoPath, rule: LambdaRule, lam: float, dispersion: float, most: float) -> Proposal:
    """The best lambda on the block's quadratic model, among those that leave it no more than `most` df."""
    alpha = path.alpha
    top = float(np.abs(path.score).max()) / alpha or lam
    low, high = np.log(top * LEAST_SHARE), np.log(top)

    def marginal(lam: float) -> float:
        """R's rule: local maximum likelihood for the ridge, with weights 1 / |b|, that has the same solution."""
        if not 0 < (df := path.move_to(lam)) <= most:
            return df - 1.0
        sizes = np.abs(path.coefs[path.coefs != 0])
        ridge = lam * (alpha / sizes + 1 - alpha)
        return dispersion * path.ridge_df(ridge) - float(ridge @ sizes**2)

    def gaic(lam: float) -> tuple[float, float]:
        df = path.move_to(lam)
        return path.deviance + rule.k * df if df <= most else np.inf, df

    gain = None
    if (wanted := rule.df) is not None:
        wanted, clearance = (np.floor(wanted) + 0.5, CLEARANCE) if alpha == 1 else (wanted, 1.0)
        chosen = clearance * follow(lambda lam: path.move_to(lam) - wanted, lam, low, high, 1e-4)
    elif rule.method == "ML":
        chosen = follow(marginal, min(lam, top / 2), low, high)
    else:
        present, floor = gaic(lam)[0], -path.score @ solve_positive(path.information, path.score)
        chosen, least, path.coefs = CLEARANCE * top, 0.0, 0 * path.coefs
        for trial in np.exp(np.arange(high, low, np.log(PATH_STEP))):
            value, df = gaic(trial)
            if value < least:
                chosen, least = trial, value
            if np.isinf(value) or floor + rule.k * df > least:  # no fit could repay its df
                break
        gain = max(present - least, 0.0)
    path.move_to(chosen)
    held = np.abs(path.coefs) * path.information.diagonal()

    def smooth_df(theta: np.ndarray) -> float:
        """A stand-in that changes smoothly, even while lambda is still too large to let any coefficient in."""
        return float((held / (held + theta.item())).sum() + max(np.log(theta.item() / top), 0.0))

    return Proposal(np.array([chosen]), smooth_df, gain)
