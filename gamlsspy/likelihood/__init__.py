"""The log-likelihood of some observations under a family and its linear predictors, with its derivatives."""

from .derivatives import Curvature, Derivatives, RowProgram, derive
from .observations import Censoring, Observations
from .passes import Likelihood
from .predictors import Point
from .rowwise import eta_bounds

__all__ = [
    "Censoring",
    "Curvature",
    "Derivatives",
    "Likelihood",
    "Observations",
    "Point",
    "RowProgram",
    "derive",
    "eta_bounds",
]
