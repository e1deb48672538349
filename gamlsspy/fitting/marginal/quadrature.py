"""Adaptive Gauss-Hermite quadrature over the effects of the largest grouping factor, given those of the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from ...design import Coded
from ...design.columns import compressed
from ...likelihood import Curvature
from ...linalg import Penalty
from .effects import LARGE_LEVEL, EffectsProblem, Mode, RowValues

#: Nodes times rows in one piece of work: enough to hide Python's overhead, and few enough to stay in cache.
_CELLS = 32_768
#: The nodes for each effect in successive rules. Each has about the square of the last one's error.
_COUNTS = (1, 3, 5, 9, 15, 25, 41, 65, 101, 161, 255)
#: The most nodes times rows, which one pass visits in a few seconds.
MAX_CELLS = 3e7
#: Unless more are asked for, the most nodes of a level times the entries of its covariance, each of which adds passes.
#: It allows 41 nodes for each of two effects, 9 for three, and 3 for four or five.
_MOST_WORK = 7000


@lru_cache(maxsize=32)
def _grid(count: int, effects: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, one a row, and the logs of their weights over the normal density."""
    points, weights = special.roots_hermitenorm(count)
    grid = np.indices((count,) * effects).reshape(effects, -1).T
    return points[grid], (np.log(weights / weights.sum())[grid] + points[grid] ** 2 / 2).sum(axis=1)


@dataclass
class Posterior:
    """An integral over the effects, and the averages under it that its gradient needs.

    `spread` is the effects' covariance as the gradient uses it: for Laplace's approximation the inverse of the
    information, and for an exact rule zero, as the nodes' placing then no longer matters.
    """

    log_integral: float
    scores: dict[int, np.ndarray]
    residual: np.ndarray
    means: np.ndarray  # (levels, R)
    covariances: np.ndarray  # (levels, R, R)
    spread: np.ndarray  # (levels, R, R)


