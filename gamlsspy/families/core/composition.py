"""A family that is another under new parameters."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ...autodiff import is_traced
from ..numerics.stepping import Steps
from ..types import Array, Columns, Pair, RowFunction
from .base import Family
from .completion import row_count


class Reparameterised(Family):
    """The family ``base`` under other parameters."""

    base: Family

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "base" in vars(cls):
            cls.support, cls.binomial = cls.base.support, cls.base.binomial

    @abstractmethod
    def translate(self, *args: Any, **params: Any) -> Columns:
        """The parameters of ``base``. Traceable."""

    @property
    def sums_tails(self) -> bool:
        return self.base.sums_tails

    def _translated(self, params: Columns) -> Columns:
        translated = self.translate(**params)
        if is_traced(*params.values()):
            return translated
        return {name: np.broadcast_to(value, row_count(params)) for name, value in translated.items()}

    def log_density(self, y: Array, **params: Array) -> Array:
        return self.base.log_density(y, **self.translate(**params))

    def log_tails(self, y: Array, **params: Array) -> Pair:
        return self.base.log_tails(y, **self._translated(params))

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        return self.base.quantile(below, above, **self._translated(params))

    def densities(self, params: Columns) -> RowFunction:
        return self.base.densities(self._translated(params))

    def steps(self, **params: Array) -> Steps:
        return self.base.steps(**self._translated(params))

    def moments(self, **params: Array) -> Pair:
        return self.base.moments(**self._translated(params))

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        return self.base.sample(rng, **self._translated(params))
