"""The base class of all families, with the distribution functions that users call."""

from abc import ABC
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..ranges import PROBABILITY, UNIT
from ..types import Array, Columns
from .arguments import as_numbers, evaluate
from .completion import Completed
from .parameters import PARAMETER_NAMES, Parameter
from .shortfall import log_excess

__all__ = ["PARAMETER_NAMES", "Family", "Parameter"]

#: Draws at a time. Many families take two kinds of random number in turn, so what a seed gives depends on this.
_DRAWS = 16384


class Family(Completed, ABC):
    """A distribution with named parameters, each with a link.

    A subclass gives ``parameters``, ``support`` and ``log_density``, and usually start values. Derivatives,
    tails, quantiles, samples and moments follow from the log-density. ``log_tails``, ``quantile``, ``moments``
    and ``sample`` may be overridden with closed forms; they are given one-dimensional arrays of valid values.

    The distribution functions take parameters and row data by keyword, and all their arguments broadcast.

    Parameters
    ----------
    mu_link, sigma_link, nu_link, tau_link : str or Link, optional
        Links to use in place of the defaults: one keyword for each parameter.
    """

    def validate(self, params: Mapping[str, Any]) -> Columns:
        """The parameters as float arrays, with defaults for those held fixed; an error if any is wrong."""
        domains = self.domains
        given = {p.name: p.fixed for p in self.parameters if p.fixed is not None} | dict(params)
        if unknown := [name for name in given if name not in domains]:
            raise TypeError(f"{self.name} has no parameter {unknown[0]!r}; it takes {', '.join(domains)}.")
        if missing := [name for name in domains if name not in given]:
            raise TypeError(f"{self.name} needs a value for {' and '.join(missing)}.")
        arrays = {name: as_numbers(f"{name} of {self.name}", given[name], domain) for name, domain in domains.items()}
        self.check(**arrays)
        return arrays

    def _at(self, function: Callable[..., Array], y: Any, params: Mapping[str, Any]) -> Array:
        return evaluate(function, {"y": as_numbers("y", y), **self.validate(params)})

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

    def log_between(self, start: Any, end: Any, /, **params: Any) -> Array:
        """log P(start < Y <= end), which keeps its accuracy for an interval that is narrow or far out."""
        arrays = {"y": as_numbers("start", start), "u": as_numbers("end", end), **self.validate(params)}
        return evaluate(lambda y, u, **row: self.log_probability(y, u, row), arrays)

    def ppf(self, q: Any, **params: Any) -> Array:
        """The least y in the support with ``cdf(y) >= q``."""
        arrays = {"q": as_numbers("q", q, PROBABILITY), **self.validate(params)}
        return evaluate(lambda q, **row: self.invert(q, False, row), arrays)

    def isf(self, q: Any, **params: Any) -> Array:
        """The least y in the support with ``sf(y) <= q``."""
        arrays = {"q": as_numbers("q", q, PROBABILITY), **self.validate(params)}
        return evaluate(lambda q, **row: self.invert(q, True, row), arrays)

    def hazard(self, y: Any, **params: Any) -> Array:
        """The density over P(Y > y). For a count or an atom it is P(Y = y) over P(Y >= y)."""

        def hazard(y: Array, **row: Array) -> Array:
            at_risk = self.log_tails_anywhere(self.just_below(y), **row)[1]
            return np.exp(self.log_density_anywhere(y, **row) - at_risk)

        return self._at(hazard, y, params)

    def expected_shortfall(self, level: Any, tail: str = "upper", **params: Any) -> Array:
        """The mean of the outcomes above the quantile at ``level``, or with ``tail="lower"`` of those below it.

        A count or an atom at the quantile counts in part, so that the tail holds exactly its probability.
        """
        if tail not in ("upper", "lower"):
            raise ValueError(f'tail must be "upper" or "lower", not {tail!r}.')
        upper = tail == "upper"

        def shortfall(q: Array, **row: Array) -> Array:
            y = self.invert(q, False, row)
            return y + np.exp(self.log_excess(y, upper, row)) / (1.0 - q if upper else -q)

        return evaluate(shortfall, {"q": as_numbers("level", level, UNIT), **self.validate(params)})

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        return log_excess(self, y, upper, params)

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
        return evaluate(lambda **row: self.sample_inside(generator, **row), self.validate(params), size, _DRAWS)

    def mean(self, **params: Any) -> Array:
        """The mean: infinite if one tail is too heavy, and NaN if both are."""
        return evaluate(lambda **row: self.moments(**row)[0], self.validate(params))

    def var(self, **params: Any) -> Array:
        """The variance: infinite if a tail is too heavy, and NaN if the mean is undefined."""

        def variance(**row: Array) -> Array:
            mean, value = self.moments(**row)
            return np.where(np.isnan(mean), np.nan, np.where(np.isinf(mean), np.inf, np.maximum(value, 0.0)))

        return evaluate(variance, self.validate(params))

    def zscore(self, y: Any, u: Any = 0.5, **params: Any) -> Array:
        """The normalised quantile residual; ``u`` in [0, 1] places it within the probability of an atom."""
        arrays = {"y": as_numbers("y", y), "u": as_numbers("u", u, PROBABILITY), **self.validate(params)}
        return evaluate(self.zscore_of_rows, arrays)
