"""A growth reference in one call, as R's ``lms``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from ..families import Family, get_family
from ..fitting import Control
from ..formula import as_frame, caller_scope, quote, update_formula
from ..inference.covariances import fit
from ..inference.jobs import run
from ..model import FittedModel, RowChoice, Specification, TrainingData
from ..model.specification import main_parameter
from .candidates import criterion, describe, failure, is_censored_call, penalty, sample_size
from .ranking import family_label, ranked

#: The range of powers of x that is searched, as in R, and the precision that is worth having.
_POWERS, _POWER_PRECISION = (0.05, 1.5), 0.02


def lms(
    y: str,
    x: str,
    data: Any,
    *,
    by: str | None,
    covariates: Any,
    families: Any,
    k: Any,
    trans_x: bool,
    power: float | None,
    df: Mapping[str, float] | None,
    weights: dict[str, Any],
    n_jobs: int | None,
    progress: bool,
) -> tuple[FittedModel, pd.DataFrame]:
    """Fit ``pb(x)`` in every parameter of each family, and return the fit with the least GAIC, and the table."""
    if not (isinstance(x, str) and isinstance(y, str) and isinstance(by, str | None)):
        raise ValueError("y, x and by must be names of columns in data.")
    data, scope, choice = as_frame(data), caller_scope(), RowChoice().changed(weights)
    options = [get_family(f) for f in ([families] if isinstance(families, str | Family | type) else families)]
    if not options:
        raise ValueError("families is empty.")
    widest = max(reversed(options), key=lambda family: len(family.parameters))
    df, further = df or {}, _further_terms(covariates, widest)
    for what, given in (("df", df), ("covariates", further)):
        if stray := set(given) - set(widest.parameter_names):
            raise ValueError(f"{what} names {stray.pop()!r}, which is not a parameter of {widest.name}.")
    response = y if is_censored_call(y, data) else quote(y)
    group = by and (f"factor({quote(by)})" if by in data and data[by].dtype.kind in "biuf" else quote(by))

    def model(family: Family, power: float, curves: int | None = None) -> TrainingData:
        """With a curve in the first few parameters, or in all."""
        age = quote(x) if power == 1 else f"log({quote(x)})" if power == 0 else f"{quote(x)}^{power:g}"
        formulas = {}
        for parameter in (p for p in family.parameters[:curves] if p.fixed is None):
            name = parameter.name
            arguments = [age, *([f"by={group}"] if group else []), *([f"df={df[name]:g}"] if name in df else [])]
            formulas[name] = "~ " + " + ".join(filter(None, [group, f"pb({', '.join(arguments)})"]))
            if name in further:
                formulas[name] = update_formula(formulas[name], f"~ . + {further[name].strip().removeprefix('~')}")
        first = main_parameter(family)
        spec = Specification.checked(formulas | {first: f"{response} {formulas[first]}"}, family, None)
        return TrainingData.build(spec, data, scope, choice)

    if power is None:
        power = _best_power(lambda power: model(widest, power, 2), k) if trans_x else 1
    full = model(widest, power)
    penalty(k, 1)  # refuses a bad one before any fit

    models: dict[int, TrainingData] = {}
    rows: dict[int, dict[str, Any]] = {}
    for i, family in enumerate(options):
        try:
            models[i] = full if family is widest else model(family, power)
        except ValueError as error:
            rows[i] = failure(error)
    fits = dict(zip(models, run(_attempt, [(training,) for training in models.values()], n_jobs, progress, "families")))
    rows |= {i: row for i, (row, _) in fits.items()}
    table = ranked([rows[i] for i in range(len(options))], None, k, sample_size(full))
    winner = table.index[0]
    table.index = pd.Index([family_label(options[i]) for i in table.index], name="family")
    if table["deviance"].isna().all():
        raise ValueError(f"No family could be fitted. {table.index[0]}: {table['status'].iloc[0]}")
    return replace(fits[winner][1], rows=models[winner]), table.assign(power=power)


def _further_terms(covariates: Any, family: Family) -> dict[str, str]:
    """The `covariates` of `lms`, as text by parameter."""
    if covariates is not None and not isinstance(covariates, str | Mapping):
        names: list[Any] = list(covariates) if isinstance(covariates, Sequence | pd.Index) else [None]
        covariates = " + ".join(map(quote, names)) if all(isinstance(name, str) for name in names) else names
    if not isinstance(covariates, Mapping):
        covariates = dict.fromkeys(family.parameter_names[:2], covariates) if covariates else {}
    if not all(isinstance(text, str) for text in covariates.values()):
        raise ValueError("covariates must be terms such as '~ height', column names, or a dict of terms by parameter.")
    return dict(covariates)


def _attempt(training: TrainingData) -> tuple[dict[str, Any], Any]:
    """A family's row of the table, and its fit. The rows stay behind, since the caller has them."""
    try:
        fitted = fit(training, Control())
    except Exception as error:
        return failure(error), None
    return describe(fitted), replace(fitted, rows=None)


def _best_power(model: Callable[[float], TrainingData], k: Any) -> float:
    """The power with the least GAIC among those whose fit converges. Each fit starts from the last that did."""
    found: dict[float, float] = {}
    start: dict[int, Any] = {}

    def gaic(power: float) -> float:
        training = model(power := round(float(power), 2))
        fitted = fit(training, Control(), None, start)
        found[power] = criterion(describe(fitted), penalty(k, sample_size(training)))
        if fitted.facts.converged:
            names = fitted.family.parameter_names
            start.update({names.index(name): eta for name, eta in (fitted.row_etas or {}).items()})
        return found[power]

    coarse = np.linspace(*_POWERS, 8)
    best, step = min(coarse, key=gaic), coarse[1] - coarse[0]
    if not start:
        return 1.0
    worst = max(value for value in found.values() if np.isfinite(value))
    bounds = max(best - step, _POWERS[0]), min(best + step, _POWERS[1])
    minimize_scalar(lambda power: min(gaic(power), worst), bounds=bounds, options={"xatol": _POWER_PRECISION})
    return min(found, key=found.__getitem__)
