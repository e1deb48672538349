"""Integrals over a fitted distribution that scores need, for any family."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy import special

from ..families import Distribution

_CELLS = 500_000
#: A discrete distribution spread over more counts than this is integrated like a continuous one.
_MAX_COUNTS = 8192
_TAIL = 1e-8
#: Quantiles are taken no further out than this. A Box-Cox tail can explode beyond, with no bearing on any sample.
_TRIM = 1e-6

# The tanh-sinh rule on (0, 1), which copes with a quantile function's unbounded ends.
_T = np.linspace(-2.8, 2.8, 29)[:, None]
_NODES = special.expit(np.pi * np.sinh(_T))
_WEIGHTS = 0.2 * np.pi * np.cosh(_T) * _NODES * (1 - _NODES)


def crps(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """Each row's continuous ranked probability score, the integral of (F(t) - [y <= t])^2. The arrays hold no NaN."""
    score, family = np.empty(len(y)), distribution.family
    summed = np.zeros(len(y), dtype=bool)
    if family.kind == "discrete":
        low = distribution.ppf(_TAIL)
        sizes = 2 ** np.ceil(np.log2(distribution.isf(_TAIL) - low + 1))
        summed = sizes <= _MAX_COUNTS
        for size in np.unique(sizes[summed]).astype(int):
            for rows in _blocks(sizes == size, size):
                score[rows] = _by_counts(distribution.take(rows), y[rows], low[rows], size)
    for rows in _blocks(~summed, len(_T)):
        score[rows] = _by_quantiles(distribution.take(rows), y[rows])
    return score


def expected_value(distribution: Distribution) -> np.ndarray:
    """The mean. Where it is infinite only through a tail too remote to be seen, the mean without that tail.

    That is so for a Box-Cox family with a negative nu, the usual fit to growth data.
    """
    mean = np.array(distribution.mean())
    if distribution.family.kind == "continuous":
        for rows in _blocks(np.isinf(mean), len(_T)):
            wide, narrow = (
                (_WEIGHTS * distribution.take(rows).ppf(np.clip(_NODES, trim, 1 - trim))).sum(axis=0)
                for trim in (_TRIM, 10 * _TRIM)
            )
            mean[rows] = np.where(np.abs(wide - narrow) < 0.01 * np.abs(narrow), wide, mean[rows])
    return mean


def _blocks(chosen: np.ndarray, width: int) -> list[np.ndarray]:
    rows, step = np.flatnonzero(chosen), _CELLS // width
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _by_counts(distribution: Distribution, y: np.ndarray, low: np.ndarray, size: int) -> np.ndarray:
    counts = low + np.arange(size)[:, None]
    cdf = np.cumsum(distribution.pdf(counts), axis=0)
    outside = np.maximum(low - y, 0) + np.maximum(y - counts[-1] - 1, 0)
    return ((cdf - (y <= counts)) ** 2).sum(axis=0) + outside


def _by_quantiles(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """Twice the pinball loss, integrated over probabilities in pieces that end at each kink."""
    family = distribution.family
    edges = [np.zeros(len(y)), distribution.cdf(y), np.ones(len(y))]
    if family.kind != "continuous":
        edges.append(distribution.cdf(family.support.low))
    if family.kind == "mixed" and np.isfinite(family.support.high):
        edges.append(distribution.cdf(np.nextafter(family.support.high, 0)))
    ends, total = np.sort(edges, axis=0), np.zeros(len(y))
    for start, stop in pairwise(ends):
        p = np.clip(start + (stop - start) * _NODES, _TRIM, 1 - _TRIM)
        gap = y - distribution.ppf(p)
        total += 2 * (stop - start) * (_WEIGHTS * gap * (p - (gap < 0))).sum(axis=0)
    return total
