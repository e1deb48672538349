"""Families made from another family: by new parameters, or by extra probability at a point."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...autodiff import is_traced
from ..numerics.rows import take
from ..numerics.stepping import BY_DENSITY, Steps
from ..ranges import PROBABILITY, TINY, UNIT
from ..special.smooth import log1m_exp
from ..special.tails import from_smaller, log_difference
from ..types import Array, Columns, Pair, RowFunction
from .base import PARAMETER_NAMES, Family, Parameter
from .completion import pooled_moments, row_count
from .starts import share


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


class _ExtraZeros(Family):
    """The family ``base`` with one more parameter, a probability that governs its zeros."""

    base: Family
    _meaning: str

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "base" in vars(cls):
            base = cls.base
            inherited = tuple(replace(p, meaning=f"as in {base.name}") for p in base.parameters)
            name = next(name for name in (*PARAMETER_NAMES[len(inherited) :], "xi0") if name not in base.domains)
            cls.parameters = (*inherited, Parameter(name, "logit", PROBABILITY, cls._meaning, role="probability"))
            cls.data_columns = base.data_columns
            cls.support, cls.binomial = replace(base.support, low=0.0, closed_low=True), base.binomial

    @property
    def sums_tails(self) -> bool:
        return self.base.sums_tails

    def _split(self, params: Columns) -> tuple[Array, Columns]:
        """The probability, and the parameters of ``base``."""
        last = self.parameter_names[-1]
        return params[last], {name: value for name, value in params.items() if name != last}

    @abstractmethod
    def _log_shares(self, extra: Array, rest: Columns) -> Pair:
        """log P(0), and the log of the factor by which the other probabilities of ``base`` are multiplied."""

    def densities(self, params: Columns) -> RowFunction:
        extra, rest = self._split(params)
        base, (log_zero, log_factor) = self.base.densities(rest), self._log_shares(extra, rest)
        return lambda y, rows: np.where(y == 0, log_zero[rows, None], base(y, rows) + log_factor[rows, None])

    def steps(self, **params: Array) -> Steps:
        if self.base.support.low > 0:
            return super().steps(**params)
        extra, rest = self._split(params)
        base, (zero, factor) = self.base.steps(**rest), np.exp(self._log_shares(extra, rest))
        if base.cost == BY_DENSITY:
            return super().steps(**params)
        return base._replace(first=zero, second=np.where(base.second > TINY, base.second * factor, 0.0))

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        """Where the search for a count starts: the zeros are set aside, since they say nothing of the rest."""
        zero, rest = self._split(params)
        p = np.clip((below - zero) / (1.0 - zero), 0.0, 1.0)
        return np.where(p > 0, self.base.rough_quantile(p, False, rest), 0.0)

    def _log_zero(self, rest: Columns) -> Array:
        """log P(0) under ``base``."""
        with np.errstate(all="ignore"):
            return self.base.log_density(np.float64(0.0), **rest)

    def _estimate_from_positive(self, y: Array, weights: Array, *data: Array) -> dict[str, float]:
        rows = y > 0
        if not rows.any():
            return self.base.start(np.ones(1), np.ones(1), *(np.full(1, 2.0) for _ in data))
        return self.base.start(y[rows], weights[rows], *(values[rows] for values in data))


class ZeroInflated(_ExtraZeros):
    """Zero with the probability of the last parameter, and otherwise a draw from the count family ``base``."""

    _meaning = "probability of an extra zero"

    def log_density(self, y: Array, **params: Array) -> Array:
        extra, rest = self._split(params)
        ordinary = np.log1p(-extra) + self.base.log_density(y, **rest)
        return np.where(y == 0, np.log(extra + np.exp(ordinary)), ordinary)

    def _log_shares(self, extra: Array, rest: Columns) -> Pair:
        return np.log(extra + (1.0 - extra) * np.exp(self._log_zero(rest))), np.log1p(-extra)

    def estimate(self, y: Array, weights: Array, *data: Array) -> Mapping[str, float]:
        values = self._estimate_from_positive(y, weights, *data)
        expected = np.exp(self._log_zero(values | dict(zip(self.row_data, data))))
        observed = share(y == 0, weights)
        extra = (observed - np.mean(expected)) / (1.0 - np.mean(expected))
        return values | {self.parameter_names[-1]: float(np.clip(extra, 0.2 * observed, 0.95))}

    def log_tails(self, y: Array, **params: Array) -> Pair:
        extra, rest = self._split(params)
        lower, upper = self.base.log_tails_anywhere(y, **rest)
        return from_smaller(np.logaddexp(np.log(extra), np.log1p(-extra) + lower), np.log1p(-extra) + upper)

    def moments(self, **params: Array) -> Pair:
        extra, rest = self._split(params)
        mean, variance = self.base.moments(**rest)
        return (1.0 - extra) * mean, (1.0 - extra) * (variance + extra * mean * mean)

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        extra, rest = self._split(params)
        return np.where(rng.random(extra.size) < extra, 0.0, self.base.sample(rng, **rest))


class ZeroAdjusted(_ExtraZeros):
    """Zero with the probability of the last parameter, and otherwise a positive draw from ``base``."""

    _meaning = "probability of zero"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.atoms = () if cls.support.integer else (0.0,)

    def _log_positive(self, rest: Columns) -> Array:
        """log P(Y > 0) under ``base``."""
        return log1m_exp(self._log_zero(rest)) if self.base.support.contains(0.0) else 0.0

    def _log_shares(self, extra: Array, rest: Columns) -> Pair:
        return np.log(extra), np.log1p(-extra) - self._log_positive(rest)

    def log_density(self, y: Array, **params: Array) -> Array:
        zero, rest = self._split(params)
        positive = np.log1p(-zero) + (self.base.log_density(y, **rest) - self._log_positive(rest))
        return np.where(y == 0, np.log(zero), positive)

    def estimate(self, y: Array, weights: Array, *data: Array) -> Mapping[str, float]:
        return self._estimate_from_positive(y, weights, *data) | {self.parameter_names[-1]: share(y == 0, weights)}

    def information(self, **params: Array) -> dict[str, Array]:
        zero, rest = self._split(params)
        inherited = {} if self.base.support.contains(0.0) else self.base.information(**rest)
        own = {self.parameter_names[-1]: 1.0 / (zero * (1.0 - zero))}
        return {name: (1.0 - zero) * value for name, value in inherited.items()} | own

    def log_tails(self, y: Array, **params: Array) -> Pair:
        zero, rest = self._split(params)
        lower, upper = self.base.log_tails_anywhere(y, **rest)
        if self.base.support.contains(0.0):
            lower = log_difference(lower, self._log_zero(rest))
        kept = np.log1p(-zero) - self._log_positive(rest)
        lower = np.logaddexp(np.log(zero), kept + lower)
        return from_smaller(np.where(y == 0, np.log(zero), lower), np.where(y == 0, np.log1p(-zero), kept + upper))

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        if self.kind == "discrete":
            return super().quantile(below, above, **params)
        zero, rest = self._split(params)
        y = np.zeros(below.shape)
        if (rows := np.where(below < above, below, 1.0 - above) > zero * (1.0 + 1e-14)).any():
            kept = 1.0 - zero[rows]
            y[rows] = self.base.solved_quantile((below - zero)[rows] / kept, above[rows] / kept, **take(rest, rows))
        return y

    def moments(self, **params: Array) -> Pair:
        zero, rest = self._split(params)
        mean, variance = self.base.moments(**rest)
        kept = (1.0 - zero) * np.exp(-self._log_positive(rest))
        return kept * mean, kept * (variance + (1.0 - kept) * mean * mean)


class Inflated(Family):
    """The family ``base`` on (0, 1), with atoms at the ends that ``support`` includes."""

    base: Family

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.atoms = tuple(end for end in (0.0, 1.0) if cls.support.contains(end))

    @abstractmethod
    def pieces(self, *args: Any, **params: Any) -> tuple[Array, Array, Array, Columns]:
        """The probabilities of 0, of (0, 1) and of 1, and the parameters of ``base``. Traceable."""

    def _interior_start(self, y: Array, weights: Array) -> dict[str, float]:
        rows = UNIT.contains(y)
        return self.base.start(y[rows], weights[rows]) if rows.any() else self.base.start([0.3, 0.7], [1.0, 1.0])

    def log_density(self, y: Array, **params: Array) -> Array:
        zero, between, one, rest = self.pieces(**params)
        value = np.log(between) + self.base.log_density(y, **rest)
        value = np.where(y == 0, np.log(zero), value) if self.support.closed_low else value
        return np.where(y == 1, np.log(one), value) if self.support.closed_high else value

    def log_tails(self, y: Array, **params: Array) -> Pair:
        zero, between, one, rest = self.pieces(**params)
        lower, upper = (np.log(between) + tail for tail in self.base.log_tails_anywhere(y, **rest))
        return from_smaller(np.logaddexp(np.log(zero), lower), np.logaddexp(np.log(one), upper))

    def log_before(self, y: Array, **params: Array) -> Array:
        zero, between, _, _ = self.pieces(**params)
        return np.where(y == 1, np.log(zero + between), -np.inf)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        zero, between, one, rest = self.pieces(**params)
        below = np.where(below <= zero * (1.0 + 1e-14), 0.0, (below - zero) / between)
        return self.base.solved_quantile(np.minimum(below, 1.0), np.clip((above - one) / between, 0.0, 1.0), **rest)

    def moments(self, **params: Array) -> Pair:
        zero, between, one, rest = self.pieces(**params)
        return pooled_moments([zero, between, one], [(0.0, 0.0), self.base.moments(**rest), (1.0, 0.0)])

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        zero, _, one, rest = self.pieces(**params)
        u = rng.random(row_count(params))
        return np.where(u < zero, 0.0, np.where(1.0 - u < one, 1.0, self.base.sample_inside(rng, **rest)))
