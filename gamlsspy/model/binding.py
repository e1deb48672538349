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


def learn_terms(
    specials: Sequence[Special], values: DesignValues, frame: ModelFrame, known: dict[str, Learned]
) -> tuple[list[SmoothTerm | RandomTerm], DesignValues]:
    """One formula's terms, and its values with what was worked out on the way.

    `known` has the smooths of the frame's other formulas by label, and gains these.
    """
    terms, inputs = [], []
    for special, given in zip(specials, values.specials):
        if special.label in known:
            term, own = known[special.label]
        else:
            own = KeptInputs(given)
            term = _learn_term(special, own, frame.weights, frame.scope)
        if isinstance(term, SmoothTerm):
            known[special.label] = term, own
        terms.append(term)
        inputs.append(own)
    return terms, replace(values, specials=inputs) if terms else values


def _learn_term(
    special: Special, inputs: Any, weights: np.ndarray | None, scope: Mapping[str, Any]
) -> SmoothTerm | RandomTerm:
    with naming(special.label):
        if special.function == BAR:
            return RandomTerm.from_bar(special, inputs)
        kind = term_class(special.function, scope)
        assert kind is not None
        try:
            term, keys = construct(kind, special.label, special.options, inputs, weights)
        except TextInput as error:
            name = next(special.inputs[key] for key, values in inputs.items() if values is error.values)
            why = explain_text(name, list(error.values.categories), numbers_needed=True)
            raise ValueError(f"{why}. For groups, use random()") from None
    if isinstance(term, random):
        return RandomTerm.from_call(special, term, keys[0])
    return SmoothTerm.learn(special, term, keys, inputs, weights)
