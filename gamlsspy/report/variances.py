"""The parts of a summary for random effects and correlated rows."""

from __future__ import annotations

import numpy as np

from ..inference.correlation import correlation_table
from ..model import FittedModel
from ..model.random_curves import distinct_variances
from ..prediction.correlations import cor_re
from ..prediction.random_effects import every_effect, variance_components
from .blocks import Block


def variance_table(fitted: FittedModel, alpha: float) -> Block:
    """Each effect's standard deviation with its interval, and its correlations with those above it."""
    about = []
    for own in every_effect(fitted):
        terms = own.terms
        sd, levels = np.sqrt(own.covariance.diagonal()), len(terms[0].levels)
        with np.errstate(all="ignore"):
            correlation = own.covariance / np.outer(sd, sd)
        places = [(i, term) for term in terms for i in range(len(term.names))]
        for row, (i, term) in enumerate(places):
            if not distinct_variances(term)[i]:
                continue
            shown = [f"{value:.2f}" if np.isfinite(value) else "NA" for value in correlation[row, row - i : row]]
            about.append((f"{levels:,}" if levels and not row else "", " ".join(shown) if term.correlated else ""))
    rows = [
        [f"{row.parameter}: {row.group}", row.term, levels, *map(_number, (row.sd, row.sd_lower, row.sd_upper)), shown]
        for row, (levels, shown) in zip(variance_components(fitted, alpha).itertuples(), about)
    ]
    last = "Correlation" if any(shown for _, shown in about) else ""
    headers = ["", "Effect", "Levels", "SD", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]", last]
    return Block(rows, "llrrrrl", headers, "Random effects")


def correlation_block(fitted: FittedModel, alpha: float) -> Block:
    rows = [[str(name), *map(_number, row)] for name, row in correlation_table(fitted, alpha).iterrows()]
    headers = ["", "Estimate", "Std. Error", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return Block(rows, "lrrrr", headers, "Correlation of the normal scores")


def correlation_tables(fitted: FittedModel, alpha: float) -> list[Block]:
    """A table of the correlations that the first one cannot show: between parameters, times or places."""
    if not any(term.kernel or term.tie for predictor in fitted.predictors.values() for term in predictor.randoms):
        return []
    rows = [
        [row.group, f"{row.term}, {row.other or row.quantity}", *map(_number, row[-3:])]
        for row in cor_re(fitted, alpha).itertuples()
        if not row.other or row.term.partition(".")[0] != row.other.partition(".")[0]
    ]
    headers = ["", "Effects", "Estimate", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    return [Block(rows, "llrrr", headers, "Correlations of the random effects")] if rows else []


def _number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.4g}"
