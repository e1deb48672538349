"""The functions that make a model without fitting one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..families import Family
from .gamlss import GAMLSSResults


def load(path: Any, *, functions: Mapping[str, Any] | None = None, family: Family | None = None) -> GAMLSSResults:
    """Read a fit written by `GAMLSSResults.save`, from a path or an open file. Nothing in it is ever run as code.

    Parameters
    ----------
    functions : dict, optional
        The caller's own functions and term classes that the formulas use, by name.
    family : Family, optional
        The family, if it or one of its links is the caller's own.
    """
    return GAMLSSResults.load(path, functions=functions, family=family)
