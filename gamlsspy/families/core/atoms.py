"""Families that put probability on a few points, and share the rest as another family does."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..numerics.rows import take
from ..numerics.stepping import BY_DENSITY, Steps
from ..ranges import PROBABILITY, TINY
from ..special.smooth import log1m_exp
from ..special.tails import from_smaller, log_difference
from ..types import Array, Columns, Pair, RowFunction
from .base import PARAMETER_NAMES, Family, Parameter
from .completion import ROUNDING, pooled_moments, row_count
from .starts import share

#: The probability put on each point, the multiplier of the other family's probabilities, and that family's arguments.
Pieces = tuple[Sequence[Array], Array, Columns]


class WithAtoms(Family):
    """Each of ``points``, which rise, with some probability, and otherwise a draw from ``base``."""

    base: Family
    points: tuple[float, ...] = (0.0,)

    @abstractmethod
    def pieces(self, *args: Any, **params: Any) -> Pieces:
        """The points' probabilities, what they leave, and the arguments of ``base``. Traceable."""

    def is_shared(self, point: float) -> bool:
        """Whether a draw from ``base`` can be this point too."""
        return point in self.base.atoms or bool(self.base.support.integer and self.base.support.contains(point))

    @property
    def _only_at_bottom(self) -> bool:
        """Whether the probabilities above the least value are as smooth as those of ``base``."""
        return self.points == (self.support.low,) and self.base.support.low <= self.support.low + 1

    @property
    def sums_tails(self) -> bool:
        return self._only_at_bottom and self.base.sums_tails

    def _with_points(self, y: Array, value: Array, shares: Sequence[Array]) -> Array:
        """The log-density, given the part of it that comes from ``base``."""
        for point, p in zip(self.points, shares):
            value = np.where(y == point, np.log(p + np.exp(value) if self.is_shared(point) else p), value)
        return value

    def log_density(self, y: Array, **params: Array) -> Array:
        shares, kept, rest = self.pieces(**params)
        return self._with_points(y, np.log(kept) + self.base.log_density(y, **rest), shares)

    def densities(self, params: Columns) -> RowFunction:
        shares, kept, rest = self.pieces(**params)
        base, log_kept = self.base.densities(rest), np.log(kept)
        return lambda y, rows: self._with_points(
            y, log_kept[rows, None] + base(y, rows), [p[rows, None] for p in shares]
        )

    def steps(self, **params: Array) -> Steps:
        if not self._only_at_bottom or self.base.support.low > self.support.low:
            return super().steps(**params)
        (extra,), kept, rest = self.pieces(**params)
        if (base := self.base.steps(**rest)).cost == BY_DENSITY:
            return super().steps(**params)
        first = extra + kept * base.first * self.is_shared(self.support.low)
        return base._replace(first=first, second=np.where(base.second > TINY, base.second * kept, 0.0))

    def log_tails(self, y: Array, **params: Array) -> Pair:
        shares, kept, rest = self.pieces(**params)
        lower, upper = (np.log(kept) + tail for tail in self.base.log_tails_anywhere(y, **rest))
        for point, p in zip(self.points, shares):
            lower = np.where(point <= y, np.logaddexp(lower, np.log(p)), lower)
            if point > self.support.low:
                upper = np.where(point > y, np.logaddexp(upper, np.log(p)), upper)
        return from_smaller(lower, upper)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        """A point, or else the quantile of ``base`` once the points' probabilities on each side are taken away."""
        shares, kept, rest = self.pieces(**params)
        y, from_below, left, right = np.full(below.shape, np.nan), below < above, below, above
        for point, p in zip(self.points, shares):
            if point == self.support.low:  # what ``base`` adds there is left to its own quantile
                lower, upper = p, 1.0 - p
            else:
                lower, upper = np.exp(self.log_tails_anywhere(np.full(y.shape, point), **params))
            passed = np.where(from_below, below > lower * (1.0 + ROUNDING), above < upper * (1.0 - ROUNDING))
            y[~passed & np.isnan(y) & np.where(from_below, below >= lower - p, above < upper + p)] = point
            left, right = left - p * passed, right - p * ~passed
        if (rows := np.isnan(y)).any():
            left, right = (np.clip(side / kept, 0.0, 1.0)[rows] for side in (left, right))
            if self.kind == "discrete":
                y[rows] = self.base.rough_quantile(left, False, take(rest, rows))
            else:
                y[rows] = self.base.solved_quantile(left, right, **take(rest, rows))
        return y

    def moments(self, **params: Array) -> Pair:
        shares, kept, rest = self.pieces(**params)
        return pooled_moments([kept, *shares], [self.base.moments(**rest), *((point, 0.0) for point in self.points)])

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        shares, _, rest = self.pieces(**params)
        chosen = (rng.random(row_count(params)) >= np.cumsum(shares, axis=0)).sum(axis=0)
        return np.choose(chosen, [*self.points, self.base.sample_inside(rng, **rest)])


