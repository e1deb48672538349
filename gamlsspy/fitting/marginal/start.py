"""Where the climb of the marginal likelihood begins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...design import Key, cross
from ...likelihood import Likelihood
from ...likelihood.third import is_quadratic
from ...priors import CoefficientPrior, ExponentialSd, SkewNormal
from ...priors.structures import LEAST_START
from .. import tolerances as tol
from ..control import Control, Path
from ..rs import cycles, rules
from ..rs.tuner import Tuner
from .effects import EffectsProblem, keeping
from .surface import MarginalLikelihood, MarginalPoint
from .variances import VarianceParameters, VariancePrior

#: With this many effects besides the largest factor's, solving for all together costs more than the passes over rows.
_MANY_EFFECTS = 100
#: A spread that a term can stand in for is held at this share of the residuals' sd, and so takes a millionth of their
#: variance. The likelihood is flat in it, so a prior holds it at no cost; its sd on the log scale is this share too.
_HELD_SCALE = 1e-3


def is_integrable(likelihood: Likelihood) -> bool:
    """Effects with ``lambda=0`` have no distribution."""
    terms = likelihood.layout.randoms.values()
    return bool(terms) and all(precision.rule.lam != 0 for precision in terms)


def applies(likelihood: Likelihood, control: Control) -> bool:
    """Whether a fit is by the marginal likelihood.

    Terms whose formula gives their df or lambda are smoothers, as in R, unless another's variance is to be estimated.
    """
    estimated = any(precision.is_estimated for precision in likelihood.layout.randoms.values())
    return control.method != "rs" and estimated and is_integrable(likelihood)


def _late(likelihood: Likelihood) -> list[Key]:
    """The terms that the warm-up leaves out, since the joint likelihood may have no maximum with them.

    They can fit every row; or they are in a scale or shape, which runs away where mu's effects fit a level's rows.
    """
    terms = likelihood.layout.randoms
    return [key for key, own in terms.items() if own.is_by_row or (key[0] > 0 and any(k == 0 for k, _ in terms))]


def warm_up(tuner: Tuner, control: Control, coefs: np.ndarray, path: Path) -> np.ndarray:
    """The joint fit's warm-up, without the `_late` terms. Large factors take turns, the rest held."""
    likelihood, layout, late = tuner.likelihood, tuner.likelihood.layout, _late(tuner.likelihood)
    turns = [kept for keys in layout.factors if (kept := [key for key in keys if key not in late])]
    if layout.dense - layout.fixed < _MANY_EFFECTS or not turns:
        if turns == layout.factors:
            return cycles.warm_up(tuner, control, coefs, path)
        turns = [[key for keys in turns for key in keys]]
    coefs = coefs.copy()
    for key in late:  # held, they could leave no spread
        coefs[layout.blocks[key][1]] = 0.0
    everything = np.arange(layout.size)
    for keys in turns:
        own = np.concatenate([everything[: layout.fixed], *(everything[layout.blocks[key][1]] for key in keys)])
        held, predictors = coefs.copy(), list(likelihood.predictors)
        held[own] = 0.0
        for k, whole in enumerate(likelihood.predictors):
            if whole.randoms:
                chosen = [j for j in range(len(whole.blocks)) if j not in whole.randoms or (k, j) in keys]
                predictors[k] = replace(keeping(whole, chosen), offset=likelihood.eta(k, held))
        part = Tuner(Likelihood(likelihood.family, likelihood.observations, predictors), tuner.thetas)
        for key in keys:
            own[part.likelihood.layout.blocks[key][1]] = everything[layout.blocks[key][1]]
        if rules.warmed_parameters(part.likelihood):
            coefs[own] = cycles.warm_up(part, control, coefs[own], path)
            tuner.thetas |= part.thetas
    return coefs


def first_point(tuner: Tuner, coefs: np.ndarray, nodes: int | None = None, is_rough: bool = False) -> MarginalPoint:
    """The marginal likelihood at about these coefficients, effects and thetas of the joint one."""
    likelihood, problem = tuner.likelihood, EffectsProblem(tuner.likelihood)
    layout, coefs = problem.layout, coefs.copy()
    fixed, effects = coefs[: problem.fixed], coefs[problem.fixed :]
    late = _late(likelihood)
    if held_scale := _held_scale(problem, coefs):
        fixed[held_scale[0]] = held_scale[1]
    scores, information = _by_effect(problem, coefs)
    for key in (key for key in late if key not in tuner.thetas):
        where = layout.precisions[key][1]
        variance = _moment_variance(scores[where], information[where], likelihood.unitless[key[0]])
        tuner.thetas[key] = layout.randoms[key].constant(1 / variance)
    thetas = dict(tuner.completed(coefs))
    if is_rough:
        by_row = any(own.is_by_row for own in layout.randoms.values())
        if (scale := _scale_of_residuals(problem)) is not None and not by_row:  # it lacks the effects' df, up to half
            kept = information / (information + layout.penalty(thetas).diagonal)
            share = max(1 - kept[layout.owner == 0].sum() / likelihood.observations.total_weight, 0.5)
            fixed[likelihood.layout.columns[scale].start] -= np.log(share) / 2
        for key in (key for key, own in layout.randoms.items() if own.is_estimated and key not in late):
            thetas[key] = _refreshed(thetas[key], effects[layout.places([key])], information[layout.places([key])])
    thetas = problem.joined(thetas)
    errors = {key: (information[own].mean(axis=0) + tol.FLAT**2) ** -0.5 for key, own in problem.places.items()}
    for key in (key for key in errors if layout.randoms[key].is_full):  # beside a tiny sigma, they would be tiny too
        errors[key] = np.maximum(errors[key], np.sqrt(np.linalg.inv(thetas[key]).diagonal()) / 2)
    held = {key: tuner.thetas[key] for key, precision in layout.randoms.items() if not precision.is_estimated}
    variances = VarianceParameters(problem.priors, errors, held)
    variances.held_scale = held_scale
    surface = MarginalLikelihood(problem, variances, effects, nodes)
    if np.isinf((point := surface.evaluate(np.append(fixed, variances.start(thetas)))).deviance):
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    return point


