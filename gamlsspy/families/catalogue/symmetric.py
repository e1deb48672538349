"""Symmetric families on the real line. Throughout, z = (y - mu) / sigma."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from ...autodiff import NUMERIC, NUMERIC_POSITIVE
from ..core.base import Parameter
from ..core.starts import mean_sd, resistant_start
from ..kernels import GeneralisedT, Logistic, Normal, NormalExponentialT, Student, Subbotin
from ..kernels.warped import LocationScale, Parts
from ..ranges import POSITIVE, Interval
from ..special.traceable import traced_tails
from ..types import Array, Columns, Pair
from .common import CENTRE, LOCATION, MEAN, SCALE, SD, positive, real, solved_for_shapes


class HeavyTailed(LocationScale):
    """A family for data with outliers, which must not set its start values."""

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), resistant_start(y, weights)))


class SolvedByShape(LocationScale):
    """A family whose quantiles are solved for. As mu and sigma only shift and scale, rows of one shape share that."""

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        mu, sigma = params.pop("mu"), params.pop("sigma")
        return mu + sigma * solved_for_shapes(self, {"mu": 0.0, "sigma": 1.0}, params, below, above)

    def traced_tails(self, y: Array, mu: Array, sigma: Array, **shapes: Array) -> Pair:
        """For tails that cannot be traced as they stand: only their shapes need be differenced."""

        def standard(values: Sequence[Array], zero: Array) -> Columns:
            return {"mu": zero, "sigma": zero + 1.0} | dict(zip(shapes, values))

        tails = traced_tails(
            lambda z, *values: self.log_tails_anywhere(z, **standard(values, np.zeros(z.shape))),
            lambda z, *values: self.log_density(z, **standard(values, 0.0)),
            *(NUMERIC if self.domains[name].low < 0 else NUMERIC_POSITIVE for name in shapes),
        )
        return tails((y - mu) / sigma, *shapes.values())


class NO(LocationScale):
    """f(y) = phi(z) / sigma.

    Mean: ``mu``
    SciPy: ``norm(mu, sigma)``
    """

    description = "Normal"
    parameters = (CENTRE, SD)

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, sigma, Normal()

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / sigma**2, "sigma": 2.0 / sigma**2}


class NO2(LocationScale):
    """Normal with variance sigma.

    Mean: ``mu``
    SciPy: ``norm(mu, sqrt(sigma))``
    """

    description = "Normal, by its variance"
    parameters = (CENTRE, positive("sigma", "variance"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, np.sqrt(sigma), Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean, "sigma": sd**2}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / sigma, "sigma": 0.5 / sigma**2}


class NOF(LocationScale):
    """Normal with variance sigma^2 abs(mu)^nu.

    Mean: ``mu``
    SciPy: ``norm(mu, sigma * abs(mu)**(nu/2))``
    """

    description = "Normal with a power variance function"
    parameters = (CENTRE, SCALE, real("nu", "power of the mean in the variance", 0.0))
    restarts = ({"nu": 2.0},)

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma * np.abs(mu) ** (0.5 * nu), Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean if abs(mean) > 0.01 * sd else 0.01 * sd, "sigma": sd}

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma**2 * np.abs(mu) ** nu) + 0.5 * (nu / mu) ** 2, "sigma": 2.0 / sigma**2}


class LQNO(LocationScale):
    """Normal with variance mu + sigma mu^2.

    Mean: ``mu``
    SciPy: ``norm(mu, sqrt(mu + sigma * mu**2))``
    """

    description = "Normal with a linear-quadratic variance function"
    parameters = (MEAN, positive("sigma", "dispersion"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, np.sqrt(mu * (1.0 + sigma * mu)), Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        mean = max(mean, 0.1 * sd)
        return {"mu": mean, "sigma": max(sd**2 - mean, 0.1 * mean) / mean**2}


class LO(LocationScale):
    """f(y) = exp(-z) / (sigma (1 + exp(-z))^2).

    Mean: ``mu``
    SciPy: ``logistic(mu, sigma)``
    """

    description = "Logistic"
    parameters = (CENTRE, SCALE)

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return mu, sigma, Logistic()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        return {"mu": mean, "sigma": sd * np.sqrt(3.0) / np.pi}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (3.0 * sigma**2), "sigma": (3.0 + np.pi**2) / (9.0 * sigma**2)}


def student_information(df: Array) -> tuple[Array, Array]:
    """The information about the location and the log scale of a t distribution with unit scale."""
    return (df + 1.0) / (df + 3.0), 2.0 * df / (df + 3.0)


def subbotin_information(power: Array) -> tuple[Array, Array]:
    """The same for a power exponential with unit variance; that about the location is infinite below power 1/2."""
    k = 1.0 / np.maximum(power, 0.75)
    return np.exp(special.gammaln(2.0 - k) + special.gammaln(3.0 * k) - 2.0 * special.gammaln(1.0 + k)), power


class TF(HeavyTailed):
    """f(y) = t(z; nu) / sigma.

    Mean: ``mu`` if nu > 1
    SciPy: ``t(nu, mu, sigma)``
    """

    description = "Student's t"
    parameters = (LOCATION, SCALE, positive("nu", "degrees of freedom", 10.0))
    limits = {("nu", "high"): "NO"}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, Student(nu)

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        location, scale = student_information(nu)
        return {"mu": location / sigma**2, "sigma": scale / sigma**2}


class TF2(HeavyTailed):
    """A t distribution on nu degrees of freedom, scaled to have standard deviation sigma.

    Mean: ``mu``
    SciPy: ``t(nu, mu, sigma * sqrt(1 - 2/nu))``
    """

    description = "Student's t, by its standard deviation"
    parameters = (CENTRE, SD, Parameter("nu", "logshiftto2", Interval(2.0), "degrees of freedom", 10.0))
    limits = {("nu", "high"): "NO"}

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma * np.sqrt((nu - 2.0) / nu), Student(nu)

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        location, scale = student_information(nu)
        return {"mu": location * nu / (nu - 2.0) / sigma**2, "sigma": scale / sigma**2}


class PE(LocationScale):
    """f(y) is proportional to exp(-abs(z / c)^nu), where c^2 = Gamma(1/nu) / Gamma(3/nu).

    Mean: ``mu``
    SciPy: ``gennorm(nu, mu, sigma * sqrt(G(1/nu) / G(3/nu)))``
    """

    description = "Power exponential"
    parameters = (CENTRE, SD, positive("nu", "power: 1 is Laplace, 2 is normal", 2.0))

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, Subbotin.standardised(nu)

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        location, scale = subbotin_information(nu)
        return {"mu": location / sigma**2, "sigma": scale / sigma**2}

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return nu


class PE2(LocationScale):
    """f(y) is proportional to exp(-abs(z)^nu).

    Mean: ``mu``
    SciPy: ``gennorm(nu, mu, sigma)``
    """

    description = "Power exponential type 2"
    parameters = (CENTRE, SCALE, positive("nu", "power: 1 is Laplace, 2 is normal", 2.0))

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, Subbotin(nu)

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        location, scale = subbotin_information(nu)
        return {"mu": location / (Subbotin(nu).absolute_moment(2) * sigma**2), "sigma": scale / sigma**2}

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return nu


class GT(HeavyTailed):
    """f(y) is proportional to (1 + abs(z)^tau / nu)^-(nu + 1/tau).

    Mean: ``mu`` if nu tau > 1
    """

    description = "Generalised t"
    parameters = (LOCATION, SCALE, positive("nu", "lightness of the tails", 5.0), positive("tau", "power", 2.0))
    limits = {("nu", "high"): "PE2"}

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, GeneralisedT(nu, tau)

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return tau


class NET(HeavyTailed):
    """Normal for abs(z) up to nu, exponential from there to tau, and proportional to abs(z)^(-nu tau) beyond.

    Mean: ``mu`` if nu tau > 2
    """

    description = "Normal-exponential-t"
    parameters = (
        LOCATION,
        SCALE,
        Parameter("nu", "identity", POSITIVE, "end of the normal part", fixed=1.5),
        Parameter("tau", "identity", POSITIVE, "end of the exponential part", fixed=2.0),
    )

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return mu, sigma, NormalExponentialT(nu, tau)

    def check(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> None:
        if np.any((tau < nu) | (nu * tau <= 1.0)):
            raise ValueError("tau of NET must be at least nu, and above 1 / nu.")
