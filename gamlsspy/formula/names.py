"""What each name in a formula refers to: a column, a built-in, or an object in the caller's scope."""

import difflib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from .arithmetic import CONSTANTS
from .calls import FUNCTIONS, canonical
from .columns import ColumnKeys, aligned, fetch, raw_array
from .contrasts import SCHEMES, contrast_argument
from .errors import MAX_CONSTANTS, brief, listing, warn
from .recipe import Recipe, expect
from .survival import has_open_ends, is_survival
from .syntax import Node, quote
from .values import plain_level

_TAKE_MISSING = frozenset(["ifelse", "if_else", "np.where", "is.na", "np.isnan", "pd.isna", "pd.isnull", "addNA"])
_VECTOR_KEYWORDS = frozenset(
    ["knots", "breaks", "levels", "labels", "probs", "powers", "scores", "Boundary_knots", "xt"]
)
_ADVICE = {
    **dict.fromkeys(["ba", "nn", "tr", "fk", "gmrf"], "for a smooth, use pb(x), s(x) or te(x, z)"),
    "re": "for random effects, write re(random = ~1 | g) or (1 | g)",
    "ga": "for mgcv's smooths, write ga(~ s(x)) or s(x)",
    "strata": "for a scale that differs by group, put the group in sigma's formula",
    **dict.fromkeys(["frailty", "cluster"], "for a random effect, write (1 | g)"),
    "cens": "for a censored response, write Surv(t, event) on the left side",
    "rcs": "for a restricted cubic spline, use ns(x)",
    **dict.fromkeys(
        ["rank", "cumsum", "lag", "lead", "diff", "ave", "reorder", "seq_along", "np.cumsum", "np.diff"],
        "it depends on other rows, so compute the column first",
    ),
}
_ABSENT: Any = object()
_MAX_DICT_DEPTH = 5  # enough for {"polys": {region: [[[x, y], ...], ...]}}


@lru_cache(maxsize=1024)
def mentions(node: Node) -> tuple[tuple[Node, str], ...]:
    """The names and calls in an expression, each with its role.

    A missing value of a "strict" name makes the row missing; a "lenient" one may be handled by the expression. A
    "constant" is never per-row, and a "contrast" is needed only in training.
    """
    return tuple(_mentions(node, "strict"))


def _mentions(node: Node, role: str) -> Iterator[tuple[Node, str]]:
    if node.kind in ("name", "call"):
        yield node, role
    if role == "strict" and node.kind == "call" and (canonical(node.value) in _TAKE_MISSING or has_open_ends(node)):
        role = "lenient"
    contrast = contrast_argument(node)
    for i, arg in enumerate(node.args):
        if arg is contrast:
            if not (arg.kind == "name" and canonical(arg.value) in SCHEMES):
                yield from _mentions(arg, "contrast")
        elif role != "contrast" and _takes_vector(node, i):
            yield from _mentions(arg, "constant")
        else:
            yield from _mentions(arg, role)


def _takes_vector(node: Node, i: int) -> bool:
    if node.calls("lookup"):
        return i == 1 or (i > 0 and i % 2 == 0)
    if node.kind == "call":
        return node.keywords[i] in _VECTOR_KEYWORDS or (i == 1 and node.value in ("cut", "factor", "ordered"))
    return node.kind == "chain" and i > 0 and node.value[i - 1] == "%in%"


