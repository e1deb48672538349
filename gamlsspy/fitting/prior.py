"""A normal prior on the coefficients of scale and shape, and the model that carries it as a penalty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..design import Block, LambdaRule, LevelPrecision, Ridge
from ..likelihood import Likelihood
from .control import Optimum

#: The prior sd of a shape parameter's overall level about the family's start value, on a log or logit scale.
#: Two of them span a factor of e either way: from 4 to 27 for a t distribution's degrees of freedom.
SHAPE_LEVEL = 0.5
#: The same for a scale, about its rough fit. It only stops a scale from running off along a ridge with a shape.
SCALE_LEVEL = 1.5
#: The prior sd of the root mean square effect of one column on a shape, and on a scale. Sigma is known to vary with
#: covariates in most data, and skewness or kurtosis much less often.
SHAPE_EFFECT, SCALE_EFFECT = 0.2, 0.4
#: A shape with an identity link is measured in larger units if a row has less information on it than this, which is
#: about what a row has on the log of a power exponential's power. So a Box-Cox nu may roam further if sigma is small.
INFORMATION_IN_A_UNIT = 0.25
#: What a degree of freedom of a curve in a shape, and in a scale, must gain in deviance. AIC asks for 2.
SHAPE_PRICE, SCALE_PRICE = 10.0, 6.0


@dataclass(frozen=True)
class Prior:
    """The mean and the precision of each coefficient of a likelihood. The precision is 0 where there is no prior."""

    likelihood: Likelihood
    centre: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, likelihood: Likelihood, origin: np.ndarray, coefs: np.ndarray) -> Prior:
        """The prior about the default start `origin`. `coefs` are a rough fit of location and scale alone."""
        centre, precision = origin.copy(), np.zeros(likelihood.layout.size)
        for k in likelihood.free:
            is_shape, where = likelihood.is_shape(k), likelihood.layout.blocks[k, 0][1]
            if likelihood.roles[k] == "location" or not (is_shape or likelihood.unitless[k]) or not len(origin[where]):
                continue
            if likelihood.predictors[k].intercept:
                precision[where] = likelihood.mass[where] / (SHAPE_EFFECT if is_shape else SCALE_EFFECT) ** 2
                precision[where.start] = 1 / (SHAPE_LEVEL if is_shape else SCALE_LEVEL) ** 2
                centre[where.start] = (origin if is_shape else coefs)[where.start]
            elif is_shape:  # each column carries some of the level
                precision[where] = likelihood.mass[where] / SHAPE_LEVEL**2
            if not likelihood.unitless[k]:
                information = likelihood.evaluate(coefs, (k,), "scoring").hessian.diagonal()[0]
                information /= likelihood.mass[where.start] * likelihood.observations.total_weight
                precision[where] *= np.fmin(information / INFORMATION_IN_A_UNIT, 1.0)
        return cls(likelihood, np.where(precision > 0, centre, 0.0), precision)

    def pull(self, fit: Optimum) -> float:
        """How far the prior would move a fit made without it: the rise in deviance, by one Newton step."""
        if not len(held := np.flatnonzero(self.precision)):
            return 0.0
        root = np.sqrt(self.precision[held])
        covariance = fit.covariance.head[np.ix_(held, held)] * np.outer(root, root)
        force = np.linalg.lstsq(covariance + np.eye(len(held)), root * (fit.coefs - self.centre)[held])[0]
        return float(force @ covariance @ force)

    def imposed(self, strengths: Mapping[int, float]) -> Likelihood:
        """The same model with some parameters under a multiple of this precision, and their curves stiffened.

        Its coefficients are measured from the prior's mean, which goes into the offsets. The prior is then an
        ordinary ridge penalty with a known lambda, and any fitter can take it.
        """
        likelihood, predictors = self.likelihood, list(self.likelihood.predictors)
        for k in likelihood.free:
            first, *others = predictors[k].blocks
            if strength := strengths.get(k):
                if (own := self.precision[likelihood.layout.blocks[k, 0][1]]).any():
                    first = replace(first, precision=Ridge(LambdaRule(lam=strength), own[None]))
                price = np.sqrt(strength) * (SHAPE_PRICE if likelihood.is_shape(k) else SCALE_PRICE)
                others = [_stiffened(block, price) for block in others]
                if likelihood.is_shape(k) and strength > 1:
                    others = [_shrunk(block, strength / SHAPE_EFFECT**2) for block in others]
            offset = predictors[k].offset
            if self.centre[likelihood.layout.columns[k]].any():
                offset = offset + likelihood.eta(k, self.centre, offset=False)
            predictors[k] = replace(predictors[k], blocks=[first, *others], offset=offset)
        return Likelihood(likelihood.family, likelihood.observations, predictors)

    def lifted(self, fit: Optimum) -> Optimum:
        """A fit of the `imposed` model, in the terms of the original. Ordinary coefficients count in full as df."""
        own = self.likelihood.layout.precisions
        return replace(
            fit,
            coefs=fit.coefs + self.centre,
            thetas={key: theta for key, theta in fit.thetas.items() if key in own},
            edf={key: df for key, df in fit.edf.items() if key in own},
        )


def _stiffened(block: Block, price: float) -> Block:
    """A curve whose smoothing the data choose gets it by GAIC, at this price a df, if that is more than it asks for."""
    if not isinstance(block.precision, Ridge) or price <= block.precision.rule.k:
        return block
    rule = replace(block.precision.rule, method="GAIC", k=price)
    return replace(block, precision=replace(block.precision, rule=rule))


def _shrunk(block: Block, lam: float) -> Block:
    """A random term whose variance the data choose is given the variance 1 / lam instead.

    Left free, its effects could carry the very shift that the prior denies to the intercept.
    """
    if not (isinstance(block.precision, LevelPrecision) and block.precision.is_estimated):
        return block
    return replace(block, precision=replace(block.precision, rule=LambdaRule(lam=lam)))
