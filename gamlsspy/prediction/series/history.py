"""What the observed rows of each series say: their normal scores, and the series' own random effects."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...design import Coded
from ...fitting import tolerances as tol
from ...likelihood.copula.series import Series
from ...likelihood.normal_scores import Rows, scores_of
from ...linalg import symmetric_root
from ...model import FittedModel, GroupEffects
from ...model.correlation import check_repeats
from ..data import PredictionData
from ..linear import group_rows


def is_own(fitted: FittedModel, group: GroupEffects) -> bool:
    """Whether a random factor's levels are the series themselves."""
    assert fitted.spec.correlation is not None
    name, columns = next(iter(group.terms))[0], set(fitted.spec.correlation.groups)
    j = next(j for j, _, own, _ in fitted.random_terms(name) if own is group)
    return bool(columns) and columns <= set(fitted.predictors[name].design.specials[j].grouping)


@dataclass(frozen=True)
class Effects:
    """Some rows' predictors, as `etas` (parameters, rows) plus `loadings` (parameters, effects, rows) times v.

    Each series has its own standard normal v. That stands for the effects of its own factor, and of any other level
    that the model does not know.
    """

    etas: np.ndarray
    loadings: np.ndarray

    @classmethod
    def of(cls, cases: PredictionData) -> Effects:
        fitted, names = cases.fitted, cases.family.parameter_names
        etas = np.array([cases.column(eta) for eta in cases.etas(names).values()])
        loadings = {id(own): np.zeros((len(names), len(own.prior), len(cases.index))) for own in fitted.groups}
        for name, values in cases.values(cases.uncertain).items():
            for rows in group_rows(fitted, name, values):
                is_fresh = (rows.codes < 0) | is_own(fitted, rows.group)
                etas[names.index(name)] -= values.spread(rows.on_known(rows.group.values) * is_fresh)
                own = rows.effects @ symmetric_root(rows.group.prior) * is_fresh[:, None]
                loadings[id(rows.group)][names.index(name)] = values.spread(own).T
        return cls(etas, np.concatenate([np.zeros((len(names), 0, len(cases.index))), *loadings.values()], axis=1))

    def take(self, rows: np.ndarray) -> Effects:
        return Effects(self.etas[:, rows], self.loadings[:, :, rows])

    def at(self, v: np.ndarray) -> np.ndarray:
        """The predictors, given each row's v (rows, effects)."""
        return self.etas + np.einsum("krn,nr->kn", self.loadings, v)

    @property
    def active(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(np.nan_to_num(self.loadings).any(axis=(1, 2))).tolist())

    def chained(self, slopes: dict[Any, Any], chosen: tuple[int, ...] | None = None) -> np.ndarray:
        """From derivatives in the predictors, or the `chosen` ones, to those in v: (effects, rows)."""
        parts = (self.loadings[k] * slopes[k,] for k in (self.active if chosen is None else chosen))
        return sum(parts, np.zeros(self.loadings.shape[1:]))


