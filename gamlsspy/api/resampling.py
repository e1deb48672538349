"""The functions that refit on other rows or other outcomes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..inference import bootstrap as resampling
from ..inference.bootstrap import Bootstrap
from ..selection import cross_validation, many
from .gamlss import GAMLSSResults, fitted_model_of, unwrapped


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
    return resampling.bootstrap(
        fitted_model_of(results, "bootstrap"),
        n_boot,
        kind,
        strata=strata,
        clusters=clusters,
        n_jobs=n_jobs,
        rng=rng,
        progress=progress,
    )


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


def fit_many(
    formula: str,
    data: Any,
    responses: Any,
    *,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    family: Any = "NO",
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    subset: Any = None,
    fixed: Mapping[str, float] | None = None,
    bd: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> pd.DataFrame:
    """Fit one model to each of many outcomes. Each keeps its own missing rows, and one that fails stops no other.

    Parameters
    ----------
    formula : str
        The terms of mu without a response, such as ``"~ age + sex"``. Bases and knots are learned once, on the rows
        whose covariates are complete.
    responses : list of column names, DataFrame or array
        The outcomes; a frame or array has one row for each row of `data`.
    bd : number or column name, optional
        The number of trials for a binomial family; 1 by default.
    rng
        Unused, since the fits are deterministic; all long jobs accept it.

    Other arguments are those of `GAMLSS`.

    Returns
    -------
    DataFrame
        One row for each outcome and coefficient or smooth term: ``outcome``, ``parameter``, ``term``, ``estimate``,
        ``std_error``, ``statistic``, ``p_value``, ``p_fdr`` (Benjamini-Hochberg, over the converged outcomes for
        that term), ``edf``, and the outcome's ``nobs``, ``df_fit``, ``global_deviance``, ``aic``, ``sbc``,
        ``converged`` and ``status``.
    """
    return many.fit_many(
        formula,
        data,
        responses,
        sigma_formula=sigma_formula,
        nu_formula=nu_formula,
        tau_formula=tau_formula,
        family=family,
        weights=weights,
        freq_weights=freq_weights,
        sampling_weights=sampling_weights,
        subset=subset,
        fixed=fixed,
        bd=bd,
        n_jobs=n_jobs,
        progress=progress,
        rng=rng,
    )
