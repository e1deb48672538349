"""Penalised B-splines: pb and its variants, and the cyclic pbc."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from ..threads import over_rows
from .base import CONSTANT, BuiltIn
from .cycles import Cyclic
from .options import at_most_one, choice, distinct_values, flag, listed, number

MAX_INTERVALS = 500
#: Knots count as evenly spaced if their gaps agree to this share, which is rounding.
_EVEN = 1e-12


@cache
def _even_pieces(degree: int) -> np.ndarray:
    """The B-splines between the knots 0 and 1 of whole-numbered knots, as polynomials: one row for each power."""
    splines = BSpline(np.arange(-degree, degree + 2.0), np.eye(degree + 1), degree)
    return np.array([splines(0.0, nu=power) / math.factorial(power) for power in range(degree + 1)])


class Spline(BuiltIn):
    """B-splines on `knots`, continued as a straight line outside the training range."""

    knots: np.ndarray
    degree: int
    limits: list[float]

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    def basis(self, x: np.ndarray) -> np.ndarray:
        first, values = self._band(x)
        basis = np.zeros((len(x), self.size))
        places = first + self.size * np.arange(len(x))
        for j in range(self.degree + 1):
            basis.reshape(-1)[j:][places] = values[:, j]
        return basis

    def banded(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        # A subclass that changes the basis changes this too.
        return self._band(x) if type(self).basis in (Spline.basis, pb.basis) else None

    def _band(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside, width = np.minimum(np.maximum(x, self.limits[0]), self.limits[1]), self.degree + 1
        gaps = self.knots[1:] - self.knots[:-1]
        if self.degree and gaps.max() - gaps.min() <= _EVEN * gaps[0]:
            first, values = self._even_band(inside)
        else:
            sparse = BSpline.design_matrix(inside, self.knots, self.degree, extrapolate=True)
            first, values = sparse.indices[::width].astype(np.intp), sparse.data.reshape(-1, width)
        if len(outside := np.flatnonzero(x != inside)):
            slopes = BSpline(self.knots, np.eye(self.size), self.degree)(inside[outside], nu=1)
            slopes = np.take_along_axis(slopes, first[outside, None] + np.arange(width), axis=1)
            values[outside] += slopes * (x - inside)[outside, None]
        return first, values

    def _even_band(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Between evenly spaced knots, every interval has the same polynomials."""
        width, density = self.degree + 1, (len(self.knots) - 1) / (self.knots[-1] - self.knots[0])
        first, values = np.empty(len(x), dtype=np.intp), np.empty((len(x), width))

        def fill(rows: slice) -> None:
            powers = np.empty((width, rows.stop - rows.start))
            position = np.subtract(x[rows], self.knots[self.degree], out=powers[1])
            position *= density
            position -= np.minimum(position, self.size - width, out=first[rows], casting="unsafe")
            powers[0] = 1.0
            for power in range(2, width):
                np.multiply(powers[power - 1], position, out=powers[power])
            np.matmul(powers.T, _even_pieces(self.degree), out=values[rows])

        list(over_rows(fill, len(x)))
        return first, values

    def training_range(self) -> tuple[float, float] | None:
        return self.limits[0], self.limits[1]

    def _set_smoothing(self, df: Any, lam: Any, max_df: Any, least: int, most: int, base: int) -> None:
        """`df` counts beyond `base`. The term can have from `least` to `most` degrees of freedom in all."""
        self.lam = number("lambda", lam, 0)
        df = number("df", df, max(least - base, 0), most - base)
        self.df = None if df is None else df + base
        self.max_df = number("max.df", max_df, least)

    def _set_method(self, method: Any, k: Any, start: Any) -> None:
        self.method, self.k = choice("method", method, ("ML", "GAIC", "GCV")), number("k", k, 0)
        number("start", start, 0)  # R's first lambda; the search here needs none


def _intervals(inter: Any, few_rows: bool, distinct: int) -> int:
    default = 10 if few_rows else 20
    return min(number("inter", inter, 1, MAX_INTERVALS, whole=True) or default, distinct)


def even_knots(low: float, high: float, intervals: int, degree: int) -> np.ndarray:
    return low + (high - low) / intervals * np.arange(-degree, intervals + degree + 1)


def graded_knots(values: np.ndarray, intervals: int, degree: int) -> np.ndarray:
    """Knots at quantiles of the distinct `values`, continued at the spacing of each end."""
    inner, steps = np.quantile(values, np.linspace(0, 1, intervals + 1)), np.arange(1, degree + 1)
    return np.concatenate(
        [inner[0] - (inner[1] - inner[0]) * steps[::-1], inner, inner[-1] + (inner[-1] - inner[-2]) * steps]
    )


def gauss_roughness(splines: Any, edges: np.ndarray) -> np.ndarray:
    """The integrals of products of second derivatives, for cubic splines with breaks at `edges`."""
    widths = np.diff(edges)
    nodes = edges[:-1] + widths * (1 + np.array([[-1], [1]]) / np.sqrt(3)) / 2  # Gauss's rule is exact here
    bends = splines(nodes.ravel(), nu=2)
    return bends.T @ (bends * np.tile(widths / 2, 2)[:, None])


