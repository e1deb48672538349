"""Contrasts: how the levels of a factor become columns. patsy supplies the matrices and the names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from .calls import Call, builtin
from .errors import MAX_COLUMNS, listing
from .syntax import Node
from .values import as_list, constants, match, whole

SCHEMES = {
    **{name: name for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{prefix + name.lower(): name for name in ("Treatment", "Sum", "Helmert", "Poly") for prefix in ("", "contr.")},
    **dict.fromkeys(["SAS", "contr.SAS"], "SAS"),
    "contr.sdif": "Diff",
}
_MAX_POLY = 95


@dataclass(frozen=True)
class Contrast:
    """A choice of contrasts, before the levels are known."""

    scheme: str
    option: Any = None  # a level as patsy names it, the scores of Poly, or a custom matrix or object
    base: Any = None  # a position counted from 1, as R gives it


def contrast_argument(node: Node) -> Node | None:
    """The argument of a ``C(...)`` call that chooses the contrasts."""
    if node.kind != "call" or node.value not in ("C", "patsy.C"):
        return None
    named = [arg for arg, keyword in zip(node.args, node.keywords) if keyword and keyword.startswith("con")]
    unnamed = [arg for arg, keyword in zip(node.args, node.keywords) if keyword is None]
    return next(iter(named or unnamed[1:]), None)


@builtin("Treatment")
def _treatment(call: Call, reference: Any = None) -> Contrast:
    return Contrast("Treatment", reference)


@builtin("Sum")
def _sum(call: Call, omit: Any = None) -> Contrast:
    return Contrast("Sum", omit)


@builtin("Poly")
def _poly(call: Call, scores: Any = None) -> Contrast:
    return Contrast("Poly", scores)


@builtin("contr.poly")
def _contr_poly(call: Call, n: Any = None, scores: Any = None) -> Contrast:
    return Contrast("Poly", scores)


@builtin("contr.treatment")
def _contr_treatment(call: Call, n: Any = None, base: Any = None) -> Contrast:
    return Contrast("Treatment", base=base)


@builtin("Helmert", "Diff", "contr.sum", "contr.helmert", "contr.SAS", "contr.sdif")
def _without_options(call: Call, n: Any = None) -> Contrast:
    return Contrast(SCHEMES[call.node.value.removeprefix("patsy.")])


def choose_contrast(value: Any, base: Any) -> Contrast | None:
    """The contrasts meant by the second argument of ``C``."""
    if isinstance(value, str):
        if value not in SCHEMES:
            raise ValueError(f"there are no contrasts named {value!r}")
        value = Contrast(SCHEMES[value])
    if base is not None:
        if value is not None and getattr(value, "scheme", None) != "Treatment":
            raise ValueError("only treatment contrasts have a base")
        return Contrast("Treatment", base=base)
    if value is None or isinstance(value, Contrast):
        return value
    if isinstance(value, patsy.ContrastMatrix) or hasattr(value, "code_without_intercept"):
        return Contrast("custom", value)
    if isinstance(value, list | np.ndarray | pd.DataFrame) and np.asarray(value).dtype.kind in "fiu":
        return Contrast("custom", np.asarray(value))
    raise ValueError("the second argument must name contrasts, such as Sum, or be a matrix; list levels with levels=")


def _position(level: Any, levels: list[Any]) -> int:
    """As in patsy, a level is named by its label or else by its position from 0."""
    position = match(as_list(level, "the level")[:1], levels)[0]
    if position < 0 and type(level) is int and -len(levels) <= level < len(levels):
        return level % len(levels)
    if position < 0:
        raise ValueError(f"{level!r} is not a level; the levels are {listing(levels)}")
    return position


def describe(contrast: Contrast, levels: list[Any]) -> dict[str, Any]:
    """The contrasts for these levels, as plain data."""
    scheme, option = contrast.scheme, contrast.option
    if scheme == "SAS":
        return {"scheme": "Treatment", "omit": len(levels) - 1}
    if contrast.base is not None:
        return {"scheme": "Treatment", "omit": whole(contrast.base, "base", 1, len(levels)) - 1}
    if scheme in ("Treatment", "Sum"):
        default = 0 if scheme == "Treatment" else len(levels) - 1
        return {"scheme": scheme, "omit": default if option is None else _position(option, levels)}
    if scheme == "Poly" and option is not None:
        return {"scheme": scheme, "scores": constants(option, "scores").tolist()}
    if scheme != "custom" or len(levels) > MAX_COLUMNS:
        return {"scheme": scheme}
    try:
        coded = patsy.contrasts.code_contrast_matrix(False, levels, option)
    except patsy.PatsyError as error:
        raise ValueError(error.message) from None
    return {"scheme": scheme, "matrix": coded.matrix.astype(float).tolist(), "suffixes": list(coded.column_suffixes)}


def width(description: dict[str, Any], levels: list[Any]) -> int:
    return len(description["suffixes"]) if "suffixes" in description else len(levels) - 1


def coding(description: dict[str, Any] | None, levels: list[Any]) -> tuple[np.ndarray, list[str]]:
    """A factor's columns and their suffixes; with no description, one column for every level.

    Indicator columns are given as a vector of the level that each marks, others as a matrix with a row a level.
    """
    if description is None:
        return np.arange(len(levels)), [f"[{level}]" for level in levels]
    scheme = description["scheme"]
    if scheme in ("Treatment", "Sum") and description["omit"] not in range(len(levels)):
        raise ValueError("the omitted level does not exist")
    if scheme == "Treatment":
        kept = [i for i in range(len(levels)) if i != description["omit"]]
        return np.array(kept), [f"[T.{levels[i]}]" for i in kept]
    if scheme == "custom":
        matrix, suffixes = np.array(description["matrix"], dtype=float), [str(s) for s in description["suffixes"]]
    else:
        scores = description.get("scores")
        if scheme == "Poly" and len(levels) > _MAX_POLY:
            raise ValueError(f"polynomial contrasts take at most {_MAX_POLY} levels, not {len(levels):,}")
        if scores is not None and not len(scores) == len(set(scores)) == len(levels):
            raise ValueError(f"scores must be {len(levels)} distinct numbers, one for each level")
        options = [scores] if scheme == "Poly" else [description["omit"]] if scheme == "Sum" else []
        maker = {"Sum": patsy.Sum, "Poly": patsy.Poly, "Helmert": patsy.Helmert, "Diff": patsy.Diff}[scheme]
        coded = maker(*options).code_without_intercept([str(level) for level in levels])
        matrix, suffixes = np.asarray(coded.matrix, dtype=float), coded.column_suffixes
    if matrix.shape != (len(levels), len(suffixes)) or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"the contrast matrix must hold finite numbers, in a row for each of {len(levels)} levels")
    return matrix, suffixes
