"""R formulas and users' frames to matrices.

Text is parsed to a tree (`syntax`), whose right side expands to terms (`algebra`). Names are resolved (`names`) and
evaluated by a small interpreter that never runs Python source. `build_frame` chooses the rows and learns a `Design`
for each parameter, which can then be applied to new rows or saved as plain data.
"""

from . import bases, tables  # noqa: F401 (these register their functions)
from .columns import as_frame
from .design import Design, TermInfo
from .editing import addable, droppable, formula_variables, split_bars, term_labels, update_formula
from .errors import MAX_COLUMNS, ExtrapolationWarning, FormulaError, caller_scope, warn
from .frame import build_frame
from .matrices import Matrices, TermColumns
from .model_frame import ModelFrame
from .names import no_column
from .recipe import MissingFunction
from .response import Response
from .rows import subset_positions
from .sheet import Sheet
from .specials import Special
from .syntax import parse_formula, quote
from .text import explain_text, loose_spelling

__all__ = [
    "MAX_COLUMNS",
    "Design",
    "ExtrapolationWarning",
    "FormulaError",
    "Matrices",
    "MissingFunction",
    "ModelFrame",
    "Response",
    "Sheet",
    "Special",
    "TermColumns",
    "TermInfo",
    "addable",
    "as_frame",
    "build_frame",
    "caller_scope",
    "droppable",
    "explain_text",
    "formula_variables",
    "loose_spelling",
    "no_column",
    "parse_formula",
    "quote",
    "split_bars",
    "subset_positions",
    "term_labels",
    "update_formula",
    "warn",
]
