"""The catalogue's families by name."""

import difflib

from . import catalogue
from .base import Family

#: Every built-in family, by R's name for it.
FAMILIES: dict[str, type[Family]] = {
    name: getattr(catalogue, name) for name in sorted(catalogue.__all__, key=str.lower)
}


def named_family(family: str | Family | type[Family]) -> Family:
    """A family from its name in the catalogue, its class or an instance."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    if not isinstance(family, str):
        raise ValueError(f"A family is a name such as 'NO' or an instance such as families.NO(), not {family!r}.")
    if family in FAMILIES:
        return FAMILIES[family]()
    spellings = {text.lower(): name for name, cls in FAMILIES.items() for text in (cls.description, name)}
    close = dict.fromkeys(spellings[text] for text in difflib.get_close_matches(family.lower(), spellings, n=4))
    hint = f"Did you mean {' or '.join(close)}?" if close else "The names are the keys of families.FAMILIES."
    raise ValueError(f"Unknown family {family!r}. {hint}")
