"""A family's closed forms, completed numerically and extended beyond the support.

The methods here take one-dimensional arrays of valid values, unless they say otherwise.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from ...autodiff import is_traced
from ..numerics import counting, discrete, stepping
from ..numerics.continuous import Continuous
from ..numerics.rows import by_row, once_per_distinct_row, take
from ..special.tails import from_smaller
from ..types import Array, Columns, Pair, RowFunction
from .definition import Definition
from .probability import NARROW, between, traced_probability

#: A density is nearly flat across an interval if its log changes by less than this between two points in it.
_FLAT = 0.02
#: A probability this close, relatively, to that at the top of an atom is taken to be it.
ROUNDING = 1e-14
#: A density's total may differ from 1 by this much: far over the integral's error, and too little to move a centile.
_UNACCOUNTED = 1e-4


def row_count(params: Mapping[str, Array]) -> int:
    """The number of rows in these columns."""
    return len(next(iter(params.values())))


def pooled_moments(shares: Sequence[Array], parts: Sequence[Pair]) -> Pair:
    """The mean and variance of a mixture, from the share, mean and variance of each part."""
    mean = sum(np.where(share > 0, share * part[0], 0.0) for share, part in zip(shares, parts))
    spreads = (
        np.where(share > 0, share * (part[1] + (part[0] - mean) ** 2), 0.0) for share, part in zip(shares, parts)
    )
    return mean, sum(spreads)


class Completed(Definition):
    """Tails, quantiles, moments and samples for any definition."""

    def start(self, y: Array, weights: Array, *args: Any, **data: Any) -> dict[str, float]:
        """Start values. A user's density whose cdf will be numerical is first shown to have a total of 1 there."""
        values = super().start(y, weights, *args, **data)
        if self.sums_tails and not self.log_density.__module__.startswith("gamlsspy."):
            first = dict(zip(self.row_data, args)) | data
            row = {name: np.ravel(value)[:1].astype(float) for name, value in (values | first).items()}
            if abs((total := self._total(row)) - 1) > _UNACCOUNTED:
                raise ValueError(
                    f"The probabilities of {self.name} add up to {total:.4g} at its start values, and not to 1. Check "
                    "its constant terms and its support, and list any point masses in `atoms`. A density with far "
                    "apart modes needs its own `log_tails`, or families.mixture."
                )
        return values

    @np.errstate(all="ignore")
    def _total(self, row: Columns) -> float:
        """The probability that the numerical methods find for one row."""
        if self.kind != "discrete":
            return float(np.exp(self.integrator().log_total(row))[0])
        log_f, low, high = self.densities(row), self.support.low, self.top(row)
        mode = discrete.find_mode(log_f, np.abs(next(iter(row.values()))) * row.get("bd", 1.0), low, high)
        return float(np.exp(discrete.log_total(log_f, mode, low, high))[0])

    def moments(self, *args: Any, **params: Any) -> Pair:
        """The mean and variance: inf if infinite and NaN if undefined."""
        if self.kind != "discrete":
            return self.with_atoms(*self.integrator().moments(params), params)
        return once_per_distinct_row(
            lambda rows: discrete.moments(self.densities(rows), self.support.low, self.top(rows), rows), params
        )

    def sample(self, rng: np.random.Generator, *args: Any, **params: Any) -> Array:
        """One draw for each row."""
        return self.invert(np.maximum(rng.random(row_count(params)), 2.0**-54), False, params)

    @property
    def sums_tails(self) -> bool:
        """Whether the tails of counts are summed from probabilities that are taken to be smooth, which is slow."""
        return type(self).log_tails is Definition.log_tails

    def densities(self, params: Columns) -> RowFunction:
        """The log-density of these rows, for many calls. A family may work out a dear constant here, once."""
        return by_row(self.log_density, params)

    def steps(self, *args: Any, **params: Any) -> stepping.Steps:
        """The probabilities of successive counts: by `ratio` if the family has one, and otherwise by the density."""

        def log_mass(y: Array, **columns: Array) -> Array:
            return np.where(y <= self.top(columns), self.log_density(y, **columns), -np.inf)

        def by_ratio(y: float, mass: Array, state: Columns) -> None:
            mass *= self.ratio(y, **state)

        steps = stepping.density_steps(log_mass, self.support.low, params)
        if self.ratio(self.support.low + 1.0, **take(params, slice(1))) is None:
            return steps
        return stepping.Steps(steps.first, steps.second, by_ratio, params)

    def integrator(self) -> Continuous:
        """Numerical calculations for the distribution of Y, given that it is not at an atom."""
        return Continuous(self._log_density_off_atoms if self.atoms else self.log_density, self.support)

    def log_masses(self, params: Columns) -> tuple[list[Array], Array]:
        """The log-probability of each atom, and of all other values together."""
        shape = np.broadcast(*params.values()).shape
        masses = [self.log_density(np.full(shape, atom), **params) for atom in self.atoms]
        return masses, np.log1p(-sum(np.exp(mass) for mass in masses))

    def off_atoms(self, y: Array) -> Array:
        """The values, with any that is an atom moved to the next float, where ``log_density`` is a density."""
        if not self.atoms:
            return y
        return np.where(np.isin(y, self.atoms), np.nextafter(y, np.where(y < self.support.high, np.inf, -np.inf)), y)

    def _log_density_off_atoms(self, y: Array, **params: Array) -> Array:
        return self.log_density(self.off_atoms(y), **params) - self.log_masses(params)[1]

    def with_atoms(self, mean: Array, variance: Array, params: Columns) -> Pair:
        """The moments of Y, from those of its continuous part."""
        if not self.atoms:
            return mean, variance
        masses, rest = self.log_masses(params)
        return pooled_moments(
            [np.exp(mass) for mass in (rest, *masses)], [(mean, variance), *((a, 0.0) for a in self.atoms)]
        )

    def _integrated_tails(self, y: Array, params: Columns) -> Pair:
        if not self.atoms:
            return self.integrator().log_tails(y, params)
        masses, rest = self.log_masses(params)
        lower, upper, rows = np.full(y.shape, -np.inf), np.zeros(y.shape), y > self.support.low
        if rows.any():
            lower[rows], upper[rows] = self.integrator().log_tails(y[rows], take(params, rows))
        lower, upper = lower + rest, upper + rest
        for atom, mass in zip(self.atoms, masses):
            lower = np.where(atom <= y, np.logaddexp(lower, mass), lower)
            upper = np.where(atom > y, np.logaddexp(upper, mass), upper)
        return from_smaller(lower, upper)

    def top(self, params: Mapping[str, Array]) -> Array:
        return params["bd"] if self.binomial else self.support.high

    def practical_bottom(self, params: Columns) -> Array:
        """For each row, the lower end of the support, or a higher point with under 1e-10 of the probability below."""
        return self.invert(np.zeros(row_count(params)), False, params)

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
        if is_traced(y, *params.values()):
            tails = self.log_tails(y, **params)
            if not is_traced(*tails):
                raise TypeError(f"{self.name} has no closed form to trace.")
            return np.where(inside, tails[0], lower), np.where(inside, tails[1], upper)
        if self.kind == "discrete":
            cost = stepping.SUMMED_TAIL if self.sums_tails else stepping.CLOSED_TAIL
            if (total := stepping.cdf(self.steps, np.where(inside, y, np.inf), low, cost, params)) is not None:
                left = np.isnan(total)
                lower, upper = np.where(left, lower, np.log(total)), np.where(left, upper, np.log1p(-total))
                inside &= left
        rows = slice(None) if inside.all() else inside
        if inside.any():
            lower[rows], upper[rows] = self.log_tails(y[rows], **take(params, rows))
        if (unknown := np.isnan(lower + upper)).any():
            y, params = y[unknown], take(params, unknown)
            if self.kind == "discrete":
                lower[unknown], upper[unknown] = discrete.log_tails(self.densities(params), y, low, self.top(params))
            else:
                lower[unknown], upper[unknown] = self._integrated_tails(y, params)
        return lower, upper

    def log_probability(self, low: Array, high: Array, params: Columns) -> Array:
        """log P(low < Y <= high), where either end may be infinite. The arguments broadcast. Traceable."""
        if is_traced(low, high, *params.values()):
            return traced_probability(self, self._log_probability, (low, high), self.top(params), params)
        low, high, *columns = np.broadcast_arrays(low, high, *params.values())
        flat = {name: column.ravel() for name, column in zip(params, columns)}
        return self._log_probability(low.ravel(), high.ravel(), flat).reshape(low.shape)

    def _log_probability(self, low: Array, high: Array, params: Columns) -> Array:
        if (high == np.inf).all():
            return self.log_tails_anywhere(low, **params)[1]
        if (low == -np.inf).all():
            return self.log_tails_anywhere(high, **params)[0]
        if self.kind == "discrete":
            low, high = np.floor(low), np.floor(high)
        value, beyond = between(self.log_tails_anywhere(low, **params), self.log_tails_anywhere(high, **params))
        narrow = (beyond > -NARROW) & (low < high)
        for atom in self.atoms:
            narrow &= (atom <= low) | (atom > high)
        if (rows := np.flatnonzero(narrow)).size:
            direct = self._log_narrow(low[rows], high[rows], take(params, rows))
            value[rows] = np.where(np.isnan(direct), value[rows], direct)
        return np.where(low < high, value, -np.inf)

    def _log_narrow(self, low: Array, high: Array, params: Columns) -> Array:
        """The log-probability by Gauss's two-point rule, for an integral or a sum; NaN unless the density is flat."""
        width, step = high - low, float(self.kind == "discrete")
        middle, reach = low + 0.5 * (width + step), width * np.sqrt((1.0 - (step / width) ** 2) / 12.0)
        left, right = (self.log_density(middle + side * reach, **params) for side in (-1.0, 1.0))
        usable = (np.abs(left - right) < _FLAT) & (low + step >= self.support.low) & (high <= self.top(params))
        return np.where(usable, np.log(0.5 * width) + np.logaddexp(left, right), np.nan)

    def just_below(self, y: Array) -> Array:
        """The point x for which Y > x means the same as Y >= y. Traceable."""
        if self.kind == "discrete":
            return np.ceil(y) - 1.0
        for atom in self.atoms:
            y = np.where(y == atom, np.nextafter(atom, -np.inf), y)
        return y

    def log_before(self, y: Array, **params: Array) -> Array:
        """log P(Y < y) at an atom."""
        return self.log_tails_anywhere(self.just_below(y), **params)[0]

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
        for atom in self.atoms if np.isnan(y).any() else ():
            at = np.full(y.shape, atom)
            start, end = (np.exp(self.log_tails_anywhere(x, **params)) for x in (self.just_below(at), at))
            from_below = (start[0] < below) & (below <= end[0] * (1.0 + ROUNDING))
            from_above = (end[1] * (1.0 - ROUNDING) <= above) & (above < start[1])
            y[np.isnan(y) & np.where(below < above, from_below, from_above)] = atom
        if (rows := np.isnan(y)).any():
            y[rows] = self.searched_quantile(below[rows], above[rows], take(params, rows))
        return y

    def searched_quantile(self, below: Array, above: Array, params: Columns) -> Array:
        """The quantile where no closed form gives it, and it is not an atom."""
        return Continuous(self.log_density, self.support).quantile(
            self.log_tails_anywhere, below, above, params, self.atoms
        )

    def rough_quantile(self, p: Array, upper: bool, params: Columns) -> Array:
        """A quantile that need not be exact, such as the start of a search for a count."""
        if self.kind != "discrete":
            return self.invert(p, upper, params)
        guess = self.quantile(*((1.0 - p, p) if upper else (p, 1.0 - p)), **params)
        return counting.guess_from_moments(*self.moments(**params), p, upper) if np.isnan(guess).all() else guess

    def invert(self, p: Array, upper: bool, params: dict[str, Array]) -> Array:
        """The inverse of the cdf or, if ``upper``, of the survival function."""
        if self.kind != "discrete":
            return self.solved_quantile(1.0 - p, p, **params) if upper else self.solved_quantile(p, 1.0 - p, **params)
        first, last = (p == 1, p == 0) if upper else (p == 0, p == 1)
        k = np.where(first, self.support.low, self.top(params))
        if (rows := ~(first | last)).any():
            p, params = p[rows], take(params, rows)
            guess = self.rough_quantile(p, upper, params)
            search = counting.Search(
                self.densities, self.log_tails_anywhere, self.steps, self.support.low, self.sums_tails
            )
            k[rows] = search.invert(p, upper, guess, self.top(params), params)
        return k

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
