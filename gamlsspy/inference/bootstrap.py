"""The bootstrap."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from .. import fitting
from ..design import Key, Levels, Thetas
from ..families import Distribution
from ..fitting import Control
from ..formula import warn
from ..likelihood import Likelihood
from ..model import FittedModel, working_problem
from ..model.estimate import with_coefficients
from ..prediction.centiles import CENTILES, centile_spread
from ..prediction.data import PredictionData
from ..prediction.linear import linear_predictor
from ..prediction.residuals import MAX_EXPANDED
from .jobs import reason, run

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

    _fitted: FittedModel
    params: pd.DataFrame
    status: pd.Series
    _likelihood: Likelihood
    _coefs: np.ndarray
    _keeps_levels: bool

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of each coefficient over the replicates."""
        return self.params.std()

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients over the replicates."""
        return self.params.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals, in columns 0 and 1."""
        return self.params.quantile([alpha / 2, 1 - alpha / 2]).T.set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each coefficient's estimate, bias, standard error and percentile interval."""
        estimate, interval = self._fitted.params, self.conf_int(alpha)
        columns = {"estimate": estimate, "bias": self.params.mean() - estimate, "std_error": self.bse}
        return pd.DataFrame(columns | {"conf_low": interval[0], "conf_high": interval[1]})

    def centile_bands(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        alpha: float = 0.05,
        *,
        random: bool | str = True,
        bd: Any = None,
    ) -> pd.DataFrame:
        """Percentile bands of the centiles, laid out as by `GAMLSSResults.centile_bands`."""
        if random and not self._keeps_levels:
            raise ValueError("Resampled clusters are new random levels, so pass random=False for population centiles.")
        rng = np.random.default_rng(0)
        replicates = [with_coefficients(self._fitted, self._likelihood.layout, coefs, rng) for coefs in self._coefs]

        def draws(_: np.ndarray, part: PredictionData) -> dict[str, np.ndarray]:
            values = part.values(self._fitted.predictors).items()
            return {name: np.array([linear_predictor(each, name, own) for each in replicates]) for name, own in values}

        return centile_spread(PredictionData(self._fitted, newdata, random, bd), cent, draws, len(replicates), alpha)


@dataclass
class _Resampler:
    """Makes and fits replicates on the fit's own columns, so that their coefficients mean the same."""

    likelihood: Likelihood
    coefs: np.ndarray
    thetas: Thetas
    kind: str
    groups: list[np.ndarray]
    distribution: Distribution
    nested: set[Key]

    def replicates(self, seeds: list[np.random.Generator]) -> list[tuple[np.ndarray, str]]:
        return [self._replicate(rng) for rng in seeds]

    def _replicate(self, rng: np.random.Generator) -> tuple[np.ndarray, str]:
        whole, lost = self.likelihood.layout, np.full(len(self.coefs), np.nan)
        likelihood = self._draw(rng)
        shared = [
            (whole.blocks[key][1], new) for key, (_, new) in likelihood.layout.blocks.items() if key not in self.nested
        ]
        start, coefs = np.zeros(likelihood.layout.size), np.zeros(whole.size)
        for old, new in shared:
            start[new] = self.coefs[old]
        try:
            with np.errstate(all="ignore"):
                near = not self.nested and np.isfinite(likelihood.deviance(start))
            fit = fitting.refine(likelihood, Control(), start, self.thetas) if near else None
            if fit is None or not fit.certified:
                fit = fitting.fit(likelihood, Control(), thetas=self.thetas)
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
        source, copies = self.likelihood.observations, np.zeros(0, dtype=int)
        frequencies = source.frequencies
        if self.kind == "parametric":
            rows = np.repeat(np.arange(len(source)), 1 if frequencies is None else frequencies)
            drawn = source.take(rows).with_response(self.distribution.take(rows).rvs(rng=rng))
            drawn = drawn if frequencies is None else drawn.weighted(None)
        elif self.kind == "clusters":
            chosen = [self.groups[i] for i in rng.integers(len(self.groups), size=len(self.groups))]
            rows, copies = np.concatenate(chosen), np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
            drawn = source.take(rows)
        else:
            counts = np.zeros(len(source))
            for members in self.groups:
                mass = np.ones(len(members), dtype=int) if frequencies is None else frequencies[members]
                counts[members] = rng.multinomial(mass.sum(), mass / mass.sum())
            rows = np.flatnonzero(counts)
            drawn = source.weighted(counts * source.row_weights if frequencies is None else counts).take(rows)

        predictors = [predictor.take(rows) for predictor in self.likelihood.predictors]
        for k, j in self.nested:  # each copy of a cluster is a new site
            blocks, old = list(predictors[k].blocks), predictors[k].randoms[j]
            levels, codes = np.unique(copies * old.size + old.codes, return_inverse=True)
            blocks[j] = replace(blocks[j], columns=Levels(codes, len(levels), old.effects))
            predictors[k] = replace(predictors[k], blocks=blocks)
        return Likelihood(self.likelihood.family, drawn, predictors)


def bootstrap(
    fitted: FittedModel,
    n_boot: int = 200,
    kind: str | None = None,
    *,
    strata: Any = None,
    clusters: Any = None,
    n_jobs: int | None = None,
    rng: Any = None,
    progress: bool = True,
) -> Bootstrap:
    """Refit on resampled data, for standard errors, intervals and centile bands."""
    given = {name: value for name, value in (("strata", strata), ("clusters", clusters)) if value is not None}
    kind = kind or next(iter(given), "cases")
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}.")
    if set(given) != {kind} & {"strata", "clusters"}:
        raise ValueError("Give strata= for kind='strata', clusters= for kind='clusters', and neither otherwise.")
    if not (isinstance(n_boot, int | np.integer) and n_boot >= 2):
        raise ValueError(f"n_boot must be a whole number of 2 or more, not {n_boot!r}.")
    training = fitted.training
    if kind == "parametric" and fitted.nobs > MAX_EXPANDED:
        raise ValueError(f"A parametric bootstrap is limited to {MAX_EXPANDED:,} observations.")
    likelihood, estimates, thetas = working_problem(fitted)
    codes = pd.factorize(training.column(given[kind], kind))[0] if given else np.zeros(len(training.index), dtype=int)
    if kind == "clusters" and not codes.any():
        raise ValueError("A cluster bootstrap needs at least two clusters.")
    nested = {
        (k, j)
        for k in likelihood.free
        for j, levels in likelihood.predictors[k].randoms.items()
        if kind == "clusters" and levels.lies_within(codes)
    }
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    resampler = _Resampler(likelihood, estimates, thetas, kind, groups, PredictionData(fitted).distribution, nested)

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
    params = np.where(fitted.estimable, coefs[:, : len(fitted.coefs)] @ fitted.to_reported.T, np.nan)
    return Bootstrap(fitted, pd.DataFrame(params, columns=fitted.names), status, likelihood, coefs[good], not nested)
