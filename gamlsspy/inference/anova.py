"""Tables of Wald tests of types 2 and 3, which do not depend on how the factors were coded."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from ..formula import TermInfo, warn
from ..linalg.linear_map import check_dense
from ..model import FittedModel
from ..model.span import NotEstimableWarning
from .wald import broken_relations, wald_test, wald_test_terms

#: Combinations of rows of unit length that are shorter than this are zero but for rounding.
_RANK = 1e-7


def anova(fitted: FittedModel, type: Any = 2) -> pd.DataFrame:
    """See `GAMLSSResults.anova`."""
    if (kind := {"2": 2, "II": 2, "3": 3, "III": 3}.get(str(type))) is None:
        raise ValueError(f"type must be 2 or 3, not {type!r}. For likelihood-ratio tests, use drop1() or lr_test().")
    if not np.isfinite(fitted.covariance.diagonal()).all():
        raise ValueError("This model has no standard errors, so its terms cannot be tested.")
    check_dense(*fitted.covariance.shape)
    has_smooths = any(predictor.smooths for predictor in fitted.predictors.values())
    rows, smooths = {}, wald_test_terms(fitted).table if has_smooths else pd.DataFrame()
    for name, predictor in fitted.predictors.items():
        for term in (term for term in predictor.design.terms if term.factors):
            matrix = (_type_2 if kind == 2 else _type_3)(fitted, name, term)
            rows[name, term.label] = _test(fitted, matrix) if len(matrix) else (np.nan, 0, np.nan, np.nan)
        for smooth in predictor.smooths:
            if (label := f"{name}.{smooth.label}") in smooths.index:
                row = smooths.loc[label]
                rows[name, smooth.label] = row.statistic, row.df_constraint, row.get("df_denom", np.inf), row.pvalue
    table = pd.DataFrame(
        [(*key, *row) for key, row in rows.items()],
        [".".join(key) for key in rows],
        ["parameter", "term", "statistic", "df", "df_denom", "p_value"],
    )
    if len(lost := table.index[table["df"] == 0]):
        warn(f"The data cannot tell {', '.join(lost)} from the other terms, so there is no test.", NotEstimableWarning)
    return table


def _test(fitted: FittedModel, matrix: np.ndarray) -> tuple[float, float, float, float]:
    test = wald_test(fitted, matrix)
    df = (test.df_num, test.df_denom) if fitted.use_t else (test.df_denom, np.inf)
    return float(test.statistic), df[0], df[1], float(test.pvalue)


def _estimable(fitted: FittedModel, matrix: np.ndarray) -> np.ndarray:
    """The part of a hypothesis that the data can test, as when a cell is empty."""
    broken = broken_relations(fitted, matrix)
    broken = broken[:, broken.any(axis=0)]
    return null_space((broken / np.abs(broken).max(axis=0)).T, _RANK).T @ matrix if broken.size else matrix


def _on_params(fitted: FittedModel, name: str, rows: np.ndarray) -> np.ndarray:
    """Rows over a parameter's first coefficients, as rows over all `params`."""
    start = int(fitted.names.str.startswith(f"{name}.").argmax())
    return np.pad(rows, ((0, 0), (start, len(fitted.names) - start - rows.shape[1])))


def _type_3(fitted: FittedModel, name: str, term: TermInfo) -> np.ndarray:
    rows = fitted.predictors[name].design.balanced_rows(term.label)
    return _estimable(fitted, _on_params(fitted, name, rows))


def _type_2(fitted: FittedModel, name: str, term: TermInfo) -> np.ndarray:
    """The part of a term's hypothesis that is uncorrelated with those of the terms that contain it.

    Its statistic is that of dropping the term with all of those, less that of dropping only those (Fox 2016).
    The straight lines of ``pb(x, by=g)`` are ``x:g``, so they count among them.
    """
    predictor = fitted.predictors[name]
    positions = np.array(list(predictor.reported.values()))
    above = [other.label for other in predictor.design.terms if term.factors < other.factors]
    above += [call.label for call in predictor.design.specials if set(term.variables) < set(call.variables)]
    columns = [i for label in above for i in predictor.term_columns.get(label, ())]

    def dropping(columns: list[int]) -> np.ndarray:
        rows = np.equal.outer(positions[np.isin(positions, columns)], positions)
        return _estimable(fitted, _on_params(fitted, name, 1.0 * rows))

    both, larger = dropping([*columns, *predictor.term_columns[term.label]]), dropping(columns)
    if not len(larger):
        return both
    larger, both = (_standardised(fitted, rows) for rows in (larger, both))
    covariance = larger @ fitted.to_reported @ fitted.covariance @ (both @ fitted.to_reported).T
    return np.linalg.svd(covariance)[2][len(larger) :] @ both


def _standardised(fitted: FittedModel, matrix: np.ndarray) -> np.ndarray:
    """Rows scaled to a standard error of 1, so that the covariates' units do not matter."""
    working = matrix @ fitted.to_reported
    return matrix / np.sqrt(np.vecdot(working @ fitted.covariance, working))[:, None]
