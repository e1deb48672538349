"""The Poisson and negative binomial groups, and the generalised Poisson."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import NUMERIC_POSITIVE, is_traced
from ..core.base import Family, Parameter
from ..core.composition import Reparameterised
from ..core.starts import count_start
from ..numerics.counting import guess_from_moments
from ..numerics.stepping import Steps
from ..ranges import COUNTS, UNIT
from ..special.smooth import LOG_SQRT_2PI, expm1_remainder, log_rising, stirling_error
from ..special.tails import beta_tails, from_tail, gamma_tails
from ..special.traceable import traced_tails
from ..types import Array, Columns, Pair
from .common import MEAN, positive
from .positive import IG

DISPERSION = positive("sigma", "dispersion: the variance is mu + sigma mu^2")
#: A better start for a quantile repays its cost above this mean, and is sought for tails above this probability.
_LARGE_MEAN, _ROUGH = 30.0, 1e-15


def poisson_draws(rng: np.random.Generator, mean: Array) -> Array:
    """Poisson draws; past 1e15, where counts are no longer exact, normal ones."""
    huge = ~(mean <= 1e15)
    draws = rng.poisson(np.where(huge, 0.0, mean)).astype(float)
    draws[huge] = np.round(rng.normal(mean[huge], np.sqrt(mean[huge])))
    return draws


def inverse_gaussian_guess(mean: Array, variance: Array, below: Array, above: Array) -> Array:
    """A rough quantile of counts that, when large, are nearly inverse Gaussian."""
    guess = guess_from_moments(mean, variance, below, False)
    if (rows := (mean > _LARGE_MEAN) & (np.minimum(below, above) > _ROUGH)).any():
        # Rounding lets rows share a solution. The search corrects what it loses.
        spread = np.exp(np.round(0.5 * np.log(variance / mean**2)[rows], 2))
        guess[rows] = mean[rows] * IG().quantile(below[rows], above[rows], np.ones(spread.size), spread)
    return guess


def _linear_steps(zero: Array, rate: Array, limit: Array) -> Steps:
    """From P(0), for a family in which P(y + 1) / P(y) is (rate + limit y) / (y + 1)."""

    def advance(y: float, mass: Array, state: Columns) -> None:
        ratio = state["gap"] * (1.0 / (y + 1.0))
        ratio += state["limit"]
        mass *= ratio

    return Steps(zero, zero * rate, advance, {"gap": rate - limit, "limit": limit})


class Counts(Family):
    """A family of counts whose mu is about the mean, and whose sigma, if any, is the dispersion of NBI."""

    support = COUNTS

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(self.parameter_names, count_start(y, weights)))


class _ScaledPoisson(Counts):
    """Poisson with mean mu G, where the distribution of G depends only on the other parameters, which are positive."""

    def _traced_tails(self, y: Array, mu: Array, *shapes: Array) -> Pair:
        """The tails as a step of a graph. The slope of P(Y > y) in log mu is (y + 1) P(y + 1), whatever G is."""

        def tails(log_mu: Array, y: Array, *shapes: Array) -> Pair:
            return self.log_tails_anywhere(y, **dict(zip(self.parameter_names, (np.exp(log_mu), *shapes))))[::-1]

        def log_slope(log_mu: Array, y: Array, *shapes: Array) -> Array:
            return np.log1p(y) + self.log_density(y + 1.0, np.exp(log_mu), *shapes)

        return traced_tails(tails, log_slope, None, *[NUMERIC_POSITIVE] * len(shapes))(np.log(mu), y, *shapes)[::-1]


class PO(_ScaledPoisson):
    """P(y) = exp(-mu) mu^y / y!.

    Mean: ``mu``
    SciPy: ``poisson(mu)``
    """

    description = "Poisson"
    parameters = (MEAN,)

    def log_density(self, y: Array, mu: Array) -> Array:
        return y * np.log(mu) - mu - special.gammaln(y + 1.0)

    def information(self, mu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / mu}

    def log_tails(self, y: Array, mu: Array) -> Pair:
        return self._traced_tails(y, mu) if is_traced(y, mu) else gamma_tails(y + 1.0, mu)[::-1]

    def steps(self, mu: Array) -> Steps:
        return _linear_steps(np.exp(-mu), mu, 0.0 * mu)

    def moments(self, mu: Array) -> Pair:
        return mu, mu

    def sample(self, rng: np.random.Generator, mu: Array) -> Array:
        return poisson_draws(rng, mu)


class GEOM(Counts):
    """P(y) = mu^y / (1 + mu)^(y + 1).

    Mean: ``mu``
    SciPy: ``geom(1 / (1 + mu), loc=-1)``
    """

    description = "Geometric"
    parameters = (MEAN,)

    def log_density(self, y: Array, mu: Array) -> Array:
        return -y * np.log1p(1.0 / mu) - np.log1p(mu)

    def information(self, mu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu * (1.0 + mu))}

    def log_tails(self, y: Array, mu: Array) -> Pair:
        return from_tail(-(y + 1.0) * np.log1p(1.0 / mu), False)

    def ratio(self, y: float, mu: Array) -> Array:
        return mu / (1.0 + mu)

    def moments(self, mu: Array) -> Pair:
        return mu, mu * (1.0 + mu)


class GEOMo(Reparameterised):
    """P(y) = mu (1 - mu)^y.

    Mean: ``(1 - mu) / mu``
    SciPy: ``geom(mu, loc=-1)``
    """

    description = "Geometric, original"
    parameters = (Parameter("mu", "logit", UNIT, "probability of zero"),)
    base = GEOM()

    def translate(self, mu: Array) -> Columns:
        return {"mu": (1.0 - mu) / mu}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return {"mu": 1.0 / (1.0 + count_start(y, weights)[0])}

    def information(self, mu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu**2 * (1.0 - mu))}


class NBI(_ScaledPoisson):
    """Poisson with mean mu G, where G is gamma with mean 1 and variance sigma.

    Mean: ``mu``
    SciPy: ``nbinom(1/sigma, 1 / (1 + sigma * mu))``
    """

    description = "Negative binomial type I"
    parameters = (MEAN, DISPERSION)
    limits = {("sigma", "low"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        coefficient = log_rising(y, sigma) - special.gammaln(y + 1.0)
        return coefficient + y * np.log(mu) - (y + 1.0 / sigma) * np.log1p(sigma * mu)

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu * (1.0 + sigma * mu))}

    def log_tails(self, y: Array, mu: Array, sigma: Array) -> Pair:
        if is_traced(y, mu, sigma):
            return self._traced_tails(y, mu, sigma)
        return beta_tails(y + 1.0, 1.0 / sigma, np.log(sigma * mu))[::-1]

    def steps(self, mu: Array, sigma: Array) -> Steps:
        rate = mu / (1.0 + sigma * mu)
        return _linear_steps(np.exp(-np.log1p(sigma * mu) / sigma), rate, sigma * rate)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, mu * (1.0 + sigma * mu)

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array) -> Array:
        return poisson_draws(rng, rng.gamma(1.0 / sigma, sigma * mu))


class NBII(Reparameterised):
    """Negative binomial with variance mu + sigma mu.

    Mean: ``mu``
    SciPy: ``nbinom(mu/sigma, 1 / (1 + sigma))``
    """

    description = "Negative binomial type II"
    parameters = (MEAN, positive("sigma", "dispersion"))
    base = NBI()
    limits = {("sigma", "low"): "PO"}

    def translate(self, mu: Array, sigma: Array) -> Columns:
        return {"mu": mu, "sigma": sigma / mu}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, dispersion = count_start(y, weights)
        return {"mu": mean, "sigma": mean * dispersion}


class NBF(Reparameterised):
    """Negative binomial with variance mu + sigma mu^nu.

    Mean: ``mu``
    SciPy: ``nbinom(mu**(2 - nu) / sigma, 1 / (1 + sigma * mu**(nu - 1)))``
    """

    description = "Negative binomial with a power variance function"
    parameters = (MEAN, positive("sigma", "dispersion"), positive("nu", "power of the mean in the variance", 2.0))
    base = NBI()
    limits = {("sigma", "low"): "PO"}

    def translate(self, mu: Array, sigma: Array, nu: Array) -> Columns:
        return {"mu": mu, "sigma": np.exp(np.log(sigma) + (nu - 2.0) * np.log(mu))}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self.base.estimate(y, weights)


class GPO(Counts):
    """P(y) = m^y (1 + sigma y)^(y - 1) exp(-m (1 + sigma y)) / y!, where m = mu / (1 + sigma mu).

    Mean: ``mu``
    """

    description = "Generalised Poisson"
    parameters = (MEAN, positive("sigma", "dispersion: the variance is mu (1 + sigma mu)^2"))
    limits = {("sigma", "low"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        # A Poisson probability at the rate m (1 + sigma y), written so that nothing large cancels at a large y.
        excess = (mu / y - 1.0) / (1.0 + sigma * mu)
        direct = np.log(mu / y) + np.log1p(sigma * y) - np.log1p(sigma * mu)
        log_ratio = np.where(excess > -0.5, np.log1p(excess), direct)
        saturated = -0.5 * np.log(y) - LOG_SQRT_2PI - stirling_error(1.0 / y)
        value = saturated - y * log_ratio * log_ratio * expm1_remainder(log_ratio) - np.log1p(sigma * y)
        return np.where(y == 0, -mu / (1.0 + sigma * mu), value)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, dispersion = count_start(y, weights)
        return {"mu": mean, "sigma": (np.sqrt(1.0 + dispersion * mean) - 1.0) / mean}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (mu * (1.0 + sigma * mu) ** 2)}

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return inverse_gaussian_guess(*self.moments(mu, sigma), below, above)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, mu * (1.0 + sigma * mu) ** 2
