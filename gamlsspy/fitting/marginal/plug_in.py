"""The marginal likelihood at estimates that are already known."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...design import Thetas
from ...likelihood import Likelihood
from ..control import MarginalOptimum, Optimum
from .effects import EffectsProblem
from .integral import Integral
from .level_weights import within_levels
from .peak import Peak
from .propagation import Propagation, SitePeak, propagation_for
from .quadrature import rule_of
from .start import is_integrable


def laplace_at(likelihood: Likelihood, optimum: Optimum) -> Optimum:
    """A joint fit, with the marginal deviance at its estimates by Laplace's approximation if it has random terms."""
    if not is_integrable(likelihood):
        return optimum
    problem, fixed = EffectsProblem(likelihood), likelihood.layout.fixed
    thetas = {key: optimum.thetas[key] / optimum.prior_scales.get(key, 1.0) for key in problem.layout.precisions}
    peak = _peak(problem, optimum.coefs, thetas)
    deviance = np.nan if peak is None else -2 * Integral(peak, None).loglik
    return replace(optimum, marginal=MarginalOptimum(deviance, "", np.zeros((0, fixed, fixed))))


@np.errstate(all="ignore")
def row_scores(likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas, nodes: int) -> np.ndarray:
    """Each row's part in the marginal likelihood's slope in each free predictor, without the row's weight."""
    observations, unit = likelihood.observations, likelihood.observations.weight_unit
    likelihood = Likelihood(
        likelihood.family, observations.weighted(observations.row_weights / unit), likelihood.predictors
    )
    problem, thetas = EffectsProblem(within_levels(likelihood)), {key: theta / unit for key, theta in thetas.items()}
    peak = _peak(problem, coefs, thetas, propagation := propagation_for(problem, nodes))
    assert peak is not None
    scores = Integral(peak, None if propagation else rule_of(problem, nodes)).row_scores
    return np.array(list(scores.values())) / likelihood.observations.row_weights


@np.errstate(all="ignore")
def row_sites(
    likelihood: Likelihood, coefs: np.ndarray, thetas: Thetas, nodes: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """After expectation propagation, each site's slopes at these coefficients, (parameters, rows), and its weights."""
    problem = EffectsProblem(likelihood)
    propagation = propagation_for(problem, nodes)
    if not (propagation and isinstance(peak := _peak(problem, coefs, thetas, propagation), SitePeak)):
        return None
    return np.array([peak.values.scores[k] for k in problem.random]), peak.sites.weights


def _peak(
    problem: EffectsProblem, coefs: np.ndarray, thetas: Thetas, propagation: Propagation | None = None
) -> Peak | None:
    """At the fixed coefficients among these, which are those of the joint likelihood."""
    penalty = problem.layout.penalty(thetas)
    if propagation:
        return propagation.peak(problem.fixed_etas(coefs), problem.joined(thetas), penalty, coefs[problem.fixed :])
    mode = problem.mode(problem.fixed_etas(coefs), penalty, coefs[problem.fixed :])
    return Peak(problem, mode, problem.joined(thetas), penalty) if mode else None
