"""Figures of the tables that results give. Each function returns a Matplotlib Figure and never shows it."""

from .centiles import plot_centiles
from .checks import plot_acf, plot_pit
from .contributions import plot_contributions
from .curves import plot_fit, plot_predictions
from .frequencies import plot_calibration, plot_histogram, plot_rootogram
from .residuals import plot_diagnostics, plot_worm
from .terms import plot_terms

__all__ = [
    "plot_acf",
    "plot_calibration",
    "plot_centiles",
    "plot_contributions",
    "plot_diagnostics",
    "plot_fit",
    "plot_histogram",
    "plot_pit",
    "plot_predictions",
    "plot_rootogram",
    "plot_terms",
    "plot_worm",
]
