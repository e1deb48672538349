"""Symmetric standard distributions."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from ...autodiff import NUMERIC_POSITIVE, primitive
from ...distinct import as_one
from ..special.interpolation import interpolated
from ..special.panels import by_panels
from ..special.smooth import LOG_2, LOG_SQRT_2PI, abs_power, log_pochhammer, log_rising
from ..special.tails import (
    beta_log_odds_quantile,
    beta_tails,
    beta_upper,
    gamma_log_quantile,
    gamma_tails,
    score_of_tails,
)
from ..types import Array
from .base import Symmetric

#: Beyond this, the tails of a t distribution change ever more slowly.
_CORE = 5.0


class Normal(Symmetric):
    """The standard normal distribution."""

    quick_quantile = True

    def log_peak(self) -> Array:
        return -LOG_SQRT_2PI

    def log_shape(self, x: Array) -> Array:
        return -0.5 * (x * x)

    def log_cdf(self, x: Array) -> Array:
        return special.log_ndtr(x)

    def log_beyond(self, x: Array) -> Array:
        return special.log_ndtr(-x)

    def beyond(self, p: Array) -> Array:
        return np.full(np.shape(p), -special.ndtri(as_one(p)))

    def absolute_moment(self, order: int) -> Array:
        return np.sqrt(2.0 / np.pi) if order == 1 else 1.0

    def cumulant(self, t: Array) -> Array:
        return 0.5 * t * t

    def normal_score(self, x: Array) -> Array:
        return x

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        return rng.standard_normal(size)


class Logistic(Symmetric):
    """The standard logistic distribution."""

    quick_quantile = True

    def log_peak(self) -> Array:
        return -2.0 * LOG_2

    def log_shape(self, x: Array) -> Array:
        return 2.0 * (special.log_expit(x) + LOG_2) - x

    def log_cdf(self, x: Array) -> Array:
        return special.log_expit(x)

    def log_beyond(self, x: Array) -> Array:
        return special.log_expit(-x)

    def beyond(self, p: Array) -> Array:
        return -special.logit(p)

    def absolute_moment(self, order: int) -> Array:
        return 2.0 * LOG_2 if order == 1 else np.pi**2 / 3.0


@dataclass
class Student(Symmetric):
    """Student's t distribution."""

    df: Array

    def log_peak(self) -> Array:
        return log_rising(0.5, 2.0 / self.df) - LOG_SQRT_2PI

    def log_shape(self, x: Array) -> Array:
        return -0.5 * (self.df + 1.0) * np.log1p(x * x / self.df)

    def log_cdf(self, x: Array) -> Array:
        return _student_log_cdf(x, self.df)

    def log_beyond(self, x: Array) -> Array:
        return beta_tails(0.5, 0.5 * self.df, 2.0 * np.log(x) - np.log(self.df))[1] - LOG_2

    def beyond(self, p: Array) -> Array:
        return np.sqrt(self.df) * np.exp(0.5 * beta_log_odds_quantile(0.5, 0.5 * self.df, 1.0 - 2.0 * p, 2.0 * p))

    def quantile(self, below: Array, above: Array) -> Array:
        return interpolated(lambda df, *sides: Symmetric.quantile(Student(df), *sides), self.df, below, above)

    def normal_score(self, x: Array) -> Array:
        return _student_score(x, self.df)

    def absolute_moment(self, order: int) -> Array:
        value = 2.0 * np.exp(self.log_peak()) if order == 1 else 1.0
        return np.where(self.df > order, value * self.df / (self.df - order), np.inf)

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        return rng.standard_t(self.df, size)


@functools.partial(by_panels, core=_CORE)
def _student_score(x: Array, df: Array) -> Array:
    return score_of_tails(*Student(df).log_tails(x))


@primitive(lambda x, df: np.exp(Student(df).log_density(x) - _student_log_cdf(x, df)), NUMERIC_POSITIVE)
@functools.partial(by_panels, core=_CORE)
def _student_log_cdf(x: Array, df: Array) -> Array:
    x, df = np.broadcast_arrays(x, df)
    square, tail = x * x, np.empty(x.shape)
    # Where x is small, the usual argument of the beta function is too near 1.
    small = square < 0.01 * df
    tail[~small] = special.betainc(0.5 * df[~small], 0.5, (df / (df + square))[~small])
    if small.any():
        share = (square / (df + square))[small]
        tail[small] = beta_upper(np.full(share.size, 0.5), 0.5 * df[small], share)
    tail *= 0.5
    value = np.asarray(np.where(x > 0, np.log1p(-tail), np.log(tail)))
    if (underflow := value < -600.0).any():
        value[underflow] = Student(df[underflow]).log_tails(x[underflow])[0]
    return value


