"""A model's response, weights and designs on the rows that it uses."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .columns import raw_array
from .design import Design
from .matrices import Matrices
from .response import Response


@dataclass(eq=False, repr=False)
class ModelFrame:
    """A model's response and designs on the rows that it uses.

    Attributes
    ----------
    index : pandas.Index
        The labels of the kept rows.
    n_input, n_dropped : int
        The rows given, and those dropped for missing values.
    weights, y : ndarray or None
    response : Response or None
    designs : dict of Design
        By parameter. Equal right sides share one design.
    formulas : dict of str
        The formulas with ``.`` written out.
    scope : dict
        The caller's constants and functions that the formulas use. `build_frame` on ``formulas``, ``data`` and
        ``scope`` gives the same model again.
    """

    index: pd.Index
    n_input: int
    n_dropped: int
    weights: np.ndarray | None
    response: Response | None
    y: np.ndarray | None
    designs: dict[str, Design]
    formulas: dict[str, str]
    scope: dict[str, Any]
    _positions: np.ndarray | None
    _snapshot: dict[str, Any]
    _matrices: dict[str, Matrices] = field(default_factory=dict)
    _inputs: dict[Design, Any] = field(default_factory=dict)

    @classmethod
    def from_parts(
        cls,
        data: pd.DataFrame,
        *,
        response: Response | None,
        y: np.ndarray | None,
        weights: np.ndarray | None,
        designs: dict[str, Design],
        formulas: dict[str, str],
        scope: dict[str, Any],
        n_dropped: int = 0,
    ) -> "ModelFrame":
        """A frame from its saved attributes. Nothing is learned again, and every row of ``data`` counts as kept."""
        snapshot = {name: raw_array(data[name]) for name in data}
        return cls(data.index, len(data), n_dropped, weights, response, y, designs, formulas, scope, None, snapshot)

    def take(self, rows: np.ndarray | None = None, y: np.ndarray | None = None) -> "ModelFrame":
        """The same designs on some of the kept rows (a mask or positions). ``y`` is another response on those rows."""
        if rows is None:
            return replace(self, y=self.y if y is None else y, _matrices={})
        return replace(
            self,
            index=self.index[rows],
            weights=None if self.weights is None else self.weights[rows],
            y=self.y[rows] if y is None and self.y is not None else y,
            _positions=self.positions[rows],
            _snapshot={name: raw[rows] for name, raw in self._snapshot.items()},
            _matrices={},
            _inputs={},
        )

    @property
    def positions(self) -> np.ndarray:
        """The positions of the kept rows in the input."""
        return np.arange(self.n_input) if self._positions is None else self._positions

    @cached_property
    def data(self) -> pd.DataFrame:
        """A private copy of the used columns on the kept rows."""
        columns = {name: pd.Series(raw, dtype=raw.dtype, copy=False) for name, raw in self._snapshot.items()}
        frame = pd.DataFrame(columns, index=pd.RangeIndex(len(self.index)), copy=False)
        frame.index = self.index
        return frame

    def take_matrices(self) -> dict[str, Matrices]:
        """Hand over the training matrices, which are then the caller's to overwrite. A later call builds them anew."""
        matrices, self._matrices = self._matrices, {}
        if not matrices:
            built = {design: design.evaluate(self.data) for design in dict.fromkeys(self.designs.values())}
            matrices = {name: built[design] for name, design in self.designs.items()}
        self._inputs |= {self.designs[name]: own.specials for name, own in matrices.items()}
        return matrices

    def special_inputs(self, design: Design) -> list[Any]:
        """The inputs of each of a design's special terms on these rows, not to be changed."""
        if design not in self._inputs:
            self._inputs[design] = design.evaluate(self.data).specials
        return self._inputs[design]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "data"} | {"_matrices": {}, "_inputs": {}}
