"""Quantiles that are known to lie between two points."""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from ..numerics.rows import take
from ..types import Array, Columns, Pair

#: A bracket whose ends differ by more than this factor is first narrowed in the exponent.
_WIDE = 100.0
#: Halving the floats between two ends this often leaves no float between them.
_HALVINGS = 64


def _rank(x: Array) -> Array:
    """The position of each float among all floats."""
    return np.sign(x).astype(np.int64) * np.abs(x).view(np.int64)


def _middle_float(left: Array, right: Array) -> Array:
    rank = _rank(left) // 2 + _rank(right) // 2
    return np.sign(rank) * np.abs(rank).view(float)


def quantile_between(log_tails: Callable[..., Pair], below: Array, above: Array, ends: Pair, params: Columns) -> Array:
    """The point within ``ends``, which may be infinite, that has these probabilities on each side."""
    left, right = (np.array(np.broadcast_to(end, below.shape), dtype=float) for end in ends)
    target = np.log(below) - np.log(above)

    def miss(y: Array, rows: Array) -> Array:
        rows = rows.astype(np.intp)
        lower, upper = log_tails(y, **take(params, rows))
        return special.expit(0.1 * (lower - upper - target[rows])) - 0.5  # bounded, and straight near the root

    for _ in range(_HALVINGS):
        small, large = np.sort(np.abs([left, right]), axis=0)
        if not (rows := np.flatnonzero(~(large <= _WIDE * small))).size:
            break
        middle = _middle_float(left[rows], right[rows])
        short = miss(middle, rows) < 0
        left[rows[short]], right[rows[~short]] = middle[short], middle[~short]
    found = elementwise.find_root(miss, (left, right), args=(np.arange(below.size),), tolerances={"fatol": 1e-15})
    # Rounding can put the root just outside its bracket.
    return np.where(found.success, found.x, np.where(found.f_bracket[0] >= 0, left, right))
