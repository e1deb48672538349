"""Tail probabilities that NumPy cannot trace, such as the incomplete gamma function, made into steps of a graph.

Their derivative in the variable is known from the density, so that only the shapes are differenced.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy import special

from ...autodiff import NUMERIC_POSITIVE, Differenced, is_traced, primitive
from ..types import Array, Pair
from .panels import by_panels
from .smooth import LOG_SQRT_2PI, stirling_error

Tails = Callable[..., Pair]


def traced_tails(tails: Tails, log_density: Callable[..., Array], *shapes: Differenced | None) -> Tails:
    """``tails(x, *shapes)`` for use in a graph, given the traceable ``log_density(x, *shapes)``.

    Each of ``shapes`` says how that argument is differenced, or is None for data.
    """

    def slope(*args: Array) -> Array:
        lower, upper = both(*args)
        return np.exp(log_density(*args) - lower - upper)

    # The log odds hold both tails to full accuracy, and are smooth where the smaller tail changes sides.
    @primitive(slope, *shapes)
    @by_panels
    def log_odds(*args: Array) -> Array:
        lower, upper = tails(*(np.atleast_1d(x) for x in np.broadcast_arrays(*args)))
        return (lower - upper).reshape(np.broadcast(*args).shape)

    def both(*args: Array) -> Pair:
        value = log_odds(*args)
        return special.log_expit(value), special.log_expit(-value)

    return both


# In both functions below the variable is measured from the centre of the distribution. A step in a shape then
# changes the spread alone, which stays smooth however large the shape is.


def traceable_gamma(tails: Tails) -> Tails:
    """Let ``tails(a, x, log_x)`` of a gamma distribution be traced."""
    traced = traced_tails(
        lambda r, a: tails(a, a * np.exp(r), np.log(a) + r),
        lambda r, a: 0.5 * np.log(a) - LOG_SQRT_2PI - stirling_error(1.0 / a) - a * (np.expm1(r) - r),
        NUMERIC_POSITIVE,
    )

    @functools.wraps(tails)
    def call(a: Array, x: Array, log_x: Array = None) -> Pair:
        if not is_traced(a, x):
            return tails(a, x, log_x)
        return traced((np.log(x) if log_x is None else log_x) - np.log(a), a)

    return call


def traceable_beta(tails: Tails) -> Tails:
    """Let ``tails(a, b, log_odds)`` of a beta distribution be traced."""

    def log_density(d: Array, a: Array, b: Array) -> Array:
        t = d + np.log(a / b)
        return a * special.log_expit(t) + b * special.log_expit(-t) - special.betaln(a, b)

    traced = traced_tails(lambda d, a, b: tails(a, b, d + np.log(a / b)), log_density, *[NUMERIC_POSITIVE] * 2)

    @functools.wraps(tails)
    def call(a: Array, b: Array, log_odds: Array) -> Pair:
        if not is_traced(a, b, log_odds):
            return tails(a, b, log_odds)
        return traced(log_odds - np.log(a) + np.log(b), a, b)

    return call
