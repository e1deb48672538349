"""Observed and expected frequencies of the response: the table behind histograms and rootograms."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..families.means import Rates
from ..prediction.seen import Seen

#: The most bins by default, and on request.
_USUAL_BINS, MAX_BINS = 60, 1000
#: A tail is left to one open bin if this share of the observations would stretch the range by half.
_REMOTE = 0.005
#: A tail that holds this share is left to one too, if it would need more than the usual number of bins.
_LONG = 0.05
#: Responses count as rounded to a step if they are within this share of it from its multiples.
_ROUNDED = 1e-6
#: A fitted density is averaged over about this many rows. Its error is then within the width of its line.
_DENSITY_ROWS = 1000
#: Expected numbers are summed over this many rows, or a tenth of more. Their error is then far under that of a count.
_EXPECTED_ROWS = 50_000
#: Random effects are represented by at least this many values in all, which keeps those errors as small.
_UNMIXED_ROWS = 8000


def frequencies(seen: Seen, bins: Any = None) -> pd.DataFrame:
    """The observed and expected number of responses in each bin (lower, upper], and on each atom of a mixed family."""
    family, counts = seen.distribution.family, seen.counts
    y, censored = seen.observations.y, seen.observations.is_censored
    atoms = family.atoms if family.kind == "mixed" else ()
    off_atoms = ~np.isin(y, atoms)
    edges = np.concatenate(
        [[-np.inf], _edges(seen.take(off_atoms if off_atoms.any() else slice(None)), bins), [np.inf]]
    )
    limits = np.floor(edges) if family.kind == "discrete" else edges.copy()
    if family.kind == "discrete":
        edges = limits + 0.5
    elif not (y[off_atoms] < edges[1]).any():  # the first bin holds a response on its lower edge
        limits[1] = np.nextafter(edges[1], -np.inf) if (y[off_atoms] == edges[1]).any() else edges[1]

    sample = seen.thinned(max(_EXPECTED_ROWS, len(y) // 10)).unmixed(_UNMIXED_ROWS)
    inexact, exact = seen.take(censored), ~censored & off_atoms
    table = pd.DataFrame({"lower": edges[:-1], "upper": edges[1:]})
    table["observed"] = np.bincount(np.searchsorted(limits, y[exact]) - 1, counts[exact], len(table))

    def totals(points: Any) -> np.ndarray:
        """At or under each point: the expected number, and the number among the censored rows."""
        expected = [sample.counts @ sample.expected_under(point) for point in points]
        return np.column_stack([expected, [inexact.counts @ inexact.observed_under(point) for point in points]])

    under = np.vstack([[0.0, 0.0], totals(limits[1:-1]), [counts.sum(), inexact.counts.sum()]])
    table[["expected", "censored"]] = np.diff(under, axis=0)
    for atom in atoms:
        mass = np.diff(totals([np.nextafter(atom, -np.inf), atom]), axis=0)[0]
        table.loc[np.searchsorted(limits, atom) - 1, ["expected", "censored"]] -= mass
        table.loc[len(table)] = [atom, atom, counts[~censored & (y == atom)].sum(), *mass]
    table[["expected", "censored"]] = table[["expected", "censored"]].clip(lower=0)
    table["observed"] += table["censored"]
    # An open bin beyond the family's support holds nothing but rounding.
    empty = np.isinf(table["upper"] - table["lower"]) & (table["observed"] + table["expected"] < 1e-9 * counts.sum())
    table = table[~empty].sort_values(["lower", "upper"], ignore_index=True)
    return table if censored.any() else table.drop(columns="censored")


def _edges(seen: Seen, bins: Any) -> np.ndarray:
    """Even bins, by default as narrow as the data allow. For counts and rounded values they hold whole steps."""
    if np.ndim(bins) == 1:
        edges = np.asarray(bins, dtype=float)
        edges = np.floor(edges) if seen.distribution.family.kind == "discrete" else edges
        if not (2 <= len(edges) <= MAX_BINS + 1 and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise ValueError(f"bins must be from 2 to {MAX_BINS + 1:,} rising edges, and for counts at least 1 apart.")
        return edges
    if bins is not None and not (isinstance(bins, Integral) and 1 <= int(bins) <= MAX_BINS):
        raise ValueError(f"bins must be a number from 1 to {MAX_BINS:,}, or the bins' edges, not {bins!r}.")
    count = 0 if bins is None else int(bins)
    family, order = seen.distribution.family, np.argsort(seen.observations.y)
    y, shares = seen.observations.y[order], np.cumsum(seen.counts[order]) / seen.counts.sum()
    levels = [_REMOTE, _LONG, 0.25, 0.75, 1 - _LONG, 1 - _REMOTE]
    low, early, first, third, late, high = y[np.searchsorted(shares, levels)]
    reach, is_count = (high - low) / 2 or np.inf, family.kind == "discrete"
    low, high = (low if y[0] < low - reach else y[0]), (high if y[-1] > high + reach else y[-1])
    # Freedman and Diaconis' width, or the Rice rule's where that is less, as it is for several modes.
    usual = 1.0 if is_count else min(2 * (third - first), (high - low) / 2.5) / np.cbrt(seen.counts.sum())
    if (room := max(usual * (_USUAL_BINS - 1), late - early)) and high - low > room:
        low = max(low, early - (room - (late - early)) / 2)
        low, high = y[np.searchsorted(y, low)], y[np.searchsorted(y, max(low + room, late), "right") - 1]
    span = high - low or 1.0
    width = span / count if count else max(usual, span / _USUAL_BINS)
    if is_count and low - family.support.low <= max(span / 2, 2):
        low = family.support.low
    if step := 1.0 if is_count else _rounding_step(y):
        width, start = step * max(np.ceil(width / step - _ROUNDED), 1), low - step / 2
        edges = start + width * np.arange(np.ceil((high - start) / width) + 1)
    else:
        low = family.support.low if low - width < family.support.low else low
        high = family.support.high if high + width > family.support.high else low + max(span, high - low)
        edges = np.linspace(low, high, (count or int(np.ceil((high - low) / width))) + 1)
    return edges if is_count else np.unique(edges.clip(family.support.low, family.support.high))


def _rounding_step(y: np.ndarray) -> float:
    """The step to which the responses were rounded, or 0. Bins that ignore it would make a comb."""
    gaps = np.diff(np.unique(y))
    if not len(gaps) or gaps.sum() > MAX_BINS * gaps.min():
        return 0.0
    steps = gaps / gaps.min()
    return float(gaps.min()) if np.abs(steps - steps.round()).max() < _ROUNDED else 0.0


def average_density(seen: Seen, points: np.ndarray) -> np.ndarray:
    """The fitted density of the response at some points, averaged over the rows."""
    seen = seen.thinned(_DENSITY_ROWS).unmixed(4 * _UNMIXED_ROWS)  # a density shows ripples sooner than a bin
    density = seen.distribution.pdf(points[:, None])
    if isinstance(seen.distribution, Rates):  # a count's probability is spread over the step between two rates
        density = density * seen.distribution.exposure
    if seen.entry is not None:
        density = density * (points[:, None] > seen.entry) / seen.distribution.sf(seen.entry)
    return np.average(density, axis=1, weights=seen.counts)
