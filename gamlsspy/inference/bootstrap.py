"""The bootstrap."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from ..diagnostics.residuals import MAX_EXPANDED
from ..formula import warn
from ..model import FittedModel
from ..model.estimate import random_blocks
from ..prediction.charts.centiles import CENTILES, band_table, centile_spread, read_centiles
from ..prediction.data import PredictionData
from .jobs import generator, run
from .replicates import Replicate, Resampler
from .units import crossed, unit_codes

_KINDS = ("cases", "strata", "clusters", "parametric")
#: The number of replicates that a worker is sent at a time.
_BATCH = 10
#: Resampling fewer levels than this understates the errors by over 5%, and often loses a between-level contrast.
_FEW_LEVELS = 10
#: The most replicates, and the most coefficients in all of them together, which take 4 GB.
MAX_REPLICATES, MAX_COEFFICIENTS = 100_000, 500_000_000
#: Bands are worked out on about this many values at a time, which keeps memory flat.
_CELLS = 5_000_000


class Bootstrap:
    """The replicates of `bootstrap`.

    Attributes
    ----------
    params : DataFrame
        One row a replicate, labelled like the fit's ``params``; NaN where it failed.
    status : Series
        ``"ok"``, or why that replicate failed.
    kind : str
        How the replicates were drawn.
    """

    def __init__(
        self, resampler: Resampler, outcomes: list[Replicate | str], as_results: Callable[[FittedModel], Any]
    ) -> None:
        self._resampler, self._as_results, self._fitted = resampler, as_results, resampler.fitted
        self._replicates = {i: outcome for i, outcome in enumerate(outcomes) if isinstance(outcome, Replicate)}
        self.kind = resampler.kind
        self.status = pd.Series([outcome if isinstance(outcome, str) else "ok" for outcome in outcomes], name="status")
        self.params = self._params_of(self._replicates)

    def _params_of(self, replicates: dict[int, Replicate]) -> pd.DataFrame:
        fitted = self._fitted
        coefs = np.array([replicate.coefs[: len(fitted.coefs)] for replicate in replicates.values()])
        params = np.where(fitted.estimable, coefs @ fitted.to_reported.T, np.nan)
        return pd.DataFrame(params, list(replicates), fitted.names).reindex(self.status.index)

    def _widened(self, alpha: float) -> dict[int, Replicate]:
        """The replicates whose percentiles are the 1 - `alpha` intervals.

        Those drawn from the fit or from its levels take the fitted variances as known. Where that matters, the
        coefficients' replicates are moved apart by the small-sample rule.
        """
        fitted, replicates = self._fitted, self._replicates
        takes_variances = self.kind == "parametric" or (self.kind == "clusters" and fitted.groups)
        if not (takes_variances and fitted.use_t) or (correction := fitted.correction) is None:
            return replicates
        plain = fitted.model_covariance * (1 / max(fitted.facts.dispersions.values()))  # what the correction began from
        if (stretch := correction.stretch(plain, alpha)) is None:
            return replicates
        coefs = np.array([replicate.coefs for replicate in replicates.values()])
        fixed = coefs[:, : len(fitted.coefs)]
        fixed[:] = fitted.coefs + correction.shift + (fixed - fixed.mean(axis=0)) @ stretch.T
        return {i: replace(replicate, coefs=own) for (i, replicate), own in zip(replicates.items(), coefs)}

    def __repr__(self) -> str:
        return f"<Bootstrap ({self.kind}): {len(self._replicates):,} of {len(self.status):,} replicates>"

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of each coefficient over the replicates."""
        return self.params.std()

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients over the replicates.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)
        >>> replicates.cov_params().shape
        (2, 2)
        """
        return self.params.cov()

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals for the coefficients.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            The lower and upper ends, in columns 0 and 1.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)
        >>> replicates.conf_int().index.tolist()
        ['mu.Intercept', 'sigma.Intercept']
        """
        ends = _ends(alpha)
        return self._params_of(self._widened(alpha)).quantile(ends).T.set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05, statistic: Callable[[Any], Any] | None = None) -> pd.DataFrame:
        """The estimate, bias, standard error and percentile interval of each coefficient, or of any statistic.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.
        statistic : function, optional
            A function of a fit's results, as for `apply`.

        Returns
        -------
        DataFrame
            ``estimate``, ``bias``, ``std_error``, ``conf_low`` and ``conf_high``.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)
        >>> replicates.summary_frame(statistic=lambda fit: fit.fitted("sigma").mean())["estimate"].round().tolist()
        [168.0]
        """
        ends, estimate, values = _ends(alpha), self._fitted.params, self.params
        if statistic is not None:
            estimate, values = _as_series(statistic(self._as_results(self._fitted))), self.apply(statistic)
        wide = self._widened(alpha)
        spread = values
        if wide is not self._replicates:
            spread = self._params_of(wide) if statistic is None else self._applied(statistic, wide)
        low, high = spread.quantile(ends).to_numpy()
        columns = {"estimate": estimate, "bias": values.mean() - estimate, "std_error": values.std()}
        return pd.DataFrame(columns).assign(conf_low=low, conf_high=high)

    def apply(self, statistic: Callable[[Any], Any]) -> pd.DataFrame:
        """Any statistic of each replicate.

        Parameters
        ----------
        statistic : function
            It is given results with the replicate's estimates, and returns a number, array, dict, Series or frame
            of numbers. The rows and standard errors of those results are the original fit's.

        Returns
        -------
        DataFrame
            One row for each replicate, with NaN where it failed.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)
        >>> replicates.apply(lambda fit: fit.centiles(cent=[10, 90]).iloc[0]).shape
        (20, 2)
        """
        if not callable(statistic):
            raise ValueError("statistic must be a function of a fit, such as lambda fit: fit.predict(newdata).")
        return self._applied(statistic, self._replicates)

    def _applied(self, statistic: Callable[[Any], Any], replicates: dict[int, Replicate]) -> pd.DataFrame:
        values = [_as_series(statistic(self._as_results(model))) for model in self._models(replicates)]
        if not all(each.index.equals(values[0].index) for each in values):
            raise ValueError("The statistic must have the same length and labels in every replicate.")
        return pd.DataFrame(np.array(values), list(self._replicates), values[0].index).reindex(self.status.index)

    def centile_bands(
        self,
        newdata: Any = None,
        cent: Any = CENTILES,
        alpha: float = 0.05,
        *,
        random: bool | str = True,
        bd: Any = None,
    ) -> pd.DataFrame:
        """Percentile bands of the centiles.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to use. By default, the training rows.
        cent : float or list of float
            The centiles, as percentages. By default R's nine, from 0.4 to 99.6.
        alpha : float
            Intervals have the confidence level 1 - alpha.
        random : True, "marginal" or False
            With True, known levels use their estimated random effects. With "marginal", every level counts as new. With
            False, every effect is zero.
        bd : number, array or column name, optional
            The number of trials, for a binomial family when `newdata` lacks the response.

        Returns
        -------
        DataFrame
            Laid out as by `GAMLSSResults.centile_bands`.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> fit = gl.gamlss("volume ~ 1", data=sm.datasets.nile.load_pandas().data)
        >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)
        >>> replicates.centile_bands(cent=[10, 90])["lower"].shape
        (100, 2)
        """
        (labels, probabilities), ends = read_centiles(cent), _ends(alpha)
        cases, wide = PredictionData(self._fitted, newdata, random, bd), self._widened(alpha)
        if not (self._fitted.groups and random):
            return centile_spread(cases, cent, partial(self._fixed_parts, wide), len(self._replicates), alpha)
        # Each replicate has its own variances to integrate over, so its distribution is built on its own.
        value = cases.distribution.ppf(probabilities)
        bounds, known = np.full((2, *value.shape), np.nan), np.flatnonzero(~np.isnan(value[0]))
        method: Any = "linear" if cases.family.kind == "continuous" else "inverted_cdf"
        blocks = max(len(known) * len(labels) * len(self._replicates) // _CELLS, 1)
        for block in np.array_split(known, blocks) if len(known) else ():
            part = cases.take(block)
            trials = part.column(part.bd) if cases.family.binomial else None
            views = (PredictionData(model, part.data, random, trials, caution=False) for model in self._models(wide))
            draws = np.array([view.distribution.ppf(probabilities) for view in views])
            quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
            bounds[:, :, block] = quantile(draws, ends, axis=0, method=method)
        return band_table(value, bounds[0], bounds[1], cases.index, labels)

    def _fixed_parts(self, wide: dict[int, Replicate], _: Any, rows: PredictionData) -> dict[str, np.ndarray]:
        """Each parameter's predictor without random effects, one row a replicate."""
        fitted, replicates = self._fitted, wide.values()
        return {
            name: np.array([fitted.predictors[name].fixed_part(own, r.coefs[fitted.columns[name]]) for r in replicates])
            for name, own in rows.values(fitted.predictors).items()
        }

    def _models(self, replicates: dict[int, Replicate]) -> Iterator[FittedModel]:
        """The replicates that succeeded, the same each time."""
        rng = np.random.default_rng(0)
        return (self._resampler.model(replicate, rng) for replicate in replicates.values())


def _ends(alpha: float) -> list[float]:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}.")
    return [alpha / 2, 1 - alpha / 2]


