"""Smoothing parameters, chosen on the quadratic model of the likelihood.

With every other coefficient profiled out, a term's model is diagonal in some basis, with information d and score c.
Its coefficients are then c / (d + lambda) and its degrees of freedom sum(d / (d + lambda)), so each criterion is a
root in one variable. The "ML" root is the fixed point of the Fellner-Schall update.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from .arrow import Covariance
from .likelihood import Likelihood, Point
from .problem import Smoothing

Key = tuple[int, int]
#: How smooth each parameter's terms start. Shape is hard to estimate, and can run wild before the rest settles.
_STIFFNESS = (0.3, 1.0, 10.0, 10.0)
#: The most that each parameter's log lambda may fall in one update.
_FALL = (6.0, 4.0, 1.5, 1.5)
#: After this many updates a lambda may only rise, so that it must settle.
_PATIENCE = 40
_RANGE = np.log([1e-13, 1e5])  # of lambda, relative to the term's greatest information


class Smoother:
    """Holds each penalty's lambda, by (parameter, penalty)."""

    def __init__(self, likelihood: Likelihood, lambdas: dict[Key, float] | None = None) -> None:
        self.likelihood = likelihood
        self.lambdas = dict(lambdas or {})
        self.tuned = set()
        for key, (penalty, _) in likelihood.layout.penalties.items():
            if penalty.smoothing.lam is None:
                self.tuned.add(key)
            else:
                self.lambdas[key] = penalty.smoothing.lam
        self._last_move: dict[Key, float] = {}
        self._pace: dict[Key, float] = {}
        self._updates: dict[Key, int] = {}

    def ridge(self, point: Point) -> np.ndarray:
        """The penalty's diagonal. A lambda not yet set starts where its term has a few degrees of freedom."""
        for key in point.layout.penalties.keys() - self.lambdas.keys():
            guide = point.guide(key[0])
            penalty, where = guide.layout.penalties[key]
            information = guide.hessian.diagonal()[where]
            share = 0.1 if penalty.group is None else 1 / len(information)
            self.lambdas[key] = (information.sum() or 1.0) * share * _STIFFNESS[key[0]]
        return point.layout.ridge(self.lambdas)

    def update(self, point: Point, best: np.ndarray, covariance: Covariance, edf: dict[Key, float]) -> float:
        """Move each lambda to its best value, given the top of the model at `point` under the present ones.

        Returns the largest change in df, relative to the root of the df.
        """
        layout = point.layout
        moved = 0.0
        for key in (key for key in layout.penalties if key in self.tuned):
            penalty, where = layout.penalties[key]
            lam = self.lambdas[key]
            if penalty.group is None:
                variances, vectors = np.linalg.eigh(covariance.head[where, where])
                variances, estimates = np.maximum(variances, 1e-15 * variances[-1]), best[where] @ vectors
            else:
                variances, estimates = covariance.diagonal[where], best[where]
            d = np.maximum(1 / variances - lam, 1e-14 * lam)
            dispersion, k = self.dispersion(point, edf, key[0]), penalty.smoothing.k
            if penalty.smoothing.method == "GCV":
                # n RSS / (n - k df)^2 has the stationary points of a GAIC with this penalty.
                share = (edf[key] + 2) / max(self.likelihood.total_weight, len(self.likelihood.y))
                k = 2 * k * dispersion * (1 - share) / max(1 - k * share, 0.05)
            chosen = _choose(penalty.smoothing, d, (estimates * (d + lam)) ** 2, lam, dispersion, k)
            self.lambdas[key] = lam * np.exp(self._damp(key, np.log(chosen / lam)))
            before, after = (d / (d + lam)).sum(), (d / (d + self.lambdas[key])).sum()
            moved = max(moved, abs(after - before) / np.sqrt(1 + after))
        return moved

    def dispersion(self, point: Point, edf: dict[Key, float], k: int) -> float:
        """How much noisier parameter k's scores are than its information says; 1 if the family is right.

        Smoothing that ignored this would chase overdispersion or heavy tails. It also restores the residual
        variance that many random effects absorb, as REML does.
        """
        likelihood, ratio = self.likelihood, point.pearson[k]
        if not 0 < ratio < np.inf or (likelihood.bd is not None and likelihood.bd.max() == 1):
            return 1.0
        spent = sum(value for key, value in edf.items() if key[0] == k)
        ratio /= max(1 - spent / max(likelihood.total_weight, len(likelihood.y)), 0.05)
        return float(max(ratio, 1.0 if likelihood.family.kind == "discrete" else 0.25))

    def _damp(self, key: Key, move: float) -> float:
        """Slow a lambda that swings to and fro, and limit how far one model is trusted."""
        last, pace = self._last_move.get(key, 0.0), self._pace.get(key, 1.0)
        swings = move * last < 0 and abs(move) > 0.5 * abs(last)
        self._pace[key] = pace = pace / 2 if swings else min(1.0, 1.3 * pace)
        self._last_move[key] = move
        self._updates[key] = self._updates.get(key, 0) + 1
        return pace * max(move, 0.0 if self._updates[key] > _PATIENCE else -_FALL[key[0]])

    def forget(self) -> None:
        """Start the damping afresh, for a new kind of quadratic model."""
        self._last_move.clear()
        self._pace.clear()
        self._updates.clear()


def _choose(smoothing: Smoothing, d: np.ndarray, c2: np.ndarray, lam: float, dispersion: float, k: float) -> float:
    def excess_df(target: float) -> Callable[[float], float]:
        return lambda lam: float(d @ (1 / (d + lam))) - target

    def marginal(lam: float) -> float:
        v = 1 / (d + lam)
        return float(v @ (dispersion * d - lam * c2 * v))

    def gaic(lam: float) -> float:
        v = 1 / (d + lam)
        return float(lam * (v * v) @ (k * d - 2 * lam * c2 * v))

    low, high = np.log(d.max()) + _RANGE
    high = max(high, np.log(lam))  # information fades as a parameter nears a limit, and must not drag lambda down
    if smoothing.df is not None:
        return _root(excess_df(smoothing.df), lam, low, high)
    lam = _root(marginal if smoothing.method == "ML" else gaic, lam, low, high)
    if smoothing.max_df is not None and excess_df(smoothing.max_df)(lam) > 0:
        return _root(excess_df(smoothing.max_df), lam, low, high)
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
