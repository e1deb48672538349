"""Poisson distributions whose mean is random: inverse Gaussian, or generalised inverse Gaussian."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ..core.base import Parameter
from ..core.composition import Reparameterised
from ..core.starts import count_start
from ..numerics.rows import by_row
from ..numerics.stepping import Steps, density_steps
from ..special.bessel import ORDERS, log_bessel, log_bessel_ratio
from ..types import Array, Columns, Pair, RowFunction
from .common import MEAN, positive
from .counts import DISPERSION, Counts, inverse_gaussian_guess, poisson_draws
from .positive import IG

_ORDER = Parameter("nu", "identity", ORDERS, "shape: -1/2 is PIG", -0.5)


def _sichel(y: Array, log_scale: Array, sigma: Array, nu: Array, log_total: Array = 0.0) -> Array:
    """The log-probability of SI. ``log_total`` is its term in sigma and nu alone, which is zero for PIG."""
    scale = np.exp(log_scale)
    log_root = 0.5 * np.log1p(2.0 * scale * sigma)
    root = np.exp(log_root)
    constant = (nu + 0.5) * log_root + 2.0 * scale / (1.0 + root) + log_total
    elementary = y * (log_scale - log_root) - special.gammaln(y + 1.0) - constant
    return elementary + log_bessel(y + nu, log_root - np.log(sigma))


def _sichel_steps(zero: Array, ratio: Array, scale: Array, sigma: Array, nu: Array) -> Steps:
    """From P(0) and P(1) / P(0), by the recurrence of the Bessel function. It is stable for nu of -1 or more."""

    def advance(y: float, mass: Array, state: Columns) -> None:
        # The ratio of successive probabilities, times y + 1.
        ratio = state["ratio"] = state["square"] / state["ratio"] + state["limit"] * (state["nu"] + y)
        mass *= ratio
        mass *= 1.0 / (y + 1.0)

    rate = scale / (1.0 + 2.0 * scale * sigma)
    return Steps(
        zero, zero * ratio, advance, {"ratio": ratio, "square": scale * rate, "limit": 2.0 * sigma * rate, "nu": nu}
    )


class PIG(Counts):
    """Poisson with mean mu G, where G is inverse Gaussian with mean 1 and variance sigma.

    Mean: ``mu``
    """

    description = "Poisson-inverse Gaussian"
    parameters = (MEAN, DISPERSION)
    limits = {("sigma", "low"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        return _sichel(y, np.log(mu), sigma, -0.5)

    def steps(self, mu: Array, sigma: Array) -> Steps:
        root = np.sqrt(1.0 + 2.0 * mu * sigma)
        return _sichel_steps(np.exp(-2.0 * mu / (1.0 + root)), mu / root, mu, sigma, np.full(mu.shape, -0.5))

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu * (1.0 + sigma * mu))}

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return inverse_gaussian_guess(*self.moments(mu, sigma), below, above)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, mu * (1.0 + sigma * mu)

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return poisson_draws(rng, IG().sample(rng, mu, np.sqrt(sigma / mu)))


class PIG2(Reparameterised):
    """PIG with dispersion 1 / (sqrt(mu^2 + sigma^2) - mu), which makes mu and sigma orthogonal.

    Mean: ``mu``
    """

    description = "Poisson-inverse Gaussian, orthogonal"
    parameters = (MEAN, positive("sigma", "precision"))
    base = PIG()
    limits = {("sigma", "high"): "PO"}

    def translate(self, mu: Array, sigma: Array) -> Columns:
        return {"mu": mu, "sigma": (np.hypot(mu, sigma) + mu) / (sigma * sigma)}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, dispersion = count_start(y, weights)
        return {"mu": mean, "sigma": np.sqrt(1.0 + 2.0 * mean * dispersion) / dispersion}


class SI(Counts):
    """Poisson with mean mu G, where the density of G is proportional to g^(nu - 1) exp(-(g + 1/g) / (2 sigma)).

    Mean: ``mu * kv(nu + 1, 1/sigma) / kv(nu, 1/sigma)``
    """

    description = "Sichel, original"
    parameters = (positive("mu", "scale"), positive("sigma", "dispersion"), _ORDER)
    limits = {("sigma", "low"): "PO", ("sigma", "high"): "NBI", ("nu", "low"): "PO", ("nu", "high"): "PO"}

    def _log_scale(self, mu: Array, sigma: Array, nu: Array) -> Array:
        return np.log(mu)

    def _constants(self, mu: Array, sigma: Array, nu: Array) -> Columns:
        log_total = log_bessel(nu, -np.log(sigma))
        return {"log_scale": self._log_scale(mu, sigma, nu), "sigma": sigma, "nu": nu, "log_total": log_total}

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return _sichel(y, **self._constants(mu, sigma, nu))

    def densities(self, params: Columns) -> RowFunction:
        return by_row(_sichel, self._constants(**params))

    def steps(self, mu: Array, sigma: Array, nu: Array) -> Steps:
        constants = self._constants(mu, sigma, nu)
        if nu.min() < -1.0:
            return density_steps(_sichel, 0.0, constants)
        zero, one = (_sichel(y, **constants) for y in (0.0, 1.0))
        return _sichel_steps(np.exp(zero), np.exp(one - zero), np.exp(constants["log_scale"]), sigma, nu)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        first, second = log_bessel_ratio(nu, 1.0, -np.log(sigma)), log_bessel_ratio(nu, 2.0, -np.log(sigma))
        mean = np.exp(self._log_scale(mu, sigma, nu) + first)
        return mean, mean * (1.0 + mean * np.expm1(second - 2.0 * first))


class SICHEL(SI):
    """SI, with G scaled to have mean 1.

    Mean: ``mu``
    """

    description = "Sichel"
    parameters = (MEAN, positive("sigma", "dispersion"), _ORDER)

    def _log_scale(self, mu: Array, sigma: Array, nu: Array) -> Array:
        return np.log(mu) - log_bessel_ratio(nu, 1.0, -np.log(sigma))
