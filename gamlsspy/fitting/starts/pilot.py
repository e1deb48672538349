"""Samples of the rows, on which the first steps of a large fit are cheap."""

from __future__ import annotations

import numpy as np

from ...families import Clipped, Truncated
from ...likelihood import Likelihood
from ..rs import rules

#: A pilot takes one row in this many, and at least 1,000, and 40 for each coefficient. Its error is then small enough
#: for two or three Newton steps to remove.
_SHARE = 25
#: Without tail probabilities, the fixed cost of one more fit is repaid from this many rows.
_MANY_ROWS = 50_000


def on_rows(likelihood: Likelihood, rows: np.ndarray) -> Likelihood:
    """The same model, with the same coefficients, on the rows at these positions."""
    predictors = [predictor.take(rows) for predictor in likelihood.predictors]
    return Likelihood(likelihood.family, likelihood.observations.take(rows), predictors)


def pilot_sample(likelihood: Likelihood) -> Likelihood | None:
    """A seeded sample, if it leaves out most of the rows of a model that needs Newton steps and has one maximum.

    It pays sooner with tail probabilities, which are dear, and of which the start values know nothing.
    """
    count, family = len(likelihood.observations), likelihood.family
    size = max(count // _SHARE, 1000, 40 * likelihood.layout.size)
    has_tails = likelihood.observations.censoring_inputs or isinstance(family, Truncated | Clipped)
    if not has_tails and (count < _MANY_ROWS or rules.runs_rs_to_the_end(likelihood)):
        return None
    if count < 8 * size or likelihood.smoothed or family.restarts:
        return None
    return on_rows(likelihood, np.sort(np.random.default_rng(0).integers(count, size=size)))
