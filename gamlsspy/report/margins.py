"""The printed form of ``get_margeff``."""

from __future__ import annotations

from statsmodels.iolib.summary import Summary

from ..inference.margeff import Margins
from .blocks import Block, GAMLSSSummary


class PrintableMargins(Margins):
    __doc__ = Margins.__doc__

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table as text, HTML, LaTeX or CSV."""
        table = self.summary_frame(alpha)
        rows = [[str(name), *(f"{value:.4g}" for value in row)] for name, row in table.iterrows()]
        headers = ["", *table.columns[:4], f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return GAMLSSSummary([Block(rows, "lrrrrrr", headers, "GAMLSS Marginal Effects")], [])
