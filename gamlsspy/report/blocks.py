"""Tables whose cells stay text, as plain text, HTML, LaTeX and CSV."""

from __future__ import annotations

import csv
import html
import io
import re
import textwrap
from collections.abc import Collection
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

_WIDTH = 78
_SIDES = {"l": "left", "c": "center", "r": "right"}
_PADS = {"l": str.ljust, "c": str.center, "r": str.rjust}
#: A cell that a spreadsheet would run as a formula. An apostrophe before it keeps it text. Negative numbers are safe.
_FORMULA = re.compile(r"(?!-(?:inf|[\d.,]+(?:e[-+]?\d+)?)\**$)\s*[-=+@]").match
_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


class Block(SimpleTable):
    """A table whose cells stay text in every format.

    `align` has an l, c or r for each column, and a line is drawn above each of the rows in `rules`. Two spaces at the
    start of a row indent it.
    """

    def __init__(
        self,
        rows: list[list[str]],
        align: str,
        headers: list[str] | None = None,
        title: str = "",
        rules: Collection[int] = (),
    ) -> None:
        super().__init__([row[1:] for row in rows], headers and headers[1:], [row[0] for row in rows], title)
        self.rows, self._align, self._headed = [headers, *rows] if headers else rows, align, bool(headers)
        self._rules = {i + self._headed for i in rules}

    def as_text(self, **_: Any) -> str:
        widths = [max(len(row[j]) for row in self.rows) for j in range(len(self._align))]
        lines = [self.title] * bool(self.title)
        for i, row in enumerate(self.rows):
            lines += ["-" * (sum(widths) + 2 * len(widths) - 2)] * (i in self._rules)
            lines.append("  ".join(_PADS[side](cell, n) for cell, n, side in zip(row, widths, self._align)).rstrip())
        return "\n".join(lines)

    def as_csv(self, **_: Any) -> str:
        text = io.StringIO()
        rows = [[self.title]] * bool(self.title) + self.rows
        csv.writer(text, lineterminator="\n").writerows(["'" * bool(_FORMULA(c)) + c for c in row] for row in rows)
        return text.getvalue()

    def as_html(self, **_: Any) -> str:
        lines = ['<table class="simpletable">', f"<caption>{html.escape(self.title)}</caption>" if self.title else ""]
        for i, row in enumerate(self.rows):
            tags = ["th" if j == 0 or (i == 0 and self._headed) else "td" for j in range(len(row))]
            styles = [
                f"text-align: {_SIDES[side]}" + "; border-top: 1px solid" * (i in self._rules) for side in self._align
            ]
            styles[0] += "; padding-left: 1.5em; font-weight: normal" * row[0].startswith("  ")
            cells = (f'<{t} style="{s}">{html.escape(cell)}</{t}>' for t, s, cell in zip(tags, styles, row))
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join([*lines, "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        lines = []
        for i, row in enumerate(self.rows):
            lines += [r"\hline"] * (i in self._rules or (self._headed and i == 1))
            indent = r"\quad" * row[0].startswith("  ")
            lines.append(indent + " & ".join(cell.translate(_LATEX) for cell in row) + r" \\")
        if self.title:
            lines.insert(0, rf"\multicolumn{{{len(self._align)}}}{{l}}{{{self.title.translate(_LATEX)}}} \\")
        table = "\n".join([rf"\begin{{tabular}}{{{self._align}}}", r"\hline", *lines, r"\hline", r"\end{tabular}"])
        return f"\\begin{{center}}\n{table}\n\\end{{center}}" if center else table


class GAMLSSSummary(Summary):
    """Some `tables`, one under another, and notes."""

    def __init__(self, tables: list[Block], notes: list[str]) -> None:
        super().__init__()
        self.tables, self.extra_txt = tables, "\n".join(notes)

    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_text(self) -> str:
        texts = [table.as_text() for table in self.tables]
        width = _WIDTH if len(texts) > 1 else max(map(len, texts[0].splitlines()))
        notes = (textwrap.fill(note, max(width, _WIDTH)) for note in self._notes())
        return "\n".join(["=" * width, f"\n{'-' * width}\n".join(texts), "=" * width, *notes])

    def as_csv(self) -> str:
        notes = [Block([[note] for note in self._notes()], "l").as_csv()] if self._notes() else []
        return "\n".join([*(table.as_csv() for table in self.tables), *notes])

    def as_html(self) -> str:
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        return "\n".join([*(table.as_html() for table in self.tables), *notes])

    def as_latex(self) -> str:
        notes = [note.translate(_LATEX) for note in self._notes()]
        return "\n\n".join([*(table.as_latex_tabular() for table in self.tables), *notes])


def stars_for(p: float) -> str:
    """R's marks of significance."""
    return next((mark for cut, mark in ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")) if p < cut), "")