class _ExtraZeros(WithAtoms):
    """The family ``base`` with one more parameter, a probability that governs its zeros."""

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
            cls.atoms = () if base.support.integer else (0.0,)

    def pieces(self, **params: Array) -> Pieces:
        extra = params.pop(self.parameter_names[-1])
        return [extra], 1.0 - extra, params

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
    """Zero with the probability of the last parameter, and otherwise a draw from the count family ``base``.

    Parameters
    ----------
    **links : str or Link, optional
        Links to use in place of the defaults, such as ``sigma_link="probit"``.

    References
    ----------
    Lambert, D. (1992). Zero-inflated Poisson regression, with an application to defects in manufacturing. Technometrics
    34, 1-14.

    Examples
    --------
    >>> from gamlsspy import families
    >>> class ZIGEOM(families.ZeroInflated):
    ...     base = families.GEOM()
    >>> ZIGEOM().pdf([0, 1], mu=1, sigma=0.2).round(3)
    array([0.6, 0.2])
    """

    _meaning = "probability of an extra zero"

    def estimate(self, y: Array, weights: Array, *data: Array) -> Mapping[str, float]:
        values = self._estimate_from_positive(y, weights, *data)
        expected = float(np.mean(np.exp(self._log_zero(values | dict(zip(self.row_data, data))))))
        return values | {self.parameter_names[-1]: extra_share(share(y == 0, weights), expected)}


def extra_share(observed: float, expected: float) -> float:
    """A start for the probability added to a point: the excess of its rows over the ``expected`` share."""
    return float(np.clip((observed - expected) / (1.0 - expected), 0.2 * observed, 0.95))


class ZeroAdjusted(_ExtraZeros):
    """Zero with the probability of the last parameter, and otherwise a positive draw from ``base``.

    Parameters
    ----------
    **links : str or Link, optional
        Links to use in place of the defaults, such as ``nu_link="probit"``.

    Examples
    --------
    >>> from gamlsspy import families
    >>> class ZALOGNO(families.ZeroAdjusted):
    ...     base = families.LOGNO()
    >>> ZALOGNO().cdf(0, mu=1, sigma=0.5, nu=[0.3, 0.6]).round(3)
    array([0.3, 0.6])
    """

    _meaning = "probability of zero"

    @property
    def _is_hurdle(self) -> bool:
        """Whether ``base`` has zeros of its own, which are taken out."""
        return super().is_shared(0.0)

    def is_shared(self, point: float) -> bool:
        return False

    def pieces(self, **params: Array) -> Pieces:
        shares, kept, rest = super().pieces(**params)
        return shares, kept * np.exp(-log1m_exp(self._log_zero(rest))) if self._is_hurdle else kept, rest

    def estimate(self, y: Array, weights: Array, *data: Array) -> Mapping[str, float]:
        return self._estimate_from_positive(y, weights, *data) | {self.parameter_names[-1]: share(y == 0, weights)}

    def information(self, **params: Array) -> dict[str, Array]:
        (zero,), kept, rest = super().pieces(**params)
        inherited = {} if self._is_hurdle else self.base.information(**rest)
        return {name: kept * value for name, value in inherited.items()} | {self.parameter_names[-1]: 1 / (zero * kept)}

    def log_tails(self, y: Array, **params: Array) -> Pair:
        if not self._is_hurdle:
            return super().log_tails(y, **params)
        (zero,), kept, rest = self.pieces(**params)
        lower, upper = self.base.log_tails_anywhere(y, **rest)
        lower = np.logaddexp(np.log(zero), np.log(kept) + log_difference(lower, self._log_zero(rest)))
        upper = np.log(kept) + upper
        return from_smaller(np.where(y == 0, np.log(zero), lower), np.where(y == 0, np.log1p(-zero), upper))

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        if not self._is_hurdle:
            return super().quantile(below, above, **params)
        (zero,), kept, rest = self.pieces(**params)
        y = np.zeros(below.shape)
        if (rows := below > zero).any():
            y[rows] = self.base.rough_quantile((above / kept)[rows], True, take(rest, rows))
        return y

    def moments(self, **params: Array) -> Pair:
        _, kept, rest = self.pieces(**params)
        mean, variance = self.base.moments(**rest)
        return kept * mean, kept * (variance + (1.0 - kept) * mean * mean)

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        return Family.sample(self, rng, **params)