@dataclass
class Subbotin(Symmetric):
    """The power exponential distribution, with density proportional to exp(-|x / c|^power); c = exp(log_scale)."""

    power: Array
    log_scale: Array = 0.0

    @classmethod
    def standardised(cls, power: Array) -> "Subbotin":
        """The one with variance 1."""
        return cls(power, 0.5 * (special.gammaln(1.0 + 1.0 / power) - special.gammaln(1.0 + 3.0 / power) + np.log(3.0)))

    def log_peak(self) -> Array:
        return -LOG_2 - special.gammaln(1.0 + 1.0 / self.power) - self.log_scale

    def log_shape(self, x: Array) -> Array:
        return -abs_power(x * np.exp(-self.log_scale), self.power)

    def log_cdf(self, x: Array) -> Array:
        x = x * np.exp(-self.log_scale)
        # Where the upper tail has underflowed, the chain rule would multiply zero by an overflow.
        return np.where((x > 0) & (abs_power(x, self.power) > 800.0 + 10.0 / self.power), 0.0, _log_cdf(x, self.power))

    def log_beyond(self, x: Array) -> Array:
        log_gamma = self.power * (np.log(x) - self.log_scale)
        return gamma_tails(1.0 / self.power, np.exp(log_gamma), log_gamma)[1] - LOG_2

    def beyond(self, p: Array) -> Array:
        return np.exp(self.log_scale + gamma_log_quantile(1.0 / self.power, 1.0 - 2.0 * p, 2.0 * p) / self.power)

    def absolute_moment(self, order: int) -> Array:
        return np.exp(order * self.log_scale + log_pochhammer(1.0 / self.power, order / self.power))

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        radius = np.exp(self.log_scale + np.log(rng.standard_gamma(1.0 + 1.0 / self.power, size)) / self.power)
        return radius * rng.uniform(-1.0, 1.0, size)


@primitive(lambda x, power: np.exp(Subbotin(power).log_density(x) - _log_cdf(x, power)), NUMERIC_POSITIVE)
def _log_cdf(x: Array, power: Array) -> Array:
    return Subbotin(power).log_tails(x)[0]


@dataclass
class GeneralisedT(Symmetric):
    """Density proportional to (1 + |x|^power / shape)^-(shape + 1 / power)."""

    shape: Array
    power: Array

    def log_peak(self) -> Array:
        return log_rising(1.0 / self.power, 1.0 / self.shape) - special.gammaln(1.0 + 1.0 / self.power) - LOG_2

    def log_shape(self, x: Array) -> Array:
        log_odds = self.power * np.log(np.abs(x)) - np.log(self.shape)
        return (self.shape + 1.0 / self.power) * np.where(x == 0, -x * x / self.shape, special.log_expit(-log_odds))

    def log_beyond(self, x: Array) -> Array:
        return beta_tails(1.0 / self.power, self.shape, self.power * np.log(x) - np.log(self.shape))[1] - LOG_2

    def beyond(self, p: Array) -> Array:
        log_odds = beta_log_odds_quantile(1.0 / self.power, self.shape, 1.0 - 2.0 * p, 2.0 * p)
        return np.exp((log_odds + np.log(self.shape)) / self.power)

    def absolute_moment(self, order: int) -> Array:
        k = order / self.power
        value = log_pochhammer(1.0 / self.power, k) + log_rising(-k, 1.0 / self.shape)
        return np.where(self.shape > k, np.exp(value), np.inf)


@dataclass
class NormalExponentialT(Symmetric):
    """Normal up to ``inner``, exponential from there to ``outer``, and a power law beyond."""

    inner: Array
    outer: Array
    quick_quantile = True

    def _areas(self) -> tuple[Array, Array, Array]:
        """The areas of the three pieces of one half, for a peak of height 1."""
        at_inner, at_outer = np.exp(self.log_shape(self.inner)), np.exp(self.log_shape(self.outer))
        centre = np.sqrt(np.pi / 2.0) * special.erf(self.inner / np.sqrt(2.0))
        return centre, (at_inner - at_outer) / self.inner, at_outer * self.outer / (self.inner * self.outer - 1.0)

    def log_peak(self) -> Array:
        centre, middle, tail = self._areas()
        return -np.log(2.0 * (centre + middle + tail))

    def log_shape(self, x: Array) -> Array:
        size = np.abs(x)
        reach = np.where(size <= self.outer, size, self.outer * (1.0 + np.log(size / self.outer)))
        return np.where(size <= self.inner, -0.5 * x * x, self.inner * (0.5 * self.inner - reach))

    def log_beyond(self, x: Array) -> Array:
        inner, outer, excess = self.inner, self.outer, self.inner * self.outer - 1.0
        far = self.log_shape(x) + np.log(x / excess)
        middle = self.log_shape(x) + np.log1p(np.exp(inner * (x - outer)) / excess) - np.log(inner)
        near = np.log(np.sqrt(2.0 * np.pi) * (special.ndtr(-x) - special.ndtr(-inner)) + sum(self._areas()[1:]))
        return self.log_peak() + np.where(x > outer, far, np.where(x > inner, middle, near))

    def beyond(self, p: Array) -> Array:
        _, middle, tail = self._areas()
        inner, outer, area = self.inner, self.outer, p * np.exp(-self.log_peak())
        far = outer * (tail / area) ** (1.0 / (inner * outer - 1.0))
        between = 0.5 * inner - np.log(inner * (area - tail) + np.exp(self.log_shape(outer))) / inner
        near = -special.ndtri((area - middle - tail) / np.sqrt(2.0 * np.pi) + special.ndtr(-inner))
        return np.where(area <= tail, far, np.where(area < middle + tail, between, near))

    def absolute_moment(self, order: int) -> Array:
        inner, outer = self.inner, self.outer
        at_inner, at_outer = np.exp(self.log_shape(inner)), np.exp(self.log_shape(outer))

        def exponential_part(x: Array) -> Array:
            return (x + 1.0 / inner if order == 1 else x * x + 2.0 * (x + 1.0 / inner) / inner) / inner

        centre = 1.0 - at_inner if order == 1 else self._areas()[0] - inner * at_inner
        middle = at_inner * exponential_part(inner) - at_outer * exponential_part(outer)
        tail = np.where(
            inner * outer > order + 1, at_outer * outer ** (order + 1) / (inner * outer - order - 1), np.inf
        )
        return 2.0 * np.exp(self.log_peak()) * (centre + middle + tail)
