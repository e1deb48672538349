"""The distributions that published LMS charts stand for."""

from typing import Any

import numpy as np
from scipy import special

from ..kernels import Normal
from ..special.smooth import LOG_SQRT_2PI, expm1_ratio, log1p_ratio
from ..types import Array, Pair
from .boxcox import BCCG


def _cole(z: Any, mu: Array, sigma: Array, nu: Array) -> Array:
    return mu * np.exp(sigma * z * log1p_ratio(np.maximum(nu * sigma * z, -1.0)))


class LMS(BCCG):
    """Cole's formula as charts use it: z = ((y / mu)^nu - 1) / (nu sigma) is standard normal.

    BCCG truncates z so that y is positive. Charts do not, so the z-scores that no y can give have a centile of 0 or
    infinity. The two agree where sigma times nu is small.
    """

    description = "Cole's LMS formula"
    limits: dict[tuple[str, str], str] = {}

    def _score(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        """z, and the log of its slope in y."""
        log_ratio = np.log(y) - np.log(mu)
        return log_ratio * expm1_ratio(nu * log_ratio) / sigma, nu * log_ratio - np.log(sigma * y)

    def _centile(self, z: Any, mu: Array, sigma: Array, nu: Array) -> Array:
        return _cole(z, mu, sigma, nu)

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array, **_: Array) -> Array:
        z, log_slope = self._score(y, mu, sigma, nu)
        return log_slope - 0.5 * z * z - LOG_SQRT_2PI

    def normal_score(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        return self._score(y, mu, sigma, nu)[0]

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array, **_: Array) -> Pair:
        return Normal().log_tails(self._score(y, mu, sigma, nu)[0])

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array, **_: Array) -> Array:
        return self._centile(np.where(below < above, special.ndtri(below), -special.ndtri(above)), mu, sigma, nu)

    def moments(self, **params: Array) -> Pair:
        """By Gauss-Hermite quadrature out to 5.5 standard deviations, past which no chart means anything."""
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

    def _score(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        z, log_slope = super()._score(y, mu, sigma, nu)
        side, beyond = np.where(z < 0, -1.0, 1.0), abs(z) > 3
        third, gap = self._line(side, mu, sigma, nu)
        return np.where(beyond, 3 * side + (y - third) / gap, z), np.where(beyond, -np.log(gap), log_slope)

    def _centile(self, z: Any, mu: Array, sigma: Array, nu: Array) -> Array:
        side = np.where(z < 0, -1.0, 1.0)
        third, gap = self._line(side, mu, sigma, nu)
        straight = np.maximum(third + (z - 3 * side) * gap, 0.0)
        return np.where((abs(z) > 3) & np.isfinite(third), straight, super()._centile(z, mu, sigma, nu))


#: By name. They are not in the catalogue, since they are for reading charts and not for fitting.
PUBLISHED = {"LMS": LMS, "WHO": WHO}
