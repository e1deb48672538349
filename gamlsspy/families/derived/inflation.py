"""Inflated families: any family, with a probability of its own on each of a few values."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..catalogue.registry import get_family
from ..core.atoms import Pieces, WithAtoms, extra_share
from ..core.base import Family, Parameter
from ..core.starts import share, weighted_mean
from ..links import Link
from ..numerics.rows import take
from ..ranges import POSITIVE, PROBABILITY
from ..scoring import crps_of_rows
from ..types import Array, Columns, RowFunction
from .wrapper import Wrapper

#: Each value has a parameter, and the derivatives grow with the square of their number.
MAX_POINTS = 10


def _parameter(point: float, alone: bool) -> Parameter:
    name = "xi" + np.format_float_positional(point, trim="-").replace("-", "m").replace(".", "_")
    if alone:
        return Parameter(name, "logit", PROBABILITY, f"probability put on {point:g}", role="probability")
    return Parameter(name, "log", POSITIVE, f"odds of {point:g} against a draw from the family", role="probability")


class Inflated(Wrapper, WithAtoms):
    """Each of ``points`` with a probability of its own, and otherwise ``base``. Make one with `inflated`.

    Parameters
    ----------
    base : Family
        The family of the other responses.
    points : tuple of float
        The values that have probabilities of their own.
    **links : str or Link, optional
        Other links, such as ``xi0_link="probit"``.

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.inflated("GA").parameter_names
    ('mu', 'sigma', 'xi0')
    """

    how = "inflated"

    def __init__(self, base: Family, points: tuple[float, ...], **links: str | Link) -> None:
        self.points, support = points, base.support
        if support.integer and any(point % 1 or point < 0 for point in points):
            raise ValueError(f"{base.name} takes whole numbers, so at must hold whole numbers that are not negative.")
        if base.binomial and points != (0.0,):
            raise ValueError(f"{base.name} can be inflated only at 0, since each row has its own number of trials.")
        if points[0] <= support.low:
            support = replace(support, low=points[0], closed_low=True)
        if points[-1] >= support.high:
            support = replace(support, high=points[-1], closed_high=True)
        self.support, self.atoms = support, () if support.integer else tuple(sorted({*points, *base.atoms}))
        self.parameters = tuple(_parameter(point, len(points) == 1) for point in points)
        self._names = tuple(parameter.name for parameter in self.parameters)
        if taken := set(self._names) & set(base.domains):
            raise ValueError(f"{base.name} already has the parameter {taken.pop()}.")
        text = ", ".join(f"{point:.15g}" for point in points)
        super().__init__(base, f"at={text}" if len(points) == 1 else f"at=[{text}]", **links)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"inflated": list(self.points), "base": self.base.to_dict()}

    def around(self, family: Family) -> Self:
        return type(self)(family, self.points, **{f"{name}_link": self.links[name] for name in self._names})

    def is_needless(self, family: Family) -> bool:
        return {*self.points} <= {*family.atoms, *(family.points if isinstance(family, WithAtoms) else ())}

    @property
    def formula_targets(self) -> dict[str, tuple[str, ...]]:
        targets = self.base.formula_targets
        return targets | {name: (name,) for name in self._names} if len(targets) > 1 else targets

    def pieces(self, **params: Array) -> Pieces:
        own, rest = [params[name] for name in self._names], self.base_arguments(params)
        if len(own) == 1:
            return own, 1.0 - own[0], rest
        total = 1.0 + sum(own)
        return [odds / total for odds in own], 1.0 / total, rest

    @property
    def _has_gap(self) -> bool:
        """Whether there are values between a point and the range of ``base``, which nothing gives."""
        own, step = self.base.support, float(self.support.integer)
        return self.support.low < own.low - step or self.support.high > own.high + step

    def _without_gap(self, y: Array, value: Array) -> Array:
        if not self._has_gap:
            return value
        outside = (y < self.base.support.low) | (y > self.base.support.high)
        for point in self.points:
            outside = outside & (y != point)
        return np.where(outside, -np.inf, value)

    def log_density(self, y: Array, **params: Array) -> Array:
        return self._without_gap(y, super().log_density(y, **params))

    def densities(self, params: Columns) -> RowFunction:
        log_density = super().densities(params)
        return lambda y, rows: self._without_gap(y, log_density(y, rows))

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        y, weights, *columns = np.broadcast_arrays(y, weights, *args, *data.values())
        data, rows = dict(zip([*self.row_data[: len(args)], *data], columns)), ~np.isin(y, self.points)
        if not rows.any():
            raise ValueError(f"Every response is at an inflated value of {self.name}, so none is left to fit it to.")
        values, shares = self.base.start(y[rows], weights[rows], **take(data, rows)), []
        for point in self.points:
            expected = self.base.pdf(point, **values, **data) if self.is_shared(point) else 0.0
            shares.append(extra_share(share(y == point, weights), weighted_mean(expected + 0.0 * y, weights)))
        divisor = 1.0 if len(shares) == 1 else max(1.0 - sum(shares), share(rows, weights))
        return values | {name: p / divisor for name, p in zip(self._names, shares)}

    def information(self, **params: Array) -> dict[str, Array]:
        if any(map(self.is_shared, self.points)):
            return {}
        shares, kept, rest = self.pieces(**params)
        # A probability p has information 1 / (p (1 - p)), and the log of its odds against the others p (1 - p).
        own = [p * (1.0 - p) / params[name] ** 2 for name, p in zip(self._names, shares)]
        own = [1.0 / (shares[0] * kept)] if len(own) == 1 else own
        return {name: kept * x for name, x in self.base.information(**rest).items()} | dict(zip(self._names, own))

    def log_excess(self, y: Array, upper: bool, params: Columns) -> Array:
        shares, kept, rest = self.pieces(**params)
        own = sum(p * np.maximum(point - y if upper else y - point, 0.0) for point, p in zip(self.points, shares))
        return np.logaddexp(np.log(own), np.log(kept) + self.base.log_excess(y, upper, rest))

    def closed_crps(self, y: Array, **params: Array) -> Array | None:
        """A mixture scores the weighted mean of its parts' scores, less w w' times the integral of (F - F')^2 for
        each pair of parts. Between a point and ``base``, that integral is the point's score.
        """
        if not self._has_gap and {*self.points} <= {self.support.low, self.support.high}:
            return None  # one sweep of the density does
        shares, kept, rest = self.pieces(**params)
        score, points = kept * crps_of_rows(self.base, y, **rest), list(zip(self.points, shares))
        for point, p in points:
            score += p * (np.abs(y - point) - kept * crps_of_rows(self.base, np.full(y.shape, point), **rest))
        return score - sum(p * q * (b - a) for (a, p), (b, q) in itertools.combinations(points, 2))


def inflated(family: str | Family | type[Family], at: float | Sequence[float] = 0, **links: str | Link) -> Inflated:
    """A family with a probability of its own on one value or several, such as exact zeros among amounts.

    Each value adds a parameter that is named after it, such as ``xi0`` or ``xi1``, and can have a formula. A minus
    sign is written m and a decimal point _, so that of -0.5 is ``xim0_5``. With one value the parameter is its
    probability, with a logit link. With several, each is the odds of its value against a draw from `family`, with a
    log link. If `family` can give the value too, as a count family can, the two probabilities add up.

    Parameters
    ----------
    family : str or Family
        Any family. The inflated one has its parameters and links, which describe the other draws.
    at : float or list of float
        Up to 10 values.
    **links : str or Link, optional
        Other links for the new parameters, such as ``xi0_link="probit"``.

    Returns
    -------
    Family

    Examples
    --------
    >>> from gamlsspy import families
    >>> claims = families.inflated("EXP", at=0)
    >>> print(claims.pdf(0, mu=400, xi0=0.75), claims.mean(mu=400, xi0=0.75).round(6))
    0.75 100.0
    """
    values, base = np.ravel(at), get_family(family)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or not 0 < len(values) <= MAX_POINTS:
        raise ValueError(f"at must be a number, or a list of up to {MAX_POINTS} numbers, not {at!r:.60}.")
    if others := [keyword for keyword in links if keyword.removesuffix("_link") in base.links]:
        raise TypeError(f"Give {others[0]} to {base.name} itself, and that family to inflated().")
    return Inflated(base, tuple(np.unique(values + 0.0).tolist()), **links)
