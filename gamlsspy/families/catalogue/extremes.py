"""The limiting distributions of maxima and of excesses over a high threshold."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.base import Parameter
from ..core.starts import extreme_value_start, weighted_mean
from ..kernels import Gumbel, Kernel, LogExponential, Mirrored
from ..kernels.warped import LocationScale, Parts
from ..ranges import NON_NEGATIVE, POSITIVE, REAL
from ..special.smooth import expm1_ratio, horner, log1p_ratio
from ..types import Array, Pair
from .common import LOCATION, SCALE, real

_SHAPE = "shape: positive for a heavy tail, negative for an upper limit"
#: log Gamma(1 - x) is Euler's constant times x, plus x^2 times the power series with these coefficients.
_LOG_GAMMA = [float(special.zeta(k)) / k for k in range(2, 22)]
#: Under this shape the series is exact to rounding, also at twice the shape, and the direct formulas cancel.
_SMALL_SHAPE = 0.05


@dataclass
class _Bent(Kernel):
    """(exp(shape T) - 1) / shape, where T follows ``kernel``; it is T itself at a shape of 0."""

    kernel: Kernel
    shape: Array

    def _unbend(self, x: Array) -> Array:
        return x * log1p_ratio(np.maximum(self.shape * x, -1.0))

    def log_density(self, x: Array) -> Array:
        t = self._unbend(x)
        return np.where(self.shape * x > -1.0, self.kernel.log_density(t) - self.shape * t, -np.inf)

    def log_tails(self, x: Array) -> Pair:
        return self.kernel.log_tails(self._unbend(x))

    def quantile(self, below: Array, above: Array) -> Array:
        t = self.kernel.quantile(below, above)
        return np.where(self.shape == 0, t, np.expm1(self.shape * t) / self.shape)


class GEV(LocationScale):
    """F(y) = exp(-(1 + nu z)^(-1 / nu)) where 1 + nu z > 0. It is RG at nu = 0.

    Mean: ``mu + sigma * (G(1 - nu) - 1) / nu`` if nu < 1
    SciPy: ``genextreme(-nu, mu, sigma)``
    """

    description = "Generalised extreme value"
    parameters = (LOCATION, SCALE, real("nu", _SHAPE, 0.0))

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, _Bent(Mirrored(Gumbel()), nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(-y, weights)
        return {"mu": -location, "sigma": scale}

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        def curved_part(x: Array) -> Array:
            direct = (special.gammaln(1.0 - x) - np.euler_gamma * x) / (x * x)
            return np.where(np.abs(nu) < _SMALL_SHAPE, horner(x, _LOG_GAMMA), direct)

        first = np.euler_gamma + nu * curved_part(nu)  # log Gamma(1 - nu), over nu
        spread = 4.0 * curved_part(2.0 * nu) - 2.0 * curved_part(nu)
        variance = sigma**2 * np.exp(2.0 * nu * first) * spread * expm1_ratio(nu * nu * spread)
        mean = mu + sigma * first * expm1_ratio(nu * first)
        return np.where(nu < 1.0, mean, np.inf), np.where(nu < 0.5, variance, np.inf)


class GPD(LocationScale):
    """P(Y > y) = (1 + sigma y / mu)^(-1 / sigma), for the excess y over a threshold. It is EXP at sigma = 0.

    Mean: ``mu / (1 - sigma)`` if sigma < 1
    SciPy: ``genpareto(sigma, 0, mu)``
    """

    description = "Generalised Pareto, with a shape of either sign"
    parameters = (
        Parameter("mu", "log", POSITIVE, "scale", role="scale"),
        Parameter("sigma", "identity", REAL, _SHAPE, 0.1, role="shape"),
    )
    support = NON_NEGATIVE

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return 0.0, mu, _Bent(LogExponential(1.0), sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        # The mean may be infinite, but that of the square root rarely is. For EXP it is sqrt(pi mu / 4).
        return {"mu": weighted_mean(np.sqrt(y), weights) ** 2 * 4.0 / np.pi or 1.0}

    def moments(self, mu: Array, sigma: Array) -> Pair:
        mean = np.where(sigma < 1.0, mu / (1.0 - sigma), np.inf)
        return mean, np.where(sigma < 0.5, mean * mean / (1.0 - 2.0 * sigma), np.inf)
