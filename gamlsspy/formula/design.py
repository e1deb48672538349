"""One parameter's right side, fitted to training rows and ready for any others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .algebra import Terms, expand, factors, label
from .errors import MAX_CELLS
from .hypotheses import balanced_rows
from .interpreter import FORGOTTEN, Interpreter, Needs, check_calls, check_names, columns_of, rehearse, spread
from .layout import Layout, Shape
from .matrices import Matrices
from .recipe import Recipe, expect, loading, plain
from .sheet import Sheet
from .specials import BarReader, CallReader, EffectsReader, Reader, Special, is_random_smooth, special_arguments
from .syntax import parse_formula, quote
from .wrappers import Key

# Calls that may learn or be given a factor's levels. Without these, their first argument gives the same groups.
_NAME_LEVELS = ("factor", "ordered", "as.ordered", "C", "relevel", "as.numeric", "as.double", "as.integer")


@dataclass(frozen=True)
class TermInfo:
    """An ordinary term: its columns of the matrix, the labels of its factors, and the data columns it uses."""

    label: str
    columns: slice
    factors: frozenset[str]
    variables: tuple[str, ...]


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
        """``options`` holds the constant arguments of each special call, and ``n`` the rows to allow for."""
        self._terms, self._recipe, self._shapes, self._options = terms, recipe, shapes, options
        self._readers: list[Reader] = []
        ordinary = []
        for term in terms.terms:
            if term[0].kind == "bar":
                self._readers.append(BarReader(term[0], shapes, recipe, n))
            elif label(term) in options:
                is_random = is_random_smooth(term[0], options[label(term)])
                self._readers.append(
                    (EffectsReader if is_random else CallReader)(term[0], options[label(term)], shapes, recipe)
                )
            else:
                ordinary.append(term)
        self._layout = Layout(ordinary, shapes, terms.intercept, n)

        self.formula = formula
        self.column_names = self._layout.names
        self.has_intercept = terms.intercept
        self.offsets = [node.text for node in terms.offsets]
        self.specials: list[Special] = [reader.special for reader in self._readers]

    def __repr__(self) -> str:
        return f"Design({self.formula!r})"

    @cached_property
    def terms(self) -> list[TermInfo]:
        return [TermInfo("Intercept", slice(0, 1), frozenset(), ())] * self.has_intercept + [
            TermInfo(label(block.term), block.columns, factors(block.term), columns_of(block.term, self._recipe))
            for block in self._layout.blocks
        ]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._all.columns)

    @property
    def offset_variables(self) -> tuple[str, ...]:
        return columns_of(self._terms.offsets, self._recipe)

    @cached_property
    def quantities(self) -> tuple[str, ...]:
        """The columns that the terms measure. Offsets and the labels of random levels can be anything."""
        ordinary = [name for term in self.terms for name in term.variables]
        special = [name for call in self.specials for name in call.variables if name not in call.grouping]
        return tuple(dict.fromkeys(ordinary + special))

    @cached_property
    def _all(self) -> Needs:
        return self._needs()

    @property
    def levels(self) -> dict[str, list[Any]]:
        """The training levels of each factor, by its label."""
        return {text: list(shape.levels) for text, shape in self._shapes.items() if shape.levels}

    def place_labels(self, label: str, places: np.ndarray) -> dict[str, Any]:
        """Some places of a term in time or space, as the user wrote them: a column for each coordinate, by name."""
        reader = next(reader for reader in self._readers if reader.special.label == label)
        assert isinstance(reader, BarReader) and reader.places
        columns, names = reader.places.labels(places), columns_of([reader.places.node], self._recipe)
        return dict(zip(names if len(names) == len(columns) else [f"x{i + 1}" for i in range(len(columns))], columns))

    def balanced_rows(self, label: str) -> sparse.coo_array:
        """The combinations of the columns' coefficients that are an ordinary term's type 3 hypothesis."""
        return balanced_rows(self._layout, self._shapes, label)

    def _needs(self, skip: Collection[int] = (), ungrouped: Collection[int] = ()) -> Needs:
        nodes = list(self._layout.nodes)
        for i, reader in enumerate(self._readers):
            if i not in skip:
                nodes += reader.others if i in ungrouped else reader.nodes
        return Needs([*nodes, *self._terms.offsets], self._recipe)

    @property
    def is_learned(self) -> bool:
        """Whether its columns depend on the rows that it was built on, as knots, centres and smooths' bases do."""
        return bool(self._recipe.state or self.specials)

    def evaluate(self, data: Any, *, skip: Collection[int] = (), ungrouped: Collection[int] = ()) -> Matrices:
        """The matrices for any rows.

        ``skip`` lists the positions of special terms to leave out. Those in ``ungrouped`` come without their grouping
        inputs, so the data need not have the columns in their `Special.grouping`.
        """
        sheet = Sheet.of(data)
        n, needs = len(sheet.index), self._needs(skip, ungrouped) if skip or ungrouped else self._all
        width = sum(self._shapes[node.text].width for node in needs.nodes)
        if n * width > MAX_CELLS:
            raise ValueError(
                f"{width:,} columns on {n:,} rows are over the limit of {MAX_CELLS:,} cells; use fewer rows"
            )
        table, kept = needs.complete_rows(sheet)
        interpreter = Interpreter(self._recipe, table, learning=False)
        values = {}
        for node in needs.nodes:
            values[node.text] = spread(self._shapes[node.text].conform(node, interpreter.rows(node)), kept, n)
        missing = interpreter.missing
        if kept is not None:
            missing = np.ones(n, dtype=bool)
            missing[kept] = False if interpreter.missing is None else interpreter.missing
        return self.assemble(values, n, missing, skip, ungrouped)

    def assemble(
        self,
        values: dict[str, Any],
        n: int,
        missing: np.ndarray | None,
        skip: Collection[int] = (),
        ungrouped: Collection[int] = (),
    ) -> Matrices:
        """The matrices from the values of the variables."""
        offset = sum((values[text] for text in self.offsets), np.zeros(n)) if self.offsets else None
        if offset is not None and missing is not None:
            offset[missing] = np.nan
        specials = [
            None if i in skip else reader.read(values, n, missing, i not in ungrouped)
            for i, reader in enumerate(self._readers)
        ]
        return Matrices(self._layout, values, n, missing, offset, specials)

    def without_levels(self, labels: Collection[str]) -> "Design":
        """A copy that neither names nor counts the groups of the special terms with these labels.

        It still reads the groups of new rows. A factor that some other term also uses keeps its levels.
        """
        chosen = [i for i, special in enumerate(self.specials) if special.label in labels]
        kept = {node.text: node for node in self._needs(ungrouped=chosen).nodes}
        shared = {part.text for node in kept.values() for part in node.walk()}
        shapes, state, constants = dict(self._shapes), dict(self._recipe.state), dict(self._recipe.constants)
        for group in (node for i in chosen for node in self._readers[i].groups):
            for call in (part for part in group.walk() if part.calls(*_NAME_LEVELS) and part.text not in shared):
                names = {part.value for arg in call.args[1:] for part in arg.walk() if part.kind == "name"}
                learned = [state.pop(call.text + part) for part in ("", " others") if call.text + part in state]
                if learned or names:
                    state[call.text + FORGOTTEN] = True
                    constants = {k: v for k, v in constants.items() if k not in names or quote(k) in shared}
            is_factor = shapes[group.text].levels is not None or group.text + FORGOTTEN in state
            if is_factor and group.text not in kept:
                shapes[group.text] = Shape(levels=[])
        for reader in (self._readers[i] for i in chosen):
            if isinstance(reader, BarReader) and reader.places and reader.places.node.text not in kept:
                shapes[reader.places.node.text] = reader.places.trimmed()
        recipe = replace(self._recipe, state=state, constants=constants)
        return Design(self.formula, self._terms, recipe, shapes, self._options)

    def to_dict(self) -> dict[str, Any]:
        """The design as plain data."""
        saved = {
            "formula": self.formula,
            **self._recipe.to_dict(),
            "shapes": {text: shape.to_dict() for text, shape in self._shapes.items()},
            "specials": {text: list(options.items()) for text, options in self._options.items()},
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
            calls = {term[0].text: term[0] for term in terms.terms if len(term) == 1 and term[0].kind == "call"}
            if not set(options) <= set(calls):
                raise ValueError("a special term is not in the formula")
            shapes = {text: Shape.from_dict(shape) for text, shape in saved["shapes"].items()}
            if any(shapes[node.text] != Shape() for node in terms.offsets):
                raise ValueError("an offset is not one numeric column")
            recipe = Recipe.from_dict(saved, scope)
            for text, given in options.items():
                found = special_arguments(calls[text], recipe.constants)
                check_calls(found.values(), recipe)
                check_names((node for key, node in found.items() if key in given), recipe)
            design = cls(saved["formula"], terms, recipe, shapes, options)
            for node, value in zip(design._all.nodes, rehearse(design._all.nodes, recipe)):
                shape = shapes[node.text]
                if value is not None:
                    shape.conform(node, value)
        return design
