"""What the fitter is given: each parameter's linear predictor as a list of blocks.

A block owns its columns, in the storage that suits them, and the precision that penalises its coefficients.
"""

from .blocks import Block, LinearPredictor
from .columns import Coded, Columns, Dense, Levels, cross
from .layout import Key, Layout, Part, Thetas
from .precision import LambdaRule, LevelPrecision, Precision, Ridge

__all__ = [
    "Block",
    "Coded",
    "Columns",
    "Dense",
    "Key",
    "LambdaRule",
    "Layout",
    "LevelPrecision",
    "Levels",
    "LinearPredictor",
    "Part",
    "Precision",
    "Ridge",
    "Thetas",
    "cross",
]
