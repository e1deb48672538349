"""Wald tests and intervals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults, t_test_multi

from ..model import FittedModel
from .term_tests import term_test


def tidy(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """One row a coefficient: parameter, term, estimate, std_error, statistic, p_value, conf_low and conf_high."""
    labels = [name.split(".", 1) for name in fitted.names]
    estimate, se, df = fitted.params, fitted.bse, fitted.df_of(fitted.to_reported)
    statistic, reach = estimate / se, fitted.critical(alpha, df) * se
    return pd.DataFrame(labels, fitted.names, ["parameter", "term"]).assign(
        estimate=estimate,
        std_error=se,
        statistic=statistic,
        p_value=fitted.p_value(statistic.to_numpy(), df),
        conf_low=estimate - reach,
        conf_high=estimate + reach,
    )


def _hypothesis(fitted: FittedModel, r_matrix: Any, cov_p: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimates of R params, their values under the hypothesis, and their covariance."""
    try:
        constraint = DesignInfo(list(fitted.names)).linear_constraint(r_matrix)
    except PatsyError as error:
        raise ValueError(
            f"Cannot read the hypothesis; names are those of params, such as mu.Intercept.\n{error}"
        ) from None
    matrix, estimable = constraint.coefs, fitted.estimable
    if (aliased := matrix.any(axis=0) & ~estimable).any():
        raise ValueError(f"{fitted.names[aliased][0]} is collinear with other columns, so it cannot be tested.")
    if cov_p is None:
        working = matrix @ fitted.to_reported
        covariance = working @ fitted.covariance @ working.T
    else:
        covariance = matrix @ np.nan_to_num(np.asarray(cov_p, dtype=float)) @ matrix.T
    return matrix @ fitted.params.fillna(0).to_numpy(), constraint.constants.ravel(), covariance


def t_test(fitted: FittedModel, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> ContrastResults:
    """Test each of some linear hypotheses, such as ``"mu.x = sigma.x"``, as in statsmodels."""
    effect, null, covariance = _hypothesis(fitted, r_matrix, cov_p)
    sd = np.sqrt(covariance.diagonal())
    common = {"effect": effect, "sd": sd, "df_denom": fitted.df_inference}
    if fitted.use_t if use_t is None else use_t:
        return ContrastResults(t=(effect - null) / sd, **common)
    return ContrastResults(statistic=(effect - null) / sd, distribution="norm", **common)


def t_test_pairwise(fitted: FittedModel, term_name: str, method: str = "hs", alpha: float = 0.05) -> Any:
    """Compare all pairs of levels of a factor with treatment coding, such as ``"mu.g"``, as in statsmodels."""
    name, _, label = term_name.partition(".")
    predictor = fitted.predictors.get(name)
    levels = predictor.design.levels.get(label, []) if predictor else []
    columns = [[f"{term_name}[{mark}{level}]" for mark in ("", "T.")] for level in levels]
    rows = np.array([fitted.names.isin(names) for names in columns], dtype=float)
    if not levels or rows.sum() < len(levels) - 1:
        raise ValueError(f"{term_name!r} is not a factor with treatment coding; write it like 'mu.g'.")
    pairs = list(combinations(range(len(levels)), 2))
    contrasts, labels = np.array([rows[j] - rows[i] for i, j in pairs]), [f"{levels[j]}-{levels[i]}" for i, j in pairs]
    table = t_test_multi(
        SimpleNamespace(t_test=partial(t_test, fitted)), contrasts, method, alpha, contrast_names=labels
    )
    about = {"term": term_name, "contrast_labels": labels, "term_encoding_matrix": rows[:, rows.any(axis=0)]}
    return MultiCompResult(result_frame=table, contrasts=contrasts, **about)


def wald_test(
    fitted: FittedModel,
    r_matrix: Any,
    cov_p: Any = None,
    invcov: Any = None,
    use_f: bool | None = None,
    df_constraints: int | None = None,
    scalar: bool = True,
) -> ContrastResults:
    """Test some linear hypotheses jointly, as in statsmodels. The result does not depend on the columns' units."""
    effect, null, covariance = _hypothesis(fitted, r_matrix, cov_p)
    sd = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    real = values > 1e-14 * values[-1]
    statistic = float(np.sum((((effect - null) / sd) @ vectors[:, real]) ** 2 / values[real]))
    if invcov is not None:
        statistic = float((effect - null) @ invcov @ (effect - null))
    return _wald_result(
        fitted, statistic if scalar else np.array([[statistic]]), df_constraints or int(real.sum()), use_f
    )


def _wald_result(fitted: FittedModel, statistic: Any, df: float, use_f: bool | None = None) -> ContrastResults:
    if fitted.use_t if use_f is None else use_f:
        return ContrastResults(F=statistic / df, df_denom=fitted.df_inference, df_num=df)
    return ContrastResults(chi2=statistic, df_denom=df, statistic=statistic, distribution="chi2", distargs=(df,))


def wald_test_terms(
    fitted: FittedModel,
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] = (),
    combine_terms: Sequence[str] = (),
    scalar: bool = True,
) -> WaldTestResults:
    """A Wald test of each term of each parameter, labelled like ``sigma.year``; approximate for smooth terms."""
    tests = {}
    for name, predictor in fitted.predictors.items():
        for label, columns in predictor.term_columns.items():
            statistic, df = term_test(fitted, name, columns)
            if df > skip_single:
                tests[f"{name}.{label}"] = _wald_result(fitted, statistic, df), df
    names, identity = fitted.names, np.eye(len(fitted.params))
    combined = [
        (text, identity[names.str.contains(text, regex=False) & fitted.estimable]) for text in combine_terms or ()
    ]
    for label, constraint in [*combined, *(extra_constraints or ())]:
        test = wald_test(fitted, constraint)
        tests[label] = test, test.df_num if fitted.use_t else test.df_denom
    table = pd.DataFrame(
        [(float(test.statistic), float(test.pvalue), df) for test, df in tests.values()],
        list(tests),
        ["statistic", "pvalue", "df_constraint"],
    )
    if fitted.use_t:
        table["df_denom"] = fitted.df_inference
    return WaldTestResults(None, "F" if fitted.use_t else "chi2", None, table=table)
