"""What each term does: contributions, effect curves and partial residuals."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...design import LinearPredictor
from ...likelihood import Likelihood
from ...model import FittedModel, RandomCurves, RandomTerm
from .. import grid
from ..data import PredictionData
from ..linear import term_parts
from .smooth_effects import combinations, held_values, level_curves, smooth_effect, thinned, with_results
from .smooths import get_smooth


def contributions(fitted: FittedModel, newdata: Any = None, which: str = "mu", *, center: bool = False) -> pd.DataFrame:
    """Each term's share of a parameter's linear predictor: one column a term, rows summing to the predictor."""
    predictor, cases = fitted.predictor(which), PredictionData(fitted, newdata)
    rows = cases.values([which])[which]
    parts = term_parts(fitted, which, rows)
    if center:
        means = {
            label: predictor.means[columns] @ fitted.natural(which)[columns]
            for label, columns in predictor.term_columns.items()
        }
        centred = {label: part - means.get(label, 0.0) for label, part in parts.items() if label != "Intercept"}
        parts = {"Intercept": np.full(len(rows), sum(means.values()))} | centred
    if rows.offset is not None:
        parts[" + ".join(predictor.design.offsets)] = rows.offset
    return pd.DataFrame({label: rows.spread(part) for label, part in parts.items()}, cases.index)


def term_effects(
    fitted: FittedModel, which: str = "mu", newdata: Any = None, *, alpha: float = 0.05, exponentiate: bool = False
) -> dict[str, pd.DataFrame]:
    """Each term's effect on the link scale, measured from its training average, with a pointwise band."""
    predictor, data = fitted.predictor(which), PredictionData(fitted, newdata).data
    if exponentiate:
        required_ratio(fitted, which)
    tables = {
        t.label: _effect(fitted, which, t.label, t.variables, data, alpha)
        for t in predictor.design.terms
        if t.variables
    }
    ordinary = set(tables)
    for j, (call, smooth) in enumerate(zip(predictor.design.specials, predictor.terms)):
        if isinstance(smooth, RandomCurves):
            tables[smooth.label] = level_curves(fitted, which, j, data)
        elif isinstance(smooth, RandomTerm):
            fit = get_smooth(fitted, smooth.label, which)
            table = fit.coef.index.to_frame(index=False)
            if smooth.kernel:  # the times or places, and then the group
                table = table.iloc[:, [*range(1, table.shape[1]), 0]].astype({table.columns[0]: object})
            else:
                table = table.astype(object).iloc[:, ::-1]
                table.columns = [call.inputs[smooth.key], "term"][: table.shape[1]]
            tables[smooth.label] = table.assign(effect=fit.coef.to_numpy(), se=np.asarray(fit.se))
        else:
            tables[smooth.label] = smooth_effect(fitted, which, j, data)
    critical = fitted.critical(alpha)
    tables = {
        k: t if k in ordinary else t.assign(lower=t.effect - critical * t.se, upper=t.effect + critical * t.se)
        for k, t in tables.items()
    }
    return {label: as_ratios(table) for label, table in tables.items()} if exponentiate else tables


def ratio_name(fitted: FittedModel, which: str) -> str | None:
    """What the exponential of an effect on a parameter is, if its link makes it anything."""
    return {"log": "ratio", "logit": "odds ratio"}.get(fitted.family.links[which].name)


def required_ratio(fitted: FittedModel, which: str) -> str:
    if (name := ratio_name(fitted, which)) is None:
        link = fitted.family.links[which].name
        raise ValueError(f"exponentiate=True needs a log or logit link, but that of {which} is {link}.")
    return name


@np.errstate(over="ignore")
def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `term_effects`, exponentiated. The standard error is the delta method's."""
    return table.assign(**np.exp(table[["effect", "lower", "upper"]]), se=table["se"] * np.exp(table["effect"]))


def _effect(
    fitted: FittedModel, which: str, label: str, variables: Any, data: pd.DataFrame, alpha: float
) -> pd.DataFrame:
    """An ordinary term, along its most nearly continuous variable, at a few values of any others."""
    predictor = fitted.predictors[which]
    x = max(variables, key=lambda name: (grid.is_quantity(data[name]), data[name].nunique()))
    as_factor = any(label == t.label and t.factors & set(predictor.design.levels) for t in predictor.design.terms)
    values = grid.distinct(data[x]) if as_factor else grid.values_along(data[x])
    table = combinations({x: thinned(values)} | {name: held_values(data[name]) for name in variables if name != x})
    typical = {name: grid.typical(data[name]) for name in predictor.design.variables if name not in variables}
    rows = predictor.evaluate(table.assign(**typical), random=False, caution=False)
    columns, where = predictor.term_columns[label], fitted.columns[which]
    rows = fitted.span.estimable_rows(which, predictor, rows, True, columns)
    loadings = (rows.x[:, columns] - predictor.means[columns]) @ predictor.to_natural[columns]
    loadings = np.pad(loadings, ((0, 0), (where.start, len(fitted.coefs) - where.stop)))
    (effect, se), (centre, spread) = (
        (loadings @ own.coefs, np.sqrt(np.abs(np.vecdot(loadings @ own.covariance, loadings))))
        for own in (fitted, fitted.corrected)
    )
    reach = fitted.critical(alpha, fitted.df_of(loadings)) * spread
    if as_factor and len(values) <= 12 and data[x].dtype.kind in "iuf" and len(variables) == 1:
        table = table.astype(object)
    table = with_results(table, rows.spread(effect), rows.spread(se))
    return table.assign(lower=rows.spread(centre - reach), upper=rows.spread(centre + reach))


def partial_residuals(fitted: FittedModel, which: str = "mu", newdata: Any = None) -> pd.DataFrame:
    """Each term's centred effect plus the parameter's working residual, score over information, on the link scale."""
    predictor, cases, family = fitted.predictor(which), PredictionData(fitted, newdata), fitted.family
    k = family.parameter_names.index(which)
    offsets = [LinearPredictor(offset=np.array(cases.column(e))) for e in cases.etas(family.parameter_names).values()]
    with np.errstate(all="ignore"):
        likelihood = Likelihood(family, cases.observations, offsets)
        _, score, weight = likelihood.by_row(np.zeros(0), (k,), "scoring")
    weight = weight if likelihood.derivatives.stated[k] else pd.Series(weight).mean()  # one squared score is noisy
    varying = [smooth.label for smooth in predictor.smooths if smooth.is_varying]
    table = contributions(fitted, newdata, which, center=True).drop(columns=["Intercept", *varying])
    return table + (score / weight)[:, None]
