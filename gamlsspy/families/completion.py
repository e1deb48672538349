"""A family's closed forms, completed numerically and extended beyond the support.

The methods here take one-dimensional arrays of valid values, unless they say otherwise.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from .definition import Definition
from .numerics import counting, discrete
from .numerics.continuous import Continuous
from .numerics.rows import once_per_distinct_row, take
from .types import Array, Pair


def row_count(params: Mapping[str, Array]) -> int:
    """The number of rows in these columns."""
    return len(next(iter(params.values())))


class Completed(Definition):
    """Tails, quantiles, moments and samples for any definition."""

    def moments(self, *args: Any, **params: Any) -> Pair:
        """The mean and variance: inf if infinite and NaN if undefined."""
        if self.kind != "discrete":
            return self.integrator().moments(params)
        return once_per_distinct_row(
            lambda rows: discrete.moments(self.log_density, self.support.low, self.top(rows), rows), params
        )

    def sample(self, rng: np.random.Generator, *args: Any, **params: Any) -> Array:
        """One draw for each row."""
        return self.invert(np.maximum(rng.random(row_count(params)), 2.0**-54), False, params)

    def integrator(self) -> Continuous:
        return Continuous(self.log_density, self.support)

    def top(self, params: Mapping[str, Array]) -> Array:
        return params["bd"] if self.binomial else self.support.high

    def log_density_anywhere(self, y: Array, **params: Array) -> Array:
        inside = self.support.contains(y) & (y <= self.top(params))
        value = np.full(y.shape, -np.inf)
        rows = slice(None) if inside.all() else inside
        if inside.any():
            value[rows] = self.log_density(y[rows], **take(params, rows))
        return value

    def log_tails_anywhere(self, y: Array, **params: Array) -> Pair:
        low = self.support.low
        y = np.floor(y) if self.kind == "discrete" else y
        under, over = y <= low if self.kind == "continuous" else y < low, y >= self.top(params)
        lower, upper = np.where(over, 0.0, -np.inf), np.where(over, -np.inf, 0.0)
        inside = ~(under | over)
        rows = slice(None) if inside.all() else inside
        if inside.any():
            lower[rows], upper[rows] = self.log_tails(y[rows], **take(params, rows))
        if (unknown := np.isnan(lower + upper)).any():
            y, params = y[unknown], take(params, unknown)
            if self.kind == "discrete":
                lower[unknown], upper[unknown] = discrete.log_tails(self.log_density, y, low, self.top(params), params)
            else:
                lower[unknown], upper[unknown] = self.integrator().log_tails(y, params)
        return lower, upper

    def log_before(self, y: Array, **params: Array) -> Array:
        """log P(Y < y) at an atom."""
        return self.log_tails_anywhere(y - 1.0, **params)[0]

    def sample_inside(self, rng: np.random.Generator, **params: Array) -> Array:
        y = self.sample(rng, **params)
        if self.kind != "continuous":
            return y
        # A draw that rounds to an end of the support would have no likelihood.
        return np.clip(y, np.nextafter(self.support.low, np.inf), np.nextafter(self.support.high, -np.inf))

    def solved_quantile(self, below: Array, above: Array, **params: Array) -> Array:
        """The quantile of a family that is not discrete."""
        y = np.array(np.broadcast_to(self.quantile(below, above, **params), below.shape), dtype=float)
        y[np.isnan(y) & (below <= 0)] = self.support.low
        y[np.isnan(y) & (above <= 0)] = self.support.high
        if (rows := np.isnan(y)).any():
            y[rows] = self.integrator().quantile(self.log_tails_anywhere, below[rows], above[rows], take(params, rows))
        return y

    def invert(self, p: Array, upper: bool, params: dict[str, Array]) -> Array:
        """The inverse of the cdf or, if ``upper``, of the survival function."""
        if self.kind != "discrete":
            return self.solved_quantile(1.0 - p, p, **params) if upper else self.solved_quantile(p, 1.0 - p, **params)
        slack = 1e-13 * np.minimum(p, 1.0 - p)

        def reached(k: Array, rows: Array) -> Array:
            tail = np.exp(self.log_tails_anywhere(k, **take(params, rows))[upper])
            return tail <= (p + slack)[rows] if upper else tail >= (p - slack)[rows]

        guess, sd = self.quantile(*((1.0 - p, p) if upper else (p, 1.0 - p)), **params), 1.0
        if np.isnan(guess).all():
            mean, variance = self.moments(**params)
            sd = np.sqrt(variance)
            guess = mean + 0.5 + sd * special.ndtri(p) * (-1.0 if upper else 1.0)
        usable = np.isfinite(guess)
        first, last = (p == 1, p == 0) if upper else (p == 0, p == 1)
        guess = np.where(first | last, np.nan, np.where(usable, guess, 0.0))
        low, top = self.support.low, self.top(params)
        k = counting.count_up(self.log_density_anywhere, self.ratio, 1.0 - p if upper else p, guess, low, params)
        step = np.where(usable, np.maximum(sd / 8.0, 1.0), 1.0)
        k = np.fmin(k, discrete.first_true(reached, np.where(np.isnan(k), guess, np.nan), step, low, top))
        return np.where(first, low, np.where(last, top, k))

    def zscore_of_rows(self, y: Array, u: Array, **params: Array) -> Array:
        if (score := self.normal_score(y, **params)) is not None:
            return np.where(y <= self.support.low, -np.inf, np.where(y >= self.support.high, np.inf, score))
        lower, upper = self.log_tails_anywhere(y, **params)
        if self.kind != "continuous":
            atoms = np.isin(y, self.atoms) if self.atoms else self.support.contains(y)
            y, u, params = y[atoms], np.clip(u[atoms], 2.0**-53, 1.0 - 2.0**-53), take(params, atoms)
            lower[atoms], upper[atoms] = self._log_tails_within(y, u, lower[atoms], upper[atoms], params)
        score = special.ndtri_exp(np.minimum(lower, upper))
        return np.where(lower < upper, score, -score)

    def _log_tails_within(self, y: Array, u: Array, lower: Array, upper: Array, params: dict[str, Array]) -> Pair:
        """The tails at the share ``u`` of an atom, given those at its top."""
        rest = self.log_density_anywhere(y, **params) + np.log1p(-u)
        removed = np.exp(rest - lower)
        inner = lower + np.log1p(-removed)
        if (rows := ~(removed < 0.99)).any():  # the subtraction would lose digits
            before = self.log_before(y[rows], **take(params, rows))
            inner[rows] = np.logaddexp(before + np.log1p(-u[rows]), lower[rows] + np.log(u[rows]))
        return inner, np.logaddexp(upper, rest)
