"""The choices of `cov_type`."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..diagnostics.residuals import MAX_EXPANDED
from ..exceptions import StandardErrorWarning
from ..fitting import Control
from ..fitting.inner.steps import model_at
from ..formula import warn
from ..model import CovarianceChoice, FittedModel, TrainingData, estimate, working_problem
from ..model.correlation import require_independence
from ..model.periods import without_calendars
from ..model.rows import effective_size
from .sandwich import KERNELS, sandwich

SANDWICHES = ("HC0", "HC1", "HC2", "HC3", "HAC", "cluster")
COV_TYPES = ("nonrobust", *SANDWICHES, "qr", "optimhess")
#: Unequal weights give a few rows much of the leverage, and the other kinds then understate the errors.
SAMPLING_DEFAULT = "HC3"
_KEYWORDS = {"cluster": {"groups", "use_correction", "df_correction"}, "HAC": {"maxlags", "kernel", "use_correction"}}
#: The step of R's finite differences, in each raw coefficient.
_R_STEP = 1e-3
#: Standard errors from those differences draw a warning if they are further than this from the exact ones.
_NOTICEABLE = 0.05


def fit(
    training: TrainingData,
    control: Control,
    choice: CovarianceChoice | None = None,
    start: Mapping[int, Any] | None = None,
) -> FittedModel:
    """Fit a model, with the chosen covariance or the default one. Its warnings are recorded, and not raised."""
    if control.method == "rs":
        training = without_calendars(training)
    return with_covariance(estimate(training, control, start), choice or choose_covariance(None, None, training))


def checked_kind(
    cov_type: str | None, cov_kwds: Mapping[str, Any] | None, sampling: bool, nobs: int
) -> tuple[str, dict[str, Any]]:
    """The two arguments of `GAMLSS.fit`, checked, with the default filled in."""
    if cov_type is None:
        cov_type = SAMPLING_DEFAULT if sampling else "nonrobust"
    kind = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower())
    if kind is None:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {cov_type!r}.")
    options = dict(cov_kwds or {})
    if unknown := set(options) - _KEYWORDS.get(kind, set()):
        raise TypeError(f"cov_type={kind!r} takes no {unknown.pop()!r} in cov_kwds.")
    if kind == "cluster" and "groups" not in options:
        raise ValueError("cov_type='cluster' needs cov_kwds={'groups': ...}.")
    options |= {key: bool(value) for key, value in options.items() if key.endswith("_correction")}
    return kind, _checked_lags(options, nobs) if kind == "HAC" else options


def choose_covariance(
    cov_type: str | None, cov_kwds: Mapping[str, Any] | None, training: TrainingData
) -> CovarianceChoice:
    """The same as a choice for some training data."""
    kind, options = checked_kind(cov_type, cov_kwds, training.observations.sampling, training.observations.nobs)
    if kind != "nonrobust":
        require_independence(training.spec.correlation, f"cov_type={kind!r}", "bootstrap() resamples whole series.")
    if kind != "cluster":
        return CovarianceChoice(kind, options)
    groups = options.pop("groups")
    clusters = pd.factorize(training.column(groups, "groups"))[0]
    return on_clusters(CovarianceChoice(kind, options, groups if isinstance(groups, str) else None), clusters)


def on_clusters(choice: CovarianceChoice, clusters: np.ndarray) -> CovarianceChoice:
    """A choice of "cluster" with these codes, which run from 0 without gaps."""
    if not clusters.any():
        raise ValueError("cov_type='cluster' needs at least two groups.")
    # Tests on clustered data have one degree of freedom fewer than there are clusters, as in statsmodels.
    df = int(clusters.max()) if choice.options.get("df_correction", True) else None
    return replace(choice, df_inference=df, clusters=clusters)


def _checked_lags(options: dict[str, Any], nobs: int) -> dict[str, Any]:
    lags, kernel = options.get("maxlags"), options.get("kernel", "bartlett")
    if not (isinstance(kernel, str) and kernel in KERNELS):
        raise ValueError(f"The kernel must be {' or '.join(map(repr, KERNELS))}, not {kernel!r}.")
    if nobs > MAX_EXPANDED:
        raise ValueError(f"cov_type='HAC' is limited to {MAX_EXPANDED:,} observations.")
    if lags is None:
        return options
    if not (isinstance(lags, numbers.Real) and 0 <= float(lags) < nobs and lags % 1 == 0):
        raise ValueError(f"maxlags must be a whole number from 0 to {nobs - 1:,}, not {lags!r}.")
    return options | {"maxlags": int(float(lags))}


def chosen_kind(fitted: FittedModel) -> str | None:
    """The `cov_type` that a refit inherits. It is None for a default, which then follows the refit's weights."""
    choice = fitted.covariance_choice
    is_default = choice.model_based is None and choice.kind == "nonrobust"
    return None if is_default or (fitted.data_facts.sampling and choice.kind == SAMPLING_DEFAULT) else choice.kind


