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
        """Refit without each term in turn, on the same rows, and test it by `gamlsspy.lr_test`.

        A term stays while an interaction that contains it is in the model.

        Parameters
        ----------
        which : str
            The parameter whose terms are dropped, or ``"all"``.
        k : float, "aic" or "sbc"
            The GAIC's penalty for each degree of freedom.
        n_jobs : int, optional
            The number of joblib workers; -1 means one for each core. The answer does not depend on it.
        progress : bool
            Whether to show a progress bar.

        Returns
        -------
        DataFrame
            For each term, the degrees of freedom lost, the GAIC without it, and the test. The first row, ``<none>``, is
            this fit.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.drop1()["gaic"].round().tolist()
        [2710.0, 3231.0, 2718.0]
        """
        return stepwise.drop1(self.fitted_model, which, k, n_jobs=n_jobs, progress=progress)

    def generalised_r2(self, type: str = "cox-snell") -> float:
        """R's ``Rsq``: 1 - (L0 / L)^(2 / n), where L is the likelihood of the fit and L0 that of a null model.

        The null model has the same family and offsets, with constant parameters. Random effects are integrated out of
        L, unless the fit used ``method="rs"``.

        Parameters
        ----------
        type : {"cox-snell", "cragg-uhler"}
            The second divides by the greatest possible value, which suits discrete responses only.

        Returns
        -------
        float

        References
        ----------
        Nagelkerke, N. J. D. (1991). A note on a general definition of the coefficient of determination. Biometrika 78,
        691-692.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> round(fit.generalised_r2(), 2)
        0.9
        """
        return r_squared.generalised_r2(self.fitted_model, type)
