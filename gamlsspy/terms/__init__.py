"""Smooth and random terms: a basis for any rows, a penalty, and the state that these need."""

from .base import Term
from .cubic import cs, scs
from .fractional import bfp, fp
from .groups import random
from .local import lo
from .merging import pcat
from .products import s, t2, te, ti
from .shrinkage import ri
from .splines import cy, pb, pbc, pbm, pbz, ps, pvc

#: The class for each function name in a formula. pbo and pbp are R's earlier versions of pb.
TERMS: dict[str, type[Term]] = {
    term.__name__: term
    for term in (pb, pvc, pbm, pbc, pbz, ps, cy, cs, scs, fp, bfp, lo, ri, pcat, s, te, ti, t2, random)
} | {"pbo": pb, "pbp": pb}

__all__ = [
    "TERMS",
    "Term",
    "bfp",
    "cs",
    "cy",
    "fp",
    "lo",
    "pb",
    "pbc",
    "pbm",
    "pbz",
    "pcat",
    "ps",
    "pvc",
    "random",
    "ri",
    "s",
    "scs",
    "t2",
    "te",
    "ti",
]
