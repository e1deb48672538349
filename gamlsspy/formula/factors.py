"""Functions that make, change and unmake factors."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from .calls import Call, builtin
from .columns import date_factor, parse_dates
from .contrasts import Contrast, choose_contrast
from .errors import MAX_COLUMNS, listing
from .values import (
    Factor,
    as_factor,
    as_list,
    column,
    constant,
    constants,
    flag,
    is_missing,
    is_rows,
    level_text,
    match,
    numeric,
    parse_numbers,
    plain_level,
    whole,
)

_MAX_LABEL = 1_000
_MAX_PARTS = 20
_PATTERNS = " patterns"
_TEXT_CHANGES: dict[str, Callable[[str], str]] = {
    "as.character": str,
    "tolower": str.lower,
    "toupper": str.upper,
    "trimws": str.strip,
}


def _levels(value: Any, what: str) -> list[Any]:
    return [plain_level(item) for item in as_list(value, what) if not is_missing(item)]


def _labelled(call: Call, x: Any) -> Factor:
    """A call's first argument as a factor; dates are labelled as dates."""
    return date_factor(x) if call.is_date(0) else as_factor(x)


def _listed(levels: Any) -> list[Any]:
    wanted = _levels(levels, "levels")
    if len(set(wanted)) < len(wanted):
        raise ValueError("a level is listed twice")
    return wanted


def _restrict(call: Call, factor: Factor, wanted: list[Any]) -> Factor:
    """The factor on the listed levels. Other values are missing if the training rows have them, else an error."""

    def others() -> list[Any]:
        found = [level for level, position in zip(factor.levels, match(factor.levels, wanted)) if position < 0]
        if found and len(found) == len(factor.levels):
            raise ValueError(f"no value is among the listed levels; the values are {listing(found)}")
        return found

    left_out = call.learn(others, " others")
    return factor.onto(wanted + left_out).relabel(wanted + [None] * len(left_out))


@builtin("factor")
def _factor(call: Call, x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None) -> Factor:
    factor = _labelled(call, x).used()
    is_ordered = factor.kind == "ordered" if ordered is None else flag(ordered, "ordered")
    if levels is not None:
        factor = _restrict(call, factor, _listed(levels))
    if labels is not None:
        if levels is None:
            factor = factor.onto(call.learn(lambda: factor.levels))
        names = _levels(labels, "labels")
        if len(names) == 1 < len(factor.levels):
            call.reserve_constants(len(str(names[0])) * len(factor.levels))
            names = [f"{names[0]}{i + 1}" for i in range(len(factor.levels))]
        if len(names) != len(factor.levels):
            raise ValueError(
                f"there are {len(names)} labels for the {len(factor.levels)} levels {listing(factor.levels)}"
            )
        factor = factor.relabel(names)
    return Factor(factor.codes, factor.levels, "ordered" if is_ordered else "factor", factor.name)


@builtin("as.factor", "droplevels")
def _as_factor(call: Call, x: Any) -> Factor:
    keep = isinstance(x, Factor) and x.kind in ("factor", "ordered") and call.node.value == "as.factor"
    return x if keep else _factor(call, x)


@builtin("ordered", "as.ordered")
def _ordered(call: Call, x: Any, levels: Any = None, labels: Any = None) -> Factor:
    return _factor(call, x, levels, labels, ordered=True)


@builtin("C")
def _categorical(call: Call, data: Any, contrast: Any = None, levels: Any = None, *, base: Any = None) -> Factor:
    factor = _labelled(call, data)
    if levels is not None:
        factor = factor.onto(_listed(levels))
    elif isinstance(data, np.ndarray) and data.dtype.kind == "f" and not call.is_date(0):
        factor = replace(factor, levels=[float(level) for level in factor.levels])
    chosen: Contrast | None = choose_contrast(contrast, base) if call.learning else None
    return replace(factor, kind="ordered" if factor.kind == "ordered" else "factor", contrast=chosen)


