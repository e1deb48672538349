"""Maximising the penalised likelihood over all coefficients together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..design import Thetas
from ..likelihood import Likelihood
from . import newton, rs, rules
from . import tolerances as tol
from .control import Control, Optimum, Path
from .criteria import restricted_scales
from .quadratic import Quadratic
from .smoothing import PenaltyTuner
from .start import from_the_response, project, starting_point
from .trouble import diagnose


def search(likelihood: Likelihood, control: Control, start: Mapping[int, Any], thetas: Thetas) -> Optimum:
    """Minimise the deviance plus b'Sb over the coefficients b, choosing the penalty S on the way.

    1. Start from constants, or from `start`.
    2. Run RS: to R's stopping rule if it suits the model or is asked for, and otherwise as a rough warm-up.
    3. If RS ran to the end and the certificate holds, stop, so that R's printed digits survive.
    4. Otherwise take Newton steps in all the coefficients until it holds.
    5. If the family has several maxima, or the fit ran into trouble, do the same from other starts and keep the best.
    """
    origin, coefs = starting_point(likelihood, start, likelihood.free[:1])
    best = _attempt(PenaltyTuner(likelihood, thetas), control, origin, coefs, Path(control.report))
    for other in other_starts(likelihood, origin, best, bool(start)) if control.method == "auto" else ():
        best = better(best, _attempt(PenaltyTuner(likelihood), control, origin, other, Path()), control)
    return best


def better(best: Optimum, rival: Optimum, control: Control) -> Optimum:
    """The best fit so far, or a rival from another start that beats it."""
    as_good = rival.certified and not best.certified and rival.score < best.score + control.c_crit
    if not (as_good or rival.score < best.score - control.c_crit):
        return best
    best.path.add("Newton", rival.deviance)
    return replace(rival, path=best.path)


def climb_from(tuner: PenaltyTuner, control: Control, coefs: np.ndarray) -> Optimum:
    """Step 4 of `search` alone."""
    return _finish(tuner, control, coefs, [coefs], Path(), newton_first=True)


def other_starts(likelihood: Likelihood, origin: np.ndarray, best: Optimum, was_given: bool) -> list[np.ndarray]:
    """The starts worth trying after one has led to `best`. An ordinary fit of an ordinary family has none."""
    family = likelihood.family
    starts = [origin] if was_given and (best.troubles or family.restarts) else []
    # A flexible fit that stalls among cusps is near the top already, and would do the same again.
    among_cusps = likelihood.derivatives.has_cusp and likelihood.smoothed
    lost = any(not among_cusps if t.kind == "stalled" else t.parameter == 0 for t in best.troubles)
    if 0 in likelihood.free and lost:
        starts.append(from_the_response(likelihood, origin))
    for values in family.restarts:
        etas = {
            k: family.links[name].link(np.float64(values[name]))
            for k, name in enumerate(family.parameter_names)
            if name in values and k in likelihood.free
        }
        if etas:
            starts.append(project(likelihood, origin, etas))
    if best.certified and any(t.kind == "limit" and likelihood.roles[t.parameter] != "location" for t in best.troubles):
        starts += _away_from_a_limit(likelihood, origin)
    return [coefs for coefs in starts if np.isfinite(likelihood.deviance(coefs))]


def _away_from_a_limit(likelihood: Likelihood, origin: np.ndarray) -> list[np.ndarray]:
    """Starts with one shape much lower, which is a heavier tail in most families. A higher maximum may lie there.

    Count families can have two maxima on any number of rows. Others have them by chance, in small samples.
    """
    counts = likelihood.family.kind == "discrete"
    if not counts and (likelihood.smoothed or likelihood.observations.total_weight > tol.SMALL_SAMPLE):
        return []
    shapes = [k for k in likelihood.free if likelihood.roles[k] == "shape" and (counts or likelihood.unitless[k])]
    return [project(likelihood, origin, {k: np.mean(likelihood.eta(k, origin)) - tol.OTHER_SHAPE}) for k in shapes]


def _attempt(tuner: PenaltyTuner, control: Control, origin: np.ndarray, coefs: np.ndarray, path: Path) -> Optimum:
    whole_rs = control.method == "rs" or rules.runs_rs_to_the_end(tuner.likelihood)
    reached = _run_rs(tuner, control, coefs, path) if whole_rs else warm_up(tuner, control, coefs, path, True)
    return _finish(tuner, control, origin, [reached, coefs], path, newton_first=not whole_rs)


def _finish(
    tuner: PenaltyTuner, control: Control, origin: np.ndarray, starts: list[np.ndarray], path: Path, newton_first: bool
) -> Optimum:
    """From the first of `starts` at which second derivatives do not overflow: the certificate, or Newton steps."""
    likelihood = tuner.likelihood
    points = (likelihood.evaluate(coefs, likelihood.free, "observed") for coefs in starts)
    point = next((point for point in points if math.isfinite(point.deviance)), None)
    if point is None:
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    model, settled = tuner.model(point), True
    judge = model
    if control.method == "auto" and (newton_first or rules.needs_newton(model.gain, model.uncertainty, control)):
        judge, settled = _run_newton(tuner, model, path, min(tol.TIGHT, control.c_crit))
        model = judge
        if likelihood.derivatives.has_cusp:
            model = tuner.model(likelihood.evaluate(judge.coefs, likelihood.free, "observed"))
    elif tuner.tuned:
        settled = PenaltyTuner(likelihood, tuner.thetas).retuned(model)[1] < tol.SETTLED_AS_IN_R
    certified = settled and bool(rules.is_certified(judge.gain, judge.noise, control))
    troubles = diagnose(judge, origin, certified)

    guides = tuner.guides(model)
    edf = {key: value for guide in guides for key, value in guide.edf.items()}
    random = sorted({k for k, j in tuner.tuned if j in likelihood.predictors[k].randoms})
    dispersions = restricted_scales(likelihood, edf) | {k: tuner.dispersion(model.point, edf, k) for k in random}
    scales = {
        key: tuner.level_dispersion(g, key)
        for g in guides
        for keys in g.layout.factors
        for key in keys
        if key in tuner.tuned
    }
    # A last step too small to show in the deviance still improves the coefficients' final digits.
    if rules.is_tall_glm(likelihood, control):
        is_small = model.gain < tol.UNCHECKED
    else:
        is_small = path.counts["Newton"] > 0 and model.gain < tol.TIGHT
    coefs = model.coefs + model.step if is_small and not (troubles or edf) else model.coefs
    return Optimum(
        coefs,
        model.point.deviance,
        model.covariance,
        model.conditional(),
        tuner.thetas,
        edf,
        dispersions,
        certified,
        troubles,
        path,
        prior_scales=scales,
    )


def _run_rs(tuner: PenaltyTuner, control: Control, coefs: np.ndarray, path: Path) -> np.ndarray:
    last, likelihood = np.inf, tuner.likelihood
    is_glm = rules.is_tall_glm(likelihood, control)
    cycles = rs.cycles(tuner, coefs, likelihood.free, final_fall=control.c_crit, is_glm=is_glm)
    for point, fall in islice(cycles, control.n_cyc):
        path.add("RS", point.deviance)
        if not rules.rs_goes_on(fall, last, control):
            break
        if is_glm and tuner.model(likelihood.evaluate(point.coefs, likelihood.free, "observed")).gain < tol.UNCHECKED:
            break
        last = abs(fall)
    return point.coefs


def warm_up(tuner: PenaltyTuner, control: Control, coefs: np.ndarray, path: Path, joint: bool = False) -> np.ndarray:
    """Rough RS cycles on location and scale, until they are near enough for Newton steps, `joint` ones or others.

    On many rows a cycle costs a fraction of a Newton step, so where RS converges fast it goes nearly to the top.
    """
    likelihood, total = tuner.likelihood, tuner.likelihood.observations.total_weight
    to_the_top = likelihood.is_tall and rules.suits_rs(likelihood) and not likelihood.layout.factors
    enough = (tol.FINE_CYCLE if to_the_top else tol.ROUGH_CYCLE) * total
    cycles = rs.cycles(tuner, coefs, rules.warmed_parameters(likelihood), rough=True, final_fall=enough * joint)
    for point, fall in islice(cycles, min(control.n_cyc, tol.WARM_UP_CYCLES)):
        path.add("RS", point.deviance)
        if not fall > enough:
            break
        if to_the_top:
            tuner.forget()
    return point.coefs


def _run_newton(tuner: PenaltyTuner, model: Quadratic, path: Path, tolerance: float) -> tuple[Quadratic, bool]:
    def report(deviance: float) -> None:
        path.add("Newton", deviance)

    likelihood = tuner.likelihood
    if not likelihood.derivatives.has_cusp:
        return newton.climb(tuner, model.point, report, tolerance=tolerance, is_smooth=True)
    # Steps with RS's weights stride over the cusps. Only the secant curvature can settle into one.
    model, settled = newton.climb(tuner, model.point, report, tolerance=tol.NEAR_CUSP)
    point = likelihood.evaluate(model.coefs, likelihood.free, "secant")
    if np.isinf(point.deviance):
        return model, settled
    return newton.climb(tuner.held(), point, report, "secant", tolerance)[0], settled
