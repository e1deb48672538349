"""What the fitter is given: each parameter's linear predictor as a list of blocks.

A block owns its columns, in the storage that suits them, and the precision that penalises its coefficients.
"""

from .blocks import Block, LinearPredictor
from .columns import Banded, Coded, Columns, Dense, Levels
from .composite import Mapped, Repeated, part_of
from .factored import Factored, as_matrix, cross_products
from .layout import Key, Layout, Part, Thetas
from .products import cross, gram, product

__all__ = [
    "Banded",
    "Block",
    "Coded",
    "Columns",
    "Dense",
    "Factored",
    "Key",
    "Layout",
    "Levels",
    "LinearPredictor",
    "Mapped",
    "Part",
    "Repeated",
    "Thetas",
    "as_matrix",
    "cross",
    "cross_products",
    "gram",
    "part_of",
    "product",
]
