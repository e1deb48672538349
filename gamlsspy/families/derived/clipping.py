"""Clipped families: a response that sits on a bound whenever another would have passed it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from ..catalogue.registry import get_family
from ..core.base import Family
from ..core.completion import ROUNDING, pooled_moments, row_count
from ..numerics.rows import take
from ..types import Array, Columns, Pair, RowFunction
from .truncation import Truncated
from .wrapper import Wrapper


class Clipped(Wrapper):
    """min(max(X, low), high), where X follows ``base``. Make one with `clipped`.

    Parameters
    ----------
    base : Family
        The family before clipping.
    low, high : float or None
        The bounds.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.clipped("LO", low=0).base
    LO()
    """

    how = "clipped"

    def __init__(self, base: Family, low: float | None, high: float | None) -> None:
        self.low, self.high, support = low, high, base.support
        if low is not None and low > support.low:
            support = replace(support, low=low, closed_low=True)
        if high is not None and high < support.high:
            support = replace(support, high=high, closed_high=True)
        #: The bounds that cut something off, and so have its probability.
        self._ends = tuple(end for end in (support.low, support.high) if base.support.low < end < base.support.high)
        arguments = ", ".join(f"{side}={x:.15g}" for side, x in (("low", low), ("high", high)) if x is not None)
        if not (self._ends and support.low < support.high):
            raise ValueError(
                f"{base.name} takes {base.support}, so it cannot be clipped at {arguments}: a bound must lie inside "
                "that range, with low below high. For a probability at an end of the range, use families.inflated()."
            )
        if support.integer and any(end % 1 for end in self._ends):
            raise ValueError(f"{base.name} takes whole numbers, so it cannot be clipped at {arguments}.")
        self.support = support
        self.atoms = () if support.integer else tuple(sorted({*self._ends, *filter(support.contains, base.atoms)}))
        super().__init__(base, arguments)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"clipped": [self.low, self.high], "base": self.base.to_dict()}

    def around(self, family: Family) -> Self:
        return type(self)(family, self.low, self.high)

    def top(self, params: Mapping[str, Array]) -> Array:
        return np.minimum(self.base.top(params), self.support.high)

    def base_interval(self, low: Array, high: Array, data: Mapping[str, Array]) -> Pair:
        start, end, least, most = low, high, self.support.low, self.support.high
        if least in self._ends:
            start = np.where((low < least) | (high == least), -np.inf, start)
        if most in self._ends:
            start, end = np.where(low == most, self.base.just_below(most), start), np.where(high >= most, np.inf, end)
        return start, end

    def log_density(self, y: Array, **params: Array) -> Array:
        on_bound = (y == self._ends[0]) | (y == self._ends[-1])
        # The other rows ask for the probability of the whole line, which costs nothing.
        low, high = self.base_interval(y, y, params)
        log_mass = self.base.log_probability(np.where(on_bound, low, -np.inf), np.where(on_bound, high, np.inf), params)
        return np.where(on_bound, log_mass, self.base.log_density(y, **params))

    def densities(self, params: Columns) -> RowFunction:
        base = self.base.densities(params)
        masses = {end: self.base.log_probability(*self.base_interval(end, end, params), params) for end in self._ends}

        def log_density(y: Array, rows: Array) -> Array:
            value = base(y, rows)
            for end, mass in masses.items():
                value = np.where(y == end, mass[rows, None], value)
            return value

        return log_density

    def log_tails(self, y: Array, **params: Array) -> Pair:
        return self.base.log_tails_anywhere(y, **params)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        low, high, y = self.support.low, self.support.high, np.full(below.shape, np.nan)
        if self.kind == "discrete":
            return np.clip(self.base.rough_quantile(below, False, params), low, high)
        if low in self._ends:
            lower, upper = np.exp(self.base.log_tails_anywhere(np.full(y.shape, low), **params))
            y[np.where(below < above, below <= lower * (1.0 + ROUNDING), above >= upper * (1.0 - ROUNDING))] = low
        if (rows := np.isnan(y)).any():
            y[rows] = np.clip(self.base.solved_quantile(below[rows], above[rows], **take(params, rows)), low, high)
        return y

    def moments(self, **params: Array) -> Pair:
        """Those of a mixture of the two bounds and of ``base`` truncated to them."""
        low, high, size = self.support.low, self.support.high, row_count(params)
        inside = Truncated(self.base, *(end if end in self._ends else None for end in (low, high)))
        cuts = [np.full(size, cut) for cut in (-np.inf, self.base.just_below(low), high, np.inf)]
        shares = [np.exp(self.base.log_probability(start, end, params)) for start, end in pairwise(cuts)]
        return pooled_moments(shares, [(low, 0.0), inside.moments(**params), (high, 0.0)])

    def sample(self, rng: np.random.Generator, **params: Array) -> Array:
        return np.clip(self.base.sample_inside(rng, **params), self.support.low, self.support.high)


def clipped(family: str | Family | type[Family], low: float | None = None, high: float | None = None) -> Clipped:
    """The family of a response that sits on a bound whenever a draw from `family` would pass it, as rainfall does on 0.

    The likelihood is that of censoring at the bounds. But here the bound is the true response, so it has a
    probability in every centile, mean, simulation and score.

    Parameters
    ----------
    family : str or Family
        Any family. The clipped one has its parameters and links, which describe the draw before it is clipped.
    low, high : float, optional
        The bounds, of which at least one is needed.

    Returns
    -------
    Family

    References
    ----------
    Tobin, J. (1958). Estimation of relationships for limited dependent variables. Econometrica 26, 24-36.

    Examples
    --------
    >>> from gamlsspy import families
    >>> rain = families.clipped("LO", low=0)
    >>> print(rain.pdf(0, mu=0, sigma=1), rain.ppf(0.3, mu=0, sigma=1), rain.mean(mu=0, sigma=1).round(4))
    0.5 0.0 0.6931
    """
    for side, bound in (("low", low), ("high", high)):
        if bound is not None and (not isinstance(bound, Real) or isinstance(bound, bool) or np.isnan(float(bound))):
            raise ValueError(
                f"{side} must be one number, not {bound!r:.60}. For limits that differ by row, use Surv()."
            )
    low, high = (None if x is None or x == far else float(x) for x, far in ((low, -np.inf), (high, np.inf)))
    if low is None and high is None:
        raise ValueError("clipped() needs a bound: give low, high or both.")
    return Clipped(get_family(family), low, high)
