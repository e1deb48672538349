"""A smooth term's effect, with its standard error, over a grid that suits its picture."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...formula import Special, formula_variables
from ...model import DesignValues, FittedModel, RandomCurves, SmoothTerm
from ...model.random_terms import group_name
from .. import grid
from ..random_effects import effects_of

#: The points along each side of a surface.
SIDE = 50
#: The columns that follow a term's variables in its table.
RESULTS = ("effect", "se", "lower", "upper")


def picture_of(smooth: SmoothTerm) -> str:
    """The term's own choice of picture, or else the one that suits its inputs."""
    quantities = len(smooth.keys) - sum(levels is not None for levels in smooth.term.training_levels())
    return smooth.term.picture() or ("effects", "curve", "surface")[min(quantities, 2)]


def held_values(column: pd.Series) -> Any:
    """The few values of a further variable at which a term is shown: three quantiles, or every level."""
    if grid.is_quantity(column) and column.nunique() > 12:
        return column.dropna().quantile([0.1, 0.5, 0.9], interpolation="lower").unique()
    return grid.values_along(column)


def combinations(axes: Mapping[str, Any]) -> pd.DataFrame:
    """Every combination of the values of some variables. The first changes fastest."""
    columns = {name: pd.Series(values).reset_index(drop=True) for name, values in axes.items()}
    places = np.indices([len(column) for column in columns.values()][::-1]).reshape(len(columns), -1)[::-1]
    return pd.DataFrame({name: column.array[at] for (name, column), at in zip(columns.items(), places)})


def with_results(points: pd.DataFrame, effect: np.ndarray, se: np.ndarray) -> pd.DataFrame:
    return points.rename(columns=lambda name: f"{name} " if name in RESULTS else name).assign(effect=effect, se=se)


def smooth_effect(fitted: FittedModel, which: str, position: int, data: pd.DataFrame) -> pd.DataFrame:
    """The table for the smooth term at `position` among a parameter's special terms."""
    predictor, where = fitted.predictors[which], fitted.columns[which]
    smooth, call = predictor.terms[position], predictor.design.specials[position]
    assert isinstance(smooth, SmoothTerm)
    columns = predictor.term_columns[smooth.label]
    mapping = predictor.to_natural[columns]
    coefs, covariance = mapping @ fitted.coefs[where], mapping @ fitted.covariance[where, where] @ mapping.T
    owns = np.split(np.arange(len(columns)), len(smooth.curves))
    if picture_of(smooth) == "coefficients":
        return _coefficients(smooth, call, [(coefs[own], covariance[np.ix_(own, own)]) for own in owns])

    axes, labelled = _axes(smooth, call, data)
    points = combinations(axes)
    # A label that the term knows need not be in the data, as with a region without rows. It goes in afterwards.
    typical = {name: grid.typical(data[name]) for name in call.variables if name in labelled or name not in axes}
    design = predictor.design
    typical |= {name: grid.typical(data[name]) for name in design.variables if name not in call.variables}
    others = [j for j in range(len(design.specials)) if j != position]
    values = DesignValues.of(design.evaluate(points.assign(**typical), skip=others))
    shown = points if values.complete is None else points[values.complete]
    inputs = values.specials[position] | {key: pd.Categorical(shown[name]) for name, key in labelled.items()}
    if smooth.is_varying:
        inputs[smooth.by] = np.full(len(shown), smooth.by_centre + 1)

    # Each row is on one curve, and is measured from the term's average over all its curves.
    mean = np.zeros(len(columns)) if smooth.is_varying else predictor.means[columns]
    shared = covariance @ mean
    effect, variance = np.full(len(shown), -mean @ coefs), np.full(len(shown), mean @ shared)
    for rows, basis, multipliers in smooth.blocks(inputs):
        for curve, own, multiplier in zip(smooth.curves, owns, multipliers):
            on = slice(None) if multiplier is None else np.flatnonzero(multiplier)
            x = basis[on] @ curve.matrix
            effect[rows][on] += x @ coefs[own]
            variance[rows][on] += (x * (x @ covariance[np.ix_(own, own)] - 2 * shared[own])).sum(axis=1)
    return with_results(points, values.spread(effect), values.spread(np.sqrt(np.abs(variance))))


