"""Third derivatives of a row's log-likelihood, which the gradient of a marginal likelihood needs."""

from __future__ import annotations

import functools
from typing import Any

from ..autodiff import differentiate
from .derivatives import Curvature, Derivatives, RowProgram


@functools.lru_cache(maxsize=64)
def _slopes(derivatives: Derivatives, kind: Curvature) -> dict[tuple[int, int], list[Any]]:
    """The slope of each curvature in each predictor. Built all at once, so rounding never depends on order."""
    return {
        pair: [differentiate(curvature, eta) for eta in derivatives.etas]
        for pair, curvature in derivatives.curvatures[kind].items()
    }


def is_quadratic(derivatives: Derivatives, parameters: tuple[int, ...]) -> bool:
    """Whether the log-likelihood is a quadratic in these predictors, as a normal's is in its mean."""
    names, curvatures = {derivatives.names[k] for k in parameters}, derivatives.curvatures["exact"]
    bends = any(names & node.inputs for pair, node in curvatures.items() if set(pair) <= set(parameters))
    return not (bends or derivatives.has_cusp)


@functools.lru_cache(maxsize=256)
def slope_program(
    derivatives: Derivatives,
    kind: Curvature,
    pairs: tuple[tuple[int, int], ...],
    free: tuple[int, ...],
    scalar: tuple[bool, ...],
) -> RowProgram:
    """Gives the log-likelihood, and then for each pair in turn its curvature's slope in each `free` predictor."""
    slopes = _slopes(derivatives, kind)
    outputs = [derivatives.loglik, *(slopes[pair][m] for pair in pairs for m in free)]
    return derivatives.staged(outputs, scalar, False, [], [], [])
