"""GAMLSS for Python."""
