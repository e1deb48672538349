"""The bootstrap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from . import fitting
from .cases import Cases
from .charts import CENTILES, centile_spread
from .diagnostics import MAX_EXPANDED
from .families import Distribution
from .families.numerics.rows import take
from .fitting import Control, Group, Likelihood
from .formula import warn
from .jobs import reason, run
from .results import GAMLSSResults

_KINDS = ("cases", "strata", "clusters", "parametric")
_BATCH = 10


@dataclass
class Bootstrap:
    """The replicates of `bootstrap`.

    Attributes
    ----------
    params : DataFrame
        One row a replicate, labelled like the fit's ``params``; NaN where it failed.
    status : Series
        ``"ok"``, or why that replicate failed.
    """

    results: GAMLSSResults
    params: pd.DataFrame
    status: pd.Series
    _coefs: np.ndarray
    _keeps_levels: bool

    @property
    def bse(self) -> pd.Series:
        return self.params.std()

    def cov_params(self) -> pd.DataFrame:
        return self.params.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals, in columns 0 and 1."""
        return self.params.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        estimate, interval = self.results.params, self.conf_int(alpha)
        columns = {"estimate": estimate, "bias": self.params.mean() - estimate, "std_error": self.bse}
        return pd.DataFrame(columns | {"conf_low": interval[0], "conf_high": interval[1]})

    def centile_bands(
        self, newdata: Any = None, cent: Any = CENTILES, alpha: float = 0.05, *, random: bool = True, bd: Any = None
    ) -> pd.DataFrame:
        """Percentile bands of the centiles, laid out as by `GAMLSSResults.centile_bands`."""
        if random and not self._keeps_levels:
            raise ValueError("Resampled clusters are new random levels, so pass random=False for population centiles.")
        return centile_spread(Cases(self.results, newdata, random, bd), cent, self._coefs, alpha)


@dataclass
class _Resampler:
    """Makes and fits replicates on the fit's own columns, so that their coefficients mean the same."""

    likelihood: Likelihood
    coefs: np.ndarray
    lambdas: dict[Any, float]
    kind: str
    groups: list[np.ndarray]
    frequencies: np.ndarray | None
    distribution: Distribution
    nested: set[tuple[int, int]]

    def replicates(self, seeds: list[np.random.Generator]) -> list[tuple[np.ndarray, str]]:
        return [self._replicate(rng) for rng in seeds]

    def _replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        whole, lost = self.likelihood.layout, np.full(len(self.coefs), np.nan)
        likelihood = self._draw(rng)
        shared = [(whole.columns[k], where) for k, where in likelihood.layout.columns.items()]
        shared += [
            (whole.groups[key], where) for key, where in likelihood.layout.groups.items() if key not in self.nested
        ]
        start, coefs = np.zeros(likelihood.layout.size), np.zeros(whole.size)
        for old, new in shared:
            start[new] = self.coefs[old]
        try:
            with np.errstate(all="ignore"):
                near = not self.nested and np.isfinite(likelihood.deviance(start))
            fit = fitting.refine(likelihood, Control(), start, self.lambdas) if near else None
            if fit is None or not fit.certified:
                fit = fitting.fit(likelihood, Control(), lambdas=self.lambdas)
        except ValueError as error:
            return lost, f"failed: {reason(error)}"
        if not fit.certified:
            return lost, "failed: did not converge"
        if any(trouble.kind != "limit" for trouble in fit.troubles):
            return lost, "failed: the resample does not determine every coefficient"
        for old, new in shared:
            coefs[old] = fit.coefs[new]
        return coefs, "ok"

    def _draw(self, rng: np.random.Generator) -> Likelihood:
        source, copies = self.likelihood, np.zeros(0, dtype=int)
        weights: Any = np.ones(len(source.y)) if source.weights is None else source.weights
        if self.kind == "parametric":
            rows = np.repeat(np.arange(len(weights)), 1 if self.frequencies is None else self.frequencies)
            weights = weights if self.frequencies is None else None
            y = source.family.rvs(rng=rng, **take(self.distribution.params, rows))
        elif self.kind == "clusters":
            chosen = [self.groups[i] for i in rng.integers(len(self.groups), size=len(self.groups))]
            rows, copies = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
            y, weights = source.y[rows], weights[rows]
        else:
            counts = np.zeros(len(weights))
            for members in self.groups:
                mass = np.ones(len(members), dtype=int) if self.frequencies is None else self.frequencies[members]
                counts[members] = rng.multinomial(mass.sum(), mass / mass.sum())
            rows = np.flatnonzero(counts)
            y, weights = source.y[rows], (counts * weights if self.frequencies is None else counts)[rows]

        predictors = []
        for k, predictor in enumerate(source.predictors):
            predictors.append(part := predictor.take(rows))
            for j, group in enumerate(part.groups):
                if (k, j) in self.nested:  # each copy of a cluster is a new site
                    levels, codes = np.unique(copies * group.size + group.codes, return_inverse=True)
                    part.groups[j] = Group(codes, len(levels))
        return Likelihood(source.family, y, predictors, weights, None if source.bd is None else source.bd[rows])


