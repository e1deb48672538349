"""From a special call in a formula to the smooth or random term that it stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..formula import ModelFrame, Special, explain_text
from ..terms import random
from ..terms.calls import construct
from ..terms.options import TextInput
from .design_values import DesignValues
from .random_terms import BAR, RandomTerm
from .smooth_terms import KeptInputs, SmoothTerm, naming, term_class

Learned = tuple[SmoothTerm | RandomTerm, KeptInputs]
#: Frequencies are expanded to at most about this many values of a term's inputs. That takes milliseconds, and places
#: a quantile to about one part in as many.
_EXPANDED = 500_000


def learn_terms(
    specials: Sequence[Special], values: DesignValues, frame: ModelFrame, frequencies: bool, known: dict[str, Learned]
) -> tuple[list[SmoothTerm | RandomTerm], DesignValues]:
    """One formula's terms, and its values with what was worked out on the way.

    `known` has the smooths of the frame's other formulas by label, and gains these. If the frame's weights are
    `frequencies`, a term is learned from the expanded rows.
    """
    terms, inputs = [], []
    for special, given in zip(specials, values.specials):
        if special.label in known:
            term, own = known[special.label]
        else:
            own = KeptInputs(given)
            term = _learn_term(special, own, frame.weights, frequencies, frame.scope)
        if isinstance(term, SmoothTerm):
            known[special.label] = term, own
        terms.append(term)
        inputs.append(own)
    return terms, replace(values, specials=inputs) if terms else values


def _learn_term(
    special: Special, inputs: Any, weights: np.ndarray | None, frequencies: bool, scope: Mapping[str, Any]
) -> SmoothTerm | RandomTerm:
    with naming(special.label):
        if special.function == BAR:
            return RandomTerm.from_bar(special, inputs)
        kind = term_class(special.function, scope)
        assert kind is not None
        rows, row_weights = _expanded(inputs, weights) if frequencies and weights is not None else (inputs, weights)
        try:
            term, keys = construct(kind, special.label, special.options, rows, row_weights)
        except TextInput as error:
            name = next(special.inputs[key] for key, values in rows.items() if values is error.values)
            why = explain_text(name, list(error.values.categories), numbers_needed=True)
            raise ValueError(f"{why}. For groups, use random()") from None
    if isinstance(term, random):
        return RandomTerm.from_call(special, term, keys[0])
    return SmoothTerm.learn(special, term, keys, inputs, weights)


def _expanded(inputs: Mapping[Any, Any], counts: np.ndarray) -> tuple[dict[Any, Any], np.ndarray | None]:
    """The inputs with each row repeated. Where that is too many, in proportion, with weights for the remainder."""
    width = sum(np.prod(np.shape(values)[1:], dtype=int) for values in inputs.values())
    repeats = np.ceil(counts * min(_EXPANDED / width / counts.sum(), 1)).astype(int)
    rows = np.repeat(np.arange(len(counts)), repeats)
    remainder = None if (repeats == counts).all() else (counts / repeats)[rows]
    return {key: values[rows] for key, values in inputs.items()}, remainder
