"""Thin-plate regression splines (Wood 2003), of any number of variables."""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.linalg import LinearOperator, eigsh
from scipy.spatial.distance import cdist

from .base import ANY_NUMBER, CONSTANT, BuiltIn
from .cells import cell_centres, distinct_points, thinned
from .options import number, numeric
from .penalties import penalty_scale

#: The most variables, and the largest basis. The set-up's time grows with the cube of the second.
MAX_VARIABLES, MAX_SIZE = 6, 1000
#: The basis is found from at most this many distinct points, as in mgcv.
SAMPLE = 2000
#: Knots for each basis function; the fewest; and the most, unless that leaves under two each.
KNOTS_EACH, FEWEST_KNOTS, MOST_KNOTS = 8, 64, 1000
#: The distances from rows to knots are formed this many at a time, so that they stay in the processor's cache.
CHUNK = 2**16
#: With one variable and more points than this, the set-up is quicker without the matrix of their distances.
MANY_POINTS = 500


class ThinPlate(BuiltIn):
    """The `size` smoothest functions of a thin-plate spline that penalises derivatives of the given `order`.

    A full thin-plate spline is a polynomial plus a radial function around every distinct point. Wood's basis keeps
    the leading eigenvectors of the radial part, so it still needs every point to be evaluated. Here each of its
    functions is then rewritten on `knots` that lie on a grid, which is quicker and keeps the points out of saved
    files.

    Attributes
    ----------
    ranges : array
        Each variable's least and greatest value. Coordinates are measured from their middle, in `units`.
    mixing : array
        The penalised basis functions, as coefficients on the radial functions and then the polynomials.
    roughness : array
        The penalty on each of them.
    sp_scale : float
        What `penalty_scale` gives in the coordinates that mgcv uses, as a multiple of this penalty.
    """

    inputs = ANY_NUMBER
    order: int
    ranges: np.ndarray
    units: np.ndarray
    knots: np.ndarray
    mixing: np.ndarray
    roughness: np.ndarray
    sp_scale: float = 1.0

    def __init__(
        self, *x: Any, size: int | None = None, order: int | None = None, units: Any = 1.0, sample: int = SAMPLE
    ) -> None:
        count = len(x)
        points, distinct = self._sample(x, units, sample)
        self.order = number("m", order, count // 2 + 1, 5, whole=True) or (count + 1) // 2 + 1
        free = math.comb(self.order + count - 1, count)
        size = basis_size(size, free + (8, 27, 100)[min(count, 3) - 1], free + 1, MAX_SIZE, distinct)
        radius = (np.ptp(self.ranges, axis=1) / units).max() / 2

        # With a logarithm in it, the leading eigenvectors depend a little on the units. mgcv uses the data's own.
        radial: Any
        if count == 1 and len(points) > MANY_POINTS and _suits_lanczos(len(points), size):
            times = partial(self._radial_times, points, points)
            radial = LinearOperator((len(points),) * 2, times, matmat=times, dtype=float)
        else:
            radial = self._radial(points, points, radius)
        values, vectors = leading_eigenvectors(radial, size)
        weights, self.roughness = _leading_functions(values, vectors, self._independent_polynomials(points))
        self.sp_scale = _sp_scale(values, vectors, self._polynomials(points - points.mean(axis=0)))
        self._place_knots(points, size)
        self.mixing = self._rewritten(points, radial @ weights, self._radial(self.knots, points, radius) @ weights)

    def _sample(self, x: tuple[Any, ...], units: Any, most: int) -> tuple[np.ndarray, int]:
        """Learn the ranges and units. Returns some of the distinct points, scaled, and how many there are in all."""
        if len(x) > MAX_VARIABLES:
            raise ValueError(f"it has {len(x)} variables, and the limit is {MAX_VARIABLES}")
        points = distinct_points(np.column_stack([numeric(column) for column in x]))
        self.ranges = np.array([points.min(axis=0), points.max(axis=0)]).T
        if not (widths := np.ptp(self.ranges, axis=1)).all():
            raise ValueError("a variable takes only one value")
        self.units = np.ones(len(x)) * units * ((widths / units).max() / 2)
        return self._scaled(points[thinned(len(points), most)]), len(points)

    def _independent_polynomials(self, points: np.ndarray) -> np.ndarray:
        polynomials = self._polynomials(points)
        if np.linalg.matrix_rank(polynomials, rtol=1e-9) < polynomials.shape[1]:
            raise ValueError("its variables are collinear, or take too few values for this m")
        return polynomials

    def _place_knots(self, points: np.ndarray, size: int) -> None:
        self.knots = cell_centres(points, min(max(KNOTS_EACH * size, FEWEST_KNOTS), max(MOST_KNOTS, 2 * size)))

    def _rewritten(self, points: np.ndarray, at_points: np.ndarray, at_knots: np.ndarray) -> np.ndarray:
        """The thin-plate splines on the knots that come closest to the given values."""
        everywhere = np.concatenate([points, self.knots])
        # Radial coefficients must be orthogonal to the polynomials, or the function grows too fast far away.
        allowed = null_space(self._polynomials(self.knots).T)
        design = np.hstack([self._radial(everywhere, self.knots) @ allowed, self._polynomials(everywhere)])
        weight = np.repeat([1.0, 0.05], [len(points), len(self.knots)])[:, None]  # the knots only fill the gaps
        values = np.concatenate([at_points, at_knots])
        found = np.linalg.lstsq(design * weight, values * weight, rcond=1e-14)[0]
        return np.concatenate([allowed @ found[: allowed.shape[1]], found[allowed.shape[1] :]])

    def _scaled(self, points: np.ndarray) -> np.ndarray:
        return (points - self.ranges.mean(axis=1)) / self.units

    def _radial(self, points: np.ndarray, centres: np.ndarray, unit: float = 1.0) -> np.ndarray:
        """r^(2m - d) for distance r, times log(unit r) if d is even, with the sign that makes the penalty positive."""
        power = 2 * self.order - points.shape[1]
        squares = cdist(points, centres, "sqeuclidean")
        values = np.sqrt(squares) if power % 2 else np.log(squares + np.finfo(float).tiny)
        if unit != 1 and not power % 2:
            values += 2 * np.log(unit)
        for _ in range(power // 2):
            values *= squares
        return values if (power // 2) % 2 else np.negative(values, out=values)

    @property
    def _is_piecewise(self) -> bool:
        """Whether the radial functions are polynomials between the knots."""
        return len(self.units) == 1

    def _radial_times(self, points: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """`_radial` times the weights, without forming all of it."""
        if self._is_piecewise:
            return (-1) ** self.order * _power_sums(points[:, 0], centres[:, 0], weights, 2 * self.order - 1)
        found = np.empty((len(points), weights.shape[1]))
        for start in range(0, len(points), step := CHUNK // len(centres) + 1):
            found[start : start + step] = self._radial(points[start : start + step], centres) @ weights
        return found

    def _polynomials(self, points: np.ndarray) -> np.ndarray:
        """Every product of the variables with degree under the order: what the penalty leaves free."""
        products = (
            which
            for degree in range(self.order)
            for which in itertools.combinations_with_replacement(range(points.shape[1]), degree)
        )
        return np.column_stack([points[:, list(which)].prod(axis=1) for which in products])

    def basis(self, *x: Any) -> np.ndarray:
        points = self._scaled(np.column_stack(x))
        polynomials, knots = self._polynomials(points), len(self.knots)
        wiggles = self._radial_times(points, self.knots, self.mixing[:knots])
        wiggles += polynomials @ self.mixing[knots:]
        return np.hstack([polynomials, wiggles])

    @property
    def _free(self) -> int:
        return len(self.mixing) - len(self.knots)

    def penalty(self) -> np.ndarray:
        return np.diag(np.pad(self.roughness, (self._free, 0)))

    def unpenalised(self) -> dict[str, np.ndarray]:
        unit = np.eye(self._free, self._free + len(self.roughness))
        if len(self.units) == 1 and self._free > 1:
            return {CONSTANT: unit[0], "": unit[1] * self.units[0]} | {
                f".power{p}": unit[p] for p in range(2, len(unit))
            }
        return {CONSTANT: unit[0]} | {f"[{i}]": unit[i] for i in range(1, len(unit))}

    def training_ranges(self) -> list[tuple[float, float] | None]:
        return [(low, high) for low, high in self.ranges.tolist()]

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Any:
        term = super().from_state(state)
        number("the number of variables", len(term.units), 1, MAX_VARIABLES)
        number("m", term.order, 1, 5)
        return term


def basis_size(given: Any, default: int, least: int, most: int, distinct: int) -> int:
    """mgcv's `k`. The default shrinks to the number of distinct points; a size that was asked for must fit."""
    size = number("k", given, least, most, whole=True) or max(min(default, distinct, most), least)
    if size > distinct:
        advice = "lower k" if distinct >= least else "use an ordinary term"
        raise ValueError(
            f"a basis of {size} functions needs as many distinct values, but there are {distinct}; {advice}"
        )
    return size


def _power_sums(x: np.ndarray, centres: np.ndarray, weights: np.ndarray, power: int) -> np.ndarray:
    """The sum of weight * abs(x - centre) ** power at each x, for an odd power.

    Between two centres it is a polynomial, whose coefficients are running totals over the centres.
    """
    ranks = centres.argsort(kind="stable")
    origin = centres[ranks[len(ranks) // 2]]  # among the crowd, where the weights are large and cancel
    x, centres, terms = x - origin, centres[ranks] - origin, weights[ranks].T
    places, found = np.searchsorted(centres, x), np.zeros((*weights.shape[1:], len(x)))
    for k in range(power + 1):
        totals = np.cumulative_sum(math.comb(power, k) * terms, axis=-1, include_initial=True)
        found *= x
        found += (2 * totals - totals[..., -1:]).take(places, axis=-1)
        terms = terms * -centres
    return found.T


def _suits_lanczos(points: int, size: int) -> bool:
    """Lanczos's method pays when few eigenvectors are wanted."""
    return points > 8 * size + 100


def leading_eigenvectors(matrix: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of a symmetric matrix that are greatest in size, and their vectors."""
    if _suits_lanczos(count := matrix.shape[0], size):
        return eigsh(matrix, size, v0=np.random.default_rng(0).normal(size=count))
    values, vectors = np.linalg.eigh(matrix)
    leading = np.argsort(-np.abs(values))[:size]
    return values[leading], vectors[:, leading]


def _leading_functions(
    values: np.ndarray, vectors: np.ndarray, polynomials: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Radial coefficients of the penalised functions, which are orthonormal over the points, and their penalties."""
    allowed = np.linalg.qr(vectors.T @ polynomials, mode="complete")[0][:, polynomials.shape[1] :]
    _, lengths, axes = np.linalg.svd(values[:, None] * allowed, full_matrices=False)
    allowed = allowed @ axes.T / lengths * np.sqrt(len(vectors))
    roughness, axes = np.linalg.eigh(allowed.T @ (values[:, None] * allowed))
    return vectors @ allowed @ axes, np.abs(roughness)


def _sp_scale(values: np.ndarray, vectors: np.ndarray, polynomials: np.ndarray) -> float:
    """In Wood's coordinates, reflections remove the polynomials from the eigenvectors, taken from the least value up.

    Each column then has a mean square of 1.
    """
    order = values.argsort()
    values, vectors, free = values[order], vectors[:, order], polynomials.shape[1]
    allowed = np.linalg.qr(vectors.T @ polynomials, mode="complete")[0][:, free:]
    columns = np.hstack([polynomials, vectors @ (values[:, None] * allowed)])
    sizes = np.sqrt(np.mean(columns**2, axis=0))
    allowed = allowed / sizes[free:]
    return penalty_scale(np.abs(columns / sizes).sum(axis=1).max(), allowed.T @ (values[:, None] * allowed))
