"""The public methods of a family: checking of arguments, broadcasting and missing values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .numerics.rows import take
from .ranges import COUNTS, PROBABILITY, Interval
from .types import Array, Columns, Pair

if TYPE_CHECKING:
    from .base import Parameter

_BLOCK = 16384


def _numbers(name: str, values: Any, domain: Interval | None = None) -> Array:
    try:
        if hasattr(values, "isna"):  # pandas, whose own missing value NumPy cannot convert
            values = values.to_numpy(dtype=float, na_value=np.nan)
        values = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numeric: {error}") from None
    if domain is not None and (bad := ~(domain.contains(values) | np.isnan(values))).any():
        raise ValueError(f"{name} takes {domain}, but got {values[bad][0]:g}.")
    return values


def _evaluate(function: Callable[..., Array], arrays: Mapping[str, Array], shape: Any = None) -> Array:
    """``function(**arrays)`` on the rows without NaN, in blocks of one-dimensional arrays."""
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values())) if shape is None else shape
        columns = {name: np.broadcast_to(array, shape).reshape(-1) for name, array in arrays.items()}
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        wanted = "together" if shape is None else f"to size {shape}"
        raise ValueError(f"The shapes do not broadcast {wanted}: {shapes}.") from None
    result = np.full(shape, np.nan)
    flat = result.reshape(-1)
    gaps = [np.isnan(columns[name]) for name, array in arrays.items() if np.isnan(array).any()]
    complete = np.flatnonzero(~np.logical_or.reduce(gaps)) if gaps else None
    with np.errstate(all="ignore"):
        for begin in range(0, flat.size if complete is None else complete.size, _BLOCK):
            rows = slice(begin, begin + _BLOCK) if complete is None else complete[begin : begin + _BLOCK]
            flat[rows] = function(**take(columns, rows))
    return result[()]


class PublicMethods(ABC):
    """The distribution functions of a family. Parameters are given by keyword, and all arguments broadcast."""

    name: str
    parameters: tuple["Parameter", ...]
    binomial: bool

    @abstractmethod
    def log_density_anywhere(self, y: Array, **params: Array) -> Array: ...

    @abstractmethod
    def log_tails_anywhere(self, y: Array, **params: Array) -> Pair: ...

    @abstractmethod
    def invert(self, p: Array, upper: bool, params: Columns) -> Array: ...

    @abstractmethod
    def zscore_of_rows(self, y: Array, u: Array, **params: Array) -> Array: ...

    @abstractmethod
    def moments(self, *args: Any, **params: Any) -> Pair: ...

    @abstractmethod
    def sample_inside(self, rng: np.random.Generator, **params: Array) -> Array: ...

    @abstractmethod
    def check(self, *args: Any, **params: Any) -> None: ...

    def validate(self, params: Mapping[str, Any]) -> Columns:
        """The parameters as float arrays, with defaults for those held fixed; an error if any is wrong."""
        domains = {p.name: p.domain for p in self.parameters} | ({"bd": COUNTS} if self.binomial else {})
        given = {p.name: p.fixed for p in self.parameters if p.fixed is not None} | dict(params)
        if unknown := [name for name in given if name not in domains]:
            raise TypeError(f"{self.name} has no parameter {unknown[0]!r}; it takes {', '.join(domains)}.")
        if missing := [name for name in domains if name not in given]:
            raise TypeError(f"{self.name} needs a value for {' and '.join(missing)}.")
        arrays = {name: _numbers(f"{name} of {self.name}", given[name], domain) for name, domain in domains.items()}
        self.check(**arrays)
        return arrays

    def _at(self, function: Callable[..., Array], y: Any, params: Mapping[str, Any]) -> Array:
        return _evaluate(function, {"y": _numbers("y", y), **self.validate(params)})

    def logpdf(self, y: Any, **params: Any) -> Array:
        """The log of the density, or of the probability at an atom; -inf outside the support."""
        return self._at(self.log_density_anywhere, y, params)

    def pdf(self, y: Any, **params: Any) -> Array:
        """The density, or the probability at an atom."""
        return self._at(lambda **row: np.exp(self.log_density_anywhere(**row)), y, params)

    def logcdf(self, y: Any, **params: Any) -> Array:
        """log P(Y <= y), which stays finite after ``cdf`` underflows."""
        return self._at(lambda **row: self.log_tails_anywhere(**row)[0], y, params)

    def cdf(self, y: Any, **params: Any) -> Array:
        """P(Y <= y)."""
        return self._at(lambda **row: np.exp(self.log_tails_anywhere(**row)[0]), y, params)

    def logsf(self, y: Any, **params: Any) -> Array:
        """log P(Y > y), which stays finite after ``sf`` underflows."""
        return self._at(lambda **row: self.log_tails_anywhere(**row)[1], y, params)

    def sf(self, y: Any, **params: Any) -> Array:
        """P(Y > y)."""
        return self._at(lambda **row: np.exp(self.log_tails_anywhere(**row)[1]), y, params)

    def ppf(self, q: Any, **params: Any) -> Array:
        """The least y in the support with ``cdf(y) >= q``."""
        arrays = {"q": _numbers("q", q, PROBABILITY), **self.validate(params)}
        return _evaluate(lambda q, **row: self.invert(q, False, row), arrays)

    def isf(self, q: Any, **params: Any) -> Array:
        """The least y in the support with ``sf(y) <= q``."""
        arrays = {"q": _numbers("q", q, PROBABILITY), **self.validate(params)}
        return _evaluate(lambda q, **row: self.invert(q, True, row), arrays)

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None, **params: Any) -> Array:
        """Random draws, as floats, of shape ``size`` or else that of the parameters.

        ``rng`` (or ``random_state``) is a seed or a NumPy generator.
        """
        if rng is not None and random_state is not None:
            raise TypeError("Give rng or random_state, not both.")
        seed = random_state if rng is None else rng
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1, size=4)
        generator = np.random.default_rng(seed)
        return _evaluate(lambda **row: self.sample_inside(generator, **row), self.validate(params), size)

    def mean(self, **params: Any) -> Array:
        """The mean: infinite if one tail is too heavy, and NaN if both are."""
        return _evaluate(lambda **row: self.moments(**row)[0], self.validate(params))

    def var(self, **params: Any) -> Array:
        """The variance: infinite if a tail is too heavy, and NaN if the mean is undefined."""

        def variance(**row: Array) -> Array:
            mean, value = self.moments(**row)
            return np.where(np.isnan(mean), np.nan, np.where(np.isinf(mean), np.inf, np.maximum(value, 0.0)))

        return _evaluate(variance, self.validate(params))

    def zscore(self, y: Any, u: Any = 0.5, **params: Any) -> Array:
        """The normalised quantile residual; ``u`` in [0, 1] places it within the probability of an atom."""
        arrays = {"y": _numbers("y", y), "u": _numbers("u", u, PROBABILITY), **self.validate(params)}
        return _evaluate(self.zscore_of_rows, arrays)
