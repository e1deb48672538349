"""Skewed families on the real line. Throughout, z = (y - mu) / sigma."""

from collections.abc import Mapping

import numpy as np

from ..core.starts import extreme_value_start, mean_sd
from ..kernels import (
    ExGaussian,
    Gumbel,
    JohnsonSU,
    LogitBeta,
    Mirrored,
    SinhArcsinh,
    TwoTailedSinhArcsinh,
    Weibull,
)
from ..kernels.warped import LocationScale, Parts, with_moments
from ..types import Array
from .common import CENTRE, LOCATION, SCALE, SD, positive, real, solved_for_shapes
from .symmetric import HeavyTailed, SolvedByShape

#: The information about the log scale of a Gumbel distribution.
GUMBEL_SCALE_INFORMATION = (1.0 - np.euler_gamma) ** 2 + np.pi**2 / 6.0


class GU(LocationScale):
    """f(y) = exp(z - exp(z)) / sigma, which is skewed to the left.

    Mean: ``mu - euler_gamma * sigma``
    SciPy: ``gumbel_l(mu, sigma)``
    """

    description = "Gumbel"
    parameters = (real("mu", "mode"), SCALE)

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, sigma, Gumbel()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), extreme_value_start(y, weights)))

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / sigma**2, "sigma": GUMBEL_SCALE_INFORMATION / sigma**2}


class RG(GU):
    """f(y) = exp(-z - exp(-z)) / sigma, which is skewed to the right.

    Mean: ``mu + euler_gamma * sigma``
    SciPy: ``gumbel_r(mu, sigma)``
    """

    description = "Reverse Gumbel"

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, sigma, Mirrored(Gumbel())

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(-y, weights)
        return {"mu": -location, "sigma": scale}


class RGE(LocationScale):
    """P(Y > y) = exp(-(1 + nu z)^(1/nu)) for y above mu - sigma / nu.

    Mean: ``mu + sigma * (G(1 + nu) - 1) / nu``
    SciPy: ``weibull_min(1/nu, mu - sigma/nu, sigma/nu)``
    """

    description = "Reverse generalised extreme value"
    parameters = (LOCATION, SCALE, positive("nu", "shape"))
    limits = {("nu", "low"): "GU"}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, Weibull(nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(y, weights)
        return {"mu": location, "sigma": scale, "nu": 0.5 / max((location - np.min(y)) / scale, 2.0)}


class exGAUS(LocationScale):
    """The sum of a normal variable with mean mu and sd sigma, and an exponential one with mean nu.

    Mean: ``mu + nu``
    SciPy: ``exponnorm(nu/sigma, mu, sigma)``
    """

    description = "Ex-Gaussian"
    parameters = (
        real("mu", "mean of the normal part"),
        positive("sigma", "sd of the normal part"),
        positive("nu", "mean of the exponential part"),
    )
    limits = {("nu", "low"): "NO"}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, ExGaussian(sigma / nu)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        mu, sigma, nu = params["mu"], params["sigma"], params["nu"]
        return mu + sigma * solved_for_shapes(self, {"mu": 0.0, "sigma": 1.0}, {"nu": nu / sigma}, below, above)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean - 0.6 * sd, "sigma": 0.8 * sd, "nu": 0.6 * sd}


class EGB2(LocationScale):
    """f(y) = exp(nu z) / (sigma B(nu, tau) (1 + exp(z))^(nu + tau)).

    Mean: ``mu + sigma * (digamma(nu) - digamma(tau))``
    """

    description = "Exponential generalised beta type 2"
    parameters = (
        LOCATION,
        SCALE,
        positive("nu", "decay of the left tail", 1.0),
        positive("tau", "decay of the right tail", 1.0),
    )

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, LogitBeta(nu, tau)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean, "sigma": sd * np.sqrt(3.0) / np.pi}


class JSUo(HeavyTailed):
    """nu + tau arcsinh(z) is standard normal.

    Mean: ``mu - sigma * exp(0.5 / tau**2) * sinh(nu/tau)``
    SciPy: ``johnsonsu(nu, tau, mu, sigma)``
    """

    description = "Johnson's SU, original"
    parameters = (LOCATION, SCALE, real("nu", "skewness to the left", 0.0), positive("tau", "lightness of tails", 1.5))
    limits = {("tau", "high"): "NO"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, JohnsonSU(nu, tau)


class JSU(HeavyTailed):
    """JSUo with -nu for nu, shifted and scaled to have mean mu and standard deviation sigma.

    Mean: ``mu``
    """

    description = "Johnson's SU"
    parameters = (CENTRE, SD, real("nu", "skewness", 0.0), positive("tau", "lightness of the tails", 2.0))
    limits = {("tau", "high"): "NO"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return with_moments(mu, sigma, JohnsonSU(-nu, tau))


class SHASHo(LocationScale):
    """sinh(tau arcsinh(z) - nu) is standard normal."""

    description = "Sinh-arcsinh, original"
    parameters = (LOCATION, SCALE, real("nu", "skewness", 0.0), positive("tau", "lightness of the tails", 1.0))

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, SinhArcsinh(nu, tau)


class SHASHo2(SHASHo):
    """sinh(tau arcsinh(z / tau) - nu) is standard normal."""

    description = "Sinh-arcsinh, original, type 2"

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma * tau, SinhArcsinh(nu, tau)


class SHASH(SolvedByShape):
    """(exp(tau arcsinh(z)) - exp(-nu arcsinh(z))) / 2 is standard normal."""

    description = "Sinh-arcsinh"
    parameters = (
        real("mu", "median"),
        SCALE,
        positive("nu", "lightness of the left tail", 1.0),
        positive("tau", "lightness of the right tail", 1.0),
    )

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, TwoTailedSinhArcsinh(nu, tau)
