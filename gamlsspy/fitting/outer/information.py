"""The expected information of one typical row, in any family."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from ...autodiff import Program
from ...design import LinearPredictor
from ...likelihood import Likelihood, Observations, eta_bounds
from ...likelihood.derivatives import Derivatives, derive

#: Expectations over the response are taken at these normal scores, with these weights. That is exact for a normal one.
#: More would reach the far tails, where quantiles are slow.
_SCORES, _WEIGHTS = special.roots_hermitenorm(7)
_LEVELS, _SHARES = special.ndtr(_SCORES), _WEIGHTS / _WEIGHTS.sum()
#: A central difference over this share of a predictor, or of 1 if it has no units, is right to about ten digits.
_STEP = 1e-5


def typical_etas(likelihood: Likelihood, etas: list[np.ndarray]) -> np.ndarray:
    """The weighted mean of each predictor."""
    weights, total = likelihood.observations.weights, likelihood.observations.total_weight
    return np.array(
        [(eta.sum() if weights is None else eta @ weights) / total if np.ndim(eta) else eta for eta in etas]
    )


def _middle_data(likelihood: Likelihood) -> dict[str, Any]:
    """The middle value of any row data, such as trials."""
    return {name: np.sort(own)[len(own) // 2] for name, own in likelihood.observations.row_data.items()}


def expected_information(likelihood: Likelihood, etas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a row with these predictors: w[k] = E s_k^2, where s are the scores; and its slope in each, [k, m].

    That slope is E (s_k^2 s_m + 2 s_k ds_k / dm). Both are NaN outside the family's range. If `etas` has a row for each
    of several such rows, so have the answers.
    """
    family, count, rows = likelihood.family, etas.shape[-1], np.atleast_2d(etas)
    is_valid = np.all([(low < own) & (own < high) for own, (low, high) in zip(rows.T, eta_bounds(family))], axis=0)
    columns, data = np.repeat(rows[is_valid].T, len(_SCORES), axis=1), _middle_data(likelihood)
    values = {name: link.inverse(own) for (name, link), own in zip(family.links.items(), columns)}
    scores, bends = np.full((count, len(rows), len(_SCORES)), np.nan), np.zeros((count, count, len(rows), len(_SCORES)))
    with suppress(ValueError):
        y = family.ppf(np.tile(_LEVELS, is_valid.sum()), **values, **data)
        observations = Observations(y, {name: np.full(len(y), value) for name, value in data.items()})
        nodes = Likelihood(family, observations, [LinearPredictor(offset=own) for own in columns])
        every = tuple(range(count))
        found = np.nan_to_num(nodes.by_row(np.zeros(0), every, "exact")[1:], posinf=0.0, neginf=0.0)
        found = found.reshape(len(found), -1, len(_SCORES))
        scores[:, is_valid] = found[:count]
        for (k, m), bend in zip(nodes.program(every, "exact").pairs, found[count:]):
            bends[k, m, is_valid] = bends[m, k, is_valid] = bend
    information, slopes = scores**2 @ _SHARES, (scores[:, None] * (scores[:, None] * scores - 2 * bends)) @ _SHARES
    return information.T.reshape(etas.shape), np.moveaxis(slopes, 2, 0).reshape(*etas.shape, count)


def information_in(likelihood: Likelihood, etas: np.ndarray, k: int) -> tuple[float, np.ndarray]:
    """Parameter k's part of those for one row. A formula that the family states is both quicker and nearer."""
    if not derive(likelihood.family, ()).stated[k]:
        information, slopes = expected_information(likelihood, etas)
        return information[k], slopes[k]
    steps = _STEP * np.where(likelihood.pure | (etas == 0), 1.0, np.abs(etas))
    moves = np.diag(steps)
    columns = etas[:, None] + np.concatenate([-moves, moves, 0 * moves[:, :1]], axis=1)
    found = stated_information(likelihood, list(columns), k, _middle_data(likelihood)) + 0 * columns[0]
    return found[-1], (found[len(etas) : -1] - found[: len(etas)]) / (2 * steps)


def stated_information(likelihood: Likelihood, etas: list[Any], k: int, data: Mapping[str, Any]) -> Any:
    """The family's formula for the information in predictor k, on rows with these predictors and row `data`."""
    return _stated(derive(likelihood.family, ()), k).run([np.nan, *data.values(), *etas])[0]


@lru_cache(maxsize=256)
def _stated(derivatives: Derivatives, k: int) -> Program:
    """From the data and predictors to the information in one predictor."""
    return Program([derivatives.curvatures["scoring"][k, k]], [*derivatives.data.values(), *derivatives.etas])
