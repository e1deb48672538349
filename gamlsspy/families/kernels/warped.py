"""Families whose response is an increasing function of a standard variable."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ..core.base import Family
from ..core.completion import row_count
from ..ranges import POSITIVE
from ..types import Array, Pair
from . import Kernel

#: A location, a scale and the distribution of what is shifted and scaled.
Parts = tuple[Array, Array, Kernel]


def with_moments(mean: Array, sd: Array, kernel: Kernel) -> Parts:
    """The location and scale that give a kernel this mean and standard deviation. Traceable."""
    moments = kernel.moments()
    assert moments is not None
    scale = sd / np.sqrt(moments[1])
    return mean - scale * moments[0], scale, kernel


class Warped(Family):
    """warp(Y) = location + scale X, where X has the distribution of a kernel."""

    @abstractmethod
    def parts(self, *args: Any, **params: Any) -> Parts:
        """The location, scale and kernel. Traceable."""

    def warp(self, y: Array, *args: Any, **params: Any) -> Pair:
        """The transformed response, and the log of the slope of the transformation. Traceable."""
        return y, 0.0

    def unwarp(self, t: Array, *args: Any, **params: Any) -> Array:
        """The inverse of the transformation."""
        return t

    def _standardise(self, y: Array, params: dict[str, Array]) -> tuple[Array, Array, Kernel]:
        location, scale, kernel = self.parts(**params)
        t, log_slope = self.warp(y, **params)
        return (t - location) / scale, log_slope - np.log(scale), kernel

    def log_density(self, y: Array, **params: Array) -> Array:
        x, log_slope, kernel = self._standardise(y, params)
        return kernel.log_density(x) + log_slope

    def log_tails(self, y: Array, **params: Array) -> Pair:
        x, _, kernel = self._standardise(y, params)
        return kernel.log_tails(x)

    def normal_score(self, y: Array, **params: Array) -> Array:
        x, _, kernel = self._standardise(y, params)
        return kernel.normal_score(x)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        location, scale, kernel = self.parts(**params)
        return self.unwarp(location + scale * kernel.quantile(below, above), **params)

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        location, scale, kernel = self.parts(**params)
        x = kernel.sample(rng, row_count(params))
        return super().sample(rng, **params) if x is None else self.unwarp(location + scale * x, **params)


class LocationScale(Warped):
    """Y = location + scale X."""

    def moments(self, *args: Any, **params: Any) -> Pair:
        location, scale, kernel = self.parts(**params)
        if (moments := kernel.moments()) is None:
            return super().moments(**params)
        return location + scale * moments[0], scale * scale * moments[1]


class LogLocationScale(Warped):
    """log Y = location + scale X."""

    support = POSITIVE

    def warp(self, y: Array, **params: Array) -> Pair:
        return np.log(y), -np.log(y)

    def unwarp(self, t: Array, **params: Array) -> Array:
        return np.exp(t)

    def moments(self, **params: Array) -> Pair:
        location, scale, kernel = self.parts(**params)
        first: Array = kernel.cumulant(scale)
        mean = np.exp(location + first)
        return mean, mean * mean * np.expm1(kernel.cumulant(2.0 * scale) - 2.0 * first)