def bootstrap(
    results: GAMLSSResults,
    n_boot: int = 200,
    kind: str | None = None,
    *,
    strata: Any = None,
    clusters: Any = None,
    n_jobs: int | None = None,
    rng: Any = None,
    progress: bool = True,
) -> Bootstrap:
    """Refit on resampled data, for standard errors, intervals and centile bands.

    Bases, knots and fractional powers stay those of the fit; smoothing parameters are chosen again.

    Parameters
    ----------
    kind : {"cases", "strata", "clusters", "parametric"}, optional
        Resample observations, observations within `strata`, or whole `clusters`, or draw new responses from the
        fit. By default it follows from which of `strata` and `clusters` is given.
    strata, clusters : column name or array, optional
    rng : seed or Generator, optional
        With it, the answer is the same for any `n_jobs`.
    """
    given = {name: value for name, value in (("strata", strata), ("clusters", clusters)) if value is not None}
    kind = kind or next(iter(given), "cases")
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}.")
    if set(given) != {kind} & {"strata", "clusters"}:
        raise ValueError("Give strata= for kind='strata', clusters= for kind='clusters', and neither otherwise.")
    if not (isinstance(n_boot, int | np.integer) and n_boot >= 2):
        raise ValueError(f"n_boot must be a whole number of 2 or more, not {n_boot!r}.")
    sample, estimates = results.model.sample, results._estimates
    if kind == "parametric" and sample.nobs > MAX_EXPANDED:
        raise ValueError(f"A parametric bootstrap is limited to {MAX_EXPANDED:,} observations.")
    likelihood = sample.likelihood(sample.linear_for(estimates.predictors))
    codes = pd.factorize(sample.column(given[kind], kind))[0] if given else np.zeros(len(sample.index), dtype=int)
    if kind == "clusters" and not codes.any():
        raise ValueError("A cluster bootstrap needs at least two clusters.")
    nested = {
        key
        for key in likelihood.layout.groups
        if kind == "clusters" and likelihood.predictors[key[0]].groups[key[1]].lies_within(codes)
    }
    lambdas = {
        (results.family.parameter_names.index(name), j): term["lambda"]
        for name, terms in results._record.penalties.items()
        for j, term in enumerate(terms.values())
    }
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    frequencies = sample.weights.astype(int) if sample.weights is not None and sample.frequencies else None
    resampler = _Resampler(
        likelihood, estimates.coefs, lambdas, kind, groups, frequencies, results.get_distribution(), nested
    )

    seeds = np.random.default_rng(rng).spawn(n_boot)
    batches = run(
        resampler.replicates,
        [(seeds[i : i + _BATCH],) for i in range(0, n_boot, _BATCH)],
        n_jobs,
        progress,
        "bootstrap batches",
    )
    coefs = np.array([coefs for batch in batches for coefs, _ in batch])
    status = pd.Series([text for batch in batches for _, text in batch], name="status")
    good = (status == "ok").to_numpy()
    if good.sum() < 2:
        raise ValueError(f"The bootstrap replicates {status[~good].iloc[0]}.")
    if not good.all():
        message = f"{(~good).sum()} of {n_boot} bootstrap replicates are left out; the first {status[~good].iloc[0]}."
        warn(message, ConvergenceWarning)
    params = np.where(results._estimable, coefs[:, : results._reported.shape[1]] @ results._reported.T, np.nan)
    return Bootstrap(results, pd.DataFrame(params, columns=results.params.index), status, coefs[good].T, not nested)
