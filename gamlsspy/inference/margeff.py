"""Marginal effects in the form of statsmodels' ``get_margeff``."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..model import FittedModel
from ..prediction import grid
from .estimates import Estimates
from .margins import effects, held_at
from .population import Population, labelled, measured
from .quantities import Quantity

_HEADINGS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


class Margins:
    """Marginal effects, with the attributes of statsmodels' ``DiscreteMargins``.

    Attributes
    ----------
    margeff, margeff_se, tvalues, pvalues, margeff_cov : ndarray
        The effects, their standard errors, test statistics, p-values and covariance.
    names : list of str
        Their labels: a numeric covariate's name, or one such as ``sex[m - f]`` for a contrast.
    """

    def __init__(self, names: list[str], estimates: Estimates, method: str) -> None:
        self.names, self._estimates, self._method = names, estimates, method
        self.margeff, self.margeff_se, self.tvalues, self.pvalues = estimates.table(0.05).to_numpy().T[:4]

    @cached_property
    def margeff_cov(self) -> np.ndarray:
        """The effects' covariance."""
        return self._estimates.covariance

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Each effect's confidence interval.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        ndarray
            The lower and upper ends, as two columns.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_margeff().conf_int().round(1)
        array([[0.5, 0.6]])
        """
        return self._estimates.table(alpha).to_numpy()[:, 4:]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects with their standard errors, tests and intervals.

        Parameters
        ----------
        alpha : float
            Intervals have the confidence level 1 - alpha.

        Returns
        -------
        DataFrame
            One row for each effect, under statsmodels' headings.

        Examples
        --------
        >>> import gamlsspy as gl, statsmodels.api as sm
        >>> engel = sm.datasets.engel.load_pandas().data
        >>> fit = gl.gamlss("foodexp ~ log(income)", "~ log(income)", family="GA", data=engel)
        >>> fit.get_margeff().summary_frame()["dy/dx"].round(2).to_dict()
        {'income': 0.58}
        """
        headings = [_HEADINGS[self._method], "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Cont. Int. Hi."]
        return self._estimates.table(alpha).set_axis(self.names).set_axis(headings, axis=1)


def margeff(
    fitted: FittedModel, at: str, method: str, atexog: Any, dummy: bool, count: bool, which: Any
) -> tuple[list[str], Estimates]:
    """The labels and estimates of `GAMLSSResults.get_margeff`."""
    if at not in ("overall", "mean", "median", "zero"):
        raise ValueError(
            f"at must be 'overall', 'mean', 'median' or 'zero', not {at!r}. For groups, use marginal_effects."
        )
    if count:
        raise ValueError(
            "count=True is not offered; use marginal_effects({'x': [2, 3]}) for the change between two values."
        )
    if atexog is not None and not (isinstance(atexog, Mapping) and all(isinstance(key, str) for key in atexog)):
        raise ValueError("atexog must be a dict by column name, such as {'age': 40}, since there are several designs.")
    quantity = Quantity.read(fitted.family, which)
    population = Population.of(fitted, quantity, None, random="marginal")
    held = {} if at == "overall" else dict.fromkeys(held_at(population, "mean"), 0 if at == "zero" else at)
    variables: dict[str, Any] = dict.fromkeys(measured(fitted, quantity))
    for name in variables if dummy else ():
        if not population.is_factor(name) and set(grid.distinct(population.data[name])) == {0, 1}:
            variables[name] = [0, 1]
    if any(np.ndim(value) for value in (atexog or {}).values()):
        raise ValueError("atexog takes one value for each column; for several, use marginal_effects(at=...).")
    labels, estimates, quantity = effects(
        fitted, variables, which, None, held | dict(atexog or {}), method, random="marginal"
    )
    labelled(labels, estimates.table(0.05), quantity)
    return [f"{term}[{text}]" if " - " in text else term for term, text in labels.iloc[:, :2].to_numpy()], estimates
