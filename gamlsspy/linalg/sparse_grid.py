"""Polynomial interpolation in several variables, from few values, on a sparse grid that adapts to the function.

The polynomial is in Newton's form on Leja's points. Each term has its own node, and its coefficient is what the earlier
terms miss there. A term that matters brings in the next higher ones, once all under those are known (Chkifa,
Cohen and Schwab 2014).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

#: A function that needs a higher degree than this in one variable is not smooth enough to be worth interpolating.
_MOST_DEGREE = 20
#: A term under this share of the least error allowed is dropped in the end. Most of those that were tried are.
_NEGLIGIBLE = 0.2
#: The terms are worked out on this many points at a time, which stay in the processor's cache.
_BLOCK = 4096

Degrees = tuple[int, ...]


def _leja_points() -> tuple[np.ndarray, np.ndarray]:
    """Points of [-1, 1], each as far as can be from those before; and scales that keep each term within 1."""
    candidates, points, products = np.linspace(-1, 1, 2001), [0.0], [1.0]
    distances = np.ones(len(candidates))
    for _ in range(_MOST_DEGREE):
        distances *= candidates - points[-1]
        points.append(candidates[best := np.abs(distances).argmax()])
        products.append(distances[best])
    return np.array(points), np.divide(products[:-1], products[1:])


_NODES, _SCALES = _leja_points()


def _step(degrees: Degrees, j: int, by: int) -> Degrees:
    return (*degrees[:j], degrees[j] + by, *degrees[j + 1 :])


def _terms(degrees: dict[Degrees, int], x: np.ndarray) -> np.ndarray:
    """Each term at some points (variables, points). It is an earlier term times one more factor."""
    found, tops = np.empty((len(degrees), x.shape[1])), np.max(list(degrees), axis=0)
    found[0], factors = 1.0, [(own - _NODES[:top, None]) * _SCALES[:top, None] for own, top in zip(x, tops)]
    for own, i in degrees.items():
        if i:
            j = own.index(max(own))
            np.multiply(found[degrees[_step(own, j, -1)]], factors[j][own[j] - 1], out=found[i])
    return found


def _lower(degrees: Degrees) -> set[Degrees]:
    return {_step(degrees, j, -1) for j, degree in enumerate(degrees) if degree}


def _higher(terms: set[Degrees]) -> set[Degrees]:
    return {_step(own, j, 1) for own in terms for j in range(len(own))}


def _in_order(terms: Iterable[Degrees]) -> list[Degrees]:
    return sorted(terms, key=lambda own: (sum(own), own))


@dataclass(frozen=True)
class Polynomial:
    """Several functions on the cube [-1, 1]^d. `degrees` gives each term's column in `coefs`."""

    degrees: dict[Degrees, int]
    coefs: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        blocks = np.split(x, range(_BLOCK, x.shape[1], _BLOCK), axis=1)
        return np.hstack([self.coefs @ _terms(self.degrees, block) for block in blocks])


def interpolate(
    function: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], variables: int, most: int
) -> Polynomial | None:
    """None if that takes over `most` nodes, or a value is not finite.

    For some points (variables, points), `function` gives its values (functions, points) and the errors allowed there.
    """
    degrees: dict[Degrees, int] = {}
    wanted: set[Degrees] = set()
    coefs, least = np.zeros((1, 0)), np.array(np.inf)
    # A slope can vanish at the centre by symmetry, so the first terms are all those up to the second degree.
    first = _higher({(0,) * variables})
    fresh = _in_order({(0,) * variables} | first | _higher(first))
    while fresh:
        if len(degrees) + len(fresh) > most or np.max(fresh, initial=0) > _MOST_DEGREE:
            return None
        known = len(degrees)
        degrees |= {own: known + i for i, own in enumerate(fresh)}
        values, allowed = function(x := _NODES[np.array(fresh, dtype=int).T])
        if not (np.isfinite(values).all() and np.isfinite(allowed).all()):
            return None
        terms = _terms(degrees, x)
        added = np.linalg.solve(terms[known:].T, (values - coefs @ terms[:known]).T).T
        coefs = np.hstack([coefs, added]) if known else added
        least = np.minimum(least, allowed.min(axis=-1, keepdims=True))
        sizes = np.abs(added / least).max(axis=0)
        wanted |= {own for own, size in zip(fresh, sizes) if size > 1}
        fresh = _in_order(own for own in _higher(wanted) - degrees.keys() if _lower(own) <= degrees.keys())
    sizes = np.abs(coefs / least).max(axis=0)
    needed = {own for own, size in zip(degrees, sizes) if size > _NEGLIGIBLE or sum(own) <= 2}
    for own in reversed(_in_order(degrees)):
        needed |= _lower(own) if own in needed else set()
    kept = _in_order(needed)
    return Polynomial({own: i for i, own in enumerate(kept)}, coefs[:, [degrees[own] for own in kept]])
