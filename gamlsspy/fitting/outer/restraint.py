"""The weak priors of a flexible model. ``python -m validation.priors`` shows what each constant here buys and costs.

Every size is the root mean square change of a predictor, on a log or logit scale.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ...likelihood import Likelihood, Point
from ...priors import ExponentialSd, SkewNormal
from ..diagnose import ends

#: By role, the prior mean of the sd of a smooth or random term. Sigma is known to vary with covariates in most data,
#: and skewness or kurtosis less often.
TERM_SD = {"scale": 0.15, "shape": 0.12, "probability": 0.3}
#: By role, the prior sd of a smooth term's straight line.
LINE_SD = {"scale": 0.4, "shape": 0.15, "probability": 1.0}
#: The prior sd of a shape's mean level about the family's start value. It is wide towards a limit that is itself a
#: family, as the normal is of the t, so that the fit costs little more deviance than that simpler family's.
LEVEL_SD = {"no limit": 0.35, "towards a limit": 3.0, "away from a limit": 0.55}
#: By role, a row's usual information about a log scale, and about the log of a tail's power. A parameter with another
#: link is measured in units that give it as much, so that a Box-Cox nu may roam further if sigma is small.
USUAL_INFORMATION = {"scale": 2.0, "shape": 0.25, "probability": 0.25}
#: A shape's unit is no smaller than this, and for its level no smaller than 1. A row has far more information than
#: usual only about a shape that another parameter can stand in for, as sigma can for the power of a variance.
_LEAST_UNIT = 0.3


@dataclass(frozen=True)
class Restraint:
    """The prior of each term's sd, by parameter, and that of the lines and levels. By default there are none."""

    sds: dict[int, ExponentialSd] = field(default_factory=dict)
    coefficients: SkewNormal | None = None


def weak_priors(likelihood: Likelihood, origin: np.ndarray, rough: Point | None) -> Restraint:
    """`origin` is the default start, and `rough` a fit of location and scale from there, if the model `needs_units`."""
    layout, family, sds, entries = likelihood.layout, likelihood.family, {}, []
    for k in (k for k in likelihood.free if likelihood.roles[k] != "location"):
        role, predictor, where = likelihood.roles[k], likelihood.predictors[k], layout.blocks[k, 0][1]
        role = "probability" if family.categories else role
        unit = 1.0
        if rough is not None and not likelihood.unitless[k] and rough.spread[k] > 0:
            unit = np.sqrt(USUAL_INFORMATION[role] * likelihood.observations.total_weight / rough.spread[k])
            unit = unit if role == "scale" else max(unit, _LEAST_UNIT)
        sds[k] = ExponentialSd(unit * TERM_SD[role])
        has_level = role == "shape" and predictor.intercept
        if not (has_level or len(predictor.lines)):
            continue
        gram = likelihood.mean_squares(k)[: where.stop - where.start, : where.stop - where.start]
        for line in predictor.lines:  # measured by what the other unpenalised columns leave of it
            size = np.sqrt(line @ np.linalg.lstsq(gram, line)[0])
            entries.append((where, line / (size * unit * LINE_SD[role]), 0.0, 0.0))
        if has_level:
            limits = [(family.parameter_names[k], end) in family.limits for end in ends(likelihood, k)]
            other = "away from a limit" if any(limits) else "no limit"
            low, high = (LEVEL_SD["towards a limit" if is_limit else other] for is_limit in limits)
            row, slant = gram[0] / (max(unit, 1.0) * max(low, high)), np.sqrt(max(low / high, high / low) ** 2 - 1)
            entries.append((where, row, row @ origin[where], slant if high > low else -slant))
    if not entries:
        return Restraint(sds)
    rows = np.zeros((len(entries), layout.fixed))
    for row, (where, values, *_) in zip(rows, entries):
        row[where] = values
    return Restraint(sds, SkewNormal(rows, *np.array([entry[2:] for entry in entries]).T))


def needs_units(likelihood: Likelihood) -> bool:
    return any(likelihood.roles[k] != "location" and not likelihood.unitless[k] for k in likelihood.free)
