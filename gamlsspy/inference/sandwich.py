"""The scores of the fixed coefficients row by row, and the sandwich covariance made from them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse

from ..design import Coded, Key
from ..likelihood import Likelihood
from ..model import FittedModel, working_problem
from ..model.estimate import random_blocks


def row_scores(
    likelihood: Likelihood, coefs: np.ndarray, loadings: np.ndarray | None = None
) -> Iterator[tuple[slice, np.ndarray]]:
    """Unweighted scores of the fixed coefficients on each block of rows, one row a data row.

    `loadings` says how each random effect follows those coefficients; its score is then carried over to them.
    """
    layout = likelihood.layout
    scores = dict(zip(likelihood.free, likelihood.by_row(coefs, likelihood.free)[1:]))
    for rows in likelihood.row_blocks:
        block = np.zeros((rows.stop - rows.start, layout.fixed))
        for k, parts in layout.parts.items():
            for columns, where, factor in parts:
                if factor is None:
                    block[:, where] += (columns.dense(rows) * scores[k][rows]).T
                elif loadings is not None:
                    assert isinstance(columns, Coded)
                    block += loadings[where][columns.codes[rows]] * columns.scaled(scores[k][rows], rows)[:, None]
        yield rows, block


def coefficient_loadings(fitted: FittedModel, likelihood: Likelihood, leave_out: Collection[Key] = ()) -> np.ndarray:
    """How each of the fitter's coefficients follows the fixed ones: (all, fixed). Blocks in `leave_out` do not."""
    layout = likelihood.layout
    loadings = np.eye(layout.size, layout.fixed)
    for key, (term, group, own) in random_blocks(fitted).items():
        if key not in leave_out:
            own_levels = group.loadings[: len(term.levels), own]
            loadings[layout.blocks[key][1]] = own_levels.swapaxes(0, 1).reshape(-1, layout.fixed)
    return loadings


def inverse_information(fitted: FittedModel) -> np.ndarray:
    """The covariance of a fit that has the model-based one, without its scaling for dispersion."""
    widths = [predictor.width for predictor in fitted.predictors.values()]
    scale = np.sqrt(np.repeat([fitted.facts.dispersions[name] for name in fitted.predictors], widths))
    return fitted.covariance / np.outer(scale, scale)


def sandwich(fitted: FittedModel, clusters: np.ndarray | None = None) -> np.ndarray:
    """V (J + S) V, with J the variance of the scores and S the penalty, which stands for the smoothing bias.

    `fitted` has the model-based covariance V. A random effect that lies within a cluster belongs to that cluster's
    score, and its penalty is not added again.
    """
    likelihood, coefs, thetas = working_problem(fitted)
    layout, observations = likelihood.layout, likelihood.observations
    randoms = {(k, j): levels for k in likelihood.free for j, levels in likelihood.predictors[k].randoms.items()}
    inside = [key for key, levels in randoms.items() if clusters is not None and levels.lies_within(clusters)]
    loadings, penalty = coefficient_loadings(fitted, likelihood, inside), layout.penalty(thetas)
    meat = observations.weight_unit * loadings.T @ penalty.times(loadings.T).T
    weights = observations.row_weights
    totals = np.zeros((0 if clusters is None else clusters.max() + 1, layout.fixed))
    for rows, block in row_scores(likelihood, coefs, loadings):
        if clusters is None:
            meat += block.T @ (block * weights[rows, None] ** (2 if observations.sampling else 1))
        else:
            present, local = np.unique(clusters[rows], return_inverse=True)
            totals[present] += sparse.csc_array((weights[rows], local, np.arange(len(block) + 1))) @ block
    bread = inverse_information(fitted)
    return bread @ (meat + totals.T @ totals) @ bread
