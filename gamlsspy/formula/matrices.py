"""A design on some rows: as one dense matrix, or term by term with its factors as codes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .algebra import label
from .errors import MAX_CELLS, brief
from .layout import Block, Layout
from .values import Factor
from .wrappers import Key

Inputs = dict[Key, np.ndarray | pd.Categorical]


@dataclass(frozen=True)
class TermColumns:
    """One term's columns, without multiplying out its factors.

    The entry in row ``i`` and column ``j`` is ``table[codes[i], j] * values[i, source[j]]``. A code stands for one
    level, or one combination of levels. ``codes`` and ``table`` are None in a term without factors, and ``values``
    in a term without numbers. The arrays may be views of the data, so they must not be changed.
    """

    columns: slice
    codes: np.ndarray | None
    table: sparse.csr_array | None
    values: np.ndarray | None
    source: np.ndarray

    def times(self, coefs: np.ndarray) -> Any:
        """The term's value on each row, for its own coefficients. That of the intercept is one number."""
        if self.codes is None or self.table is None:
            return coefs[0] if self.values is None else self.values @ coefs
        if self.values is None:
            return (self.table @ coefs).take(self.codes)
        slopes = self.table @ (coefs[:, None] * (self.source[:, None] == np.arange(self.values.shape[1])))
        return np.einsum("ij,ij->i", slopes.take(self.codes, axis=0), self.values)


