"""Weighted sums of a quantity over rows, with their errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..design import Coded
from ..linalg import symmetric_root
from ..linalg.linear_map import multiply, row_forms, stacked
from ..model import DesignValues, FittedModel, LinkedEffects
from ..prediction.data import PredictionData
from ..prediction.integrals import expected_value
from ..prediction.linear import group_rows, summed_loadings
from ..prediction.uncertainty import interval_within, row_slopes
from .quantities import Quantity

#: The draws behind a simultaneous band. Its multiplier is then within about 0.5% of the exact one.
_DRAWS = 20_000


@dataclass(frozen=True)
class Estimates:
    """Some m numbers, and how they move with the fit's errors.

    `on_coefs` is (m, p), for the coefficients, and may be a `LinearMap`. `others` is sparse, for independent standard
    normal errors: those of the random effects' variances, and those of the known levels' effects.
    """

    fitted: FittedModel
    value: np.ndarray
    on_coefs: Any
    others: sparse.csr_array

    @classmethod
    def joined(cls, parts: Sequence[Estimates]) -> Estimates:
        value, on_coefs = np.concatenate([p.value for p in parts]), stacked([p.on_coefs for p in parts])
        return cls(parts[0].fitted, value, on_coefs, sparse.vstack([p.others for p in parts], format="csr"))

    def combined(self, matrix: Any) -> Estimates:
        """A matrix times these. A NaN spoils only the sums that it enters."""
        matrix = sparse.csr_array(matrix)
        return Estimates(self.fitted, matrix @ self.value, multiply(matrix, self.on_coefs), matrix @ self.others)

    def __add__(self, other: Estimates) -> Estimates:
        return Estimates(
            self.fitted, self.value + other.value, self.on_coefs + other.on_coefs, self.others + other.others
        )

    @property
    def corrected(self) -> Estimates:
        """These under the small-sample rule, for tests and intervals."""
        if (model := self.fitted.corrected) is self.fitted:
            return self
        return replace(self, fitted=model, value=self.value + self.on_coefs @ (model.coefs - self.fitted.coefs))

    @property
    def covariance(self) -> np.ndarray:
        found = self.on_coefs @ self.fitted.covariance @ self.on_coefs.T + (self.others @ self.others.T).toarray()
        return np.where(np.isnan(self.value + self.value[:, None]), np.nan, found)

    @np.errstate(all="ignore")
    def errors(self) -> tuple[np.ndarray, Any]:
        """The standard errors and their degrees of freedom."""
        part = np.abs(row_forms(self.on_coefs, self.fitted.covariance, self.on_coefs))
        is_known = np.isfinite(self.value) & (not self.fitted.irregularity)
        variance = np.where(is_known, part + self.others.power(2).sum(axis=1), np.nan)
        df = self.fitted.df_of(self.on_coefs)
        return np.sqrt(variance), np.fmin(df * (variance / part) ** 2, np.fmax(df, self.fitted.df_inference))

    @np.errstate(all="ignore")
    def table(self, alpha: float, test: bool = True) -> pd.DataFrame:
        """``estimate``, ``std_error``, ``conf_low`` and ``conf_high``; with `test`, a statistic and p-value."""
        centre, (spread, df) = (corrected := self.corrected).value, corrected.errors()
        se, reach = spread if corrected is self else self.errors()[0], self.fitted.critical(alpha, df) * spread
        tests = {"statistic": self.value / se, "p_value": self.fitted.p_value(centre / spread, df)} if test else {}
        ends = {"conf_low": centre - reach, "conf_high": centre + reach}
        return pd.DataFrame({"estimate": self.value, "std_error": se, **tests, **ends})

    def levels(self, alpha: float, quantity: Quantity) -> pd.DataFrame:
        """The `table` of averages of a quantity, with intervals that stay inside its range."""
        table = self.table(alpha, test=False)
        fitted, (below, above) = self.fitted, (table[["conf_low", "conf_high"]].to_numpy().T - self.value)
        binary = fitted.family.binomial and not fitted.data_facts.has_denominators and (self.value < 1).all()
        high = 1.0 if binary and quantity.function is expected_value else quantity.high
        ends = [interval_within(self.value, reach, quantity.low, high)[1] for reach in (below, above)]
        low, high = np.where(below == above, self.value, ends)
        return table.assign(conf_low=low, conf_high=high)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Plausible errors of the estimates, (count, m), from their joint normal distribution."""
        return rng.standard_normal((count, len(self.value))) @ symmetric_root(np.nan_to_num(self.covariance)).T

    def simultaneous_alpha(self, alpha: float) -> float:
        """The level of pointwise intervals that all hold at once with probability 1 - `alpha`."""
        self.fitted.critical(alpha)
        se = self.errors()[0]
        if not (se > 0).any():
            return alpha
        largest = np.abs(self.draws(_DRAWS, np.random.default_rng(0))[:, se > 0] / se[se > 0]).max(axis=1)
        return min(float(2 * special.ndtr(-np.quantile(largest, 1 - alpha))), alpha)


