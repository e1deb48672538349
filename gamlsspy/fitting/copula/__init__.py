"""Fitting rows that a Gaussian copula joins. docs/correlation.md has the mathematics.

`joint` is the likelihood in the coefficients and the random effects. `laplace` integrates the effects out, and under
REML the location's coefficients too. `surface` is the result as an objective, which `search` climbs with the ordinary
Newton steps and `conclusion` turns into estimates and standard errors.
"""

from .search import estimator_for, in_series

__all__ = ["estimator_for", "in_series"]
