"""How well a fitted mean sorts low risks from high ones: the lift table, and the Gini index."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..families.means import SIZE
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value
from ..prediction.interpolants import on_rows

#: Predicted rates that agree to this many digits are tied: dividing by the exposure leaves rounding in the rest.
_DIGITS = 10


def lift(cases: PredictionData, exposure: Any, bins: int, weights: Any) -> pd.DataFrame:
    """See `GAMLSSResults.lift`."""
    if not (isinstance(bins, Integral) and 1 <= bins <= 1000):
        raise ValueError(f"bins must be a whole number from 1 to 1,000, not {bins!r:.60}.")
    if cases.observations.is_censored.any():
        raise ValueError("Some responses are censored, so their totals are not known.")
    size = cases.column(1.0 if exposure is None else cases.variable(exposure).to_numpy(float, na_value=np.nan))
    if (size <= 0).any() or np.isinf(size).any():
        raise ValueError("exposure must be positive and finite.")
    # A response that is the mean of several counts that many times, unless the caller has said how.
    times, weights = cases.row_data.get(SIZE, 1.0) if weights is None else 1.0, cases.scoring_weights(weights)
    rows = np.array([size, on_rows(expected_value, cases.distribution), cases.observations.y])
    rows = rows * times * (1.0 if weights is None else weights)
    rows = rows[:, ~np.isnan(rows).any(axis=0) & (rows[0] > 0)]
    if not np.isfinite(rows).all() or not rows[2].sum() > 0 or (rows[1] < 0).any():
        raise ValueError("A lift table needs finite fitted means that are not negative, and a positive total response.")
    # Tied rows are pooled, so that their order does not matter, and a bin that ends among them takes its share.
    rates = rows[1] / rows[0]
    order = np.argsort(rates)
    last = np.append(np.diff(rates[order]) > 10.0**-_DIGITS * rates[order][1:], True)
    totals = np.pad(rows[:, order].cumsum(axis=1)[:, last], ((0, 0), (1, 0)))
    edges = np.linspace(0, totals[0, -1], bins + 1)
    predicted, observed = (np.diff(np.interp(edges, totals[0], total)) / edges[1] for total in totals[1:])
    columns = {"exposure": edges[1], "predicted": predicted, "observed": observed}
    table = pd.DataFrame(columns, pd.RangeIndex(1, bins + 1, name="bin"))
    table.attrs["gini"] = float(1 - 2 * np.trapezoid(totals[2] / totals[2, -1], totals[0] / totals[0, -1]))
    return table
