"""Speed and scale, beside other GAMLSS fitters: ``python -m validation.benchmark``."""
