"""What the fitter is told, and what it answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..design import Key, Thetas
from ..linalg import SelectedInverse

#: The fields of `Control` that a saved model keeps and a refit inherits.
SETTINGS = ("method", "n_cyc", "c_crit", "restrain", "reml", "nodes", "select")


@dataclass(frozen=True)
class Control:
    """The settings of `GAMLSS.fit`. `report` is called with the stage, its count and the deviance."""

    method: str = "auto"
    n_cyc: int = 200
    c_crit: float = 0.001
    report: Callable[[str, int, float], None] | None = None
    restrain: bool | str = True
    reml: bool | None = None
    nodes: int | None = None
    select: bool = False


@dataclass
class Path:
    """The deviance after each RS cycle and each Newton step."""

    report: Callable[[str, int, float], None] | None = None
    deviances: list[float] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=lambda: {"RS": 0, "Newton": 0})

    def add(self, stage: str, deviance: float) -> None:
        self.deviances.append(deviance)
        self.counts[stage] += 1
        if self.report:
            self.report(stage, self.counts[stage], deviance)


@dataclass
class Trouble:
    """Why a fit has no ordinary maximum. `direction` is the change of coefficients in which `parameter` runs away.

    - limit: the likelihood levels off as the parameter goes to an end of its range.
    - flat: the data do not determine the parameter.
    - unbounded: the likelihood grows without end.
    - stalled: no maximum was certified, for none of those reasons.
    """

    kind: Literal["limit", "flat", "unbounded", "stalled"]
    parameter: int
    direction: np.ndarray


@dataclass
class MarginalOptimum:
    """What a fit with random effects adds to an `Optimum`.

    Attributes
    ----------
    deviance : float
        Minus twice the unrestricted marginal log-likelihood.
    method : str
        What was maximised and how the integral was taken, in words; empty after a joint fit.
    covariance_slopes, prior_slopes
        How the fixed coefficients' covariance, and each estimated random term's, move along independent errors of
        the variance parameters.
    undetermined : list
        The random terms whose variance the data say nothing about.
    nodes : int
        The quadrature's nodes for each effect. One is Laplace's approximation, and 0 the default propagation.
    holds_scale : bool
        Whether a full set of effects took over the response's spread, which was held near zero.
    towards_reml : ndarray or None
        What a step of the variances towards REML's adds to the fixed coefficients' covariance.
    """

    deviance: float
    method: str
    covariance_slopes: np.ndarray
    prior_slopes: Thetas = field(default_factory=dict)
    undetermined: list[Key] = field(default_factory=list)
    nodes: int = 1
    holds_scale: bool = False
    towards_reml: np.ndarray | None = None


@dataclass
class Optimum:
    """Where a fit ended. Vectors follow the likelihood's layout.

    Attributes
    ----------
    covariance : SelectedInverse
        The inverse of the penalised information.
    conditional : list
        For each grouping factor, the covariance of each level's effects were all other coefficients known.
    thetas, edf : dict
        For each penalised block, the parameters of its precision and its effective degrees of freedom.
    dispersions : dict
        By parameter, a factor by which its variances are to be scaled: the dispersion that RS finds beside a random
        term, times the unit of any sampling weights.
    prior_scales : dict
        The same for each random term: its covariance is this, or 1, times the inverse of its theta.
    certified : bool
        Whether the gradient and Hessian show a maximum.
    restrained : tuple
        The parameters that the weak priors have materially moved.
    prior_cost : float
        Minus twice the log of those priors' density at the coefficients.
    lambda_errors : dict
        For each block whose lambdas the criterion chose, how their logs move along some independent errors, of one
        standard error each: (errors, lambdas).
    correlation : ndarray or None
        The parameters of the rows' correlation structure, and under them their standard errors.
    """

    coefs: np.ndarray
    deviance: float
    covariance: SelectedInverse
    conditional: list[np.ndarray]
    thetas: Thetas
    edf: dict[Key, float]
    certified: bool
    troubles: list[Trouble]
    path: Path
    dispersions: dict[int, float] = field(default_factory=dict)
    prior_scales: dict[Key, float] = field(default_factory=dict)
    marginal: MarginalOptimum | None = None
    restrained: tuple[int, ...] = ()
    prior_cost: float = 0.0
    lambda_errors: dict[Key, np.ndarray] = field(default_factory=dict)
    correlation: np.ndarray | None = None

    @property
    def score(self) -> float:
        """The AIC, but for the unpenalised coefficients; an unbounded likelihood ranks last."""
        unbounded = any(trouble.kind == "unbounded" for trouble in self.troubles)
        if self.marginal and self.marginal.method and not unbounded:  # a random term's theta is a matrix
            return self.marginal.deviance + 2 * sum(df for key, df in self.edf.items() if self.thetas[key].ndim == 1)
        return np.inf if unbounded else self.deviance + 2 * sum(self.edf.values())
