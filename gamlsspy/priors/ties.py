"""The thetas of random terms that are correlated with one another.

Each term's key has its own block of their joint precision, and two keys in a row have the block between two terms.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..linalg import block_diagonal


def joined(thetas: Mapping[Any, np.ndarray], keys: Sequence[tuple[int, int]]) -> np.ndarray:
    """The precision of one level's effects in some terms of a factor."""
    if len(keys) == 1:
        return thetas[keys[0]]
    whole, ends = block_diagonal(thetas[key] for key in keys), np.cumsum([0, *(len(thetas[key]) for key in keys)])
    for (a, down), (b, across) in combinations(zip(keys, map(slice, ends, ends[1:])), 2):
        whole[down, across] = thetas.get((*a, *b), 0.0)
        whole[across, down] = whole[down, across].T
    return whole


def split(whole: np.ndarray, sizes: Mapping[tuple[int, int], int]) -> dict[Any, np.ndarray]:
    """The reverse, for terms with so many effects."""
    ends = np.cumsum([0, *sizes.values()])
    own = dict(zip(sizes, map(slice, ends, ends[1:])))
    between = {(*a, *b): whole[own[a], own[b]] for a, b in combinations(own, 2)}
    return {**{key: whole[where, where] for key, where in own.items()}, **between}


def renumbered(thetas: Mapping[Any, np.ndarray], new_key: Callable[[int, int], Any]) -> dict[Any, np.ndarray]:
    """The thetas once each block has a new key. Those of a block that gets None are dropped."""
    found = {}
    for key, theta in thetas.items():
        parts = [part if len(part) < 2 else new_key(*part) for part in (key[:2], key[2:])]
        if None not in parts:
            found[*parts[0], *parts[1]] = theta
    return found
