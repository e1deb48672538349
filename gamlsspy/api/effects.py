"""The results' methods for marginal effects, derivatives and cohorts."""

from .base import ResultsBase


class EffectMethods(ResultsBase):
    pass
