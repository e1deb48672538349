"""The copula's marginal likelihood, as an objective that the ordinary Newton steps can climb."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from ...design import Block, Dense, Layout, LinearPredictor
from ...likelihood import Curvature, Point
from ...linalg import BlockMatrix, block_diagonal, inverses
from .. import tolerances as tol
from ..inner.quadratic import Quadratic
from ..marginal.variances import VarianceParameters
from .joint import CopulaProblem, Joint
from .laplace import Laplace, Peak

#: The step of a central difference of a correlation function: the cube root of a float's precision.
STEP = 6e-6
#: The step of a difference of gradients, on a scale without units. One-sided, it errs by about 0.1%.
_PROBE = 1e-3
#: A measured information serves until a parameter without units has moved this far, which changes it by some 10%.
_FAR = 0.1
#: The most coefficients outside the location that are each given a difference; beyond it only the intercepts are.
_MOST_PROBES = 20


class CopulaPoint(Point):
    """A point whose second derivatives are worked out only if a step is taken from it."""

    def __init__(
        self, surface: CopulaLikelihood, coefs: np.ndarray, peak: Peak | None, restriction: np.ndarray | None = None
    ) -> None:
        self.surface, self.coefs, self.layout = surface, coefs, surface.layout
        self.deviance, self.gradient = np.inf, np.zeros(len(coefs))
        self.spread, self.pearson = np.ones(len(surface.roles)), np.zeros(len(surface.roles))
        if peak is None:
            return
        self.peak, laplace = peak, Laplace(peak, restriction)
        variances = surface.variances.gradient(coefs[surface.of_variances], laplace.covariance_gradients)
        free = coefs[surface.of_correlation]
        ends = ((surface.values(free + step), surface.values(free - step)) for step in STEP * np.eye(len(free)))
        self.gradient = np.concatenate([laplace.gradient, variances, [laplace.change(*own) / 2 / STEP for own in ends]])
        self.deviance = -2 * laplace.loglik if np.isfinite(self.gradient.sum() + laplace.loglik) else np.inf
        for k in peak.joint.active:  # the rows' own scores, since a step is measured against the marginal spread
            self.spread[k] = np.square(peak.joint.h[k,] - peak.joint.z[()] * peak.joint.z[k,]).sum()
        for (k, _), theta in peak.thetas.items():
            self.spread[k] = 1 / (1 / self.spread[k] + inverses(theta).trace() / surface.problem.count)

    @property
    def joint_coefs(self) -> np.ndarray:
        """The fixed coefficients and the most likely effects."""
        return self.peak.joint.coefs

    @cached_property
    def hessian(self) -> BlockMatrix:  # type: ignore[override]
        return BlockMatrix.of(self.surface.information_at(self))


def top_of(model: Quadratic) -> CopulaPoint:
    assert isinstance(model.point, CopulaPoint)
    return model.point


class CopulaLikelihood:
    """An `Objective` in the fixed coefficients, the `variances` and the correlation's free parameters, in that order.

    Gradients are exact. The information on the fixed coefficients is the joint one with the effects solved for, and
    what that lacks is measured by differencing the gradient.

    Attributes
    ----------
    restriction : ndarray or None
        As `Laplace` takes it.
    owner : ndarray
        The family's parameter to which each coefficient belongs. The correlation counts with the first.
    """

    def __init__(self, problem: CopulaProblem, variances: VarianceParameters, coefs: np.ndarray) -> None:
        """`coefs` has the effects from which the first search for their mode starts."""
        joint, self.fixed, series = problem.likelihood, problem.layout.fixed, problem.series
        self.problem, self.variances, self.observations = problem, variances, joint.observations
        free = 0 if series.correlation.held else len(series.structure.bounds)
        self.of_variances = slice(self.fixed, self.fixed + variances.size)
        self.of_correlation = slice(self.of_variances.stop, self.of_variances.stop + free)
        fixed = [replace(p, blocks=[b for j, b in enumerate(p.blocks) if j not in p.randoms]) for p in joint.predictors]
        blank = Dense.of(np.broadcast_to(0.0, (variances.size + free, problem.count)))
        self._predictors = [*fixed, LinearPredictor([Block(blank)])]
        self.layout = Layout(self._predictors, [k for k, own in enumerate(self._predictors) if own.is_free])
        self.roles, self.pure = [*joint.roles, "shape"], np.append(joint.pure, True)
        self.mass = np.append(joint.mass[: self.fixed], np.ones(variances.size + free))
        self.owner = np.concatenate([joint.layout.owner[: self.fixed], variances.owner, np.zeros(free, dtype=int)])
        self.restriction: np.ndarray | None = None
        self._anchor = coefs, np.zeros((len(coefs), self.fixed))  # the last step's start, and how the effects follow
        self._measured: tuple[np.ndarray, np.ndarray] | None = None  # where, and what the closed form lacked there

    def values(self, free: np.ndarray) -> np.ndarray:
        """The correlation's parameters."""
        series = self.problem.series
        return series.structure.values(free, series.scale) if len(free) else series.held

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...] = (), curvature: Curvature = "none") -> CopulaPoint:
        """The marginal deviance and its gradient in all the coefficients."""
        try:
            return CopulaPoint(self, coefs, self._peak(coefs), self.restriction)
        except np.linalg.LinAlgError:
            return CopulaPoint(self, coefs, None)

    def _peak(self, coefs: np.ndarray) -> Peak | None:
        problem, (last, following), fixed = self.problem, self._anchor, self.fixed
        whitening = problem.series.whitening(self.values(coefs[self.of_correlation]))
        penalty = problem.penalty(thetas := self.variances.thetas(coefs[self.of_variances]))
        start = np.append(coefs[:fixed], (last - following @ (coefs[:fixed] - last[:fixed]))[fixed:])
        if (mode := problem.mode(start, whitening, penalty) if problem.random else start) is None:
            return None
        bent = tuple(sorted({*problem.random, *(() if self.restriction is None else self.located)}))
        joint = Joint(problem, mode, whitening, problem.strips, bent)
        return Peak(joint, thetas, penalty) if np.isfinite(joint.loglik) else None

    @cached_property
    def locations(self) -> np.ndarray:
        """Which of the fixed coefficients are a location's."""
        return np.array(self.roles)[self.owner[: self.fixed]] == "location"

    @cached_property
    def located(self) -> tuple[int, ...]:
        """The parameters that own those."""
        return tuple(np.unique(self.owner[: self.fixed][self.locations]).tolist())

    @property
    def is_normal(self) -> bool:
        """Whether the log-likelihood is a quadratic in them."""
        return self.problem.scores.is_quadratic(self.located)

    def _with(self, point: Point, layout: Layout, gradient: np.ndarray, information: np.ndarray) -> Point:
        hessian = BlockMatrix.of(information)
        return Point(point.coefs, layout, point.deviance, gradient, hessian, point.spread, point.pearson)

    def laplace(self, point: Point) -> Point:
        """With the joint information, the effects solved for. The rest is held by a curvature without bound."""
        assert isinstance(point, CopulaPoint)
        parts = point.peak.information, np.eye(self.layout.size - self.fixed) / tol.ROUNDING
        return self._with(point, self.layout, point.gradient, block_diagonal(parts))

    def scoring(self, point: Point, k: int) -> Point:
        """Parameter k's part of that. The expected information has no closed form here."""
        assert isinstance(point, CopulaPoint)
        own = self.layout.columns[k]
        values, vectors = np.linalg.eigh(point.peak.information[own, own])
        information = (vectors * np.abs(values)) @ vectors.T
        return self._with(point, Layout(self._predictors, (k,)), point.gradient[own], information)

    def information_at(self, point: CopulaPoint) -> np.ndarray:
        self._anchor, pure = (point.joint_coefs, point.peak.following), self.pure[self.layout.owner]
        if (
            self._measured is None
            or (np.abs(point.coefs - self._measured[0]) * self._units)[pure].max(initial=0) > _FAR
        ):
            return self.measure(point, False)[0]
        return self._closed_form(point) + self._measured[1]

    @cached_property
    def _units(self) -> np.ndarray:
        return np.sqrt(self.mass)

    def _closed_form(self, point: CopulaPoint) -> np.ndarray:
        return np.pad(point.peak.information, (0, self.layout.size - self.fixed))

    def measure(self, point: CopulaPoint, is_final: bool) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """The information; and for each coefficient that was probed, the slope in it of `Peak.information`.

        Probes are of the variances, the correlation, and those other coefficients that change log|H + S|: on the way
        only the intercepts, and only beside random effects. The final differences are central, since a variance and a
        correlation can trade off along a ridge whose curvature a one-sided error would swamp.
        """
        self._anchor, information = (point.joint_coefs, point.peak.following), self._closed_form(point)
        others = ~self.locations & (is_final or bool(self.problem.random))
        others |= is_final and not set(self.problem.random) <= set(self.located)  # a random spread involves them all
        if not is_final or others.sum() > _MOST_PROBES:
            others &= np.diff(self.owner[: self.fixed], prepend=-1) > 0
        probed = np.append(np.flatnonzero(others), np.arange(self.fixed, self.layout.size))
        sizes = np.sqrt(np.abs(information.diagonal()) / self.problem.count)
        steps = _PROBE / np.where(self.pure[self.layout.owner], self._units, sizes + tol.FLAT)
        steps *= 10.0 if self.problem.likelihood.derivatives.has_cusp else 1.0  # to stride over the roughness
        columns, slopes = information[:, probed], {}
        for i, j in enumerate(probed.tolist()):
            trials = (self.evaluate(point.coefs + side * steps * (np.arange(len(steps)) == j)) for side in (1, -1))
            if ends := list(islice((trial for trial in trials if np.isfinite(trial.deviance)), 1 + is_final)):
                a, b = [point, *ends][-2:]
                columns[:, i] = (a.gradient - b.gradient) / (step := (b.coefs - a.coefs)[j])
                slopes[j] = (b.peak.information - a.peak.information) / step
        information[:, probed], information[probed] = columns, columns.T
        information[np.ix_(probed, probed)] = (columns[probed] + columns[probed].T) / 2
        self._measured = point.coefs, information - self._closed_form(point)
        return information, slopes
