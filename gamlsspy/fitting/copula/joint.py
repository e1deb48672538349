"""The copula's log-likelihood in the fixed coefficients and the random effects, for a given correlation matrix.

With h and z as in `likelihood.normal_scores`, W'W = R^-1 and q = R^-1 z, it is sum(h) - z'q / 2 + log|W|. A row's score
in predictor k is h_k - q z_k. The information is X'DX + (WJ)'(WJ), where D_km = q z_km - h_km and J = dz / db.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from ...design import Coded, Columns, Dense, Thetas, cross
from ...likelihood import Likelihood
from ...likelihood.copula.whitening import Whitening
from ...likelihood.normal_scores import scores_of
from ...linalg import BlockMatrix, Cholesky, Penalty, SelectedInverse, factorise
from ...priors.precision import HOLDING
from .. import tolerances as tol
from ..inner.line_search import rounding
from ..marginal.effects import EffectsProblem

#: The most entries in the columns of a factor that changes within a series, which are written out in full: 200 MB.
_MOST_CROSSED = 25_000_000


@dataclass(frozen=True, eq=False)
class Strip:
    """Some columns of parameter k, as an array (columns, rows), and `where` their coefficients are.

    An effect of a `factor` that is constant within each series is a single column, which stands for that of each
    row's level in `codes`. Whitening mixes only rows of one series, and so keeps that form.
    """

    k: int
    values: np.ndarray
    where: slice
    codes: np.ndarray | None = None
    factor: int | None = None

    def columns(self, values: np.ndarray) -> Columns:
        """The columns with other entries."""
        size = self.where.stop - self.where.start
        return Dense.of(values) if self.codes is None else Coded(self.codes, size, values[0])

    def moved(self, covariance: SelectedInverse, other: Strip) -> np.ndarray:
        """The covariance of each row's part of the predictor here with the coefficients of the other's columns."""
        later, earlier = sorted((self, other), key=lambda strip: -strip.where.start)
        if self.codes is not None and other.codes is not None:
            if self.factor == other.factor:
                return self.values * covariance.between(self.where, other.where)[self.codes]
            return self.values * covariance.at(later.where, earlier.where, later.codes, earlier.codes)  # type: ignore[arg-type]
        block = covariance.block(later.where, earlier.where)
        block = block.T if later is self else block
        if self.codes is not None:
            return self.values * block.take(self.codes, axis=1)
        if other.codes is not None:
            return np.einsum("cn,nc->n", self.values, block[other.codes])[None]
        return block @ self.values


class CopulaProblem:
    """A likelihood whose observations have a `series`.

    Attributes
    ----------
    strips : list of Strip
        All the columns.
    random : tuple
        The parameters that have random effects.
    places : dict
        Each random term's effects, with one row a level. Tied terms count as one, as in `EffectsProblem`.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        assert likelihood.observations.series is not None
        self.likelihood, self.series, self.layout = likelihood, likelihood.observations.series, likelihood.layout
        self.scores, self.count = scores_of(likelihood.family), len(likelihood.observations)
        self.random = tuple(k for k in likelihood.free if likelihood.predictors[k].randoms)
        if likelihood.derivatives.has_cusp and any(likelihood.roles[k] == "location" for k in self.random):
            # The mode would sit on a row's cusp, and Laplace's approximation then favours a sharp peak.
            raise ValueError(
                f"The density of {likelihood.family.name} can have a cusp, so with correlation= its location cannot "
                "have random effects. Drop them, or use a smooth family such as TF, JSU, SHASHo or BCTo."
            )
        self.is_effect = np.arange(self.layout.size) >= self.layout.fixed
        self.places = {keys[0]: self.layout.places(keys) for keys in self.layout.ties}
        self.strips: list[Strip] = []
        for k, parts in self.layout.parts.items():
            for columns, where, factor in parts:
                if factor is not None and isinstance(columns, Coded) and self.series.lies_within(columns.codes):
                    self.strips.append(
                        Strip(k, columns.scaled(np.ones(self.count))[None], where, columns.codes, factor)
                    )
                    continue
                if factor is not None and (
                    where.start >= self.layout.dense or columns.width * self.count > _MOST_CROSSED
                ):
                    raise ValueError(
                        f"A random factor with {columns.width:,} levels changes within a series of "
                        f"{self.series.correlation}. Each series must lie within one level of the largest factor; "
                        "give the correlation that factor's groups, or make the factor an ordinary term."
                    )
                self.strips.append(Strip(k, columns.dense(), where))

    @cached_property
    def effects(self) -> EffectsProblem:
        return EffectsProblem(self.likelihood)

    def by_block(self, thetas: Thetas) -> Thetas:
        return self.effects.by_block(thetas) if self.random else {}

    def penalty(self, thetas: Thetas) -> Penalty:
        """That of the random terms alone, over all the coefficients."""
        penalty, fixed = Penalty(np.zeros(self.layout.size)), self.layout.fixed
        if self.random:
            own = self.effects.layout.penalty(self.by_block(thetas))
            penalty.diagonal[fixed:] = own.diagonal
            for a, b, value in own.bands:
                penalty.bands.append(
                    (slice(a.start + fixed, a.stop + fixed), slice(b.start + fixed, b.stop + fixed), value)
                )
        return penalty

    def factor(self, information: BlockMatrix, penalty: Penalty, is_free: np.ndarray) -> Cholesky | None:
        """That of the penalised information on some of the coefficients. Its inverse is zero for the others."""
        return factorise(information, penalty.plus(HOLDING * ~is_free))

    def mode(self, coefs: np.ndarray, whitening: Whitening, penalty: Penalty) -> np.ndarray | None:
        """The coefficients with the most likely effects, by Newton steps from those in `coefs`."""
        strips = [strip for strip in self.strips if strip.where.start >= self.layout.fixed]
        is_quadratic = self.scores.is_quadratic(self.random)

        def at(coefs: np.ndarray) -> tuple[Joint, float]:
            joint = Joint(self, coefs, whitening, strips)
            return joint, joint.loglik - penalty.times(coefs) @ (coefs * self.is_effect) / 2

        joint, height = at(coefs)
        for _ in range(tol.MAX_TRIES if np.isfinite(height) else 0):
            damping = np.abs(joint.information.diagonal()) + penalty.diagonal
            penalties = (penalty.plus(share * damping) for share in (0.0, *4.0 ** np.arange(-1, 8)))
            factor = next(
                filter(None, (self.factor(joint.information, own, self.is_effect) for own in penalties)), None
            )
            if factor is None:
                break
            residual = (joint.gradient - penalty.times(joint.coefs)) * self.is_effect
            step = factor.solve(residual) * self.is_effect
            if is_quadratic or (gain := residual @ step) < tol.LOOSE:  # this last step squares what is left
                return joint.coefs + step
            for share in 0.5 ** np.arange(tol.MAX_TRIES // 2):
                trial, reached = at(joint.coefs + share * step)
                if reached > height + rounding(height, self.count):
                    joint, height = trial, reached
                    break
            else:
                return joint.coefs if gain < tol.SAME_MAXIMUM else None
        return None


class Joint:
    """The log-likelihood at `coefs`, with derivatives in the coefficients of some `strips`; the others' are zero.

    `bent` are the parameters whose curvatures will be differentiated.
    """

    def __init__(
        self,
        problem: CopulaProblem,
        coefs: np.ndarray,
        whitening: Whitening,
        strips: list[Strip],
        bent: tuple[int, ...] = (),
    ) -> None:
        self.problem, self.coefs, self.whitening, self.strips = problem, coefs, whitening, strips
        likelihood, self.active = problem.likelihood, tuple(sorted({strip.k for strip in strips}))
        etas = [likelihood.eta(k, coefs) for k in range(len(likelihood.predictors))]
        self.h, self.z, self.w = problem.scores.at(
            list(likelihood.observations.columns.values()), etas, self.active, bent
        )
        white = whitening.times(self.z[()])
        self.q = whitening.transposed_times(white)
        self.loglik = float(self.on_rows(self.h[()]).sum() - white @ white / 2) + whitening.logdet
        is_inside = all(low < etas[k].min() <= etas[k].max() < high for k, (low, high) in likelihood.bounds.items())
        if not (is_inside and np.isfinite(self.loglik)):
            self.loglik = -np.inf

    def on_rows(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, self.problem.count)

    def gather(self, scores: dict[int, np.ndarray]) -> np.ndarray:
        """X's, for a score on each row in each predictor."""
        total = np.zeros(len(self.coefs))
        for strip in self.strips:
            total[strip.where] = strip.columns(strip.values).transposed_times(scores[strip.k])
        return total

    @cached_property
    def scores(self) -> dict[int, np.ndarray]:
        return {k: self.h[k,] - self.q * self.z[k,] for k in self.active}

    @cached_property
    def gradient(self) -> np.ndarray:
        return self.gather(self.scores)

    @cached_property
    def whitened(self) -> dict[Strip, np.ndarray]:
        """WJ."""
        return {strip: self.whitening.times(strip.values * self.z[strip.k,]) for strip in self.strips}

    @cached_property
    def information(self) -> BlockMatrix:
        layout, ones, rows = self.problem.layout, np.ones(self.problem.count), slice(0, self.problem.count)
        found = BlockMatrix.zeros(layout.dense, (layout.size - layout.dense) // max(layout.levels, 1), layout.levels)
        weights = {pair: self.q * self.w[pair] - self.h[pair] for pair in combinations_with_replacement(self.active, 2)}
        columns = {own: (own.columns(own.values), own.columns(self.whitened[own])) for own in self.strips}
        for a, b in combinations_with_replacement(self.strips, 2):  # they are in the order of their parameters
            same = a.factor is not None and a.factor == b.factor
            for left, right, weight in zip(columns[a], columns[b], (weights[a.k, b.k], ones)):
                if weight.any():
                    found.add(a.where, b.where, cross(left, right, weight, rows, same))
        return found
