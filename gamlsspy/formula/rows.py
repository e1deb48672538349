"""Choosing rows: subsets and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .columns import Table, aligned, raw_array, read
from .errors import listing
from .interpreter import Interpreter
from .names import Source, no_column
from .syntax import Node, parse_expression, quote
from .values import Factor, is_text, numeric


def _evaluate(node: Node, frame: pd.DataFrame, scope: Mapping[str, Any]) -> Any:
    source = Source(frame, scope, lambda name: False)
    usage = source.resolve([node], allow_constant=True)
    table = Table({name: source.fetch(name) for name in usage.columns}, frame.index)
    return Interpreter(usage.recipe, table, learning=True).variable(node, finite=False)


def subset_positions(subset: Any, frame: pd.DataFrame, scope: Mapping[str, Any]) -> np.ndarray:
    """The positions of the chosen rows. Where a condition is missing, the row is left out."""
    if isinstance(subset, str):
        node = parse_expression(subset)
        value = _evaluate(node, frame, scope)
        if not isinstance(value, Factor) or is_text(value):
            raise node.error("subset must be a condition on the rows, such as age > 18")
        return np.flatnonzero(value.codes == 1)
    if isinstance(subset, slice):
        return np.arange(len(frame))[frame.index.slice_indexer(subset.start, subset.stop, subset.step)]
    if not pd.api.types.is_list_like(subset) or getattr(subset, "ndim", 1) != 1:
        raise ValueError("subset must be a boolean mask, a list of index labels, or a condition as text")
    items = subset if isinstance(subset, pd.Series) else pd.Series(subset if hasattr(subset, "ndim") else list(subset))
    if pd.api.types.infer_dtype(items, skipna=True) == "boolean":
        if isinstance(subset, pd.Series):
            items = aligned(subset, frame.index, "subset")
        if len(items) != len(frame):
            raise ValueError(f"subset has {len(items):,} values for {len(frame):,} rows")
        return np.flatnonzero(items.to_numpy(dtype=bool, na_value=False))
    labels = pd.Index(items.tolist())
    positions = frame.index.get_indexer_for(labels)
    if (positions < 0).any():
        absent = (label for label in labels.tolist() if label not in frame.index)
        raise ValueError(f"subset has labels that are not in the index: {listing(absent)}")
    return positions


def read_weights(weights: Any, source: Source) -> np.ndarray:
    """A weight for each row of the frame, not yet checked."""
    frame, name = source.frame, "weights"
    if isinstance(weights, str):
        if weights not in source.keys:
            raise ValueError(f"weights: {no_column(weights, frame)}")
        raw, name = source.fetch(weights), quote(weights)
    elif isinstance(weights, pd.Series):
        raw = raw_array(aligned(weights, frame.index, "weights"))
    elif np.shape(weights) == (len(frame),):
        raw = raw_array(pd.Series(weights if hasattr(weights, "ndim") else np.asarray(weights)))
    else:
        raise ValueError(f"weights must be a column name or one number for each of the {len(frame):,} rows")
    try:
        return numeric(read(raw, name)[0])
    except ValueError as error:
        raise ValueError(f"weights: {error}") from None
