"""All of a model's formulas and a user's frame, to matrices on one set of rows."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import compress
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
import pandas as pd

from ..threads import in_order
from .algebra import expand, label, without_dot
from .columns import Table, as_frame, is_finite, missing_in, read
from .errors import brief, warn
from .interpreter import Interpreter
from .model_frame import ModelFrame
from .names import Source, Usage, mentions, no_column
from .response import Response
from .rows import read_weights, subset_positions
from .survival import check_status_coding, is_survival
from .syntax import Formula, Node, parse_formula, quote
from .text import explain_text, parse_label
from .training import RightSide

_MAX_PASSES = 4  # one for the response, two for the right sides, and one that finds nothing more to drop


def _left_side(parsed: Mapping[str, Formula], wanted: bool) -> Node | None:
    if not parsed:
        raise ValueError("there is no formula")
    first = parsed.get("mu") or next(iter(parsed.values()))
    if wanted and first.left is None:
        raise first.right.error("the formula needs a response, as in y ~ x")
    for name, (left, _) in parsed.items():
        if left is not None and not wanted:
            raise left.error("this formula takes no response; start it with ~")
        if left is not None and first.left is not None and left.text not in (first.left.text, name):
            raise left.error(
                f"the formula for {name} has another response than {brief(first.left.text)}; start it with ~"
            )
    return first.left


def _right_side(right: Node, left: Node | None, not_in_dot: set[str], source: Source) -> tuple[RightSide, Usage]:
    """A right side, and the columns that it mentions only to remove them."""
    has_dot = "." in right.text and any(node.is_dot for node in right.walk())
    others = tuple(name for name in source.keys if name not in not_in_dot) if has_dot else ()
    terms = expand(right, others if has_dot else None)
    text = without_dot(right, others) if has_dot else right.text
    if left is not None and left.text in terms.labels:
        warn(f"the response {brief(left.text)} is also on the right side, where it is ignored")
        terms = replace(terms, terms=tuple(term for term in terms.terms if label(term) != left.text))
        text = f"{text} - {left.text}"
    for node in (node for term in terms.terms for node in term) if has_dot else ():
        if node.kind == "name" and node.value.startswith("Unnamed: ") and node.end - node.start == 1:
            raise node.error(f"'.' takes in the column {node.value!r}, which has no header; drop it or use index_col=")
    removed = Usage()
    for node in terms.removed:
        if node.kind != "bar" and not (node.kind == "call" and source.is_special(node.value)):
            removed.columns |= source.resolve([node]).columns
    return RightSide(f"~ {text}", terms, source), removed


def _select(
    source: Source, arrays: dict[str, Any], strict: set[str], positions: np.ndarray | None, weights: Any, missing: str
) -> tuple[np.ndarray | None, int]:
    """The positions of the rows that have a weight and every strict column, and how many lacked a column."""
    index = source.frame.index

    def chosen(values: np.ndarray) -> np.ndarray:
        return values if positions is None else values[positions]

    def place(mask: np.ndarray) -> str:
        return Table({}, index if positions is None else index[positions]).row(mask)

    if positions is not None and not len(positions):
        raise ValueError("no rows are left: subset selects none")
    if weights is not None and (zero := chosen(weights) == 0).any():
        positions = np.flatnonzero(~zero) if positions is None else positions[~zero]
        if not len(positions):
            raise ValueError("no rows are left: every weight is zero")
    incomplete, counts = None, {}
    for name, raw in arrays.items():
        if name in strict and (absent := missing_in(raw)) is not None and (absent := chosen(absent)).any():
            if missing == "raise":
                raise ValueError(f"column {quote(name)} is missing at {place(absent)}, and missing='raise'")
            incomplete = absent if incomplete is None else incomplete | absent
            counts[name] = int(absent.sum())
    if incomplete is not None:
        if incomplete.all():
            worst = max(counts, key=counts.__getitem__)
            where = f"column {quote(worst)} is missing in {counts[worst]:,} of {len(incomplete):,}"
            raise ValueError(f"no rows are left after dropping missing values: {where}")
        positions = np.flatnonzero(~incomplete) if positions is None else positions[~incomplete]
    if weights is not None and (wrong := ~(np.isfinite(chosen(weights)) & (chosen(weights) > 0))).any():
        raise ValueError(
            f"weights must be finite and not negative, but are {chosen(weights)[wrong][0]} at {place(wrong)}"
        )
    return positions, 0 if incomplete is None else int(incomplete.sum())


def _check_whole_columns(nodes: list[Node | None], table: Table, arrays: dict[str, Any]) -> None:
    """Refuse a column of numbers that was read as text because of a row that has since been dropped."""
    for node in nodes:
        if node is not None and node.kind == "name":
            value, kind = table.read(node.value)
            if kind == "text" and parse_label(value.levels[0]) is not None:
                whole = read(arrays[node.value], value.name)[0]
                if problem := explain_text(value.name, whole.levels):
                    raise node.error(problem)


@np.errstate(all="ignore")
def _warn_of_totals(frame: pd.DataFrame, y: np.ndarray) -> None:
    """Warn if the last row is a spreadsheet's line of totals."""
    if y.ndim == 1 and len(y) > 2 and y[-1] and math.isclose(y[-1], y[:-1].sum(), rel_tol=1e-4):
        cells = [frame.index[-1], *frame.iloc[-1]]
        if any(
            isinstance(cell, str) and {"total", "totals", "sum"} & set(cell.lower().strip(":").split())
            for cell in cells
        ):
            warn("the last row of the data looks like totals; leave it out with pd.read_csv(..., skipfooter=1)")


