"""The table of built-in functions, and what a function can ask of the interpreter."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .columns import Table
from .errors import MAX_CELLS, MAX_COLUMNS, MAX_CONSTANTS
from .recipe import Recipe
from .sample import Sample
from .syntax import Node

FUNCTIONS: dict[str, Callable[..., Any]] = {}
_Function = TypeVar("_Function", bound=Callable[..., Any])


def builtin(*names: str) -> Callable[[_Function], _Function]:
    """Make a function available in formulas. Its first parameter receives a `Call`."""

    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def canonical(name: str) -> str:
    """A function's name with the usual aliases of modules resolved."""
    module, _, rest = name.partition(".")
    if rest and module in ("numpy", "math"):
        return "np." + rest
    return rest if rest and module == "patsy" else name


class Context:
    """What the calls on one table share. While ``learning``, calls such as ``poly`` record state in the recipe."""

    def __init__(self, recipe: Recipe, table: Table, learning: bool) -> None:
        self.recipe = recipe
        self.table = table
        self.learning = learning
        self.invalid: Any = False  # rows on which the current variable left a function's domain
        self.columns = 0  # made so far, to be held within the limits
        self.constants = 0

    def refuse_invalid(self, values: np.ndarray, what: str) -> None:
        """Raise for values that are infinite, or NaN for another reason than a missing input."""
        values = values.reshape(len(values), -1)
        wrong = np.isinf(values).any(axis=1) | (np.isnan(values).any(axis=1) & self.invalid)
        if wrong.any():
            raise ValueError(f"{what} is infinite or undefined at {self.table.row(wrong)}")


@dataclass(slots=True)
class Call:
    """One call of a function, on the training rows or on new ones."""

    context: Context
    node: Node

    @property
    def learning(self) -> bool:
        return self.context.learning

    def is_date(self, position: int) -> bool:
        """Whether an argument is a column of dates."""
        arg = self.node.args[position]
        return arg.kind == "name" and self.context.recipe.kinds.get(arg.value) == "date"

    def learn(self, compute: Callable[[], Any], part: str = "") -> Any:
        """Plain data that ``compute`` finds from the training rows, and that is reused on all later rows."""
        state, key = self.context.recipe.state, self.node.text + part
        if key not in state:
            if not self.learning:
                raise ValueError("what it learned in training is not stored")
            state[key] = compute()
        return state[key]

    def known(self, x: np.ndarray) -> Sample:
        """The values to learn from: all but the missing ones. Any other non-finite value is an error."""
        finite, counts = np.isfinite(x).ravel(), self.context.table.counts
        sample = Sample(x.ravel(), None if counts is None else counts.repeat(x.size // len(x)))
        if finite.all():
            return sample
        self.context.refuse_invalid(x, "the argument")
        if not finite.any():
            raise ValueError("every value is missing")
        return sample.where(finite)

    def undefined(self, result: np.ndarray, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Note the rows where the result is NaN although no input is missing, and return the result."""
        broken = np.isnan(result)
        if np.count_nonzero(broken):
            for values in inputs:
                broken &= ~np.isnan(values)
            self.context.invalid = self.context.invalid | (broken if broken.ndim == 1 else broken.any(axis=1))
        return result

    def reserve_columns(self, count: int) -> None:
        """Check a matrix against the size limits before it is allocated."""
        self.context.columns += count
        total, n = self.context.columns, self.context.table.n
        if count > MAX_COLUMNS or total > 2 * MAX_COLUMNS:
            raise ValueError(f"it makes too many columns; the limit is {MAX_COLUMNS:,}")
        if total * n > MAX_CELLS:
            raise ValueError(f"{total:,} columns on {n:,} rows are over the limit of {MAX_CELLS:,} cells")

    def reserve_constants(self, count: float) -> int:
        """Check a constant vector against the size limit before it is allocated."""
        if not self.context.constants + count <= MAX_CONSTANTS:
            raise ValueError(f"it makes too many constants; the limit is {MAX_CONSTANTS:,}")
        self.context.constants += max(0, int(count))
        return int(count)


@cache
def _parameters(function: Callable[..., Any]) -> tuple[list[str], list[str], list[str], bool]:
    """The positional names, all names, the required names, and whether any number of values is taken."""
    found = list(inspect.signature(function).parameters.values())[1:]
    named = [p for p in found if p.kind != p.VAR_POSITIONAL]
    positional = [p.name for p in named if p.kind != p.KEYWORD_ONLY]
    return positional, [p.name for p in named], [p.name for p in named if p.default is p.empty], len(named) < len(found)


def invoke(function: Callable[..., Any], call: Call, values: list[Any]) -> Any:
    """Match arguments as R does: by name, by the unique start of a name, then by position."""
    positional, names, required, variadic = _parameters(function)
    given: dict[str, Any] = {}
    rest = []
    for keyword, value in zip(call.node.keywords, values):
        if keyword is None or (variadic and not names):
            rest.append(value)
            continue
        keyword = keyword.lower()
        matches = [keyword] if keyword in names else [name for name in names if name.startswith(keyword)]
        if len(matches) != 1:
            raise ValueError(f"there is no argument {keyword!r}; the arguments are {', '.join(names)}")
        if matches[0] in given:
            raise ValueError(f"the argument {matches[0]!r} is given twice")
        given[matches[0]] = value
    if variadic:
        return function(call, *rest, **given)
    free = [name for name in positional if name not in given]
    if len(rest) > len(free):
        raise ValueError(f"too many arguments; the arguments are {', '.join(names)}")
    given.update(zip(free, rest))
    if absent := [name for name in required if name not in given]:
        raise ValueError(f"the argument {absent[0]!r} is missing")
    return function(call, **given)
