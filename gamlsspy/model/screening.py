"""Ranking sets of candidate columns without fitting them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..design import Block, Dense, LinearPredictor
from ..fitting import Optimum
from ..likelihood import Likelihood
from ..linalg import eliminate


def screen(
    likelihood: Likelihood, fit: Optimum, k: int, rest: LinearPredictor, candidates: np.ndarray, sets: np.ndarray
) -> np.ndarray:
    """How well each set (a row of indices into `candidates`) joins `rest` in explaining parameter k.

    This is RS's weighted regression at `fit`. Larger is better, and differences approximate those in deviance.
    """
    _, score, weight = likelihood.by_row(fit.coefs, (k,), "scoring")
    weight = np.maximum(weight, 1e-6 * weight.mean())
    target = likelihood.eta(k, fit.coefs) - rest.offset + score / weight
    if rest.intercept:
        target, candidates = target - np.average(target, weights=weight), candidates - candidates.mean(axis=1)[:, None]
    columns, mixing = np.linalg.qr(candidates.T)

    predictors = list(likelihood.predictors)
    first = min(rest.randoms, default=len(rest.blocks))
    predictors[k] = replace(rest, blocks=[*rest.blocks[:first], Block(Dense.of(columns.T)), *rest.blocks[first:]])
    thetas = {(m, j + (m == k and j >= first)): theta for (m, j), theta in fit.thetas.items()}
    observations = likelihood.observations.weighted(weight * likelihood.observations.row_weights)
    point = Likelihood(likelihood.family, observations, predictors).regression(k, target)
    reduced = eliminate(point.hessian, point.layout.penalty(thetas).plus(1e-12 * point.hessian.diagonal()))
    assert reduced is not None
    own = np.zeros(point.layout.dense, dtype=bool)
    own[rest.fixed_width : rest.fixed_width + len(mixing)] = True
    matrix, vector = reduced.schur, reduced.reduce(point.gradient)
    carried = np.linalg.solve(matrix[~own][:, ~own], matrix[~own][:, own]).T
    matrix, vector = matrix[own][:, own] - carried @ matrix[~own][:, own], vector[own] - carried @ vector[~own]

    spans = np.linalg.qr(mixing[:, sets].transpose(1, 0, 2))[0]
    slopes = vector @ spans
    inverses = np.linalg.pinv(spans.transpose(0, 2, 1) @ matrix @ spans, rcond=1e-10, hermitian=True)
    return np.einsum("sa,sab,sb->s", slopes, inverses, slopes)
