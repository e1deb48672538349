"""A continuous distribution whose normal score is known to be N(centre, spread^2), as a Gaussian copula makes it."""

from typing import Any

import numpy as np
from scipy import special

from .core.probability import between
from .distribution import Distribution
from .types import Array


@np.errstate(all="ignore")
def at_score(distribution: Distribution, z: Array) -> Array:
    """The response whose normal score is z. Each tail is inverted from its own side."""
    tail = np.maximum(special.ndtr(-np.abs(z)), np.finfo(float).tiny)
    return np.fmin(distribution.ppf(np.where(z <= 0, tail, np.nan)), distribution.isf(np.where(z > 0, tail, np.nan)))


class ConditionalDistribution(Distribution):
    """The response has the cdf Phi((z - `centre`) / `spread`), where z is its normal score under `base`.

    `params` are those of `base`.
    """

    def __init__(self, base: Distribution, centre: Array, spread: Array) -> None:
        self.family, self.params, self.base, self.centre, self.spread = base.family, base.params, base, centre, spread

    def take(self, rows: Any) -> "ConditionalDistribution":
        return ConditionalDistribution(self.base.take(rows), self.centre[rows], self.spread[rows])

    def zscore(self, y: Any, u: Any = 0.5) -> Array:
        return (self.base.zscore(y) - self.centre) / self.spread

    @np.errstate(all="ignore")
    def logpdf(self, y: Any) -> Array:
        z = self.base.zscore(y)
        change = (z**2 - ((z - self.centre) / self.spread) ** 2) / 2 - np.log(self.spread)
        return np.where(np.isinf(z), -np.inf, self.base.logpdf(y) + change)

    def pdf(self, y: Any) -> Array:
        return np.exp(self.logpdf(y))

    def logcdf(self, y: Any) -> Array:
        return special.log_ndtr(self.zscore(y))

    def cdf(self, y: Any) -> Array:
        return special.ndtr(self.zscore(y))

    def logsf(self, y: Any) -> Array:
        return special.log_ndtr(-self.zscore(y))

    def sf(self, y: Any) -> Array:
        return special.ndtr(-self.zscore(y))

    @np.errstate(all="ignore")
    def log_between(self, start: Any, end: Any) -> Array:
        return between((self.logcdf(start), self.logsf(start)), (self.logcdf(end), self.logsf(end)))[0]

    def hazard(self, y: Any) -> Array:
        return np.exp(self.logpdf(y) - self.logsf(y))

    def _at(self, z: Array) -> Array:
        return at_score(self.base, self.centre + self.spread * z)

    def ppf(self, q: Any) -> Array:
        return np.where(np.isin(q, (0, 1)), self.base.ppf(q), self._at(special.ndtri(q)))

    def isf(self, q: Any) -> Array:
        return np.where(np.isin(q, (0, 1)), self.base.isf(q), self._at(-special.ndtri(q)))

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None) -> Array:
        noise = Distribution("NO", {"mu": np.zeros(self.centre.shape), "sigma": 1.0})
        return self._at(noise.rvs(size, rng, random_state=random_state))

    def mean(self) -> Array:
        median = self.median()
        return median + self.expect(lambda y: y - median)

    def var(self) -> Array:
        mean = self.mean()
        return self.expect(lambda y: (y - mean) ** 2)

    def expected_shortfall(self, level: Any, tail: str = "upper") -> Array:
        if tail not in ("upper", "lower"):
            raise ValueError(f"tail must be 'upper' or 'lower', not {tail!r}.")
        edge, level = self.ppf(level), np.asarray(level, dtype=float)
        return (
            self.expect(lambda y: y, lb=edge) / (1 - level)
            if tail == "upper"
            else self.expect(lambda y: y, ub=edge) / level
        )

    def crps(self, y: Any) -> Array:
        """E|Y - y| - E|Y - Y'| / 2, of which the second is the mean of (Y - y)(2 F(Y) - 1)."""
        y = np.asarray(y, dtype=float)
        below = self.expect(lambda t: (y - t) * self.cdf(t), ub=y)
        return 2 * (below + self.expect(lambda t: (t - y) * self.sf(t), lb=y))
