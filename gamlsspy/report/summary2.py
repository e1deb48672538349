"""The summary in statsmodels' second form, whose tables are data frames."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd
from statsmodels.iolib.summary2 import Summary

from ..model import FittedModel
from .blocks import Block, GAMLSSSummary
from .summary import coefficient_table, description, statistics, summary


class FrameSummary(Summary):
    """statsmodels would pass the labels to HTML and LaTeX as markup, so these forms are drawn as `summary`'s are."""

    def _drawn(self) -> GAMLSSSummary:
        blocks: list[Block] = []
        for table, settings in zip(self.tables, self.settings):
            cells = table.reset_index(allow_duplicates=True) if settings["index"] else table
            rows = [
                [settings["float_format"] % cell if isinstance(cell, float) else str(cell) for cell in row]
                for row in cells.to_numpy(object)
            ]
            headers = [""] * settings["index"] + list(map(str, table.columns)) if settings["header"] else None
            align = "l" + settings["align"] * (cells.shape[1] - 1)
            blocks.append(Block(rows, align, headers, "" if blocks else self.title or ""))
        return GAMLSSSummary(blocks, self.extra_txt)

    def as_html(self) -> str:
        return self._drawn().as_html()

    def as_latex(self, label: str = "") -> str:
        text = self._drawn().as_latex()
        return f"\\begin{{table}}\n{text}\n\\label{{{label}}}\n\\end{{table}}" if label else text


def summary2(
    fitted: FittedModel,
    yname: str | None,
    xname: Sequence[str] | None,
    title: str | None,
    alpha: float,
    float_format: str,
) -> Summary:
    """Its first table describes the model and the fit, and its second has all the coefficients."""
    about, letter = description(fitted, yname, title), "t" if fitted.use_t else "z"
    headings = ["Coef.", "Std.Err.", letter, f"P>|{letter}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    found = FrameSummary()
    found.add_title(about.title)
    facts = about.rows + (statistics(fitted).rows if fitted.nobs else [])
    found.add_df(pd.DataFrame(facts), index=False, header=False, align="l")
    found.add_df(
        coefficient_table(fitted, xname, alpha).iloc[:, 2:].set_axis(headings, axis=1), float_format=float_format
    )
    for block in summary(fitted).tables[1 + len(fitted.params.index.str.split(".").str[0].unique()) : -1]:
        found.add_df(pd.DataFrame(block.rows[1:], columns=block.rows[0]), index=False)
    for warning in fitted.warnings:
        found.add_text(f"Warning: {warning}")
    return found
