"""The observations that a figure shows, and what is known of where each lies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..families import Distribution, IntegratedDistribution
from ..likelihood import Observations
from .data import PredictionData


def counts_of(cases: PredictionData) -> np.ndarray:
    """How many observations each row stands for. Sampling weights are scaled to average 1."""
    weights = cases.scoring_weights()
    if weights is None:
        return np.ones(len(cases.index))
    return weights / weights.mean() if cases.fitted.data_facts.sampling else weights


@dataclass(frozen=True)
class Seen:
    """The complete rows: their observations, weighted by `counts_of`, and the distribution each is judged against."""

    rows: np.ndarray
    observations: Observations
    distribution: Distribution

    @classmethod
    def of(cls, cases: PredictionData) -> Seen:
        counts, distribution = counts_of(cases), cases.residual_distribution
        known = ~np.isnan([cases.observations.y, *distribution.params.values()]).any(axis=0) & (counts > 0)
        if not known.any():
            raise ValueError("No row has both a response and all the covariates.")
        observations = replace(cases.observations, weights=counts, sampling=cases.fitted.data_facts.sampling)
        return cls(np.arange(len(counts)), observations, distribution).take(known)

    def take(self, rows: Any) -> Seen:
        return Seen(self.rows[rows], self.observations.take(rows), self.distribution.take(rows))

    def thinned(self, count: int) -> Seen:
        """At most `count` rows that stand for them all, at even steps through the order of their parameters."""
        if len(self.rows) <= count:
            return self
        order = np.lexsort(list(self.distribution.params.values())[::-1])
        totals = np.cumsum(self.counts[order])
        share = totals[-1] / count
        sample = self.take(order[np.searchsorted(totals, share * (np.arange(count) + 0.5))])
        return replace(sample, observations=sample.observations.weighted(np.full(count, share)))

    def unmixed(self, count: int) -> Seen:
        """Rows that stand for these in a sum, at least `count` of them, with no random effects left to average over.

        An average is dear in the far tails, where a sum over rows needs no accuracy.
        """
        if not isinstance(self.distribution, IntegratedDistribution) or self.distribution.has_closed_form:
            return self
        copies = 1 << ((count - 1) // len(self.rows)).bit_length()
        rows, distribution = np.arange(len(self.rows)).repeat(copies), self.distribution.spread_out(copies)
        # A delayed entry favours the effects under which a row was likely to be seen.
        seen = np.zeros(len(rows)) if self.entry is None else distribution.logsf(self.entry[rows])
        whole = 0.0 if self.entry is None else self.distribution.logsf(self.entry)[rows]
        counts = self.counts[rows] * np.exp(seen - whole)
        observations = self.observations.take(rows).weighted(counts * (self.counts.sum() / counts.sum()))
        return Seen(self.rows[rows], observations, distribution)

    @property
    def counts(self) -> np.ndarray:
        return self.observations.row_weights

    @property
    def entry(self) -> np.ndarray | None:
        """The value that each response had to exceed to be seen, if there is one."""
        return self.observations.censoring.entry if self.observations.censoring else None

    def observed_under(self, limit: Any) -> np.ndarray:
        """Whether each response is at or under a limit. For a censored row it is the fitted probability of that."""
        under, censoring = (self.observations.y <= limit).astype(float), self.observations.censoring
        if censoring and (rows := censoring.is_censored).any():
            own, low, high = self.distribution.take(rows), censoring.low[rows], censoring.high[rows]
            end = np.broadcast_to(limit, under.shape)[rows].clip(low, high)
            with np.errstate(all="ignore"):
                share = np.exp(own.log_between(low, end) - own.log_between(low, high))
            under[rows] = np.where(np.isnan(share), under[rows], share)
        return under

    @np.errstate(all="ignore")
    def expected_under(self, limit: Any) -> np.ndarray:
        """Each row's fitted probability of a response at or under a limit, given that it was seen."""
        if self.entry is None:
            return self.distribution.cdf(limit)
        return -np.expm1(np.minimum(self.distribution.logsf(limit) - self.distribution.logsf(self.entry), 0.0))
