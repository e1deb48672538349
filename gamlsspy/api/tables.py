"""The table of several models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from statsmodels.iolib.summary import Summary

from ..report.side_by_side import Style, side_by_side
from .gamlss import fitted_model_of
from .keywords import explaining


@explaining
def summary_col(
    results: Any,
    float_format: str = "%.3f",
    model_names: Sequence[str] | None = None,
    stars: bool = True,
    *,
    labels: Mapping[str, str] | None = None,
    conf_int: bool = False,
    alpha: float = 0.05,
    exponentiate: bool = False,
) -> Summary:
    """Several fits side by side, with their coefficients grouped by parameter, and then their criteria.

    A smooth term shows its degrees of freedom, and a random term its standard deviation.

    Parameters
    ----------
    results : list or dict of GAMLSSResults
        The keys of a dict head the columns, unless `model_names` are given.
    float_format : str
        The format of estimates and standard errors.
    model_names : list of str, optional
        The headings of the columns.
    stars : bool
        Whether to mark small p-values, as R does.
    labels : dict, optional
        Text to show for a term (``"age"``), for a term of one parameter (``"sigma.age"``) or for a parameter.
    conf_int : bool
        Show confidence intervals of level 1 - `alpha` in place of standard errors.
    alpha : float
        Intervals have the confidence level 1 - alpha.
    exponentiate : bool
        Show ratios for parameters with a log or logit link, as `GAMLSSResults.tidy` does.

    Returns
    -------
    Summary
        It has ``as_text``, ``as_html``, ``as_latex`` and ``as_csv``.

    Examples
    --------
    >>> import gamlsspy, statsmodels.api as sm
    >>> fit = gamlsspy.gamlss("foodexp ~ log(income)", family="GA", data=sm.datasets.engel.load_pandas().data)
    >>> table = gamlsspy.summary_col([fit], labels={"log(income)": "Elasticity"}, conf_int=True)
    >>> "Elasticity" in table.as_latex()
    True
    """
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, list | tuple) else [results]
        results = {f"({i})": fit for i, fit in enumerate(listed, 1)}
    names = list(map(str, results if model_names is None else model_names))
    if not results or len(set(names)) != len(results) or len(names) != len(results):
        raise ValueError("summary_col needs one or more fits, each with a name of its own.")
    try:
        float_format % 1.0
    except (TypeError, ValueError):
        raise ValueError(f"float_format must be a format such as '%.3f', not {float_format!r}.") from None
    fits = {name: fitted_model_of(fit, "summary_col") for name, fit in zip(names, results.values())}
    if not isinstance(labels, Mapping | None):
        raise ValueError("labels must be a dict from terms or parameters to text, such as {'age': 'Age (years)'}.")
    return side_by_side(fits, Style(float_format, bool(stars), conf_int, alpha, exponentiate), labels or {})
