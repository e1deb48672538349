"""The plain facts of a fit, which remain when its rows are gone."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..fitting import Control
from ..version import __version__
from .asymmetry import Asymmetry
from .correction import Correction
from .posterior import Posterior
from .rows import RowChoice
from .span import Span


@dataclass(frozen=True)
class DataFacts:
    """What the training rows were like.

    `n_atoms` counts the rows on which the family gives a probability, not a density. `rows` says how they were
    chosen, with True in place of an argument that had one value a row. The last five fields are filled in when the
    rows are removed; see those of `FittedModel`.
    """

    nobs: int
    n_dropped: int
    n_atoms: int
    has_denominators: bool
    rows: RowChoice
    sampling: bool = False
    fingerprint: tuple[int, int, bool] | None = None
    span: Span | None = None
    asymmetry: Asymmetry | None = None
    posterior: Posterior | None = None
    few_rows: Correction | None = None

    @property
    def weights_column(self) -> str | None:
        return self.rows.weights if isinstance(self.rows.weights, str) else None


@dataclass(frozen=True)
class PenaltyFit:
    """A penalised curve or random term: its precision's `theta`, and the df of its penalised coefficients."""

    theta: np.ndarray
    edf: float

    @property
    def lam(self) -> float:
        """The smoothing parameter, if there is just one."""
        return self.theta.item() if self.theta.size == 1 else np.nan


@dataclass(frozen=True)
class FitFacts:
    """How the fit went.

    `warnings` pairs a class name with its message. `penalties` goes by parameter and label. `dispersions` has, for
    each parameter, the factor by which its covariance was scaled. `release` is that of gamlsspy which made the fit.
    `smoothing_df` is what AIC and its kin count beyond `df_fit`, for the choice of the smoothing.
    `corrects` is False for a fit that was saved before tests allowed for few rows, and so keeps the ones that it had.
    """

    control: Control
    global_deviance: float
    df_fit: float
    converged: bool
    warnings: tuple[tuple[str, str], ...]
    n_cycles: int
    n_newton: int
    deviance_path: tuple[float, ...]
    penalties: dict[str, dict[str, PenaltyFit]]
    dispersions: dict[str, float]
    release: str = __version__
    smoothing_df: float = 0.0
    corrects: bool = True


@dataclass(frozen=True)
class MarginalFacts:
    """What a model with random effects knows once they are integrated out.

    Attributes
    ----------
    deviance, df : float
        Minus twice the marginal log-likelihood, and the degrees of freedom of the fixed terms and the variances.
    method : str
        How the integral was taken and what was maximised, in words. It is empty if the fit did not maximise it.
    covariance_slopes : ndarray
        (d, p, p): how the coefficients' covariance changes along d independent errors of the variance parameters,
        each of one standard error. These give Satterthwaite's degrees of freedom.
    nodes : int
        The quadrature's nodes for each effect. One is Laplace's approximation, and 0 the default propagation.
    towards_reml : ndarray or None
        What tests add to that covariance, because maximum likelihood understates the variances of few levels.
    is_by_row : bool
        Whether a term has an effect for each time, place or visit of a level.
    """

    deviance: float
    df: float
    method: str
    covariance_slopes: np.ndarray
    nodes: int = 1
    is_by_row: bool = False
    towards_reml: np.ndarray | None = None


@dataclass(frozen=True)
class CovarianceChoice:
    """A `cov_type` and its `cov_kwds`. Clusters are named by their `column`; their codes are training data.

    `model_based` is the covariance from the information, where another has taken its place.
    """

    kind: str = "nonrobust"
    options: dict[str, Any] = field(default_factory=dict)
    column: str | None = None
    df_inference: int | None = None
    clusters: np.ndarray | None = None
    model_based: np.ndarray | None = None

    @property
    def is_rs(self) -> bool:
        """Whether it is one of R's two kinds, which come with R's tests."""
        return self.kind in ("qr", "optimhess")
