"""Families on the positive half-line: the gamma, inverse Gaussian and log-normal groups."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import polygamma, primitive
from ..core.base import Family, Parameter
from ..core.composition import Reparameterised
from ..core.starts import gamma_start, mean_sd, weighted_mean
from ..kernels import Gumbel, LogBessel, LogGamma, LogitBeta, Normal
from ..kernels.warped import LogLocationScale, Parts
from ..ranges import POSITIVE
from ..special.bessel import ORDERS, log_bessel_ratio
from ..special.smooth import LOG_SQRT_2PI, log_rising, stirling_error
from ..special.tails import from_tail, gamma_log_quantile, gamma_tails, log_gamma_front
from ..types import Array, Columns, Pair
from .common import MEAN, positive, real, solved_for_shapes

#: A difference under this share of its terms has lost five digits, and is integrated from the density instead.
_CANCELLED = 1e-5
#: From this sigma^2, the rounding of y / mu moves a gamma log-density by under 1e-12.
_WIDE = 0.01


@primitive(None, lambda ratio, *_: ratio, None)
def _less_one(ratio: Array, log_ratio: Array, r: Array) -> Array:
    """ratio - 1, to the accuracy that division by r needs. The exact way takes most of a fit's time."""
    one = np.ones_like(r)  # a step's result has the shape of all its arguments
    return ratio - one if np.minimum.reduce(r, None, initial=_WIDE) >= _WIDE else np.expm1(log_ratio) * one


class EXP(LogLocationScale):
    """f(y) = exp(-y / mu) / mu.

    Mean: ``mu``
    SciPy: ``expon(scale=mu)``
    """

    description = "Exponential"
    parameters = (MEAN,)

    def parts(self, mu: Array) -> Parts:
        return np.log(mu), 1.0, Gumbel()

    def information(self, mu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / mu**2}


def _gamma_information(sigma: Array) -> Array:
    """The information about sigma in a gamma distribution with shape 1 / sigma^2."""
    r = sigma * sigma
    return np.where(r < 1e-4, 2.0 + r * (2.0 / 3.0), 4.0 * (polygamma(1, 1.0 / r) - r) / (r * r)) / r


class GA(Family):
    """f(y) is proportional to y^(a - 1) exp(-a y / mu), where a = 1 / sigma^2.

    Mean: ``mu``
    SciPy: ``gamma(1/sigma**2, scale=mu * sigma**2)``
    """

    description = "Gamma"
    parameters = (MEAN, positive("sigma", "coefficient of variation"))
    support = POSITIVE

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        log_ratio, r = np.log(y) - np.log(mu), sigma * sigma
        kernel = log_ratio - _less_one(y / mu, log_ratio, r)
        return kernel / r - (np.log(sigma) + stirling_error(r)) - (np.log(y) + LOG_SQRT_2PI)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), gamma_start(y, weights)))

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma * mu) ** 2, "sigma": _gamma_information(sigma)}

    def log_tails(self, y: Array, mu: Array, sigma: Array) -> Pair:
        return gamma_tails(1.0 / sigma**2, y / (mu * sigma**2), np.log(y) - np.log(mu * sigma**2))

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return mu * sigma**2 * np.exp(gamma_log_quantile(1.0 / sigma**2, below, above))

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, (sigma * mu) ** 2

    def closed_crps(self, y: Array, mu: Array, sigma: Array) -> Array:
        # E |Y - y| less half of E |Y - Y'|, for two independent draws.
        r = sigma * sigma
        lower, upper = np.exp(self.log_tails_anywhere(y, mu=mu, sigma=sigma))
        front = np.where(y > 0, np.exp(log_gamma_front(1.0 / r, np.log(y / mu))), 0.0)
        return (y - mu) * (lower - upper) + mu * (2.0 * r * front - sigma * np.exp(log_rising(0.5, r)) / np.sqrt(np.pi))

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return rng.gamma(1.0 / sigma**2, mu * sigma**2)


class GAF(Reparameterised):
    """Gamma with variance sigma^2 mu^nu.

    Mean: ``mu``
    SciPy: ``gamma(mu**(2 - nu) / sigma**2, scale=sigma**2 * mu**(nu - 1))``
    """

    description = "Gamma with a power variance function"
    parameters = (MEAN, positive("sigma", "dispersion"), real("nu", "power of the mean in the variance", 2.0))
    base = GA()

    def translate(self, mu: Array, sigma: Array, nu: Array) -> Columns:
        return {"mu": mu, "sigma": np.exp(np.log(sigma) + (0.5 * nu - 1.0) * np.log(mu))}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self.base.estimate(y, weights)


