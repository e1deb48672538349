"""The coefficients' mean and covariance given the data, where the rows are few for them.

At the maximum of the likelihood a spread is too small, since the location was fitted to the same rows. Averaging over
the coefficients, with a flat prior on the predictors' scales, mends that. The average is taken over the normal
distribution whose mean b and covariance V solve

    E score(b + e) = 0 for e ~ N(0, V), to second order in e;        V = the inverse of the information at b.

To first order, b moves by Lindley's (1980) term for a posterior mean. For a scale that contains Cox and Reid's (1987)
adjustment: each row's leverage in the location is added to the scale's score. In least squares on m residual degrees of
freedom, sigma^2 becomes RSS / (m - 1) and log sigma has the variance 1 / (2 (m - 1)), which are the moments of
log sigma under the exact chi-squared law to order 1 / m^2.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..design import LinearPredictor
from ..families import Family
from ..likelihood import Curvature, Likelihood
from ..linalg import symmetric_root
from .asymmetry import is_pure

#: With more observations a coefficient than this, a spread would move by under 0.05%, and nothing is done. Nor is it
#: for a design with more entries than the second number, or more columns than the third, which would take seconds.
_AMPLE, _MOST_ENTRIES, _MOST_COLUMNS = 1000, 10_000_000, 500
#: Differences of the scores span this many standard errors; many more across a cusp, where the scores are rough.
_STEP, _CUSP_STEP = 0.05, 1.0
#: The search ends on a step that moves a typical row's distribution by this many of its sds. It gains a digit in a
#: round or two, unless the residual degrees of freedom are under about four.
_SETTLED, _ROUNDS = 2e-5, 40
#: Steps are halved whenever one leads no nearer to the solution, down to this share of Newton's.
_LEAST_SHARE = 0.05
#: Or whenever one raises the deviance by this much a coefficient. Least squares needs under log(rows).
_GREATEST_RISE = 10.0
#: However few the rows, this share of the information is left.
_LEAST_INFORMATION = 0.02
#: The most that the sd of a predictor without units is taken to be: for a location, and for anything else. A larger
#: standard error comes from a likelihood that is flat on one side, as towards a limiting family or with separation,
#: and a normal distribution of that width would put half its mass on values that the data rule out.
_WIDEST_LOCATION, _WIDEST = 3.0, 1.0
#: A level with a standard error over the first number may lie on a curved ridge. It does if two standard errors either
#: way raise the deviance by over the second, which is twice what a parabola gives. These shares of them are then tried.
_WEAK, _OFF_RIDGE, _SHARES = 0.2, 8.0, 0.7 ** np.arange(30)


@dataclass(frozen=True)
class Posterior:
    """How far the mean of the coefficients lies from their estimates, and their covariance about it."""

    shift: np.ndarray
    covariance: np.ndarray


def narrowing(family: Family, names: Sequence[str], covariance: np.ndarray) -> np.ndarray:
    """For each row, the linear map that brings the errors of these predictors within their widest sds.

    `covariance` is (rows, predictors, predictors). What goes with a narrowed error in another predictor narrows too.
    """
    total = np.tile(np.eye(len(names)), (len(covariance), 1, 1))
    for k, name in reversed(list(enumerate(names))):
        widest = _WIDEST_LOCATION if name in _with_roles(family, "location") else _WIDEST
        if is_pure(family, name) and (wide := covariance[:, k, k] > widest**2).any():
            column = mapped(total[wide], covariance[wide])[:, :, k]
            variance = np.maximum(column[:, k, None], widest**2)
            total[wide] -= (column / variance * (1 - widest / np.sqrt(variance)))[:, :, None] * total[wide][:, None, k]
    return total


def mapped(maps: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Each row's covariance after its linear map."""
    return maps @ covariance @ maps.swapaxes(1, 2)


def _with_roles(family: Family, *roles: str) -> list[str]:
    return [parameter.name for parameter in family.parameters if parameter.role in roles]


