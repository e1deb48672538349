"""From a likelihood to its maximum. It works on arrays, and knows nothing of formulas, pandas or statsmodels."""

from .control import SETTINGS, Control, Optimum, Trouble
from .driver import solve_for
from .elimination import fit, refine

__all__ = ["SETTINGS", "Control", "Optimum", "Trouble", "fit", "refine", "solve_for"]
