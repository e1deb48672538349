"""A curve for each level of a factor, all equally smooth: ``bs="fs"``, and tensor products with a margin ``"re"``.

Every coefficient is penalised, and the levels are alike, so each level's coefficients are random effects.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .base import Term
from .bases import inner_basis
from .calls import construct
from .options import flag, listed
from .penalties import diagonal_form
from .products import mean_products, s, split_basis, t2, te, ti

#: The most functions in one level's curve. The information on their variances grows with the fourth power of it.
MAX_FUNCTIONS = 50


class LevelCurve(NamedTuple):
    """The functions ``term.basis @ matrix`` of the inputs `keys`, for each level of the input `group`.

    Their precision is the sum of the rows of `shapes`, each over a variance. The first `lines` have one each.
    """

    term: Term
    keys: list[Any]
    group: Any
    matrix: np.ndarray
    shapes: np.ndarray
    lines: int


def has_a_curve_a_level(kind: type[Term], options: Mapping[Any, Any]) -> bool:
    return options.get("bs") == "fs" if kind is s else kind in (te, ti, t2) and "re" in listed(options.get("bs"))


def level_curve(
    kind: type[Term], label: str, options: Mapping[Any, Any], inputs: Mapping[Any, Any], weights: np.ndarray | None
) -> LevelCurve:
    """The arguments are those of `construct`."""
    numbered = [key for key in inputs if key != "by"]
    factors = [key for key in numbered if isinstance(inputs[key], pd.Categorical)]
    if len(factors) != 1 or len(numbered) < 2:
        raise ValueError("a curve for each level needs a quantity and just one factor; put codes in factor()")
    if isinstance(inputs.get("by"), pd.Categorical):
        raise ValueError("a curve for each level takes no factor as by=")
    if options.get("sp", options.get("lambda")) is not None or any(listed(options.get("fx"))):
        raise ValueError("a curve for each level takes no sp, lambda or fx, since its variances are always estimated")
    if kind is s:
        options = {**options, "bs": inner_basis(options.get("xt")), "xt": None}
    else:
        options = _without_margin(options, numbered.index(factors[0]), len(numbered))
    term, keys = construct(kind, label, options, {k: v for k, v in inputs.items() if k != factors[0]}, weights)
    penalties, free = term.penalties(), term.unpenalised() or {}
    if (size := len(penalties[0])) > MAX_FUNCTIONS:
        raise ValueError(f"it has {size} functions a level, and the limit is {MAX_FUNCTIONS}; lower k")
    products, lines = mean_products(term, [inputs[key] for key in keys], weights), 0
    if kind is s:
        # The bends are cleared of the lines, so that a level's intercept is its mean over the training rows.
        matrix, lines = split_basis(penalties[0], free, products), len(free)
        matrix[:, lines:] -= matrix[:, :lines] @ (matrix[:, :lines].T @ products @ matrix[:, lines:])
        shapes = np.eye(lines + 1)[:, np.minimum(np.arange(size), lines)]
    elif kind is t2:
        own = [np.diag(vector) for vector in free.values()]
        own = own if flag("full", options.get("full", False)) else [np.sum(own, axis=0)]
        matrix, shapes = np.eye(size), np.diagonal([*own, *penalties], axis1=1, axis2=2)
    else:
        _, matrix, shapes = diagonal_form([np.eye(size), *penalties], 0)
    # Each variance is scaled to be the mean square of the curve that it alone would give, as the weak priors assume.
    squares = ((products @ matrix) * matrix).sum(axis=0)
    if kind in (te, ti):
        shapes = shapes * (squares @ np.divide(1, shapes, out=np.zeros(shapes.shape), where=shapes > 0).T)[:, None]
        matrix, shapes = matrix / np.sqrt(shapes[0]), shapes / shapes[0]
    else:
        matrix = matrix / np.sqrt(shapes @ squares @ shapes)
    return LevelCurve(term, keys, factors[0], matrix, shapes, lines)


def _without_margin(options: Mapping[Any, Any], position: int, inputs: int) -> dict[Any, Any]:
    """A tensor product's options without those of the margin "re", which must be that of the input at `position`."""
    counts, names = listed(options.get("d") or [1] * inputs), listed(options["bs"])
    j = names.index("re")
    if len(names) != len(counts) or names.count("re") > 1 or counts[j] != 1 or sum(counts[:j]) != position:
        raise ValueError("bs must name each margin's basis, with 're' for the factor alone")
    return {
        name: value[:j] + value[j + 1 :] if isinstance(value, list) and len(value) == len(names) else value
        for name, value in options.items()
    }
