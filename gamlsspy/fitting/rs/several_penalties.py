"""The smoothing parameters of a block that has several penalties, such as a tensor product.

With every other coefficient profiled out, the block has information D and score c. Under the precision
S = sum(lambda_j S_j) its covariance is V = (D + S)^-1 and its coefficients are b = Vc. Each lambda in turn is moved
to where the criterion's derivative in it is zero.
"""

from __future__ import annotations

from functools import lru_cache, partial

import numpy as np
from scipy.linalg import lapack

from .. import tolerances as tol
from .roots import Proposal, best_start, follow

#: The most sweeps over the lambdas. The fitter asks again after its next step, so these need not finish the job.
SWEEPS = 3
#: Sweeps stop once no log lambda moves by more than this, and each is found to a hundredth of it.
SMALL_MOVE = 0.1


def propose_several(
    covariance: np.ndarray, best: np.ndarray, shapes: np.ndarray, theta: np.ndarray, dispersion: float, k: float | None
) -> Proposal:
    """`covariance` and `best` are V and b under `theta`. The criterion is GAIC, or without `k` marginal likelihood."""
    # In these units the present S is the identity, so that D is found without losing it beside a very large S.
    root = np.sqrt(theta @ shapes)
    variances, vectors = np.linalg.eigh(covariance * np.outer(root, root))
    d = np.maximum(1 / np.maximum(variances, tol.ROUNDING * variances[-1]) - 1, tol.ROUNDING)
    information, shapes = (vectors * d) @ vectors.T, shapes / root**2
    score = vectors @ ((d + 1) * (vectors.T @ (best * root)))
    floor = tol.ROUNDING * len(score) * information.diagonal().max()  # keeps D + S positive definite in floats

    @lru_cache(maxsize=4)
    def variance(*lambdas: float) -> np.ndarray:
        total = information + np.diag(lambdas @ shapes + floor)
        half = lapack.dtrtri(lapack.dpotrf(total, lower=True)[0], lower=True)[0]
        return half.T @ half

    def pull(j: int, lam: float) -> float:
        lambdas = np.where(np.arange(len(found)) == j, lam, found)
        v, own, whole = variance(*lambdas), lam * shapes[j], lambdas @ shapes
        b = v @ score
        # The diagonal of S^-1 - V, written so that nothing cancels when S is large.
        learned = (v * information).sum(axis=1) / whole
        if k is None:
            return float(own @ (dispersion * learned - b * b))
        return float(k * own @ (v.diagonal() - (v * v) @ whole) - 2 * (whole * b) @ v @ (own * b))

    def heights(j: int, trials: np.ndarray) -> np.ndarray:
        wholes = np.where(np.arange(len(found)) == j, trials, found) @ shapes
        roots = (lapack.dpotrf(information + np.diag(whole + floor), lower=True)[0] for whole in wholes)
        halves, diagonals = zip(*((lapack.dtrtrs(r, score, lower=True)[0], r.diagonal()) for r in roots))
        parts = (np.square(halves) / dispersion - 2 * np.log(diagonals)).sum(axis=1)
        return parts + np.log(wholes + floor).sum(axis=1)

    found = theta.astype(float)
    for sweep in range(SWEEPS):
        before = found.copy()
        for j, shape in enumerate(shapes):
            reach = information.diagonal()[shape > 0] / shape[shape > 0]
            if k is None and not sweep:
                found[j] = best_start(partial(heights, j), found[j], reach.max())
            low, high = np.log(reach.max()) + np.log(tol.LAMBDA_RANGE)
            found[j] = follow(partial(pull, j), found[j], low, max(high, np.log(found[j])), SMALL_MOVE / 100)
        if np.abs(np.log(found / before)).max() < SMALL_MOVE:
            break
    return Proposal(found, lambda theta: float((variance(*theta) * information).sum()))
