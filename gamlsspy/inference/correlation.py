"""The table of a correlation structure's parameters."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from ..model import FittedModel


@np.errstate(all="ignore")
def correlation_table(fitted: FittedModel, alpha: float = 0.05) -> pd.DataFrame:
    """Wald intervals, on the scale that carries each parameter's range to the real line: a logit, or a log."""
    if (fit := fitted.correlation) is None:
        raise ValueError("The model has no correlation=, so it has no correlation_params.")
    low, high = np.array(list(fit.structure.bounds.values())).T
    reach, share = fitted.critical(alpha) * fit.errors * np.array([[-1], [1]]), (fit.values - low) / (high - low)
    bounded = low + (high - low) * special.expit(special.logit(share) + reach / (high - low) / (share * (1 - share)))
    ends = np.where(np.isinf(high), fit.values * np.exp(reach / fit.values), bounded)
    columns = {"estimate": fit.values, "std_error": fit.errors, "conf_low": ends[0], "conf_high": ends[1]}
    if fit.correlation.kind != "corCAR1":
        return pd.DataFrame(columns, list(fit.structure.bounds))
    columns = {name: np.exp(-1 / values) for name, values in columns.items()}  # from the range that is kept
    return pd.DataFrame(columns | {"std_error": columns["estimate"] * fit.errors / fit.values**2}, ["Phi"])
