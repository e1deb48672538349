"""A family with its parameters bound."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .catalogue.registry import get_family
from .core.arguments import as_numbers, evaluate
from .core.base import Family
from .scoring import crps_of_rows
from .types import Array, Pair


class Distribution:
    """A family with a value, or one value a row, for each parameter; it resembles a frozen SciPy distribution.

    Parameters
    ----------
    family : str or Family
        The family.
    params : mapping
        The parameters by name, with ``bd`` for a binomial type. Arguments broadcast against them.
    """

    def __init__(self, family: str | Family | type[Family], params: Mapping[str, Any]) -> None:
        self.family = get_family(family)
        self.params = {name: values.copy() for name, values in self.family.validate(params).items()}
        # What answers each method, and its arguments. A subclass may put something else in the family's place.
        self._functions = self.family
        self._columns = self.params

    def __repr__(self) -> str:
        shape = np.broadcast_shapes(*(values.shape for values in self.params.values()))
        values = ", ".join(f"{name}={value:g}" for name, value in self.params.items()) if shape == () else ""
        return f"<{type(self).__name__} {self.family.name}: {values or f'shape {shape}'}>"

    def take(self, rows: Any) -> "Distribution":
        """The distribution of some rows, given as positions, a slice or a mask."""
        columns = np.broadcast_arrays(*(np.atleast_1d(values) for values in self.params.values()))
        return Distribution(self.family, {name: values[..., rows] for name, values in zip(self.params, columns)})

    def logpdf(self, y: Any) -> Array:
        """The log of the density, or of the probability at an atom."""
        return self._functions.logpdf(y, **self._columns)

    def pdf(self, y: Any) -> Array:
        """The density, or the probability at an atom."""
        return self._functions.pdf(y, **self._columns)

    def logcdf(self, y: Any) -> Array:
        """log P(Y <= y)."""
        return self._functions.logcdf(y, **self._columns)

    def cdf(self, y: Any) -> Array:
        """P(Y <= y)."""
        return self._functions.cdf(y, **self._columns)

    def logsf(self, y: Any) -> Array:
        """log P(Y > y)."""
        return self._functions.logsf(y, **self._columns)

    def sf(self, y: Any) -> Array:
        """P(Y > y)."""
        return self._functions.sf(y, **self._columns)

    def ppf(self, q: Any) -> Array:
        """The least y with ``cdf(y) >= q``."""
        return self._functions.ppf(q, **self._columns)

    def isf(self, q: Any) -> Array:
        """The least y with ``sf(y) <= q``."""
        return self._functions.isf(q, **self._columns)

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None) -> Array:
        """Random draws: one a row, or of shape ``size``, whose last axis then runs over the rows."""
        return self._functions.rvs(size, rng, random_state=random_state, **self._columns)

    def mean(self) -> Array:
        """The mean."""
        return self._functions.mean(**self._columns)

    def var(self) -> Array:
        """The variance."""
        return self._functions.var(**self._columns)

    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The median."""
        return self.ppf(0.5)

    def interval(self, confidence: Any = 0.95) -> Pair:
        """The ends of the central interval that holds this probability."""
        confidence = np.asarray(confidence, dtype=float)
        if np.any((confidence < 0) | (confidence > 1)):
            raise ValueError(f"confidence must be between 0 and 1, but got {confidence}.")
        return self.ppf(0.5 * (1.0 - confidence)), self.isf(0.5 * (1.0 - confidence))

    def zscore(self, y: Any, u: Any = 0.5) -> Array:
        """The normalised quantile residual; ``u`` in [0, 1] places it within the probability of an atom."""
        return self._functions.zscore(y, u, **self._columns)

    def hazard(self, y: Any) -> Array:
        """The density over P(Y > y). For a count or an atom it is P(Y = y) over P(Y >= y)."""
        return self._functions.hazard(y, **self._columns)

    def expected_shortfall(self, level: Any, tail: str = "upper") -> Array:
        """The mean of the outcomes above the quantile at ``level``, or with ``tail="lower"`` of those below it."""
        return self._functions.expected_shortfall(level, tail, **self._columns)

    def log_between(self, start: Any, end: Any) -> Array:
        """log P(start < Y <= end)."""
        return self._functions.log_between(start, end, **self._columns)

    def crps(self, y: Any) -> Array:
        """The continuous ranked probability score, the integral of (cdf(t) - [y <= t])^2. Lower is better."""
        return evaluate(partial(crps_of_rows, self._functions), {"y": as_numbers("y", y), **self._columns})
