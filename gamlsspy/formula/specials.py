"""Special terms, whose columns are built elsewhere: what each reads from the rows, and how it is handed over."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .algebra import expand, label
from .columns import Table
from .errors import brief
from .factors import joined
from .interpreter import Interpreter, columns_of
from .layout import Layout, Shape
from .matrices import Inputs, Matrices
from .names import Source
from .places import Places
from .recipe import Recipe
from .syntax import Node, quote
from .values import Factor
from .wrappers import KERNELS, Key, arguments


@dataclass(frozen=True)
class Special:
    """A term such as ``pb(x, df=3)`` or ``(1 + x | g)``.

    An argument's key is its keyword, or else its position among the arguments that have none. ``options`` holds the
    values of the constant arguments, and ``inputs`` the labels of the per-row ones. ``variables`` are the data columns
    that the term uses, and ``grouping`` those of them that only say which group a row is in.

    A term with a bar has the function "|" and the options "names", "correlated" and "group", and perhaps "structure"
    and "tie". Its inputs are "group" and, unless it is an intercept alone, "effects": a matrix with a column for each
    name. A term in time or space has "place" instead, a matrix of coordinates, whose columns count as ``grouping``.
    """

    label: str
    function: str
    options: dict[Key, Any]
    inputs: dict[Key, str]
    variables: tuple[str, ...]
    grouping: tuple[str, ...] = ()


def special_arguments(call: Node, scope: Mapping[str, Any]) -> dict[Key, Node]:
    """The arguments of a special call. ``~ x + z`` and ``x.vars = c("x", "z")`` become the arguments 0 and 1."""
    named: dict[Key, Node] = {}
    positional: list[Node] = []
    for key, node in arguments(call).items():
        if node.kind == "formula":
            terms = expand(node.args[0])
            if terms.offsets or not terms.terms or any(term[0].kind == "bar" for term in terms.terms):
                raise node.error(f"{call.value}() takes a formula of variables, such as ~ x + z")
            positional += {part.text: part for term in terms.terms for part in term}.values()
        elif key == "x_vars" and call.value == "ri":
            positional += _named_columns(node, scope)
        elif isinstance(key, int):
            positional.append(node)
        else:
            named[key] = node
    return {**dict(enumerate(positional)), **named}


def list_constants(calls: Iterable[Node], source: Source) -> dict[str, Any]:
    """The caller's constants that `special_arguments` needs: those that list columns, as in ``x.vars = names``."""
    return source.constants(node for call in calls if call.calls("ri") and (node := arguments(call).get("x_vars")))


def _named_columns(node: Node, scope: Mapping[str, Any]) -> list[Node]:
    """A node for each column that a constant expression names."""
    used = [part.value for part in node.walk() if part.kind == "name"]
    recipe = Recipe(constants={name: scope[name] for name in used if name in scope})
    names = Interpreter(recipe, Table({}, pd.RangeIndex(0)), True).evaluate(node)
    names = names if isinstance(names, list) else [names]
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise node.error('x.vars must be the distinct names of columns, as in c("x1", "x2")')
    return [replace(node, kind="name", value=name, text=quote(name), args=(), keywords=()) for name in names]


def group_nodes(bar: Node) -> list[Node]:
    """A bar's grouping variables, each inside ``factor()`` so that numbers are read as labels."""
    return [
        node
        if node.calls("factor")
        else replace(node, kind="call", value="factor", text=f"factor({node.text})", args=(node,), keywords=(None,))
        for node in bar.args[1:]
    ]


class CallReader:
    """Hands over the inputs of a special call.

    ``groups`` are the variables that say which group a row is in: the input of ``random``, or another term's factors
    except ``by``. ``others`` are the remaining variables, and ``nodes`` all of them.
    """

    def __init__(self, call: Node, options: dict[Key, Any], shapes: dict[str, Shape], recipe: Recipe) -> None:
        self.shapes = shapes
        self.inputs = {
            key: node for key, node in special_arguments(call, recipe.constants).items() if key not in options
        }
        self.keys = [
            key
            for key, node in self.inputs.items()
            if key != "by" and (call.value == "random" or shapes[node.text].levels is not None)
        ]
        self.groups = [self.inputs[key] for key in self.keys]
        self.others = [node for key, node in self.inputs.items() if key not in self.keys]
        self.nodes = list(self.inputs.values())
        labels = {key: node.text for key, node in self.inputs.items()}
        variables = columns_of(self.nodes, recipe)
        self.special = Special(call.text, call.value, options, labels, variables, _grouping(self, recipe))

    def read(self, values: dict[str, Any], n: int, missing: np.ndarray | None, grouped: bool) -> Inputs:
        return {key: self._input(node, values) for key, node in self.inputs.items() if grouped or key not in self.keys}

    def _input(self, node: Node, values: dict[str, Any]) -> np.ndarray | pd.Categorical:
        value = values[node.text]
        if isinstance(value, Factor):
            return self.shapes[node.text].as_trained(value).categorical()
        return np.array(value, dtype=float)


