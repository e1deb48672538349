"""How far a log-likelihood is from a parabola, in a few numbers that outlive the training rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from ..design import LinearPredictor
from ..families import Family
from ..likelihood import Likelihood, Observations
from ..linalg import symmetric_root

#: The rows used, evenly spaced. With more rows than this there is little asymmetry left to measure.
_ROWS = 1000
#: Differences span this many standard errors; many more across a cusp, where the scores are rough.
_STEP, _CUSP_STEP = 0.2, 2.0
#: And at most this much of a predictor that has no units, whose standard error is huge near a limit.
_LONGEST = 0.2


@dataclass(frozen=True)
class Asymmetry:
    """The log-likelihood's third derivatives, as a constant is added to each of the k estimated predictors.

    Write those constants as `root` times e, so that the log-likelihood is -e'e / 2 to second order. It stays so to
    third order along the bent path e + `cubic`[e, e] / 6.

    Attributes
    ----------
    root : ndarray
        (k, k): the `symmetric_root` of the constants' covariance.
    cubic : ndarray
        (k, k, k): the third derivatives in e.
    """

    root: np.ndarray
    cubic: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, family: Family, observations: Observations, etas: Mapping[str, Any], names: list[str]
    ) -> Asymmetry | None:
        """At these predictors of all parameters, for those in `names`. None if the likelihood has no peak there."""
        rows = np.unique(np.linspace(0, len(observations) - 1, _ROWS).astype(int))
        centre = np.array([np.broadcast_to(etas[name], len(observations))[rows] for name in family.parameter_names])
        active, count = tuple(map(family.parameter_names.index, names)), len(names)
        weights = observations.row_weights[rows] * observations.nobs / observations.row_weights[rows].sum()

        def likelihood(shifts: np.ndarray) -> Likelihood:
            moved = np.repeat(centre[:, None], len(shifts), axis=1)
            moved[list(active)] += shifts.T[:, :, None]
            repeated = observations.take(np.tile(rows, len(shifts)))
            return Likelihood(family, repeated, [LinearPredictor(offset=eta.ravel()) for eta in moved])

        at_peak = likelihood(np.zeros((1, count)))
        scores = at_peak.by_row(np.zeros(0), active)[1:]
        steps = (_CUSP_STEP if at_peak.derivatives.has_cusp else _STEP) / np.sqrt(scores**2 @ weights)
        steps = np.where([is_pure(family, name) for name in names], np.minimum(steps, _LONGEST), steps)
        if not np.isfinite(steps).all():
            return None
        # Along each axis and each sum of two, the score's odd part gives second derivatives and its even part third.
        i, j = np.array(list(combinations_with_replacement(range(count), 2))).T
        directions = (np.eye(count)[i] + np.eye(count)[j]) / np.where(i == j, 2, 1)[:, None]
        found = likelihood(np.concatenate([directions, -directions]) * steps).by_row(np.zeros(0), active)
        up, down = (found[1:].reshape(count, 2, len(i), len(rows)) @ weights).transpose(1, 2, 0) * steps
        information, even = (down - up)[i == j] / 2, up + down - 2 * steps * (scores @ weights)
        cubic = np.empty((count,) * 3)
        cubic[i, j] = cubic[j, i] = np.where((i == j)[:, None], even, (even - even[i == j][i] - even[i == j][j]) / 2)
        information = (information + information.T) / 2
        if not (np.isfinite(found).all() and np.linalg.eigvalsh(information)[0] > 0):
            return None
        root = symmetric_root(np.linalg.inv(information))
        return cls(steps[:, None] * root, np.einsum("abc,ai,bj,ck->ijk", cubic, root, root, root))


def is_pure(family: Family, name: str) -> bool:
    """Whether a parameter's predictor is a pure number, free of the response's units."""
    role = family.parameters[family.parameter_names.index(name)].role
    return family.links[name].unitless or role not in ("location", "scale")
