"""Models that others fitted, from their formulas and printed coefficients."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..fitting import Control
from ..formula import ModelFrame, as_frame, parse_formula
from ..formula.arithmetic import CONSTANTS
from ..formula.names import mentions
from ..linalg import Whitening
from .facts import DataFacts, FitFacts
from .fitted import FittedModel
from .predictor import Predictor
from .rows import RowChoice
from .span import Span
from .specification import Specification
from .training import frame_for

#: The made-up rows from which formulas learn their columns: enough for any polynomial that a paper would print.
_ROWS = 30


def unfitted(
    spec: Specification, response: Any, predictors: dict[str, Predictor], scope: dict[str, Any]
) -> FittedModel:
    """A model with these terms that has no rows, no covariance, and coefficients of zero."""
    width = sum(own.width for own in predictors.values())
    penalties: dict[str, Any] = {name: {} for name in predictors}
    return FittedModel(
        spec=spec,
        response=response,
        scope=scope,
        predictors=predictors,
        coefs=np.zeros(width),
        covariance=np.full((width, width), np.nan),
        groups=(),
        data_facts=DataFacts(0, 0, 0, False, RowChoice(), fingerprint=(0, 0, False)),
        facts=FitFacts(Control(), np.nan, np.nan, True, (), 0, 0, (), penalties, dict.fromkeys(predictors, 1.0)),
        use_t=False,
    )


def on_frame(spec: Specification, frame: ModelFrame, ranges: dict[str, list[float]] | None = None) -> FittedModel:
    """An `unfitted` model whose coefficients are those of the frame's columns as they stand."""
    predictors = {}
    for name in spec.estimated:
        design = frame.designs[name]
        if design.specials:
            raise ValueError(
                f"{design.specials[0].label} has no printed coefficients. Write the curve with bs(), ns() or powers, "
                "or read it from a table with offset(lookup(x, table_x, table_y))."
            )
        width = len(design.column_names)
        predictors[name] = Predictor(design, [], Whitening(np.zeros(width), np.eye(width)), np.zeros(width))
    model = unfitted(replace(spec, formulas=frame.formulas), frame.response, predictors, frame.scope)
    denominators = spec.family.binomial and np.asarray(frame.y).ndim == 2
    return replace(model, data_facts=replace(model.data_facts, has_denominators=denominators, span=Span(ranges or {})))


def from_coefficients(
    spec: Specification, coefficients: Any, covariance: Any, levels: Any, data: Any, scope: Mapping[str, Any]
) -> FittedModel:
    """See `gamlsspy.from_coefficients`."""
    if data is None:
        frame, other = (
            frame_for(spec, _made_up(spec, levels or {}, scope, top), scope, RowChoice()) for top in (1, 0.9)
        )
        for name in (name for name in spec.estimated if frame.designs[name].to_dict() != other.designs[name].to_dict()):
            raise ValueError(
                f"The columns of {name} depend on the data that the model was fitted to, as those of poly(), scale() "
                "and splines without all their knots do. Pass those data, or write the terms out. Factors need levels=."
            )
    else:
        frame = frame_for(spec, _with_response(spec, as_frame(data)), scope, RowChoice())
    model = on_frame(spec, frame)
    coefs, given = _read_coefficients(model, coefficients)
    return replace(model, coefs=coefs, covariance=model.covariance if covariance is None else _read(covariance, given))


def _made_up(spec: Specification, levels: Mapping[str, Any], scope: Mapping[str, Any], top: float) -> pd.DataFrame:
    """Rows with every level, and numbers between 0 and `top`, which most functions take."""
    sides = (side for text in spec.formulas.values() for side in parse_formula(text) if side is not None)
    names = {node.value for side in sides for node, _ in mentions(side) if node.kind == "name"}
    names = {name for name in names if name in levels or not (name in scope or name in CONSTANTS)}
    if unknown := set(levels) - names:
        raise ValueError(f"levels names {unknown.pop()!r}, which no formula uses.")
    count = max([_ROWS, *map(len, levels.values())])
    numbers = {name: np.linspace(0.1, 0.9 * top, count) for name in (*names, *spec.family.data_columns.values())}
    factors = {name: pd.Categorical.from_codes(np.arange(count) % len(own), list(own)) for name, own in levels.items()}
    rows = pd.DataFrame(numbers | factors)
    return _with_response(spec, rows.drop(columns=_response_columns(spec, rows.columns)))


def _response_columns(spec: Specification, columns: Any = None) -> list[str]:
    left = parse_formula(spec.formula).left
    names = [] if left is None else [node.value for node, _ in mentions(left) if node.kind == "name"]
    return list(dict.fromkeys(name for name in names if columns is None or name in columns))


def _with_response(spec: Specification, rows: pd.DataFrame) -> pd.DataFrame:
    """Stand-ins for any columns of the response that the rows lack. Ones are valid as times, events and counts."""
    return rows.assign(**{name: 1.0 for name in _response_columns(spec) if name not in rows.columns})


def _key(label: Any) -> str:
    """A coefficient's name without what differs between R, patsy and us: ``sexM``, ``sex[T.M]`` and ``sex[M]``."""
    return re.sub(r"\[T\.|[\s\[\]`]", "", str(label).replace("(Intercept)", "Intercept"))


def _read_coefficients(model: FittedModel, coefficients: Any) -> tuple[np.ndarray, list[int]]:
    """The coefficients in the model's order, and the position there of each one as it was given."""
    names, pairs = list(model.names), []
    if not isinstance(coefficients, Mapping | pd.Series):
        raise ValueError(f"coefficients must be a dict by parameter or by label. The labels are {', '.join(names)}.")
    for key, value in coefficients.items():
        if key not in model.predictors:
            pairs.append((key, value))
        elif isinstance(value, Mapping | pd.Series):
            pairs += [(f"{key}.{label}", number) for label, number in value.items()]
        elif np.size(value) != len(own := names[model.columns[key]]):
            raise ValueError(f"{key} needs {len(own)} coefficients, for {', '.join(own)}, but has {np.size(value)}.")
        else:
            pairs += zip(own, np.ravel(value))
    places = {_key(name): i for i, name in enumerate(names)}
    if unknown := [label for label, _ in pairs if _key(label) not in places]:
        raise ValueError(f"There is no coefficient {unknown[0]!r}; they are {', '.join(names)}. Factors need levels=.")
    given = [places[_key(label)] for label, _ in pairs]
    if sorted(given) != list(range(len(names))):
        wrong = next(name for i, name in enumerate(names) if given.count(i) != 1)
        raise ValueError(f"Give each coefficient once; {wrong} is missing or repeated.")
    values = pd.to_numeric(pd.Series([value for _, value in pairs], given), errors="coerce").sort_index()
    if not np.isfinite(values).all():
        raise ValueError(f"The coefficient {names[np.isfinite(values).argmin()]} is not a finite number.")
    return values.to_numpy(float), given


def _read(covariance: Any, given: list[int]) -> np.ndarray:
    """A covariance whose rows are in the order in which the coefficients were given."""
    matrix, order = np.asarray(covariance, dtype=float), np.argsort(given)
    if (
        matrix.shape != (len(given),) * 2
        or not (matrix.diagonal() >= 0).all()
        or not np.allclose(matrix, matrix.T, 1e-3)
    ):
        raise ValueError(
            f"covariance must be a symmetric {len(given)} by {len(given)} matrix, in the coefficients' order."
        )
    return matrix[np.ix_(order, order)]