class History:
    """The rows of `cases` that have all they need, and their `series`. `count` is the number of series.

    Attributes
    ----------
    rows : ndarray
        Their positions among the cases.
    v, covariance : ndarray
        Each series' most likely effects, and the inverse of their information.
    z : dict
        The normal scores there, with their derivatives as `Scores.at` gives them.
    """

    def __init__(self, cases: PredictionData, series: Series, is_placed: np.ndarray, count: int) -> None:
        assert cases.fitted.correlation is not None
        self.family, effects, observations = cases.family, Effects.of(cases), cases.observations
        start = cases.distribution_at(dict(zip(self.family.parameter_names, effects.etas)), {}).zscore(observations.y)
        if (lost := np.isinf(start) & is_placed).any():
            label, y, row = cases.fitted.response.label, observations.y[lost][0], cases.index[lost].tolist()[0]
            raise ValueError(f"{label} is {y:g} in row {row!r}, which {self.family.name} cannot give.")
        self.rows = rows = np.flatnonzero(is_placed & ~np.isnan(start))
        self.series, self.effects = series.take(rows), effects.take(rows)
        check_repeats(self.series, cases.index[rows])
        self._columns, self._values = list(observations.take(rows).columns.values()), cases.fitted.correlation.values
        self._sum = Coded(self.series.groups, count).transposed_times
        self.v = np.zeros((count, size := effects.loadings.shape[1]))
        self.covariance = np.broadcast_to(np.eye(size), (count, size, size))
        self.z: Rows = {(): start[rows]}
        if self.effects.active:
            self._find_mode()

    @cached_property
    def whitening(self) -> Any:
        return self.series.whitening(self._values)

    def _at(self, v: np.ndarray) -> tuple[np.ndarray, Rows, Rows, Rows]:
        """Each series' log-density with that of its v, and the rows' h, z and w."""
        h, z, w = scores_of(self.family).at(self._columns, self.effects.at(v[self.series.groups]), self.effects.active)
        rows = h[()] - self.whitening.times(np.nan_to_num(z[()])) ** 2 / 2
        return self._sum(rows + 0 * z[()]) - (v * v).sum(axis=1) / 2, h, z, w

    def _find_mode(self) -> None:
        """Newton steps for all the series at once. A direction that curves upward counts as having no information."""
        effects, (count, size) = self.effects, self.v.shape
        height, h, z, w = self._at(self.v)
        for _ in range(tol.MAX_TRIES):
            q = self.whitening.transposed_times(self.whitening.times(z[()]))
            gradient = self._sum((effects.chained(h) - q * effects.chained(z)).T) - self.v
            white = self.whitening.times(effects.chained(z))
            rows = white[:, None] * white
            for k, m in ((k, m) for k in effects.active for m in effects.active):
                pair = min(k, m), max(k, m)
                rows += effects.loadings[k][:, None] * effects.loadings[m] * (q * w[pair] - h[pair])
            values, vectors = np.linalg.eigh(self._sum(rows.reshape(size * size, -1).T).reshape(count, size, size))
            self.covariance, self.z = vectors / (1 + np.maximum(values, 0))[:, None] @ vectors.swapaxes(1, 2), z
            step = np.einsum("gab,gb->ga", self.covariance, gradient)
            step[(step * gradient).sum(axis=1) < tol.TIGHT**1.5] = 0.0
            for tries in reversed(range(tol.MAX_TRIES // 2)):
                if not step.any():
                    return
                reached, h, z, w = self._at(self.v + step)
                if not (is_worse := ~(reached >= height - tol.TIGHT)).any():
                    break
                step[is_worse] *= 0.5 if tries > 1 else 0.0
            self.v, height, self.z = self.v + step, reached, z

    def innovations(self) -> np.ndarray:
        """Independent standard normal residuals: the whitened scores, each less its forecast from the rows before.

        That forecast is by the location's effects, as in recursive least squares (Brown, Durbin and Evans 1975). It is
        exact for a normal response. Other effects stay at their most likely values.
        """
        found = self.whitening.times(self.z[()])
        if not (chosen := tuple(k for k in self.effects.active if self.family.parameters[k].role == "location")):
            return found
        order, groups = self.series.order, self.series.groups[self.series.order]
        x, firsts = self.whitening.times(self.effects.chained(self.z, chosen)).T[order], groups.searchsorted(groups)

        def before(values: np.ndarray) -> np.ndarray:
            totals = np.cumsum(values, axis=0) - values
            return totals - totals[firsts]

        e = found[order] - np.vecdot(x, self.v[groups])
        gains = np.linalg.solve(np.eye(x.shape[1]) + before(x[:, :, None] * x[:, None]), x[:, :, None])[:, :, 0]
        found[order] = (e - np.vecdot(gains, before(x * e[:, None]))) / np.sqrt(1 + np.vecdot(gains, x))
        return found


@np.errstate(all="ignore")
def decorrelated(cases: PredictionData, rng: Any = None) -> np.ndarray:
    """Each row's quantile residual, given the earlier rows of its series where the model has a correlation."""
    if (correlation := cases.fitted.correlation) is None:
        return cases.zscores(rng)
    series, is_placed = correlation.series([cases.sheet])
    history, found = (
        History(cases, series, is_placed, series.groups.max(initial=0) + 1),
        np.full(len(is_placed), np.nan),
    )
    if len(history.rows):
        found[history.rows] = history.innovations()
    return found


def with_own_levels_new(fitted: FittedModel) -> FittedModel:
    """The model without the warning that a file lacks the series' own levels, which the given rows replace."""
    return replace(fitted, groups=tuple(replace(g, left_out=False) if is_own(fitted, g) else g for g in fitted.groups))
