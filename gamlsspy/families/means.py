"""A response that is the mean of several observations, as statsmodels' ``var_weights`` and glm's ``weights`` say."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from . import catalogue
from .averaging.integrated import IntegratedDistribution
from .core.base import Family
from .derived.wrapper import Wrapper
from .distribution import Distribution
from .ranges import NON_NEGATIVE
from .types import Array, Columns

#: The name of the row data that says how many observations each response is the mean of.
SIZE = "var_weights"
#: The families that keep their form when w observations are averaged, and the power of w that then multiplies sigma.
#: For PO it is the total that does, and mu that is multiplied.
_POWERS: dict[type[Family], float] = {
    **dict.fromkeys([catalogue.NO, catalogue.NOF, catalogue.GA, catalogue.GAF, catalogue.IG], -0.5),
    **dict.fromkeys([catalogue.NO2, catalogue.TWEEDIE], -1.0),
    catalogue.PO: 1.0,
}
#: A rate times its exposure is a whole number if it is this near one, as a share of it: far above rounding.
_WHOLE = 1e-12


class MeanOf(Wrapper):
    """The mean of as many observations from ``base`` as a ``column`` says. The parameters are those of one.

    It gives a fit its likelihood, and `distribution` gives the rest.
    """

    how = "weighted"

    def __init__(self, base: Family, column: str) -> None:
        if type(base) not in _POWERS:
            other = " For proportions, write cbind(successes, failures)." * base.binomial
            other = other or " For counts, write offset(log(exposure))." * (base.kind == "discrete")
            raise ValueError(
                f"var_weights needs a family whose means keep its form ({', '.join(kind.name for kind in _POWERS)}), "
                f"not {base.name}.{other or ' Put the weights in the formula of its spread, as ~ log(w).'}"
            )
        self.column, self.data_columns, self.is_rate = column, {SIZE: column}, base.kind == "discrete"
        self.support, self.atoms = (NON_NEGATIVE, (0.0,)) if self.is_rate else (base.support, base.atoms)
        self._scaled, self._power = "mu" if self.is_rate else "sigma", _POWERS[type(base)]
        super().__init__(base, repr(column))
        self.name, self.description = base.name, base.description

    def __repr__(self) -> str:
        return repr(self.base)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {SIZE: self.column, "base": self.base.to_dict()}

    def around(self, family: Family) -> Self:
        return type(self)(one_observation(family), self.column)

    def base_arguments(self, params: Mapping[str, Array]) -> Columns:
        return super().base_arguments(params) | {self._scaled: params[self._scaled] * params[SIZE] ** self._power}

    def log_density(self, y: Array, **params: Array) -> Array:
        return self.base.log_density(y * params[SIZE] if self.is_rate else y, **self.base_arguments(params))

    def log_probability(self, low: Array, high: Array, params: Columns) -> Array:
        return self.base.log_probability(low, high, self.base_arguments(params))

    def information(self, **params: Array) -> dict[str, Array]:
        found = self.base.information(**self.base_arguments(params))
        return {name: own * params[SIZE] ** (2 * self._power * (name == self._scaled)) for name, own in found.items()}

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        size = args[0] if args else data[SIZE]
        usual, found = np.average(size, weights=weights), self.base.start(y, weights * size)
        return found if self.is_rate else found | {"sigma": float(found["sigma"] / usual**self._power)}

    def just_below(self, y: Array) -> Array:
        return np.nextafter(y - 10 * _WHOLE * np.abs(y), -np.inf) if self.is_rate else self.base.just_below(y)

    @np.errstate(all="ignore")
    def distribution(self, params: Columns, variances: Mapping[Any, Array]) -> Distribution:
        """The distribution of each row's mean, averaged over predictors with these variances."""
        link, one, own = self.links[self._scaled].link, params[self._scaled], self.base_arguments(params)
        # How far the scaled parameter's predictor moves with that of one observation: exact for a log or a power.
        slope = (link(2 * own[self._scaled]) - link(own[self._scaled])) / (link(2 * one) - link(one))
        scaled = {
            key: variance * slope ** (key if isinstance(key, tuple) else (key, key)).count(self._scaled)
            for key, variance in variances.items()
        }
        found = IntegratedDistribution(self.base, own, scaled) if scaled else Distribution(self.base, own)
        return Rates(self, found, params[SIZE]) if self.is_rate else found


