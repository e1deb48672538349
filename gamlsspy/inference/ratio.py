"""Likelihood-ratio tests."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..model import FittedModel


class LikelihoodRatio(NamedTuple):
    """In the order of statsmodels' ``compare_lr_test``."""

    statistic: float
    pvalue: float
    df: float

    def __str__(self) -> str:
        return f"Likelihood-ratio test: {self.statistic:.5g} on {self.df:.4g} df, p = {self.pvalue:.4g}"


def require_comparable(first: FittedModel, second: FittedModel) -> None:
    """Likelihoods compare only on the same observations, and only probabilities with probabilities."""
    (labelled, ordered, whole), (other_labelled, other_ordered, other_whole) = first.fingerprint, second.fingerprint
    if labelled != other_labelled and not (ordered == other_ordered and (whole or other_whole)):
        raise ValueError(
            f"The fits are to different rows, responses or weights ({first.response.label} on {first.nobs:,} "
            f"observations, {second.response.label} on {second.nobs:,}), so their likelihoods do not compare. "
            "Drop incomplete rows first, and fit both to the same frame."
        )
    if first.data_facts.n_atoms != second.data_facts.n_atoms:
        raise ValueError(
            f"{first.family.name} and {second.family.name} do not compare on this response: "
            "one gives a probability where the other gives a density."
        )


def chi_square_p(statistic: Any, df: Any) -> Any:
    """Smooth terms can differ by a sliver of a degree of freedom, which would make any gain significant: count 1."""
    return special.chdtrc(np.maximum(df, 1), np.maximum(statistic, 0))


def lr_test(small: FittedModel, large: FittedModel) -> LikelihoodRatio:
    """The likelihood-ratio test of a model against a larger one that contains it, on the same observations."""
    require_comparable(small, large)
    df, statistic = large.facts.df_fit - small.facts.df_fit, small.facts.global_deviance - large.facts.global_deviance
    if df <= 0:
        raise ValueError(
            f"lr_test(small, large) needs the second fit to have more degrees of freedom, "
            f"but they have {small.facts.df_fit:g} and {large.facts.df_fit:g}."
        )
    return LikelihoodRatio(statistic, float(chi_square_p(statistic, df)), df)