@dataclass
class _Piece:
    """Some whole levels at all the nodes. Arrays have the nodes first, and then the rows or the levels."""

    rows: np.ndarray
    levels: slice
    starts: np.ndarray
    sizes: np.ndarray
    effects: np.ndarray
    log_integral: np.ndarray
    shares: np.ndarray
    values: RowValues
    residuals: np.ndarray

    def row_means(self, values: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Each array's average over the nodes."""
        shares = self.shares.repeat(self.sizes, axis=1)
        return [np.einsum("qm,qm->m", shares, own) for own in values]


class Quadrature:
    """Each level's nodes are centred on its mode, and scaled by the information there."""

    def __init__(self, problem: EffectsProblem, count: int) -> None:
        self.problem, self.count, layout = problem, count, problem.layout
        self.places = layout.places(layout.factors[-1])
        columns: list[tuple[int, Any]] = [
            (k, part.columns) for k, parts in layout.parts.items() for part in parts if part.where.start >= layout.dense
        ]
        self.columns: list[tuple[int, Coded]] = columns
        self.nodes, self.log_weights = _grid(count, len(columns))
        codes = self.columns[0][1].codes
        self.present = np.flatnonzero(sizes := np.bincount(codes))
        self.sizes = sizes[self.present]
        self.order = np.argsort(codes.astype(np.min_scalar_type(len(sizes))), kind="stable")  # short codes sort sooner
        self.ends = np.cumsum(self.sizes)
        cuts = np.flatnonzero(np.diff(self.ends * len(self.nodes) // _CELLS)) + 1
        self.pieces = [slice(a, b) for a, b in zip([0, *cuts], [*cuts, len(self.sizes)])]

    def roots(self, information: np.ndarray) -> np.ndarray:
        """For each level, the inverse of the lower Cholesky factor of its information."""
        return information**-0.5 if information.shape[1] == 1 else np.linalg.inv(np.linalg.cholesky(information))

    def _visit(self, mode: Mode, roots: np.ndarray, precision: np.ndarray, curvature: Curvature) -> Iterator[_Piece]:
        likelihood, centres = self.problem.likelihood, mode.effects[self.places]
        program = likelihood.program(likelihood.free, curvature)
        prepared, weights = likelihood.prepare(program, mode.etas), likelihood.observations.weights
        for levels in self.pieces:
            sizes, chosen = self.sizes[levels], self.present[levels]
            starts = np.cumsum(sizes) - sizes
            rows = self.order[self.ends[levels.start] - sizes[0] : self.ends[levels.stop - 1]]
            offsets = np.einsum("qa,lab->qlb", self.nodes, roots[chosen])
            etas = [eta[rows] if eta.ndim else eta for eta in mode.etas]
            for i, (k, columns) in enumerate(self.columns):
                etas[k] = etas[k] + columns.scaled(offsets[:, :, i].repeat(sizes, axis=1), rows)  # type: ignore[arg-type]
            shape = len(self.nodes), len(rows)
            outputs = likelihood.outputs(program, prepared, etas, rows)
            loglik, *outputs = (np.broadcast_to(v if weights is None else v * weights[rows], shape) for v in outputs)
            if not np.isfinite(sum(values.sum() for values in (loglik, *outputs))):  # far nodes may be impossible
                usable = np.isfinite(loglik + sum(outputs))
                loglik, outputs = np.where(usable, loglik, -np.inf), [np.where(usable, v, 0.0) for v in outputs]
            scores = dict(zip(likelihood.free, outputs))
            effects = centres[chosen] + offsets
            pulls = effects @ precision
            heights = np.add.reduceat(loglik, starts, 1) - (pulls * effects).sum(axis=2) / 2 + self.log_weights[:, None]
            shares = np.exp(heights - (top := heights.max(axis=0)))
            totals = [np.add.reduceat(c.scaled(scores[k], rows), starts, 1) for k, c in self.columns]  # type: ignore[arg-type]
            values = RowValues(np.nan, scores, dict(zip(program.pairs, outputs[len(scores) :])))
            mass, residuals = shares.sum(axis=0), np.stack(totals, axis=2) - pulls
            yield _Piece(rows, levels, starts, sizes, effects, top + np.log(mass), shares / mass, values, residuals)

    def _level_weights(self, piece: _Piece) -> np.ndarray:
        weights = self.problem.level_weights
        return np.ones(len(piece.sizes)) if weights is None else weights[self.present[piece.levels]]

    def integrate(self, mode: Mode, roots: np.ndarray, precision: np.ndarray) -> Posterior:
        """The log of the integral of the likelihood times exp(-u'Su / 2), but for the nodes' scale."""
        free, size = self.problem.likelihood.free, self.places.shape[1]
        scores, residual = np.empty((len(free), self.problem.count)), np.zeros(self.problem.layout.size)
        spread, means, total = roots.swapaxes(1, 2) @ roots, mode.effects[self.places], 0.0
        covariances = spread.copy()
        for piece in self._visit(mode, roots, precision, "none"):
            chosen = self.present[piece.levels]
            total += piece.log_integral @ self._level_weights(piece)
            scores[:, piece.rows] = piece.row_means(piece.values.scores.values())
            weighted = piece.shares[:, :, None] * piece.residuals
            residual[self.places[chosen]] = weighted.sum(axis=0)
            means[chosen] = mean = np.einsum("ql,qla->la", piece.shares, piece.effects)
            covariances[chosen] = np.einsum("ql,qla,qlb->lab", piece.shares, piece.effects - mean, piece.effects - mean)
            # How the integral would change if the nodes were stretched: not at all, if the rule is exact.
            own = roots[chosen]
            stretch = np.tril(np.eye(size) + np.einsum("qa,qlb->lab", self.nodes, weighted) @ own.swapaxes(1, 2))
            spread[chosen] = own.swapaxes(1, 2) @ (stretch + np.tril(stretch, -1).swapaxes(1, 2)) @ own
        return Posterior(total, dict(zip(free, scores)), residual, means, covariances, spread)

    def information(
        self, mode: Mode, roots: np.ndarray, precision: np.ndarray, penalty: Penalty, following: np.ndarray
    ) -> np.ndarray:
        """That on the fixed coefficients, by Louis's formula: the mean information less the variance of the score.

        Both are taken with the effects `following` the coefficients, which changes neither their difference nor the
        integral, and keeps the two from being large and nearly equal.
        """
        problem, total = self.problem, self.problem.by_level(following).T @ penalty.times(following.T).T
        for piece in self._visit(mode, roots, precision, "observed"):
            outer = self._level_weights(piece)
            net = {k: problem.net_columns(k, following, piece.rows) for k in piece.values.scores}
            for (k, m), weight in zip(piece.values.curvatures, piece.row_means(piece.values.curvatures.values())):
                block = (net[k].T * (weight * outer.repeat(piece.sizes))) @ net[m]
                total += block if k == m else block + block.T
            scores = np.einsum(
                "qlr,lrp->qlp", piece.effects @ precision, following[self.places[self.present[piece.levels]]]
            )
            cells = np.arange(piece.shares.size).reshape(piece.shares.shape).T.repeat(piece.sizes, axis=0)
            for k, score in piece.values.scores.items():
                scores += (compressed(score.T, cells, piece.shares.size) @ net[k]).reshape(scores.shape)
            scores -= np.einsum("ql,qlp->lp", piece.shares, scores)
            scores = (scores * np.sqrt(piece.shares * outer)[:, :, None]).reshape(piece.shares.size, problem.fixed)
            total -= scores.T @ scores
        return total


def rule_of(problem: EffectsProblem, count: int) -> Quadrature | None:
    """The rule with this many nodes for each effect; None for Laplace's approximation, which may be exact."""
    if count > 1 and (count > _COUNTS[-1] or count ** _effects(problem) * problem.count > MAX_CELLS):
        raise ValueError(
            f"nodes={count} is over the limit of {_COUNTS[-1]} for each effect, or of {MAX_CELLS:,.0f} for all the "
            "nodes of a level times the rows."
        )
    return Quadrature(problem, count) if count > 1 and not problem.is_quadratic else None


def first_rule(problem: EffectsProblem) -> Quadrature | None:
    """The rule with which a climb begins. On small levels Laplace's approximation could lead it far astray."""
    first = 3 if problem.likelihood.family.kind == "continuous" else 5
    count = 1 if problem.level_size >= LARGE_LEVEL else {1: first, 2: 3}.get(_effects(problem), 1)
    return rule_of(problem, count if _is_affordable(problem, count) else 1)


def finer_rule(problem: EffectsProblem, rule: Quadrature | None) -> Quadrature | None:
    """The next rule, if there is one that can be afforded."""
    count = next((count for count in _COUNTS if count > (rule.count if rule else 1)), 1)
    return rule_of(problem, count) if _is_affordable(problem, count) else None


def _effects(problem: EffectsProblem) -> int:
    return (problem.layout.size - problem.layout.dense) // problem.layout.levels


def _is_affordable(problem: EffectsProblem, count: int) -> bool:
    return count ** _effects(problem) <= min(_MOST_WORK / _effects(problem) ** 2, MAX_CELLS / problem.count)
