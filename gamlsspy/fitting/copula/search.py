"""Maximising the copula's likelihood, with the smoothing chosen on the way."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...design import Thetas
from ...likelihood import Likelihood, Point
from ...linalg import BlockMatrix, factorise
from ...priors.precision import HOLDING
from .. import marginal
from .. import tolerances as tol
from ..control import Control, Optimum, Path
from ..diagnose import is_marginal_certified
from ..estimator import Estimator
from ..inner import newton
from ..inner.quadratic import Quadratic
from ..marginal.variances import VarianceParameters
from ..outer.criterion import Criterion
from ..rs.tuner import Tuner
from .conclusion import conclude
from .joint import CopulaProblem, Joint
from .laplace import Laplace
from .surface import CopulaLikelihood, CopulaPoint, top_of

#: How often a climb may go on after its information has been measured. None is usual.
_ROUNDS = 4


class CopulaEstimator(Estimator):
    """It warms up as if the rows were independent, and then climbs the copula's marginal likelihood.

    By default that is REML, in every family. Correlated rows carry little information for their number, so the
    location's coefficients would otherwise make the spread and the correlation look small; and a small correlation asks
    for less smoothing. Where REML has no maximum, as on the way to a limiting family, the plain likelihood is used.
    """

    def __init__(self, likelihood: Likelihood, control: Control) -> None:
        super().__init__(likelihood, control)
        if control.method == "rs" or (control.nodes or 1) > 1:
            raise ValueError(f"{'nodes=' if control.nodes else 'method=rs'} is not available with correlation=.")
        if not all(own.is_estimated for own in likelihood.layout.randoms.values()):
            raise ValueError("Beside correlation=, a random term cannot be given its df or lambda.")
        if any(own.is_full for own in likelihood.layout.randoms.values()):
            raise ValueError("A random term with an effect for every visit leaves correlation= nothing to estimate.")
        self.problem, self.is_marginal, self.is_rs = CopulaProblem(likelihood), True, False

    def climb(self, starts: list[np.ndarray], thetas: Thetas, path: Path, is_rough: bool = False) -> Optimum:
        criterion, point = self.start(starts, thetas, is_rough)
        if self._restrict(criterion, surface := point.surface):
            point = self._checked(surface.evaluate(point.coefs))

        def report(point: Point) -> None:
            assert isinstance(point, CopulaPoint)
            path.add("Newton", -2 * point.peak.joint.loglik)

        tolerance = tol.TIGHT if criterion.is_fixed and not self.likelihood.derivatives.has_cusp else tol.COARSE
        for attempt in range(_ROUNDS):
            before, (model, is_settled) = point.deviance, newton.climb(criterion, point, report, tolerance)
            information, slopes = surface.measure(point := top_of(model), True)
            point.hessian = BlockMatrix.of(information)
            is_stuck = attempt > 0 and abs(before - point.deviance) < tol.COARSE  # even with the measured information
            if (model := criterion.model(point)).gain < 10 * tol.COARSE or is_stuck:
                break
        certified = is_settled and is_marginal_certified(model, self.control)
        if not certified and self.control.reml is None and criterion.adjustment:
            plain = CopulaEstimator(self.likelihood, replace(self.control, reml=False))
            return plain.climb(starts, thetas, path, is_rough)
        found = conclude(criterion, model, slopes, self.origin, certified, path)
        found.lambda_errors = criterion.lambda_errors()
        if surface.restriction is not None and found.marginal:  # fits are compared by the ordinary likelihood
            surface.restriction, criterion.tilts = None, []
            criterion.hold()
            model = newton.climb(criterion, surface.evaluate(point.coefs), lambda _: None, tol.LOOSE)[0]
            found.marginal.deviance = model.point.deviance
        return found

    def _restrict(self, criterion: Criterion, surface: CopulaLikelihood) -> bool:
        """Turn to REML, if the model has it."""
        reml, derivatives, fixed = self.control.reml, self.likelihood.derivatives, surface.fixed
        if reml and surface.layout.has_lasso:
            raise ValueError("reml=True is not available beside a lasso.")
        if reml is None:  # at a cusp the information jumps from row to row, unless the family states its mean
            reml = not derivatives.has_cusp or all(derivatives.stated[k] for k in surface.located)
        if not (reml and surface.located) or surface.layout.has_lasso:
            return False

        def restriction() -> np.ndarray:
            return np.where(surface.locations, surface.layout.penalty(criterion.thetas).diagonal[:fixed], HOLDING)

        def adjustment(model: Quadratic, _: np.ndarray) -> np.ndarray:
            """It brings REML's term up to the present lambdas, and out of the equations that it would bias."""
            top = top_of(model)
            slope = CopulaPoint(surface, top.coefs, top.peak, restriction()).gradient
            if not surface.is_normal:
                slope[:fixed] = np.where(surface.locations, Laplace(top.peak).gradient, slope[:fixed])
            return slope - top.gradient

        surface.restriction, is_smooth = restriction(), any(k in surface.located for k, _ in surface.layout.precisions)
        criterion.adjustment = adjustment if is_smooth or not surface.is_normal else None
        return True

    def start(self, starts: list[np.ndarray], thetas: Thetas, is_rough: bool = False) -> tuple[Criterion, CopulaPoint]:
        """The correlation starts at the best of its structure's few starts."""
        likelihood, tuner, priors = self.likelihood, Tuner(self.likelihood, thetas), []
        variances, first, coefs = VarianceParameters({}, {}, {}), starts[0], starts[0]
        tuner.completed(coefs)
        if self.problem.random:
            point = marginal.first_point(tuner, coefs, 1, is_rough)
            variances, first, coefs = point.surface.variances, point.coefs, point.joint_coefs
            priors = marginal.variance_priors(point.surface, self.restraint.sds)
        surface = CopulaLikelihood(self.problem, variances, coefs)
        criterion = Criterion(surface, likelihood, tuner.thetas, self.restraint, priors)
        series = self.problem.series
        choices = [np.zeros(0)] if series.correlation.held else series.structure.starts()
        best = min(choices, key=lambda free: self._misfit(coefs, surface.values(free)))
        return criterion, self._checked(surface.evaluate(np.append(first, best)))

    def _checked(self, point: CopulaPoint) -> CopulaPoint:
        if np.isinf(point.deviance):
            raise ValueError(
                f"The likelihood of {self.likelihood.family.name} with {self.problem.series.correlation} cannot be "
                "evaluated at the start of the fit. Try a simpler model, or a nugget if some places nearly coincide."
            )
        return point

    def _misfit(self, coefs: np.ndarray, values: np.ndarray) -> float:
        try:
            return -Joint(self.problem, coefs, self.problem.series.whitening(values), []).loglik
        except np.linalg.LinAlgError:
            return np.inf


def estimator_for(likelihood: Likelihood, control: Control) -> Estimator:
    return (CopulaEstimator if likelihood.observations.series else Estimator)(likelihood, control)


def in_series(likelihood: Likelihood, independent: Optimum, values: np.ndarray) -> tuple[Optimum, BlockMatrix]:
    """For a likelihood in random effects alone: their mode under a known correlation, and its information there.

    The search starts from the mode for `independent` rows, and keeps its priors.
    """
    problem, penalty = CopulaProblem(likelihood), likelihood.layout.penalty(independent.thetas)
    whitening = problem.series.whitening(values)
    if (coefs := problem.mode(independent.coefs, whitening, penalty)) is not None:
        information = Joint(problem, coefs, whitening, problem.strips).information
        if factor := factorise(information, penalty):
            return replace(independent, coefs=coefs, covariance=factor.inverse()), information
    raise ValueError("The new levels' effects did not converge; check the control rows' units and values.")
