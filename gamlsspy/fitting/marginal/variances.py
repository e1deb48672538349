"""The variances and correlations of the random terms, as unconstrained numbers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...design import Key, LevelPrecision, Thetas
from ...linalg import inverses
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
        #: For each entry of every term's covariance, estimated or not: its term, and a symmetric unit change in it.
        self.moves: list[tuple[Key, np.ndarray]] = []
        self._free: dict[Key, tuple[np.ndarray, ...]] = {}
        self._units: dict[Key, np.ndarray] = {}  # D times a unit change in each entry of L
        for key, precision in precisions.items():
            count = precision.effects
            entries = self._free[key] = (np.tri if precision.correlated else np.eye)(count).nonzero()
            units = np.eye(count * count)[entries[0] * count + entries[1]].reshape(-1, count, count)
            self.moves += [(key, np.maximum(unit, unit.T)) for unit in units]
            if precision.is_estimated:
                self.entries[key] = slice(self.size, self.size + len(units)), entries
                self._units[key] = errors[key][:, None] * units
                self.size += len(units)

    def _root(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        """D L."""
        return (self._units[key].T @ np.sinh(parameters[self.entries[key][0]])).T

    def _root_slopes(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        """Its slope in each of the term's own parameters."""
        return self._units[key] * np.cosh(parameters[self.entries[key][0], None, None])

    def thetas(self, parameters: np.ndarray) -> Thetas:
        """The precision of every random term."""
        roots = {key: self._root(key, parameters) for key in self.entries}
        floors = {key: np.diag(tol.LEAST_VARIANCE * self.errors[key] ** 2) for key in roots}
        return self.held | {key: inverses(root @ root.T + floors[key]) for key, root in roots.items()}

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
        for key, (where, _) in self.entries.items():
            half = self._root_slopes(key, parameters) @ self._root(key, parameters).T
            found[key] = np.zeros((self.size, *half.shape[1:]))
            found[key][where] = half + half.swapaxes(1, 2)
        return found

    def entries_of(self, matrices: Mapping[Key, np.ndarray]) -> np.ndarray:
        """How much of each of the `moves` makes up these matrices, or each of a stack of them."""
        return np.concatenate([matrices[key][..., down, across] for key, (down, across) in self._free.items()], axis=-1)

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """The `slopes` as amounts of the `moves`: one row a parameter."""
        still = {key: np.zeros((self.size, *theta.shape)) for key, theta in self.held.items()}
        return self.entries_of(still | self.slopes(parameters))

    def gradient(self, parameters: np.ndarray, in_covariances: Mapping[Key, np.ndarray]) -> np.ndarray:
        """Carry a gradient in the covariance matrices over to the parameters."""
        found = np.empty(self.size)
        for key, (where, _) in self.entries.items():
            in_root = 2 * in_covariances[key] @ self._root(key, parameters)
            found[where] = np.einsum("aij,ij->a", self._root_slopes(key, parameters), in_root)
        return found

    def bend(self, parameters: np.ndarray, in_covariances: Mapping[Key, np.ndarray]) -> np.ndarray:
        """The second derivatives in the parameters of a function that is linear in the covariances, with this slope."""
        found = np.diag(np.tanh(parameters) * self.gradient(parameters, in_covariances))
        for key, (where, _) in self.entries.items():
            slopes = self._root_slopes(key, parameters)
            found[where, where] += 2 * np.einsum("aij,bij->ab", slopes, in_covariances[key] @ slopes)
        return found
