"""The information on the variance parameters, in closed form.

Write G for the effects' covariance, S for its inverse, H for their information, and C for the inverse of H + S.
Laplace's approximation is the joint likelihood at the mode, less psi = log|I + GH| / 2. The formulas here let the
fixed coefficients change H only by a common factor, as a constant sigma does. That is exact for a normal response,
and close wherever levels have many rows.

Between levels in time or space, the second derivatives of psi would need all of C. They are replaced by the quadratic
form whose mean they are: the average information of Gilmour, Thompson and Cullis (1995).
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...design import Key
from ...linalg import inverses
from ...priors import SHAPE
from .integral import Integral
from .variances import VarianceParameters

#: One direction in which G can move: a random term, and a symmetric change of its covariance.
Move = tuple[Key, np.ndarray]


def closed_form(integral: Integral, variances: VarianceParameters, values: np.ndarray) -> np.ndarray:
    """The information on the fixed coefficients and on the variance parameters, which have these `values`."""
    peak, fixed = integral.peak, integral.problem.fixed
    thetas, solved, moves = peak.thetas, peak.solved, variances.moves
    jacobian = variances.jacobian(values)
    whole = variances.entries_of({key: inverses(thetas[key]) for key in variances.structures})
    whole = np.pad(whole, (0, jacobian.shape[1] - len(moves))) if peak.correlations else whole
    assert solved.curved is not None

    # The joint likelihood at the mode, as the mode follows each move.
    pull = peak.penalty.times(peak.mode.effects)
    shifts = (
        _linked_shifts(integral, moves) if peak.correlations else np.array([_moved(integral, m, pull) for m in moves])
    )
    forces = peak.penalty.times(shifts)
    weighted = integral.problem.by_level(forces.T)
    squares = shifts @ weighted - forces @ solved.curved.factor.solve(weighted)
    information = np.empty((fixed + len(values),) * 2)
    information[:fixed, :fixed] = solved.information
    information[fixed:, fixed:] = jacobian @ squares @ jacobian.T - variances.bend(
        values, integral.covariance_gradients
    )
    information[fixed:, :fixed] = jacobian @ (weighted.T @ solved.following)
    information[:fixed, fixed:] = information[fixed:, :fixed].T

    # psi. To multiply H by exp(t) is to multiply G by it.
    gradients = {
        key: (integral.problem.level_count(key) * thetas[key] - thetas[key] @ spread @ thetas[key]) / 2
        for key, spread in integral.spreads.items()
    }
    traces = squares / 2 if peak.correlations else expected_information(integral, moves)
    slopes, bend = np.array([np.vdot(gradients[key], change) for key, change in moves]), 0.0
    if peak.correlations:
        in_shapes = np.concatenate([integral.covariance_gradients[*key, SHAPE] for key in peak.correlations])
        slopes = np.append(slopes, shifts[len(moves) :] @ pull / 2 - in_shapes)
    elif integral.restricted:  # and to divide the smooth terms' penalty by it
        loadings, penalty = integral.restricted
        shifts = np.array([_moved(integral, move, loadings) for move in moves])
        traces = traces + _restricted_traces(integral, shifts, loadings)
        mixed = shifts.reshape(len(moves), -1) @ (penalty @ loadings).ravel() / 2
        slopes, bend = slopes - mixed, (penalty.trace() - np.vdot(penalty, penalty)) / 2 - mixed @ whole
    rates = np.append(integral.rates, np.zeros(len(values)))
    paths = np.concatenate([np.outer(integral.rates, whole), jacobian])
    crossed = np.outer(rates, np.append(integral.rates * (slopes @ whole + bend) / 2, jacobian @ slopes))
    return information - paths @ traces @ paths.T + crossed + crossed.T


def _linked_shifts(integral: Integral, moves: list[Move]) -> np.ndarray:
    """dG S u for each move, and then for each part of each kernel's shape, where it is -R dQ u."""
    peak, effects = integral.peak, integral.mode.effects
    pull = _times(integral, {key: peak.thetas[key] for key in integral.problem.places}, effects)
    found = [_moved(integral, move, pull) for move in moves]
    for key, own in peak.correlations.items():
        where = integral.problem.ranges[key]
        for slope, _ in own.slopes:
            found.append(np.zeros(len(effects)))
            found[-1][where] = -own.times(slope.times(effects[where]))
    return np.array(found)


