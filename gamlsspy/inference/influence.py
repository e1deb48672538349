"""How far each row moves the fit, and the residuals that are measured from the mean."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..model import FittedModel, working_problem
from ..model.correlation import require_independence
from ..model.estimate import scores_by_row
from ..model.specification import main_parameter
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value
from .quantities import spread_of
from .sandwich import coefficient_loadings, inverse_information, leverages, row_scores

#: The most numbers in the table of changes, 2 GB.
_MOST_CELLS = 250_000_000
#: A row that has a coefficient to itself has a leverage of 1, to within this. Without it there is no fit to compare.
_ALONE = 1e-8


def mean_residuals(fitted: FittedModel, pearson: bool) -> pd.Series:
    """Each response less its fitted mean, and if `pearson` over its standard deviation; NaN if it is censored."""
    rows = PredictionData(fitted)
    residuals = rows.observations.y - expected_value(rows.distribution)
    residuals = np.where(rows.observations.is_censored, np.nan, residuals)
    if pearson:
        return rows.series(residuals / spread_of(rows.distribution), "resid_pearson")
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
    d_params, dfbetas : DataFrame
        `params` less their values without the row; and the same in standard errors.
    cooks_distance : tuple
        The squared length of that change over all parameters, for each degree of freedom; and its F p-value.
    resid_studentized : ndarray
        The quantile residual over the root of one minus mu's leverage.
    """

    @np.errstate(all="ignore")
    def __init__(self, fitted: FittedModel) -> None:
        require_independence(fitted.spec.correlation, "get_influence()", "Look at resid, or refit without a series.")
        index, names = fitted.training.index, fitted.family.parameter_names
        if len(index) * len(fitted.names) > _MOST_CELLS:
            raise ValueError(f"Influence measures are limited to {_MOST_CELLS:,} rows times coefficients.")
        likelihood, coefs, thetas = working_problem(fitted)
        observations, hats = likelihood.observations, leverages(likelihood, coefs, thetas)
        weights = observations.row_weights if observations.sampling else 1.0
        plain = scores_by_row(fitted, likelihood, coefs, thetas)
        # A row's score has been shrunk by its own pull on the fit.
        own = {k: np.where(hats[k] < 1 - _ALONE, s * weights / (1 - hats[k]), np.nan) for k, s in zip(hats, plain)}
        inverse, changes, lengths = inverse_information(fitted), [], []
        for _, scores in row_scores(likelihood, coefs, coefficient_loadings(fitted, likelihood), own):
            steps = scores @ inverse
            changes.append(np.where(fitted.estimable, steps @ fitted.to_reported.T, np.nan))
            lengths.append((steps * scores).sum(axis=1) / observations.weight_unit)
        random = sum(fitted.facts.penalties[name][label].edf for group in fitted.groups for name, label in group.terms)
        df, main = fitted.facts.df_fit - random, main_parameter(fitted.family)
        distance = np.concatenate(lengths) / df

        self.leverages = pd.DataFrame({names[k]: hat for k, hat in hats.items()}, index)
        self.hat_matrix_diag = hats.get(names.index(main), np.zeros(len(index)))
        self.d_params = pd.DataFrame(np.concatenate(changes), index, fitted.names)
        self.dfbetas = self.d_params / fitted.bse
        self.cooks_distance = distance, special.fdtrc(df, fitted.df_resid, distance)
        self.resid_studentized = PredictionData(fitted).zscores() / np.sqrt(1 - self.hat_matrix_diag)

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