def _squeezed(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def no_column(name: str, frame: pd.DataFrame) -> str:
    """The message for a column that the frame lacks, with the likely cause."""
    columns = list(ColumnKeys(frame))
    message = f"the data have no column {brief(repr(name))}"
    if alike := [column for column in columns if _squeezed(column) == _squeezed(name)]:
        return f"{message}; did you mean {brief(quote(alike[0]))}?"
    if name in frame.index.names:
        return f"{message}, but their index has that name; use data.reset_index()"
    if any(column.lower().startswith("sep=") for column in columns):
        return f"{message}; the file starts with a sep= line, so read it with pd.read_csv(..., skiprows=1, sep=...)"
    for separator in ";\t|, ":
        if any(name in [part.strip("\"' ") for part in c.split(separator)] for c in columns) and len(columns) <= 2:
            return f"{message}, only {listing(columns)}; read the file with pd.read_csv(..., sep={separator!r})"
    top = frame.iloc[:10, :50].reset_index(allow_duplicates=True).to_numpy(dtype=object).ravel()
    if any(isinstance(cell, str) and cell.strip() == name for cell in top):
        return f"{message}; the header seems to be further down, so read the file with pd.read_csv(..., skiprows=...)"
    if close := difflib.get_close_matches(name[:100], columns, 3):
        return f"{message}; did you mean {' or '.join(brief(quote(column)) for column in close)}?"
    return f"{message}; the columns are {listing(columns, 10)}" if columns else message


def _plain(value: Any) -> Any:
    """A scalar, a vector or a dict of the caller's as a constant, or `_ABSENT` if it is none of these."""
    if isinstance(value, Mapping):
        try:
            return _nested(value, count(), 0)
        except ValueError:
            return _ABSENT
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if _is_vector(value) and len(value) <= MAX_CONSTANTS:
        items = [item.item() if isinstance(item, np.generic) else item for item in value]
        if all(isinstance(item, str | int | float) for item in items):
            return items
    return _ABSENT


def _nested(value: Any, seen: Iterator[int], depth: int) -> Any:
    """A dict such as a map of neighbours as plain data, with its keys as text. ``seen`` counts the entries."""
    if next(seen) > MAX_CONSTANTS or depth > _MAX_DICT_DEPTH:
        raise ValueError("too large")
    if isinstance(value, Mapping):
        return {str(plain_level(key)): _nested(item, seen, depth + 1) for key, item in value.items()}
    if isinstance(value, Set):
        value = sorted(value, key=str)
    elif isinstance(value, np.ndarray | np.generic | pd.DataFrame):
        value = np.asarray(value).tolist()
    if _is_vector(value):
        return [_nested(item, seen, depth + 1) for item in value]
    return expect(value, str | int | float | None)


def _is_vector(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, list | tuple | range | pd.Series | pd.Index | pd.api.extensions.ExtensionArray)


@dataclass
class Usage:
    """What a group of expressions needs."""

    columns: dict[str, None] = field(default_factory=dict)
    strict: set[str] = field(default_factory=set)
    recipe: Recipe = field(default_factory=Recipe)


class Source:
    """A frame and a scope, in which names are looked up in that order."""

    def __init__(self, frame: pd.DataFrame, scope: Mapping[str, Any], is_special: Callable[[str], bool]) -> None:
        self.frame = frame
        self.scope = scope
        self.is_special = is_special
        self.keys = ColumnKeys(frame)
        self.vectors: dict[str, Any] = {}
        self.used: dict[str, Any] = {}

    def fetch(self, name: str) -> Any:
        return self.vectors[name] if name in self.vectors else fetch(self.frame, self.keys[name])

    def resolve(
        self,
        nodes: Iterable[Node],
        specials: Collection[str] = (),
        allow_constant: bool = False,
        response: bool = False,
    ) -> Usage:
        """Resolve every name in whole variables, of which those labelled in ``specials`` are special terms."""
        usage = Usage()
        for root in nodes:
            found = False
            for node, role in mentions(root):
                if node.kind == "name":
                    found |= self._name(node, role, usage)
                elif is_survival(node) and not (response and node is root):
                    raise node.error(
                        "Surv() must be the whole left side; transform inside it, as in Surv(log(t), event)"
                    )
                elif node is not root or root.text not in specials:
                    self._function(node, usage)
            if not found and not allow_constant:
                unknown = next((node for node, _ in mentions(root) if node.kind == "name"), None)
                if unknown is None:
                    raise root.error(f"{brief(root.text)} uses no column of the data")
                vector = usage.recipe.constants.get(unknown.value)
                note = f" (the variable of that name has {len(vector):,} values)" if isinstance(vector, list) else ""
                raise unknown.error(no_column(unknown.value, self.frame) + note)
        return usage

    def constants(self, nodes: Iterable[Node]) -> dict[str, Any]:
        """The caller's constants in expressions that use no column."""
        recipe = Recipe()
        for node in (part for root in nodes for part in root.walk() if part.kind == "name"):
            self._constant(node, "constant", self._lookup(node.value), recipe)
        return recipe.constants

    def _lookup(self, name: str) -> Any:
        """An object of the caller's, or a public member of a module that the caller imported."""
        if name in self.scope:
            return self.scope[name]
        first, *members = name.split(".")
        value = self.scope.get(first, _ABSENT)
        for member in members:
            if not isinstance(value, ModuleType) or member.startswith("_"):
                return _ABSENT
            value = getattr(value, member, _ABSENT)
        return value

    def _name(self, node: Node, role: str, usage: Usage) -> bool:
        """Resolve one name, and tell whether it is per-row."""
        name = node.value
        if node.is_dot:
            raise node.error("'.' can only stand for whole terms on the right side")
        if name not in self.keys and name not in self.vectors:
            value = _ABSENT if "." in name and canonical(name) in CONSTANTS else self._lookup(name)
            if role in ("constant", "contrast") or not _is_vector(value) or len(value) != len(self.frame):
                self._constant(node, role, value, usage.recipe)
                return False
            series = aligned(value, self.frame.index, name) if isinstance(value, pd.Series) else pd.Series(value)
            self.vectors[name] = raw_array(series)
        usage.columns[name] = None
        if role == "strict":
            usage.strict.add(name)
        return True

    def _constant(self, node: Node, role: str, value: Any, recipe: Recipe) -> None:
        name, plain = node.value, _plain(value)
        if plain is not _ABSENT:
            recipe.constants[name] = self.used[name] = plain
        elif role == "contrast" and value is not _ABSENT:
            recipe.objects[name] = self.used[name] = value
        elif canonical(name) not in CONSTANTS:
            note = "" if value is _ABSENT else f" (the caller's {type(value).__name__} of that name cannot be used)"
            raise node.error(no_column(name, self.frame) + note)

    def _function(self, node: Node, usage: Usage) -> None:
        name = node.value
        if self.is_special(name):
            raise node.error(f"{name}() must be a term by itself; for an interaction, use its by= argument")
        if canonical(name) in FUNCTIONS:
            own = self.scope.get(name)
            if isinstance(own, FunctionType) and own.__module__ == self.scope.get("__name__"):
                warn(f"formulas use the built-in {name}(), not your function of that name; rename yours to use it")
            return
        function = self._lookup(name)
        if not callable(function):
            owner, _, method = name.rpartition(".")
            if name in _ADVICE:
                advice = f"; {_ADVICE[name]}"
            elif owner in self.keys:
                advice = f"; columns have no methods, so write a function such as mean({owner}), not {owner}.{method}()"
            else:
                close = difflib.get_close_matches(name[:100].lower(), FUNCTIONS, 1, 0.7)
                advice = f"; did you mean {close[0]}()?" if close else ""
            raise node.error(f"there is no function {brief(name)}(){advice}")
        usage.recipe.functions[name] = self.used[name] = function
