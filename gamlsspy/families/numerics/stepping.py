"""Tails and quantiles of small counts on many rows, by adding their probabilities from the least count up.

Most families have a recurrence that gives each probability from the one before in a few operations. That is far
quicker than a special function, provided that enough rows share the overhead of each step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..types import Array, Columns
from .rows import take

#: Rough times in nanoseconds, which decide how far it pays to step. For all rows together: starting, and each step.
_START, _OVERHEAD = 60_000.0, 5_000.0
#: For one row: a step by a recurrence, a step by the density, and a tail in closed form or summed from densities.
_BY_RATIO, BY_DENSITY, CLOSED_TAIL, SUMMED_TAIL = 2.0, 60.0, 200.0, 3_000.0
#: A search for a quantile costs about this many tails, and has the overhead of this many rows.
_SEARCH, _SEARCH_OVERHEAD = 3.0, 500.0
_MOST_STEPS = 1000
#: A recurrence cannot recover from a probability that has nearly underflowed.
_LEAST = 1e-200
#: Each step adds up to 3e-16 to the error of a total. One minus the total must keep twelve digits, so it is used
#: only if it is at least this much for each step.
_ROOM = 3e-4
#: A total this near the target of a quantile could be on either side of it.
_MARGIN = 1e-7


class Steps(NamedTuple):
    """The probabilities of successive counts, for one-dimensional arrays of parameters."""

    #: The probabilities of the two least counts.
    first: Array
    second: Array
    #: ``advance(y, mass, state)`` turns P(y) into P(y + 1) in place, for each y above the least in turn.
    advance: Callable[[float, Array, Columns], None]
    #: The columns that `advance` needs. It may replace them as it goes.
    state: Columns
    #: The time of a step, for one row.
    cost: float = _BY_RATIO


def density_steps(log_mass: Callable[..., Array], low: float, params: Columns) -> Steps:
    """Steps for a family that has no recurrence."""

    def mass_at(y: float, state: Columns) -> Array:
        return np.exp(log_mass(np.full(next(iter(state.values())).shape, y), **state))

    def advance(y: float, mass: Array, state: Columns) -> None:
        mass[:] = mass_at(y + 1.0, state)

    return Steps(mass_at(low, params), mass_at(low + 1.0, params), advance, params, BY_DENSITY)


def _best_reach(needed: Array, step: float, otherwise: float, all_done: float) -> int:
    """How many steps to take, for rows that need these many and cost ``otherwise`` if left over; -1 for none at all.

    If no row is left over, the time ``all_done`` is saved too.
    """
    done = np.cumsum(np.bincount(needed, minlength=_MOST_STEPS + 1)[: _MOST_STEPS + 1])
    work = np.cumsum(np.diff(done, prepend=0) * np.arange(done.size))
    gain = done * otherwise - work * step - _OVERHEAD * np.arange(done.size) + all_done * (done == needed.size)
    return int(gain.argmax()) if gain.max() > _START else -1


def _plan(
    steps_of: Callable[..., Steps], counts: Array, otherwise: float, all_done: float, params: Columns
) -> tuple[Array, Array, int] | None:
    """The rows worth stepping through, the steps that each needs, and the most of those."""
    if counts.size * otherwise < 2.0 * _START:
        return None
    needed = np.fmin(counts, _MOST_STEPS + 1).astype(np.int16)
    reach = _best_reach(needed, steps_of(**take(params, slice(1))).cost, otherwise, all_done)
    rows = np.flatnonzero(needed <= reach)
    return (rows, needed[rows], reach) if rows.size else None


def cdf(
    steps_of: Callable[..., Steps], y: Array, low: float, tail_cost: float, params: Columns, summed: bool = False
) -> Array | None:
    """P(Y <= y) for whole y from ``low`` up, with NaN in the rows that are left to other methods; None if all are.

    If `summed`, it is the sum of those at all the counts under y, which is E max(y - Y, 0).
    """
    if (plan := _plan(steps_of, y - low, tail_cost, 0.0, params)) is None:
        return None
    rows, needed, reach = plan
    # With the longest rows first, those that are still going are always the first so many.
    order = np.argsort(-needed, kind="stable")
    rows, needed = rows[order], needed[order]
    first, second, advance, state, _ = steps_of(**take(params, rows))
    total, area, mass = first.copy(), np.zeros(rows.size), np.where(second > _LEAST, second, np.nan)
    for k, size in enumerate(np.searchsorted(-needed, -np.arange(reach, dtype=np.int16)).tolist()):
        mass, state = mass[:size], take(state, slice(size))
        if k:
            advance(low + k, mass, state)
        if summed:
            area[:size] += total[:size]
        total[:size] += mass
    found = np.full(y.shape, np.nan)
    is_precise = (total > _LEAST) & (summed | (1.0 - total > _ROOM * (needed + 2)))
    found[rows] = np.where(is_precise, area if summed else total, np.nan)
    return found


def cdf_table(steps: Steps, low: float, size: int) -> Array:
    """The cdf at so many counts from ``low`` up, (counts, rows); NaN in the rows where the recurrence is lost."""
    table = np.empty((size, steps.first.size))
    table[0], mass = steps.first, np.where((steps.second > _LEAST) | (steps.first > 0.5), steps.second, np.nan)
    for k in range(1, size):
        np.add(table[k - 1], mass, out=table[k])
        steps.advance(low + k, mass, steps.state)
    return table


def quantile(
    steps_of: Callable[..., Steps], below: Array, guess: Array, low: float, tail_cost: float, params: Columns
) -> Array:
    """The least count whose cdf reaches ``below``; NaN where that is slow to find so, or rounding could decide it."""
    found = np.full(below.shape, np.nan)
    usable = (below > _MARGIN) & (below < 1.0 - _MARGIN)
    counts, search = np.where(usable, guess - low, np.inf), _SEARCH * tail_cost
    if (plan := _plan(steps_of, counts, search, _SEARCH_OVERHEAD * search, params)) is None:
        return found
    rows, _, reach = plan
    first, second, advance, state, cost = steps_of(**take(params, rows))
    left, mass = below[rows] - first, np.where(second > _LEAST, second, np.nan if cost == _BY_RATIO else 0.0)
    mass[left <= -_MARGIN] = 0.0
    # The counts that are surely short of the target, and those that are not surely beyond it.
    short, passed = np.zeros((2, rows.size), dtype=np.int16)
    for k in range(2 * reach + 8):
        short += left > _MARGIN
        going = left > -_MARGIN
        passed += going
        count = np.count_nonzero(going)
        if count < (0.4 if cost == _BY_RATIO else 0.9) * rows.size or k == 2 * reach + 7:
            clear = np.flatnonzero((left <= -_MARGIN) & (short == passed))
            found[rows.take(clear)] = low + short.take(clear)
            if not count:
                break
            kept = np.flatnonzero(going)
            rows, left, mass, short, passed = (x.take(kept) for x in (rows, left, mass, short, passed))
            state = take(state, kept)
        if k:
            advance(low + k, mass, state)
        left -= mass
    return found
