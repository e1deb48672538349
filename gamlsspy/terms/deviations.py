"""mgcv's ``bs="sz"``: how each level's curve differs from the average of them all."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import helmert

from .base import BuiltIn
from .bases import MARGINS, MAX_PRODUCT, inner_basis, marginal_basis, row_products
from .groups import levels_of
from .labels import known_positions
from .margins import MAX_PENALTIES
from .options import choice
from .penalties import diagonal_form

#: Up to this many levels have few enough pairs. For more, to condition on the sum is nearly to subtract the mean.
_FEW_LEVELS = 4


class Deviations(BuiltIn):
    """A `curve` for each combination of some factors' levels. At any point they sum to zero over each factor.

    If the smoothing `is_shared`, the coefficients are orthonormal contrasts between the levels. Otherwise mgcv gives
    each level's curve a lambda, and conditions on their sum. That prior is a sum of independent curves, one for each
    difference between two levels. With few levels each of those has a lambda here, which for three is the same model.
    With more, each level has a curve and a lambda, and the term is what is left of them without their averages.

    Attributes
    ----------
    levels : list
        For each input, its labels, or None if it is a quantity.
    change : array
        The curve's `free` functions, and then some with a ridge penalty, as coefficients on its basis.
    """

    curve: Any
    name: str
    levels: list[list[Any] | None]
    change: np.ndarray
    free: int
    is_shared: bool

    def __init__(
        self, x: tuple[Any, ...], size: Any, m: Any, xt: Any, is_shared: bool, calendar: Any, limits: Any
    ) -> None:
        self.levels = [levels_of(column) if isinstance(column, pd.Categorical) else None for column in x]
        counts = [len(own) for own in self.levels if own is not None]
        if not 0 < len(counts) < len(x) or min(counts) < 2:
            raise ValueError("the basis 'sz' needs a quantity, and a factor of 2 or more levels; put codes in factor()")
        self.name, self.is_shared = inner_basis(xt), is_shared or max(counts) == 2
        self.curve = marginal_basis(MARGINS[self.name], self.name, self._quantities(x), size, m, None, calendar, limits)
        penalty, free = self.curve.penalty(), list(self.curve.unpenalised().values())
        if (curves := math.prod(counts)) * len(penalty) > MAX_PRODUCT:
            count = curves * len(penalty)
            raise ValueError(
                f"it has {count:,} coefficients, and the limit is {MAX_PRODUCT:,}; lower k, or use bs='fs'"
            )
        if curves > MAX_PENALTIES and not self.is_shared:
            raise ValueError(f"it has {curves} smoothing parameters, and the limit is {MAX_PENALTIES}; give it an id")
        self.free = len(free)
        self.change = np.column_stack([*free, diagonal_form([penalty / np.abs(penalty).max()], len(free))[1]])

    def _quantities(self, x: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(column for column, own in zip(x, self.levels) if own is None)

    def _contrasts(self) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies the free functions, and the penalised ones: one row for each combination of levels."""
        contrasts = reduce(np.kron, [helmert(len(own)).T for own in self.levels if own is not None])
        if self.is_shared:
            return contrasts, contrasts
        if len(contrasts) <= _FEW_LEVELS:
            unit, (first, second) = np.eye(len(contrasts)), np.triu_indices(len(contrasts), 1)
            return contrasts, unit[:, first] - unit[:, second]
        return contrasts, contrasts @ contrasts.T

    def basis(self, *x: Any) -> np.ndarray:
        factors = [(known_positions(column, own), len(own)) for column, own in zip(x, self.levels) if own is not None]
        cells, functions = np.ravel_multi_index(*zip(*factors)), self.curve.basis(*self._quantities(x)) @ self.change
        parts = np.split(functions, [self.free], axis=1)
        return np.hstack([row_products(rows[cells], part) for rows, part in zip(self._contrasts(), parts)])

    def _owners(self) -> np.ndarray:
        """Each coefficient's penalty, from 1, or 0 if it has none."""
        free, penalised = (rows.shape[1] for rows in self._contrasts())
        owners = np.ones(penalised, dtype=int) if self.is_shared else np.arange(1, penalised + 1)
        return np.pad(owners.repeat(len(self.change) - self.free), (free * self.free, 0))

    def penalty(self) -> np.ndarray:
        return np.diag(1.0 * (self._owners() > 0))

    def penalties(self) -> list[np.ndarray]:
        owners = self._owners()
        return [np.diag(1.0 * (owners == j)) for j in range(1, owners[-1] + 1)]

    def unpenalised(self) -> dict[str, np.ndarray]:
        owners = self._owners()
        return {f"[{i}]": vector for i, vector in enumerate(np.eye(len(owners))[owners == 0])}

    def training_ranges(self) -> list[tuple[float, float] | None]:
        ranges = iter(self.curve.training_ranges())
        return [next(ranges) if own is None else None for own in self.levels]

    def training_levels(self) -> list[list[Any] | None]:
        return self.levels

    def state(self) -> dict[str, Any]:
        return super().state() | {"curve": self.curve.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        term = super().from_state(state)
        if math.prod(len(own) for own in term.levels if own is not None) * len(term.change) > MAX_PRODUCT:
            raise ValueError("the basis 'sz' has too many coefficients")
        term.curve = MARGINS[choice("bs", term.name, tuple(MARGINS))].from_state(term.curve)
        return term
