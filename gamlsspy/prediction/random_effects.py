"""The random effects as users read them: their variances, their covariances, and their estimates by level."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import block_diag

from ..model import FittedModel, GroupEffects, LinkedEffects, RandomTerm
from ..model.random_curves import distinct_variances
from ..model.random_terms import group_name

#: A variance under this share of a level's sampling variance is the fitter's floor, ten times over, and shows as 0.
_ZERO = 1e-5
#: In place of a parameter, this asks for a factor's effects in all of them.
ALL = "all"


class Effects(NamedTuple):
    """The effects of one factor in one parameter: their `names`, and the matrix that picks them from the group's."""

    parameter: str
    label: str
    group: GroupEffects
    names: list[str]
    mapping: np.ndarray
    terms: list[RandomTerm]

    def labels(self, fitted: FittedModel) -> pd.Index:
        """The levels; or the cells of effects in time or space, by level and by each coordinate."""
        group, levels = self.group, pd.Index(self.group.levels, name=self.label)
        if not isinstance(group, LinkedEffects):
            return levels
        name, label = group.key
        places = fitted.predictors[name].design.place_labels(label, group.places)
        return pd.MultiIndex.from_arrays([levels[group.series], *places.values()], names=[self.label, *places])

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
    return Effects(name, terms[0].group, group, names, block_diag(*(term.basis for term in terms)) @ picked, terms)


def every_effect(fitted: FittedModel) -> Iterator[Effects]:
    for name in fitted.predictors:
        found: dict[tuple[str, Any], list[RandomTerm]] = {}
        for _, term, group, _ in fitted.random_terms(name):
            found.setdefault((term.group, group.key), []).append(term)
        yield from (effects_of(fitted, name, terms) for terms in found.values())


def across_parameters(parts: list[Effects]) -> Effects:
    """One factor's effects in several parameters, with names such as ``sigma.Intercept``."""
    names = [f"{own.parameter}.{name}" for own in parts for name in own.names]
    mapping, terms = np.concatenate([own.mapping for own in parts]), [term for own in parts for term in own.terms]
    return Effects(ALL, parts[0].label, parts[0].group, names, mapping, terms)


def _named(fitted: FittedModel, group: str | None, which: str) -> Effects:
    """Effects in time or space go by their group only if it has no others, and always by their own name."""
    if which == ALL:
        parts = ([own for own in every_effect(fitted) if own.group is other] for other in fitted.groups)
        found = list(map(across_parameters, parts))
    else:
        fitted.predictor(which)
        found = [own for own in every_effect(fitted) if own.parameter == which]
    linked = [own for own in found if isinstance(own.group, LinkedEffects)]
    known = {own.label.replace(" ", ""): own for own in found if not isinstance(own.group, LinkedEffects)}
    for own in linked:
        known.setdefault(own.label.replace(" ", ""), own)
    only = next(iter(known.values())) if len(known) == 1 else None
    known |= {term.names[0].replace(" ", ""): own for own in linked for term in own.terms}
    if group is None and only:
        return only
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
        estimated = [term.precision.is_estimated for term in own.terms for _ in term.names]
        with np.errstate(all="ignore"):
            spread = (own.variance_of(own.group.prior_slopes) ** 2).sum(axis=0)
            df = np.fmax(np.fmin(2 * (variance + noise) ** 2 / spread, own.group.effective_levels - 1), 1.0)
            ends = [(variance + noise) * df / special.chdtri(df, p) - noise for p in (alpha / 2, 1 - alpha / 2)]
            # A shape can be so ill determined that its levels show no information to measure the variance against.
            sds = np.where(np.array(estimated) & (noise > 0), np.sqrt(np.maximum(ends, 0.0)), np.nan)
        shown = [is_first for term in own.terms for is_first in distinct_variances(term)]
        rows += compress([(own.parameter, own.label, *row) for row in zip(own.names, np.sqrt(variance), *sds)], shown)
    return pd.DataFrame(rows, columns=["parameter", "group", "term", "sd", "sd_lower", "sd_upper"])


def cov_re(fitted: FittedModel, group: str | None, which: str) -> pd.DataFrame:
    """The covariance matrix of one factor's effects in one parameter, or in all."""
    own = _named(fitted, group, which)
    return pd.DataFrame(own.covariance, own.names, own.names)


def ranef(fitted: FittedModel, group: str | None, which: str, se: bool = False) -> pd.DataFrame:
    """The most likely effects of each level, or their standard errors."""
    own = _named(fitted, group, which)
    if own.group.left_out and not own.group.levels:
        raise ValueError("The levels were left out when this model was saved. To keep them, save with levels=True.")
    values = own.standard_errors(fitted.covariance) if se else own.group.values @ own.mapping.T
    return pd.DataFrame(values, own.labels(fitted), own.names)