def _as_series(value: Any) -> pd.Series:
    """A statistic's numbers in one column."""
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes("number").stack(list(range(value.columns.nlevels)), future_stack=True)
    elif not isinstance(value, pd.Series | Mapping):
        value = np.ravel(value) if np.ndim(value) else {"statistic": value}
    try:
        return pd.Series(value).map(float)
    except (TypeError, ValueError):
        raise ValueError("The statistic must return numbers: one, or an array, dict, Series or frame.") from None


def _own_clusters(fitted: FittedModel) -> np.ndarray | None:
    """The independent groups that a fit knows of: its covariance's, its series, or its outermost random factor."""
    likelihood = fitted.training.likelihood(fitted.predictors)
    factors = [likelihood.predictors[k].randoms[j] for k, j in random_blocks(fitted)]
    series = likelihood.observations.series
    given = series.groups if series else fitted.covariance_choice.clusters
    for codes in [*([] if given is None else [given]), *(pd.factorize(levels.units)[0] for levels in factors)]:
        if all(levels.lies_within(codes) for levels in factors) and (series is None or series.lies_within(codes)):
            return codes
    return None


def _default_kind(fitted: FittedModel, strata: np.ndarray | None, own: np.ndarray | None) -> str:
    """The kind for a call without `clusters`. `own` has the fit's own, if any."""
    if strata is not None:
        holds_groups = own is not None and strata.max() < crossed(strata, own).max() == own.max()
        return "clusters" if holds_groups else "strata"
    if own is None:
        return "parametric" if fitted.groups else "cases"
    is_few = own.max() + 1 < _FEW_LEVELS and fitted.covariance_choice.clusters is None
    return "parametric" if is_few else "clusters"


