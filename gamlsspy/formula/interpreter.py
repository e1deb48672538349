"""Evaluation of expressions. It reaches only the built-in functions and those that a recipe lists."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .arithmetic import CONSTANTS, binary, unary
from .calls import FUNCTIONS, Call, Context, canonical, invoke
from .columns import Table
from .contrasts import SCHEMES, Contrast, contrast_argument
from .errors import MAX_CELLS, FormulaError, brief
from .foreign import call_foreign
from .names import mentions, no_column
from .recipe import Recipe
from .sheet import Sheet
from .survival import is_survival
from .syntax import Node
from .values import Factor, as_factor, is_rows

FORGOTTEN = " forgotten"  # marks, in a recipe's state, a call whose levels were left out of a saved design


class Interpreter(Context):
    """Evaluates expressions on one table, and notes the rows on which they are missing."""

    def __init__(self, recipe: Recipe, table: Table, learning: bool) -> None:
        super().__init__(recipe, table, learning)
        self.missing: np.ndarray | None = None  # rows on which a variable is missing
        self.missing_from: Node | None = None

    def variable(self, node: Node, finite: bool = True) -> Any:
        """The value of a whole variable, whose missing rows are noted and whose undefined rows are an error."""
        self.invalid = False
        value = self.evaluate(node)
        if node.kind == "name" and node.value in self.table.finite:
            return value
        if isinstance(value, Factor):
            marked = np.where(value.codes < 0, np.nan, 0) if np.count_nonzero(value.codes < 0) else None
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.count_nonzero(~np.isfinite(value)):
            marked = value if finite else np.where(np.isnan(value), np.nan, 0) if np.isnan(value).any() else None
        else:
            marked = None
        if marked is not None:
            try:
                self.refuse_invalid(marked, brief(node.text))
            except ValueError as error:
                raise node.error(str(error)) from None
            absent: Any = np.isnan(marked).reshape(len(marked), -1).any(axis=1)
            self.missing = absent if self.missing is None else self.missing | absent
            self.missing_from = self.missing_from or node
        return value

    def rows(self, node: Node) -> Any:
        """The value of a variable that must be per-row. A matrix of one column becomes a vector."""
        value = self.variable(node, finite=not is_survival(node))
        if not is_rows(value):
            raise node.error(f"{brief(node.text)} is a constant, not a value for each row")
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape[1] <= 1:
            if not value.shape[1]:
                raise node.error(f"{brief(node.text)} has no columns")
            return value[:, 0]
        return value

    def evaluate(self, node: Node) -> Any:
        if node.kind == "literal":
            return node.value
        if node.kind == "group":
            return self.evaluate(node.args[0])
        try:
            if node.kind == "name":
                return self._name(node)
            with np.errstate(all="ignore"):
                return self._apply(node)
        except FormulaError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise node.error(f"{brief(node.text)}: {error}") from error.__cause__

    def _name(self, node: Node) -> Any:
        name, recipe = node.value, self.recipe
        if self.learning and name in self.table.arrays and name not in recipe.constants:
            value, recipe.kinds[name] = self.table.read(name)
            return value
        if name in recipe.kinds:
            return self.table.read_as(name, recipe.kinds[name])
        if name in recipe.constants:
            value = recipe.constants[name]
            Call(self, node).reserve_constants(len(value) if isinstance(value, list) else 0)
            return value
        if name in recipe.objects:
            return recipe.objects[name]
        if canonical(name) in CONSTANTS:
            return CONSTANTS[canonical(name)]
        raise ValueError("there is no such column or constant")

    def _contrast(self, node: Node) -> Any:
        if not self.learning:
            return None
        if node.kind == "name" and canonical(node.value) in SCHEMES:
            return Contrast(SCHEMES[canonical(node.value)])
        return self.evaluate(node)

    def _apply(self, node: Node) -> Any:
        call = Call(self, node)
        if node.kind == "chain":
            value = self.evaluate(node.args[0])
            for operator, operand in zip(node.value, node.args[1:]):
                value = binary(call, operator, value, self.evaluate(operand))
            return value
        if node.kind == "formula":
            raise ValueError("a formula cannot be used here")
        if node.text + FORGOTTEN in self.recipe.state:
            return as_factor(self.evaluate(node.args[0]))
        contrast = contrast_argument(node)
        values, cells = [], 0
        for arg in node.args:
            values.append(self._contrast(arg) if arg is contrast else self.evaluate(arg))
            cells += self.table.n * is_rows(values[-1])
            if cells > MAX_CELLS:
                raise ValueError(f"its arguments are over the limit of {MAX_CELLS:,} cells")
        if node.kind == "unary":
            return unary(call, node.value, values[0])
        if node.kind == "list":
            if any(map(is_rows, values)):
                raise ValueError("a list holds constants; join columns with cbind()")
            return values
        if function := FUNCTIONS.get(canonical(node.value)):
            return invoke(function, call, values)
        if node.value in self.recipe.functions:
            return call_foreign(call, self.recipe.functions[node.value], values)
        raise ValueError("there is no such function")


def columns_of(nodes: Iterable[Node], recipe: Recipe) -> tuple[str, ...]:
    """The data columns that expressions use."""
    parts = (part for node in nodes for part, _ in mentions(node))
    return tuple(dict.fromkeys(part.value for part in parts if part.kind == "name" and part.value in recipe.kinds))


class Needs:
    """Some whole variables, and the data columns that they read."""

    def __init__(self, nodes: Iterable[Node], recipe: Recipe) -> None:
        self.nodes = list({node.text: node for node in nodes}.values())
        self.columns: dict[str, Node] = {}
        self.strict: set[str] = set()
        for root in self.nodes:
            for node, role in mentions(root):
                if node.kind == "name" and node.value in recipe.kinds:
                    self.columns.setdefault(node.value, node)
                    if role == "strict":
                        self.strict.add(node.value)

    def complete_rows(self, sheet: Sheet) -> tuple[Table, np.ndarray | None]:
        """The columns of new data on the rows that have them, and the positions of those rows unless they are all."""
        for name, node in self.columns.items():
            if name not in sheet.keys:
                raise node.error(no_column(name, sheet.frame))
        return sheet.complete_rows(self.columns, self.strict)


def spread(value: Any, kept: np.ndarray | None, n: int) -> Any:
    """Values on the kept rows, as values on all ``n`` rows with the others missing."""
    if kept is None:
        return value
    if isinstance(value, Factor):
        codes = np.full(n, -1)
        codes[kept] = value.codes
        return Factor(codes, value.levels, value.kind, value.name)
    result = np.full((n, *value.shape[1:]), np.nan, order="F")
    result[kept] = value
    return result


def check_calls(nodes: Iterable[Node], recipe: Recipe) -> None:
    """Refuse loaded expressions that call anything but built-ins and the functions supplied for them."""
    for part in (part for node in nodes for part in node.walk()):
        if part.kind == "call" and canonical(part.value) not in FUNCTIONS and part.value not in recipe.functions:
            raise part.error(f"there is no function {brief(part.value)}()")


def check_names(nodes: Iterable[Node], recipe: Recipe) -> None:
    """Refuse loaded expressions that name anything but the recipe's columns and constants."""
    for part in (part for node in nodes for part, role in mentions(node) if part.kind == "name" and role != "contrast"):
        if part.value not in recipe.kinds | recipe.constants and canonical(part.value) not in CONSTANTS:
            raise part.error(f"there is no column or constant {brief(part.value)}")


def rehearse(nodes: list[Node], recipe: Recipe) -> list[Any]:
    """Evaluate loaded expressions on no rows, to find damage early. None stands for one that calls the user."""
    check_calls(nodes, recipe)
    interpreter = Interpreter(recipe, Table(dict.fromkeys(recipe.kinds, np.empty(0)), pd.RangeIndex(0)), False)
    foreign = [any(part.kind == "call" and part.value in recipe.functions for part in node.walk()) for node in nodes]
    return [None if calls_user else interpreter.rows(node) for node, calls_user in zip(nodes, foreign)]
