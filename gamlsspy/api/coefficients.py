"""The results' methods for coefficients and their tests."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from ..inference import profile, wald
from ..inference.influence import Influence
from ..inference.ratio import LikelihoodRatio, lr_test
from ..model import check_parameter
from ..report import summary
from ..report.summary2 import summary2
from .base import ResultsBase


class CoefficientMethods(ResultsBase):
    def coef(self, which: str | None = None) -> pd.Series:
        """One parameter's coefficients, without the prefix on their labels. A fixed parameter has none.

        Parameters
        ----------
        which : str, optional
            The parameter. By default mu, or the first parameter of a family that has no mu.

        Returns
        -------
        Series

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.coef("sigma").round(2).to_dict()
        {'Intercept': -4.05, 'log(income)': 0.3}
        """
        check_parameter(self.family, which := self._named(which))
        own = self.params[self.params.index.str.startswith(f"{which}.")]
        return own.set_axis([name.removeprefix(f"{which}.") for name in own.index])

    @cached_property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The covariance of `params`; NaN for an aliased one."""
        fitted = self.fitted_model
        matrix = fitted.to_reported @ fitted.covariance @ fitted.to_reported.T
        matrix = np.where(np.outer(fitted.estimable, fitted.estimable), (matrix + matrix.T) / 2, np.nan)
        return pd.DataFrame(matrix, fitted.names, fitted.names)

    def cov_params(
        self, r_matrix: Any = None, column: Any = None, scale: Any = None, cov_p: Any = None, other: Any = None
    ) -> Any:
        """The covariance of `params`, or of linear combinations of them.

        Parameters
        ----------
        r_matrix : array, optional
            One row for each combination.
        column : list, optional
            The labels or positions of the coefficients to keep.
        scale : float, optional
            A factor to multiply the covariance by.
        cov_p : array, optional
            A covariance of `params` to use in place of the fit's.
        other : array, optional
            More combinations. The result is then the covariance between those in `r_matrix` and these.

        Returns
        -------
        DataFrame or ndarray

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.cov_params(column=["mu.log(income)", "sigma.log(income)"]).shape
        (2, 2)
        """
        return wald.cov_params(self.fitted_model, self.normalized_cov_params, r_matrix, column, scale, cov_p, other)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return self.fitted_model.bse

    @property
    def tvalues(self) -> pd.Series:
        """`params` over `bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values of `tvalues`."""
        return self.tidy()["p_value"].rename(None)

    def conf_int(self, alpha: float = 0.05, cols: Any = None, method: str = "wald") -> pd.DataFrame:
        """Confidence intervals for `params`.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.
        cols : list, optional
            The labels or positions of the coefficients. By default, all.
        method : {"wald", "profile"}
            "wald" goes by the standard errors. "profile" is R's ``prof.term`` and ``prof.dev``: the values at which the
            deviance, with all else refitted, has risen by a chi-square quantile. An end that the data do not bound is
            infinite.

        Returns
        -------
        DataFrame
            The lower and upper ends, in columns 0 and 1.

        References
        ----------
        Venzon, D. J. and Moolgavkar, S. H. (1988). A method for computing profile-likelihood-based confidence
        intervals. Applied Statistics 37, 87-94.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.conf_int(cols=["mu.log(income)"]).round(1)
                          0    1
        mu.log(income)  0.8  0.9
        """
        if method not in ("wald", "profile"):
            raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
        positions = wald.positions_of(self.fitted_model, cols)
        if method == "wald":
            return self.tidy(alpha)[["conf_low", "conf_high"]].set_axis([0, 1], axis=1).iloc[positions]
        return pd.DataFrame(
            profile.coefficient_intervals(self.fitted_model, positions, alpha), self.params.index[positions]
        )

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """The coefficients as a table, with one row for each.

        Parameters
        ----------
        alpha : float
            The intervals have the level 1 - alpha.
        exponentiate : bool
            Give ratios for parameters with a log link, and odds ratios for those with a logit link, with standard
            errors by the delta method. The tests stay as they are, and the column ``exponentiated`` marks those rows.

        Returns
        -------
        DataFrame
            ``parameter``, ``term``, ``estimate``, ``std_error``, ``statistic``, ``p_value``, ``conf_low`` and
            ``conf_high``.

        Examples
        --------
        >>> import gamlsspy
        >>> fit = gamlsspy.gamlss("y ~ g", family="PO", data={"y": [1, 3, 4, 8], "g": ["a", "a", "b", "b"]})
        >>> fit.tidy(exponentiate=True).estimate.round(2).tolist()
        [2.0, 3.0]
        """
        return (wald.ratio_table if exponentiate else wald.tidy)(self.fitted_model, alpha)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> ContrastResults:
        """Test each of some linear hypotheses, within a parameter or across them, as in statsmodels.

        Parameters
        ----------
        r_matrix : str, array or tuple
            The hypotheses: text such as ``"mu.x = sigma.x"``, a matrix R with one row for each, which tests R b = 0, or
            a pair (R, q), which tests R b = q.
        cov_p : array, optional
            A covariance of `params` to use in place of the fit's.
        use_t : bool, optional
            Whether to use Student's t or the normal. By default, as the fit does.

        Returns
        -------
        ContrastResults
            It has ``effect``, ``sd``, ``tvalue``, ``pvalue`` and ``summary()``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.t_test("mu.log(income) = 1").effect.round(2)
        array([0.88])
        """
        return wald.t_test(self.fitted_model, r_matrix, cov_p, use_t)

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare all pairs of levels of a factor with treatment coding, as in statsmodels.

        Parameters
        ----------
        term_name : str
            The factor, with its parameter, such as ``"mu.g"``.
        method : str or list of str
            How the p-values allow for their number: a method of statsmodels' ``multipletests``.
        alpha : float
            The level of the tests.
        factor_labels : list of str, optional
            Labels for the levels.

        Returns
        -------
        MultiCompResult
            Its ``result_frame`` has one row for each pair.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> trial = {"dose": ["a", "a", "b", "b", "c", "c"], "y": [1, 3, 4, 8, 9, 11]}
        >>> fit = gl.gamlss("y ~ dose", family="PO", data=trial)
        >>> fit.t_test_pairwise("mu.dose").result_frame["coef"].round(2).to_dict()
        {'b-a': 1.1, 'c-a': 1.61, 'c-b': 0.51}
        """
        return wald.t_test_pairwise(self.fitted_model, term_name, method, alpha, factor_labels)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test some linear hypotheses jointly, as in statsmodels. The result does not depend on the columns' units.

        Parameters
        ----------
        r_matrix : str, array or tuple
            The hypotheses: text such as ``"mu.x = sigma.x"``, a matrix R with one row for each, which tests R b = 0, or
            a pair (R, q), which tests R b = q.
        cov_p : array, optional
            A covariance of `params` to use in place of the fit's.
        invcov : array, optional
            The inverse of the hypotheses' covariance, to use in place of the computed one.
        use_f : bool, optional
            Whether the statistic is F or chi-square. By default it is F if the fit uses Student's t.
        df_constraints : int, optional
            The number of independent hypotheses. By default it is found from their rank.
        scalar : bool
            Whether the statistic and the p-value are plain numbers, and not arrays.

        Returns
        -------
        ContrastResults
            It has ``statistic`` and ``pvalue``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> bool(fit.wald_test("mu.log(income) = 1, sigma.log(income) = 0").pvalue < 0.01)
        True
        """
        return wald.wald_test(self.fitted_model, r_matrix, cov_p, invcov, use_f, df_constraints, scalar)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] = (),
        combine_terms: Sequence[str] = (),
        scalar: bool = True,
    ) -> WaldTestResults:
        """A Wald test of each term of each parameter, labelled like ``sigma.year``; approximate for smooth terms.

        Parameters
        ----------
        skip_single : bool
            Leave out the terms that have one coefficient.
        extra_constraints : list of (str, array)
            More tests, each with its name and its matrix.
        combine_terms : list of str
            Adds a joint test of all the coefficients whose names contain each string, as in statsmodels.
        scalar : bool
            Whether the statistic and the p-value are plain numbers, and not arrays.

        Returns
        -------
        WaldTestResults
            Its ``table`` has one row for each term.

        Examples
        --------
        >>> import gamlsspy as gl
        >>> trial = {"dose": ["a", "a", "b", "b", "c", "c"], "y": [1, 3, 4, 8, 9, 11]}
        >>> fit = gl.gamlss("y ~ dose", family="PO", data=trial)
        >>> fit.wald_test_terms().table.index.tolist()
        ['mu.Intercept', 'mu.dose']
        """
        return wald.wald_test_terms(self.fitted_model, skip_single, extra_constraints, combine_terms, scalar)

    def compare_lr_test(self, restricted: Any, large_sample: bool = False) -> LikelihoodRatio:
        """`gamlsspy.lr_test` of a smaller fit against this one, under statsmodels' name.

        Parameters
        ----------
        restricted : GAMLSSResults
            A fit to the same observations, which this model contains.
        large_sample : bool
            statsmodels' keyword. The test is that of `gamlsspy.lr_test` for either value.

        Returns
        -------
        LikelihoodRatio
            It unpacks as the statistic, its p-value and its degrees of freedom.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> statistic, p_value, df = fit.compare_lr_test(fit.update(sigma_formula="~ 1"))
        >>> bool(p_value < 0.05), int(df)
        (True, 1)
        """
        if not isinstance(restricted, ResultsBase):
            raise ValueError("compare_lr_test needs a fitted GAMLSS, as returned by fit().")
        return lr_test(restricted.fitted_model, self.fitted_model)

    def get_influence(self) -> Influence:
        """Each row's leverage, Cook's distance and effect on each coefficient.

        Returns
        -------
        Influence
            Its ``summary_frame()`` has them all.

        References
        ----------
        Cook, R. D. (1977). Detection of influential observation in linear regression. Technometrics 19, 15-18.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_influence().summary_frame()["cooks_d"].nlargest(2).index.tolist()
        [104, 131]
        """
        return Influence(self.fitted_model)

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float | None = None,
    ) -> Summary:
        """The model, each parameter's coefficients, the smooth and random terms, and the fit, laid out like R's.

        Parameters
        ----------
        yname : str, optional
            A label for the response.
        xname : list of str, optional
            Labels for `params`.
        title : str, optional
            A title for the table.
        alpha : float, optional
            If given, adds confidence intervals of level 1 - alpha.

        Returns
        -------
        Summary
            It prints as text, and has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> "Global Deviance" in fit.summary().as_text()
        True
        """
        return summary.summary(self.fitted_model, yname, xname, title, alpha)

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> Any:
        """The summary in statsmodels' second form.

        Parameters
        ----------
        yname : str, optional
            A label for the response.
        xname : list of str, optional
            Labels for `params`.
        title : str, optional
            A title for the table.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        float_format : str
            The format of the numbers.

        Returns
        -------
        Summary
            Its ``tables[1]`` is a data frame of all the coefficients.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.summary2().tables[1]["Coef."].round(2).tolist()
        [0.41, 0.88, -4.05, 0.3]
        """
        return summary2(self.fitted_model, yname, xname, title, alpha, float_format)

    def _repr_html_(self) -> str:
        return self.summary().as_html()
