"""The limiting distributions of maxima and of excesses over a high threshold, and others for floods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..core.base import Parameter
from ..core.starts import extreme_value_start, mean_sd, weighted_mean
from ..kernels import Gumbel, Kernel, LogExponential, LogGamma, Logistic, Mirrored
from ..kernels.warped import LocationScale, Parts
from ..ranges import NON_NEGATIVE, POSITIVE, REAL
from ..special.smooth import expm1_ratio, horner, log1p_ratio
from ..types import Array, Pair
from .common import CENTRE, LOCATION, SCALE, SD, real

_SHAPE = "shape: positive for a heavy tail, negative for an upper limit"
#: log Gamma(1 - x) is Euler's constant times x, plus x^2 times the power series with these coefficients.
_LOG_GAMMA = [float(special.zeta(k)) / k for k in range(2, 22)]
#: Under this size of x the series is exact to rounding, and the direct formula cancels.
_SMALL_SHAPE = 0.1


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


def _curved_part(x: Array) -> Array:
    """(log Gamma(1 - x) - Euler's constant times x) / x^2."""
    direct = (special.gammaln(1.0 - x) - np.euler_gamma * x) / (x * x)
    return np.where(np.abs(x) < _SMALL_SHAPE, horner(x, _LOG_GAMMA), direct)


def _bent_moments(shape: Array, mean: float, curved: Callable[[Array], Array]) -> Pair:
    """The mean and variance of `_Bent`, if log E exp(x T) = ``mean`` x + ``curved``(x) x^2."""
    first, spread = mean + shape * curved(shape), 4.0 * curved(2.0 * shape) - 2.0 * curved(shape)
    return first * expm1_ratio(shape * first), np.exp(2.0 * shape * first) * spread * expm1_ratio(shape**2 * spread)


class GEV(LocationScale):
    """F(y) = exp(-(1 + nu z)^(-1 / nu)) where 1 + nu z > 0. It is RG at nu = 0.

    Mean: ``mu + sigma * (G(1 - nu) - 1) / nu`` if nu < 1
    SciPy: ``genextreme(-nu, mu, sigma)``
    """

    description = "Generalised extreme value"
    parameters = (LOCATION, SCALE, real("nu", _SHAPE, 0.0))
    regular = {"nu": (-0.5, np.inf)}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, _Bent(Mirrored(Gumbel()), nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(-y, weights)
        return {"mu": -location, "sigma": scale}

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        mean, variance = _bent_moments(nu, np.euler_gamma, _curved_part)
        return np.where(nu < 1.0, mu + sigma * mean, np.inf), np.where(nu < 0.5, sigma**2 * variance, np.inf)


class GLO(LocationScale):
    """F(y) = 1 / (1 + (1 + nu z)^(-1 / nu)) where 1 + nu z > 0. It is LO at nu = 0. Hosking's k is -nu, as in GEV.

    Mean: ``mu + sigma * (G(1 + nu) * G(1 - nu) - 1) / nu`` if abs(nu) < 1
    """

    description = "Generalised logistic"
    parameters = (Parameter("mu", "identity", REAL, "median"), SCALE, real("nu", _SHAPE, 0.0))
    regular = {"nu": (-0.5, 0.5)}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, _Bent(Logistic(), nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean, "sigma": sd * np.sqrt(3.0) / np.pi}

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        # A logistic variable is the difference of two of Gumbel's.
        mean, variance = _bent_moments(nu, 0.0, lambda x: _curved_part(x) + _curved_part(-x))
        mean = np.where(np.abs(nu) < 1.0, mu + sigma * mean, np.copysign(np.inf, nu))
        return mean, np.where(np.abs(nu) < 0.5, sigma**2 * variance, np.inf)


class PE3(LocationScale):
    """A gamma distribution of shape 4 / nu^2, moved and scaled, and mirrored if nu < 0. It is NO at nu = 0.

    Mean: ``mu``
    SciPy: ``pearson3(nu, mu, sigma)``
    """

    description = "Pearson type III"
    parameters = (CENTRE, SD, real("nu", "skewness", 0.0))
    regular = {"nu": (-(2**0.5), 2**0.5)}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, _Bent(LogGamma(0.5 * nu), 0.5 * nu)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        return mu, sigma**2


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
    regular = {"sigma": (-0.5, np.inf)}

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return 0.0, mu, _Bent(LogExponential(1.0), sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        # The mean may be infinite, but that of the square root rarely is. For EXP it is sqrt(pi mu / 4).
        return {"mu": weighted_mean(np.sqrt(y), weights) ** 2 * 4.0 / np.pi or 1.0}

    def moments(self, mu: Array, sigma: Array) -> Pair:
        mean = np.where(sigma < 1.0, mu / (1.0 - sigma), np.inf)
        return mean, np.where(sigma < 0.5, mean * mean / (1.0 - 2.0 * sigma), np.inf)
