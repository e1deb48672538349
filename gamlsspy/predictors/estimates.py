"""A fitted model as a function of new rows: predictors, their terms and their uncertainty. Holds no rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..families import Family
from ..fitting import Covariance
from ..terms.groups import positions
from .predictor import Predictor, Rows
from .smooth import Smooth

_BLOCK = 8192


@dataclass
class Effects:
    """Where a random term's coefficients start, and the levels estimated after the fit, if any.

    Given the dense coefficients, an added effect has `added_variance`; it falls by `added_coupling` times their error.
    """

    start: int
    added_levels: list[Any] = field(default_factory=list)
    added: np.ndarray = field(default_factory=lambda: np.zeros(0))
    added_variance: np.ndarray = field(default_factory=lambda: np.zeros(0))
    added_coupling: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))


@dataclass
class Estimates:
    """`coefs` and `covariance` are in the fitter's working coordinates; `starts` locates each parameter's columns."""

    family: Family
    predictors: dict[str, Predictor]
    fixed: dict[str, float]
    coefs: np.ndarray
    covariance: Covariance
    starts: dict[str, int]
    effects: dict[str, dict[str, Effects]]

    def columns(self, name: str) -> slice:
        return slice(self.starts[name], self.starts[name] + self.predictors[name].to_natural.shape[1])

    def natural(self, name: str, coefs: np.ndarray | None = None) -> np.ndarray:
        """A parameter's coefficients on its natural columns; 0 for an aliased one."""
        return self.predictors[name].to_natural @ (self.coefs if coefs is None else coefs)[self.columns(name)]

    def to_reported(self) -> np.ndarray:
        """Maps the dense working coefficients to the coefficients shown in tables."""
        blocks = [np.zeros((0, len(self.covariance.head)))]
        for name, predictor in self.predictors.items():
            blocks.append(np.zeros((len(predictor.reported), len(self.covariance.head))))
            blocks[-1][:, self.columns(name)] = predictor.to_reported
        return np.concatenate(blocks)

    def rows(self, data: pd.DataFrame, names: Iterable[str], random: bool = True) -> dict[str, Rows]:
        """Each estimated parameter's design on `data`; one that several share is evaluated once."""
        found: dict[int, Rows] = {}
        wanted = {name: self.predictors[name] for name in names if name in self.predictors}
        for predictor in wanted.values():
            if id(predictor) not in found:
                found[id(predictor)] = predictor.rows(data, random)
        return {name: found[id(predictor)] for name, predictor in wanted.items()}

    def eta(self, name: str, rows: Rows) -> np.ndarray:
        """The linear predictor on all rows, NaN where an input is missing."""
        natural = self.natural(name)
        eta = rows.x @ natural[: rows.x.shape[1]]
        for _, values in self._special_parts(name, rows, natural, self.coefs):
            eta += values
        return rows.spread(eta if rows.offset is None else eta + rows.offset)

    def parts(self, name: str, rows: Rows, coefs: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Each term's share of the linear predictor on the complete rows, without the offset."""
        natural = self.natural(name, coefs)
        terms = self.predictors[name].design.terms
        ordinary = {term.label: rows.x[:, term.columns] @ natural[term.columns] for term in terms}
        return ordinary | dict(self._special_parts(name, rows, natural, self.coefs if coefs is None else coefs))

    def _special_parts(
        self, name: str, rows: Rows, natural: np.ndarray, coefs: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        for smooth, inputs in zip(self.predictors[name].smooths, rows.specials):
            if not smooth.is_random:
                yield smooth.label, smooth.value(inputs, natural)
            elif inputs is None:
                yield smooth.label, np.zeros(len(rows.x))
            else:
                where, added = self._locate(name, smooth, inputs)
                extra = np.append(self.effects[name][smooth.label].added, 0.0)[added]
                yield smooth.label, np.where(where >= 0, coefs[where], extra)

    def _locate(self, name: str, smooth: Smooth, inputs: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among the coefficients and among the added levels; -1 where it has none."""
        effects, codes = self.effects[name][smooth.label], smooth.codes(inputs)
        return np.where(codes < 0, -1, effects.start + codes), positions(inputs[smooth.keys[0]], effects.added_levels)

    def _randoms(self, name: str, rows: Rows) -> Iterator[tuple[Effects, np.ndarray, np.ndarray]]:
        for smooth, inputs in zip(self.predictors[name].smooths, rows.specials):
            if smooth.is_random and inputs is not None:
                yield self.effects[name][smooth.label], *self._locate(name, smooth, inputs)

    def eta_under(self, name: str, rows: Rows, coefs: np.ndarray) -> np.ndarray:
        """The linear predictor under other coefficients, one set a column. Added levels get draws to match."""
        eta = self.predictors[name].working_columns(rows).T @ coefs[self.columns(name)]
        for effects, where, added in self._randoms(name, rows):
            eta += np.where(where[:, None] >= 0, coefs[where], 0.0)
            if (new := added >= 0).any():
                errors = (coefs - self.coefs[:, None])[: len(self.covariance.head)]
                noise = np.random.default_rng(effects.start).standard_normal((len(effects.added), coefs.shape[1]))
                draws = effects.added[:, None] + np.sqrt(effects.added_variance)[:, None] * noise
                eta[new] += (draws - effects.added_coupling @ errors)[added[new]]
        return rows.spread(eta if rows.offset is None else eta + rows.offset[:, None])

    def eta_covariance(self, rows: Mapping[str, Rows]) -> np.ndarray:
        """The covariance of the parameters' linear predictors on each row: (rows, parameters, parameters)."""
        complete = [r.complete for r in rows.values() if r.complete is not None]
        if complete:
            common = np.logical_and.reduce(complete)
            cut = {name: r.take(common if r.complete is None else common[r.complete]) for name, r in rows.items()}
            return Rows(np.zeros(0), None, [], common).spread(self.eta_covariance(cut))
        count = len(next(iter(rows.values())).x)
        found = np.empty((count, len(rows), len(rows)))
        for start in range(0, count, _BLOCK):
            block = slice(start, start + _BLOCK)
            loadings, found[block] = self.loadings({name: r.take(block) for name, r in rows.items()})
            spread = np.tensordot(loadings, self.covariance.head, 1)
            found[block] += np.einsum("nkp,nmp->nkm", spread, loadings)
        return found

    def loadings(self, rows: Mapping[str, Rows]) -> tuple[np.ndarray, np.ndarray]:
        """How each row's predictors move with the dense coefficients, and their covariance given those."""
        covariance, count = self.covariance, len(next(iter(rows.values())).x)
        dense, levels = len(covariance.head), len(covariance.within)
        loadings = np.zeros((count, len(rows), dense))
        found = np.zeros((count, len(rows), len(rows)))
        tail = []
        for k, (name, values) in enumerate(rows.items()):
            loadings[:, k, self.columns(name)] = self.predictors[name].working_columns(values).T
            for effects, where, added in self._randoms(name, values):
                seen = np.flatnonzero(where >= 0)
                found[:, k, k] += np.append(effects.added_variance, 0.0)[added]
                if (new := added >= 0).any():
                    loadings[new, k] -= effects.added_coupling[added[new]]
                if effects.start < dense:
                    loadings[seen, k, where[seen]] += 1.0
                else:
                    loadings[seen, k] -= covariance.coupling[where[seen] - dense]
                    tail.append((k, (effects.start - dense) // levels, np.maximum(where - effects.start, -1)))
        for k, a, own in tail:
            for m, b, other in tail:
                found[:, k, m] += np.where((own == other) & (own >= 0), covariance.within[own, a, b], 0.0)
        return loadings, found
