"""Responses drawn from a fitted model, in which the rows of one level share their random effects."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..linalg import symmetric_root
from ..model import FittedModel, GroupEffects, LinkedEffects
from ..model.linked_effects import cells_of
from .data import PredictionData
from .linear import group_rows
from .predictive import PredictorErrors
from .series.draws import draw

#: The most draws in one call: 0.8 GB of results, and several times that on the way.
MAX_DRAWS = 100_000_000
#: Simulations with predictors of their own are made about this many responses at a time, which keeps memory flat.
_CELLS = 1_000_000


def check_draws(n_sim: Any, rows: int) -> None:
    """Refuse a number of simulations that is no count, or that would not fit in memory."""
    if not isinstance(n_sim, Integral) or isinstance(n_sim, bool) or n_sim < 1:
        raise ValueError(f"n_sim must be a whole number of at least 1, not {n_sim!r}.")
    if int(n_sim) * max(rows, 1) > MAX_DRAWS:
        raise ValueError(
            f"n_sim={n_sim:,} on {rows:,} rows is over the limit of {MAX_DRAWS:,} draws at once; draw them in batches."
        )


def simulate(
    fitted: FittedModel,
    newdata: Any = None,
    n_sim: int = 1,
    *,
    rng: Any = None,
    random: bool | str = "marginal",
    bd: Any = None,
    uncertainty: bool = False,
) -> pd.DataFrame:
    """One column a simulation; see `GAMLSSResults.simulate`."""
    cases = PredictionData(fitted, newdata, random, bd)
    check_draws(n_sim, count := len(cases.index))
    if not (uncertainty or cases.uncertain or fitted.correlation) or not count:
        return pd.DataFrame(cases.distribution.rvs((n_sim, count), rng).T, cases.index)
    generator = np.random.default_rng(rng.randint(2**31 - 1, size=4) if isinstance(rng, np.random.RandomState) else rng)
    found = [
        draw(cases, cases.distribution_at(etas, {}), generator).reshape(-1, count)
        for etas in _predictors(cases, n_sim, uncertainty, generator)
    ]
    return pd.DataFrame(np.concatenate(found).T, cases.index)


def _predictors(cases: PredictionData, n_sim: int, uncertainty: bool, rng: Any) -> Iterator[dict[str, Any]]:
    """The linear predictors of one batch of simulations after another, each (simulations, rows)."""
    fitted, names, count = cases.fitted, cases.family.parameter_names, len(cases.index)
    centre, values = cases.etas(names), cases.values(names)
    errors = PredictorErrors(fitted, values) if uncertainty else None
    root = symmetric_root(fitted.uncertainty.covariance) if uncertainty else np.zeros((0, 0))
    levels = [_levels(cases, group) for group in fitted.groups if cases.uncertain]
    parts = {name: group_rows(fitted, name, values[name]) for name in cases.uncertain}
    shared = max((own.group.common.shape[2] for own in levels if cases.random is True), default=0)
    for start in range(0, n_sim, step := max(_CELLS // count, 1)):
        size = min(step, n_sim - start)
        etas = {name: np.broadcast_to(eta, (size, count)) for name, eta in centre.items()}
        if errors:
            drawn = fitted.uncertainty.shift[:, None] + root @ rng.standard_normal((len(root), size))
            etas |= {name: etas[name] + error for name, error in errors.at(drawn).items()}
        common = rng.standard_normal((shared, size))
        effects = {own.group.key: own.draw(size, common, rng) for own in levels}
        for name, own in parts.items():
            for rows in own:
                etas[name] = etas[name] + np.einsum(
                    "nr,nrs->sn", values[name].spread(rows.effects), effects[rows.group.key]
                )
        yield etas


def _levels(cases: PredictionData, group: GroupEffects) -> _Levels | _Cells:
    """Which level of one factor each row is in. A row that names none is a level by itself."""
    fitted, (name, label), count = cases.fitted, group.key, len(cases.index)
    j, term = next((j, term) for j, term, _, _ in fitted.random_terms(name) if term.label == label)
    codes, known, places = -1 - np.arange(count), np.full(count, -1), np.zeros((count, 1))
    if all(column in cases.sheet.keys for column in fitted.predictors[name].design.specials[j].grouping):
        values = fitted.predictors[name].evaluate_term(cases.sheet, j)
        inputs, rows = values.specials[j], slice(None) if values.complete is None else values.complete
        codes[rows] = pd.factorize(inputs[term.key])[0]
        if term.kernel:
            places = np.nan_to_num(values.spread(inputs["place"]))
        if cases.random is True or not term.kernel:
            group, known[rows] = group.at(inputs, term.key)
    if isinstance(group, LinkedEffects):
        return _Cells(group, codes, places, known)
    return _Levels(cases, group, codes, known)


class _Cells:
    """The same as `_Levels`, for effects that are correlated between the times or places of a level."""

    def __init__(self, group: LinkedEffects, series: np.ndarray, places: np.ndarray, known: np.ndarray) -> None:
        self.group, self.is_new, self.codes = group, known < 0, known.copy()
        self.errors = None if self.is_new.all() else group.joint_errors()
        self.prior = None
        if self.is_new.any():
            series = np.unique(series[self.is_new], return_inverse=True)[1]
            self.codes[self.is_new], *cells = cells_of(series, places[self.is_new])
            self.prior = group.joint_prior(*cells)

    def draw(self, size: int, common: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        group, effects = self.group, np.empty((len(self.codes), len(self.group.prior), size))
        for rows, factor in [(self.is_new, self.prior), (~self.is_new, self.errors)]:
            if factor:
                noise = rng.standard_normal((len(group.prior), len(factor.blocks), size))
                effects[rows] = factor.root(noise).swapaxes(0, 1)[self.codes[rows]]
        if self.errors:
            loadings = np.asarray(group.common)[self.codes[~self.is_new]]
            effects[~self.is_new] += loadings @ common[: loadings.shape[2]]
        return effects


class _Levels:
    """Rows with the same one of the `codes` share their effects. `known` is their position in the group, or -1."""

    def __init__(self, cases: PredictionData, group: GroupEffects, codes: np.ndarray, known: np.ndarray) -> None:
        _, first, self.codes = np.unique(codes, return_index=True, return_inverse=True)
        self.group, self.known = group, known[first]
        self.is_exact, self.all_anew = cases.fitted.plugs_in_effects, cases.random is not True

    def draw(self, size: int, common: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What each row's effects add to their estimates: (rows, effects, simulations).

        A new level has effects from their prior. A known level has the errors of its estimates, some of which are
        `common` to all factors. Effects that were not penalised have no prior, and always keep their estimates.
        """
        group, is_known = self.group, self.known >= 0
        noise = rng.standard_normal((len(self.known), len(group.prior), size))
        effects = symmetric_root(np.where(np.isfinite(group.prior), group.prior, 0.0)) @ noise
        known = self.known[is_known]
        if self.all_anew:
            effects[is_known] += (group.values[known] * np.isinf(group.prior.diagonal()))[:, :, None]
        elif self.is_exact:
            effects[is_known] = 0.0
        else:
            effects[is_known] = symmetric_root(group.noise[known]) @ noise[is_known]
            effects[is_known] += group.common[known] @ common[: group.common.shape[2]]
        return effects[self.codes]
