"""The summary of a fit, laid out like R's, as text, HTML and LaTeX."""

from __future__ import annotations

import csv
import html
import io
import textwrap
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from ..inference.term_tests import smooth_table
from ..inference.wald import tidy
from ..model import FittedModel

_WIDTH = 78
_STARS = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_COVARIANCES = {
    "nonrobust": "observed information",
    "qr": 'R\'s type="qr", one parameter at a time',
    "optimhess": "R's finite differences (optimHess)",
}
_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


class Block(SimpleTable):
    """A table whose cells stay text in every format. `align` has an l or r for each column."""

    def __init__(self, rows: list[list[str]], align: str, headers: list[str] | None = None, title: str = "") -> None:
        super().__init__([row[1:] for row in rows], headers and headers[1:], [row[0] for row in rows], title)
        self._rows, self._align, self._headed = [headers, *rows] if headers else rows, align, bool(headers)

    def as_text(self, **_: Any) -> str:
        widths = [max(len(row[j]) for row in self._rows) for j in range(len(self._align))]
        lines = [
            "  ".join(
                cell.ljust(n) if side == "l" else cell.rjust(n) for cell, n, side in zip(row, widths, self._align)
            )
            for row in self._rows
        ]
        return "\n".join(line.rstrip() for line in [self.title, *lines] if line)

    def as_csv(self, **_: Any) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([[self.title]] * bool(self.title) + self._rows)
        return text.getvalue()

    def as_html(self, **_: Any) -> str:
        lines = ['<table class="simpletable">', f"<caption>{html.escape(self.title)}</caption>" if self.title else ""]
        for i, row in enumerate(self._rows):
            tags = ["th" if j == 0 or (i == 0 and self._headed) else "td" for j in range(len(row))]
            sides = ["left" if side == "l" else "right" for side in self._align]
            cells = (f'<{t} style="text-align: {s}">{html.escape(cell)}</{t}>' for t, s, cell in zip(tags, sides, row))
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join([*lines, "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        lines = [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self._rows]
        if self._headed:
            lines.insert(1, r"\hline")
        if self.title:
            lines.insert(0, rf"\multicolumn{{{len(self._align)}}}{{l}}{{{self.title.translate(_LATEX)}}} \\")
        table = "\n".join([rf"\begin{{tabular}}{{{self._align}}}", r"\hline", *lines, r"\hline", r"\end{tabular}"])
        return f"\\begin{{center}}\n{table}\n\\end{{center}}" if center else table


class GAMLSSSummary(Summary):
    """`tables` holds the description, a table for each estimated parameter, any smooth terms, and the fit."""

    def __init__(self, tables: list[Block], notes: list[str]) -> None:
        super().__init__()
        self.tables, self.extra_txt = tables, "\n".join(notes)

    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        body = f"\n{'-' * _WIDTH}\n".join(table.as_text() for table in self.tables)
        return "\n".join(["=" * _WIDTH, body, "=" * _WIDTH, *(textwrap.fill(note, _WIDTH) for note in self._notes())])

    def as_csv(self) -> str:
        notes = [Block([[note] for note in self._notes()], "l").as_csv()] if self._notes() else []
        return "\n".join([*(table.as_csv() for table in self.tables), *notes])

    def as_html(self) -> str:
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        return "\n".join([*(table.as_html() for table in self.tables), *notes])

    def as_latex(self) -> str:
        notes = [note.translate(_LATEX) for note in self._notes()]
        return "\n\n".join([*(table.as_latex_tabular() for table in self.tables), *notes])


def summary(fitted: FittedModel) -> Summary:
    """The model, each parameter's coefficients, the smooth terms and the fit. It has `as_html` and `as_latex`."""
    tables = [_description(fitted)]
    tables += [_coefficients(fitted, name, part) for name, part in tidy(fitted).groupby("parameter", sort=False)]
    smooths = smooth_table(fitted)
    if len(smooths):
        tables.append(_smooths(smooths))
    notes = [_STARS, *(f"Warning: {' '.join(str(warning).split())}" for warning in fitted.warnings)]
    if smooths["statistic"].notna().any():
        notes.insert(
            1, "A spline's row among the coefficients is its linear part alone. Tests of smooth terms are approximate."
        )
    return GAMLSSSummary([*tables, _statistics(fitted)], notes)


def _description(fitted: FittedModel) -> Block:
    family, model = fitted.family, fitted.spec
    rows = [["Family:", f"{family.name} ({family.description})" if family.description else family.name]]
    for name in family.parameter_names:
        text = " ".join(model.formulas.get(name, "").split())
        if name in model.fixed:
            text = f"{text}, fixed at {model.fixed[name]:g}".removeprefix(", ")
        rows.append([f"{name} formula:", text])
    method = "RS, then Newton steps" if fitted.facts.n_newton else "RS"
    rows.append(["Fitting method:", f"{method} ({'converged' if fitted.facts.converged else 'NOT CONVERGED'})"])
    rows.append(
        [
            "Standard errors:",
            _COVARIANCES.get(fitted.covariance_choice.kind, f"sandwich ({fitted.covariance_choice.kind})"),
        ]
    )
    return Block(rows, "ll", title="GAMLSS Results")


def _coefficients(fitted: FittedModel, name: str, table: Any) -> Block:
    rows = [
        [row.term, _number(row.estimate), _number(row.std_error), _fixed(row.statistic), *_p_value(row.p_value)]
        for row in table.itertuples()
    ]
    letter = "t" if fitted.use_t else "z"
    headers = ["", "Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)", ""]
    return Block(
        rows, "lrrrrl", headers, f"{name.capitalize()} coefficients (link function: {fitted.family.links[name].name})"
    )


def _smooths(table: Any) -> Block:
    rows = []
    for label, row in table.iterrows():
        detail = "" if np.isnan(row["sd"]) else f"sd {row['sd']:.4g}"
        if row["powers"]:
            detail = "powers " + ", ".join(f"{power:g}" for power in row["powers"])
        test = ["", "", ""] if np.isnan(row["statistic"]) else [_fixed(row["statistic"]), *_p_value(row["p_value"])]
        rows.append(
            [label, f"{row['edf']:.2f}", "" if np.isnan(row["lambda"]) else f"{row['lambda']:.4g}", *test, detail]
        )
    return Block(rows, "lrrrrll", ["", "edf", "lambda", "F", "p-value", "", ""], "Smooth and random terms")


def _statistics(fitted: FittedModel) -> Block:
    rows = [["No. of observations in the fit:", str(fitted.nobs)]]
    if fitted.data_facts.n_dropped:
        rows.append(["Rows dropped for missing values:", str(fitted.data_facts.n_dropped)])
    rows += [
        ["Degrees of freedom for the fit:", f"{round(fitted.facts.df_fit, 3):.12g}"],
        ["Residual degrees of freedom:", f"{round(fitted.df_resid, 3):.12g}"],
        ["RS cycles:", str(fitted.facts.n_cycles)],
        *([["Newton steps:", str(fitted.facts.n_newton)]] if fitted.facts.n_newton else []),
        ["Global Deviance:", f"{fitted.facts.global_deviance:.3f}"],
        ["AIC:", f"{fitted.gaic(2):.3f}"],
        ["SBC:", f"{fitted.gaic(np.log(fitted.nobs)):.3f}"],
    ]
    return Block(rows, "lr")


def _number(value: float) -> str:
    if np.isnan(value):
        return "NA"
    return f"{value:.6f}" if 1e-3 <= abs(value) < 1e6 or value == 0 else f"{value:.3e}"


def _fixed(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3e}"


def _p_value(p: float) -> list[str]:
    text = "NA" if np.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else f"{p:.6f}"
    return [text, next((mark for cut, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")) if p < cut), "")]
