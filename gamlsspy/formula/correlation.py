"""nlme's correlation structures, such as ``corAR1(form = ~t | g)``, read from text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from .algebra import expand
from .errors import brief
from .syntax import Node, parse_expression, parse_formula, quote
from .wrappers import arguments, is_wrapper

_SERIAL, _SPATIAL = ("value", "form", "fixed"), ("value", "form", "nugget", "metric", "fixed")
#: Each structure's arguments, in nlme's order.
_ARGUMENTS = {
    **dict.fromkeys(["corAR1", "corCAR1", "corCompSymm", "corSymm"], _SERIAL),
    "corARMA": ("value", "form", "p", "q", "fixed"),
    **dict.fromkeys(["corExp", "corGaus", "corRatio", "corSpher"], _SPATIAL),
}
#: The highest order of either part of an ARMA process: two years of monthly values.
MAX_ORDER = 24


@dataclass(frozen=True)
class Correlation:
    """How the rows depend on one another.

    Attributes
    ----------
    kind : str
        nlme's name.
    places : tuple of str
        The columns that hold a row's time or coordinates. Without any, a row's time is its position in its group.
    groups : tuple of str
        The columns whose combinations are independent series. Without any, all the rows are one series.
    held : tuple of float
        The parameters, if they are not to be estimated.
    levels : tuple of str
        If the time is a factor, its labels in the training data. They stand for 1, 2 and so on.
    """

    kind: str
    places: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    p: int = 0
    q: int = 0
    nugget: bool = False
    held: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.places, *self.groups)

    @property
    def is_spatial(self) -> bool:
        """Whether it is a function of distance, in any number of coordinates."""
        return _ARGUMENTS[self.kind] is _SPATIAL

    def __str__(self) -> str:
        form = " + ".join(map(quote, self.places)) or "1"
        parts = [f"form = ~{form}" + (f" | {'/'.join(map(quote, self.groups))}" if self.groups else "")]
        parts += [f"{name} = {order}" for name, order in (("p", self.p), ("q", self.q)) if order]
        parts += ["nugget = TRUE"] * self.nugget
        parts += [f"value = c({', '.join(map(repr, self.held))}), fixed = TRUE"] * bool(self.held)
        return f"{self.kind}({', '.join(parts)})"


def parse_correlation(text: Any) -> Correlation:
    if not isinstance(text, str):
        raise ValueError(f'correlation must be text such as "corAR1(form = ~time | id)", not {type(text).__name__}.')
    return _read(parse_expression(text))


def model_correlation(text: Any, written: Iterable[str], formula: str) -> Correlation | None:
    """The structure that a keyword gives, or ``re()`` in the `written` formulas.

    As in nlme, one without groups takes the innermost groups of the random terms in the main `formula`.
    """
    found = set() if text is None else {parse_correlation(text)}
    for call in (node for own in written for node in parse_formula(own).right.walk() if is_wrapper(node)):
        given = arguments(call)
        node = given.get("correlation", given.get(2))
        if node is not None and not (node.kind == "literal" and node.value is None):
            found.add(_grouped(_read(node), call))
    found = {_grouped(own, parse_formula(formula).right) for own in found}
    if len(found) > 1:
        raise ValueError(f"A model has one correlation structure, not {' and '.join(sorted(map(str, found)))}.")
    return found.pop() if found else None


def _grouped(correlation: Correlation, right: Node) -> Correlation:
    if correlation.groups:
        return correlation
    nodes = [term[0] for term in expand(right, ()).terms]
    factors = [node.args[1:] for node in nodes if node.kind == "bar"]
    factors += [node.args[:1] for node in nodes if node.calls("random")]
    named = [tuple(map(_column, factor)) for factor in factors]
    innermost = max(named, key=len, default=())
    if not all(set(own) <= set(innermost) for own in named):
        raise ValueError(f"With several random factors, say which rows {correlation.kind} joins: form = ~time | id.")
    return replace(correlation, groups=innermost)


def _read(call: Node) -> Correlation:
    kind = call.value.removeprefix("nlme::") if call.kind == "call" else None
    if kind not in _ARGUMENTS:
        raise call.error(f"a correlation is one of {', '.join(_ARGUMENTS)}, as in corAR1(form = ~time | id)")
    written, given = arguments(call), {}
    free = [name for name in _ARGUMENTS[kind] if name not in written]
    for key, node in written.items():
        name = key if isinstance(key, str) else "form" if node.kind == "formula" else dict(enumerate(free)).get(key)
        if name not in _ARGUMENTS[kind]:
            raise node.error(f"{kind}() takes only {', '.join(_ARGUMENTS[kind])}")
        given[name] = node
    if "metric" in given and given["metric"].value != "euclidean":
        raise given["metric"].error('the only metric is "euclidean"')
    p, q = (_order(given.get(name)) for name in "pq")
    if kind == "corARMA" and not p + q:
        raise call.error("corARMA() needs p= or q=")
    values = _numbers(given["value"]) if "value" in given else ()
    if (is_held := _flag(given.get("fixed"))) and not values:
        raise call.error("fixed = TRUE needs value=")
    places, groups = _form(given["form"]) if "form" in given else ((), ())
    found = Correlation(kind, places, groups, p, q, _flag(given.get("nugget")), values if is_held else ())
    if len(places) > 1 and not found.is_spatial:
        raise given["form"].error(f"{kind}() takes one time; for coordinates, use corExp() or corGaus()")
    return replace(found, places=()) if kind == "corCompSymm" else found


def _form(node: Node) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if node.kind != "formula":
        raise node.error("form must be a formula, such as ~time | id")
    left, *right = node.args[0].args if node.args[0].has_bars else node.args
    if len(right) > 1:
        raise node.error("form has one bar; write ~time | a/b for nested groups")
    places = [_column(term[0] if len(term) == 1 else left) for term in expand(left).terms]
    groups = [_column(part) for side in right for term in expand(side).terms for part in term]
    return tuple(places), tuple(dict.fromkeys(groups))


def _column(node: Node) -> str:
    """A column's name. nlme needs conversions around some, which change nothing here."""
    while node.calls("factor", "as.factor", "C", "as.numeric", "as.integer") and len(node.args) == 1:
        node = node.args[0]
    if node.kind != "name":
        raise node.error(f"a correlation takes the names of columns; add {brief(node.text)} to the data as one")
    return node.value


def _flag(node: Node | None) -> bool:
    if node is not None and node.text not in ("TRUE", "True", "T", "FALSE", "False", "F"):
        raise node.error("this must be TRUE or FALSE")
    return node is not None and node.text.startswith("T")


def _order(node: Node | None) -> int:
    if node is not None and not (node.kind == "literal" and node.value in range(MAX_ORDER + 1)):
        raise node.error(f"an order is a whole number from 0 to {MAX_ORDER}")
    return 0 if node is None else int(node.value)


def _numbers(node: Node) -> tuple[float, ...]:
    try:
        parts = node.args if node.calls("c") or node.kind == "list" else [node]
        return tuple(float(part.text.replace(" ", "")) for part in parts)
    except ValueError:
        raise node.error("value must be written in numbers, as in 0.5 or c(0.5, 0.1)") from None
