"""GAMLSS for Python: regression in which every parameter of the response's distribution has its own formula."""

from statsmodels.tools.sm_exceptions import ConvergenceWarning

from . import families, terms
from .cross_validation import cross_validate
from .exceptions import AliasedWarning, LimitWarning, NoMaximumWarning, StandardErrorWarning, UnboundedWarning
from .formula import ExtrapolationWarning, FormulaError
from .growth import lms
from .inference import lr_test
from .many import fit_many
from .model import GAMLSS, gamlss
from .resampling import bootstrap
from .results import GAMLSSResults
from .scores import variance_explained
from .selection import choose_family, compare
from .stepwise import step_gaic
from .storage import load

__version__ = "0.1.0"

__all__ = [
    "GAMLSS",
    "AliasedWarning",
    "ConvergenceWarning",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMLSSResults",
    "LimitWarning",
    "NoMaximumWarning",
    "StandardErrorWarning",
    "UnboundedWarning",
    "bootstrap",
    "choose_family",
    "compare",
    "cross_validate",
    "families",
    "fit_many",
    "gamlss",
    "lms",
    "load",
    "lr_test",
    "step_gaic",
    "terms",
    "variance_explained",
]
