"""GAMLSS for Python: regression in which every parameter of the response's distribution has its own formula."""

from statsmodels.tools.sm_exceptions import ConvergenceWarning

from . import families, terms
from .api.files import from_coefficients, from_table, load
from .api.gamlss import GAMLSS, GAMLSSResults, gamlss
from .api.many import ManyFits, fit_many, load_many
from .api.resampling import bootstrap, cross_validate
from .api.searches import choose_family, compare, lms, lr_test, step_gaic
from .api.tables import summary_col
from .diagnostics.scores import variance_explained
from .exceptions import (
    AliasedWarning,
    LevelsLeftOutWarning,
    LimitWarning,
    NoMaximumWarning,
    StandardErrorWarning,
    TiesWarning,
    UnboundedWarning,
    WeakDataWarning,
)
from .formula import ExtrapolationWarning, FormulaError
from .model.span import NotEstimableWarning
from .version import __version__ as __version__

__all__ = [
    "GAMLSS",
    "AliasedWarning",
    "ConvergenceWarning",
    "ExtrapolationWarning",
    "FormulaError",
    "GAMLSSResults",
    "LevelsLeftOutWarning",
    "LimitWarning",
    "ManyFits",
    "NoMaximumWarning",
    "NotEstimableWarning",
    "StandardErrorWarning",
    "TiesWarning",
    "UnboundedWarning",
    "WeakDataWarning",
    "bootstrap",
    "choose_family",
    "compare",
    "cross_validate",
    "families",
    "fit_many",
    "from_coefficients",
    "from_table",
    "gamlss",
    "lms",
    "load",
    "load_many",
    "lr_test",
    "step_gaic",
    "summary_col",
    "terms",
    "variance_explained",
]
