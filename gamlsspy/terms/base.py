"""The protocol for smooth terms."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np


class Term:
    """A function of some columns, written as a basis and a quadratic penalty.

    A subclass is called like a function in a formula. Its constructor receives the training rows of the
    arguments named in `inputs`, and the options as written. It keeps what it learns, and no rows, in attributes
    that are numbers, strings, lists or arrays; these are what a saved model holds. It then gives `basis` and
    `penalty`. `by=` is handled for it.

    Attributes
    ----------
    lam, df, max_df : float or None
        A fixed smoothing parameter, or a target or ceiling for the term's whole effective degrees of freedom,
        unpenalised part included. With none of them, `method` ("ML", "GAIC" with penalty `k`, or "GCV") chooses.
    extra_df : int
        Degrees of freedom spent on choices other than coefficients.
    """

    inputs: tuple[str, ...] = ("x",)
    lam: float | None = None
    df: float | None = None
    max_df: float | None = None
    method: str = "ML"
    k: float = 2.0
    extra_df: int = 0
    centres_by: bool = False

    def basis(self, *inputs: Any) -> np.ndarray:
        """The (rows, k) basis for any rows. A row must not depend on the others."""
        raise NotImplementedError

    def penalty(self) -> np.ndarray:
        """The (k, k) positive semi-definite matrix S of the penalty lambda b'Sb / 2."""
        raise NotImplementedError

    def unpenalised(self) -> dict[str, np.ndarray] | None:
        """Coefficient vectors that span the penalty's null space, by the suffix for their names; None finds some."""
        return None

    def constraints(self) -> np.ndarray | None:
        """Rows a with a'b >= 0 for the coefficients b."""
        return None

    def training_range(self) -> tuple[float, float] | None:
        """The range of the first input outside which predictions warn."""
        return None


def distinct_values(x: Any, distinct: int) -> np.ndarray:
    """The sorted distinct values of a term's input, of which there must be at least `distinct`."""
    values = np.unique(x)
    if len(values) < distinct:
        raise ValueError(f"it needs at least {distinct} distinct values, but there are {len(values)}")
    return values


def number(name: str, value: Any, low: float, high: float = np.inf, whole: bool = False) -> Any:
    """A checked numeric option. None passes."""
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and low <= float(value) <= high and np.isfinite(float(value))):
        reach = f"from {low:g} to {high:g}" if high < np.inf else f"of {low:g} or more"
        raise ValueError(f"{name} must be a number {reach}, not {value!r}")
    if whole and float(value) % 1:
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(float(value)) if whole else float(value)


def choice(name: str, value: Any, allowed: tuple[str, ...]) -> str:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value
