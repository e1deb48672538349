"""Fitting with the random effects integrated out. docs/methods.md has the mathematics.

`effects` finds the most likely effects, and `peak` the derivatives there. `integral` takes the integral about them, by
Laplace's approximation or by `quadrature`. `surface` is that as a function of the fixed coefficients and the
`variances`, with the information of `curvature`. `search` climbs it from `start` with the ordinary Newton steps, and
`conclusion` and `errors` turn the top into estimates and standard errors.
"""

from .level_weights import level_weights, within_levels
from .plug_in import laplace_at, row_scores
from .search import climb
from .start import applies, first_point, variance_priors, warm_up

__all__ = [
    "applies",
    "climb",
    "first_point",
    "laplace_at",
    "level_weights",
    "row_scores",
    "variance_priors",
    "warm_up",
    "within_levels",
]
