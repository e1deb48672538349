"""The results' methods for random effects."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd

from ..prediction import new_levels, random_effects
from .base import ResultsBase


class RandomEffectMethods(ResultsBase):
    @property
    def marginal_deviance(self) -> float:
        """Minus twice the log-likelihood with the random effects integrated out, at its maximum.

        It is the unrestricted likelihood, also where the estimates are REML's. Without random effects it is
        `global_deviance`. After ``method="rs"`` it is taken at those estimates, and from a version 1 file it is NaN.
        """
        return self.fitted_model.marginal_deviance

    @property
    def marginal_df(self) -> float:
        """The degrees of freedom for `marginal_deviance`: the fixed terms', and one a variance or correlation."""
        return self.fitted_model.marginal_df

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row a random effect: ``parameter``, ``group``, ``term``, ``sd``, ``sd_lower`` and ``sd_upper``.

        The standard deviations are on the parameter's link scale, with 1 - `alpha` intervals. One that the formula
        sets with ``df=`` or ``lambda=`` has no interval.
        """
        return random_effects.variance_components(self.fitted_model, alpha)

    def cov_re(self, group: str | None = None, which: str | None = None) -> pd.DataFrame:
        """The covariance matrix of the effects of `group` in one parameter. A sole group need not be named."""
        return random_effects.cov_re(self.fitted_model, group, self._named(which))

    def ranef(self, group: str | None = None, which: str | None = None, *, se: bool = False) -> pd.DataFrame:
        """The most likely effects of `group` in one parameter, one row a level. With `se`, their standard errors."""
        return random_effects.ranef(self.fitted_model, group, self._named(which), se)

    def adapt(self, controls: Any) -> Self:
        """A copy of the fit that also knows the random-effect levels that are new in `controls`.

        Their effects, slopes included and in every parameter, are estimated from those rows and shrunk as the
        training levels' were. All else stays frozen, so the training rows are not needed. Use it for a new site's
        controls, or for a child's earlier visits, and then call `zscores` or `centiles` on later rows.
        """
        return type(self)(self.model, new_levels.adapt(self.fitted_model, controls))
