"""The first two moments of a smooth density, from the trapezium rule.

On the scale v, where the distance from the mode is proportional to sinh v, even a heavy tail dies away quickly, and
halving the rule's step about squares its error. A kink or a very heavy tail shows in the checks.
"""

import numpy as np

from ..types import Array, RowFunction

#: The first step, and how often it may be halved.
_STEP, _HALVINGS = 0.15, 3
#: Each side has a run of this many points, and then more runs while its last terms matter, up to a limit.
_FIRST_RUN, _RUN, _MORE_RUNS = 16, 8, 8
#: Those terms matter if they are over this share of their sum.
_NEGLIGIBLE = 1e-15
#: So do any terms this many times further out than the first, since a density there may have overflowed to zero.
_REMOTE = 1e60
#: A limit on the rule's error, and on how far from 1 is the probability that it finds.
_TOLERANCE = 1e-12
#: The error is taken to be the next change, if changes go on falling as they last did, but by at most this factor.
_MOST_GAIN = 1e-3
#: A row whose change falls by less than this factor has a kink, and is given up.
_PROGRESS = 30.0


def moments_about(log_f: RowFunction, distance: RowFunction, start: Array, unit: Array) -> Array:
    """E distance(T) and E distance(T)^2, where T has the log-density ``log_f``; NaN where the rule cannot be trusted.

    The density peaks near ``start``, and falls away over a few times ``unit``.
    """

    def terms(k: Array, rows: Array) -> Array:
        """The rule's terms at these multiples of the first step: entry [power, row, point], for powers 0, 1 and 2."""
        t = start[rows, None] + unit[rows, None] * np.sinh(_STEP * k)
        mass = np.exp(log_f(t, rows)) * (unit[rows, None] * _STEP * np.cosh(_STEP * k))
        d = np.where(mass > 0, distance(t, rows), 0.0)
        found = np.array([mass, mass * d, mass * d * d])
        if (beyond := np.abs(d) > _REMOTE * typical[rows, None]).any():
            remote[:, rows] += np.abs(found * beyond).sum(axis=2)
        return found

    runs = [(np.arange(-_FIRST_RUN, _FIRST_RUN + 1), np.arange(start.size))]
    typical, remote = np.abs(distance((start + _STEP * unit)[:, None], runs[0][1]))[:, 0], np.zeros((3, start.size))
    first = terms(*runs[0])
    total, size = first.sum(axis=2), np.abs(first).sum(axis=2)
    alternating, open_ended = first @ (-1.0) ** runs[0][0], np.zeros(total.shape, dtype=bool)
    for side, last in ((-1, np.abs(first[..., 0])), (1, np.abs(first[..., -1]))):
        for run in range(_MORE_RUNS):
            if not (rows := np.flatnonzero((last > _NEGLIGIBLE * size).any(axis=0))).size:
                break
            runs.append((k := side * (_FIRST_RUN + run * _RUN + np.arange(1, _RUN + 1)), rows))
            more = terms(k, rows)
            total[:, rows] += more.sum(axis=2)
            size[:, rows] += np.abs(more).sum(axis=2)
            alternating[:, rows] += more @ (-1.0) ** k
            last[:, rows] = np.abs(more[..., -1])
        open_ended |= ~(last + remote <= _NEGLIGIBLE * size)

    change = error = np.where(open_ended, 0.0, np.abs(alternating) / size)
    going = (error.max(axis=0) > _TOLERANCE) & ~open_ended[:2].any(axis=0)
    for halving in range(_HALVINGS):
        offsets, between = (np.arange(2**halving) + 0.5) / 2**halving, np.zeros(total.shape)
        for k, rows in runs:
            if (rows := rows[going[rows]]).size:
                between[:, rows] += terms((k[:, None] + offsets).ravel(), rows).sum(axis=2) / offsets.size
        before, change = change, np.where(going & ~open_ended, 0.5 * np.abs(between - total) / size, change)
        total = np.where(going, 0.5 * (between + total), total)
        error = np.where(going, change * np.fmax(np.fmin(change / before, 1.0), _MOST_GAIN), error)
        going &= (error.max(axis=0) > _TOLERANCE) & (change.max(axis=0) * _PROGRESS < before.max(axis=0))
    whole = np.abs(total[0] - 1.0) < _TOLERANCE
    return np.where((error <= _TOLERANCE) & ~open_ended & whole, total, np.nan)[1:]
