"""The choices of `cov_type`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..exceptions import StandardErrorWarning
from ..fitting import Control
from ..fitting.smoothing import PenaltyTuner
from ..formula import warn
from ..model import CovarianceChoice, FittedModel, TrainingData, estimate, working_problem
from .sandwich import sandwich

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster", "qr", "optimhess")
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
    """Fit a model, with the covariance that is chosen. Its warnings are recorded, and not raised."""
    return with_covariance(estimate(training, control, start), choice or CovarianceChoice())


def choose_covariance(
    cov_type: str | None, cov_kwds: Mapping[str, Any] | None, training: TrainingData
) -> CovarianceChoice:
    """The checked form of the two arguments of `GAMLSS.fit`."""
    kind = {name.lower(): name for name in COV_TYPES}.get(str(cov_type or "nonrobust").lower())
    if kind is None:
        raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {cov_type!r}.")
    options = dict(cov_kwds or {})
    if unknown := set(options) - ({"groups", "use_correction", "df_correction"} if kind == "cluster" else set()):
        raise TypeError(f"cov_type={kind!r} takes no {unknown.pop()!r} in cov_kwds.")
    if kind != "cluster":
        return CovarianceChoice(kind, options)
    if "groups" not in options:
        raise ValueError("cov_type='cluster' needs cov_kwds={'groups': ...}.")
    groups = options.pop("groups")
    clusters = pd.factorize(training.column(groups, "groups"))[0]
    if not clusters.any():
        raise ValueError("cov_type='cluster' needs at least two groups.")
    # Tests on clustered data have one degree of freedom fewer than there are clusters, as in statsmodels.
    df = int(clusters.max()) if options.get("df_correction", True) else None
    return CovarianceChoice(kind, options, groups if isinstance(groups, str) else None, df, clusters)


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
    if choice.kind == "nonrobust":
        return fitted
    special = {"qr": _one_parameter_at_a_time, "optimhess": _optimhess}.get(choice.kind)
    covariance = (
        special(fitted) if special else sandwich(fitted, choice.clusters) * _small_sample_factor(fitted, choice)
    )
    return replace(fitted, covariance=covariance, covariance_choice=choice)


def _small_sample_factor(fitted: FittedModel, choice: CovarianceChoice) -> float:
    """statsmodels' corrections. Random effects lie within the clusters, and so cost them no df."""
    df_resid = max(fitted.df_resid, 1)
    if choice.kind == "HC1":
        return fitted.nobs / df_resid
    if choice.clusters is None or not choice.options.get("use_correction", True):
        return 1.0
    random = sum(fitted.facts.penalties[name][label].edf for group in fitted.groups for name, label in group.terms)
    return (1 + 1 / choice.clusters.max()) * (fitted.nobs - 1) / (df_resid + random)


def _one_parameter_at_a_time(fitted: FittedModel) -> np.ndarray:
    """The inverse of RS's weighted cross-products, which ignores the covariance between parameters."""
    likelihood, coefs, thetas = working_problem(fitted)
    model = PenaltyTuner(likelihood, thetas).model(likelihood.evaluate(coefs, likelihood.free, "scoring"))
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
