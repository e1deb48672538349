"""Finding the rows of a design that are equal."""

from ..distinct import find_repeats

__all__ = ["find_repeats"]
