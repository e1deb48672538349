"""Fitting with the random effects integrated out. docs/methods.md has the mathematics.

`effects` finds the most likely effects, and `peak` the derivatives there. `integral` takes the integral about them, by
Laplace's approximation or by `quadrature`. `surface` presents that as a likelihood in the fixed coefficients and the
`variances`, with the information of `curvature`. `search` climbs it from `start` with the ordinary Newton steps, and
`conclusion` and `errors` turn the top into estimates and standard errors.
"""

from .search import applies, climb_from, laplace_at, row_scores, search

__all__ = ["applies", "climb_from", "laplace_at", "row_scores", "search"]
