"""The Weibull distribution, in its three parameterisations."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ..core.starts import extreme_value_start
from ..kernels import Gumbel
from ..kernels.warped import LogLocationScale, Parts
from ..types import Array
from .common import MEAN, positive
from .skewed import GUMBEL_SCALE_INFORMATION


class WEI(LogLocationScale):
    """P(Y > y) = exp(-(y / mu)^sigma).

    Mean: ``mu * G(1 + 1/sigma)``
    SciPy: ``weibull_min(sigma, scale=mu)``
    """

    description = "Weibull"
    parameters = (positive("mu", "scale"), positive("sigma", "shape"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu), 1.0 / sigma, Gumbel()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(np.log(y), weights)
        return {"mu": np.exp(location), "sigma": 1.0 / scale}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": (sigma / mu) ** 2, "sigma": GUMBEL_SCALE_INFORMATION / sigma**2}


def _weibull_shape_information(offset: Array, sigma: Array) -> Array:
    """The information about the shape when its score has ``offset`` taken from the log of the hazard."""
    return ((1.0 - np.euler_gamma - offset) ** 2 + np.pi**2 / 6.0) / sigma**2


class WEI2(LogLocationScale):
    """P(Y > y) = exp(-mu y^sigma).

    Mean: ``mu**(-1/sigma) * G(1 + 1/sigma)``
    SciPy: ``weibull_min(sigma, scale=mu**(-1/sigma))``
    """

    description = "Weibull, proportional hazards"
    parameters = (positive("mu", "multiplier of the hazard"), positive("sigma", "shape"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return -np.log(mu) / sigma, 1.0 / sigma, Gumbel()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(np.log(y), weights)
        scale = max(scale, abs(location) / 200.0)
        return {"mu": np.exp(-location / scale), "sigma": 1.0 / scale}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / mu**2, "sigma": _weibull_shape_information(np.log(mu), sigma)}


class WEI3(LogLocationScale):
    """P(Y > y) = exp(-(y Gamma(1 + 1/sigma) / mu)^sigma).

    Mean: ``mu``
    SciPy: ``weibull_min(sigma, scale=mu / G(1 + 1/sigma))``
    """

    description = "Weibull, by its mean"
    parameters = (MEAN, positive("sigma", "shape"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu) - special.gammaln(1.0 + 1.0 / sigma), 1.0 / sigma, Gumbel()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        location, scale = extreme_value_start(np.log(y), weights)
        return {"mu": np.exp(location + special.gammaln(1.0 + scale)), "sigma": 1.0 / scale}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": (sigma / mu) ** 2, "sigma": _weibull_shape_information(special.digamma(1.0 + 1.0 / sigma), sigma)}
