"""Wald and likelihood-ratio tests."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from scipy import special
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults, t_test_multi

from .effects import term_test

if TYPE_CHECKING:
    from .results import GAMLSSResults


def tidy(results: GAMLSSResults, alpha: float = 0.05) -> pd.DataFrame:
    """One row a coefficient: parameter, term, estimate, std_error, statistic, p_value, conf_low and conf_high."""
    labels = [name.split(".", 1) for name in results.params.index]
    interval = results.conf_int(alpha)
    return pd.DataFrame(labels, results.params.index, ["parameter", "term"]).assign(
        estimate=results.params,
        std_error=results.bse,
        statistic=results.tvalues,
        p_value=results.pvalues,
        conf_low=interval[0],
        conf_high=interval[1],
    )


def _hypothesis(results: GAMLSSResults, r_matrix: Any, cov_p: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimates of R params, their values under the hypothesis, and their covariance."""
    try:
        constraint = DesignInfo(list(results.params.index)).linear_constraint(r_matrix)
    except PatsyError as error:
        raise ValueError(
            f"Cannot read the hypothesis; names are those of params, such as mu.Intercept.\n{error}"
        ) from None
    matrix, estimable = constraint.coefs, results._estimable
    if (aliased := matrix.any(axis=0) & ~estimable).any():
        raise ValueError(f"{results.params.index[aliased][0]} is collinear with other columns, so it cannot be tested.")
    if cov_p is None:
        working = matrix @ results._reported
        covariance = working @ results._estimates.covariance.head @ working.T
    else:
        covariance = matrix @ np.nan_to_num(np.asarray(cov_p, dtype=float)) @ matrix.T
    return matrix @ results.params.fillna(0).to_numpy(), constraint.constants.ravel(), covariance


def t_test(results: GAMLSSResults, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> ContrastResults:
    """Test each of some linear hypotheses, such as ``"mu.x = sigma.x"``, as in statsmodels."""
    effect, null, covariance = _hypothesis(results, r_matrix, cov_p)
    sd = np.sqrt(covariance.diagonal())
    common = {"effect": effect, "sd": sd, "df_denom": results.df_resid_inference}
    if results.use_t if use_t is None else use_t:
        return ContrastResults(t=(effect - null) / sd, **common)
    return ContrastResults(statistic=(effect - null) / sd, distribution="norm", **common)


def t_test_pairwise(results: GAMLSSResults, term_name: str, method: str = "hs", alpha: float = 0.05) -> Any:
    """Compare all pairs of levels of a factor with treatment coding, such as ``"mu.g"``, as in statsmodels."""
    name, _, label = term_name.partition(".")
    predictor = results._estimates.predictors.get(name)
    levels = predictor.design.levels.get(label, []) if predictor else []
    columns = [[f"{term_name}[{mark}{level}]" for mark in ("", "T.")] for level in levels]
    rows = np.array([results.params.index.isin(names) for names in columns], dtype=float)
    if not levels or rows.sum() < len(levels) - 1:
        raise ValueError(f"{term_name!r} is not a factor with treatment coding; write it like 'mu.g'.")
    pairs = list(combinations(range(len(levels)), 2))
    contrasts, labels = np.array([rows[j] - rows[i] for i, j in pairs]), [f"{levels[j]}-{levels[i]}" for i, j in pairs]
    table = t_test_multi(results, contrasts, method, alpha, contrast_names=labels)
    about = {"term": term_name, "contrast_labels": labels, "term_encoding_matrix": rows[:, rows.any(axis=0)]}
    return MultiCompResult(result_frame=table, contrasts=contrasts, **about)


def wald_test(
    results: GAMLSSResults,
    r_matrix: Any,
    cov_p: Any = None,
    invcov: Any = None,
    use_f: bool | None = None,
    df_constraints: int | None = None,
    scalar: bool = True,
) -> ContrastResults:
    """Test some linear hypotheses jointly, as in statsmodels. The result does not depend on the columns' units."""
    effect, null, covariance = _hypothesis(results, r_matrix, cov_p)
    sd = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    real = values > 1e-14 * values[-1]
    statistic = float(np.sum((((effect - null) / sd) @ vectors[:, real]) ** 2 / values[real]))
    if invcov is not None:
        statistic = float((effect - null) @ invcov @ (effect - null))
    return _wald_result(
        results, statistic if scalar else np.array([[statistic]]), df_constraints or int(real.sum()), use_f
    )


def _wald_result(results: GAMLSSResults, statistic: Any, df: float, use_f: bool | None = None) -> ContrastResults:
    if results.use_t if use_f is None else use_f:
        return ContrastResults(F=statistic / df, df_denom=results.df_resid_inference, df_num=df)
    return ContrastResults(chi2=statistic, df_denom=df, statistic=statistic, distribution="chi2", distargs=(df,))


def wald_test_terms(
    results: GAMLSSResults,
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] = (),
    combine_terms: Sequence[str] = (),
    scalar: bool = True,
) -> WaldTestResults:
    """A Wald test of each term of each parameter, labelled like ``sigma.year``; approximate for smooth terms.

    `combine_terms` adds a joint test of all coefficients whose names contain each string, as in statsmodels.
    """
    tests = {}
    for name, predictor in results._estimates.predictors.items():
        for label, columns in predictor.term_columns.items():
            statistic, df = term_test(results, name, columns)
            if df > skip_single:
                tests[f"{name}.{label}"] = _wald_result(results, statistic, df), df
    names, identity = results.params.index, np.eye(len(results.params))
    combined = [
        (text, identity[names.str.contains(text, regex=False) & results._estimable]) for text in combine_terms or ()
    ]
    for label, constraint in [*combined, *(extra_constraints or ())]:
        test = wald_test(results, constraint)
        tests[label] = test, test.df_num if results.use_t else test.df_denom
    table = pd.DataFrame(
        [(float(test.statistic), float(test.pvalue), df) for test, df in tests.values()],
        list(tests),
        ["statistic", "pvalue", "df_constraint"],
    )
    if results.use_t:
        table["df_denom"] = results.df_resid_inference
    return WaldTestResults(None, "F" if results.use_t else "chi2", None, table=table)


