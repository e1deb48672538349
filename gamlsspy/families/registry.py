"""Finding a family by its name, or by the values that it accepts."""

import difflib

import numpy as np

from . import catalogue
from .base import Family
from .types import Array

#: Every built-in family, by R's name for it.
FAMILIES: dict[str, type[Family]] = {
    name: getattr(catalogue, name) for name in sorted(catalogue.__all__, key=str.lower)
}

#: The usual first choices, those with the narrower supports first.
_COMMON = ("PO", "NBI", "ZIP", "BE", "BEZI", "BEOI", "BEINF", "GA", "LOGNO", "BCCGo", "ZAGA", "ZAIG", "NO", "TF", "JSU")
_RELATIVES = {
    "BE": ("BEINF0", "BEINF1", "BEINF"),
    "BEINF0": ("BEINF",),
    "BEINF1": ("BEINF",),
    "PARETO": ("PARETO1", "PARETO2"),
    "MN3": ("MN4", "MN5"),
    "MN4": ("MN5",),
}


def get_family(family: str | Family | type[Family]) -> Family:
    """A family from its name (such as ``"BCT"`` or ``"logTF"``), its class or an instance."""
    from .transformed import LogFamily, LogitFamily  # they take their base by name

    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if not isinstance(family, str):
        raise ValueError(f"A family is a name such as 'NO' or an instance such as families.NO(), not {family!r}.")
    if family in FAMILIES:
        return FAMILIES[family]()
    for transformed in (LogFamily, LogitFamily):
        if family.removeprefix(transformed.prefix) in FAMILIES:
            return transformed(family.removeprefix(transformed.prefix))
    spellings = {text.lower(): name for name, cls in FAMILIES.items() for text in (cls.description, name)}
    close = dict.fromkeys(spellings[text] for text in difflib.get_close_matches(family.lower(), spellings, n=4))
    hint = f"Did you mean {' or '.join(close)}?" if close else "The names are the keys of families.FAMILIES."
    raise ValueError(f"Unknown family {family!r}. {hint}")


def accepting(y: Array, like: str | Family | None = None) -> list[str]:
    """The names of up to four families whose support holds all of ``y``, the nearest relatives of ``like`` first."""
    family = get_family("PO" if like is None else like)
    names = [f"ZA{family.name}", *_RELATIVES.get(family.name, ()), *_COMMON]
    if family.kind != "discrete":
        names = [name for name in names if name not in FAMILIES or not FAMILIES[name].support.integer]
    y = np.asarray(y, dtype=float)
    names = [name for name in dict.fromkeys(names) if name in FAMILIES and (like is None or name != family.name)]
    holds = {support: support.contains(y).all() for support in {FAMILIES[name].support for name in names}}
    return [name for name in names if holds[FAMILIES[name].support]][:4]
