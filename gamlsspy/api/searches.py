"""The functions that compare and choose models."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..inference import ratio
from ..inference.ratio import LikelihoodRatio
from ..selection import growth, ranking, stepwise
from .gamlss import GAMLSSResults, announced, fitted_model_of, unwrapped
from .keywords import explaining


@explaining
def lr_test(small: GAMLSSResults, large: GAMLSSResults) -> LikelihoodRatio:
    """The likelihood-ratio test of a model against a larger one that contains it, on the same observations.

    With random effects it compares marginal likelihoods, and allows for a variance's boundary and for few levels.
    With sampling weights it is Rao and Scott's design-adjusted test. The result's ``likelihood`` says which.
    """
    return ratio.lr_test(fitted_model_of(small, "lr_test"), fitted_model_of(large, "lr_test"))


@explaining
def compare(*fits: Any, k: Any = 2) -> pd.DataFrame:
    """A GAIC table of fits to the same observations, best first. Give the fits, a list of them, or a dict by name.

    A fit that did not converge comes last. The column ``likelihood`` says whether the figures are
    marginal, as they are beside any random effects, or adjusted for sampling weights.
    """
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Iterable) else fits
    named = dict(given) if isinstance(given, Mapping) else dict(enumerate(given))
    return ranking.compare({name: fitted_model_of(fit, "compare") for name, fit in (named or {0: None}).items()}, k)


@explaining
def choose_family(
    fit: Any,
    families: str | Sequence[Any] | None = None,
    *,
    k: Any = 2,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> pd.DataFrame:
    """Fit the same formulas and rows with each family, and rank them by GAIC, best first.

    Parameters
    ----------
    fit : GAMLSSResults, GAMLSS or array
        A model, as for R's ``chooseDist``, or a bare sample, as for ``fitDist``.
    families : list, or one of "realline", "realplus", "realAll", "real0to1", "counts" and "binom"
        By default, every family of the model's kind that accepts the response. A sample of whole numbers
        from 0 up is taken as counts.
    k : float, "aic" or "sbc"
        The penalty for each degree of freedom.
    rng
        Unused, since the search is deterministic; all long jobs accept it.

    Returns
    -------
    DataFrame
        One row a family. One that fails or does not converge comes last, with its reason under ``status``.
    """
    return ranking.choose_family(unwrapped(fit), families, k=k, n_jobs=n_jobs, progress=progress)


@explaining
def step_gaic(
    results: GAMLSSResults,
    scope: str | Mapping[str, str] | None = None,
    which: str = "mu",
    *,
    k: Any = 2,
    direction: str = "both",
    lower: str | Mapping[str, str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> GAMLSSResults:
    """Choose terms by adding or dropping one at a time while the GAIC falls.

    Every candidate is fitted to the rows that are complete in all of `scope`. One that does not converge is
    never chosen.

    Parameters
    ----------
    scope, lower : str or dict by parameter, optional
        The terms that may be added, such as ``"~ x + z + pb(age)"``, and those that must stay.
    which : str
        A parameter, or ``"all"`` for R's ``stepGAICAll.A``: up through mu, sigma, nu and tau, then back down
        dropping terms.
    k : float, "aic" or "sbc"
        The penalty for each degree of freedom.
    direction : {"both", "forward", "backward"}
    rng
        Unused, since the search is deterministic; all long jobs accept it.

    Returns
    -------
    GAMLSSResults
        The chosen model. Its ``steps`` table lists every candidate, with ``chosen`` marking the moves taken.
    """
    fitted, steps = stepwise.step_gaic(
        fitted_model_of(results, "step_gaic"),
        scope,
        which,
        k=k,
        direction=direction,
        lower=lower,
        n_jobs=n_jobs,
        progress=progress,
    )
    return announced(fitted, steps=steps)


@explaining
def lms(
    y: str,
    x: str,
    data: Any,
    *,
    by: str | None = None,
    covariates: str | Sequence[str] | Mapping[str, str] | None = None,
    families: Any = ("BCCGo", "BCPEo", "BCTo"),
    k: Any = 2,
    trans_x: bool = False,
    power: float | None = None,
    df: Mapping[str, float] | None = None,
    weights: Any = None,
    freq_weights: Any = None,
    sampling_weights: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> GAMLSSResults:
    """Fit ``pb(x)`` in every parameter of each family, and return the converged fit with the least GAIC.

    Parameters
    ----------
    y, x : str
        The columns of the measurement and the age. Under a detection limit, `y` can be a call of ``Surv``.
    by : str, optional
        A column, such as sex, each of whose levels gets curves of its own in every parameter.
    covariates : str, list of column names, or dict by parameter, optional
        Further terms for mu and sigma, such as ``"~ log(height) + random(site)"``.
    families : one family, or a list
    trans_x : bool
        Smooth over x to a power between 0.05 and 1.5, chosen by the GAIC of the last of the largest families
        with constant shape.
    power : float, optional
        A power to use without searching; 0 is the logarithm.
    df : dict, optional
        Degrees of freedom by parameter, beyond the line, in place of automatic smoothing.

    Returns
    -------
    GAMLSSResults
        The power is part of its formulas, so new data are given in plain x. Its ``steps`` table has each family's
        GAIC, and the power.
    """
    fitted, steps = growth.lms(
        y,
        x,
        data,
        by=by,
        covariates=covariates,
        families=families,
        k=k,
        trans_x=trans_x,
        power=power,
        df=df,
        weights={"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights},
        n_jobs=n_jobs,
        progress=progress,
    )
    return announced(fitted, steps=steps)
