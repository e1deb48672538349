"""The log-likelihood of some observations under a family and its linear predictors, with its derivatives."""

from .derivatives import Curvature, Derivatives, RowProgram, derive
from .observations import Observations
from .passes import Likelihood, Point, eta_bounds

__all__ = ["Curvature", "Derivatives", "Likelihood", "Observations", "Point", "RowProgram", "derive", "eta_bounds"]
