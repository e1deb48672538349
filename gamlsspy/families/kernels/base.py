"""What a standard distribution provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ...autodiff import is_traced
from ..special.tails import from_tail
from ..types import Array, Pair


class Kernel(ABC):
    """The distribution of a standard variable X, with its shape parameters bound. NaN or None means "not known"."""

    #: Whether a quantile costs about as little as the density.
    quick_quantile = False

    @abstractmethod
    def log_density(self, x: Array) -> Array:
        """The log-density. Traceable."""

    def log_tails(self, x: Array) -> Pair:
        """log P(X <= x) and log P(X > x)."""
        return np.nan, np.nan

    def quantile(self, below: Array, above: Array) -> Array:
        """The point with these probabilities on each side."""
        return np.nan

    def moments(self) -> Pair | None:
        """Mean and variance."""
        return None

    def cumulant(self, t: Array) -> Array | None:
        """log E exp(t X)."""
        return None

    def normal_score(self, x: Array) -> Array | None:
        """The standard normal variable of which X is a function."""
        return None

    def sample(self, rng: np.random.Generator, size: int) -> Array | None:
        """Draws, where that is quicker than inverting the cdf."""
        return None


class Symmetric(Kernel):
    """A distribution that is symmetric about zero."""

    @abstractmethod
    def log_peak(self) -> Array:
        """The log-density at zero."""

    @abstractmethod
    def log_shape(self, x: Array) -> Array:
        """The log-density less its value at zero."""

    @abstractmethod
    def log_beyond(self, x: Array) -> Array:
        """log P(X > x) for x >= 0."""

    @abstractmethod
    def beyond(self, p: Array) -> Array:
        """The x with P(X > x) = p, for p <= 1/2."""

    @abstractmethod
    def absolute_moment(self, order: int) -> Array:
        """E |X|^order, for order 1 or 2."""

    def log_cdf(self, x: Array) -> Array:
        """log P(X <= x). Traceable in the kernels that are truncated or skewed."""
        return self.log_tails(x)[0]

    def log_density(self, x: Array) -> Array:
        return self.log_peak() + self.log_shape(x)

    def log_tails(self, x: Array) -> Pair:
        if is_traced(x) and type(self).log_cdf is not Symmetric.log_cdf:
            return self.log_cdf(x), self.log_cdf(-x)  # far fewer steps to differentiate
        return from_tail(self.log_beyond(np.abs(x)), x < 0)

    def quantile(self, below: Array, above: Array) -> Array:
        x = np.where(np.abs(below - above) <= 1e-15, 0.0, self.beyond(np.minimum(below, above)))
        return np.where(below < above, -x, x)

    def moments(self) -> Pair:
        return np.where(np.isfinite(self.absolute_moment(1)), 0.0, np.nan), self.absolute_moment(2)


@dataclass
class Mirrored(Kernel):
    """The distribution of -X."""

    kernel: Kernel

    def __post_init__(self) -> None:
        self.quick_quantile = self.kernel.quick_quantile

    def log_density(self, x: Array) -> Array:
        return self.kernel.log_density(-x)

    def log_tails(self, x: Array) -> Pair:
        return self.kernel.log_tails(-x)[::-1]

    def quantile(self, below: Array, above: Array) -> Array:
        return -self.kernel.quantile(above, below)

    def moments(self) -> Pair | None:
        moments = self.kernel.moments()
        return None if moments is None else (-moments[0], moments[1])
