"""The variances and correlations of the random terms, as unconstrained numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...design import Key, Thetas
from ...linalg import inverses
from ...priors import ExponentialSd, LevelPrecision
from ..rs.levels import LEAST_VARIANCE


class VarianceParameters:
    """The parameters of each estimated covariance's `Structure`, one term after another.

    A trace is added to each covariance, which keeps its inverse finite at a variance of zero or a correlation of one.
    """

    def __init__(
        self, precisions: Mapping[Key, LevelPrecision], errors: Mapping[Key, np.ndarray], held: Thetas
    ) -> None:
        """`errors` has the typical sampling error of one level's effects, and `held` the thetas that are given."""
        self.errors, self.held, self.size = errors, held, 0
        self.structures = {key: precision.structure for key, precision in precisions.items()}
        #: Where the parameters of each estimated term are.
        self.entries: dict[Key, slice] = {}
        #: For each entry of every term's covariance, estimated or not: its term, and a symmetric unit change in it.
        self.moves: list[tuple[Key, np.ndarray]] = []
        for key, structure in self.structures.items():
            count, (down, across) = structure.effects, structure.entries
            units = np.eye(count * count)[down * count + across].reshape(-1, count, count)
            self.moves += [(key, np.maximum(unit, unit.T)) for unit in units]
            if precisions[key].is_estimated:
                self.entries[key] = slice(self.size, self.size + structure.count)
                self.size += structure.count
        #: The family's parameter to which each of these belongs.
        self.owner = np.array([key[0] for key in self.entries for _ in range(self.structures[key].count)], dtype=int)

    def thetas(self, parameters: np.ndarray) -> Thetas:
        """The precision of every random term."""
        return self.held | {key: inverses(self.covariance(key, parameters)) for key in self.entries}

    def covariance(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        errors = self.errors[key]
        trace = np.diag(LEAST_VARIANCE * errors**2)
        return self.structures[key].covariance(parameters[self.entries[key]], errors) + trace

    def start(self, thetas: Thetas) -> np.ndarray:
        """The parameters for about these precisions."""
        parameters = np.zeros(self.size)
        for key, where in self.entries.items():
            parameters[where] = self.structures[key].start(np.linalg.inv(thetas[key]), self.errors[key])
        return parameters

    def slopes(self, parameters: np.ndarray) -> dict[Key, np.ndarray]:
        """Each estimated covariance's slope in every parameter: (size, effects, effects)."""
        found = {}
        for key, where in self.entries.items():
            own = self.structures[key].slopes(parameters[where], self.errors[key])
            found[key] = np.zeros((self.size, *own.shape[1:]))
            found[key][where] = own
        return found

    def entries_of(self, matrices: Mapping[Key, np.ndarray]) -> np.ndarray:
        """How much of each of the `moves` makes up these matrices, or each of a stack of them."""
        return np.concatenate([matrices[key][..., *own.entries] for key, own in self.structures.items()], axis=-1)

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """The `slopes` as amounts of the `moves`: one row a parameter."""
        still = {key: np.zeros((self.size, *theta.shape)) for key, theta in self.held.items()}
        return self.entries_of(still | self.slopes(parameters))

    def gradient(self, parameters: np.ndarray, in_covariances: Mapping[Key, np.ndarray]) -> np.ndarray:
        """Carry a gradient in the covariance matrices over to the parameters."""
        found = np.empty(self.size)
        for key, where in self.entries.items():
            slopes = self.structures[key].slopes(parameters[where], self.errors[key])
            found[where] = np.einsum("aij,ij->a", slopes, in_covariances[key])
        return found

    def bend(self, parameters: np.ndarray, in_covariances: Mapping[Key, np.ndarray]) -> np.ndarray:
        """The second derivatives in the parameters of a function that is linear in the covariances, with this slope."""
        found = np.zeros((self.size, self.size))
        for key, where in self.entries.items():
            found[where, where] = self.structures[key].bend(parameters[where], self.errors[key], in_covariances[key])
        return found


@dataclass(frozen=True)
class VariancePrior:
    """A `CoefficientPrior` that gives each variance of some terms a prior. The parameters follow `fixed` others."""

    variances: VarianceParameters
    sds: Mapping[Key, ExponentialSd]
    fixed: int

    def _of(self, key: Key, coefs: np.ndarray) -> np.ndarray:
        covariance = self.variances.covariance(key, coefs[self.fixed :])
        return self.variances.structures[key].averages @ covariance.diagonal()

    def log_density(self, coefs: np.ndarray) -> float:
        return sum(prior.log_density(np.sqrt(self._of(key, coefs))) for key, prior in self.sds.items())

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, curvature = coefs[self.fixed :], np.zeros((self.variances.size,) * 2)
        slopes = self.variances.slopes(values)
        in_covariances = {key: np.zeros(own.shape[1:]) for key, own in slopes.items()}
        for key, prior in self.sds.items():  # from log s to the variance v, of which it is half the log
            averages = self.variances.structures[key].averages
            v, moves = self._of(key, coefs), np.einsum("aii,vi->av", slopes[key], averages)
            slope, bend = prior.derivatives(np.sqrt(v))
            in_covariances[key] = np.diag(slope / (2 * v) @ averages)
            curvature += (moves * (bend + 2 * slope) / (2 * v) ** 2) @ moves.T
        gradient = self.variances.gradient(values, in_covariances)
        return np.pad(gradient, (self.fixed, 0)), np.pad(
            curvature - self.variances.bend(values, in_covariances), (self.fixed, 0)
        )
