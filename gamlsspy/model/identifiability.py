"""Random terms that ask more of the data than they hold."""

from __future__ import annotations

import itertools

import numpy as np

from ..design import Levels
from ..exceptions import LimitWarning
from ..families.derived.mixtures import mixture_of
from ..linalg.whitening import TOLERANCE
from ..priors import LevelPrecision, Stationary
from .random_curves import RandomCurves
from .random_terms import RandomTerm
from .structure import Trial
from .training import TrainingData


def check_structures(training: TrainingData, method: str) -> None:
    """Refuse the structured terms where the marginal likelihood, which alone can fit them, is not at hand."""
    terms = [term for predictor in training.predictors.values() for term in predictor.randoms]
    for term in (term for term in terms if term.kernel or term.tie or isinstance(term.structure, Stationary)):
        if method == "rs":
            raise ValueError(f"R's algorithm has no rule for {term.label}; use the default method.")
        if unpenalised := [other.label for other in terms if other.rule.lam == 0]:
            raise ValueError(f"{term.label} cannot be fitted beside {unpenalised[0]}; write that as a factor.")
        if term.kernel and training.observations.series:
            raise ValueError(f"{term.label} cannot be fitted beside correlation=; use one or the other.")
        if (term.kernel or term.tie) and mixture_of(training.spec.family):
            raise ValueError(f"{term.label} cannot be fitted in a mixture, whose components are kept independent.")
        if term.kernel and training.observations.sampling:
            raise ValueError(f"{term.label} cannot be fitted with sampling weights, since its rows are dependent.")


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
            precision = training.linear[parameter.name].blocks[predictor.block_of(term)].precision
            assert isinstance(precision, LevelPrecision)
            if precision.kernel and len(precision.kernel.series) == len(term.levels):
                raise ValueError(
                    f"In {parameter.name}, the term {term.label} has one time or place in each group, so the data say "
                    "nothing of its correlation. For one series or field, give all rows the same group."
                )
            # A covariance that has a pattern can be told from noise. So can any, if noise is constant and may be none.
            is_constant = not has_spread or all(
                training.linear[p.name].is_scalar for p in estimated if p.role == "scale"
            )
            is_patterned = precision.kernel or (precision.is_full and is_constant and not is_binary)
            # A curve's functions share a few variances, so that each level may have more of them than rows.
            count = len(term.levels) * (1 if isinstance(term, RandomCurves) else len(term.names))
            if count > most and not is_patterned:
                advice = "Drop a slope" if count > len(term.levels) else "Drop the term, or use a coarser grouping"
                if precision.is_full and not is_binary:
                    advice = "It gives each visit its own variance, so keep the spread constant"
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
            if (
                a.size == b.size
                and a.series is b.series is None
                and a.lies_within(b.codes)
                and (shared := _spanned(pair[0], a) & _spanned(pair[1], b))
            ):
                raise ValueError(
                    f"In {parameter.name}, the terms {pair[0].label} and {pair[1].label} give the same groups the same "
                    f"effect, {min(shared)}, so their variances cannot be told apart. Drop it from one of them."
                )


def _spanned(term: RandomTerm, levels: Levels) -> set[str]:
    """The names of a term's effects. With a free covariance, one for each visit includes an intercept."""
    if "Intercept" not in term.names and len(term.names) > 1 and term.correlated and term.structure is None:
        columns = np.asarray(levels.effects).T
        if np.abs(columns @ np.linalg.lstsq(columns, np.ones(len(columns)))[0] - 1).max() < TOLERANCE:
            return {"Intercept", *term.names}
    return set(term.names)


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