def _by_effect(problem: EffectsProblem, coefs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The score and the expected information of each effect."""
    etas = [problem.likelihood.eta(k, coefs) for k in range(len(problem.likelihood.predictors))]
    values, information = problem.row_values(etas, problem.random, "scoring"), np.empty(problem.layout.size)
    for k, parts in problem.layout.parts.items():
        for columns, where, _ in parts:
            information[where] = cross(columns, columns, values.curvatures[k, k], slice(None), same_codes=True)
    return problem.gather(values.scores), information


def _moment_variance(scores: np.ndarray, information: np.ndarray, is_unitless: bool) -> float:
    """With effects of variance v left out, a score has the variance I + v I^2. On a log scale, v is exp(v) - 1."""
    excess = max(scores @ scores - information.sum(), LEAST_START**2 * information.sum())
    variance = excess / (information @ information + tol.FLAT**2) + tol.FLAT**2
    return float(np.log1p(variance) if is_unitless else variance)


def _absorbs_scale(likelihood: Likelihood) -> bool:
    """Whether a full set of effects can take over a normal response's constant sigma, with no change in the model."""
    scale = next((k for k in likelihood.free if rules.is_log_scale(likelihood, k)), None)
    observations = likelihood.observations
    is_plain = np.allclose(observations.row_weights, 1) and not (observations.row_data or observations.series)
    if scale is None or not (is_plain and likelihood.scalar[scale] and is_quadratic(likelihood.derivatives, (0,))):
        return False
    terms = [(own, likelihood.predictors[0].randoms[j]) for (k, j), own in likelihood.layout.randoms.items() if k == 0]
    return any(
        own.is_full
        and own.structure.can_add_noise(bool((np.not_equal(np.asarray(levels.effects), 0).sum(axis=0) == 1).all()))
        for own, levels in terms
    )


def _held_scale(problem: EffectsProblem, coefs: np.ndarray) -> tuple[int, float] | None:
    """See `VarianceParameters.held_scale`."""
    if not _absorbs_scale(problem.likelihood) or (scale := _scale_of_residuals(problem)) is None:
        return None
    values = problem.row_values(problem.fixed_etas(coefs), (0,), "scoring")
    spread = np.sqrt(np.mean((values.scores[0] / values.curvatures[0, 0]) ** 2))
    return problem.likelihood.layout.columns[scale].start, float(np.log(_HELD_SCALE * spread))


def variance_priors(surface: MarginalLikelihood, sds: Mapping[int, ExponentialSd]) -> list[CoefficientPrior]:
    """The priors of the estimated variances that belong to a parameter with one of these `sds`, and of a held scale."""
    problem, variances = surface.problem, surface.variances
    found: list[CoefficientPrior] = []
    for k, prior in sds.items():
        own = {}
        for key in variances.entries:
            averages = variances.structures[key].averages
            if (is_own := averages @ (problem.layout.owner[problem.places[key][0]] == k) > 0).any():
                own[key] = averages[is_own], prior
        found += [VariancePrior(variances, own, problem.fixed)] if own else []
    if variances.held_scale:
        place, value = variances.held_scale
        found.append(SkewNormal(np.eye(place + 1)[-1:] / _HELD_SCALE, np.array([value / _HELD_SCALE]), np.zeros(1)))
    return found


def _scale_of_residuals(problem: EffectsProblem) -> int | None:
    """The parameter whose level is the log of the spread of the response about its location, if there is one."""
    return next((k for k in problem.likelihood.free if rules.is_log_scale(problem.likelihood, k)), None)


def _refreshed(theta: np.ndarray, effects: np.ndarray, information: np.ndarray) -> np.ndarray:
    """A precision after one EM step. The warm-up chose it before the scale had settled."""
    errors = (1 / (information + theta.diagonal())).mean(axis=0)
    return np.linalg.inv(effects.T @ effects / len(effects) + np.diag(errors))
