"""Quadratic models whose top is found another way: under linear inequalities, or with a lasso."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...design import Key, Thetas
from ...likelihood import Point
from ...linalg import BlockMatrix, Cholesky, Penalty, SelectedInverse, factorise
from ...linalg.constrained import constrain
from ...linalg.lasso import LassoModel
from ...priors import CoefficientPrior
from ...priors.precision import HOLDING
from .. import tolerances as tol
from ..objective import Objective
from .quadratic import Quadratic

#: A lasso may have more columns than the data can determine. This share of their information is added to it as
#: damping, which slows no step that matters and does not move the maximum.
_LASSO_DAMPING = 1e-6


def model_at(objective: Objective, point: Point, thetas: Thetas, priors: Sequence[CoefficientPrior] = ()) -> Quadratic:
    """The kind of quadratic model that a point's terms need."""
    penalty = point.layout.penalty(thetas)
    kind = Lasso if penalty.lassos else Constrained if point.layout.constraints else Quadratic
    return kind(objective, point, penalty, priors)


class Constrained(Quadratic):
    """Its coefficients must keep a'b >= 0 for each of the layout's constraints. One that binds costs no df."""

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([np.zeros((0, self.layout.size)), *self.layout.constraints.values()])

    def factorised(self, penalty: Penalty) -> Cholesky | None:
        if (factor := super().factorised(penalty)) or not len(self.rows):
            return factor
        # Against a constraint, a maximum need not curve down across it. Stiffen those directions.
        rows = self.rows / np.sqrt(self.rows**2 @ (1 / self.metric))[:, None]
        walls, penalty = rows[rows @ self.coefs < tol.TIGHT, : self.layout.fixed], penalty.plus(tol.FLAT * self.metric)
        stiffnesses = self.total_weight * 10.0 ** np.arange(-2, 5)
        factors = (factorise(self.hessian.plus_leading(size * walls.T @ walls), penalty) for size in stiffnesses)
        return next(filter(None, factors), None)

    def constrained(self, factor: Cholesky, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best step that keeps the constraints, given the best without them; and which of them bind."""
        return constrain(factor, step, self.rows, self.rows @ self.coefs)

    def top(self, factor: Cholesky) -> tuple[np.ndarray, np.ndarray]:
        return self.constrained(factor, factor.solve(self.gradient))

    def solve(self, factor: Cholesky) -> np.ndarray:
        return self.top(factor)[0]

    def gain_at_top(self, step: np.ndarray) -> float:
        return self.gain_of(step)

    @cached_property
    def binding(self) -> np.ndarray:
        return self.top(self.factor)[1] if self.factor and len(self.rows) else np.zeros(len(self.rows), dtype=bool)

    @cached_property
    def covariance(self) -> SelectedInverse:
        return self.free_covariance.given(self.rows[self.binding]) if self.binding.any() else self.free_covariance

    @cached_property
    def edf(self) -> dict[Key, float]:
        edf, binding = dict(super().edf), self.binding
        for key, rows in self.layout.constraints.items():
            edf[key], binding = edf[key] - int(binding[: len(rows)].sum()), binding[len(rows) :]
        return edf


class Lasso(Constrained):
    """Some coefficients pay lambda times their absolute values. Their df are the number that are not zero.

    In an elastic net they have a ridge too, which takes its share of those.

    A lasso is fitted given the scale, as in least squares. Taken jointly with it under one lambda, the answer can be
    a saddle, because a smaller scale weakens the penalty. So unless the model has a maximum in the coefficients that
    are not zero, the curvature between a lasso and other parameters is dropped.
    """

    def __init__(
        self, objective: Objective, point: Point, penalty: Penalty, priors: Sequence[CoefficientPrior] = ()
    ) -> None:
        self.is_lassoed, self.lambdas = np.zeros(point.layout.size, dtype=bool), np.zeros(point.layout.size)
        for where, lam in penalty.lassos:
            self.is_lassoed[where], self.lambdas[where] = True, lam
        super().__init__(objective, point, penalty, priors)
        if len(self.layout.active) == 1 or self._without_zeros():
            return
        head, owner = self.hessian.head.copy(), self.layout.owner[: self.layout.dense]
        for where, _ in penalty.lassos:
            others = owner != owner[where.start]
            head[where, others] = head[others, where] = 0.0
        self.hessian = BlockMatrix(head, self.hessian.border, self.hessian.tail)

    def _without_zeros(self) -> Cholesky | None:
        """The factor with the coefficients that are at zero held there."""
        return factorise(self.hessian, self.penalty.plus(HOLDING * (self.is_lassoed & (self.coefs == 0))))

    def _loss(self, coefs: np.ndarray) -> float:
        return float(2 * self.lambdas @ np.abs(coefs))

    def value_at(self, point: Point) -> float:
        return super().value_at(point) + self._loss(point.coefs[self.index])

    def gain_of(self, step: np.ndarray) -> float:
        return super().gain_of(step) - self._loss(self.coefs + step) + self._loss(self.coefs)

    def factorised(self, penalty: Penalty) -> Cholesky | None:
        information = self.is_lassoed * np.abs(self.hessian.diagonal())
        penalty = penalty.plus(_LASSO_DAMPING * information)
        # A maximum need not curve down in a coefficient that is held at zero.
        return super().factorised(penalty) or self._stiffened(penalty, information * (self.coefs == 0))

    def _stiffened(self, penalty: Penalty, stiffness: np.ndarray) -> Cholesky | None:
        """The factor with the first of 1, 10, 100, ... times this further penalty that has a maximum."""
        return next(filter(None, (factorise(self.hessian, penalty.plus(10.0**k * stiffness)) for k in range(6))), None)

    def top(self, factor: Cholesky) -> tuple[np.ndarray, np.ndarray]:
        """By Dykstra's method: the lasso and the constraints each correct the free step plus the other's correction."""
        free, pushed = factor.solve(self.gradient), np.zeros(self.layout.size)
        lasso = LassoModel(factor, np.flatnonzero(self.is_lassoed))
        for _ in range(5 * tol.MAX_TRIES):
            shrunk = lasso.shrunk(self.coefs, free + pushed, self.lambdas[self.is_lassoed])
            step, binding = self.constrained(factor, shrunk - pushed)
            if self.length(step - shrunk) <= tol.TIGHT * (tol.TIGHT + self.length(step)):
                break
            pushed = step - (shrunk - pushed)
        return shrunk, binding

    @cached_property
    def free_covariance(self) -> SelectedInverse:
        """A coefficient at zero is not known to be so. It gets the precision of the lasso's Laplace distribution."""
        lambdas = np.where(self.lambdas < HOLDING**0.5, self.lambdas, 0.0)
        factor = self._stiffened(self.penalty, (self.coefs == 0) * lambdas**2 / 2)
        return factor.inverse() if factor else super().free_covariance

    @cached_property
    def edf(self) -> dict[Key, float]:
        shares = 1.0 * (self.coefs != 0)
        if self.penalty.diagonal[self.is_lassoed].any() and (factor := self._without_zeros()):
            shares *= 1 - factor.inverse().shrinkage(self.penalty)
        blocks = self.layout.precisions.items()
        return super().edf | {key: float(shares[at].sum()) for key, (_, at) in blocks if self.is_lassoed[at].any()}
