"""A coordinate in which any support is the whole real line."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..types import Array


@dataclass(frozen=True)
class Axis:
    """An increasing map from the support to a coordinate t on the whole real line."""

    low: float
    high: float

    @property
    def unbounded(self) -> bool:
        return self.low == -np.inf and self.high == np.inf

    def forward(self, y: Array) -> Array:
        if self.unbounded:
            return y
        above = np.log(y - self.low) if self.low > -np.inf else 0.0
        return above - np.log(self.high - y) if self.high < np.inf else above

    def inverse(self, t: Array) -> Array:
        if self.high == np.inf:
            return t if self.unbounded else self.low + np.exp(t)
        if self.low == -np.inf:
            return self.high - np.exp(-t)
        return self.low + (self.high - self.low) * special.expit(t)

    def log_slope(self, y: Array) -> Array:
        """log dy/dt."""
        if self.unbounded:
            return 0.0
        if self.high == np.inf:
            return np.log(y - self.low)
        if self.low == -np.inf:
            return np.log(self.high - y)
        return np.log((y - self.low) * (self.high - y) / (self.high - self.low))

    def limit(self, direction: Array) -> Array:
        """How far t can go, either way, while y still resolves it."""
        lowest = self.forward(self.low + max(1e-10 * abs(self.low), 1e-305)) if self.low > -np.inf else -700.0
        highest = self.forward(self.high - max(1e-10 * abs(self.high), 1e-305)) if self.high < np.inf else 700.0
        return np.where(direction > 0, highest, lowest)

    def stretch(self, v: Array) -> Array:
        """Distance along t, in scales, such that a power-law tail is exponential in v."""
        return np.sinh(v) if self.unbounded else v
