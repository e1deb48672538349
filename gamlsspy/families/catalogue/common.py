"""Parameters and helpers that many families share."""

import numpy as np

from ...distinct import distinct_rows
from ..core.base import Family, Parameter
from ..numerics.axis import Axis
from ..ranges import POSITIVE, REAL
from ..special.interpolation import interpolated
from ..types import Array, Columns

LOCATION = Parameter("mu", "identity", REAL, "location")
CENTRE = Parameter("mu", "identity", REAL, "mean")
SCALE = Parameter("sigma", "log", POSITIVE, "scale")
SD = Parameter("sigma", "log", POSITIVE, "standard deviation")
MEAN = Parameter("mu", "log", POSITIVE, "mean")


def positive(name: str, meaning: str, start: float | None = None) -> Parameter:
    """A positive parameter with a log link."""
    return Parameter(name, "log", POSITIVE, meaning, start)


def real(name: str, meaning: str, start: float | None = None) -> Parameter:
    """An unrestricted parameter with an identity link."""
    return Parameter(name, "identity", REAL, meaning, start)


def solved_for_shapes(family: Family, held: dict[str, float], shapes: Columns, below: Array, above: Array) -> Array:
    """Quantiles that have no closed form, with some parameters ``held`` at values that make the family standard.

    Rows that are alike share one solution, and many rows with similar ``shapes`` are interpolated between a few.
    The ends of the support are left as NaN.
    """
    axis = Axis(family.support.low, family.support.high)

    def solve(*columns: Array) -> Array:
        first, kinds = distinct_rows(columns)
        *values, below, above = (column[first] for column in columns)
        params = {name: np.full(first.size, value) for name, value in held.items()} | dict(zip(shapes, values))
        return axis.forward(family.searched_quantile(below, above, params))[kinds]

    y = np.full(below.shape, np.nan)
    if (rows := (below > 0) & (above > 0)).any():
        y[rows] = axis.inverse(interpolated(solve, *(column[rows] for column in (*shapes.values(), below, above))))
    return y
