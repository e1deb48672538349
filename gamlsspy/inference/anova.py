"""Tables of Wald tests of types 2 and 3, which do not depend on how the factors were coded."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.stats.contrast import ContrastResults

from ..formula import TermInfo, warn
from ..linalg.forms import complement
from ..linalg.linear_map import as_rows, multiply, row_forms
from ..model import FittedModel
from ..model.span import NotEstimableWarning
from .wald import broken_relations, require_regular, whole_term_test, zero_test

#: Combinations of rows of unit length that are shorter than this are zero but for rounding.
_RANK = 1e-7
_UNTESTED = np.nan, 0, np.nan, np.nan


def anova(fitted: FittedModel, type: Any = 2) -> pd.DataFrame:
    """See `GAMLSSResults.anova`."""
    if (kind := {"2": 2, "II": 2, "3": 3, "III": 3}.get(str(type))) is None:
        raise ValueError(f"type must be 2 or 3, not {type!r}. For likelihood-ratio tests, use drop1() or lr_test().")
    if not np.isfinite(fitted.covariance.diagonal()).all():
        raise ValueError("This model has no standard errors, so its terms cannot be tested.")
    require_regular(fitted)
    rows = {}
    for name, predictor in fitted.predictors.items():
        for term in (term for term in predictor.design.terms if term.factors):
            matrix = (_type_2 if kind == 2 else _type_3)(fitted, name, term)
            rows[name, term.label] = _row(fitted, zero_test(fitted, matrix)) if len(matrix) else _UNTESTED
        for smooth in predictor.smooths:
            if smooth.curves and (found := whole_term_test(fitted, name, smooth.label)):
                rows[name, smooth.label] = _row(fitted, found[0])
    table = pd.DataFrame(
        [(*key, *row) for key, row in rows.items()],
        [".".join(key) for key in rows],
        ["parameter", "term", "statistic", "df", "df_denom", "p_value"],
    )
    if len(lost := table.index[table["df"] == 0]):
        warn(f"The data cannot tell {', '.join(lost)} from the other terms, so there is no test.", NotEstimableWarning)
    return table


def _row(fitted: FittedModel, test: ContrastResults) -> tuple[float, float, float, float]:
    df = (test.df_num, test.df_denom) if fitted.use_t else (test.df_denom, np.inf)
    return float(test.statistic), df[0], df[1], float(test.pvalue)


def _estimable(fitted: FittedModel, name: str, rows: sparse.coo_array) -> Any:
    """The part of a hypothesis that the data can test, as when a cell is empty.

    `rows` are over a parameter's first coefficients, and the result is over all `params`.
    """
    start = int(fitted.names.str.startswith(f"{name}.").argmax())
    matrix = sparse.csr_array((rows.data, (rows.row, start + rows.col)), (rows.shape[0], len(fitted.names)))
    if fitted.estimable.all() or not (broken := broken_relations(fitted, matrix)).any():
        return as_rows(matrix)
    broken = broken[:, broken.any(axis=0)]
    return complement(broken / np.abs(broken).max(axis=0), _RANK) @ as_rows(matrix)


def _type_3(fitted: FittedModel, name: str, term: TermInfo) -> Any:
    return _estimable(fitted, name, fitted.predictors[name].design.balanced_rows(term.label))


def _type_2(fitted: FittedModel, name: str, term: TermInfo) -> Any:
    """The part of a term's hypothesis that is uncorrelated with those of the terms that contain it.

    Its statistic is that of dropping the term with all of those, less that of dropping only those (Fox 2016).
    The straight lines of ``pb(x, by=g)`` are ``x:g``, so they count among them.
    """
    predictor = fitted.predictors[name]
    positions = np.array(list(predictor.reported.values()))
    above = [other.label for other in predictor.design.terms if term.factors < other.factors]
    above += [call.label for call in predictor.design.specials if set(term.variables) < set(call.variables)]
    columns = [i for label in above for i in predictor.term_columns.get(label, ())]

    def dropping(columns: list[int]) -> Any:
        own = np.flatnonzero(np.isin(positions, columns))
        rows = sparse.coo_array((np.ones(len(own)), (np.arange(len(own)), own)), (len(own), len(positions)))
        return _estimable(fitted, name, rows)

    both = dropping([*columns, *predictor.term_columns[term.label]])
    if not (columns and len(larger := dropping(columns))):
        return both
    larger, both = (_standardised(fitted, rows) for rows in (larger, both))
    covariance = larger @ fitted.to_reported @ fitted.covariance @ (both @ fitted.to_reported).T
    return np.linalg.qr(np.asarray(covariance).T, "complete")[0].T[len(larger) :] @ both


def _standardised(fitted: FittedModel, matrix: Any) -> Any:
    """Rows scaled to a standard error of 1, so that the covariates' units do not matter."""
    working = matrix @ fitted.to_reported
    return multiply(sparse.diags_array(row_forms(working, fitted.covariance, working) ** -0.5), matrix)
