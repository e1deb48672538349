"""A random term as written in a formula: ``random(g)``, or ``(1 + x | g)`` and its kin."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..design import Block, Levels
from ..formula import Special
from ..linalg.whitening import TOLERANCE
from ..priors import KERNELS, Kernel, LambdaRule, LevelPrecision, SharedVariances, Stationary, Structure, Unstructured
from ..terms import random
from ..terms.groups import levels_of, positions
from .linked_effects import cells_of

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
    unless they are `correlated`; a `structure` overrules both. With a `kernel`, each level has instead one effect at
    each of its times or places. Terms with the same `tie` and group are correlated with each other.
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
    kernel: str | None = None
    tie: str | None = None

    @classmethod
    def from_bar(cls, special: Special, inputs: Mapping[Any, Any]) -> RandomTerm:
        options, dependence = special.options, dependence_of(special)
        if len(options["names"]) > MAX_EFFECTS:
            raise ValueError(f"it has {len(options['names'])} effects a level, and the limit is {MAX_EFFECTS}")
        levels = levels_of(inputs["group"]) if "kernel" in dependence else random(inputs["group"]).levels
        names, correlated, basis = tuple(options["names"]), options["correlated"], np.ones((1, 1))
        if "effects" in inputs:
            basis = _orthonormal(np.reshape(inputs["effects"], (-1, len(names))), names, correlated)
        basis = np.eye(len(names)) if "structure" in dependence else basis
        group = group_name(options["group"])
        return cls(special.label, group, "group", levels, names, correlated, basis=basis, **dependence)

    @classmethod
    def from_call(cls, special: Special, term: random, key: Any) -> RandomTerm:
        rule = LambdaRule(term.lam, term.df)  # type: ignore[arg-type]
        return cls(special.label, group_name(special.inputs[key]), key, term.levels, rule=rule)

    @cached_property
    def precision(self) -> LevelPrecision:
        return LevelPrecision(self.rule, self.structure or Unstructured(len(self.names), self.correlated), tie=self.tie)

    @property
    def variance_count(self) -> int:
        """The number of variances and correlations that the data choose, but for those with tied terms."""
        return (self.precision.structure.count + len(KERNELS.get(self.kernel or "", ()))) * self.precision.is_estimated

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
        if self.kernel:
            return self._in_cells(codes, inputs["place"])
        if "effects" not in inputs and codes.min() >= 0:
            return Block(Levels(codes, len(levels)), self.precision)
        effects = np.ascontiguousarray(self.effects(inputs, len(codes)).T * (codes >= 0))
        precision = replace(self.precision, is_full=self._is_full(codes, effects))
        return Block(Levels(np.maximum(codes, 0), len(levels), effects), precision)

    def _in_cells(self, series: np.ndarray, places: np.ndarray) -> Block:
        """The fitter's levels are each group's times or places."""
        assert self.kernel is not None
        known, codes = series >= 0, np.zeros(len(series), dtype=np.intp)
        codes[known], series, places = cells_of(series[known], places[known])
        (kernel := Kernel(self.kernel, series, places)).check_size()
        effects = None if known.all() else 1.0 * known[None]
        return Block(Levels(codes, len(series), effects, series), replace(self.precision, kernel=kernel))

    def _is_full(self, codes: np.ndarray, effects: np.ndarray) -> bool:
        """Whether the effects are those of one factor, at each of whose values a level has one row at most."""
        if len(self.names) < 2 or not all(name == "Intercept" or "[" in name for name in self.names):
            return False
        visits, kinds = pd.factorize(np.cos(np.arange(len(effects))) @ effects)  # these weights tell the rows apart
        return (
            len(kinds) == len(effects) and np.bincount(codes[codes >= 0] * len(kinds) + visits[codes >= 0]).max() == 1
        )


def dependence_of(special: Special) -> dict[str, Any]:
    """The `structure`, `kernel` and `tie` of a term, so far as its formula gives any."""
    name, count = special.options.get("structure"), len(special.options.get("names", ()))
    if special.function != BAR:
        return {}
    if name in KERNELS:
        return {"kernel": name}
    if name == "homdiag":
        return {"structure": SharedVariances(count, np.ones((1, count)))}
    if name and count > 1:
        return {"structure": Stationary(count, name.endswith("cs"), name.startswith("hom"))}
    return {"tie": special.options.get("tie")}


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
