"""Rows from which a paper's formulas learn their columns, since the paper's own rows are not at hand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..formula import build_frame, parse_formula
from ..formula.algebra import expand
from ..formula.arithmetic import CONSTANTS
from ..formula.names import mentions
from ..formula.specials import group_nodes
from ..formula.syntax import Node
from .specification import Specification

#: Enough rows for any polynomial that a paper would print.
_ROWS = 30
#: The ranges of numbers that are tried in turn. Most functions take the first, but log(age - 2) does not.
_RANGES = ((0.1, 0.9), (21.0, 89.0), (2100.0, 8900.0))
#: The values that are tried in a table whose first argument is an expression, such as age / 12.
_PROBES = np.geomspace(1e-3, 1e6, 4000)


def _names(node: Node) -> list[str]:
    return [part.value for part, _ in mentions(node) if part.kind == "name"]


def _nodes(spec: Specification) -> Iterator[Node]:
    return (node for text in spec.formulas.values() for node in parse_formula(text).right.walk())


def with_response(spec: Specification, rows: pd.DataFrame) -> pd.DataFrame:
    """Stand-ins for any columns of the response that the rows lack. Ones are valid as times, events and counts."""
    left = parse_formula(spec.formula).left
    return rows.assign(**{name: 1.0 for name in ([] if left is None else _names(left)) if name not in rows.columns})


def grouping(spec: Specification) -> list[str]:
    """The columns that say which level of a random term a row is in."""
    terms = [term[0] for text in spec.formulas.values() for term in expand(parse_formula(text).right, ()).terms]
    groups = [group for node in terms if node.kind == "bar" for group in group_nodes(node)]
    groups += [node.args[0] for node in terms if node.calls("random") and node.args]
    return [name for group in groups for name in _names(group)]


def table_ranges(spec: Specification, scope: Mapping[str, Any]) -> dict[str, list[float]]:
    """For each column that is looked up, the range of its values that all the tables cover."""
    ranges: dict[str, list[float]] = {}
    for call in (node for node in _nodes(spec) if node.calls("lookup") and len(node.args) > 2):
        if absent := [name for name in _names(call.args[1]) + _names(call.args[2]) if name not in scope]:
            raise ValueError(f"Give the table's column {absent[0]} in scope=, as a list of numbers.")
        x, known = call.args[0].text, call.args[1].text
        names = [name for name in _names(call.args[0]) if name not in scope]
        with suppress(ValueError, TypeError):  # the model's own frame will say what is wrong
            probes = np.concatenate([_PROBES, *(np.ravel(scope[name]) for name in _names(call.args[1]))], dtype=float)
            probes = probes if call.args[0].kind == "name" else probes[probes > 0]
            formulas, data = {"mu": f"~ offset(lookup({x}, {known}, {known}))"}, dict.fromkeys(names, probes)
            covered = probes[build_frame(formulas, data, scope=scope, is_special=lambda _: False, response=False).index]
            for name in names:
                low, high = ranges.get(name, (-np.inf, np.inf))
                ranges[name] = [float(max(low, covered.min())), float(min(high, covered.max()))]
    return ranges


def made_up_rows(
    spec: Specification, levels: Mapping[str, Any], ranges: Mapping[str, list[float]], scope: Mapping[str, Any]
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Pairs of frames with every level, whose numbers differ a little. A column with `ranges` stays within them."""
    levels = dict.fromkeys(grouping(spec), ("a", "b")) | dict(levels)
    names = {name for text in spec.formulas.values() for name in _names(parse_formula(text).right)}
    names = {name for name in names if name in levels or not (name in scope or name in CONSTANTS)}
    if unknown := set(levels) - names:
        raise ValueError(f"levels names {unknown.pop()!r}, which no formula uses.")
    count = max([_ROWS, *map(len, levels.values())])
    factors = {name: pd.Categorical.from_codes(np.arange(count) % len(own), list(own)) for name, own in levels.items()}

    def rows(usual: tuple[float, float], share: float) -> pd.DataFrame:
        ends = {name: ranges.get(name, usual) for name in (*names, *spec.family.data_columns.values())}
        numbers = {name: np.linspace(low, low + share * (high - low), count) for name, (low, high) in ends.items()}
        return with_response(spec, pd.DataFrame(numbers | factors, range(count)))

    return ((rows(usual, 1.0), rows(usual, 0.9)) for usual in _RANGES)
