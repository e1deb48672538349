"""Centile curves along a covariate, with the share of the observations that lie under each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from .. import grid
from .along import Along, Track
from .centiles import CENTILES, centile_bands, read_centiles

#: The lines of a z-score chart.
SD_LINES = (-3, -2, -1, 0, 1, 2, 3)
#: Beyond this many standard deviations a centile rounds to 100.
_FARTHEST = 8


def read_lines(cent: Any, sd: Any, usual: Any = CENTILES) -> pd.Series:
    """The percentage of each line, in rising order, indexed by the ``centile`` or ``sd`` that was asked for."""
    if sd is None or sd is False:
        labels = read_centiles(usual if cent is None else cent)[0].unique().sort_values()
        return pd.Series(labels.to_numpy(float), labels.rename("centile"))
    if cent is not None:
        raise ValueError("Give the lines as cent or as sd, not both.")
    labels = pd.Index(np.ravel(SD_LINES if sd is True else sd), name="sd")
    if not len(labels) or labels.dtype.kind not in "iuf" or not (abs(labels) <= _FARTHEST).all():
        raise ValueError(f"sd must be True, or z-scores within {_FARTHEST} of 0 such as [-2, 0, 2], not {sd!r}.")
    labels = labels.unique().sort_values()
    return pd.Series(100 * special.ndtr(labels.to_numpy(float)), labels)


@dataclass(frozen=True)
class Curves:
    """A track's curves, one row a line, with any 95% `bands` (lower, upper), and the percentage under each line."""

    track: Track
    values: np.ndarray
    bands: np.ndarray | None
    shares: np.ndarray

    @classmethod
    def of(cls, along: Along, track: Track, percentages: pd.Series, bands: bool) -> Curves:
        """A binomial's curves are shares of the trials."""
        cases, cent, trials = track.cases, percentages.to_numpy(), along.bd or 1
        values, limits = cases.distribution.ppf(cent[:, None] / 100) / trials, None
        if bands:
            # With the median among them, centiles that are all under 1 are not mistaken for probabilities.
            table = centile_bands(along.fitted, cases.data, np.union1d(cent, 50), random=cases.random, bd=along.bd)
            limits = np.array([table[end][cent].T for end in ("lower", "upper")]) / trials
        return cls(track, values, limits, _shares(along, track, values))


def _shares(along: Along, track: Track, curves: np.ndarray) -> np.ndarray:
    """The percentage of a track's observations that lie at or under each curve, as it is drawn."""
    seen, places = track.seen, track.cases.data[along.x]
    if seen is None or not len(seen.rows):
        return np.full(len(curves), np.nan)
    if along.x in along.factors:
        heights = (curve[pd.Index(places).get_indexer(track.x)] for curve in curves)
    else:
        steps = np.interp(grid.as_numbers(track.x), grid.as_numbers(places), np.arange(len(places)))
        steps = steps.round() if along.fitted.family.kind == "discrete" else steps
        heights = (np.interp(steps, np.arange(len(places)), curve) for curve in curves)
    trials = seen.observations.row_data.get("bd")
    # A share of the trials is turned back into successes, which must not round to just under a whole number.
    limits = (height if trials is None else np.round(height * trials, 9) for height in heights)
    return np.array([100 * np.average(seen.observed_under(limit), weights=seen.counts) for limit in limits])


def centile_curves(along: Along, cent: Any, sd: Any, bands: bool) -> pd.DataFrame:
    """One row for each point of each curve."""
    lines, parts = read_lines(cent, sd), []
    for track in along:
        curves, rows = Curves.of(along, track, lines, bands), track.cases.data
        columns = {lines.index.name: lines.index.repeat(len(rows)), "estimate": curves.values.ravel()}
        if curves.bands is not None:
            columns |= {"lower": curves.bands[0].ravel(), "upper": curves.bands[1].ravel()}
        columns["share_under"] = curves.shares.repeat(len(rows))
        parts.append(pd.concat([pd.concat([rows] * len(lines), ignore_index=True), pd.DataFrame(columns)], axis=1))
    return pd.concat(parts, ignore_index=True)
