"""Fitted models as JSON files that hold data only, never code."""

from .file import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
