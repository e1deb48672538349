"""A random term whose effects are the coefficients of a curve for each level, such as ``s(x, g, bs="fs")``."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..design import Block
from ..formula import Special
from ..priors import SharedVariances
from ..terms import TERMS, Term, random
from ..terms.level_curves import level_curve
from .random_terms import RandomTerm, group_name
from .smooth_terms import SmoothTerm


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomCurves(RandomTerm):
    """Its effects multiply the functions ``term.basis @ matrix`` of the inputs `keys`, and any numeric ``by``."""

    term: Term
    keys: list[Any]
    input_names: list[str]
    matrix: np.ndarray
    structure: SharedVariances

    @classmethod
    def learn(
        cls, special: Special, kind: type[Term], inputs: Mapping[Any, Any], weights: np.ndarray | None
    ) -> RandomCurves:
        found = level_curve(kind, special.label, special.options, inputs, weights)
        along, count = [special.inputs[key] for key in found.keys], found.matrix.shape[1]
        names = ["Intercept", *(f"scale({name})" for name in along)][: found.lines]
        curve = f"{special.function}({', '.join(along)})"
        names += [f"{curve}.{i}" for i in range(1, count - len(names) + 1)]
        if by := special.inputs.get("by"):
            names = [f"{by}:{name}".removesuffix(":Intercept") for name in names]
        return cls(
            label=special.label,
            group=group_name(special.inputs[found.group]),
            key=found.group,
            levels=random(inputs[found.group]).levels,
            names=tuple(names),
            correlated=False,
            basis=np.eye(count),
            structure=SharedVariances(count, found.shapes),
            term=found.term,
            keys=found.keys,
            input_names=along,
            matrix=found.matrix,
        )

    def curve(self) -> dict[str, Any]:
        """What a saved model holds besides the random term. None of it is by level."""
        return {"state": self.term.state(), "keys": self.keys, "matrix": self.matrix, "shapes": self.structure.shapes}

    @classmethod
    def restored(
        cls, plain: RandomTerm, call: Special, state: Any, keys: list[Any], matrix: np.ndarray, shapes: np.ndarray
    ) -> RandomCurves:
        """The inverse of `curve`. The term is used once, so that a state that makes no sense is found on loading."""
        own = {field.name: getattr(plain, field.name) for field in fields(plain)}
        own["structure"] = SharedVariances(count := len(plain.names), shapes)
        term, names = TERMS[call.function].from_state(state), [call.inputs[key] for key in keys]
        found = cls(**own, term=term, keys=keys, input_names=names, matrix=matrix)
        row = {key: np.zeros(1) for key in call.inputs if key != plain.key}
        if row.keys() - {"by"} != set(keys) or not found.effects(row, 1).shape[1:] == shapes.shape[1:] == (count,):
            raise ValueError(f"the basis of {call.label} does not match its effects")
        return found

    def effects(self, inputs: Mapping[Any, Any], count: int) -> np.ndarray:
        functions = self.term.basis(*(inputs[key] for key in self.keys)) @ self.matrix
        return functions * inputs["by"][:, None] if "by" in inputs else functions

    def block(self, inputs: Mapping[Any, Any], levels: list[Any] | None = None) -> Block:
        return super().block({**inputs, "effects": None}, levels)

    def warn_of_extrapolation(self, inputs: Mapping[Any, Any], column_range: Callable[[str], str | None]) -> None:
        smooth = SmoothTerm(self.label, self.term, self.keys, input_names=self.input_names)
        smooth.warn_of_extrapolation(inputs, column_range)

    def without_intercept(self) -> RandomCurves:
        count, shapes = len(self.names) - 1, self.structure.shapes[1:, 1:]
        structure, matrix = SharedVariances(count, shapes), self.matrix[:, 1:]
        return replace(self, names=self.names[1:], basis=np.eye(count), structure=structure, matrix=matrix)


def distinct_variances(term: RandomTerm) -> list[bool]:
    """Whether each effect is the first with its variance. The bends of a curve share one, which tables show once."""
    if not isinstance(term, RandomCurves):
        return [True] * len(term.names)
    shapes = term.structure.shapes.T
    return [not np.isclose(shapes[:i], own).all(axis=1).any() for i, own in enumerate(shapes)]


def without_repeats(terms: list[SmoothTerm | RandomTerm]) -> list[SmoothTerm | RandomTerm]:
    """A formula's terms with one intercept for each level of a factor. Curves give up theirs to any other term."""
    having = [(j, term) for j, term in enumerate(terms) if isinstance(term, RandomTerm) and "Intercept" in term.names]
    terms, seen = list(terms), set()
    for j, term in sorted(having, key=lambda pair: isinstance(pair[1], RandomCurves)):
        if term.group in seen and isinstance(term, RandomCurves):
            terms[j] = term.without_intercept()
        seen.add(term.group)
    return terms
