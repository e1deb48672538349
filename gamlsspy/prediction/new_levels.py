"""Carrying a fitted model to new levels of its random effects: new sites, or new people."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .. import fitting
from ..design import Key, LinearPredictor, Thetas
from ..fitting.copula import in_series
from ..likelihood import Likelihood
from ..linalg import compact, factorise
from ..model import FittedModel, GroupEffects, LinkedEffects, has_links
from ..model.correlation import check_repeats
from ..model.effects import LevelErrors
from ..model.groups import dependence_thetas
from ..model.linked_effects import cell_information
from ..model.response import check_support
from ..model.training import likelihood_of
from ..priors import LambdaRule
from .data import PredictionData
from .linear import fixed_loadings, group_rows


@np.errstate(all="ignore")
def adapt(fitted: FittedModel, controls: Any) -> FittedModel:
    """A copy of the fit that also knows the random-effect levels that are new in `controls`."""
    if not fitted.groups:
        raise ValueError("The model has no random effects, so there is nothing to adapt to a new site.")
    rows = _useful_rows(fitted, controls)
    likelihood, thetas, new = _problem(rows)
    layout = likelihood.layout
    optimum = fitting.solve_for(likelihood, thetas)
    if not optimum.certified:
        raise ValueError("The new site's effects did not converge; check the control rows' units and values.")
    loadings, groups = _loadings(likelihood, optimum, rows), list(fitted.groups)
    if fitted.correlation:
        optimum, hessian = in_series(likelihood, optimum, fitted.correlation.values)
    else:
        hessian = likelihood.evaluate(optimum.coefs, likelihood.free, "observed").hessian
    information = hessian.plus(layout.penalty(thetas))
    # Beside effects in time or space, the errors that the new levels of several factors share are kept.
    errors = LevelErrors(optimum.covariance.head, compact(optimum.covariance.coupling), 0)
    shared = layout.dense if has_links(groups) else 0
    if shared:
        groups = [replace(group, common=np.pad(group.common, ((0, 0), (0, 0), (0, shared)))) for group in groups]
    for i, (levels, keys) in new.items():
        places = np.concatenate([layout.places([key]) for key in keys], axis=1)
        own, is_last = optimum.covariance.among(places), places[0, 0] >= layout.dense
        conditional = np.linalg.inv(information.among(places))
        common = np.zeros((*places.shape, groups[i].common.shape[2]))
        if shared:
            own, common[:, :, -shared:] = optimum.covariance.within if is_last else 0 * own, errors.common(places)
        arrays = {
            "values": optimum.coefs[places],
            "noise": own,
            "conditional": conditional,
            "loadings": loadings[places],
            "common": common,
        }
        if isinstance(group := groups[i], LinkedEffects):
            kernels = [kernel for key in keys if (kernel := layout.randoms[key].kernel)]
            arrays |= {"series": len(group.levels) + kernels[0].series, "places": kernels[0].places}
            arrays["information"] = cell_information(
                kernels, group.shapes, group.prior, conditional if is_last else None
            )
        groups[i] = groups[i].with_levels(levels, **arrays)
    return replace(fitted, groups=tuple(groups))


def _useful_rows(fitted: FittedModel, controls: Any) -> PredictionData:
    """The complete rows that have a new level. Rows at known levels alone say nothing about the new ones."""
    rows = PredictionData(replace(fitted, groups=tuple(replace(g, left_out=False) for g in fitted.groups)), controls)
    total = (
        rows.observations.y
        + sum(rows.etas(fitted.predictors).values())
        + sum(np.where(np.isnan(values), np.nan, 0) for values in rows.row_data.values())
    )
    if np.isnan(total).all():
        raise ValueError("No control row has the response and every covariate.")
    rows = PredictionData(fitted, rows.data[~np.isnan(total)], caution=False)
    check_support(rows.observations, fitted.family, fitted.response.label, rows.index)
    values = rows.values(fitted.predictors)
    is_new = [part.codes < 0 for name, own in values.items() for part in group_rows(fitted, name, own)]
    if not np.any(is_new):
        raise ValueError("Every level in the control rows is already in the model, so there is no new site.")
    return rows.take(np.flatnonzero(np.any(is_new, axis=0)))


def _problem(rows: PredictionData) -> tuple[Likelihood, Thetas, dict[int, tuple[list[Any], list[Key]]]]:
    """The likelihood of the new effects and their precisions; and for each group its new levels and its blocks."""
    fitted, linear, thetas, terms = rows.fitted, {}, {}, {}
    found: dict[int, tuple[list[Any], dict[int, Key]]] = {}
    for name, values in rows.values(fitted.predictors).items():
        blocks: list[Any] = []
        for j, term, group, own in fitted.random_terms(name):
            if levels := term.new_levels(values.specials[j], group.index):
                key = fitted.family.parameter_names.index(name), len(blocks)
                found.setdefault(_position(fitted, group), (levels, {}))[1][own.start] = key
                prior, terms[key] = group.prior[own, own], (term, group, own)
                thetas[key] = np.linalg.inv(prior) if np.isfinite(prior).all() else np.zeros(prior.shape)
                blocks.append(replace(term, rule=LambdaRule()).block(values.specials[j], levels))
        linear[name] = LinearPredictor(blocks, offset=np.array(rows.column(rows.etas([name])[name])))
    observations = replace(rows.observations, weights=rows.scoring_weights(), sampling=fitted.data_facts.sampling)
    observations = observations.weighted(observations.row_weights / observations.weight_unit)
    if fitted.correlation:
        series, is_placed = fitted.correlation.series([rows.sheet])
        if not is_placed.all():
            raise ValueError(
                f"Row {rows.index[~is_placed].tolist()[0]!r} lacks its time or group in {series.correlation}."
            )
        check_repeats(series, rows.index)
        observations = replace(observations, series=series)
    new = {i: (levels, [keys[start] for start in sorted(keys)]) for i, (levels, keys) in found.items()}
    likelihood = likelihood_of(fitted.spec, observations, linear)
    return likelihood, thetas | dependence_thetas(likelihood.layout, terms), new


def _position(fitted: FittedModel, group: GroupEffects) -> int:
    return next(i for i, other in enumerate(fitted.groups) if other is group)


def _loadings(likelihood: Likelihood, optimum: fitting.Optimum, rows: PredictionData) -> np.ndarray:
    """How each new effect moves with an error in each frozen coefficient. With many controls, it makes up for it."""
    values, layout = rows.values(rows.fitted.predictors), likelihood.layout
    on_rows = fixed_loadings(rows.fitted, values)
    cross = np.zeros((layout.size, on_rows.shape[2]))
    for k, parts in layout.parts.items():
        weight = likelihood.by_row(optimum.coefs, (k,), "scoring")[2] * likelihood.observations.row_weights
        own = on_rows[:, list(values).index(rows.family.parameter_names[k])]
        for part in parts:
            for column, loading in enumerate(own.T):
                cross[part.where, column] = part.columns.transposed_times(weight * loading)
    factor = factorise(
        likelihood.evaluate(optimum.coefs, likelihood.free, "scoring").hessian, layout.penalty(optimum.thetas)
    )
    assert factor is not None
    return -factor.solve(cross)
