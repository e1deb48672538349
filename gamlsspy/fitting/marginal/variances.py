"""The variances and correlations of the random terms, as unconstrained numbers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...design import Key, Thetas
from ...linalg import inverses
from ...priors import KERNELS, SHAPE, ExponentialSd, LevelPrecision
from ..rs.levels import LEAST_VARIANCE


class VarianceParameters:
    """The parameters of each estimated covariance's `Structure`, one term after another, each with any `Kernel`'s.

    Tied terms count as one, under the key of the first.

    A trace is added to each covariance, which keeps its inverse finite at a variance of zero or a correlation of one.
    """

    #: If a term can stand in for the response's own spread: that spread's coefficient, and the value it is held at.
    held_scale: tuple[int, float] | None = None

    def __init__(
        self, precisions: Mapping[Key, LevelPrecision], errors: Mapping[Key, np.ndarray], held: Thetas
    ) -> None:
        """`errors` has the typical sampling error of one level's effects, and `held` the thetas that are given."""
        self.errors, self.held, self.size = errors, held, 0
        self.structures = {key: precision.structure for key, precision in precisions.items()}
        #: Where the parameters of each estimated term are.
        self.entries: dict[Key, slice] = {}
        self.kernels = {key: precision.kernel for key, precision in precisions.items() if precision.kernel}
        self.shapes: dict[Key, slice] = {}
        #: For each entry of every term's covariance, estimated or not: its term, and a symmetric unit change in it.
        self.moves: list[tuple[Key, np.ndarray]] = []
        for key, structure in self.structures.items():
            count, (down, across) = structure.effects, structure.entries
            units = np.eye(count * count)[down * count + across].reshape(-1, count, count)
            self.moves += [(key, np.maximum(unit, unit.T)) for unit in units]
            if precisions[key].is_estimated:
                self.entries[key] = slice(self.size, self.size + structure.count)
                self.size += structure.count
            if key in self.kernels:
                self.shapes[key] = slice(self.size, self.size + len(KERNELS[self.kernels[key].kind]))
                self.size = self.shapes[key].stop
        #: The family's parameter to which each of these belongs.
        self.owner = np.empty(self.size, dtype=int)
        for key, where in (*self.entries.items(), *self.shapes.items()):
            self.owner[where] = key[0]

    def thetas(self, parameters: np.ndarray) -> Thetas:
        """The precision of every random term, and the shape of every kernel."""
        shapes = {(*key, SHAPE): self.kernels[key].shape(parameters[own])[0] for key, own in self.shapes.items()}
        return {**self.held, **{key: inverses(self.covariance(key, parameters)) for key in self.entries}, **shapes}

    def covariance(self, key: Key, parameters: np.ndarray) -> np.ndarray:
        errors = self.errors[key]
        trace = np.diag(LEAST_VARIANCE * errors**2)
        return self.structures[key].covariance(parameters[self.entries[key]], errors) + trace

    def start(self, thetas: Thetas) -> np.ndarray:
        """The parameters for about these precisions."""
        parameters = np.zeros(self.size)
        for key, where in self.entries.items():
            parameters[where] = self.structures[key].start(np.linalg.inv(thetas[key]), self.errors[key])
        for key, where in self.shapes.items():
            parameters[where] = self.kernels[key].start(thetas.get((*key, SHAPE)))
        return parameters

    def slopes(self, parameters: np.ndarray) -> dict[Key, np.ndarray]:
        """Each estimated covariance's slope in every parameter: (size, effects, effects)."""
        found = {}
        for key, where in self.entries.items():
            own = self.structures[key].slopes(parameters[where], self.errors[key])
            found[key] = np.zeros((self.size, *own.shape[1:]))
            found[key][where] = own
        return found

    def shape_slopes(self, parameters: np.ndarray) -> dict[Key, np.ndarray]:
        """The same for each kernel's shape: (size, parts of the shape)."""
        unit = np.eye(self.size)
        return {key: unit[:, own] * self.kernels[key].shape(parameters[own])[1] for key, own in self.shapes.items()}

    def entries_of(self, matrices: Mapping[Key, np.ndarray]) -> np.ndarray:
        """How much of each of the `moves` makes up these matrices, or each of a stack of them."""
        return np.concatenate(
            [matrices[key][..., own.entries[0], own.entries[1]] for key, own in self.structures.items()], axis=-1
        )

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        """The `slopes` as amounts of the `moves`: one row a parameter. The `shape_slopes` follow them."""
        still = {key: np.zeros((self.size, *theta.shape)) for key, theta in self.held.items()}
        return np.hstack([self.entries_of(still | self.slopes(parameters)), *self.shape_slopes(parameters).values()])

    def gradient(self, parameters: np.ndarray, in_covariances: Thetas) -> np.ndarray:
        """Carry a gradient in the covariance matrices, and in any shapes, over to the parameters."""
        found = np.zeros(self.size)
        for key, where in self.shapes.items():
            found[where] = self.kernels[key].shape(parameters[where])[1] * in_covariances.get((*key, SHAPE), 0.0)
        for key, where in self.entries.items():
            slopes = self.structures[key].slopes(parameters[where], self.errors[key])
            found[where] = np.einsum("aij,ij->a", slopes, in_covariances[key])
        return found

    def bend(self, parameters: np.ndarray, in_covariances: Thetas) -> np.ndarray:
        """The second derivatives in the parameters of a function that is linear in the covariances, with this slope."""
        found = np.zeros((self.size, self.size))
        for key, where in self.shapes.items():
            found[where, where] = np.diag(
                self.kernels[key].bend(parameters[where]) * in_covariances.get((*key, SHAPE), 0.0)
            )
        for key, where in self.entries.items():
            found[where, where] = self.structures[key].bend(parameters[where], self.errors[key], in_covariances[key])
        return found


@dataclass(frozen=True)
class VariancePrior:
    """A `CoefficientPrior` that gives each variance of some terms a prior. The parameters follow `fixed` others.

    `sds` has for each term the rows of its structure's `averages` that get one, and their prior.
    """

    variances: VarianceParameters
    sds: Mapping[Key, tuple[np.ndarray, ExponentialSd]]
    fixed: int

    def _of(self, key: Key, coefs: np.ndarray) -> np.ndarray:
        covariance = self.variances.covariance(key, coefs[self.fixed :])
        return self.sds[key][0] @ covariance.diagonal()

    def log_density(self, coefs: np.ndarray) -> float:
        return sum(prior.log_density(np.sqrt(self._of(key, coefs))) for key, (_, prior) in self.sds.items())

    def derivatives(self, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, curvature = coefs[self.fixed :], np.zeros((self.variances.size,) * 2)
        slopes = self.variances.slopes(values)
        in_covariances = {key: np.zeros(own.shape[1:]) for key, own in slopes.items()}
        for key, (averages, prior) in self.sds.items():  # from log s to the variance v, of which it is half the log
            v, moves = self._of(key, coefs), np.einsum("aii,vi->av", slopes[key], averages)
            slope, bend = prior.derivatives(np.sqrt(v))
            in_covariances[key] = np.diag(slope / (2 * v) @ averages)
            curvature += (moves * (bend + 2 * slope) / (2 * v) ** 2) @ moves.T
        gradient = self.variances.gradient(values, in_covariances)
        return np.pad(gradient, (self.fixed, 0)), np.pad(
            curvature - self.variances.bend(values, in_covariances), (self.fixed, 0)
        )
