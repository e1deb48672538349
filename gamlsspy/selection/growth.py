"""A growth reference in one call, as R's ``lms``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from ..families import get_family
from ..formula import caller_scope, quote
from ..model import FittedModel, RowChoice, Specification, TrainingData
from .candidates import penalty
from .ranking import choose_family
from .refit import fit_with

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
    freq_weights: Any = None,
    sampling_weights: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
    rng: Any = None,
) -> tuple[FittedModel, pd.DataFrame]:
    """Fit ``pb(x)`` in every parameter of each family, and return the fit with the least GAIC."""
    if not (isinstance(x, str) and isinstance(y, str)):
        raise ValueError("y and x must be names of columns in data.")
    choice = RowChoice().changed(
        {"weights": weights, "freq_weights": freq_weights, "sampling_weights": sampling_weights}
    )
    options = [get_family(family) for family in families]
    widest = max(reversed(options), key=lambda family: len(family.parameters))
    if stray := set(df or {}) - set(widest.parameter_names):
        raise ValueError(f"df names {stray.pop()!r}, which is not a parameter of {widest.name}.")

    def model(family: Any, power: float, names: Sequence[str]) -> TrainingData:
        age = quote(x) if power == 1 else f"log({quote(x)})" if power == 0 else f"{quote(x)}^{power:g}"
        terms = {name: f"~ pb({age}, df={df[name]:g})" if df and name in df else f"~ pb({age})" for name in names}
        spec = Specification.checked(terms | {"mu": f"{quote(y)} {terms['mu']}"}, family, None)
        return TrainingData.build(spec, data, caller_scope(), choice)

    def criterion(power: float) -> float:
        fit = fit_with(model(widest, round(power, 3), widest.parameter_names[:2]))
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
    return fit_with(model(winner, power, winner.parameter_names)), table.assign(power=power)
