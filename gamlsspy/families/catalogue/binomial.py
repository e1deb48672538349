"""Successes out of ``bd`` trials, and the multinomial families."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import has_finite_log
from ..core.base import PARAMETER_NAMES, Family, Parameter
from ..core.starts import share
from ..ranges import COUNTS, PROBABILITY, UNIT, Interval
from ..special.smooth import log_choose, log_rising
from ..special.tails import beta_tails, from_smaller
from ..types import Array, Pair
from .common import positive


def _log_kernel(y: Array, mu: Array, bd: Array) -> Array:
    """log(mu^y (1 - mu)^(bd - y)); it and its derivatives stay finite where a probability of 0 or 1 is right."""
    successes, failures = y * np.log(mu), (bd - y) * np.log1p(-mu)
    if has_finite_log(mu) and has_finite_log(1.0 - mu):
        return successes + failures
    return np.where(y == 0, 0.0, successes) + np.where(y == bd, 0.0, failures)


class BI(Family):
    """P(y) = C(bd, y) mu^y (1 - mu)^(bd - y).

    Mean: ``bd * mu``
    SciPy: ``binom(bd, mu)``
    """

    description = "Binomial"
    parameters = (Parameter("mu", "logit", PROBABILITY, "probability of success"),)
    support = COUNTS
    binomial = True

    def log_density(self, y: Array, mu: Array, bd: Array) -> Array:
        return log_choose(bd, y) + _log_kernel(y, mu, bd)

    def information(self, mu: Array, bd: Array) -> dict[str, Array]:
        return {"mu": bd / (mu * (1.0 - mu))}

    def log_tails(self, y: Array, mu: Array, bd: Array) -> Pair:
        return beta_tails(y + 1.0, bd - y, special.logit(mu))[::-1]

    def ratio(self, y: float, mu: Array, bd: Array) -> Array:
        return (bd - y) * mu / ((y + 1.0) * (1.0 - mu))

    def moments(self, mu: Array, bd: Array) -> Pair:
        return bd * mu, bd * mu * (1.0 - mu)

    def sample(self, rng: np.random.Generator, mu: Array, bd: Array) -> Array:
        return rng.binomial(bd.astype(np.int64), mu)


class BB(Family):
    """Binomial, with a probability that is beta with shapes mu / sigma and (1 - mu) / sigma.

    Mean: ``bd * mu``
    SciPy: ``betabinom(bd, mu/sigma, (1 - mu)/sigma)``
    """

    description = "Beta binomial"
    parameters = (Parameter("mu", "logit", UNIT, "mean probability of success"), positive("sigma", "dispersion", 0.2))
    support = COUNTS
    binomial = True
    limits = {("sigma", "low"): "BI"}

    def log_density(self, y: Array, mu: Array, sigma: Array, bd: Array) -> Array:
        mixing = log_rising(y, sigma / mu) + log_rising(bd - y, sigma / (1.0 - mu)) - log_rising(bd, sigma)
        return log_choose(bd, y) + _log_kernel(y, mu, bd) + mixing

    def ratio(self, y: float, mu: Array, sigma: Array, bd: Array) -> Array:
        return (bd - y) * (mu + y * sigma) / ((y + 1.0) * (1.0 - mu + np.maximum(bd - y - 1.0, 0.0) * sigma))

    def moments(self, mu: Array, sigma: Array, bd: Array) -> Pair:
        return bd * mu, bd * mu * (1.0 - mu) * (1.0 + bd * sigma) / (1.0 + sigma)

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array, bd: Array) -> Array:
        return rng.binomial(bd.astype(np.int64), rng.beta(mu / sigma, (1.0 - mu) / sigma))


class _Multinomial(Family):
    """Categories 1 to K; each parameter is the odds of one category against the last."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        last = cls.categories
        cls.description = f"Multinomial with {last} categories"
        cls.support = Interval(1.0, float(last), closed_low=True, closed_high=True, integer=True)
        cls.parameters = tuple(positive(PARAMETER_NAMES[k - 1], f"odds of {k} against {last}") for k in range(1, last))

    def _odds(self, params: Mapping[str, Array]) -> list[tuple[int, Array]]:
        return list(enumerate([*(params[name] for name in self.parameter_names), 1.0], start=1))

    def log_density(self, y: Array, **params: Array) -> Array:
        chosen = sum(np.where(y == k, np.log(odds), 0.0) for k, odds in self._odds(params)[:-1])
        return chosen - np.log1p(sum(params.values()))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        last = share(y == self.categories, weights)
        return {name: share(y == k, weights) / last for k, name in enumerate(self.parameter_names, start=1)}

    def information(self, **params: Array) -> dict[str, Array]:
        total = 1.0 + sum(params.values())
        return {name: (total - odds) / (odds * total * total) for name, odds in params.items()}

    def log_tails(self, y: Array, **params: Array) -> Pair:
        below = sum(np.where(k <= y, odds, 0.0) for k, odds in self._odds(params))
        above = sum(np.where(k > y, odds, 0.0) for k, odds in self._odds(params))
        return from_smaller(np.log(below / (below + above)), np.log(above / (below + above)))

    def moments(self, **params: Array) -> Pair:
        total = 1.0 + sum(params.values())
        mean = sum(k * odds for k, odds in self._odds(params)) / total
        return mean, sum((k - mean) ** 2 * odds for k, odds in self._odds(params)) / total


class MN3(_Multinomial):
    """Categories 1, 2 and 3 have probabilities in the ratios mu : sigma : 1."""

    categories = 3


class MN4(_Multinomial):
    """Categories 1 to 4 have probabilities in the ratios mu : sigma : nu : 1."""

    categories = 4


class MN5(_Multinomial):
    """Categories 1 to 5 have probabilities in the ratios mu : sigma : nu : tau : 1."""

    categories = 5
