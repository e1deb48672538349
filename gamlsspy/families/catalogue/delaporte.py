"""The Delaporte family: the sum of a Poisson count and a negative binomial one."""

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from ...autodiff import is_traced
from ..core.base import Parameter
from ..numerics import discrete
from ..numerics.gamma_moment import log_gamma_moment
from ..numerics.quadrature import log_integral
from ..numerics.rows import by_row, take
from ..numerics.stepping import Steps
from ..ranges import UNIT
from ..special.tails import from_smaller, from_tail, gamma_log_quantile, gamma_tails, log_gamma_front
from ..types import Array, Columns, Pair
from .common import MEAN, positive
from .counts import NBI, PO, Counts, poisson_draws

#: Above this count, an integral for the tails of DEL takes fewer terms than the sum.
_LARGE_COUNT = 60
#: So many standard deviations above its Poisson part, a count of DEL has tails that one Gauss-Hermite rule can give.
_CLEAR = 8.5
#: That rule is trusted if its last two Hermite terms are under this share of the result. Its error is far smaller.
_RESOLVED = 1e-8
_NODES, _WEIGHTS = hermite_e.hermegauss(16)
_LAST_TERMS = hermite_e.hermevander(_NODES, 15)[:, -2:] / np.sqrt(special.factorial([14, 15]))


def _delaporte_sum(**params: Array) -> Pair:
    """The log tails at ``y`` of a Poisson count with this ``rate`` plus an NBI count, summed over the first."""

    def convolve(side: int, rows: Array) -> Array:
        def term(j: Array, y: Array, rate: Array, mu: Array, sigma: Array) -> Array:
            return PO().log_density(j, rate) + NBI().log_tails(y - j, mu, sigma)[side]

        some = take(params, rows)
        terms = by_row(term, some)
        return discrete.log_total(terms, discrete.find_mode(terms, some["rate"], 0.0, some["y"]), 0.0, some["y"])

    lower, upper = convolve(0, slice(None)), np.full(params["y"].shape, np.nan)
    if (rows := lower > -0.01).any():
        upper[rows] = np.logaddexp(convolve(1, rows), PO().log_tails(params["y"][rows], params["rate"][rows])[1])
    return from_smaller(lower, upper)


def _delaporte_integral(y: Array, rate: Array, mu: Array, sigma: Array) -> Pair:
    """The same as an integral, for an NBI count that is not much narrower than the Poisson one.

    The count is at most y if event y + 1 of a Poisson process comes after the time rate + mu G. The integral is
    over the log of that event's time less the rate.
    """
    shape = y + 1.0
    start = np.maximum(shape - rate, np.sqrt(shape))

    def by_hermite(side: int, rows: Array) -> Array:
        at = rows[:, None]
        # The cube root of the event's time is very nearly normal.
        root = _NODES / (3.0 * np.sqrt(shape[at]))
        log_ratio = 3.0 * np.log1p(root)
        weights = log_gamma_front(shape[at], log_ratio) - log_ratio / 3.0 + 0.5 * (_NODES**2 - np.log(shape[at]))
        wait = shape[at] - rate[at] + shape[at] * np.expm1(log_ratio)
        g = weights + gamma_tails(1.0 / sigma[at], wait / (mu[at] * sigma[at]))[side]
        top = g.max(axis=1)
        terms = np.exp(g - top[:, None]) * _WEIGHTS
        total = terms.sum(axis=1)
        return np.where(np.abs(terms @ _LAST_TERMS).max(axis=1) < _RESOLVED * total, top + np.log(total), np.nan)

    def log_tail(side: int, rows: Array) -> Array:
        value, clear = np.full(rows.size, np.nan), (shape - rate > _CLEAR * np.sqrt(shape))[rows]
        value[clear] = by_hermite(side, rows[clear])
        if (rest := np.isnan(value)).any():
            value[rest] = by_panels(side, rows[rest])
        return value

    def by_panels(side: int, rows: Array) -> Array:
        def part(unit: Array, length: Array) -> Array:
            def integrand(v: Array, some: Array) -> Array:
                at = rows[some, None]
                log_wait = np.log(start[at]) + unit[some, None] * np.sinh(v)
                log_ratio = np.log1p((rate[at] - shape[at] + np.exp(log_wait)) / shape[at])
                density = log_gamma_front(shape[at], log_ratio) - log_ratio + log_wait + np.log(np.cosh(v))
                log_x = log_wait - np.log(mu[at] * sigma[at])
                return density + gamma_tails(1.0 / sigma[at], np.exp(log_x), log_x)[side]

            return log_integral(integrand, length, 1e-14 * np.sqrt(shape[rows]), np.zeros(rows.size, dtype=bool))

        unit = 5.0 * np.sqrt(shape[rows]) / start[rows]
        both = np.logaddexp(*(part(sign * unit, np.arcsinh(100.0 / unit)) for sign in (-1.0, 1.0)))
        return both + np.log(unit / shape[rows])

    is_lower, tail = y < rate + mu, np.empty(y.shape)
    rows = np.flatnonzero(is_lower)
    tail[rows] = log_tail(0, rows)
    is_lower[rows] = tail[rows] < -0.01
    rows = np.flatnonzero(~is_lower)
    tail[rows] = np.logaddexp(log_tail(1, rows), PO().log_tails(y[rows], rate[rows])[1])
    return from_tail(tail, is_lower)


