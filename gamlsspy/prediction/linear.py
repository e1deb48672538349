"""The linear predictors on any rows, and their uncertainty."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..design import Coded, as_matrix, product
from ..linalg.linear_map import LinearMap, in_basis, row_forms
from ..model import DesignValues, FittedModel, GroupEffects
from ..model.design_values import spread
from ..threads import ROW_BLOCK


class GroupRows(NamedTuple):
    """One factor in one parameter: each row's level (-1 if new), and what each of the group's effects multiplies."""

    group: GroupEffects
    codes: np.ndarray
    effects: np.ndarray

    def on_known(self, array: np.ndarray) -> np.ndarray:
        """Each row's effects times its level's (R, ...) entry of `array`; zero for a new level."""
        known = self.codes >= 0
        if known.all():
            return np.einsum("nr,nr...->n...", self.effects, array.take(self.codes, axis=0))
        found = np.zeros((len(known), *array.shape[2:]))
        found[known] = np.einsum("nr,nr...->n...", self.effects[known], array[self.codes[known]])
        return found


def _term_rows(fitted: FittedModel, name: str, values: DesignValues) -> Iterator[tuple[str, GroupRows]]:
    for j, term, group, own in fitted.random_terms(name):
        effects, inputs = np.zeros((len(values), len(group.prior))), values.specials[j]
        if inputs is not None:
            effects[:, own] = term.effects(inputs, len(values))
        has_levels = inputs is not None and term.key in inputs
        group, codes = group.at(inputs, term.key) if has_levels else (group, np.full(len(values), -1))
        yield term.label, GroupRows(group, codes, effects)


def group_rows(fitted: FittedModel, name: str, values: DesignValues) -> list[GroupRows]:
    """The random part of a parameter on the complete rows, factor by factor."""
    found: dict[tuple[str, str], GroupRows] = {}
    for _, rows in _term_rows(fitted, name, values):
        twin = found.get(rows.group.key)
        found[rows.group.key] = rows if twin is None else twin._replace(effects=twin.effects + rows.effects)
    return list(found.values())


def term_parts(fitted: FittedModel, name: str, values: DesignValues) -> dict[str, np.ndarray]:
    """Each term's share of the linear predictor on the complete rows, without the offset."""
    predictor = fitted.predictors[name]
    parts = predictor.fixed_terms(values, fitted.coefs[fitted.columns[name]])
    parts |= {label: rows.on_known(rows.group.values) for label, rows in _term_rows(fitted, name, values)}
    return {term.label: parts[term.label] for term in (*predictor.design.terms, *predictor.terms)}


def linear_predictor(fitted: FittedModel, name: str, values: DesignValues) -> np.ndarray:
    """The linear predictor on all rows, NaN where an input is missing. A new level's effects count as zero."""
    eta = fitted.predictors[name].fixed_part(values, fitted.coefs[fitted.columns[name]])
    for rows in group_rows(fitted, name, values):
        eta += rows.on_known(rows.group.values)
    return values.spread(eta)


def eta_covariance(fitted: FittedModel, values: Mapping[str, DesignValues]) -> np.ndarray:
    """The covariance of the errors in the parameters' linear predictors: (rows, parameters, parameters)."""
    complete, blocks = in_blocks(values)
    if isinstance(fitted.covariance, LinearMap):
        return spread(np.concatenate(list(_beside_a_large_factor(fitted, list(values), blocks))), complete)
    # Products with the stored columns skip the zeros of factors and splines, which `fixed_loadings` would write out.
    maps = {name: fitted.predictors[name].to_natural.T for name in values}
    onward = {name: fitted.covariance[:, fitted.columns[name]] @ maps[name] for name in values}
    found = []
    for block in blocks:
        covariance, earlier = known_level_covariance(fitted, block), []
        for k, (name, own) in enumerate(block.items()):
            columns = fitted.predictors[name].stored_columns(own)
            following = [rows.on_known(rows.group.loadings).T for rows in group_rows(fitted, name, own)]
            earlier.append((fitted.columns[name], columns.times(maps[name]), following))
            moved = sum((fitted.covariance @ part for part in following), columns.times(onward[name]))
            for m, (where, working, parts) in enumerate(earlier):
                pairs = [(moved[where], working), *((moved, part) for part in parts)]
                covariance[:, k, m] += sum(np.einsum("pn,pn->n", *pair) for pair in pairs)
                covariance[:, m, k] = covariance[:, k, m]
        found.append(covariance)
    return spread(np.concatenate(found), complete)


