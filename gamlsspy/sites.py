"""Carrying a fitted chart to new sites."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from . import fitting
from .cases import Cases
from .fitting import Control, Fit, Group, Likelihood, LinearPredictor, Penalty, Smoothing
from .predictors.estimates import Effects
from .sample import likelihood_of
from .terms.groups import levels_of, positions

if TYPE_CHECKING:
    from .results import GAMLSSResults


def adapt(results: GAMLSSResults, controls: Any) -> GAMLSSResults:
    """A copy of the fit that also knows the random-effect levels that are new in `controls`.

    Their effects, in every parameter, are estimated from those rows and shrunk as the training levels' were.
    All else stays frozen, so the training rows are not needed. Then score the site's subjects with `zscores`.
    """
    estimates, family = results._estimates, results.family
    if not any(predictor.randoms for predictor in estimates.predictors.values()):
        raise ValueError("The model has no random() term, so there is nothing to adapt to a new site.")
    cases = Cases(results, controls)
    complete = ~np.isnan(
        cases.outcome.y + sum(cases.etas(estimates.predictors).values()) + (cases.bd if family.binomial else 0)
    )
    if not complete.any():
        raise ValueError("No control row has the response and every covariate.")
    cases = Cases(results, cases.data[complete])
    cases.outcome.check_support(family, results.model.endog_names, cases.index)
    weights = cases.scoring_weights()

    linear, new, mixed = {}, {}, []
    for name, rows in cases.rows(estimates.predictors).items():
        linear[name] = part = LinearPredictor(np.empty((0, len(cases.index))), offset=estimates.eta(name, rows))
        for smooth, inputs in zip(estimates.predictors[name].smooths, rows.specials):
            if not smooth.is_random:
                continue
            values = inputs[smooth.keys[0]]
            known = {str(level) for level in (*smooth.levels, *estimates.effects[name][smooth.label].added_levels)}
            if levels := [level for level in levels_of(values) if str(level) not in known]:
                codes = positions(values, levels)
                if (codes < 0).any():
                    mixed.append(codes < 0)
                new[name, len(part.groups)] = smooth.label, levels
                lam = results.get_smooth(smooth.label, name).sd ** -2
                part.penalties.append(Penalty(Smoothing(lam), group=len(part.groups)))
                part.groups.append(Group(codes, len(levels)))
    if not new:
        raise ValueError("Every level in the control rows is already in the model, so there is no new site.")
    if mixed:  # rows at known levels say nothing about the new ones
        at_known = np.logical_and.reduce(mixed)
        if not at_known.any():
            raise ValueError("The control rows mix new and known levels in several random terms; adapt one at a time.")
        return adapt(results, cases.data[~at_known])

    likelihood = likelihood_of(results.model._spec, cases.outcome, linear, weights)
    fit = fitting.refine(likelihood, Control(), np.zeros(likelihood.layout.size))
    if not fit.certified:
        raise ValueError("The new site's effects did not converge; check the control rows' units and values.")
    coupling = _coupling(likelihood, fit, cases)
    effects = {name: dict(terms) for name, terms in estimates.effects.items()}
    for (name, j), (label, levels) in new.items():
        old, where = effects[name][label], likelihood.layout.groups[family.parameter_names.index(name), j]
        effects[name][label] = Effects(
            old.start,
            [*old.added_levels, *levels],
            np.append(old.added, fit.coefs[where]),
            np.append(old.added_variance, fit.covariance.diagonal[where]),
            np.array([*old.added_coupling, *coupling[where]]),
        )
    adapted = copy.copy(results)
    adapted._estimates = replace(estimates, effects=effects)
    return adapted


@np.errstate(all="ignore")
def _coupling(likelihood: Likelihood, fit: Fit, cases: Cases) -> np.ndarray:
    """How far each new effect makes up for an error in each frozen coefficient: with many controls, fully."""
    rows, layout = cases.rows(cases.estimates.predictors), likelihood.layout
    loadings = cases.estimates.loadings(rows)[0]
    cross = np.zeros((layout.size, loadings.shape[2]))
    for (k, j), where in layout.groups.items():
        weight = likelihood.by_row(fit.coefs, (k,), "scoring")[2] * (
            1 if likelihood.weights is None else likelihood.weights
        )
        own = loadings[:, list(rows).index(cases.family.parameter_names[k])]
        np.add.at(cross[where], likelihood.predictors[k].groups[j].codes, weight[:, None] * own)
    factor = likelihood.evaluate(fit.coefs, likelihood.free, "scoring").hessian.factor(layout.ridge(fit.lambdas))
    assert factor is not None
    return factor.solve(cross)
