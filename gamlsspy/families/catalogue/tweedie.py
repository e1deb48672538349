"""The Tweedie family with a power between 1 and 2: the sum of a Poisson number of gamma amounts."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import Differenced, primitive
from ..core.base import Family, Parameter
from ..core.starts import mean_sd, share
from ..numerics import discrete
from ..numerics.roots import normal_quantile, score_slope, solve_scores
from ..numerics.rows import take
from ..ranges import HUGE, NON_NEGATIVE, TINY, Interval
from ..special.panels import by_panels
from ..special.smooth import LOG_SQRT_2PI, expm1_ratio, stirling_error
from ..special.tails import from_tail, gamma_tails, score_of_tails
from ..types import Array, Columns, Pair
from .common import MEAN, positive, solved_for_shapes

_ON_A_LOG_SCALE = Differenced(lambda x, _: 1.0)


def _poisson_deviance(count: Array, log_rate: Array) -> Array:
    """Half the deviance of a count from a Poisson rate."""
    log_ratio = log_rate - np.log(count)
    return count * (np.expm1(log_ratio) - log_ratio)


@primitive(_ON_A_LOG_SCALE, _ON_A_LOG_SCALE)
def _log_saturated(log_rate: Array, log_shape: Array) -> Array:
    """`_series`, on the rows whose response is not zero."""
    shape = np.broadcast(log_rate, log_shape).shape
    value, known = np.zeros(shape), np.broadcast_to(np.isfinite(log_rate + log_shape), shape)
    own = np.broadcast_to(log_shape, shape)[known] if np.ndim(log_shape) else log_shape
    value[known] = _series(np.broadcast_to(log_rate, shape)[known], own)
    return value


@by_panels
def _series(log_rate: Array, log_shape: Array) -> Array:
    """log(y f(y)) where the mean is y, given the rate of the number of amounts and the shape of each.

    It sums over that number. Written with Stirling's formula, the terms have nothing large to cancel.
    """
    shape = np.broadcast_to(np.exp(log_shape), log_rate.shape)

    def term(count: Array, rows: Array) -> Array:
        a = shape[rows, None]
        remainders = stirling_error(1.0 / count) + stirling_error(1.0 / (count * a))
        return -remainders - (1.0 + a) * _poisson_deviance(count, log_rate[rows, None])

    value = discrete.log_total(term, np.maximum(np.rint(np.exp(log_rate)), 1.0), 1.0, np.inf)
    return value + 0.5 * log_shape - 2.0 * LOG_SQRT_2PI


def _compound(mu: Array, sigma: Array, nu: Array) -> tuple[Array, Array, Array]:
    """The Poisson rate, and the shape and scale of each gamma amount."""
    return mu ** (2.0 - nu) / (sigma * (2.0 - nu)), (2.0 - nu) / (nu - 1.0), sigma * (nu - 1.0) * mu ** (nu - 1.0)


class TWEEDIE(Family):
    """The sum of a Poisson number of gamma amounts, with mean mu and variance sigma mu^nu. It can be exactly 0.

    Mean: ``mu``
    """

    description = "Tweedie"
    parameters = (
        MEAN,
        positive("sigma", "dispersion"),
        Parameter("nu", "(1,2)", Interval(1.0, 2.0), "power of the mean in the variance", 1.5),
    )
    support = NON_NEGATIVE
    atoms = (0.0,)
    limits = {("nu", "high"): "GA"}

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        log_y, log_ratio = np.log(y), np.log(mu) - np.log(y)
        log_size = (2.0 - nu) * log_y - np.log(sigma)
        gap = expm1_ratio((2.0 - nu) * log_ratio) - expm1_ratio((1.0 - nu) * log_ratio)
        saturated = _log_saturated(log_size - np.log(2.0 - nu), np.log((2.0 - nu) / (nu - 1.0))) - log_y
        return np.where(y == 0, -_compound(mu, sigma, nu)[0], saturated - np.exp(log_size) * log_ratio * gap)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, sd = mean_sd(y, weights)
        mean = mean or 0.5 / np.sum(weights)
        # At a power of 1.5, sigma is 2 sqrt(mu) over the Poisson rate. Zeros tell that rate better than the variance.
        zeros = share(y == 0, weights)
        rate = -np.log(zeros) if zeros > 0.05 and (y == 0).any() else 2.0 * (mean / sd) ** 2
        return {"mu": mean, "sigma": 2.0 * np.sqrt(mean) / rate}

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma * mu**nu)}

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        rate, shape, scale = _compound(mu, sigma, nu)
        # Only the tail away from the mean is summed. Its largest term is near the count that best explains y.
        is_lower, rows = y < mu, np.flatnonzero(y > 0)
        likeliest = np.maximum(np.rint(_compound(y, sigma, nu)[0]), 1.0)

        def log_tail(rows: Array) -> Array:
            def term(count: Array, some: Array) -> Array:
                at = rows[some, None]
                log_count = -_poisson_deviance(count, np.log(rate[at])) - stirling_error(1.0 / count)
                tails = gamma_tails(count * shape[at], y[at] / scale[at])
                return log_count - 0.5 * np.log(count) - LOG_SQRT_2PI + np.where(is_lower[at], *tails)

            total = discrete.log_total(term, likeliest[rows], 1.0, np.inf)
            return np.where(is_lower[rows], np.logaddexp(total, -rate[rows]), total)

        tail = -rate
        tail[rows] = log_tail(rows)
        # With mostly zeros, the lower tail is near one even under the mean.
        if (rows := rows[is_lower[rows] & (tail[rows] > -0.01)]).size:
            is_lower[rows] = False
            tail[rows] = log_tail(rows)
        return from_tail(tail, is_lower)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        # Y / mu is Tweedie with mean 1. Rows at or near the atom are left to the general search.
        y, rows = np.full(below.shape, np.nan), below > 1.01 * np.exp(-_compound(mu, sigma, nu)[0])
        shapes = {"sigma": (sigma * mu ** (nu - 2.0))[rows], "nu": nu[rows]}
        y[rows] = mu[rows] * solved_for_shapes(self, {"mu": 1.0}, shapes, below[rows], above[rows])
        return y

    def searched_quantile(self, below: Array, above: Array, params: Columns) -> Array:
        """Newton's method in log y. The general search takes many densities to spare a tail, but here both are sums."""

        def score_and_slope(t: Array, rows: Array) -> Pair:
            y, own = np.exp(t), take(params, rows)
            score = score_of_tails(*self.log_tails_anywhere(y, **own))
            return score, score_slope(score, self.log_density(y, **own) + t)

        start = np.log(np.clip(self.rough_quantile(above, True, params), TINY, HUGE))
        return np.exp(solve_scores(score_and_slope, normal_quantile(below, above), np.nan_to_num(start)))

    def rough_quantile(self, p: Array, upper: bool, params: Columns) -> Array:
        # The amounts that are not zero are taken to have a gamma distribution.
        positive_share = -np.expm1(-_compound(**params)[0])
        mean, variance = self.moments(**params)
        scale = variance / mean + mean - mean / positive_share
        above = np.minimum((p if upper else 1.0 - p) / positive_share, 1.0)
        return scale * special.gammainccinv(mean / (positive_share * scale), above)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        return mu, sigma * mu**nu

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array, nu: Array) -> Array:
        rate, shape, scale = _compound(mu, sigma, nu)
        count = rng.poisson(rate)
        # A sum of amounts that underflows must not pass for no amounts at all.
        return np.where(count > 0, np.maximum(rng.gamma(count * shape, scale), np.finfo(float).tiny), 0.0)
