"""Central differences, for functions whose derivatives are not known."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

#: How many times a function is differentiated in each of its arguments.
Orders = tuple[int, ...]

#: The step for first and second differences, as a share of the distance over which the function bends. It is near
#: the fourth root of the rounding error, which balances rounding against curvature in a second difference.
STEP = 2.0**-13
#: Probabilities that are summed or integrated hold about twelve digits, and so need a longer step.
_COARSE_STEP = 4.0 * STEP
#: A step is chosen again if the function shows it to be too long, or too short, by these factors.
_TOO_LONG, _TOO_SHORT = 2.0, 32.0
#: A step changes by at most this factor at once, and at most this many times.
_MOST_CHANGE, _TRIES = 256.0, 6


def widening(orders: Orders) -> float:
    """The multiple of `STEP` for a derivative: from the third on, rounding would swamp so short a step."""
    return {1: 1.0, 2: 1.0, 3: 32.0}.get(sum(orders), 128.0)


def raised(orders: Orders, position: int) -> Orders:
    """The orders after one more differentiation in this argument."""
    return tuple(order + (k == position) for k, order in enumerate(orders))


@functools.cache
def stencil(orders: Orders) -> tuple[tuple[Orders, float], ...]:
    """The offsets (in steps) and weights of a central difference, whose error is of the order of a step squared."""
    if sorted(orders)[-2:] == [1, 1] and sum(orders) == 2:
        # This form needs only two points beyond those of the first differences.
        axes = [raised((0,) * len(orders), k) for k, order in enumerate(orders) if order]
        half = [(orders, 0.5), *((axis, -0.5) for axis in axes)]
        return (((0,) * len(orders), 1.0), *half, *((tuple(-j for j in at), weight) for at, weight in half))
    lines = []
    for order in orders:
        weights = np.array([0.5, 0.0, -0.5] if order % 2 else [1.0])
        for _ in range(order // 2):
            weights = np.convolve(weights, [1.0, -2.0, 1.0])
        lines.append([(len(weights) // 2 - j, float(weight)) for j, weight in enumerate(weights) if weight])
    points = itertools.product(*lines)
    return tuple((tuple(j for j, _ in point), math.prod(weight for _, weight in point)) for point in points)


def _power_of_two(step: Any) -> Any:
    """Adding such a step to a much larger number rounds nothing."""
    return np.exp2(np.rint(np.log2(step)))


class Differences:
    """The derivatives of a log-probability at one point for each row, with steps that suit that row.

    Parameters
    ----------
    function : callable
        ``function(rows, point)``: its values on these rows, which may repeat, at a list of one array an argument.
    point, value : arrays
        Where the derivatives are wanted, and the function's value there.
    sizes : arrays
        For each argument, a first guess at the distance over which the function bends.
    locations : bools
        The arguments that are sure to move the probability, so that a step which does not must be too short.
    """

    def __init__(
        self,
        function: Callable[[Any, list[Any]], Any],
        point: Sequence[Any],
        value: Any,
        sizes: Sequence[Any],
        locations: Sequence[bool],
    ) -> None:
        self._function, self._point, self._value = function, point, value
        self._sizes, self._locations = sizes, locations
        self._origin = (0,) * len(point)
        self._steps: dict[int, Any] = {}
        self._changes: dict[tuple[float, ...], Any] = {self._origin: 0.0}

    def derivative(self, orders: Orders) -> Any:
        """One derivative. Evaluations are shared with those asked for before."""
        wider = max(0.5 * widening(orders), 1.0)
        divisor = math.prod((wider * self._step(k)) ** order for k, order in enumerate(orders) if order)
        weights = {tuple(wider * j for j in offsets): weight for offsets, weight in stencil(orders)}
        if new := [offsets for offsets in weights if offsets not in self._changes]:
            self._changes.update(zip(new, self._change(np.arange(len(self._value)), new)))
        return sum(weight * self._changes[offsets] for offsets, weight in weights.items()) / divisor

    def _change(self, rows: Any, points: Sequence[tuple[float, ...]]) -> Any:
        """The change in the function at each of these offsets, all found in one call."""
        moved = [
            np.concatenate([x[rows] + at[k] * self._steps[k][rows] if at[k] else x[rows] for at in points])
            for k, x in enumerate(self._point)
        ]
        return self._function(np.tile(rows, len(points)), moved).reshape(len(points), -1) - self._value[rows]

    def _step(self, k: int) -> Any:
        if k in self._steps:
            return self._steps[k]
        step = self._steps[k] = _power_of_two(_COARSE_STEP * self._sizes[k])
        forward = raised(self._origin, k)
        sides = [forward, tuple(-j for j in forward)]
        changes, rows = np.empty((2, len(step))), np.arange(len(step))
        for remaining in reversed(range(_TRIES)):
            changes[:, rows] = self._change(rows, sides)
            # Rounding grows with the size of a log-probability, so changes count relative to it.
            up, down = changes[:, rows] / np.maximum(np.abs(self._value[rows]), 1.0)
            moved = np.maximum(0.5 * np.abs(up - down), np.sqrt(np.abs(up + down)))
            factor = np.fmin(np.fmax(_COARSE_STEP / moved, 1.0 / _MOST_CHANGE), _MOST_CHANGE)
            # A probability near one hardly moves, whatever the step.
            short = self._locations[k] & (factor > _TOO_SHORT) & (self._value[rows] < -0.1)
            again = short | (factor < 1.0 / _TOO_LONG)
            rows = rows[again]
            if not (rows.size and remaining):
                break
            step[rows] *= _power_of_two(factor[again])
        self._changes.update(zip(sides, changes))
        return step