class pb(Spline):
    """P-spline (Eilers and Marx 1996): evenly spaced B-splines with a penalty on their coefficients' differences.

    If `graded`, the knots are at quantiles, and the penalty is on each change of slope times the knots' spacing there.
    That is the second difference where they are even. It spares the same straight line, and lets the curve bend most
    where the data are densest.
    """

    size_options: tuple[str, ...] = ("inter", "quantiles", "graded")
    order: int
    graded: bool = False

    def __init__(
        self,
        x: Any,
        df: float | None = None,
        lam: float | None = None,
        max_df: float | None = None,
        *,
        inter: int | None = None,
        degree: int = 3,
        order: int = 2,
        quantiles: bool = False,
        graded: bool = False,
        method: str = "ML",
        k: float = 2,
        start: float = 10,
    ) -> None:
        self.degree, self.order = number("degree", degree, 0, 7, True), number("order", order, 0, 5, True)
        values = distinct_values(x, max(self.order + 1, 3), enough=2 * MAX_INTERVALS)
        self.limits = [float(values[0]), float(values[-1])]
        intervals, margin = _intervals(inter, len(x) < 99, len(values)), 0.01 * (values[-1] - values[0])
        self.knots = even_knots(values[0] - margin, values[-1] + margin, intervals, self.degree)
        if flag("graded", graded):
            at_most_one(quantiles=quantiles or None, graded=True)
            self._grade(np.unique(x), min(intervals, len(values) - 1))
        if quantiles:
            ends, inner = self.degree + 1, np.unique(np.quantile(x, np.linspace(0, 1, intervals)))
            self.knots = np.concatenate([self.knots[:ends], inner, self.knots[-ends:]])
        if self.size <= self.order:
            raise ValueError(f"order {order} leaves nothing to penalise; raise inter or degree")
        self._set_smoothing(df, lam, max_df, self.order + self._added, min(self.size, len(values)), base=2)
        self._set_method(method, k, start)

    def _grade(self, values: np.ndarray, intervals: int) -> None:
        if self.order != 2 or not self.degree:
            raise ValueError("graded knots need a penalty of order 2, and a degree of 1 or more")
        self.graded, self.knots = True, graded_knots(values, intervals, self.degree)

    def _sites(self) -> np.ndarray:
        """The coefficients that give x itself (Greville's abscissae)."""
        return np.convolve(self.knots[1:-1], np.ones(self.degree) / self.degree, mode="valid")

    def enlargements(self, size: int, distinct: list[int]) -> list[dict[str, Any]]:
        intervals = min(size - self.degree, distinct[0])
        if intervals < self.size - self.degree:
            return []
        even: list[dict[str, Any]] = [{"inter": intervals}] * (intervals > self.size - self.degree)
        return even + [{"inter": intervals, "graded": True}] * (self.order == 2 and self.degree > 0)

    @property
    def _added(self) -> int:
        """As in R the straight line is free, so a penalty of order under 2 needs 1 and x, or x, beside it."""
        return max(2 - self.order, 0)

    def basis(self, x: np.ndarray) -> np.ndarray:
        splines = super().basis(x)
        return np.hstack([splines, x[:, None] ** np.arange(self.order, 2)]) if self._added else splines

    def banded(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        return None if self._added else super().banded(x)

    def penalty(self) -> np.ndarray:
        differences = np.diff(np.eye(self.size), self.order, axis=0)
        if self.graded:
            gaps = np.diff(self._sites())[:, None]
            differences = np.diff(np.diff(np.eye(self.size), axis=0) / gaps, axis=0) * np.sqrt(gaps[1:] * gaps[:-1])
        return np.pad(differences.T @ differences, (0, self._added)) if self._added else differences.T @ differences

    def unpenalised(self) -> dict[str, np.ndarray]:
        if self._added:
            unit = np.eye(self.size + self._added)
            return {CONSTANT: unit[-2] if self.order == 0 else 1 - unit[-1], "": unit[-1]}
        # With even knots, coefficients at the middle of each B-spline give x itself.
        middles = (self.knots[: self.size] + self.knots[self.degree + 1 :]) / 2
        line = self._sites() if self.graded else np.linspace(middles[0], middles[-1], self.size)
        powers = {f".power{p}": (line - line.mean()) ** p for p in range(2, self.order)}
        return dict(list(({CONSTANT: np.ones(self.size), "": line} | powers).items())[: self.order])


class pvc(pb):
    """R's spelling of ``pb(x, by=)``. As in R, a numeric `by` is centred on its mean."""

    centres_by = True


class ps(pb):
    """R's first P-spline: third differences, and 3 degrees of freedom beyond the line unless `df` or `lam` is given."""

    size_options = ()

    def __init__(
        self,
        x: Any,
        df: float | None = 3,
        lam: float | None = None,
        ps_intervals: int = 20,
        degree: int = 3,
        order: int = 3,
    ) -> None:
        number("ps.intervals", ps_intervals, 1, MAX_INTERVALS, whole=True)
        super().__init__(x, df if lam is None else None, lam, inter=ps_intervals, degree=degree, order=order)


class pbz(pb):
    """A P-spline that can shrink to a constant, because its straight line has a penalty of its own.

    That is so only where the smoothing is chosen. With `df` or `lam` it is `pb`.
    """

    def __init__(
        self, x: Any, df: float | None = None, lam: float | None = None, *, start: Any = 10, **options: Any
    ) -> None:
        if "max_df" in options:
            raise ValueError("it takes no max.df")
        super().__init__(x, df, lam, start=listed(start)[0], **options)

    @property
    def _shrinks(self) -> bool:
        return self.df is None and self.lam is None

    def penalties(self) -> list[np.ndarray]:
        if not self._shrinks:
            return [self.penalty()]
        lines = np.linalg.qr(np.transpose(list(super().unpenalised().values())))[0][:, 1:]
        return [self.penalty(), lines @ lines.T] if lines.size else [self.penalty()]

    def unpenalised(self) -> dict[str, np.ndarray]:
        free = super().unpenalised()
        return {CONSTANT: free[CONSTANT]} if self._shrinks else free


class pbm(pb):
    """Monotone P-spline: its coefficients never fall (``mono="up"``) or never rise (``"down"``)."""

    mono: str

    def __init__(
        self, x: Any, df: float | None = None, lam: float | None = None, mono: str = "up", **options: Any
    ) -> None:
        number("kappa", options.pop("kappa", None), 0)  # R's penalty on violations; here there are none
        super().__init__(x, df, lam, **options)
        self.mono = choice("mono", mono, ("up", "down"))

    @property
    def _added(self) -> int:
        return 0

    def constraints(self) -> np.ndarray:
        return np.diff(np.eye(self.size), axis=0) * (1 if self.mono == "up" else -1)


class pbc(Cyclic, Spline):
    """Cyclic P-spline. `limits` gives the two ends of one cycle.

    Without them, a calendar such as the months 1 to 12 has its whole period, unless ``calendar=FALSE``. Any other
    period is the range of x.

    With ``sin=TRUE`` the penalty spares the first harmonic, as in R; otherwise it spares a constant.
    """

    size_options = ("inter",)
    order: int
    harmonic: bool
    intervals: int

    def __init__(
        self,
        x: Any,
        df: float | None = None,
        lam: float | None = None,
        max_df: float | None = None,
        *,
        inter: int | None = None,
        degree: int = 3,
        order: int = 2,
        sin: bool = True,
        limits: list[float] | None = None,
        calendar: bool = True,
        method: str = "ML",
        k: float = 2,
        start: float = 10,
    ) -> None:
        values = distinct_values(x, 5)
        self.degree, self.order = number("degree", degree, 1, 7, True), number("order", order, 1, 2, True)
        self.harmonic = bool(sin) and self.order == 2
        self.limits = self.cycle(values, limits, calendar)
        self.intervals = _intervals(inter, len(x) < 100, len(values))
        if self.intervals <= max(self.degree, 3):
            raise ValueError(f"inter must be over {max(self.degree, 3)}")
        self.knots = even_knots(self.limits[0], self.limits[1], self.intervals, self.degree)
        self._set_smoothing(df, lam, max_df, 3 if self.harmonic else 1, self.intervals, base=1)
        self._set_method(method, k, start)

    def basis(self, x: np.ndarray) -> np.ndarray:
        low, high = self.limits
        open_ended = super().basis(low + np.mod(x - low, high - low))
        open_ended[:, : self.degree] += open_ended[:, self.intervals :]
        return open_ended[:, : self.intervals]

    def penalty(self) -> np.ndarray:
        same = np.eye(self.intervals)
        after = np.roll(same, 1, axis=1)
        middle = 2 * np.cos(2 * np.pi / self.intervals) if self.harmonic else 2
        differences = after - same if self.order == 1 else after + after.T - middle * same
        centring = same - 1 / self.intervals  # the level is the intercept's business
        return centring @ differences.T @ differences @ centring

    def unpenalised(self) -> dict[str, np.ndarray]:
        angles = 2 * np.pi * (np.arange(self.intervals) - (self.degree - 1) / 2) / self.intervals
        harmonic = {".sin": np.sin(angles), ".cos": np.cos(angles)} if self.harmonic else {}
        return {CONSTANT: np.ones(self.intervals)} | harmonic

    def enlargements(self, size: int, distinct: list[int]) -> list[dict[str, Any]]:
        return [{"inter": intervals}] if (intervals := min(size, distinct[0])) > self.intervals else []

    def details(self) -> dict[str, Any]:
        return {"periods": [self.limits[1] - self.limits[0]], "calendar": self.calendar}


class cy(pbc):
    """R's older name for `pbc`."""

    def __init__(
        self, x: Any, df: float | None = None, lam: float | None = None, *, ts: bool = False, **options: Any
    ) -> None:
        if flag("ts", ts):
            raise ValueError("ts=TRUE is not supported; give the period with limits=, as in limits=c(0, 12)")
        super().__init__(x, df, lam, **options)
