"""Wald tests and intervals."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from scipy import sparse
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults, t_test_multi

from ..formula import warn
from ..linalg.forms import inverse_form
from ..linalg.linear_map import as_rows, in_basis
from ..model import FittedModel
from ..model.span import NotEstimableWarning
from ..model.specification import main_parameter
from ..prediction.terms.contributions import ratio_name
from .term_tests import joint_df, on_coefs, term_test

#: The most entries in a matrix of pairwise contrasts: 400 MB, which is a factor of about 450 levels.
MAX_CONTRAST_CELLS = 50_000_000
#: The terms of a relation between columns cancel if they leave under this share of their sizes.
_CANCELLED = 1e-7


def p_values(fitted: FittedModel) -> np.ndarray:
    """The two-sided p-values of `params`, under the small-sample rule."""
    tested = fitted.corrected
    return fitted.p_value(tested.params.to_numpy() / tested.bse.to_numpy(), fitted.df_of(fitted.to_reported))


def tidy(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """One row a coefficient: parameter, term, estimate, std_error, statistic, p_value, conf_low and conf_high."""
    labels = [name.split(".", 1) for name in fitted.names]
    estimate, se, df = fitted.params, fitted.bse, fitted.df_of(fitted.to_reported)
    centre, spread = (estimate, se) if (tested := fitted.corrected) is fitted else (tested.params, tested.bse)
    reach = fitted.critical(alpha, df) * spread
    return pd.DataFrame(labels, fitted.names, ["parameter", "term"]).assign(
        estimate=estimate,
        std_error=se,
        statistic=estimate / se,
        p_value=p_values(fitted),
        conf_low=centre - reach,
        conf_high=centre + reach,
    )


@np.errstate(over="ignore")
def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """A table of logarithms as one of ratios. The standard error is the delta method's, and the tests stay."""
    ratios = np.exp(table[["estimate", "conf_low", "conf_high"]])
    return table.assign(**ratios, std_error=table["std_error"] * ratios["estimate"])


