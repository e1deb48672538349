"""Finding a family by its name, or by the values that it accepts."""

import numpy as np

from ..core.base import Family
from ..types import Array
from .names import FAMILIES, named_family
from .transformed import LogFamily, LogitFamily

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
    """Look a family up by its name.

    Parameters
    ----------
    family : str, Family or its class
        A name, such as ``"BCT"`` or ``"logTF"``. An instance is returned as it is.

    Returns
    -------
    Family

    Examples
    --------
    >>> from gamlsspy import families
    >>> families.get_family("BCT").parameter_names
    ('mu', 'sigma', 'nu', 'tau')
    """
    for transformed in (LogFamily, LogitFamily):
        if isinstance(family, str) and family not in FAMILIES and family.removeprefix(transformed.prefix) in FAMILIES:
            return transformed(family.removeprefix(transformed.prefix))
    return named_family(family)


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
