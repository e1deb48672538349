"""From terms and their variables to the columns of a matrix, in R's order and by R's coding rules."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .algebra import Term, factors, label
from .contrasts import coding as contrast_coding
from .contrasts import width as contrast_width
from .errors import MAX_CELLS, MAX_COLUMNS, MAX_LEVELS, brief
from .recipe import expect, expect_levels
from .syntax import Node
from .values import Factor, match, numeric

_MAX_NAME = 10_000


@dataclass
class Shape:
    """What a variable was in training: ``width`` numeric columns, or a factor. ``levels`` is empty if forgotten."""

    width: int = 1
    levels: list[Any] | None = None
    contrast: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"width": self.width, "levels": self.levels, "contrast": self.contrast}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Shape":
        if not 1 <= expect(saved["width"], int) <= MAX_COLUMNS:
            raise ValueError("a variable has an impossible width")
        levels = saved["levels"] if saved["levels"] in (None, []) else expect_levels(saved["levels"])
        return cls(saved["width"], levels, expect(saved["contrast"], dict | None))

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: i for i, level in enumerate(self.levels or ())}

    def as_trained(self, factor: Factor) -> Factor:
        """The levels that occur, with the known ones spelled and ordered as in training, and any new ones after."""
        levels = self.levels or []
        if factor.levels != levels:
            factor = factor.used()
            positions = [self._positions.get(level, -1) for level in factor.levels]
            if -1 in positions:
                positions = match(factor.levels, levels)
            ranks = [len(levels) + i if position < 0 else position for i, position in enumerate(positions)]
            order = {rank: i for i, rank in enumerate(sorted(set(ranks)))}
            labels = [levels[rank] if rank < len(levels) else factor.levels[rank - len(levels)] for rank in order]
            factor = factor.recode([order[rank] for rank in ranks], labels)
        return factor.used()

    def conform(self, node: Node, value: Any) -> Any:
        """A value on new rows as the kind that it had in training: floats of this width, or any factor."""
        try:
            if self.levels is not None:
                if not isinstance(value, Factor):
                    raise ValueError("it was a factor in training, but is now numeric")
                return value
            values = numeric(value)
            if values.shape[1:] != (() if self.width == 1 else (self.width,)):
                raise ValueError(f"it had {self.width} columns in training, but now has the shape {values.shape}")
            return values
        except ValueError as error:
            raise node.error(f"{brief(node.text)}: {error}") from None


@dataclass
class Block:
    """The columns of one term. Each of its variables has a coding, which is None for numbers."""

    term: Term
    columns: slice
    codings: list[np.ndarray | None]


def _contrasted(terms: list[Term], shapes: dict[str, Shape], intercept: bool) -> Iterator[list[bool]]:
    """For each variable of each term, whether it is a factor coded by contrasts.

    Contrasts suffice where an earlier term covers the rest of the term; otherwise every level gets a column. With
    no intercept, the first factor takes its place.
    """
    earlier: set[frozenset[str]] = {frozenset()}
    for term in terms:
        whole, choices = factors(term), []
        for node in term:
            if shapes[node.text].levels is None:
                choices.append(False)
                continue
            rest = whole - {node.text}
            choices.append(intercept and (rest in earlier or any(rest <= other for other in earlier)))
            intercept = True
        earlier.add(whole)
        yield choices


def _width(shape: Shape, contrasted: bool) -> int:
    if shape.levels is None:
        return shape.width
    return contrast_width(expect(shape.contrast, dict), shape.levels) if contrasted else len(shape.levels)


def _check_size(terms: list[Term], shapes: dict[str, Shape], intercept: bool, n: int) -> list[list[bool]]:
    """The choice of contrasts for each term. A term's factors count as one stored column, since they stay codes.

    The widest single factor that is coded by indicators has a limit of its own, since it is eliminated level by level.
    One with under two rows a level does not, since it is most likely an identifier.
    """
    total, stored, plan, apart = int(intercept), int(intercept), [], 0
    largest: tuple[int, Term] = (0, ())
    for term, choices in zip(terms, _contrasted(terms, shapes, intercept)):
        plan.append(choices)
        count = numbers = 1
        for node, choice in zip(term, choices):
            shape = shapes[node.text]
            count, numbers = count * _width(shape, choice), numbers * shape.width
        if count < 1:
            raise term[0].error(f"{brief(label(term))} has no columns")
        total, stored = total + count, stored + numbers
        is_marked = shape.levels is not None and (not choice or expect(shape.contrast, dict)["scheme"] == "Treatment")
        if len(term) == 1 and is_marked and apart < count <= min(n // 2 or MAX_LEVELS, MAX_LEVELS):
            total, apart = total - count + apart, count
        if count > largest[0]:
            largest = (count, term)
        if total > MAX_COLUMNS or stored * n > MAX_CELLS:
            count, term = largest
            node = max(term, key=lambda node: len(shapes[node.text].levels or ()))
            levels = len(shapes[node.text].levels or ())
            limit = f"{MAX_COLUMNS:,} columns" if total > MAX_COLUMNS else f"{MAX_CELLS:,} cells on {n:,} rows"
            size = f"{count:,}" if count < 10**15 else "over 10^15"
            advice = f"; {brief(node.text)} has {levels:,} levels, so consider random({brief(node.text)})"
            message = f"the design is over the limit of {limit}: its largest term, {brief(label(term))}, has {size}"
            raise node.error(f"{message} columns{advice if levels > 100 else ''}")
    return plan


def _lay_out(terms: list[Term], shapes: dict[str, Shape], intercept: bool, n: int) -> tuple[list[Block], list[str]]:
    names, blocks = ["Intercept"] * intercept, []
    known: dict[tuple[str, bool], tuple[np.ndarray | None, list[str]]] = {}
    for term, choices in zip(terms, _check_size(terms, shapes, intercept, n)):
        codings, labels = [], [""]
        for node, choice in zip(term, choices):
            if (node.text, choice) not in known:
                known[node.text, choice] = _coding(node, shapes[node.text], choice)
            coding, suffixes = known[node.text, choice]
            codings.append(coding)
            if len(labels[0]) + len(node.text) + max(map(len, suffixes)) > _MAX_NAME:
                raise node.error(f"a column's name would be over {_MAX_NAME:,} characters long")
            name = f":{node.text}" if labels[0] else node.text
            labels = [start + name + suffix for suffix in suffixes for start in labels]
        blocks.append(Block(term, slice(len(names), len(names) + len(labels)), codings))
        names += labels
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        node = next(block.term[0] for block in blocks if name in names[block.columns])
        raise node.error(f"two columns of the design would be named {brief(name)}; rename the column or level")
    return blocks, names


def _coding(node: Node, shape: Shape, contrasted: bool) -> tuple[np.ndarray | None, list[str]]:
    if shape.levels is None:
        return None, [""] if shape.width == 1 else [f"[{i}]" for i in range(shape.width)]
    try:
        return contrast_coding(shape.contrast if contrasted else None, shape.levels)
    except ValueError as error:
        raise node.error(f"{brief(node.text)}: {error}") from None


class Layout:
    """The blocks and column names of some terms, whose size on ``n`` rows must be within the limits."""

    def __init__(self, terms: Iterable[Term], shapes: dict[str, Shape], intercept: bool, n: int) -> None:
        self.intercept = intercept
        self.blocks, self.names = _lay_out(list(terms), shapes, intercept, n)
        self.nodes = list({node.text: node for block in self.blocks for node in block.term}.values())
        self._levels = {node.text: shapes[node.text].levels for node in self.nodes}

    def without(self, position: int) -> "Layout":
        """The layout with one block left out, and the others coded as they are."""
        found, gone = copy.copy(self), self.blocks[position].columns
        count = gone.stop - gone.start
        later = [replace(b, columns=slice(b.columns.start - count, b.columns.stop - count)) for b in self.blocks]
        found.blocks = self.blocks[:position] + later[position + 1 :]
        found.names = self.names[: gone.start] + self.names[gone.stop :]
        found.nodes = list({node.text: node for block in found.blocks for node in block.term}.values())
        return found

    def coded(self, values: dict[str, Any]) -> dict[str, Any]:
        """The values of its variables, with each factor coded by its training levels."""
        coded = {}
        for node in self.nodes:
            value, levels = values[node.text], self._levels[node.text]
            try:
                coded[node.text] = value if levels is None else value.onto(levels)
            except ValueError as error:
                raise node.error(f"{brief(node.text)}: {error}") from None
        return coded
