"""Keeping a flexible model sober where its data cannot support it.

A model with smooth or random terms is first fitted as it stands. That fit is the answer unless there is a reason to
doubt it. It is then fitted again under the prior of `prior.py`, made stronger until the result is sound.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..design import Key, Ridge
from ..families.derived.mixtures import mixture_of
from ..likelihood import Likelihood
from .control import Control, Optimum, Path
from .joint import warm_up
from .prior import Prior
from .smoothing import PenaltyTuner
from .start import starting_point
from .trouble import is_harmless

#: The multiples of the prior's precision that are tried in turn. Under the last, shapes are all but constant.
STRENGTHS = (1.0, 6.0, 40.0, 300.0)
#: With this many rows for each degree of freedom a fit is not examined for weak data. It saves ordinary fits the time.
AMPLE_ROWS = 25
#: With ample rows it is nearly always a shape that is at fault, so scales are restrained this many times less.
SCALE_LENIENCY = 30.0
#: Data are weak if the doubtful degrees of freedom are over this share of the rows. Each costs a new row about
#: 1 / 2n of log score at an ordinary maximum, and many times that near an edge of the family.
DOUBTFUL_SHARE = 0.015
#: A curve is beyond doubt if its Wald statistic is over this for each degree of freedom. Noise seldom reaches 10.
CONVINCING = 15.0
#: A sound fit to weak data still stands if restraint moves it by less than this many standard errors, all told;
SAME_FIT = 1.0
#: or if it costs more AIC than this, which chance does not explain, so that the data do support the fit.
SUPPORTED = 30.0
#: A fit spills if some row has this chance of a response beyond the data by this many times their whole range.
SPILL_CHANCE, SPILL_RANGES = 0.025, 1.5
#: An unrestrained fit is checked for that only if curves in its shapes have this many df. So many rows are checked.
SPILL_DF, SPILL_ROWS = 2.0, 2000
#: The standard error of a log scale is ordinarily 1 / sqrt(2n). Over this, the data have lost hold of it.
LOST_SCALE = 0.75
#: The warning names a parameter if its predictor has moved this much on some row: 10% on a log scale.
NOTICEABLE = 0.1

Search = Callable[[Likelihood], Optimum]


def sober(likelihood: Likelihood, control: Control, found: Optimum, search: Search) -> Optimum:
    """The fit `found`, or a restrained one in its place. `search` fits any likelihood from its default start.

    There are three reasons for doubt: the fit found no ordinary maximum, a wavy shape makes it spill far beyond the
    data, or much of it rests on few rows.
    """
    targets = tuple(k for k in likelihood.free if likelihood.roles[k] != "location")
    flexible = likelihood.layout.precisions and not mixture_of(likelihood.family)
    if not (control.restrain and control.method == "auto" and flexible and targets):
        return found
    is_faulty, is_few = _is_faulty(likelihood, found), _has_few_rows(likelihood, found)
    is_wavy = sum(df for (k, _), df in found.edf.items() if likelihood.is_shape(k)) > SPILL_DF
    spills = is_wavy and _spill(likelihood, found) > SPILL_CHANCE
    if not (is_faulty or spills or (is_few and _is_weak(likelihood, found))):
        return found

    # The data may yet speak for a fit that is merely weak, or that has reached a limit on many rows.
    is_usable = found.certified and found.score < np.inf and not (spills or (is_faulty and is_few))
    origin = starting_point(likelihood, {})[0]
    prior = Prior.of(likelihood, origin, warm_up(PenaltyTuner(likelihood), control, origin, Path()))
    ladder = _ladder(likelihood, targets, is_few)
    restrained = _least_restrained(prior, search, ladder[:2] if is_usable and is_faulty else ladder)
    if restrained is None or (is_usable and restrained.score > found.score + SUPPORTED):
        return found
    if is_usable and not is_faulty and _distance(likelihood, found, restrained) < SAME_FIT:
        return found
    found.path.add("Newton", restrained.deviance)
    return replace(restrained, path=found.path, restrained=_changed(likelihood, targets, found, restrained))


def _ladder(likelihood: Likelihood, targets: tuple[int, ...], is_few: bool) -> list[dict[int, float]]:
    """The strength of restraint on each parameter, from the mildest choice to the most severe.

    With ample rows the last shape is first restrained alone, which comes near to the next simpler family.
    """
    shapes = [k for k in targets if likelihood.is_shape(k)]
    leniency = {k: 1.0 if is_few or k in shapes else SCALE_LENIENCY for k in targets}
    alone = [{shapes[-1]: STRENGTHS[0]}] if len(shapes) > 1 and not is_few else []
    return alone + [{k: strength / leniency[k] for k in targets} for strength in STRENGTHS]


def _least_restrained(prior: Prior, search: Search, ladder: list[dict[int, float]]) -> Optimum | None:
    """The first fit that has no fault and does not spill; failing that, the faultless one that spills least."""
    best, least = None, np.inf
    for strengths in ladder:
        fit = prior.lifted(search(prior.imposed(strengths)))
        if not _is_faulty(prior.likelihood, fit) and (chance := _spill(prior.likelihood, fit)) < least:
            best, least = fit, chance
        if least <= SPILL_CHANCE:
            break
    return best


def _is_faulty(likelihood: Likelihood, fit: Optimum) -> bool:
    """Whether a fit has no ordinary maximum, or has stopped on a ridge along which its scale could be anything."""
    family = likelihood.family
    for k in likelihood.free if family.kind != "discrete" else ():
        is_scale = likelihood.roles[k] == "scale" and likelihood.unitless[k] and likelihood.predictors[k].intercept
        if is_scale and all(trouble.parameter != k for trouble in fit.troubles):
            level = likelihood.layout.columns[k].start
            if fit.covariance.head[level, level] > LOST_SCALE**2:
                return True
    return not all(is_harmless(likelihood, fit, trouble) for trouble in fit.troubles)


def _spill(likelihood: Likelihood, fit: Optimum) -> float:
    """The greatest chance that the fit gives any row of a response far beyond all the data."""
    family, observations = likelihood.family, likelihood.observations
    if family.kind == "discrete" or observations.censoring:
        return 0.0
    rows = slice(None, None, 1 + len(observations) // SPILL_ROWS)
    y = observations.y
    values = {name: column[rows] for name, column in observations.row_data.items()}
    for k, (name, link) in enumerate(family.links.items()):
        values[name] = np.broadcast_to(link.inverse(likelihood.eta(k, fit.coefs)), y.shape)[rows]
    margin = np.full(len(y[rows]), SPILL_RANGES * np.ptp(y))
    below = family.log_tails_anywhere(y.min() - margin, **values)[0]
    above = family.log_tails_anywhere(y.max() + margin, **values)[1]
    return float(np.exp(np.fmax.reduce(np.fmax(below, above), initial=-np.inf)))


def _has_few_rows(likelihood: Likelihood, fit: Optimum) -> bool:
    unpenalised = sum(block.columns.width for block, _ in likelihood.layout.blocks.values() if not block.precision)
    return likelihood.observations.total_weight < AMPLE_ROWS * (unpenalised + sum(fit.edf.values()))


def _is_weak(likelihood: Likelihood, fit: Optimum) -> bool:
    """Whether much of a fit's scale and shape rests on few rows.

    The doubtful degrees of freedom are those of curves that might be noise, plus the deviance by which the prior
    would move the other coefficients. A model in which every term's df or lambda is given is taken at its word.
    """
    layout, rows = likelihood.layout, likelihood.observations.total_weight
    chosen = [key for key, (own, _) in layout.precisions.items() if own.rule.lam is None and own.rule.df is None]
    others = [k for k in likelihood.free if likelihood.roles[k] != "location"]
    if not chosen or all(likelihood.scalar[k] and not likelihood.is_shape(k) for k in others):
        return False
    doubtful = sum(fit.edf[key] for key in chosen if _might_be_noise(likelihood, fit, key))
    origin = starting_point(likelihood, {})[0]
    in_a_shape = np.array([likelihood.is_shape(k) for k in range(len(likelihood.roles))])[layout.owner]
    doubtful += Prior.of(likelihood, origin, np.where(in_a_shape, origin, fit.coefs)).pull(fit)
    return doubtful > DOUBTFUL_SHARE * rows


def _might_be_noise(likelihood: Likelihood, fit: Optimum, key: Key) -> bool:
    precision, where = likelihood.layout.precisions[key]
    if likelihood.roles[key[0]] == "location" or not isinstance(precision, Ridge):
        return False
    wald = fit.coefs[where] @ np.linalg.lstsq(fit.covariance.block(where, where), fit.coefs[where])[0]
    return bool(wald < CONVINCING * fit.edf[key])


def _distance(likelihood: Likelihood, one: Optimum, other: Optimum) -> float:
    """How far apart two fits are, in standard errors: the root of the summed squared changes in log-likelihood."""
    change = likelihood.by_row(one.coefs)[0] - likelihood.by_row(other.coefs)[0]
    return float(np.sqrt(likelihood.observations.row_weights @ change**2))


def _changed(likelihood: Likelihood, targets: tuple[int, ...], before: Optimum, after: Optimum) -> tuple[int, ...]:
    """The parameters that restraint has moved noticeably."""
    moves = {k: np.abs(likelihood.eta(k, after.coefs - before.coefs, offset=False)).max() for k in targets}
    return tuple(k for k in targets if moves[k] > NOTICEABLE) or targets
