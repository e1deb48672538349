"""Whether a row's log-likelihood has third derivatives, which make a marginal likelihood approximate."""

from __future__ import annotations

from .derivatives import Derivatives


def is_quadratic(derivatives: Derivatives, parameters: tuple[int, ...]) -> bool:
    """Whether the log-likelihood is a quadratic in these predictors, as a normal's is in its mean."""
    names, curvatures = {derivatives.names[k] for k in parameters}, derivatives.curvatures["exact"]
    bends = any(names & node.inputs for pair, node in curvatures.items() if set(pair) <= set(parameters))
    return not (bends or derivatives.has_cusp)
