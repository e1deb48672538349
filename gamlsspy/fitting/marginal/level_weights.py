"""Survey weights beside random effects: the multilevel pseudo-likelihood (Pfeffermann and others 1998).

A weight that all of a level's rows share says how many levels that one stands for, and not that its effects are better
known. So each weight is split as w_ij = W_j v_ij, and the fit maximises

    sum_j W_j log integral prod_i f(y_ij | b)^v_ij phi(b) db.

W_j = sum_i w_ij^2 / sum_i w_ij, so that the v_ij add up to the level's effective size: their first scaling. Crossed or
nested factors have no such split here, and their weights stay the rows'.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...likelihood import Likelihood


def level_weights(likelihood: Likelihood) -> np.ndarray | None:
    """Each row's W_j, in units of the weight that carries one observation; None if the levels have no weights."""
    observations, layout = likelihood.observations, likelihood.layout
    if not observations.survey or len(layout.factors) != 1:
        return None
    k, j = layout.factors[0][0]
    codes, weights = likelihood.predictors[k].randoms[j].codes, observations.row_weights / observations.weight_unit
    return np.bincount(codes, weights**2)[codes] / np.bincount(codes, weights)[codes]


def within_levels(likelihood: Likelihood) -> Likelihood:
    """The likelihood with the weights v_ij, and the W_j set apart for the integral; or as it is, if it has none."""
    if (outer := level_weights(likelihood)) is None:
        return likelihood
    observations = likelihood.observations
    inner = observations.row_weights / observations.weight_unit / outer
    split = replace(observations, weights=inner, level_weights=outer, survey=False)
    return Likelihood(likelihood.family, split, likelihood.predictors)
