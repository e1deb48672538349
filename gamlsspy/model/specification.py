"""What a model is, apart from its data: formulas, family and fixed parameters."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from types import ModuleType
from typing import Any

import pandas as pd

from ..families import Family, get_family
from ..formula import term_labels
from ..formula.syntax import parse_formula


@dataclass(frozen=True)
class Specification:
    """`formulas` has mu, which holds the response, and every estimated parameter.

    `defaulted` names the fixed parameters whose values are the family's choice, which may depend on the response.
    """

    formulas: dict[str, str]
    family: Family
    fixed: dict[str, float]
    defaulted: frozenset[str] = frozenset()

    @classmethod
    def from_call(
        cls, formula: Any, others: Mapping[str, Any], formulas: Mapping[str, str] | None, family: Any, fixed: Any
    ) -> Specification:
        """From the arguments of `GAMLSS`. `others` has those such as `sigma_formula`, by parameter."""
        given = {name: text for name, text in others.items() if text is not None}
        if twice := {"mu", *given} & set(formulas or {}):
            raise ValueError(f"The formula for {twice.pop()} is given twice.")
        return cls.checked({"mu": formula, **given, **(formulas or {})}, family, fixed)

    @classmethod
    def checked(cls, formulas: Mapping[str, Any], family: Any, fixed: Mapping[str, float] | None) -> Specification:
        family = get_family(family)
        for name, formula in formulas.items():
            if not isinstance(formula, str) and (formula is not None or name == "mu"):
                raise ValueError(f"The formula for {name} must be a string, not a {type(formula).__name__}.")
            if formula is not None:
                check_parameter(family, name)
        held = {p.name: float(p.fixed) for p in family.parameters if p.fixed is not None}
        for name, value in dict(fixed or {}).items():
            check_parameter(family, name)
            low, high = family.reach(name)
            if not (isinstance(value, numbers.Real) and low < float(value) < high):
                raise ValueError(f"{name} must be fixed at one number between {low:g} and {high:g}, not {value!r}.")
            held[name] = float(value)
        for name in held:
            if formulas.get(name) and term_labels(formulas[name]):
                raise ValueError(f"{name} is held fixed in this {family.name} model, so its formula can have no terms.")
        if len(held) == len(family.parameters):
            raise ValueError("Every parameter is fixed, so there is nothing to estimate.")
        wanted = [name for name in family.parameter_names if name == "mu" or name not in held]
        return cls(
            {name: formulas.get(name) or "~ 1" for name in wanted},
            family,
            held,
            frozenset(held.keys() - set(fixed or ())),
        )

    @property
    def formula(self) -> str:
        """The first parameter's formula, which holds the response."""
        return next(iter(self.formulas.values()))

    @property
    def estimated(self) -> list[str]:
        return [name for name in self.formulas if name not in self.fixed]

    def changed(
        self, formulas: Mapping[str, str] | None = None, family: Any = None, fixed: Mapping[str, float] | None = None
    ) -> Specification:
        """With other formulas, family or fixed values. What the new family cannot use of the old is left behind."""
        family, formulas = get_family(self.family if family is None else family), formulas or {}
        if fixed is None:
            same = family.name == self.family.name
            fixed = {name: value for name, value in self.fixed.items() if same and name not in self.defaulted}
            fixed = {name: value for name, value in fixed.items() if name == "mu" or name not in formulas}
        usable = [p.name for p in family.parameters if p.name == "mu" or (p.fixed is None and p.name not in fixed)]
        kept = {name: formula for name, formula in self.formulas.items() if name in usable}
        return Specification.checked({**kept, **formulas}, family, fixed)


def check_parameter(family: Family, name: str) -> int:
    """The position of a parameter, which the family must have."""
    if name not in family.parameter_names:
        raise ValueError(f"{family.name} has no parameter {name!r}; it has {', '.join(family.parameter_names)}.")
    return family.parameter_names.index(name)


def names_used(formulas: Iterable[str], scope: Mapping[str, Any], columns: Iterable[Any] = ()) -> dict[str, Any]:
    """The objects in `scope` that these formulas name, and no others.

    A refit adds only these to its scope, so that a formula from a saved file can never reach the caller's functions.
    """
    found = {}
    for side in (side for text in formulas for side in parse_formula(text) if side is not None):
        for name in {node.value for node in side.walk() if node.kind in ("name", "call")} - set(columns):
            first, *members = name.split(".")
            if name in scope:
                found[name] = scope[name]
            elif isinstance(scope.get(first), ModuleType):
                with suppress(AttributeError):
                    found[name] = reduce(getattr, members, scope[first])
    return {name: value for name, value in found.items() if not isinstance(value, ModuleType | pd.DataFrame)}
