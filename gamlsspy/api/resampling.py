"""The functions that refit on other rows."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..inference import bootstrap as resampling
from ..inference.bootstrap import Bootstrap
from ..model import FittedModel
from ..selection import cross_validation
from .gamlss import GAMLSS, GAMLSSResults, fitted_model_of, unwrapped
from .keywords import explaining


@explaining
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
        fit, with new random effects. By default a model with random effects or ``cov_type="cluster"`` resamples
        its groups, or is "parametric" if its factors are crossed or have under 10 levels. Otherwise it follows from
        what is given.
    strata, clusters : column name, list of them, or array, optional
        With both, clusters are resampled within strata. So are the model's own groups, if the strata hold them whole.
    rng : seed, Generator or RandomState, optional
        With it, the answer is the same for any `n_jobs`.
    """
    return resampling.bootstrap(
        fitted_model_of(results, "bootstrap"),
        n_boot,
        kind,
        strata=strata,
        clusters=clusters,
        n_jobs=n_jobs,
        rng=rng,
        progress=progress,
        as_results=_as_results,
    )


def _as_results(fitted: FittedModel) -> GAMLSSResults:
    return GAMLSSResults(GAMLSS.behind(fitted), fitted)


@explaining
def cross_validate(
    results: GAMLSSResults,
    folds: Any = 10,
    *,
    groups: Any = None,
    n_jobs: int | None = None,
    rng: Any = 0,
    progress: bool = True,
    **score_options: Any,
) -> pd.DataFrame:
    """Refit without each fold and score that fold: one row a fold, with the columns of `evaluate`.

    Everything is learned again from each training part, knots and smoothing included.

    Parameters
    ----------
    folds : int, labels, splitter or list
        A number of random folds; a column name or one label a row; any of scikit-learn's splitters, such as
        ``TimeSeriesSplit()``; or (train, test) pairs of positions in the data as given.
    groups : column name, list of them, or array, optional
        Rows that share a value stay in one random fold. A splitter gets them as its ``groups``.

    Other keywords go to `evaluate`.
    """
    return cross_validation.cross_validate(
        unwrapped(results), folds, groups=groups, n_jobs=n_jobs, rng=rng, progress=progress, **score_options
    )
