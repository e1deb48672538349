"""The precision S(theta) of a block. Its coefficients b are penalised by b'Sb / 2."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..linalg import Penalty
from .kernels import Kernel
from .structures import Structure

#: The lambda that stands for infinity in a lasso. From its square root up, coefficients are simply held at zero.
HOLDING = 1e100


@dataclass(frozen=True)
class LambdaRule:
    """How a smoothing parameter is set: held at `lam`, matched to `df`, or chosen by `method` up to `max_df`.

    Degrees of freedom count the penalised coefficients alone.
    """

    lam: Any = None  # a number, or an array with one for each penalty
    df: float | None = None
    max_df: float | None = None
    method: str = "ML"
    k: float = 2.0

    def scaled(self, factor: float) -> LambdaRule:
        """The rule for a log-likelihood multiplied by `factor`."""
        return self if self.lam is None else replace(self, lam=factor * self.lam)


@dataclass(frozen=True)
class Ridge:
    """A smooth term's precision: the sum of lambda_j diag(shapes[j]), or lambda times the identity without `shapes`.

    Theta is the vector of the lambdas. A term's penalties are made diagonal together before they arrive here.
    If `is_lasso`, the share `alpha` of lambda multiplies the coefficients' absolute values instead. Blocks of one
    parameter with the same `link` share their lambdas. One that `may_vanish` has no prior to keep its sds from zero.
    """

    rule: LambdaRule
    shapes: np.ndarray | None = None
    is_lasso: bool = False
    alpha: float = 1.0
    link: str | None = None
    may_vanish: bool = False

    def constant(self, lam: float) -> np.ndarray:
        """The theta with this lambda throughout."""
        return np.full(1 if self.shapes is None else len(self.shapes), lam)

    def add_to(self, penalty: Penalty, where: slice, theta: np.ndarray) -> None:
        if self.is_lasso:
            penalty.lassos.append((where, self.alpha * float(theta[0])))
            penalty.diagonal[where] = (1 - self.alpha) * theta[0]
        else:
            penalty.diagonal[where] = theta[0] if self.shapes is None else theta @ self.shapes


@dataclass(frozen=True)
class LevelPrecision:
    """A random term's precision: the same matrix, theta, for the `effects` of each level.

    Theta is the inverse of the effects' covariance, which has this `structure`. With a `kernel`, there is one effect,
    and it is correlated between levels. The terms of one factor that have the same `tie` are correlated too.
    `is_full` says that a level has an effect for each of its rows, one a visit.
    """

    rule: LambdaRule
    structure: Structure
    kernel: Kernel | None = None
    tie: str | None = None
    is_full: bool = False

    @property
    def effects(self) -> int:
        return self.structure.effects

    @property
    def is_estimated(self) -> bool:
        """Whether the data choose the covariance, as opposed to the formula's `df` or `lambda`."""
        return self.rule.lam is None and self.rule.df is None

    @property
    def is_by_row(self) -> bool:
        """Whether there may be an effect for every row, so that the joint likelihood would fit them all."""
        return bool(self.kernel) or self.is_full

    def constant(self, lam: float) -> np.ndarray:
        """The theta of independent effects with variance 1 / lam."""
        return lam * np.eye(self.effects)

    def ranges(self, where: slice) -> list[slice]:
        """The coefficients of each effect, among those of the block."""
        size = (where.stop - where.start) // self.effects
        return [slice(start, start + size) for start in range(where.start, where.stop, size)]

    def add_to(self, penalty: Penalty, where: slice, theta: np.ndarray) -> None:
        ranges = self.ranges(where)
        for i, a in enumerate(ranges):
            penalty.diagonal[a] = theta[i, i]
            penalty.bands += [(a, b, theta[i, j]) for j, b in enumerate(ranges[:i]) if not self.structure.is_diagonal]

    def link(self, penalty: Penalty, where: slice, shape: np.ndarray) -> None:
        """Correlate the levels, once the term is in the penalty."""
        assert self.kernel is not None
        self.kernel.link(penalty, where, shape)


Precision = Ridge | LevelPrecision
