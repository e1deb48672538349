"""Expectation propagation (Minka 2001), for effects of which there may be one for every row.

Laplace's approximation replaces each row's log-likelihood by the quadratic that touches it at the mode. With an effect
for each row its errors never average out, and a shape or a spread can run away after them. Here the quadratic, or
*site*, is instead the one that gives the row's predictors the same mean and covariance as the likelihood itself would,
beside the other rows' sites. The formula for the integral is then Laplace's. It is stationary in the sites, so its
gradient needs no third derivatives (Seeger 2005).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import special

from ...design import Thetas
from ...likelihood import Curvature
from ...linalg import Penalty, inverses
from .. import tolerances as tol
from .effects import LARGE_LEVEL, EffectsProblem, Mode, RowValues
from .integral import leverage
from .peak import Peak
from .quadrature import MAX_CELLS

#: The nodes for the first predictor with effects. Heavy tails and cusps need so many.
NODES = 21
#: Gauss's nodes for each other such predictor, if there are one, two or more.
_OTHER_NODES = (5, 3, 3)
#: Nodes times rows in one piece of work, as in `quadrature`.
_CELLS = 32_768
#: The sites have settled when the squares of their errors, in standard deviations, add up to this. Gradients can then
#: be differenced over a hundredth of a standard error.
_SETTLED = 1e-9
#: Beside a variance near zero any sites pass that test, yet its gradient needs the right ones. They take this many.
_LEAST_SWEEPS = 2


def propagation_for(problem: EffectsProblem, nodes: int | None) -> Propagation | None:
    """None if another method serves. More nodes than one ask for this one where quadrature cannot be used."""
    if not nodes:
        return Propagation(problem, NODES) if _is_needed(problem) else None
    if nodes == 1 or not problem.is_linked or problem.is_quadratic:
        return None
    if nodes * problem.count > MAX_CELLS:
        raise ValueError(f"nodes={nodes} is over the limit of {MAX_CELLS:,.0f} for the nodes times the rows.")
    return Propagation(problem, max(nodes, NODES))


def _is_needed(problem: EffectsProblem) -> bool:
    """Whether Laplace's approximation would mislead, for effects in time or space or one for each visit.

    It serves for counts that average 1 or more, and for effects that only stretch a response of a known shape. The
    rule asks nothing of the fixed terms, so that fits which differ in those have the same kind of deviance.
    """
    likelihood, family, observations = problem.likelihood, problem.likelihood.family, problem.likelihood.observations
    is_by_row = any(prior.is_by_row for prior in problem.priors.values())
    if not is_by_row or problem.is_quadratic or problem.level_weights is not None or problem.level_size >= LARGE_LEVEL:
        return False
    if family.kind == "discrete":
        counts = observations.y, observations.row_data.get("bd", np.inf) - observations.y
        return bool(family.categories) or min(np.average(c, weights=observations.weights) for c in counts) < 1
    k, *others = problem.random
    if (
        others
        or list(family.links.values())[k].name != "log"
        or any(likelihood.roles[m] == "shape" for m in likelihood.free)
    ):
        return True
    etas = [np.full(problem.count, 0.5) for _ in likelihood.roles]  # a pure stretch leaves its own information alone
    before, after = (
        problem.row_values([*etas[:k], etas[k] + step, *etas[k + 1 :]], (k,), "scoring") for step in (0, 1)
    )
    return not np.allclose(before.curvatures[k, k], after.curvatures[k, k])


@dataclass
class Sites:
    """Each row's b'eta - eta'W eta / 2, in the predictors that have effects: `pulls` b and `weights` W."""

    pulls: np.ndarray
    weights: np.ndarray

    def towards(self, other: Sites, share: float) -> Sites:
        return Sites(*(a + share * (b - a) for a, b in [(self.pulls, other.pulls), (self.weights, other.weights)]))


class SitePeak(Peak):
    """The peak of the `sites`, which stand for the rows' likelihoods whatever curvature is asked for."""

    sites: Sites

    def with_curvature(self, curvature: Curvature) -> RowValues:
        return self.values