def summed(rows: PredictionData, quantity: Quantity, sums: Coded) -> Estimates:
    """Weighted sums of the quantity. `sums` gives the one that each row is in, and its weight there."""
    return summed_with_slopes(rows, quantity, sums)[0]


@np.errstate(all="ignore")
def summed_with_slopes(rows: PredictionData, quantity: Quantity, sums: Coded) -> tuple[Estimates, dict[str, Any]]:
    """The same, and each row's slope in each estimated predictor."""
    fitted, names = rows.fitted, quantity.needs(rows.family)
    value = quantity.at(rows, {name: rows.column(eta) for name, eta in rows.etas(names).items()})
    integrates = quantity.function is not None
    slopes, along = row_slopes(rows, partial(quantity.at, rows), value, names, integrates, quantity.by_secants)
    on_coefs = np.zeros((sums.size, len(fitted.coefs)))
    others = sparse.csr_array(sums.transposed_times(along.T) if along.any() else (sums.size, 0))
    others.resize((sums.size, _places(fitted)[-1]))
    for name, own in rows.values(names).items():
        moving = replace(sums, multiplier=sums.scaled(slopes[name]))
        moving = moving if own.complete is None else moving.take(own.complete)
        on_coefs += summed_loadings(fitted, name, own, moving)
        others += _level_errors(fitted, name, own, moving)
    return Estimates(fitted, sums.transposed_times(value), on_coefs, others), slopes


def _places(fitted: FittedModel) -> list[int]:
    """Where the errors of the variances, those that factors share, and those of each factor's levels end."""
    variances = max((len(group.prior_slopes) for group in fitted.groups), default=0)
    shared = max((group.common.shape[2] for group in fitted.groups), default=0)
    return np.cumsum([variances, shared, *(group.values.size for group in fitted.groups)]).tolist()


def _level_errors(fitted: FittedModel, name: str, values: DesignValues, moving: Coded) -> sparse.csr_array:
    """How sums that move so with each row's predictor move with the errors of its known levels."""
    ends = _places(fitted)
    found = sparse.csr_array((moving.size, ends[-1]))
    for rows in group_rows(fitted, name, values):
        known, count = np.flatnonzero(rows.codes >= 0), len(rows.group.prior)
        if not len(known):
            continue
        i = [group.key for group in fitted.groups].index(rows.group.key)
        if rows.group is not fitted.groups[i]:
            raise ValueError(
                f"Averages need the times or places at which {rows.group.key[1]} was fitted. For others, pass "
                "random='marginal', or use get_prediction()."
            )
        if isinstance(rows.group, LinkedEffects):
            own = np.zeros((count, len(rows.group.values), moving.size))
            for total, effect in zip(own, moving.scaled(rows.effects.T)):
                np.add.at(total, (rows.codes[known], moving.codes[known]), effect[known])
            part = sparse.coo_array(rows.group.joint_errors().root(own, transposed=True).reshape(-1, moving.size).T)
            found += sparse.csr_array((part.data, (part.row, ends[1 + i] + part.col)), shape=found.shape)
        else:
            own = rows.on_known(symmetric_root(rows.group.noise))[known]
            columns = ends[1 + i] + count * rows.codes[known, None] + np.arange(count)
            places = np.repeat(moving.codes[known], count), columns.ravel()
            found += sparse.csr_array((moving.take(known).scaled(own.T).T.ravel(), places), shape=found.shape)
        if rows.group.common.size:
            shared = sparse.coo_array(moving.transposed_times(rows.on_known(rows.group.common)))
            found += sparse.csr_array((shared.data, (shared.row, ends[0] + shared.col)), shape=found.shape)
    return found