@builtin("relevel")
def _relevel(call: Call, x: Any, ref: Any) -> Factor:
    factor = as_factor(x)
    if factor.kind == "ordered":
        raise ValueError("an ordered factor has no reference level; use factor(x, ordered=FALSE) inside")
    if not call.learning:
        return replace(factor, kind="factor")
    if isinstance(ref, str | bool) or not isinstance(x, Factor):
        first = match(as_list(ref, "ref")[:1], factor.levels)[0]
        if first < 0:
            raise ValueError(f"{ref!r} is not a level; the levels are {listing(factor.levels)}")
    else:
        first = whole(ref, "ref, as a position (quote it to name a level),", 1, len(factor.levels)) - 1
    order = [first, *(i for i in range(len(factor.levels)) if i != first)]
    return replace(factor.recode(np.argsort(order), [factor.levels[i] for i in order]), kind="factor")


@builtin("addNA")
def _add_na(call: Call, x: Any) -> Factor:
    factor = as_factor(x)
    labels = [*factor.levels, "NA"]
    codes = np.where(factor.codes < 0, len(factor.levels), factor.codes)
    return Factor(codes, labels, "ordered" if factor.kind == "ordered" else "factor").relabel(labels)


def joined(parts: list[Factor], separator: Any, step: int = 1) -> Factor:
    """The combinations that occur, with their labels joined. The first part varies slowest, or the last for step -1."""
    if not isinstance(separator, str):
        raise ValueError("sep must be a string")
    if len(parts) > _MAX_PARTS:
        raise ValueError(f"it takes at most {_MAX_PARTS} values")
    codes = np.zeros(len(parts[0].codes), dtype=np.int64)
    pieces: list[np.ndarray] = []  # for each part, its label in each combination
    length = 0
    for part in parts[::step]:
        texts = [level if type(level) is str else level_text(level) for level in part.levels]
        length += max(map(len, texts), default=0) + len(separator) + 1
        if length > _MAX_LABEL:
            raise ValueError(f"the labels would be over {_MAX_LABEL:,} characters long")
        present = (codes >= 0) & (part.codes >= 0)
        inverse, distinct = pd.factorize((codes * len(texts) + part.codes)[present], sort=True)
        codes = np.full(len(codes), -1)
        codes[present] = inverse
        earlier, own = np.divmod(distinct, max(len(texts), 1))
        pieces = [*(piece[earlier] for piece in pieces), np.array(texts, dtype=object)[own]]
    return Factor(codes, list(map(separator.join, zip(*pieces[::step]))))


@builtin("interaction")
def interaction(call: Call, *values: Any, drop: Any = True, sep: Any = ".", lex_order: Any = False) -> Factor:
    if not values:
        raise ValueError("it needs at least one column")
    parts, step = [as_factor(value) for value in values], 1 if flag(lex_order, "lex.order") else -1
    factor = joined(parts, sep, step)
    # Cells such as (1, 1.5) and (1.1, 5) would share a label. They differ in their pattern: how many separators each
    # part holds. Unless training showed a pattern to be safe, the label shows where each part ends: [1].[1.5].
    counts = [[level_text(level).count(sep) for level in part.levels] for part in parts]
    is_learned = call.node.text + _PATTERNS in call.context.recipe.state
    if is_learned or (call.learning and any(map(any, counts))):
        cells, rows = np.unique(factor.codes, return_index=True)
        patterns = [[own[part.codes[row]] for own, part in zip(counts, parts)] for row in rows[cells >= 0]]
        is_clash = len(set(factor.levels)) < len(factor.levels)
        safe = call.learn(lambda: [] if is_clash else np.unique(patterns, axis=0).tolist(), _PATTERNS)
        marked = joined([replace(p, levels=[f"[{level_text(level)}]" for level in p.levels]) for p in parts], sep, step)
        labels = zip(factor.levels, marked.levels, patterns)
        factor = Factor(factor.codes, [plain if pattern in safe else other for plain, other, pattern in labels])
    if len(set(factor.levels)) < len(factor.levels):
        raise ValueError("two of its cells would share a label; choose another sep")
    return factor


