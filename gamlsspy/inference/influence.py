"""How far each row moves the fit, and the residuals that are measured from the mean."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from ..linalg import LinearMap
from ..model import FittedModel, working_problem
from ..model.correlation import require_independence
from ..model.estimate import scores_by_row
from ..model.specification import main_parameter
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value, spread_of
from ..prediction.interpolants import on_rows
from ..prediction.linear import eta_covariance
from .sandwich import coefficient_loadings, inverse_information, leverages, row_scores

#: The most numbers in the table of changes, 2 GB.
_MOST_CELLS = 250_000_000
#: A row that has a coefficient to itself has a leverage of 1, to within this. Without it there is no fit to compare.
_ALONE = 1e-8


def mean_residuals(fitted: FittedModel, pearson: bool) -> pd.Series:
    """Each response less its fitted mean, and if `pearson` over its standard deviation; NaN if it is censored."""
    rows = PredictionData(fitted)
    residuals = rows.observations.y - on_rows(expected_value, rows.distribution)
    residuals = np.where(rows.observations.is_censored, np.nan, residuals)
    if pearson:
        return rows.series(residuals / on_rows(spread_of, rows.distribution), "resid_pearson")
    return rows.series(residuals, "resid_response")


class Influence:
    """What leaving out each row would do, by one Newton step from the fit, as for statsmodels' GLM.

    A row with a frequency weight gets the measures of one of its observations. Random effects follow the
    coefficients, with their variances held.

    Attributes
    ----------
    leverages : DataFrame
        The hat values of each parameter's weighted regression on its ordinary and smooth terms.
    hat_matrix_diag : ndarray
        Those of mu.
    cooks_distance : tuple
        The squared length of that change over all parameters, for each degree of freedom; and its F p-value.
    resid_studentized : ndarray
        The quantile residual over the root of one minus mu's leverage.
    """

    @np.errstate(all="ignore")
    def __init__(self, fitted: FittedModel) -> None:
        require_independence(fitted.spec.correlation, "get_influence()", "Look at resid, or refit without a series.")
        index, names = fitted.training.index, fitted.family.parameter_names
        likelihood, coefs, thetas = working_problem(fitted)
        observations, hats = likelihood.observations, leverages(likelihood, coefs, thetas)
        weights = observations.row_weights if observations.sampling else 1.0
        plain = scores_by_row(fitted, likelihood, coefs, thetas)
        # A row's score has been shrunk by its own pull on the fit.
        own = {k: np.where(hats[k] < 1 - _ALONE, s * weights / (1 - hats[k]), np.nan) for k, s in zip(hats, plain)}
        self._fitted, self._problem, self._scores = fitted, (likelihood, coefs), own
        random = sum(fitted.facts.penalties[name][label].edf for group in fitted.groups for name, label in group.terms)
        df, main = fitted.facts.df_fit - random, main_parameter(fitted.family)
        distance = self._squared_lengths() / observations.weight_unit / df

        self.leverages = pd.DataFrame({names[k]: hat for k, hat in hats.items()}, index)
        self.hat_matrix_diag = hats.get(names.index(main), np.zeros(len(index)))
        self.cooks_distance = distance, special.fdtrc(df, fitted.df_resid, distance)
        self.resid_studentized = PredictionData(fitted).zscores() / np.sqrt(1 - self.hat_matrix_diag)

    def _steps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """On each block of rows, the scores of the coefficients and the Newton steps that they make."""
        loadings = coefficient_loadings(self._fitted, self._problem[0]) if self._fitted.groups else None
        inverse = inverse_information(self._fitted)
        return ((scores, scores @ inverse) for _, scores in row_scores(*self._problem, loadings, self._scores))

    def _squared_lengths(self) -> np.ndarray:
        fitted = self._fitted
        if not isinstance(covariance := inverse_information(fitted), LinearMap):
            return np.concatenate([np.vecdot(*pair) for pair in self._steps()])
        names = [fitted.family.parameter_names[k] for k in self._scores]
        values = {name: fitted.training.values(fitted.predictors[name]) for name in names}
        scores = np.column_stack(list(self._scores.values()))
        return np.einsum("nk,nkm,nm->n", scores, eta_covariance(replace(fitted, covariance=covariance), values), scores)

    @cached_property
    def d_params(self) -> pd.DataFrame:
        """`params` less their values without each row."""
        fitted = self._fitted
        if len(fitted.training.index) * len(fitted.names) > _MOST_CELLS:
            raise ValueError(f"d_params and dfbetas are limited to {_MOST_CELLS:,} rows times coefficients.")
        changes = [np.where(fitted.estimable, steps @ fitted.to_reported.T, np.nan) for _, steps in self._steps()]
        return pd.DataFrame(np.concatenate(changes), fitted.training.index, fitted.names)

    @cached_property
    def dfbetas(self) -> pd.DataFrame:
        """The same in standard errors."""
        return self.d_params / self._fitted.bse

    def summary_frame(self) -> pd.DataFrame:
        """Each row's influence on the fit.

        Returns
        -------
        DataFrame
            ``dfb_`` and each coefficient's label, ``cooks_d``, ``standard_resid`` and ``hat_diag``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_influence().summary_frame()["cooks_d"].nlargest(2).index.tolist()
        [104, 131]
        """
        return self.dfbetas.add_prefix("dfb_").assign(
            cooks_d=self.cooks_distance[0], standard_resid=self.resid_studentized, hat_diag=self.hat_matrix_diag
        )
