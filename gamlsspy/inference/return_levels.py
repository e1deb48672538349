"""The levels that a response passes once in so many years, on average."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..likelihood import Observations
from ..model import FittedModel
from ..prediction import grid
from ..prediction.data import PredictionData
from . import bands

#: A longer period is passed with a probability that a centile, as a percentage, holds to under six digits.
_MOST_EVENTS = 1e10


def return_levels(
    fitted: FittedModel, periods: Any, newdata: Any, rate: float, alpha: float, method: str, random: bool | str
) -> pd.DataFrame:
    """See `GAMLSSResults.return_levels`."""
    if not (isinstance(rate, Real) and 0 < rate < np.inf):
        raise ValueError(f"rate must be a positive number of events a year, not {rate!r:.60}.")
    years = np.array(np.ravel(periods).tolist())
    if (
        not len(years)
        or years.dtype.kind not in "iuf"
        or not ((years * rate > 1) & (years * rate <= _MOST_EVENTS)).all()
    ):
        raise ValueError(
            f"periods must be numbers of years above {1 / rate:g} and up to {_MOST_EVENTS / rate:g}, such as "
            f"[10, 100], not {periods!r:.60}."
        )
    is_stationary = newdata is None and not grid.covariates(fitted, random is True)
    rows = pd.DataFrame(index=[0]) if is_stationary else newdata
    # The median keeps a list of small percentages from being taken for probabilities.
    cent = np.append(100 - 100 / (years * rate), 50)
    if np.isnan(fitted.covariance.diagonal()).all():  # a published model
        cases = PredictionData(fitted, rows, random)
        index, ends = cases.index, [cases.distribution.ppf(cent[:, None] / 100).T, np.nan, np.nan]
    else:
        options = {"method": method, "simultaneous": False, "random": random, "bd": None}
        table = bands.centile_bands(fitted, rows, cent, alpha, **options)
        index, ends = table.index, [table[end].to_numpy() for end in ("estimate", "lower", "upper")]
    columns = dict(zip(("estimate", "conf_low", "conf_high"), np.array(np.broadcast_arrays(*ends))[:, :, :-1]))
    labels = pd.MultiIndex.from_product([index.to_flat_index(), years], names=[index.name, "period"])
    return pd.DataFrame(
        {name: values.ravel() for name, values in columns.items()}, labels.droplevel(0) if is_stationary else labels
    )


def observed_periods(observations: Observations, rate: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The exact responses from the largest down, and the return period of each; None unless censoring is on the left.

    The i-th largest of n is passed with probability i / (n + 1). A year that is known only to lie under a threshold
    counts for the floods above it: the chance of not passing one is the product of r / (r + 1) down to it, where r
    is the number of years known to be no higher.
    """
    censoring, exact = observations.censoring, ~observations.is_censored
    if censoring and (censoring.entry is not None or (censoring.sides["left"] != ~exact).any()):
        return None
    top = censoring.high if censoring else observations.y
    order = np.lexsort((~exact, -top))
    weights, exact = (observations.row_weights / observations.weight_unit)[order], exact[order]
    no_higher = np.cumsum(weights[::-1])[::-1]
    under = np.cumprod(1 - exact * weights / (no_higher + 1))
    return top[order][exact], 1 / (rate * (1 - under[exact]))
