"""From a special call in a formula to the smooth or random term that it stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..formula import ModelFrame, Special, explain_text
from ..terms import random
from ..terms.calls import construct
from ..terms.options import TextInput
from .random_terms import BAR, RandomTerm
from .smooth_terms import SmoothTerm, naming, term_class


def learn_terms(
    specials: Sequence[Special], inputs: Sequence[Any], frame: ModelFrame, known: dict[str, SmoothTerm]
) -> list[SmoothTerm | RandomTerm]:
    """One formula's terms. `known` has the smooths of the frame's other formulas by label, and gains these."""
    terms = [known.get(s.label) or _learn_term(s, own, frame.weights, frame.scope) for s, own in zip(specials, inputs)]
    known |= {term.label: term for term in terms if isinstance(term, SmoothTerm)}
    return terms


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
