"""Standard distributions on the real line, which families shift, scale, transform and combine."""

from .base import Kernel, Mirrored, Symmetric
from .exponential import ExGaussian, Gumbel, LogBessel, LogExponential, LogGamma, LogitBeta, LogLomax, Weibull
from .skewed import Azzalini, JohnsonSU, SinhArcsinh, SkewNormal, Spliced, TwoTailedSinhArcsinh
from .symmetric import GeneralisedT, Logistic, Normal, NormalExponentialT, Student, Subbotin

__all__ = [
    "Azzalini",
    "ExGaussian",
    "GeneralisedT",
    "Gumbel",
    "JohnsonSU",
    "Kernel",
    "LogBessel",
    "LogExponential",
    "LogGamma",
    "LogLomax",
    "Logistic",
    "LogitBeta",
    "Mirrored",
    "Normal",
    "NormalExponentialT",
    "SinhArcsinh",
    "SkewNormal",
    "Spliced",
    "Student",
    "Subbotin",
    "Symmetric",
    "TwoTailedSinhArcsinh",
    "Weibull",
]
