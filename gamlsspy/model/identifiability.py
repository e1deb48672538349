"""Random terms that ask more of the data than they hold."""

from __future__ import annotations

import itertools

import numpy as np

from ..exceptions import LimitWarning
from .random_curves import RandomCurves
from .random_terms import RandomTerm
from .structure import Trial
from .training import TrainingData


def check_identifiable(training: TrainingData) -> None:
    """Refuse a random term whose variance could not be told from the response's own spread, or from another term's."""
    if not any(predictor.randoms for predictor in training.predictors.values()):
        return
    family, observations = training.spec.family, training.observations
    trials, estimated = observations.row_data.get("bd"), [p for p in family.parameters if p.name in training.predictors]
    has_spread = family.kind != "discrete" and any(
        p.role == "scale" and training.linear[p.name].fixed for p in estimated
    )
    is_binary = bool(family.categories) or (trials is not None and trials.max() <= 1)
    for parameter in estimated:
        predictor = training.predictors[parameter.name]
        terms = [term for term in predictor.randoms if term.precision.is_estimated]
        for term in terms:
            # One effect a row is a fair model of overdispersed counts, or of a spread that varies.
            most = observations.nobs - (is_binary or (has_spread and parameter.role == "location"))
            # A curve's functions share a few variances, so that each level may have more of them than rows.
            if (count := len(term.levels) * (1 if isinstance(term, RandomCurves) else len(term.names))) > most:
                advice = "Drop a slope" if count > len(term.levels) else "Drop the term, or use a coarser grouping"
                raise ValueError(
                    f"In {parameter.name}, the term {term.label} has {count:,} effects for {observations.nobs:,} "
                    f"observations, so their variance cannot be told from the response's own. {advice}."
                )
            if has_spread and parameter.role == "location" and _is_constant_within(training, parameter.name, term):
                raise ValueError(
                    f"{training.response.label} is the same on all rows of each level of {term.group}, so the term "
                    f"{term.label} would fit it exactly. Keep one row a level, and drop the term."
                )
        for pair in itertools.combinations(terms, 2):
            a, b = (training.linear[parameter.name].randoms[predictor.block_of(term)] for term in pair)
            if a.size == b.size and a.lies_within(b.codes) and (shared := set(pair[0].names) & set(pair[1].names)):
                raise ValueError(
                    f"In {parameter.name}, the terms {pair[0].label} and {pair[1].label} give the same groups the same "
                    f"effect, {min(shared)}, so their variances cannot be told apart. Drop it from one of them."
                )


def _is_constant_within(training: TrainingData, name: str, term: RandomTerm) -> bool:
    levels = training.linear[name].randoms[training.predictors[name].block_of(term)]
    y, examples = training.observations.y, np.empty(levels.size)
    examples[levels.codes] = y
    return "Intercept" in term.names and bool((examples[levels.codes] == y).all())


def undetermined(trial: Trial) -> list[LimitWarning]:
    """A warning for each random term that the fixed terms can stand in for."""
    if (found := trial.optimum.marginal) is None:
        return []
    names = trial.likelihood.family.parameter_names
    return [
        LimitWarning(
            f"In {names[key[0]]}, the data do not determine the variance of {trial.random_term(key).label}: the "
            "ordinary terms can already give each level its own effect. Drop either it or them."
        )
        for key in found.undetermined
    ]
