"""Laplace's approximation to the integral over some of the coefficients, and its exact gradient.

With u the most likely effects, S their precision, and H the information on all that is integrated out, it is

    l(beta, u) - u'Su / 2 + log|S| / 2 - log|H + S| / 2.

The slope of the last term is -tr(C dH) / 2, where C is the inverse of H + S. It takes third derivatives on each row.
"""

from __future__ import annotations

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...design import Key, Thetas
from ...likelihood.copula.whitening import Change
from ...linalg import Penalty
from ...priors.precision import HOLDING
from .joint import Joint


class Peak:
    """The `joint` likelihood at the most likely effects, under a `penalty` that is zero on the fixed coefficients.

    `following` is how far the effects fall as the fixed coefficients rise, and `information` is what that leaves on
    those. Making one raises `LinAlgError` unless the effects are at a maximum.
    """

    def __init__(self, joint: Joint, thetas: Thetas, penalty: Penalty) -> None:
        self.joint, self.thetas, self.penalty = joint, thetas, penalty
        problem, whole, fixed = joint.problem, joint.information, joint.problem.layout.fixed
        factor = problem.factor(whole, penalty, problem.is_effect) if whole.is_finite() else None
        if factor is None:
            raise np.linalg.LinAlgError
        between = np.concatenate([whole.head[:, :fixed], whole.border[:, :fixed]]) * problem.is_effect[:, None]
        self.factor, self.following = factor, factor.solve(between)
        self.information = whole.leading(fixed) - between.T @ self.following


class Laplace:
    """The integral over the effects, and over any fixed coefficients with a `restriction`.

    That is the diagonal of their penalty, with `HOLDING` for those that stay.

    Attributes
    ----------
    loglik : float
    gradient : ndarray
        In the fixed coefficients.
    covariance_gradients : dict
        In each random term's covariance matrix.
    """

    def __init__(self, peak: Peak, restriction: np.ndarray | None = None) -> None:
        self.peak, joint, problem = peak, peak.joint, peak.joint.problem
        is_integrated, factor = problem.is_effect.copy(), peak.factor
        if restriction is not None:
            is_integrated[: len(restriction)] = restriction < HOLDING
            penalty = peak.penalty.plus(np.pad(restriction, (0, len(is_integrated) - len(restriction))) * is_integrated)
            if (factor := problem.factor(joint.information, penalty, is_integrated)) is None:  # type: ignore[assignment]
                raise np.linalg.LinAlgError
        self._strips = [strip for strip in joint.strips if is_integrated[strip.where.start]]
        self._covariance, pull = factor.inverse(), peak.penalty.times(joint.coefs)
        priors = sum(len(places) * np.linalg.slogdet(peak.thetas[key])[1] for key, places in problem.places.items())
        logdet = factor.logdet() - np.count_nonzero(~is_integrated) * np.log(HOLDING)
        self.loglik = joint.loglik + (priors - logdet - pull @ joint.coefs) / 2

        slope = joint.gradient - pull + joint.gather(self._through_curvatures())
        self.gradient = slope[: problem.layout.fixed] - slope @ peak.following
        self._drift = peak.factor.solve(slope * problem.is_effect)  # it carries the mode's own change into a slope
        self.loglik += self._drift @ (joint.gradient - pull)  # what the last, untaken step to the mode would add
        self.covariance_gradients: dict[Key, np.ndarray] = {}
        for key, places in problem.places.items():
            effects, theta = joint.coefs[places], peak.thetas[key]
            moved = self._drift[places].T @ effects
            second = effects.T @ effects + self._covariance.among(places).sum(axis=0) + moved + moved.T
            self.covariance_gradients[key] = (theta @ second @ theta - len(places) * theta) / 2

    def _through_curvatures(self) -> dict[int, np.ndarray]:
        """The slope of -log|H + S| / 2 in each row's predictors, through D, through q within D, and through J."""
        joint, strips = self.peak.joint, self._strips
        h, z, w, whitening, bent = joint.h, joint.z, joint.w, joint.whitening, sorted({strip.k for strip in strips})
        # XC for each predictor's columns X, only where a series meets a coefficient.
        moved: dict[Any, Any] = {
            (k, other): sum(strip.moved(self._covariance, other) for strip in strips if strip.k == k)
            for k, other in product(bent, strips)
        }
        pulled = {strip: whitening.transposed_times(joint.whitened[strip]) for strip in strips}
        slopes = {j: np.zeros(joint.problem.count) for j in joint.active}
        self._bends = np.zeros(joint.problem.count)
        for k, strip in moved:
            leverage, pair = np.einsum("cn,cn->n", moved[k, strip], strip.values), tuple(sorted((k, strip.k)))
            through_j = np.einsum("cn,cn->n", moved[k, strip], pulled[strip])
            self._bends += leverage * w[pair]
            for j, slope in slopes.items():
                slope -= leverage * (joint.q * w[*pair, j] - h[*pair, j]) / 2 + through_j * z[min(j, k), max(j, k)]
        self._spreads = [sum(z[k,] * moved[k, strip] for k in bent) for strip in strips]
        through_q = whitening.transposed_times(whitening.times(self._bends))
        return {j: slope - through_q * z[j,] / 2 for j, slope in slopes.items()}

    @cached_property
    def change(self) -> Change:
        """That of `loglik` with the correlation's parameters."""
        joint, z, likelihood = self.peak.joint, self.peak.joint.z, self.peak.joint.problem.likelihood
        drift = sum(z[k,] * likelihood.eta(k, self._drift, offset=False) for k in joint.problem.random)
        left = np.vstack([z[()] + self._bends + 2 * drift, *self._spreads])
        return joint.whitening.change(left, np.vstack([z[()], *(own.values * z[own.k,] for own in self._strips)]))
