"""lo: a penalised spline that stands in for R's local regression, with the same degrees of freedom."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .cells import distinct_points, thinned
from .options import at_most_one, choice, flag, number, numeric
from .thin_plate import ThinPlate

#: The trace of loess's smoother hardly depends on the number of rows, so it is found from at most this many.
SAMPLE = 1000
#: This many local fits are worked out together, which keeps their arrays in the processor's cache.
FITS_AT_ONCE = 25
#: Basis functions for each degree of freedom; the fewest; and the most.
SIZE_EACH, LEAST_SIZE, MOST_SIZE = 4, 20, 400
#: The basis is built on this many points for each of its functions, which is plenty to place them.
POINTS_EACH = 15
#: The step of the differences that measure roughness, as a share of a neighbourhood's radius.
STRIDE = 0.05
#: The share of the ordinary thin-plate penalty that is kept.
FLOOR = 0.01
#: As in R.
MAX_VARIABLES = 4


class lo(ThinPlate):
    """A thin-plate spline whose degrees of freedom are the trace of the loess smoother with this span and degree.

    Parameters
    ----------
    *x : columns or expressions
        Up to four covariates, written ``lo(~ x + z)``.
    span : float, optional
        The share of the rows in each of loess's neighbourhoods.
    enp_target, df : float, optional
        A number of parameters, which sets the span as in R. A formula writes ``enp.target=``; `df` is its older name.
    degree : int
        The degree of loess's local polynomials.
    normalize : bool
        Whether several variables are each measured in their trimmed standard deviation.
    family : str
        It must be "gaussian", since loess's robust fit is not offered.
    row_weights : array, optional
        The rows' weights, which the model supplies.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> nile = sm.datasets.nile.load_pandas().data
    >>> fit = gl.gamlss("volume ~ lo(~ year, span=0.75)", data=nile)
    >>> fit.predict({"year": [1880, 1950]}).round(-2).tolist()
    [1100.0, 900.0]
    """

    in_params = False

    def __init__(
        self,
        *x: Any,
        span: float | None = None,
        enp_target: float | None = None,
        df: float | None = None,
        degree: int = 2,
        normalize: bool = True,
        family: str = "gaussian",
        row_weights: np.ndarray | None = None,
    ) -> None:
        choice("family", family, ("gaussian",))
        at_most_one(span=span, df=df, **{"enp.target": enp_target})
        number("the number of variables", len(x), 1, MAX_VARIABLES)
        degree, points = number("degree", degree or 0, 1, 2, True), np.column_stack([numeric(column) for column in x])
        local_size = math.comb(len(x) + degree, degree)
        target = number("df", df, 1) or number("enp.target", enp_target, 1)
        span = 1.2 * local_size / target if target else number("span", 0.75 if span is None else span, 0.001)
        sample, weights = _sample(points, row_weights)
        units = _trimmed_sd(sample) if flag("normalize", normalize) else np.ones(len(x))
        trace, reach = _loess_trace(sample / units, weights, span, degree)
        if trace > MOST_SIZE / 2:
            raise ValueError(f"its span gives {trace:.0f} degrees of freedom, and the limit is {MOST_SIZE // 2}")
        size = min(max(int(SIZE_EACH * trace), LEAST_SIZE), MOST_SIZE, len(distinct_points(points)))
        order = max(degree + 1, len(x) // 2 + 1)
        size_needed = max(size, math.comb(order + len(x) - 1, len(x)) + 1)
        super().__init__(*x, size=size_needed, order=order, units=units, sample=min(POINTS_EACH * size, 2 * SAMPLE))
        self.df = float(np.clip(trace, len(self.unpenalised()), size))
        self._follow(sample, weights, reach[:, None] * units)

    def _follow(self, points: np.ndarray, weights: np.ndarray, reach: np.ndarray) -> None:
        """Measure roughness on the scale of each point's neighbourhood, so that sparse regions are smoothed more."""
        free, axes = len(self.unpenalised()), np.eye(points.shape[1])
        diagonals = [(a + sign * b) / np.sqrt(2) for a, b in itertools.combinations(axes, 2) for sign in (1, -1)]
        penalty = np.zeros((len(self.roughness),) * 2)
        for direction in (*axes, *diagonals):
            strides = STRIDE * (np.arange(self.order + 1) - self.order / 2)
            along = [self.basis(*(points + stride * reach * direction).T)[:, free:] for stride in strides]
            differences = np.diff(along, self.order, axis=0)[0]
            penalty += differences.T @ (differences * weights[:, None])
        # Where there are no points, a trace of the thin-plate penalty keeps the function in check.
        root = np.sqrt(self.roughness)
        relative = np.linalg.eigvalsh(penalty / np.outer(root, root))
        roughness, rotation = np.linalg.eigh(penalty + FLOOR * np.median(relative) * np.diag(self.roughness))
        self.roughness, self.mixing = np.abs(roughness), self.mixing @ rotation


def _sample(points: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort(points.T)
    rows = order[thinned(len(order), SAMPLE)]
    return points[rows], np.ones(len(rows)) if weights is None else weights[rows]


def _trimmed_sd(points: np.ndarray) -> np.ndarray:
    """Each column's standard deviation without its lowest and highest tenths, or with them if that is zero."""
    cut = math.ceil(len(points) / 10)
    trimmed = np.sort(points, axis=0)[cut : max(len(points) - cut, cut + 1)].std(axis=0)
    whole = points.std(axis=0)
    return np.where(trimmed > 1e-9 * whole, trimmed, np.where(whole > 0, whole, 1.0))


def _loess_trace(points: np.ndarray, weights: np.ndarray, span: float, degree: int) -> tuple[float, np.ndarray]:
    """The sum, over the points, of each one's weight in its own local fit; and the radius of each fit.

    A local fit is a polynomial through the nearest share `span` of the points, with tricube weights
    (Cleveland and Devlin 1988).
    """
    count, variables = points.shape
    distances = cdist(points, points)
    nearest = max(int(min(span, 1) * count), 1)
    reach = np.partition(distances, nearest - 1, axis=1)[:, nearest - 1] * max(span, 1) ** (1 / variables)
    if not reach.all():
        raise ValueError("its span is too small: a neighbourhood holds only one distinct value")
    trace, (first, second) = 0.0, np.triu_indices(variables + 1)
    for rows in (slice(start, start + FITS_AT_ONCE) for start in range(0, count, FITS_AT_ONCE)):
        radii = reach[rows, None]
        steps = np.ones((len(radii), variables + 1, count))
        steps[:, 1:] = (points.T - points[rows, :, None]) / radii[:, None]
        if degree == 2:
            steps = steps[:, first] * steps[:, second]
        near = np.minimum(distances[rows] / radii, 1.0)
        near = 1 - near * near * near
        grams = (steps * (weights * near * near * near)[:, None]) @ steps.swapaxes(1, 2)
        trace += weights[rows] @ np.linalg.inv(grams + 1e-12 * grams[:, :1, :1] * np.eye(grams.shape[1]))[:, 0, 0]
    return float(trace), reach
