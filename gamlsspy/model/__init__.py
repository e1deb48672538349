"""A model's specification, its training data, and the one immutable object that a fit returns."""

from .design_values import DesignValues
from .effects import GroupEffects
from .estimate import estimate, working_problem
from .facts import CovarianceChoice, DataFacts, FitFacts, MarginalFacts, PenaltyFit
from .fitted import FittedModel
from .linked_effects import LinkedEffects, has_links
from .predictor import Predictor, coefficient_names
from .random_curves import RandomCurves
from .random_terms import RandomTerm
from .rows import RowChoice
from .smooth_terms import Curve, SmoothTerm, term_class
from .specification import Specification, check_parameter, names_used
from .training import TrainingData

__all__ = [
    "CovarianceChoice",
    "Curve",
    "DataFacts",
    "DesignValues",
    "FitFacts",
    "FittedModel",
    "GroupEffects",
    "LinkedEffects",
    "MarginalFacts",
    "PenaltyFit",
    "Predictor",
    "RandomCurves",
    "RandomTerm",
    "RowChoice",
    "SmoothTerm",
    "Specification",
    "TrainingData",
    "check_parameter",
    "coefficient_names",
    "estimate",
    "has_links",
    "names_used",
    "term_class",
    "working_problem",
]
