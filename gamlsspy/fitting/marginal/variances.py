"""The variances and correlations of the random terms, as unconstrained numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...design import Key, Thetas
from ...linalg import inverses
from ...priors import ExponentialSd, LevelPrecision
from ..rs.levels import LEAST_VARIANCE

#: The least sd that an effect starts with, as a share of its sampling error: far enough from the saddle at zero.
_LEAST_START = 0.5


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
        #: The family's parameter to which each of these belongs.
        self.owner = np.array([key[0] for key, units in self._units.items() for _ in units], dtype=int)

    def _root(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        """D L."""
        return (self._units[key].T @ np.sinh(parameters[self.entries[key][0]])).T

    def _root_slopes(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        """Its slope in each of the term's own parameters."""
        return self._units[key] * np.cosh(parameters[self.entries[key][0], None, None])

    def thetas(self, parameters: np.ndarray) -> Thetas:
        """The precision of every random term."""
        return self.held | {key: inverses(self.covariance(key, parameters)) for key in self.entries}

    def covariance(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        root = self._root(key, parameters)
        return root @ root.T + np.diag(LEAST_VARIANCE * self.errors[key] ** 2)

    def start(self, thetas: Thetas) -> np.ndarray:
        """The parameters for about these precisions, moved away from zero, where the gradient always vanishes."""
        parameters = np.zeros(self.size)
        for key, (where, entries) in self.entries.items():
            root = np.linalg.cholesky(np.linalg.inv(thetas[key])) / self.errors[key][:, None]
            np.fill_diagonal(root, np.maximum(root.diagonal(), _LEAST_START))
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


@dataclass(frozen=True)
class VariancePrior:
    """A `CoefficientPrior` that gives each effect of some terms a prior sd. The parameters follow `fixed` others."""

    variances: VarianceParameters
    sds: Mapping[Key, ExponentialSd]
    fixed: int

    def _of(self, key: Key, coefs: np.ndarray) -> np.ndarray:
        return self.variances.covariance(key, coefs[self.fixed :]).diagonal()

    def log_density(self, coefs: np.ndarray) -> float:
        return sum(prior.log_density(np.sqrt(self._of(key, coefs))) for key, prior in self.sds.items())

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, curvature = coefs[self.fixed :], np.zeros((self.variances.size,) * 2)
        slopes = self.variances.slopes(values)
        in_covariances = {key: np.zeros(own.shape[1:]) for key, own in slopes.items()}
        for key, prior in self.sds.items():  # from log s to the variance v, of which it is half the log
            v, moves = self._of(key, coefs), np.einsum("aii->ai", slopes[key])
            slope, bend = prior.derivatives(np.sqrt(v))
            in_covariances[key] = np.diag(slope / (2 * v))
            curvature += (moves * (bend + 2 * slope) / (2 * v) ** 2) @ moves.T
        gradient = self.variances.gradient(values, in_covariances)
        return np.pad(gradient, (self.fixed, 0)), np.pad(
            curvature - self.variances.bend(values, in_covariances), (self.fixed, 0)
        )
