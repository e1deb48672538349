"""How sure the estimates are: covariances, tests and the bootstrap."""