class Propagation:
    """Finds the sites. A row's integral is over `nodes`, which are laid out by its predictors' mean and covariance."""

    def __init__(self, problem: EffectsProblem, count: int) -> None:
        self.problem, self.count, others = problem, count, len(problem.random) - 1
        even = np.linspace(-1, 1, count) * np.sqrt(1.1 * count)  # the trapezoid rule, stretched in the tails
        z = 3 * np.sinh(even / 3)
        weights = np.cosh(even / 3) * np.exp(-z * z / 2)
        rules = [(z * np.sqrt(weights.sum() / (weights @ z**2)), weights)]
        rules += [special.roots_hermitenorm(_OTHER_NODES[min(others, 3) - 1])] * others
        self.nodes = np.stack(np.meshgrid(*(z for z, _ in rules), indexing="ij"), axis=-1).reshape(-1, len(rules))
        self.log_weights = reduce(np.add.outer, [np.log(w / w.sum()) for _, w in rules]).reshape(-1, 1)
        self.squares = (self.nodes[:, :, None] * self.nodes[:, None, :]).reshape(len(self.nodes), -1)

    def peak(
        self, fixed_etas: list[Any], thetas: Thetas, penalty: Penalty, start: Sites | np.ndarray
    ) -> SitePeak | None:
        """From other sites, or from some effects; None if the sites do not settle."""
        sites = start if isinstance(start, Sites) else self._at_mode(fixed_etas, penalty, start)
        if sites is None:
            return None
        last, share, best = Sites(0 * sites.pulls, 0 * sites.weights), 1.0, None
        for sweep in range(2 * tol.MAX_TRIES):
            if (state := _State.of(self, sites, fixed_etas, penalty)) is None:
                if (share := share / 2) < tol.SETTLED:
                    break
                sites = last.towards(sites, 0.5)
                continue
            share = min(1.2 * share, 1.0) if best is None or state.error < best.error else share / 2
            if (best := state).error < _SETTLED and sweep >= _LEAST_SWEEPS:
                break
            last, sites = sites, sites.towards(state.matched, share)
        if best is None or not best.error < tol.COARSE:
            return None
        peak = SitePeak(self.problem, best.mode, thetas, penalty, best.row_values())
        peak.sites = best.sites
        return peak

    def _at_mode(self, fixed_etas: list[Any], penalty: Penalty, effects: np.ndarray) -> Sites | None:
        problem = self.problem
        if (mode := problem.mode(fixed_etas, penalty, effects)) is None:
            return None
        values = problem.row_values(mode.etas, problem.random, "scoring")
        weights = np.column_stack([values.curvatures[k, k] for k in problem.random])
        pulls = np.column_stack([values.scores[k] + values.curvatures[k, k] * mode.etas[k] for k in problem.random])
        return Sites(pulls, weights[:, :, None] * np.eye(len(problem.random)))


