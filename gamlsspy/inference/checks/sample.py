"""Residuals that are independent and standard normal if the model is right, also beside random effects.

Fitted effects are shrunk and have seen their own rows, so the residuals about them are neither. Those about one draw
from the effects' distribution given the data are both (Waagepetersen 2006), and the drawn effects are normal too.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...linalg import symmetric_root
from ...model import FittedModel, GroupEffects, LinkedEffects, working_problem
from ...model.large_factor import large_factor
from ...prediction.censored import log_likelihoods, quantile_residuals, ranked_at_bounds
from ...prediction.data import PredictionData
from ...prediction.grid import SEED
from ...prediction.linear import GroupRows, group_rows
from ...prediction.series.history import decorrelated
from ..sandwich import leverages

#: Tests that need the design's columns use at most this many observations, and this many cells.
MOST_ROWS, _MOST_CELLS = 20_000, 50_000_000
#: A row with more leverage than this is all but fitted exactly, so its residual says nothing.
_MOST_LEVERAGE = 0.9
#: Sweeps of Metropolis steps. They start from the normal approximation, so they have only its error to forget.
_SWEEPS = 30
#: The best length of such a step in one dimension, in standard deviations (Gelman, Roberts and Gilks 1996).
_STEP = 2.4


class SplitColumns(NamedTuple):
    """Columns, one a row: those at some `places` written out, and the indicators of any large factor's `levels`."""

    dense: np.ndarray
    places: np.ndarray
    levels: sparse.csr_array


@dataclass(frozen=True)
class Sample:
    """The training rows, with their predictors `etas` at one draw of the `effects` of each of the fit's groups.

    `row_z` has a residual for each row. `rows` are observations picked as the weights say, so that all count
    equally, and `z` are their residuals. Continuous ones are divided by sqrt(1 - leverage), for equal variances.
    """

    cases: PredictionData
    etas: dict[str, np.ndarray]
    effects: list[np.ndarray]
    row_z: np.ndarray
    rows: np.ndarray
    z: np.ndarray
    rng: np.random.Generator

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fitted: FittedModel, rng: Any = None) -> Sample:
        # The default seed follows the data, so that one unlucky draw does not recur in every data set.
        cases, rng = (
            PredictionData(fitted),
            np.random.default_rng([SEED, fitted.fingerprint[1]] if rng is None else rng),
        )
        if fitted.correlation:
            return cls._decorrelated(cases, rng)
        etas, effects = _drawn_effects(cases, rng)
        distribution, observations = cases.distribution_at(etas, {}), cases.observations

        def residuals(rows: np.ndarray) -> np.ndarray:
            own, seen = distribution.take(rows), observations.take(rows)
            return ranked_at_bounds(quantile_residuals(own, seen, rng.random(len(rows))), own, seen.y)

        row_z, rows = residuals(np.arange(len(observations))), _picked(cases, rng)
        z = row_z[rows] if observations.frequencies is None else residuals(rows)
        if fitted.family.kind == "continuous":
            leverage = next(iter(leverages(*working_problem(fitted)).values()))[rows]
            z = np.where(leverage < _MOST_LEVERAGE, z / np.sqrt(1 - leverage), np.nan)
        return cls(cases, etas, effects, row_z, rows[np.isfinite(z)], z[np.isfinite(z)], rng)

    @classmethod
    def _decorrelated(cls, cases: PredictionData, rng: np.random.Generator) -> Sample:
        """Each row's residual given the earlier ones of its series. Effects come from their normal approximation."""
        fitted, z, rows = cases.fitted, decorrelated(cases), _picked(cases, rng)
        etas = {name: cases.column(eta) for name, eta in cases.etas(fitted.family.parameter_names).items()}
        effects = [
            own.values + (symmetric_root(own.conditional) @ rng.standard_normal((*own.values.shape, 1)))[:, :, 0]
            for own in fitted.groups
        ]
        return cls(cases, etas, effects, z, rows, z[rows], rng)

    @property
    def fitted(self) -> FittedModel:
        return self.cases.fitted

    @property
    def estimated(self) -> list[str]:
        """The parameters that have coefficients. Another is fixed, or known from an offset."""
        return [name for name, predictor in self.fitted.predictors.items() if predictor.width]

    def columns(self, name: str) -> SplitColumns:
        """A parameter's natural columns on the `rows`."""
        predictor, values = self.fitted.predictors[name], self.cases.values([name])[name].take(self.rows)
        count, places = len(self.rows), np.arange(len(predictor.means))
        if (position := large_factor(values)) is None:
            return SplitColumns(predictor.natural_columns(values), places, sparse.csr_array((0, count)))
        term = values.ordinary.terms[position]
        assert term.table is not None
        levels, places = sparse.csr_array(term.table[term.codes].T), np.delete(places, term.columns)
        chosen = 1.0 * np.equal.outer(places, np.arange(len(predictor.means)))
        return SplitColumns(predictor.stored_columns(values).times(chosen), places, levels[levels.sum(axis=1) > 0])


