"""Calls that only wrap other terms: gamlss's ``re()`` and gamlss.add's ``ga()``."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from .errors import brief
from .syntax import Node, quote

Key = int | str

# Options that choose among R's algorithms, with the values under which the model is the one that is fitted here.
_RE_OPTIONS = {"method": ("ML", "REML"), "opt": ("optim", "nlminb")}
_GA_OPTIONS = {"method": ("REML",)}
_CORRELATED = {"pdSymm": True, "pdLogChol": True, "pdNatural": True, "pdDiag": False}


#: glmmTMB's names for the covariance of a term's effects, and for the correlation between its times or places.
STRUCTURES = ("us", "diag", "homdiag", "cs", "homcs", "toep", "homtoep")
KERNELS = ("ar1", "ou", "exp", "gau", "mat")


class BarKind(NamedTuple):
    """Whether a term's effects are `correlated`, any other `structure` that they have, and brms's label, the `tie`."""

    correlated: bool
    structure: str | None = None
    tie: str | None = None


class RandomPart(NamedTuple):
    """The two sides of ``(effects | groups)``."""

    effects: Node
    groups: Node
    kind: BarKind


def arguments(call: Node) -> dict[Key, Node]:
    """A call's arguments by keyword, or else by position among those without one. ``*.control(...)`` is opened."""
    found: dict[Key, Node] = {}
    position = 0
    for keyword, arg in zip(call.keywords, call.args):
        inner: dict[Key, Node]
        if arg.kind == "call" and arg.value.endswith(".control"):
            if None in arg.keywords:
                raise arg.error(f"name every argument of {arg.value}()")
            inner = arguments(arg)
        else:
            inner = {position if keyword is None else keyword: arg}
            position += keyword is None
        for key, node in inner.items():
            if found.setdefault(key, node) is not node:
                raise node.error(f"the argument {key} is given twice")
    return found


def is_wrapper(node: Node) -> bool:
    """Whether a node is ``re()`` or ``ga()``. Without a formula in it, it may be the caller's function of that name."""
    return node.calls("re", "ga") and ("random" in node.keywords or any(arg.kind == "formula" for arg in node.args))


def unwrap(call: Node) -> tuple[Node | None, list[RandomPart]]:
    """The right side that a wrapper holds, if any, and its random parts."""
    if call.value == "ga":
        given = _matched(call, ["formula"], _GA_OPTIONS)
        return _right_side(given.get("formula", call)), []
    given = _matched(call, ["fixed", "random", "correlation"], _RE_OPTIONS)  # the model itself reads the last
    if "random" not in given:
        raise call.error("re() needs random=, as in re(random = ~1 | g)")
    return _right_side(given["fixed"]) if "fixed" in given else None, _random_parts(given["random"])


def is_structured(node: Node) -> bool:
    """Whether a node is such as ``cs(0 + visit | g)``. The bar tells it from the spline or function of that name."""
    return node.calls(*STRUCTURES, *KERNELS) and bool(node.args) and node.args[0].has_bars


def split_structured(call: Node) -> RandomPart:
    if len(call.args) > 1 or call.args[0].value != ("|",):
        raise call.error(f"{call.value}() takes one term with one bar, as in {call.value}(0 + factor(t) | g)")
    structure = None if call.value in ("us", "diag") else call.value
    return split_bar(call.args[0])._replace(kind=BarKind(call.value not in ("diag", "homdiag"), structure))


def split_bar(node: Node) -> RandomPart:
    """The sides of ``effects | groups``, or of brms's ``effects | label | groups``."""
    if node.value == ("|", "|") and node.args[1].kind in ("name", "literal"):
        return RandomPart(node.args[0], node.args[2], BarKind(True, tie=node.args[1].text))
    if len(node.args) != 2:
        raise node.error(
            "a random term has one bar, as in (1 + x | g), or a label between two, as in (1 | p | g); "
            "write I(a | b) for 'or'"
        )
    return RandomPart(node.args[0], node.args[1], BarKind(node.value[0] == "|"))


def _matched(call: Node, names: list[str], options: Mapping[str, tuple[str, ...]]) -> dict[str, Node]:
    """The arguments called ``names``, less any that are NULL. All others must be among the harmless ``options``."""
    given = arguments(call)
    free = [name for name in names if name not in given]
    found = {}
    for key, node in given.items():
        if isinstance(key, int) and key >= len(free):
            raise node.error(f"name this argument of {call.value}()")
        name = free[key] if isinstance(key, int) else key
        if node.kind == "literal" and node.value is None:
            continue
        if name in names:
            found[name] = node
        elif name not in options:
            raise node.error(f"{call.value}() does not support {brief(name)}=; leave it out")
        elif node.kind != "literal" or node.value not in options[name]:
            choices = " or ".join(f'"{value}"' for value in options[name])
            raise node.error(f"{call.value}() does not support {name}={brief(node.text)}; use {choices}")
    return found


def _right_side(node: Node) -> Node:
    if node.kind != "formula":
        raise node.error("a formula that starts with ~ is needed here")
    return node.args[0]


def _random_parts(node: Node) -> list[RandomPart]:
    """nlme's ``~ x | g``, or ``list(a = ~x, b = ~1)``, in which each factor is nested in those before it."""
    if node.kind == "formula" and node.args[0].has_bars:
        return [split_bar(node.args[0])]
    if not node.calls("list") or not node.args:
        raise node.error("random= needs a group, as in ~1 | g or list(g = pdDiag(~x))")
    parts: list[RandomPart] = []
    for name, item in zip(node.keywords, node.args):
        correlated = True
        if item.kind == "call":
            if item.value not in _CORRELATED:
                raise item.error(f"re() does not support {brief(item.value)}(); use ~x or pdDiag(~x)")
            if len(item.args) != 1:
                raise item.error(f"{item.value}() takes one formula here, as in {item.value}(~x)")
            correlated, item = _CORRELATED[item.value], item.args[0]
        effects = _right_side(item)
        if effects.has_bars:
            effects, group, _ = split_bar(effects)
        elif name is None:
            raise item.error("name the group of each item, as in list(g = ~x)")
        else:
            group = replace(item, kind="name", value=name, text=quote(name), args=())
        if parts:
            outer = parts[-1].groups
            group = replace(group, kind="chain", value=(":",), text=f"{outer.text}:{group.text}", args=(outer, group))
        parts.append(RandomPart(effects, group, BarKind(correlated)))
    return parts
