"""The deviance and degrees of freedom by which fits are compared."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..model import FittedModel
from ..model.rows import effective_size
from .design_effects import design_effects, is_design_based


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


def is_marginal(fitted: FittedModel) -> bool:
    """Whether a fit has random effects, and maximised the likelihood with them integrated out."""
    return bool(fitted.marginal and fitted.marginal.method)


@dataclass(frozen=True)
class Basis:
    """Which likelihood some fits are compared by.

    Attributes
    ----------
    random : {"", "marginal", "conditional"}
        Empty if none has random effects. They are integrated out, unless every such fit used R's estimator,
        or was given the df or lambda of all its random terms.
    design : bool
        Whether the figures allow for sampling weights.
    """

    random: str = ""
    design: bool = False

    @classmethod
    def of(cls, fits: Iterable[FittedModel]) -> Basis:
        fits = list(fits)
        random = "marginal" if any(map(is_marginal, fits)) else "conditional" if any(f.groups for f in fits) else ""
        return cls(random, any(map(is_design_based, fits)))

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.random, "design-adjusted" * self.design])) or "ordinary"

    def lacks(self, fitted: FittedModel) -> bool:
        """Whether a fit must be made again, by the default estimator, to be compared on this basis."""
        return self.random == "marginal" and bool(fitted.groups) and fitted.facts.control.method == "rs"

    def unadjusted(self, fitted: FittedModel) -> tuple[float, float]:
        """A fit's deviance and degrees of freedom, before any allowance for sampling weights."""
        if self.random == "marginal":
            return fitted.marginal_deviance, fitted.marginal_df
        return fitted.facts.global_deviance, fitted.facts.df_fit

    def figures(self, fitted: FittedModel) -> tuple[float, float]:
        """The deviance and degrees of freedom for a GAIC.

        They count the choice of the smoothing. With sampling weights each coefficient counts as its design effect
        (Lumley and Scott 2015), and both figures are on the scale of the effective sample size.
        """
        deviance, df = self.unadjusted(fitted)
        df += fitted.facts.smoothing_df
        if not self.design:
            return deviance, df
        observations = fitted.training.observations
        unit = observations.total_weight / self.nobs(fitted)
        excess = float((design_effects(fitted, np.eye(len(fitted.coefs))) - 1).sum())
        return deviance / unit, (df + excess) * observations.weight_unit / unit

    def nobs(self, fitted: FittedModel) -> float:
        """The sample size for Schwarz's criterion."""
        return effective_size(fitted.training.observations.row_weights) if self.design else fitted.nobs
