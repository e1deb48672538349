"""What a model is, apart from its data: formulas, family and fixed parameters."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from types import ModuleType
from typing import Any

import pandas as pd

from ..families import Family, get_family
from ..families.means import MeanOf
from ..formula import split_bars, term_labels, update_formula
from ..formula.correlation import Correlation, model_correlation
from ..formula.syntax import parse_formula


@dataclass(frozen=True)
class Specification:
    """`formulas` has every estimated parameter, and the `main_parameter`, whose formula holds the response.

    `defaulted` names the fixed parameters whose values are the family's choice, which may depend on the response.
    """

    formulas: dict[str, str]
    family: Family
    fixed: dict[str, float]
    defaulted: frozenset[str] = frozenset()
    correlation: Correlation | None = None

    @classmethod
    def from_call(
        cls,
        formula: Any,
        others: Mapping[str, Any],
        formulas: Mapping[str, str] | None,
        family: Any,
        fixed: Any,
        correlation: str | None = None,
    ) -> Specification:
        """From the arguments of `GAMLSS`. `others` has those such as `sigma_formula`, by parameter."""
        given = {name: text for name, text in others.items() if text is not None}
        if not isinstance(formulas, Mapping | None):
            raise ValueError('formulas must be a dict from parameters to formulas, such as {"sigma": "~ x"}.')
        if twice := {"mu", *given} & set(formulas or {}):
            raise ValueError(f"The formula for {twice.pop()} is given twice.")
        spec = cls.checked({"mu": formula, **given, **(formulas or {})}, family, fixed)
        return replace(spec, correlation=model_correlation(correlation, spec.formulas.values(), spec.formula))

    @classmethod
    def checked(cls, formulas: Mapping[str, Any], family: Any, fixed: Mapping[str, float] | None) -> Specification:
        """From formulas by parameter, or by a name that stands for several. That of "mu" may have parts after bars."""
        family = get_family(family)
        main = main_parameter(family)
        if formulas.get("mu") is None and formulas.get(main) is None:
            raise ValueError("The formula for mu must be a string, such as 'y ~ x', not None.")
        held = {p.name: float(p.fixed) for p in family.parameters if p.fixed is not None}
        for name, value in dict(fixed or {}).items():
            check_parameter(family, name)
            low, high = family.reach(name)
            if not (isinstance(value, numbers.Real) and low < float(value) < high):
                raise ValueError(f"{name} must be fixed at one number between {low:g} and {high:g}, not {value!r}.")
            held[name] = float(value)
        formulas = by_parameter(family, formulas, held)
        for name in held:
            if formulas.get(name) and term_labels(formulas[name]):
                raise ValueError(f"{name} is held fixed in this {family.name} model, so its formula can have no terms.")
        if len(held) == len(family.parameters):
            raise ValueError("Every parameter is fixed, so there is nothing to estimate.")
        wanted = [name for name in family.parameter_names if name == main or name not in held]
        return cls(
            {name: formulas.get(name) or "~ 1" for name in wanted},
            family,
            held,
            frozenset(held.keys() - set(fixed or ())),
        )

    @property
    def formula(self) -> str:
        """The main parameter's formula, which holds the response."""
        return self.formulas[main_parameter(self.family)]

    @property
    def estimated(self) -> list[str]:
        return [name for name in self.formulas if name not in self.fixed]

    def changed(
        self, formulas: Mapping[str, str] | None = None, family: Any = None, fixed: Mapping[str, float] | None = None
    ) -> Specification:
        """With other formulas, family or fixed values. What the new family cannot use of the old is left behind."""
        family, formulas = get_family(self.family if family is None else family), formulas or {}
        if isinstance(self.family, MeanOf) and family is not self.family:
            family = self.family.around(family)
        main = main_parameter(family)
        if fixed is None:
            same = family.name == self.family.name
            fixed = {name: value for name, value in self.fixed.items() if same and name not in self.defaulted}
            fixed = {name: value for name, value in fixed.items() if name == main or name not in formulas}
        usable = [p.name for p in family.parameters if p.name == main or (p.fixed is None and p.name not in fixed)]
        # Between a family and a mixture of it, sigma's formula goes to sigma1 and sigma2, and sigma1's to sigma.
        old = {
            alias: self.formulas.get(names[0]) for alias, names in self.family.formula_targets.items()
        } | self.formulas
        kept = {name: text for name, text in old.items() if text and name in usable}
        for alias, names in family.formula_targets.items():
            kept = {name: text for name in names if name in usable and (text := old.get(alias))} | kept
        response = parse_formula(self.formula).left
        assert response is not None
        kept[main] = f"{response.text} ~ {parse_formula(kept.get(main, '~ 1')).right.text}"
        if main in self.formulas and main == main_parameter(self.family):
            kept[main] = self.formula
        found = Specification.checked(kept | by_parameter(family, formulas, fixed), family, fixed)
        return replace(found, correlation=self.correlation)

    def updated(self, changes: Mapping[str, str | None], family: Any = None) -> dict[str, str]:
        """The formulas that these changes give, where ``.`` stands for that side of the old formula."""
        old = self.formulas if family is None else self.changed(family=family).formulas
        changes = by_parameter(get_family(family or self.family), changes, ())
        return {name: update_formula(old.get(name, "~ 1"), text) for name, text in changes.items()}


def main_parameter(family: Family) -> str:
    """The parameter whose formula holds the response: mu, or else the first."""
    return "mu" if "mu" in family.parameter_names else family.parameter_names[0]


def by_parameter(family: Family, formulas: Mapping[str, Any], held: Collection[str]) -> dict[str, str]:
    """Formulas under the names of the family's own parameters.

    One given as "sigma" serves a mixture's sigma1 and sigma2, except those that are `held` or have their own.
    """
    for name, text in formulas.items():
        if not isinstance(text, str | None):
            raise ValueError(f"The formula for {name} must be a string, not a {type(text).__name__}.")
    given = {name: text for name, text in formulas.items() if text is not None}
    targets, main = family.formula_targets, main_parameter(family)
    if "mu" in given:
        given["mu"], *parts = split_bars(given["mu"])
        order = [name for name in (targets if len(targets) > 1 else family.parameter_names) if name not in ("mu", main)]
        if len(parts) > len(order):
            raise ValueError(f"The formula has {len(parts) + 1} parts, but {family.name} takes {len(order) + 1}.")
        if twice := set(order[: len(parts)]) & set(given):
            raise ValueError(f"The formula for {twice.pop()} is given twice: after a bar, and by name.")
        given |= dict(zip(order, parts))
    found: dict[str, str] = {}
    for alias in (name for name in targets if name in given):
        served = [name for name in targets[alias] if name not in held] or targets[alias]
        found |= dict.fromkeys(served, f"~ {parse_formula(given[alias]).right.text}")
    for name in (name for name in given if name not in targets):
        check_parameter(family, name)
        found[name] = given[name]
    if main != "mu" and "mu" in given and (response := parse_formula(given["mu"]).left):
        found[main] = f"{response.text} ~ {parse_formula(found.get(main, '~ 1')).right.text}"
    return found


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
