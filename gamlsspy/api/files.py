"""The functions that make a model without fitting one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..families import Family
from ..model import Specification, published, tables
from .gamlss import GAMLSSResults, announced
from .keywords import explaining


@explaining
def load(path: Any, *, functions: Mapping[str, Any] | None = None, family: Family | None = None) -> GAMLSSResults:
    """Read a fit that `GAMLSSResults.save` wrote. Nothing in the file is ever run as code.

    Parameters
    ----------
    path : path or open file
        The saved model, from this release or an earlier one.
    functions : dict, optional
        The caller's own functions and term classes that the formulas use, by name.
    family : Family, optional
        The family, if it or one of its links is the caller's own.

    Returns
    -------
    GAMLSSResults
        Unless its rows were saved too, its methods need `newdata`.

    Examples
    --------
    >>> import gamlsspy as gl, statsmodels.api as sm
    >>> engel = sm.datasets.engel.load_pandas().data
    >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
    >>> fit.save("engel.json")
    >>> gl.load("engel.json").predict({"income": [1000]}).round().tolist()
    [646.0]
    """
    return GAMLSSResults.load(path, functions=functions, family=family)


@explaining
def from_table(
    table: Any,
    response: str,
    x: str,
    by: Any = None,
    family: Any = "BCCG",
    *,
    who: bool = False,
    extended: bool = False,
) -> GAMLSSResults:
    """A chart from a published table, such as the WHO's or the CDC's. It answers as a loaded model does.

    Parameters are interpolated linearly between the rows. Outside the table they are NaN, with a warning. There are
    no standard errors.

    Parameters
    ----------
    table : DataFrame
        The columns `x` and `by`, and either L, M and S or the family's parameters, such as mu, sigma, nu and tau.
        Z-scores from L, M and S are those of Cole's formula, ``((y / M)^L - 1) / (L S)``, as published.
    response : str
        The name of the measurement in the data to be scored.
    x : str
        The column that the table runs along, under the same name as in those data.
    by : str or list, optional
        Columns such as sex, each of whose levels has rows of its own.
    family : str or Family
        The distribution that the parameters belong to.
    who : bool
        Apply the WHO's rule for weights and skinfolds: beyond 3 SD, each further SD is the distance from 2 to 3.
    extended : bool
        Apply the CDC's extended rule for BMI above the 95th centile. Its spread is the table's column sigma, or else
        the CDC's formula in age and sex.

    Returns
    -------
    GAMLSSResults
        A chart that gives `zscores`, `centiles` and plots.

    References
    ----------
    Cole, T. J. and Green, P. J. (1992). Smoothing reference centile curves: the LMS method and penalized likelihood.
    Statistics in Medicine 11, 1305-1319.

    Examples
    --------
    >>> import gamlsspy as gl
    >>> table = {"age": [5, 10], "L": [-1, -1], "M": [15, 17], "S": [0.1, 0.1]}
    >>> chart = gl.from_table(table, "bmi", "age")
    >>> chart.zscores({"age": [7.5], "bmi": [20]}).round(2).tolist()
    [2.0]
    """
    return announced(tables.from_table(table, response, x, by, family, who, extended))


@explaining
def from_coefficients(
    formula: str,
    coefficients: Any,
    *,
    sigma_formula: str | None = None,
    nu_formula: str | None = None,
    tau_formula: str | None = None,
    formulas: Mapping[str, str] | None = None,
    family: Any = "NO",
    fixed: Mapping[str, float] | None = None,
    levels: Mapping[str, Any] | None = None,
    random_sd: Mapping[str, Mapping[str, float]] | None = None,
    covariance: Any = None,
    data: Any = None,
    scope: Mapping[str, Any] | None = None,
) -> GAMLSSResults:
    """A model from a paper's formulas and printed coefficients. It answers as a loaded model does.

    Check that the family's links are the paper's.

    Parameters
    ----------
    formula : str
        The response and the terms of mu.
    coefficients : dict or Series
        By parameter, a list in the formula's order or a dict by name, such as ``{"mu": [1.2, 0.3], "sigma": [-2]}``;
        or labelled like `params`. R's names, such as ``(Intercept)`` and ``sexM``, are understood.
    sigma_formula, nu_formula, tau_formula, formulas, family, fixed : optional
        The rest of the model, as in `GAMLSS`.
    levels : dict, optional
        The levels of each factor, with the reference first. Other columns are numbers.
    random_sd : dict, optional
        The sd of each random intercept on its predictor's scale, such as ``{"mu": {"site": 0.1}}``. Every level counts
        as new until `GAMLSSResults.adapt` has estimated its effects.
    covariance : array, optional
        That of the coefficients, in the order given. Without it there are no standard errors or bands.
    data : DataFrame, optional
        Rows to learn from in place of `levels`. For terms such as ``poly(x, 2)`` they must be the paper's own.
    scope : dict, optional
        Constants and functions that the formulas name.

    Returns
    -------
    GAMLSSResults
        A model that predicts and scores new rows.

    Examples
    --------
    >>> import gamlsspy as gl
    >>> paper = gl.from_coefficients("height ~ age", {"mu": [80, 6], "sigma": [1.6]})
    >>> paper.centiles({"age": [10]}, cent=[3, 50, 97]).round(1)
          3      50     97
    0  130.7  140.0  149.3
    """
    others = {"sigma": sigma_formula, "nu": nu_formula, "tau": tau_formula}
    spec = Specification.from_call(formula, others, formulas, family, fixed)
    return announced(published.from_coefficients(spec, coefficients, covariance, levels, data, scope or {}, random_sd))
