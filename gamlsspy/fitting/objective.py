"""What the Newton steps climb."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from ..design import Layout
from ..likelihood import Curvature, Observations, Point


class Objective(Protocol):
    """A log-likelihood in some coefficients: a `Likelihood`, or a `MarginalLikelihood` with the effects integrated out.

    Attributes
    ----------
    roles, pure
        For each of the layout's parameters, its role, and whether its predictor is free of the response's units.
    mass : ndarray
        Each coefficient's mean square column.
    """

    layout: Layout
    observations: Observations
    roles: list[str]

    @property
    def pure(self) -> np.ndarray: ...

    @property
    def mass(self) -> np.ndarray: ...

    def evaluate(self, coefs: np.ndarray, active: tuple[int, ...], curvature: Curvature) -> Point:
        """The deviance, with its gradient and curvature in the `active` parameters."""

    def laplace(self, point: Point) -> Point:
        """The same point with the information H of the criterion, which takes any variances as known."""

    def scoring(self, point: Point, k: int) -> Point:
        """The same point as RS sees it: in parameter k alone, with the expected information."""
