"""A parameter's linear predictor, as a list of blocks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..priors import Precision
from .columns import EVERY_ROW, Columns, Dense, Levels
from .composite import part_of


@dataclass(frozen=True)
class Block:
    """Some columns, and the precision of their coefficients if they are penalised.

    `constraints` are rows a with a'b >= 0, where b holds the coefficients of all the predictor's fixed blocks.
    """

    columns: Columns | Levels
    precision: Precision | None = None
    constraints: np.ndarray | None = None


@dataclass(frozen=True)
class LinearPredictor:
    """eta = the sum of the blocks, plus the offset.

    The fixed blocks, which are the ordinary terms and the smooths, come before the random ones. With no blocks
    the predictor is a bare offset, as for a parameter that is not estimated.
    """

    blocks: list[Block] = field(default_factory=list)
    intercept: bool = False  # whether the first column is all ones
    offset: np.ndarray | float = 0.0
    lines: tuple[np.ndarray, ...] = ()  # each gives a smooth term's slope from the first block's coefficients

    @cached_property
    def fixed(self) -> list[Columns]:
        """The columns of the fixed blocks, joined where they can be."""
        found: list[Columns] = []
        for columns in (block.columns for block in self.blocks):
            if isinstance(columns, Columns) and columns.width:
                both = found[-1].joined(columns) if found else None
                found[len(found) - (both is not None) :] = [both or columns]
        return found

    @cached_property
    def fixed_width(self) -> int:
        return sum(columns.width for columns in self.fixed)

    @cached_property
    def randoms(self) -> dict[int, Levels]:
        """The columns of the random blocks, by position among the blocks."""
        return {j: block.columns for j, block in enumerate(self.blocks) if isinstance(block.columns, Levels)}

    @cached_property
    def is_scalar(self) -> bool:
        """Whether the predictor is the same on every row."""
        return self.fixed_width == self.intercept and not self.randoms and np.ndim(self.offset) == 0

    @property
    def is_free(self) -> bool:
        return bool(self.fixed or self.randoms)

    @property
    def is_penalised(self) -> bool:
        return any(block.precision for block in self.blocks)

    def fixed_array(self, rows: slice = EVERY_ROW) -> np.ndarray:
        """The fixed columns as one array, not to be changed. There must be some."""
        arrays = [columns.dense(rows) for columns in self.fixed]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def take(self, rows: np.ndarray) -> LinearPredictor:
        """The predictor on the rows at these positions."""
        offset = self.offset[rows] if isinstance(self.offset, np.ndarray) else self.offset
        # Blocks that are joined stay so, since they are taken as one and then cut apart again.
        wholes, start, blocks = [columns.take(rows) for columns in self.fixed], 0, []
        for block in self.blocks:
            columns, width = block.columns, block.columns.width
            if isinstance(columns, Levels):
                columns = columns.take(rows)
            elif not width:
                columns = Dense.of(np.empty((0, len(rows))))
            else:
                columns, start = part_of(wholes[0], slice(start, start + width)), start + width
                if start == wholes[0].width:
                    wholes, start = wholes[1:], 0
            blocks.append(replace(block, columns=columns))
        return replace(self, blocks=blocks, offset=offset)

    def for_scaled_weights(self, factor: float) -> LinearPredictor:
        """The same model for weights multiplied by `factor`: any given lambda scales with them."""
        blocks = [
            replace(b, precision=replace(b.precision, rule=b.precision.rule.scaled(factor))) if b.precision else b
            for b in self.blocks
        ]
        return replace(self, blocks=blocks)
