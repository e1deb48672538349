"""From a parameter's formula to the fitter's columns, and from fitted coefficients back to any rows."""

from .estimates import Estimates
from .predictor import Predictor, Rows, coefficient_names
from .smooth import Curve, Smooth, term_class

__all__ = ["Curve", "Estimates", "Predictor", "Rows", "Smooth", "coefficient_names", "term_class"]
