"""Each row's distribution given other rows of its series.

The normal scores are jointly normal, so a new one has the mean r'R^-1 z and the variance 1 - r'R^-1 r, where r has its
correlations with the given ones. Random effects are taken at their mode, and their error is carried to the score to
first order, which is exact for a normal mean.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...families import Distribution
from ...families.conditioned import ConditionalDistribution, at_score
from ...likelihood.copula.series import MAX_PLACES, Series
from ...likelihood.copula.whitening import PIECE, WHOLE, inverse_root
from ...likelihood.normal_scores import scores_of
from ...model import FittedModel, GroupEffects, LinkedEffects
from ..data import PredictionData
from ..new_levels import adapt
from .history import Effects, History, with_own_levels_new

#: About this many correlations are worked out at once, which keeps memory flat.
_CELLS = 2_000_000
#: A score with less variance than this is at the very place of a given row.
_KNOWN = 1e-12


def rows_given(
    fitted: FittedModel, newdata: Any, given: Any, random: Any = True, bd: Any = None, uncertainty: bool = False
) -> PredictionData:
    """The rows of a question that may have ``given=``. With random effects alone, that is `adapt`."""
    if given is None:
        return PredictionData(fitted, newdata, random, bd, uncertainty=uncertainty)
    if newdata is None:
        raise ValueError("given= needs newdata: the rows to predict, which follow the given ones.")
    if fitted.correlation is None:
        if not fitted.groups:
            raise ValueError("given= needs correlation= or random effects. This model's rows are independent.")
        return PredictionData(adapt(_without_subjects(fitted), given), newdata, random, bd, uncertainty=uncertainty)
    if uncertainty:
        raise ValueError("uncertainty=True is not available with given= in a model with correlation=.")
    fitted = with_own_levels_new(fitted)
    return GivenData(fitted, newdata, random, bd, PredictionData(fitted, given, random))


def _without_subjects(fitted: FittedModel) -> FittedModel:
    """The model without the levels of its largest factor, so that the given rows alone speak for them."""
    largest = max(fitted.groups, key=lambda group: (group.left_out, len(group.levels)))
    factors = {id(group): term.group for name in fitted.predictors for _, term, group, _ in fitted.random_terms(name)}

    def blank(group: GroupEffects) -> GroupEffects:
        names = ["levels", "values", "noise", "conditional", "loadings", "common"]
        names += ["series", "places", "information"] * isinstance(group, LinkedEffects)
        return replace(group, **{name: getattr(group, name)[:0] for name in names}, left_out=False)

    # A factor with both ordinary effects and effects in time has two groups.
    return replace(
        fitted, groups=tuple(blank(g) if factors[id(g)] == factors[id(largest)] else g for g in fitted.groups)
    )


class GivenData(PredictionData):
    """New rows whose `distribution` is conditional on the `earlier` ones."""

    def __init__(self, fitted: FittedModel, newdata: Any, random: Any, bd: Any, earlier: PredictionData) -> None:
        super().__init__(fitted, newdata, random, bd)
        if not earlier.has_response:
            raise ValueError(f"The given rows need the response, {fitted.response.label}.")
        self.earlier = earlier

    @cached_property
    @np.errstate(all="ignore")
    def distribution(self) -> Distribution:
        correlation, names, count = self.fitted.correlation, self.family.parameter_names, len(self.earlier.index)
        assert correlation is not None
        both, is_placed = correlation.series([self.earlier.sheet, self.sheet])
        history = History(self.earlier, both.take(slice(count)), is_placed[:count], both.groups.max(initial=0) + 1)
        series, effects, rows = both.take(slice(count, None)), Effects.of(self), np.flatnonzero(is_placed[count:])
        known = np.vstack([history.z[()], history.effects.chained(history.z)])
        means, variance = np.full((len(known), len(self.index)), np.nan), np.full(len(self.index), np.nan)
        means[:, rows], variance[rows] = _krige(history.series, known, series.take(rows), correlation.values)
        if (same := variance < _KNOWN).any():
            raise ValueError(
                f"Row {self.index[same].tolist()[0]!r} is at the same time as a given row of its group, so its "
                "response is known. Give only the other rows."
            )
        etas, covariance = effects.at(history.v[series.groups]), history.covariance[series.groups]
        base = self.distribution_at(dict(zip(names, etas)), {})
        if not effects.active:
            return ConditionalDistribution(base, means[0], np.sqrt(variance))

        def variance_of(loadings: np.ndarray) -> np.ndarray:
            return np.einsum("an,nab,bn->n", loadings, covariance, loadings)

        # The family is averaged over the effects' errors, which shrinks its scores by their share of the variance.
        columns = [at_score(base, means[0]), *map(self.column, self.row_data.values())]
        z = scores_of(self.family).at(columns, etas, effects.active)[1]
        spreads = {k: variance_of(effects.loadings[k]) for k in effects.active}
        unit = np.sqrt(1 + sum(z[k,] ** 2 * spread for k, spread in spreads.items()))
        base = self.distribution_at(dict(zip(names, etas)), {names[k]: spread for k, spread in spreads.items()})
        variance += variance_of(effects.chained(z) - means[1:])
        return ConditionalDistribution(base, means[0] / unit, np.sqrt(variance) / unit)


def _krige(given: Series, known: np.ndarray, new: Series, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """r'R^-1 x for each row x of `known`, and 1 - r'R^-1 r, at each new place."""
    means, variance, structure = np.zeros((len(known), len(new.groups))), np.ones(len(new.groups)), given.structure
    for (size, _), pairs in _neighbourhoods(given, new).items():
        every = [np.array(own) for own in zip(*pairs)]
        for start in range(0, len(pairs), step := max(_CELLS // (size * (size + every[1].shape[1])), 1)):
            rows, targets = (own[start : start + step] for own in every)
            try:
                root = inverse_root(structure.matrix(values, given.places[rows]))
            except np.linalg.LinAlgError:
                raise ValueError(f"The fitted {given.correlation} is not a valid correlation for these rows.") from None
            r = root @ structure.between(values, given.places[rows][:, :, None], new.places[targets][:, None])
            white = root @ known[:, rows].transpose(1, 2, 0)
            means[:, targets], variance[targets] = (white.swapaxes(1, 2) @ r).swapaxes(0, 1), 1 - (r * r).sum(axis=1)
    return means, variance


def _neighbourhoods(given: Series, new: Series) -> dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]]:
    """Pairs of some given rows and the new rows that they serve, by their two lengths.

    A new row has its whole series, or in a long one at least a `PIECE` of given rows on each side.
    """
    found, codes = defaultdict(list), np.unique(new.groups)

    def runs(series: Series) -> list[np.ndarray]:
        groups = series.groups[series.order]
        return [series.order[a:b] for a, b in zip(groups.searchsorted(codes), groups.searchsorted(codes + 1))]

    for rows, targets in zip(runs(given), runs(new)):
        pairs = [(rows, targets)] * bool(len(rows))
        if len(rows) > WHOLE and given.places.shape[1] == 1 and given.correlation.kind != "corCompSymm":
            pieces = given.places[rows, 0].searchsorted(new.places[targets, 0]) // PIECE
            starts = np.flatnonzero(np.diff(pieces, prepend=-1))
            nearby = (rows[max(piece - 1, 0) * PIECE : (piece + 2) * PIECE] for piece in pieces[starts])
            pairs = list(zip(nearby, np.split(targets, starts[1:])))
        elif len(rows) > MAX_PLACES:
            raise ValueError(f"given= has {len(rows):,} rows in one group, and the limit is {MAX_PLACES:,}.")
        for own, served in pairs:
            found[len(own), len(served)].append((own, served))
    return found
