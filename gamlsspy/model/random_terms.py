"""A random term as written in a formula: ``random(g)``, or ``(1 + x | g)`` and its kin."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..design import Block, LambdaRule, LevelPrecision, Levels
from ..formula import Special
from ..terms import random
from ..terms.groups import levels_of, positions

#: The name of the function that the formula parser gives to a term written with a bar.
BAR = "|"
#: The most effects that one term may give each level. Their covariance has half the square of that many parameters.
MAX_EFFECTS = 10
_AS_FACTOR = re.compile(r"(?:factor|as\.factor|C)\(([^(),]+)\)").fullmatch


@dataclass(frozen=True)
class RandomTerm:
    """Normal effects, one for each of `names`, on each of the training `levels` of a `group`.

    `key` says which of the term's inputs holds the level. A model loaded without its levels has none here.
    """

    label: str
    group: str
    key: Any
    levels: list[Any]
    names: tuple[str, ...] = ("Intercept",)
    correlated: bool = True
    rule: LambdaRule = LambdaRule()  # noqa: RUF009 (it is frozen)

    @classmethod
    def from_bar(cls, special: Special, inputs: Mapping[Any, Any]) -> RandomTerm:
        options, levels = special.options, random(inputs["group"]).levels
        if len(options["names"]) > MAX_EFFECTS:
            raise ValueError(f"it has {len(options['names'])} effects a level, and the limit is {MAX_EFFECTS}")
        group = group_name(options["group"])
        return cls(special.label, group, "group", levels, tuple(options["names"]), options["correlated"])

    @classmethod
    def from_call(cls, special: Special, term: random, key: Any) -> RandomTerm:
        rule = LambdaRule(term.lam, term.df)  # type: ignore[arg-type]
        return cls(special.label, group_name(special.inputs[key]), key, term.levels, rule=rule)

    @property
    def precision(self) -> LevelPrecision:
        return LevelPrecision(self.rule, len(self.names), self.correlated)

    @property
    def variance_count(self) -> int:
        """The number of variances and correlations that the data choose."""
        count = len(self.names)
        return (count * (count + 1) // 2 if self.correlated else count) if self.precision.is_estimated else 0

    def effects(self, inputs: Mapping[Any, Any], count: int) -> np.ndarray:
        """What each effect multiplies on `count` rows, one column an effect."""
        return np.reshape(inputs["effects"], (count, len(self.names))) if "effects" in inputs else np.ones((count, 1))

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


def group_name(text: str) -> str:
    """The name of a grouping factor, without the ``factor()`` that numeric codes are often wrapped in."""
    return (match[1] if (match := _AS_FACTOR(text)) else text).strip("`")
