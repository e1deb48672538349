"""The scores of the fixed coefficients row by row, and the sandwich covariance made from them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import sparse
from statsmodels.stats import sandwich_covariance

from .. import design
from ..design import Coded, Factored, Key, Thetas, gram
from ..design.factored import row_variances
from ..fitting.marginal import level_weights
from ..likelihood import Likelihood
from ..linalg.linear_map import check_dense
from ..model import CovarianceChoice, FittedModel, working_problem
from ..model.estimate import random_blocks, scores_by_row

#: How HAC weighs the products of scores at each lag.
KERNELS = {"bartlett": sandwich_covariance.weights_bartlett, "uniform": sandwich_covariance.weights_uniform}
#: The power of one minus its leverage by which each row's score is divided.
_LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}
#: A row that has a coefficient to itself has leverage 1 and a score of 0. This keeps their ratio from being noise.
_GREATEST_LEVERAGE = 0.99


def row_scores(
    likelihood: Likelihood,
    coefs: np.ndarray,
    loadings: np.ndarray | None = None,
    scores: Mapping[int, np.ndarray] | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Unweighted scores of the fixed coefficients on each block of rows, one row a data row.

    `loadings` says how each random effect follows those coefficients; its score is then carried over to them.
    `scores` are those in each free predictor, if they are not to be the likelihood's own.
    """
    layout = likelihood.layout
    scores = scores or dict(zip(likelihood.free, likelihood.by_row(coefs, likelihood.free)[1:]))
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
    for key, (_, group, own) in random_blocks(fitted).items():
        if key not in leave_out:
            places = layout.places([key])
            loadings[places] = group.loadings[: len(places), own]
    return loadings


def dispersion_scale(fitted: FittedModel) -> np.ndarray:
    """The factor by which each coefficient's standard error was scaled for dispersion."""
    widths = [predictor.width for predictor in fitted.predictors.values()]
    return np.sqrt(np.repeat([fitted.facts.dispersions[name] for name in fitted.predictors], widths))


@np.errstate(all="ignore")
def inverse_information(fitted: FittedModel) -> np.ndarray:
    """`model_covariance` without its scaling for dispersion, and under the weights as they are held."""
    scale, covariance = dispersion_scale(fitted), fitted.model_covariance
    return covariance if (scale == 1).all() else covariance / np.outer(scale, scale)


def _row_information(likelihood: Likelihood, coefs: np.ndarray, k: int) -> np.ndarray:
    """The information about parameter k's predictor in one observation of each row, times any sampling weight.

    Where the family states none, the mean squared score stands in, since one row's own is far too noisy.
    """
    observations, information = likelihood.observations, likelihood.by_row(coefs, (k,), "scoring")[2]
    if not likelihood.derivatives.stated[k]:
        information[:] = np.average(information, weights=observations.weights)
    return information * observations.row_weights if observations.sampling else information


def leverages(likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas) -> dict[int, np.ndarray]:
    """For each parameter, the hat values of its weighted regression on its ordinary and smooth columns.

    A row with a frequency weight gets that of one of its observations.
    """
    layout, frequencies, found = likelihood.layout, likelihood.observations.frequencies, {}
    penalty = layout.penalty(thetas).diagonal
    for k in likelihood.free:
        predictor, own = likelihood.predictors[k], layout.columns[k]
        found[k] = np.zeros(len(likelihood.observations))
        if predictor.fixed:
            (columns,) = predictor.fixed
            information = _row_information(likelihood, coefs, k)
            weights = information * (1 if frequencies is None else frequencies)
            if isinstance(columns, Factored):  # its penalised columns are the same in the pieces
                precision = columns.inverse.transposed_times(penalty[own])
                found[k] = information * row_variances(columns.pieces, weights, precision)
                continue
            inner = np.diag(penalty[own]) + gram(columns, weights)
            scale = np.sqrt(np.outer(inner.diagonal(), inner.diagonal())) + np.finfo(float).tiny
            inverse = np.linalg.pinv(inner / scale, hermitian=True) / scale
            for rows in likelihood.row_blocks:
                pair = columns.times(inverse, rows), columns.dense(rows)
                found[k][rows] = information[rows] * np.einsum("pn,pn->n", *pair)
    return found


