"""What the fitter is given: a linear predictor a parameter, and where each coefficient sits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

#: The most coefficients solved for as one dense system. The largest random factor does not count.
MAX_DENSE = 12_000
#: The most entries in the block that joins the largest random factor to all other coefficients.
MAX_BORDER = 300_000_000


@dataclass(frozen=True)
class Smoothing:
    """How a smoothing parameter is set: held at `lam`, matched to `df`, or chosen by `method` up to `max_df`."""

    lam: float | None = None
    df: float | None = None
    max_df: float | None = None
    method: str = "ML"
    k: float = 2.0


@dataclass
class Penalty:
    """The ridge penalty lambda b'b / 2 on some columns of `x`, or on the levels of one group.

    Degrees of freedom in `smoothing` count the penalised coefficients alone.
    """

    smoothing: Smoothing
    columns: slice | None = None
    group: int | None = None
    constraints: np.ndarray | None = None  # rows a, over the columns of x, with a'b >= 0

    def scaled(self, factor: float) -> Penalty:
        lam = self.smoothing.lam
        return self if lam is None else replace(self, smoothing=replace(self.smoothing, lam=factor * lam))


@dataclass
class Group:
    """One coefficient a level: an indicator matrix held as each row's level."""

    codes: np.ndarray
    size: int

    def lies_within(self, clusters: np.ndarray) -> bool:
        """Whether all rows of a level are in one cluster."""
        home = np.zeros(self.size, dtype=int)
        home[self.codes] = clusters
        return bool((home[self.codes] == clusters).all())


@dataclass
class LinearPredictor:
    """eta = x'b + the effect of each group + offset. `x` has one row a coefficient and one column a data row."""

    x: np.ndarray
    intercept: bool = False  # whether x[0] is all ones
    offset: np.ndarray | float = 0.0
    groups: list[Group] = field(default_factory=list)
    penalties: list[Penalty] = field(default_factory=list)

    @cached_property
    def is_scalar(self) -> bool:
        return len(self.x) == self.intercept and not self.groups and np.ndim(self.offset) == 0

    @property
    def is_free(self) -> bool:
        return bool(len(self.x) or self.groups)

    def take(self, rows: np.ndarray) -> LinearPredictor:
        offset = self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset
        groups = [Group(group.codes[rows], group.size) for group in self.groups]
        return LinearPredictor(self.x.take(rows, axis=1), self.intercept, offset, groups, self.penalties)


class Layout:
    """Positions of the coefficients of the `active` parameters in one vector.

    The `dense` head holds every x and the smaller groups. The tail holds the largest group, once for each
    parameter that uses it; its levels do not meet each other in the Hessian.
    """

    def __init__(self, predictors: Sequence[LinearPredictor], active: Sequence[int]) -> None:
        every = [group for predictor in predictors for group in predictor.groups]
        largest = max(every, key=lambda group: group.size, default=None)
        self.active = tuple(active)
        self.columns: dict[int, slice] = {}
        self.groups: dict[tuple[int, int], slice] = {}
        self.tail: list[tuple[int, int]] = []
        self.size = 0
        for k in active:
            self.columns[k] = self._claim(len(predictors[k].x))
            for j, group in enumerate(predictors[k].groups):
                if largest is not None and np.array_equal(group.codes, largest.codes):
                    self.tail.append((k, j))
                else:
                    self.groups[k, j] = self._claim(group.size)
        self.dense = self.size
        self.levels = largest.size if largest is not None and self.tail else 0
        for key in self.tail:
            self.groups[key] = self._claim(self.levels)
        if self.dense > MAX_DENSE or self.dense * (self.size - self.dense) > MAX_BORDER:
            raise ValueError(
                f"The model has {self.dense:,} coefficients besides its largest random factor ({self.levels:,} "
                f"levels). The limit is {MAX_DENSE:,}, and {MAX_BORDER:,} for the product of the two."
            )
        self.owner = np.empty(self.size, dtype=int)  # the parameter of each coefficient
        for k, where in [*self.columns.items(), *((k, where) for (k, _), where in self.groups.items())]:
            self.owner[where] = k
        self.penalties = {
            (k, j): (penalty, self._place(k, penalty))
            for k in active
            for j, penalty in enumerate(predictors[k].penalties)
        }

    def _claim(self, count: int) -> slice:
        self.size += count
        return slice(self.size - count, self.size)

    def _place(self, k: int, penalty: Penalty) -> slice:
        if penalty.group is not None:
            return self.groups[k, penalty.group]
        assert penalty.columns is not None
        return slice(self.columns[k].start + penalty.columns.start, self.columns[k].start + penalty.columns.stop)

    def ridge(self, lambdas: dict[tuple[int, int], float]) -> np.ndarray:
        """The diagonal of the whole penalty matrix."""
        diagonal = np.zeros(self.size)
        for key, (_, where) in self.penalties.items():
            diagonal[where] = lambdas[key]
        return diagonal

    @cached_property
    def constraints(self) -> dict[tuple[int, int], np.ndarray]:
        """Each constrained penalty's inequalities, over the whole vector."""
        found = {}
        for key, (penalty, _) in self.penalties.items():
            if penalty.constraints is not None:
                found[key] = np.zeros((len(penalty.constraints), self.size))
                found[key][:, self.columns[key[0]]] = penalty.constraints
        return found
