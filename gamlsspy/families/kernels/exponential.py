"""Standard distributions with exponential tails; most are logs of familiar positive variables."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...autodiff import NUMERIC, is_traced
from ..special.bessel import log_bessel, log_bessel_ratio
from ..special.interpolation import interpolated
from ..special.smooth import (
    LOG_SQRT_2PI,
    expm1_remainder,
    log1m_exp,
    log_mills_series,
    log_pochhammer,
    log_rising,
    softplus,
    stirling_error,
)
from ..special.tails import (
    beta_log_odds_quantile,
    beta_tails,
    from_smaller,
    from_tail,
    gamma_log_quantile,
    gamma_tails,
    log_difference,
    log_mills,
    log_probabilities,
    swap_where,
)
from ..special.traceable import traced_tails
from ..types import Array, Pair
from .base import Kernel
from .symmetric import Normal


def _hazard_tails(log_hazard: Array) -> Pair:
    """Both log tails, from the log of the cumulative hazard."""
    hazard = np.exp(log_hazard)
    return np.where(log_hazard < -40.0, log_hazard, log1m_exp(-hazard)), -hazard


def _hazard(below: Array, above: Array) -> Array:
    return -log_probabilities(below, above)[1]


class Gumbel(Kernel):
    """The log of a standard exponential variable: density exp(x - exp(x))."""

    quick_quantile = True

    def log_density(self, x: Array) -> Array:
        return x - np.exp(x)

    def log_tails(self, x: Array) -> Pair:
        return _hazard_tails(x)

    def quantile(self, below: Array, above: Array) -> Array:
        return np.log(_hazard(below, above))

    def moments(self) -> Pair:
        return -np.euler_gamma, np.pi**2 / 6.0

    def cumulant(self, t: Array) -> Array:
        return np.where(t > -1.0, special.gammaln(1.0 + t), np.inf)


@dataclass
class Weibull(Kernel):
    """(E^power - 1) / power, where E is a standard exponential variable."""

    power: Array
    quick_quantile = True

    def _log_hazard(self, x: Array) -> Array:
        return np.log1p(np.maximum(self.power * x, -1.0)) / self.power

    def log_density(self, x: Array) -> Array:
        log_hazard = np.log1p(self.power * x) / self.power
        return np.where(self.power * x > -1.0, (1.0 - self.power) * log_hazard - np.exp(log_hazard), -np.inf)

    def log_tails(self, x: Array) -> Pair:
        return _hazard_tails(self._log_hazard(x))

    def quantile(self, below: Array, above: Array) -> Array:
        return np.expm1(self.power * np.log(_hazard(below, above))) / self.power

    def moments(self) -> Pair:
        def log_gamma(t: Array) -> Array:
            series = t * (
                -np.euler_gamma + t * (np.pi**2 / 12.0 - t * (special.zeta(3.0) / 3.0 - t * np.pi**4 / 360.0))
            )
            return np.where(t < 1e-3, series, special.gammaln(1.0 + t))

        first, second = log_gamma(self.power), log_gamma(2.0 * self.power)
        return np.expm1(first) / self.power, np.exp(2.0 * first) * np.expm1(second - 2.0 * first) / self.power**2


@dataclass
class LogExponential(Kernel):
    """The log of a Pareto variable on [1, inf): an exponential variable with this rate."""

    rate: Array
    quick_quantile = True

    def log_density(self, x: Array) -> Array:
        return np.where(x >= 0, np.log(self.rate) - self.rate * x, -np.inf)

    def log_tails(self, x: Array) -> Pair:
        return from_tail(-self.rate * x, False)

    def quantile(self, below: Array, above: Array) -> Array:
        return _hazard(below, above) / self.rate

    def cumulant(self, t: Array) -> Array:
        return np.where(t < self.rate, -np.log1p(-t / self.rate), np.inf)


def _corrected_root(x: Array, q: Array) -> Array:
    """A normal score of `LogGamma` with error O(q^3): the signed root of the deviance, with its saddlepoint term."""
    t = q * x
    return x * np.sqrt(2.0 * expm1_remainder(t)) + q * (1 / 3 - t * (1 / 36 + t / 270) - q**2 * 7 / 405)


@dataclass
class LogGamma(Kernel):
    """log(q^2 G) / q, where G is gamma with shape 1 / q^2; standard normal at q = 0."""

    q: Array

    #: Below this |q|, an expansion about the normal is more accurate than the incomplete gamma function.
    _NEAR_NORMAL = 3e-3

    def log_density(self, x: Array) -> Array:
        return -LOG_SQRT_2PI - stirling_error(self.q * self.q) - x * x * expm1_remainder(self.q * x)

    def log_tails(self, x: Array) -> Pair:
        if is_traced(x, self.q):
            return _log_gamma_tails(x, self.q)
        near = (np.abs(self.q) < self._NEAR_NORMAL) & (np.abs(self.q * x) < 0.02)
        q = np.where(near, 1.0, self.q)
        shape = 1.0 / (q * q)
        lower, upper = swap_where(q < 0, gamma_tails(shape, shape * np.exp(q * x), np.log(shape) + q * x))
        if near.any():
            lower[near], upper[near] = Normal().log_tails(_corrected_root(x[near], self.q[near]))
        return lower, upper

    def quantile(self, below: Array, above: Array) -> Array:
        near = np.abs(self.q) < self._NEAR_NORMAL
        q: Array = np.where(near, np.copysign(self._NEAR_NORMAL, self.q), self.q)
        x = (gamma_log_quantile(1.0 / (q * q), *swap_where(q < 0, (below, above))) + np.log(q * q)) / q
        if near.any():
            # The corrected root's slope is within 1% of 1, so each round gains two digits.
            small, score = self.q[near], Normal().quantile(below[near], above[near])
            root = np.nan_to_num(x[near])
            for _ in range(7):
                root = root + score - _corrected_root(root, small)
            x[near] = np.where(np.abs(small * root) < 0.02, root, np.nan)
        return x

    def cumulant(self, t: Array) -> Array:
        r, x = self.q * self.q, self.q * t
        # This is log_rising(t / q, q^2), rearranged so that it holds at q = 0.
        log = np.log1p(x)
        excess = np.where(x == 0, 0.5, (log / x) ** 2 * (1.0 + (log - 1.0) * expm1_remainder(log)))
        value = t * t * excess - 0.5 * log + stirling_error(r / (1.0 + x)) - stirling_error(r)
        return np.where(x > -1.0, value, np.inf)

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        shape = 1.0 / np.maximum(self.q * self.q, 1e-14)
        log_gamma = np.log(rng.standard_gamma(shape + 1.0, size) / shape) - rng.standard_exponential(size) / shape
        return log_gamma * np.copysign(np.sqrt(shape), self.q)


_log_gamma_tails = traced_tails(lambda x, q: LogGamma(q).log_tails(x), lambda x, q: LogGamma(q).log_density(x), NUMERIC)


@dataclass
class LogitBeta(Kernel):
    """The log odds of a beta variable."""

    a: Array
    b: Array

    def log_density(self, x: Array) -> Array:
        # Written about the mode, so that nothing large cancels when the shapes are large.
        a, b, mode = self.a, self.b, np.log(self.a) - np.log(self.b)
        d, n = x - mode, a + b
        near = a * np.log1p(b / n * np.expm1(-d)) + b * np.log1p(a / n * np.expm1(d))
        far = a * (softplus(-x) - softplus(-mode)) + b * (softplus(x) - softplus(mode))
        peak = 0.5 * np.log(a * b / n) - stirling_error(1.0 / a) - stirling_error(1.0 / b) + stirling_error(1.0 / n)
        return peak - LOG_SQRT_2PI - np.where(np.abs(d) < 1.0, near, far)

    def log_tails(self, x: Array) -> Pair:
        return beta_tails(self.a, self.b, x)

    def quantile(self, below: Array, above: Array) -> Array:
        return interpolated(beta_log_odds_quantile, self.a, self.b, below, above)

    def moments(self) -> Pair:
        return special.digamma(self.a) - special.digamma(self.b), special.zeta(2, self.a) + special.zeta(2, self.b)

    def cumulant(self, t: Array) -> Array:
        return np.where((t > -self.a) & (t < self.b), log_pochhammer(self.a, t) + log_pochhammer(self.b, -t), np.inf)

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        def log_gamma(shape: Array) -> Array:
            return np.log(rng.standard_gamma(shape + 1.0, size)) - rng.standard_exponential(size) / shape

        return log_gamma(self.a) - log_gamma(self.b)


@dataclass
class LogLomax(Kernel):
    """The log of a variable with survival function (1 + y)^-shape."""

    shape: Array
    quick_quantile = True

    def log_density(self, x: Array) -> Array:
        return np.log(self.shape) + x - (self.shape + 1.0) * softplus(x)

    def log_tails(self, x: Array) -> Pair:
        return _hazard_tails(np.log(self.shape) + np.where(x < -40.0, x, np.log(softplus(x))))

    def quantile(self, below: Array, above: Array) -> Array:
        hazard = _hazard(below, above) / self.shape
        return hazard + log1m_exp(-hazard)

    def cumulant(self, t: Array) -> Array:
        value = special.gammaln(1.0 + t) + log_rising(-t, 1.0 / self.shape) - t * np.log(self.shape)
        return np.where((t > -1.0) & (t < self.shape), value, np.inf)


@dataclass
class LogBessel(Kernel):
    """The log of a generalised inverse Gaussian variable: density proportional to exp(order x - precision cosh x)."""

    order: Array
    precision: Array

    def log_density(self, x: Array) -> Array:
        constant = 0.5 * np.log(self.precision) - LOG_SQRT_2PI - log_bessel(self.order, np.log(self.precision))
        return constant + self.order * x - 2.0 * self.precision * np.square(np.sinh(0.5 * x))

    def cumulant(self, t: Array) -> Array:
        return log_bessel_ratio(self.order, t, np.log(self.precision))


@dataclass
class ExGaussian(Kernel):
    """A standard normal variable plus an exponential one with this rate."""

    rate: Array

    def log_density(self, x: Array) -> Array:
        gap = self.rate - x
        direct = np.log(self.rate) + self.rate * (0.5 * self.rate - x) + special.log_ndtr(-gap)
        nearly_normal = log_mills_series(gap) - np.log(gap / self.rate) + Normal().log_density(x)
        return np.where(gap > 30.0, nearly_normal, direct)

    def log_tails(self, x: Array) -> Pair:
        gap = self.rate - x
        shift = np.where(
            gap > 0, Normal().log_density(x) + log_mills(np.abs(gap)), self.log_density(x) - np.log(self.rate)
        )
        return from_smaller(log_difference(special.log_ndtr(x), shift), np.logaddexp(special.log_ndtr(-x), shift))

    def moments(self) -> Pair:
        return 1.0 / self.rate, 1.0 + 1.0 / self.rate**2

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        return rng.standard_normal(size) + rng.standard_exponential(size) / self.rate
