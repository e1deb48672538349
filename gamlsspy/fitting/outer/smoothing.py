"""The smoothing parameters that maximise the criterion on a quadratic model of the likelihood.

With every other coefficient profiled out, the smooth terms' coefficients have information H and score c. Under the
diagonal precision S, which is the sum of the D_j = lambda_j S_j, their covariance is C = (H + S)^-1 and their
estimate b = Cc. The criterion and its derivatives in rho_j = log lambda_j are then

    V = c'b / 2 + log|S| / 2 - log|H + S| / 2 + log p(rho)
    2 dV / drho_j = tr(S^-1 D_j) - tr(C D_j) - b'D_j b

apart from the prior. The second is zero at the fixed point of the Fellner-Schall update (Wood and Fasiolo 2017).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ...priors import ExponentialSd
from .. import tolerances as tol

#: The most that log lambda moves at once, a factor of 20: far from its best value, V is nothing like a quadratic.
LONGEST_MOVE = 3.0


@dataclass
class SdPriors:
    """The `prior` of the lambdas at `places`. Each gives its curve the sd `sizes` / sqrt(lambda)."""

    places: np.ndarray
    sizes: np.ndarray
    prior: ExponentialSd

    def sds(self, rho: np.ndarray) -> np.ndarray:
        return self.sizes * np.exp(-rho[self.places] / 2)


class SmoothingProblem:
    """V as a function of rho, from the `covariance` and the estimates `best` that go with the present `rho`.

    `shapes` has the diagonal of each S_j as a row. A direction in which H is negative counts as having no information,
    since Laplace's approximation would reward it without bound.
    """

    def __init__(self, covariance: np.ndarray, best: np.ndarray, shapes: np.ndarray, rho: np.ndarray) -> None:
        # In these units the present S is the identity, so that H is not lost beside a very large S.
        root = np.sqrt(np.exp(rho) @ shapes)
        variances, vectors = lapack.dsyevd(covariance * root * root[:, None], overwrite_a=True)[:2]
        half = vectors * np.sqrt(np.maximum(1 / np.maximum(variances, tol.ROUNDING) - 1, 0.0))
        self.information, self.shapes = half.dot(half.T), shapes / root**2
        self.estimates = best * root
        diagonal = self.information.diagonal()
        greatest = np.divide(diagonal, self.shapes, out=np.zeros(shapes.shape), where=shapes > 0).max(axis=1)
        low, high = np.log(np.multiply.outer(tol.LAMBDA_RANGE, greatest))
        # Information fades as a parameter nears a limit, and must not drag lambda down.
        self.low, self.high = np.minimum(low, rho), np.maximum(high, rho)

    def at(self, rho: np.ndarray, priors: SdPriors | None) -> Trial:
        return Trial(self, rho, priors)

    def rough(self, rho: np.ndarray, which: np.ndarray) -> np.ndarray:
        """`rho`, with each of the lambdas at `which` set where it alone would leave half of its directions free."""
        rho = rho.copy()
        for j, shape in zip(which, self.shapes[which]):
            root = np.sqrt(shape[own := shape > 0])
            middle = np.median(np.linalg.eigvalsh(self.information[np.ix_(own, own)] / root / root[:, None]))
            rho[j] = np.clip(np.log(max(middle, tol.ROUNDING)), self.low[j], self.high[j])
        return rho

    def maximum(self, start: Trial, low: np.ndarray, high: np.ndarray) -> Trial:
        """Newton steps in rho, between these bounds."""
        here, low, high = start, np.maximum(low, self.low), np.minimum(high, self.high)
        for _ in range(tol.MAX_TRIES):
            step = here.step(low, high)
            while np.abs(step).dot(here.df / np.sqrt(1 + here.df)) > tol.SETTLED / 10:
                if (trial := self.at(here.rho + step, here.priors)).value > here.value:
                    break
                step = step / 2
            else:
                return here
            if np.abs(step).max() < 0.1:  # the next step would be of the order of its square
                return trial
            here = trial
        return here


class Trial:
    """V and its derivatives at one `rho`.

    `df` are the degrees of freedom that each penalty leaves its coefficients, and `gain` is what the present estimates
    have to gain under these lambdas.
    """

    def __init__(self, problem: SmoothingProblem, rho: np.ndarray, priors: SdPriors | None) -> None:
        self.rho, self.priors = rho, priors
        parts = np.exp(rho)[:, None] * problem.shapes
        whole, total = np.add.reduce(parts), problem.information.copy()
        total.ravel()[:: len(whole) + 1] += whole
        lower, failed = lapack.dpotrf(total.T, lower=True, overwrite_a=True)
        if failed:
            self.value, self.gain = -np.inf, np.inf
            return
        half = lapack.dtrtri(lower, lower=True)[0]
        covariance, shares = half.T.dot(half), parts / whole
        # The change in b is found first, so that nothing cancels when b is far larger than its error.
        force = (1 - whole) * problem.estimates
        change = covariance.dot(force)
        b, self.gain = problem.estimates + change, float(force.dot(change))
        self.value = (force.dot(b) + np.add.reduce(np.log(whole / np.square(lower.diagonal())))) / 2
        self.df, pulls = shares.dot(np.vecdot(covariance, problem.information)), parts * b
        self.gradient = (self.df - pulls.dot(b)) / 2
        #: Minus the second derivatives of V in the variances 1 / lambda, times the two variances.
        self.curvature = (shares.dot(shares.T) - parts.dot(covariance * covariance).dot(parts.T)) / 2
        self.curvature -= pulls.dot(covariance).dot(pulls.T)
        diagonal = self.curvature.ravel()[:: len(rho) + 1]
        diagonal -= 2 * self.gradient
        if priors:
            slope, bend = priors.prior.derivatives(sds := priors.sds(rho))
            self.value += priors.prior.log_density(sds)
            self.gradient[priors.places] -= slope / 2
            diagonal[priors.places] += bend / 4 + slope / 2

    def step(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """A step in rho that goes uphill and stays within the bounds.

        V levels off exponentially in rho as a curve becomes straight, so that Newton's steps there would all be 1. With
        the curvature in the variances they are as long as they may be, and near a maximum they are the same.
        """
        is_free = np.where(self.gradient > 0, self.rho < high, self.rho > low)
        scale = is_free / np.sqrt(np.abs(self.curvature.diagonal()) + np.abs(self.gradient) + tol.ROUNDING)
        values, vectors = lapack.dsyevd(self.curvature * scale * scale[:, None])[:2]
        along = (self.gradient * scale).dot(vectors) / np.maximum(np.abs(values), 1 / (2 * LONGEST_MOVE))
        step = np.minimum(np.maximum(vectors.dot(along) * scale, -LONGEST_MOVE), LONGEST_MOVE)
        return np.minimum(np.maximum(self.rho + step, low), high) - self.rho
