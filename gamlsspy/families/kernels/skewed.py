"""Skewed standard distributions that are made from symmetric ones."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from ..special.smooth import LOG_2, LOG_SQRT_2PI, log1m_exp
from ..special.tails import from_smaller, log_difference, swap_where
from ..types import Array, Pair
from .base import Kernel, Symmetric
from .symmetric import Normal


@dataclass
class Spliced(Kernel):
    """The left half of one symmetric density and the right half of another, stretched and joined at zero."""

    left: Symmetric
    right: Symmetric
    left_scale: Array = 1.0
    right_scale: Array = 1.0

    def _log_widths(self) -> Pair:
        return np.log(self.left_scale) - self.left.log_peak(), np.log(self.right_scale) - self.right.log_peak()

    def _log_shares(self) -> Pair:
        left, right = self._log_widths()
        return special.log_expit(left - right), special.log_expit(right - left)

    def log_density(self, x: Array) -> Array:
        if self.left is self.right:
            shape = self.left.log_shape(x / np.where(x < 0, self.left_scale, self.right_scale))
        else:
            shape = np.where(
                x < 0, self.left.log_shape(x / self.left_scale), self.right.log_shape(x / self.right_scale)
            )
        return shape + (LOG_2 - np.logaddexp(*self._log_widths()))

    def log_tails(self, x: Array) -> Pair:
        own, other = swap_where(x >= 0, self._log_shares())
        size = np.abs(x) / np.where(x < 0, self.left_scale, self.right_scale)
        beyond = self.left.log_beyond(size)
        if self.left is not self.right:
            beyond = np.where(x < 0, beyond, self.right.log_beyond(size))
        beyond = np.minimum(beyond + LOG_2, 0.0)
        return from_smaller(*swap_where(x >= 0, (own + beyond, np.logaddexp(other, own + log1m_exp(beyond)))))

    def quantile(self, below: Array, above: Array) -> Array:
        left, right = np.exp(self._log_shares())
        on_left = np.where(below < above, below < left, above > right)
        p = 0.5 * np.minimum(np.where(on_left, below / left, above / right), 1.0)
        size = self.left.beyond(p)
        if self.left is not self.right:
            size = np.where(on_left, size, self.right.beyond(p))
        return size * np.where(on_left, -self.left_scale, self.right_scale)

    def absolute_moments(self, order: int) -> Pair:
        """The parts of E |X|^order that come from each side. Traceable if those of the halves are."""
        left, right = self._log_shares()
        return (
            np.exp(left) * self.left_scale**order * self.left.absolute_moment(order),
            np.exp(right) * self.right_scale**order * self.right.absolute_moment(order),
        )

    def moments(self) -> Pair:
        left, right = self.absolute_moments(1)
        return right - left, sum(self.absolute_moments(2)) - (right - left) ** 2


@dataclass
class Azzalini(Kernel):
    """Density 2 f(x) G(x), where f is symmetric and G(x) + G(-x) = 1."""

    base: Symmetric
    log_skew: Callable[[Array], Array]

    def log_density(self, x: Array) -> Array:
        return LOG_2 + self.base.log_density(x) + self.log_skew(x)

    def sample(self, rng: np.random.Generator, size: int) -> Array:
        x = self.base.sample(rng, size)
        return None if x is None else np.where(np.log(rng.random(size)) < self.log_skew(x), x, -x)


class SkewNormal(Azzalini):
    """Density 2 phi(x) Phi(slant x)."""

    def __init__(self, slant: Array) -> None:
        super().__init__(Normal(), lambda x: special.log_ndtr(slant * x))
        self.slant = slant

    def log_tails(self, x: Array) -> Pair:
        # Mirror so that the slant is positive: the upper tail is then a sum, and the lower a difference.
        x = np.where(self.slant < 0, -x, x)
        owen = np.log(2.0 * special.owens_t(x, np.abs(self.slant)))
        owen = np.where(np.abs(x) < 30.0, owen, np.nan)
        tails = from_smaller(log_difference(special.log_ndtr(x), owen), np.logaddexp(special.log_ndtr(-x), owen))
        return swap_where(self.slant < 0, tails)

    def moments(self) -> Pair:
        mean = np.sqrt(2.0 / np.pi) * self.slant / np.hypot(1.0, self.slant)
        return mean, 1.0 - mean * mean


class _ArcsinhNormal(Kernel):
    """A distribution under which an increasing function of arcsinh(X) is standard normal."""

    @abstractmethod
    def _score(self, s: Array) -> Pair:
        """The function, and the log of its slope."""

    def _inverse(self, score: Array) -> Array:
        return np.nan

    def normal_score(self, x: Array) -> Array:
        return self._score(np.arcsinh(x))[0]

    def log_density(self, x: Array) -> Array:
        score, log_slope = self._score(np.arcsinh(x))
        return log_slope - 0.5 * (score * score + np.log1p(x * x)) - LOG_SQRT_2PI

    def log_tails(self, x: Array) -> Pair:
        return Normal().log_tails(self.normal_score(x))

    def quantile(self, below: Array, above: Array) -> Array:
        return np.sinh(self._inverse(Normal().quantile(below, above)))


@dataclass
class JohnsonSU(_ArcsinhNormal):
    """shift + slope arcsinh(X) is standard normal."""

    shift: Array
    slope: Array
    quick_quantile = True

    def _score(self, s: Array) -> Pair:
        return self.shift + self.slope * s, np.log(self.slope)

    def _inverse(self, score: Array) -> Array:
        return (score - self.shift) / self.slope

    def moments(self) -> Pair:
        spread, centre = 1.0 / (self.slope * self.slope), -self.shift / self.slope
        variance = 0.5 * np.expm1(spread) * (np.exp(spread) * np.cosh(2.0 * centre) + 1.0)
        return np.exp(0.5 * spread) * np.sinh(centre), variance


@dataclass
class SinhArcsinh(_ArcsinhNormal):
    """sinh(power arcsinh(X) - skew) is standard normal."""

    skew: Array
    power: Array
    quick_quantile = True

    def _score(self, s: Array) -> Pair:
        angle = self.power * s - self.skew
        return np.sinh(angle), np.log(self.power) + np.log(np.cosh(angle))

    def _inverse(self, score: Array) -> Array:
        return (np.arcsinh(score) + self.skew) / self.power

    def moments(self) -> Pair:
        def mean_cosh(q: Array) -> Array:
            """E cosh(q arcsinh(Z)) for a standard normal Z."""
            return (special.kve(0.5 * (q + 1.0), 0.25) + special.kve(0.5 * (q - 1.0), 0.25)) / np.sqrt(8.0 * np.pi)

        mean = np.sinh(self.skew / self.power) * mean_cosh(1.0 / self.power)
        return mean, 0.5 * (np.cosh(2.0 * self.skew / self.power) * mean_cosh(2.0 / self.power) - 1.0) - mean * mean


@dataclass
class TwoTailedSinhArcsinh(_ArcsinhNormal):
    """(exp(right s) - exp(-left s)) / 2 is standard normal, where s = arcsinh(X)."""

    left: Array
    right: Array

    def _score(self, s: Array) -> Pair:
        up, down = np.expm1(self.right * s), np.expm1(-self.left * s)
        return 0.5 * (up - down), np.log(0.5 * (self.right * (up + 1.0) + self.left * (down + 1.0)))
