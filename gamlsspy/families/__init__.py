"""Distributions and links.

Every family of R's gamlss.dist is here under R's name: ``families.BCT().cdf(y, mu=20, sigma=0.1, nu=-1, tau=8)``.
Subclass `Family` to add one.
"""

from . import catalogue
from .averaging.integrated import IntegratedDistribution
from .catalogue import *  # noqa: F403
from .catalogue.names import FAMILIES
from .catalogue.registry import accepting, get_family
from .catalogue.transformed import LogFamily, LogitFamily
from .core.base import Family, Parameter
from .core.composition import ZeroAdjusted, ZeroInflated
from .core.definition import Cusp
from .core.starts import mean_sd
from .derived.mixtures import Mixture, mixture
from .derived.truncation import Truncated, truncated
from .distribution import Distribution
from .links import LINKS, Link, get_link
from .ranges import COUNTS, NON_NEGATIVE, POSITIVE, POSITIVE_COUNTS, PROBABILITY, REAL, UNIT, Interval
from .storage import from_dict

__all__ = [
    "COUNTS",
    "FAMILIES",
    "LINKS",
    "NON_NEGATIVE",
    "POSITIVE",
    "POSITIVE_COUNTS",
    "PROBABILITY",
    "REAL",
    "UNIT",
    "Cusp",
    "Distribution",
    "Family",
    "IntegratedDistribution",
    "Interval",
    "Link",
    "LogFamily",
    "LogitFamily",
    "Mixture",
    "Parameter",
    "Truncated",
    "ZeroAdjusted",
    "ZeroInflated",
    "accepting",
    "from_dict",
    "get_family",
    "get_link",
    "mean_sd",
    "mixture",
    "truncated",
]
__all__ += catalogue.__all__
