"""The weak priors of a flexible model. ``python -m validation.priors --all`` shows what each constant buys and costs.

Sizes are root mean square changes of a predictor. A *unit* is the change about which one row has `INFORMATION`, so that
a Box-Cox nu may roam further if sigma is small. On a log or logit scale it is simply 1, except for a shape's line.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...likelihood import Likelihood
from ...priors import ExponentialSd, SkewNormal
from ..diagnose import ends
from .information import expected_information, typical_etas

#: By role, the prior mean of the sd of a smooth or random term, in units. Sigma is known to vary with covariates in
#: most data, and skewness or kurtosis less often.
TERM_SD = {"scale": 0.15, "shape": 0.095, "probability": 0.3}
#: Much past this sd, a curve in a shape takes it where tails have no mean, however well that suits the rows.
REACH = {"shape": 0.3}
#: By role, the prior sd of a smooth term's straight line, in units.
LINE_SD = {"scale": 0.4, "shape": 0.17, "probability": 1.0}
#: The prior sd of a shape's mean level about the family's start value, in half units but none under 1. It is wide
#: towards a limit that is itself a family, as the normal is of the t, so that the fit is hardly worse than that one's.
LEVEL_SD = {"no limit": 0.35, "towards a limit": 3.0, "away from a limit": 0.55}
#: By role. The first is what a normal row has about log sigma, and the last about the logit of an even chance.
INFORMATION = {"scale": 2.0, "shape": 1.0, "probability": 0.25}
#: The least unit of a shape. A row has far more information only about one that another parameter can stand in for.
_LEAST_UNIT = 0.5


@dataclass(frozen=True)
class Restraint:
    """The prior of each term's sd, by parameter, and that of the lines and levels. By default there are none."""

    sds: dict[int, ExponentialSd] = field(default_factory=dict)
    coefficients: SkewNormal | None = None


def _units(likelihood: Likelihood, rough: np.ndarray) -> np.ndarray:
    """Each parameter's unit, for a typical row of a `rough` fit of location and scale.

    Information can grow fast along a shape, so it is the greatest of those with the log shapes as they are, 1 lower and
    1 higher.
    """
    every = range(len(likelihood.roles))
    typical = typical_etas(likelihood, [likelihood.whole_eta(k, rough) for k in every])
    shift = np.isin(every, [k for k in likelihood.free if likelihood.unitless[k] and _role(likelihood, k) == "shape"])
    steps = (-1, 0, 1) if shift.any() else (0,)
    information = np.fmax.reduce(expected_information(likelihood, typical + np.outer(steps, shift))[0])
    units = np.sqrt([INFORMATION.get(_role(likelihood, k), 1.0) for k in every] / information)
    units = np.where(np.isfinite(units), units, 1.0)
    return np.where(np.array(likelihood.roles) == "scale", units, np.maximum(units, _LEAST_UNIT))


def _role(likelihood: Likelihood, k: int) -> str:
    role = likelihood.roles[k]
    return "probability" if likelihood.family.categories and role != "location" else role


def weak_priors(likelihood: Likelihood, origin: np.ndarray, rough: Callable[[], np.ndarray]) -> Restraint:
    """`origin` is the default start, and `rough` gives a fit of location and scale from there."""
    layout, sds, entries = likelihood.layout, {}, []
    units = cache(lambda: _units(likelihood, rough()))
    for k in (k for k in likelihood.free if likelihood.roles[k] != "location"):
        role, predictor, where = _role(likelihood, k), likelihood.predictors[k], layout.blocks[k, 0][1]
        unit = 1.0 if likelihood.unitless[k] else units()[k]
        sds[k] = ExponentialSd(unit * TERM_SD[role], unit * REACH.get(role, np.inf))
        has_level = role == "shape" and predictor.intercept
        if not (has_level or predictor.lines):
            continue
        gram = likelihood.mean_squares(k)[: where.stop - where.start, : where.stop - where.start]
        for line in predictor.lines:  # its size is that of what the other unpenalised columns leave of it
            size = np.sqrt(line @ np.linalg.lstsq(gram, line)[0])
            entries.append((where, line / (size * (units()[k] if role == "shape" else unit) * LINE_SD[role]), 0.0, 0.0))
        if has_level:
            low, high = _level_sds(likelihood, k)
            row, slant = gram[0] / (max(unit / 2, 1.0) * max(low, high)), np.sqrt(max(low / high, high / low) ** 2 - 1)
            entries.append((where, row, row @ origin[where], slant if high > low else -slant))
    if not entries:
        return Restraint(sds)
    rows = np.zeros((len(entries), layout.fixed))
    for row, (where, values, *_) in zip(rows, entries):
        row[where] = values
    return Restraint(sds, SkewNormal(rows, *np.array([entry[2:] for entry in entries]).T))


def _level_sds(likelihood: Likelihood, k: int) -> list[float]:
    """Under the start value of a shape's predictor, and over it."""
    limits = [(likelihood.family.parameter_names[k], end) in likelihood.family.limits for end in ends(likelihood, k)]
    other = "away from a limit" if any(limits) else "no limit"
    return [LEVEL_SD["towards a limit" if is_limit else other] for is_limit in limits]