class DEL(Counts):
    """The sum of a Poisson count with mean mu nu and an NBI count with mean mu (1 - nu) and dispersion sigma.

    Mean: ``mu``
    """

    description = "Delaporte"
    parameters = (MEAN, positive("sigma", "dispersion"), Parameter("nu", "logit", UNIT, "Poisson share", 0.2))
    limits = {("sigma", "low"): "PO", ("nu", "low"): "NBI", ("nu", "high"): "PO"}

    def log_density(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        excess = sigma * mu * (1.0 - nu)
        moment = log_gamma_moment(y, -special.logit(nu) - np.log1p(excess), np.log(sigma))
        return PO().log_density(y, mu * nu) - np.log1p(excess) / sigma + moment

    @property
    def sums_tails(self) -> bool:
        return True

    def practical_bottom(self, params: Columns) -> Array:
        # The count is at least its Poisson part, whose lower tail is lighter than a normal one.
        rate = params["mu"] * params["nu"]
        return np.floor(np.maximum(rate - 6.5 * np.sqrt(rate), 0.0))

    def steps(self, mu: Array, sigma: Array, nu: Array) -> Steps:
        def advance(y: float, mass: Array, state: Columns) -> None:
            # The ratio of successive probabilities is (rate + rest) / (y + 1). All the terms are positive.
            rate, rest = state["rate"], state["rest"]
            rest = state["rest"] = state["first"] + y * state["limit"] * (rest / (rate + rest))
            mass *= rate + rest
            mass *= 1.0 / (y + 1.0)

        rate, excess = mu * nu, sigma * mu * (1.0 - nu)
        zero, rest = np.exp(-rate - np.log1p(excess) / sigma), mu * (1.0 - nu) / (1.0 + excess)
        state = {"rate": rate, "rest": rest, "first": rest, "limit": sigma * rest}
        return Steps(zero, zero * (rate + rest), advance, state)

    def log_tails(self, y: Array, mu: Array, sigma: Array, nu: Array) -> Pair:
        if is_traced(y, mu, sigma, nu):
            return np.nan, np.nan
        params = {"y": y, "rate": mu * nu, "mu": mu * (1.0 - nu), "sigma": sigma}
        tails = np.empty((2, y.size))
        large = (y > _LARGE_COUNT) & (params["mu"] ** 2 * sigma > 0.1 * y)
        for rows, method in ((large, _delaporte_integral), (~large, _delaporte_sum)):
            if rows.any():
                tails[:, rows] = method(**take(params, rows))
        return tails[0], tails[1]

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array, nu: Array) -> Array:
        # A shifted gamma distribution with the same three cumulants, which for large counts is nearly exact.
        rest = mu * (1.0 - nu)
        second, third = mu + sigma * rest**2, mu + sigma * rest**2 * (3.0 + 2.0 * sigma * rest)
        scale = 0.5 * third / second
        shape = second / scale**2
        return mu + 0.5 + scale * (np.exp(gamma_log_quantile(shape, below, above)) - shape)

    def moments(self, mu: Array, sigma: Array, nu: Array) -> Pair:
        return mu, mu + sigma * (mu * (1.0 - nu)) ** 2

    def sample(self, rng: np.random.Generator, mu: Array, sigma: Array, nu: Array) -> Array:
        return poisson_draws(rng, mu * (nu + (1.0 - nu) * rng.gamma(1.0 / sigma, sigma)))
