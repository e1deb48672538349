"""Figures of the tables that results give. Each function returns a Matplotlib Figure and never shows it."""

from .contributions import plot_contributions
from .curves import plot_centiles, plot_fit, plot_predictions
from .residuals import plot_diagnostics, plot_worm
from .terms import plot_terms

__all__ = [
    "plot_centiles",
    "plot_contributions",
    "plot_diagnostics",
    "plot_fit",
    "plot_predictions",
    "plot_terms",
    "plot_worm",
]
