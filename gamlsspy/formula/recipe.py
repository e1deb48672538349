"""Everything that evaluating expressions on new rows takes, and its form as plain data."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .columns import KINDS
from .errors import brief

_MAX_NESTING = 12


class MissingFunction(ValueError):
    """A saved formula calls a function that only its author can supply."""


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of plain data: dicts with text keys, lists, text, numbers and None. Anything else is an error."""
    if depth > _MAX_NESTING:
        raise ValueError("it is nested too deeply")
    if isinstance(value, dict):
        return {expect(key, str): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in (str, int, float) else plain(item, depth + 1) for item in value]
    return expect(value, str | int | float | None)


def expect(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{brief(repr(value))} is of the wrong type")
    return value


def expect_levels(levels: Any) -> list[Any]:
    for level in expect(levels, list):
        expect(level, str | int | float)
    if not levels or len(set(levels)) < len(levels) or any(level != level for level in levels):
        raise ValueError("levels must be distinct")
    return levels


@contextmanager
def loading(what: str) -> Iterator[None]:
    """Report any flaw in saved data as one kind of error."""
    try:
        yield
    except MissingFunction:
        raise
    except KeyError as error:
        raise ValueError(f"the saved {what} is damaged: the entry {brief(str(error))} is missing") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"the saved {what} is damaged: {error}") from None


@dataclass
class Recipe:
    kinds: dict[str, str] = field(default_factory=dict)  # of the columns, as they were in training
    constants: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # what each call learned, by its text
    objects: dict[str, Any] = field(default_factory=dict)  # the caller's contrasts, needed only in training

    def unlearned(self) -> "Recipe":
        """A recipe with the same constants, functions and objects, to be learned afresh."""
        return Recipe({}, self.constants, self.functions, {}, self.objects)

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": self.kinds,
            "constants": self.constants,
            "functions": list(self.functions),
            "state": self.state,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any], scope: Mapping[str, Any] | None) -> "Recipe":
        kinds = expect(saved["columns"], dict)
        if not set(kinds.values()) <= set(KINDS):
            raise ValueError("a column is of an unknown kind")
        functions = {}
        for name in expect(saved["functions"], list):
            function = (scope or {}).get(expect(name, str))
            if not callable(function) or name.startswith("__"):
                raise MissingFunction(
                    f"the formula calls the function {brief(repr(name))}, which must be supplied again"
                )
            functions[name] = function
        return cls(kinds, expect(saved["constants"], dict), functions, expect(saved["state"], dict))
