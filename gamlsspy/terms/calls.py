"""Building a term from the arguments written in a formula."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from .base import ANY_NUMBER, Term

_signature = lru_cache(maxsize=64)(inspect.signature)


class UnknownOption(TypeError, ValueError):
    """An unknown keyword inside a formula, which is both a bad call and bad input."""


def construct(
    kind: type[Term], label: str, options: Mapping[Any, Any], inputs: Mapping[Any, Any], weights: np.ndarray | None
) -> tuple[Term, list[Any]]:
    """Call a term's class. Returns the term, and the keys of the inputs that its `basis` takes, in order.

    `options` are the constant arguments and `inputs` the per-row ones, each by keyword or by position. ``by`` is
    not passed on.
    """
    parameters = _signature(kind.__init__).parameters
    given = {**options, **inputs}
    if options.get("by") is not None:
        raise ValueError("by= must be a column")
    if "by" in inputs and not kind.takes_by:
        raise ValueError("it takes no by=")
    given.pop("by", None)
    if "lambda" in given:
        given["lam"] = given.pop("lambda")
    if "row_weights" in given:
        raise UnknownOption(f"The term {label} has no option 'row_weights'.")
    numbered = sorted(key for key in given if isinstance(key, int))
    names: dict[Any, str] = {key: key for key in given if isinstance(key, str)}
    columns = [key for key in inputs if key != "by"]
    if kind.inputs == ANY_NUMBER:
        if not numbered or numbered != columns:
            raise ValueError("it takes one or more columns, and then options that are named constants")
        positional, keys = [given[key] for key in numbered], numbered
    else:
        names |= dict(zip(numbered, (name for name in list(parameters)[1:] if name not in names)))
        by_name = {names.get(key): key for key in columns}
        if len(names) < len(given) or set(by_name) != set(kind.inputs):
            raise ValueError(f"it takes a column for {' and '.join(kind.inputs)}, and constants for its options")
        positional, keys = [], [by_name[name] for name in kind.inputs]
    keywords = {name: given[key] for key, name in names.items()}
    if "row_weights" in parameters:
        keywords["row_weights"] = weights
    try:
        return kind(*positional, **keywords), keys
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        raise UnknownOption(f"The term {label} has no option {str(error).split(chr(39))[1]!r}.") from None
