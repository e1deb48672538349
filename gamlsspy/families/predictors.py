"""Linear predictors that are normal, and nested averages of any function over them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from .base import Family
from .numerics.gaussian import log_average
from .numerics.rows import take
from .ranges import HUGE, TINY
from .types import Array, Columns, Pair

#: Rows at a time. Each becomes at most a few hundred, at one level of the nested integral.
_BLOCK = 2048
#: Points at a time for the family itself.
_POINTS = 16384
#: Three nodes can step over a sudden change, so they are not tried where a unitless predictor's sd is above this.
_WIDE = 0.5


@dataclass(frozen=True)
class NormalPredictor:
    """The linear predictor of one parameter, normal about the parameter's value and truncated to valid values."""

    family: Family
    name: str

    def _ends(self) -> tuple[float, float]:
        """The least and the greatest value that the parameter is given."""
        low, high = self.family.reach(self.name)
        return max(np.nextafter(low, np.inf), TINY if low == 0 else -HUGE), min(np.nextafter(high, -np.inf), HUGE)

    def limits(self, centre: Array, sd: Array) -> Pair:
        """How many standard deviations the predictor can move, down and up."""
        link = self.family.links[self.name].link
        low, high = np.sort(link(np.array(self.family.reach(self.name))))
        if not low < high:  # as for the inverse link on the whole line
            low, high = -np.inf, np.inf
        return np.fmin((low - link(centre)) / sd, 0.0), np.fmax((high - link(centre)) / sd, 0.0)

    def moved(self, centre: Array, shift: Array) -> Array:
        """The parameter after its predictor has moved by ``shift``."""
        link = self.family.links[self.name]
        return np.clip(link.inverse(link.link(centre) + shift), *self._ends())

    def draw(self, rng: np.random.Generator, centre: Array, sd: Array) -> Array:
        """One value of the parameter for each row."""
        low, high = self.limits(centre, sd)
        u = rng.standard_normal(centre.size)
        if (again := (u < low) | (u > high)).any():
            u[again] = stats.truncnorm.rvs(low[again], high[again], random_state=rng)
        return np.where(sd > 0, self.moved(centre, sd * u), centre)

    def sharpness(self, centre: Array, sd: Array, information: Array) -> Array:
        """The predictor's sd over the response's own spread on that scale; NaN where ``information`` is."""
        link = self.family.links[self.name]
        ratio = 0.5 * np.abs(self.moved(centre, sd) - self.moved(centre, -sd)) * np.sqrt(information)
        return np.where(sd > _WIDE, np.fmax(ratio, _WIDE), ratio) if link.unitless else ratio


def log_averages(
    family: Family,
    log_f: Callable[[Columns], Array],
    count: int,
    columns: Columns,
    spreads: Mapping[str, Array],
) -> Array:
    """log E f for ``count`` functions of each row's ``columns``, as an array of shape ``(count, rows)``.

    ``spreads`` gives, for each uncertain parameter, two rows: its predictor's sd and its sharpness. The first
    parameter is integrated innermost. It is usually the sharpest, and the others then see a smooth function.
    """
    size = len(next(iter(columns.values())))
    result = np.empty((count, size))
    if not spreads:
        for begin in range(0, size, _POINTS):
            result[:, begin : begin + _POINTS] = log_f(take(columns, slice(begin, begin + _POINTS)))
        return result
    *others, name = spreads
    predictor, (sd, sharpness) = NormalPredictor(family, name), spreads[name]

    def inner(rows: Array, changed: Columns) -> Array:
        rest = {other: spreads[other][:, rows] for other in others}
        return log_averages(family, log_f, count, take(columns, rows) | changed, rest)

    def average(block: Array) -> Array:
        def at_nodes(u: Array, some: Array) -> Array:
            rows = block[some]
            values = predictor.moved(columns[name][rows, None], sd[rows, None] * u)
            return inner(np.repeat(rows, u.shape[1]), {name: values.ravel()}).reshape(count, *u.shape)

        return log_average(at_nodes, count, *predictor.limits(columns[name][block], sd[block]), sharpness[block])

    certain, uncertain = np.flatnonzero(sd == 0), np.flatnonzero(sd > 0)
    if certain.size:
        result[:, certain] = inner(certain, {})
    for begin in range(0, uncertain.size, _BLOCK):
        block = uncertain[begin : begin + _BLOCK]
        result[:, block] = average(block)
    return result
