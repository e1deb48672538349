"""Continuous families with atoms at 0, at 1 or at both."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from ..core.atoms import Pieces, WithAtoms, ZeroAdjusted
from ..core.base import Parameter
from ..core.starts import share
from ..ranges import PROBABILITY, UNIT
from ..types import Array, Columns
from .common import positive, real
from .positive import GA, IG
from .unit import BE, BEo

_WITH_ZERO, _WITH_ONE = replace(UNIT, closed_low=True), replace(UNIT, closed_high=True)
_AS_IN_BE = tuple(replace(parameter, meaning="as in BE") for parameter in BE.parameters)
_BY_PRECISION = (Parameter("mu", "logit", UNIT, "mean of the beta part"), positive("sigma", "its precision"))


def _odds(y: Array, weights: Array, atom: float) -> float:
    return share(y == atom, weights) / share(UNIT.contains(y), weights)


def _shapes(mean: Array, precision: Array) -> Columns:
    """The parameters of BEo."""
    return {"mu": mean * precision, "sigma": (1.0 - mean) * precision}


class _InflatedBeta(WithAtoms):
    """A family on (0, 1), with atoms at the ends that ``support`` includes."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.atoms = cls.points = tuple(end for end in (0.0, 1.0) if cls.support.contains(end))

    def _interior_start(self, y: Array, weights: Array) -> dict[str, float]:
        rows = UNIT.contains(y)
        return self.base.start(y[rows], weights[rows]) if rows.any() else self.base.start([0.3, 0.7], [1.0, 1.0])


class ZAGA(ZeroAdjusted):
    """Zero with probability nu, and otherwise GA.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-adjusted gamma"
    base = GA()


class ZAIG(ZeroAdjusted):
    """Zero with probability nu, and otherwise IG.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-adjusted inverse Gaussian"
    base = IG()


class BEINF(_InflatedBeta):
    """0, BE or 1, with probabilities in the ratios nu : 1 : tau.

    Mean: ``(mu + tau) / (1 + nu + tau)``
    """

    description = "Beta inflated at 0 and 1"
    parameters = (
        *_AS_IN_BE,
        positive("nu", "odds of 0 against the interior"),
        positive("tau", "odds of 1 against the interior"),
    )
    support = PROBABILITY
    base = BE()
    limits = {("nu", "low"): "BEINF1", ("tau", "low"): "BEINF0"}

    def pieces(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Pieces:
        total = 1.0 + nu + tau
        return [nu / total, tau / total], 1.0 / total, {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 0.0), "tau": _odds(y, weights, 1.0)}


class BEINF0(_InflatedBeta):
    """0 or BE, with probabilities in the ratio nu : 1.

    Mean: ``mu / (1 + nu)``
    """

    description = "Beta inflated at 0"
    parameters = (*_AS_IN_BE, positive("nu", "odds of 0"))
    support = _WITH_ZERO
    base = BE()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> Pieces:
        return [nu / (1.0 + nu)], 1.0 / (1.0 + nu), {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 0.0)}


class BEINF1(_InflatedBeta):
    """1 or BE, with probabilities in the ratio nu : 1.

    Mean: ``(mu + nu) / (1 + nu)``
    """

    description = "Beta inflated at 1"
    parameters = (*_AS_IN_BE, positive("nu", "odds of 1"))
    support = _WITH_ONE
    base = BE()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> Pieces:
        return [nu / (1.0 + nu)], 1.0 / (1.0 + nu), {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 1.0)}


class BEZI(_InflatedBeta):
    """Zero with probability nu, and otherwise beta with shapes mu sigma and (1 - mu) sigma.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-inflated beta"
    parameters = (*_BY_PRECISION, Parameter("nu", "logit", PROBABILITY, "probability of 0"))
    support = _WITH_ZERO
    base = BEo()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> Pieces:
        return [nu], 1.0 - nu, _shapes(mu, sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        a, b = self._interior_start(y, weights).values()
        return {"mu": a / (a + b), "sigma": a + b, "nu": share(~UNIT.contains(y), weights)}


class BEOI(BEZI):
    """One with probability nu, and otherwise beta with shapes mu sigma and (1 - mu) sigma.

    Mean: ``nu + (1 - nu) * mu``
    """

    description = "One-inflated beta"
    parameters = (*_BY_PRECISION, Parameter("nu", "logit", PROBABILITY, "probability of 1"))
    support = _WITH_ONE


class ORDBETA(_InflatedBeta):
    """logit P(0) = nu - logit mu and logit P(1) = logit mu - nu - tau; otherwise beta with mean mu and precision sigma.

    Mean: P(1) + mu (1 - P(0) - P(1))
    """

    description = "Ordered beta"
    parameters = (
        *_BY_PRECISION,
        real("nu", "lower cut point"),
        positive("tau", "distance to the upper cut point"),
    )
    support = PROBABILITY
    base = BEo()

    def pieces(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Pieces:
        lower = nu - special.logit(mu)
        # A difference of two logistic cdfs is the product of two tails and a function of the gap.
        between = special.expit(-lower) * special.expit(lower + tau) * -np.expm1(-tau)
        return [special.expit(lower), special.expit(-lower - tau)], between, _shapes(mu, sigma)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        a, b = self._interior_start(y, weights).values()
        zero, one = _odds(y, weights, 0.0), _odds(y, weights, 1.0)
        lower, upper = np.log(zero / (1.0 + one)), np.log((1.0 + zero) / one)
        return {"mu": a / (a + b), "sigma": a + b, "nu": lower + np.log(a / b), "tau": upper - lower}
