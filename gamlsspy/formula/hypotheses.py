"""Type 3 hypotheses: a term's effects averaged equally over the levels of the factors that it interacts with."""

import numpy as np
from scipy import sparse

from .algebra import label
from .layout import Block, Layout, Shape


def _variables(block: Block, shapes: dict[str, Shape]) -> tuple[set[str], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """A term's numeric variables; its factors' codings; and each variable's part in each column."""
    codings, widths = {}, []
    for node, coding in zip(block.term, block.codings):
        if coding is not None:
            codings[node.text] = coding
        widths.append(shapes[node.text].width if coding is None else coding.shape[-1])
    names = [node.text for node in block.term]
    parts = np.unravel_index(np.arange(np.prod(widths)), widths, order="F")
    return set(names) - set(codings), codings, dict(zip(names, parts))


def balanced_rows(layout: Layout, shapes: dict[str, Shape], text: str) -> sparse.coo_array:
    """The coefficients that a term would have if all contrasts summed to zero, as rows over the actual ones.

    Terms with the same numeric variables add up to one table over the levels of their factors. That table is
    averaged along each factor that the term lacks, and regressed on the term's centred contrasts along the others.
    """
    own = next(block for block in layout.blocks if label(block.term) == text)
    numbers, codings, rows_at = _variables(own, shapes)
    sizes = {name: len(shape.levels or ()) for name, shape in shapes.items()}
    contrasted = {name for name, coding in codings.items() if coding.shape[-1] < sizes[name]}
    count = own.columns.stop - own.columns.start
    rows = sparse.eye_array(count, len(layout.names), k=own.columns.start)
    for block in (block for block in layout.blocks if block is not own):
        other_numbers, others, columns_at = _variables(block, shapes)
        if other_numbers != numbers or not contrasted <= others.keys():
            continue
        part = np.ones((count, block.columns.stop - block.columns.start))
        for name in numbers:
            part *= np.equal.outer(rows_at[name], columns_at[name])
        for name, other in others.items():
            if name not in codings:
                part *= other.mean(axis=0)[columns_at[name]] if other.ndim == 2 else 1 / sizes[name]
            elif other.ndim == 1 and np.array_equal(codings[name], other):
                part *= np.equal.outer(rows_at[name], columns_at[name])
            else:
                centred, other = (_by_level(coding, sizes[name]) for coding in (codings[name], other))
                centred = centred - centred.mean(axis=0) * (name in contrasted)
                part *= np.linalg.lstsq(centred, other, rcond=None)[0][np.ix_(rows_at[name], columns_at[name])]
        down, across = part.nonzero()
        rows = rows + sparse.coo_array((part[down, across], (down, block.columns.start + across)), rows.shape)
    return rows.tocoo()


def _by_level(coding: np.ndarray, count: int) -> np.ndarray:
    """A factor's coding with a row for each of its levels."""
    return coding if coding.ndim == 2 else 1.0 * np.equal.outer(np.arange(count), coding)
