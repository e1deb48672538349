"""Maximising the marginal likelihood."""

from __future__ import annotations

import numpy as np

from ...likelihood import Point
from ...likelihood.third import is_quadratic
from .. import tolerances as tol
from ..control import Control, Optimum, Path
from ..diagnose import is_marginal_certified
from ..inner import newton
from ..inner.quadratic import Quadratic
from ..outer.criterion import Criterion
from ..rs.tuner import Tuner
from .conclusion import conclude
from .integral import Integral, Restriction
from .surface import MarginalPoint, top_of

#: How often a climb may go on after its integral has been refined or its information measured. Two is usual.
_ROUNDS = 8


def climb(criterion: Criterion, point: Point, control: Control, origin: np.ndarray, path: Path) -> Optimum:
    """Newton steps in the fixed coefficients and the variances, with the smoothing chosen on the way.

    1. Climb, and go on whenever the integral at the top proves too rough or a term's given df are not met.
    2. Under REML, go on from there to the maximum of the restricted likelihood.
    3. Measure the information, which the certificate needs.
    """
    assert isinstance(point, MarginalPoint)
    surface, problem = point.surface, point.surface.problem
    if (restricted := _restricted_parameter(point, control)) is not None:
        criterion.adjustment = None

    def report(point: Point) -> None:
        assert isinstance(point, MarginalPoint)
        path.add("Newton", -2 * point.integral.mode.loglik)

    def climbed(point: MarginalPoint) -> tuple[Quadratic, bool]:
        tolerance = tol.LOOSE if criterion.is_fixed else tol.COARSE
        return newton.climb(criterion, point, report, tolerance, accuracy=tol.SAME_MAXIMUM)

    model, is_settled = climbed(point)
    for _ in range(_ROUNDS):
        if (better := surface.refined(model) or _with_given_df(criterion, top_of(model))) is None:
            break
        model, is_settled = climbed(better)
    deviance = model.point.deviance
    if restricted is not None:
        if not is_quadratic(problem.likelihood.derivatives, (restricted,)):
            criterion.adjustment = lambda model, _: _cancelling(top_of(model), restricted)
        if other := surface.restricted(top_of(model), Restriction(restricted, model.penalty.diagonal[: problem.fixed])):
            model, is_settled = climbed(other)
    for _ in range(_ROUNDS):
        model = criterion.model(top := surface.measured(top_of(model)))
        if model.gain < tol.COARSE or (further := climbed(top))[0].point is top:
            break
        is_stuck = further[0].gain == np.inf and model.value - further[0].value < tol.SAME_MAXIMUM
        model, is_settled = further
        if is_stuck:
            break
    certified = is_settled and is_marginal_certified(model, control)
    deviance = deviance if surface.restriction else model.point.deviance
    return conclude(criterion, model, origin, certified, deviance + surface.remainder, path)


def _with_given_df(criterion: Criterion, top: MarginalPoint) -> MarginalPoint | None:
    """The point after moving the precision of each random term whose df are given; None if they are met already."""
    likelihood, held = top.surface.problem.likelihood, top.surface.variances.held
    tuner = Tuner(likelihood, criterion.thetas | top.surface.problem.by_block(top.integral.peak.thetas))
    tuner.tuned &= held.keys()
    points = (likelihood.evaluate(top.joint_coefs, (k,), "scoring") for k in {k for k, _ in tuner.tuned})
    if max((tuner.update(tuner.model(point)) for point in points), default=0.0) < tol.SETTLED:
        return None
    held |= {key: tuner.thetas[key] for key in held}
    return top.surface.evaluate(top.coefs)


def _restricted_parameter(point: MarginalPoint, control: Control) -> int | None:
    """The parameter whose coefficients REML integrates out: by default a normal mean, and if asked any location.

    It must have random effects, and coefficients that are free to move.
    """
    problem, likelihood = point.surface.problem, point.surface.problem.likelihood
    if point.surface.propagation and control.reml:
        raise ValueError("Beside these structured effects, reml=True needs Laplace's approximation; add nodes=1.")
    for k in problem.random if control.reml is not False and not point.surface.propagation else ():
        is_wanted = is_quadratic(likelihood.derivatives, (k,)) or (control.reml and likelihood.roles[k] == "location")
        is_held = any(key[0] == k for key in likelihood.layout.constraints) or likelihood.layout.has_lasso
        if is_wanted and likelihood.predictors[k].fixed_width and not is_held:
            return k
    return None


def _cancelling(point: MarginalPoint, k: int) -> np.ndarray:
    """The slope that takes REML's term out of the equations for parameter k's own coefficients, which it would bias."""
    own, integral = point.layout.columns[k], point.integral
    slope = np.zeros(own.stop)
    slope[own] = (Integral(integral.peak, integral.rule).gradient - integral.gradient)[own]
    return slope
