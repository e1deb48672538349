"""Poisson distributions whose mean is random: inverse Gaussian, generalised inverse Gaussian or shifted gamma."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import is_traced
from ..base import Parameter
from ..composition import Reparameterised
from ..numerics import discrete
from ..numerics.gamma_moment import log_gamma_moment
from ..numerics.quadrature import log_integral
from ..numerics.rows import by_row, take
from ..ranges import UNIT
from ..special.bessel import ORDERS, log_bessel, log_bessel_ratio
from ..special.tails import from_smaller, from_tail, gamma_log_quantile, gamma_tails, log_gamma_front
from ..starts import count_start
from ..types import Array, Columns, Pair
from .common import MEAN, positive
from .counts import DISPERSION, NBI, PO, Counts, inverse_gaussian_guess, poisson_draws
from .positive import IG

_ORDER = Parameter("nu", "identity", ORDERS, "shape: -1/2 is PIG", -0.5)
#: Above this count, an integral for the tails of DEL takes fewer terms than the sum.
_LARGE_COUNT = 60


def _sichel(y: Array, log_scale: Array, sigma: Array, nu: Array) -> Array:
    """The log-probability of SI, short of the term in sigma and nu alone."""
    scale = np.exp(log_scale)
    log_root = 0.5 * np.log1p(2.0 * scale * sigma)
    root = np.exp(log_root)
    elementary = y * log_scale - special.gammaln(y + 1.0) - (y + nu + 0.5) * log_root - 2.0 * scale / (1.0 + root)
    return elementary + log_bessel(y + nu, log_root - np.log(sigma))


class PIG(Counts):
    """Poisson with mean mu G, where G is inverse Gaussian with mean 1 and variance sigma.

    Mean: ``mu``
    """

    description = "Poisson-inverse Gaussian"
    parameters = (MEAN, DISPERSION)
    limits = {("sigma", "low"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        return _sichel(y, np.log(mu), sigma, -0.5)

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

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return _sichel(y, self._log_scale(mu, sigma, nu), sigma, nu) - log_bessel(nu, -np.log(sigma))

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


def _delaporte_sum(**params: Array) -> Pair:
    """The log tails at ``y`` of a Poisson count with this ``rate`` plus an NBI count, summed over the first."""

    def convolve(side: int, rows: Array) -> Array:
        def term(j: Array, y: Array, rate: Array, mu: Array, sigma: Array) -> Array:
            return PO().log_density(j, rate) + NBI().log_tails(y - j, mu, sigma)[side]

        some = take(params, rows)
        terms = by_row(term, some)
        return discrete.log_total(terms, discrete.find_mode(terms, some["rate"], 0.0, some["y"]), 0.0, some["y"])

    lower, upper = convolve(0, slice(None)), np.full(params["y"].shape, np.nan)
    if (rows := lower > -0.01).any():
        upper[rows] = np.logaddexp(convolve(1, rows), PO().log_tails(params["y"][rows], params["rate"][rows])[1])
    return from_smaller(lower, upper)


def _delaporte_integral(y: Array, rate: Array, mu: Array, sigma: Array) -> Pair:
    """The same as an integral, for an NBI count that is not much narrower than the Poisson one.

    The count is at most y if event y + 1 of a Poisson process comes after the time rate + mu G. The integral is
    over the log of that event's time less the rate.
    """
    shape = y + 1.0
    start = np.maximum(shape - rate, np.sqrt(shape))

    def log_tail(side: int, rows: Array) -> Array:
        def part(unit: Array, length: Array) -> Array:
            def integrand(v: Array, some: Array) -> Array:
                at = rows[some, None]
                log_wait = np.log(start[at]) + unit[some, None] * np.sinh(v)
                log_ratio = np.log1p((rate[at] - shape[at] + np.exp(log_wait)) / shape[at])
                density = log_gamma_front(shape[at], log_ratio) - log_ratio + log_wait + np.log(np.cosh(v))
                log_x = log_wait - np.log(mu[at] * sigma[at])
                return density + gamma_tails(1.0 / sigma[at], np.exp(log_x), log_x)[side]

            return log_integral(integrand, length, 1e-14 * np.sqrt(shape[rows]), np.zeros(rows.size, dtype=bool))

        unit = 5.0 * np.sqrt(shape[rows]) / start[rows]
        both = np.logaddexp(*(part(sign * unit, np.arcsinh(100.0 / unit)) for sign in (-1.0, 1.0)))
        return both + np.log(unit / shape[rows])

    is_lower, tail = y < rate + mu, np.empty(y.shape)
    rows = np.flatnonzero(is_lower)
    tail[rows] = log_tail(0, rows)
    is_lower[rows] = tail[rows] < -0.01
    rows = np.flatnonzero(~is_lower)
    tail[rows] = np.logaddexp(log_tail(1, rows), PO().log_tails(y[rows], rate[rows])[1])
    return from_tail(tail, is_lower)


class DEL(Counts):
    """The sum of a Poisson count with mean mu nu and an NBI count with mean mu (1 - nu) and dispersion sigma.

    Mean: ``mu``
    """

    description = "Delaporte"
    parameters = (MEAN, positive("sigma", "dispersion"), Parameter("nu", "logit", UNIT, "Poisson share", 0.2))
    limits = {("sigma", "low"): "PO", ("nu", "low"): "NBI", ("nu", "high"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        excess = sigma * mu * (1.0 - nu)
        moment = log_gamma_moment(y, -special.logit(nu) - np.log1p(excess), np.log(sigma))
        return PO().log_density(y, mu * nu) - np.log1p(excess) / sigma + moment

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        if is_traced(y, mu, sigma, nu):
            return np.nan, np.nan
        params = {"y": y, "rate": mu * nu, "mu": mu * (1.0 - nu), "sigma": sigma}
        tails = np.empty((2, y.size))
        large = (y > _LARGE_COUNT) & (params["mu"] ** 2 * sigma > 0.1 * y)
        for rows, method in ((large, _delaporte_integral), (~large, _delaporte_sum)):
            if rows.any():
                tails[:, rows] = method(**take(params, rows))
        return tails[0], tails[1]

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        # A shifted gamma distribution with the same three cumulants, which for large counts is nearly exact.
        rest = mu * (1.0 - nu)
        second, third = mu + sigma * rest**2, mu + sigma * rest**2 * (3.0 + 2.0 * sigma * rest)
        scale = 0.5 * third / second
        shape = second / scale**2
        return mu + 0.5 + scale * (np.exp(gamma_log_quantile(shape, below, above)) - shape)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        return mu, mu + sigma * (mu * (1.0 - nu)) ** 2

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array, nu: Array) -> Array:
        return poisson_draws(rng, mu * (nu + (1.0 - nu) * rng.gamma(1.0 / sigma, sigma)))
