"""One parameter's right side, fitted to training rows and ready for any others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .algebra import Terms, expand, factors, label
from .columns import as_frame
from .errors import MAX_CELLS, brief
from .interpreter import Interpreter, check_calls, columns_of, complete_rows, rehearse, spread
from .layout import Shape, fill, lay_out
from .recipe import Recipe, expect, loading, plain
from .syntax import Node, parse_formula
from .values import Factor, match

Key = int | str


@dataclass(frozen=True)
class TermInfo:
    """An ordinary term: its columns of the matrix, the labels of its factors, and the data columns it uses."""

    label: str
    columns: slice
    factors: frozenset[str]
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Special:
    """A term such as ``pb(x, df=3)``, whose columns are built elsewhere.

    An argument's key is its keyword, or else its position among the arguments that have none. ``options`` holds the
    values of the constant arguments, and ``inputs`` the labels of the per-row ones.
    """

    label: str
    function: str
    options: dict[Key, Any]
    inputs: dict[Key, str]
    variables: tuple[str, ...]


@dataclass
class Matrices:
    """A design on some rows. Where ``missing`` is True an input is missing, and ``x`` and ``offset`` are NaN."""

    x: np.ndarray
    offset: np.ndarray | None
    specials: list[dict[Key, np.ndarray | pd.Categorical] | None]
    missing: np.ndarray | None


def arguments(call: Node) -> dict[Key, Node]:
    """The arguments of a special term by their keys, with those of any ``*.control(...)`` among them."""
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


class Design:
    """The right side of a formula with all it learned in training. It holds no training rows.

    Attributes
    ----------
    formula : str
        The right side, from its ``~``, with ``.`` written out.
    column_names : list of str
    has_intercept : bool
    terms : list of TermInfo
        The ordinary terms in column order, the intercept included.
    offsets : list of str
    specials : list of Special
    variables : tuple of str
        The data columns that `evaluate` needs.
    """

    def __init__(
        self,
        formula: str,
        terms: Terms,
        recipe: Recipe,
        shapes: dict[str, Shape],
        options: dict[str, dict[Key, Any]],
        n: int = 0,
    ) -> None:
        """``options`` holds the constant arguments of each special term, and ``n`` the rows to allow for."""
        ordinary = [term for term in terms.terms if label(term) not in options]
        calls = [term[0] for term in terms.terms if label(term) in options]
        self._recipe, self._shapes, self._offsets = recipe, shapes, terms.offsets
        self._blocks, self.column_names = lay_out(ordinary, shapes, terms.intercept, n)
        self._nodes = list({node.text: node for term in ordinary for node in term}.values())
        self._inputs = [{k: v for k, v in arguments(call).items() if k not in options[call.text]} for call in calls]

        self.formula = formula
        self.has_intercept = terms.intercept
        self.offsets = [node.text for node in terms.offsets]
        self.terms = [TermInfo("Intercept", slice(0, 1), frozenset(), ())] * terms.intercept
        self.terms += [
            TermInfo(label(b.term), b.columns, factors(b.term), columns_of(b.term, recipe)) for b in self._blocks
        ]
        self.specials = [
            Special(
                call.text,
                call.value,
                options[call.text],
                {key: node.text for key, node in inputs.items()},
                columns_of(inputs.values(), recipe),
            )
            for call, inputs in zip(calls, self._inputs)
        ]
        self.variables = columns_of(self._needed(), recipe)

    def __repr__(self) -> str:
        return f"Design({self.formula!r})"

    @property
    def levels(self) -> dict[str, list[Any]]:
        """The training levels of each factor, by its label."""
        return {text: list(shape.levels) for text, shape in self._shapes.items() if shape.levels is not None}

    def _needed(self, skip: Collection[int] = ()) -> list[Node]:
        inputs = [node for i, nodes in enumerate(self._inputs) if i not in skip for node in nodes.values()]
        return list({node.text: node for node in [*self._nodes, *inputs, *self._offsets]}.values())

    def evaluate(self, data: Any, *, skip: Collection[int] = ()) -> Matrices:
        """The matrices for any rows. ``skip`` lists the positions of special terms to leave out."""
        frame = as_frame(data)
        n, nodes = len(frame), self._needed(skip)
        width = max(len(self.column_names), len(nodes))
        if n * width > MAX_CELLS:
            raise ValueError(
                f"{width:,} columns on {n:,} rows are over the limit of {MAX_CELLS:,} cells; use fewer rows"
            )
        table, kept = complete_rows(nodes, self._recipe, frame)
        interpreter = Interpreter(self._recipe, table, learning=False)
        values = {}
        for node in nodes:
            values[node.text] = spread(self._shapes[node.text].conform(node, interpreter.rows(node)), kept, n)
        missing = interpreter.missing
        if kept is not None:
            missing = np.ones(n, dtype=bool)
            missing[kept] = False if interpreter.missing is None else interpreter.missing
        return self.assemble(values, n, missing, skip)

    def assemble(
        self, values: dict[str, Any], n: int, missing: np.ndarray | None, skip: Collection[int] = ()
    ) -> Matrices:
        """The matrices from the values of the variables, sharing no memory with them."""
        coded = dict(values)
        for node in self._nodes:
            if (levels := self._shapes[node.text].levels) is not None:
                try:
                    coded[node.text] = values[node.text].onto(levels)
                except ValueError as error:
                    raise node.error(f"{brief(node.text)}: {error}") from None
        x = np.empty((n, len(self.column_names)), order="F")
        x[:, : self.has_intercept] = 1
        for block in self._blocks:
            fill(x, block, coded)
        offset = sum((values[text] for text in self.offsets), np.zeros(n)) if self.offsets else None
        if missing is not None:
            x[missing] = np.nan
            if offset is not None:
                offset[missing] = np.nan
        specials = [
            None if i in skip else {key: self._input(node, values[node.text]) for key, node in inputs.items()}
            for i, inputs in enumerate(self._inputs)
        ]
        return Matrices(x, offset, specials, missing)

    def _input(self, node: Node, value: Any) -> np.ndarray | pd.Categorical:
        """An input of a special term. Known levels are spelled and ordered as in training; new ones follow."""
        if not isinstance(value, Factor):
            return np.array(value, dtype=float)
        factor, levels = value.used(), self._shapes[node.text].levels or []
        if factor.levels != levels:
            positions = match(factor.levels, levels)
            new = [level for level, position in zip(factor.levels, positions) if position < 0]
            following = iter(range(len(levels), len(levels) + len(new)))
            factor = factor.recode([next(following) if p < 0 else p for p in positions], levels + new).used()
        return factor.categorical()

    def to_dict(self) -> dict[str, Any]:
        """The design as plain data."""
        saved = {
            "formula": self.formula,
            **self._recipe.to_dict(),
            "shapes": {text: vars(shape) for text, shape in self._shapes.items()},
            "specials": {special.label: list(special.options.items()) for special in self.specials},
        }
        return plain(saved)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], scope: Mapping[str, Any] | None = None) -> "Design":
        """The design that `to_dict` described. Besides built-ins, it can call only the functions in ``scope``."""
        with loading("design"):
            saved = plain(expect(saved, dict))
            terms = expand(parse_formula(saved["formula"]).right)
            options = {
                text: {expect(key, int | str): value for key, value in pairs}
                for text, pairs in saved["specials"].items()
            }
            if not set(options) <= {term[0].text for term in terms.terms if len(term) == 1 and term[0].kind == "call"}:
                raise ValueError("a special term is not in the formula")
            shapes = {text: Shape.from_dict(shape) for text, shape in saved["shapes"].items()}
            if any(shapes[node.text] != Shape() for node in terms.offsets):
                raise ValueError("an offset is not one numeric column")
            design = cls(saved["formula"], terms, Recipe.from_dict(saved, scope), shapes, options)
            for call in (term[0] for term in terms.terms if label(term) in options):
                check_calls(arguments(call).values(), design._recipe)
            nodes = design._needed()
            for node, value in zip(nodes, rehearse(nodes, design._recipe)):
                shape = shapes[node.text]
                if value is not None:
                    shape.conform(node, value)
        return design
