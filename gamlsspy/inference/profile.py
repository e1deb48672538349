"""Profile-likelihood intervals: the extremes of a quantity over all coefficients whose deviance is near the least."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg, optimize
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..fitting.copula import estimator_for
from ..fitting.inner.quadratic import Quadratic
from ..formula import warn
from ..likelihood import Likelihood
from ..model import FittedModel, working_problem
from ..model.asymmetry import is_pure
from .evidence import is_marginal

#: A function of the coefficients, and its gradient.
Target = Callable[[np.ndarray], tuple[float, np.ndarray]]

#: The most coefficients, since each search keeps a dense matrix of them; and the most intervals in one call.
MAX_COEFFICIENTS, MAX_INTERVALS = 600, 5000
#: A search gives up, and calls its end infinite, after this many standard errors in any direction.
_FAR = 100.0
#: A predictor that is a pure number counts as having at most this standard error when steps are scaled.
_VAGUE = 2.0
#: An end is accepted if the root of its rise in deviance is within this of its goal. Cusps allow no better.
_CLOSE = 5e-3
#: What stands for the root of an infinite rise, so that a search steps back.
_WALL = 1e3


class Profile:
    """A fit's penalised deviance, with its priors held, in coordinates in which it is about a sum of squares.

    Random effects are integrated out. Their variances, and any correlation, are profiled like any other coefficient.
    """

    @np.errstate(all="ignore")
    def __init__(self, fitted: FittedModel) -> None:
        if len(fitted.coefs) > MAX_COEFFICIENTS:
            raise ValueError(
                f"A profile is limited to {MAX_COEFFICIENTS} coefficients, and this model has {len(fitted.coefs):,}."
            )
        self.fitted = fitted
        model = _model(fitted)
        self.objective, self.centre, self.penalty, self.priors = (
            model.objective,
            model.coefs,
            model.penalty,
            model.priors,
        )
        layout = model.layout
        if self.penalty.lassos:
            raise ValueError("A lasso has no profile intervals, since its penalty chooses the model; use bootstrap().")
        information = model.hessian.plus(self.penalty).leading(layout.size)
        pure = [is_pure(fitted.family, name) for name in fitted.family.parameter_names] + [True]
        self.root = _inverse_root(information + np.diag(np.array(pure)[layout.owner] * self.objective.mass / _VAGUE**2))
        self.information, self.walls = information, list(layout.constraints.values())
        self.least, self._last = 0.0, (b"", 0.0, np.zeros(0))
        best = self._minimise(self._deviance, np.zeros(layout.size), [])
        self.centre, self.least = self.centre + self.root @ best.x, float(best.fun)
        self._last = (b"", 0.0, np.zeros(0))

    def _deviance(self, e: np.ndarray) -> tuple[float, np.ndarray]:
        """Its rise above the least, and the gradient of that."""
        if e.tobytes() != self._last[0]:
            coefs = self.centre + self.root @ e
            point, pull = (
                self.objective.evaluate(coefs, self.objective.layout.active, "none"),
                self.penalty.times(coefs),
            )
            rise = point.deviance + pull @ coefs - self.least
            for prior in self.priors:
                gradient = prior.derivatives(coefs)[0]
                rise -= 2 * prior.log_density(coefs)
                pull[: len(gradient)] -= gradient
            slope = 2 * (pull - point.gradient) @ self.root
            self._last = (
                (e.tobytes(), rise, slope) if np.isfinite(rise) else (e.tobytes(), _WALL**2 + abs(self.least), e)
            )
        return self._last[1], self._last[2].copy()

    def _distance(self, e: np.ndarray) -> float:
        return min(max(self._deviance(e)[0], 1e-12) ** 0.5, _WALL)

    def _minimise(self, function: Target, start: np.ndarray, constraints: list[dict[str, Any]]) -> Any:
        walls = [optimize.LinearConstraint(rows @ self.root, np.minimum(-rows @ self.centre, 0)) for rows in self.walls]
        return optimize.minimize(
            function,
            start,
            jac=True,
            method="SLSQP",
            bounds=optimize.Bounds(-_FAR, _FAR) if constraints else None,
            constraints=[*constraints, *walls],
            options={"ftol": 1e-8, "maxiter": 200},
        )

    def _reach(self, alpha: float, gradient: np.ndarray) -> float:
        """The root of the rise in deviance that ends an interval. A sandwich scales it by the design effect."""
        fitted = self.fitted
        if fitted.covariance_choice.kind in ("nonrobust", "qr", "optimhess"):
            return float(fitted.critical(alpha, np.inf))
        padded = np.pad(gradient, (0, len(self.centre) - len(gradient)))
        effect = gradient @ fitted.covariance @ gradient / (padded @ np.linalg.solve(self.information, padded))
        return float(fitted.critical(alpha, fitted.df_of(gradient)) * np.sqrt(effect))

    @np.errstate(all="ignore")
    def interval(self, target: Target, alpha: float) -> list[float]:
        """The least and greatest values of a function of `coefs`. An end that the data do not bound is infinite."""
        count = len(self.fitted.coefs)
        value, gradient = target(self.centre[:count])
        slope = gradient @ self.root[:count]
        scale = float(np.linalg.norm(slope))
        if not 0 < scale < np.inf:
            return [value, value] if scale == 0 else [np.nan, np.nan]
        reach, ends = self._reach(alpha, gradient), []
        inside = {
            "type": "ineq",
            "fun": lambda e: reach - self._distance(e),
            "jac": lambda e: -self._deviance(e)[1] / (2 * self._distance(e)),
        }
        for side in (-1.0, 1.0):

            def loss(e: np.ndarray, side: float = side) -> tuple[float, np.ndarray]:
                # The inverse sine keeps a quantity that grows exponentially from swamping the constraint.
                moved, gradient = target((self.centre + self.root @ e)[:count])
                x = side * (moved - value) / scale / reach
                slope = -side * gradient @ self.root[:count] / scale / np.hypot(1, x)
                return (-reach * np.arcsinh(x), slope) if np.isfinite(x + slope.sum()) else (_WALL, e)

            found = self._minimise(loss, self._on_edge(side * reach * slope / scale, reach), [inside])
            if abs(self._distance(found.x) - reach) > _CLOSE or not found.success:  # once more, from a point inside
                found = self._minimise(loss, self._on_edge(found.x, reach), [inside])
            e, short = found.x, reach - self._distance(found.x)
            if short > _CLOSE and not self.walls:
                ends.append(side * np.inf)
            elif short < -_CLOSE or np.abs(e).max() >= 0.99 * _FAR:
                ends.append(np.nan if short < -_CLOSE else side * np.inf)
            else:
                ends.append(target((self.centre + self.root @ e)[:count])[0])
        return ends

    def _on_edge(self, e: np.ndarray, reach: float) -> np.ndarray:
        """A point moved towards the centre until it is not far outside the region."""
        for _ in range(60):
            if (distance := self._distance(e)) <= 1.05 * reach:
                break
            e = e * max(reach / distance, 0.5)
        return e


def _model(fitted: FittedModel) -> Quadratic:
    """The fit's objective and priors at its estimates, with weights that average 1 if their scale means nothing."""
    if fitted.groups and not is_marginal(fitted):
        raise ValueError("A profile needs the random effects integrated out; refit by the default method, without df=.")
    likelihood, coefs, thetas = working_problem(fitted)
    observations, unit, control = likelihood.observations, likelihood.observations.weight_unit, fitted.facts.control
    if unit != 1:
        likelihood = Likelihood(
            fitted.family, observations.weighted(observations.row_weights / unit), likelihood.predictors
        )
        thetas = {key: theta / unit for key, theta in thetas.items()}
    if any(kind == "WeakDataWarning" for kind, _ in fitted.facts.warnings):
        control = replace(control, restrain="always")
    control = replace(control, nodes=fitted.marginal.nodes if fitted.marginal else None)
    criterion, point = estimator_for(likelihood, control).start([coefs], thetas)
    return criterion.model(point)


