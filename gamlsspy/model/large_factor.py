"""A predictor's columns when an ordinary term is a factor with many levels.

The largest factor is kept as codes, and the other terms as any design is, which may be in this way again. Each side is
whitened by itself, so that no matrix has a row and a column for every level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..design import Coded, Columns, Factored, Mapped, cross_products, part_of
from ..linalg import LinearMap, Penalty, Whitening, eliminate
from ..linalg.linear_map import along_diagonal, joined
from ..linalg.whitening import LEAST_SHARE, TOLERANCE, independent
from .design_values import DesignValues
from .smooth_terms import SmoothTerm
from .stored_design import StoredDesign

#: From this many columns, eliminating a factor level by level is at least 1.5 times as quick as a dense solution.
LEAST_LEVELS = 300
#: Beside one such factor, another is worth keeping as levels with this many times fewer.
_FURTHER = 3
#: A column takes part in a relation of unit length if its entry is over this. Rounding leaves under 1e-8.
_INVOLVED = 1e-6
#: One level in this many makes a first search for aliased columns, which then adds little if a second is needed.
_FEW_LEVELS = 16
#: Two whitenings are the same if they agree to this share, which leaves room for rounding alone.
_SAME = 1e-9


def _marks_levels(table: sparse.csr_array) -> bool:
    """Whether each level has at most one column, which it has to itself."""
    most = max(np.diff(table.indptr).max(initial=0), np.bincount(table.indices).max(initial=0))
    return bool(most <= 1 and (table.data == 1).all())


def large_factor(values: DesignValues, is_first: bool = True) -> int | None:
    """The position of the widest ordinary term whose columns are indicators of levels, if it has many."""
    if values.ordinary.width < (least := LEAST_LEVELS if is_first else LEAST_LEVELS // _FURTHER):
        return None
    widths = [
        len(term.source) if term.values is None and term.table is not None and _marks_levels(term.table) else 0
        for term in values.ordinary.terms
    ]
    return int(np.argmax(widths)) if max(widths) >= least else None


def _stretch(shares: np.ndarray, is_centred: bool, power: int = 1) -> LinearMap:
    """The matrix that whitens indicators which mark these shares of the rows, or with `power` -1 its inverse.

    With r the roots of the shares, centred indicators over r have the mean products I - rr'. That has the eigenvalue
    1 - r'r along r, and 1 elsewhere.
    """
    roots, total = np.sqrt(shares), shares.sum()
    excess = ((1 - total) ** (-power / 2) - 1) / total if is_centred else 0.0
    found = LinearMap(
        sparse.diags_array(roots**-power, format="csr"), excess * roots[:, None] ** (1 - power), roots[:, None]
    )
    return found if power == 1 else found.T


class FactoredDesign:
    """As a `StoredDesign`, with the large factor at this `position` among the ordinary terms."""

    def __init__(
        self, terms: Sequence[Any], values: DesignValues, intercept: bool, unpenalised: int, width: int, position: int
    ) -> None:
        self.term = values.ordinary.terms[position]
        self.own = np.arange(self.term.columns.start, self.term.columns.stop)
        self.rest = np.delete(np.arange(width), self.own)
        self.intercept, self.rows, count = intercept, len(values), len(self.own)
        self.free = self.rest[: unpenalised - count]
        terms = [
            replace(term, curves=[replace(curve, columns=curve.columns - count) for curve in term.curves])
            if isinstance(term, SmoothTerm)
            else term
            for term in terms
        ]
        values = replace(values, ordinary=values.ordinary.without(position))
        self._parts = terms, values, intercept, len(self.free), len(self.rest)
        self._next = None if (second := large_factor(values, False)) is None else FactoredDesign(*self._parts, second)

    def _indicators(self, kept: np.ndarray) -> Coded:
        """The factor's columns at these positions. A row of any other level has the entry 0."""
        assert self.term.table is not None and self.term.codes is not None
        numbers = self.term.table[:, kept] @ np.arange(1.0, len(kept) + 1)
        columns, entries = np.maximum(numbers - 1, 0).astype(np.intp), np.minimum(numbers, 1.0)
        return Coded(columns.take(self.term.codes), len(kept), entries.take(self.term.codes))

    def learn(self, order: np.ndarray, weights: np.ndarray | None) -> tuple[Whitening, np.ndarray, Columns] | None:
        """As `StoredDesign.learn`; None if cross-products cannot tell whether some columns are collinear."""
        indicators = every = self._indicators(np.arange(len(self.own)))
        shares = np.bincount(every.codes, every.multiplier, every.size) / self.rows
        order = order[~np.isin(order, self.own[shares == 0])]
        for _ in range(2):  # the second time is without the columns that the first found to be aliased
            kept, listed = np.flatnonzero(np.isin(self.own, order)), order[np.isin(order, self.free)]
            if not len(kept):
                return None
            indicators = every if len(kept) == every.size else self._indicators(kept)
            given = np.searchsorted(self.free, listed), weights
            inner, means, others = (self._next and self._next.learn(*given)) or StoredDesign(*self._parts).learn(*given)
            if (aliased := self._aliased(inner, others, indicators, self.own[kept], order)) is None or not len(aliased):
                break
            order = order[~np.isin(order, aliased)]
        if aliased is None or len(aliased):
            return None
        places = np.argsort(np.concatenate([self.free, self.own[kept], np.delete(self.own, kept)]))
        blocks = (
            inner.quick or inner.matrix,
            _stretch(shares[kept], self.intercept),
            np.zeros((every.size - len(kept), 0)),
        )
        centre = np.insert(inner.centre, self.own[0], shares * self.intercept)
        own = shares if weights is None else every.transposed_times(weights) / weights.sum()
        whitening = Whitening(centre, along_diagonal(blocks)[places], is_exact=False)
        return whitening, np.insert(means, self.own[0], own), self._joined(others, indicators, shares[kept])

    def _aliased(
        self, inner: Whitening, others: Columns, indicators: Coded, columns: np.ndarray, order: np.ndarray
    ) -> np.ndarray | None:
        """The natural columns to leave out: of each relation between the factor and the others, the last in `order`.

        A relation is a combination of the whitened others that is constant within each level.
        """
        if not (count := inner.matrix.shape[1]):
            return columns[:0]
        free = part_of(others, slice(0, count))
        # Products of the stored pieces need no large map, which is then applied to the small result alone.
        pieces, to_stored = (free.pieces, free.map) if isinstance(free, Factored) else ([free], np.eye(count))
        # What varies within a few of the levels varies within all of them, so those are tried first.
        rows = np.flatnonzero(indicators.codes < (size := -(-indicators.size // _FEW_LEVELS)))
        for own, levels in (
            ([p.take(rows) for p in pieces], replace(indicators.take(rows), size=size)),
            (pieces, indicators),
        ):
            reduced = eliminate(cross_products(own, levels), Penalty(np.zeros(count + levels.size)))
            assert reduced is not None
            root, failed = lapack.dpotrf(within := to_stored.T @ reduced.schur @ to_stored / self.rows)
            if not failed and root.diagonal().min() > LEAST_SHARE:
                return columns[:0]
        assert reduced is not None
        values, vectors = np.linalg.eigh(within)
        vectors = vectors[:, values < LEAST_SHARE**2]
        relations = np.concatenate([vectors, reduced.extend(to_stored @ vectors)[count:]])
        # One combination with unrelated weights vanishes on the rows only if each relation does.
        mix = relations @ (1 + np.sqrt(np.arange(2, relations.shape[1] + 2)) % 1)
        if not np.sqrt(np.mean((free.times(mix[:count]) + indicators.times(mix[count:])) ** 2)) < TOLERANCE:
            return None
        natural = np.zeros((len(self.free) + len(self.own), relations.shape[1]))
        lengths = np.linalg.norm(inner.matrix, axis=1)
        natural[self.free] = inner.matrix @ relations[:count] / np.where(lengths > 0, lengths, 1.0)[:, None]
        natural[columns] = relations[count:]
        natural = np.linalg.qr(natural)[0]
        involved = order[np.linalg.norm(natural[order], axis=1) > _INVOLVED][::-1]
        return involved[independent(natural[involved].T, np.full(len(involved), _INVOLVED))]

    def working(self, whitening: Whitening) -> Columns | None:
        """The whitened others, the whitened factor, and then the penalised; None unless it was whitened by itself."""
        kept = np.flatnonzero(whitening.kept[self.own])
        count = whitening.matrix.shape[1] - len(kept)
        own = self.own[kept]
        sizes = whitening.centre[own] if self.intercept else whitening.matrix[own, count:].diagonal()
        if not (len(kept) and (sizes > 0).all()):
            return None
        shares = sizes if self.intercept else sizes**-2
        probe, expected = np.sqrt(1.0 + np.arange(len(kept))), np.zeros(len(whitening.centre))
        expected[own] = _stretch(shares, self.intercept).times(probe)
        if not np.allclose(whitening.matrix @ np.pad(probe, (count, 0)), expected, rtol=_SAME, atol=0):
            return None
        matrix = whitening.matrix[self.free, :count]
        inner = Whitening(
            whitening.centre[self.free], np.asarray(matrix), matrix if isinstance(matrix, LinearMap) else None
        )
        others = (self._next and self._next.working(inner)) or StoredDesign(*self._parts).working(inner)
        return self._joined(others, self._indicators(kept), shares)

    def _joined(self, others: Columns, indicators: Coded, shares: np.ndarray) -> Factored:
        width, size = others.width, others.width + indicators.size
        # The pieces' coefficients are the working ones in another order, with the factor's stretched; and the
        # intercept loses what the indicators' centres add.
        count = width - (len(self.rest) - len(self.free))
        places = np.r_[:count, width:size, count:width]
        stretch, shrink = (_stretch(shares, self.intercept, power) for power in (1, -1))
        first, centre = np.eye(size, 1) * self.intercept, np.pad(shares, (width, 0))[:, None]
        forth, back = (along_diagonal([sparse.eye_array(width), own]) for own in (stretch, shrink))
        forth = joined(forth, -first, forth.transposed_times(centre))[:, places]
        back = joined(back, first, centre)[places]
        if isinstance(others, Factored):
            same = sparse.eye_array(indicators.size)
            forth, back = along_diagonal([others.map, same]) @ forth, back @ along_diagonal([others.inverse, same])
        elif isinstance(others, Mapped):  # each batch ends with work on a table of the levels by the other columns
            others.batch = max(others.batch, width * indicators.size)
        pieces = others.pieces if isinstance(others, Factored) else [others]
        return Factored([*pieces, indicators], joined(forth), joined(back))
