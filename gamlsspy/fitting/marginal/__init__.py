"""Fitting with the random effects integrated out. docs/methods.md has the mathematics.

`effects` finds the most likely effects, and `peak` the derivatives there. `integral` takes the integral about them, by
Laplace's approximation or by `quadrature`; where there is an effect for each row, `propagation` can give a better peak.
`surface` is the integral as a function of the fixed coefficients and the `variances`, with the information of
`curvature`. `search` climbs it from `start` with the ordinary Newton steps, and `conclusion` and `errors` turn the top
into estimates and standard errors.
"""

from .level_weights import level_weights, within_levels
from .plug_in import laplace_at, row_scores, row_sites
from .search import climb
from .start import applies, first_point, variance_priors, warm_up

__all__ = [
    "applies",
    "climb",
    "first_point",
    "laplace_at",
    "level_weights",
    "row_scores",
    "row_sites",
    "variance_priors",
    "warm_up",
    "within_levels",
]
