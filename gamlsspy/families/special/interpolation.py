"""Quantiles, or moments, of many similar rows from a few exact ones.

The rows of one centile share a probability, or nearly, and have shapes in a narrow range. Over so small a box the
quantile is a low polynomial to rounding error, and that costs a twentieth of SciPy's inverses.
"""

from collections.abc import Callable

import numpy as np

from ...distinct import distinct_rows
from ..types import Array
from .chebyshev import interpolant

#: The sizes of series that are tried, and the limit on their last terms: about the error of the exact quantiles.
_NODES, _TOLERANCE = (12, 24), 2e-13
#: Interpolation is tried on at least this many rows for each exact quantile that it needs.
_GAIN = 6
#: The rows are split by their probability, if it takes no more values than this.
_MAX_CENTILES = 16


def interpolated(quantile: Callable[..., Array], *arguments: Array) -> Array:
    """``quantile(*shapes, below, above)``: by Chebyshev series if they converge, and otherwise directly."""
    arguments = np.broadcast_arrays(*arguments)
    if arguments[0].ndim != 1 or arguments[0].size < _GAIN * _NODES[0] ** 2:
        return quantile(*arguments)
    *shapes, below, above = arguments
    first, kinds = distinct_rows([below, above])
    if 1 < first.size <= _MAX_CENTILES:
        found = np.empty(below.shape)
        for kind in range(first.size):
            found[kinds == kind] = interpolated(quantile, *(x[kinds == kind] for x in arguments))
        return found
    if not (below.min() > 0 and above.min() > 0):
        value = None
    elif first.size == 1:
        value = by_series(lambda *at: quantile(*np.broadcast_arrays(*at, below[:1], above[:1])), *shapes)
    else:  # the probability is one more shape, as its odds
        value = by_series(
            lambda *at: quantile(*at[:-1], at[-1] / (1.0 + at[-1]), 1.0 / (1.0 + at[-1])), *shapes, below / above
        )
    return quantile(*arguments) if value is None else value


def by_series(function: Callable[..., Array], *shapes: Array, tolerance: float = _TOLERANCE) -> Array | None:
    """A smooth function of order 1, from its values at a few points; None unless that is exact and saves work."""
    # A positive shape is taken on the log scale.
    logged, size = [shape.min() > 0 for shape in shapes], shapes[0].size
    coordinates = [np.log(shape) if log else shape for shape, log in zip(shapes, logged)]
    boxes = [((x.max() + x.min()) / 2, np.ptp(x) / 2) for x in coordinates]
    varied = [k for k, (_, reach) in enumerate(boxes) if reach]
    if not varied:
        return np.full(size, function(*(x[:1] for x in shapes)))

    def on_box(*places: Array) -> Array:
        nodes = [np.full(places[0].size, x[0]) for x in shapes]
        for k, x in zip(varied, places):
            nodes[k] = np.exp(x) if logged[k] else x
        return function(*nodes)

    # Along one axis the larger series needs hardly more time than the smaller, which often fails.
    for count in _NODES[len(varied) == 1 :] if np.isfinite(boxes).all() and len(varied) <= 2 else ():
        if size < _GAIN * count ** len(varied):
            break
        if series := interpolant(on_box, [boxes[k] for k in varied], count, tolerance):
            return series(*(coordinates[k] for k in varied))
    return None
