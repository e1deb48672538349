"""The Conway-Maxwell-Poisson family, by its mean (Huang 2017, Statistical Modelling 17, 359-380).

With nu = 1 / sigma, P(y) is proportional to lambda^y / y!^nu, and lambda is whatever makes the mean mu. To keep its
digits at any size of count, that is written here as

    log P(y) = nu L(y) + tilt (y - mu) - total,

where L is the log of the Poisson probability with mean floor(mu) + 1. That has equal terms on the two sides of mu, so
the tilt stays moderate however large nu is. This is an exponential family in tilt and nu, so the derivatives of the
log-probability are moments, which are summed beside the total.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import special

from ...autodiff import is_traced
from ...distinct import distinct_rows
from ..core.base import Family
from ..core.starts import count_start, mean_sd
from ..numerics.counting import guess_from_moments
from ..numerics.rows import by_row, in_blocks
from ..numerics.stepping import Steps
from ..ranges import COUNTS
from ..special.jets import traced_jet
from ..types import Array, Columns, Pair, RowFunction
from .common import MEAN, positive
from .double import log_poisson

#: Sums leave out the terms that are this far under the largest, on the log scale.
_NEGLIGIBLE = 40.0
#: A range of counts is summed one by one, in the shortest of these runs that holds it.
_RUNS = (16, 32, 64, 128)
#: In a longer range the terms are smooth, and sum to their integral. If they are clear of zero they are nearly normal,
#: and the trapezium rule with this many nodes is exact to rounding.
_EVEN = 36
#: Otherwise the first counts are summed, and hand over to the integral along a normal cdf with this centre and sd,
#: which is as smooth as the terms. The trapezium rule in log y with this many nodes is then exact to about 1e-13.
_HANDOVER, _BLEND, _NODES = 16.0, 2.0, 160
_FIRST = np.arange(2 * _HANDOVER)
#: Newton's method converges quadratically, so a step under this many sds of the tilt is its last.
_LAST_STEP, _MOST_STEPS = 1e-8, 40


def _log_term(y: Array, mu: Array, nu: Array, tilt: Array, total: Array) -> Array:
    return nu * log_poisson(y, np.floor(mu) + 1.0) + tilt * (y - mu) - total


def _range(mu: Array, nu: Array) -> Pair:
    """The counts that matter, by Bernstein's bound on the tails. The upper one is also lighter than a geometric's."""
    reach = np.sqrt(2.0 * _NEGLIGIBLE * mu / nu) + 2.0
    above = np.minimum(reach + 0.7 * _NEGLIGIBLE / nu, _NEGLIGIBLE / np.log1p(1.0 / mu) + 3.0)
    return np.maximum(np.floor(mu - reach), 0.0), np.ceil(mu + above)


def _rule(size: int, low: Array, high: Array) -> Pair:
    """The points and log weights, (rows, points), that sum a function over the counts from ``low`` to ``high``."""
    if size in _RUNS:
        return low[:, None] + np.arange(size), 0.0
    if size == _EVEN:
        return np.linspace(low, high, size, axis=1), np.log((high - low) / (size - 1))[:, None]
    step = np.log(high[:, None]) / (_NODES - 1)
    y, first = np.exp(step * np.arange(_NODES)), np.broadcast_to(_FIRST, (low.size, _FIRST.size))
    weights = [special.ndtr((_HANDOVER - first) / _BLEND), special.ndtr((y - _HANDOVER) / _BLEND) * y * step]
    return np.hstack([first, y]), np.log(np.hstack(weights))


def _sums_by_rule(size: int, mu: Array, nu: Array) -> Array:
    """(rows, 9): what `_solved` gives."""
    y, log_weights = _rule(size, *_range(mu, nu))
    d, own = y - mu[:, None], log_poisson(y, np.floor(mu)[:, None] + 1.0)
    untilted, tilt = nu[:, None] * own + log_weights, np.log(mu / (np.floor(mu) + 1.0))
    # The mean is mu when the sums of |d| P on its two sides are equal. The log of their ratio is nearly straight.
    up, down = np.maximum(d, 0.0), np.maximum(-d, 0.0)
    sides, step = np.array([up, down, up * up, down * down]), np.inf
    for _ in range(_MOST_STEPS):
        terms = untilted + tilt[:, None] * d
        top = terms.max(axis=1)
        p = np.exp(terms - top[:, None])
        if not np.any(step > _LAST_STEP):
            break
        above, below, above_2, below_2 = np.vecdot(sides, p)
        step = np.abs(miss := np.log(above / below))
        tilt = tilt - miss / (above_2 / above + below_2 / below)
    total = p.sum(axis=1)
    p /= total[:, None]
    pd, centre = p * d, np.vecdot(p, own)
    variance, own = np.vecdot(pd, d), own - centre[:, None]
    slope = np.vecdot(pd, own) / variance
    r = own - slope[:, None] * d
    third = np.vecdot(pd * d, d), np.vecdot(pd * d, r), np.vecdot(pd * r, r)
    return np.column_stack([tilt, top + np.log(total), variance, centre, slope, np.vecdot(p * r, r), *third])


def _solved(mu: Array, nu: Array) -> Array:
    """The tilt and the total; then E d^2, E L, the slope of L on d, E r^2, E d^3, E d^2 r and E d r^2.

    Here d is y - mu, and r is what a regression on d leaves of L. Parameters out of reach give NaN.
    """
    mu, nu = np.broadcast_arrays(mu, nu)
    shape, (first, kinds) = mu.shape, distinct_rows([mu.ravel(), nu.ravel()])
    mu, nu, found = mu.ravel()[first], nu.ravel()[first], np.full((first.size, 9), np.nan)
    low, high = _range(mu, nu)
    sizes = np.array([*_RUNS, _FIRST.size + _NODES])[np.searchsorted(_RUNS, high - low + 1.0)]
    sizes[(low > 0) & (sizes >= _RUNS[-1])] = _EVEN
    sizes[~((mu > 0) & (nu > 0) & (high < 2.0**53))] = 0
    for size in np.unique(sizes[sizes > 0]).tolist():
        rows = sizes == size
        found[rows] = in_blocks(partial(_sums_by_rule, size), size, mu[rows], nu[rows])
    return found[kinds].T.reshape(9, *shape)


def _jet(mu: Array, log_nu: Array, y: Array) -> Sequence[Array]:
    """The log-probability, with its first and second derivatives in mu and log nu."""
    nu = np.exp(log_nu)
    tilt, total, variance, centre, slope, rr, ddd, ddr, drr = _solved(mu, nu)
    own, d = log_poisson(y, np.floor(mu) + 1.0), y - mu
    in_mu, in_nu = d / variance, nu * (own - centre - slope * d)
    curvatures = -(1.0 + in_mu * ddd / variance) / variance, -nu * in_mu * ddr / variance
    return nu * own + tilt * d - total, in_mu, in_nu, *curvatures, in_nu - nu * nu * (rr + in_mu * drr)


def _arguments(mu: Array, sigma: Array) -> Columns:
    """Those of `_log_term`."""
    tilt, total = _solved(mu, 1.0 / sigma)[:2]
    return {"mu": mu, "nu": 1.0 / sigma, "tilt": tilt, "total": total}


class CMP(Family):
    """P(y) is proportional to lambda^y / y!^(1 / sigma), where lambda makes the mean mu. It is PO at sigma = 1.

    Mean: ``mu``
    """

    description = "Conway-Maxwell-Poisson"
    parameters = (MEAN, positive("sigma", "variance over mean, nearly"))
    support = COUNTS
    limits = {("sigma", "high"): "GEOM"}

    def log_density(self, y: Array, mu: Array, sigma: Array) -> Array:
        if is_traced(y, mu, sigma):
            return traced_jet(_jet, lambda mu, _: np.minimum(mu, np.sqrt(mu)), mu, -np.log(sigma), y)
        return _log_term(y, **_arguments(mu, sigma))

    def densities(self, params: Columns) -> RowFunction:
        return by_row(_log_term, _arguments(**params))

    def steps(self, mu: Array, sigma: Array) -> Steps:
        def advance(y: float, mass: Array, state: Columns) -> None:
            mass *= np.exp(state["log lambda"] - state["nu"] * np.log(y + 1.0))

        own = _arguments(mu, sigma)
        zero, one = np.exp(_log_term(np.array([[0.0], [1.0]]), **own))
        state = {"log lambda": own["tilt"] + own["nu"] * np.log(np.floor(mu) + 1.0), "nu": own["nu"]}
        return Steps(zero, one, advance, state)

    def quantile(self, below: Array, above: Array, mu: Array, sigma: Array) -> Array:
        return guess_from_moments(mu, mu * np.minimum(sigma, 1.0 + mu), below, False)

    def information(self, mu: Array, sigma: Array) -> dict[str, Array]:
        """Roughly: the variance is mu sigma for large counts, and at most the geometric's."""
        return {"mu": 1.0 / (mu * np.minimum(np.maximum(sigma, 1.0 / (1.0 + 4.0 * mu)), 1.0 + mu))}

    def moments(self, mu: Array, sigma: Array) -> Pair:
        return mu, _solved(mu, 1.0 / sigma)[2]

    def estimate(self, y: Array, weights: Array) -> Mapping[str, float]:
        mean = count_start(y, weights)[0]
        return {"mu": mean, "sigma": max(mean_sd(y, weights)[1] ** 2 / mean, 0.2)}
