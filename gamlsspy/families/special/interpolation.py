"""Quantiles of many similar rows from a few exact ones.

The rows of one centile share a probability, or nearly, and have shapes in a narrow range. Over so small a box the
quantile is a low polynomial to rounding error, and that costs a twentieth of SciPy's inverses.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy import fft, special

from ..types import Array

_MIN_ROWS, _NODES, _TOLERANCE = 4096, (12, 24), 2e-13


def interpolated(quantile: Callable[[Array, Array, Array], Array], shape: Array, below: Array, above: Array) -> Array:
    """``quantile(shape, below, above)`` for a positive shape: by Chebyshev series if they converge, else directly."""
    shape, below, above = np.broadcast_arrays(shape, below, above)
    if shape.ndim != 1 or shape.size < _MIN_ROWS:
        return quantile(shape, below, above)
    coordinates = np.log(shape), np.log(below / above)
    boxes = [((x.max() + x.min()) / 2, np.ptp(x) / 2) for x in coordinates]
    for count in _NODES if np.isfinite(boxes).all() else ():
        nodes = chebyshev.chebpts1(count)[::-1]
        log_shape, log_odds = (centre + reach * (nodes if reach else np.zeros(1)) for centre, reach in boxes)
        series = quantile(
            *np.broadcast_arrays(np.exp(log_shape)[:, None], special.expit(log_odds), special.expit(-log_odds))
        )
        series = fft.dctn(series) / series.size
        series[0] /= 2
        series[:, 0] /= 2
        last = np.abs(np.concatenate([series[count - 2 :].ravel(), series[:, count - 2 :].ravel(), [0.0]])).max()
        if last < _TOLERANCE * max(1.0, abs(series[0, 0])):
            first, second = (
                chebyshev.chebvander((x - centre) / (reach or 1.0), size - 1).T
                for x, (centre, reach), size in zip(coordinates, boxes, series.shape)
            )
            return np.einsum("in,in->n", series.T @ first, second)
    return quantile(shape, below, above)
