"""The results' methods that fit other models."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..selection import r_squared, stepwise
from .base import ResultsBase


class RefitMethods(ResultsBase):
    def drop1(
        self, which: str = "all", k: Any = 2, *, n_jobs: int | None = None, progress: bool = False
    ) -> pd.DataFrame:
        """Refit without each term in turn, on the same rows: the df lost, the GAIC, and a likelihood-ratio test.

        A term stays while an interaction that contains it is in the model. The first row, ``<none>``, is this fit.
        The tests are those of `gamlsspy.lr_test`.
        """
        return stepwise.drop1(self.fitted_model, which, k, n_jobs=n_jobs, progress=progress)

    def generalised_r2(self, type: str = "cox-snell") -> float:
        """R's ``Rsq``: 1 - (L0 / L)^(2 / n), against the same family with constant parameters and the offsets.

        ``type="cragg-uhler"`` divides by its greatest possible value, which suits discrete responses only.
        Random effects are integrated out of L, unless the fit used ``method="rs"``.
        """
        return r_squared.generalised_r2(self.fitted_model, type)
