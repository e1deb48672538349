"""The summary of a fit, laid out like R's, as text, HTML and LaTeX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import Summary

from ..inference.term_tests import smooth_table
from ..inference.wald import tidy
from ..model import FittedModel
from ..prediction.terms.smooths import get_smooth
from .blocks import Block, GAMLSSSummary, stars_for
from .variances import correlation_block, correlation_tables, variance_table

_STARS = "Signif. codes: 0 '***' 0.001 '**' 0.01 '*' 0.05 '.' 0.1 ' ' 1"
_MIXED = (
    "The t tests have Satterthwaite's degrees of freedom. AIC and SBC come from the marginal deviance, which compares "
    "models; the global deviance is at these estimates, given any random effects."
)
_CORRECTED = (
    "P-values and intervals are corrected for few {}, so they do not follow from the t values alone. The estimates and "
    "standard errors are not."
)
_COVARIANCES = {
    "nonrobust": "observed information",
    "qr": 'R\'s type="qr", one parameter at a time',
    "optimhess": "R's finite differences (optimHess)",
}


def summary(
    fitted: FittedModel,
    yname: str | None = None,
    xname: Sequence[str] | None = None,
    title: str | None = None,
    alpha: float | None = None,
) -> Summary:
    """The description, a table for each estimated parameter, any smooth and random terms, and the fit."""
    table = coefficient_table(fitted, xname, 0.05 if alpha is None else alpha)
    tables = [description(fitted, yname, title)]
    tables += [_coefficients(fitted, name, part, alpha) for name, part in table.groupby("parameter", sort=False)]
    smooths = smooth_table(fitted)
    if not fitted.plugs_in_effects:  # the random terms have a table of their own
        smooths = smooths.drop(index=[f"{name}.{label}" for group in fitted.groups for name, label in group.terms])
    if len(smooths):
        tables.append(_smooths(smooths, fitted))
    if fitted.groups and fitted.marginal:
        tables.append(variance_table(fitted, 0.05 if alpha is None else alpha))
        tables += correlation_tables(fitted, 0.05 if alpha is None else alpha)
    if fitted.correlation:
        tables.append(correlation_block(fitted, 0.05 if alpha is None else alpha))
    notes = [_STARS, *(f"Warning: {' '.join(str(warning).split())}" for warning in fitted.warnings)]
    if not fitted.nobs and not fitted.coefs.any():
        notes = ["Each parameter is read from the table. The coefficients are shifts from it, which update() can fit."]
    if fitted.nobs and not fitted.plugs_in_effects:
        notes.insert(1, _MIXED)
    if fitted.corrected is not fitted:
        notes.insert(1, _CORRECTED.format("levels" if fitted.marginal else "rows"))
    if smooths["statistic"].notna().any():
        notes.insert(
            1, "A spline's row among the coefficients is its linear part alone. Tests of smooth terms are approximate."
        )
    return GAMLSSSummary([*tables, statistics(fitted)] if fitted.nobs else tables, notes)


def coefficient_table(fitted: FittedModel, xname: Sequence[str] | None, alpha: float) -> pd.DataFrame:
    """`tidy`, with any other names for the coefficients."""
    table = tidy(fitted, alpha)
    if xname is None:
        return table
    if isinstance(xname, str) or len(xname) != len(table):
        raise ValueError(f"xname must have a name for each of the {len(table)} params.")
    return table.assign(term=list(map(str, xname))).set_axis(list(map(str, xname)))


def description(fitted: FittedModel, yname: str | None, title: str | None) -> Block:
    family, model = fitted.family, fitted.spec
    rows = [["Family:", f"{family.name} ({family.description})" if family.description else family.name]]
    rows += [["Response:", str(yname)]] * (yname is not None)
    for name in family.parameter_names:
        text = " ".join(model.formulas.get(name, "").split())
        if name in model.fixed:
            text = f"{text}, fixed at {model.fixed[name]:g}".removeprefix(", ")
        rows.append([f"{name} formula:", text])
    rows += [["Correlation:", str(model.correlation)]] * bool(model.correlation)
    heading = "GAMLSS Results" if title is None else str(title)
    if not fitted.nobs:
        return Block([*rows, ["Source:", "published, and not fitted here"]], "ll", title=heading)
    method = (
        ", then ".join(["RS"] * bool(fitted.facts.n_cycles) + ["Newton steps"] * bool(fitted.facts.n_newton)) or "RS"
    )
    method = (fitted.marginal and fitted.marginal.method) or method
    rows.append(["Fitting method:", f"{method} ({'converged' if fitted.facts.converged else 'NOT CONVERGED'})"])
    rows.append(
        [
            "Standard errors:",
            _COVARIANCES.get(fitted.covariance_choice.kind, f"sandwich ({fitted.covariance_choice.kind})"),
        ]
    )
    return Block(rows, "ll", title=heading)


def _coefficients(fitted: FittedModel, name: str, table: Any, alpha: float | None) -> Block:
    """With `alpha`, the ends of the confidence intervals come before the tests."""
    letter, ends = "t" if fitted.use_t else "z", [] if alpha is None else [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    rows = [
        [
            row.term,
            *map(_number, [row.estimate, row.std_error, *[row.conf_low, row.conf_high][: len(ends)]]),
            _fixed(row.statistic),
            *_p_value(row.p_value),
        ]
        for row in table.itertuples()
    ]
    headers = ["", "Estimate", "Std. Error", *ends, f"{letter} value", f"Pr(>|{letter}|)", ""]
    title = f"{name.capitalize()} coefficients (link function: {fitted.family.links[name].name})"
    return Block(rows, f"l{'r' * (len(headers) - 2)}l", headers, title)


def _smooths(table: Any, fitted: FittedModel) -> Block:
    rows = []
    for label, row in table.iterrows():
        detail = "" if np.isnan(row["sd"]) else f"sd {row['sd']:.4g}"
        if row["powers"]:
            detail = "powers " + ", ".join(f"{power:g}" for power in row["powers"])
        if row["periods"]:
            detail = "period " + ", ".join(f"{period:g}" for period in row["periods"])
        if row["grown"]:
            detail = f"{detail} grown to {get_smooth(fitted, row['term'], row['parameter']).grown}".strip()
        test = ["", "", ""] if np.isnan(row["statistic"]) else [_fixed(row["statistic"]), *_p_value(row["p_value"])]
        rows.append(
            [label, f"{row['edf']:.2f}", "" if np.isnan(row["lambda"]) else f"{row['lambda']:.4g}", *test, detail]
        )
    return Block(rows, "lrrrrll", ["", "edf", "lambda", "F", "p-value", "", ""], "Smooth and random terms")


def statistics(fitted: FittedModel) -> Block:
    rows = [["No. of observations in the fit:", str(fitted.nobs)]]
    if fitted.rows and (censoring := fitted.rows.observations.censoring):
        each = 1 if (frequencies := fitted.rows.observations.frequencies) is None else frequencies
        counts = [f"{(each * own).sum()} {side}" for side, own in censoring.sides.items() if own.any()]
        rows.append(["Censored:", ", ".join(counts) or "none"])
    if fitted.data_facts.n_dropped:
        rows.append(["Rows dropped for missing values:", str(fitted.data_facts.n_dropped)])
    extra = fitted.facts.smoothing_df
    criteria = [["AIC:", f"{fitted.gaic(2):.3f}"], ["SBC:", f"{fitted.gaic(np.log(fitted.nobs)):.3f}"]]
    if not fitted.plugs_in_effects:
        rows.append(["Marginal deviance:", f"{fitted.marginal_deviance:.3f}"])
        rows += [["Marginal degrees of freedom:", f"{round(fitted.marginal_df, 3):.12g}"], *criteria]
    rows += [
        ["Degrees of freedom for the fit:", f"{round(fitted.facts.df_fit, 3):.12g}"],
        *([["More in AIC and SBC, for choosing the smoothing:", f"{extra:.3f}"]] if extra else []),
        ["Residual degrees of freedom:", f"{round(fitted.df_resid, 3):.12g}"],
        ["RS cycles:", str(fitted.facts.n_cycles)],
        *([["Newton steps:", str(fitted.facts.n_newton)]] if fitted.facts.n_newton else []),
        ["Global Deviance:", f"{fitted.facts.global_deviance:.3f}"],
    ]
    return Block(rows + criteria * fitted.plugs_in_effects, "lr")


def _number(value: float) -> str:
    if np.isnan(value):
        return "NA"
    return f"{value:.6f}" if 1e-3 <= abs(value) < 1e6 or value == 0 else f"{value:.3e}"


def _fixed(value: float) -> str:
    return "NA" if np.isnan(value) else f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3e}"


def _p_value(p: float) -> list[str]:
    text = "NA" if np.isnan(p) else "<2e-16" if p < 2e-16 else f"{p:.2e}" if p < 1e-4 else f"{p:.6f}"
    return [text, stars_for(p)]
