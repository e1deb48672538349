"""Smooth and random terms: a basis for any rows, a penalty, and the state that these need."""

from .base import Term
from .fractional import bfp, fp
from .groups import random
from .splines import cs, pb, pbc, pbm, pvc

TERMS: dict[str, type[Term]] = {term.__name__: term for term in (pb, pvc, pbm, pbc, cs, fp, bfp, random)}

__all__ = ["TERMS", "Term", "bfp", "cs", "fp", "pb", "pbc", "pbm", "pvc", "random"]