@builtin("paste", "paste0")
def _paste(call: Call, *values: Any, sep: Any = " ") -> Any:
    sep = "" if call.node.value == "paste0" else sep
    if not any(map(is_rows, values)):
        return _paste_constants(call, [as_list(value, "each value") for value in values], sep)
    if any(isinstance(value, list) for value in values):
        raise ValueError("it takes columns and single constants")
    zeros = np.zeros(call.context.table.n, dtype=int)
    factor = joined([as_factor(value) if is_rows(value) else Factor(zeros, [value]) for value in values], sep)
    return replace(factor.relabel(factor.levels, sort=True), kind="string")


def _paste_constants(call: Call, vectors: list[list[Any]], separator: Any) -> list[str]:
    """R's ``paste0("x", 1:3)``, in which shorter vectors are repeated."""
    if not vectors or not all(vectors):
        raise ValueError("it needs values to join")
    count = call.reserve_constants(max(map(len, vectors)))
    factor = joined([Factor(np.arange(count) % len(vector), vector) for vector in vectors], separator)
    return [factor.levels[code] for code in factor.codes]


@builtin(*_TEXT_CHANGES)
def _as_character(call: Call, x: Any) -> Factor:
    change = _TEXT_CHANGES[call.node.value]
    factor = _labelled(call, x)
    factor = factor.relabel([change(level_text(level)) for level in factor.levels], sort=True)
    return Factor(factor.codes, factor.levels, "string", factor.name)


@builtin("as.numeric", "as.double", "as.integer")
def _as_numeric(call: Call, x: Any) -> Any:
    # A design that was trained on a value's codes keeps them, whatever kind the value is read as now.
    if isinstance(x, Factor) and (x.kind in ("factor", "ordered") or call.node.text in call.context.recipe.state):
        levels = call.learn(lambda: x.levels)
        return x.onto(levels).lookup(np.arange(1, len(levels) + 1))
    values = parse_numbers(x) if isinstance(x, Factor) else numeric(x)
    if call.node.value == "as.integer":
        values = np.trunc(values)
    return values if is_rows(x) else constant(values)


@builtin("as.Date")
def _as_date(call: Call, x: Any, format: Any = "ISO8601") -> Any:
    if not isinstance(format, str):
        raise ValueError("format must be a string")
    if isinstance(x, Factor):
        return np.floor(parse_dates(x, format))
    if is_rows(x):
        return np.floor(numeric(x))
    items = as_list(x, "x")
    result = constant(np.floor(parse_dates(Factor(np.arange(len(items)), items), format)))
    return result if isinstance(x, list) else result[0]


def _interval_labels(breaks: np.ndarray, right: bool, closed: bool, digits: int) -> list[str]:
    for precision in range(digits, 18):
        ends = [f"{value + 0.0:.{precision}g}".replace("inf", "Inf") for value in breaks]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if closed:
        end = 0 if right else -1
        labels[end] = f"[{labels[end][1:-1]}]"
    return labels


@builtin("cut")
def _cut(
    call: Call,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3,
    ordered_result: Any = False,
) -> Any:
    values, edges = column(x), np.sort(constants(breaks, "breaks"))
    right, closed = flag(right, "right"), flag(include_lowest, "include.lowest")
    if len(edges) == 1:
        count = whole(breaks, "the number of intervals", 2, MAX_COLUMNS)
        low, high = call.learn(lambda: [(known := call.known(values)).min(), known.max()])
        if not low < high:
            raise ValueError("the values are all the same")
        edges = np.linspace(low, high, count + 1)
        edges[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    if not 2 <= len(edges) <= MAX_COLUMNS + 1 or (edges[1:] == edges[:-1]).any():
        raise ValueError(f"breaks must be from 2 to {MAX_COLUMNS:,} distinct numbers")
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if closed:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    codes[codes >= len(edges) - 1] = -1
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is None:
        labels = _interval_labels(edges, right, closed, whole(dig_lab, "dig.lab", 1, 17))
    names = _levels(labels, "labels")
    if len(names) != len(edges) - 1:
        raise ValueError(f"there are {len(names)} labels for {len(edges) - 1} intervals")
    return Factor(codes, names, "ordered" if flag(ordered_result, "ordered_result") else "factor").relabel(names)
