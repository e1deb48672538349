"""Inputs that are labels, which match by how they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .groups import positions


def as_text(label: Any) -> str:
    """1, 1.0 and "1" all read "1"."""
    return str(int(label) if isinstance(label, float | np.floating) and label.is_integer() else label)


def known_positions(
    values: Any, levels: Sequence[Any], complaint: str = "the level {} was not in the fit"
) -> np.ndarray:
    """Each row's position in `levels`. A label that is not among them is an error."""
    codes = positions(values, levels)
    if (codes < 0).any():
        raise ValueError(complaint.format(repr(as_text(np.asarray(values, dtype=object)[codes.argmin()]))))
    return codes
