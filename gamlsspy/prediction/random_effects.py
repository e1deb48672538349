"""The random effects as users read them: their variances, their covariances, and their estimates by level."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag

from ..model import FittedModel, GroupEffects, RandomTerm
from ..model.random_curves import distinct_variances
from ..model.random_terms import group_name

#: A variance under this share of a level's sampling variance is the fitter's floor, ten times over, and shows as 0.
_ZERO = 1e-5


class Effects(NamedTuple):
    """The effects of one factor in one parameter: their `names`, and the matrix that picks them from the group's."""

    parameter: str
    label: str
    group: GroupEffects
    names: list[str]
    mapping: np.ndarray

    @property
    def covariance(self) -> np.ndarray:
        if np.isinf(self.group.prior).any():
            return np.diag(self.group.prior.diagonal()[self.mapping.argmax(axis=1)])
        covariance = self.mapping @ self.group.prior @ self.mapping.T
        present = covariance.diagonal() > _ZERO * self.variance_of(self.group.typical_noise)
        return covariance * np.outer(present, present)

    def variance_of(self, matrix: np.ndarray) -> np.ndarray:
        """The diagonal for these effects of a matrix, or of a stack of them, that is given for the group's."""
        return ((self.mapping @ matrix) * self.mapping).sum(axis=-1)

    def standard_errors(self, covariance: np.ndarray) -> np.ndarray:
        """(levels, effects), given the covariance of the fixed coefficients."""
        loadings = self.mapping @ self.group.loadings
        return np.sqrt(
            np.abs(self.variance_of(self.group.variances) + ((loadings @ covariance) * loadings).sum(axis=2))
        )


def effects_of(fitted: FittedModel, name: str, terms: list[RandomTerm]) -> Effects:
    """Those of some terms that share a parameter and a factor."""
    own = [(group, where) for _, term, group, where in fitted.random_terms(name) if any(term is t for t in terms)]
    group = own[0][0]
    picked = np.concatenate([np.eye(len(group.prior))[where] for _, where in own])
    names = [effect for term in terms for effect in term.names]
    return Effects(name, terms[0].group, group, names, block_diag(*(term.basis for term in terms)) @ picked)


def every_effect(fitted: FittedModel) -> Iterator[Effects]:
    for name, predictor in fitted.predictors.items():
        for group in dict.fromkeys(term.group for term in predictor.randoms):
            yield effects_of(fitted, name, [term for term in predictor.randoms if term.group == group])


def _named(fitted: FittedModel, group: str | None, which: str) -> Effects:
    fitted.predictor(which)
    known = {own.label.replace(" ", ""): own for own in every_effect(fitted) if own.parameter == which}
    if group is None and len(known) == 1:
        return next(iter(known.values()))
    wanted = group_name(str(group)).replace(" ", "")
    for label, own in known.items():
        if sorted(label.split(":")) == sorted(wanted.split(":")):
            return own
    raise ValueError(f"{which} has no random effects for {group!r}; its groups are {', '.join(known) or 'none'}.")


def variance_components(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """Each effect's standard deviation, with an interval.

    A variance plus the sampling variance of a level's effect is about a multiple of chi-square, as in a balanced
    analysis of variance. The interval for that sum, less the sampling variance, reaches zero when it should.
    """
    fitted.critical(alpha)
    rows: list[tuple[Any, ...]] = []
    for own in every_effect(fitted):
        variance, noise = own.covariance.diagonal(), own.variance_of(own.group.typical_noise)
        terms = [term for term in fitted.predictors[own.parameter].randoms if term.group == own.label]
        estimated = [term.precision.is_estimated for term in terms for _ in term.names]
        with np.errstate(all="ignore"):
            spread = (own.variance_of(own.group.prior_slopes) ** 2).sum(axis=0)
            df = np.fmax(np.fmin(2 * (variance + noise) ** 2 / spread, own.group.effective_levels - 1), 1.0)
            ends = [(variance + noise) * df / special.chdtri(df, p) - noise for p in (alpha / 2, 1 - alpha / 2)]
            # A shape can be so ill determined that its levels show no information to measure the variance against.
            sds = np.where(np.array(estimated) & (noise > 0), np.sqrt(np.maximum(ends, 0.0)), np.nan)
        shown = [is_first for term in terms for is_first in distinct_variances(term)]
        rows += compress([(own.parameter, own.label, *row) for row in zip(own.names, np.sqrt(variance), *sds)], shown)
    return pd.DataFrame(rows, columns=["parameter", "group", "term", "sd", "sd_lower", "sd_upper"])


def cov_re(fitted: FittedModel, group: str | None, which: str) -> pd.DataFrame:
    """The covariance matrix of one factor's effects in one parameter."""
    own = _named(fitted, group, which)
    return pd.DataFrame(own.covariance, own.names, own.names)


def ranef(fitted: FittedModel, group: str | None, which: str, se: bool = False) -> pd.DataFrame:
    """The most likely effects of each level, or their standard errors."""
    own = _named(fitted, group, which)
    if own.group.left_out and not own.group.levels:
        raise ValueError("The levels were left out when this model was saved. To keep them, save with levels=True.")
    values = own.standard_errors(fitted.covariance) if se else own.group.values @ own.mapping.T
    return pd.DataFrame(values, pd.Index(own.group.levels, name=own.label), own.names)
