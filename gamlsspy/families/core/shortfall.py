"""How far a response is expected to go beyond a point: the calculation behind the expected shortfall."""

import numpy as np

from ..numerics import discrete, stepping
from ..numerics.quadrature import log_integral
from ..numerics.rows import take
from ..types import Array, Columns
from .completion import Completed

#: Beyond the sinh of this many scales, about 1e100, a tail is taken to follow a power law.
_HORIZON = 230.0
#: A difference of sums keeps about nine digits while it is over this share of them.
_KEPT = 1e-5


def log_excess(family: Completed, y: Array, upper: bool, params: Columns) -> Array:
    """log E max(Y - y, 0) if ``upper``, and otherwise log E max(y - Y, 0). For counts, y is a whole number."""
    direction = 1.0 if upper else -1.0
    room = np.broadcast_to(family.top(params) - y if upper else y - family.support.low, y.shape)
    if family.kind == "discrete":
        found, log_mass = _by_steps(family, y, upper, params), family.densities(params)
        left = np.flatnonzero(np.isnan(found))

        def term(k: Array, rows: Array) -> Array:
            return log_mass(k, left[rows]) + np.log(np.abs(k - y[left[rows], None]))

        # A component of a mixture may have a support that starts further on.
        skipped = np.maximum(family.support.low - y - 1.0 if upper else y - 1.0 - family.top(params), 0.0)
        first, count = y + direction * (1.0 + skipped), room - skipped
        found[left] = discrete.log_sum(term, first[left], count[left], direction)
        return found

    # The excess is the area under the tail probability, which is bounded and falls steadily whatever the density.
    tail = np.exp(family.log_tails_anywhere(y, **params)[upper])
    scale = np.abs(family.invert(tail / 3.0, upper, params) - y)
    usable = (tail > 0) & (scale > 0) & (scale < np.inf)
    scale = np.where(usable, scale, 1.0)

    def integrand(v: Array, rows: Array) -> Array:
        points = y[rows, None] + direction * scale[rows, None] * np.sinh(v)
        tails = family.log_tails_anywhere(points.ravel(), **take(params, np.repeat(rows, v.shape[1])))
        return tails[upper].reshape(v.shape) + np.log(np.cosh(v))

    length = np.where(usable, np.minimum(np.arcsinh(room / scale), _HORIZON), 0.0)
    return log_integral(integrand, length, 1e-14 * np.abs(y) / scale, room == np.inf) + np.log(scale)


def _by_steps(family: Completed, y: Array, upper: bool, params: Columns) -> Array:
    """The same from the few counts under y, or NaN. The two excesses differ by the mean's distance from y."""
    low = family.support.low
    inside = np.where((y >= low) & (y < family.top(params)), y, np.inf)
    if (under := stepping.cdf(family.steps, inside, low, stepping.SUMMED_TAIL, params, summed=True)) is None:
        return np.full(y.shape, np.nan)
    over = under + family.moments(**params)[0] - y if upper else under
    return np.where(over > _KEPT * y * upper, np.log(over), np.nan)