def ratio_table(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """`tidy`, with the coefficients of parameters that have a log or logit link `exponentiated`."""
    table = tidy(fitted, alpha)
    is_ratio = table["parameter"].isin([name for name in fitted.predictors if ratio_name(fitted, name)])
    return table.where(~is_ratio, exponentiated(table), axis=0).assign(exponentiated=is_ratio)


def positions_of(fitted: FittedModel, cols: Any) -> np.ndarray:
    """The positions among `params` of some labels or positions; all for None."""
    every, wanted = pd.Series(np.arange(len(fitted.names)), fitted.names), np.atleast_1d(cols)
    try:
        return (every if cols is None else (every.iloc if wanted.dtype.kind in "ib" else every.loc)[wanted]).to_numpy()
    except (KeyError, IndexError):
        raise ValueError(f"{cols!r} are not among params, which are {', '.join(fitted.names[:8])}.") from None


def require_regular(fitted: FittedModel) -> None:
    if fitted.irregularity:
        raise ValueError(fitted.irregularity)


class Hypothesis(NamedTuple):
    """Combinations of `params`: their estimates, hypothesised values, covariance, and weights on `coefs`."""

    effect: np.ndarray
    null: np.ndarray
    covariance: np.ndarray
    working: np.ndarray


def broken_relations(fitted: FittedModel, matrix: sparse.csr_array) -> np.ndarray:
    """How far each row of `matrix`, which combines `params`, moves along each relation among aliased columns.

    A row of zeros does not depend on which of those columns were dropped, so it is estimable.
    """
    found, start = [np.zeros((matrix.shape[0], 0))], 0
    for name, predictor in fitted.predictors.items():
        reported = list(predictor.reported.values())
        own, start = matrix[:, start : start + len(reported)], start + len(reported)
        if name not in fitted.span.relations:  # there are none, or an old file does not say what they are
            found.append(own[:, ~predictor.to_reported.any(axis=1)].toarray())
        elif predictor.aliased:
            # The relations of reported columns come first. A curve's redundant columns are in no table.
            relations = fitted.span.relations[name][reported, : len(predictor.aliased)]
            sizes, moves = abs(own).max(axis=1).toarray().reshape(-1, 1), own @ relations
            found.append(np.where(np.abs(moves) <= sizes + _CANCELLED * abs(own) @ np.abs(relations), 0.0, moves))
    return np.hstack(found)


def hypothesis(
    fitted: FittedModel, r_matrix: Any, cov_p: Any = None, strict: bool = False, joint: bool = True
) -> Hypothesis:
    """Read a hypothesis. Its rows that are not estimable are NaN, with a warning.

    Unless `strict`, one coefficient alone means what it does in the summary: its value without the aliased columns.
    Unless `joint`, the covariance is only its diagonal.
    """
    try:
        constraint = DesignInfo(list(fitted.names)).linear_constraint(r_matrix)
    except PatsyError as error:
        raise ValueError(
            f"Cannot read the hypothesis; names are those of params, such as mu.Intercept.\n{error}"
        ) from None
    matrix, working = constraint.coefs, constraint.coefs @ fitted.to_reported
    rows, inner = (working, fitted.covariance) if cov_p is None else (matrix, np.nan_to_num(np.asarray(cov_p, float)))
    covariance = rows @ inner @ rows.T if joint else np.vecdot(rows @ inner, rows)
    effect = matrix @ fitted.params.fillna(0).to_numpy()
    if not fitted.estimable.all():
        single = (np.count_nonzero(matrix, axis=1) == 1) & working.any(axis=1) & (not strict)
        if (lost := ~single & broken_relations(fitted, sparse.csr_array(matrix)).any(axis=1)).any():
            warn(
                f"{lost.sum():,} of {len(lost):,} contrasts are not estimable, and get NaN. They depend on "
                f"{', '.join(fitted.names[~fitted.estimable][:3])}, which the data cannot tell from other columns.",
                NotEstimableWarning,
            )
            effect[lost] = covariance[lost] = covariance[..., lost] = np.nan
    return Hypothesis(effect, constraint.constants.ravel(), covariance, working)


def cov_params(
    fitted: FittedModel, whole: pd.DataFrame, r_matrix: Any, column: Any, scale: Any, cov_p: Any, other: Any
) -> Any:
    """statsmodels' ``cov_params``, given the `whole` covariance."""
    if (column is not None and r_matrix is not None) or (other is not None and r_matrix is None):
        raise ValueError("Give column, or r_matrix with or without other.")
    factor = 1.0 if scale is None or cov_p is not None else scale
    if r_matrix is None:
        matrix = factor * (whole if cov_p is None else pd.DataFrame(np.asarray(cov_p), fitted.names, fitted.names))
        if column is None:
            return matrix
        return (matrix.iloc if np.asarray(column).dtype.kind == "i" else matrix.loc)[column, column]
    left, right = (np.asarray(part, dtype=float) for part in (r_matrix, r_matrix if other is None else other))
    if not left.shape[-1:] == right.shape[-1:] == (len(fitted.names),):
        raise ValueError(f"r_matrix must have a column for each of the {len(fitted.names)} params.")
    count = len(np.atleast_2d(left))
    both = hypothesis(fitted, np.vstack([left] if other is None else [left, right]), cov_p).covariance
    return factor * both[:count, -len(np.atleast_2d(right)) :].reshape(left.shape[:-1] + right.shape[:-1])[()]


def t_test(
    fitted: FittedModel, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None, strict: bool = False
) -> ContrastResults:
    """Test each of some linear hypotheses, such as ``"mu.x = sigma.x"``, as in statsmodels."""
    require_regular(fitted)
    effect, null, variances, working = hypothesis(fitted, r_matrix, cov_p, strict, joint=False)
    sd = np.sqrt(variances)
    common = {"effect": effect, "sd": sd, "df_denom": fitted.df_of(working)}
    if not (fitted.use_t if use_t is None else use_t):
        return ContrastResults(statistic=(effect - null) / sd, distribution="norm", **common)
    test = ContrastResults(t=(effect - null) / sd, **common)
    if cov_p is None and (tested := fitted.corrected) is not fitted:
        centre = effect + working @ (tested.coefs - fitted.coefs)
        spread = np.sqrt(np.vecdot(working @ tested.covariance, working))
        corrected = ContrastResults(t=(centre - null) / spread, **common | {"effect": centre, "sd": spread})
        test.pvalue, test.conf_int = corrected.pvalue, corrected.conf_int
    return test


def t_test_pairwise(
    fitted: FittedModel, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
) -> Any:
    """Compare all pairs of levels of a factor with treatment coding, such as ``"mu.g"``, as in statsmodels."""
    if term_name.partition(".")[0] not in fitted.predictors:
        term_name = f"{main_parameter(fitted.family)}.{term_name}"
    name, _, label = term_name.partition(".")
    predictor = fitted.predictors.get(name)
    levels = predictor.design.levels.get(label, []) if predictor else []
    columns = [[f"{term_name}[{mark}{level}]" for mark in ("", "T.")] for level in levels]
    rows = np.array([fitted.names.isin(names) for names in columns], dtype=float)
    if not levels or rows.sum() < len(levels) - 1:
        raise ValueError(f"{term_name!r} is not a factor with treatment coding; write it like 'mu.g'.")
    if factor_labels is not None and len(factor_labels) != len(levels):
        raise ValueError(f"factor_labels must have a label for each of the {len(levels)} levels.")
    levels = levels if factor_labels is None else list(factor_labels)
    if (count := math.comb(len(levels), 2)) * max(len(fitted.coefs), rows.shape[1]) > MAX_CONTRAST_CELLS:
        raise ValueError(
            f"{term_name} has {count:,} pairs of levels, and the limit for pairs times coefficients is "
            f"{MAX_CONTRAST_CELLS:,}. Test the pairs that matter with t_test."
        )
    first, second = np.triu_indices(len(levels), 1)
    contrasts, labels = rows[second] - rows[first], [f"{levels[j]}-{levels[i]}" for i, j in zip(first, second)]
    table = t_test_multi(
        SimpleNamespace(t_test=partial(t_test, fitted, strict=True)), contrasts, method, alpha, contrast_names=labels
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
    require_regular(fitted)
    fitted = fitted.corrected if cov_p is None and invcov is None and use_f is not False else fitted
    effect, null, covariance, working = hypothesis(fitted, r_matrix, cov_p)
    statistic, rank = inverse_form(covariance, effect - null)
    if invcov is not None:
        statistic = float((effect - null) @ invcov @ (effect - null))
    shaped = statistic if scalar else np.array([[statistic]])
    return _wald_result(fitted, shaped, df_constraints or rank, working, use_f)


def zero_test(fitted: FittedModel, matrix: Any) -> ContrastResults:
    """The `wald_test` that some estimable combinations of `params` are zero. They may be a `LinearMap`."""
    require_regular(fitted)
    fitted, working = fitted.corrected, matrix @ fitted.to_reported
    statistic, rank = inverse_form(in_basis(working, fitted.covariance, working), working @ fitted.coefs)
    return _wald_result(fitted, statistic, rank, working)


def whole_term_test(fitted: FittedModel, name: str, label: str) -> tuple[ContrastResults, float] | None:
    """The test of a whole term and its degrees of freedom; None if the term has none."""
    predictor = fitted.predictors[name]
    is_smooth = any(smooth.label == label for smooth in predictor.smooths)  # its test has its own allowance
    statistic, df = term_test(fitted if is_smooth else fitted.corrected, name, columns := predictor.term_columns[label])
    return (_wald_result(fitted, statistic, df, on_coefs(fitted, name, columns)), df) if df else None


def _wald_result(
    fitted: FittedModel, statistic: Any, df: float, working: Any, use_f: bool | None = None
) -> ContrastResults:
    if fitted.use_t if use_f is None else use_f:
        return ContrastResults(F=statistic / df, df_denom=joint_df(fitted, working), df_num=df)
    return ContrastResults(chi2=statistic, df_denom=df, statistic=statistic, distribution="chi2", distargs=(df,))


def wald_test_terms(
    fitted: FittedModel,
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] = (),
    combine_terms: Sequence[str] = (),
    scalar: bool = True,
) -> WaldTestResults:
    """A Wald test of each term of each parameter, labelled like ``sigma.year``; approximate for smooth terms."""
    require_regular(fitted)
    tests = {}
    for name, predictor in fitted.predictors.items():
        for label in predictor.term_columns:
            if (found := whole_term_test(fitted, name, label)) and found[1] > skip_single:
                tests[f"{name}.{label}"] = found
    others = []
    for text in combine_terms or ():
        chosen = fitted.names.str.contains(text, regex=False) & fitted.estimable
        if not chosen.any():
            raise ValueError(f"combine_terms has {text!r}, which is in the name of no estimated coefficient.")
        others.append((text, zero_test(fitted, as_rows(sparse.eye_array(len(chosen), format="csr")[chosen]))))
    for label, test in [*others, *((label, wald_test(fitted, own)) for label, own in extra_constraints or ())]:
        tests[label] = test, test.df_num if fitted.use_t else test.df_denom
    table = pd.DataFrame(
        [(float(test.statistic), float(test.pvalue), df) for test, df in tests.values()],
        list(tests),
        ["statistic", "pvalue", "df_constraint"],
    )
    if fitted.use_t:
        table["df_denom"] = [test.df_denom for test, _ in tests.values()]
    return WaldTestResults(None, "F" if fitted.use_t else "chi2", None, table=table)
