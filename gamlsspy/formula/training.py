"""Learning a design from the training rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .algebra import Terms, expand
from .columns import Table
from .contrasts import Contrast, describe
from .design import Design
from .errors import MAX_COLUMNS, brief, listing, warn
from .interpreter import Interpreter
from .layout import Shape
from .matrices import Matrices
from .names import Source
from .places import check_order, place_node
from .recipe import plain
from .specials import group_nodes, is_random_smooth, list_constants, require_one_grouping, special_arguments
from .syntax import Node
from .text import explain_text, warn_of_stray_levels
from .values import Factor, is_rows, numeric
from .wrappers import KERNELS, Key


def _special_calls(terms: Terms, is_special: Callable[[str], bool]) -> dict[str, Node]:
    calls = {}
    for term in terms.terms:
        for node in term:
            if node.kind == "call" and is_special(node.value):
                if len(term) > 1:
                    raise node.error(f"{node.value}() cannot be part of an interaction; use its by= argument")
                calls[node.text] = node
    return calls


def check_factor(node: Node, factor: Factor) -> None:
    """Refuse a factor that was probably not meant as one, or that has one level, and warn of stray levels."""
    if factor.kind == "text" and (problem := explain_text(factor.name, factor.levels)):
        raise node.error(problem)
    if len(factor.levels) < 2:
        raise node.error(f"{brief(node.text)} has only one level, {listing(factor.levels)}, in the rows that are used")
    if len(factor.levels) <= MAX_COLUMNS:
        warn_of_stray_levels(brief(node.text), factor.levels, factor.kind == "text")


def _shape(node: Node, value: Any) -> Shape:
    if not isinstance(value, Factor):
        return Shape(1 if value.ndim == 1 else value.shape[1])
    check_factor(node, value)
    contrast = value.contrast or Contrast("Poly" if value.kind == "ordered" else "Treatment")
    try:
        return Shape(levels=value.levels, contrast=describe(contrast, value.levels))
    except (ValueError, TypeError, IndexError) as error:
        raise node.error(f"{brief(node.text)}: {error}") from None


def _check_input(node: Node, value: Any) -> None:
    if isinstance(value, Factor):
        if value.kind == "text" and len(value.levels) <= MAX_COLUMNS:
            warn_of_stray_levels(brief(node.text), value.levels, True)
        return
    long = value.dtype.kind in "iu" and max(int(value.max()), -int(value.min())) > 2**53
    if long and len(np.unique(value.astype(float))) < len(np.unique(value)):
        raise node.error(f"{brief(node.text)} holds integers too long for floats; for IDs, wrap it in factor()")


def _option(node: Node, interpreter: Interpreter) -> Any:
    """The value of a special term's argument. Lists may be nested, and ``list(nb = name)`` is a dict."""
    if node.calls("list", "dict") and node.args and None not in node.keywords:
        return {key: _option(arg, interpreter) for key, arg in zip(node.keywords, node.args)}
    if node.calls("list") and not any(node.keywords):
        return [_option(arg, interpreter) for arg in node.args]
    return interpreter.variable(node)


class RightSide:
    """A right side on its way to a `Design`: names are resolved at once, and values on each proposed set of rows."""

    def __init__(self, formula: str, terms: Terms, source: Source) -> None:
        self.formula, self.terms = formula, terms
        self.calls = _special_calls(terms, source.is_special)
        bars = [term[0] for term in terms.terms if term[0].kind == "bar"]
        self.places = {(node := place_node(bar)).text: node for bar in bars if bar.value.structure in KERNELS}
        effects = [term for bar in bars if bar.value.structure not in KERNELS for term in expand(bar.args[0]).terms]
        variables = (node for term in [*terms.terms, *effects] for node in term if node.kind != "bar")
        self.nodes = {node.text: node for node in variables if node.text not in self.calls}
        for node in (node for term in effects for node in term if node.text in self.calls):
            raise node.error(f"{node.value}() cannot be part of a random term")
        self.groups = {node.text: node for bar in bars for node in group_nodes(bar)}
        constants = list_constants(self.calls.values(), source) if self.calls else {}
        self.arguments = {text: special_arguments(call, constants) for text, call in self.calls.items()}
        specials = [
            replace(call, args=tuple(found.values()), keywords=tuple(k if isinstance(k, str) else None for k in found))
            for call, found in zip(self.calls.values(), self.arguments.values())
        ]
        roots = [*self.nodes.values(), *self.groups.values(), *self.places.values(), *specials, *terms.offsets]
        self.usage = source.resolve(roots, self.calls)
        self.usage.recipe.constants |= constants
        for node in terms.idle_powers:
            if not node.args[0].is_dot:
                warn(f"in a formula {brief(node.text)} is just {brief(node.args[0].text)}; for a power, put it in I()")

    def evaluate(self, table: Table) -> Interpreter:
        """Learn afresh on these rows. The interpreter tells which of them turned out to be missing."""
        self.interpreter = interpreter = Interpreter(self.usage.recipe.unlearned(), table, True)
        whole = [*self.nodes.values(), *self.groups.values(), *self.places.values(), *self.terms.offsets]
        self.values = {node.text: interpreter.rows(node) for node in whole}
        self.inputs: dict[str, Node] = self.groups | self.places
        self.options: dict[str, dict[Key, Any]] = {text: {} for text in self.calls}
        for text, call in self.calls.items():
            for key, node in self.arguments[text].items():
                value = _option(node, interpreter)
                if is_rows(value):
                    single = isinstance(value, np.ndarray) and value.shape[1:] == (1,)
                    self.values[node.text], self.inputs[node.text] = value[:, 0] if single else value, node
                    continue
                try:
                    self.options[text][key] = plain(value)
                except ValueError:
                    raise node.error(f"{brief(node.text)} is neither a constant nor a column") from None
            if len(self.options[text]) == len(self.arguments[text]):
                raise call.error(f"{brief(text)} has no argument with a value for each row")
        return interpreter

    def finish(self) -> tuple[Design, Matrices]:
        """The design and its matrices, from the last evaluation."""
        values: dict[str, Any] = {text: v.used() if isinstance(v, Factor) else v for text, v in self.values.items()}
        shapes = {text: _shape(node, values[text]) for text, node in self.nodes.items()}
        for bar in (term[0] for term in self.terms.terms if term[0].kind == "bar"):
            check_order(bar, values)
        for text, node in self.inputs.items():
            value = values[text]
            if text in self.groups and (column := node.args[0]).kind == "name":
                if self.interpreter.recipe.kinds.get(column.value) == "text":
                    _check_input(column, replace(value, kind="text"))
            else:
                _check_input(node, value)
            if text not in shapes:
                shapes[text] = Shape(levels=value.levels) if isinstance(value, Factor) else _shape(node, value)
        for node in self.terms.offsets:
            value = values[node.text]
            try:
                values[node.text], shapes[node.text] = numeric(value), Shape()
            except ValueError as error:
                raise node.error(f"{brief(node.text)}: {error}") from None
            if values[node.text].ndim != 1:
                raise node.error(f"{brief(node.text)} must be one column")
        for text, call in self.calls.items():
            if is_random_smooth(call, self.options[text]):
                columns = [node for key, node in self.arguments[text].items() if key != "by" and node.text in values]
                require_one_grouping(call, [(node, values[node.text]) for node in columns])
        n, recipe = self.interpreter.table.n, self.interpreter.recipe
        recipe.objects = {}
        design = Design(self.formula, self.terms, recipe, shapes, self.options, n)
        return design, design.assemble(values, n, None)
