"""What each term does: contributions, effect curves and partial residuals."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..design import LinearPredictor
from ..likelihood import Likelihood
from ..model import FittedModel, RandomTerm, SmoothTerm
from . import grid
from .data import PredictionData
from .linear import term_parts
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
        parts = {"Intercept": np.full(len(rows.x), sum(means.values()))} | centred
    if rows.offset is not None:
        parts[" + ".join(predictor.design.offsets)] = rows.offset
    return pd.DataFrame({label: rows.spread(part) for label, part in parts.items()}, cases.index)


def term_effects(
    fitted: FittedModel, which: str = "mu", newdata: Any = None, *, alpha: float = 0.05
) -> dict[str, pd.DataFrame]:
    """Each term's effect on the link scale, measured from its training average, with a pointwise band."""
    predictor, data = fitted.predictor(which), PredictionData(fitted, newdata).data
    tables = {
        t.label: _effect(fitted, which, t.label, t.variables, data) for t in predictor.design.terms if t.variables
    }
    for call, smooth in zip(predictor.design.specials, predictor.terms):
        if isinstance(smooth, RandomTerm):
            fit = get_smooth(fitted, smooth.label, which)
            table = fit.coef.index.to_frame(index=False).astype(object).iloc[:, ::-1]
            table.columns = [call.inputs[smooth.key], "term"][: table.shape[1]]
            tables[smooth.label] = table.assign(effect=fit.coef.to_numpy(), se=np.asarray(fit.se))
        else:
            tables[smooth.label] = _effect(fitted, which, smooth.label, call.variables, data, smooth)
    critical = fitted.critical(alpha)
    return {k: t.assign(lower=t.effect - critical * t.se, upper=t.effect + critical * t.se) for k, t in tables.items()}


def _effect(
    fitted: FittedModel, which: str, label: str, variables: Any, data: pd.DataFrame, smooth: SmoothTerm | None = None
) -> pd.DataFrame:
    predictor = fitted.predictors[which]
    varying = smooth is not None and smooth.by is not None and smooth.by_levels is None
    variables = list(variables[:1] if varying else variables)
    x = variables[0] if smooth else max(variables, key=lambda v: (grid.is_quantity(data[v]), data[v].nunique()))
    others = [name for name in variables if name != x]
    settings = [
        data[name].dropna().quantile([0.1, 0.5, 0.9], interpolation="lower").unique()
        if grid.is_quantity(data[name]) and data[name].nunique() > 12
        else grid.values_along(data[name])
        for name in others
    ]
    as_factor = any(label == t.label and t.factors & set(predictor.design.levels) for t in predictor.design.terms)
    values = grid.distinct(data[x]) if as_factor else grid.values_along(data[x])
    values = values.iloc[np.unique(np.linspace(0, len(values) - 1, 2 * grid.POINTS).astype(int))]
    base = grid.along(data, list(predictor.design.variables), x, values)
    points = pd.concat([base.assign(**dict(zip(others, at))) for at in itertools.product(*settings)], ignore_index=True)

    rows = predictor.evaluate(points, random=False, caution=False)
    columns = predictor.term_columns[label]
    if smooth is not None and varying:
        j = [other.label for other in predictor.terms].index(label)
        unit = rows.specials[j] | {smooth.by: np.full(len(rows.x), smooth.by_centre + 1)}
        rows = replace(rows, specials=[*rows.specials[:j], unit, *rows.specials[j + 1 :]])
    centred = predictor.natural_columns(rows)[columns].T - (0.0 if varying else predictor.means[columns])
    loadings, where = centred @ predictor.to_natural[columns], fitted.columns[which]
    variance = ((loadings @ fitted.covariance[where, where]) * loadings).sum(axis=1)
    table = points[[x, *others]].rename(columns=lambda n: f"{n} " if n in ("effect", "se", "lower", "upper") else n)
    if as_factor and len(values) <= 12 and data[x].dtype.kind in "iuf" and not others:
        table = table.astype(object)
    return table.assign(effect=rows.spread(loadings @ fitted.coefs[where]), se=rows.spread(np.sqrt(np.abs(variance))))


def partial_residuals(fitted: FittedModel, which: str = "mu", newdata: Any = None) -> pd.DataFrame:
    """Each term's centred effect plus the parameter's working residual, score over information, on the link scale."""
    predictor, cases, family = fitted.predictor(which), PredictionData(fitted, newdata), fitted.family
    k = family.parameter_names.index(which)
    offsets = [LinearPredictor(offset=np.array(cases.column(e))) for e in cases.etas(family.parameter_names).values()]
    with np.errstate(all="ignore"):
        likelihood = Likelihood(family, cases.observations, offsets)
        _, score, weight = likelihood.by_row(np.zeros(0), (k,), "scoring")
    weight = weight if likelihood.derivatives.stated[k] else np.nanmean(weight)  # one squared score is too noisy
    varying = [smooth.label for smooth in predictor.smooths if smooth.by and smooth.by_levels is None]
    table = contributions(fitted, newdata, which, center=True).drop(columns=["Intercept", *varying])
    return table + (score / weight)[:, None]
