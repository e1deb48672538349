"""How far a response is expected to go beyond a point: the calculation behind the expected shortfall."""

import numpy as np

from ..numerics import discrete
from ..numerics.quadrature import log_integral
from ..numerics.rows import take
from ..types import Array, Columns
from .completion import Completed

#: Beyond the sinh of this many scales, about 1e100, a tail is taken to follow a power law.
_HORIZON = 230.0


def log_excess(family: Completed, y: Array, upper: bool, params: Columns) -> Array:
    """log E max(Y - y, 0) if ``upper``, and otherwise log E max(y - Y, 0). For counts, y is a whole number."""
    direction = 1.0 if upper else -1.0
    room = np.broadcast_to(family.top(params) - y if upper else y - family.support.low, y.shape)
    if family.kind == "discrete":
        log_mass = family.densities(params)

        def term(k: Array, rows: Array) -> Array:
            return log_mass(k, rows) + np.log(np.abs(k - y[rows, None]))

        # A component of a mixture may have a support that starts further on.
        skipped = np.maximum(family.support.low - y - 1.0 if upper else y - 1.0 - family.top(params), 0.0)
        return discrete.log_sum(term, y + direction * (1.0 + skipped), room - skipped, direction)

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
