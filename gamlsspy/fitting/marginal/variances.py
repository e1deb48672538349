"""The variances and correlations of the random terms, as unconstrained numbers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...design import Key, LevelPrecision, Thetas
from .. import tolerances as tol


class VarianceParameters:
    """Each estimated covariance is D (L L' + a trace) D, with L lower triangular and D its effects' sampling errors.

    The parameters are the inverse hyperbolic sines of the entries of L. They behave like logs for large variances,
    and pass smoothly through a variance of zero or a correlation of one, which are therefore ordinary maxima.
    """

    def __init__(
        self, precisions: Mapping[Key, LevelPrecision], errors: Mapping[Key, np.ndarray], held: Thetas
    ) -> None:
        """`errors` has the typical sampling error of one level's effects, and `held` the thetas that are given."""
        self.errors, self.held, self.size = errors, held, 0
        self.entries: dict[Key, tuple[slice, tuple[np.ndarray, ...]]] = {}
        for key, precision in precisions.items():
            if precision.is_estimated:
                entries = (np.tril_indices if precision.correlated else np.diag_indices)(precision.effects)
                self.entries[key] = slice(self.size, self.size + len(entries[0])), entries
                self.size += len(entries[0])

    def _root(self, key: Key, values: np.ndarray) -> np.ndarray:
        """D times the triangular matrix with these values."""
        where, entries = self.entries[key]
        root = np.zeros((len(self.errors[key]),) * 2)
        root[entries] = values[where]
        return self.errors[key][:, None] * root

    def thetas(self, parameters: np.ndarray) -> Thetas:
        """The precision of every random term."""
        roots = {key: self._root(key, np.sinh(parameters)) for key in self.entries}
        floors = {key: np.diag(tol.LEAST_VARIANCE * self.errors[key] ** 2) for key in roots}
        return self.held | {key: np.linalg.inv(root @ root.T + floors[key]) for key, root in roots.items()}

    def start(self, thetas: Thetas) -> np.ndarray:
        """The parameters for about these precisions, moved away from zero, where the gradient always vanishes."""
        parameters = np.zeros(self.size)
        for key, (where, entries) in self.entries.items():
            root = np.linalg.cholesky(np.linalg.inv(thetas[key])) / self.errors[key][:, None]
            np.fill_diagonal(root, np.maximum(root.diagonal(), tol.LEAST_START))
            parameters[where] = np.arcsinh(root[entries])
        return parameters

    def slopes(self, parameters: np.ndarray) -> dict[Key, np.ndarray]:
        """Each estimated covariance's slope in every parameter: (size, effects, effects)."""
        found = {}
        for key in self.entries:
            moves = np.array([self._root(key, move) for move in np.diag(np.cosh(parameters))])
            half = moves @ self._root(key, np.sinh(parameters)).T
            found[key] = half + half.swapaxes(1, 2)
        return found

    def gradient(self, parameters: np.ndarray, in_covariances: Mapping[Key, np.ndarray]) -> np.ndarray:
        """Carry a gradient in the covariance matrices over to the parameters."""
        parts = ((slope * in_covariances[key]).sum(axis=(1, 2)) for key, slope in self.slopes(parameters).items())
        return sum(parts, np.zeros(self.size))