def build_frame(
    formulas: Mapping[str, str],
    data: Any,
    *,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    scope: Mapping[str, Any],
    is_special: Callable[[str], bool],
    frequencies: bool = False,
    categorical_response: bool = False,
    unused_levels: bool = False,
    response: bool = True,
    columns: Iterable[str] = (),
) -> ModelFrame:
    """Evaluate all of a model's formulas on one set of rows.

    Parameters
    ----------
    formulas : dict of str
        ``"y ~ ..."`` for "mu", and right sides for the other parameters.
    data : DataFrame, dict of arrays, Polars frame or record array
    weights : str, array or Series, optional
        A row of weight zero acts as an absent row.
    subset : mask, index labels or str, optional
    missing : {"drop", "raise"}
    scope : mapping
        Where names are looked up that are neither columns nor built in.
    is_special : callable
        Whether a function name makes a `Special` term.
    frequencies : bool
        Whether the weights count repeated rows, so that knots, centres and the like are those of the expanded data.
    categorical_response, unused_levels : bool
        Whether the response may be text or a factor, which is then coded 0, 1, and so on; and whether its levels
        that no row has keep their codes.
    response : bool
        False if no formula has a left side.
    columns : list of str
        Further columns that the model needs on every row, such as truncation bounds. ``.`` does not take them in.
    """
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing must be 'drop' or 'raise', not {missing!r}")
    frame, parsed = as_frame(data, by_column=True), {name: parse_formula(text) for name, text in formulas.items()}
    left = _left_side(parsed, response)
    if not len(frame):
        raise ValueError("the data have no rows")
    source = Source(frame, scope, is_special)
    outcome = source.resolve([] if left is None else [left], response=True)
    extra = set(columns)
    for name in sorted(extra):
        if name not in source.keys:
            raise ValueError(no_column(name, frame))
    passive = extra | ({weights} if isinstance(weights, str) else set())
    not_in_dot = passive.union(outcome.columns)

    rights = {name: formula.right for name, formula in parsed.items()}
    distinct: dict[str, RightSide] = {}
    for right in rights.values():
        if right.text not in distinct:
            distinct[right.text], removed = _right_side(right, left, not_in_dot, source)
            passive |= removed.columns.keys()
    sides = list(distinct.values())
    if stray := [name for name in source.vectors if name not in outcome.columns]:
        for dot in (node for right in rights.values() for node, _ in mentions(right) if node.is_dot):
            raise dot.error(f"with '.' in a formula, {quote(stray[0])} must be a column of the data")

    usages = [outcome, *(side.usage for side in sides)]
    wanted = passive.union(*(usage.columns for usage in usages))
    all_weights = None if weights is None else read_weights(weights, source)
    arrays = {name: source.fetch(name) for name in [*source.keys.in_order(wanted), *source.vectors] if name in wanted}
    positions = None if subset is None else subset_positions(subset, frame, scope)
    strict = extra.union(*(usage.strict for usage in usages))
    finite = set(compress(arrays, list(in_order(is_finite, list(arrays.values()), len(frame)))))
    positions, n_dropped = _select(source, arrays, strict - finite, positions, all_weights, missing)

    # An expression can itself be missing, as cut() is beyond its breaks. Then all is learned again on fewer rows.
    for attempt in range(1, _MAX_PASSES + 1):
        copy = methodcaller("copy") if positions is None else itemgetter(positions)
        snapshot = dict(zip(arrays, in_order(copy, list(arrays.values()), len(frame)), strict=True))
        row_weights = None if all_weights is None else copy(all_weights)
        index = frame.index.view() if positions is None else frame.index[positions]
        table = Table(snapshot, index, finite, row_weights if frequencies else None)
        first = Interpreter(outcome.recipe.unlearned(), table, learning=True)
        value = None if left is None else first.rows(left)
        interpreters = [first, *(side.evaluate(table) for side in sides if first.missing is None)]
        gaps = [
            (each.missing_from, each.missing) for each in interpreters if each.missing_from and each.missing is not None
        ]
        if not gaps:
            break
        node, absent = gaps[0][0], np.logical_or.reduce([mask for _, mask in gaps])
        if missing == "raise":
            raise node.error(f"{brief(node.text)} is missing at {table.row(gaps[0][1])}, and missing='raise'")
        if absent.all():
            raise node.error(f"no rows are left after dropping those where {brief(node.text)} is missing")
        if attempt == _MAX_PASSES:
            raise node.error(
                f"{brief(node.text)} leaves out rows however many are dropped; cut() may need include.lowest=TRUE"
            )
        positions = np.flatnonzero(~absent) if positions is None else positions[~absent]
        n_dropped += int(absent.sum())

    if positions is not None:
        _check_whole_columns([left, *(node for side in sides for node in side.nodes.values())], table, arrays)
        if left is not None and is_survival(left):
            check_status_coding(left, first.recipe, table, arrays)
    learned, y = None, None
    if left is not None:
        learned, y = Response.learn(left, first.recipe, value, categorical_response, unused_levels)
    if y is not None:
        _warn_of_totals(frame, y)
    built = {text: side.finish() for text, side in distinct.items()}
    designs = {name: built[right.text][0] for name, right in rights.items()}
    texts = {name: design.formula for name, design in designs.items()}
    if left is not None:
        main = "mu" if "mu" in texts else next(iter(texts))
        texts[main] = f"{left.text} {texts[main]}"
    return ModelFrame(
        index=table.index,
        n_input=len(frame),
        n_dropped=n_dropped,
        weights=row_weights,
        response=learned,
        y=y,
        designs=designs,
        formulas=texts,
        scope=source.used,
        _positions=positions,
        _snapshot=snapshot,
        _matrices={name: built[right.text][1] for name, right in rights.items()},
    )
