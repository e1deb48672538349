"""Distributions and links.

Every family of R's gamlss.dist is here under R's name: ``families.BCT().cdf(y, mu=20, sigma=0.1, nu=-1, tau=8)``.
Subclass `Family` to add one.
"""

from . import catalogue
from .averaging.integrated import IntegratedDistribution
from .catalogue import *  # noqa: F403
from .catalogue.names import FAMILIES
from .catalogue.published import LMS
from .catalogue.registry import accepting, get_family
from .catalogue.transformed import LogFamily, LogitFamily
from .core.atoms import ZeroAdjusted, ZeroInflated
from .core.base import Family, Parameter
from .core.definition import Cusp
from .core.starts import mean_sd
from .derived.clipping import Clipped, clipped
from .derived.inflation import Inflated, inflated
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
    "LMS",
    "NON_NEGATIVE",
    "POSITIVE",
    "POSITIVE_COUNTS",
    "PROBABILITY",
    "REAL",
    "UNIT",
    "Clipped",
    "Cusp",
    "Distribution",
    "Family",
    "Inflated",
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
    "clipped",
    "from_dict",
    "get_family",
    "get_link",
    "inflated",
    "mean_sd",
    "mixture",
    "truncated",
]
__all__ += catalogue.__all__