def _score_factors(
    fitted: FittedModel, likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas, kind: str
) -> dict[int, np.ndarray]:
    """What restores each row's score to its size before the fit absorbed part of it.

    A level's effect absorbs a share that does not vanish as the levels multiply, so every kind allows for that.
    """
    absorbed: dict[int, np.ndarray] = {}
    outer = None if fitted.plugs_in_effects else level_weights(likelihood)
    for (k, j), (_, group, own) in random_blocks(fitted).items():
        levels, name = likelihood.predictors[k].randoms[j], likelihood.family.parameter_names[k]
        z = np.ones((1, len(levels.codes))) if levels.effects is None else levels.effects
        variances = np.einsum("an,nab,bn->n", z, group.conditional[:, own, own][levels.codes], z)
        shares = _row_information(likelihood, coefs, k) * variances / fitted.facts.dispersions[name]
        absorbed[k] = absorbed.get(k, 0.0) + (shares if outer is None else shares / outer)
    if absorbed and not fitted.plugs_in_effects:  # the other parameters see the same shrunken residuals
        absorbed = dict.fromkeys(likelihood.free, absorbed[min(absorbed)]) | absorbed
    factors = {k: (1 - np.minimum(share, _GREATEST_LEVERAGE)) ** -0.5 for k, share in absorbed.items()}
    for k, hat in leverages(likelihood, coefs, thetas).items() if kind in _LEVERAGE_POWERS else ():
        factors[k] = factors.get(k, 1.0) / (1 - np.minimum(hat, _GREATEST_LEVERAGE)) ** _LEVERAGE_POWERS[kind]
    return factors


def _score_products(likelihood: Likelihood, scores: Mapping[int, np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The weighted cross-products of `row_scores` in a model without random effects, from its stored columns."""
    total = likelihood.layout.zeros()
    for (k, m), rows in product(combinations_with_replacement(likelihood.free, 2), likelihood.batches):
        both = scores[k][rows] * scores[m][rows] * weights[rows]
        likelihood.add_curvature(total, likelihood.layout, k, m, rows, both)
    return total.head


def _cluster_totals(likelihood: Likelihood, k: int, clusters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each cluster's sum of parameter k's `row_scores`, likewise."""
    (columns,) = likelihood.predictors[k].fixed
    return design.product(Coded(clusters, clusters.max() + 1), columns, scores)


@np.errstate(all="ignore")
def sandwich(fitted: FittedModel, choice: CovarianceChoice) -> np.ndarray:
    """V (J + S) V, with J the variance of the scores and S the penalty, which stands for the smoothing bias.

    V is the inverse information. A random effect that lies within a cluster belongs to that cluster's score, and its
    penalty is not added again.
    """
    check_dense(*fitted.covariance.shape)
    likelihood, coefs, thetas = working_problem(fitted)
    layout, observations, clusters = likelihood.layout, likelihood.observations, choice.clusters
    randoms = {(k, j): levels for k in likelihood.free for j, levels in likelihood.predictors[k].randoms.items()}
    inside = [key for key, levels in randoms.items() if clusters is not None and levels.lies_within(clusters)]
    loadings, penalty = coefficient_loadings(fitted, likelihood, inside), layout.penalty(thetas)
    factors = {} if inside else _score_factors(fitted, likelihood, coefs, thetas, choice.kind)
    plain = scores_by_row(fitted, likelihood, coefs, thetas)
    scores = {k: score * factors.get(k, 1.0) for k, score in zip(likelihood.free, plain)}
    blocks, weights = row_scores(likelihood, coefs, loadings, scores), observations.row_weights
    powers = weights**2 if observations.sampling else weights

    pulled = loadings.copy()  # a level's prior enters the score with the level's weight
    if not fitted.plugs_in_effects and (outer := level_weights(likelihood)) is not None:
        for key, levels in randoms.items():
            own = np.zeros(levels.size)
            own[levels.codes] = outer
            pulled[layout.blocks[key][1]] *= np.resize(own, levels.width)[:, None]
    meat = pulled.T @ penalty.times(pulled.T).T if layout.factors else np.diag(penalty.diagonal)
    meat *= observations.weight_unit
    if clusters is not None and not layout.factors:
        totals = np.hstack([_cluster_totals(likelihood, k, clusters, weights * scores[k]) for k in likelihood.free])
        meat += totals.T @ totals
    elif clusters is not None:
        totals = np.zeros((clusters.max() + 1, layout.fixed))
        for rows, block in blocks:
            present, local = np.unique(clusters[rows], return_inverse=True)
            totals[present] += sparse.csc_array((weights[rows], local, np.arange(len(block) + 1))) @ block
        meat += totals.T @ totals
    elif choice.kind == "HAC":
        series, frequencies = np.concatenate([block for _, block in blocks]), observations.frequencies
        series = series * weights[:, None] if frequencies is None else np.repeat(series, frequencies, axis=0)
        kernel = KERNELS[choice.options.get("kernel", "bartlett")]
        meat += sandwich_covariance.S_hac_simple(series, choice.options.get("maxlags"), kernel)
    elif layout.factors:
        for rows, block in blocks:
            meat += block.T @ (block * powers[rows, None])
    else:
        meat += _score_products(likelihood, scores, powers)
    bread = inverse_information(fitted)
    return bread @ meat @ bread
