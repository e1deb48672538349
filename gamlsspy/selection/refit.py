"""Fitting a changed model with an earlier fit's settings, or from its values."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..fitting import SETTINGS, Control
from ..formula import caller_scope
from ..formula.correlation import model_correlation
from ..inference.covariances import choose_covariance, chosen_kind, fit, repeat_covariance
from ..model import FittedModel, TrainingData, check_parameter, names_used
from ..model.recalibration import with_shifts
from ..prediction.data import PredictionData

FIT_KEYWORDS = (*SETTINGS, "start_from", "trace", "cov_type", "cov_kwds")


def fit_with(
    training: TrainingData,
    method: str = "auto",
    n_cyc: int = 200,
    c_crit: float = 0.001,
    start_from: Any = None,
    trace: bool = False,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    restrain: bool | str = True,
    reml: bool | None = None,
    nodes: int | None = None,
    select: bool = False,
) -> FittedModel:
    """Check the arguments of `GAMLSS.fit`, and fit."""
    if str(method).lower() not in ("auto", "rs"):
        raise ValueError(f"method must be 'auto' or 'rs', not {method!r}. For R's CG() or mixed(), use 'auto'.")
    if not (isinstance(n_cyc, numbers.Real) and n_cyc >= 1 and n_cyc % 1 == 0):
        raise ValueError(f"n_cyc must be a whole number of 1 or more, not {n_cyc!r}.")
    if not (isinstance(c_crit, numbers.Real) and c_crit > 0):
        raise ValueError(f"c_crit must be a positive number, not {c_crit!r}.")
    if not (isinstance(restrain, bool | np.bool_) or (isinstance(restrain, str) and restrain == "always")):
        raise ValueError(f"restrain must be True, False or 'always', not {restrain!r}.")
    if not (reml is None or isinstance(reml, bool | np.bool_)):
        raise ValueError(f"reml must be True, False or None, not {reml!r}.")
    if not (nodes is None or (isinstance(nodes, numbers.Real) and nodes >= 1 and nodes % 1 == 0)):
        raise ValueError(f"nodes must be a whole number of 1 or more, not {nodes!r}.")
    if not isinstance(select, bool | np.bool_):
        raise ValueError(f"select must be True or False, not {select!r}.")
    if method.lower() == "rs" and (restrain == "always" or reml or nodes):
        raise ValueError("method='rs' is R's algorithm, which has no priors, REML or nodes. Use the default method.")
    control = Control(
        method=method.lower(),
        n_cyc=int(n_cyc),
        c_crit=float(c_crit),
        report=_print_step if trace else None,
        restrain=restrain if isinstance(restrain, str) else bool(restrain),
        reml=None if reml is None else bool(reml),
        nodes=None if nodes is None else int(nodes),
        select=bool(select),
    )
    return fit(training, control, choose_covariance(cov_type, cov_kwds, training), _start(training, start_from))


def _print_step(stage: str, count: int, deviance: float) -> None:
    shown = f"{round(deviance, 4):.7g}" if abs(deviance) < 1e7 else f"{deviance:.0f}"
    print(f"GAMLSS-{stage} iteration {count}: Global Deviance = {shown}")


def _start(training: TrainingData, start_from: Any) -> dict[int, Any]:
    """Start values on the predictor scale, by position."""
    family, starts = training.spec.family, {}
    earlier = isinstance(start_from, FittedModel)
    if earlier:
        start_from = {name: v for name, v in _values_on(start_from, training).items() if name in training.predictors}
    elif start_from is not None and not isinstance(start_from, Mapping):
        raise ValueError("start_from must be a fitted model or a dict such as {'mu': 1.0, 'sigma': 0.2}.")
    for name, values in (start_from or {}).items():
        k = check_parameter(family, name)
        values = np.asarray(training.column(values, f"start_from[{name!r}]") if np.ndim(values) else values, float)
        domain = family.parameters[k].domain
        with np.errstate(all="ignore"):
            eta = family.links[name].link(values)
        if np.all(np.isfinite(eta) & (values > domain.low) & (values < domain.high)):
            starts[k] = eta
        elif not earlier:
            raise ValueError(f"start_from gives {name} a value outside its range.")
    return {k: eta for k, eta in starts.items() if family.parameter_names[k] in training.predictors}


def _values_on(fitted: FittedModel, training: TrainingData) -> dict[str, np.ndarray]:
    """A fit's parameters on another model's rows."""
    same = fitted.rows is not None and fitted.rows.index.equals(training.index)
    rows = PredictionData(fitted, None if same else training.source.iloc[training.positions], caution=False)
    columns = {
        name: rows.series(v, name) for name, v in rows.parameters(rows.etas(fitted.family.parameter_names)).items()
    }
    return {name: column.fillna(column.median()).to_numpy() for name, column in columns.items()}


def refit(fitted: FittedModel, training: TrainingData, options: Mapping[str, Any], same_source: bool) -> FittedModel:
    """Fit another model with a fit's settings, but for those in `options`."""
    control, kind = fitted.facts.control, chosen_kind(fitted)
    settings = {name: getattr(control, name) for name in SETTINGS}
    if str(options.get("method")).lower() == "rs":  # it has none of these
        settings |= {"restrain": bool(control.restrain), "reml": None, "nodes": None}
    settings |= {"cov_type": kind, **options}
    if settings["cov_type"] == kind and "cov_kwds" not in settings:
        settings["cov_kwds"] = repeat_covariance(fitted, training, same_source)
    return fit_with(training, **settings)


def update(
    fitted: FittedModel, changes: Mapping[str, str | None], family: Any, data: Any, fixed: Any, options: dict[str, Any]
) -> FittedModel:
    """`GAMLSSResults.update`, with the new formulas by parameter."""
    base, scope = (fitted.spec, fitted.scope) if fitted.nobs or data is None else with_shifts(fitted, data)
    formulas = base.updated(changes, family)
    texts = [text for text in (*changes.values(), options.get("subset")) if isinstance(text, str)]
    spec, names = base.changed(formulas, family, fixed), names_used(texts, caller_scope())
    names |= options.pop("scope", None) or {}
    written, is_given = filter(None, changes.values()), "correlation" in options
    if (correlation := model_correlation(options.pop("correlation", None), written, spec.formula)) or is_given:
        spec = replace(spec, correlation=correlation)
    if data is None:
        training = fitted.training.respecified(spec, names, fitted.training.choice.changed(options))
    else:
        condition = fitted.rows and fitted.rows.condition
        if condition and "subset" not in options:
            options["subset"], names = condition[0], condition[1] | names
        choice = fitted.data_facts.rows.changed(options)
        if lost := "subset" if choice.subset is True else choice.weight_keyword if choice.weights is True else None:
            raise ValueError(f"The old {lost} cannot be applied to new data; pass {lost}= again, or None.")
        training = TrainingData.build(spec, data, {**scope, **names}, choice)
    if unknown := set(options) - set(FIT_KEYWORDS):
        raise TypeError(f"update() got an unexpected keyword argument {unknown.pop()!r}")
    return refit(fitted, training, options, same_source=data is None)
