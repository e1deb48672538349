"""The results' methods for random effects and correlated rows."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd

from ..inference.correlation import correlation_table
from ..prediction import correlations, new_levels, random_effects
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

    @property
    def correlation_params(self) -> pd.DataFrame:
        """The parameters of ``correlation=`` under nlme's names, with standard errors and 95% intervals."""
        return correlation_table(self.fitted_model)

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """The standard deviation of each random effect, on its parameter's link scale, with an interval.

        One that the formula sets with ``df=`` or ``lambda=`` has no interval.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            One row for each effect: ``parameter``, ``group``, ``term``, ``sd``, ``sd_lower`` and ``sd_upper``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> fit = gl.gamlss("log(invest) ~ year + (1 | firm)", data=firms)
        >>> fit.variance_components()[["group", "term", "sd"]].round(1)
          group       term   sd
        0  firm  Intercept  1.5
        """
        return random_effects.variance_components(self.fitted_model, alpha)

    def cov_re(self, group: str | None = None, which: str | None = None) -> pd.DataFrame:
        """The covariance matrix of a grouping factor's random effects.

        Parameters
        ----------
        group : str, optional
            The grouping factor. It need not be named if the parameter has only one.
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu. With ``"all"`` it is
            the joint matrix for every parameter, whose effects ``(1 | p | g)`` lets be correlated.

        Returns
        -------
        DataFrame
            One row and one column for each effect, such as the intercept and a slope.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> fit = gl.gamlss("log(invest) ~ year + (1 | firm)", data=firms)
        >>> fit.cov_re("firm").round(1)
                   Intercept
        Intercept        2.4
        """
        return random_effects.cov_re(self.fitted_model, group, which if which == "all" else self._named(which))

    def cor_re(self, alpha: float = 0.05) -> pd.DataFrame:
        """The correlations among the random effects, and the parameters of those in time or space, with intervals.

        Parameters
        ----------
        alpha : float
            The intervals hold with probability 1 - `alpha`.

        Returns
        -------
        DataFrame
            ``group``, ``term``, ``other``, ``quantity``, ``estimate``, ``conf_low`` and ``conf_high``. The quantity is
            the ``correlation`` of the term with the other, or the term's own ``rho``, ``range`` or ``smoothness``.
            It is NaN if a variance is zero.

        References
        ----------
        Weerahandi, S. (1993). Generalized confidence intervals. *Journal of the American Statistical Association* 88,
        899-905.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> fit = gl.gamlss("log(value) ~ year + ar1(factor(year) + 0 | firm)", data=firms)
        >>> fit.cor_re()[["term", "quantity", "estimate"]].round(2)
                   term quantity  estimate
        0  mu.ar1(year)      rho      0.99
        """
        return correlations.cor_re(self.fitted_model, alpha)

    def ranef(self, group: str | None = None, which: str | None = None, *, se: bool = False) -> pd.DataFrame:
        """The most likely random effects of each level of a grouping factor.

        Parameters
        ----------
        group : str, optional
            The grouping factor. It need not be named if the parameter has only one.
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.
        se : bool
            Give the effects' standard errors instead.

        Returns
        -------
        DataFrame
            One row for each level, and one column for each effect. Effects in time or space have a row for each level
            and place, and can be asked for by their name in `variance_components`, such as ``"ar1(t)"``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> fit = gl.gamlss("log(invest) ~ year + (1 | firm)", data=firms)
        >>> fit.ranef("firm").loc[["General Motors", "IBM"]].round(1)
                        Intercept
        firm
        General Motors        2.4
        IBM                  -0.1
        """
        return random_effects.ranef(self.fitted_model, group, self._named(which), se)

    def adapt(self, controls: Any) -> Self:
        """A copy of the fit that also knows the random-effect levels that are new in `controls`.

        Their effects, slopes included and in every parameter, are estimated from those rows and shrunk as the
        training levels' were. All else stays frozen, so the training rows are not needed. Use it for a new site's
        controls, or for a child's earlier visits, and then call `zscores` or `centiles` on later rows.

        Parameters
        ----------
        controls : DataFrame or dict
            Rows from the new levels, with their responses.

        Returns
        -------
        GAMLSSResults

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> firms = sm.datasets.grunfeld.load_pandas().data
        >>> fit = gl.gamlss("log(invest) ~ year + (1 | firm)", data=firms[firms.firm != "US Steel"])
        >>> fit.adapt(firms[firms.firm == "US Steel"]).ranef().loc["US Steel"].round().tolist()
        [2.0]
        """
        return type(self)(self.model, new_levels.adapt(self.fitted_model, controls))
