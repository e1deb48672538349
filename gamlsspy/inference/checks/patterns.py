"""Tests of whether residuals change along the covariates, and the overlap of the model's terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special, stats
from scipy.linalg import orth

from ...prediction import grid
from ...prediction.data import PredictionData
from ...prediction.linear import linear_predictor
from .sample import Sample

FITTED = "the fitted values"
#: A broad bend has up to this many half waves. Fine detail has up to this many, and ten observations for each.
_BROAD, _FINE, _ROWS_A_WAVE = 3, 40, 10
#: Directions under this share of the length of a column are rounding.
_RANK = 1e-6
#: A column that varies by under this share of its size is a constant, but for rounding.
_CONSTANT = 1e-12


class Pattern(NamedTuple):
    """The clearest of several F tests: its statistic, a p-value that allows for them all, and its covariate."""

    statistic: float
    p_value: float
    covariate: str


def smallest_of(p: float, count: int) -> float:
    """The chance that the least of `count` independent p-values is at most p (Sidak)."""
    return float(-np.expm1(special.xlog1py(count, -p)))


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span a constant and these, which come one row a column."""
    columns = columns[np.ptp(columns, axis=1) > _CONSTANT * np.abs(columns).max(axis=1)]
    columns = columns - columns.mean(axis=1, keepdims=True)
    constant = np.full((1, columns.shape[1]), columns.shape[1] ** -0.5)
    return orth(np.vstack([constant, columns / np.linalg.norm(columns, axis=1, keepdims=True)]).T, _RANK)


def _alternatives(sample: Sample, has_detail: bool) -> Iterator[tuple[str, np.ndarray]]:
    """For each covariate, the columns of a broad and of a fine pattern: cosines in its ranks, or its levels."""
    fitted, count = sample.fitted, len(sample.rows)
    names = dict.fromkeys(name for own in fitted.predictors.values() for name in own.design.quantities)
    covariates = {name: grid.as_quantity(sample.cases.data[name].iloc[sample.rows]) for name in names}
    first = next(iter(fitted.predictors))
    if len(fitted.predictors[first].design.variables) > 1:
        values = PredictionData(fitted, random=False).values([first])[first]
        covariates[FITTED] = pd.Series(linear_predictor(fitted, first, values)[sample.rows])
    for name, column in covariates.items():
        if not grid.is_quantity(column):
            codes, levels = pd.factorize(column)
            if len(levels) <= min(_FINE, count // _ROWS_A_WAVE):
                yield name, 1.0 * np.equal.outer(codes, np.arange(len(levels)))
            continue
        ranks = (stats.rankdata(np.nan_to_num(grid.as_numbers(column))) - 0.5) / count
        fine = min(_FINE, count // _ROWS_A_WAVE, column.nunique() - 1) * (has_detail and name != FITTED)
        for waves in [_BROAD, fine][: 1 + (fine > 2 * _BROAD)]:
            yield name, np.cos(np.pi * np.outer(ranks, np.arange(1, waves + 1)))


def along_covariates(sample: Sample, values: np.ndarray, parameter: str, has_detail: bool) -> Pattern:
    """F tests of whether normal `values` follow a covariate, beyond the unpenalised columns of a parameter."""
    columns, places, levels = sample.columns(parameter)
    levels = sparse.diags_array(levels.sum(axis=1) ** -0.5) @ levels  # orthonormal
    known, tests = _basis(columns[places < len(sample.fitted.predictors[parameter].whitening.centre)]), []
    if levels.shape[0]:
        vectors, lengths, _ = np.linalg.svd(known - levels.T @ (levels @ known), full_matrices=False)
        known = vectors[:, lengths > _RANK]

    def residuals(x: np.ndarray) -> np.ndarray:
        return x - known @ (known.T @ x) - levels.T @ (levels @ x)

    left = residuals(values)
    for name, alternative in _alternatives(sample, has_detail):
        extra = residuals(alternative)
        sizes, directions = np.linalg.eigh(extra.T @ extra)
        real = sizes > _RANK * len(values)
        df, residual_df = real.sum(), len(values) - known.shape[1] - levels.shape[0] - real.sum()
        if df and residual_df > 0:
            gain = np.sum((left @ extra @ directions[:, real]) ** 2 / sizes[real])
            statistic = gain / df / ((left @ left - gain) / residual_df)
            tests.append(Pattern(statistic, special.fdtrc(df, residual_df, statistic), name))
    if not tests:
        return Pattern(np.nan, np.nan, "")
    clearest = min(tests, key=lambda test: (test.p_value, -test.statistic))
    return clearest._replace(p_value=smallest_of(clearest.p_value, len(tests)))


def concurvity(sample: Sample) -> tuple[float, str, str]:
    """The greatest share of a term's effect that smooths of other variables can mimic; its parameter, and the term.

    It is the adjusted R-squared of the term's fitted values on those smooths' columns.
    """
    fitted, found = sample.fitted, []
    for name, predictor in fitted.predictors.items():
        if not predictor.penalised_curves:
            continue
        (columns, places, _), design = sample.columns(name), predictor.design
        values = sample.cases.values([name])[name].take(sample.rows)
        effects = predictor.fixed_terms(values, fitted.coefs[fitted.columns[name]])
        variables = {term.label: set(term.variables) for term in design.terms}
        variables |= {call.label: set(call.variables) for call in design.specials}
        smooths = {smooth.label for smooth, _ in predictor.penalised_curves if smooth.term.picture() != "coefficients"}
        bases: dict[tuple[str, ...], np.ndarray] = {}
        for label in predictor.term_columns:
            others = tuple(sorted(other for other in smooths if variables[other].isdisjoint(variables[label])))
            effect = effects[label]
            if others and np.ptp(effect) > 0:
                if others not in bases:
                    own = np.concatenate([predictor.term_columns[other] for other in others])
                    bases[others] = _basis(columns[places.searchsorted(own)])
                basis, effect = bases[others], effect - effect.mean()
                if (df := len(effect) - basis.shape[1]) >= basis.shape[1]:  # on fewer rows, the share is mostly noise
                    left = effect - basis @ (basis.T @ effect)
                    found.append((max(1 - left @ left / df / effect.var(ddof=1), 0.0), name, label))
    return max(found, default=(np.nan, "", ""))
