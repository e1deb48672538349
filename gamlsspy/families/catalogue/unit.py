"""Families for proportions strictly between 0 and 1."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from ...autodiff import polygamma
from ..core.base import Family, Parameter
from ..core.composition import Reparameterised
from ..core.starts import beta_start, logit_start, weighted_mean
from ..kernels import LogitBeta, Normal
from ..kernels.warped import Parts, Warped
from ..numerics.continuous import Continuous
from ..ranges import REAL, UNIT
from ..special.smooth import LOG_SQRT_2PI, log1m_exp, log_mills_series, softplus
from ..special.tails import from_smaller, log_difference, log_mills, swap_where
from ..types import Array, Columns, Pair
from .common import positive, solved_for_shapes

UNIT_MEAN = Parameter("mu", "logit", UNIT, "mean")
UNIT_SCALE = Parameter("sigma", "logit", UNIT, "scale: the variance is sigma^2 mu (1 - mu)")


class _OnLogitScale(Warped):
    support = UNIT

    def warp(self, y: Array, *args: Array, **params: Array) -> Pair:
        return special.logit(y), -np.log(y) - np.log1p(-y)

    def unwarp(self, t: Array, *args: Array, **params: Array) -> Array:
        return special.expit(t)


class BEo(_OnLogitScale):
    """f(y) = y^(mu - 1) (1 - y)^(sigma - 1) / B(mu, sigma).

    Mean: ``mu / (mu + sigma)``
    SciPy: ``beta(mu, sigma)``
    """

    description = "Beta, original"
    parameters = (positive("mu", "first shape"), positive("sigma", "second shape"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return 0.0, 1.0, LogitBeta(mu, sigma)

    def log_density(self, y: Array, **params: Array) -> Array:
        a, b = params["mu"], params["sigma"]
        return (a - 1.0) * np.log(y) + (b - 1.0) * np.log1p(-y) - special.betaln(a, b)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, precision = beta_start(y, weights)
        return {"mu": mean * precision, "sigma": (1.0 - mean) * precision}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        both = polygamma(1, mu + sigma)
        return {"mu": polygamma(1, mu) - both, "sigma": polygamma(1, sigma) - both}

    def moments(self, mu: Array, sigma: Array) -> Pair:
        total = mu + sigma
        return mu / total, mu * sigma / (total * total * (total + 1.0))


def _beta_shapes(mu: Array, sigma: Array) -> Pair:
    precision = (1.0 - sigma) * (1.0 + sigma) / (sigma * sigma)
    return mu * precision, (1.0 - mu) * precision


class BE(Reparameterised):
    """Beta with shapes mu p and (1 - mu) p, where p = 1 / sigma^2 - 1.

    Mean: ``mu``
    SciPy: ``beta(mu * (1/sigma**2 - 1), (1 - mu) * (1/sigma**2 - 1))``
    """

    description = "Beta"
    parameters = (UNIT_MEAN, UNIT_SCALE)
    base = BEo()

    def translate(self, mu: Array, sigma: Array) -> Columns:
        return dict(zip(("mu", "sigma"), _beta_shapes(mu, sigma)))

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean, precision = beta_start(y, weights)
        return {"mu": mean, "sigma": (1.0 + precision) ** -0.5}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        a, b = _beta_shapes(mu, sigma)
        first, second = polygamma(1, a), polygamma(1, b)
        about_precision = mu**2 * first + (1.0 - mu) ** 2 * second - polygamma(1, a + b)
        return {"mu": (a + b) ** 2 * (first + second), "sigma": 4.0 * about_precision / sigma**6}


class GB1(Warped):
    """y^tau / (nu + (1 - nu) y^tau) has the distribution BE(mu, sigma)."""

    description = "Generalised beta type 1"
    parameters = (
        Parameter("mu", "logit", UNIT, "mean of the beta variable"),
        Parameter("sigma", "logit", UNIT, "its scale"),
        positive("nu", "multiplier of the odds", 1.0),
        positive("tau", "power", 1.0),
    )
    support = UNIT

    def parts(self, mu: Array, sigma: Array, nu: Array, tau: Array) -> Parts:
        return np.log(nu), 1.0, LogitBeta(*_beta_shapes(mu, sigma))

    def warp(self, y: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Pair:
        log_rest = log1m_exp(tau * np.log(y))
        return tau * np.log(y) - log_rest, np.log(tau) - np.log(y) - log_rest

    def unwarp(self, t: Array, mu: Array, sigma: Array, nu: Array, tau: Array) -> Array:
        return np.exp(-softplus(-t) / tau)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return BE().estimate(y, weights)


class LOGITNO(_OnLogitScale):
    """logit y is normal with mean logit mu and standard deviation sigma."""

    description = "Logit-normal"
    parameters = (Parameter("mu", "logit", UNIT, "median"), positive("sigma", "sd of logit y"))

    def parts(self, mu: Array, sigma: Array) -> Parts:
        return special.logit(mu), sigma, Normal()

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        return dict(zip(("mu", "sigma"), logit_start(y, weights)))

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        return {"mu": 1.0 / (sigma * mu * (1.0 - mu)) ** 2, "sigma": 2.0 / sigma**2}

    def moments(self, mu: Array, sigma: Array) -> Pair:
        normal = Continuous(lambda t, mu, sigma: Normal().log_density((t - mu) / sigma) - np.log(sigma), REAL)
        return normal.moments({"mu": special.logit(mu), "sigma": sigma}, special.expit)


class SIMPLEX(Family):
    """f(y) = exp(-d / (2 sigma^2)) / sqrt(2 pi sigma^2 (y (1 - y))^3); d = (y - mu)^2 / (y (1 - y) (mu (1 - mu))^2).

    Mean: ``mu``
    """

    description = "Simplex"
    parameters = (UNIT_MEAN, positive("sigma", "dispersion"))
    support = UNIT

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        spread = y * (1.0 - y)
        deviance = ((y - mu) / (mu * (1.0 - mu) * sigma)) ** 2 / spread
        return -0.5 * deviance - np.log(sigma) - (1.5 * np.log(spread) + LOG_SQRT_2PI)

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean = weighted_mean(y, weights)
        deviance = weighted_mean((y - mean) ** 2 / (y * (1.0 - y)), weights) or 0.01
        return {"mu": mean, "sigma": np.sqrt(deviance) / (mean * (1.0 - mean))}

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        spread = mu * (1.0 - mu)
        return {"mu": 3.0 / spread + 1.0 / (sigma**2 * spread**3), "sigma": 2.0 / sigma**2}

    def log_tails(self, y: Array, mu: Array, sigma: Array) -> Pair:
        # The odds of y are a mixture of an inverse Gaussian variable and its length-biased version.
        root = sigma * mu * (1.0 - mu) * np.sqrt(y * (1.0 - y))
        z = np.where(mu > 0.5, mu - y, y - mu) / root
        mills = log_mills((y * (1.0 - mu) + mu * (1.0 - y)) / root)
        shift = np.log(np.abs(1.0 - 2.0 * mu)) + Normal().log_density(z) + mills
        tails = from_smaller(np.logaddexp(special.log_ndtr(z), shift), log_difference(special.log_ndtr(-z), shift))
        return swap_where(mu > 0.5, tails)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return solved_for_shapes(self, {}, {"mu": mu, "sigma": sigma}, below, above)

    def moments(self, mu: Array, sigma: Array) -> Pair:
        x = 1.0 / (sigma * mu * (1.0 - mu))
        return mu, -mu * (1.0 - mu) * np.expm1(np.where(x > 30.0, log_mills_series(x), np.log(x) + log_mills(x)))
