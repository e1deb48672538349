"""Arrays to coefficients. Knows nothing of formulas, pandas or statsmodels."""

from .arrow import Covariance
from .driver import Control, Fit, fit, refine
from .likelihood import Likelihood
from .problem import Group, Layout, LinearPredictor, Penalty, Smoothing
from .trouble import Trouble

__all__ = [
    "Control",
    "Covariance",
    "Fit",
    "Group",
    "Layout",
    "Likelihood",
    "LinearPredictor",
    "Penalty",
    "Smoothing",
    "Trouble",
    "fit",
    "refine",
]
