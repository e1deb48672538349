"""Fitted models as JSON files that hold data only, never code. docs/saving.md describes the format."""

from .file import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