class EffectsReader(CallReader):
    """Hands over mgcv's ``s(g, x, bs="re")`` as the term with a bar that it stands for, here ``(0 + x | g)``.

    Its factors make the groups, or its first argument if it has none. Its numbers multiply the effect. A factor
    ``by`` gives an independent effect for each of its levels.
    """

    def __init__(self, call: Node, options: dict[Key, Any], shapes: dict[str, Shape], recipe: Recipe) -> None:
        super().__init__(call, options, shapes, recipe)
        idle = ("k", "m", *["fx"] * (options.get("fx") is False))  # mgcv accepts these, and makes no use of them
        unknown = [key for key in options if key not in ("bs", "by", *idle)]
        if unknown := unknown + [key for key in self.inputs if isinstance(key, str) and key != "by"]:
            raise call.error(f"{brief(call.text)}: the basis 're' takes no {unknown[0]}")
        if 0 not in self.inputs or options.get("by") is not None or any(shapes[n.text].width > 1 for n in self.nodes):
            raise call.error(f"{brief(call.text)}: each argument but bs must be one column")
        self.call, self.keys = call, self.keys or [0]
        self.groups = [self.inputs[key] for key in self.keys]
        self.others = [node for key, node in self.inputs.items() if key not in self.keys]
        names = [":".join(node.text for node in self.others) or "Intercept"]
        if "by" in self.inputs and (levels := shapes[self.inputs["by"].text].levels) is not None:
            names = [f"{names[0]}[{level}]" for level in levels]
        group = ":".join(node.text for node in self.groups)
        labels: dict[Key, str] = {"group": group, **({"effects": names[0]} if self.others else {})}
        settings: dict[Key, Any] = {"names": names, "correlated": False, "group": group}
        self.special = Special(call.text, "|", settings, labels, self.special.variables, _grouping(self, recipe))

    def read(self, values: dict[str, Any], n: int, missing: np.ndarray | None, grouped: bool) -> Inputs:
        inputs: Inputs = {}
        if grouped and len(self.groups) > 1:
            inputs["group"] = _crossed(self.call, self.groups, self.shapes, values).categorical()
        elif grouped:
            inputs["group"] = group = self._input(self.groups[0], values)
            if isinstance(group, np.ndarray) and (group % 1 > 0).any():
                raise self.call.error(f"{brief(self.call.text)} needs groups: put them in factor(), or use ri()")
        effects = np.ones((n, 1))
        for node in self.others:
            if isinstance(value := values[node.text], Factor):
                known = [level in (self.shapes[node.text].levels or ()) for level in value.used().levels]
                if not all(known):
                    raise node.error(f"{brief(node.text)} has a level that was not in the fit")
                labels = self.shapes[node.text].as_trained(value).categorical()
                value = np.column_stack([labels == level for level in self.shapes[node.text].levels or ()])
            inputs["effects"] = effects = effects * np.reshape(
                value, (n, np.shape(value)[1] if np.ndim(value) > 1 else 1)
            )
        return inputs


def is_random_smooth(call: Node, options: Mapping[Key, Any]) -> bool:
    return call.calls("s") and options.get("bs") == "re"


def require_one_grouping(call: Node, arguments: list[tuple[Node, Any]]) -> None:
    """Refuse ``s(a, b, bs="re")`` if either could be the group. `arguments` pairs each with its values."""
    if len(arguments) < 2 or any(isinstance(value, Factor) for _, value in arguments):
        return
    if len(whole := [node.text for node, value in arguments if not (value % 1 > 0).any()]) > 1:
        raise call.error(
            f"in {brief(call.text)}, {' and '.join(whole)} hold whole numbers, so either could be the group; "
            f"say which with factor(), as in factor({whole[-1]})"
        )


class BarReader:
    """Hands over the groups and the effects' columns of a term such as ``(1 + x | g)``."""

    def __init__(self, bar: Node, shapes: dict[str, Shape], recipe: Recipe, n: int) -> None:
        effects, group = expand(bar.args[0]), label(bar.args[1:])
        self.bar, self.shapes = bar, shapes
        self.places = Places(bar, shapes) if bar.value.structure in KERNELS else None
        self.layout = Layout(() if self.places else effects.terms, shapes, effects.intercept, n)
        self.groups, self.others = group_nodes(bar), self.layout.nodes
        self.nodes = [*self.others, *self.groups, *([self.places.node] if self.places else [])]
        options: dict[Key, Any] = {"names": self.layout.names, "correlated": bar.value.correlated, "group": group}
        options |= {key: value for key in ("structure", "tie") if (value := getattr(bar.value, key))}
        labels: dict[Key, str] = {"group": group}
        variables, grouping = columns_of(self.nodes, recipe), _grouping(self, recipe)
        if self.places:
            labels["place"], grouping = effects.labels[0], variables
            options["names"] = [f"{bar.value.structure}({', '.join(columns_of([self.places.node], recipe))})"]
            if n:
                self.places.warn_of_holes()
        elif effects.terms:
            labels["effects"] = " + ".join([str(int(effects.intercept)), *effects.labels])
        self.special = Special(bar.text, "|", options, labels, variables, grouping)

    def read(self, values: dict[str, Any], n: int, missing: np.ndarray | None, grouped: bool) -> Inputs:
        inputs: Inputs = (
            {"group": _crossed(self.bar, self.groups, self.shapes, values).categorical()} if grouped else {}
        )
        if self.places and grouped:
            inputs["place"] = self.places.read(values[self.places.node.text])
        if self.layout.blocks:
            inputs["effects"] = Matrices(self.layout, values, n, missing).x
        return inputs


def _crossed(term: Node, groups: list[Node], shapes: dict[str, Shape], values: dict[str, Any]) -> Factor:
    """The factor whose levels are the combinations of those of `groups`."""
    parts = [shapes[node.text].as_trained(values[node.text]) for node in groups]
    if len(parts) == 1:
        return Factor(parts[0].codes, parts[0].levels)
    try:
        factor = joined(parts, ":")
    except ValueError as error:
        raise term.error(f"{brief(term.text)}: {error}") from None
    if len(set(factor.levels)) < len(factor.levels):
        raise term.error(f"two groups of {brief(term.text)} would share a label; take ':' out of the labels")
    return factor


Reader = CallReader | BarReader


def _grouping(reader: Reader, recipe: Recipe) -> tuple[str, ...]:
    others = columns_of(reader.others, recipe)
    return tuple(name for name in columns_of(reader.groups, recipe) if name not in others)
