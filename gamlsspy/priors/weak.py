"""The kinds of weak prior: on the sd of a term, and on a few combinations of the coefficients."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import erfcx, log_ndtr


class CoefficientPrior(Protocol):
    """A term that is added to the log-likelihood. It depends only on the first few coefficients."""

    def log_density(self, coefs: np.ndarray) -> float:
        """Up to a constant."""

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and minus the matrix of second derivatives, each in as many coefficients as it needs."""


@dataclass(frozen=True)
class ExponentialSd:
    """An exponential prior on a term's standard deviation s (Simpson and others 2017), with this `mean`.

    It is taken as a density of log s, which is (s / mean) exp(-s / mean), so that s cannot collapse to zero. A finite
    `reach` thins its far tail by the factor exp(-(s / reach)^2 / 2). With a `power` of 0 it is a density of s itself,
    which allows zero.
    """

    mean: Any
    reach: Any = np.inf
    power: Any = 1.0

    def log_density(self, sd: Any) -> float:
        return float(np.add.reduce(self.power * np.log(sd) - sd / self.mean - (sd / self.reach) ** 2 / 2, None))

    def derivatives(self, sd: Any) -> tuple[Any, Any]:
        """The first derivative in log s, and minus the second."""
        near, far = sd / self.mean, (sd / self.reach) ** 2
        return self.power - near - far, near + 2 * far


@dataclass(frozen=True)
class SkewNormal:
    """Independent priors on x = `rows` b - `centre`, with density phi(x) Phi(`slant` x) (Azzalini 1985).

    Without slant that is the standard normal. With it, one side has sd 1 and the other 1 / sqrt(1 + slant^2).
    """

    rows: np.ndarray
    centre: np.ndarray
    slant: np.ndarray

    def _x(self, coefs: np.ndarray) -> np.ndarray:
        return self.rows @ coefs[: self.rows.shape[1]] - self.centre

    def log_density(self, coefs: np.ndarray) -> float:
        x = self._x(coefs)
        return float(log_ndtr(self.slant * x).sum() - x @ x / 2)

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self._x(coefs)
        ratio = np.sqrt(2 / np.pi) / erfcx(-self.slant * x / np.sqrt(2))  # phi over Phi
        curvature = 1 + self.slant**2 * ratio * (ratio + self.slant * x)
        return (self.slant * ratio - x) @ self.rows, (self.rows.T * curvature) @ self.rows


@dataclass(frozen=True)
class Tilt:
    """A linear term, which stands for a slowly changing part of the criterion until its `slope` is next worked out."""

    slope: np.ndarray

    def log_density(self, coefs: np.ndarray) -> float:
        return float(self.slope @ coefs[: len(self.slope)])

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.slope, np.zeros((0, 0))