def is_rate(family: Family) -> bool:
    """Whether the response is a count over its exposure."""
    return isinstance(family, MeanOf) and family.is_rate


def one_observation(family: Family) -> Family:
    """The family without any ``var_weights``."""
    return family.base if isinstance(family, MeanOf) else family


class Rates(Distribution):
    """The distribution of `counts` over their `exposure`."""

    def __init__(self, family: Family, counts: Distribution, exposure: Array) -> None:
        self.family, self.counts, self.exposure = family, counts, exposure
        self.params = {"mu": counts.params["mu"] / exposure, SIZE: exposure}

    def _count(self, y: Any) -> Array:
        total = np.asarray(y, dtype=float) * self.exposure
        return np.where(np.isclose(total, np.rint(total), rtol=_WHOLE, atol=0), np.rint(total), total)

    def _nearest(self, y: Any) -> Array:
        """An observed rate may have been rounded, so it stands for the nearest count."""
        return np.rint(np.asarray(y, dtype=float) * self.exposure)

    def _expect(self, function: Callable[[Array], Array], low: Array, high: Array) -> Array:
        first = np.floor(self._count(low)) + 1.0
        return self.counts.expect(lambda count: function(count / self.exposure), first, self._count(high))

    def take(self, rows: Any) -> "Rates":
        return Rates(self.family, self.counts.take(rows), self.exposure[rows])

    def logpdf(self, y: Any) -> Array:
        return self.counts.logpdf(self._nearest(y))

    def pdf(self, y: Any) -> Array:
        return self.counts.pdf(self._nearest(y))

    def logcdf(self, y: Any) -> Array:
        return self.counts.logcdf(self._count(y))

    def cdf(self, y: Any) -> Array:
        return self.counts.cdf(self._count(y))

    def logsf(self, y: Any) -> Array:
        return self.counts.logsf(self._count(y))

    def sf(self, y: Any) -> Array:
        return self.counts.sf(self._count(y))

    def ppf(self, q: Any) -> Array:
        return self.counts.ppf(q) / self.exposure

    def isf(self, q: Any) -> Array:
        return self.counts.isf(q) / self.exposure

    def rvs(self, size: Any = None, rng: Any = None, *, random_state: Any = None) -> Array:
        return self.counts.rvs(size, rng, random_state=random_state) / self.exposure

    def mean(self) -> Array:
        return self.counts.mean() / self.exposure

    def var(self) -> Array:
        return self.counts.var() / self.exposure**2

    def zscore(self, y: Any, u: Any = 0.5) -> Array:
        return self.counts.zscore(self._nearest(y), u)

    def hazard(self, y: Any) -> Array:
        return self.counts.hazard(self._nearest(y))

    def expected_shortfall(self, level: Any, tail: str = "upper") -> Array:
        return self.counts.expected_shortfall(level, tail) / self.exposure

    def log_between(self, start: Any, end: Any) -> Array:
        return self.counts.log_between(self._count(start), self._count(end))

    def crps(self, y: Any) -> Array:
        return self.counts.crps(self._count(y)) / self.exposure


def glm_dispersion(family: Family, eta: Array) -> float:
    """The phi of a generalised linear model, given the predictor of sigma; 1 in a family that has none.

    Where sigma varies, it is the harmonic mean.
    """
    power = _POWERS.get(type(one_observation(family)), 1.0)
    return 1 / float(np.mean(family.links["sigma"].inverse(eta) ** (1 / power))) if power < 0 else 1.0
