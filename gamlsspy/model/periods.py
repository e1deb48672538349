"""R's periods for cyclic terms. Terms are learned before a fit's method is known, and only R's method wants these."""

from __future__ import annotations

import copy
from dataclasses import replace

from ..terms import TERMS
from .binding import learn_terms
from .predictor import Predictor
from .training import TrainingData


def without_calendars(training: TrainingData) -> TrainingData:
    """The same data, with the range of x as the period of each cyclic term that took a calendar's."""
    for name, predictor in training.predictors.items():
        built_in = [smooth for smooth in predictor.smooths if type(smooth.term) in TERMS.values()]
        if labels := {smooth.label for smooth in built_in if smooth.term.details().get("calendar")}:
            specials = [
                replace(special, options=special.options | {"calendar": False}) if special.label in labels else special
                for special in predictor.design.specials
            ]
            values = training.values(predictor)
            terms, values = learn_terms(specials, values, training.frame, training.choice.expands, {})
            relearned, linear = Predictor.assemble(predictor.design, terms, values, training.frame.weights)
            training = copy.copy(training)
            training.linear = training.linear | {name: linear}
            training.predictors = training.predictors | {name: relearned}
    return training
