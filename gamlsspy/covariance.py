"""The choices of `cov_type`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .estimation import Solution
from .exceptions import StandardErrorWarning
from .fitting import Covariance, robust
from .formula import warn
from .predictors import Estimates
from .sample import Sample

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster", "qr", "optimhess")
_R_STEP = 1e-3


@dataclass
class CovarianceChoice:
    kind: str
    clusters: np.ndarray | None = None
    column: str | None = None
    use_correction: bool = True
    df_correction: bool = True

    @classmethod
    def checked(cls, cov_type: str, cov_kwds: Mapping[str, Any] | None, sample: Sample) -> CovarianceChoice:
        kind = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower())
        if kind is None:
            raise ValueError(f"cov_type must be one of {', '.join(COV_TYPES)}, not {cov_type!r}.")
        options = dict(cov_kwds or {})
        if unknown := set(options) - ({"groups", "use_correction", "df_correction"} if kind == "cluster" else set()):
            raise TypeError(f"cov_type={kind!r} takes no {unknown.pop()!r} in cov_kwds.")
        if kind != "cluster":
            return cls(kind)
        if "groups" not in options:
            raise ValueError("cov_type='cluster' needs cov_kwds={'groups': ...}.")
        groups = options.pop("groups")
        clusters = pd.factorize(sample.column(groups, "groups"))[0]
        if not clusters.any():
            raise ValueError("cov_type='cluster' needs at least two groups.")
        return cls(kind, clusters, groups if isinstance(groups, str) else None, **options)

    @property
    def df_inference(self) -> int | None:
        """Tests on clustered data have one degree of freedom fewer than there are clusters, as in statsmodels."""
        return int(self.clusters.max()) if self.clusters is not None and self.df_correction else None

    def compute(self, solution: Solution, estimates: Estimates, sample: Sample) -> Covariance:
        likelihood, fit = solution.likelihood, solution.fit
        if self.kind == "nonrobust":
            return estimates.covariance
        with np.errstate(all="ignore"):
            if self.kind == "qr":
                return robust.one_parameter_at_a_time(likelihood, fit)
            if self.kind == "optimhess":
                return _optimhess(solution, estimates)
            covariance = robust.sandwich(likelihood, fit, sample.frequencies, self.clusters)
        nobs, df_resid, factor = sample.nobs, max(sample.nobs - solution.df_fit, 1), 1.0
        if self.kind == "HC1":
            factor = nobs / df_resid
        elif self.clusters is not None and self.use_correction:
            random = sum(fit.edf[key] for key, (p, _) in likelihood.layout.penalties.items() if p.group is not None)
            factor = (1 + 1 / self.clusters.max()) * (nobs - 1) / (df_resid + random)
        return replace(covariance, head=covariance.head * factor)


def _optimhess(solution: Solution, estimates: Estimates) -> Covariance:
    """R's default: differences with a step of 0.001 in each raw coefficient, smooth parts held as they are."""
    exact, reported = estimates.covariance, estimates.to_reported()
    reported = reported[reported.any(axis=1)]
    moving = np.flatnonzero(reported.any(axis=0))
    steps = np.zeros((len(estimates.coefs), len(moving)))
    steps[moving] = _R_STEP * np.linalg.inv(reported[:, moving])
    information = robust.differenced_information(solution.likelihood, estimates.coefs, steps)
    if not np.isfinite(information).all():
        raise ValueError("R's step of 0.001 takes the likelihood out of range here; use the default cov_type.")
    head = exact.head.copy()
    head[moving], head[:, moving] = 0.0, 0.0
    head += steps[: len(head)] @ np.linalg.solve(information, steps[: len(head)].T)

    ratios = np.sqrt(np.diag(reported @ head @ reported.T) / np.diag(reported @ exact.head @ reported.T))
    names = [f"{k}.{name}" for k, p in estimates.predictors.items() for name in p.reported if name not in p.aliased]
    if off := [f"{name} ({ratio:.3g} times)" for name, ratio in zip(names, ratios) if not abs(ratio - 1) <= 0.05]:
        warn(
            f"cov_type='optimhess' gives standard errors over 5% from the exact ones: {', '.join(off)}. "
            "Use it only to reproduce a table printed by R.",
            StandardErrorWarning,
        )
    return replace(exact, head=head)
