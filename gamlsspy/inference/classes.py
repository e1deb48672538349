"""Numbers that a formula cuts into classes, as ``cut(x, 3)``, ``I(x == 1)`` and ``floor(x / 10)`` do."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ..distinct import distinct_rows
from ..formula import quote
from ..model import Predictor
from ..prediction import grid
from .population import Population

#: A term is examined at this many of the number's quantiles and as many of its distinct values, on this many rows.
_POINTS, _ROWS = 100, 5
#: A term is level if it is the same at these shares of the way from one value to the next, in both pairs.
_PROBES = np.array([0.001, 0.002, 0.998, 0.999])
#: Two values of a term are the same if they differ by under this share of its size, which is rounding.
_ROUNDING = 1e-12


def class_values(population: Population, name: str) -> list[Any]:
    """A middle value of each class, lowest first; none if no term is a step function of the number.

    Such a term has no slope, so a slope would miss its effect. It is found by evaluating it, whatever its spelling.
    """
    predictors = [own for own in population.fitted.predictors.values() if _is_transformed(own, name)]
    if not predictors:
        return []
    rows = population.fitted.rows
    column = grid.as_quantity((population if rows is None else rows).data[name]).dropna()
    if column.nunique() < 2 and name in population.fitted.span.ranges:
        low, high = population.fitted.span.ranges[name]
        column = pd.Series(np.linspace(low, high, _POINTS + 1))
    ordered = column.sort_values()
    points = grid.distinct(pd.concat([_spaced(ordered), _spaced(ordered.drop_duplicates())]))
    x, others = grid.as_numbers(points), population.data.take(np.linspace(0, len(population.data) - 1, _ROWS).round())
    if len(x) < 2:
        return []
    steps = [step for predictor in predictors for step in _steps(predictor, others, name, x)]
    if not steps:
        return []
    codes = distinct_rows([np.concatenate(steps, axis=1, dtype=float)]).codes
    examined = ordered[ordered.isin(points)]
    return sorted(grid.typical(own) for _, own in examined.groupby(codes[x.searchsorted(grid.as_numbers(examined))]))


def _is_transformed(predictor: Predictor, name: str) -> bool:
    """Whether the number stands inside a call, so that the search is worth making."""
    design = predictor.design
    texts = [text for term in design.terms if name in term.variables for text in term.factors]
    texts += [text for special in design.specials if name in special.variables for text in special.inputs.values()]
    return name in design.quantities and any("(" in text or "%" in text for text in texts if quote(name) in text)


def _spaced(values: pd.Series) -> pd.Series:
    return values.take(np.linspace(0, len(values) - 1, _POINTS).round().astype(int))


def _steps(predictor: Predictor, others: pd.DataFrame, name: str, x: np.ndarray) -> list[np.ndarray]:
    """For each term that changes along x and yet is level between its values, a label for each value and other row."""
    coefs = np.random.default_rng(0).standard_normal(predictor.width)  # so that no fitted zero hides a term

    def terms_at(values: np.ndarray) -> dict[str, np.ndarray]:
        data = others.take(np.tile(np.arange(len(others)), values.size))
        design = predictor.evaluate(data.assign(**{name: values.repeat(len(others))}), False, caution=False)
        terms = predictor.fixed_terms(design, coefs)
        return {label: design.spread(term).reshape(*values.shape, -1) for label, term in terms.items()}

    at = terms_at(x)
    try:
        between = terms_at(x[:-1] + np.diff(x) * _PROBES[:, None])
    except ValueError:  # the formula makes levels of the values themselves, as interaction(x, g) does
        return [x[:, None]]
    found = []
    for label, term in at.items():
        unit = _ROUNDING * np.nan_to_num(np.abs(term)).max() or 1.0
        is_level = not (np.abs(between[label][::2] - between[label][1::2]) > unit).any()
        order = np.argsort(term, axis=0)
        rises = np.diff(np.take_along_axis(term, order, axis=0), axis=0) > unit
        if is_level and rises.any():
            found.append(np.take_along_axis(np.pad(rises, ((1, 0), (0, 0))).cumsum(axis=0), order.argsort(axis=0), 0))
    return found
