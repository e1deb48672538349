"""Tails, quantiles and moments from a log-density alone, for all rows at once."""
