"""A family's programs, run on the rows of the data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..design import LinearPredictor
from ..families import Family
from ..families.ranges import HUGE, TINY
from .derivatives import Curvature, RowProgram, derive
from .observations import Observations
from .predictors import Predictors


@lru_cache(maxsize=256)
def eta_bounds(family: Family) -> list[tuple[float, float]]:
    """For each parameter, the open interval of its predictor that keeps it valid."""
    bounds = []
    for name, link in family.links.items():
        with np.errstate(all="ignore"):
            ends = np.sort(link.link(np.array(family.reach(name), dtype=float)))
        bounds.append((float(ends[0]), float(ends[1])) if ends[0] < ends[1] else (-np.inf, np.inf))
    return bounds


class RowLikelihood(Predictors):
    """The part of a `Likelihood` that gives a value for each row, and sums nothing.

    Attributes
    ----------
    roles, unitless : list
        Each parameter's role, and whether its link makes its predictor free of the response's units.
    counts : ndarray or None
        The distinct values of a count, if they are few enough for work on them alone to be shared.
    """

    def __init__(self, family: Family, observations: Observations, predictors: Sequence[LinearPredictor]) -> None:
        super().__init__(observations, predictors)
        self.family = family
        self.derivatives = derive(family, observations.censoring_inputs)
        self.roles = [parameter.role for parameter in family.parameters]
        self.unitless = [link.unitless for link in family.links.values()]
        self.bounds = {k: ends for k, ends in enumerate(eta_bounds(family)) if any(map(math.isfinite, ends))}
        # Programs work on the log scale, so along a ridge they could take a constant to where floats cannot hold it.
        for k in self.free:
            if self.scalar[k] and family.links[family.parameter_names[k]].name == "log":
                self.bounds.setdefault(k, (math.log(TINY), math.log(HUGE)))
        self._static: dict[Any, np.ndarray] = {}
        self._statics: dict[int, tuple[RowProgram, list[np.ndarray]]] = {}
        self.counts, self._codes = _tabulate(observations.y, family.kind)

    def is_shape(self, k: int) -> bool:
        """Whether a parameter is neither a location nor a scale."""
        return self.roles[k] not in ("location", "scale")

    @cached_property
    def pure(self) -> np.ndarray:
        """Whether each parameter's predictor has no units: shapes, and any on a log or logit scale."""
        return np.array([flag or self.is_shape(k) for k, flag in enumerate(self.unitless)])

    def program(self, active: tuple[int, ...], curvature: Curvature, smoothed: tuple[int, ...] = ()) -> RowProgram:
        return self.derivatives.program(active, curvature, self.scalar, self.counts is not None, smoothed)

    def run(self, program: RowProgram, coefs: np.ndarray) -> Iterator[tuple[slice, list[Any]]]:
        """A program's outputs on each block of rows."""
        etas = [self.eta(k, coefs) if flag else None for k, flag in enumerate(self.scalar)]
        prepared = self.prepare(program, etas)
        for rows in self.row_blocks:
            for k, flag in enumerate(self.scalar):
                if not flag:
                    etas[k] = self.eta(k, coefs, rows)
            yield rows, self.outputs(program, prepared, etas, rows)

    def prepare(self, program: RowProgram, etas: list[Any]) -> Prepared:
        """What a program can compute before it visits the rows. Only the scalar predictors are needed."""
        if id(program) not in self._statics:
            keys = [(id(node.graph), node.id) for node in program.static]
            if any(key not in self._static for key in keys):
                columns = list(self.observations.columns.values())
                by_count = self.counts is not None and len(columns) == 1
                for key, values in zip(keys, program.once.run([self.counts] if by_count else columns)):
                    self._static.setdefault(key, values.take(self._codes) if by_count else values)
            self._statics[id(program)] = program, [self._static[key] for key in keys]
        ahead = program.ahead.run([self.counts, *etas])
        # NumPy combines an array with one of no dimensions sooner than with a scalar.
        return Prepared(self._statics[id(program)][1], list(map(np.asarray, ahead)), self._codes)

    def outputs(self, program: RowProgram, prepared: Prepared, etas: list[Any], rows: Any) -> list[Any]:
        """A program's outputs on some rows. Those outside the parameter space get a log-likelihood of -inf."""
        static, ahead, codes = prepared
        given = [values[rows] for values in static]
        if codes is not None:
            own = codes[rows]
            ahead = [v.take(own) if v.ndim else v for v in ahead]
        outputs = program.rows.run(given + ahead + etas)
        for k, (low, high) in self.bounds.items():
            eta = etas[k]
            if not (low < eta.min() <= eta.max() < high if eta.ndim else low < eta < high):
                outputs[0] = np.where((low < eta) & (eta < high), outputs[0], -np.inf)
        return outputs

    def by_row(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> np.ndarray:
        """Each row's unweighted log-likelihood, then its score for each active parameter, then its curvatures."""
        program = self.program(active, curvature)
        return self.on_rows(program, coefs, 1 + len(active) + len(program.pairs))

    def on_rows(self, program: RowProgram, coefs: np.ndarray, count: int) -> np.ndarray:
        """The first `count` of a program's outputs, on all the rows."""
        found = np.empty((count, len(self.observations)))
        for rows, outputs in self.run(program, coefs):
            for target, values in zip(found, outputs):
                target[rows] = values
        return found


class Prepared(NamedTuple):
    """A program's values that never change, and those of this pass. Arrays among the second are indexed by `codes`."""

    static: list[np.ndarray]
    ahead: list[Any]
    codes: np.ndarray | None


def _tabulate(y: np.ndarray, kind: str) -> tuple[Any, Any]:
    """The distinct counts and each row's position among them, if they are few enough to save work."""
    if kind != "discrete" or len(y) < 200 or not 0 <= y.min() <= y.max() <= 10 * len(y):
        return None, None
    counts = y.astype(np.intp)
    present = np.bincount(counts) > 0
    if 2 * present.sum() > len(y):
        return None, None
    return np.flatnonzero(present).astype(float), (np.cumsum(present) - 1)[counts]
