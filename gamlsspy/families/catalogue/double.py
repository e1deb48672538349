"""Efron's double Poisson and double binomial families, whose normalising constants are summed."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from ...autodiff import NUMERIC_POSITIVE, Differenced, primitive
from ..core.base import Family, Parameter
from ..core.starts import count_start, mean_sd
from ..numerics import discrete
from ..numerics.counting import guess_from_moments
from ..numerics.rows import by_row
from ..ranges import COUNTS, UNIT
from ..special.smooth import LOG_SQRT_2PI, log_choose, stirling_error
from ..special.tables import tabulated
from ..types import Array, Columns, RowFunction
from .common import positive

#: With mu over these multiples of sigma and of 1 / sigma, a sum of DPO's terms is an integral known to 1e-14.
_LARGE, _WIDE = 5e4, 4.0


def _half_deviance(y: Array, mean: Array) -> Array:
    """y log(y / mean) - (y - mean), without cancellation near the mean."""
    gap = y - mean
    log_ratio = np.where(gap > -0.5 * mean, np.log1p(gap / mean), np.log(y / mean))
    return np.where(y == 0, mean, y * log_ratio - gap)


def log_poisson(y: Array, mu: Array, sigma: Array = 1.0) -> Array:
    """The log of the Poisson probability, with its deviance divided by sigma. It keeps its digits for large counts."""
    saturated = np.where(y == 0, 0.0, -0.5 * np.log(y) - LOG_SQRT_2PI - stirling_error(1.0 / y))
    return saturated - _half_deviance(y, mu) / sigma


def _binomial_term(y: Array, mu: Array, sigma: Array, bd: Array) -> Array:
    saturated = log_choose(bd, y) + special.xlogy(y, y) + special.xlogy(bd - y, bd - y) - special.xlogy(bd, bd)
    return saturated - (_half_deviance(y, bd * mu) + _half_deviance(bd - y, bd * (1.0 - mu))) / sigma


@tabulated
def _scaled_poisson_total(log_size: Array, log_sigma: Array) -> Array:
    """log of the total over sqrt(sigma), given log(mu / sigma). It tends to 0 as that grows."""
    mu = np.exp(log_size + log_sigma)
    terms = by_row(log_poisson, {"mu": mu, "sigma": np.exp(log_sigma)})
    return discrete.log_total(terms, np.floor(mu), 0.0, np.inf) - 0.5 * log_sigma


@primitive(NUMERIC_POSITIVE, NUMERIC_POSITIVE)
def _poisson_total(mu: Array, sigma: Array) -> Array:
    mu, sigma = np.broadcast_arrays(mu, sigma)
    usable = (mu > 0) & (mu < 1e12) & (sigma > 0) & (sigma < 1e12)
    # For large counts, Laplace's method gives the total to within the cube of sigma / mu, or of 1 / mu.
    total = np.where(usable, np.log1p((sigma - 1.0) / (12.0 * mu) * (1.0 + (25.0 * sigma - 1.0) / (24.0 * mu))), np.nan)
    rows = usable & (mu < _LARGE * np.maximum(sigma, 1.0) + _WIDE / sigma)
    total[rows] = _scaled_poisson_total(np.log(mu / sigma)[rows], np.log(sigma[rows]))
    return total + 0.5 * np.log(sigma)


@primitive(Differenced(lambda mu, _: mu * (1.0 - mu)), NUMERIC_POSITIVE, None)
def _binomial_total(mu: Array, sigma: Array, bd: Array) -> Array:
    mu, sigma, bd = np.broadcast_arrays(mu, sigma, bd)
    usable = (mu > 0) & (mu < 1) & (sigma > 0)
    terms = by_row(_binomial_term, {"mu": mu[usable], "sigma": sigma[usable], "bd": bd[usable]})
    total = np.full(mu.shape, np.nan)
    total[usable] = discrete.log_total(terms, np.floor((mu * bd)[usable]), 0.0, bd[usable])
    return total


class _Double(Family):
    """Probabilities that are terms over their total."""

    support = COUNTS

    @abstractmethod
    def _log_term(self, y: Array, *args: Any, **params: Any) -> Array: ...

    @abstractmethod
    def _log_total(self, *args: Any, **params: Any) -> Array: ...

    def log_density(self, y: Array, **params: Array) -> Array:
        return self._log_term(y, **params) - self._log_total(**params)

    def densities(self, params: Columns) -> RowFunction:
        terms, log_total = by_row(self._log_term, params), self._log_total(**params)
        return lambda y, rows: terms(y, rows) - log_total[rows, None]


class DPO(_Double):
    """P(y) is proportional to p(y; mu)^(1/sigma) p(y; y)^(1 - 1/sigma), where p is the Poisson probability.

    Mean: close to mu
    """

    description = "Double Poisson"
    parameters = (positive("mu", "mean, nearly"), positive("sigma", "variance over mean, nearly"))

    def _log_term(self, y: Array, mu: Array, sigma: Array) -> Array:
        return log_poisson(y, mu, sigma)

    def _log_total(self, mu: Array, sigma: Array) -> Array:
        return _poisson_total(mu, sigma)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return guess_from_moments(mu, mu * sigma, below, False)

    def ratio(self, y: float, mu: Array, sigma: Array) -> Array:
        saturated = y * np.log1p(1.0 / y) - 1.0
        return np.exp(saturated + (np.log(mu / (y + 1.0)) - saturated) / sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean = count_start(y, weights)[0]
        return {"mu": mean, "sigma": max(mean_sd(y, weights)[1] ** 2 / mean, 0.1)}


class DBI(_Double):
    """P(y) is proportional to p(y; mu)^(1/sigma) p(y; y / bd)^(1 - 1/sigma), where p is the binomial probability.

    Mean: close to bd mu
    """

    description = "Double binomial"
    parameters = (
        Parameter("mu", "logit", UNIT, "probability of success, nearly"),
        positive("sigma", "variance over that of BI, nearly", 1.0),
    )
    binomial = True

    def _log_term(self, y: Array, mu: Array, sigma: Array, bd: Array) -> Array:
        return _binomial_term(y, mu, sigma, bd)

    def _log_total(self, mu: Array, sigma: Array, bd: Array) -> Array:
        return _binomial_total(mu, sigma, bd)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, bd: Array) -> Array:
        return guess_from_moments(bd * mu, bd * mu * (1.0 - mu) * sigma, below, False)

    def ratio(self, y: float, mu: Array, sigma: Array, bd: Array) -> Array:
        return np.where(y < bd, np.exp(_binomial_term(y + 1.0, mu, sigma, bd) - _binomial_term(y, mu, sigma, bd)), 0.0)
