"""The printed form of ``get_margeff``."""

from __future__ import annotations

from statsmodels.iolib.summary import Summary

from ..inference.margeff import Margins
from .blocks import Block, GAMLSSSummary


class PrintableMargins(Margins):
    __doc__ = Margins.__doc__

    def summary(self, alpha: float = 0.05) -> Summary:
        """The table of effects, for printing.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        Summary
            It has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> "income" in fit.get_margeff().summary().as_text()
        True
        """
        table = self.summary_frame(alpha)
        rows = [[str(name), *(f"{value:.4g}" for value in row)] for name, row in table.iterrows()]
        headers = ["", *table.columns[:4], f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return GAMLSSSummary([Block(rows, "lrrrrrr", headers, "GAMLSS Marginal Effects")], [])
