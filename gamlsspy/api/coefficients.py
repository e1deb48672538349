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
        """A parameter's coefficients, by default mu's, without the prefix on their labels. A fixed one has none."""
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
        """The covariance of `params`, of the combinations in `r_matrix`, or of `column` (labels or positions).

        With `other`, it is the covariance between the combinations in `r_matrix` and those in `other`.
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
        """Confidence intervals for `params`, or for those in `cols` (labels or positions), in columns 0 and 1.

        ``method="profile"`` gives R's ``prof.term`` and ``prof.dev``: the values at which the deviance, with all else
        refitted, has risen by a chi-square quantile. An end that the data do not bound is infinite.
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
        """Test each of some linear hypotheses, such as ``"mu.x = sigma.x"``, as in statsmodels."""
        return wald.t_test(self.fitted_model, r_matrix, cov_p, use_t)

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare all pairs of levels of a factor with treatment coding, such as ``"mu.g"``, as in statsmodels."""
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
        """Test some linear hypotheses jointly, as in statsmodels. The result does not depend on the columns' units."""
        return wald.wald_test(self.fitted_model, r_matrix, cov_p, invcov, use_f, df_constraints, scalar)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] = (),
        combine_terms: Sequence[str] = (),
        scalar: bool = True,
    ) -> WaldTestResults:
        """A Wald test of each term of each parameter, labelled like ``sigma.year``; approximate for smooth terms.

        `combine_terms` adds a joint test of all coefficients whose names contain each string, as in statsmodels.
        """
        return wald.wald_test_terms(self.fitted_model, skip_single, extra_constraints, combine_terms, scalar)

    def compare_lr_test(self, restricted: Any, large_sample: bool = False) -> LikelihoodRatio:
        """`gamlsspy.lr_test` of a smaller fit against this one: the statistic, its p-value and its df.

        The test is a large-sample one whatever `large_sample` says.
        """
        if not isinstance(restricted, ResultsBase):
            raise ValueError("compare_lr_test needs a fitted GAMLSS, as returned by fit().")
        return lr_test(restricted.fitted_model, self.fitted_model)

    def get_influence(self) -> Influence:
        """Each row's leverage, Cook's distance and effect on each coefficient; see its ``summary_frame()``."""
        return Influence(self.fitted_model)

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float | None = None,
    ) -> Summary:
        """The model, each parameter's coefficients, the smooth and random terms, and the fit, laid out like R's.

        It has `as_text`, `as_html`, `as_latex` and `as_csv`. `yname` and `xname` are labels for the response and for
        `params`, and `alpha` adds confidence intervals.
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
        """The summary in statsmodels' second form. Its ``tables[1]`` is a data frame of all the coefficients."""
        return summary2(self.fitted_model, yname, xname, title, alpha, float_format)

    def _repr_html_(self) -> str:
        return self.summary().as_html()
