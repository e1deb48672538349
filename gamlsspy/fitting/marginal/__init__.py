"""Fitting with the random effects integrated out. docs/methods.md has the mathematics.

`effects` finds the most likely effects. `integral` takes the integral about them, by Laplace's approximation or by
`quadrature`. `surface` presents that as a likelihood in the fixed coefficients and the `variances`, which `search`
climbs with the ordinary Newton steps. `errors` turns the top into standard errors.
"""

from .search import applies, climb_from, laplace_at, row_scores, search

__all__ = ["applies", "climb_from", "laplace_at", "row_scores", "search"]