class GG(LogLocationScale):
    """(y / mu)^nu is gamma with mean 1 and variance (sigma nu)^2; log-normal at nu = 0.

    Mean: ``mu * (sigma*nu)**(2/nu) * G(1/(sigma*nu)**2 + 1/nu) / G(1/(sigma*nu)**2)`` if sigma^2 nu > -1
    SciPy: ``gengamma(1/(sigma*nu)**2, nu, scale=mu * ((sigma*nu)**2)**(1/nu))``
    """

    description = "Generalised gamma"
    parameters = (positive("mu", "scale"), positive("sigma", "dispersion"), real("nu", "power: 1 is gamma", 0.0))

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return np.log(mu), sigma, LogGamma(sigma * nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(np.log(y), weights)
        return {"mu": np.exp(mean), "sigma": sd}

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        r = (sigma * nu) ** 2
        return {"mu": 1.0 / (sigma * mu) ** 2, "sigma": (2.0 + 2.0 * r / (3.0 + r)) / sigma**2}


class IGAMMA(LogLocationScale):
    """mu (1 + a) / y is gamma with shape a = 1 / sigma^2.

    Mean: ``mu * (1 + sigma**2) / (1 - sigma**2)`` if sigma < 1
    SciPy: ``invgamma(1/sigma**2, scale=mu * (1 + 1/sigma**2))``
    """

    description = "Inverse gamma"
    parameters = (positive("mu", "mode"), positive("sigma", "dispersion"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu) + np.log1p(sigma * sigma), sigma, LogGamma(-sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sigma = gamma_start(1.0 / y, weights)
        return {"mu": 1.0 / (mean * (1.0 + sigma**2)), "sigma": sigma}


class IG(Family):
    """f(y) = exp(-(y - mu)^2 / (2 mu^2 sigma^2 y)) / sqrt(2 pi sigma^2 y^3).

    Mean: ``mu``
    SciPy: ``invgauss(mu * sigma**2, scale=1/sigma**2)``
    """

    description = "Inverse Gaussian"
    parameters = (MEAN, positive("sigma", "dispersion: the variance is sigma^2 mu^3"))
    support = POSITIVE

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        return -0.5 * ((y / mu - 1.0) / np.sqrt(y) / sigma) ** 2 - np.log(sigma) - (1.5 * np.log(y) + LOG_SQRT_2PI)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean = weighted_mean(y, weights)
        return {"mu": mean, "sigma": np.sqrt(weighted_mean((y / mean - 1.0) ** 2 / y, weights) or 0.01 / mean)}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma**2 * mu**3), "sigma": 2.0 / sigma**2}

    def log_tails(self, y: Array, mu: Array, sigma: Array) -> Pair:
        root = sigma * np.sqrt(y)
        z = (y / mu - 1.0) / root
        # The tail away from the mean is the normal density at z times a sum, or a difference, of two Mills ratios.
        is_lower = z < 0
        near, far = (special.erfcx(x * np.sqrt(0.5)) for x in (np.where(is_lower, -z, z), (y / mu + 1.0) / root))
        share = np.where(is_lower, near + far, near - far)
        tail = np.log(0.5 * share) - 0.5 * z * z
        return from_tail(np.where((share > _CANCELLED * near) & (tail < -_CANCELLED), tail, np.nan), is_lower)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return mu * solved_for_shapes(self, {"mu": 1.0}, {"sigma": sigma * np.sqrt(mu)}, below, above)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, sigma**2 * mu**3

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        # The two values of y / mu with the same squared normal score are reciprocals.
        ratio = np.exp(2.0 * np.arcsinh(0.5 * sigma * np.sqrt(mu) * rng.standard_normal(mu.size)))
        return mu * np.where(rng.random(mu.size) * (1.0 + ratio) < 1.0, ratio, 1.0 / ratio)


class GIG(LogLocationScale):
    """f(y) is proportional to y^(nu - 1) exp(-(c y / mu + mu / (c y)) / (2 sigma^2)), where c makes the mean mu.

    Mean: ``mu``
    SciPy: ``geninvgauss(nu, 1/sigma**2, scale=mu * kv(nu, 1/sigma**2) / kv(nu + 1, 1/sigma**2))``
    """

    description = "Generalised inverse Gaussian"
    parameters = (
        MEAN,
        positive("sigma", "dispersion"),
        Parameter("nu", "identity", ORDERS, "shape: -1/2 is inverse Gaussian", -0.5),
    )
    limits = {("sigma", "high"): "GA"}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        precision = 1.0 / (sigma * sigma)
        return np.log(mu) - log_bessel_ratio(nu, 1.0, np.log(precision)), 1.0, LogBessel(nu, precision)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        mu = params.pop("mu")
        return mu * solved_for_shapes(self, {"mu": 1.0}, params, below, above)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        values = IG().estimate(y, weights)
        return {"mu": values["mu"], "sigma": values["sigma"] * np.sqrt(values["mu"])}


class LOGNO(LogLocationScale):
    """log y is normal with mean mu and standard deviation sigma.

    Mean: ``exp(mu + sigma**2 / 2)``
    SciPy: ``lognorm(sigma, scale=exp(mu))``
    """

    description = "Log-normal"
    parameters = (real("mu", "mean of log y"), positive("sigma", "sd of log y"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, sigma, Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), mean_sd(np.log(y), weights)))

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / sigma**2, "sigma": 2.0 / sigma**2}


class LOGNO2(LogLocationScale):
    """log y is normal with mean log mu and standard deviation sigma.

    Mean: ``mu * exp(sigma**2 / 2)``
    SciPy: ``lognorm(sigma, scale=mu)``
    """

    description = "Log-normal, by its median"
    parameters = (positive("mu", "median"), positive("sigma", "sd of log y"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu), sigma, Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(np.log(y), weights)
        return {"mu": np.exp(mean), "sigma": sd}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma * mu) ** 2, "sigma": 2.0 / sigma**2}


class GB2(LogLocationScale):
    """(y / mu)^sigma is the odds of a beta variable with shapes nu and tau.

    Mean: ``mu * G(nu + 1/sigma) * G(tau - 1/sigma) / (G(nu) * G(tau))`` if sigma tau > 1
    """

    description = "Generalised beta type 2"
    parameters = (
        positive("mu", "scale"),
        positive("sigma", "power"),
        positive("nu", "shape of the left tail", 1.0),
        positive("tau", "shape of the right tail", 1.0),
    )
    limits = {("nu", "high"): "GG", ("tau", "high"): "GG"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return np.log(mu), 1.0 / sigma, LogitBeta(nu, tau)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(np.log(y), weights)
        return {"mu": np.exp(mean), "sigma": np.pi / (sd * np.sqrt(3.0))}
