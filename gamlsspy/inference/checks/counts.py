"""Score tests of overdispersion and of the number of zeros.

Each sums a function g of the rows that has mean zero. Fitting the model takes up the part of g that follows its
scores, so that part is regressed out (Neyman's C(alpha) test). The moments that this needs come from responses
simulated from the fit, so it serves any family, and no model is fitted again.
"""

from __future__ import annotations

import numpy as np
from scipy import special, stats

from ...design import LinearPredictor
from ...likelihood import Likelihood, Observations
from ...prediction.censored import simulated
from .sample import Sample

#: About this many responses are simulated, which gives a variance to about 1%.
_SIMULATED = 100_000
#: Where the fit takes up nearly all of g, second-order terms are all that is left. This share of g's variance stays.
_LEAST_SHARE = 0.01
#: Eigenvalues of the scaled information under this share of the greatest belong to aliased columns.
_RANK = 1e-10


class ScoreTests:
    """The derivatives of each row's log-likelihood. The first axis has the data, and then simulated copies of them."""

    @np.errstate(all="ignore")
    def __init__(self, sample: Sample) -> None:
        cases, count = sample.cases, len(sample.rows)
        self.sample, self.distribution = sample, cases.distribution_at(sample.etas, {})
        observed, copies = cases.observations.weighted(None), np.tile(sample.rows, _SIMULATED // count)
        drawn = simulated(self.distribution.take(copies), observed.take(copies), sample.rng)
        parts = [self._derivatives(observed.take(sample.rows), sample.rows), self._derivatives(drawn, copies)]
        *self.scores, curvature = np.nan_to_num(np.hstack(parts), posinf=0, neginf=0).reshape(len(parts[0]), -1, count)
        self.y = np.append(observed.y[sample.rows], drawn.y).reshape(-1, count)
        #: f'' / f in the first parameter's predictor: the score for a variance of that predictor (Cox 1983).
        self.mixing = self.scores[0] ** 2 - curvature

        (first, _, self.levels), *others = map(sample.columns, sample.estimated)
        self.columns = [first, *(np.vstack([own.dense, own.levels.toarray()]) for own in others)]
        pairs, u = list(zip(self.columns, self.scores)), self.scores[0][1:]
        # The levels of a large factor never meet in a row, so the other scores are first regressed on each of them.
        self.sizes = self.levels @ (u * u).mean(axis=0) + np.finfo(float).tiny
        between = np.hstack([self.levels @ (x * (u * v[1:]).mean(axis=0)).T for x, v in pairs])
        self.on_levels = between / self.sizes[:, None]
        information = np.block([[x * (u[1:] * v[1:]).mean(axis=0) @ w.T for w, v in pairs] for x, u in pairs])
        scale = np.sqrt(np.outer(information.diagonal(), information.diagonal())) + np.finfo(float).tiny
        self.inverse = np.linalg.pinv((information - between.T @ self.on_levels) / scale, _RANK, hermitian=True) / scale

    def _derivatives(self, observations: Observations, rows: np.ndarray) -> np.ndarray:
        """The score of each estimated parameter's predictor, then the curvature of the first."""
        fitted = self.sample.fitted
        offsets = [LinearPredictor(offset=np.array(eta[rows])) for eta in self.sample.etas.values()]
        likelihood, active = Likelihood(fitted.family, observations, offsets), fitted.family.parameter_names.index
        found = likelihood.by_row(np.zeros(0), tuple(map(active, self.sample.estimated)), "observed")
        return found[1 : 2 + len(self.sample.estimated)]

    def _p_value(self, g: np.ndarray, least_variance: float = 0.0) -> tuple[float, float]:
        """The standardised sum of g and its two-sided p-value, from a distribution with its first three moments."""
        pairs, fitted = list(zip(self.columns, self.scores)), self.sample.fitted
        by_level = self.levels @ (g[1:] * self.scores[0][1:]).mean(axis=0)
        products = np.concatenate([x @ (g[1:] * u[1:]).mean(axis=0) for x, u in pairs])
        slopes = self.inverse @ (products - by_level @ self.on_levels)
        parts = np.split(slopes, np.cumsum([len(x) for x in self.columns])[:-1])
        left = g - sum(slope @ x * u for slope, (x, u) in zip(parts, pairs))
        left -= (by_level / self.sizes - self.on_levels @ slopes) @ self.levels * self.scores[0]
        # Fitted predictors lie nearer to their rows than true ones, which biases the sum (Dean and Lawless 1989).
        first, predictor = self.columns[0], fitted.predictors[name := self.sample.estimated[0]]
        within = np.pad(first.T, [(0, 0), (0, len(slopes) - len(first))]) - self.levels.T @ self.on_levels
        errors = np.vecdot(within @ self.inverse, within) + (1 / self.sizes) @ self.levels
        spent = fitted.df_by_parameter[name] - sum(fitted.facts.penalties[name][t.label].edf for t in predictor.randoms)
        errors *= spent / predictor.width * len(self.sample.rows) / fitted.nobs
        total = left[0].sum() + (left[1:] * self.mixing[1:]).mean(axis=0) @ errors / 2

        variance = (left[1:] ** 2 + _LEAST_SHARE * g[1:] ** 2).mean(axis=0).sum() + least_variance
        z, skewness = total / np.sqrt(variance), (left[1:] ** 3).mean(axis=0).sum() / variance**1.5
        # The short tail of that distribution ends too soon, so it is never taken as lighter than the normal's.
        tail = max(stats.pearson3.sf(abs(z), skewness * np.sign(z)), special.ndtr(-abs(z)))
        return float(z), float(min(2 * tail, 1.0))

    def dispersion(self) -> tuple[float, float]:
        """A z statistic that is positive for overdispersion, and its p-value."""
        return self._p_value(self.mixing)

    def zeros(self) -> tuple[float, float]:
        """The observed zeros over the expected ones, and the p-value."""
        expected, is_zero = self.distribution.take(self.sample.rows).pdf(0.0), self.y == 0
        ratio = is_zero[0].sum() / max(expected.sum(), np.finfo(float).tiny)
        return float(ratio), self._p_value(is_zero - expected, 0.25)[1]  # half a count allows for its being whole