def _plan(fitted: FittedModel, kind: str | None, strata: Any, clusters: Any) -> Resampler:
    training = fitted.training
    layers = None if strata is None else unit_codes(training, strata, "strata")
    codes = _own_clusters(fitted) if clusters is None else unit_codes(training, clusters, "clusters")
    kind = kind or (_default_kind(fitted, layers, codes) if clusters is None else "clusters")
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}.")
    if codes is None if kind == "clusters" else clusters is not None or (strata is not None) != (kind == "strata"):
        raise ValueError("Give strata= for kind='strata', clusters= for kind='clusters', and neither otherwise.")
    if kind == "parametric" and fitted.nobs > MAX_EXPANDED:
        raise ValueError(f"A parametric bootstrap is limited to {MAX_EXPANDED:,} observations.")

    layers = np.zeros(len(training.index), dtype=int) if layers is None else layers
    series = None if kind == "parametric" else training.observations.series
    if series and (kind != "clusters" or codes is None or not series.lies_within(crossed(layers, codes))):
        raise ValueError(
            f"Resampling would break up the series of {series.correlation}. "
            "Give clusters= that hold whole series, or use kind='parametric'."
        )
    if kind != "clusters" or codes is None:
        return Resampler(fitted, kind, layers, layers)
    units = crossed(layers, codes)
    if units.max() == layers.max():
        raise ValueError(f"A cluster bootstrap needs at least two clusters{' in a stratum' * (strata is not None)}.")
    return Resampler(fitted, kind, layers, units)


def bootstrap(
    fitted: FittedModel,
    n_boot: int,
    kind: str | None,
    *,
    strata: Any,
    clusters: Any,
    n_jobs: int | None,
    rng: Any,
    progress: bool,
    as_results: Callable[[FittedModel], Any],
) -> Bootstrap:
    """Refit on resampled data. `as_results` turns a fitted model into what a user's statistic is given."""
    if not (isinstance(n_boot, int | np.integer) and 2 <= n_boot <= MAX_REPLICATES):
        raise ValueError(f"n_boot must be a whole number from 2 to the limit of {MAX_REPLICATES:,}, not {n_boot!r}.")
    resampler = _plan(fitted, kind, strata, clusters)
    if n_boot * len(resampler.coefs) > MAX_COEFFICIENTS:
        raise ValueError(f"For this model n_boot is limited to {MAX_COEFFICIENTS // len(resampler.coefs):,}.")
    seeds = generator(rng).spawn(n_boot)
    tasks = [(seeds[i : i + _BATCH],) for i in range(0, n_boot, _BATCH)]
    batches = run(resampler.replicates, tasks, n_jobs, progress, "bootstrap batches")
    outcomes = [outcome for batch in batches for outcome in batch]
    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    if n_boot - len(failures) < 2:
        raise ValueError(f"The bootstrap replicates {failures[0]}.")
    if failures:
        warn(
            f"{len(failures)} of {n_boot} bootstrap replicates are left out; the first {failures[0]}.",
            ConvergenceWarning,
        )
    return Bootstrap(resampler, outcomes, as_results)
