"""Several models in one table, a column each."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from statsmodels.iolib.summary import Summary

from ..inference.evidence import Basis
from ..inference.term_tests import smooth_table
from ..inference.wald import tidy
from ..model import FittedModel
from ..prediction.random_effects import variance_components
from .blocks import Block, GAMLSSSummary, stars_for

_STARS = "*** p < 0.001, ** p < 0.01, * p < 0.05"


def side_by_side(fits: Mapping[str, FittedModel], float_format: str, stars: bool) -> Summary:
    """See `gamlsspy.summary_col`."""
    columns, basis = [_cells(fitted, float_format, stars) for fitted in fits.values()], Basis.of(fits.values())
    if any(fitted.rows is None for fitted in fits.values()):
        basis = Basis(basis.random)  # allowing for sampling weights needs the rows
    rows, rules = [["Family", *(fitted.family.name for fitted in fits.values())]], []
    for name in dict.fromkeys(name for fitted in fits.values() for name in fitted.family.parameter_names):
        rules.append(len(rows))
        rows.append([name, *(_link(fitted, name) for fitted in fits.values())])
        for key in dict.fromkeys(
            key for kind in (0, 1, 2) for own in columns for key in own if key[:2] == (name, kind)
        ):
            first, second = zip(*(own.get(key, ("", "")) for own in columns))
            rows += [[f"  {key[2]}", *first], *([["", *second]] if any(second) else [])]
    rules.append(len(rows))
    figures = [_figures(fitted, basis) for fitted in fits.values()]
    rows += [[label, *(own[label] for own in figures)] for label in figures[0]]

    notes = ["Standard errors are in parentheses.", *[_STARS] * stars]
    if basis != Basis():
        notes.append(f"The likelihoods are {basis}.")
    if len({(fitted.nobs, fitted.response.label) for fitted in fits.values()}) > 1:
        notes.append("The models differ in their rows or responses, so their deviances and criteria do not compare.")
    notes += [f"{label} has not converged." for label, fitted in fits.items() if not fitted.facts.converged]
    return GAMLSSSummary([Block(rows, "l" + "c" * len(fits), ["", *fits], rules=rules)], notes)


def _link(fitted: FittedModel, name: str) -> str:
    if name in fitted.spec.fixed:
        return f"fixed at {fitted.spec.fixed[name]:g}"
    return f"{fitted.family.links[name].name} link" if name in fitted.predictors else ""


def _cells(fitted: FittedModel, float_format: str, stars: bool) -> dict[tuple[str, int, str], tuple[str, str]]:
    """The two lines of each coefficient, smooth term and random effect, by parameter, kind and label."""

    def number(value: float) -> str:
        text = float_format % value
        # A coefficient in small units must not read as zero.
        return "NA" if np.isnan(value) else f"{value:.1e}" if value and not text.strip("-0. ") else text

    def marks(p: float) -> str:
        return stars_for(p).strip(".") * stars  # a dot would read as part of the number

    cells = {
        (row.parameter, 0, row.term): (
            number(row.estimate) + marks(row.p_value),
            "" if np.isnan(row.std_error) else f"({number(row.std_error)})",
        )
        for row in tidy(fitted).itertuples()
        if row.term in fitted.predictors[row.parameter].design.column_names
    }
    random = {term for group in fitted.groups for term in group.terms}
    for row in smooth_table(fitted).itertuples():
        if (row.parameter, row.term) not in random:
            cells[row.parameter, 1, row.term] = f"{row.edf:.1f} df{marks(row.p_value)}", ""
    for row in variance_components(fitted).itertuples() if random else ():
        cells[row.parameter, 2, f"sd({row.term} | {row.group})"] = number(row.sd), ""
    return cells


def _figures(fitted: FittedModel, basis: Basis) -> dict[str, str]:
    deviance, df = basis.figures(fitted)
    size = basis.nobs(fitted) or np.nan
    values = {"df": df, "Deviance": deviance, "AIC": deviance + 2 * df, "SBC": deviance + np.log(size) * df}
    texts = {label: "" if np.isnan(value) else f"{value:.1f}" for label, value in values.items()}
    return {"Observations": f"{fitted.nobs or ''}", **texts, "df": texts["df"].removesuffix(".0")}
