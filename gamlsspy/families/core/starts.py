"""Weighted summaries of a response, from which families take their start values."""

import math

import numpy as np
from scipy import special

from ..types import Array


def weighted_mean(y: Array, weights: Array) -> float:
    """The weighted mean."""
    return float(weights.dot(y) / weights.sum())


def _sample_size(weights: Array) -> float:
    """Whole-number weights are frequencies. Otherwise only their ratios matter."""
    return float(np.count_nonzero(weights) if np.count_nonzero(weights != np.floor(weights)) else weights.sum())


def mean_sd(y: Array, weights: Array) -> tuple[float, float]:
    """The weighted mean and sample standard deviation, from which a family can make its start values.

    Parameters
    ----------
    y : ndarray
        The responses.
    weights : ndarray
        Their weights.

    Returns
    -------
    tuple of float
        The mean and the standard deviation, which is positive even if `y` is constant.

    Examples
    --------
    >>> import gamlsspy as gl, numpy as np
    >>> gl.families.mean_sd(np.array([1.0, 2.0, 3.0]), np.ones(3))
    (2.0, 1.0)
    """
    total, size = weights.sum(), _sample_size(weights)
    mean = float(weights.dot(y) / total)
    sd = math.sqrt(weights.dot(np.square(y - mean)) / total * size / max(size - 1.0, 1.0))
    return mean, sd if sd > 1e-15 * abs(mean) else 0.1 * abs(mean) or 1.0


def extreme_value_start(y: Array, weights: Array) -> tuple[float, float]:
    """Location and scale for a density ``exp(z - exp(z))``, such that no row overflows."""
    mean, sd = mean_sd(y, weights)
    top = float(np.max(y))
    scale = max(sd * np.sqrt(6.0) / np.pi, (top - mean) / 100.0)
    return top + scale * float(np.log(weighted_mean(np.exp((y - top) / scale), weights))), float(scale)


def share(events: Array, weights: Array, trials: Array = 1.0) -> float:
    """The weighted proportion of events, kept off 0 and 1 by half a row."""
    total = float(np.sum(weights * trials))
    margin = min(0.5 * float(np.sum(weights)) / (total * _sample_size(weights)), 0.25) if total > 0 else 0.5
    return float(np.clip(np.dot(weights, events) / (total or 1.0), margin, 1.0 - margin))


def count_start(y: Array, weights: Array) -> tuple[float, float]:
    """A positive mean m, and the s in ``variance = m + s m^2`` kept away from the Poisson limit."""
    mean, sd = mean_sd(y, weights)
    mean = mean or 0.5 / _sample_size(weights)
    return mean, min(max((sd * sd - mean) / (mean * mean), 0.1 / (1.0 + mean)), 10.0)


def gamma_start(y: Array, weights: Array) -> tuple[float, float]:
    """The mean and coefficient of variation of a gamma distribution, close to maximum likelihood."""
    mean = weighted_mean(y, weights)
    gap = float(np.log(mean)) - weighted_mean(np.log(y), weights)
    if gap < 1e-8:
        return mean, mean_sd(y, weights)[1] / mean
    # log(shape) - digamma(shape) is close to v / 2 + v^2 / 12, where v = 1 / shape.
    return mean, float(np.sqrt(4.0 * gap / (1.0 + np.sqrt(1.0 + 4.0 * gap / 3.0))))


def beta_start(y: Array, weights: Array) -> tuple[float, float]:
    """The mean and precision (the sum of the shapes) of a beta distribution."""
    mean, sd = mean_sd(y, weights)
    return mean, max(mean * (1.0 - mean) / sd**2 - 1.0, 0.2)


def logit_start(y: Array, weights: Array) -> tuple[float, float]:
    """The centre of a proportion and its standard deviation on the logit scale."""
    mean, sd = mean_sd(special.logit(y), weights)
    return float(special.expit(mean)), sd


def resistant_start(y: Array, weights: Array) -> tuple[float, float]:
    """A centre and a spread that outliers do not dominate: the mean and sd, reweighted as by a t distribution."""
    centre, spread = mean_sd(y, weights)
    for _ in range(12):
        trust = weights / (4.0 + np.square((y - centre) / spread))
        centre = weighted_mean(y, trust)
        previous, spread = spread, 1.15 * float(np.sqrt(weighted_mean(np.square(y - centre), trust))) or spread
        if spread > 0.9 * previous:
            break
    return centre, spread
