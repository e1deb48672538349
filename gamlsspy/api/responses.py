"""The results' methods for censored, truncated and mixed responses."""

from .base import ResultsBase


class ResponseMethods(ResultsBase):
    pass
