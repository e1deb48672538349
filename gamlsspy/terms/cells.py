"""Points that stand for many rows: a sample for a set-up that is slow, and knots that are no row's values."""

from __future__ import annotations

import heapq

import numpy as np

from ..distinct import distinct_rows


def distinct_points(points: np.ndarray) -> np.ndarray:
    """The distinct rows, in an order that does not depend on the order they came in."""
    if points.shape[1] == 1:
        return np.unique(points)[:, None]
    points = points[distinct_rows([points]).examples]
    spread = np.ptp(points, axis=0)
    # Along a direction with unrelated slopes, different points all but never coincide. One sort is then enough.
    slopes = np.pi ** -np.arange(points.shape[1]) / np.where(spread > 0, spread, 1.0)
    position = sum((column - column.min()) * slope for column, slope in zip(points.T, slopes))
    return points[np.argsort(position)]


def thinned(count: int, most: int) -> np.ndarray:
    """The positions of at most `most` of `count` sorted items: one from each of `most` equal stretches.

    It is drawn, with a fixed seed, because an even stride could fall in step with a grid of values.
    """
    if count <= most:
        return np.arange(count)
    edges = np.linspace(0, count, most + 1).astype(int)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def cell_centres(points: np.ndarray, count: int) -> np.ndarray:
    """The centres of `count` boxes that tile the range of `points`, and are smaller where those are dense.

    The box with the most points times squared size is halved along its longest side, until there are enough.
    Every centre is thus a point of a regular grid, which depends on the data only through their range.
    """
    boxes = [(0.0, 0, points.min(axis=0), points.max(axis=0), points)]
    for step in range(1, count):
        _, _, low, high, inside = heapq.heappop(boxes)
        side = int(np.argmax(np.float32(high - low)))  # single precision, so that rounding does not break ties
        lower_top, upper_bottom = high.copy(), low.copy()
        lower_top[side] = upper_bottom[side] = (low[side] + high[side]) / 2
        below = inside[:, side] < lower_top[side]
        size = float(np.float32(np.sum((lower_top - low) ** 2)))
        for half, (start, end, held) in enumerate(
            [(low, lower_top, inside[below]), (upper_bottom, high, inside[~below])]
        ):
            heapq.heappush(boxes, (-(len(held) + 0.1) * size, 2 * step + half, start, end, held))
    return np.array([(low + high) / 2 for _, _, low, high, _ in sorted(boxes, key=lambda box: box[1])])
