"""A random term as written in a formula: ``random(g)``, or ``(1 + x | g)`` and its kin."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..design import Block, Levels
from ..formula import Special
from ..linalg.whitening import TOLERANCE
from ..priors import LambdaRule, LevelPrecision, Structure, Unstructured
from ..terms import random
from ..terms.groups import levels_of, positions

#: The name of the function that the formula parser gives to a term written with a bar.
BAR = "|"
#: The most effects that one term may give each level. Their covariance has half the square of that many parameters.
MAX_EFFECTS = 20
_AS_FACTOR = re.compile(r"(?:factor|as\.factor|C)\(([^(),]+)\)").fullmatch


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Normal effects, one for each of `names`, on each of the training `levels` of a `group`.

    `key` says which of the term's inputs holds the level. A model loaded without its levels has none here.
    The fitter works on orthonormal combinations of the effects' columns, so that a slope on the calendar year is as
    easy as one on a centred age. `basis` turns its effects into the formula's. Their covariance is free, or diagonal
    unless they are `correlated`; a `structure` overrules both.
    """

    label: str
    group: str
    key: Any
    levels: list[Any]
    names: tuple[str, ...] = ("Intercept",)
    correlated: bool = True
    rule: LambdaRule = LambdaRule()  # noqa: RUF009 (it is frozen)
    basis: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    structure: Structure | None = None

    @classmethod
    def from_bar(cls, special: Special, inputs: Mapping[Any, Any]) -> RandomTerm:
        options, levels = special.options, random(inputs["group"]).levels
        if "structure" in options or "tie" in options:
            raise ValueError("its structure is not available")
        if len(options["names"]) > MAX_EFFECTS:
            raise ValueError(f"it has {len(options['names'])} effects a level, and the limit is {MAX_EFFECTS}")
        names, correlated, basis = tuple(options["names"]), options["correlated"], np.ones((1, 1))
        if "effects" in inputs:
            basis = _orthonormal(np.reshape(inputs["effects"], (-1, len(names))), names, correlated)
        return cls(special.label, group_name(options["group"]), "group", levels, names, correlated, basis=basis)

    @classmethod
    def from_call(cls, special: Special, term: random, key: Any) -> RandomTerm:
        rule = LambdaRule(term.lam, term.df)  # type: ignore[arg-type]
        return cls(special.label, group_name(special.inputs[key]), key, term.levels, rule=rule)

    @cached_property
    def precision(self) -> LevelPrecision:
        return LevelPrecision(self.rule, self.structure or Unstructured(len(self.names), self.correlated))

    @property
    def variance_count(self) -> int:
        """The number of variances and correlations that the data choose."""
        return self.precision.structure.count if self.precision.is_estimated else 0

    def effects(self, inputs: Mapping[Any, Any], count: int) -> np.ndarray:
        """What each of the fitter's effects multiplies on `count` rows, one column an effect."""
        if "effects" not in inputs:
            return np.ones((count, 1))
        return np.reshape(inputs["effects"], (count, len(self.names))) @ self.basis

    def new_levels(self, inputs: Mapping[Any, Any], known: Mapping[str, int]) -> list[Any]:
        """The levels on some rows whose labels are not among the `known`."""
        return [level for level in levels_of(inputs[self.key]) if str(level) not in known]

    def block(self, inputs: Mapping[Any, Any], levels: list[Any] | None = None) -> Block:
        """The fitter's view of the term for some `levels`, by default the training ones. Other rows get no effect."""
        levels = self.levels if levels is None else levels
        codes = positions(inputs[self.key], levels)
        if "effects" not in inputs and codes.min() >= 0:
            return Block(Levels(codes, len(levels)), self.precision)
        effects = np.ascontiguousarray(self.effects(inputs, len(codes)).T * (codes >= 0))
        return Block(Levels(np.maximum(codes, 0), len(levels), effects), self.precision)


def _orthonormal(columns: np.ndarray, names: tuple[str, ...], correlated: bool) -> np.ndarray:
    """The matrix that gives columns a mean square of 1 and, if their effects may be correlated, no overlap."""
    root = np.linalg.qr(np.pad(columns, ((0, len(names)), (0, 0))), mode="r") / np.sqrt(len(columns))
    sizes = np.linalg.norm(root, axis=0)
    if (repeated := np.abs(root.diagonal()) <= TOLERANCE * sizes).any():
        raise ValueError(f"{names[repeated.argmax()]} is constant, or a combination of its other effects")
    return np.linalg.inv(root * np.sign(root.diagonal())[:, None]) if correlated else np.diag(1 / sizes)


def group_name(text: str) -> str:
    """The name of a grouping factor, without the ``factor()`` that numeric codes are often wrapped in."""
    return (match[1] if (match := _AS_FACTOR(text)) else text).strip("`")
