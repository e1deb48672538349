"""Priors: the normal one that makes a term smooth or random, and the weak ones that restrain a flexible model."""

from .precision import LambdaRule, LevelPrecision, Precision, Ridge
from .weak import CoefficientPrior, ExponentialSd, SkewNormal, Tilt

__all__ = [
    "CoefficientPrior",
    "ExponentialSd",
    "LambdaRule",
    "LevelPrecision",
    "Precision",
    "Ridge",
    "SkewNormal",
    "Tilt",
]
