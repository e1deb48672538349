"""The whole fit: RS, the certificate, Newton steps and restarts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from . import newton, rs
from .arrow import Covariance
from .likelihood import Likelihood
from .quadratic import Quadratic, guides, retuned
from .smoothing import Key, Smoother
from .start import from_the_response, project, starting_point
from .trouble import Trouble, diagnose, may_be_flat

#: RS is crawling when a cycle gains more than this share of what the one before gained.
CRAWL = 0.3
#: A warm-up's tolerance on the deviance, for each observation, and its most cycles.
ROUGH, WARM_UP_CYCLES = 0.05, 8


@dataclass(frozen=True)
class Control:
    method: str = "auto"
    n_cyc: int = 200
    c_crit: float = 0.001
    report: Callable[[str, int, float], None] | None = None


@dataclass
class Path:
    """The deviance after each RS cycle and each Newton step."""

    report: Callable[[str, int, float], None] | None = None
    deviances: list[float] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: {"RS": 0, "Newton": 0})

    def add(self, stage: str, deviance: float) -> None:
        self.deviances.append(deviance)
        self.counts[stage] += 1
        if self.report:
            self.report(stage, self.counts[stage], deviance)


@dataclass
class Fit:
    coefs: np.ndarray
    deviance: float
    covariance: Covariance
    lambdas: dict[Key, float]
    edf: dict[Key, float]
    dispersions: dict[int, float]  # of the parameters with an estimated random term; see `Smoother.dispersion`
    certified: bool
    troubles: list[Trouble]
    path: Path

    @property
    def score(self) -> float:
        """For ranking fits of one model; an unbounded likelihood ranks last."""
        unbounded = any(trouble.kind == "unbounded" for trouble in self.troubles)
        return np.inf if unbounded else self.deviance + 2 * sum(self.edf.values())


def runs_rs_to_the_end(likelihood: Likelihood) -> bool:
    """RS is quick, and stops where R does, given true information for at most two parameters and no penalty."""
    stated = likelihood.derivation.stated
    return len(stated) <= 2 and all(stated[k] for k in likelihood.free) and not likelihood.layout.penalties


def fit(
    likelihood: Likelihood,
    control: Control,
    start: Mapping[int, Any] | None = None,
    lambdas: dict[Key, float] | None = None,
) -> Fit:
    """Maximise the penalised likelihood. `start` maps parameters to predictors, scalar or one a row."""

    def search(likelihood: Likelihood, control: Control, lambdas: dict[Key, float]) -> Fit:
        origin, coefs = starting_point(likelihood, start or {})
        best = _attempt(likelihood, control, Smoother(likelihood, lambdas), origin, coefs, Path(control.report))
        for other in _other_starts(likelihood, origin, best, bool(start)) if control.method == "auto" else ():
            rival = _attempt(likelihood, control, Smoother(likelihood), origin, other, Path())
            as_good = rival.certified and not best.certified and rival.score < best.score + control.c_crit
            if as_good or rival.score < best.score - control.c_crit:
                best = replace(rival, path=best.path)
                best.path.add("Newton", best.deviance)
        return best

    return _with_unit_weights(search, likelihood, control, lambdas or {})


def refine(likelihood: Likelihood, control: Control, coefs: np.ndarray, lambdas: dict[Key, float] | None = None) -> Fit:
    """Newton steps alone, from coefficients known to be near the maximum."""

    def climb(likelihood: Likelihood, control: Control, lambdas: dict[Key, float]) -> Fit:
        return _finish(likelihood, control, Smoother(likelihood, lambdas), coefs, [coefs], Path(), newton_first=True)

    return _with_unit_weights(climb, likelihood, control, lambdas or {})


@np.errstate(all="ignore")
def _with_unit_weights(
    run: Callable[[Likelihood, Control, dict[Key, float]], Fit],
    likelihood: Likelihood,
    control: Control,
    lambdas: dict[Key, float],
) -> Fit:
    """Weights that are not frequencies have arbitrary units, so fit with them scaled to average 1, and scale back.

    Otherwise tolerances and smoothing would depend on whether they sum to 1 or to a population.
    """
    unit = likelihood.weight_unit
    if unit == 1:
        return run(likelihood, control, lambdas)
    assert likelihood.weights is not None
    predictors = [
        replace(p, penalties=[penalty.scaled(1 / unit) for penalty in p.penalties]) for p in likelihood.predictors
    ]
    scaled = Likelihood(likelihood.family, likelihood.y, predictors, likelihood.weights / unit, likelihood.bd)

    def report(stage: str, count: int, deviance: float) -> None:
        if control.report:
            control.report(stage, count, unit * deviance)

    settings = replace(control, c_crit=control.c_crit / max(unit, 1), report=report)
    found = run(scaled, settings, {key: value / unit for key, value in lambdas.items()})
    return replace(
        found,
        deviance=unit * found.deviance,
        covariance=found.covariance.rescaled(np.full(len(found.coefs), unit**-0.5)),
        lambdas={key: unit * value for key, value in found.lambdas.items()},
        dispersions={k: unit * value for k, value in found.dispersions.items()},
        path=replace(found.path, deviances=[unit * deviance for deviance in found.path.deviances]),
    )


def _other_starts(likelihood: Likelihood, origin: np.ndarray, best: Fit, was_given: bool) -> list[np.ndarray]:
    family = likelihood.family
    starts = [origin] if was_given and (best.troubles or family.restarts) else []
    if 0 in likelihood.free and any(t.parameter == 0 or t.kind == "stalled" for t in best.troubles):
        starts.append(from_the_response(likelihood, origin))
    for values in family.restarts:
        etas = {
            k: family.links[name].link(np.float64(values[name]))
            for k, name in enumerate(family.parameter_names)
            if name in values and k in likelihood.free
        }
        if etas:
            starts.append(project(likelihood, origin, etas))
    return [coefs for coefs in starts if np.isfinite(likelihood.deviance(coefs))]


def _attempt(
    likelihood: Likelihood, control: Control, smoother: Smoother, origin: np.ndarray, coefs: np.ndarray, path: Path
) -> Fit:
    whole_rs = control.method == "rs" or runs_rs_to_the_end(likelihood)
    reached = (_run_rs if whole_rs else _warm_up)(likelihood, control, smoother, coefs, path)
    return _finish(likelihood, control, smoother, origin, [reached, coefs], path, newton_first=not whole_rs)


def _finish(
    likelihood: Likelihood,
    control: Control,
    smoother: Smoother,
    origin: np.ndarray,
    starts: list[np.ndarray],
    path: Path,
    newton_first: bool,
) -> Fit:
    """From the first of `starts` at which second derivatives do not overflow: the certificate, or Newton steps."""
    points = (likelihood.evaluate(coefs, likelihood.free, "observed") for coefs in starts)
    point = next((point for point in points if np.isfinite(point.deviance)), None)
    if point is None:
        raise ValueError(f"The likelihood of {likelihood.family.name} overflows on this response; check its units.")
    model, settled = Quadratic(likelihood, point, smoother), True
    judge = model
    if control.method == "auto" and (newton_first or model.gain >= control.c_crit or may_be_flat(model)):
        judge, settled = _run_newton(likelihood, smoother, model, path, min(newton.TIGHT, control.c_crit))
        model = judge
        if likelihood.derivation.has_cusp:
            model = Quadratic(likelihood, likelihood.evaluate(judge.coefs, likelihood.free, "observed"), smoother)
    elif smoother.tuned:
        settled = retuned(model, Smoother(likelihood, smoother.lambdas))[1] < 0.5
    certified = settled and judge.gain < max(control.c_crit, judge.noise)
    return _conclude(model, smoother, certified, diagnose(judge, origin, certified), path)


def _run_rs(likelihood: Likelihood, control: Control, smoother: Smoother, coefs: np.ndarray, path: Path) -> np.ndarray:
    last = np.inf
    for point, fall in islice(rs.cycles(likelihood, smoother, coefs, likelihood.free), control.n_cyc):
        path.add("RS", point.deviance)
        if not abs(fall) >= control.c_crit or (control.method == "auto" and abs(fall) > CRAWL * last):
            break
        last = abs(fall)
    return point.coefs


def _warm_up(likelihood: Likelihood, control: Control, smoother: Smoother, coefs: np.ndarray, path: Path) -> np.ndarray:
    """Rough RS cycles on location and scale, until they are near enough for Newton steps."""
    visit = tuple(k for k in likelihood.free if k < 2) or likelihood.free[:1]
    rough = ROUGH * likelihood.total_weight
    cycles = rs.cycles(likelihood, smoother, coefs, visit, rough, True)
    for point, fall in islice(cycles, min(control.n_cyc, WARM_UP_CYCLES)):
        path.add("RS", point.deviance)
        if not fall > 10 * rough:
            break
    return point.coefs


def _run_newton(
    likelihood: Likelihood, smoother: Smoother, model: Quadratic, path: Path, tolerance: float
) -> tuple[Quadratic, bool]:
    def report(deviance: float) -> None:
        path.add("Newton", deviance)

    if not likelihood.derivation.has_cusp:
        return newton.climb(likelihood, smoother, model.point, report, tolerance=tolerance)
    # Squared scores stride over the cusps, but only chords can settle into one.
    model, settled = newton.climb(likelihood, smoother, model.point, report, tolerance=1e-4)
    point = likelihood.evaluate(model.coefs, likelihood.free, "secant")
    if np.isinf(point.deviance):
        return model, settled
    held = Smoother(likelihood, smoother.lambdas)
    held.tuned.clear()
    return newton.climb(likelihood, held, point, report, "secant", tolerance)[0], settled


def _conclude(model: Quadratic, smoother: Smoother, certified: bool, troubles: list[Trouble], path: Path) -> Fit:
    layout, covariance = model.layout, model.covariance
    edf = {key: value for guide in guides(model, smoother) for key, value in guide.edf.items()}
    random = sorted({key[0] for key in smoother.tuned if layout.penalties[key][0].group is not None})
    dispersions = {k: smoother.dispersion(model.point, edf, k) for k in random}
    # A last step too small to show in the deviance still improves the coefficients' final digits.
    polish = path.counts["Newton"] and not (troubles or edf) and model.gain < newton.TIGHT
    return Fit(
        model.coefs + model.step if polish else model.coefs,
        model.point.deviance,
        covariance,
        smoother.lambdas,
        edf,
        dispersions,
        certified,
        troubles,
        path,
    )