def dense_width(cases: PredictionData) -> int:
    """The number of coefficients, without those of a large factor in the first parameter that has any."""
    for values in cases.values([name for name, own in cases.fitted.predictors.items() if own.width][:1]).values():
        if (position := large_factor(values)) is not None:
            return len(cases.fitted.coefs) - len(values.ordinary.terms[position].source)
    return len(cases.fitted.coefs)


def _picked(cases: PredictionData, rng: np.random.Generator) -> np.ndarray:
    """A frequency repeats its row. Under sampling weights, a row's chance of being kept is as its weight."""
    observations = cases.observations
    counts = observations.row_weights
    if observations.sampling:
        counts = rng.random(len(counts)) * counts.max() < counts
    ends = np.cumsum(counts.astype(np.int64))
    most = min(MOST_ROWS, _MOST_CELLS // max(dense_width(cases), 1))
    chosen = np.arange(ends[-1]) if ends[-1] <= most else np.sort(rng.choice(ends[-1], most, replace=False))
    return ends.searchsorted(chosen, "right")


def _drawn_effects(cases: PredictionData, rng: np.random.Generator) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The predictors and the effects after a Metropolis chain. The levels of a factor all step at once.

    Effects in time or space cannot step apart, and are drawn once from their normal approximation.
    """
    fitted, observations = cases.fitted, cases.observations
    etas = {name: cases.column(eta) for name, eta in cases.etas(fitted.family.parameter_names).items()}
    effects, weights = [group.values.copy() for group in fitted.groups], observations.row_weights
    found = [(name, own) for name, v in cases.values(cases.uncertain).items() for own in group_rows(fitted, name, v)]
    chains = [
        (group, values, {name: own for name, own in found if own.group is group}, symmetric_root(group.conditional))
        for group, values in zip(fitted.groups, effects)
        if np.isfinite(group.prior).all() and not isinstance(group, LinkedEffects)
    ]
    for group, values in zip(fitted.groups, effects):
        if isinstance(group, LinkedEffects):
            values += (step := group.own_errors(rng))
            etas = _moved(etas, {name: own for name, own in found if own.group is group}, step)

    def by_row(etas: dict[str, np.ndarray]) -> np.ndarray:
        return log_likelihoods(cases.distribution_at(etas, {}), observations) * weights / observations.weight_unit

    current = by_row(etas) if chains else np.zeros(0)
    for sweep in range(1 + _SWEEPS):
        for group, values, parts, root in chains:
            length = _STEP / np.sqrt(values.shape[1]) if sweep else 1.0
            step = length * (root @ rng.standard_normal((*values.shape, 1)))[:, :, 0]
            codes, proposed = next(iter(parts.values())).codes, by_row(_moved(etas, parts, step))
            gain = np.bincount(codes, proposed - current, len(values))
            gain += _log_prior(group, values + step) - _log_prior(group, values)
            accepted = gain > (np.log(rng.random(len(values))) if sweep else -np.inf)
            step[~accepted] = 0.0
            values += step
            etas, current = _moved(etas, parts, step), np.where(accepted[codes], proposed, current)
    return etas, effects


def _moved(etas: dict[str, np.ndarray], parts: dict[str, GroupRows], step: np.ndarray) -> dict[str, np.ndarray]:
    return etas | {name: etas[name] + own.on_known(step) for name, own in parts.items()}


def _log_prior(group: GroupEffects, values: np.ndarray) -> np.ndarray:
    return -np.vecdot(values @ np.linalg.inv(group.prior), values) / 2
