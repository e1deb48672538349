"""``Surv(...)``: a censored response, with the arguments and status codes of R's survival package.

Its value has the three columns low, high and entry. The response lies in (low, high], or equals both where they are
equal, and was seen only because it exceeded entry. An open end, or the absence of an entry time, is infinite.
"""

from typing import Any

import numpy as np

from .calls import Call, builtin
from .columns import Table, read
from .errors import brief, listing, warn
from .recipe import Recipe
from .syntax import Node
from .values import Factor, column, is_rows, is_text, number

_TYPES = ("right", "left", "interval", "counting", "interval2")
_USAGE = {
    "right": "Surv(time, event)",
    "left": 'Surv(value, detected, type="left")',
    "interval": 'Surv(time, time2, status, type="interval"), or Surv(low, high, type="interval2")',
    "counting": "Surv(entry, time, event)",
    "interval2": 'Surv(low, high, type="interval2")',
}


def is_survival(node: Node) -> bool:
    return node.calls("Surv")


def has_open_ends(node: Node) -> bool:
    """Whether a call may be a ``Surv`` of intervals, in which a missing end need not make the row missing."""
    if not is_survival(node):
        return False
    kinds = [arg for arg, keyword in zip(node.args, node.keywords) if keyword in ("ty", "typ", "type")]
    return len(node.args) > 3 or any(arg.kind != "literal" or str(arg.value).startswith("i") for arg in kinds)


def _timing_nodes(node: Node) -> list[Node]:
    """The arguments that hold times or a status, in the order time, time2, event."""
    pairs = list(zip(node.keywords, node.args))
    named = {"event" if key[0] == "e" else key: arg for key, arg in pairs if key}
    unnamed = (arg for key, arg in pairs if not key)
    found = [named.get(name) or next(unnamed, None) for name in ("time", "time2", "event")]
    return [arg for arg in found if arg is not None]


def _status_node(node: Node) -> Node:
    """The argument that says which rows are censored."""
    return _timing_nodes(node)[-1]


class _Argument:
    """One column of a ``Surv`` call, with the text that names it in messages."""

    def __init__(self, call: Call, node: Node, value: Any) -> None:
        self.call, self.name, self.value = call, brief(node.text), value

    def numbers(self) -> np.ndarray:
        values = column(self.value) if is_rows(self.value) else np.full(self.call.context.table.n, self._constant())
        self.refuse(np.isnan(values) & self.call.context.invalid, values, "is undefined")
        return values

    def _constant(self) -> float:
        return self.value if isinstance(self.value, float) else number(self.value, self.name)

    def times(self) -> np.ndarray:
        values = self.numbers()
        self.refuse(np.isinf(values), values, "must be finite")
        return values

    def status(self, codes: tuple[int, ...], meaning: str) -> np.ndarray:
        if isinstance(self.value, Factor) and is_text(self.value):
            levels = self.value.used().levels
            example = brief(repr(levels[-1] if levels else "dead"))
            raise ValueError(
                f"the status {self.name} holds labels ({listing(levels, 4)}); "
                f"say which of them means that the value was observed, as in {self.name} == {example}"
            )
        values = self.numbers()
        self.refuse(~np.isin(values, codes) & ~np.isnan(values), values, "is an unknown status", f"; {meaning}")
        return values

    def events(self) -> np.ndarray:
        """1 for an observed value and 0 for a censored one. As in R, 1 and 2 mean 0 and 1 if training has a 2."""

        def lowest() -> int:
            values = np.zeros(0) if is_text(self.value) else self.numbers()
            return int((values == 2).any() and not (values == 0).any())

        first = self.call.learn(lowest)
        if first not in (0, 1):
            raise ValueError("the coding of the status is unknown")
        meaning = f"use {first} for censored and {first + 1} for observed, or a condition such as {self.name} == 2"
        return self.status((first, first + 1), meaning) - first

    def refuse(self, wrong: np.ndarray, values: np.ndarray, problem: str, advice: str = "") -> None:
        if wrong.any():
            where = self.call.context.table.row(wrong)
            raise ValueError(f"{self.name} {problem} at {where} (it is {values[np.argmax(wrong)]:g}){advice}")


