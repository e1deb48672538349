"""Priors: the normal one that makes a term smooth or random, and the weak ones that restrain a flexible model."""

from .kernels import KERNELS, SHAPE, Kernel
from .precision import LambdaRule, LevelPrecision, Precision, Ridge
from .structures import SharedVariances, Stationary, Structure, Unstructured
from .ties import joined, renumbered, split
from .weak import CoefficientPrior, ExponentialSd, SkewNormal, Tilt

__all__ = [
    "KERNELS",
    "SHAPE",
    "CoefficientPrior",
    "ExponentialSd",
    "Kernel",
    "LambdaRule",
    "LevelPrecision",
    "Precision",
    "Ridge",
    "SharedVariances",
    "SkewNormal",
    "Stationary",
    "Structure",
    "Tilt",
    "Unstructured",
    "joined",
    "renumbered",
    "split",
]