class _Rows:
    """The sums over rows that the two equations need, as functions of the coefficients' shift."""

    def __init__(self, likelihood: Likelihood, coefs: np.ndarray, columns: Mapping[str, slice]) -> None:
        self.family, self.observations, self.size = likelihood.family, likelihood.observations, len(coefs)
        self.columns = {name: own for name, own in columns.items() if own.stop > own.start}
        self.active = tuple(map(self.family.parameter_names.index, self.columns))
        self.designs = [
            (own, likelihood.predictors[k].fixed_array()) for k, own in zip(self.active, self.columns.values())
        ]
        count = len(self.observations)
        self.centre = np.array([np.broadcast_to(likelihood.eta(k, coefs), count) for k in range(len(likelihood.roles))])
        self.weights = self.observations.row_weights / self.observations.weight_unit
        self.pairs = likelihood.program(self.active, "observed").pairs
        self.step = _CUSP_STEP if likelihood.derivatives.has_cusp else _STEP

    def moves(self, shift: np.ndarray) -> np.ndarray:
        """How far the predictors move: (predictors, rows)."""
        return np.array([shift[own] @ x for own, x in self.designs])

    def greatest_leverage(self) -> float:
        """That of one observation, summed over the predictors' designs."""
        solved = (np.linalg.pinv((x * self.weights) @ x.T, hermitian=True) @ x * x for _, x in self.designs)
        own = self.weights if self.observations.sampling else 1.0
        return float(np.max(sum(part.sum(axis=0) for part in solved) * own))

    def _derivatives(self, moves: np.ndarray, curvature: Curvature = "none") -> np.ndarray:
        etas = self.centre.copy()
        etas[list(self.active)] += moves
        likelihood = Likelihood(self.family, self.observations, [LinearPredictor(offset=eta) for eta in etas])
        found = likelihood.by_row(np.zeros(0), self.active, curvature)
        return np.where(np.isfinite(found[0]), found[1:], np.nan)

    def gradient(self, scores: np.ndarray) -> np.ndarray:
        return np.concatenate([x @ (self.weights * own) for (_, x), own in zip(self.designs, scores)])

    def at(self, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's scores, and the observed information."""
        found, information = self._derivatives(self.moves(shift), "observed"), np.zeros((self.size, self.size))
        for pair, curvature in zip(self.pairs, found[len(self.active) :]):
            (a, x), (b, z) = (self.designs[self.active.index(k)] for k in pair)
            information[a, b] = (x * (self.weights * curvature)) @ z.T
            information[b, a] = information[a, b].T
        return found[: len(self.active)], information

    def averaged_scores(self, shift: np.ndarray, covariance: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The scores plus half their second derivatives along each axis of the row's own uncertainty."""
        by_row = np.array(
            [[(covariance[b, a] @ x * z).sum(axis=0) for b, z in self.designs] for a, x in self.designs]
        ).T
        axes = symmetric_root(mapped(narrowing(self.family, list(self.columns), by_row), by_row)).T * self.step
        moves = self.moves(shift)
        bends = sum(self._derivatives(moves + axis) + self._derivatives(moves - axis) - 2 * scores for axis in axes)
        return scores + np.nan_to_num(bends, posinf=0.0, neginf=0.0) / (2 * self.step**2)


def _along_ridges(
    likelihood: Likelihood, coefs: np.ndarray, covariance: np.ndarray, columns: Mapping[str, slice]
) -> np.ndarray:
    """The covariance, narrowed along each weak parameter's level until a straight line stays on the likelihood's ridge.

    Where parameters can stand in for each other the ridge is long and curved, and its tangent soon leaves it.
    """
    family, unit = likelihood.family, likelihood.observations.weight_unit
    for name, own in reversed(list(columns.items())):
        j, is_location = own.start, name in _with_roles(family, "location")
        if own.stop == j or is_location or not is_pure(family, name) or covariance[j, j] < _WEAK**2:
            continue
        axis, least = covariance[j] / np.sqrt(covariance[j, j]), likelihood.deviance(coefs)
        for share in _SHARES:
            down, up = (likelihood.deviance(coefs + side * share * axis) for side in (-2, 2))
            if np.fmin(down, up) - least < _OFF_RIDGE * unit:
                break
        covariance = covariance if share == 1 else covariance - (1 - share**2) * np.outer(axis, axis)
    return covariance


@np.errstate(all="ignore")
def find_posterior(
    likelihood: Likelihood, coefs: np.ndarray, covariance: np.ndarray, columns: Mapping[str, slice]
) -> Posterior | None:
    """From a fit without random effects, its model-based covariance, and where each parameter's coefficients are.

    None if the estimates and that covariance will do, or the likelihood has no peak there.
    """
    observations, family, size = likelihood.observations, likelihood.family, len(coefs)
    if not np.isfinite(covariance.diagonal()).all():
        return None
    narrowed = _along_ridges(likelihood, coefs, covariance, columns)
    if observations.nobs > _AMPLE * size or len(observations) * size > _MOST_ENTRIES or size > _MOST_COLUMNS:
        return None if narrowed is covariance else Posterior(np.zeros(size), narrowed)
    rows, root = _Rows(likelihood, coefs, columns), symmetric_root(np.asarray(narrowed))
    scores, information = rows.at(np.zeros(size))
    # The penalties' gradient balances the fit's own, and their curvature is what its covariance holds besides the
    # information. A scale's level has no penalty: any gradient there is an adjustment that the fit has already made.
    pull, ridge = rows.gradient(scores), np.zeros((size, size))
    for name, (own, x) in zip(rows.columns, rows.designs):
        k = family.parameter_names.index(name)
        if likelihood.roles[k] == "scale" and likelihood.predictors[k].intercept:
            pull[own.start] = 0.0
        # Towards a limiting family the likelihood is flat, so a flat prior would carry the mean off to it. There the
        # predictor's root mean square move has a normal prior.
        is_flat = likelihood.roles[k] != "location" and covariance[own.start, own.start] > _WIDEST**2
        if is_pure(family, name) and (is_flat or any(name == limited for limited, _ in family.limits)):
            ridge[own, own] = (x * rows.weights) @ x.T / (rows.weights.sum() * _WIDEST**2)
    # The rest is in coordinates z, with shift = root z, in which the fit's covariance is the identity.
    penalty = np.eye(size) - root.T @ (information - ridge) @ root
    # Averaging costs the information no more than the share that the coefficients take of any one observation, as in
    # least squares. Beyond that, a fall is an accident of the point, as where a row lies near the end of the support.
    least = max(1 - rows.greatest_leverage(), _LEAST_INFORMATION)

    def newton(z: np.ndarray) -> tuple[Posterior | None, np.ndarray, float]:
        """The posterior with this mean, Newton's step from it, and that step's squared length in standard errors."""
        scores, information = rows.at(shift := root @ z)
        if not np.isfinite(precision := penalty + root.T @ information @ root).all():
            return None, z, np.inf
        values, vectors = np.linalg.eigh(precision)
        inverse = vectors / np.maximum(values, least) @ vectors.T
        found = Posterior(shift, root @ inverse @ root.T)
        gradient = root.T @ (rows.gradient(rows.averaged_scores(shift, found.covariance, scores)) - pull) - penalty @ z
        return found, inverse @ gradient, gradient @ inverse @ gradient

    ceiling = likelihood.deviance(coefs) + _GREATEST_RISE * size * observations.weight_unit
    (found, step, length), share = newton(z := np.zeros(size)), 1.0
    for _ in range(_ROUNDS):
        if length < _SETTLED**2 * observations.nobs or share < _LEAST_SHARE:
            break
        is_plausible = likelihood.deviance(coefs + root @ (z + share * step)) < ceiling
        if is_plausible and (trial := newton(z + share * step))[2] < length:
            z, (found, step, length) = z + share * step, trial
        else:
            share /= 2
    return found
