"""A binomial response written as R's ``glm`` takes it: a proportion, with the number of trials as its weight."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from ..formula import ModelFrame, parse_formula, quote
from .rows import RowChoice
from .specification import Specification, main_parameter

#: A proportion that was rounded to two decimals is this far from a whole number of successes, and a little more.
_ROUNDING = 0.00501


def is_proportion(spec: Specification, frame: ModelFrame, choice: RowChoice) -> bool:
    y = np.asarray(frame.y)
    has_trials = frame.weights is not None and choice.weight_keyword == "weights"
    return spec.family.binomial and has_trials and y.ndim == 1 and bool(((y > 0) & (y < 1)).any())


def as_successes(
    spec: Specification, data: pd.DataFrame, frame: ModelFrame, choice: RowChoice
) -> tuple[Specification, pd.DataFrame, RowChoice]:
    """The same model with ``cbind(successes, failures)`` on its left side, and no weights.

    Weights that are not a column become one, named ``trials``.
    """
    (left, right), y, size = parse_formula(spec.formula), np.asarray(frame.y), frame.weights
    assert left is not None and size is not None
    if (bad := (size % 1 > 0) | (np.abs(np.rint(y * size) / size - y) > _ROUNDING)).any():
        row = int(bad.argmax())
        raise ValueError(
            f"A proportion's weights are its numbers of trials, but {left.text} is {y[row]:g} out of {size[row]:g} in "
            f"row {frame.index[[row]].tolist()[0]!r}, which is no whole number of successes. For other shares try BE."
        )
    if not (isinstance(name := choice.weights, str) and name in data.columns):
        name, values = "trials", np.full(len(data), np.nan)
        while name in data.columns:
            name += "_"
        values[frame.positions] = size
        data = data.assign(**{name: values})
    trials = quote(name)
    is_ratio = left.kind == "chain" and left.value == ("/",) and left.args[1].text == trials
    successes = left.args[0].text if is_ratio else f"round(({left.text}) * {trials})"
    formula = f"cbind({successes}, {trials} - {successes}) ~ {right.text}"
    formulas = {name: f"~ {parse_formula(text).right.text}" for name, text in spec.formulas.items()}
    spec = replace(spec, formulas=formulas | {main_parameter(spec.family): formula})
    return spec, data, replace(choice, weights=None)