class LikelihoodRatio(NamedTuple):
    """In the order of statsmodels' ``compare_lr_test``."""

    statistic: float
    pvalue: float
    df: float

    def __str__(self) -> str:
        return f"Likelihood-ratio test: {self.statistic:.5g} on {self.df:.4g} df, p = {self.pvalue:.4g}"


def require_comparable(first: GAMLSSResults, second: GAMLSSResults) -> None:
    """Likelihoods compare only on the same observations, and only probabilities with probabilities."""
    (labelled, ordered, whole), (other_labelled, other_ordered, other_whole) = first._fingerprint, second._fingerprint
    if labelled != other_labelled and not (ordered == other_ordered and (whole or other_whole)):
        raise ValueError(
            f"The fits are to different rows, responses or weights ({first.model.endog_names} on {first.nobs:,} "
            f"observations, {second.model.endog_names} on {second.nobs:,}), so their likelihoods do not compare. "
            "Drop incomplete rows first, and fit both to the same frame."
        )
    if first._record.n_atoms != second._record.n_atoms:
        raise ValueError(
            f"{first.family.name} and {second.family.name} do not compare on this response: "
            "one gives a probability where the other gives a density."
        )


def chi_square_p(statistic: Any, df: Any) -> Any:
    """Smooth terms can differ by a sliver of a degree of freedom, which would make any gain significant: count 1."""
    return special.chdtrc(np.maximum(df, 1), np.maximum(statistic, 0))


def lr_test(small: GAMLSSResults, large: GAMLSSResults) -> LikelihoodRatio:
    """The likelihood-ratio test of a model against a larger one that contains it, on the same observations."""
    require_comparable(small, large)
    df, statistic = large.df_fit - small.df_fit, small.global_deviance - large.global_deviance
    if df <= 0:
        raise ValueError(
            f"lr_test(small, large) needs the second fit to have more degrees of freedom, "
            f"but they have {small.df_fit:g} and {large.df_fit:g}."
        )
    return LikelihoodRatio(statistic, float(chi_square_p(statistic, df)), df)
