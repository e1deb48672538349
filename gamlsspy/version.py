"""The number of this release. pyproject.toml reads it from here."""

__version__ = "0.6.0"
