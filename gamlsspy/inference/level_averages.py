"""Averages at each of a factor's many levels, from those at a few made-up ones.

A factor that interacts with nothing only shifts each predictor, by the same amount on every row. The average over the
rows is a smooth function of those shifts, and so are its slopes in the coefficients. So they are interpolated.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..design import as_matrix
from ..linalg import LinearMap
from ..linalg.linear_map import joined, multiply
from ..linalg.sparse_grid import Polynomial, interpolate
from ..model import RandomTerm
from ..prediction.data import PredictionData
from ..prediction.uncertainty import slope_step
from .estimates import Estimates, summed_with_slopes
from .population import Population
from .quantities import Quantity
from .term_tests import on_coefs

#: From this many settings, and this many of them times the rows and coefficients, interpolating is at least 1.5 times
#: as quick as predicting at each.
LEAST_SETTINGS, LEAST_WORK = 60, 500_000
#: The made-up levels may number this share of the real ones. A quantity that needs more is not smooth.
_SHARE = 1 / 3
#: A polynomial in one shift takes up to 21 values, so no more levels than this are worth one.
_FEW = 24
#: The error allowed in a slope, as a share of the steepest. The differences that give them are good to about this.
_TOLERANCE = 1e-8
#: A change under this share of an average is rounding.
_ROUNDING = 1e-14
#: The average itself may err as much as its slopes do over this many of their steps, which is 0.3 on a log scale.
_STEPS = 1000


def level_averages(
    population: Population, quantity: Quantity, settings: pd.DataFrame, caution: bool = True
) -> Estimates:
    """`Population.averages`, for settings that may be the many levels of a factor."""
    fitted, columns = population.fitted, settings.columns.tolist()
    has_kinks = quantity.p and fitted.family.kind != "continuous"
    if len(settings) >= LEAST_SETTINGS and not has_kinks and _only_shift(population, set(columns)):
        base = population.without(columns)
        is_worth_it = len(settings) * (len(base.data) + len(fitted.coefs)) >= LEAST_WORK
        if is_worth_it and (found := _interpolated(base, quantity, settings, caution)):
            return found
    return population.averages(quantity, settings, caution)


def _only_shift(population: Population, columns: set[str]) -> bool:
    """Whether these columns are read only by fixed terms that read no others."""
    fitted = population.fitted
    apart = {*fitted.family.data_columns.values(), *filter(population.counts_trials, columns)}
    for predictor in fitted.predictors.values():
        design = predictor.design
        read = [set(term.variables) for term in design.terms] + [set(call.variables) for call in design.specials]
        random = [own.variables for own, term in zip(design.specials, predictor.terms) if isinstance(term, RandomTerm)]
        apart.update(design.offset_variables, *random, *(own for own in read if not own <= columns))
    return columns.isdisjoint(apart)


def _interpolated(base: Population, quantity: Quantity, settings: pd.DataFrame, caution: bool) -> Estimates | None:
    """None if the averages are not smooth and finite, and so have to be worked out one by one."""
    fitted = base.fitted
    one = replace(base, data=base.data[:1], weights=base.weights[:1], codes=base.codes[:1]).crossed(settings)
    probe = one.rows(one.data, caution)
    values = probe.values(quantity.needs(fitted.family))
    if not values:
        return None
    etas = np.array(list(probe.etas(values).values()))
    if not (is_known := np.isfinite(etas).all(axis=0)).all():
        return _never_estimable(base, quantity, settings, is_known)
    averages = _Averages(base.crossed(settings[:1]), quantity, list(values), caution, int(_SHARE * len(settings)))
    parts = []
    distinct, codes = np.unique(etas - etas[:, :1], axis=1, return_inverse=True)
    for levels, weights, terms in averages.pieces(distinct, np.arange(distinct.shape[1])):
        if averages.left < 0 or not np.isfinite(terms).all():
            return None
        parts.append((levels, *averages.combined(weights, terms)))
    levels, estimates, rates = zip(*parts)
    places, size = np.argsort(np.concatenate(levels))[codes.ravel()], len(base.groups)
    order = (size * places[:, None] + np.arange(size)).ravel()
    found = Estimates.joined(estimates).combined(sparse.eye_array(size * distinct.shape[1], format="csr")[order])

    # So far the rows have the first level's columns, which each level's own now replace.
    loadings, each = joined(found.on_coefs), sparse.eye_array(len(settings), format="csr")
    changes = each[np.arange(len(settings)).repeat(size)] - each[np.zeros(len(order), dtype=int)]
    for (name, own), rate in zip(values.items(), np.concatenate(rates)[order].T):
        predictor = fitted.predictors[name]
        natural = multiply(sparse.diags_array(rate) @ changes, joined(as_matrix(predictor.stored_columns(own))))
        loadings = loadings + natural @ joined(on_coefs(fitted, name, np.arange(len(predictor.means))))
    return replace(found, on_coefs=joined(loadings))


def _never_estimable(
    base: Population, quantity: Quantity, settings: pd.DataFrame, known: np.ndarray
) -> Estimates | None:
    """NaN at every level if none serves all the rows, as when a covariate is constant within the levels; else None.

    The first row is estimable at the `known` levels. Those are alike, so a row that fails at one of them fails at all.
    """
    if len(base.groups) > 1 or not known.any():
        return None
    there = base.crossed(settings[known][:1])
    if all(own.complete is None for own in there.rows(there.data).values(quantity.needs(base.fitted.family)).values()):
        return None
    lost, count = there.average(quantity), len(settings)
    loadings, others = (sparse.csr_array((count, own.shape[1])) for own in (lost.on_coefs, lost.others))
    return Estimates(base.fitted, np.full(count, np.nan), LinearMap(loadings), others)


class _Shifted(PredictionData):
    """Rows whose predictors have `shifts` added. A column of them gives several sets of predictors."""

    shifts: dict[str, Any]

    @cached_property
    def _etas(self) -> dict[str, Any]:
        return super().etas(self.shifts)

    def etas(self, names: Iterable[str]) -> dict[str, Any]:
        return super().etas(set(names) - self.shifts.keys()) | {n: self._etas[n] + s for n, s in self.shifts.items()}


class _Averages:
    """A population's averages as a function of the shifts of some predictors.

    Each group has a row of numbers: its average, its `Estimates.others`, and its changes over one step of each shift
    and of each coefficient. So all are in the units of the quantity. `left` counts down the shifts that may be tried.
    """

    def __init__(self, population: Population, quantity: Quantity, names: list[str], caution: bool, left: int) -> None:
        fitted, self.quantity, self.names = population.fitted, quantity, names
        self.fitted, self.size, self.left = fitted, len(population.groups), left
        self.blocks = [
            (_Shifted(fitted, data, population.random, population.bd, caution), sums)
            for data, sums in population.blocks()
        ]
        steps = {name: slope_step(fitted, name) for name in fitted.predictors}
        widths = [predictor.width for predictor in fitted.predictors.values()]
        self.steps = np.append([steps[name] for name in names], np.repeat(list(steps.values()), widths))

    def pieces(self, shifts: np.ndarray, levels: np.ndarray) -> Iterator[tuple[np.ndarray, Any, np.ndarray]]:
        """Sets of the `levels`, which are columns of `shifts`, each with the weights and terms that give its numbers.

        A set is halved until one polynomial serves it. The terms of a set of few levels are their own numbers.
        """
        own = shifts[:, levels]
        low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
        centre, half, varies = (low + high) / 2, (high - low) / 2, (high > low).ravel()
        quick = []
        for rows, _ in self.blocks:
            rows.shifts = dict(zip(self.names, np.stack([low, high], axis=1)))
            quick.append(self.quantity.quick_on(rows))
        if len(levels) <= _FEW:
            yield levels, None, np.array([self._at(point, quick) for point in own.T])
            return

        def numbers(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points = np.tile(centre, x.shape[1])
            points[varies] += half[varies] * x
            found = np.stack([self._at(point, quick) for point in points.T], axis=-1)
            allowed = _TOLERANCE * np.abs(found[:, -len(self.steps) :]).max(axis=1) + _ROUNDING * np.abs(found[:, 0])
            reach = np.where(np.arange(found.shape[1]) < found.shape[1] - len(self.steps), _STEPS, 1)
            allowed = allowed[:, None] * reach[:, None] + np.finfo(float).tiny
            return found.reshape(-1, x.shape[1]), allowed.reshape(-1, x.shape[1])

        with np.errstate(all="ignore"):
            polynomial = interpolate(numbers, int(varies.sum()), min(len(levels) // 2, self.left))
        if polynomial:
            count = len(polynomial.degrees)
            weights = Polynomial(polynomial.degrees, np.eye(count))((own - centre)[varies] / half[varies])
            yield levels, weights.T, polynomial.coefs.T.reshape(count, self.size, -1)
            return
        widest = (half.ravel() / self.steps[: len(half)]).argmax()
        is_low = own[widest] < max(centre[widest], np.nextafter(low[widest], np.inf))
        yield from self.pieces(shifts, levels[is_low])
        yield from self.pieces(shifts, levels[~is_low])

    def _at(self, shifts: np.ndarray, quick: list[Quantity]) -> np.ndarray:
        total: Any = 0.0
        self.left -= 1
        for (rows, sums), quantity in zip(self.blocks, quick):
            rows.shifts = dict(zip(self.names, shifts))
            found, slopes = summed_with_slopes(rows, quantity, sums)
            changes = np.column_stack([*map(sums.transposed_times, slopes.values()), found.on_coefs]) * self.steps
            total += np.column_stack([found.value, found.others.toarray(), changes])
        return total

    def combined(self, weights: np.ndarray | None, terms: np.ndarray) -> tuple[Estimates, np.ndarray]:
        """The estimates of one of the `pieces`, and their slopes in the shifts."""
        terms, count = terms.reshape(-1, terms.shape[-1]), len(self.names)
        own, slopes = terms[:, : -len(self.steps)], terms[:, -len(self.steps) :] / self.steps
        rates, loadings = slopes[:, :count], slopes[:, count:]
        if weights is not None:
            left = np.kron(weights, np.eye(self.size))
            own, rates = left @ own, left @ rates
            loadings = LinearMap(sparse.csr_array((len(left), loadings.shape[1])), left, loadings.T)
        return Estimates(self.fitted, own[:, 0], loadings, sparse.csr_array(own[:, 1:])), rates
