"""Bands as the least and greatest values of a quantile over each row's confidence region.

The region is the Wald ellipsoid of the row's predictors, bent to follow the likelihood's third derivatives. The
extremes over the likelihood's own region are the profile interval, so these come close to it and need no refits.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ...families import Distribution
from ...linalg import symmetric_root
from ...model.asymmetry import is_pure
from ..data import PredictionData
from ..effect_spread import variance_slopes
from ..linear import eta_covariance
from ..quantiles import quantile_function, whole_counts
from ..uncertainty import combined_df, eta_df, interval_within

#: Slopes are differences over this many standard errors.
_STEP = 1e-3
#: An end is sought again if it is this share of its distance from where a straight line puts it. Short of that,
#: a better direction would move it by under 1%.
_CURVED = 0.1
#: Each search cuts the error several times over.
_SEARCHES = 2
#: A predictor with this standard error is near any limit that it has, and this much nearer is as good as there.
_WEAK, _AT_LIMIT = 1.0, 3.0


class Region:
    """The errors of some rows' predictors, and of their random effects' variances, in standard normal coordinates."""

    def __init__(self, rows: PredictionData) -> None:
        fitted, values = rows.fitted, rows.values(rows.family.parameter_names)
        self.rows, self.names = rows, list(values)
        self.etas = {name: rows.column(eta) for name, eta in rows.etas(rows.family.parameter_names).items()}
        covariance = np.nan_to_num(eta_covariance(fitted, values))
        self.root, self.df = symmetric_root(covariance), eta_df(fitted, values, covariance)
        self.errors = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2)))
        slopes = {name: np.nan_to_num(variance_slopes(fitted, name, values[name])) for name in rows.uncertain}
        self.variance_slopes = {name: own.T for name, own in slopes.items() if own.any()}
        self.size = len(self.names) + max((own.shape[1] for own in self.variance_slopes.values()), default=0)
        self.axes = self.root / np.where(self.errors > 0, self.errors, 1.0)[:, :, None]
        # On the way to a limit the likelihood is about a parabola in 1 / tau or its like, whatever its derivatives say.
        limits = rows.family.limits
        sides = np.array([((name, "high") in limits) - ((name, "low") in limits) for name in self.names])
        self.towards_limit = np.where(self.errors > _WEAK, sides, 0)
        self.cubic, self.own_bend, bend = self._bends()
        self.bend = np.where(self.towards_limit != 0, sides / 2 * self.errors, bend)

    def _bends(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cubic; and how much each predictor bends by itself, in the model as a whole and on each row.

        A pure number bends alike on its own scale wherever it is, and so by more standard errors where it is
        poorly known.
        """
        family, fitted, count = self.rows.family, self.rows.fitted, len(self.names)
        if (asymmetry := fitted.asymmetry) is None:
            return np.zeros((count,) * 3), np.zeros(count), np.zeros(count)
        errors = np.linalg.norm(asymmetry.root, axis=1)
        axes = asymmetry.root / errors[:, None]
        own = np.einsum("abc,ka,kb,kc->k", asymmetry.cubic, axes, axes, axes) / 6
        local = [is_pure(family, name) and not fitted.predictors[name].randoms for name in self.names]
        return asymmetry.cubic, own, own * np.where(local, self.errors / errors, 1.0)

    @np.errstate(all="ignore")
    def distribution(self, point: np.ndarray) -> Distribution:
        """The distributions at some points, (..., rows, size), one row after another."""
        e, others = point[..., : len(self.names)], point[..., len(self.names) :]
        cubic = self.cubic.reshape(-1, e.shape[-1])
        turn = (e[..., None] * e[..., None, :]).reshape(*e.shape[:-1], len(cubic)) @ cubic / 6
        straight, turn = (np.einsum("nkm,...nm->...nk", self.axes, part) for part in (e, turn))
        # A predictor's own bend is followed in a way that never turns back. The rest is a correction, so it is small.
        moved = straight + np.clip(turn - self.own_bend * straight**2, -1, 1)
        moved *= _stretch(self.bend * moved) * self.errors
        moved = np.where(self.towards_limit * moved > _AT_LIMIT, self.towards_limit * _AT_LIMIT, moved)
        etas = {name: self.etas[name] + moved[..., k] for k, name in enumerate(self.names)}
        variances = dict(self.rows.variances)
        for name, slopes in self.variance_slopes.items():
            change, variance = (others * slopes).sum(axis=-1), variances[name]
            ratio = np.nan_to_num(change / variance)
            variances[name] = np.where(change < 0, variance * np.exp(ratio), variance + change * _stretch(ratio / 2))
        return self.rows.distribution_at(self.etas | etas, variances)

    def quantiles(self, point: np.ndarray, function: Any, wanted: Any = None) -> np.ndarray:
        """The quantiles at points (sides, probabilities, rows, size), or at the `wanted` ones only.

        `function` is their `quantile_function`.
        """
        shape, distribution = point.shape[:-1], self.distribution(point)
        found, position = np.full(shape, np.nan), np.broadcast_to(np.arange(shape[1])[:, None], shape)
        if wanted is None:
            wanted = np.ones(shape, dtype=bool)
        else:
            distribution = distribution.take(wanted.ravel())
        found[wanted] = function(distribution, position[wanted])
        return found

    @np.errstate(all="ignore")
    def band(self, p: np.ndarray, alpha: float) -> np.ndarray:
        """The quantiles at a column of probabilities, and their lower and upper ends: (3, probabilities, rows)."""
        rows, count = self.rows, len(self.rows.index)
        steps = _STEP * np.eye(self.size)

        def at(step: np.ndarray) -> Distribution:
            return self.distribution(np.broadcast_to(step, (count, self.size)))

        reach = rows.fitted.critical(alpha, np.fmin.reduce(1.0 * np.ravel(self.df), initial=np.inf)) * np.eye(self.size)
        function = quantile_function(p, rows.distribution, map(at, [*reach, *-reach]))
        value, near = function(rows.distribution), (function(at(step)) for step in steps)
        quantiles = partial(self.quantiles, function=function)
        slopes = np.stack([(moved - value) / _STEP for moved in near], axis=-1)
        se, sides = np.linalg.norm(slopes, axis=-1), np.array([-1.0, 1.0])[:, None, None]
        shares = np.nan_to_num(slopes[..., : len(self.names)] / se[..., None]) ** 2
        radius = rows.fitted.critical(alpha, combined_df(rows.fitted, shares, self.df))

        def towards(slopes: np.ndarray) -> np.ndarray:
            return np.nan_to_num((sides * radius / np.linalg.norm(slopes, axis=-1))[..., None] * slopes)

        point = towards(slopes)
        ends = quantiles(point)
        curved = np.abs(ends - value - sides * radius * se) > _CURVED * radius * se
        if self.towards_limit.any():  # the region stops at the limit, so the extreme may lie along that edge
            trial = towards(self._along_limits(slopes))
            found = quantiles(trial)
            better = sides * (found - ends) > 0
            point, ends = np.where(better[..., None], trial, point), np.where(better, found, ends)
        for _ in range(_SEARCHES if curved.any() and self.size > 1 else 0):
            trial = towards(np.stack([quantiles(point + step, wanted=curved) - ends for step in steps], axis=-1))
            found = quantiles(trial, wanted=curved)
            curved &= sides * (found - ends) > 0
            point, ends = np.where(curved[..., None], trial, point), np.where(curved, found, ends)
        # Where the region leaves a parameter's range, only the standard error is left to go by.
        support = rows.family.support
        ends = np.where(np.isnan(ends), interval_within(value, radius * se, support.low, support.high), ends)
        return whole_counts(rows.family, np.array([value, np.minimum(ends[0], value), np.maximum(ends[1], value)]))

    def _along_limits(self, slopes: np.ndarray) -> np.ndarray:
        """The part of some directions that leaves the predictors that are near a limit where they are."""
        held = np.pad(
            self.axes * np.abs(self.towards_limit)[:, :, None], [(0, 0), (0, 0), (0, self.size - len(self.names))]
        )
        return slopes - np.einsum("nkm,...nm->...nk", np.linalg.pinv(held) @ held, slopes)


def _stretch(x: np.ndarray) -> np.ndarray:
    """1 + x for a small x. It is at most 2, and falls like a logarithm below, so that a path never turns back."""
    return np.where(x < 0, np.log1p(-2 * x) / (-2 * x), np.minimum(1 + x, 2))
