"""The plain facts of a fit, which a saved model keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .covariance import CovarianceChoice
from .estimation import Solution
from .fitting import Control
from .sample import Sample
from .verdict import Verdict


@dataclass
class Record:
    """`warnings` pairs a class name with its message. `fingerprint` is filled in when the rows are removed."""

    global_deviance: float
    nobs: int
    n_dropped: int
    has_denominators: bool
    n_atoms: int
    weights_column: str | None
    has_weights: bool
    has_subset: bool
    missing: str
    df_fit: float
    converged: bool
    warnings: list[list[str]]
    method: str
    n_cyc: int
    c_crit: float
    n_cycles: int
    n_newton: int
    deviance_path: list[float]
    cov_type: str
    groups_column: str | None
    df_inference: int | None
    penalties: dict[str, dict[str, dict[str, float]]]
    dispersions: dict[str, float]
    fingerprint: list[Any] | None = None

    @property
    def row_options(self) -> dict[str, Any]:
        """How the rows were chosen and weighted, with True for what was one value a row."""
        weights = self.weights_column or self.has_weights or None
        return {"weights": weights, "subset": self.has_subset or None, "missing": self.missing}

    @classmethod
    def of(
        cls, solution: Solution, verdict: Verdict, sample: Sample, control: Control, choice: CovarianceChoice
    ) -> Record:
        fit, weights = solution.fit, sample.options["weights"]
        return cls(
            global_deviance=fit.deviance,
            nobs=sample.nobs,
            n_dropped=int(sample.frame.n_dropped),
            has_denominators=sample.frame.y is not None and sample.frame.y.ndim == 2,
            n_atoms=sample.outcome.count_atoms(sample.spec.family),
            weights_column=weights if isinstance(weights, str) else None,
            has_weights=weights is not None,
            has_subset=sample.options["subset"] is not None,
            missing=sample.options["missing"],
            df_fit=solution.df_fit,
            converged=bool(verdict.converged),
            warnings=[[type(warning).__name__, str(warning)] for warning in verdict.warnings],
            method=control.method,
            n_cyc=control.n_cyc,
            c_crit=control.c_crit,
            n_cycles=fit.path.counts["RS"],
            n_newton=fit.path.counts["Newton"],
            deviance_path=fit.path.deviances,
            cov_type=choice.kind,
            groups_column=choice.column,
            df_inference=choice.df_inference,
            penalties=solution.penalties(),
            dispersions={name: fit.dispersions.get(solution.position(name), 1.0) for name in solution.predictors},
        )
