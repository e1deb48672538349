"""The covariance of one level's random effects, as a function of unconstrained numbers.

Each is written in units of the effects' sampling `errors`, with hyperbolic functions for its sizes. Those behave like
exponentials for large variances, and pass smoothly through a variance of zero, which is therefore an ordinary maximum.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

#: The least sd that an effect starts with, as a share of its sampling error: far enough from the saddle at zero.
LEAST_START = 0.5
#: A complex step gives a first derivative to rounding however small it is (Squire and Trapp 1998).
_COMPLEX_STEP = 1e-30
#: Central differences of first derivatives over this step give second ones to about ten digits.
_STEP = 1e-5


@dataclass(frozen=True, eq=False)
class Structure:
    """A family of covariance matrices for so many `effects`.

    A subclass gives `count`, `covariance` and `start`. Derivatives follow if `covariance` takes complex numbers, and
    many sets of them along leading axes.
    """

    effects: int

    @property
    def count(self) -> int:
        """The number of parameters."""
        raise NotImplementedError

    def covariance(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The matrix for the parameters `x`. It may be singular."""
        raise NotImplementedError

    def start(self, covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The parameters for about this matrix, moved away from a variance of zero, where the gradient vanishes."""
        raise NotImplementedError

    @property
    def is_diagonal(self) -> bool:
        return False

    @cached_property
    def entries(self) -> tuple[np.ndarray, ...]:
        """The rows and columns of the lower triangle's entries that need not be zero."""
        return (np.eye if self.is_diagonal else np.tri)(self.effects).nonzero()

    @property
    def averages(self) -> np.ndarray:
        """A row for each distinct variance, which averages the effects that share it."""
        return np.eye(self.effects)

    def can_add_noise(self, is_coded_by_visit: bool) -> bool:
        """With an effect for each visit, whether independent noise added to every visit leaves it in the family."""
        return is_coded_by_visit

    def pooled(self, matrix: np.ndarray) -> np.ndarray:
        """What a moment estimate may keep of a matrix: by default its diagonal, averaged where variances are shared."""
        shares = self.averages
        return np.diag((shares @ matrix.diagonal()) @ (shares > 0) / (shares > 0).sum(axis=0))

    def slopes(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The covariance's derivative in each parameter: (count, effects, effects)."""
        return self.covariance(x[..., None, :] + 1j * _COMPLEX_STEP * np.eye(self.count), errors).imag / _COMPLEX_STEP

    def bend(self, x: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The second derivatives of the sum of the covariance's entries times these `weights`."""
        steps = _STEP * np.eye(len(x))
        second = np.tensordot(self.slopes(x + steps, errors) - self.slopes(x - steps, errors), weights, 2) / (2 * _STEP)
        return (second + second.T) / 2


@dataclass(frozen=True, eq=False)
class Unstructured(Structure):
    """D L L' D, with D the errors and the entries of L hyperbolic sines. L is triangular, or else diagonal."""

    correlated: bool = True

    @property
    def count(self) -> int:
        return len(self.entries[0])

    @property
    def is_diagonal(self) -> bool:
        return not self.correlated

    def can_add_noise(self, is_coded_by_visit: bool) -> bool:
        return is_coded_by_visit or self.correlated

    def pooled(self, matrix: np.ndarray) -> np.ndarray:
        return matrix if self.correlated else np.diag(matrix.diagonal())

    @cached_property
    def _units(self) -> np.ndarray:
        """A unit change in each entry of L."""
        units = np.zeros((self.count, self.effects, self.effects))
        units[np.arange(self.count), *self.entries] = 1.0
        return units

    def _root(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return errors[:, None] * (self._units.T @ np.sinh(x)).T

    def _root_slopes(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return errors[:, None] * self._units * np.cosh(x)[:, None, None]

    def covariance(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        root = self._root(x, errors)
        return root @ root.T

    def start(self, covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(covariance) / errors[:, None]
        np.fill_diagonal(root, np.maximum(root.diagonal(), LEAST_START))
        return np.arcsinh(root[self.entries])

    def slopes(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        half = self._root_slopes(x, errors) @ self._root(x, errors).T
        return half + half.swapaxes(1, 2)

    def bend(self, x: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        slopes = self._root_slopes(x, errors)
        flat = slopes.reshape(len(x), -1)
        own = np.tanh(x) * (flat @ (weights @ self._root(x, errors)).ravel())
        return 2 * (np.diag(own) + flat @ (weights @ slopes).reshape(len(x), -1).T)


@dataclass(frozen=True, eq=False)
class SharedVariances(Structure):
    """Independent effects whose precision is the sum of `shapes[j]` / v_j, for a few variances v_j.

    With rows of zeros and ones that do not overlap, v_j is simply the variance of the effects in row j. Every effect
    must be in some row.
    """

    shapes: np.ndarray

    @property
    def count(self) -> int:
        return len(self.shapes)

    @property
    def is_diagonal(self) -> bool:
        return True

    @cached_property
    def averages(self) -> np.ndarray:
        return (self.shapes > 0) / np.count_nonzero(self.shapes, axis=1)[:, None]

    def _scales(self, errors: np.ndarray) -> np.ndarray:
        """The sampling error in each v_j's units, by the mean information on its effects."""
        return (self.averages / np.where(self.shapes > 0, self.shapes, 1.0) @ errors**-2) ** -0.5

    def covariance(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.eye(self.effects) / ((self._scales(errors) * np.sinh(x)) ** -2 @ self.shapes)[..., None]

    def start(self, covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
        sds = np.sqrt(self.averages * self.shapes @ covariance.diagonal())
        return np.arcsinh(np.maximum(sds / self._scales(errors), LEAST_START))


@dataclass(frozen=True, eq=False)
class Stationary(Structure):
    """Effects in a row, whose correlation depends only on how far apart they are (a Toeplitz matrix).

    If `is_exchangeable`, all pairs have one correlation. Otherwise the parameters give the partial autocorrelations,
    so that every matrix is valid. Those are sines, which reach the ends of their range smoothly. The sds come first:
    one for all if `is_homogeneous`, and otherwise one each, as cosh - 1 so that none changes sign.
    """

    is_exchangeable: bool
    is_homogeneous: bool

    @property
    def _sds(self) -> int:
        return 1 if self.is_homogeneous else self.effects

    @property
    def count(self) -> int:
        return self._sds + (1 if self.is_exchangeable else self.effects - 1)

    @property
    def averages(self) -> np.ndarray:
        return np.full((1, self.effects), 1 / self.effects) if self.is_homogeneous else np.eye(self.effects)

    def can_add_noise(self, is_coded_by_visit: bool) -> bool:
        return is_coded_by_visit and self.is_homogeneous

    def _by_lag(self, sines: np.ndarray) -> np.ndarray:
        found = np.ones((*sines.shape[:-1], self.effects), sines.dtype)
        if self.is_exchangeable:  # from -1 / (effects - 1) to 1
            found[..., 1:] -= (1 - sines) * self.effects / (2 * self.effects - 2)
            return found
        weights, left = sines.copy(), 1.0
        for i in range(self.effects - 1):  # Durbin and Levinson's recursion
            found[..., i + 1] = (weights[..., :i] * found[..., i:0:-1]).sum(axis=-1) + sines[..., i] * left
            weights[..., :i] -= sines[..., i, None] * weights[..., :i][..., ::-1]
            left = left * (1 - sines[..., i] ** 2)
        return found

    def covariance(self, x: np.ndarray, errors: np.ndarray) -> np.ndarray:
        sizes, places = x[..., : self._sds], np.arange(self.effects)
        sds = errors.mean() * np.sinh(sizes) if self.is_homogeneous else errors * (np.cosh(sizes) - 1)
        correlation = self._by_lag(np.sin(x[..., self._sds :]))[..., np.abs(places[:, None] - places)]
        return sds[..., None] * sds[..., None, :] * correlation

    def start(self, covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
        sizes = np.maximum(np.sqrt(self.averages @ covariance.diagonal()) / (self.averages @ errors), LEAST_START)
        sizes = np.arcsinh(sizes) if self.is_homogeneous else np.arccosh(1 + sizes)
        return np.append(sizes, np.zeros(self.count - self._sds))
