"""Fitting a published model to one's own data: its curves stay as they are, and each parameter gets a shift."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
import pandas as pd

from ..formula import Design, as_frame, parse_formula, quote
from ..formula.calls import Call, builtin
from .fitted import FittedModel
from .predictor import Predictor
from .random_terms import group_name
from .specification import Specification, main_parameter


@builtin("published")
def published(call: Call, *arguments: Any) -> np.ndarray:
    """``published(curve, x, z)``: a published predictor without its random terms, on the columns that follow.

    `curve` is the JSON text of its design and coefficients. So it is a constant, which any refit and any file keeps.
    """
    saved, table = json.loads(arguments[0]), call.context.table
    if any(node.calls("published") for node in parse_formula(saved["design"]["formula"]).right.walk()):
        raise ValueError("one published curve cannot hold another")
    design = Design.from_dict(saved["design"], call.context.recipe.functions)
    if not table.n:
        return np.zeros(0)
    rows = pd.DataFrame({name: table.arrays[name] for name in design.variables if name in table.arrays}, table.index)
    values = design.evaluate(rows, skip=range(len(design.specials)))
    return values.x @ np.array(saved["coefficients"], dtype=float) + (0.0 if values.offset is None else values.offset)


def with_shifts(fitted: FittedModel, data: Any) -> tuple[Specification, dict[str, Any]]:
    """The model whose offsets are the published predictors, and the scope that holds those."""
    data, formulas, scope = as_frame(data), dict(fitted.spec.formulas), dict(fitted.scope)
    columns = {name: _columns(predictor.design) for name, predictor in fitted.predictors.items()}
    for name, predictor in fitted.predictors.items():
        design = predictor.design.to_dict()
        scope[f"{name}_curve"] = json.dumps({"design": design, "coefficients": fitted.natural(name).tolist()})
        # A refit is given only those of the caller's functions that its formulas call.
        nodes = parse_formula(design["formula"]).right.walk()
        calls = [node.text for node in nodes if node.calls(*design["functions"])]
        # An offset must use a column, even where it is constant.
        used = columns[name] or next((own[:1] for own in columns.values() if own), [])
        offsets = [f"offset(published({', '.join([f'{name}_curve', *used, *calls])}))"] if used else ["1"]
        formulas[name] = "~ " + " + ".join(_groups(predictor, data) + offsets)
    main = main_parameter(fitted.family)
    formulas[main] = f"{fitted.response.label} ~ {parse_formula(formulas[main]).right.text}"
    return Specification(formulas, fitted.family, fitted.spec.fixed), scope


def _columns(design: Design) -> list[str]:
    """The columns that a design reads, but for the labels of random levels."""
    labels = {name for special in design.specials for name in special.grouping} - set(design.quantities)
    return [quote(name) for name in design.variables if name not in labels]


def _groups(predictor: Predictor, data: pd.DataFrame) -> list[str]:
    """The predictor's factors and random terms, where the data have several of their levels."""
    design, found = predictor.design, []
    for label in (term.label for term in design.terms if term.label in design.levels):
        if (column := group_name(label)) in data.columns and data[column].nunique() > 1:
            found.append(f"factor({quote(column)})" if data[column].dtype.kind in "iuf" else quote(column))
    for special in design.specials:
        if set(special.grouping) <= set(data.columns) and len(data[list(special.grouping)].value_counts()) > 1:
            found.append(special.label)
    return list(dict.fromkeys(found))
