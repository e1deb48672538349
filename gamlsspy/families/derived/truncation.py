"""Truncated families: a response that is seen only if it lies between two bounds."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ..catalogue.registry import get_family
from ..core.base import Family
from ..core.completion import row_count
from ..numerics import discrete
from ..numerics.continuous import Continuous
from ..numerics.rows import take
from ..ranges import POSITIVE, UNIT, Interval
from ..special.tails import from_smaller
from ..types import Array, Columns, Pair, RowFunction
from .bracketing import quantile_between
from .wrapper import Wrapper

#: A number, the name of a column, or None for no bound.
Bound = float | str | None

#: The untruncated quantile function is not used where the probability between the bound and the quantile is under
#: this share of the tail beyond them, since their sum would lose its digits.
_RESOLVED = 1e-4
#: Nor is it used for a probability that has nearly underflowed.
_LEAST = 1e-290


def _checked(side: str, bound: object) -> Bound:
    if bound is None or isinstance(bound, str):
        return bound
    if not isinstance(bound, Real) or isinstance(bound, bool) or np.isnan(float(bound)):
        raise ValueError(
            f"{side} must be a number or the name of a column, not {bound!r:.60}. "
            "For a bound that differs by row, put it in the data frame and give its name."
        )
    return None if bound == {"low": -np.inf, "high": np.inf}[side] else float(bound)


def _narrowed(support: Interval, low: Bound, high: Bound) -> Interval:
    """The part of the support that lies within those bounds that are numbers."""
    if isinstance(low, float) and low > support.low:
        support = replace(support, low=float(np.ceil(low)) if support.integer else low, closed_low=True)
    if isinstance(high, float) and high < support.high:
        support = replace(support, high=float(np.floor(high)) if support.integer else high, closed_high=True)
    return support


class Truncated(Wrapper):
    """The family ``base``, given that ``low <= Y <= high``. Make one with `truncated`.

    Parameters
    ----------
    base : Family
        The family before truncation.
    low, high : float, str or None
        The bounds, or the columns that hold them.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.truncated("GA", low=500).base
    GA()
    """

    how = "truncated"

    def __init__(self, base: Family, low: Bound, high: Bound) -> None:
        self.low, self.high = low, high
        bounds = {side: bound for side, bound in (("low", low), ("high", high)) if bound is not None}
        self.data_columns = {side: bound for side, bound in bounds.items() if isinstance(bound, str)}
        self.support = _narrowed(base.support, low, high)
        self.atoms = tuple(atom for atom in base.atoms if self.support.contains(atom))
        text = (f"{side}={b!r}" if isinstance(b, str) else f"{side}={b:.15g}" for side, b in bounds.items())
        super().__init__(base, ", ".join(text))
        if not self.support.low < self.support.high:
            raise ValueError(
                f"{self.name} leaves no range of values: {base.name} takes {base.support}, and low must be below high."
            )

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"truncated": [self.low, self.high], "base": self.base.to_dict()}

    def around(self, family: Family) -> Self:
        return type(self)(family, self.low, self.high)

    def bounds(self, data: Mapping[str, Array]) -> Pair:
        """The lower and the upper bound, taken from the row data where they differ by row."""
        low = data["low"] if isinstance(self.low, str) else -np.inf if self.low is None else self.low
        high = data["high"] if isinstance(self.high, str) else np.inf if self.high is None else self.high
        return low, high

    def _log_kept(self, params: Columns) -> Array:
        """log P(low <= Y <= high) under ``base``."""
        low, high = self.bounds(params)
        return self.base.log_probability(self.base.just_below(low), high, self.base_arguments(params))

    def log_density(self, y: Array, **params: Array) -> Array:
        value = self.base.log_density(y, **self.base_arguments(params)) - self._log_kept(params)
        low, high = self.bounds(params)
        return np.where((y < low) | (y > high), -np.inf, value) if self.data_columns else value

    def densities(self, params: Columns) -> RowFunction:
        base, log_kept = self.base.densities(self.base_arguments(params)), self._log_kept(params)
        low, high = (np.broadcast_to(bound, log_kept.shape)[:, None] for bound in self.bounds(params))

        def log_density(y: Array, rows: Array) -> Array:
            value = base(y, rows) - log_kept[rows, None]
            return np.where((y < low[rows]) | (y > high[rows]), -np.inf, value) if self.data_columns else value

        return log_density

    def base_interval(self, low: Array, high: Array, data: Mapping[str, Array]) -> Pair:
        """The part of the interval (low, high] that lies within the bounds. Traceable."""
        least, most = self.bounds(data)
        return np.maximum(low, self.base.just_below(least)), np.minimum(high, most)

    def log_probability(self, low: Array, high: Array, params: Columns) -> Array:
        inside = self.base.log_probability(*self.base_interval(low, high, params), self.base_arguments(params))
        return inside - self._log_kept(params)

    def log_tails(self, y: Array, **params: Array) -> Pair:
        return from_smaller(self.log_probability(-np.inf, y, params), self.log_probability(y, np.inf, params))

    def check(self, **params: Array) -> None:
        super().check(**params)
        low, high = np.broadcast_arrays(*self._ends(params))
        if (bad := low > high if self.kind == "discrete" else low >= high).any():
            raise ValueError(f"The bounds of {self.name} leave no values: from {low[bad][0]:g} to {high[bad][0]:g}.")

    def _ends(self, params: Columns) -> Pair:
        """The least and the greatest value of each row."""
        low, high = self.bounds(params)
        low, high = np.maximum(low, self.support.low), np.minimum(high, self.base.top(params))
        return (np.ceil(low), np.floor(high)) if self.kind == "discrete" else (low, high)

    def quantile(self, below: Array, above: Array, **params: Array) -> Array:
        rest, (low, high) = self.base_arguments(params), self.bounds(params)
        under = np.exp(self.base.log_probability(-np.inf, self.base.just_below(low), rest))
        over, kept = np.exp(self.base.log_probability(high, np.inf, rest)), np.exp(self._log_kept(params))
        lower, upper = under + below * kept, over + above * kept
        tail = np.minimum(lower, upper)
        usable = (np.minimum(below, above) * kept > _RESOLVED * tail) & (tail > _LEAST)
        y = np.full(below.shape, np.nan)
        for from_above, p in ((False, lower), (True, upper)):
            if (rows := usable & ((upper < lower) == from_above)).any():
                y[rows] = self.base.invert(p[rows], from_above, take(rest, rows))
        low, high = self._ends(params)
        y = np.where(below <= 0, low, np.where(above <= 0, high, np.clip(y, low, high)))
        return np.where(np.isnan(y), low, y) if self.kind == "discrete" else y

    def searched_quantile(self, below: Array, above: Array, params: Columns) -> Array:
        return quantile_between(self.log_tails_anywhere, below, above, self._ends(params), params)

    def invert(self, p: Array, upper: bool, params: Columns) -> Array:
        return np.clip(super().invert(p, upper, params), *self._ends(params))

    def moments(self, **params: Array) -> Pair:
        size = row_count(params)
        low: Array
        low, high = (np.broadcast_to(end, size) for end in self._ends(params))
        if self.kind == "discrete":
            return discrete.moments(self.densities(params), low, high, params)
        mean, variance = np.empty((2, size))
        for ends in ((True, True), (True, False), (False, True), (False, False)):
            if (rows := (np.isfinite(low) == ends[0]) & (np.isfinite(high) == ends[1])).any():
                mean[rows], variance[rows] = self._moments_from(ends, low[rows], high[rows], take(params, rows))
        return mean, variance

    def _moments_from(self, finite: tuple[bool, bool], low: Array, high: Array, params: Columns) -> Pair:
        """The moments of rows whose bounds are finite on the same sides, measured from a bound."""
        if not any(finite):
            return self.base.moments(**self.base_arguments(params))
        origin = low if finite[0] else high
        unit = high - low if all(finite) else np.full(low.shape, 1.0 if finite[0] else -1.0)
        shift = np.log(np.abs(unit)) - self._log_kept(params) - self.log_masses(params)[1]

        def log_density(x: Array, origin: Array, unit: Array, shift: Array, **rest: Array) -> Array:
            return self.base.log_density(self.base.off_atoms(origin + unit * x), **rest) + shift

        columns = self.base_arguments(params) | {"origin": origin, "unit": unit, "shift": shift}
        mean, variance = Continuous(log_density, UNIT if all(finite) else POSITIVE).moments(columns)
        return self.with_atoms(origin + unit * mean, unit * unit * variance, params)


def truncated(family: str | Family | type[Family], low: Bound = None, high: Bound = None) -> Truncated:
    """The family of a response that is seen only if ``low <= Y <= high``.

    Parameters
    ----------
    family : str or Family
        Any family. The truncated one has its parameters and links, which describe Y before truncation.
    low, high : float or str, optional
        A bound, or the name of the column that holds each row's bound. The distribution functions then take
        that row data as ``low=`` or ``high=``. A bound itself is included: ``low=1`` leaves out a count of zero.

    Returns
    -------
    Family

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.truncated("EXP", low=500).mean(mu=[1000, 2000]).round()
    array([1500., 2500.])
    """
    found = bounded(family, low, high)
    base = found.base
    if found.low == 0 == base.support.low and (base.kind == "discrete" or 0 in base.atoms):
        instead = "write low=1" if base.kind == "discrete" else f"use the family that {base.name} adds them to"
        raise ValueError(
            f"low=0 would leave {base.name} as it is, because a bound is included, unlike in R's gen.trun(0). "
            f"To leave out the zeros, {instead}; to keep them, leave out low."
        )
    return found


def bounded(family: str | Family | type[Family], low: Bound, high: Bound) -> Truncated:
    """`truncated`, for bounds that a user has already had accepted: those of a saved model, or of another family."""
    base, low, high = get_family(family), _checked("low", low), _checked("high", high)
    if low is None and high is None:
        raise ValueError("truncated() needs a bound: give low, high or both.")
    if isinstance(base, Truncated):
        raise ValueError(f"{base.name} is truncated already. Give both bounds in one call of truncated().")
    for side, bound in (("low", low), ("high", high)):
        if isinstance(bound, str) and side in base.domains:
            raise ValueError(f"{base.name} already has a value named {side}, so its bound cannot be a column.")
    return Truncated(base, low, high)
