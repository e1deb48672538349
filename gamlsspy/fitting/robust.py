"""Covariances other than the inverse of the observed information."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .arrow import Covariance
from .driver import Fit
from .likelihood import Likelihood
from .quadratic import Quadratic
from .smoothing import Smoother


def dense_scores(
    likelihood: Likelihood, coefs: np.ndarray, coupling: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Unweighted scores of the dense coefficients, one row a data row. With `coupling`, net of the tail's."""
    layout = likelihood.layout
    scores = dict(zip(likelihood.free, likelihood.by_row(coefs, likelihood.free)[1:]))
    for rows in likelihood.blocks:
        block = np.zeros((len(likelihood.y[rows]), layout.dense))
        for k, where in layout.columns.items():
            block[:, where] = (likelihood.predictors[k].x[:, rows] * scores[k][rows]).T
        for (k, j), where in layout.groups.items():
            positions = where.start + likelihood.predictors[k].groups[j].codes[rows]
            if (k, j) not in layout.tail:
                block[np.arange(len(block)), positions] += scores[k][rows]
            elif coupling is not None:
                block -= coupling[positions - layout.dense] * scores[k][rows, None]
        yield rows, block


def sandwich(likelihood: Likelihood, fit: Fit, frequencies: bool, clusters: np.ndarray | None = None) -> Covariance:
    """V (J + S) V, with J the variance of the scores and S the penalty, which stands for the smoothing bias.

    A random effect that lies within a cluster belongs to that cluster's score, and its penalty is not added again.
    """
    layout, model_based = likelihood.layout, fit.covariance
    weights = np.ones(len(likelihood.y)) if likelihood.weights is None else likelihood.weights
    ridge = layout.ridge(fit.lambdas) * likelihood.weight_unit
    coupling = model_based.coupling
    if clusters is not None and layout.tail:
        k, j = layout.tail[0]
        if likelihood.predictors[k].groups[j].lies_within(clusters):
            coupling = np.zeros_like(coupling)

    meat = np.diag(ridge[: layout.dense]) + coupling.T @ (coupling * ridge[layout.dense :, None])
    totals = np.zeros((0 if clusters is None else clusters.max() + 1, layout.dense))
    for rows, block in dense_scores(likelihood, fit.coefs, coupling):
        if clusters is None:
            meat += block.T @ (block * weights[rows, None] ** (1 if frequencies else 2))
        else:
            present, local = np.unique(clusters[rows], return_inverse=True)
            totals[present] += sparse.csc_array((weights[rows], local, np.arange(len(block) + 1))) @ block
    meat += totals.T @ totals
    return Covariance(model_based.head @ meat @ model_based.head, model_based.coupling, model_based.within)


def one_parameter_at_a_time(likelihood: Likelihood, fit: Fit) -> Covariance:
    """The inverse of RS's weighted cross-products, which ignores the covariance between parameters."""
    point = likelihood.evaluate(fit.coefs, likelihood.free, "scoring")
    return Quadratic(likelihood, point, Smoother(likelihood, fit.lambdas)).covariance


def differenced_information(likelihood: Likelihood, coefs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Minus the second derivatives along the columns of `steps`, by two nested central differences."""
    count = steps.shape[1]
    information = np.empty((count, count))
    for i in range(count):
        for j in range(i + 1):
            both, apart = steps[:, i] + steps[:, j], steps[:, i] - steps[:, j]
            corners = [likelihood.deviance(coefs + move) for move in (both, apart, -apart, -both)]
            information[i, j] = information[j, i] = ((corners[0] - corners[1]) - (corners[2] - corners[3])) / 8
    return information
