"""Where the climb of the marginal likelihood begins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...design import Key, cross
from ...likelihood import Likelihood
from ...priors import ExponentialSd, LevelPrecision
from .. import tolerances as tol
from ..control import Control, Path
from ..rs import cycles, rules
from ..rs.tuner import Tuner
from .effects import EffectsProblem, keeping
from .surface import MarginalLikelihood, MarginalPoint
from .variances import VarianceParameters, VariancePrior

#: With this many effects besides the largest factor's, solving for all together costs more than the passes over rows.
_MANY_EFFECTS = 100


def random_terms(likelihood: Likelihood) -> dict[Key, LevelPrecision]:
    return {key: own for key, (own, _) in likelihood.layout.precisions.items() if isinstance(own, LevelPrecision)}


def is_integrable(likelihood: Likelihood) -> bool:
    """Effects with ``lambda=0`` have no distribution."""
    terms = random_terms(likelihood).values()
    return bool(terms) and all(precision.rule.lam != 0 for precision in terms)


def applies(likelihood: Likelihood, control: Control) -> bool:
    """Whether a fit is by the marginal likelihood.

    Terms whose formula gives their df or lambda are smoothers, as in R, unless another's variance is to be estimated.
    """
    estimated = any(precision.is_estimated for precision in random_terms(likelihood).values())
    return control.method != "rs" and estimated and is_integrable(likelihood)


def warm_up(tuner: Tuner, control: Control, coefs: np.ndarray, path: Path) -> np.ndarray:
    """The joint fit's warm-up. Large factors take turns in it, from the smallest, with the others' effects held."""
    likelihood, layout = tuner.likelihood, tuner.likelihood.layout
    if layout.dense - layout.fixed < _MANY_EFFECTS:
        return cycles.warm_up(tuner, control, coefs, path)
    coefs = coefs.copy()
    for keys in layout.factors:
        own = np.append(np.arange(layout.fixed), layout.places(keys).T)
        held, predictors = coefs.copy(), list(likelihood.predictors)
        held[own] = 0.0
        for k, whole in enumerate(likelihood.predictors):
            if whole.randoms:
                chosen = [j for j in range(len(whole.blocks)) if j not in whole.randoms or (k, j) in keys]
                predictors[k] = replace(keeping(whole, chosen), offset=likelihood.eta(k, held))
        part = Tuner(Likelihood(likelihood.family, likelihood.observations, predictors), tuner.thetas)
        if rules.warmed_parameters(part.likelihood):
            coefs[own] = cycles.warm_up(part, control, coefs[own], path)
            tuner.thetas |= part.thetas
    return coefs


def first_point(tuner: Tuner, coefs: np.ndarray, nodes: int | None = None, is_rough: bool = False) -> MarginalPoint:
    """The marginal likelihood at about these coefficients, effects and thetas of the joint one."""
    likelihood, terms = tuner.likelihood, random_terms(tuner.likelihood)
    tuner.completed(coefs)
    problem = EffectsProblem(likelihood)
    effects = coefs[problem.fixed :]
    etas = [likelihood.eta(k, coefs) for k in range(len(likelihood.predictors))]
    weights, information = problem.row_values(etas, problem.random, "scoring").curvatures, np.empty(len(effects))
    for k, parts in problem.layout.parts.items():
        for columns, where, _ in parts:
            information[where] = cross(columns, columns, weights[k, k], slice(None), same_codes=True)
    errors = {key: (information[own].mean(axis=0) + tol.FLAT**2) ** -0.5 for key, own in problem.places.items()}
    held = {key: tuner.thetas[key] for key, precision in terms.items() if not precision.is_estimated}
    variances, thetas = VarianceParameters(terms, errors, held), dict(tuner.thetas)
    fixed = coefs[: problem.fixed].copy()
    if is_rough:
        if (scale := _scale_of_residuals(problem)) is not None:  # it lacks the effects' df, up to half
            kept = information / (information + problem.layout.penalty(thetas).diagonal)
            share = max(1 - kept[problem.layout.owner == 0].sum() / likelihood.observations.total_weight, 0.5)
            fixed[likelihood.layout.columns[scale].start] -= np.log(share) / 2
        for key in variances.entries:
            thetas[key] = _refreshed(thetas[key], effects[problem.places[key]], information[problem.places[key]])
    surface = MarginalLikelihood(problem, variances, effects, nodes)
    if np.isinf((point := surface.evaluate(np.append(fixed, variances.start(thetas)))).deviance):
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    return point


def variance_priors(surface: MarginalLikelihood, sds: Mapping[int, ExponentialSd]) -> list[VariancePrior]:
    """The prior of the estimated variances, if any belongs to a parameter that has one of these `sds`."""
    own = {key: sds[key[0]] for key in surface.variances.entries if key[0] in sds}
    return [VariancePrior(surface.variances, own, surface.problem.fixed)] if own else []


def _scale_of_residuals(problem: EffectsProblem) -> int | None:
    """The parameter whose level is the log of the spread of the response about its location, if there is one."""
    return next((k for k in problem.likelihood.free if rules.is_log_scale(problem.likelihood, k)), None)


def _refreshed(theta: np.ndarray, effects: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A precision after one EM step. The warm-up chose it before the scale had settled."""
    errors = (1 / (information + theta.diagonal())).mean(axis=0)
    return np.linalg.inv(effects.T @ effects / len(effects) + np.diag(errors))
