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
    results : GAMLSSResults
        A fit that still has its training rows.
    n_boot : int
        The number of replicates.
    kind : {"cases", "strata", "clusters", "parametric"}, optional
        Resample observations, observations within `strata`, or whole `clusters`, or draw new responses from the
        fit, with new random effects. By default a model with random effects or ``cov_type="cluster"`` resamples
        its groups, or is "parametric" if its factors are crossed or have under 10 levels. Otherwise it follows from
        what is given.
    strata, clusters : column name, list of them, or array, optional
        With both, clusters are resampled within strata. So are the model's own groups, if the strata hold them whole.
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    rng : seed, Generator or RandomState, optional
        With it, the answer is the same for any `n_jobs`.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Bootstrap
        The replicates, with ``summary_frame``, ``conf_int``, ``centile_bands`` and ``apply``.

    References
    ----------
    Efron, B. and Tibshirani, R. J. (1993). An Introduction to the Bootstrap. Chapman and Hall.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> replicates = gl.bootstrap(fit, 20, rng=0, progress=False)  # Use hundreds in earnest.
    >>> list(replicates.summary_frame())
    ['estimate', 'bias', 'std_error', 'conf_low', 'conf_high']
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
    """Refit without each fold of the rows in turn, and score the predictions of that fold.

    Everything is learned again from each training part, knots and smoothing included.

    Parameters
    ----------
    results : GAMLSSResults
        A fit that still has its training rows.
    folds : int, labels, splitter or list
        A number of random folds; a column name or one label a row; any of scikit-learn's splitters, such as
        ``TimeSeriesSplit()``; or (train, test) pairs of positions in the data as given.
    groups : column name, list of them, or array, optional
        Rows that share a value stay in one random fold. A splitter gets them as its ``groups``.
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    rng : int or Generator
        The seed of the random folds.
    progress : bool
        Whether to show a progress bar.
    **score_options
        Keywords for `GAMLSSResults.evaluate`.

    Returns
    -------
    DataFrame
        One row for each fold, with the scores of `GAMLSSResults.evaluate` as columns.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> gl.cross_validate(fit, 3, progress=False)["log_score"].round(1).tolist()
    [5.9, 5.6, 5.8]
    """
    return cross_validation.cross_validate(
        unwrapped(results), folds, groups=groups, n_jobs=n_jobs, rng=rng, progress=progress, **score_options
    )
