"""Responses drawn from a fitted model, in which the rows of one level share their random effects."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..linalg import symmetric_root
from ..model import FittedModel, GroupEffects
from ..model.design_values import spread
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
    levels = [(group, _Levels(cases, group)) for group in fitted.groups if cases.uncertain]
    parts = {name: group_rows(fitted, name, values[name]) for name in cases.uncertain}
    shared = max((group.common.shape[2] for group, _ in levels if cases.random is True), default=0)
    for start in range(0, n_sim, step := max(_CELLS // count, 1)):
        size = min(step, n_sim - start)
        etas = {name: np.broadcast_to(eta, (size, count)) for name, eta in centre.items()}
        if errors:
            drawn = fitted.uncertainty.shift[:, None] + root @ rng.standard_normal((len(root), size))
            etas |= {name: etas[name] + error for name, error in errors.at(drawn).items()}
        common = rng.standard_normal((shared, size))
        effects = {id(group): own.draw(size, common, rng) for group, own in levels}
        for name, own in parts.items():
            for rows in own:
                etas[name] = etas[name] + np.einsum(
                    "nr,nrs->sn", values[name].spread(rows.effects), effects[id(rows.group)]
                )
        yield etas


class _Levels:
    """Which level of one factor each row is in. A row that names none is a level by itself."""

    def __init__(self, cases: PredictionData, group: GroupEffects) -> None:
        fitted, (name, label), count = cases.fitted, next(iter(group.terms)), len(cases.index)
        j, term = next((j, term) for j, term, _, _ in fitted.random_terms(name) if term.label == label)
        design, codes, known = fitted.predictors[name].design, np.full(count, np.nan), np.full(count, -1.0)
        if all(column in cases.sheet.keys for column in design.specials[j].grouping):
            values = fitted.predictors[name].evaluate_term(cases.sheet, j)
            labels = values.specials[j][term.key]
            codes = spread(pd.factorize(labels)[0].astype(float), values.complete)
            known = spread(group.codes(labels).astype(float), values.complete)
        distinct = np.where(np.isnan(codes), -1 - np.arange(count), codes)
        _, first, self.codes = np.unique(distinct, return_index=True, return_inverse=True)
        self.group, self.known = group, np.nan_to_num(known[first], nan=-1).astype(int)
        self.is_exact, self.all_anew = fitted.plugs_in_effects, cases.random is not True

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
