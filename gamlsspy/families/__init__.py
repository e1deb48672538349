"""Distributions and links.

Every family of R's gamlss.dist is here under R's name: ``families.BCT().cdf(y, mu=20, sigma=0.1, nu=-1, tau=8)``.
Subclass `Family` to add one.
"""

from . import catalogue
from .base import Family, Parameter
from .catalogue import *  # noqa: F403
from .composition import ZeroAdjusted, ZeroInflated
from .definition import Cusp
from .distribution import Distribution
from .integrated import IntegratedDistribution
from .links import LINKS, Link, get_link
from .mixtures import Mixture, mixture
from .names import FAMILIES
from .ranges import COUNTS, NON_NEGATIVE, POSITIVE, POSITIVE_COUNTS, PROBABILITY, REAL, UNIT, Interval
from .registry import accepting, get_family
from .starts import mean_sd
from .storage import from_dict
from .transformed import LogFamily, LogitFamily
from .truncation import Truncated, truncated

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
