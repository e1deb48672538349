"""The results' methods for random effects."""

from __future__ import annotations

from typing import Any, Self

from ..prediction import new_levels
from .base import ResultsBase


class RandomEffectMethods(ResultsBase):
    def adapt(self, controls: Any) -> Self:
        """A copy of the fit that also knows the random-effect levels that are new in `controls`.

        Their effects, in every parameter, are estimated from those rows and shrunk as the training levels' were.
        All else stays frozen, so the training rows are not needed. Then score the site's subjects with `zscores`.
        """
        return type(self)(self.model, new_levels.adapt(self.fitted_model, controls))
