"""The `Correction` of a model without random effects, whose variances are the scale's coefficients.

The location is a weighted regression, in which row i has the information w. Write x for its columns, scaled so that
sum xx' = I, h = x'x for its leverage, and b for the slope of -log w in the scale's coefficients. With A[d] the sum of
b[d] xx', REML adds sum hb / 2 to their score, and has the information (sum (1 - 2h) bb' + tr(A[d] A[e])) / 2
(Smyth 2002). Every array here has a first axis for the outcomes, so that `fit_many` corrects a batch at once.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..design import LinearPredictor
from ..fitting import Control
from ..fitting.outer.criterion import chosen_blocks
from ..fitting.outer.information import expected_information, information_in, typical_etas
from ..fitting.outer.restriction import location_and_others
from ..likelihood import Curvature, Likelihood, Observations
from ..likelihood.derivatives import derive
from ..linalg import matrix_power
from .correction import Correction
from .large_factor import LEAST_LEVELS
from .predictor import Predictor

#: With this many observations for each coefficient, a 5% test has a level of about 5.3%, and nothing is corrected,
_AMPLE = 40
#: unless the location's coefficients are so many that they bias the scale by this many standard errors: 5.7% there.
_BIAS = 0.25
#: The most entries in the `slopes` (8 MB), and products in a pass over the rows (about 0.1 seconds). Beyond either, or
#: beside a factor that is eliminated level by level, the leverages are taken as equal.
_MOST_SLOPES, _MOST_PRODUCTS = 1_000_000, 100_000_000
#: A combination of the scale's coefficients whose rows the location fits exactly is given this much information.
_LEAST_LEFT = 1e-3
#: Scoring ends on a step of this many standard errors, which takes two to six rounds unless the rows are very few.
_SETTLED, _ROUNDS = 0.05, 20
#: A step changes a row's variance by between these shares of it, since it is linear and the variance is positive.
_GROWTH = (-0.5, 100.0)
#: The log of a stated information is differenced over this much of the scale's predictor. It is nearly a line.
_STEP = 1e-3


@dataclass(frozen=True)
class FewRows:
    """What the outcomes share: a likelihood that lends its family and columns, and which of those are unpenalised.

    `parameters` are the positions in the family of the location and the scale, and `widths` count their columns.
    """

    likelihood: Likelihood
    parameters: tuple[int, int]
    widths: tuple[int, int]

    @classmethod
    def of(cls, likelihood: Likelihood, predictors: Mapping[str, Predictor]) -> FewRows | None:
        """None if there is no scale to correct."""
        location, others = location_and_others(likelihood) or (0, [])
        if len(scales := [k for k in others if likelihood.roles[k] == "scale"]) != 1:
            return None
        parameters = location, scales[0]
        p, q = (predictors[likelihood.family.parameter_names[k]].whitening.matrix.shape[1] for k in parameters)
        return cls(likelihood, parameters, (p, q)) if p and q else None

    @property
    def is_large(self) -> bool:
        (p, q), size, rows = self.widths, self.likelihood.layout.fixed, len(self.likelihood.observations)
        return size >= LEAST_LEVELS or q * size**2 > _MOST_SLOPES or rows * q * (p**2 + q**2) > _MOST_PRODUCTS

    def _columns(self, j: int) -> np.ndarray:
        return self.likelihood.predictors[self.parameters[j]].fixed_array()[: self.widths[j]].T

    @cached_property
    def _x(self) -> np.ndarray:
        return self._columns(0)

    @cached_property
    def _z(self) -> np.ndarray:
        return self._columns(1)

    @property
    def batch_size(self) -> int:
        """How many outcomes to correct at once, for their arrays to stay small."""
        (p, q), size = self.widths, self.likelihood.layout.fixed
        return max(_MOST_SLOPES // (len(self.likelihood.observations) * (p + q) + q * size**2), 1)

    def matters(self, counts: np.ndarray) -> np.ndarray:
        """Whether the rows are few, for outcomes that have these (outcomes, rows) frequencies.

        The scale's coefficients count by the greatest mean leverage of the rows on which a contrast of them rests.
        """
        nobs, (p, q) = counts.sum(axis=1), self.widths
        leverage = q / nobs
        if q > 1 and not self.is_large:
            z = self._z @ matrix_power(_gram(self._z, counts), -0.5)
            leverage = np.linalg.eigvalsh(_gram(z, counts * np.vecdot(z, z)))[:, -1]
        return (p / nobs + leverage > 1 / _AMPLE) | (p / np.sqrt(2 * nobs) > _BIAS)

    @np.errstate(all="ignore")
    def correction(
        self, coefs: np.ndarray, covariance: np.ndarray, y: np.ndarray, counts: np.ndarray, is_reml: bool
    ) -> Correction:
        """For fits to `y` with these coefficients and model-based covariances. `is_reml` if the scale is REML's."""
        if self.is_large:
            each = [vars(self.evenly(*own, is_reml)).values() for own in zip(coefs, covariance, counts)]
            return Correction(*map(np.array, zip(*each)))
        starts = [self.likelihood.layout.columns[k].start for k in self.parameters]
        location, scale = (slice(start, start + width) for start, width in zip(starts, self.widths))
        scores, weights, rates = self._by_row(coefs, y, counts)
        x, b = self._x * np.sqrt(weights)[..., None], self._z * -rates[..., None]
        roots = [_inverse_root(_gram(columns, counts)) for columns in (x, b)]
        x, b, residuals = x @ roots[0], b @ roots[1], np.where(weights > 0, scores / np.sqrt(weights), 0.0)
        efficiency = self._efficiency(covariance, scale, roots[1], b, counts)[:, None]
        if is_reml:  # its information has already lost the location's df
            efficiency = np.minimum(efficiency / (1 - self.widths[0] / counts.sum(axis=1, keepdims=True)), 1.0)
        move = np.zeros(roots[1].shape[:2]) if is_reml else _to_reml(x, b, residuals, counts) / efficiency
        at = _Regression(x, b, residuals, counts, move)

        errors = at.errors / np.sqrt(efficiency)[..., None]
        b_errors, along = b @ errors, np.einsum("ode,odij->oeij", errors, at.moves)
        noise = np.vecdot(b_errors, b_errors)  # the variance of each row's log weight
        # Estimated weights make the coefficients vary more, and their covariance look smaller, each by Kackar and
        # Harville's (1984) term. The observed information holds one of the two. Both are squares of the weights'
        # errors, so the term is as uncertain as it is large, and that is one more slope.
        from_weights = _gram(at.x, counts * noise) - (along @ along).sum(axis=1)
        # Likewise the scale's observed information has lost all that REML's does, but for tr(A[d] A[e]).
        widenings = (
            matrix_power(at.root @ (np.eye(x.shape[2]) + from_weights) @ at.root, 0.5),
            matrix_power(np.eye(b.shape[2]) - at.traces * (not is_reml), -0.5, _LEAST_LEFT),
        )
        slopes = np.zeros((len(coefs), self.widths[1] + 1, *covariance.shape[1:]))
        own_slopes = np.concatenate([along, from_weights[:, None]], axis=1), _grams(b, counts, b_errors)

        mapping = np.tile(np.eye(coefs.shape[1]), (len(coefs), 1, 1))
        for own, root, wider, slope in zip((location, scale), roots, widenings, own_slopes):
            inverse = np.linalg.pinv(root, rtol=0.0)
            mapping[:, own, own] = root @ wider @ inverse
            half = (root @ matrix_power(wider @ inverse @ covariance[:, own, own] @ inverse.mT @ wider, 0.5))[:, None]
            slopes[:, : slope.shape[1], own, own] = half @ slope @ half.mT

        shift = np.zeros(coefs.shape)
        shift[:, location] = _times(roots[0] @ at.root, at.coefs)
        move = move + _summed(b, counts * noise / 2)  # the log of an unbiased variance is too small by that
        shift[:, scale] = _times(roots[1], move) * self._bend(move, rates, counts)[:, None]
        return Correction(shift, mapping @ covariance @ mapping.mT, slopes)

    @np.errstate(all="ignore")
    def evenly(self, coefs: np.ndarray, covariance: np.ndarray, counts: np.ndarray, is_reml: bool) -> Correction:
        """For one fit, were all leverages equal. It is as exact for least squares, and needs no dense matrix."""
        source, (k, m), shift = self.likelihood, self.parameters, np.zeros(len(coefs))
        growth = 0.0 if is_reml else -np.log1p(-self.widths[0] / counts.sum())  # of the log of the variance
        if source.predictors[m].intercept:
            etas = typical_etas(source, [source.eta(j, coefs) for j in range(len(source.roles))])
            information, slopes = information_in(source, etas, k)
            move, rate = growth * np.sqrt(counts.sum())[None, None], slopes[m] / information
            shift[source.layout.columns[m].start] = _finite(
                -growth / rate * self._bend(move, rate[None], counts[None])[0]
            )
        return Correction(shift, covariance * np.exp(growth), np.zeros((0, len(coefs), len(coefs))))

    def _bend(self, move: np.ndarray, rates: np.ndarray, counts: np.ndarray) -> Any:
        """The share of a linear move that the scale makes, if it gives only a part of the variance, as in a count.

        To multiply the variance by exp(t), a scale that gives the part a of it must grow by (exp(t) - 1) / a.
        """
        nobs = counts.sum(axis=1)
        t, part = np.sqrt(np.vecdot(move, move) / nobs), np.sqrt((counts * rates**2).sum(axis=1) / nobs)
        is_part = (part < 1) & (t > 0) & self.likelihood.pure[self.parameters[1]]
        return np.where(is_part, np.log1p(np.expm1(t) / part) * part / t, 1.0)

    def _efficiency(
        self, covariance: np.ndarray, scale: slice, root: np.ndarray, b: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """The information on the scale's level as a share of a normal sample's: less with atoms or heavy tails."""
        level = _summed(b, counts)
        direction, sd = _times(root, level), np.sqrt(np.einsum("oii->oi", covariance))
        precision = matrix_power(covariance / (sd[:, None] * sd[..., None]), -1.0)[:, scale, scale]
        direction = (direction / sd[:, scale])[:, None]
        share = 2 * (direction @ precision @ direction.mT)[:, 0, 0] / np.vecdot(level, level)
        return np.clip(np.nan_to_num(share, nan=1.0), 1 / counts.sum(axis=1), 1.0)

    def _by_row(self, coefs: np.ndarray, y: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Each row's score and expected information in the location, and the slope of that one's log in the scale."""
        source, (k, m) = self.likelihood, self.parameters
        family = source.family
        seen = replace(source.observations.take(np.tile(np.arange(y.shape[1]), len(y))), y=y.ravel())
        etas = [
            np.broadcast_to(own.offset + (coefs[:, where] @ own.fixed_array() if own.fixed_width else 0.0), y.shape)
            for own, where in zip(source.predictors, source.layout.owned)
        ]
        etas = [eta.ravel() for eta in etas]

        def at(rows: Observations, active: tuple[int, ...], curvature: Curvature, step: Any = 0.0) -> np.ndarray:
            moved = [LinearPredictor(offset=eta + step * (j == m)) for j, eta in enumerate(etas)]
            return _finite(Likelihood(family, rows, moved).by_row(np.zeros(0), active, curvature)[1:])

        if derive(family, ()).stated[k]:
            step = _STEP * (1.0 if source.pure[m] else np.abs(etas[m]))
            down, up = (at(replace(seen, censoring=None), (k,), "scoring", side * step)[1] for side in (-1, 1))
            weights, rates = np.sqrt(down) * np.sqrt(up), np.log(up / down) / (2 * step)
        else:  # from a typical row, with the log of the information linear in the predictors that have no units
            predictors = np.reshape(etas, (len(etas), *y.shape)).swapaxes(0, 1)
            typical = np.vecdot(predictors, counts[:, None]) / counts.sum(axis=1, keepdims=True)
            levels, slopes = (own[:, k] for own in expected_information(source, typical))
            logs = (slopes / levels[:, None] * source.pure)[:, None] @ (predictors - typical[..., None])
            weights = (levels[:, None] * np.exp(logs[:, 0])).ravel()
            rates = np.repeat(slopes[:, m] / levels, y.shape[1])
        return _finite(np.array([at(seen, (k,), "none")[0], weights, rates])).reshape(3, *y.shape)


def correct_few_rows(
    likelihood: Likelihood, predictors: Mapping[str, Predictor], coefs: np.ndarray, cov: np.ndarray, control: Control
) -> Correction | None:
    """The correction of one fit with this model-based covariance; None if its rows are ample."""
    observations, rule = likelihood.observations, FewRows.of(likelihood, predictors)
    counts = observations.row_weights[None]
    if rule is None or observations.sampling or not (rule.matters(counts)[0] and np.isfinite(cov.diagonal()).all()):
        return None
    k, blocks = rule.parameters[0], likelihood.layout.precisions
    is_reml = any(blocks[key][0].rule.method == "REML" for key in chosen_blocks(likelihood) if key[0] == k)
    is_reml = is_reml if control.reml is None else control.reml
    if rule.is_large:
        return rule.evenly(coefs, cov, counts[0], is_reml)
    found = rule.correction(coefs[None], cov[None], observations.y[None], counts, is_reml)
    return Correction(found.shift[0], found.covariance[0], found.slopes[0])


class _Regression:
    """The working regression, once each row's log variance has risen by b'`move`. Both x and b are orthonormal.

    Attributes
    ----------
    x, root : ndarray
        The columns under the new weights, made orthonormal again by `root`. `coefs` and `residuals` go with them.
    moves, traces : ndarray
        The matrices A[d], and tr(A[d] A[e]).
    errors : ndarray
        The symmetric root of the inverse of REML's information.
    """

    def __init__(
        self, x: np.ndarray, b: np.ndarray, residuals: np.ndarray, counts: np.ndarray, move: np.ndarray
    ) -> None:
        factors = np.exp(-_times(b, move) / 2)
        x, residuals = x * factors[..., None], residuals * factors
        self.root = matrix_power(_gram(x, counts), -0.5)
        self.x = x @ self.root
        self.coefs, self.leverages = _summed(self.x, counts * residuals), np.vecdot(self.x, self.x)
        self.residuals, self.moves = residuals - _times(self.x, self.coefs), _grams(self.x, counts, b)
        flat = self.moves.reshape(*self.moves.shape[:2], -1)
        self.traces = flat @ flat.mT
        self.errors = matrix_power((_gram(b, counts * (1 - 2 * self.leverages)) + self.traces) / 2, -0.5, _LEAST_LEFT)


def _to_reml(x: np.ndarray, b: np.ndarray, residuals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The move from the maximum likelihood to REML, by scoring steps. They are exact at once in least squares."""
    nobs = counts.sum(axis=1, keepdims=True)
    residuals = residuals - _times(x, _summed(x, counts * residuals))
    residuals = _finite(residuals / np.sqrt(np.vecdot(counts, residuals**2)[:, None] / nobs))
    own = _summed(b, counts * (residuals**2 - 1))  # the working model's score where the family's own is zero
    move, going = np.zeros(own.shape), np.arange(len(own))
    for _ in range(_ROUNDS):
        at = _Regression(x, b, residuals, counts, move[going])
        step = _times(at.errors, _summed(b, counts * (at.residuals**2 - 1 + at.leverages)) - own[going]) / 2
        growth = np.clip(_times(b @ at.errors, step), *_GROWTH)
        move[going] += _finite(_summed(b, counts * np.log1p(growth)))
        if not (more := np.vecdot(step, step) > _SETTLED**2).any():
            break
        going, x, b, residuals, counts = (array[more] for array in (going, x, b, residuals, counts))
    return move


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, 0.0)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _summed(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (weights[:, None] @ columns)[:, 0]


def _gram(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (columns * weights[..., None]).mT @ columns


def _grams(columns: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One for each column of the `weights`: (outcomes, d, p, p)."""
    return np.stack([_gram(columns, counts * own) for own in np.moveaxis(weights, -1, 0)], axis=1)


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    """R with R'MR = I, whatever the units of M's columns."""
    sd = np.sqrt(np.einsum("oii->oi", matrices) + np.finfo(float).tiny)
    return matrix_power(matrices / sd[:, None] / sd[..., None], -0.5) / sd[..., None]
