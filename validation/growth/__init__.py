"""The growth example beside R: ``python -m validation.growth``."""
