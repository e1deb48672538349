"""A growth reference in one call, as R's ``lms``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from .candidates import penalty
from .families import get_family
from .fitting import Control
from .formula.syntax import quote
from .model import GAMLSS
from .results import GAMLSSResults
from .selection import choose_family

_POWERS = (0.05, 1.5)


def lms(
    y: str,
    x: str,
    data: Any,
    *,
    families: Sequence[Any] = ("BCCGo", "BCPEo", "BCTo"),
    k: Any = 2,
    trans_x: bool = False,
    power: float | None = None,
    df: Mapping[str, float] | None = None,
    weights: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> GAMLSSResults:
    """Fit ``pb(x)`` in every parameter of each family, and return the fit with the least GAIC.

    Parameters
    ----------
    y, x : str
        The columns of the measurement and the age.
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
    if not (isinstance(x, str) and isinstance(y, str)):
        raise ValueError("y and x must be names of columns in data.")
    options = [get_family(family) for family in families]
    widest = max(reversed(options), key=lambda family: len(family.parameters))
    if stray := set(df or {}) - set(widest.parameter_names):
        raise ValueError(f"df names {stray.pop()!r}, which is not a parameter of {widest.name}.")

    def model(family: Any, power: float, names: Sequence[str]) -> GAMLSS:
        age = quote(x) if power == 1 else f"log({quote(x)})" if power == 0 else f"{quote(x)}^{power:g}"
        terms = {name: f"~ pb({age}, df={df[name]:g})" if df and name in df else f"~ pb({age})" for name in names}
        others: dict[str, Any] = {f"{name}_formula": text for name, text in terms.items() if name != "mu"}
        return GAMLSS(f"{quote(y)} {terms['mu']}", data, family=family, weights=weights, **others)

    def criterion(power: float) -> float:
        fit = model(widest, round(power, 3), widest.parameter_names[:2])._fit(Control())
        return fit.gaic(penalty(k, fit.nobs))

    if power is None and trans_x:
        coarse = np.linspace(*_POWERS, 8)
        best, step = min(coarse, key=criterion), coarse[1] - coarse[0]
        bounds = max(best - step, _POWERS[0]), min(best + step, _POWERS[1])
        power = round(float(minimize_scalar(criterion, bounds=bounds, options={"xatol": 0.02}).x), 2)
    power = 1 if power is None else power

    full = model(widest, power, widest.parameter_names)
    table = choose_family(full, options, k=k, n_jobs=n_jobs, progress=progress)
    if table["gaic"].isna().all():
        raise ValueError(f"No family could be fitted. {table.index[0]} {table['status'].iloc[0]}")
    winner = next(family for family in options if repr(family).removesuffix("()") == table.index[0])
    results = model(winner, power, winner.parameter_names).fit()
    results.steps = table.assign(power=power)
    return results
