"""Bands as the least and greatest values of a quantile over each row's confidence region.

The region is the Wald ellipsoid of the row's predictors, bent to follow the likelihood's third derivatives. The
extremes over the likelihood's own region are the profile interval, so these come close to it and need no refits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from ...families import Distribution, Family
from ...families.means import is_rate
from ...linalg import symmetric_root
from ...model.asymmetry import is_pure
from ..count_quantiles import whole_counts
from ..data import PredictionData
from ..effect_spread import variance_slopes
from ..linear import eta_covariance
from ..quantiles import quantile_function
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
#: An atom is looked for within this many times the region's radius; another count, within this many times that share.
_IN_REACH = 2.0
_SIDES = np.array([-1.0, 1.0])[:, None, None]


class Region:
    """The errors of some rows' predictors, and of their random effects' variances, in standard normal coordinates.

    In each array the rows are on the last axis.
    """

    def __init__(self, rows: PredictionData) -> None:
        fitted, values = rows.fitted, rows.values(rows.family.parameter_names)
        self.rows, self.names = rows, list(values)
        self.etas = {name: rows.column(eta) for name, eta in rows.etas(rows.family.parameter_names).items()}
        covariance = np.nan_to_num(eta_covariance(fitted, values))
        self.df = eta_df(fitted, values, covariance)
        self.errors = np.sqrt(np.abs(covariance.diagonal(axis1=1, axis2=2))).T.copy()
        slopes = {name: np.nan_to_num(variance_slopes(fitted, name, values[name])) for name in rows.uncertain}
        self.variance_slopes = {name: own for name, own in slopes.items() if own.any()}
        self.size = len(self.names) + max(map(len, self.variance_slopes.values()), default=0)
        self.axes = (
            symmetric_root(covariance).transpose(1, 2, 0).copy() / np.where(self.errors, self.errors, 1.0)[:, None]
        )
        # On the way to a limit the likelihood is about a parabola in 1 / tau or its like, whatever its derivatives say.
        limits = rows.family.limits
        sides = np.array([[((name, "high") in limits) - ((name, "low") in limits)] for name in self.names])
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
            return np.zeros((count,) * 3), np.zeros(count), np.zeros((count, 1))
        errors = np.linalg.norm(asymmetry.root, axis=1)
        axes = asymmetry.root / errors[:, None]
        own = np.einsum("abc,ka,kb,kc->k", asymmetry.cubic, axes, axes, axes) / 6
        local = [[is_pure(family, name) and not fitted.predictors[name].randoms] for name in self.names]
        return asymmetry.cubic, own, own[:, None] * np.where(local, self.errors / errors[:, None], 1.0)

    @np.errstate(all="ignore")
    def distribution(self, point: np.ndarray, at: np.ndarray | None = None) -> Distribution:
        """The distributions at points (size, ..., rows), one row after another. `at` says which rows those are."""

        def of_rows(values: np.ndarray) -> np.ndarray:
            return values if at is None or not np.ndim(values) else values.take(at, axis=-1)

        e, others = point[: len(self.names)], point[len(self.names) :]
        turn = np.tensordot(self.cubic / 6, e[:, None] * e, ((0, 1), (0, 1)))
        etas = {name: of_rows(eta) for name, eta in self.etas.items()}
        for k, name in enumerate(self.names):
            straight, bent = (np.einsum("mn,m...n->...n", of_rows(self.axes[k]), part) for part in (e, turn))
            # A predictor's own bend is followed in a way that never turns back. The rest is a small correction.
            moved = straight + np.clip(bent - self.own_bend[k] * straight**2, -1, 1)
            moved *= _stretch(of_rows(self.bend[k]) * moved) * of_rows(self.errors[k])
            side = of_rows(self.towards_limit[k])
            etas[name] = etas[name] + np.where(side * moved > _AT_LIMIT, side * _AT_LIMIT, moved)
        variances = {name: of_rows(variance) for name, variance in self.rows.variances.items()}
        for name, slopes in self.variance_slopes.items():
            change, variance = np.einsum("mn,m...n->...n", of_rows(slopes), others), variances[name]
            ratio = np.nan_to_num(change / variance)
            variances[name] = np.where(change < 0, variance * np.exp(ratio), variance + change * _stretch(ratio / 2))
        return self.rows.distribution_at(etas, variances, at)

    @np.errstate(all="ignore")
    def band(self, p: np.ndarray, alpha: float) -> np.ndarray:
        """The quantiles at a column of probabilities, and their lower and upper ends: (3, probabilities, rows)."""
        rows, family, steps = self.rows, self.rows.family, np.eye(self.size)[:, :, None]
        reach = rows.fitted.critical(alpha, np.fmin.reduce(1.0 * np.ravel(self.df), initial=np.inf))

        def beside(distance: float) -> Iterator[Distribution]:
            return (self.distribution(distance * step.repeat(len(rows.index), axis=1)) for step in steps)

        def slopes_of(function: Callable[[Distribution], np.ndarray], value: np.ndarray) -> np.ndarray:
            return np.array([function(own) - value for own in near])[:, None] / _STEP

        function, near = quantile_function(p, rows.distribution, chain(beside(reach), beside(-reach))), [*beside(_STEP)]
        slopes = slopes_of(function, value := function(rows.distribution))
        se = np.linalg.norm(slopes[:, 0], axis=0)
        shares = np.moveaxis(np.nan_to_num(slopes[: len(self.names), 0] / se) ** 2, 0, -1)
        radius = _SIDES * rows.fitted.critical(alpha, combined_df(rows.fitted, shares, self.df)) + 0 * value
        point, ends = np.zeros((self.size, *radius.shape)), np.full(radius.shape, np.nan)

        def quantiles(at: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            _, which, row = np.nonzero(wanted)
            return function(self.distribution(at, row), which)

        def move(direction: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            """Try the `wanted` ends on the region's edge in these directions, and say which of them that improved."""
            trial, better = np.nan_to_num(radius[wanted] * direction / np.linalg.norm(direction, axis=0)), wanted.copy()
            found = quantiles(trial, wanted)
            better[wanted] = kept = ~np.isnan(found) & ~((found - ends[wanted]) * radius[wanted] <= 0)
            point[:, better], ends[better] = trial[:, kept], found[kept]
            return better

        def aim(direction: np.ndarray, wanted: Any) -> None:
            if (wanted := np.broadcast_to(wanted, ends.shape)).any():
                move(np.broadcast_to(direction, point.shape)[:, wanted], wanted)

        aim(slopes, ~np.isnan(value))
        if self.towards_limit.any():  # the region stops at the limit, so the extreme may lie along that edge
            aim(self._along_limits(slopes), self.towards_limit.any(axis=0))
        # A quantile's slope does not tell of an atom, which it reaches or leaves soonest along the cdf's slope there.
        for edge in () if is_rate(family) else _edges(family):
            score = partial(_score, y=np.array([[edge]]))
            fall = -slopes_of(score, own := score(rows.distribution))
            aim(fall, np.abs(own - special.ndtri(p)) < _IN_REACH * np.abs(radius) * np.linalg.norm(fall, axis=0))
        bend, whole = np.abs((ends - value) / (radius * se) - 1), partial(whole_counts, rows.distribution)
        if (curved := bend > _CURVED).any() and family.kind == "discrete":  # most ends cannot reach another count
            further = point[:, curved] * (1 + np.fmin(_IN_REACH * bend[curved], 1))
            curved[curved] = whole(quantiles(further, curved)) != whole(ends[curved])
        for _ in range(_SEARCHES if self.size > 1 else 0):
            if curved.any():
                there = [quantiles(point[:, curved] + _STEP * step, curved) for step in steps]
                curved = move(there - ends[curved], curved)
        # Where the region leaves a parameter's range, only the standard error is left to go by.
        by_error = interval_within(value, radius[1] * se, family.support.low, family.support.high)
        lower, upper = np.where(np.isnan(ends), by_error, ends)
        return whole(np.array([value, np.minimum(lower, value), np.maximum(upper, value)]))

    def _along_limits(self, slopes: np.ndarray) -> np.ndarray:
        """The part of some directions that leaves the predictors that are near a limit where they are."""
        held = np.moveaxis(self.axes * np.abs(self.towards_limit)[:, None], -1, 0)
        held = np.pad(held, [(0, 0), (0, 0), (0, self.size - len(self.names))])
        return slopes - np.einsum("nkm,m...n->k...n", np.linalg.pinv(held) @ held, slopes)


def _edges(family: Family) -> list[float]:
    """The values just under each atom and at it, apart from the ends of the support."""
    edges = (edge for atom in family.atoms for edge in (float(family.just_below(np.float64(atom))), atom))
    return [edge for edge in edges if family.support.low <= edge < family.support.high]


def _score(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    return special.ndtri(distribution.cdf(y))


def _stretch(x: np.ndarray) -> np.ndarray:
    """1 + x for a small x. It is at most 2, and falls like a logarithm below, so that a path never turns back."""
    return np.where(x < 0, np.log1p(-2 * x) / (-2 * x), np.minimum(1 + x, 2))
