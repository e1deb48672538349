"""The estimated effects of a term in time or in space, and their values at other times and places."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..linalg import LinkedFactor, Penalty, factor_linked, inverses
from ..priors import Kernel
from .effects import GroupEffects

#: This much information, as a multiple of the prior's, holds an effect exactly: to far within rounding of its sd.
_EXACT = 1e16
#: The least number of new places of a field that are interpolated at once. More come if it has twice as many old ones.
_BATCH = 200


def cells_of(series: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's cell, which is its series at its place; and the series and place of each cell, in sorted order."""
    order = np.lexsort((*places.T[::-1], series))
    series, places, codes = series[order], places[order], np.empty(len(order), dtype=np.intp)
    is_first = np.append(True, (np.diff(series) != 0) | np.diff(places, axis=0).any(axis=1))[: len(order)]
    codes[order] = np.cumsum(is_first) - 1
    return codes, series[is_first], places[is_first]


def cell_information(kernels: list[Kernel], shapes: Any, prior: np.ndarray, conditional: Any) -> np.ndarray:
    """`LinkedEffects.information`, from the `conditional` covariances. Without them the effects are held exactly."""
    if conditional is None:
        return np.broadcast_to(_EXACT * np.linalg.inv(prior), (len(kernels[0].series), *prior.shape)).copy()
    found = inverses(conditional)
    for effect, (kernel, shape) in enumerate(zip(kernels, shapes)):
        found[:, effect, effect] -= kernel.at(shape).precision.split()[0] / prior[effect, effect]
    return found


def has_links(groups: Iterable[GroupEffects]) -> bool:
    """Whether any of a model's effects lie in time or space."""
    return any(isinstance(group, LinkedEffects) for group in groups)


@dataclass(frozen=True, kw_only=True)
class LinkedEffects(GroupEffects):
    """Here the `levels` are the series, and the arrays have an entry for each *cell*: one series at one place.

    The cells' own errors are correlated. Their precision is the prior's plus the `information`, and `noise` has only
    the diagonal blocks of its inverse.

    Attributes
    ----------
    kinds, shapes, shape_slopes
        For each effect, its `Kernel`'s kind and shape, and how the shape moves along the errors of `prior_slopes`.
    series, places : ndarray
        Those of each cell, sorted.
    information : ndarray
        (cells, R, R): what each cell's rows say of its effects. It is all but infinite where the errors are `common`.
    """

    kinds: tuple[str, ...]
    shapes: tuple[np.ndarray, ...]
    shape_slopes: tuple[np.ndarray, ...]
    series: np.ndarray
    places: np.ndarray
    information: np.ndarray
    _last: dict[bytes, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def _precision(self, series: np.ndarray, places: np.ndarray) -> Penalty:
        """The prior's, for any cells."""
        penalty = Penalty(np.repeat(1 / self.prior.diagonal(), size := len(series)))
        for effect, (kind, shape) in enumerate(zip(self.kinds, self.shapes)):
            Kernel(kind, series, places).link(penalty, slice(effect * size, (effect + 1) * size), shape)
        return penalty

    def _factor(self, series: np.ndarray, places: np.ndarray, information: np.ndarray) -> LinkedFactor:
        penalty, blocks = self._precision(series, places), information.copy()
        np.einsum("qaa->aq", blocks)[:] += penalty.diagonal.reshape(-1, len(series))
        factor = factor_linked(blocks, [link for _, link in penalty.links])
        assert factor is not None
        return factor

    def joint_errors(self) -> LinkedFactor:
        """The factor of the precision of all the cells' own errors."""
        Kernel(self.kinds[0], self.series, self.places).check_size()
        return self._factor(self.series, self.places, self.information)

    def joint_prior(self, series: np.ndarray, places: np.ndarray) -> LinkedFactor:
        """The same for the effects of cells in new series."""
        Kernel(self.kinds[0], series, places).check_size()
        return self._factor(series, places, np.zeros((len(series), *self.prior.shape)))

    def own_errors(self, rng: np.random.Generator) -> np.ndarray:
        return self.joint_errors().root(rng.standard_normal(self.values.size)).reshape(self.values.shape[::-1]).T

    def draw(self, error: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        common = np.asarray(self.common)
        return (
            self.values + self.loadings @ error + common @ rng.standard_normal(common.shape[2]) + self.own_errors(rng)
        )

    @cached_property
    def cells(self) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([self.series, *self.places.T])

    def at(self, inputs: Any, key: Any) -> tuple[LinkedEffects, np.ndarray]:
        """Any new times or places of known series are added, in a group that has only the series of these rows."""
        series, places = self.codes(inputs[key]), inputs["place"]
        if (found := self._last.get(text := series.tobytes() + places.tobytes())) is None:
            found, known = (self, np.full(len(series), -1)), series >= 0
            if known.any():
                found[1][known] = self.find(series[known], places[known])
            if (is_new := known & (found[1] < 0)).any():
                old = np.flatnonzero(np.isin(self.series, series))
                found = self._with_cells(old, *cells_of(series[is_new], places[is_new])[1:]), found[1]
                found[1][known] = found[0].find(series[known], places[known])
            self._last.clear()
            self._last[text] = found
        return found

    def find(self, series: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The position of each of these cells, or -1."""
        return self.cells.get_indexer(pd.MultiIndex.from_arrays([series, *places.T]))

    def _with_cells(self, old: np.ndarray, series: np.ndarray, places: np.ndarray) -> LinkedEffects:
        """The `old` cells and some new ones, by kriging.

        With T the precision of the old cells' errors, and U that of all cells when the new ones have no information,
        the means of all are U^-1 (T u, 0) and their own errors have covariance U^-1.
        """
        parts = [self.values[old, :, None], self.loadings[old], np.asarray(self.common)[old]]
        known, count = np.concatenate(parts, axis=2), len(self.prior)
        pulls = self._precision(self.series[old], self.places[old]).times(known.T.reshape(-1, count * len(old)))
        pulls = pulls.reshape(known.T.shape).T + self.information[old] @ known
        means, noise = np.empty((len(series), *known.shape[1:])), np.empty((len(series), count, count))
        batches = np.arange(len(series)) - series.searchsorted(series)
        is_chain = Kernel(self.kinds[0], series, places).is_chain
        batches //= len(series) if is_chain else max(np.bincount(self.series).max() // 2, _BATCH)
        for new in (batches == batch for batch in range(batches.max() + 1)):
            codes, *cells = cells_of(np.r_[self.series[old], series[new]], np.r_[self.places[old], places[new]])
            information, right = np.zeros((len(codes), count, count)), np.zeros((count, len(codes), known.shape[2]))
            information[codes[: len(old)]], right[:, codes[: len(old)]] = self.information[old], pulls.swapaxes(0, 1)
            factor, added = self._factor(cells[0], cells[1], information), codes[len(old) :]
            means[new], noise[new] = factor.solve(right)[:, added].swapaxes(0, 1), factor.blocks[added]
        codes, series, places = cells_of(np.r_[self.series[old], series], np.r_[self.places[old], places])
        order = np.argsort(codes)
        values, loadings, common = np.split(np.r_[known, means][order], [1, 1 + parts[1].shape[2]], axis=2)
        added_arrays = {"noise": noise, "conditional": noise, "information": 0 * noise}
        arrays: dict[str, Any] = {name: np.r_[getattr(self, name)[old], a][order] for name, a in added_arrays.items()}
        return replace(
            self, series=series, places=places, values=values[:, :, 0], loadings=loadings, common=common, **arrays
        )
