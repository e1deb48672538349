"""Judging candidate columns without fitting them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..design import Block, Dense, LinearPredictor
from ..fitting import Optimum
from ..likelihood import Likelihood
from ..linalg import eliminate
from ..priors import renumbered

#: A direction with under this share of the greatest information is one that the rest of the model already holds.
REDUNDANT = 1e-10


def least_squares(
    likelihood: Likelihood, fit: Optimum, k: int, rest: LinearPredictor, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A small design and target that stand for adding `candidates` to the `rest` of parameter k.

    This is RS's weighted regression at `fit`, with the rest profiled out. For coefficients b on the candidates, the
    deviance is about a constant plus the squared length of ``target - design @ b``.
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
    thetas = renumbered(fit.thetas, lambda m, j: (m, j + (m == k and j >= first)))
    observations = likelihood.observations.weighted(weight * likelihood.observations.row_weights)
    point = Likelihood(likelihood.family, observations, predictors).regression(k, target)
    reduced = eliminate(point.hessian, point.layout.penalty(thetas).plus(1e-12 * point.hessian.diagonal()))
    assert reduced is not None
    own = np.zeros(point.layout.dense, dtype=bool)
    own[rest.fixed_width : rest.fixed_width + len(mixing)] = True
    matrix, vector = reduced.schur, reduced.reduce(point.gradient)
    carried = np.linalg.solve(matrix[~own][:, ~own], matrix[~own][:, own]).T
    matrix, vector = matrix[own][:, own] - carried @ matrix[~own][:, own], vector[own] - carried @ vector[~own]

    values, vectors = np.linalg.eigh(matrix)
    kept = values > REDUNDANT * point.hessian.diagonal()[: len(own)][own].max()
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    return (vectors * roots).T @ mixing, vector @ vectors / roots
