"""The Box-Cox families of growth charts. Throughout, z = ((y / mu)^nu - 1) / (nu sigma), or log(y / mu) / sigma.

As y is positive, z lies above -1 / (sigma nu) if nu is positive and below it if nu is negative; its
distribution is truncated accordingly.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...autodiff import is_traced
from ..core.base import Family, Parameter
from ..core.starts import mean_sd, resistant_start
from ..kernels import Normal, Student, Subbotin, Symmetric
from ..kernels.warped import Parts, Warped
from ..numerics.continuous import Continuous
from ..numerics.rows import by_row, take
from ..ranges import POSITIVE, REAL
from ..special.interpolation import by_series
from ..special.smooth import LOG_2, expm1_ratio, log1p_ratio
from ..special.tails import from_smaller, log_difference, swap_where
from ..types import Array, Columns, Pair, RowFunction
from .common import positive, real
from .symmetric import student_information, subbotin_information

_MEDIAN = Parameter("mu", "identity", POSITIVE, "median, nearly")
_LOG_MEDIAN = replace(_MEDIAN, link="log")
_SHAPE = (positive("sigma", "coefficient of variation, nearly"), real("nu", "Box-Cox power: 1 is symmetric", 0.5))
#: About the error of a moment that is integrated across a cusp, which its interpolation cannot improve on.
_MOMENT_ERROR = 3e-12
#: If a log-density differs by under this at Gauss's two points, their error is under 1e-14.
_FLAT = 1e-3


def _box_cox(log_y: Array, power: Array) -> Array:
    return log_y * expm1_ratio(power * log_y)


def _inverse_box_cox(t: Array, power: Array) -> Array:
    x = np.where(power == 0, 0.0, np.maximum(power * t, -1.0))
    return np.exp(np.where(np.isinf(t), t, t * log1p_ratio(x)))


class _BoxCox(Family):
    support = POSITIVE

    @abstractmethod
    def _kernel(self, *args: Any, **shape: Any) -> Symmetric:
        """The distribution of z before truncation."""

    @abstractmethod
    def _moment_limit(self, *args: Any, **params: Any) -> Array:
        """The order from which moments are infinite, for nu >= 0."""

    def _unit_information(self, *args: Any, **shape: Any) -> Pair:
        """The information about the location and log scale of the kernel."""
        return 1.0, 2.0

    def _with_constant(self, mu: Array, sigma: Array, nu: Array, **shape: Array) -> Columns:
        """The parameters, and the term of the log-density that does not depend on y."""
        kernel = self._kernel(**shape)
        log_kept = np.where(nu == 0, 0.0, kernel.log_cdf(1.0 / (sigma * np.abs(nu))))
        return {"mu": mu, "sigma": sigma, "nu": nu, **shape, "constant": kernel.log_peak() - np.log(sigma) - log_kept}

    def _log_density(self, y: Array, mu: Array, sigma: Array, nu: Array, constant: Array, **shape: Array) -> Array:
        kernel, log_ratio = self._kernel(**shape), np.log(y) - np.log(mu)
        return kernel.log_shape(_box_cox(log_ratio, nu) / sigma) + nu * log_ratio + constant - np.log(y)

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array, **shape: Array) -> Array:
        return self._log_density(y, **self._with_constant(mu, sigma, nu, **shape))

    def densities(self, params: Columns) -> RowFunction:
        return by_row(self._log_density, self._with_constant(**params))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        centre, spread = resistant_start(np.log(y), weights)
        # The power is kept small enough that no row is thrown far out, and that little is truncated.
        reach = max(np.log(np.max(y)) - centre, 4.0 * spread)
        return {"mu": np.exp(centre), "sigma": spread, "nu": min(0.5, 0.5 / reach)}

    def information(self, mu: Array, sigma: Array, nu: Array, **shape: Array) -> dict[str, Array]:
        location, scale = self._unit_information(**shape)
        variance = sigma * sigma
        return {"mu": (location / variance + scale * nu * nu) / mu**2, "sigma": scale / variance, "nu": 1.75 * variance}

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array, **shape: Array) -> Pair:
        # Mirror z where nu is negative, so that it is always the lower tail that is cut.
        kernel, log_ratio = self._kernel(**shape), np.log(y) - np.log(mu)
        z, cut = _box_cox(log_ratio, nu) / sigma, 1.0 / (sigma * np.abs(nu))
        lower, upper = kernel.log_tails(np.where(nu < 0, -z, z))
        log_kept, log_cut = kernel.log_tails(cut)
        lower = log_difference(lower, log_cut)
        if not is_traced(lower) and np.isnan(lower).any():
            # So near the cut the density is all but flat, and Gauss's two points give the probability in between.
            log_width = np.log(cut) + nu * log_ratio
            sides = [kernel.log_density(np.exp(log_width) * (0.5 + side / 12**0.5) - cut) for side in (-1, 1)]
            near = np.where(np.abs(sides[0] - sides[1]) < _FLAT, log_width + np.logaddexp(*sides) - LOG_2, np.nan)
            lower = np.where(np.isnan(lower), near, lower)
        return swap_where(nu < 0, from_smaller(lower - log_kept, upper - log_kept))

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array, **shape: Array) -> Array:
        kernel = self._kernel(**shape)
        cut = np.exp(kernel.log_beyond(1.0 / (sigma * np.abs(nu))))
        below, above = swap_where(nu < 0, (below, above))
        z = kernel.quantile(cut + below * (1.0 - cut), above * (1.0 - cut))
        y = mu * _inverse_box_cox(sigma * np.where(nu < 0, -z, z), nu)
        return np.where(below > 1e-5 * cut, y, np.nan)

    def _unit_moments(self, *shapes: Array) -> Pair:
        """The mean and variance where mu is 1."""
        params = dict(zip(self.parameter_names, (np.ones(shapes[0].shape), *shapes)))
        return Continuous(self._log_density, POSITIVE).moments(self._with_constant(**params))

    def moments(self, **params: Array) -> Pair:
        mu, nu = params["mu"], params["nu"]
        limit = np.where(nu < 0, -nu, self._moment_limit(**params))
        found = np.full((2, mu.size), np.inf)
        for k in (0, 1):
            if (rows := limit > k + 1.0).any():
                shapes = [params[name][rows] for name in self.parameter_names[1:]]
                logs = by_series(lambda *at, k=k: np.log(self._unit_moments(*at)[k]), *shapes, tolerance=_MOMENT_ERROR)
                if logs is None:
                    found[k:, rows] = self._unit_moments(*shapes)[k:]
                    break
                found[k, rows] = np.exp(logs)
        return mu * found[0], np.where(limit > 2.0, mu * mu * found[1], np.inf)


class BCCG(_BoxCox):
    """z = ((y / mu)^nu - 1) / (nu sigma) is standard normal, truncated so that y is positive: the LMS method.

    Mean: infinite for -1 <= nu < 0
    """

    description = "Box-Cox Cole and Green"
    parameters: tuple[Parameter, ...] = (_MEDIAN, *_SHAPE)

    def _kernel(self) -> Symmetric:
        return Normal()

    def _moment_limit(self, **params: Array) -> Array:
        return np.inf


class BCCGo(BCCG):
    """BCCG with a log link for mu."""

    description = "Box-Cox Cole and Green, log link"
    parameters = (_LOG_MEDIAN, *_SHAPE)


class BCT(_BoxCox):
    """As BCCG, but z has a t distribution on tau degrees of freedom.

    Mean: finite only if nu tau > 1 or nu < -1
    """

    description = "Box-Cox t"
    parameters: tuple[Parameter, ...] = (_MEDIAN, *_SHAPE, positive("tau", "degrees of freedom", 10.0))
    limits = {("tau", "high"): "BCCG"}

    def _kernel(self, tau: Array) -> Symmetric:
        return Student(tau)

    def _unit_information(self, tau: Array) -> Pair:
        return student_information(tau)

    def _moment_limit(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return nu * tau


class BCTo(BCT):
    """BCT with a log link for mu."""

    description = "Box-Cox t, log link"
    parameters = (_LOG_MEDIAN, *BCT.parameters[1:])
    limits = {("tau", "high"): "BCCGo"}


class BCPE(_BoxCox):
    """As BCCG, but z has a power exponential distribution with unit variance and power tau.

    Mean: infinite for -1 <= nu < 0
    """

    description = "Box-Cox power exponential"
    parameters: tuple[Parameter, ...] = (_MEDIAN, *_SHAPE, positive("tau", "power: 2 is BCCG", 2.0))

    def _kernel(self, tau: Array) -> Symmetric:
        return Subbotin.standardised(tau)

    def _unit_information(self, tau: Array) -> Pair:
        return subbotin_information(tau)

    def _moment_limit(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return np.where((nu > 0) | (tau > 1), np.inf, np.where(tau == 1, np.sqrt(2.0) / sigma, 0.0))

    def cusp_power(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return tau


class BCPEo(BCPE):
    """BCPE with a log link for mu."""

    description = "Box-Cox power exponential, log link"
    parameters = (_LOG_MEDIAN, *BCPE.parameters[1:])


class LNO(Warped):
    """(y^nu - 1) / nu is normal with mean mu and sd sigma. It is not truncated: what would be cut lies at 0 or inf.

    Mean: ``exp(mu + sigma**2 / 2)`` if nu = 0
    """

    description = "Box-Cox normal"
    parameters = (
        real("mu", "mean of the transform"),
        positive("sigma", "its sd"),
        Parameter("nu", "identity", REAL, "Box-Cox power", fixed=0.0),
    )
    support = POSITIVE

    def parts(self, mu: Array, sigma: Array, nu: Array) -> Parts:
        return mu, sigma, Normal()

    def warp(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        return _box_cox(np.log(y), nu), (nu - 1.0) * np.log(y)

    def unwarp(self, t: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return _inverse_box_cox(t, nu)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), mean_sd(np.log(y), weights)))

    def information(self, mu: Array, sigma: Array, nu: Array) -> dict[str, Array]:
        return {"mu": 1.0 / sigma**2, "sigma": 2.0 / sigma**2}

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        mean = np.where(nu < 0, np.inf, np.exp(mu + 0.5 * sigma**2))
        variance = mean**2 * np.expm1(sigma**2)
        if (rows := nu > 0).any():
            log_kept = Normal().log_cdf((mu + 1.0 / nu) / sigma)[rows]
            positive_part = Continuous(lambda y, log_kept, **row: self.log_density(y, **row) - log_kept, POSITIVE)
            inner, spread = positive_part.moments(
                take({"mu": mu, "sigma": sigma, "nu": nu}, rows) | {"log_kept": log_kept}
            )
            mean[rows] = np.exp(log_kept) * inner
            variance[rows] = np.exp(log_kept) * (spread - np.expm1(log_kept) * inner**2)
        return mean, variance
