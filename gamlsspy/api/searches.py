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

    Parameters
    ----------
    small, large : GAMLSSResults
        The two fits.

    Returns
    -------
    LikelihoodRatio
        It unpacks as the statistic, its p-value and its degrees of freedom.

    References
    ----------
    Self, S. G. and Liang, K.-Y. (1987). Asymptotic properties of maximum likelihood estimators and likelihood ratio
    tests under nonstandard conditions. Journal of the American Statistical Association 82, 605-610.

    Rao, J. N. K. and Scott, A. J. (1984). On chi-squared tests for multiway contingency tables with cell proportions
    estimated from survey data. Annals of Statistics 12, 46-60.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> statistic, p_value, df = gl.lr_test(fit.update(sigma_formula="~ 1"), fit)
    >>> bool(p_value < 0.05), int(df)
    (True, 1)
    """
    return ratio.lr_test(fitted_model_of(small, "lr_test"), fitted_model_of(large, "lr_test"))


@explaining
def compare(*fits: Any, k: Any = 2) -> pd.DataFrame:
    """Rank fits to the same observations by GAIC.

    Parameters
    ----------
    *fits : GAMLSSResults
        The fits, or one list of them, or one dict of them by name.
    k : float, "aic" or "sbc"
        The GAIC's penalty for each degree of freedom.

    Returns
    -------
    DataFrame
        One row for each fit, best first. A fit that did not converge comes last. The column ``likelihood`` says whether
        the figures are marginal, as they are beside any random effects, or adjusted for sampling weights.

    References
    ----------
    Akaike, H. (1974). A new look at the statistical model identification. IEEE Transactions on Automatic Control 19,
    716-723.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> list(gl.compare({"gamma": fit, "Weibull": fit.update(family="WEI")})["gaic"].round().items())
    [('gamma', 2710.0), ('Weibull', 2715.0)]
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
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar.
    rng : int or Generator, optional
        Every long job takes a seed. This one gives the same answer for any seed.

    Returns
    -------
    DataFrame
        One row a family. One that fails or does not converge comes last, with its reason under ``status``.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> list(gl.choose_family(fit, ["GA", "LOGNO", "WEI"], progress=False).index)
    ['GA', 'LOGNO', 'WEI']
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
    results : GAMLSSResults
        The fit to start from.
    scope, lower : str or dict by parameter, optional
        The terms that may be added, such as ``"~ x + z + pb(age)"``, and those that must stay.
    which : str
        A parameter, or ``"all"`` for R's ``stepGAICAll.A``: up through mu, sigma, nu and tau, then back down
        dropping terms.
    k : float, "aic" or "sbc"
        The penalty for each degree of freedom.
    direction : {"both", "forward", "backward"}
        Whether terms may be added and dropped, only added, or only dropped.
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar.
    rng : int or Generator, optional
        Every long job takes a seed. This one gives the same answer for any seed.

    Returns
    -------
    GAMLSSResults
        The chosen model. Its ``steps`` table lists every candidate, with ``chosen`` marking the moves taken.

    References
    ----------
    Stasinopoulos, M. D., Rigby, R. A., Heller, G. Z., Voudouris, V. and De Bastiani, F. (2017). Flexible Regression and
    Smoothing: Using GAMLSS in R. Chapman and Hall/CRC.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> start = gl.gamlss("foodexp ~ 1", family="GA", data=engel)
    >>> gl.step_gaic(start, "~ log(income)", progress=False).model.formula
    'foodexp ~ log(income)'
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
    data : DataFrame, dict of arrays or Polars frame
        The measurements.
    by : str, optional
        A column, such as sex, each of whose levels gets curves of its own in every parameter.
    covariates : str, list of column names, or dict by parameter, optional
        Further terms for mu and sigma, such as ``"~ log(height) + random(site)"``.
    families : str, Family or list of them
        The families to try.
    k : float, "aic" or "sbc"
        The GAIC's penalty for each degree of freedom.
    trans_x : bool
        Smooth over x to a power between 0.05 and 1.5, chosen by the GAIC of the last of the largest families
        with constant shape.
    power : float, optional
        A power to use without searching; 0 is the logarithm.
    df : dict, optional
        Degrees of freedom by parameter, beyond the line, in place of automatic smoothing.
    weights, freq_weights, sampling_weights : optional
        The rows' weights, as in `GAMLSS`.
    n_jobs : int, optional
        The number of joblib workers; -1 means one for each core. The answer does not depend on it.
    progress : bool
        Whether to show a progress bar.
    rng : int or Generator, optional
        Every long job takes a seed. This one gives the same answer for any seed.

    Returns
    -------
    GAMLSSResults
        The power is part of its formulas, so new data are given in plain x. Its ``steps`` table has each family's
        GAIC, and the power.

    References
    ----------
    Cole, T. J. and Green, P. J. (1992). Smoothing reference centile curves: the LMS method and penalized likelihood.
    Statistics in Medicine 11, 1305-1319.

    Examples
    --------
    >>> import gamlsspy as gl, numpy as np
    >>> age = np.linspace(2, 18, 300)
    >>> boys = {"age": age, "bmi": np.random.default_rng(0).lognormal(2.7 + 0.02 * age, 0.1)}
    >>> chart = gl.lms("bmi", "age", boys, families="BCCGo", progress=False)
    >>> chart.centiles({"age": [10]}, cent=[50]).round()
         50
    0  18.0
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
