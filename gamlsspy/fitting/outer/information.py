"""The expected information of one typical row, in any family."""

from __future__ import annotations

import numpy as np
from scipy import special

from ...design import LinearPredictor
from ...likelihood import Likelihood, Observations

#: Expectations over the response are taken at these normal scores, with these weights. That is exact for a normal one.
#: More would reach the far tails, where quantiles are slow.
_SCORES, _WEIGHTS = special.roots_hermitenorm(7)


def typical_etas(likelihood: Likelihood, etas: list[np.ndarray]) -> np.ndarray:
    """The weighted mean of each predictor."""
    weights = likelihood.observations.weights
    return np.array([np.average(eta, weights=weights) if np.ndim(eta) else eta for eta in etas])


def expected_information(likelihood: Likelihood, etas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a row with these predictors: w[k] = E s_k^2, where s are the scores; and its slope in each, [k, m].

    That slope is E (s_k^2 s_m + 2 s_k ds_k / dm). The row has the middle value of any row data, such as trials.
    """
    family, observations, every = likelihood.family, likelihood.observations, tuple(range(len(etas)))
    data = {name: np.full(len(_SCORES), np.sort(own)[len(own) // 2]) for name, own in observations.row_data.items()}
    values = {name: link.inverse(eta) for (name, link), eta in zip(family.links.items(), etas)}
    try:
        y = family.ppf(special.ndtr(_SCORES), **values, **data)
    except ValueError:  # the predictors are outside the family's range
        return np.full(len(etas), np.nan), np.full((len(etas), len(etas)), np.nan)
    row = Likelihood(family, Observations(y, data), [LinearPredictor(offset=float(eta)) for eta in etas])
    found = np.nan_to_num(row.by_row(np.zeros(0), every, "exact")[1:], posinf=0.0, neginf=0.0)
    scores, bends = found[: len(etas)], np.empty((len(etas), len(etas), len(y)))
    for (k, m), bend in zip(row.program(every, "exact").pairs, found[len(etas) :]):
        bends[k, m] = bends[m, k] = bend
    shares = _WEIGHTS / _WEIGHTS.sum()
    return scores**2 @ shares, (scores[:, None] * (scores[:, None] * scores - 2 * bends)) @ shares
