"""From training data to a fitted model, and back to the fitter's arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..design import Key, Layout, Thetas
from ..fitting import Control, marginal
from ..likelihood import Likelihood
from .correlation import correlation_fit
from .effects import GroupEffects
from .enlarging import with_enough_functions
from .facts import DataFacts, FitFacts, MarginalFacts, PenaltyFit
from .fitted import FittedModel
from .groups import dependence_thetas, groups_of
from .identifiability import check_identifiable, check_structures, undetermined
from .messages import judge
from .random_terms import RandomTerm
from .response import count_atoms
from .structure import Trial, best_structure
from .training import TrainingData
from .widening import widening

#: Degrees of freedom that are left after a subtraction are rounded to this many decimals, so that whole ones stay so.
_DF_DIGITS = 9


def estimate(training: TrainingData, control: Control, start: Mapping[int, Any] | None = None) -> FittedModel:
    """Fit a model, with the covariance from the information. Its warnings are recorded, and not raised.

    `start` maps the positions of parameters to values of their predictors.
    """
    check_structures(training, control.method)
    if control.method != "rs":
        check_identifiable(training)
    trial = best_structure(training, control, start)
    if control.method != "rs":
        trial = with_enough_functions(training, control, trial)
    return fitted_from(training, trial, control)


def fitted_from(training: TrainingData, trial: Trial, control: Control) -> FittedModel:
    """Put names on what the fitter found."""
    likelihood, optimum, names = trial.likelihood, trial.optimum, training.spec.family.parameter_names
    layout, fixed = likelihood.layout, slice(0, likelihood.layout.fixed)
    factors = [float(optimum.dispersions.get(k, 1.0)) for k in range(len(names))]
    covariance = (
        optimum.covariance.rescaled(np.sqrt(factors)[layout.owner]) if optimum.dispersions else optimum.covariance
    )
    given_smoothing = covariance.block(fixed, fixed).copy()
    added, smoothing_df = widening(layout, optimum, given_smoothing, factors)
    converged, warnings = judge(training, trial, control.method)
    correlation = correlation_fit(likelihood.observations.series, optimum.correlation)
    df_terms = sum(p.unpenalised_df for p in trial.predictors.values()) + sum(optimum.edf.values())
    facts = FitFacts(
        control=replace(control, report=None) if control.report else control,
        global_deviance=optimum.deviance,
        df_fit=df_terms + (correlation.count if correlation else 0),
        converged=converged,
        warnings=tuple((type(warning).__name__, str(warning)) for warning in [*warnings, *undetermined(trial)]),
        n_cycles=optimum.path.counts["RS"],
        n_newton=optimum.path.counts["Newton"],
        deviance_path=tuple(optimum.path.deviances),
        penalties={
            name: {
                label: PenaltyFit(optimum.thetas[names.index(name), j], optimum.edf[names.index(name), j])
                for j, label in predictor.penalised_blocks.items()
            }
            for name, predictor in trial.predictors.items()
        },
        dispersions={name: factors[names.index(name)] for name in trial.predictors},
        smoothing_df=smoothing_df,
    )
    return FittedModel(
        spec=training.spec,
        response=training.response,
        scope=training.frame.scope,
        predictors=trial.predictors,
        coefs=optimum.coefs[fixed].copy(),
        covariance=given_smoothing if added is None else given_smoothing + added,
        widening=added,
        groups=groups_of(trial, covariance, factors),
        data_facts=data_facts(training),
        facts=facts,
        marginal=_marginal_facts(trial, facts),
        correlation=correlation,
        rows=training,
        row_etas={names[k]: eta for k, eta in trial.etas().items()},
    )


def _marginal_facts(trial: Trial, facts: FitFacts) -> MarginalFacts | None:
    if (found := trial.optimum.marginal) is None:
        return None
    terms = [(name, term) for name, predictor in trial.predictors.items() for term in predictor.randoms]
    df = facts.df_fit + sum(term.variance_count - facts.penalties[name][term.label].edf for name, term in terms)
    layout = trial.likelihood.layout
    df += sum(
        layout.randoms[a].effects * layout.randoms[b].effects for tie in layout.ties for a, b in combinations(tie, 2)
    )
    df -= found.holds_scale
    is_by_row = bool(found.method) and any(own.is_by_row for own in layout.randoms.values())
    return MarginalFacts(
        found.deviance,
        round(df, _DF_DIGITS),
        found.method,
        found.covariance_slopes,
        found.nodes,
        is_by_row,
        found.towards_reml,
    )


def data_facts(training: TrainingData) -> DataFacts:
    observations, rows = training.observations, training.choice
    if rows.subset is not None or not isinstance(rows.weights, str | None):  # their values are data
        weights = rows.weights if isinstance(rows.weights, str | None) else True
        rows = replace(rows, weights=weights, subset=None if rows.subset is None else True)
    return DataFacts(
        nobs=observations.nobs,
        n_dropped=int(training.frame.n_dropped),
        n_atoms=count_atoms(observations, training.spec.family),
        has_denominators=training.spec.family.binomial and np.asarray(training.frame.y).ndim == 2,
        rows=rows,
        sampling=observations.sampling,
    )


def working_problem(fitted: FittedModel) -> tuple[Likelihood, np.ndarray, Thetas]:
    """A fit's likelihood on its training rows, with its coefficients and thetas as the fitter lays them out."""
    likelihood, names = fitted.training.likelihood(fitted.predictors), fitted.family.parameter_names
    coefs = np.empty(likelihood.layout.size)
    coefs[: len(fitted.coefs)] = fitted.coefs
    for key, (_, group, own) in (blocks := random_blocks(fitted)).items():
        places = likelihood.layout.places([key])
        coefs[places] = group.values[: len(places), own]
    thetas = {
        (names.index(name), j): fitted.facts.penalties[name][label].theta
        for name, predictor in fitted.predictors.items()
        for j, label in predictor.penalised_blocks.items()
    }
    return likelihood, coefs, thetas | dependence_thetas(likelihood.layout, blocks, likelihood.observations.weight_unit)


def scores_by_row(fitted: FittedModel, likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas) -> np.ndarray:
    """Each row's unweighted score in each free predictor of the `working_problem`, in the fitted likelihood."""
    if fitted.plugs_in_effects or fitted.marginal is None:
        return likelihood.by_row(coefs, likelihood.free)[1:]
    return marginal.row_scores(likelihood, coefs, thetas, fitted.marginal.nodes)


def with_coefficients(fitted: FittedModel, layout: Layout, coefs: np.ndarray, rng: np.random.Generator) -> FittedModel:
    """The inverse of `working_problem`: the fit with other coefficients and effects, and all else as it was.

    Levels that were added after the fit are not among `coefs`. They get draws that go with those coefficients.
    """
    values = {id(group): group.draw(coefs[: layout.fixed] - fitted.coefs, rng) for group in fitted.groups}
    for key, (_, group, own) in random_blocks(fitted).items():
        places = layout.places([key])
        values[id(group)][: len(places), own] = coefs[places]
    groups = tuple(replace(group, values=values[id(group)]) for group in fitted.groups)
    return replace(fitted, coefs=coefs[: layout.fixed], groups=groups, row_etas=None)


def random_blocks(fitted: FittedModel) -> dict[Key, tuple[RandomTerm, GroupEffects, slice]]:
    """Each random term, its group and its effects there, by the fitter's key for its block."""
    names = fitted.family.parameter_names
    return {
        (names.index(name), predictor.block_of(term)): (term, group, own)
        for name, predictor in fitted.predictors.items()
        for _, term, group, own in fitted.random_terms(name)
    }
