"""Several models in one table, a column each."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from statsmodels.iolib.summary import Summary

from ..inference.evidence import Basis
from ..inference.term_tests import smooth_table
from ..inference.wald import ratio_table, tidy
from ..model import FittedModel
from ..prediction.random_effects import variance_components
from ..prediction.terms.contributions import ratio_name
from .blocks import Block, GAMLSSSummary, stars_for

_ERRORS = "Standard errors are in parentheses."
_STARS = "*** p < 0.001, ** p < 0.01, * p < 0.05"


class Style(NamedTuple):
    """The arguments of `gamlsspy.summary_col` that say what a cell holds."""

    float_format: str
    stars: bool
    conf_int: bool
    alpha: float
    exponentiate: bool


def side_by_side(fits: Mapping[str, FittedModel], style: Style, labels: Mapping[str, str]) -> Summary:
    """See `gamlsspy.summary_col`."""
    columns, basis = [_cells(fitted, style) for fitted in fits.values()], Basis.of(fits.values())
    known = {text for own in columns for name, _, term in own for text in (name, term, f"{name}.{term}")}
    if unknown := [key for key in labels if key not in known]:
        near = "".join(f" Did you mean {text!r}?" for text in difflib.get_close_matches(str(unknown[0]), known, 1))
        raise ValueError(f"labels has {unknown[0]!r}, which is no parameter or term of these models.{near}")
    if any(fitted.rows is None for fitted in fits.values()):
        basis = Basis(basis.random)  # allowing for sampling weights needs the rows
    rows, rules = [["Family", *(fitted.family.name for fitted in fits.values())]], []
    for name in dict.fromkeys(name for fitted in fits.values() for name in fitted.family.parameter_names):
        rules.append(len(rows))
        rows.append([str(labels.get(name, name)), *(_link(fitted, name, style) for fitted in fits.values())])
        for key in dict.fromkeys(
            key for kind in (0, 1, 2) for own in columns for key in own if key[:2] == (name, kind)
        ):
            first, second = zip(*(own.get(key, ("", "")) for own in columns))
            label = labels.get(f"{name}.{key[2]}", key[2] if key[2] == name else labels.get(key[2], key[2]))
            rows += [[f"  {label}", *first], *([["", *second]] if any(second) else [])]
    rules.append(len(rows))
    figures = [_figures(fitted, basis) for fitted in fits.values()]
    rows += [[label, *(own[label] for own in figures)] for label in figures[0]]

    notes = [f"{100 * (1 - style.alpha):g}% confidence intervals are in brackets." if style.conf_int else _ERRORS]
    notes += [_STARS] * style.stars
    if basis != Basis():
        notes.append(f"The likelihoods are {basis}.")
    if len({(fitted.nobs, fitted.response.label) for fitted in fits.values()}) > 1:
        notes.append("The models differ in their rows or responses, so their deviances and criteria do not compare.")
    notes += [f"{label} has not converged." for label, fitted in fits.items() if not fitted.facts.converged]
    return GAMLSSSummary([Block(rows, "l" + "c" * len(fits), ["", *fits], rules=rules)], notes)


def _link(fitted: FittedModel, name: str, style: Style) -> str:
    if name in fitted.spec.fixed:
        return f"fixed at {fitted.spec.fixed[name]:g}"
    if style.exponentiate and name in fitted.predictors and (ratio := ratio_name(fitted, name)):
        return f"{ratio}s"
    return f"{fitted.family.links[name].name} link" if name in fitted.predictors else ""


def _cells(fitted: FittedModel, style: Style) -> dict[tuple[str, int, str], tuple[str, str]]:
    """The two lines of each coefficient, smooth term and random effect, by parameter, kind and label."""

    def number(value: float) -> str:
        text = style.float_format % value
        # A coefficient in small units must not read as zero.
        return "NA" if np.isnan(value) else f"{value:.1e}" if value and not text.strip("-0. ") else text

    def marks(p: float) -> str:
        return stars_for(p).strip(".") * style.stars  # a dot would read as part of the number

    def spread(row: Any) -> str:
        return f"[{number(row.conf_low)}, {number(row.conf_high)}]" if style.conf_int else f"({number(row.std_error)})"

    cells = {
        (row.parameter, 0, row.term): (
            number(row.estimate) + marks(row.p_value),
            "" if np.isnan(row.std_error) else spread(row),
        )
        for row in (ratio_table if style.exponentiate else tidy)(fitted, style.alpha).itertuples()
        if row.term in fitted.predictors[row.parameter].design.column_names
    }
    random = {term for group in fitted.groups for term in group.terms}
    for row in smooth_table(fitted).itertuples():
        if (row.parameter, row.term) not in random:
            cells[row.parameter, 1, row.term] = f"{row.edf:.1f} df{marks(row.p_value)}", ""
    for row in variance_components(fitted, style.alpha).itertuples() if random else ():
        interval = f"[{number(row.sd_lower)}, {number(row.sd_upper)}]" if style.conf_int and row.sd_upper >= 0 else ""
        cells[row.parameter, 2, f"sd({row.term} | {row.group})"] = number(row.sd), interval
    return cells


def _figures(fitted: FittedModel, basis: Basis) -> dict[str, str]:
    deviance, df = basis.figures(fitted)
    size = basis.nobs(fitted) or np.nan
    values = {"df": df, "Deviance": deviance, "AIC": deviance + 2 * df, "SBC": deviance + np.log(size) * df}
    texts = {label: "" if np.isnan(value) else f"{value:.1f}" for label, value in values.items()}
    return {"Observations": f"{fitted.nobs or ''}", **texts, "df": texts["df"].removesuffix(".0")}
