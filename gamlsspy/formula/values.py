"""The values that expressions take.

A constant is a Python scalar or a list of them. A per-row value is a NumPy array (one or two dimensions, NaN where
missing) or a `Factor`.
"""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..distinct import distinct_rows
from .errors import brief, listing
from .text import MISSING_MARKS, explain_text, near_matches, parse_label

# The Unicode root collation puts spaces and punctuation, in this order, before digits and letters.
_PUNCTUATION = {ord(c): rank for rank, c in enumerate("\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}
_PRIMARY = _PUNCTUATION | dict.fromkeys(range(0x300, 0x370)) | str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l"})
#: Up to this many labels are coded sooner by a dict than by pandas, whose start is slow.
_FEW_ROWS = 300
#: Whole numbers within a range of this many are coded sooner by a table than by hashing.
_NARROW = 300
#: Every level has usually been seen after this many rows a level, which spares looking at the rest.
_EARLY = 50


@dataclass(frozen=True, slots=True)
class Factor:
    """Codes into a list of levels, -1 where missing. ``kind`` is "text" (a column of it), "string" (text that
    the formula asked for), "factor", "ordered" or "logical"."""

    codes: np.ndarray
    levels: list[Any]
    kind: str = "factor"
    name: str = "the value"
    contrast: Any = None

    def recode(self, positions: Any, levels: list[Any]) -> "Factor":
        """The factor in which level ``i`` has become ``levels[positions[i]]``, or missing for -1."""
        table = np.empty(len(self.levels) + 1, dtype=np.intp)
        table[:-1], table[-1] = positions, -1
        return Factor(table.take(self.codes), levels, self.kind, self.name, self.contrast)

    def relabel(self, labels: Sequence[Any], sort: bool = False) -> "Factor":
        """The factor with new labels. Levels with equal labels merge, and those labelled None become missing."""
        levels = [level for level in dict.fromkeys(labels) if level is not None]
        if sort and len(levels) > 1:
            levels.sort(key=_collation)
        position = {level: i for i, level in enumerate(levels)}
        return self.recode([position.get(level, -1) for level in labels], levels)

    def used(self) -> "Factor":
        """The factor without its unused levels."""
        count = len(self.levels)
        seen = np.zeros(count + 1, dtype=bool)
        for codes in (self.codes[: _EARLY * count], self.codes[_EARLY * count :]):
            seen[codes] = True
            if np.count_nonzero(seen[:-1]) == count:
                return self
        return self.recode(np.cumsum(seen[:-1]) - 1, [self.levels[i] for i in np.flatnonzero(seen[:-1])])

    def onto(self, levels: list[Any]) -> "Factor":
        """The factor coded by the given levels; any other level is an error."""
        if self.levels == levels:
            return self
        own, positions = self, match(self.levels, levels)
        if -1 in positions:
            own = self.used()
            positions = match(own.levels, levels)
        if unseen := [level for level, position in zip(own.levels, positions) if position < 0]:
            near = "".join(f"; did you mean {level!r}?" for _, level in near_matches(unseen, levels)[:1])
            raise ValueError(f"unseen level {listing(unseen)}; the known levels are {listing(levels)}{near}")
        return own.recode(positions, levels)

    def lookup(self, table: Any) -> np.ndarray:
        """A number for each row, from a number for each level."""
        return np.append(np.asarray(table, dtype=float), np.nan)[self.codes]

    def categorical(self) -> pd.Categorical:
        # Python's own strings are matched and read back sooner than those that pandas would infer.
        labels = pd.Index(self.levels, object if self.levels and isinstance(self.levels[0], str) else None)
        return pd.Categorical.from_codes(self.codes, labels, ordered=self.kind == "ordered", validate=False)


def _collation(level: Any) -> tuple[Any, ...]:
    """Numbers by value, then text in dictionary order: case and accents only break ties."""
    if not isinstance(level, str):
        return (0, level)
    folded = unicodedata.normalize("NFKD", level.casefold())
    return (1, folded.translate(_PRIMARY), folded, level.swapcase())


def is_alphabetical(levels: list[Any]) -> bool:
    """Whether they are text, in the order that a column of it gets here or from pandas."""
    return all(isinstance(level, str) for level in levels) and levels in (
        sorted(levels),
        sorted(levels, key=_collation),
    )


def match(labels: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    """Each label's position among the levels, or -1. The number 1 matches the text "1", but "01" does not."""
    position = {level: i for i, level in enumerate(levels)}
    found = [position.get(label, -1) for label in labels]
    if -1 not in found:
        return found
    if any(not isinstance(label, str) for label in labels):
        for i, level in enumerate(levels):
            if isinstance(level, str) and (number := parse_label(level)) is not None:
                position.setdefault(number, i)
    numeric_levels = any(not isinstance(level, str) for level in levels)
    for i, label in enumerate(labels):
        if found[i] < 0 and not isinstance(label, str):
            found[i] = position.get(label, position.get(plain_level(label), -1))
        elif found[i] < 0 and numeric_levels:
            found[i] = position.get(parse_label(label), -1)
    return found


def plain_level(value: Any) -> Any:
    """A level as a string, integer, boolean or float; floats are told apart to 15 digits, as R does."""
    if isinstance(value, np.floating):
        value = float(str(value))
    elif isinstance(value, np.integer | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else float(f"{value:.15g}")
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def level_text(level: Any) -> str:
    """A level as R writes it."""
    if type(level) is int:
        return str(level)
    return str(level).upper() if isinstance(level, bool) else str(plain_level(level))


def is_rows(value: Any) -> bool:
    return isinstance(value, (np.ndarray, Factor))


def is_missing(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def is_text(value: Any) -> bool:
    """Whether a value is made of labels and not of numbers or logicals."""
    if isinstance(value, Factor):
        return value.kind != "logical"
    return any(isinstance(item, str) for item in value) if isinstance(value, list) else isinstance(value, str)


def as_list(value: Any, what: str) -> list[Any]:
    if is_rows(value):
        raise ValueError(f"{what} must be constant, not a column")
    return value if isinstance(value, list) else [value]


def factorize(raw: Any) -> tuple[np.ndarray, list[Any]]:
    """A code for each entry, -1 where it is missing, and the distinct values in order of appearance."""
    if len(raw) <= _FEW_ROWS and set(map(type, items := raw.tolist())) in ({str}, {int}):
        found: dict[Any, int] = {}
        return np.array([found.setdefault(item, len(found)) for item in items], dtype=np.intp), list(found)
    codes, distinct = pd.factorize(raw)
    return codes, list(distinct.tolist())


def as_factor(value: Any) -> Factor:
    if isinstance(value, Factor):
        return value
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        raise ValueError("a factor needs one column of the data")
    if value.dtype.kind in "iu" and len(value) and int(value.max()) - int(low := value.min()) < _NARROW:
        examples, codes = distinct_rows([np.subtract(value, low, dtype=np.intp, casting="unsafe")])
        return Factor(codes, value[examples].tolist())
    codes, items = factorize(value)
    distinct = np.array(items, value.dtype)
    if distinct.dtype == np.float64 and (np.abs(distinct) < 2**53).all() and (distinct == np.rint(distinct)).all():
        distinct = distinct.astype(np.int64)
    if distinct.dtype.kind in "iu":
        order = distinct.argsort()
        return Factor(codes, items).recode(order.argsort(), distinct[order].tolist())
    labels = [plain_level(item) for item in (distinct if distinct.dtype == np.float32 else items)]
    return Factor(codes, labels).relabel(labels, sort=True)


def logical(truth: np.ndarray, missing: Any = False) -> Factor:
    if truth.ndim != 1:
        raise ValueError("a condition needs single columns, not a matrix")
    return Factor(np.where(missing, -1, truth.astype(np.int8)), [False, True], "logical")


def numeric(value: Any) -> np.ndarray:
    """Any value that has a numeric meaning, as floats."""
    if isinstance(value, Factor):
        if value.kind == "logical":
            return value.lookup(value.levels)
        raise ValueError(not_numeric(value))
    if not isinstance(value, (np.ndarray, list, int, float)) or is_text(value):
        raise ValueError(f"{'NULL' if value is None else brief(repr(value))} is not a number")
    return np.asarray(value, dtype=float)


def not_numeric(factor: Factor) -> str:
    """Why a factor cannot be used as numbers."""
    levels = factor.used().levels
    if factor.kind == "text":
        return explain_text(factor.name, levels, numbers_needed=True) or ""
    return f"{factor.name} is a factor (levels {listing(levels, 4)}), but numbers are needed"


def parse_numbers(factor: Factor) -> np.ndarray:
    """The numbers that the labels spell."""
    factor = factor.used()
    table = [parse_label(level) if isinstance(level, str) else level for level in factor.levels]
    for level, number in zip(factor.levels, table):
        if number is None and level.strip().lower() not in MISSING_MARKS:
            raise ValueError(not_numeric(replace(factor, kind="text")))
    return factor.lookup([math.nan if number is None else number for number in table])


def column(value: Any) -> np.ndarray:
    """One numeric column."""
    if not is_rows(value):
        raise ValueError("a column of the data is needed, not a constant")
    values = numeric(value)
    if values.ndim == 2 and values.shape[1] != 1:
        raise ValueError(f"one column is needed, not {values.shape[1]}")
    return values if values.ndim == 1 else values[:, 0]


def constants(value: Any, what: str) -> np.ndarray:
    """A constant vector of numbers, none of them missing."""
    values = numeric(as_list(value, what))
    if values.ndim != 1 or np.isnan(values).any():
        raise ValueError(f"{what} must be numbers, none of them missing")
    return values


def number(value: Any, what: str) -> float:
    values = [value] if isinstance(value, (int, float)) and value == value else constants(value, what)
    if len(values) != 1 or not math.isfinite(values[0]):
        raise ValueError(f"{what} must be one finite number")
    return float(values[0])


def whole(value: Any, what: str, lowest: int, highest: int) -> int:
    result = number(value, what)
    if not (result.is_integer() and lowest <= result <= highest):
        raise ValueError(f"{what} must be a whole number from {lowest:,} to {highest:,}, not {result:g}")
    return int(result)


def flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | float) or value not in (0, 1):
        raise ValueError(f"{what} must be TRUE or FALSE")
    return bool(value)


def constant(values: np.ndarray) -> Any:
    """A NumPy result as a constant, with whole numbers as integers."""
    if values.ndim:
        return [constant(item) for item in values]
    item = values.item()
    return int(item) if isinstance(item, float) and item.is_integer() and abs(item) < 2**53 else item