def repeat_covariance(fitted: FittedModel, training: TrainingData, same_source: bool) -> dict[str, Any]:
    """The `cov_kwds` that give a fit's kind of covariance on other training data."""
    choice = fitted.covariance_choice
    if choice.kind != "cluster":
        return choice.options
    groups: Any = choice.column
    if groups not in training.source.columns:
        known = pd.Index(fitted.training.positions if same_source else []).get_indexer(training.positions)
        if choice.clusters is None or (known < 0).any():
            raise ValueError("The clusters of these rows are not known; pass cov_kwds={'groups': ...} again.")
        groups = choice.clusters[known]
    return choice.options | {"groups": groups}


@np.errstate(all="ignore")
def with_covariance(fitted: FittedModel, choice: CovarianceChoice) -> FittedModel:
    """A fit that has the model-based covariance, with the chosen one in its place."""
    if choice.kind in SANDWICHES:
        covariance = sandwich(fitted, choice) * _small_sample_factor(fitted, choice)
        covariance = covariance if fitted.widening is None else covariance + fitted.widening
        if choice.kind == SAMPLING_DEFAULT and fitted.data_facts.sampling and not fitted.groups:
            # The sandwich is a sum with the squared weights, so their effective number is its degrees of freedom.
            df = min(effective_size(fitted.training.observations.row_weights**2), fitted.df_resid)
            choice = replace(choice, df_inference=max(round(df), 1))
    elif choice.kind == "nonrobust" and not fitted.data_facts.sampling:
        return fitted
    else:  # the fitter scales sampling weights by their unit, and these kinds take them as they are, as R does
        fitted = replace(fitted, covariance=fitted.given_smoothing, widening=None)
        plain = replace(fitted, covariance=fitted.covariance / fitted.training.observations.weight_unit)
        special = {"qr": _one_parameter_at_a_time, "optimhess": _optimhess}.get(choice.kind)
        covariance = special(plain) if special else plain.covariance
    return replace(fitted, covariance=covariance, covariance_choice=replace(choice, model_based=fitted.given_smoothing))


def _small_sample_factor(fitted: FittedModel, choice: CovarianceChoice) -> float:
    """statsmodels' corrections. Random effects cost no df here: the sandwich itself allows for them."""
    random = sum(fitted.facts.penalties[name][label].edf for group in fitted.groups for name, label in group.terms)
    df_resid = max(fitted.nobs - fitted.facts.df_fit + random, 1)
    if choice.kind == "HC1" or (choice.kind == "HAC" and choice.options.get("use_correction", False)):
        return fitted.nobs / df_resid
    if choice.clusters is None or not choice.options.get("use_correction", True):
        return 1.0
    return (1 + 1 / choice.clusters.max()) * (fitted.nobs - 1) / df_resid


def _one_parameter_at_a_time(fitted: FittedModel) -> np.ndarray:
    """The inverse of RS's weighted cross-products, which ignores the covariance between parameters."""
    likelihood, coefs, thetas = working_problem(fitted)
    model = model_at(likelihood, likelihood.evaluate(coefs, likelihood.free, "scoring"), thetas)
    fixed = slice(0, likelihood.layout.fixed)
    return model.covariance.block(fixed, fixed)


def _optimhess(fitted: FittedModel) -> np.ndarray:
    """R's default: two nested central differences in each raw coefficient, smooth parts held as they are."""
    likelihood, coefs, _ = working_problem(fitted)
    reported = fitted.to_reported[fitted.estimable]
    moving = np.flatnonzero(reported.any(axis=0))
    steps = np.zeros((len(moving), len(coefs)))
    steps[:, moving] = _R_STEP * np.linalg.inv(reported[:, moving]).T
    information = np.empty((len(moving), len(moving)))
    for i, j in zip(*np.tril_indices(len(moving))):
        both, apart = steps[i] + steps[j], steps[i] - steps[j]
        corners = [likelihood.deviance(coefs + move) for move in (both, apart, -apart, -both)]
        information[i, j] = information[j, i] = ((corners[0] - corners[1]) - (corners[2] - corners[3])) / 8
    if not np.isfinite(information).all():
        raise ValueError("R's step of 0.001 takes the likelihood out of range here; use the default cov_type.")
    covariance, steps = fitted.covariance.copy(), steps[:, : len(fitted.coefs)]
    covariance[moving], covariance[:, moving] = 0.0, 0.0
    covariance += steps.T @ np.linalg.solve(information, steps)

    ratios = (replace(fitted, covariance=covariance).bse / fitted.bse)[fitted.estimable]
    if off := [f"{name} ({ratio:.3g} times)" for name, ratio in ratios.items() if not abs(ratio - 1) <= _NOTICEABLE]:
        warn(
            f"cov_type='optimhess' gives standard errors over 5% from the exact ones: {', '.join(off)}. "
            "Use it only to reproduce a table printed by R.",
            StandardErrorWarning,
        )
    return covariance