def _kind(given: Any, count: int) -> str:
    if given is None:
        return "counting" if count == 3 else "right"
    found = [given] if given in _TYPES else [kind for kind in _TYPES if kind.startswith(str(given))]
    if len(found) != 1:
        raise ValueError(f"type must be one of {listing(_TYPES)}, not {brief(repr(given))}")
    if count not in {"right": (1, 2), "interval": (3,), "counting": (3,)}.get(found[0], (2,)):
        raise ValueError(f"for this type write {_USAGE[found[0]]}")
    return found[0]


def _between(lower: _Argument, upper: _Argument, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Checked ends, of which a missing one is open. A row with two open ends is missing."""
    lower.refuse(low == np.inf, low, "cannot be a lower bound")
    upper.refuse(high == -np.inf, high, "cannot be an upper bound")
    lower.refuse(low > high, low, f"is above the upper bound {upper.name}")
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    return np.where(np.isinf(low) & np.isinf(high), np.nan, low), high


def _by_status(first: _Argument, second: _Argument, third: _Argument) -> tuple[np.ndarray, np.ndarray]:
    meaning = "use 0 for right-censored, 1 for observed, 2 for left-censored and 3 for an interval"
    time, end, status = first.numbers(), second.numbers(), third.status((0, 1, 2, 3), meaning)
    low = np.where(status == 2, -np.inf, time)
    high = np.where(status == 0, np.inf, np.where(status == 3, end, time))
    absent = np.isnan(status) | np.isnan(low) | np.isnan(high)
    return _between(first, second, np.where(absent, np.nan, low), np.where(absent, np.nan, high))


def _entries(start: _Argument, stop: _Argument, time: np.ndarray) -> np.ndarray:
    """Checked entry times. As in R, a row that leaves as it enters was never at risk, and counts as missing."""
    entry = start.numbers()
    start.refuse(entry > time, entry, f"is after the exit time {stop.name}")
    if (instant := entry == time).any():
        where = start.call.context.table.row(instant)
        warn(f"{start.name} equals {stop.name} at {where}; with no time at risk, such rows count as missing")
    return np.where(instant, np.nan, entry)


@builtin("Surv")
def _surv(call: Call, time: Any, time2: Any = None, event: Any = None, type: Any = None, origin: Any = 0) -> np.ndarray:
    values = [value for value in (time, time2, event) if value is not None]
    if not any(map(is_rows, values)):
        raise ValueError("it needs a column of the data")
    given = [_Argument(call, node, value) for node, value in zip(_timing_nodes(call.node), values)]
    kind, entry = _kind(type, len(given)), np.full(call.context.table.n, -np.inf)
    if kind == "interval2":
        low, high = _between(given[0], given[1], given[0].numbers(), given[1].numbers())
    elif kind == "interval":
        low, high = _by_status(*given)
    else:
        low = high = given[kind == "counting"].times()
        if kind == "counting":
            entry = _entries(given[0], given[1], low)
        if len(given) > 1:
            seen = given[-1].events()
            beyond = 1 / seen - 1  # nothing for an observed value, and infinite for a censored one
            low, high = (low - beyond, high) if kind == "left" else (low, high + beyond)
    result = np.array([low, high, entry])
    result -= number(origin, "origin")
    result[:, np.isnan(result).any(axis=0)] = np.nan
    return result.T


def _uninformative(node: Node) -> ValueError:
    return node.error(
        f"{brief(_status_node(node).text)} makes every row censored on the same side, so nothing can be estimated; "
        "check that the status is true (or 1, or 2 beside 1) where the value was observed"
    )


def check_informative(node: Node, y: np.ndarray) -> None:
    """Refuse training rows that are all censored on one side, since their likelihood has no maximum."""
    if np.isinf(y[:, 0]).all() or np.isinf(y[:, 1]).all():
        raise _uninformative(node)


def check_status_coding(node: Node, recipe: Recipe, kept: Table, whole: dict[str, Any]) -> None:
    """A status that is 1 on all ``kept`` rows means "censored" if the ``whole`` column is coded 1 and 2."""
    status = _status_node(node)
    if recipe.state.get(node.text) == 0 and status.kind == "name" and recipe.kinds.get(status.value) == "number":
        codes = read(whole[status.value], status.text)[0]
        if (kept.read(status.value)[0] == 1).all() and np.any(codes == 2) and not np.any(codes == 0):
            raise _uninformative(node)