def _beside_a_large_factor(
    fitted: FittedModel, names: list[str], blocks: Iterator[dict[str, DesignValues]]
) -> Iterator[np.ndarray]:
    """The same on each block of rows, from a compact covariance. Such a model has no random effects."""
    own = [fitted.predictors[name] for name in names]
    # The wider of a pair is multiplied first, so that the product has few columns.
    pairs = list(combinations_with_replacement(sorted(range(len(own)), key=lambda k: -own[k].width), 2))
    covariance, where = fitted.covariance, [fitted.columns[name] for name in names]
    middles = [in_basis(own[k].to_natural, covariance[where[k], where[m]], own[m].to_natural) for k, m in pairs]
    for block in blocks:
        x = [as_matrix(predictor.stored_columns(values)) for predictor, values in zip(own, block.values())]
        found = np.empty((x[0].shape[0], len(x), len(x)))
        for (k, m), middle in zip(pairs, middles):
            found[:, k, m] = found[:, m, k] = row_forms(x[k], middle, x[m])
        yield found


def in_blocks(values: Mapping[str, DesignValues]) -> tuple[np.ndarray | None, Iterator[dict[str, DesignValues]]]:
    """The rows that are complete in every parameter (None: all), and the values on blocks of them."""
    masks = [own.complete for own in values.values() if own.complete is not None]
    common = np.logical_and.reduce(masks) if masks else None
    if common is not None:
        values = {name: v.take(common if v.complete is None else common[v.complete]) for name, v in values.items()}
    starts = range(0, max(len(next(iter(values.values()))), 1), ROW_BLOCK)
    return common, ({name: v.take(slice(start, start + ROW_BLOCK)) for name, v in values.items()} for start in starts)


def fixed_loadings(fitted: FittedModel, values: Mapping[str, DesignValues]) -> np.ndarray:
    """How each row's predictors move with `coefs`, its level's effects following: (rows, parameters, coefs)."""
    loadings = np.zeros((len(next(iter(values.values()))), len(values), len(fitted.coefs)))
    for k, (name, own) in enumerate(values.items()):
        loadings[:, k, fitted.columns[name]] = fitted.predictors[name].working_columns(own).T
        for rows in group_rows(fitted, name, own):
            loadings[:, k] += rows.on_known(rows.group.loadings)
    return loadings


def summed_loadings(fitted: FittedModel, name: str, values: DesignValues, sums: Coded) -> np.ndarray:
    """Weighted `sums` of one parameter's `fixed_loadings`, without writing out each row's: (sums, coefs)."""
    predictor, found = fitted.predictors[name], np.zeros((sums.size, len(fitted.coefs)))
    natural = product(sums, predictor.stored_columns(values), np.ones(len(values)))
    found[:, fitted.columns[name]] = natural @ predictor.to_natural
    for rows in group_rows(fitted, name, values):
        known = rows.codes >= 0
        for effect, loadings in zip(rows.effects.T, rows.group.loadings.swapaxes(0, 1)):
            places = sums.codes[known], rows.codes[known]
            found += sparse.coo_array((sums.scaled(effect)[known], places), (sums.size, len(loadings))) @ loadings
    return found


def common_loadings(fitted: FittedModel, parts: list[GroupRows], count: int) -> np.ndarray:
    """How one predictor moves with the errors that the factors share: (rows, errors)."""
    total = np.zeros((count, max((group.common.shape[2] for group in fitted.groups), default=0)))
    for rows in parts:
        if rows.group.common.size:
            total += rows.on_known(rows.group.common)
    return total


def known_level_covariance(fitted: FittedModel, values: Mapping[str, DesignValues]) -> np.ndarray:
    """The part of `eta_covariance` that would remain if `coefs` were known."""
    count = len(next(iter(values.values())))
    parts = [group_rows(fitted, name, own) for name, own in values.items()]
    common = np.stack([common_loadings(fitted, own, count) for own in parts], axis=1)
    found = common @ common.swapaxes(1, 2)
    for k, own in enumerate(parts):
        for rows in own:
            moved = rows.on_known(rows.group.noise)
            for m, others in enumerate(parts):
                for other in (other for other in others if other.group.key == rows.group.key):
                    found[:, k, m] += (moved * other.effects).sum(axis=1) * (other.codes == rows.codes)
    return found
