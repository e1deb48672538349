"""The correlations among random effects, and the parameters of those in time and space, with intervals."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import qmc

from ..model import FittedModel, LinkedEffects
from ..priors import KERNELS, Stationary
from .random_effects import Effects, across_parameters, every_effect

#: An interval's ends are quantiles of 2 to this power evenly spread draws, which places them to about 0.001.
_LOG_DRAWS = 13


@np.errstate(all="ignore")
def cor_re(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """See `GAMLSSResults.cor_re`."""
    fitted.critical(alpha)
    rows: list[tuple[Any, ...]] = []
    for group in fitted.groups:
        own = across_parameters([own for own in every_effect(fitted) if own.group is group])
        rows += _shapes(own, group, alpha) if isinstance(group, LinkedEffects) else _correlations(own, alpha)
    return pd.DataFrame(rows, columns=["group", "term", "other", "quantity", "estimate", "conf_low", "conf_high"])


def _shapes(own: Effects, group: LinkedEffects, alpha: float) -> Iterator[tuple[Any, ...]]:
    """Wald's intervals, for atanh(rho) and for the logs of the rest."""
    for name, variance, effect in zip(own.names, own.covariance.diagonal(), own.mapping.argmax(axis=1)):
        errors = np.linalg.norm(group.shape_slopes[effect], axis=0)
        for quantity, value, error in zip(KERNELS[group.kinds[effect]], group.shapes[effect], errors):
            reach = -special.ndtri(alpha / 2) * error if error > 0 else np.nan
            values = (np.tanh if quantity == "rho" else np.exp)(value + np.array([0.0, -reach, reach]))
            yield own.label, name, "", quantity, *(values if variance > 0 else np.nan * values)


def _pairs(own: Effects) -> Iterator[tuple[int, int, int]]:
    """Each pair of effects with a correlation of its own, and how many pairs have the same."""
    owners = [(i, term) for i, term in enumerate(own.terms) for _ in term.names]
    for (a, (i, term)), (b, (j, other)) in combinations(enumerate(owners), 2):
        if i == j and isinstance(structure := term.structure, Stationary):
            count = structure.effects
            if owners.index((i, term)) == a and (b == a + 1 or not structure.is_exchangeable):
                yield a, b, count * (count - 1) // 2 if structure.is_exchangeable else count - (b - a)
        elif not term.precision.structure.is_diagonal if i == j else term.tie and term.tie == other.tie:
            yield a, b, 1


def _correlations(own: Effects, alpha: float) -> Iterator[tuple[Any, ...]]:
    """As for a variance, two effects' covariance G plus the sampling covariance N of a level's is about Wishart's.

    Its df are those for which Fisher's z has the right variance. The interval is that of the correlation in the
    inverse Wishart matrices, less N: a generalised pivot (Weerahandi 1993), which reaches 1 when it should.
    """
    for a, b, sharing in _pairs(own):
        mapping, covariance = own.mapping[[a, b]], own.covariance[np.ix_([a, b], [a, b])]
        noise, slopes = (mapping @ matrix @ mapping.T for matrix in (own.group.typical_noise, own.group.prior_slopes))
        total, ends = covariance + noise, np.full(2, np.nan)
        if len(slopes) and np.isfinite(total).all() and np.linalg.eigvalsh(total)[0] > 0:
            r, relative = _correlation(total), slopes / np.sqrt(np.outer(total.diagonal(), total.diagonal()))
            moves = (relative[:, 0, 1] - r * (relative[:, 0, 0] + relative[:, 1, 1]) / 2) / (1 - r * r)
            df = max(min(1 / (moves @ moves), sharing * (own.group.effective_levels - 1)), 2.0)
            ends = np.quantile(_correlation(_inverse_wishart(total, df) - noise), [alpha / 2, 1 - alpha / 2])
        estimate = _correlation(covariance) if covariance.diagonal().all() else np.nan
        low, high = (np.minimum(ends[0], estimate), np.maximum(ends[1], estimate))
        yield own.label, own.names[a], own.names[b], "correlation", float(estimate), low, high


def _correlation(matrices: np.ndarray) -> np.ndarray:
    """That of 2 by 2 matrices; -1 or 1 for one that is no covariance."""
    first, second = (np.maximum(matrices[..., i, i], 0.0) for i in (0, 1))
    return np.clip(matrices[..., 0, 1] / np.sqrt(first * second), -1, 1)


def _inverse_wishart(estimate: np.ndarray, df: float) -> np.ndarray:
    """The 2 by 2 covariances that could have given an estimate on so many df, by Bartlett's decomposition."""
    p = qmc.Sobol(3, scramble=False).random_base2(_LOG_DRAWS).T + 0.5 ** (_LOG_DRAWS + 1)
    first, second, z = np.sqrt(special.chdtri(df, p[0])), np.sqrt(special.chdtri(df - 1, p[1])), special.ndtri(p[2])
    roots = np.linalg.cholesky(df * estimate) @ np.transpose([[1 / first, 0 * z], [-z / (first * second), 1 / second]])
    return roots @ roots.swapaxes(1, 2)