class Matrices:
    """A design on ``n`` rows.

    Attributes
    ----------
    x : ndarray
        The columns of the ordinary terms. It is built on first use, and is the caller's to overwrite.
    terms : list of TermColumns
        The same columns for each of the design's terms, with factors as codes. Missing rows hold arbitrary values.
    offset : ndarray or None
    specials : list
        The per-row inputs of each special term, or None for one that was skipped.
    missing : ndarray or None
        The rows on which an input is missing. There, ``x`` and ``offset`` are NaN.
    """

    def __init__(
        self,
        layout: Layout,
        values: dict[str, Any],
        n: int,
        missing: np.ndarray | None,
        offset: np.ndarray | None = None,
        specials: list[Inputs | None] | None = None,
    ) -> None:
        self._layout, self._values = layout, layout.coded(values)
        self.n, self.missing, self.offset, self.specials = n, missing, offset, specials or []
        for block in layout.blocks:
            if len(block.term) > 1:
                _refuse_overflow(block, self._values)

    @cached_property
    def x(self) -> np.ndarray:
        if self.n * self.width > MAX_CELLS:
            raise ValueError(f"{self.width:,} columns on {self.n:,} rows are over the limit of {MAX_CELLS:,} cells")
        x = np.empty((self.n, self.width), order="F")
        self.write(x)
        return x

    @property
    def width(self) -> int:
        return len(self._layout.names)

    @property
    def variables(self) -> list[np.ndarray]:
        """What the ordinary terms are made from: the codes of each factor, and the values of each other variable."""
        return [value.codes if isinstance(value, Factor) else value for value in self._values.values()]

    def write(self, out: np.ndarray, terms: Iterable[int] | None = None) -> None:
        """Write `x`, or the columns of the terms at these positions side by side, into the first columns of `out`."""
        blocks, start = [None] * self._layout.intercept + self._layout.blocks, 0
        for block in blocks if terms is None else (blocks[i] for i in terms):
            if block is None:
                out[:, start], start = 1, start + 1
                continue
            stop = start + block.columns.stop - block.columns.start
            _fill(out[:, start:stop], [self._values[node.text] for node in block.term], block.codings)
            start = stop
        if self.missing is not None:
            out[self.missing, :start] = np.nan

    def take(self, rows: Any) -> "Matrices":
        """The ordinary terms alone on some rows, given by a slice, a mask or positions."""
        values = {
            text: replace(value, codes=value.codes[rows]) if isinstance(value, Factor) else value[rows]
            for text, value in self._values.items()
        }
        count = len(np.empty((self.n, 0))[rows])
        return Matrices(self._layout, values, count, None if self.missing is None else self.missing[rows])

    def without(self, position: int) -> "Matrices":
        """The ordinary terms but the one at this position among `terms`."""
        return Matrices(self._layout.without(position - self._layout.intercept), self._values, self.n, self.missing)

    @cached_property
    def terms(self) -> list[TermColumns]:
        intercept = TermColumns(slice(0, 1), None, None, None, np.zeros(1, dtype=np.intp))
        return [intercept] * self._layout.intercept + [self._term(block) for block in self._layout.blocks]

    def _term(self, block: Block) -> TermColumns:
        values = [self._values[node.text] for node in block.term]
        widths = [_width(value, coding) for value, coding in zip(values, block.codings)]
        # For each variable, which of its own columns goes into each column of the term.
        parts = np.unravel_index(np.arange(math.prod(widths)), widths, order="F")
        numbers = [i for i, coding in enumerate(block.codings) if coding is None]
        source = np.zeros(len(parts[0]), dtype=np.intp)
        for i in reversed(numbers):
            source = source * widths[i] + parts[i]
        codes = table = None
        for value, coding, part in zip(values, block.codings, parts):
            if coding is None:
                continue
            count, own = len(value.levels), value.codes.astype(np.intp, copy=False)
            own = np.maximum(own, 0) if own.min(initial=0) < 0 else own
            rows = _indicators(coding[part], count) if coding.ndim == 1 else sparse.csr_array(coding[:, part])
            if codes is None or table is None:
                codes, table = own, rows
            else:
                codes, cells = pd.factorize(codes * count + own, sort=True)
                table = table[cells // count].multiply(rows[cells % count])
        return TermColumns(block.columns, codes, table, _product([values[i] for i in numbers]), source)


def _indicators(marked: np.ndarray, count: int) -> sparse.csr_array:
    """A row for each of ``count`` levels, and a column that marks each of the given levels."""
    columns = marked.argsort(kind="stable")
    starts = marked[columns].searchsorted(np.arange(count + 1))
    return sparse.csr_array((np.ones(len(marked)), columns, starts), shape=(count, len(marked)))


def _width(value: Any, coding: np.ndarray | None) -> int:
    return coding.shape[-1] if coding is not None else 1 if value.ndim == 1 else value.shape[1]


def _column(value: Any, coding: np.ndarray | None, k: int) -> np.ndarray:
    if coding is None:
        return value if value.ndim == 1 else value[:, k]
    return value.codes == coding[k] if coding.ndim == 1 else coding[:, k][value.codes]


def _fill(out: np.ndarray, values: list[Any], codings: list[np.ndarray | None]) -> None:
    """Write a term's columns in place. In an interaction, the first variable varies fastest."""
    value, coding = values[0], codings[0]
    done = _width(value, coding)
    if coding is None:
        out[:, :done] = value[:, None] if value.ndim == 1 else value
    elif coding.ndim == 1:
        np.equal(value.codes[:, None], coding, out=out[:, :done], casting="unsafe")
    else:
        for k in range(done):
            out[:, k] = _column(value, coding, k)
    for value, coding in zip(values[1:], codings[1:]):
        count = _width(value, coding)
        with np.errstate(all="ignore"):
            for k in reversed(range(count)):
                np.multiply(out[:, :done], _column(value, coding, k)[:, None], out=out[:, k * done : (k + 1) * done])
        done *= count


def _product(numbers: list[np.ndarray]) -> np.ndarray | None:
    """The interaction of numeric variables, as a matrix."""
    if len(numbers) < 2:
        return None if not numbers else numbers[0][:, None] if numbers[0].ndim == 1 else numbers[0]
    out = np.empty((len(numbers[0]), math.prod(_width(value, None) for value in numbers)), order="F")
    _fill(out, numbers, [None] * len(numbers))
    return out


def _refuse_overflow(block: Block, values: dict[str, Any]) -> None:
    numbers = [values[node.text] for node, coding in zip(block.term, block.codings) if coding is None]
    if len(numbers) > 1:
        largest = _product([np.abs(value if value.ndim == 1 else np.abs(value).max(axis=1)) for value in numbers])
        if largest is not None and np.isinf(largest).any():
            raise block.term[0].error(f"the product {brief(label(block.term))} overflows; rescale its variables")
