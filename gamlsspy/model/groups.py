"""Between the fitter's random blocks and a fitted model's groups of effects."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..design import Key, Layout, Thetas
from ..linalg import SelectedInverse, block_diagonal, compact
from ..priors import SHAPE, joined, split
from .effects import GroupEffects, LevelErrors, typical_level
from .linked_effects import LinkedEffects, cell_information
from .random_terms import RandomTerm
from .structure import Trial


def groups_of(trial: Trial, covariance: SelectedInverse, dispersions: list[float]) -> tuple[GroupEffects, ...]:
    """The random effects of each factor, with their errors given those of the fixed coefficients."""
    if not (layout := trial.likelihood.layout).factors:
        return ()
    optimum, names = trial.optimum, trial.likelihood.family.parameter_names
    errors = LevelErrors(covariance.head, compact(covariance.coupling), layout.fixed)
    moves = optimum.marginal.prior_slopes if optimum.marginal else {}
    groups, directions = [], max(map(len, moves.values()), default=0)
    for keys, conditional in zip(layout.factors, optimum.conditional):
        terms = [trial.random_term(key) for key in keys]
        places, ends = layout.places(keys), np.cumsum([0, *(len(term.names) for term in terms)]).tolist()
        loadings, count, is_last = errors.loadings(places), ends[-1], places[0, 0] >= layout.dense
        noise = variances = covariance.within if is_last else np.zeros((len(places), count, count))
        if len(layout.factors) > 1:
            fixed = covariance.head[: layout.fixed, : layout.fixed]
            variances = covariance.among(places) - np.einsum("qap,qbp->qab", np.dot(loadings, fixed), loadings)
        scale = np.sqrt(dispersions)[layout.owner[places[0]]]
        priors = prior_covariances(layout, keys, optimum.thetas, optimum.prior_scales)
        prior = block_diagonal(priors.values())
        slopes = [moves.get(key, np.zeros((directions, *own.shape))) for key, own in priors.items()]
        kernels = [kernel for key in keys if (kernel := layout.randoms[key].kernel)]
        fields: dict[str, Any] = {
            "terms": {(names[k], t.label): slice(a, b) for (k, _), t, a, b in zip(keys, terms, ends, ends[1:])},
            "prior": prior,
            "prior_slopes": np.array([block_diagonal(own) for own in zip(*slopes)]).reshape(-1, count, count),
            **typical_level(prior, variances * np.eye(count) if kernels else variances),
            "levels": terms[0].levels,
            "values": optimum.coefs[places],
            "noise": noise,
            "conditional": conditional * np.outer(scale, scale),
            "loadings": loadings,
            "common": partial(errors.common, places) if len(layout.factors) > 1 else np.zeros((*places.shape, 0)),
        }
        if kernels:
            shapes = tuple(optimum.thetas[*key, SHAPE] for key in keys)
            fields |= {"kinds": tuple(kernel.kind for kernel in kernels), "shapes": shapes}
            fields |= {"shape_slopes": tuple(moves[*key, SHAPE] for key in keys)}
            fields |= {"series": kernels[0].series, "places": kernels[0].places}
            fields["information"] = cell_information(kernels, shapes, prior, conditional if is_last else None)
            for kernel in kernels:
                kernel.forget()
        groups.append((LinkedEffects if kernels else GroupEffects)(**fields))
        vars(groups[-1])["variances"] = variances  # so that they do not ask for `common`
    return tuple(groups)


def prior_covariances(
    layout: Layout, keys: list[Key], thetas: Thetas, scales: Mapping[Key, float]
) -> dict[Key, np.ndarray]:
    """The covariance of each of a factor's terms, or of its tied terms under the key of the first.

    It is infinite for effects that are not penalised.
    """
    ties = sorted((tie for tie in layout.ties if tie[0] in keys), key=lambda tie: keys.index(tie[0]))
    precisions = {tie[0]: joined(thetas, tie) for tie in ties}
    return {
        key: scales.get(key, 1.0) * np.linalg.inv(theta) if theta.any() else np.full(theta.shape, np.inf)
        for key, theta in precisions.items()
    }


def dependence_thetas(
    layout: Layout, blocks: Mapping[Key, tuple[RandomTerm, GroupEffects, slice]], unit: float = 1.0
) -> Thetas:
    """The thetas that only the groups keep: those of tied terms, times the `unit` of the weights, and the shapes."""
    found: Thetas = {}
    for keys in layout.ties:
        _, group, first = blocks[keys[0]]
        if isinstance(group, LinkedEffects):
            found[*keys[0], SHAPE] = group.shapes[first.start]
        elif keys[1:]:
            own = slice(first.start, blocks[keys[-1]][2].stop)
            found |= split(unit * np.linalg.inv(group.prior[own, own]), {k: layout.randoms[k].effects for k in keys})
    return found
