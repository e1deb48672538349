"""The response as a family reads it, checked against the family's support."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from . import families
from .families import Family


@dataclass
class Outcome:
    """`bd` is the binomial denominator, for families that have one."""

    y: np.ndarray
    bd: np.ndarray | None = None

    @classmethod
    def read(cls, values: np.ndarray, levels: Any, family: Family, label: str) -> Outcome:
        """`values` are numbers, two columns from cbind, or codes from 0 of `levels`."""
        if values.ndim == 2:
            if not family.binomial or values.shape[1] != 2:
                raise ValueError(
                    f"The response {label} has {values.shape[1]} columns. Only binomial families, such as BI and BB, "
                    "take cbind(successes, failures)."
                )
            return cls(np.ascontiguousarray(values[:, 0]), values.sum(axis=1))
        wanted = 2 if family.binomial else family.categories
        if levels is not None and len(levels) != wanted and len(levels) > 1:
            shown = ", ".join(map(repr, list(levels)[:6]))
            raise ValueError(f"{family.name} needs a response of {wanted} levels; {label} has {len(levels)}: {shown}.")
        if family.binomial:
            return cls(values, np.ones(len(values)))
        return cls(values if levels is None else values + 1)

    def take(self, which: Any) -> Outcome:
        return Outcome(self.y[which], None if self.bd is None else self.bd[which])

    def invalid(self, family: Family) -> np.ndarray:
        """Rows that the family cannot give, whatever its parameters."""
        bad = ~family.support.contains(self.y)
        return bad if self.bd is None else bad | (self.y > self.bd) | (self.bd != np.floor(self.bd))

    def count_atoms(self, family: Family) -> int:
        """On how many rows the family gives a probability, not a density."""
        if family.kind == "mixed":
            return int(((self.y == family.support.low) | (self.y == family.support.high)).sum())
        return len(self.y) if family.kind == "discrete" else 0

    def check_support(self, family: Family, label: str, index: pd.Index) -> None:
        bad = self.invalid(family)
        if bad.any():
            row = int(bad.argmax())
            where = f"{label} is {self.y[row]:g} in row {index[row : row + 1].tolist()[0]!r}"
            if self.bd is not None:
                raise ValueError(
                    f"{family.name} needs 0 and 1, two levels, or cbind(successes, failures) of whole numbers that "
                    f"are not negative, but {where}, out of {self.bd[row]:g}. For proportions try BE or BEINF."
                )
            others = families.accepting(self.y, like=family)
            raise ValueError(
                f"{family.name} needs a response in {family.support}, but {where} ({bad.sum():,} such in all)."
                + (f" Families that accept it: {', '.join(others)}." if others else "")
            )

    def check(self, family: Family, label: str, index: pd.Index) -> None:
        """Refuse a response that the family cannot fit."""
        self.check_support(family, label, index)
        if self.bd is not None:
            if not self.y.any() or (self.y == self.bd).all():
                raise ValueError(f"The response {label} is constant: every trial has the same result.")
        elif np.ptp(self.y) <= 4e-16 * abs(self.y[0]):
            raise ValueError(f"The response {label} is constant ({self.y[0]:g}), so there is nothing to model.")


def fingerprint(outcome: Outcome, weights: np.ndarray | None, index: pd.Index) -> tuple[int, int]:
    """Checksums of the observations: with their labels in any order, and without labels in this order."""
    extras = [np.ones(len(index)) if column is None else column for column in (outcome.bd, weights)]
    values = pd.util.hash_pandas_object(pd.DataFrame(np.column_stack([outcome.y, *extras]) + 0.0), index=False)
    labelled = pd.util.hash_pandas_object(pd.Series(values.to_numpy(), index))
    return int(labelled.to_numpy().sum()), int(pd.util.hash_pandas_object(values).to_numpy().sum())
