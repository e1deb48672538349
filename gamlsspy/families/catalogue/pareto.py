"""The Pareto families."""

from collections.abc import Mapping

import numpy as np

from ..core.base import Parameter
from ..core.starts import weighted_mean
from ..kernels import LogExponential, LogLomax
from ..kernels.warped import LogLocationScale, Parts
from ..ranges import POSITIVE, Interval
from ..types import Array
from .common import positive


class PARETO(LogLocationScale):
    """P(Y > y) = y^-mu for y above 1.

    Mean: ``mu / (mu - 1)`` if mu > 1
    SciPy: ``pareto(mu)``
    """

    description = "Pareto, above 1"
    parameters = (positive("mu", "tail index"),)
    support = Interval(1.0)

    def parts(self, mu: Array) -> Parts:
        return 0.0, 1.0, LogExponential(mu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": 1.0 / weighted_mean(np.log(y), weights)}

    def information(self, mu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / mu**2}


class PARETO1(PARETO):
    """P(Y > y) = (1 + y)^-mu.

    Mean: ``1 / (mu - 1)`` if mu > 1
    SciPy: ``lomax(mu)``
    """

    description = "Pareto, above 0"
    support = POSITIVE

    def parts(self, mu: Array) -> Parts:
        return 0.0, 1.0, LogLomax(mu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": 1.0 / weighted_mean(np.log1p(y), weights)}


class PARETO1o(LogLocationScale):
    """P(Y > y) = (mu / y)^sigma for y at or above mu, which a fit holds at the least response.

    Mean: ``mu * sigma / (sigma - 1)`` if sigma > 1
    SciPy: ``pareto(sigma, scale=mu)``
    """

    description = "Pareto type 1, original"
    parameters = (Parameter("mu", "log", POSITIVE, "lower bound", fixed=1.0), positive("sigma", "tail index"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu), 1.0, LogExponential(sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        # Just under the least value, so that rounding in the link cannot leave that row outside.
        least = float(np.min(y)) * (1.0 - 1e-13)
        return {"mu": least, "sigma": 1.0 / weighted_mean(np.log(y / least), weights)}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"sigma": 1.0 / sigma**2}


class PARETO2(LogLocationScale):
    """P(Y > y) = (1 + y / mu)^(-1/sigma).

    Mean: ``mu * sigma / (1 - sigma)`` if sigma < 1
    SciPy: ``lomax(1/sigma, scale=mu)``
    """

    description = "Pareto type 2"
    parameters = (positive("mu", "scale"), positive("sigma", "reciprocal of the tail index", 0.5))
    limits = {("sigma", "low"): "EXP"}

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu), 1.0, LogLomax(1.0 / sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        # At a tail index of 2, the mean of log(y / mu) is -1.
        return {"mu": np.exp(weighted_mean(np.log(y), weights) + 1.0)}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu**2 * (1.0 + 2.0 * sigma)), "sigma": 1.0 / sigma**2}


class PARETO2o(PARETO2):
    """P(Y > y) = (1 + y / mu)^-sigma.

    Mean: ``mu / (sigma - 1)`` if sigma > 1
    SciPy: ``lomax(sigma, scale=mu)``
    """

    description = "Pareto type 2, original"
    parameters = (positive("mu", "scale"), positive("sigma", "tail index", 2.0))
    limits = {("sigma", "high"): "EXP"}

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return np.log(mu), 1.0, LogLomax(sigma)

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": sigma / (mu**2 * (sigma + 2.0)), "sigma": 1.0 / sigma**2}


class GP(PARETO2o):
    """The same distribution as PARETO2o.

    Mean: ``mu / (sigma - 1)`` if sigma > 1
    SciPy: ``genpareto(1/sigma, scale=mu/sigma)``
    """

    description = "Generalised Pareto"