def _inverse_root(information: np.ndarray) -> np.ndarray:
    """R with R' information R = I. A direction that curves the wrong way counts by the size of its curvature."""
    scale = np.sqrt(np.abs(information.diagonal()))
    values, vectors = linalg.eigh(information / np.outer(scale, scale))
    return vectors / np.sqrt(np.maximum(np.abs(values), 1e-12)) / scale[:, None]


def intervals(fitted: FittedModel, targets: list[Target], alpha: float) -> np.ndarray:
    """The ends of each target's interval, as two columns, with a warning if a search fails."""
    fitted.critical(alpha)
    if len(targets) > MAX_INTERVALS:
        raise ValueError(f"{len(targets):,} profile intervals are over the limit of {MAX_INTERVALS:,}; ask for fewer.")
    profile = Profile(fitted)
    ends = np.reshape([profile.interval(target, alpha) for target in targets], (-1, 2))
    if failed := np.isnan(ends).sum():
        warn(f"The profile could not be followed to {failed} of {ends.size} ends, which get NaN.", ConvergenceWarning)
    return ends


def coefficient_intervals(fitted: FittedModel, positions: np.ndarray, alpha: float) -> np.ndarray:
    """Those of some of `params`; NaN for an aliased one."""

    def target(row: np.ndarray) -> Target:
        return lambda coefs: (float(row @ coefs), row)

    ends, known = np.full((len(positions), 2), np.nan), fitted.estimable[positions]
    ends[known] = intervals(fitted, [target(row) for row in fitted.to_reported[positions[known]]], alpha)
    return ends
