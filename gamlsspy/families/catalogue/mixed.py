"""Continuous families with atoms at 0, at 1 or at both."""

from collections.abc import Mapping
from dataclasses import replace

from ..core.base import Parameter
from ..core.composition import Inflated, ZeroAdjusted
from ..core.starts import share
from ..ranges import PROBABILITY, UNIT
from ..types import Array, Columns
from .common import positive
from .positive import GA, IG
from .unit import BE, BEo

_Pieces = tuple[Array, Array, Array, Columns]
_WITH_ZERO, _WITH_ONE = replace(UNIT, closed_low=True), replace(UNIT, closed_high=True)
_AS_IN_BE = tuple(replace(parameter, meaning="as in BE") for parameter in BE.parameters)
_BY_PRECISION = (Parameter("mu", "logit", UNIT, "mean of the beta part"), positive("sigma", "its precision"))


def _odds(y: Array, weights: Array, atom: float) -> float:
    return share(y == atom, weights) / share(UNIT.contains(y), weights)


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


class BEINF(Inflated):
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

    def pieces(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> _Pieces:
        total = 1.0 + nu + tau
        return nu / total, 1.0 / total, tau / total, {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 0.0), "tau": _odds(y, weights, 1.0)}


class BEINF0(Inflated):
    """0 or BE, with probabilities in the ratio nu : 1.

    Mean: ``mu / (1 + nu)``
    """

    description = "Beta inflated at 0"
    parameters = (*_AS_IN_BE, positive("nu", "odds of 0"))
    support = _WITH_ZERO
    base = BE()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> _Pieces:
        return nu / (1.0 + nu), 1.0 / (1.0 + nu), 0.0, {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 0.0)}


class BEINF1(Inflated):
    """1 or BE, with probabilities in the ratio nu : 1.

    Mean: ``(mu + nu) / (1 + nu)``
    """

    description = "Beta inflated at 1"
    parameters = (*_AS_IN_BE, positive("nu", "odds of 1"))
    support = _WITH_ONE
    base = BE()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> _Pieces:
        return 0.0, 1.0 / (1.0 + nu), nu / (1.0 + nu), {"mu": mu, "sigma": sigma}

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return self._interior_start(y, weights) | {"nu": _odds(y, weights, 1.0)}


class BEZI(Inflated):
    """Zero with probability nu, and otherwise beta with shapes mu sigma and (1 - mu) sigma.

    Mean: ``(1 - nu) * mu``
    """

    description = "Zero-inflated beta"
    parameters = (*_BY_PRECISION, Parameter("nu", "logit", PROBABILITY, "probability of 0"))
    support = _WITH_ZERO
    base = BEo()
    limits = {("nu", "low"): "BE"}

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> _Pieces:
        return nu, 1.0 - nu, 0.0, {"mu": mu * sigma, "sigma": (1.0 - mu) * sigma}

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

    def pieces(self, mu: Array, sigma: Array, nu: Array) -> _Pieces:
        return 0.0, 1.0 - nu, nu, {"mu": mu * sigma, "sigma": (1.0 - mu) * sigma}