def expected_information(integral: Integral, moves: list[Move]) -> np.ndarray:
    """tr(Q A Q B) / 2 for each pair of moves A and B, where Q = S - SCS."""
    peak, layout = integral.peak, integral.problem.layout
    inverse, dense = peak.mode.curved.factor.inverse(), layout.dense
    traces = np.zeros((len(moves), len(moves)))
    head = {a: move for a, move in enumerate(moves) if integral.problem.ranges[move[0]].start < dense}
    tail = {a: move for a, move in enumerate(moves) if a not in head}

    # The last factor's part of Q is one block a level, less what reaches it through the other factors.
    places = layout.places(layout.factors[-1])
    precision = _by_term(integral, peak.thetas)
    changes = np.array([_by_term(integral, dict([move])) for move in tail.values()])
    own, total = (precision - precision @ blocks @ precision for blocks in (inverse.within, inverse.among(places)))
    pairs = np.tensordot(integral.problem.by_level(own), 2 * total - own, (0, 0))
    traces[np.ix_([*tail], [*tail])] = np.tensordot(
        np.tensordot(changes, pairs, ([1, 2], [1, 2])), changes, ([1, 2], [2, 1])
    )
    if dense:
        pulled = _times(integral, peak.thetas, inverse.head)
        q = _times(integral, peak.thetas, inverse.identity() - inverse.transposed(pulled))
        through = {
            a: inverse.product(inverse.head, inverse.passed_on(precision @ c @ precision))
            for a, c in zip(tail, changes)
        }
        for group in (through, {a: _times(integral, dict([move]), q) for a, move in head.items()}):
            for a, left in group.items():
                left = inverse.transposed(left)
                for b in (b for b in group if b <= a):
                    traces[b, a] = traces[a, b] = traces[a, b] + np.einsum("ij,ij", left, group[b])
        for b, (key, change) in head.items():
            where = integral.problem.ranges[key]
            right = _times(integral, {key: peak.thetas[key] @ change}, pulled)[where]
            for a, left in through.items():
                traces[a, b] = traces[b, a] = np.vdot(left[where], right)
    return (traces + traces.T) / 4


def restricted_parts(integral: Integral, moves: list[Move], loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For coefficients with these `loadings` L: L A L' for each move A, and their `_restricted_traces`."""
    shifts = np.array([_moved(integral, move, loadings) for move in moves])
    return shifts @ loadings.T, _restricted_traces(integral, shifts, loadings)


def _restricted_traces(integral: Integral, shifts: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """What REML adds to the `expected_information`. It takes L'L from Q, and `shifts` are each move times L."""
    forces, squares = integral.peak.penalty.times(shifts), (shifts @ loadings.T).reshape(len(shifts), -1)
    solutions = integral.mode.curved.factor.solve(forces.reshape(-1, shifts.shape[2]).T).T.reshape(forces.shape)
    crossed = forces.reshape(len(shifts), -1) @ (shifts - solutions).reshape(len(shifts), -1).T
    return (squares @ squares.T - crossed - crossed.T) / 2


def _moved(integral: Integral, move: Move, effects: np.ndarray) -> np.ndarray:
    """A move times a vector of effects, or times each row of a matrix."""
    return _times(integral, dict([move]), effects.T).T


def _times(integral: Integral, blocks: Mapping[Key, np.ndarray], values: np.ndarray) -> np.ndarray:
    """A block-diagonal matrix, with each term's block for all its levels, times `values`. These may lack the tail."""
    found = np.zeros(values.shape)
    for key, block in blocks.items():
        if len(own := values[(where := integral.problem.ranges[key])]):
            shape = len(block), -1
            np.einsum("ab,bn->an", block, own.reshape(shape), out=found[where].reshape(shape))
    return found


def _by_term(integral: Integral, blocks: Mapping[Key, np.ndarray]) -> np.ndarray:
    """One level's block for the last factor, from those of its terms."""
    problem = integral.problem
    found = np.zeros(((problem.layout.size - problem.layout.dense) // problem.layout.levels,) * 2)
    for key, own in problem.last_effects.items():
        found[own, own] = blocks.get(key, 0.0)
    return found