def level_curves(fitted: FittedModel, which: str, position: int, data: pd.DataFrame) -> pd.DataFrame:
    """The table for a term with a curve for each level: each one's departure from the rest of the model."""
    design, term = fitted.predictors[which].design, fitted.predictors[which].terms[position]
    assert isinstance(term, RandomCurves)
    call, own = design.specials[position], effects_of(fitted, which, [term])
    first, *others = formula_variables(f"~ {' + '.join(f'I({call.inputs[key]})' for key in term.keys)}", call.variables)
    axes = {first: _side(data[first]) if grid.is_quantity(data[first]) else grid.distinct(data[first])}
    axes |= {name: held_values(data[name]) for name in others[:1]}
    typical = {name: grid.typical(data[name]) for name in design.quantities if name not in axes}
    skipped = [j for j in range(len(design.specials)) if j != position]
    points = combinations(axes).assign(
        **typical, **{name: 1.0 for name in design.variables if name not in design.quantities}
    )
    values = DesignValues.of(design.evaluate(points, skip=skipped, ungrouped=[position]))
    inputs = {key: column for key, column in values.specials[position].items() if key != "by"}
    rows = values.spread(term.effects(inputs, len(values))) @ own.mapping
    loadings = own.group.loadings
    errors = own.group.variances + loadings @ fitted.covariance @ loadings.swapaxes(1, 2)
    effect, variance = own.group.values @ rows.T, np.vecdot(rows @ errors, rows)
    levels = {term.group: pd.Series(own.group.levels, dtype=object)}
    return with_results(combinations(axes | levels), effect.ravel(), np.sqrt(np.abs(variance)).ravel())


def _axes(smooth: SmoothTerm, call: Special, data: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of each variable, those to plot along first; and the inputs that are simply a column of labels."""

    def variables(key: Any) -> list[str]:
        return formula_variables(f"~ I({call.inputs[key]})", call.variables)

    levels = {key: found for key, found in zip(smooth.keys, smooth.term.training_levels()) if found is not None}
    labelled = {name: key for key in levels if (name := group_name(call.inputs[key])) in call.variables}
    along = list(dict.fromkeys(name for key in smooth.keys if key not in levels for name in variables(key)))
    is_surface = (
        picture_of(smooth) == "surface" and len(along) > 1 and all(grid.is_quantity(data[n]) for n in along[:2])
    )
    if is_surface:
        axes = {name: _side(data[name]) for name in along[:2]}
    else:
        axes = {name: thinned(grid.values_along(data[name])) for name in along[:1]}
    axes |= {name: held_values(data[name]) for name in along[len(axes) : len(axes) + 1]}
    axes |= {name: pd.Series(levels[key], dtype=object) for name, key in labelled.items()}
    for key in levels:
        axes |= {name: grid.distinct(data[name]) for name in variables(key) if name not in axes}
    if smooth.by_levels is not None:
        axes |= {name: held_values(data[name]) for name in variables(smooth.by) if name not in axes}
    return axes, labelled


def thinned(values: pd.Series) -> pd.Series:
    """No more values than a panel can show."""
    return values.iloc[np.unique(np.linspace(0, len(values) - 1, 2 * grid.POINTS).astype(int))]


def _side(column: pd.Series) -> pd.Series:
    values = grid.distinct(column)
    if column.dtype.kind in "Mm":
        return values.iloc[np.unique(np.linspace(0, len(values) - 1, SIDE).astype(int))]
    return pd.Series(np.unique(np.linspace(values.iloc[0], values.iloc[-1], SIDE)))


def _coefficients(smooth: SmoothTerm, call: Special, estimates: list[tuple[np.ndarray, np.ndarray]]) -> pd.DataFrame:
    """One row for each coefficient of the basis, named by its input if there is one each."""
    size = len(smooth.curves[0].matrix)
    axes = {"column": pd.Series(smooth.input_names if len(smooth.keys) == size else range(1, size + 1), dtype=object)}
    if smooth.by_levels is not None:
        axes[call.inputs["by"]] = pd.Series(smooth.by_levels[-len(smooth.curves) :], dtype=object)
    pairs = list(zip((curve.matrix for curve in smooth.curves), estimates))
    effect = np.concatenate([matrix @ coefs for matrix, (coefs, _) in pairs])
    variance = np.concatenate([((matrix @ covariance) * matrix).sum(axis=1) for matrix, (_, covariance) in pairs])
    return with_results(combinations(axes), effect, np.sqrt(np.abs(variance)))
