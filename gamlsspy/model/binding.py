"""From a special call in a formula to the smooth or random term that it stands for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..formula import ModelFrame, Special, explain_text
from ..terms import random
from ..terms.calls import construct
from ..terms.labels import as_text
from ..terms.level_curves import has_a_curve_a_level
from ..terms.options import TextInput
from .design_values import DesignValues
from .random_curves import RandomCurves, without_repeats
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
        linked = _linked(special, specials, values)
        if special.label in known and not linked:
            term, own = known[special.label]
        else:
            own = KeptInputs(given)
            term = _learn_term(special, own, frame.weights, frequencies, frame.scope, linked)
        if isinstance(term, SmoothTerm) and not linked:
            known[special.label] = term, own
        terms.append(term)
        inputs.append(own)
    return without_repeats(terms), replace(values, specials=inputs) if terms else values


def _linked(special: Special, specials: Sequence[Special], values: DesignValues) -> list[tuple[Special, Any]]:
    """The terms that share a term's ``id``, itself included, with their inputs; none if it is alone."""
    if (label := special.options.get("id")) is None or special.function not in ("s", "te", "ti", "t2"):
        return []
    found = [pair for pair in zip(specials, values.specials) if as_text(pair[0].options.get("id")) == as_text(label)]
    return found if len(found) > 1 else []


def _pooled(linked: list[tuple[Special, Any]]) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """As in mgcv, linked terms have one basis: that of the first one's options, learned from the rows of them all."""
    forms = [
        (call.function, {key: isinstance(own, pd.Categorical) for key, own in inputs.items() if key != "by"})
        for call, inputs in linked
    ]
    if any(form != forms[0] for form in forms):
        raise ValueError("the terms that share its id must be the same kind of term, with the same kinds of input")
    pooled = {key: np.concatenate([inputs[key] for _, inputs in linked]) for key in forms[0][1]}
    return linked[0][0].options, {key: pd.Categorical(own) if forms[0][1][key] else own for key, own in pooled.items()}


def _learn_term(
    special: Special,
    inputs: Any,
    weights: np.ndarray | None,
    frequencies: bool,
    scope: Mapping[str, Any],
    linked: list[tuple[Special, Any]],
) -> SmoothTerm | RandomTerm:
    with naming(special.label):
        if special.function == BAR:
            return RandomTerm.from_bar(special, inputs)
        kind = term_class(special.function, scope)
        assert kind is not None
        options, rows, row_weights = special.options, inputs, weights
        if linked:
            options, rows = _pooled(linked)
            row_weights = None if weights is None else np.tile(weights, len(linked))
        if frequencies and row_weights is not None:
            rows, row_weights = _expanded(rows, row_weights)
        try:
            if has_a_curve_a_level(kind, special.options):
                if linked:
                    raise ValueError("a curve for each level cannot share its smoothing with another term")
                return RandomCurves.learn(special, kind, rows, row_weights)
            term, keys = construct(kind, special.label, options, rows, row_weights)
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
