"""mgcv's bases of one variable: cubic regression splines, cyclic ones, P-splines and adaptive ones."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.interpolate import BSpline, CubicSpline

from .base import CONSTANT, BuiltIn
from .cycles import Cyclic
from .options import distinct_values, listed, number
from .splines import MAX_INTERVALS, even_knots, gauss_roughness, pb
from .thin_plate import basis_size

DEFAULT_SIZE = 10
#: An adaptive spline's functions and smoothing parameters by default, as in mgcv; and the most of the second.
ADAPTIVE_SIZE, ADAPTIVE_PENALTIES, MAX_PENALTIES = 40, 5, 40


@lru_cache(maxsize=8)
def _cardinal_splines(knots: tuple[float, ...], is_cyclic: bool) -> CubicSpline:
    """The splines that are 1 at one knot and 0 at the rest. A fit asks for them a dozen times."""
    unit = np.eye(len(knots) - is_cyclic)
    return CubicSpline(knots, unit[np.arange(len(knots)) % len(unit)], bc_type="periodic" if is_cyclic else "natural")


class NaturalCubic(BuiltIn):
    """A cubic spline that is straight beyond its knots, which are quantiles of the distinct values.

    Its coefficients are its values at the knots, and its penalty is the integral of its squared second derivative.
    """

    knots: np.ndarray

    def __init__(self, x: Any, size: int | None = None) -> None:
        values = distinct_values(x, 3)
        self.knots = np.quantile(
            values, np.linspace(0, 1, basis_size(size, DEFAULT_SIZE, 3, MAX_INTERVALS, len(values)))
        )

    def _splines(self) -> CubicSpline:
        return _cardinal_splines(tuple(self.knots.tolist()), False)

    def basis(self, x: np.ndarray) -> np.ndarray:
        splines, inside = self._splines(), np.clip(x, self.knots[0], self.knots[-1])
        basis, outside = splines(inside), np.flatnonzero(x != inside)
        basis[outside] += splines(inside[outside], 1) * (x - inside)[outside, None]
        return basis

    def penalty(self) -> np.ndarray:
        return gauss_roughness(self._splines(), self.knots) * np.ptp(self.knots) ** 3

    def unpenalised(self) -> dict[str, np.ndarray]:
        return {CONSTANT: np.ones(len(self.knots)), "": self.knots - self.knots.mean()}

    def training_range(self) -> tuple[float, float] | None:
        return float(self.knots[0]), float(self.knots[-1])


class CyclicCubic(Cyclic, NaturalCubic):
    """The same with its two ends joined, so that it has one coefficient fewer than it has knots."""

    def __init__(self, x: Any, size: int | None = None, limits: Any = None, calendar: Any = True) -> None:
        values = distinct_values(x, 4)
        low, high = self.cycle(values, limits, calendar)
        if limits is not None or self.calendar:
            values = np.unique(np.concatenate([[low, high], low + np.mod(values - low, high - low)]))
        self.knots = np.quantile(
            values, np.linspace(0, 1, basis_size(size, DEFAULT_SIZE, 4, MAX_INTERVALS, len(values)))
        )

    def _splines(self) -> CubicSpline:
        return _cardinal_splines(tuple(self.knots.tolist()), True)

    def basis(self, x: np.ndarray) -> np.ndarray:
        return self._splines()(x)

    def unpenalised(self) -> dict[str, np.ndarray]:
        return {CONSTANT: np.ones(len(self.knots) - 1)}

    def details(self) -> dict[str, Any]:
        return {"periods": [float(np.ptp(self.knots))], "calendar": self.calendar}


class EvenSpline(pb):
    """A P-spline sized as in mgcv. `orders` is its `m`: the degree less one, then the order of the differences."""

    def __init__(self, x: Any, size: int | None = None, orders: Any = None) -> None:
        given = listed(orders)
        if len(given) > 2:
            raise ValueError("m must be one number or two")
        smoothness, order = (number("m", 2 if m is None else m, 0, 5, whole=True) for m in (given[0], given[-1]))
        self.degree, self.order = smoothness + 1, number("the last of m", order, 1, whole=True)
        values, least = distinct_values(x, 3), max(self.degree, self.order) + 1
        size = number("k", size, least, MAX_INTERVALS, whole=True) or max(DEFAULT_SIZE, least)
        margin = 0.001 * (values[-1] - values[0])
        self.limits = [float(values[0]), float(values[-1])]
        self.knots = even_knots(values[0] - margin, values[-1] + margin, size - self.degree, self.degree)

    @property
    def _added(self) -> int:
        return 0


class AdaptiveSpline(EvenSpline):
    """A cubic P-spline whose smoothing parameter is itself a spline along x, of `count` B-splines (Wood 2011)."""

    count: int

    def __init__(self, x: Any, size: int | None = None, count: Any = None) -> None:
        super().__init__(x, ADAPTIVE_SIZE if size is None else size)
        most = min(self.size - 2, MAX_PENALTIES)
        self.count = number("m", count, 1, most, whole=True) or min(ADAPTIVE_PENALTIES, most)

    def penalties(self) -> list[np.ndarray]:
        bends, degree = np.diff(np.eye(self.size), 2, axis=0), min(self.count - 1, 3)
        splines = BSpline(even_knots(0, 1, self.count - degree, degree), np.eye(self.count), degree)
        return [(bends.T * weights) @ bends for weights in splines(np.linspace(0, 1, len(bends))).T]


class GradedSpline(EvenSpline):
    """The same with `pb`'s graded knots."""

    def __init__(self, x: Any, size: int | None = None) -> None:
        super().__init__(x, size)
        self._grade(np.unique(x), self.size - self.degree)