class _State:
    """What some sites imply. Each row's predictors are their means plus `roots` times standard normals z.

    Attributes
    ----------
    slopes : ndarray
        Those of the sites at the means.
    matched : Sites
        Each as it would be if it alone were updated.
    error, loglik : float
        How far that is; and the sum of the sites at the means, once each is scaled to give its row's integral.
    """

    @classmethod
    def of(cls, rule: Propagation, sites: Sites, fixed_etas: list[Any], penalty: Penalty) -> _State | None:
        try:
            state = cls(rule, sites, fixed_etas, penalty)
        except np.linalg.LinAlgError:
            return None
        return state if np.isfinite(state.error + state.loglik) else None

    def __init__(self, rule: Propagation, sites: Sites, fixed_etas: list[Any], penalty: Penalty) -> None:
        self.rule, self.sites, problem, random = rule, sites, rule.problem, rule.problem.random
        pairs = {(random[a], random[b]): (a, b) for a, b in combinations_with_replacement(range(len(random)), 2)}
        curved = problem.curved({pair: sites.weights[:, *at].copy() for pair, at in pairs.items()}, penalty)
        if curved is None or curved.clipped:
            raise np.linalg.LinAlgError
        fixed = np.column_stack([np.broadcast_to(fixed_etas[k], problem.count) for k in random])
        effects = curved.factor.solve(problem.gather(dict(zip(random, (sites.pulls - _times(sites.weights, fixed)).T))))
        shifts, covariance = problem.spread(effects), np.empty(sites.weights.shape)
        etas = [eta + shifts[k] if k in shifts else eta for k, eta in enumerate(fixed_etas)]
        for (k, m), (a, b) in pairs.items():
            own = leverage(problem.layout.parts[k], problem.layout.parts[m], curved.factor.inverse())
            covariance[:, a, b] = covariance[:, b, a] = own + (a == b) * tol.ROUNDING * own.max()  # a slope may be 0
        self.roots = np.sqrt(covariance) if len(random) == 1 else np.linalg.cholesky(covariance)
        self.mode, means = Mode(effects, etas, np.nan, 0 * effects, curved), np.column_stack([etas[k] for k in random])
        self.slopes = sites.pulls - _times(sites.weights, means)

        self.loglik, shift, spread = 0.0, np.empty(means.shape), np.empty(covariance.shape)
        for rows, shares, log_integrals, _ in self._visit(()):
            self.loglik += log_integrals.sum()
            shift[rows], spread[rows] = shares.T @ rule.nodes, (shares.T @ rule.squares).reshape(-1, *spread.shape[1:])
        unit, self._back = np.eye(len(random)), inverses(self.roots).swapaxes(1, 2)
        spread -= shift[:, :, None] * shift[:, None, :]
        misses = ((spread - unit) ** 2).sum(axis=(1, 2), keepdims=True)
        self.error = float(np.vdot(shift, shift) + misses.sum() / 2)
        precision = inverses(spread + np.minimum(misses, 1.0) / 10 * unit)  # in case one node has all the weight
        change = self._back @ (precision - unit) @ self._back.swapaxes(1, 2)
        pulls = _times(change, means) + _times(self._back, _times(precision, shift))
        self.matched = Sites(sites.pulls + pulls, sites.weights + change)

    def _visit(self, active: tuple[int, ...]) -> Iterator[tuple[slice, np.ndarray, np.ndarray, list[np.ndarray]]]:
        """Some rows at all the nodes: each node's share, the log integrals, and the scores and curvatures."""
        rule, problem, likelihood = self.rule, self.rule.problem, self.rule.problem.likelihood
        program, step = likelihood.program(active, "observed" if active else "none"), _CELLS // len(rule.nodes) + 1
        prepared, weights = likelihood.prepare(program, self.mode.etas), likelihood.observations.weights
        for rows in (slice(start, start + step) for start in range(0, problem.count, step)):
            etas, roots = [eta[rows] if eta.ndim else eta for eta in self.mode.etas], self.roots[rows]
            for a, k in enumerate(problem.random):
                etas[k] = etas[k] + rule.nodes @ roots[:, a].T
            outputs = likelihood.outputs(program, prepared, etas, rows)[: 1 + len(active) + len(program.pairs)]
            heights, *outputs = (v if weights is None else v * weights[rows] for v in outputs)
            bends = (roots.swapaxes(1, 2) @ self.sites.weights[rows] @ roots).reshape(len(roots), -1)
            heights = heights + rule.log_weights + rule.squares @ bends.T / 2
            heights -= rule.nodes @ _times(roots.swapaxes(1, 2), self.slopes[rows]).T
            if not np.isfinite(total := heights + sum(outputs)).all():  # far nodes may be impossible
                heights[~np.isfinite(total)], outputs = -np.inf, [np.where(np.isfinite(total), v, 0.0) for v in outputs]
            shares = np.exp(heights - (top := heights.max(axis=0)))
            yield rows, shares / (mass := shares.sum(axis=0)), top + np.log(mass), outputs

    def row_values(self) -> RowValues:
        """The sites' own, extended to the other parameters by Fisher's and Louis's formulas."""
        problem, likelihood = self.rule.problem, self.rule.problem.likelihood
        self.mode.loglik = float(
            problem.on_rows(problem.outputs(likelihood.program((), "none"), self.mode.etas)[0]).sum()
        )
        others = tuple(k for k in likelihood.free if k not in problem.random)
        scores = {k: np.empty(problem.count) for k in likelihood.free} | dict(zip(problem.random, self.slopes.T.copy()))
        pairs = combinations_with_replacement(likelihood.free, 2)
        curvatures = {pair: np.zeros(problem.count) for pair in pairs} | self.mode.curved.rows
        for rows, shares, _, outputs in self._visit(others) if others else ():
            centred, with_z = {}, {}
            for k, values in zip(others, outputs):
                scores[k][rows] = (shares * values).sum(axis=0)
                centred[k] = values - scores[k][rows]
                with_z[k] = (shares * centred[k]).T @ self.rule.nodes
                for m, own in zip(problem.random, _times(self._back[rows], with_z[k]).T):
                    curvatures[min(k, m), max(k, m)][rows] = -own
            for pair, values in zip(likelihood.program(others, "observed").pairs, outputs[len(others) :]):
                curvatures[min(pair), max(pair)][rows] = (shares * values).sum(axis=0)
            for k, m in combinations_with_replacement(others, 2):
                curvatures[k, m][rows] += np.vecdot(with_z[k], with_z[m]) - (shares * centred[k] * centred[m]).sum(
                    axis=0
                )
        return RowValues(self.loglik, scores, curvatures)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nab,nb->na", matrices, vectors)
