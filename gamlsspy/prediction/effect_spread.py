"""How far each row's linear predictors may lie from their estimates, because its random effects are not known."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations, product
from typing import Any

import numpy as np

from ..design import LinearPredictor
from ..fitting.marginal import level_weights, row_sites
from ..likelihood import Curvature, Likelihood
from ..model import DesignValues, FittedModel, has_links, working_problem
from .linear import GroupRows, group_rows, in_blocks, known_level_covariance

#: A variance may pass that of the prior by this factor, as rounding or an outlying row can make it, and still be used.
_BEYOND_PRIOR = 1.5


def _under(rows: GroupRows, covariance: np.ndarray) -> np.ndarray:
    """Each row's variance if its effects have this covariance. Effects that were not penalised count as fixed."""
    return ((rows.effects @ np.where(np.isfinite(covariance), covariance, 0.0)) * rows.effects).sum(axis=1)


def effect_variance(fitted: FittedModel, name: str, values: DesignValues) -> np.ndarray:
    """The variance of one parameter's predictor on all rows.

    A new level brings the whole variance of its effects, and a known level that of their errors. The errors of a
    row's several factors largely cancel, since the data fix their sum; so where all are known, each counts only for
    what would remain were the others exact.
    """
    parts, total = group_rows(fitted, name, values), np.zeros(len(values))
    all_known = np.logical_and.reduce([rows.codes >= 0 for rows in parts])
    is_complete = all_known.all()
    for rows in parts:
        if not is_complete:
            total += _under(rows, rows.group.prior) * (rows.codes < 0)
        if not fitted.plugs_in_effects:
            errors = rows.on_known(rows.group.conditional)
            if not is_complete:
                errors = np.where(all_known[:, None], errors, rows.on_known(rows.group.variances))
            total += (errors * rows.effects).sum(axis=1)
    return values.spread(np.maximum(total, 0.0))


def effect_covariances(fitted: FittedModel, values: Mapping[str, DesignValues]) -> dict[Any, np.ndarray]:
    """The covariance that goes with `effect_variance`, for each pair of parameters whose effects are tied."""
    found: dict[Any, Any] = {}
    for a, b in combinations(values, 2) if any(group.is_tied for group in fitted.groups) else ():
        parts = [group_rows(fitted, name, values[name]) for name in (a, b)]
        all_known = np.logical_and.reduce([rows.codes >= 0 for rows in parts[0]])[:, None]
        for rows, other in product(*parts):
            if (group := rows.group) is other.group and group.is_tied:
                known = np.where(all_known, rows.on_known(group.conditional), rows.on_known(group.variances))
                errors = np.where(rows.codes[:, None] < 0, rows.effects @ group.prior, known)
                covariance = np.vecdot(values[a].spread(errors), values[b].spread(other.effects))
                found[a, b] = found.get((a, b), 0.0) + covariance
    return found


def variance_slopes(fitted: FittedModel, name: str, values: DesignValues) -> Any:
    """How the new levels' part of `effect_variance` moves with each error of the variance parameters: (d, rows)."""
    slopes = (
        [values.spread(_under(rows, slope) * (rows.codes < 0)) for slope in rows.group.prior_slopes]
        for rows in group_rows(fitted, name, values)
    )
    return sum(np.array(own) for own in slopes)


@np.errstate(all="ignore")
def without_own_row(
    fitted: FittedModel, etas: Mapping[str, Any], values: Mapping[str, DesignValues]
) -> tuple[dict[str, Any], dict[Any, np.ndarray]]:
    """Each training row's predictors and their variances, as its levels' other rows alone would give them.

    The effects were fitted to the row itself, so its plain residual is too small. Taking its own score and curvature
    back out of their normal approximation leaves a prediction that has not seen it. `values` are those of the
    parameters with random terms.
    """
    seen = np.concatenate([known_level_covariance(fitted, block) for block in in_blocks(values)[1]])
    scores, curvature = _own_information(fitted, etas, list(values))
    unseen = np.linalg.solve(np.eye(len(values)) - seen @ curvature, seen)
    least = seen.diagonal(axis1=1, axis2=2)
    most = np.transpose([sum(_under(r, r.group.prior) for r in group_rows(fitted, *pair)) for pair in values.items()])
    # Where the approximation fails, nothing can be less known than under the prior.
    variances = unseen.diagonal(axis1=1, axis2=2)
    failed = ~((variances >= 0) & (variances <= np.maximum(most, least) * _BEYOND_PRIOR)).all(axis=1)
    alone = 1 / np.fmax(1 / least - curvature.diagonal(axis1=1, axis2=2), 1 / np.maximum(most, least))
    unseen[failed] = alone[failed, :, None] * np.eye(len(values))
    shifts = np.einsum("nkm,mn->kn", unseen, scores)
    moved = {name: etas[name] - shift for name, shift in zip(values, shifts)}
    names = list(values)
    pairs = {(a, b): unseen[:, names.index(a), names.index(b)] for a, b in effect_covariances(fitted, values)}
    return {**etas, **moved}, dict(zip(values, unseen.diagonal(axis1=1, axis2=2).T)) | pairs


def _own_information(
    fitted: FittedModel, etas: Mapping[str, Any], uncertain: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores (parameters, rows) and curvature (rows, parameters, parameters).

    Without an outlying row a spread's effect moves far, and on the way its curvature passes from that observed
    towards that expected. So for all but a location it is halfway between them, if the family states the latter.
    After expectation propagation they are the sites'.
    """
    nodes = fitted.marginal.nodes if fitted.marginal else 1
    if (not nodes or (nodes > 1 and has_links(fitted.groups))) and (
        sites := row_sites(*working_problem(fitted), nodes)
    ):
        return sites
    observations, names = fitted.training.observations, fitted.family.parameter_names
    offsets = [LinearPredictor(offset=np.array(np.broadcast_to(etas[name], len(observations)))) for name in names]
    likelihood, active = Likelihood(fitted.family, observations, offsets), tuple(map(names.index, uncertain))
    weights = observations.row_weights / observations.weight_unit if observations.sampling else 1.0
    if observations.survey and (outer := level_weights(fitted.training.likelihood(fitted.predictors))) is not None:
        weights = weights / outer

    def by_row(parameters: tuple[int, ...], kind: Curvature) -> np.ndarray:
        return weights * np.nan_to_num(likelihood.by_row(np.zeros(0), parameters, kind)[1:], posinf=0.0, neginf=0.0)

    found, curvature = by_row(active, "observed"), np.zeros((len(observations), len(active), len(active)))
    for (k, m), weight in zip(likelihood.program(active, "observed").pairs, found[len(active) :]):
        if k == m and likelihood.roles[k] != "location" and likelihood.derivatives.stated[k]:
            weight = (weight + by_row((k,), "scoring")[1]) / 2
        curvature[:, active.index(k), active.index(m)] = curvature[:, active.index(m), active.index(k)] = weight
    return found[: len(active)], curvature
