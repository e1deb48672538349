"""The distributions that published LMS charts stand for."""

from typing import Any

import numpy as np
from scipy import special

from ...autodiff import primitive
from ..core.base import Parameter
from ..core.completion import pooled_moments
from ..kernels import Normal
from ..numerics.roots import normal_quantile
from ..numerics.rows import by_row
from ..ranges import POSITIVE
from ..special.smooth import LOG_SQRT_2PI, expm1_ratio, log1p_ratio
from ..types import Array, Columns, Pair, RowFunction
from .boxcox import BCCG

#: The CDC's rule starts at this z-score. Beyond it, the probability above y is a tenth of a normal tail.
_Z95, _LOG_TENTH = float(special.ndtri(0.95)), float(np.log(0.1))
#: The number of standard deviations past which no chart means anything.
_FURTHEST = 5.5


@primitive(lambda log_p: np.exp(log_p - Normal().log_density(_ndtri_exp(log_p))))
def _ndtri_exp(log_p: Array) -> Array:
    """The normal quantile of a log-probability. Traceable."""
    return special.ndtri_exp(log_p)


def _cole(z: Any, mu: Array, sigma: Array, nu: Array) -> Array:
    return mu * np.exp(sigma * z * log1p_ratio(np.maximum(nu * sigma * z, -1.0)))


class LMS(BCCG):
    """Cole's formula as charts use it: z = ((y / mu)^nu - 1) / (nu sigma) is standard normal.

    BCCG truncates z so that y is positive. Charts do not, so the z-scores that no y can give have a centile of 0 or
    infinity. The two agree where sigma times nu is small. The parameters and links are those of BCCG.

    Parameters
    ----------
    **links : str or Link, optional
        Links to use in place of the defaults, such as ``mu_link="log"``.

    References
    ----------
    Cole, T. J. and Green, P. J. (1992). Smoothing reference centile curves: the LMS method and penalized likelihood.
    Statistics in Medicine 11, 1305-1319.

    Examples
    --------
    >>> from gamlsspy import families
    >>> print(families.LMS().zscore(2.0, mu=4, sigma=0.25, nu=1).round(6))
    -2.0
    """

    description = "Cole's LMS formula"
    limits: dict[tuple[str, str], str] = {}

    def _score(self, y: Array, mu: Array, sigma: Array, nu: Array, **_: Array) -> Pair:
        """z, and the log of its slope in y."""
        log_ratio = np.log(y) - np.log(mu)
        return log_ratio * expm1_ratio(nu * log_ratio) / sigma, nu * log_ratio - np.log(sigma * y)

    def _centile(self, z: Any, mu: Array, sigma: Array, nu: Array, **_: Array) -> Array:
        return _cole(z, mu, sigma, nu)

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Array:
        z, log_slope = self._score(y, mu, sigma, nu, **extra)
        return log_slope - 0.5 * z * z - LOG_SQRT_2PI

    def densities(self, params: Columns) -> RowFunction:
        return by_row(self.log_density, params)

    def normal_score(self, y: Array, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Array:
        return self._score(y, mu, sigma, nu, **extra)[0]

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Pair:
        return Normal().log_tails(self._score(y, mu, sigma, nu, **extra)[0])

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Array:
        return self._centile(normal_quantile(below, above), mu, sigma, nu, **extra)

    def moments(self, **params: Array) -> Pair:
        """By Gauss-Hermite quadrature with the 12 nodes that reach out to `_FURTHEST`."""
        z, weights = special.roots_hermitenorm(12)
        y, weights = self._centile(z[:, None], **params), weights / weights.sum()
        mean = weights @ y
        return mean, weights @ (y - mean) ** 2


class WHO(LMS):
    """LMS with the WHO's rule beyond 3 SD: there, each further SD is the distance between the lines at 2 and 3."""

    description = "Cole's LMS formula, with the WHO's rule beyond 3 SD"

    def _line(self, side: Any, mu: Array, sigma: Array, nu: Array) -> Pair:
        """The centile at 3 SD on a side, and its distance from that at 2."""
        third, second = (_cole(side * z, mu, sigma, nu) for z in (3.0, 2.0))
        return third, side * (third - second)

    def _score(self, y: Array, mu: Array, sigma: Array, nu: Array, **_: Array) -> Pair:
        z, log_slope = super()._score(y, mu, sigma, nu)
        side, beyond = np.where(z < 0, -1.0, 1.0), abs(z) > 3
        third, gap = self._line(side, mu, sigma, nu)
        return np.where(beyond, 3 * side + (y - third) / gap, z), np.where(beyond, -np.log(gap), log_slope)

    def _centile(self, z: Any, mu: Array, sigma: Array, nu: Array, **_: Array) -> Array:
        side = np.where(z < 0, -1.0, 1.0)
        third, gap = self._line(side, mu, sigma, nu)
        straight = np.maximum(third + (z - 3 * side) * gap, 0.0)
        return np.where((abs(z) > 3) & np.isfinite(third), straight, super()._centile(z, mu, sigma, nu))


class CDC(LMS):
    """LMS with the CDC's extended rule for BMI: above the 95th centile is half a normal distribution with sd tau.

    Wei and others (2020), Annals of Human Biology 47, 514-521.
    """

    description = "Cole's LMS formula, with the CDC's extended rule above the 95th centile"
    parameters = (
        *LMS.parameters,
        Parameter("tau", "log", POSITIVE, "spread above the 95th centile", 1.0, role="scale"),
    )

    def _score(self, y: Array, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Pair:
        z, log_slope = super()._score(y, mu, sigma, nu)
        excess = (y - _cole(_Z95, mu, sigma, nu)) / extra["tau"]
        high = -_ndtri_exp(_LOG_TENTH + special.log_ndtr(-excess))
        log_high = _LOG_TENTH + 0.5 * (high * high - excess * excess) - np.log(extra["tau"])
        return np.where(z > _Z95, high, z), np.where(z > _Z95, log_high, log_slope)

    def _centile(self, z: Any, mu: Array, sigma: Array, nu: Array, **extra: Array) -> Array:
        excess = -special.ndtri_exp(special.log_ndtr(-z) - _LOG_TENTH)
        return _cole(np.minimum(z, _Z95), mu, sigma, nu) + np.where(z > _Z95, extra["tau"] * excess, 0.0)

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        raise ValueError(
            "The CDC's extended rule cannot be fitted, since its density jumps at the 95th centile. To recalibrate the "
            "chart, read it without extended=True."
        )

    def moments(self, **params: Array) -> Pair:
        """The part under the 95th centile by Gauss-Legendre quadrature in z, and the half normal exactly."""
        nodes, weights = special.roots_legendre(32)
        z = _Z95 - 0.5 * (_Z95 + _FURTHEST) * (nodes + 1.0)
        weights = weights * np.exp(-0.5 * z * z)
        y, weights, tau = self._centile(z[:, None], **params), weights / weights.sum(), params["tau"]
        high = self._centile(_Z95, **params) + tau * np.sqrt(2.0 / np.pi), tau * tau * (1.0 - 2.0 / np.pi)
        return pooled_moments([0.95, 0.05], [(weights @ y, weights @ (y - weights @ y) ** 2), high])


#: By name. They are not in the catalogue, since they are for reading charts and not for fitting.
PUBLISHED = {"LMS": LMS, "WHO": WHO, "CDC": CDC}
