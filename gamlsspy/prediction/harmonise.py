"""Removing a site's effects from the response, in location, spread and shape at once."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..distinct import distinct_rows
from ..families import Distribution
from ..model import FittedModel, GroupEffects
from . import grid
from .data import PredictionData
from .levels import levels_of
from .linear import group_rows

#: Predictions are made for about this many rows at a time, which keeps memory flat.
_BLOCK = 50_000
_BY_LEVEL = ("prior", "prior_slopes", "values", "noise", "conditional", "loadings", "common")


def harmonise(fitted: FittedModel, data: Any, site: str, reference: Any = None, rng: Any = None) -> pd.Series:
    """Each response moved to the same centile of the average site, or of a `reference` site."""
    names = grid.covariates(fitted, random=True)
    if site not in names:
        raise ValueError(f"The model has no term in {site!r}, so it has no site effects; it uses {', '.join(names)}.")
    rows, groups = PredictionData(fitted, data), _groups_of(fitted, site)
    _require_known(rows, groups, site)
    z = rows.distribution.zscore(rows.observations.y, rows.uniforms(rng))
    bd = rows.bd if fitted.family.binomial else None
    if reference is not None:
        there = PredictionData(fitted, rows.data.assign(**{site: reference}), bd=bd, caution=False)
        _require_known(there, groups, site)
        target = there.distribution
    else:
        blank = {id(g): replace(g, **{name: np.zeros_like(getattr(g, name)) for name in _BY_LEVEL}) for g in groups}
        average = replace(fitted, groups=tuple(blank.get(id(g), g) for g in fitted.groups), row_etas=None)
        target = _at_average(PredictionData(average, rows.data, bd=bd, caution=False), site)
    # Each half of the distribution is taken from its own end, where probabilities keep their digits.
    y, tail = np.full(len(z), np.nan), special.ndtr(-np.abs(z))
    y[z <= 0], y[z > 0] = target.take(z <= 0).ppf(tail[z <= 0]), target.take(z > 0).isf(tail[z > 0])
    return rows.series(np.where(rows.observations.is_censored, np.nan, y), fitted.response.label)


def _groups_of(fitted: FittedModel, site: str) -> list[GroupEffects]:
    """The random effects of the site itself. Those of people within sites are their own, and stay."""
    return [
        group
        for name, predictor in fitted.predictors.items()
        for j, _, group, _ in fitted.random_terms(name)
        if predictor.design.specials[j].grouping == (site,)
    ]


def _require_known(rows: PredictionData, groups: list[GroupEffects], site: str) -> None:
    for name, values in rows.values(rows.fitted.predictors).items():
        for part in group_rows(rows.fitted, name, values):
            if (
                any(part.group is group for group in groups)
                and (new := values.spread(1.0 * (part.codes < 0)) == 1).any()
            ):
                raise ValueError(
                    f"The model has no effects for the {site} {rows.data[site][new].tolist()[0]!r}. "
                    "Estimate them with adapt(), or save the model with levels=True."
                )


def _at_average(rows: PredictionData, site: str) -> Distribution:
    """The distributions with the predictors averaged over the levels of any fixed terms in the site."""
    fitted, names = rows.fitted, rows.family.parameter_names
    if site not in grid.covariates(fitted):
        return rows.distribution
    if not grid.is_factor(fitted, site, rows.data[site]):
        raise ValueError(
            f"{site} enters the model as a number. Write factor({site}) or random({site}), or give reference=."
        )
    levels = pd.Series(levels_of(fitted, site, rows.data))

    def etas(data: pd.DataFrame, values: Any) -> np.ndarray:
        moved = PredictionData(fitted, data.assign(**{site: values}), caution=False)
        return np.array([moved.column(eta) for eta in moved.etas(names).values()])

    # A change of level moves all rows alike that agree in the covariates which share a term with the site.
    first, shared = etas(rows.data, levels[0]), _beside(fitted, site)
    columns = [pd.factorize(rows.data[name])[0] + 1 for name in shared if name in rows.data.columns]
    examples, kinds = distinct_rows([*columns, *np.isnan(first).astype(int)])
    total, step = np.zeros((len(names), len(examples))), max(_BLOCK // max(len(examples), 1), 1)
    for some in (levels.array[start : start + step] for start in range(0, len(levels), step)):
        found = etas(rows.data.iloc[np.tile(examples, len(some))], some.repeat(len(examples)))
        total += found.reshape(len(names), len(some), -1).sum(axis=1)
    return rows.distribution_at(dict(zip(names, first + (total / len(levels) - first[:, examples])[:, kinds])))


def _beside(fitted: FittedModel, site: str) -> set[str]:
    """The other columns of the terms that read the site. If an offset might, that is all of them."""
    found: set[str] = set()
    for design in (predictor.design for predictor in fitted.predictors.values()):
        terms = [term.variables for term in design.terms] + [call.variables for call in design.specials]
        terms += [design.variables] * any(site in text for text in design.offsets)
        found.update(*(own for own in terms if site in own))
    return found - {site}
