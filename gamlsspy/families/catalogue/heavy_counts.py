"""Counts with long tails: the beta negative binomial group, the discrete Burr, and the logarithmic and Zipf laws."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import NUMERIC_POSITIVE, primitive
from ..core.base import Family, Parameter
from ..core.composition import Reparameterised
from ..core.starts import count_start, mean_sd, weighted_mean
from ..ranges import POSITIVE_COUNTS, UNIT
from ..special.smooth import log1m_exp, log_beta, log_beta_ratio, softplus
from ..special.tails import from_tail
from ..types import Array, Columns, Pair
from .common import MEAN, positive
from .counts import Counts, poisson_draws


class BNB(Counts):
    """P(y) = Gamma(y + k) B(y + n, m + k) / (y! Gamma(k) B(n, m)); k = 1/nu, n = mu nu / sigma and m = 1 + 1/sigma.

    Mean: ``mu``
    """

    description = "Beta negative binomial"
    parameters = (MEAN, positive("sigma", "heaviness of the tail", 0.2), positive("nu", "dispersion"))
    limits = {("sigma", "low"): "NBI"}

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        k, n, m = 1.0 / nu, mu * nu / sigma, 1.0 + 1.0 / sigma
        coefficient = np.where(y == 0, 0.0, -np.log(y) - log_beta(k, y))
        return coefficient + log_beta_ratio(n, y, m + k) + log_beta_ratio(m, k, n)

    def ratio(self, y: float, mu: Array, sigma: Array, nu: Array) -> Array:
        k, n = 1.0 / nu, mu * nu / sigma
        return (y + k) / (y + 1.0) * (y + n) / (y + n + k + 1.0 + 1.0 / sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, dispersion = count_start(y, weights)
        # Exchanging k and n leaves the distribution as it is, so a fit must start off the line k = n.
        return {"mu": mean, "nu": max(0.5 * dispersion, 2.0 * np.sqrt(0.2 / mean))}

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        return mu, np.where(sigma < 1.0, mu * (1.0 + mu * nu) * (1.0 + sigma / nu) / (1.0 - sigma), np.inf)

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array, nu: Array) -> Array:
        odds = rng.standard_gamma(mu * nu / sigma) / rng.standard_gamma(1.0 + 1.0 / sigma)
        return poisson_draws(rng, odds * rng.standard_gamma(1.0 / nu))


class WARING(Counts):
    """P(y) = B(y + mu/sigma, 2 + 1/sigma) / B(mu/sigma, 1 + 1/sigma), which is BNB with nu = 1.

    Mean: ``mu``
    SciPy: ``betanbinom(1, 1 + 1/sigma, mu/sigma)``
    """

    description = "Waring"
    parameters = (MEAN, positive("sigma", "heaviness of the tail", 0.3))
    limits = {("sigma", "low"): "GEOM"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        return log_beta_ratio(mu / sigma, y, 2.0 + 1.0 / sigma) - np.log1p(mu / (1.0 + sigma))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": count_start(y, weights)[0]}

    def log_tails(self, y: Array, mu: Array, sigma: Array) -> Pair:
        return from_tail(log_beta_ratio(mu / sigma, y + 1.0, 1.0 + 1.0 / sigma), False)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return BNB().moments(mu, sigma, 1.0)


class YULE(Reparameterised):
    """P(y) = (1 + 1/mu) B(y + 1, 2 + 1/mu), which is WARING with sigma = mu.

    Mean: ``mu``
    SciPy: ``yulesimon(1 + 1/mu, loc=-1)``
    """

    description = "Yule"
    parameters = (MEAN,)
    base = WARING()

    def translate(self, mu: Array) -> Columns:
        return {"mu": mu, "sigma": mu}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": min(count_start(y, weights)[0], 10.0)}


class DBURR12(Counts):
    """P(Y >= y) = (1 + (y / mu)^sigma)^-nu.

    Mean: finite if sigma nu > 1
    """

    description = "Discrete Burr XII"
    parameters = (positive("mu", "scale"), positive("sigma", "power"), positive("nu", "lightness of the tail", 1.0))

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        # The step in the cumulative hazard is formed directly, as the difference cancels for large y.
        log_odds, rise = sigma * (np.log(y) - np.log(mu)), sigma * np.log1p(1.0 / y)
        step = softplus(special.log_expit(log_odds) + rise + log1m_exp(-rise))
        first = log1m_exp(-nu * softplus(-sigma * np.log(mu)))
        return np.where(y == 0, first, log1m_exp(-nu * step) - nu * softplus(log_odds))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(np.log(y + 0.5), weights)
        return {"mu": np.exp(mean), "sigma": np.pi / (np.sqrt(3.0) * sd)}

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        log_odds = sigma * (np.log1p(y) - np.log(mu))
        lower, upper = from_tail(-nu * softplus(log_odds), False)
        return np.where(log_odds < -600.0, np.log(nu) + log_odds, lower), upper

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return mu * np.expm1(-np.log(above) / nu) ** (1.0 / sigma)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        mean, variance = super().moments(mu=mu, sigma=sigma, nu=nu)
        return np.where(sigma * nu > 1.0, mean, np.inf), np.where(sigma * nu > 2.0, variance, np.inf)


class LG(Family):
    """P(y) = -mu^y / (y log(1 - mu)).

    Mean: ``-mu / ((1 - mu) * log(1 - mu))``
    SciPy: ``logser(mu)``
    """

    description = "Logarithmic"
    parameters = (Parameter("mu", "logit", UNIT, "shape"),)
    support = POSITIVE_COUNTS

    def log_density(self, y: Array, mu: Array) -> Array:
        return y * np.log(mu) - np.log(y) - np.log(-np.log1p(-mu))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean = max(weighted_mean(y, weights), 1.01)
        return {"mu": 1.0 - 1.0 / (mean * (1.0 + np.log(mean)))}

    def moments(self, mu: Array) -> Pair:
        mean = -mu / ((1.0 - mu) * np.log1p(-mu))
        return mean, mean * (1.0 / (1.0 - mu) - mean)


@primitive(NUMERIC_POSITIVE)
def _log_zeta(mu: Array) -> Array:
    """log zeta(1 + mu)."""
    return np.log1p(special.zetac(1.0 + mu))


class ZIPF(Family):
    """P(y) = y^-(mu + 1) / zeta(mu + 1).

    Mean: ``zeta(mu) / zeta(mu + 1)`` if mu > 1
    SciPy: ``zipf(mu + 1)``
    """

    description = "Zipf"
    parameters = (positive("mu", "tail index"),)
    support = POSITIVE_COUNTS

    def log_density(self, y: Array, mu: Array) -> Array:
        return -(mu + 1.0) * np.log(y) - _log_zeta(mu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": 1.0 / weighted_mean(np.log(2.0 * y), weights)}

    def log_tails(self, y: Array, mu: Array) -> Pair:
        rest = special.zeta(mu + 1.0, y + 1.0)
        return from_tail(np.where(rest > 1e-280, np.log(rest), np.nan) - _log_zeta(mu), False)

    def moments(self, mu: Array) -> Pair:
        mean = np.where(mu > 1.0, special.zeta(mu) / special.zeta(mu + 1.0), np.inf)
        return mean, np.where(mu > 2.0, special.zeta(mu - 1.0) / special.zeta(mu + 1.0) - mean * mean, np.inf)
