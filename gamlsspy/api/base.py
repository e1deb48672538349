"""What every part of the results class shares: the fitted model behind it, and the plain facts of the fit."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults

from ..model import FittedModel
from ..model.specification import main_parameter
from .keywords import Explained


class ResultsBase(Explained, LikelihoodModelResults):
    """statsmodels' attributes, read from an immutable `fitted_model`."""

    steps: pd.DataFrame | None = None

    def __init__(self, model: Any, fitted_model: FittedModel) -> None:
        self.model, self.fitted_model, facts = model, fitted_model, fitted_model.facts
        self.k_constant, self.scale = model.k_constant, 1.0
        self.family, self.cov_type = fitted_model.family, fitted_model.covariance_choice.kind
        self.global_deviance, self.nobs, self.df_fit = facts.global_deviance, fitted_model.nobs, facts.df_fit
        self.df_resid, self.df_model = fitted_model.df_resid, facts.df_fit - model.k_constant
        self.df_resid_inference = fitted_model.df_inference
        self.converged, self.deviance_path, self.warnings = (
            facts.converged,
            list(facts.deviance_path),
            fitted_model.warnings,
        )
        self.n_cycles, self.n_newton, self.n_dropped = facts.n_cycles, facts.n_newton, fitted_model.data_facts.n_dropped

    @cached_property
    def params(self) -> pd.Series:
        """The coefficients of the ordinary terms, and the unpenalised ones of the smooth terms."""
        return self.fitted_model.params

    def __repr__(self) -> str:
        about = f"global deviance {self.global_deviance:.7g}" if self.nobs else "as published"
        return f"<GAMLSSResults {self.family.name}: {self.model.formula}, {about}>"

    def initialize(self, model: Any, params: Any, **options: Any) -> None:
        """Not offered, since a fit's estimates cannot be replaced."""
        raise NotImplementedError("A fit's params cannot be replaced; make a model with gamlsspy.from_coefficients.")

    def _named(self, which: str | None) -> str:
        """`which`, or by default mu, or the first parameter of a family that has no mu."""
        return main_parameter(self.family) if which is None else which

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use Student's t, as by default, or the normal."""
        return self.fitted_model.use_t

    @use_t.setter
    def use_t(self, value: bool) -> None:
        self.fitted_model = replace(self.fitted_model, use_t=bool(value))

    @property
    def llf(self) -> float:
        """The log-likelihood, with any random effects integrated out, unless ``method="rs"`` plugged them in."""
        return -self.gaic(0) / 2

    @property
    def df_by_parameter(self) -> dict[str, float]:
        """Each estimated parameter's share of `df_fit`."""
        return dict(self.fitted_model.df_by_parameter)

    def gaic(self, k: float = 2) -> float:
        """The generalised Akaike criterion: the deviance plus `k` for each degree of freedom.

        With random effects it is that of the marginal likelihood, as in lme4 and in `gamlsspy.compare`, and each
        variance counts once. ``method="rs"`` keeps R's, from `global_deviance` and `df_fit`.

        Parameters
        ----------
        k : float
            The penalty. 2 gives `aic`, and the log of the number of observations gives `sbc`.

        Returns
        -------
        float
            Lower is better, among fits to the same observations.

        References
        ----------
        Akaike, H. (1974). A new look at the statistical model identification. IEEE Transactions on Automatic Control
        19, 716-723.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> round(fit.gaic(3), 1)
        2714.0
        """
        return self.fitted_model.gaic(k)

    @property
    def aic(self) -> float:
        """Akaike's criterion, ``gaic(2)``."""
        return self.gaic(2)

    @property
    def sbc(self) -> float:
        """Schwarz's criterion, ``gaic(log(nobs))``."""
        return self.gaic(float(np.log(self.nobs or np.nan)))

    bic = sbc
